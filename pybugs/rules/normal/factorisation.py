"""Integrating over, and drawing, jointly normal cells by a sparse LDL' factorisation.

The log density is -½ [x, 1]' M [x, 1], and each entry of M is a fixed combination of a few
`weights`. Eliminating x leaves the minimum of the form as M's last pivot. A column's entries lie
side by side, the pivot first; `updates` lists the entry that each pair of them changes.
"""

import math

from pybugs.native import Cells, Floats, Ints, State, mirror, routine, shift
from pybugs.native.random import normal

# A pivot that cancels by the first factor keeps three digits. At the second the point is refused.
_STRAINED, _HOPELESS = 1e13, 1e15
# The size of the terms that cancel in the form. Their rounding is an error in the log density.
_LARGE_TERMS, _HOPELESS_TERMS = 1e10, 1e15


@routine
def fill_in(
    size: int, row_starts: Ints, columns: Ints, parent: Ints, seen: Ints, found: Ints, capacity: int
) -> int:
    """List the factor's entries below the diagonal as column × size + row; -1 if too many."""
    total = 0
    for row in range(size):
        parent[row], seen[row] = -1, row
        for at in range(row_starts[row], row_starts[row + 1]):
            column = columns[at]
            while seen[column] != row:
                if total == capacity:
                    return -1
                found[total], seen[column] = column * size + row, row
                total += 1
                if parent[column] < 0:
                    parent[column] = row
                column = parent[column]
    return total


@routine
def _terms_at_minimum(size: int, starts: Ints, rows: Ints, factor: Cells, diagonal: Cells) -> float:
    """The sum of M[j, j] x[j]²; x takes the diagonal's place."""
    diagonal[size], terms = 1.0, 0.0
    for j in range(size - 1, -1, -1):
        x = -later_terms(j, starts, rows, factor, diagonal) / factor[starts[j]]
        terms, diagonal[j] = terms + diagonal[j] * x * x, x
    return terms


@routine
def eliminate(size: int, starts: Ints, updates: Ints, factor: Cells) -> float:
    """Replace M by its factor. Returns log det of the part for x; NaN if that is not positive."""
    log_det, det, update = 0.0, 1.0, 0
    for j in range(size):
        first, last = starts[j], starts[j + 1]
        if not factor[first] > 0:
            return math.nan
        inverse, det = 1 / factor[first], det * factor[first]
        if not 1e-100 < det < 1e100:
            log_det, det = log_det + math.log(det), 1.0
        for b in range(first + 1, last):
            scaled, targets = factor[b] * inverse, shift(updates, update - b)
            for a in range(b, last):
                factor[targets[a]] -= factor[a] * scaled
            update += last - b
    return log_det + math.log(det)


@routine
def eliminate_backward(
    size: int, starts: Ints, updates: Ints, update_count: int, factor: Cells, slopes: Cells
) -> None:
    """Replace derivatives by the entries of the factor with those by the entries of M."""
    update = update_count
    for j in range(size - 1, -1, -1):
        first, last = starts[j], starts[j + 1]
        inverse, total = 1 / factor[first], 0.0
        for b in range(last - 1, first, -1):
            update -= last - b
            scaled, targets, own = factor[b] * inverse, shift(updates, update - b), 0.0
            for a in range(b, last):
                slope = slopes[targets[a]]
                slopes[a] -= slope * scaled
                own += slope * factor[a]
            slopes[b] -= own * inverse
            total += own * scaled
        slopes[first] += total * inverse


@routine
def later_terms(j: int, starts: Ints, rows: Ints, factor: Cells, x: Cells) -> float:
    """Column j of the factor, without its pivot, times x."""
    total = 0.0
    for at in range(starts[j] + 1, starts[j + 1]):
        total += factor[at] * x[rows[at]]
    return total


@routine
def from_noise(size: int, starts: Ints, rows: Ints, factor: Cells, x: Cells) -> None:
    """Replace standard normal values by those of x."""
    x[size] = 1.0
    for j in range(size - 1, -1, -1):
        pivot = factor[starts[j]]
        x[j] = (x[j] * math.sqrt(pivot) - later_terms(j, starts, rows, factor, x)) / pivot


@routine
def integrate_normals(
    state: State, weights: Cells, weight_count: int, weight_starts: Ints, entries: Ints,
    amounts: Floats, size: int, starts: Ints, rows: Ints, updates: Ints, factor: Cells,
    diagonal: Cells, strain: Cells,
) -> float:  # fmt: skip
    for at in range(starts[size + 1]):
        factor[at] = 0.0
    for w in range(weight_count):
        weight = weights[w]
        for at in range(weight_starts[w], weight_starts[w + 1]):
            factor[entries[at]] += weight * amounts[at]
    for j in range(size):
        diagonal[j] = factor[starts[j]]
    constant, worst = abs(factor[starts[size]]), 1.0
    log_det = eliminate(size, starts, updates, factor)
    if math.isnan(log_det):
        strain[0] = math.inf
        return math.nan
    for j in range(size):
        if diagonal[j] > worst * factor[starts[j]]:
            worst = diagonal[j] / factor[starts[j]]
    terms = 0.0
    if worst * constant * size > _LARGE_TERMS:  # as for a tight random walk far from zero
        terms = _terms_at_minimum(size, starts, rows, factor, diagonal)
    strain[0] = max(worst / _STRAINED, 10 * constant / _STRAINED, terms / _LARGE_TERMS)
    if worst > _HOPELESS or max(constant, terms) > _HOPELESS_TERMS:
        return math.nan
    return -0.5 * (log_det + factor[starts[size]])


@routine
def differentiate(
    state: State, weights: Cells, weight_count: int, weight_starts: Ints, entries: Ints,
    amounts: Floats, size: int, starts: Ints, updates: Ints, update_count: int, factor: Cells,
) -> None:  # fmt: skip
    slopes = mirror(state, factor)
    for at in range(starts[size]):
        slopes[at] = 0.0
    for j in range(size):
        slopes[starts[j]] = -0.5 / factor[starts[j]]
    slopes[starts[size]] = -0.5
    eliminate_backward(size, starts, updates, update_count, factor, slopes)
    for w in range(weight_count):
        total = 0.0
        for at in range(weight_starts[w], weight_starts[w + 1]):
            total += slopes[entries[at]] * amounts[at]
        mirror(state, weights)[w] = total


@routine
def draw_normals(
    state: State, size: int, starts: Ints, rows: Ints, factor: Cells, x: Cells, cells: Ints
) -> None:
    for j in range(size):
        x[j] = normal(state)
    from_noise(size, starts, rows, factor, x)
    for j in range(size):
        state[cells[j]] = x[j]
