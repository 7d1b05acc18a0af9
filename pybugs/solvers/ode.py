"""Initial value problems, with jumps at given times. A failure gives NaN.

Steps are Dormand and Prince's explicit 5(4) pair until the problem shows itself to be stiff, and
Shampine's Rosenbrock 4(3) pair from there on.
"""

import math

from pybugs.native import WORK, Cells, Ints, Rows, State, routine, shift
from pybugs.solvers.closure import compute, enter, length, listed

STATES, SLOPES, TIME, BLOCK, GRID, ORIGINS, JUMPS, TOLERANCE = range(8)  # the lists of a record
# The work space is these vectors, then a matrix.
_NOW, _NEXT, _ERROR, _TRIAL, _PIVOTS, _STAGES, _VECTORS = 0, 1, 2, 3, 4, 5, 12
MOST_STEPS = 100_000  # of one solution, besides one for each time that is asked for
_STIFF_AFTER = 8  # steps that stability has limited
_SAME_TIME = 1e-10


def scratch(equations: int) -> int:
    return (_VECTORS + equations) * equations


@routine
def _slopes(frame: Cells, record: Ints, t: float, y: Cells, out: Cells) -> None:
    states, slopes = listed(record, STATES), listed(record, SLOPES)
    frame[listed(record, TIME)[0]] = t
    for i in range(length(record, STATES)):
        frame[states[i]] = y[i]
    compute(frame, record)
    for i in range(length(record, STATES)):
        out[i] = frame[slopes[i]]


@routine
def _explicit_step(frame: Cells, record: Ints, n: int, t: float, h: float, work: Cells) -> float:
    """Returns the square of h times the largest eigenvalue, roughly."""
    point, end, k1 = shift(work, _TRIAL * n), shift(work, _NEXT * n), shift(work, _STAGES * n)
    k2, k3, k4 = shift(k1, n), shift(k1, 2 * n), shift(k1, 3 * n)
    k5, k6, k7 = shift(k1, 4 * n), shift(k1, 5 * n), shift(k1, 6 * n)
    for i in range(n):
        point[i] = work[i] + h * 0.2 * k1[i]
    _slopes(frame, record, t + 0.2 * h, point, k2)
    for i in range(n):
        point[i] = work[i] + h * (3 / 40 * k1[i] + 9 / 40 * k2[i])
    _slopes(frame, record, t + 0.3 * h, point, k3)
    for i in range(n):
        point[i] = work[i] + h * (44 / 45 * k1[i] - 56 / 15 * k2[i] + 32 / 9 * k3[i])
    _slopes(frame, record, t + 0.8 * h, point, k4)
    for i in range(n):
        early = 19372 / 6561 * k1[i] - 25360 / 2187 * k2[i] + 64448 / 6561 * k3[i]
        point[i] = work[i] + h * (early - 212 / 729 * k4[i])
    _slopes(frame, record, t + 8 / 9 * h, point, k5)
    for i in range(n):
        early = 9017 / 3168 * k1[i] - 355 / 33 * k2[i] + 46732 / 5247 * k3[i]
        point[i] = work[i] + h * (early + 49 / 176 * k4[i] - 5103 / 18656 * k5[i])
    _slopes(frame, record, t + h, point, k6)
    for i in range(n):
        early = 35 / 384 * k1[i] + 500 / 1113 * k3[i] + 125 / 192 * k4[i]
        end[i] = work[i] + h * (early - 2187 / 6784 * k5[i] + 11 / 84 * k6[i])
    _slopes(frame, record, t + h, end, k7)
    rise, run = 0.0, 0.0
    for i in range(n):
        early = 71 / 57600 * k1[i] - 71 / 16695 * k3[i] + 71 / 1920 * k4[i]
        late = 22 / 525 * k6[i] - 17253 / 339200 * k5[i] - 1 / 40 * k7[i]
        work[_ERROR * n + i] = h * (early + late)
        rise += (k7[i] - k6[i]) ** 2
        run += (end[i] - point[i]) ** 2
    return h * h * rise / run


@routine
def _factor(n: int, matrix: Cells, pivots: Cells) -> None:
    """LU in place, with the diagonal inverted."""
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(matrix[i * n + k]) > abs(matrix[best * n + k]) else best
        pivots[k] = best
        for j in range(n):
            matrix[k * n + j], matrix[best * n + j] = matrix[best * n + j], matrix[k * n + j]
        matrix[k * n + k] = 1 / matrix[k * n + k]
        for i in range(k + 1, n):
            factor = matrix[i * n + k] = matrix[i * n + k] * matrix[k * n + k]
            if factor != 0:
                for j in range(k + 1, n):
                    matrix[i * n + j] -= factor * matrix[k * n + j]


@routine
def _divide(n: int, matrix: Cells, pivots: Cells, b: Cells) -> None:
    for i in range(n):
        b[i], b[int(pivots[i])] = b[int(pivots[i])], b[i]
        rest = b[i]
        for j in range(i):
            rest -= matrix[i * n + j] * b[j]
        b[i] = rest
    for i in range(n - 1, -1, -1):
        rest = b[i]
        for j in range(i + 1, n):
            rest -= matrix[i * n + j] * b[j]
        b[i] = rest * matrix[i * n + i]


@routine
def _implicit_step(frame: Cells, record: Ints, n: int, t: float, h: float, work: Cells) -> None:
    point, pivots = shift(work, _TRIAL * n), shift(work, _PIVOTS * n)
    first, matrix = shift(work, _STAGES * n), shift(work, _VECTORS * n)
    g1, g2, g3, g4 = shift(first, n), shift(first, 2 * n), shift(first, 3 * n), shift(first, 4 * n)
    drift, last = shift(first, 5 * n), shift(first, 6 * n)
    for i in range(n):
        point[i] = work[i]
    for j in range(n):
        nudge = 1e-7 * max(abs(work[j]), 1e-3 * abs(h * first[j]), 1e-9)
        point[j] = work[j] + nudge
        _slopes(frame, record, t, point, last)
        point[j] = work[j]
        for i in range(n):
            matrix[i * n + j] = (first[i] - last[i]) * (1 / nudge)
        matrix[j * n + j] += 2 / h
    _factor(n, matrix, pivots)
    _slopes(frame, record, t + 1e-5 * h, point, last)
    for i in range(n):
        drift[i] = (last[i] - first[i]) * 1e5  # h times the derivative in time
        g1[i] = first[i] + 0.5 * drift[i]
    _divide(n, matrix, pivots, g1)
    for i in range(n):
        point[i] = work[i] + 2 * g1[i]
    _slopes(frame, record, t + h, point, last)
    for i in range(n):
        g2[i] = last[i] - 1.5 * drift[i] - 8 * g1[i] / h
    _divide(n, matrix, pivots, g2)
    for i in range(n):
        point[i] = work[i] + (48 * g1[i] + 6 * g2[i]) / 25
    _slopes(frame, record, t + 0.6 * h, point, last)
    for i in range(n):
        g3[i] = last[i] + 2.42 * drift[i] + (372 * g1[i] + 60 * g2[i]) / (25 * h)
    _divide(n, matrix, pivots, g3)
    for i in range(n):
        g4[i] = last[i] + 0.116 * drift[i] - (112 * g1[i] + 54 * g2[i] + 50 * g3[i]) / (125 * h)
    _divide(n, matrix, pivots, g4)
    for i in range(n):
        change = 19 / 9 * g1[i] + 0.5 * g2[i] + (25 * g3[i] + 125 * g4[i]) / 108
        work[_NEXT * n + i] = work[i] + change
        work[_ERROR * n + i] = 17 / 54 * g1[i] + 7 / 36 * g2[i] + 125 / 108 * g4[i]
    _slopes(frame, record, t + h, shift(work, _NEXT * n), last)


@routine
def _relative_error(n: int, work: Cells) -> float:
    largest, total = 1e-290, 0.0
    for i in range(n):
        largest = max(largest, abs(work[_NEXT * n + i]))
    for i in range(n):
        size = max(abs(work[i]), abs(work[_NEXT * n + i])) + 1e-3 * min(largest, 1.0)
        total += (work[_ERROR * n + i] / size) ** 2
    return math.sqrt(total) if largest < math.inf else math.inf


@routine
def _start_block(frame: Cells, record: Ints, n: int, t: float, block: int, work: Cells) -> None:
    """Add the block's jumps, which may depend on the state that is reached."""
    jumps = listed(record, JUMPS)
    if block:
        _slopes(frame, record, t, work, shift(work, _STAGES * n))
    if (block + 1) * n <= length(record, JUMPS):
        for i in range(n):
            work[i] += frame[jumps[block * n + i]]
    frame[listed(record, BLOCK)[0]] = block + 1
    _slopes(frame, record, t, work, shift(work, _STAGES * n))


@routine
def solve(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    """y has a row for each time of the grid. A jump at such a time comes before its row."""
    record = shift(records, records[int(x[0])])
    n, times, blocks = length(record, STATES), length(record, GRID), length(record, ORIGINS)
    frame, work = shift(y, n * times), shift(y, n * times + size)
    enter(records, x, size, frame)
    grid, origins = listed(record, GRID), listed(record, ORIGINS)
    tolerance = max(min(frame[listed(record, TOLERANCE)[0]], 1e-3), 1e-13)
    for i in range(n):
        work[i] = 0.0
    t, block, done, limited = frame[origins[0]], 0, 0, 0
    h = 0.01 * (frame[grid[times - 1]] - t)
    _start_block(frame, record, n, t, 0, work)
    for _ in range(MOST_STEPS + 2 * (times + blocks)):
        if done == times:
            break
        stop, near = frame[grid[done]], _SAME_TIME * abs(frame[grid[done]])
        jumps = block + 1 < blocks and not frame[origins[block + 1]] > stop + near
        stop = frame[origins[block + 1]] if jumps else stop
        if not stop >= t - near:
            break
        if stop <= t and jumps:
            block += 1
            _start_block(frame, record, n, t, block, work)
        elif stop <= t:
            for i in range(n):
                y[done * n + i] = work[i]
            done += 1
        else:
            arrives, stiffness = 1.1 * h >= stop - t, 0.0
            step = stop - t if arrives else h
            if limited < _STIFF_AFTER:
                stiffness = _explicit_step(frame, record, n, t, step, work)
            else:
                _implicit_step(frame, record, n, t, step, work)
            state[WORK] += 700 + 100 * n  # the step's own arithmetic
            error = _relative_error(n, work) / tolerance
            growth = 0.85 * error ** (-0.2 if limited < _STIFF_AFTER else -0.25)
            growth = min(growth, 5.0) if growth > 0.2 else 0.2
            if error <= 1:
                t = stop if arrives else t + step
                for i in range(n):
                    work[i] = work[_NEXT * n + i]
                    work[_STAGES * n + i] = work[(_STAGES + 6) * n + i]
                limited += stiffness > 7
                h = max(h, step * growth) if arrives else step * growth
            else:
                h = step * growth
                if not h > 1e-15 * max(abs(t), 1e-15 * abs(stop)):
                    break
    for k in range(done * n, times * n):
        y[k] = math.nan
    state[WORK] += frame[WORK]
