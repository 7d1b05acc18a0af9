"""Integrating over, and drawing, jointly normal cells by a sparse LDL' factorisation.

The log density is -½ [x, 1]' M [x, 1], and each entry of M is a fixed combination of a few
`weights`. Eliminating x leaves the minimum of the form as M's last pivot. A column's entries lie
side by side, the pivot first; `updates` lists the entry that each pair of them changes.
"""

from __future__ import annotations

import math

from pybugs.native import Cells, Floats, Ints, State, mirror, routine, shift
from pybugs.native.random import normal

_STRAINED = 1e11  # a cancellation by this factor leaves five digits
_HOPELESS = 1e3  # times that: the point is refused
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
        total = 0.0
        for at in range(starts[j] + 1, starts[j + 1]):
            total += factor[at] * diagonal[rows[at]]
        x = -total / factor[starts[j]]
        terms, diagonal[j] = terms + diagonal[j] * x * x, x
    return terms


@routine
def integrate(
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
    constant, worst, log_det, det, update = abs(factor[starts[size]]), 1.0, 0.0, 1.0, 0
    for j in range(size):
        first, last = starts[j], starts[j + 1]
        if not factor[first] > 0:
            strain[0] = math.inf
            return math.nan
        inverse = 1 / factor[first]
        worst, det = max(worst, diagonal[j] * inverse), det * factor[first]
        if not 1e-100 < det < 1e100:
            log_det, det = log_det + math.log(det), 1.0
        for b in range(first + 1, last):
            scaled, targets = factor[b] * inverse, shift(updates, update - b)
            for a in range(b, last):
                factor[targets[a]] -= factor[a] * scaled
            update += last - b
    terms = 0.0
    if worst * constant * size > _LARGE_TERMS:  # as for a tight random walk far from zero
        terms = _terms_at_minimum(size, starts, rows, factor, diagonal)
    worst = max(worst, constant / 10) / _STRAINED
    strain[0] = max(worst, terms / _LARGE_TERMS)
    if worst > _HOPELESS or terms > _HOPELESS_TERMS:
        return math.nan
    return -0.5 * (log_det + math.log(det) + factor[starts[size]])


@routine
def differentiate(
    state: State, weights: Cells, weight_count: int, weight_starts: Ints, entries: Ints,
    amounts: Floats, size: int, starts: Ints, updates: Ints, update_count: int, factor: Cells,
) -> None:  # fmt: skip
    """The elimination in reverse."""
    slopes, update = mirror(state, factor), update_count
    slopes[starts[size]] = -0.5
    for j in range(size - 1, -1, -1):
        first, last = starts[j], starts[j + 1]
        inverse, total = 1 / factor[first], 0.0
        for a in range(first + 1, last):
            slopes[a] = 0.0
        for b in range(last - 1, first, -1):
            update -= last - b
            scaled, targets, own = factor[b] * inverse, shift(updates, update - b), 0.0
            for a in range(b, last):
                slope = slopes[targets[a]]
                slopes[a] -= slope * scaled
                own += slope * factor[a]
            slopes[b] -= own * inverse
            total += own * scaled
        slopes[first] = (total - 0.5) * inverse
    for w in range(weight_count):
        total = 0.0
        for at in range(weight_starts[w], weight_starts[w + 1]):
            total += slopes[entries[at]] * amounts[at]
        mirror(state, weights)[w] = total


@routine
def draw_normals(
    state: State, size: int, starts: Ints, rows: Ints, factor: Cells, x: Cells, cells: Ints
) -> None:
    x[size] = 1.0
    for j in range(size - 1, -1, -1):
        pivot, total = factor[starts[j]], 0.0
        for at in range(starts[j] + 1, starts[j + 1]):
            total += factor[at] * x[rows[at]]
        state[cells[j]] = x[j] = (normal(state) * math.sqrt(pivot) - total) / pivot
