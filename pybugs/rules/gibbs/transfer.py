"""Metropolis moves between two of a multinomial node's counts, which keep their total."""

import numpy as np

from pybugs.algebra.ragged import starts_of
from pybugs.kernels.program import bind
from pybugs.native import Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, uniform
from pybugs.posterior.density import Density
from pybugs.rules.rule import Context, Moving, Update


@routine
def transfer_counts(
    state: State, count: int, cells: Ints, firsts: Ints, densities: Program, starts: Ints,
    lows: Floats, highs: Floats,
) -> None:  # fmt: skip
    for node in range(count):
        program, first, size = (
            shift(densities, starts[node]),
            firsts[node],
            firsts[node + 1] - firsts[node],
        )
        density = run(state, program)
        for _ in range(size * min(size - 1, 4)):
            giver, taker = first + int(size * uniform(state)), first + int(size * uniform(state))
            giving, taking = state[cells[giver]], state[cells[taker]]
            if giver == taker or giving <= lows[giver] or taking >= highs[taker]:
                continue
            state[cells[giver]], state[cells[taker]] = giving - 1, taking + 1
            proposed = run(state, program)
            if proposed > density - exponential(state):
                density = proposed
            else:
                state[cells[giver]], state[cells[taker]] = giving, taking
        run(state, program)


def _transfers(density: Density, context: Context) -> list[Update]:
    """One count at a time trades only with the last category, which may be all but impossible."""
    memory, updates = density.space.memory, []
    for family in (f for f in density.unknown_families() if f.distribution.geometry == "counts"):
        blankets, (rows, cells) = context.blankets(density), family.writes()
        firsts = starts_of(np.bincount(rows))
        densities, starts = blankets.programs(cells, firsts=firsts)
        move = bind(
            transfer_counts, count=family.count, cells=cells, firsts=firsts,
            densities=densities, starts=starts, lows=memory.low[cells], highs=memory.high[cells],
        )  # fmt: skip
        why = "its counts have a fixed total"
        updates.append(
            Update("transfers", why, cells, [move], refresh=blankets.schedule, passed_on=cells)
        )
    return updates


TRANSFERS = Moving("transfers", _transfers)
