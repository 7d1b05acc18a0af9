"""Whether tied cells that never moved had anywhere to go.

A cell is *free* once a chain has moved it, or has weighed a possible state in which it differs.
Others are cleared if linear walls fix them, or if propagation leaves them one value. What remains
are cells that may be holding one another in place.
"""

import math
from collections.abc import Sequence
from copy import copy

import numpy as np

from pybugs.algebra.ragged import starts_of
from pybugs.kernels.program import Linker
from pybugs.native import Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.rules.ties.recogniser import Ties

_MOST_VALUES, _REACH = 62, 4  # a cell with more values than bits is followed this far either way
_MOST_COMBINATIONS = 8192  # in one row
_MOST_BOUNDED = 20  # cells whose range is narrowed by interval arithmetic, which is slow
_MOST_PROGRAMS = 200  # integer programs; after so many, the cells left count as stuck


@routine
def note_moves(state: State, count: int, cells: Ints, last: Cells, free: Cells) -> None:
    for k in range(count):
        if abs(state[cells[k]] - last[k]) > 0:
            free[k] = 1.0
        last[k] = state[cells[k]]


@routine
def _find_free(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints, lows: Floats,
    sizes: Ints, free: Ints,
) -> None:  # fmt: skip
    for k in range(count):
        x, program = state[cells[k]], shift(densities, starts[k])
        for value in range(sizes[k]):
            state[cells[k]] = lows[k] + value
            if state[cells[k]] != x and abs(run(state, program)) < math.inf:
                free[k] = 1
        state[cells[k]] = x
        run(state, program)


@routine
def _prune(
    state: State, count: int, firsts: Ints, members: Ints, rows: Program, row_starts: Ints,
    cells: Ints, refreshes: Program, refresh_starts: Ints, lows: Floats, sizes: Ints,
    allowed: Ints, supported: Ints, current: Floats,
) -> int:  # fmt: skip
    """Clear the bits of the values that no combination in some row supports. Says if any were."""
    pruned = 0
    for turn in range(2 * count):
        row = min(turn, 2 * count - 1 - turn)
        own, size, combinations = shift(members, firsts[row]), firsts[row + 1] - firsts[row], 1
        for k in range(size):
            supported[own[k]], combinations = 0, combinations * sizes[own[k]]
        for combination in range(combinations if combinations > 1 else 0):
            left, possible = combination, 1
            for k in range(size):
                possible &= allowed[own[k]] >> (left % sizes[own[k]])
                state[cells[own[k]]] = lows[own[k]] + left % sizes[own[k]]
                left //= sizes[own[k]]
            for k in range(size * possible):
                run(state, shift(refreshes, refresh_starts[own[k]]))
            if possible and abs(run(state, shift(rows, row_starts[row]))) < math.inf:
                for k in range(size):
                    supported[own[k]] |= 1 << int(state[cells[own[k]]] - lows[own[k]])
        for k in range(size if combinations > 1 else 0):
            at = own[k]
            state[cells[at]], pruned = current[at], pruned | (supported[at] != allowed[at])
            allowed[at] = supported[at]
            if supported[at] & (supported[at] - 1) == 0:
                allowed[at], lows[at], sizes[at] = 1, current[at], 1
        for k in range(size):
            run(state, shift(refreshes, refresh_starts[own[k]]))
    return pruned


def stuck_cells(
    ties: Ties, watched: np.ndarray, free: np.ndarray, states: Sequence[np.ndarray]
) -> np.ndarray:
    """Those of the `watched` cells that were not shown to be free or to have nowhere to go."""
    cells = watched[~np.any([state[free] for state in states], axis=0)]
    cells = cells[ties.memory.integer[cells]]
    apart = np.ptp([state[cells] for state in states], axis=0) > 0
    if not len(cells):
        return cells
    state, loose = states[0].copy(), np.setdiff1d(watched, cells)
    left = _left_by_propagation(ties, state, cells, loose)
    if len(left) and len(fixed := _fixed_by_linear_walls(ties, state, left)):
        left = _left_by_propagation(ties, state, np.setdiff1d(left, fixed), loose)
    return np.union1d(left, np.intersect1d(cells[apart], _in_rows(ties, ties.knotted)))


def _in_rows(ties: Ties, marked: np.ndarray) -> np.ndarray:
    places, rows = ties.reads
    return ties.cells[places[marked[rows]]]


def _left_by_propagation(
    ties: Ties, state: np.ndarray, cells: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Arc consistency, with all other cells held where they are.

    That is fair for a loose wall, which yields when its free cells move. A tight one proves
    nothing if it has a free cell, or cells with more values than are followed.
    """
    if not len(cells):
        return cells
    memory, blankets, current = ties.memory, copy(ties.blankets), state[cells]
    blankets.linker, links = Linker(), blankets.links
    low, high = memory.low[cells], memory.high[cells]
    knotted = np.isin(cells, _in_rows(ties, ties.knotted))
    for at in np.flatnonzero(knotted & (high - low >= _MOST_VALUES))[:_MOST_BOUNDED]:
        if ties.walls.rule_out(cells[at], low[at] + _MOST_VALUES, high[at]):
            high[at] = low[at] + _MOST_VALUES - 1
    many = high - low >= _MOST_VALUES
    lows = np.where(many, np.maximum(low, current - _REACH), low)
    sizes = (np.where(many, np.minimum(high, current + _REACH), high) - lows + 1).astype(np.int64)
    arguments = blankets.arguments(cells)
    schedule, movable = blankets.linker.program(blankets.schedule), np.zeros(len(cells), np.int64)
    blankets.linker.link()
    run(state, schedule)
    _find_free(state, *list(arguments.values())[:4], lows, sizes, movable)
    lows, sizes = np.where(movable, current, lows), np.where(movable, 1, sizes)
    allowed, (places, rows), total = (1 << sizes) - 1, ties.reads, len(ties.tying)
    read, tight = ties.cells[places], ties.rows_with(ties.tight)
    yielding = np.bincount(rows, np.isin(read, np.union1d(free, cells[movable > 0])), total) > 0
    ours = np.isin(read, cells) & ~((tight & yielding) | ties.confining)[rows]
    order = np.argsort(rows[ours], kind="stable")
    rows, members = rows[ours][order], np.searchsorted(cells, read[ours][order])
    while True:
        still = sizes[members] > 1
        unsure = np.bincount(rows, still, total) > 1
        unsure &= tight & (np.bincount(rows, still & many[members], total) > 0)
        small = np.bincount(rows, np.log2(sizes[members]), total) <= math.log2(_MOST_COMBINATIONS)
        used = still & (small & ~unsure)[rows]
        chosen, counts = np.unique(rows[used] + ties.first_row, return_counts=True)
        step, never = links.step_of(chosen), np.zeros(len(blankets.steps), bool)
        each = (len(chosen), np.arange(len(chosen)), step, chosen - links.first[step])
        programs = blankets.linker.programs(blankets.steps, *each, never)
        blankets.linker.link()
        refreshes = arguments["refreshes"], arguments["refresh_starts"]
        domains = lows, sizes, allowed, np.zeros_like(allowed), current
        work = (len(chosen), starts_of(counts), members[used], *programs, cells, *refreshes)
        if not _prune(state, *work, *domains):
            return cells[sizes > 1]


def _fixed_by_linear_walls(ties: Ties, state: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Integer programs push the cells away from their values; those that stay have no other."""
    walls, memory = ties.walls, ties.memory
    foreign = walls.any_of(~np.isin(walls.slopes.cell, ties.cells))
    slopes = ties.slopes.where(~(ties.curved | foreign)[ties.slopes.row])
    everyone = np.unique(slopes.cell)
    cells, x = np.intersect1d(cells, everyone), state[everyone]
    # Each task is a way to push some cells. Those on a bound have one way to go, and go together.
    ways = np.where(x == memory.low[everyone], 1, np.where(x == memory.high[everyone], -1, 0))
    suspect = np.isin(everyone, cells)
    inside = np.flatnonzero(suspect & (ways == 0))
    suspect[inside[_MOST_PROGRAMS:]] = False
    units = (way * (everyone == everyone[at]) for at in inside[:_MOST_PROGRAMS] for way in (1, -1))
    for task in [ways, *units]:
        while (push := task * suspect).any():
            change = walls.best_change(state, everyone, slopes, np.stack([-push, push]) * 1.0)
            moved = push != 0 if change is None else suspect & (change != 0)
            if not moved[push != 0].any():
                break
            suspect &= ~moved
    return everyone[suspect]
