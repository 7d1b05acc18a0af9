"""Metropolis moves between two of a multinomial node's counts, which keep their total."""

from pybugs.native import Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, uniform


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
