"""The chain that runs below a cut, and must forget its past after each draw above it.

It restarts from a possible state, climbs until the density stops rising, and then runs for a length
that warm-up has measured. The climb may end at any time, since that last part forgets it too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pybugs.algebra.logic import clip, where
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Cut, Plate, cells_written
from pybugs.kernels.program import Item, Linker, bind
from pybugs.native import ADAPTING, Cells, Floats, Ints, Program, State, routine, run
from pybugs.native.random import exponential, normal, uniform
from pybugs.plan.passes import Pass
from pybugs.posterior.density import Density
from pybugs.posterior.posterior import Stage
from pybugs.posterior.repair import Repair
from pybugs.thresholds import MOST_INNER_SWEEPS

# The controls: sweeps and jumps for a draw, how many gaps between modes are known, and the draws
# that could not be made.
LENGTH, JUMPS, GAPS, FAILURES = range(4)
MOST_GAPS, MOST_WATCHED = 32, 256
_FIRST_LENGTH = 5  # until warm-up has measured it
_LONGEST_CLIMB = 10 * MOST_INNER_SWEEPS
_PATIENCE = 4  # Gibbs sweeps; a slice that is too narrow widens about fivefold in each
_REDRAWS, _REPAIRS, _JUMPS_AT_ONCE = 10, 300, 4


@routine
def _climb(state: State, sweep: Program, density: Program, patience: int) -> int:
    """Until that many sweeps in a row have reached no new height. Says whether that happened."""
    best, waited = run(state, density), 0
    for _ in range(_LONGEST_CLIMB):
        run(state, sweep)
        reached = run(state, density)
        best, waited = (reached, 0) if reached > best else (best, waited + 1)
        if waited >= patience:
            return 1
    return 0


@routine
def _restart(
    state: State, count: int, cells: Ints, saved: Cells, density: Program, redraw: Program,
    repair: Program,
) -> int:  # fmt: skip
    """From the old values or a forward draw, whichever fits better. Says if that is possible."""
    old = run(state, density)
    for k in range(count):
        saved[k] = state[cells[k]]
    for _ in range(1 if math.isfinite(old) else _REDRAWS):
        run(state, redraw)
        new = run(state, density)
        if math.isfinite(new) and not (math.isfinite(old) and old > new):
            return 1
    for turn in range(2):  # mend the forward draw, or failing that, the old values
        for _ in range(0 if math.isfinite(old) else _REPAIRS):
            run(state, repair)
            if math.isfinite(run(state, density)):
                return 1
        for k in range(count * (1 - turn)):
            state[cells[k]] = saved[k]
    return math.isfinite(old)


@routine
def _jump(
    state: State, count: int, cells: Ints, lows: Floats, highs: Floats, whole: Ints,
    saved: Cells, density: Program, gaps: Cells, control: Cells,
) -> None:  # fmt: skip
    """Symmetric proposals: across a known gap or to the mirror image, in one cell or in several."""
    current = run(state, density)
    for _ in range(_JUMPS_AT_ONCE):
        first, mirrored = count * int(control[GAPS] * uniform(state)), uniform(state) < 0.2
        stretch = math.exp(0.3 * normal(state) * uniform(state) ** 2)
        sign, inside, only, seen = math.copysign(1.0, normal(state)), True, -1, 0
        for k in range(count if uniform(state) < 0.7 else 0):
            if gaps[first + k] != 0:
                seen += 1
                only = k if seen * uniform(state) < 1 else only
        for k in range(count):
            x = saved[k] = state[cells[k]]
            if gaps[first + k] != 0 and (only < 0 or only == k):
                x = -x if mirrored else x + sign * gaps[first + k] * (1.0 if whole[k] else stretch)
                state[cells[k]], inside = x, inside and lows[k] <= x <= highs[k]
        proposed = run(state, density) if inside else -math.inf
        if current - exponential(state) < proposed < math.inf:
            current = proposed
        else:
            for k in range(count):
                state[cells[k]] = saved[k]


@routine
def _settle(state: State, gibbs: Program, density: Program) -> int:
    """Slices keep adapting here, so that they cross any distance in few sweeps."""
    adapting, state[ADAPTING] = state[ADAPTING], 1.0
    settled = math.isfinite(run(state, density)) and _climb(state, gibbs, density, _PATIENCE)
    state[ADAPTING] = adapting
    return settled


@routine
def _follow(
    state: State, restart: Program, settle: Program, jump: Program, enter: Program,
    sweep: Program, density: Program, control: Cells,
) -> None:  # fmt: skip
    if not run(state, restart) or not run(state, settle):
        control[FAILURES] += 1
        return
    for _ in range(int(control[JUMPS])):
        run(state, jump)
    run(state, enter)
    control[FAILURES] += 1 - _climb(state, sweep, density, int(control[LENGTH]) // 4)
    for _ in range(int(control[LENGTH])):
        run(state, sweep)


@routine
def _draw_exactly(state: State, sweep: Program, density: Program, control: Cells) -> None:
    run(state, sweep)
    control[FAILURES] += 1 - math.isfinite(run(state, density))


@dataclass(frozen=True)
class Tunable:
    """The programs and cells through which warm-up measures an inner chain."""

    sweep: np.ndarray  # it leaves the log density in the last of `recorded`
    scatter: np.ndarray  # starts afresh from the prior
    jump: np.ndarray
    recorded: np.ndarray  # the cells that may jump, and one more
    gaps: np.ndarray  # a row for each gap, and a column for each cell that may jump


@dataclass(frozen=True)
class InnerChain:
    """A stage below a cut."""

    items: list[Item]  # what the outer sweep runs
    cells: np.ndarray
    control: np.ndarray
    tunable: Tunable | None = None  # none if its draws are exact


def inner_chain(
    stage: Stage, first: Pass, sweep: list[Item], single_moves: Callable[[], Pass], linker: Linker
) -> InnerChain:
    """`sweep` must leave the unknowns current, and `first` is the pass that it begins with."""
    density, program = stage.density, linker.program
    space, memory, cells = density.space, density.space.memory, density.cells
    cuts = cells_written([step for step in stage.cuts if isinstance(step, Cut)])
    whole = program([*space.schedule(density.stored()), *density.terms])
    control, above = memory.allocate(4, KNOWN, [_FIRST_LENGTH, 0, 0, 0]), space.schedule(stage.cuts)
    if all(update.exact for update in first.updates):
        steps = program([*first.enter, *sweep])
        draw = bind(_draw_exactly, sweep=steps, density=whole, control=control)
        return InnerChain([*above, draw], cells, control)
    saved, gibbs = memory.allocate(len(cells)), single_moves()
    scalars = density.without(join([family.cells for family in density.constrained_arrays()])).cells
    repair: list[Item] = []
    if len(scalars) and not all(term.expr.range.finite for term in density.touching(cuts)[1]):
        repair = Repair(density, scalars, linker).round
    restart = bind(
        _restart, count=len(cells), cells=cells, saved=saved, density=whole,
        redraw=program(_forward_draws(density, cuts)), repair=program(repair),
    )  # fmt: skip
    steps = program([*gibbs.enter, *gibbs.sweep, *gibbs.leave])
    settle = bind(_settle, gibbs=steps, density=whole)
    watched = np.ascontiguousarray(scalars[:: len(scalars) // MOST_WATCHED + 1])
    gaps = memory.allocate(MOST_GAPS * len(watched), KNOWN, 0.0).reshape(MOST_GAPS, -1)
    jump = bind(
        _jump, count=len(watched), cells=watched, lows=memory.low[watched],
        highs=memory.high[watched], whole=memory.integer[watched].astype(np.int64), saved=saved,
        density=whole, gaps=gaps, control=control,
    )  # fmt: skip
    follow = bind(
        _follow, restart=program([restart]), settle=program([settle]), jump=program([jump]),
        enter=program(first.enter), sweep=program(sweep), density=whole, control=control,
    )  # fmt: skip
    height = memory.allocate(1)
    tunable = Tunable(
        sweep=program([*sweep, bind(_store, program=whole, result=height)]),
        scatter=program([*_forward_draws(density), settle, *first.enter]),
        jump=program([jump]),
        recorded=join([watched, height]),
        gaps=gaps,
    )
    return InnerChain([*above, follow], cells, control, tunable)


@routine
def _store(state: State, program: Program, result: Cells) -> None:
    result[0] = run(state, program)


def _forward_draws(density: Density, changed: np.ndarray | None = None) -> Sequence[Item]:
    """Draw from their priors the unknowns that descend from the `changed` cells, or else all."""
    space, memory, draws = density.space.fork(), density.space.memory, []
    for family in density.unknown_families():
        if family.can_draw and not family.mutual:
            draw = family.on(space).draw()
            draw = draw.take(np.flatnonzero(np.isin(draw.target, density.cells)))
            low, high = memory.low[draw.target], memory.high[draw.target]
            value = clip(where(abs(draw.expr) < 1e100, draw.expr, 1), low, high)
            draws.append(Plate(draw.target, value))
    steps = [step for step in space.steps if not isinstance(step, Cut)]
    if changed is not None:
        reached = cells_written(space.affected_by(changed, [*steps, *draws]))
        draws = [one.take(np.flatnonzero(np.isin(one.target, reached))) for one in draws]
    draws = [one for one in draws if one.count]
    return space.schedule(space.needed_for(cells_written(draws), [*steps, *draws]))
