"""The no-U-turn sampler (Hoffman and Gelman 2014), multinomial and without recursion.

The inverse metric is D (1 + U' (Λ - 1) U) D, for scales D and a few orthonormal rows U. It is
stored as the vectors D, Λ - 1, 1/√Λ - 1 and those rows. A point is five vectors: position,
momentum, velocity, gradient and the metric's image of that. Zeros pad a vector to a multiple of 4.
"""

import math

from pybugs.native import ADAPTING, WORK, Cells, Program, State, mirror, routine, run, shift
from pybugs.native.random import normal, uniform

# The control cells. DENSITY is the log density at the current position.
STEP, RANK, DEPTH, DENSITY, TARGET, TRANSITIONS, DIVERGENCES, LEAPFROGS = range(8)
SINCE_RESTART, STEP_CENTRE, MEAN_SHORTFALL, MEAN_LOG_STEP = range(8, 12)
CONTROLS = 12
MAX_DEPTH = 10
SCRATCH_VECTORS = 15 + 4 * (MAX_DEPTH + 1)
STEP_WORK = 450  # of a leapfrog step in any dimension, besides its gradient
_DIVERGENT = 1000.0  # an error in the energy


@routine
def dot(a: Cells, b: Cells, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += a[k] * b[k]
    return total


@routine
def copy(source: Cells, target: Cells, size: int) -> None:
    for k in range(size):
        target[k] = source[k]


@routine
def _stretch(metric: Cells, size: int, rank: int, gains: Cells, x: Cells, out: Cells) -> None:
    """out = (1 + U' diag(gains) U) x."""
    copy(x, out, size)
    for j in range(0, rank, 4):  # rows come in fours, which quarters the passes over x and out
        a, b, c, d = (
            shift(metric, (3 + j) * size), shift(metric, (4 + j) * size),
            shift(metric, (5 + j) * size), shift(metric, (6 + j) * size),
        )  # fmt: skip
        along_a, along_b, along_c, along_d = 0.0, 0.0, 0.0, 0.0
        for k in range(size):
            along_a, along_b = along_a + a[k] * x[k], along_b + b[k] * x[k]
            along_c, along_d = along_c + c[k] * x[k], along_d + d[k] * x[k]
        along_a, along_b = along_a * gains[j], along_b * gains[j + 1]
        along_c, along_d = along_c * gains[j + 2], along_d * gains[j + 3]
        for k in range(size):
            out[k] += along_a * a[k] + along_b * b[k] + along_c * c[k] + along_d * d[k]


@routine
def _precondition(metric: Cells, size: int, rank: int, x: Cells, out: Cells, spare: Cells) -> None:
    for k in range(size):
        spare[k] = metric[k] * x[k]
    _stretch(metric, size, rank, shift(metric, size), spare, out)
    for k in range(size):
        out[k] *= metric[k]


@routine
def _kick(point: Cells, size: int, step: float) -> None:
    moving, force = shift(point, size), shift(point, 3 * size)
    for k in range(2 * size):
        moving[k] += step * force[k]


@routine
def _turned(early: Cells, late: Cells, size: int, direction: float) -> int:
    first, second = 0.0, 0.0
    for k in range(size):
        gap = late[k] - early[k]
        first += gap * early[size + k]
        second += gap * late[size + k]
    return not (first * direction > 0 and second * direction > 0)


@routine
def _ones(bits: int) -> int:
    count = 0
    while bits:
        count, bits = count + 1, bits & (bits - 1)
    return count


@routine
def _subtree_turned(
    leaf: int, point: Cells, firsts: Cells, lasts: Cells, size: int, direction: float
) -> int:
    """Test each balanced subtree that ends at this leaf, and remember the leaf for later ones."""
    if leaf % 2 == 0:
        copy(point, shift(firsts, 2 * size * _ones(leaf)), 2 * size)
        return 0
    level = 0
    while (leaf >> level) & 1:
        level += 1
        first = shift(firsts, 2 * size * _ones(leaf >> level))
        if _turned(first, point, size, direction):
            return 1
        # Tests across the two halves catch a trajectory that has come round again.
        if level > 1 and (
            _turned(first, shift(first, 2 * size), size, direction)
            or _turned(shift(lasts, 2 * size * (level - 1)), point, size, direction)
        ):
            return 1
    copy(point, shift(lasts, 2 * size * level), 2 * size)
    return 0


@routine
def _tune_step(control: Cells, acceptance: float) -> None:
    """Dual averaging."""
    count = control[SINCE_RESTART] = control[SINCE_RESTART] + 1
    control[MEAN_SHORTFALL] += (control[TARGET] - acceptance - control[MEAN_SHORTFALL]) / (
        count + 10
    )
    log_step = control[STEP_CENTRE] - math.sqrt(count) * control[MEAN_SHORTFALL] / 0.1
    log_step = min(max(log_step, -200.0), 0.2)
    control[MEAN_LOG_STEP] += (log_step - control[MEAN_LOG_STEP]) * count**-0.75
    control[STEP] = math.exp(log_step)


@routine
def transition(
    state: State,
    gradient: Program,
    q: Cells,
    dimensions: int,
    control: Cells,
    metric: Cells,
    scratch: Cells,
) -> None:
    """Move `q`. The program returns the log density there, with its gradient in the mirror."""
    size, rank, slopes = (dimensions + 3) // 4 * 4, int(control[RANK]), mirror(state, q)
    back, front, spare = scratch, shift(scratch, 5 * size), shift(scratch, 10 * size)
    chosen, candidate, joint = shift(spare, size), shift(spare, 2 * size), shift(spare, 3 * size)
    firsts = shift(scratch, 15 * size)
    lasts = shift(firsts, 2 * size * (MAX_DEPTH + 1))
    density = run(state, gradient)
    copy(q, chosen, size)
    copy(q, back, size)
    copy(slopes, shift(back, 3 * size), size)
    _precondition(metric, size, rank, slopes, shift(back, 4 * size), spare)
    for k in range(size):
        spare[k] = normal(state) if k < dimensions else 0.0
    _stretch(metric, size, rank, shift(metric, 2 * size), spare, shift(back, size))
    energy = density - 0.5 * dot(spare, spare, size)
    for k in range(size):
        back[size + k] /= metric[k]
    _precondition(metric, size, rank, shift(back, size), shift(back, 2 * size), spare)
    copy(back, front, 5 * size)
    step = control[STEP] * (0.85 + 0.3 * uniform(state))
    weight, accepted, leaves, stopped = 1.0, 0.0, 0, 0
    for depth in range(int(control[DEPTH])):
        direction = 1.0 if uniform(state) < 0.5 else -1.0
        point, far = (front, back) if direction > 0 else (back, front)
        velocity, new_weight, new_density = shift(point, 2 * size), 0.0, 0.0
        copy(point, joint, 2 * size)
        for leaf in range(1 << depth):
            _kick(point, size, 0.5 * direction * step)
            for k in range(size):
                point[k] += direction * step * velocity[k]
            copy(point, q, size)
            here = run(state, gradient)
            copy(slopes, shift(point, 3 * size), size)
            _precondition(metric, size, rank, slopes, shift(point, 4 * size), spare)
            _kick(point, size, 0.5 * direction * step)
            gain = here - 0.5 * dot(shift(point, size), velocity, size) - energy
            leaves += 1
            if not -_DIVERGENT < gain < math.inf:
                control[DIVERGENCES] += 1
                stopped = 1
                break
            share = math.exp(min(gain, 600.0))
            accepted += min(share, 1.0)
            new_weight += share
            if uniform(state) * new_weight <= share:
                copy(point, candidate, size)
                new_density = here
            stopped = _subtree_turned(leaf, point, firsts, lasts, size, direction)
            if stopped:
                break
        if stopped:
            break
        if uniform(state) * weight < new_weight:
            copy(candidate, chosen, size)
            density = new_density
        weight += new_weight
        if _turned(far, point, size, direction) or (
            depth
            and (_turned(far, firsts, size, direction) or _turned(joint, point, size, direction))
        ):
            break
    copy(chosen, q, size)
    control[DENSITY] = density
    control[TRANSITIONS] += 1
    control[LEAPFROGS] += leaves + 2
    state[WORK] += (leaves + 2) * (STEP_WORK + size * (8 + 0.6 * rank)) + 25 * size
    if state[ADAPTING]:
        _tune_step(control, accepted / leaves)


@routine
def differences(state: State, value: Program, q: Cells, size: int, scales: Cells) -> float:
    """A gradient program for densities that have none: central differences along each axis."""
    for k in range(size):
        centre, step = q[k], 1e-2 * scales[k]
        q[k] = centre + step
        above = run(state, value)
        q[k] = centre - step
        mirror(state, q)[k] = (above - run(state, value)) / (2 * step)
        q[k] = centre
    return run(state, value)
