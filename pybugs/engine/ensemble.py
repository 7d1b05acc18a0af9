"""The one driver of chains: they are started, warmed up or put back, and then drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.engine.chains import NOTHING, Chain, Chains, Position, one_blas_thread
from pybugs.engine.findings import Findings
from pybugs.engine.warmup import warm_up
from pybugs.native import WORK
from pybugs.plan.plan import Plan, Sweep
from pybugs.plan.registry import SAMPLERS


@dataclass
class Ensemble:
    """Chains that run one sweep of a plan."""

    plan: Plan
    sweep: Sweep
    chains: Chains
    findings: Findings = field(default_factory=Findings)  # of warm-up's search for modes
    cells: np.ndarray = field(default_factory=lambda: join([]))  # the columns of a draw
    _output: np.ndarray = field(default_factory=lambda: NOTHING)

    @classmethod
    def warmed_up(
        cls, plan: Plan, chains: Chains, starts: Sequence[np.ndarray], sampler: str, sweeps: int
    ) -> Ensemble:
        """`starts` has the values of the posterior's unknowns for each chain."""
        for chain, start in zip(chains.all, starts, strict=True):
            chain.fit_to(plan.memory)
            chain.state[plan.posterior.cells] = start
        sweep, findings = warm_up(plan, chains, SAMPLERS[sampler], sweeps)
        for chain in chains.all:
            chain.state[WORK] = 0
        return cls(plan, sweep, chains, findings)

    def watch(self, cells: np.ndarray) -> None:
        self.cells, self._output = cells, self.plan.output(self.sweep, cells)
        self.plan.linker.link()
        for chain in self.chains.all:
            chain.fit_to(self.plan.memory)

    def draw(self, draws: int, thin: int = 1) -> Sequence[np.ndarray]:
        """For each chain, the watched cells after every `thin` sweeps."""
        return self.chains.each(
            lambda chain: chain.record(self.sweep.program, draws, self.cells, self._output, thin)
        )

    def foresee(self, sweeps: int) -> np.ndarray:
        """The unknowns after each sweep of a copy of each chain, chain after chain."""
        plan, cells = self.plan, self.plan.posterior.cells
        output = plan.output(self.sweep, cells)
        plan.linker.link()
        copies = (Chain.at(position, plan.memory) for position in self.positions())
        with one_blas_thread():
            draws = [chain.record(self.sweep.program, sweeps, cells, output) for chain in copies]
        return np.concatenate(draws)

    def positions(self) -> list[Position]:
        return [chain.position(self.plan.memory) for chain in self.chains.all]

    def move_to(self, positions: Sequence[Position]) -> None:
        for chain, position in zip(self.chains.all, positions, strict=True):
            chain.move_to(position, self.plan.memory)
