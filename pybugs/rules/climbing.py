"""Going uphill by L-BFGS, with the diagonal update of Gilbert and Lemaréchal (1989)."""

import math

import numpy as np

from pybugs.native import WORK, Cells, Floats, Program, State, mirror, routine, run, shift
from pybugs.rules.smooth.nuts import copy, dot

_PAIRS = 8  # of steps and changes of slope that are remembered
_PATIENCE = 7  # steps over which the gain is judged
_MOST_STEPS = 300


def climb(
    state: np.ndarray, gradient: np.ndarray, q: np.ndarray, enough: float,
    free: np.ndarray | None = None,
) -> tuple[float, np.ndarray]:  # fmt: skip
    """Move the cells `q`, or those that `free` marks, until several steps gain less than `enough`.

    Returns the height that was reached, and a guess at each cell's scale.
    """
    size = len(q)
    free = np.ones(size) if free is None else free.astype(float)
    variances, scratch = np.empty(size), np.empty((2 * _PAIRS + 3) * size + _PAIRS + _MOST_STEPS)
    height = _climb(state, gradient, state[q[0] :], size, free, enough, variances, scratch)
    return height, np.clip(np.nan_to_num(np.sqrt(variances), nan=1.0), 1e-10, 1e3)


@routine
def _direction(
    slope: Floats, variances: Floats, size: int, pairs: Floats, oldest: int, newest: int,
    weights: Floats, direction: Floats,
) -> None:  # fmt: skip
    """The two-loop recursion. Pair n is a step and then a change of slope, at place n mod 8."""
    copy(slope, direction, size)
    for n in range(newest - 1, oldest - 1, -1):
        s, y = shift(pairs, n % _PAIRS * 2 * size), shift(pairs, (n % _PAIRS * 2 + 1) * size)
        weight = weights[n % _PAIRS] = dot(s, direction, size) / dot(s, y, size)
        for k in range(size):
            direction[k] -= weight * y[k]
    for k in range(size):
        direction[k] *= variances[k]
    for n in range(oldest, newest):
        s, y = shift(pairs, n % _PAIRS * 2 * size), shift(pairs, (n % _PAIRS * 2 + 1) * size)
        weight = weights[n % _PAIRS] - dot(y, direction, size) / dot(s, y, size)
        for k in range(size):
            direction[k] += weight * s[k]


@routine
def _rescale(variances: Floats, s: Floats, y: Floats, size: int) -> None:
    a, b, c = 0.0, dot(s, y, size), 0.0
    for k in range(size):
        a, c = a + y[k] * y[k] * variances[k], c + s[k] * s[k] / variances[k]
    for k in range(size):
        kept = a / (b * variances[k]) * (1 - s[k] * s[k] / (c * variances[k]))
        variances[k] = 1 / max(kept + y[k] * y[k] / b, 1e-20)


@routine
def _climb(
    state: State, gradient: Program, q: Cells, size: int, free: Floats, enough: float,
    variances: Floats, scratch: Floats,
) -> float:  # fmt: skip
    here, slope, direction = scratch, shift(scratch, size), shift(scratch, 2 * size)
    pairs, weights = shift(scratch, 3 * size), shift(scratch, (2 * _PAIRS + 3) * size)
    heights, found = shift(weights, _PAIRS), mirror(state, q)
    height, oldest, newest = run(state, gradient), 0, 0
    for k in range(size):
        here[k], slope[k] = q[k], found[k] if free[k] else 0.0
        variances[k] = 1 / max(abs(slope[k]), 1.0)
    for count in range(_MOST_STEPS):
        heights[count] = height
        if count >= _PATIENCE and height - heights[count - _PATIENCE] < enough:
            break
        _direction(slope, variances, size, pairs, oldest, newest, weights, direction)
        state[WORK] += 100 + size * 6 * (2 + newest - oldest)
        step, risen = 1.0, False
        for k in range(size):  # long leaps on a log scale end on plateaus with no way back
            step = min(step, (2 + abs(here[k])) / abs(direction[k]))
        if count and step * dot(slope, direction, size) < 1e-6 * enough and step == 1:
            break
        for _ in range(30):
            for k in range(size):
                q[k] = here[k] + step * direction[k]
            new = run(state, gradient)
            risen = height < new < math.inf and dot(found, found, size) < math.inf
            if risen:
                height = new
                break
            step *= 0.3
        if not risen:
            break
        s = shift(pairs, newest % _PAIRS * 2 * size)
        y = shift(s, size)
        for k in range(size):
            s[k], y[k] = q[k] - here[k], slope[k] - found[k] * free[k]
            here[k], slope[k] = q[k], found[k] * free[k]
        newest += 1
        if dot(s, y, size) > 1e-10 * math.sqrt(dot(s, s, size) * dot(y, y, size)):
            oldest = max(oldest, newest - _PAIRS)
            _rescale(variances, s, y, size)
        else:
            oldest = newest
            for k in range(size):
                variances[k] *= 4
    copy(here, q, size)
    return height
