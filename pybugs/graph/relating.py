"""The right side of `~`: which distribution it names, and what its bounds mean."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.memory import COMPUTED, KNOWN, UNKNOWN
from pybugs.algebra.steps import Plate
from pybugs.algebra.tensor import Tensor
from pybugs.errors import BugsError, suggestion
from pybugs.graph.family import Family, argument, bounds_of
from pybugs.graph.scope import Scope
from pybugs.graph.variables import Frame
from pybugs.library import DISTRIBUTIONS, FUNCTIONS, Distribution
from pybugs.library.discrete import BERNOULLI, POISSON
from pybugs.library.distribution import UNBOUNDED, Bounds
from pybugs.library.function import conform, with_rank
from pybugs.library.relations import LOG_LIKELIHOOD
from pybugs.syntax import Apply, Statement

if TYPE_CHECKING:
    from pybugs.graph.placing import Placed


def distribution_of(statement: Statement) -> Distribution:
    call = statement.right
    assert isinstance(call, Apply)
    readings = DISTRIBUTIONS.get(call.name)
    if not readings:
        if call.name in FUNCTIONS:
            raise BugsError(f"{call.name} is a function; write <- and not ~ before it", call.place)
        near = suggestion(call.name, DISTRIBUTIONS)
        raise BugsError(f"there is no distribution {call.name}{near}", call.place)
    for entry in readings:
        if len(call.args) == len(entry.parameters) or (entry.variadic and call.args):
            return entry
    forms = " or ".join(f"{call.name}({', '.join(entry.parameters)})" for entry in readings)
    count = f"{len(call.args)} argument{'s' * (len(call.args) != 1)}"
    raise BugsError(f"{call.name} has {count} here; write {forms}", call.place)


def makes_arrays(statement: Statement) -> bool:
    return distribution_of(statement).rank > 0


def _parameters(
    scope: Scope, statement: Statement, frame: Frame, entry: Distribution
) -> list[Tensor]:
    call, found = statement.right, []
    assert isinstance(call, Apply)
    domains = list(entry.parameters.items()) * (len(call.args) if entry.variadic else 1)
    for arg, (name, domain) in zip(call.args, domains):
        tensor = scope.tensor(arg, frame)
        with scope.blaming(arg, frame):
            found.append(with_rank(tensor, domain.rank, f"{name} of {call.name}"))
    return found


def shape_of_nodes(scope: Scope, statement: Statement, frame: Frame) -> tuple[np.ndarray, ...]:
    entry = distribution_of(statement)
    return _shape(scope, statement, frame, entry, _parameters(scope, statement, frame, entry))


def _shape(
    scope: Scope, statement: Statement, frame: Frame, entry: Distribution, parameters: list[Tensor]
) -> tuple[np.ndarray, ...]:
    with scope.blaming(statement.right, frame):
        return tuple(entry.shape(*map(argument, parameters))) if entry.shape else ()


def relate(scope: Scope, placed: Placed, is_literal: bool) -> list[Family]:
    """The statement's nodes, split into those that are observed and those that are not.

    `is_literal` says that the text itself fixes their values, as in the ones and zeros tricks.
    """
    statement, frame, memory = placed.statement, placed.frame, scope.space.memory
    entry, target = distribution_of(statement), statement.target
    if (computed := memory.kind[placed.cells] == COMPUTED).any():
        at = int(np.argmax(computed))
        element = scope.variables[target.name].label(placed.cells[at])
        reason = f"{element} is defined by both ~ and <-, which needs the <- to read data only"
        raise BugsError(reason, target.place, frame.note(placed.layout.row[at]))
    parameters = _parameters(scope, statement, frame, entry)
    with scope.blaming(target, frame):
        layout = with_rank(placed.layout, entry.rank, f"a node from {entry.name}")
        shape = _shape(scope, statement, frame, entry, parameters)
        conform(layout, layout.shaped(*shape), f"the left side and {entry.name}")
    if entry is LOG_LIKELIHOOD:
        blank = placed.cells[memory.kind[placed.cells] == UNKNOWN]
        memory.kind[blank], memory.value[blank] = KNOWN, 0
    family = Family(entry, statement, frame, layout, placed.cells, tuple(parameters))
    trick = {BERNOULLI: 1, POISSON: 0}.get(entry)
    if is_literal and trick is not None and (memory.value[placed.cells] == trick).all():
        family = replace(family, lenient=True)
    observed = family.observed
    families = [_with_truncation(scope, one) for one in family.where(observed)]
    for one in family.where(~observed):
        families += _unobserved(scope, _with_truncation(scope, one))
    return families


def _bounds(scope: Scope, family: Family, kinds: str) -> Bounds:
    low, high = UNBOUNDED
    for bound in family.statement.bounds:
        if bound.kind in kinds:
            ends = (bound.low, bound.high)
            first, last = bounds_of(*(e and scope.number(e, family.frame, "a bound") for e in ends))
            low, high = maximum(low, first), minimum(high, last)
    return low, high


def _with_truncation(scope: Scope, family: Family) -> Family:
    bounds, entry = _bounds(scope, family, "T"), family.distribution
    if entry.log_tails is None and bounds != UNBOUNDED:
        fixed = all(x.pure for x in (*bounds, *(p.expr for p in family.parameters)))
        if entry.proper and not fixed:
            reason = f"{entry.name} cannot be renormalised to T(,); I(,) bounds it without that"
            raise BugsError(reason, family.statement.bounds[0].place)
        return replace(family, limits=bounds)
    return replace(family, truncation=bounds)


def _unobserved(scope: Scope, family: Family) -> list[Family]:
    space, entry = scope.space, family.distribution
    if entry.function:
        space.memory.kind[family.cells] = COMPUTED
        space.steps.append(Plate(family.cells, entry.function(*family.arguments)))
        return []
    if entry.constrain:
        shown, family = (
            family,
            replace(family, cells=space.memory.allocate(len(family.cells), UNKNOWN)),
        )
        space.memory.kind[shown.cells] = COMPUTED
        with scope.blaming(family.statement.right, family.frame):
            space.steps.append(
                Plate(shown.cells, entry.constrain(family.value, *family.arguments).expr)
            )
    low, high = _bounds(scope, family, "IC")
    if (low, high) == UNBOUNDED:
        return [family]
    limited = replace(
        family, limits=(maximum(family.limits[0], low), minimum(family.limits[1], high))
    )
    censored = any(bound.kind == "C" for bound in family.statement.bounds)
    if entry.log_tails is None or censored:
        return [limited]
    # With fixed parameters, JAGS reads I(,) as T(,), and for fixed bounds the two agree.
    fixed = np.ones(family.count, bool)
    for parameter in family.parameters:
        fixed[parameter.row[~space.memory.known_rows(parameter.expr, parameter.count)]] = False
    truncated = replace(family, truncation=limited.bounds)
    return [*truncated.where(fixed), *limited.where(~fixed)]
