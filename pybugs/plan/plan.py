"""A whole sweep: the updates of each stage, and the program that completes a kept draw."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import join
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.program import Linker, bind
from pybugs.plan.density import Density, cells_read
from pybugs.plan.gibbs import gibbs_updates
from pybugs.plan.posterior import Posterior, Stage
from pybugs.plan.update import Update
from pybugs.samplers.sweeps import repeat

_FIRST_INNER_SWEEPS = 5  # below a cut, until warm-up has measured how many are needed


@dataclass(frozen=True)
class InnerChain:
    """The sweep of a stage below a cut, which runs `state[length]` times for each draw above."""

    program: np.ndarray
    length: int
    cells: np.ndarray


@dataclass(frozen=True)
class Sweep:
    """Linked programs. `enter` must run once after the unknowns were set from outside."""

    updates: list[Update]
    enter: np.ndarray
    program: np.ndarray
    inner: list[InnerChain]


class Plan:
    """Sweeps for one posterior. It owns a copy of the memory, which grows with each sweep built."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.linker = posterior, Linker()
        self.memory: Memory = posterior.memory.copy()
        space = replace(posterior.density.space, memory=self.memory)
        families = [family.on(space) for family in posterior.density.families]
        self.stages = posterior.stages(replace(posterior.density, space=space, families=families))
        self._definitions = Workspace(self.memory, list(posterior.space.steps))
        self._definitions.steps += [f.on(self._definitions).draw() for f in posterior.forward]
        self._sweeps: dict[str, Sweep] = {}

    def sweep(self, strategy: str) -> Sweep:
        if strategy not in self._sweeps:
            self._sweeps[strategy] = self._build(strategy)
        return self._sweeps[strategy]

    def _updates(
        self, density: Density, stage: Stage, strategy: str
    ) -> tuple[list[Update], list[Any]]:
        return gibbs_updates(density, self.linker)

    def _build(self, strategy: str) -> Sweep:
        everything, enter, items, inner = [], [], [], []
        for stage in self.stages:
            updates, refresh = self._updates(stage.density, stage, strategy)
            cuts = stage.density.space.schedule(stage.cuts)
            enter += [*cuts, *(item for update in updates for item in update.enter), *refresh]
            own = [item for update in updates for item in update.sweep]
            if cuts:
                length = int(self.memory.allocate(1, KNOWN, _FIRST_INNER_SWEEPS)[0])
                inner.append(InnerChain(self.linker.program(own), length, stage.density.cells))
                own = [*cuts, *refresh, bind(repeat, program=inner[-1].program, times=length)]
            everything += updates
            items += own
        return Sweep(everything, self.linker.program(enter), self.linker.program(items), inner)

    def output(self, sweep: Sweep, cells: np.ndarray) -> np.ndarray:
        """The program that makes these cells current after a sweep, simulating where it must."""
        steps = self._definitions.needed_for(cells)
        wanted = self.memory.mask(join([cells, cells_read(steps)]))
        leave, needed = [], False
        for update in reversed(sweep.updates):  # each may read what earlier ones leave
            needed = needed or bool(update.leave and wanted[update.cells].any())
            leave = [*update.leave, *leave] if needed else leave
        return self.linker.program([*leave, *self._definitions.schedule(steps)])
