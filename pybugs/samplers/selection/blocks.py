"""Blocks: many moves under the surrogate, new coefficients, and one look at the data."""

from __future__ import annotations

import math

from pybugs.native import ADAPTING, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential
from pybugs.samplers.selection.gaussian import (
    dot,
    draw_integrated,
    draw_point,
    fetch_point,
    fit_surrogate,
    keep_point,
    log_proposal,
    predict,
    take_up,
    weighted_dot,
)
from pybugs.samplers.selection.layout import (
    BITS,
    BLOCKS,
    EXACT,
    INDICATORS,
    MEMBERS,
    POINT,
    PREDICTOR,
    PULLS,
    ROWS,
    SAVED_BITS,
    TALLY,
    WEIGHTS,
)
from pybugs.samplers.selection.moves import flip
from pybugs.samplers.selection.search import search


@routine
def _excess(
    state: State, at: Ints, design: Floats, likelihood: Program, size: int, distance: float
) -> float:
    """The log of the posterior over the proposal at the point; the priors cancel."""
    predict(state, at, design, size)
    u, rows = shift(state, at[PREDICTOR]), at[ROWS]
    surrogate = dot(u, shift(state, at[PULLS]), rows)
    surrogate -= 0.5 * weighted_dot(u, u, shift(state, at[WEIGHTS]), rows)
    return run(state, likelihood) - surrogate - 0.5 * distance - log_proposal(distance, size)


@routine
def _restore(state: State, at: Ints) -> None:
    count = 0
    for j in range(at[INDICATORS]):
        state[at[MEMBERS] + count] = j
        count += state[at[BITS] + j] != state[at[SAVED_BITS] + j]
    flip(state, at, count)


@routine
def blocks(
    state: State, at: Ints, design: Floats, likelihood: Program, joint_prior: Program,
    learn: Program,
) -> None:  # fmt: skip
    """With a quadratic log likelihood the surrogate is exact, and no block is rejected."""
    take_up(state, at, design)
    before = after = 0.0
    if not at[EXACT]:
        size = fit_surrogate(state, at)
        before = _excess(state, at, design, likelihood, size, fetch_point(state, at, size))
    if state[ADAPTING]:
        run(state, learn)
    for _ in range(int(state[at[BLOCKS]])):
        for j in range(at[INDICATORS]):
            state[at[SAVED_BITS] + j] = state[at[BITS] + j]
        search(state, at, joint_prior)
        size = fit_surrogate(state, at)
        distance, point = draw_point(state, at, size), shift(state, at[POINT])
        if not at[EXACT]:
            after = _excess(state, at, design, likelihood, size, distance)
        state[at[TALLY] + 1] += 1
        if after - before >= -exponential(state) and math.isfinite(dot(point, point, size) + after):
            keep_point(state, at, size)
            before = after
            state[at[TALLY] + 2] += 1
        else:
            _restore(state, at)
    draw_integrated(state, at)
