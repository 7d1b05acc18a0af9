"""Reversible jumps: each move proposes all coefficients afresh, around the new model's mode."""

import math

from pybugs.algebra.matrices import factorise, solve_lower, solve_upper
from pybugs.native import WORK, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, uniform
from pybugs.rules.selection.routines.gaussian import (
    RIDGE,
    draw_point,
    fetch_point,
    fit_surrogate,
    keep_point,
    log_proposal,
    predict,
    prior_precision,
    take_up,
    variant,
    weighted_dot,
)
from pybugs.rules.selection.routines.layout import (
    ACTIVE,
    BALANCE,
    BONUSES,
    CENTRE,
    COEFFICIENTS,
    COLUMN_OF,
    CURVATURES,
    FACTOR,
    GATES,
    JUMP_WORK,
    JUMPS,
    JUMPS_TRIED,
    LINEARS,
    POINT,
    ROWS,
    SLOPES,
    STEP,
    TALLY,
)
from pybugs.rules.selection.routines.moves import choose_members, flip
from pybugs.rules.smooth.nuts import dot

_MOST_STEPS = 60  # of Newton's method, halvings included
_SMALLEST_BATCH = 4.0  # a batch first fits the present model, which one jump would not repay


@routine
def _height(state: State, at: Ints, design: Floats, likelihood: Program, size: int) -> float:
    """The log likelihood at the point, plus the part of the log prior that the point affects."""
    predict(state, at, design, size)
    active, point, total = shift(state, at[ACTIVE]), shift(state, at[POINT]), run(state, likelihood)
    for a in range(size):
        total += state[at[LINEARS] + int(active[a])] * point[a]
        for b in range(size):
            precision = prior_precision(state, at, int(active[a]), int(active[b]))
            total -= 0.5 * precision * point[a] * point[b]
    return total


@routine
def _newton_step(state: State, at: Ints, design: Floats, size: int) -> float:
    """Factor the curvature at the point and find the step; return its squared length."""
    active = shift(state, at[ACTIVE])
    factor = shift(state, at[FACTOR])
    step = shift(state, at[STEP])
    rows, gates, columns = at[ROWS], shift(state, at[GATES]), shift(at, at[COLUMN_OF])
    for a in range(size):
        v = int(active[a])
        own = shift(design, columns[v] * rows)
        step[a] = gates[v] * dot(own, shift(state, at[SLOPES]), rows) + state[at[LINEARS] + v]
        for b in range(size):
            w = int(active[b])
            precision = prior_precision(state, at, v, w)
            step[a] -= precision * state[at[POINT] + b]
            if b <= a:
                other = shift(design, columns[w] * rows)
                seen = weighted_dot(own, other, shift(state, at[CURVATURES]), rows)
                factor[a * size + b] = gates[v] * gates[w] * seen + precision
        factor[a * size + a] *= RIDGE
    factorise(factor, size, factor)
    solve_lower(factor, size, step)
    length = dot(step, step, size)
    solve_upper(factor, size, step)
    state[WORK] += 0.75 * rows * size * (size + 3)
    return length


@routine
def _climb(
    state: State, at: Ints, design: Floats, derivatives: Program, size: int, tolerance: float
) -> float:
    """Move the centre from the surrogate's mode to the true one; return the height there.

    It must not look at the present coefficients, or the jump would not be reversible.
    """
    centre, point, step = shift(state, at[CENTRE]), shift(state, at[POINT]), shift(state, at[STEP])
    best, length = -math.inf, 0.0
    for a in range(size):
        point[a] = step[a] = centre[a]
    for _ in range(_MOST_STEPS):
        height = _height(state, at, design, derivatives, size)
        if best < height < math.inf:
            best, length = height, _newton_step(state, at, design, size)
            for a in range(size):
                point[a] = centre[a] = point[a] + step[a]
            if not length >= tolerance:
                break
        else:
            for a in range(size):
                step[a] *= 0.5
                point[a] = centre[a] = point[a] - step[a]
    return best + 0.5 * length


@routine
def _weight(
    state: State, at: Ints, design: Floats, likelihood: Program, size: int, distance: float
) -> float:
    """The log of the posterior over the proposal at the point, but for the indicators' prior."""
    total = _height(state, at, design, likelihood, size) - log_proposal(distance, size)
    for a in range(size):
        total -= math.log(state[at[FACTOR] + a * size + a])
    for k in range(at[COEFFICIENTS]):
        total += state[at[BONUSES] + variant(state, at, k)]
    return total


@routine
def jumps(
    state: State, at: Ints, design: Floats, likelihood: Program, derivatives: Program,
    joint_prior: Program,
) -> None:  # fmt: skip
    """The first jump of a batch keeps the model. `blocks` must follow, to redraw the inert."""
    batch = max(state[at[JUMPS]], _SMALLEST_BATCH)
    if uniform(state) * batch >= state[at[JUMPS]]:
        return
    began = state[WORK]
    take_up(state, at, design)
    size = fit_surrogate(state, at)
    _climb(state, at, design, derivatives, size, 1.0)
    before = _weight(state, at, design, likelihood, size, fetch_point(state, at, size))
    before += run(state, joint_prior)
    for jump in range(int(batch) + 1):
        count, gain = 0, 0.0
        if jump:
            count = choose_members(state, at)
            if count == 0:
                continue
            gain = state[at[BALANCE]] + flip(state, at, count)
            size = fit_surrogate(state, at)
            _climb(state, at, design, derivatives, size, 1.0)
        after = _weight(state, at, design, likelihood, size, draw_point(state, at, size))
        after += run(state, joint_prior)
        if gain + after - before > -exponential(state) and after < math.inf:
            keep_point(state, at, size)
            before = after
        else:
            flip(state, at, count)
    state[at[TALLY] + JUMPS_TRIED] += batch
    state[at[TALLY] + JUMP_WORK] += state[WORK] - began


@routine
def peak(state: State, at: Ints, design: Floats, derivatives: Program) -> float:
    """The height at the present model's mode, near which it leaves the predictor."""
    take_up(state, at, design)
    return _climb(state, at, design, derivatives, fit_surrogate(state, at), 1e-3)
