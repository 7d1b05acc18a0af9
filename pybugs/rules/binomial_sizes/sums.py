"""Sums over a Poisson count N that is the size of some observed binomials.

The weights are log-concave in N, each a simple multiple of the last, so they are summed outwards
from a large one until the rest is below rounding. A node's row of the table holds the least and
greatest N, the number of binomials, and their counts.
"""

import math

from pybugs.native import WORK, Cells, Floats, Ints, State, mirror, routine, shift
from pybugs.native.external import c_math
from pybugs.native.random import poisson, uniform

LARGEST_COUNT = 1e10  # a rate beyond this is taken to be impossible
_NEGLIGIBLE = 1e-14  # a term with so small a share of the sum ends it
_FROM_THE_LEAST = 60.0  # for rates up to this the sum starts at the least N
_FEWEST_STRIDDEN = 2000.0  # a count, below which a walk over every value is as quick
_STRIDES = 20  # on each side of the peak, which is ten standard deviations
_lgamma = c_math("lgamma")


@routine
def _is_poisson(row: Floats) -> int:
    """With one count above 0 and no bounds, what that binomial missed is Poisson."""
    return row[1] == math.inf and row[2] <= 1 and row[0] == (row[3] if row[2] else 0.0)


@routine
def _ratio(row: Floats, n: float) -> float:
    """The weight of n over that of n - 1, at rate 1."""
    above, below = 1.0, n
    for j in range(int(row[2])):
        above, below = above * n, below * (n - row[3 + j])
        if above > 1e200:
            above, below = above / below, 1.0
    return above / below


@routine
def _peak(row: Floats, rate: float) -> float:
    low, high = row[0], min(row[1], 4 * (rate + 1) + 4 * (row[2] + 1) * row[0])
    while high > low:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if rate * _ratio(row, middle) >= 1 else (low, middle - 1)
    return low


@routine
def _log_weight(row: Floats, n: float) -> float:
    total = (row[2] - 1) * _lgamma(n + 1)
    for j in range(int(row[2])):
        total -= _lgamma(n + 1 - row[3 + j])
    return total


@routine
def _walk(
    state: State, row: Floats, rate: float, start: float, enough: float, found: Cells
) -> float:
    """Sum weights relative to that of `start`, until they exceed `enough`.

    `found` gets the mean of N over what was summed, and the N at which the walk ended.
    """
    total, moment, n, weight = 1.0, 0.0, start, 1.0
    while total <= enough and n < row[1] and weight > _NEGLIGIBLE * total:
        n += 1
        weight *= rate * _ratio(row, n)
        total, moment = total + weight, moment + (n - start) * weight
    state[WORK] += (n - start) * (24 + 8 * row[2])
    if total <= enough:
        n, weight = start, 1.0
    while total <= enough and n > row[0] and weight > _NEGLIGIBLE * total:
        weight /= rate * _ratio(row, n)
        n -= 1
        total, moment = total + weight, moment + (n - start) * weight
    found[0], found[1] = start + moment / total, n
    return total


@routine
def _stride(row: Floats, peak: float) -> float:
    """Half the width of the weights' bell, or 0 if that is narrow or comes near a bound."""
    if peak - row[0] < _FEWEST_STRIDDEN:
        return 0.0
    stride = 0.5 / math.sqrt(math.log(_ratio(row, peak) / _ratio(row, peak + 1))) // 1
    room = min(peak - row[0], row[1] - peak)
    return stride if stride > 20 and room > 2 * _STRIDES * stride else 0.0


@routine
def _stridden(
    state: State, row: Floats, log_rate: float, peak: float, stride: float, found: Cells
) -> float:
    """The sum of `_walk` from one weight in each stride: the trapezium rule, exact for a bell."""
    top, total, moment = _log_weight(row, peak), 0.0, 0.0
    for step in range(-_STRIDES, _STRIDES + 1):
        weight = math.exp(_log_weight(row, peak + step * stride) - top + step * stride * log_rate)
        total, moment = total + weight, moment + step * stride * weight
    state[WORK] += _STRIDES * 400 * (row[2] + 2)
    found[0] = peak + moment / total
    return total * stride


@routine
def sum_counts(
    state: State, count: int, table: Floats, starts: Ints, log_rates: Cells, rates: Cells,
    totals: Cells, origins: Cells, found: Cells,
) -> float:  # fmt: skip
    """With the logarithms of `totals`, the log of the sums relative to the least N."""
    offset = 0.0
    for k in range(count):
        row, rate = shift(table, starts[k]), rates[k]
        if not 0 <= rate < LARGEST_COUNT:
            return math.nan
        origins[k] = row[0]
        if _is_poisson(row):
            offset, totals[k], mirror(state, log_rates)[k] = offset + rate, 1.0, rate
            continue
        if rate > _FROM_THE_LEAST or row[0] * row[2] > 400:
            origins[k] = _peak(row, rate)
            if origins[k] > row[0]:
                offset += (origins[k] - row[0]) * log_rates[k]
                offset += _log_weight(row, origins[k]) - _log_weight(row, row[0])
        stride = _stride(row, origins[k]) if origins[k] > _FEWEST_STRIDDEN else 0.0
        if stride:
            totals[k] = _stridden(state, row, log_rates[k], origins[k], stride, found)
        else:
            totals[k] = _walk(state, row, rate, origins[k], math.inf, found)
        mirror(state, log_rates)[k] = found[0] - row[0]
    return offset


@routine
def draw_sizes(
    state: State, count: int, table: Floats, starts: Ints, rates: Cells, totals: Cells,
    origins: Cells, found: Cells, cells: Ints,
) -> None:  # fmt: skip
    for k in range(count):
        row = shift(table, starts[k])
        if _is_poisson(row):
            state[cells[k]] = row[0] + poisson(state, rates[k])
        else:
            _walk(state, row, rates[k], origins[k], uniform(state) * totals[k], found)
            state[cells[k]] = found[1]
