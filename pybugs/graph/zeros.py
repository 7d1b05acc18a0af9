"""Weights that are 0, always or for some values of the unknowns, and what follows for nodes."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from pybugs.algebra.compound import candidates
from pybugs.algebra.expr import Expr, split_constant
from pybugs.algebra.logic import equal, where
from pybugs.algebra.memory import COMPUTED, KNOWN, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Plate, flatten
from pybugs.algebra.traverse import walk
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph
from pybugs.graph.narrowing import Intervals


def zero_weights(graph: Graph, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """Those that are surely 0, as in `size * allowed[k]`, and those that perhaps are."""
    weights = family.parameters[0]
    if weights.expr.op == "const":
        zero = np.broadcast_to(weights.expr.data == 0, weights.count)
        return zero, zero
    if not (perhaps := _may_vanish(graph, family)).any():
        return perhaps, perhaps
    return perhaps & (Intervals(graph).of(weights.expr, weights.count)[1] == 0), perhaps


def _may_vanish(graph: Graph, family: Family) -> np.ndarray:
    """The weights that may be exactly 0 with a probability above 0. Too many only cost speed."""
    space, weights = graph.space, family.parameters[0]
    cells = (space.memory.kind == KNOWN) & (space.memory.value == 0)
    for other in graph.families:
        cells[other.writes()[1]] = other.distribution.discrete
    for step in flatten(space.schedule(space.needed_by([family]))):
        if isinstance(step, Plate):
            cells[step.target] = _rows_that_may_vanish(step.expr, step.count, cells)
        else:  # a long sum or the like, of counts perhaps
            cells[step.writes()[1]] = cells[step.reads()[1]].all()
    return _rows_that_may_vanish(weights.expr, weights.count, cells)


def _rows_that_may_vanish(root: Expr, count: int, cells: np.ndarray) -> np.ndarray:
    found: dict[Expr, Any] = {}
    for part in walk(root):
        args = [found[arg] for arg in part.args]
        if part.op == "const":
            found[part] = np.equal(part.data, 0)
        elif part.op in ("load", "pick"):
            rows, read = candidates(part, count)
            found[part] = np.bincount(rows, cells[read], count) > 0
        elif part.op == "add":  # all terms vanish, or a constant cancels them, as in 1 - r
            cancels = any(np.any(split_constant(arg)[1] < 0) for arg in part.args)
            terms = (found[arg] | (cancels and arg.op == "const") for arg in part.args)
            found[part] = reduce(np.logical_and, terms)
        elif part.op in ("mul", "times", "power", "pow", "abs", "maximum", "minimum", "where"):
            found[part] = reduce(np.logical_or, args[part.op == "where" :])
        else:
            found[part] = np.bool_(part.range.integer)
    return np.broadcast_to(found[root], count)


def constant_cells(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """Unobserved cells with one possible value, and those values: lone areas, shares, counts."""
    zeros, ones = [_multiplied_by_zero(graph)], []
    for family in graph.families:
        geometry = family.distribution.geometry
        if geometry in ("simplex", "counts") and not family.observed.any():
            zero, row = zero_weights(graph, family)[0], family.layout.row
            zeros.append(family.cells[zero])
            if geometry == "simplex":
                ones.append(family.cells[~zero & (np.bincount(row, ~zero)[row] == 1)])
    cells = join([*zeros, *ones])
    return cells, (np.arange(len(cells)) >= sum(map(len, zeros))) * 1.0


def _multiplied_by_zero(graph: Graph) -> np.ndarray:
    """Among the nodes that are a function of hidden cells."""
    shown = graph.memory.mask(join([visible for visible, _ in graph.hidden]))
    plates = (step for step in graph.space.steps if isinstance(step, Plate))
    return join([p.target[shown[p.target] & (split_constant(p.expr)[1] == 0)] for p in plates])


def hide_vanishing_shares(graph: Graph) -> None:
    """For Dirichlet nodes with weights such as `a[k] * included[k]`.

    Such a node changes its dimension, which no sampler follows. So it becomes a function of a
    hidden node with 1 in place of each 0: some shares, rescaled, are Dirichlet again.
    """
    families = []
    for family in graph.families:
        if family.distribution.geometry == "simplex" and not family.observed.any():
            always, perhaps = zero_weights(graph, family)
            rows = np.bincount(family.layout.row, perhaps & ~always) > 0
            families += [*family.where(~rows), *(_hidden(graph, f) for f in family.where(rows))]
        else:
            families.append(family)
    graph.families = families


def _hidden(graph: Graph, family: Family) -> Family:
    memory, shown, (weights,) = graph.memory, family.cells, family.parameters
    absent, cells = equal(weights.expr, 0), memory.allocate(len(shown), UNKNOWN)
    kept = weights.like(where(absent, 0, memory.read(cells)))
    memory.kind[shown] = COMPUTED
    graph.space.steps.append(Plate(shown, kept.expr / kept.spread(kept.sum())))
    graph.hidden.append((shown, cells))
    graph.may_rest.append(shown)
    return replace(family, cells=cells, parameters=(weights.like(weights.expr + absent),))
