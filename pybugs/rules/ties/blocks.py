"""Joint draws of a few discrete cells, by trying every combination in a box around them.

The box is placed at random and without regard to the density, so the draw is a Gibbs step.
Warm-up learns which blocks get anywhere that single cells could not, and the others become rare.
"""

import math

import numpy as np

from pybugs.algebra.links import components
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import groups_of, starts_of
from pybugs.kernels.program import Invocation, bind
from pybugs.native import ADAPTING, Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, uniform
from pybugs.posterior.blankets import Blankets

_BOX, _LARGEST_BOX = 64, 65_536  # points; a box of n times the usual size is n times as rare
_LOOSE_BOX = 16.0  # points, where single cells can move too
_LARGEST_BLOCK = 12  # cells; 4,096 points if each has two values
_TRIES = 5
_FEW = 12  # cells; among so few, larger blocks and more of them cost little
_BARRIER = 4.0  # a fall in log density that single cells seldom cross
_LEARNING, _RAREST = 0.4, 0.002  # the rate of a block follows how often it is of use
_OLD, _NEW, _LOW, _HIGH = range(4)  # the columns of a box


@routine
def _density_of(
    state: State, program: Program, cells: Ints, size: int, box: Cells, column: int
) -> float:
    for k in range(size):
        state[cells[k]] = box[4 * k + column]
    density = run(state, program)
    return density if density < math.inf else -math.inf


@routine
def _draw_in_box(
    state: State, program: Program, cells: Ints, places: Ints, size: int, box: Cells, free: Cells
) -> None:
    """Leaves the draw in the box's column of new values."""
    best, turned = -math.inf, 0
    for k in range(size):
        state[cells[k]] = box[4 * k + _LOW]
    while turned < size:
        density = run(state, program)
        if abs(density) < math.inf:
            score = density - math.log(exponential(state))  # the Gumbel-max trick
            for k in range(size):
                if state[cells[k]] != box[4 * k + _OLD]:
                    free[places[k]] = 1.0
                if score > best:
                    box[4 * k + _NEW] = state[cells[k]]
            best = max(best, score)
        turned = 0
        while turned < size and state[cells[turned]] >= box[4 * turned + _HIGH]:
            state[cells[turned]] = box[4 * turned + _LOW]
            turned += 1
        if turned < size:
            state[cells[turned]] += 1


@routine
def _swap(state: State, program: Program, cells: Ints, box: Cells) -> None:
    """Propose that two cells exchange their new values, however far apart those are."""
    level = _density_of(state, program, cells, 2, box, _NEW) - exponential(state)
    state[cells[0]], state[cells[1]] = box[4 + _NEW], box[_NEW]
    if level < run(state, program) < math.inf:
        box[_NEW], box[4 + _NEW] = state[cells[0]], state[cells[1]]


@routine
def _crossed_a_barrier(state: State, program: Program, cells: Ints, size: int, box: Cells) -> int:
    """Whether no cell could have taken its new value alone."""
    new = _density_of(state, program, cells, size, box, _NEW)
    level, crossed = min(new, _density_of(state, program, cells, size, box, _OLD)) - _BARRIER, 0
    for k in range(size):
        if box[4 * k + _NEW] != box[4 * k + _OLD]:
            state[cells[k]], crossed = box[4 * k + _NEW], 1
            if run(state, program) > level:
                return 0
            state[cells[k]] = box[4 * k + _OLD]
    return crossed


@routine
def draw_blocks(
    state: State, count: int, firsts: Ints, members: Ints, member_places: Ints, lows: Floats,
    highs: Floats, densities: Program, starts: Ints, closed: Ints, largest: Floats,
    rarest: Floats, share: float, rates: Cells, box: Cells, free: Cells,
) -> None:  # fmt: skip
    """A `closed` block is tied to nothing else, so a box that holds all its values misses none."""
    for block in range(count):
        if uniform(state) >= rates[block] * share:
            continue
        first, size = firsts[block], firsts[block + 1] - firsts[block]
        cells, places = shift(members, first), shift(member_places, first)
        program = shift(densities, starts[block])
        low = shift(lows, first)
        high = shift(highs, first)
        usual, complete = max(_BOX, largest[block] / _BOX), closed[block]
        points = min(usual / (1 - uniform(state)), largest[block])
        for k in range(size):  # those with the fewest values come first, and leave the rest more
            x, width = state[cells[k]], max(2.0, (points ** (1 / (size - k)) + 0.5) // 1)
            left, right = low[k], high[k]
            if right - left >= width:
                left = x - (width * uniform(state)) // 1
                left, right, complete = max(left, low[k]), min(left + width - 1, high[k]), 0
            points /= min(width, high[k] - low[k] + 1)
            box[4 * k + _OLD], box[4 * k + _NEW] = x, x
            box[4 * k + _LOW], box[4 * k + _HIGH] = left, right
        _draw_in_box(state, program, cells, places, size, box, free)
        for k in range(size * complete):
            free[places[k]] = 1.0
        if size == 2 and low[0] <= box[4 + _NEW] <= high[0] and low[1] <= box[_NEW] <= high[1]:
            _swap(state, program, cells, box)
        if state[ADAPTING] and rarest[block] < 1:
            useful = _crossed_a_barrier(state, program, cells, size, box)
            rates[block] = max(rates[block] + _LEARNING * (useful - rates[block]), rarest[block])
        _density_of(state, program, cells, size, box, _NEW)


def block_draws(
    blankets: Blankets, cells: np.ndarray, places: np.ndarray, rows: np.ndarray,
    wanted: np.ndarray, tight: np.ndarray, free: np.ndarray,
) -> list[Invocation]:  # fmt: skip
    """`places` in `cells` are paired with the `rows` that tie them; `wanted` pairs make blocks.

    Those with a `tight` cell never become rare.
    """
    component = components_of(places, rows, len(cells))
    if not (blocks := _chosen_blocks(places[wanted], rows[wanted], tight, component)):
        return []
    memory, sizes = blankets.density.space.memory, np.array(list(map(len, blocks)))
    block, places = np.repeat(np.arange(len(sizes)), sizes), np.concatenate(blocks)
    places = places[np.lexsort(((memory.high - memory.low)[cells[places]], block))]
    firsts, members = starts_of(sizes), cells[places]
    densities, starts = blankets.programs(members, firsts=firsts)
    needed, fair = np.bincount(block, tight[places]) > 0, min(1, len(cells) / len(blocks))
    draws = bind(
        draw_blocks, count=len(blocks), firsts=firsts, members=members, member_places=places,
        lows=memory.low[members], highs=memory.high[members], densities=densities, starts=starts,
        closed=(np.bincount(component)[component[places[firsts[:-1]]]] == sizes).astype(np.int64),
        largest=np.where(needed, max(_BOX, _LARGEST_BOX / max(needed.sum() * fair, 1)), _LOOSE_BOX),
        rarest=np.where(needed, 1.0, max(_RAREST, 0.25 / len(cells))), share=fair,
        rates=memory.allocate(len(blocks), KNOWN, np.where(needed, 1, _LEARNING)),
        box=memory.allocate(4 * sizes.max()), free=free,
    )  # fmt: skip
    return [draws]


def components_of(places: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """A label for each of `count` cells, shared by those that a chain of rows ties."""
    return components(places, count + rows, count + int(rows.max(initial=0)) + 1)[:count]


def _chosen_blocks(
    places: np.ndarray, rows: np.ndarray, tight: np.ndarray, component: np.ndarray
) -> list[tuple[int, ...]]:
    """A few blocks for each cell, from random walks between the cells and rows that are paired."""
    random, cells = np.random.default_rng(0), np.unique(places)
    few = len(cells) <= _FEW

    by_place, by_row = (np.argsort(keys, kind="stable") for keys in (places, rows))

    def partners(known: np.ndarray, keys: np.ndarray, others: np.ndarray) -> np.ndarray:
        order = by_place if keys is places else by_row
        first, last = (np.searchsorted(keys[order], known, side) for side in ("left", "right"))
        return others[order[random.integers(first, last)]]

    walks = [np.repeat(cells, np.where(tight[cells] | few, 8, 3))]
    for _ in range(3):
        reached = walks[-1]
        for _ in range(_TRIES):  # to reach another cell
            others = partners(partners(walks[-1], places, rows), rows, places)
            reached = np.where(reached == walks[-1], others, reached)
        walks.append(reached)
    paths = np.stack(walks, axis=1)
    longer = paths[tight[paths[:, 0]] | few]
    found = [*paths[:, :2].tolist(), *longer[::4, :3].tolist(), *longer[1::8].tolist()]
    wanted = np.isin(component, component[cells[tight[cells] | few]])
    whole = (np.flatnonzero(wanted)[own] for own in groups_of(component[wanted]))
    found += [own.tolist() for own in whole if len(own) <= _LARGEST_BLOCK]
    alone = tight & (np.bincount(component)[component] == 1)
    blocks = dict.fromkeys(tuple(sorted(set(block))) for block in found)
    return [block for block in blocks if len(block) > 1 or alone[block[0]]]
