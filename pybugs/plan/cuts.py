"""The chain that runs below a cut for each draw above it."""

from dataclasses import dataclass

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.kernels.program import Item, Linker, bind
from pybugs.kernels.repetition import repeat
from pybugs.plan.passes import Pass
from pybugs.posterior.posterior import Stage

_FIRST_INNER_SWEEPS = 5  # until warm-up has measured how many are needed


@dataclass(frozen=True)
class InnerChain:
    """The sweep of a stage below a cut, which runs `state[length]` times for each draw above."""

    items: list[Item]  # what the outer sweep runs
    program: np.ndarray
    length: int
    cells: np.ndarray


def inner_chain(stage: Stage, first: Pass, sweep: list[Item], linker: Linker) -> InnerChain:
    space, program = stage.density.space, linker.program(sweep)
    length = int(space.memory.allocate(1, KNOWN, _FIRST_INNER_SWEEPS)[0])
    items = [
        *space.schedule(stage.cuts),
        *first.refresh,
        bind(repeat, program=program, times=length),
    ]
    return InnerChain(items, program, length, stage.density.cells)
