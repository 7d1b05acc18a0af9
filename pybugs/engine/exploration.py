"""The part of warm-up that looks beyond where the chains happen to stand."""

from collections.abc import Sequence

import numpy as np

from pybugs import thresholds
from pybugs.engine.chains import Chains, one_blas_thread
from pybugs.engine.findings import Findings, compared_cells, findings_of
from pybugs.engine.trial import Tuning, effective_share, unknowns_of
from pybugs.kernels.repetition import replay
from pybugs.kernels.state import new_state
from pybugs.native import run
from pybugs.plan.plan import Plan, Sweep
from pybugs.rules.rule import Pilot, Survey

_ESCAPES = 30  # excursions that a stranded chain gets, to leave by


class Exploration:
    def __init__(self, plan: Plan, sweep: Sweep, tuning: Tuning) -> None:
        """`sweep` has an explorer, and `tuning` has kept its cells through the early windows."""
        assert sweep.explorer
        self.plan, self.sweep, self.tuning, self.explorer = plan, sweep, tuning, sweep.explorer
        seed = tuning.chains.all[0].random.integers(2**63)
        self._random = np.random.Generator(np.random.SFC64(seed))

    def survey(self, starts: Sequence[np.ndarray]) -> tuple[Survey, Findings]:
        """Search, and free the chains that are stranded. `starts` is where they first stood."""
        plan, chains, graph = self.plan, self.tuning.chains, self.plan.posterior.graph
        unknowns_of(plan, self.sweep, chains)
        draws = [self.tuning.draws[chain] for chain in chains.all]
        judged = np.stack(draws)[:, :, : thresholds.MOST_JUDGED]
        pilot = Pilot(
            states=[chain.state for chain in chains.all],
            scratch=self._scratch(),
            draws=draws,
            starts=np.array(starts)[
                :, np.searchsorted(plan.posterior.cells, self.explorer.watched)
            ],
            work=self.tuning.sweep_work,
            slow=judged.shape[1] >= thresholds.SHORTEST_JUDGED
            and effective_share(judged) < thresholds.HEALTHY,
            visit=self._visit,
            random=self._random,
        )
        with one_blas_thread():
            survey = self.explorer.explore(pilot)
        for number in survey.stranded:
            for _ in range(_ESCAPES):
                run(chains.all[number].state, self.sweep.excursion)
        if len(survey.modes) < 2:
            return survey, Findings(survey.searched)
        cells = compared_cells(graph)
        found = self._completed(np.concatenate([one.draws for one in survey.modes]), cells)
        ends = np.cumsum([len(one.draws) for one in survey.modes])
        modes = [one._replace(draws=own) for one, own in zip(survey.modes, np.split(found, ends))]
        return survey, findings_of(graph, survey.searched, cells, modes)

    def _scratch(self) -> np.ndarray:
        first = self.tuning.chains.all[0].state
        return new_state(self.plan.memory, self._random.bit_generator, first)

    def _completed(self, draws: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Draw × cell, from draws of the explorer's own cells."""
        program = self.plan.completion(self.sweep, cells)
        self.plan.linker.link()
        return replay(self._scratch(), program, self.explorer.watched, draws, cells)[:-1].T

    def _visit(self, draws: np.ndarray) -> list[np.ndarray]:
        """The early windows of a new chain from each draw."""
        own, cells = self.tuning, self.plan.posterior.cells
        starts, seed = self._completed(draws, cells), int(self._random.integers(2**63))
        chains = Chains(len(draws), seed, self.plan.memory, own.chains.jobs)
        chains.on_tick = own.chains.on_tick
        for chain, start in zip(chains.all, starts):
            chain.state[cells] = start
        tuning = own.of_other(chains)
        tuning.start()
        return [tuning.draws[chain] for chain in chains.all if chain in tuning.draws]
