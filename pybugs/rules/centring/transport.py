"""Array functions between standard normal coordinates and the cells of a sparse normal form.

Their input holds the entries of M and then a value for each cell. The record lists the starts,
rows and updates of M's factor. Their output is followed by scratch space, first for the factor.
"""

import math

from pybugs.native import Cells, Rows, State, mirror, routine, shift
from pybugs.rules.normal.factorisation import eliminate, eliminate_backward, from_noise, later_terms
from pybugs.rules.smooth.nuts import copy
from pybugs.solvers.closure import length, listed


@routine
def to_cells(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    """Gives the cells, 1, and the log determinant of M."""
    record = shift(records, records[0])
    count, entries = length(record, 0) - 2, length(record, 1)
    starts, factor = listed(record, 0), shift(y, count + 2)
    copy(x, factor, entries)
    y[count + 1] = eliminate(count, starts, listed(record, 2), factor)
    copy(shift(x, entries), y, count)
    from_noise(count, starts, listed(record, 1), factor, y)


@routine
def to_cells_adjoint(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    record = shift(records, records[0])
    count, entries = length(record, 0) - 2, length(record, 1)
    starts, rows, factor = listed(record, 0), listed(record, 1), shift(y, count + 2)
    slopes, owed, found = shift(factor, entries), shift(factor, 2 * entries), mirror(state, x)
    copy(mirror(state, y), owed, count + 2)
    for j in range(count):
        inverse = 1 / factor[starts[j]]
        share, root = owed[j] * inverse, math.sqrt(inverse)
        found[entries + j] += owed[j] * root
        slopes[starts[j]] = share * (0.5 * x[entries + j] * root - y[j]) + owed[count + 1] * inverse
        for at in range(starts[j] + 1, starts[j + 1]):
            slopes[at] = -share * y[rows[at]]
            owed[rows[at]] -= share * factor[at]
    slopes[starts[count]] = 0.0
    eliminate_backward(count, starts, listed(record, 2), length(record, 2), factor, slopes)
    for at in range(entries):
        found[at] += slopes[at]


@routine
def to_noise(state: State, records: Rows, x: Cells, size: int, y: Cells) -> None:
    """The inverse of `to_cells`."""
    record = shift(records, records[0])
    count, entries = length(record, 0) - 2, length(record, 1)
    starts, rows, factor = listed(record, 0), listed(record, 1), shift(y, count + 2)
    copy(x, factor, entries)
    eliminate(count, starts, listed(record, 2), factor)
    copy(shift(x, entries), y, count)
    y[count] = 1.0
    for j in range(count):
        pivot = factor[starts[j]]
        y[j] = (y[j] * pivot + later_terms(j, starts, rows, factor, y)) / math.sqrt(pivot)
