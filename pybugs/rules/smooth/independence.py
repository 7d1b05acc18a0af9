"""Metropolis-Hastings with a fixed proposal: one density a draw, and no gradient.

The proposal is a multivariate t draw z, with each coordinate then bent to
centre + scale (z + skew (√(1 + z²) - 1)).
"""

import math

from pybugs.native import WORK, Cells, Floats, Program, State, routine, run, shift
from pybugs.native.random import exponential, gamma, normal, uniform
from pybugs.rules.smooth import nuts
from pybugs.rules.smooth.nuts import copy

# These follow the control cells of NUTS. WEIGHT is density over proposal at the current position,
# or NaN if that must be worked out again. FRESH says that the last density was taken there.
PROPOSALS, FREEDOM, WEIGHT, FRESH = range(nuts.CONTROLS, nuts.CONTROLS + 4)
CONTROLS = nuts.CONTROLS + 4
PROPOSAL_WORK, COORDINATE_WORK = 450, 70  # besides the density: once, and for each dimension
# A few draws have this few degrees of freedom, for far plateaus that warm-up never saw.
_WILD, _WILD_SHARE = 2.0, 0.08


@routine
def _log_student(square: float, size: int, freedom: float) -> float:
    return -0.5 * (freedom + size) * math.log(1 + square / freedom)


@routine
def _log_proposal(square: float, stretch: float, size: int, freedom: float, odds: float) -> float:
    """`odds` is the log ratio of the two components' constants."""
    body, tail = _log_student(square, size, freedom), _log_student(square, size, _WILD) + odds
    return max(body, tail) + math.log((1 + math.exp(-abs(body - tail))) / stretch)


def wild_odds(size: int, freedom: float) -> float:
    def constant(k: float) -> float:
        return math.lgamma((k + size) / 2) - math.lgamma(k / 2) - size / 2 * math.log(k)

    return math.log(_WILD_SHARE / (1 - _WILD_SHARE)) + constant(_WILD) - constant(freedom)


@routine
def log_proposal_at(q: Cells, size: int, freedom: float, shape: Cells, noise: Cells) -> float:
    """`shape`: centres, scales, skews, z's mean and triangular scale, and `wild_odds`."""
    square, stretch = 0.0, 1.0
    for i in range(size):
        skew, row = shape[2 * size + i], shift(shape, (4 + i) * size)
        bent = (q[i] - shape[i]) / shape[size + i] + skew
        z = (bent - skew * math.sqrt(bent * bent + 1 - skew * skew)) / (1 - skew * skew)
        stretch *= 1 + skew * z / math.sqrt(1 + z * z)
        z -= shape[3 * size + i]
        for j in range(i):
            z -= row[j] * noise[j]
        noise[i] = z / row[i]
        square += noise[i] * noise[i]
    return _log_proposal(square, stretch, size, freedom, shape[size * (size + 4)])


@routine
def draw_proposal(
    state: State, q: Cells, size: int, freedom: float, shape: Cells, noise: Cells
) -> float:
    """Returns the log density of the proposal there, up to a constant."""
    half = 0.5 * (_WILD if uniform(state) < _WILD_SHARE else freedom)
    spread, square, stretch = math.sqrt(half / gamma(state, half)), 0.0, 1.0
    for i in range(size):
        noise[i] = spread * normal(state)
        square += noise[i] * noise[i]
        skew, row, z = shape[2 * size + i], shift(shape, (4 + i) * size), shape[3 * size + i]
        for j in range(i + 1):
            z += row[j] * noise[j]
        root = math.sqrt(1 + z * z)
        q[i] = shape[i] + shape[size + i] * (z + skew * (root - 1))
        stretch *= 1 + skew * z / root
    return _log_proposal(square, stretch, size, freedom, shape[size * (size + 4)])


@routine
def propose(
    state: State, value: Program, q: Cells, size: int, control: Cells, shape: Cells, scratch: Cells
) -> None:
    freedom, kept, noise = control[FREEDOM], scratch, shift(scratch, size)
    if math.isnan(control[WEIGHT]):
        control[WEIGHT] = control[nuts.DENSITY] - log_proposal_at(q, size, freedom, shape, noise)
    copy(q, kept, size)
    for _ in range(int(control[PROPOSALS])):
        proposal = draw_proposal(state, q, size, freedom, shape, noise)
        density = run(state, value)
        control[FRESH] = control[WEIGHT] - exponential(state) < density - proposal < math.inf
        if control[FRESH]:
            control[WEIGHT], control[nuts.DENSITY] = density - proposal, density
            copy(q, kept, size)
    copy(kept, q, size)
    state[WORK] += control[PROPOSALS] * (PROPOSAL_WORK + size * (COORDINATE_WORK + size // 2))


@routine
def weigh(
    state: State, value: Program, q: Cells, size: int, freedom: float, shape: Cells, noise: Cells,
    draws: Floats, count: int, proposals: int, found: Floats,
) -> None:  # fmt: skip
    """The log proposal density at each of the draws, and then the log weights of new proposals."""
    for k in range(count):
        found[k] = log_proposal_at(shift(draws, k * size), size, freedom, shape, noise)
    for k in range(count, count + proposals):
        found[k] = -draw_proposal(state, q, size, freedom, shape, noise)
        found[k] += run(state, value)
