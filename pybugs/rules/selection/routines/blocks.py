"""Blocks: many moves under the surrogate, new coefficients, and one look at the data.

Where the surrogate is too rough for a wholly new draw, a block first draws a noisy copy of the
present predictor and treats it as more data. Its proposal then stays near, and is still reversible
for the surrogate, so the acceptance ratio is the same.
"""

import math

from pybugs.native import ADAPTING, WORK, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, normal, uniform
from pybugs.rules.selection.routines.gaussian import (
    draw_integrated,
    draw_point,
    fetch_point,
    fit_surrogate,
    keep_point,
    log_proposal,
    predict,
    project_pulls,
    take_up,
    weighted_dot,
)
from pybugs.rules.selection.routines.layout import (
    BITS,
    BLOCK_WORK,
    BLOCKS,
    BLOCKS_ACCEPTED,
    BLOCKS_TRIED,
    EXACT,
    GRAM_SCALE,
    INDICATORS,
    KEPT_PREDICTOR,
    MEMBERS,
    POINT,
    PREDICTOR,
    PULLS,
    ROWS,
    SAVED_BITS,
    TALLY,
    TIGHTNESS,
    WEIGHTS,
)
from pybugs.rules.selection.routines.moves import flip
from pybugs.rules.selection.routines.search import search
from pybugs.rules.smooth.nuts import dot

_WANTED_ACCEPTANCE = 0.45
_ADAPTATION_RATE = 0.02
_TIGHTEST = 200.0
_CAUTIOUS_SHARE = 0.2  # of blocks are tighter still, for where the surrogate is at its worst
_CAUTION = 3.0


@routine
def _remainder(state: State, at: Ints, design: Floats, likelihood: Program, size: int) -> float:
    """What the surrogate misses of the log likelihood at the point."""
    predict(state, at, design, size)
    u, rows = shift(state, at[PREDICTOR]), at[ROWS]
    surrogate = dot(u, shift(state, at[PULLS]), rows)
    surrogate -= 0.5 * weighted_dot(u, u, shift(state, at[WEIGHTS]), rows)
    return run(state, likelihood) - surrogate


@routine
def _tighten(state: State, at: Ints, design: Floats, extra: float) -> None:
    """Observe the kept predictor with `extra` times the surrogate's precision."""
    pulls = shift(state, at[PREDICTOR])
    for i in range(at[ROWS]):
        precision = extra * state[at[WEIGHTS] + i]
        pulls[i] = state[at[PULLS] + i] + precision * state[at[KEPT_PREDICTOR] + i]
        if extra:
            pulls[i] += math.sqrt(precision) * normal(state)
    project_pulls(state, at, design, pulls)
    state[WORK] += 500 + 30 * at[ROWS]


@routine
def _keep_predictor(state: State, at: Ints) -> None:
    for i in range(at[ROWS]):
        state[at[KEPT_PREDICTOR] + i] = state[at[PREDICTOR] + i]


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
    tally, scale, began = shift(state, at[TALLY]), state[at[GRAM_SCALE]], state[WORK]
    remainder, new_remainder, tightness, distance, size = 0.0, 0.0, 1.0, 0.0, 0
    if not at[EXACT]:
        size = fit_surrogate(state, at)
        distance = fetch_point(state, at, size)
        remainder = _remainder(state, at, design, likelihood, size)
        _keep_predictor(state, at)
    if state[ADAPTING]:
        run(state, learn)
    for block in range(int(state[at[BLOCKS]])):
        gain = 0.0
        if not at[EXACT]:
            wanted = state[at[TIGHTNESS]] * (_CAUTION if uniform(state) < _CAUTIOUS_SHARE else 1)
            if wanted > 1 or tightness > 1:
                tightness, state[at[GRAM_SCALE]] = wanted, scale * wanted
                _tighten(state, at, design, tightness - 1)
            if block or tightness > 1:
                size = fit_surrogate(state, at)
                distance = fetch_point(state, at, size)
            gain = 0.5 * distance + log_proposal(distance, size) - remainder
        for j in range(at[INDICATORS]):
            state[at[SAVED_BITS] + j] = state[at[BITS] + j]
        search(state, at, joint_prior)
        size = fit_surrogate(state, at)
        distance, point = draw_point(state, at, size), shift(state, at[POINT])
        if not at[EXACT]:
            new_remainder = _remainder(state, at, design, likelihood, size)
            gain += new_remainder - 0.5 * distance - log_proposal(distance, size)
        sound = math.isfinite(dot(point, point, size) + new_remainder)
        accepted = sound and gain >= -exponential(state)
        if accepted:
            keep_point(state, at, size)
            _keep_predictor(state, at)
            remainder = new_remainder
        else:
            _restore(state, at)
        tally[BLOCKS_TRIED] += 1
        tally[BLOCKS_ACCEPTED] += accepted
        if state[ADAPTING]:
            factor = 1 + _ADAPTATION_RATE * (_WANTED_ACCEPTANCE - accepted)
            state[at[TIGHTNESS]] = min(max(state[at[TIGHTNESS]] * factor, 1.0), _TIGHTEST)
    draw_integrated(state, at)
    tally[BLOCK_WORK] += state[WORK] - began
