"""Integrals, roots and iterates of a function of one variable. A failure gives NaN."""

import math

from numpy.polynomial.legendre import leggauss

from pybugs.native import WORK, Cells, Ints, Rows, State, routine, shift
from pybugs.solvers.closure import compute, enter, length, listed

VARIABLE, VALUE, LOW, HIGH, TOLERANCE = range(5)  # the lists of a record
START, STEPS = LOW, HIGH  # those of an iteration
_POINTS = 10
_NODES, _WEIGHTS = (tuple(column.tolist()) for column in leggauss(_POINTS))
_MOST_PIECES = 500
_MOST_HALVINGS = 2200  # enough to go from the largest number to the smallest
_FINEST = 1e-13
SCRATCH = 4 * _MOST_PIECES


@routine
def _at(frame: Cells, record: Ints, x: float) -> float:
    frame[listed(record, VARIABLE)[0]] = x
    compute(frame, record)
    return frame[listed(record, VALUE)[0]]


@routine
def _gauss(frame: Cells, record: Ints, low: float, high: float) -> float:
    middle, half, total = 0.5 * (low + high), 0.5 * (high - low), 0.0
    for k in range(_POINTS):
        total += _WEIGHTS[k] * _at(frame, record, middle + half * _NODES[k])
    return half * total


@routine
def _measure(frame: Cells, record: Ints, low: float, high: float, piece: Cells) -> None:
    """A piece is its two ends, its integral and a bound on the error of that."""
    middle = 0.5 * (low + high)
    piece[0], piece[1] = low, high
    piece[2] = _gauss(frame, record, low, middle) + _gauss(frame, record, middle, high)
    piece[3] = abs(piece[2] - _gauss(frame, record, low, high))


@routine
def integrate(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    """Gauss-Legendre rules, always halving the piece with the largest error."""
    frame, pieces = shift(y, 1), shift(y, 1 + size)
    record = enter(records, x, size, frame)
    low, high = frame[listed(record, LOW)[0]], frame[listed(record, HIGH)[0]]
    tolerance = max(min(frame[listed(record, TOLERANCE)[0]], 1e-3), _FINEST)
    _measure(frame, record, low, high, pieces)
    y[0] = math.nan
    for count in range(1, _MOST_PIECES):
        total, mass, error, worst = 0.0, 0.0, 0.0, 0
        for at in range(0, 4 * count, 4):
            total += pieces[at + 2]
            mass += abs(pieces[at + 2])
            error += pieces[at + 3]
            worst = at if pieces[at + 3] > pieces[worst + 3] else worst
        if not error < math.inf:
            break
        if count > 1 and error <= tolerance * mass:
            y[0] = total
            break
        low, high = pieces[worst], pieces[worst + 1]
        _measure(frame, record, low, 0.5 * (low + high), shift(pieces, worst))
        _measure(frame, record, 0.5 * (low + high), high, shift(pieces, 4 * count))
    state[WORK] += frame[WORK]


@routine
def find_root(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    """Bisection between ends of opposite sign, then one secant step."""
    frame = shift(y, 1)
    record = enter(records, x, size, frame)
    a, b = frame[listed(record, LOW)[0]], frame[listed(record, HIGH)[0]]
    tolerance = min(frame[listed(record, TOLERANCE)[0]], 1e-3)
    at_a, at_b = _at(frame, record, a), _at(frame, record, b)
    y[0] = math.nan
    for _ in range(_MOST_HALVINGS):
        if at_a == 0 or at_b == 0:
            y[0] = a if at_a == 0 else b
            break
        if not ((at_a < 0 < at_b) or (at_b < 0 < at_a)):
            break
        middle = 0.5 * (a + b)
        if abs(b - a) <= max(tolerance * min(abs(middle), 1.0), _FINEST * abs(middle), 1e-300):
            share = at_a / (at_a - at_b)
            y[0] = a + (b - a) * share if 0 < share < 1 else middle
            break
        value = _at(frame, record, middle)
        if (value < 0) == (at_a < 0):
            a, at_a = middle, value
        else:
            b, at_b = middle, value
    state[WORK] += frame[WORK]


@routine
def iterate(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    """F(start), F(F(start)) and so on."""
    steps = length(shift(records, records[int(x[0])]), STEPS)
    frame = shift(y, steps)
    record = enter(records, x, size, frame)
    value = frame[listed(record, START)[0]]
    for k in range(steps):
        value = y[k] = _at(frame, record, value)
    state[WORK] += frame[WORK]
