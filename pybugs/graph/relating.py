"""The right side of `~`: which distribution it names, and what its bounds mean."""

from dataclasses import replace

import numpy as np

from pybugs.algebra.memory import COMPUTED, KNOWN, UNKNOWN
from pybugs.algebra.steps import Plate
from pybugs.algebra.tensor import Tensor
from pybugs.errors import BugsError, suggestion
from pybugs.graph.bounding import cell_constraints, censored, truncated
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph, Placed
from pybugs.graph.scope import FORMS, Scope
from pybugs.graph.variables import Frame, counted
from pybugs.library import DISTRIBUTIONS, FUNCTIONS, Distribution, ShapeError
from pybugs.library.distribution import reading_for
from pybugs.library.function import broadcast, conform, expect, with_rank
from pybugs.library.refused import refusal
from pybugs.syntax import Apply, Statement


def readings_of(statement: Statement) -> list[Distribution]:
    """The distributions of this name and number of arguments. They agree in their ranks."""
    call = statement.right
    assert isinstance(call, Apply)
    readings = DISTRIBUTIONS.get(call.name)
    if not readings:
        if call.name in FUNCTIONS or call.name in FORMS:
            raise BugsError(f"{call.name} is a function; write <- and not ~ before it", call.place)
        unknown = f"there is no distribution {call.name}{suggestion(call.name, DISTRIBUTIONS)}"
        raise BugsError(refusal(call.name) or unknown, call.place)
    count = len(call.args)
    if fitting := [e for e in readings if count == len(e.parameters) or (e.variadic and count)]:
        return fitting
    forms = " or ".join(f"{call.name}({', '.join(entry.parameters)})" for entry in readings)
    raise BugsError(f"{call.name} has {counted(count, 'argument')} here; write {forms}", call.place)


def _is_elementwise(statement: Statement) -> bool:
    call, entry = statement.right, readings_of(statement)[0]
    return entry.elementwise and isinstance(call, Apply) and call.name == entry.name


def makes_arrays(statement: Statement) -> bool:
    return readings_of(statement)[0].rank > 0 or _is_elementwise(statement)


def _parameters(scope: Scope, statement: Statement, frame: Frame) -> list[Tensor]:
    call, entry = statement.right, readings_of(statement)[0]
    assert isinstance(call, Apply)
    found = [scope.tensor(arg, frame) for arg in call.args]
    with scope.blaming(call, frame):
        if _is_elementwise(statement):
            return broadcast(found)
        if entry.totals:
            return found
    domains = list(entry.parameters.items()) * (len(call.args) if entry.variadic else 1)
    for at, (arg, (name, domain)) in enumerate(zip(call.args, domains)):
        with scope.blaming(arg, frame):
            expect(found[at].sizes > 0, f"{name} of {call.name} is empty")
            found[at] = with_rank(found[at], domain.rank, f"{name} of {call.name}")
    return found


def shape_of_nodes(scope: Scope, statement: Statement, frame: Frame) -> tuple[np.ndarray, ...]:
    parameters = _parameters(scope, statement, frame)
    if _is_elementwise(statement):
        return parameters[0].shape
    with scope.blaming(statement.right, frame):
        return _shape(reading_for(readings_of(statement), None, parameters), parameters)


def _shape(entry: Distribution, parameters: list[Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(entry.shape(*(p.operand for p in parameters))) if entry.shape else ()


def _whole_family(scope: Scope, placed: Placed) -> Family:
    statement, frame, layout = placed.statement, placed.frame, placed.layout
    readings, parameters = readings_of(statement), _parameters(scope, statement, frame)
    name = readings[0].name
    with scope.blaming(statement.target, frame):
        if _is_elementwise(statement):
            conform(layout, parameters[0], f"the left side and the arguments of {name}")
            frame, layout = frame.take(layout.row), Tensor(scope.space, layout.expr, layout.count)
            parameters = [layout.like(parameter.expr) for parameter in parameters]
        elif not readings[0].rank and (layout.sizes != 1).any():
            reason = f"{name} makes one number, but the left side is an array; write a loop over it"
            raise ShapeError(reason, layout.sizes != 1)
        layout = with_rank(layout, readings[0].rank, f"a node from {name}")
    with scope.blaming(statement.right, frame):
        entry = reading_for(
            readings, layout.like(scope.space.memory.read(placed.cells)), parameters
        )
        shape = _shape(entry, parameters)
    with scope.blaming(statement.target, frame):
        conform(layout, layout.shaped(*shape), f"the left side and {entry.name}")
    return Family(entry, statement, frame, layout, placed.cells, tuple(parameters))


def relate(graph: Graph, placed: Placed, is_literal: bool) -> list[Family]:
    """The statement's nodes, split into those that are observed and those that are not.

    `is_literal` says that the text itself fixes their values, as in the ones and zeros tricks.
    """
    scope, memory, target = graph.scope, graph.memory, placed.statement.target
    if (computed := memory.kind[placed.cells] == COMPUTED).any():
        at = int(np.argmax(computed))
        element = scope.variables[target.name].label(placed.cells[at])
        reason = f"{element} is defined by both ~ and <-, which needs the <- to read data only"
        raise placed.refuse(reason, at)
    family = _whole_family(scope, placed)
    entry = family.distribution
    if entry.bare_likelihood:
        blank = placed.cells[memory.kind[placed.cells] == UNKNOWN]
        memory.kind[blank], memory.value[blank] = KNOWN, 0
    if is_literal and entry.trick is not None and (memory.value[placed.cells] == entry.trick).all():
        family = replace(family, lenient=True)
    observed, is_array = family.observed, bool(family.layout.shape)
    constraints = cell_constraints(graph, family) if is_array and placed.statement.bounds else []
    seen = replace(family, distribution=entry.when_observed or entry).where(observed)
    unseen = [part for one in family.where(~observed) for part in _unobserved(graph, one)]
    if is_array or not placed.statement.bounds:
        return [*seen, *unseen, *constraints]
    bounded = (part for one in unseen for part in censored(scope, truncated(scope, one)))
    return [*(truncated(scope, one) for one in seen), *bounded]


def _unobserved(graph: Graph, family: Family) -> list[Family]:
    """The nodes that have a density: none for a function, and hidden ones for a constrained law."""
    space, entry, shown = graph.space, family.distribution, family.cells
    if entry.function:
        space.memory.kind[shown] = COMPUTED
        space.steps.append(Plate(shown, entry.function(*family.arguments)))
        return []
    if entry.constrain:
        family = replace(family, cells=space.memory.allocate(len(shown), UNKNOWN))
        space.memory.kind[shown] = COMPUTED
        graph.hidden.append((shown, family.cells))
        with graph.scope.blaming(family.statement.right, family.frame):
            space.steps.append(Plate(shown, entry.constrain(family.value, *family.arguments).expr))
    return [family]
