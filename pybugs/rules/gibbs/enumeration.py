"""Exact draws for cells with finitely many values."""

import math

import numpy as np

from pybugs.algebra.steps import cells_written
from pybugs.kernels.program import bind
from pybugs.native import Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import choose
from pybugs.posterior.density import Density
from pybugs.rules.context import Context, Moving
from pybugs.rules.gibbs.conjugate import density_at
from pybugs.rules.rule import Update
from pybugs.thresholds import MOST_ENUMERATED


@routine
def enumerate_cells(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    refreshes: Program, refresh_starts: Ints, lows: Floats, highs: Floats, weights: Cells,
) -> None:  # fmt: skip
    for k in range(count):
        cell, program = cells[k], shift(densities, starts[k])
        x, values, top = state[cell], int(highs[k] - lows[k]) + 1, -math.inf
        for j in range(values):
            weights[j] = density_at(state, program, cell, lows[k] + j)
            top = max(top, weights[j])
        if top > -math.inf:
            for j in range(values):
                weights[j] = 1.0 if weights[j] == top else math.exp(weights[j] - top)
            x = lows[k] + choose(state, weights, values)
        state[cell] = x
        if x != highs[k]:
            run(state, shift(refreshes, refresh_starts[k]))


def _enumeration(density: Density, context: Context) -> list[Update]:
    """Categories have no order that a slice could use, so they are tried however many they are."""
    memory, cells = density.space.memory, density.cells
    categories = cells_written([f for f in density.families if f.distribution.categorical])
    values = memory.high[cells] - memory.low[cells] + 1
    finite = memory.integer[cells] & ((values <= MOST_ENUMERATED) | np.isin(cells, categories))
    if not finite.any():
        return []
    blankets, cells = context.blankets(density), cells[finite]
    weights = memory.allocate(int(values[finite].max()))
    draw = bind(enumerate_cells, weights=weights, **blankets.arguments(cells))
    return [Update("enumeration", "it has few values", cells, [draw], refresh=blankets.schedule)]


ENUMERATION = Moving("enumeration", _enumeration)
