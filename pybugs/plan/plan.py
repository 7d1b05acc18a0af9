"""A whole sweep: the passes of each stage, and the program that completes a kept draw."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import cells_read
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.program import Item, Linker, bind
from pybugs.kernels.repetition import occasionally, repeat
from pybugs.plan.cuts import InnerChain, inner_chain
from pybugs.plan.passes import Pass, plan_pass
from pybugs.plan.registry import SINGLE_MOVES
from pybugs.plan.strategy import Policy, Strategy
from pybugs.posterior.posterior import Posterior
from pybugs.rules.context import AnyRule, Context, Shared
from pybugs.rules.rule import Explorer, Tuner, Update


@dataclass(frozen=True)
class Sweep:
    """Linked programs. `enter` must run once after the unknowns were set from outside."""

    strategy: Strategy
    fired: list[frozenset[str]]  # for each pass of each stage, the rules that claimed something
    updates: list[Update]
    enter: np.ndarray
    program: np.ndarray
    repeats: int  # a cell: how often the program makes its updates
    inner: list[InnerChain]
    earlier_divergences: int  # a cell: how many there were before the chain took up this sweep
    search: Pass | None  # the one with an explorer
    excursion: np.ndarray  # a program that makes that pass once

    @property
    def tuners(self) -> list[Tuner]:
        return [update.tuner for update in self.updates if update.tuner]

    @property
    def explorer(self) -> Explorer | None:
        return self.search.updates[0].explorer if self.search else None

    @property
    def checks(self) -> list[int]:
        return [cell for update in self.updates for cell in update.checks]

    @property
    def divergence_cells(self) -> np.ndarray:
        """Counters since warm-up. With a second pass, a divergence is a mere rejection."""
        own = [cell for update in self.updates for cell in update.divergences]
        mended = len(self.strategy.passes) > 1
        return np.array([self.earlier_divergences, *([] if mended else own)], np.int64)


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
        self._shared = [Shared(stage.density) for stage in self.stages]
        self._sweeps: dict[Strategy, Sweep] = {}
        self._passes: dict[tuple[int, tuple[AnyRule, ...]], Pass] = {}

    def sweep(self, strategy: Strategy) -> Sweep:
        if strategy not in self._sweeps:
            self._sweeps[strategy] = self._build(strategy)
        return self._sweeps[strategy]

    @property
    def strategies(self) -> list[Strategy]:
        """Those built so far, in the order that decides the layout of the state."""
        return list(self._sweeps)

    def _pass(self, number: int, rules: tuple[AnyRule, ...]) -> Pass:
        """Strategies that have a pass in common share its cells, and so what it has learnt."""
        if (number, rules) not in self._passes:
            below_cut = bool(self.stages[number].cuts)
            context = Context(rules, self.linker, self._shared[number], crowded=below_cut)
            self._passes[number, rules] = plan_pass(context)
        return self._passes[number, rules]

    def _cell(self, value: float) -> int:
        return int(self.memory.allocate(1, KNOWN, value)[0])

    def _build(self, strategy: Strategy) -> Sweep:
        updates, fired, enter, items, inner = [], [], [], [], []
        search, excursion = None, self.linker.program([])
        for number, stage in enumerate(self.stages):
            first, *later = passes = [self._pass(number, rules) for rules in strategy.passes]
            own = first.sweep
            for other in (other for other in later if other.sweep):
                detour = [*first.leave, *other.enter, *other.sweep, *other.leave, *first.enter]
                if (chance := other.updates[0].chance) is not None:
                    search, excursion = other, self.linker.program(detour)
                    detour = [bind(occasionally, program=excursion, chance=chance)]
                own += detour
            is_last = stage is self.stages[-1]
            if not is_last or stage.cuts:  # the next stage, or a restart, reads what these leave
                own += first.leave
            updates += [
                u if is_last and not stage.cuts else replace(u, leave=[]) for u in first.updates
            ]
            others = (u for other in later if other is not search for u in other.updates)
            updates += [replace(u, leave=[]) for u in others if u.sweep]
            fired += [one.fired for one in passes]
            cuts = stage.density.space.schedule(stage.cuts)
            enter += [*cuts, *first.enter]
            if cuts:
                gibbs = partial(self._pass, number, SINGLE_MOVES)
                inner.append(inner_chain(stage, first, own, gibbs, self.linker))
                own = inner[-1].items
            items += own
        repeats, earlier = self._cell(1), self._cell(0)
        program = self.linker.program(
            [bind(repeat, program=self.linker.program(items), times=repeats)]
        )
        entry = self.linker.program(enter)
        return Sweep(
            strategy, fired, updates, entry, program, repeats, inner, earlier, search, excursion
        )

    def search_updates(self, policy: Policy) -> list[Update]:
        """What warm-up will search, or why it need not."""
        if not (policy.search and self.stages):
            return []
        self.sweep(searching := policy.strategy.then_instead(policy.search))
        return [u for u in self._pass(0, searching.passes[-1]).updates if not u.leave or u.sweep]

    def completion(self, sweep: Sweep, cells: np.ndarray) -> np.ndarray:
        """The program that finds these cells from those that the sweep's explorer watches."""
        assert sweep.search
        steps = self._definitions.schedule(self._definitions.needed_for(cells))
        return self.linker.program([*sweep.search.enter, *sweep.search.leave, *steps])

    def output(self, sweep: Sweep, cells: np.ndarray) -> np.ndarray:
        """The program that makes these cells current after a sweep, simulating where it must."""
        steps = self._definitions.needed_for(cells)
        wanted = self.memory.mask(join([cells, cells_read(steps)]))
        leave: list[Item] = []
        needed = False
        for update in reversed(sweep.updates):  # each may read what earlier ones leave
            needed = needed or bool(update.leave and wanted[update.cells].any())
            leave = [*update.leave, *leave] if needed else leave
        return self.linker.program([*leave, *self._definitions.schedule(steps)])
