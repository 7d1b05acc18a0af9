"""Cells of unobserved nodes that can take only one value, whatever the unknowns are."""

import numpy as np

from pybugs.algebra.expr import split_constant
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Plate
from pybugs.graph.graph import Graph
from pybugs.graph.zeros import zero_weights


def constant_cells(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The cells and their values: lone areas, and shares or counts that zero weights fix."""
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
