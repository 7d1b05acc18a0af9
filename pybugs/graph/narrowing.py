"""Unknown indices that reach only part of an array, as in `x[t - lag]`.

An unknown index is first taken to reach every cell along its axis. Where that makes a cycle,
interval arithmetic on each row finds the cells that it can really reach.
"""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from pybugs.algebra.compound import candidates, pick
from pybugs.algebra.expr import Expr, const, product_of_values
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.steps import Plate
from pybugs.algebra.traverse import rewrite, walk
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph

Interval = tuple[Any, Any]
_PASSES = 4  # of bounds from one node to the next
_INCREASING: dict[str, Any] = {
    "add": lambda *terms: sum(terms),
    "floor": np.floor,
    "maximum": np.maximum,
    "minimum": np.minimum,
}


class Intervals:
    """The least and greatest value that each cell, and so each row of an expression, can take."""

    def __init__(self, graph: Graph) -> None:
        memory = graph.memory
        known = (memory.kind == KNOWN) & ~np.isnan(memory.value)
        self.low = np.where(known, memory.value, memory.low)
        self.high = np.where(known, memory.value, memory.high)
        plates = [step for step in graph.space.steps if isinstance(step, Plate)]
        for _ in range(_PASSES):
            for family in graph.families:
                self._of_nodes(family)
            for plate in plates:
                self._narrow(plate.target, *self.of(plate.expr, plate.count))

    def _narrow(self, cells: np.ndarray, low: Any, high: Any) -> None:
        self.low[cells] = np.fmax(self.low[cells], low)
        self.high[cells] = np.fmin(self.high[cells], high)

    def _of_nodes(self, family: Family) -> None:
        entry, layout = family.distribution, family.layout
        for low, high in (entry.ends(family.arguments), family.bounds):
            first = self.of(layout.spread(low), layout.count)[0]
            self._narrow(family.cells, first, self.of(layout.spread(high), layout.count)[1])
        if entry.categorical:
            weights = family.parameters[0]
            possible = np.broadcast_to(self.of(weights.expr, weights.count)[1] > 0, weights.count)
            values = weights.indices[0][possible] + 1
            self._narrow(family.cells, *_hull(weights.row[possible], values, values, family.count))

    def of(self, root: Expr, count: int) -> Interval:
        found: dict[Expr, Interval] = {}
        with np.errstate(all="ignore"):
            for part in walk(root):
                low, high = self._one(part, [found[arg] for arg in part.args], count)
                found[part] = np.fmax(low, part.range.low), np.fmin(high, part.range.high)
        return found[root]

    def _one(self, part: Expr, args: list[Interval], count: int) -> Interval:
        if part.op == "const":
            return part.data, part.data
        if part.op == "load":
            return self.low[part.data], self.high[part.data]
        if part.op == "pick":
            rows, cells = candidates(part, count)
            return _hull(rows, self.low[cells], self.high[cells], count)
        if part.op in _INCREASING:
            lows, highs = zip(*args)
            return _INCREASING[part.op](*lows), _INCREASING[part.op](*highs)
        if part.op in ("mul", "times"):
            return reduce(_product, args)
        if part.op == "where":
            return np.minimum(args[1][0], args[2][0]), np.maximum(args[1][1], args[2][1])
        return -np.inf, np.inf

    def narrowed(self, root: Expr, count: int) -> Expr:
        def shorter(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
            if part.op != "pick":
                return None
            base, pairs = part.data[0], []
            for stride, index, extent in zip(part.data[1], args[::2], args[1::2]):
                low, high = self.of(index, count)
                first = np.clip(np.ceil(low), 1, extent.data)
                last = np.clip(np.floor(high), first, extent.data)
                base = base + stride * (first.astype(np.int64) - 1)
                pairs += [index - const(first - 1), const(last - first + 1)]
            return pick(base, part.data[1], pairs, part.range)

        return rewrite(root, shorter, enter=lambda part: not part.pure)


def _hull(rows: np.ndarray, lows: np.ndarray, highs: np.ndarray, count: int) -> Interval:
    low, high = np.full(count, np.nan), np.full(count, np.nan)
    np.fmin.at(low, rows, lows)
    np.fmax.at(high, rows, highs)
    return low, high


def _product(a: Interval, b: Interval) -> Interval:
    corners = [product_of_values(x, y) for x in a for y in b]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def narrow_picks(graph: Graph) -> None:
    narrowed = Intervals(graph).narrowed
    graph.space.steps[:] = [
        replace(step, expr=narrowed(step.expr, step.count)) if isinstance(step, Plate) else step
        for step in graph.space.steps
    ]
    for at, family in enumerate(graph.families):
        parameters = tuple(p.like(narrowed(p.expr, p.count)) for p in family.parameters)
        truncation, limits = (
            (narrowed(low, family.count), narrowed(high, family.count))
            for low, high in (family.truncation, family.limits)
        )
        graph.families[at] = replace(
            family, parameters=parameters, truncation=truncation, limits=limits
        )
