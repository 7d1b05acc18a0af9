"""What `T(,)`, `I(,)` and `C(,)` mean."""

import math
from dataclasses import replace

import numpy as np

from pybugs.algebra.expr import Expr, wrap
from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.tensor import Tensor, concatenate
from pybugs.algebra.traverse import evaluate
from pybugs.errors import BugsError
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph
from pybugs.graph.scope import Scope
from pybugs.library.distribution import UNBOUNDED, Bounds
from pybugs.library.function import broadcast, conform, with_rank
from pybugs.library.relations import INTERVAL
from pybugs.syntax import Node


def _bounds(scope: Scope, family: Family, kinds: str) -> Bounds:
    """The bounds of these kinds together, for each cell."""

    def end(node: Node | None, blank: float) -> Expr:
        if node is None:
            return wrap(blank)
        tensor, layout = scope.tensor(node, family.frame), family.layout
        with scope.blaming(node, family.frame):
            if not layout.shape:
                return with_rank(tensor, 0, "a bound").expr
            tensor = broadcast([layout, tensor])[1]
            conform(layout, tensor, "the node and its bound")
            return tensor.expr

    low, high = UNBOUNDED
    for bound in family.statement.bounds:
        if bound.kind in kinds:
            low = maximum(low, end(bound.low, -math.inf))
            high = minimum(high, end(bound.high, math.inf))
    if family.layout.shape or (low, high) == UNBOUNDED:
        return low, high
    # A bound that cuts nothing off, like I(0,) on dgamma, would only hide conjugacy.
    first, last = family.distribution.ends(family.arguments)
    return (
        UNBOUNDED[0] if low.pure and (low <= first).equals(1) else low,
        UNBOUNDED[1] if high.pure and (high >= last).equals(1) else high,
    )


def _check_renormalisable(family: Family, bounds: Bounds) -> None:
    """Without a distribution function, the normaliser must be a constant that can be left out."""
    entry = family.distribution
    if entry.proper and not all(x.pure for x in (*bounds, *(p.expr for p in family.parameters))):
        reason = f"{entry.name} cannot be renormalised to T(,); I(,) bounds it without that"
        raise BugsError(reason, family.statement.bounds[0].place)


def truncated(scope: Scope, family: Family) -> Family:
    """Scalar nodes with their `T(,)`."""
    bounds = _bounds(scope, family, "T")
    if family.distribution.log_tails is None and bounds != UNBOUNDED:
        _check_renormalisable(family, bounds)
        return replace(family, limits=bounds)
    return replace(family, truncation=bounds)


def censored(scope: Scope, family: Family) -> list[Family]:
    """Unobserved scalar nodes with their `I(,)` and `C(,)`."""
    low, high = _bounds(scope, family, "IC")
    if (low, high) == UNBOUNDED:
        return [family]
    limits = maximum(family.limits[0], low), minimum(family.limits[1], high)
    limited = replace(family, limits=limits)
    kinds = {bound.kind for bound in family.statement.bounds}
    if family.distribution.log_tails is None or "C" in kinds:
        return [limited]
    # With fixed parameters, JAGS reads I(,) as T(,), and for fixed bounds the two agree.
    fixed, memory = np.ones(family.count, bool), scope.space.memory
    for parameter in family.parameters:
        fixed[parameter.row[~memory.known_rows(parameter.expr, parameter.count)]] = False
    return [*replace(family, truncation=limited.bounds).where(fixed), *limited.where(~fixed)]


def cell_constraints(graph: Graph, family: Family) -> list[Family]:
    """Bounds on the open cells of arrays, each as an observed `dinterval` in a hidden cell."""
    memory, layout, scope = graph.memory, family.layout, graph.scope
    if (truncation := _bounds(scope, family, "T")) != UNBOUNDED:
        _check_renormalisable(family, truncation)
        outside = (family.value.expr < truncation[0]) | (family.value.expr > truncation[1])
        _refuse_where(graph, family, outside, "is outside")
    has_open = np.bincount(layout.row, memory.kind[family.cells] != KNOWN, family.count) > 0
    found = []
    for part in family.where(has_open):
        low, high = _bounds(scope, part, "TIC")
        if (low, high) == UNBOUNDED:
            continue
        unknown = memory.kind[part.cells] != KNOWN
        _refuse_where(graph, part, (low > high) & unknown * 1.0, "has no room inside")
        if part.distribution.discrete:  # the lower cutpoint of dinterval is not included
            low = low - 1e-9
        open_cells = np.flatnonzero(unknown)
        value, *ends = (
            Tensor(graph.space, expr, len(part.cells)).take(open_cells)
            for expr in (part.value.expr, low, high)
        )
        witnesses = memory.allocate(len(open_cells), KNOWN, 1.0)
        graph.hidden.append((part.cells[open_cells], witnesses))
        frame = part.frame.take(part.layout.row[open_cells])
        parameters = value, concatenate(ends)
        found.append(Family(INTERVAL, part.statement, frame, value, witnesses, parameters))
    return found


def _refuse_where(graph: Graph, family: Family, test: Expr, fault: str) -> None:
    known = graph.memory.known_rows(test, len(family.cells))
    if (bad := known & (evaluate(test, graph.memory.value) != 0)).any():
        at, bound = int(np.argmax(bad)), family.statement.bounds[0].place.text
        raise family.refuse(
            f"{graph.label(family.cells[at])} {fault} {bound}", family.layout.row[at]
        )
