"""Moves that keep linear equations: a direction in their null space, and a draw along it.

A direction is found by a random walk that nudges one cell and then mends the equations that this
breaks. It never looks at the chain, so any direction gives a valid move. It can find every vector
of the Graver basis, which connects all solutions within any bounds (Diaconis and Sturmfels 1998).
"""

import math

import numpy as np

from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import join, spans, starts_of
from pybugs.kernels.program import Invocation, bind
from pybugs.kernels.state import new_state
from pybugs.native import ADAPTING, WORK, Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, uniform
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.walls import Slopes

_WALKS, _FEWEST_WALKS = 20, 2000  # for each cell, and in all, to stock the list of directions
_USUAL_STEPS, _MOST_STEPS = 32, 4000  # of a walk; longer ones are allowed ever more rarely
_MOST_COMPARED = 64  # cells of an equation, as the one to mend it
_MOST_LISTED = 6  # points of a line that are all tried
_STEPS_OUT, _SHRINKS = 16, 200
_MENDED = 1e-11


@routine
def _nudge(starts: Ints, others: Ints, weights: Floats, amounts: Cells, at: int, by: float) -> None:
    amounts[at] += by
    for edge in range(starts[at], starts[at + 1]):
        amounts[others[edge]] += by * weights[edge]


@routine
def _walk(
    state: State, count: int, starts: Ints, others: Ints, weights: Floats, whole: Ints,
    amounts: Cells, line: Cells,
) -> int:  # fmt: skip
    """Write (cell, step, spare) triples to `line`, and return how many; 0 if the walk got lost.

    The vertices of the graph are `count` cells, then slacks, then equations. `amounts` holds the
    steps of the former and the errors of the latter, and is all zeros before and after.
    """
    size, greed, broken = 1, 1 + 5 * uniform(state), 0.0
    toll = 3 * uniform(state)  # on slacks, which would otherwise end every walk at once
    line[0] = int(count * uniform(state))
    _nudge(starts, others, weights, amounts, int(line[0]), 1.0)
    for _ in range(int(min(_USUAL_STEPS / (1 - uniform(state)), _MOST_STEPS))):
        broken, equation = 0.0, 0
        for k in range(size):
            for edge in range(starts[int(line[3 * k])], starts[int(line[3 * k]) + 1]):
                at = others[edge]
                if abs(amounts[at]) > _MENDED:  # short equations first; long ones often follow
                    chance = 1 / (starts[at + 1] - starts[at]) ** 2
                    broken += chance
                    equation = at if broken * uniform(state) < chance else equation
        if not broken:
            break
        members, best, chosen, step = starts[equation + 1] - starts[equation], math.inf, -1, 0.0
        state[WORK] += 20 * (size + min(members, _MOST_COMPARED))
        for k in range(min(members, _MOST_COMPARED)):
            edge = starts[equation] + (
                k if members <= _MOST_COMPARED else int(members * uniform(state))
            )
            at, by = others[edge], -amounts[equation] / weights[edge]
            if whole[at]:
                most = max(1.0, (abs(by) + 0.5) // 1)
                by = math.copysign(most if uniform(state) < 0.7 else 1.0, by)
            if by * amounts[at] < 0:  # that would undo an earlier step
                continue
            harm = math.log(exponential(state)) / greed + toll * (at >= count)
            for own in range(starts[at], starts[at + 1]):
                error = amounts[others[own]]
                harm += abs(error + by * weights[own]) - abs(error)
            if harm < best:
                best, chosen, step = harm, at, by
        if chosen < 0:
            break
        if amounts[chosen] == 0:
            line[3 * size] = chosen
            size += 1
        _nudge(starts, others, weights, amounts, chosen, step)
    kept = 0
    for k in range(size):
        at = int(line[3 * k])
        if at < count and not broken:
            line[3 * kept], line[3 * kept + 1] = at, amounts[at]
            kept += 1
        amounts[at] = 0.0
        for edge in range(starts[at], starts[at + 1]):
            amounts[others[edge]] = 0.0
    return kept


@routine
def _stock(
    state: State, count: int, starts: Ints, others: Ints, weights: Floats, whole: Ints,
    amounts: Floats, line: Floats, walks: int, sizes: Ints, found: Floats, room: int,
) -> None:  # fmt: skip
    used = 0
    for walk in range(walks):
        size = _walk(state, count, starts, others, weights, whole, amounts, line)
        if used + size <= room:
            for k in range(3 * size):
                found[3 * used + k] = line[k]
            sizes[walk], used = size, used + size


@routine
def _density_along(
    state: State, program: Program, line: Cells, size: int, cells: Ints, free: Cells, t: float
) -> float:
    for k in range(size):
        state[cells[int(line[3 * k])]] = line[3 * k + 2] + t * line[3 * k + 1]
    density = run(state, program)
    if not abs(density) < math.inf:
        return -math.inf
    for k in range(size if t else 0):
        free[int(line[3 * k])] = 1.0
    return density


@routine
def _draw_along(
    state: State, program: Program, line: Cells, size: int, cells: Ints, lows: Floats,
    highs: Floats, whole: Ints, widths: Cells, free: Cells,
) -> None:  # fmt: skip
    """An exact draw if the line has few points, and else a slice."""
    first, last, counts = -math.inf, math.inf, 0
    for k in range(size):
        at, step = int(line[3 * k]), line[3 * k + 1]
        line[3 * k + 2] = x = state[cells[at]]
        down, up = (lows[at] - x) / step, (highs[at] - x) / step
        first = max(first, min(down, up))
        last = min(last, max(down, up))
        counts = counts | whole[at]
    if counts:
        first, last = -(-max(first, -1e15) // 1), min(last, 1e15) // 1
    if not first < last:
        return
    t = 0.0
    if counts and last - first < _MOST_LISTED:
        best = -math.inf
        for k in range(int(first), int(last) + 1):  # the Gumbel-max trick
            score = _density_along(state, program, line, size, cells, free, float(k))
            score -= math.log(exponential(state))
            if score > best:
                best, t = score, float(k)
        _density_along(state, program, line, size, cells, free, t)
        return
    level = _density_along(state, program, line, size, cells, free, 0.0) - exponential(state)
    width, start = widths[int(line[0])], counts * uniform(state)
    left, steps = start - width * uniform(state), int(_STEPS_OUT * uniform(state))
    right, last = left + width, last + counts
    for way in range(2):
        for _ in range(_STEPS_OUT - 1 - steps if way else steps):
            u = right if way else left
            if not first < u < last:
                break
            if (
                _density_along(state, program, line, size, cells, free, u // 1 if counts else u)
                <= level
            ):
                break
            left, right = left - width * (1 - way), right + width * way
    left, right = max(left, first), min(right, last)
    for _ in range(_SHRINKS):
        u = left + (right - left) * uniform(state)
        t = u // 1 if counts else u
        if _density_along(state, program, line, size, cells, free, t) > level:
            if state[ADAPTING]:
                width += 0.05 * (4 * abs(u - start) - width)
                widths[int(line[0])] = min(max(width, 2.0 * counts), 1e100)
            return
        left, right = (u, right) if u < start else (left, u)
    _density_along(state, program, line, size, cells, free, 0.0)


@routine
def move_on_lines(
    state: State, moves: int, stocked: int, firsts: Ints, lines: Floats, densities: Program,
    program_starts: Ints, cursor: Cells, count: int, starts: Ints, others: Ints, weights: Floats,
    whole: Ints, amounts: Cells, line: Cells, cells: Ints, lows: Floats, highs: Floats,
    widths: Cells, free: Cells,
) -> None:  # fmt: skip
    """The next few stocked directions, whose densities are cheap, and then a new one."""
    for move in range(moves + 1):
        if move < moves:
            at = int(cursor[0])
            cursor[0], size = (at + 1) % stocked, firsts[at + 1] - firsts[at]
            for k in range(3 * size):
                line[k] = lines[3 * firsts[at] + k]
        else:
            at, size = stocked, _walk(state, count, starts, others, weights, whole, amounts, line)
        if size:
            program = shift(densities, program_starts[at])
            _draw_along(state, program, line, size, cells, lows, highs, whole, widths, free)


def lattice_moves(
    blankets: Blankets, cells: np.ndarray, equations: Slopes, slack: np.ndarray, free: np.ndarray
) -> Invocation:
    """For the sorted `cells` of the equations. Those that `slack` marks by row may change."""
    memory, count = blankets.density.space.memory, len(cells)
    graph = _graph(memory, cells, equations, slack)
    firsts, lines = _directions(graph)
    moved = join([cells[lines[:, 0].astype(np.int64)], cells])
    densities, starts = blankets.programs(moved, firsts=np.append(firsts, len(moved)))
    stocked = len(firsts) - 1
    return bind(
        move_on_lines, moves=min(stocked, 3 * count), stocked=stocked, firsts=firsts, lines=lines,
        densities=densities, program_starts=starts, cursor=memory.allocate(1, KNOWN, 0.0),
        amounts=memory.allocate(len(graph["starts"]), KNOWN, 0.0), cells=cells, free=free,
        line=memory.allocate(3 * len(graph["whole"])), widths=memory.allocate(count, KNOWN, 4.0),
        lows=memory.low[cells], highs=memory.high[cells], **graph,
    )  # fmt: skip


def _graph(memory: Memory, cells: np.ndarray, equations: Slopes, slack: np.ndarray) -> dict:
    """Cells, slacks and equations as the vertices of one graph, whose edges are coefficients."""
    rows, row = np.unique(equations.row, return_inverse=True)
    largest, loose = np.zeros(len(rows)), np.flatnonzero(slack[rows])
    np.maximum.at(largest, row, abs(equations.value))
    variables = len(cells) + len(loose)
    variable = join([np.searchsorted(cells, equations.cell), np.arange(len(cells), variables)])
    equation = variables + join([row, loose])
    weights = np.tile(join([equations.value / largest[row], np.ones(len(loose))]), 2)
    sources, targets = join([variable, equation]), join([equation, variable])
    order = np.argsort(sources, kind="stable")
    return {
        "count": len(cells),
        "starts": starts_of(np.bincount(sources)),
        "others": targets[order],
        "weights": weights[order],
        "whole": join([memory.integer[cells], 0 * loose]),
    }


def _directions(graph: dict) -> tuple[np.ndarray, np.ndarray]:
    """The distinct results of many walks, end to end, and where each starts."""
    walks, bits = max(_WALKS * graph["count"], _FEWEST_WALKS), np.random.SFC64(0)
    sizes, found = np.zeros(walks, np.int64), np.zeros((12 * walks, 3))
    scratch = np.zeros(len(graph["starts"])), np.zeros(3 * len(graph["whole"]))
    _stock(new_state(Memory(), bits), *graph.values(), *scratch, walks, sizes, found, len(found))
    sizes = sizes[sizes > 0]
    found, marks = found[: sizes.sum()], np.random.Generator(bits).random(graph["count"])
    walk = np.repeat(np.arange(len(sizes)), sizes)
    keys = abs(np.bincount(walk, marks[found[:, 0].astype(np.int64)] * found[:, 1]))
    kept = np.sort(np.unique(keys.round(11), return_index=True)[1])
    return starts_of(sizes[kept]), found[spans(starts_of(sizes)[kept], sizes[kept])]
