"""Running steps a few times, outside the sampler."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from pybugs.algebra.links import run_with_numpy
from pybugs.algebra.memory import Memory
from pybugs.algebra.steps import Call, Recursion, flatten
from pybugs.kernels.program import Linker, each_row
from pybugs.kernels.state import new_state
from pybugs.native import HEADER, run

_LONGEST_BY_NUMPY = 150  # levels of a recursion; a longer one is worth compiling


class _Prepared:
    """A step whose runner is built once, since that takes longer than running it."""

    def __init__(self, step: Any) -> None:
        self.count = step.count
        self.runner = partial(_call_runner, step) if isinstance(step, Call) else cache(step.runner)


def _call_runner(call: Call) -> Callable[[np.ndarray, np.ndarray], None]:
    """All rows in one foreign call."""
    function, table = call.function.forward.step_address, np.ascontiguousarray(call.table)
    return lambda state, rows: each_row(
        state, np.ascontiguousarray(rows), len(rows), function, table
    )


def _prepared(item: Any) -> Any:
    if isinstance(item, Recursion):
        return replace(item, steps=tuple(map(_Prepared, item.steps)))
    return _Prepared(item)


def _needs_compiling(schedule: list[Any]) -> bool:
    levels = sum(len(np.unique(item.levels)) for item in schedule if isinstance(item, Recursion))
    return levels > _LONGEST_BY_NUMPY or any(step.random for step in flatten(schedule))


def runner(schedule: list[Any]) -> Callable[[np.ndarray], object]:
    """A function that runs the steps on a state vector, by numpy unless compiling is quicker."""
    if not _needs_compiling(schedule):
        prepared = [_prepared(item) for item in schedule]
        return lambda state: run_with_numpy(prepared, state)
    linker = Linker()
    program = linker.program(schedule)
    linker.link()
    # The linker owns the machine code, so it must live as long as this function.
    return lambda state, _alive=linker: run(state, program)  # type: ignore[misc]


def run_on(memory: Memory, schedule: list[Any], seed: int = 0) -> None:
    """Run the steps once, and keep their results in the memory."""
    if not _needs_compiling(schedule):
        runner(schedule)(memory.value)
        return
    bits = np.random.SFC64(seed)
    state = new_state(memory, bits)
    runner(schedule)(state)
    memory.value[HEADER:] = state[HEADER : memory.size]
