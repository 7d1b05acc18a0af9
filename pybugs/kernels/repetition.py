"""Running a program many times."""

from pybugs.native import Cells, Floats, Ints, Program, State, routine, run, shift


@routine
def repeat(state: State, program: Program, times: Cells) -> None:
    for _ in range(int(times[0])):
        run(state, program)


@routine
def replay(
    state: State, program: Program, draws: int, inputs: Ints, input_count: int, given: Floats,
    outputs: Ints, output_count: int, found: Floats,
) -> None:  # fmt: skip
    """For each row of `given`: set the inputs and run; record the outputs, then the result."""
    for draw in range(draws):
        for k in range(input_count):
            state[inputs[k]] = given[draw * input_count + k]
        row = shift(found, draw * (output_count + 1))
        row[output_count] = run(state, program)
        for k in range(output_count):
            row[k] = state[outputs[k]]
