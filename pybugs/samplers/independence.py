"""Metropolis-Hastings with a fixed multivariate t proposal: one density a draw, and no gradient."""

from __future__ import annotations

import math

from pybugs.native import WORK, Cells, Program, State, routine, run, shift
from pybugs.native.random import exponential, gamma, normal
from pybugs.samplers import nuts
from pybugs.samplers.nuts import copy

# These follow the control cells of NUTS. WEIGHT is density over proposal at the current position,
# or NaN if that must be worked out again. FRESH says that the last density was taken there.
PROPOSALS, FREEDOM, WEIGHT, TRIED, ACCEPTED, FRESH = range(nuts.CONTROLS, nuts.CONTROLS + 6)
CONTROLS = nuts.CONTROLS + 6


@routine
def _log_proposal(square: float, size: int, freedom: float) -> float:
    return -0.5 * (freedom + size) * math.log(1 + square / freedom)


@routine
def propose(
    state: State, value: Program, q: Cells, size: int, control: Cells, shape: Cells, scratch: Cells
) -> None:
    """`shape` holds the centre, then a lower triangular scale matrix by rows."""
    freedom, kept, z = control[FREEDOM], scratch, shift(scratch, size)
    if math.isnan(control[WEIGHT]):
        square = 0.0
        for i in range(size):
            row, rest = shift(shape, (i + 1) * size), q[i] - shape[i]
            for j in range(i):
                rest -= row[j] * z[j]
            z[i] = rest / row[i]
            square += z[i] * z[i]
        control[WEIGHT] = control[nuts.DENSITY] - _log_proposal(square, size, freedom)
    copy(q, kept, size)
    for _ in range(int(control[PROPOSALS])):
        spread, square = math.sqrt(0.5 * freedom / gamma(state, 0.5 * freedom)), 0.0
        for i in range(size):
            z[i] = spread * normal(state)
            square += z[i] * z[i]
        for i in range(size):
            row, x = shift(shape, (i + 1) * size), shape[i]
            for j in range(i + 1):
                x += row[j] * z[j]
            q[i] = x
        density = run(state, value)
        weight = density - _log_proposal(square, size, freedom)
        control[FRESH] = control[WEIGHT] - exponential(state) < weight < math.inf
        if control[FRESH]:
            control[WEIGHT], control[nuts.DENSITY] = weight, density
            control[ACCEPTED] += 1
            copy(q, kept, size)
    copy(kept, q, size)
    control[TRIED] += control[PROPOSALS]
    state[WORK] += control[PROPOSALS] * (250 + size * (30 + size // 2))
