"""Exact draws for cells with finitely many values."""

import math

from pybugs.native import Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import choose
from pybugs.rules.gibbs.conjugate import density_at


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
