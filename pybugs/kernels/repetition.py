"""Running a program many times."""

import numpy as np

from pybugs.native import ADAPTING, Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import uniform


@routine
def repeat(state: State, program: Program, times: Cells) -> None:
    for _ in range(int(times[0])):
        run(state, program)


@routine
def occasionally(state: State, program: Program, chance: Cells) -> None:
    """Never while samplers are tuning, so that each learns the place where its chain is."""
    if not state[ADAPTING] and uniform(state) < chance[0]:
        run(state, program)


@routine
def _over_draws(
    state: State, program: Program, draws: Floats, count: int, width: int, columns: Ints,
    inputs: Ints, input_count: int, outputs: Ints, output_count: int, summed: int, found: Floats,
    output_step: int, draw_step: int,
) -> None:  # fmt: skip
    for at in range(count):
        row = shift(draws, at * width)
        for k in range(summed):
            state[outputs[k]] = 0.0
        for k in range(input_count):
            state[inputs[k]] = row[columns[k]]
        found[output_count * output_step + at * draw_step] = run(state, program)
        for k in range(output_count):
            found[k * output_step + at * draw_step] = state[outputs[k]]


def replay(
    state: np.ndarray, program: np.ndarray, inputs: np.ndarray, draws: np.ndarray,
    outputs: np.ndarray, read: np.ndarray | None = None, summed: int = 0, by_draw: bool = False,
) -> np.ndarray:  # fmt: skip
    """Run a program at each draw: a row for each output, and then one for what it returns.

    A draw has a column for each of the cells `inputs`; only the columns `read` are copied. The
    program adds to the first `summed` outputs, so they start from 0. `by_draw` lays each
    draw's outputs side by side in memory, which is quicker where there are thousands.
    """
    draws, outputs = np.ascontiguousarray(draws, np.float64), np.ascontiguousarray(outputs)
    assert draws.shape[1] == len(inputs)
    read = np.arange(len(inputs)) if read is None else read
    found = np.empty((len(outputs) + 1, len(draws)), order="F" if by_draw else "C")
    steps = (1, len(found)) if by_draw else (len(draws), 1)
    given = (draws, *draws.shape, read, inputs[read], len(read))
    _over_draws(state, program, *given, outputs, len(outputs), summed, found.ravel("K"), *steps)
    return found
