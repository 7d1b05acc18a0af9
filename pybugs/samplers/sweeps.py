"""Running sweeps and recording them."""

from __future__ import annotations

from pybugs.native import WORK, Cells, Floats, Ints, Program, State, routine, run, shift


@routine
def advance(
    state: State, sweep: Program, output: Program, draws: int, thin: int,
    cells: Ints, count: int, trace: Floats, budget: float,
) -> int:  # fmt: skip
    """Record up to `draws` rows; stop early, and say how many, once `budget` work is done."""
    limit = state[WORK] + budget
    for draw in range(draws):
        for _ in range(thin):
            run(state, sweep)
        run(state, output)
        row = shift(trace, draw * count)
        for k in range(count):
            row[k] = state[cells[k]]
        if state[WORK] > limit:
            return draw + 1
    return draws


@routine
def repeat(state: State, program: Program, times: Cells) -> None:
    for _ in range(int(times[0])):
        run(state, program)
