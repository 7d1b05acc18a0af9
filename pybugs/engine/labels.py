"""Mixtures whose components the model does not tell apart, and what depends on their labels."""

import networkx as nx
import numpy as np

from pybugs.algebra.memory import COMPUTED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import cells_read, rows_of
from pybugs.algebra.traverse import evaluate
from pybugs.graph import Family, Graph
from pybugs.graph.evaluation import run_on
from pybugs.posterior.posterior import Posterior


def mixtures(families: list[Family]) -> dict[int, list[Family]]:
    """The families of unknown labels, by their number of components."""
    found: dict[int, list[Family]] = {}
    for family in families:
        if family.distribution.categorical and (~family.observed).sum() > 1:
            found.setdefault(int(family.parameters[0].sizes[0]), []).append(family)
    return {kinds: labels for kinds, labels in found.items() if kinds > 1}


def relabelling(graph: Graph, order: list[int], movable: np.ndarray) -> np.ndarray:
    """For each cell, the one whose value it takes if components are put in this order.

    Any axis of their number is taken to list them, in variables whose cells are all `movable`.
    """
    sources = np.arange(len(movable))
    for variable in graph.variables.values():
        cells = variable.cells.reshape(variable.shape)
        for axis in np.flatnonzero(np.equal(variable.shape, len(order))):
            cells = cells.take(order, axis=axis)
        if movable[cells].all():
            sources[variable.cells] = cells.ravel()
    return sources


def label_dependent(posterior: Posterior, draw: np.ndarray) -> list[str]:
    """The variables that change if components are renumbered, where that changes no density.

    Weights that are unknown need not have an even prior: those from a broken stick do not.
    """
    found = set[str]()
    with np.errstate(all="ignore"):
        for kinds, labels in mixtures(posterior.sampled).items():
            found |= _changed(posterior, draw, kinds, labels)
    return sorted(found)


def _changed(posterior: Posterior, draw: np.ndarray, kinds: int, labels: list[Family]) -> set[str]:
    graph, space, density = posterior.graph, posterior.space, posterior.density
    memory, cells = space.memory.copy(), join([family.writes()[1] for family in labels])
    weights = cells_read(labels)
    if any(map(_is_uneven, labels)):
        return set()
    others = rows_of(density.terms, [~np.isin(term.owner, cells) for term in density.terms])
    stored = density.space.schedule(density.stored())

    def total() -> float:
        run_on(memory, stored)
        return sum(np.broadcast_to(evaluate(t.expr, memory.value), t.count).sum() for t in others)

    memory.value[posterior.cells] = draw
    run_on(memory, space.schedule(space.steps))
    height, before = total(), memory.value.copy()
    movable = memory.mask(join([np.setdiff1d(posterior.cells, cells), weights]))
    sources = relabelling(graph, [*range(1, kinds), 0], movable)
    memory.value[: len(sources)] = before[sources]
    memory.value[cells] = (before[cells] - 2) % kinds + 1
    renumbered = memory.value[weights]
    if not np.isclose(total(), height, rtol=1e-10, atol=1e-6):
        return set()
    memory.value[weights] = renumbered
    steps = [s for s in space.steps if not np.isin(s.writes()[1], weights).any()]
    run_on(memory, space.schedule(steps))
    changed = ~np.isclose(memory.value, before, rtol=1e-9, atol=0, equal_nan=True)
    names = {name for name, variable in graph.variables.items() if changed[variable.cells].any()}
    for family in labels:  # what the weights are made of
        above = nx.ancestors(graph.digraph, family.statement.target.name)
        names |= {name for name in above if {kinds, kinds - 1} & {*graph.variables[name].shape}}
    moving = np.isin(graph.memory.kind, (UNKNOWN, COMPUTED))
    return {name for name in names if moving[graph.variables[name].cells].any()}


def _is_uneven(labels: Family) -> bool:
    """Whether the weights are fixed, and so tell the components apart."""
    weights = labels.parameters[0].expr
    return weights.pure and bool(np.ptp(evaluate(weights, labels.space.memory.value)))
