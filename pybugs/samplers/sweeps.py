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


@routine
def replay(
    state: State, program: Program, draws: int, inputs: Ints, input_count: int, given: Floats,
    outputs: Ints, output_count: int, found: Floats,
) -> None:  # fmt: skip
    """For each row of `given`: set the input cells, run the program, and record the outputs."""
    for draw in range(draws):
        for k in range(input_count):
            state[inputs[k]] = given[draw * input_count + k]
        run(state, program)
        for k in range(output_count):
            found[draw * output_count + k] = state[outputs[k]]
