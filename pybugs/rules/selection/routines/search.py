"""Moves between models with the coefficients integrated out of the surrogate.

The matrix is the precision of all live variants, bordered by their linear terms, with those of the
present model swept (Goodnight's operator, on the lower triangle). A move is then judged from the
few entries of the variants that it changes, and only an accepted one touches the rest.
"""

import math

from pybugs.native import WORK, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential
from pybugs.rules.selection.routines.gaussian import (
    surrogate_linear,
    surrogate_precision,
    take_up,
    variant,
)
from pybugs.rules.selection.routines.layout import (
    BALANCE,
    BONUSES,
    CHANGED,
    CHILD_STARTS,
    CHILDREN,
    COEFFICIENTS,
    INDICATORS,
    LIVE,
    MATRIX,
    MEMBERS,
    MOVES,
    PIVOTS,
    SCRATCH,
    SWEPT,
)
from pybugs.rules.selection.routines.moves import choose_members, flip

_MOVE_COST = 700


@routine
def _sweep(state: State, at: Ints, v: int) -> None:
    """Sweep a variant in, or out if it is in. An inert one is not in the matrix."""
    if v >= at[LIVE]:
        return
    matrix, column, side = shift(state, at[MATRIX]), shift(state, at[SCRATCH]), at[LIVE] + 1
    inverse = 1 / matrix[v * side + v]
    for i in range(side):
        column[i] = matrix[max(i, v) * side + min(i, v)]
    for i in range(side):
        row, multiple = shift(matrix, i * side), column[i] * inverse
        for j in range(i + 1):
            row[j] -= multiple * column[j]
    for i in range(side):
        matrix[max(i, v) * side + min(i, v)] = column[i] * abs(inverse)
    matrix[v * side + v] = -inverse
    state[WORK] += side * (side + 40)


@routine
def _build(state: State, at: Ints) -> None:
    matrix, live = shift(state, at[MATRIX]), at[LIVE]
    for v in range(live):
        matrix[live * (live + 1) + v] = surrogate_linear(state, at, v)
        for w in range(v + 1):
            matrix[v * (live + 1) + w] = surrogate_precision(state, at, v, w)
    matrix[live * (live + 2)] = 0.0
    state[WORK] += 4 * live * live
    for k in range(at[COEFFICIENTS]):
        state[at[SWEPT] + k] = variant(state, at, k)
        _sweep(state, at, variant(state, at, k))


@routine
def _list_changed(state: State, at: Ints, count: int) -> int:
    """The coefficients whose variants differ since the members were flipped, each once."""
    changed, starts, found = shift(state, at[CHANGED]), shift(at, at[CHILD_STARTS]), 0
    for member in range(count):
        j = int(state[at[MEMBERS] + member])
        for child in range(starts[j], starts[j + 1]):
            k, place = at[at[CHILDREN] + child], 0
            while place < found and changed[place] != k:
                place += 1
            if place == found and variant(state, at, k) != state[at[SWEPT] + k]:
                changed[found] = k
                found += 1
    return found


@routine
def _evidence_gained(state: State, at: Ints, changes: int) -> float:
    """The log ratio of the integrals over the coefficients, after the changes and before."""
    matrix, small = shift(state, at[MATRIX]), shift(state, at[SCRATCH])
    pivots, live, gain, size, leaving = shift(state, at[PIVOTS]), at[LIVE], 0.0, 0, 0
    # Those that leave go first: two variants of one coefficient are never swept together.
    for entering in range(2):
        leaving = size
        for change in range(changes):
            k = int(state[at[CHANGED] + change])
            v = variant(state, at, k) if entering else int(state[at[SWEPT] + k])
            gain += (2 * entering - 1) * state[at[BONUSES] + v]
            pivots[size] = v
            size += v < live
    pivots[size] = live
    for a in range(size + 1):
        for b in range(a + 1):
            v, w = int(pivots[a]), int(pivots[b])
            small[a * (size + 1) + b] = matrix[max(v, w) * (live + 1) + min(v, w)]
    for c in range(size):
        pivot = small[c * (size + 2)]
        if not (pivot < 0 if c < leaving else pivot > 0):
            return -math.inf
        gain += 0.5 * (small[size * (size + 1) + c] ** 2 / pivot - math.log(abs(pivot)))
        for a in range(c + 1, size + 1):
            multiple, b = small[a * (size + 1) + c] / pivot, c + 1
            while b <= a:
                small[a * (size + 1) + b] -= multiple * small[b * (size + 1) + c]
                b += 1
    state[WORK] += _MOVE_COST + size * size * (size + 20)
    return gain


@routine
def search(state: State, at: Ints, joint_prior: Program) -> None:
    """Metropolis moves that are reversible for the surrogate's distribution over models."""
    _build(state, at)
    prior = run(state, joint_prior)
    for _ in range(int(state[at[MOVES]])):
        count = choose_members(state, at)
        if count == 0:
            continue
        gain = state[at[BALANCE]] + flip(state, at, count)
        new_prior, changes = run(state, joint_prior), _list_changed(state, at, count)
        if gain + new_prior - prior + _evidence_gained(state, at, changes) > -exponential(state):
            prior = new_prior
            for turn in range(2 * changes):
                k = int(state[at[CHANGED] + turn % changes])
                if turn >= changes:
                    state[at[SWEPT] + k] = variant(state, at, k)
                _sweep(state, at, int(state[at[SWEPT] + k]))
        else:
            flip(state, at, count)


@routine
def pair_gains(state: State, at: Ints, design: Floats, gains: Floats) -> None:
    """The evidence gained by flipping each pair, and on the diagonal each indicator alone."""
    take_up(state, at, design)
    _build(state, at)
    for i in range(at[INDICATORS]):
        for j in range(i + 1):
            state[at[MEMBERS]], state[at[MEMBERS] + 1], count = i, j, 1 if i == j else 2
            flip(state, at, count)
            gain = _evidence_gained(state, at, _list_changed(state, at, count))
            gains[i * at[INDICATORS] + j] = gains[j * at[INDICATORS] + i] = gain
            flip(state, at, count)
