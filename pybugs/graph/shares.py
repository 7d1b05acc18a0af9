"""Dirichlet nodes whose weights are 0 for some values of the unknowns, as in `a[k] * included[k]`.

Such a node changes its dimension, which no sampler follows. So it becomes a function of a hidden
node with 1 in place of each 0: some shares of a Dirichlet node, rescaled, are Dirichlet again.
"""

from dataclasses import replace

import numpy as np

from pybugs.algebra.logic import equal, where
from pybugs.algebra.memory import COMPUTED, UNKNOWN
from pybugs.algebra.steps import Plate
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph
from pybugs.graph.zeros import zero_weights


def hide_vanishing_shares(graph: Graph) -> None:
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
