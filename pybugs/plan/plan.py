"""A whole sweep: the updates of each stage, and the program that completes a kept draw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import join
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.program import Linker, bind
from pybugs.kernels.repetition import repeat
from pybugs.plan.automatic import automatic_updates
from pybugs.posterior.density import cells_read
from pybugs.posterior.posterior import Posterior, Stage
from pybugs.rules.gibbs.rule import gibbs_updates
from pybugs.rules.rule import Update
from pybugs.rules.smooth import nuts
from pybugs.rules.smooth.tuner import BlockTuner

# How each of the samplers that users can ask for moves inclusion indicators.
SAMPLERS = {"auto": "clusters", "gibbs": "", "selection-paper": "paper", "selection-flips": "flips"}
# A strategy is a sampler's name, followed by any of these.
PLAIN = "+plain"  # without the normal block, where that loses too many digits
INTERLEAVED = "+gibbs"  # with a Gibbs sweep after each of its own, where NUTS diverges
JOINT = "+joint"  # with joint centring, where NUTS mixes slowly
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

    strategy: str
    updates: list[Update]
    enter: np.ndarray
    program: np.ndarray
    repeats: int  # a cell: how often the program makes its updates
    inner: list[InnerChain]
    earlier_divergences: int  # a cell: how many there were before the chain took up this sweep

    @property
    def blocks(self) -> list[BlockTuner]:
        return [update.tuner for update in self.updates if isinstance(update.tuner, BlockTuner)]

    @property
    def leapfrog_cost(self) -> int:
        return sum(block.sampler.leapfrog_cost for block in self.blocks)

    @property
    def checks(self) -> list[int]:
        return [cell for update in self.updates for cell in update.checks]

    def is_accurate(self, state: np.ndarray) -> bool:
        """Whether its densities can be evaluated where the chain stands, and to enough digits."""
        finite = all(block.has_density(state) for block in self.blocks)
        return finite and bool((state[self.checks] < 1).all())

    @property
    def divergence_cells(self) -> np.ndarray:
        """Counters since warm-up. With Gibbs sweeps between, a divergence is a mere rejection."""
        counters = [block.sampler.control[nuts.DIVERGENCES] for block in self.blocks]
        own = [] if INTERLEAVED in self.strategy else counters
        return np.array([self.earlier_divergences, *own], np.int64)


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

    @property
    def strategies(self) -> list[str]:
        """Those built so far, in the order that decides the layout of the state."""
        return list(self._sweeps)

    def _updates(self, stage: Stage, strategy: str) -> tuple[list[Update], list[Any]]:
        if strategy == "gibbs":
            return gibbs_updates(stage.density, self.linker)
        updates, refresh = automatic_updates(
            stage.density,
            self.linker,
            moves=SAMPLERS[strategy.partition("+")[0]],
            normals=PLAIN not in strategy,
            below_cut=bool(stage.cuts),
            interleaved=INTERLEAVED in strategy,
            jointly=JOINT in strategy,
        )
        if INTERLEAVED not in strategy:
            return updates, refresh
        gibbs, own = gibbs_updates(stage.density, self.linker)
        before = [item for update in updates for item in update.leave]
        before += [*(item for update in gibbs for item in update.enter), *own]
        after = [*(item for u in updates if not u.tuner for item in u.enter), *refresh]
        items = [*before, *(item for update in gibbs for item in update.sweep), *after]
        repair = Update("Gibbs as well", "NUTS diverged in warm-up", stage.density.cells, items)
        return [*(replace(update, leave=[]) for update in updates), repair], refresh

    def _build(self, strategy: str) -> Sweep:
        everything, enter, items, inner = [], [], [], []
        for stage in self.stages:
            updates, refresh = self._updates(stage, strategy)
            cuts = stage.density.space.schedule(stage.cuts)
            if stage is not self.stages[-1]:  # the next stage reads what these leave
                updates = [replace(u, sweep=[*u.sweep, *u.leave], leave=[]) for u in updates]
            enter += [*cuts, *(item for update in updates for item in update.enter), *refresh]
            own = [item for update in updates for item in update.sweep]
            if cuts:
                length = int(self.memory.allocate(1, KNOWN, _FIRST_INNER_SWEEPS)[0])
                inner.append(InnerChain(self.linker.program(own), length, stage.density.cells))
                own = [*cuts, *refresh, bind(repeat, program=inner[-1].program, times=length)]
            everything += updates
            items += own
        repeats, earlier = (int(self.memory.allocate(1, KNOWN, value)[0]) for value in (1.0, 0.0))
        program = self.linker.program(
            [bind(repeat, program=self.linker.program(items), times=repeats)]
        )
        entry = self.linker.program(enter)
        return Sweep(strategy, everything, entry, program, repeats, inner, earlier)

    def output(self, sweep: Sweep, cells: np.ndarray) -> np.ndarray:
        """The program that makes these cells current after a sweep, simulating where it must."""
        steps = self._definitions.needed_for(cells)
        wanted = self.memory.mask(join([cells, cells_read(steps)]))
        leave: list[Any] = []
        needed = False
        for update in reversed(sweep.updates):  # each may read what earlier ones leave
            needed = needed or bool(update.leave and wanted[update.cells].any())
            leave = [*update.leave, *leave] if needed else leave
        return self.linker.program([*leave, *self._definitions.schedule(steps)])
