"""Running steps a few times, outside the sampler."""

from collections.abc import Callable, Iterator

import numpy as np

from pybugs.algebra.memory import Memory
from pybugs.algebra.steps import Definition, Recursion, Schedule, flatten
from pybugs.kernels.program import Linker
from pybugs.kernels.state import new_state
from pybugs.native import HEADER, run

_LONGEST_BY_NUMPY = 150  # levels of a recursion; a longer one is worth compiling


def _batches(schedule: Schedule) -> Iterator[tuple[Definition, np.ndarray]]:
    """In order, rows of one step that are independent of each other."""
    for item in schedule:
        if isinstance(item, Recursion):
            yield from item.batches()
        else:
            yield item, np.arange(item.count)


def _needs_compiling(schedule: Schedule) -> bool:
    levels = sum(len(np.unique(item.levels)) for item in schedule if isinstance(item, Recursion))
    return levels > _LONGEST_BY_NUMPY or any(step.random for step in flatten(schedule))


def runner(schedule: Schedule) -> Callable[[np.ndarray], object]:
    """A function that runs the steps on a state vector, by numpy unless compiling is quicker."""
    if not _needs_compiling(schedule):
        runners = {step: step.runner() for step in flatten(schedule)}
        batches = list(_batches(schedule))
        return lambda state: [runners[step](state, rows) for step, rows in batches]
    linker = Linker()
    program = linker.program(schedule)
    linker.link()
    # The linker owns the machine code, so it must live as long as this function.
    return lambda state, _alive=linker: run(state, program)  # type: ignore[misc]


def run_on(memory: Memory, schedule: Schedule, seed: int = 0) -> None:
    """Run the steps once, and keep their results in the memory."""
    if not _needs_compiling(schedule):
        runner(schedule)(memory.value)
        return
    bits = np.random.SFC64(seed)
    state = new_state(memory, bits)
    runner(schedule)(state)
    memory.value[HEADER:] = state[HEADER : memory.size]
