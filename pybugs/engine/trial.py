"""Tuning one sweep in every chain, and then measuring it while it is frozen."""

import copy
from dataclasses import dataclass
from functools import partial

import numpy as np

from pybugs import thresholds
from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chain, Chains
from pybugs.native import ADAPTING, WORK, run
from pybugs.plan.plan import Plan, Sweep
from pybugs.rules.rule import Trouble

_WINDOWS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.15)  # shares of warm-up; the rest is frozen
_EARLY_WINDOWS = 5
_SWEEPS_TO_COUNT = 40
_MOST_RECORDED = 1_000_000  # numbers in the trace of a window
_MOST_THINNED = 100


@dataclass(frozen=True)
class Trial:
    sweep: Sweep
    states: list[np.ndarray]  # in which it left the chains
    troubles: Trouble
    effective: float = thresholds.HOPED_FOR  # draws a sweep, of the worst cell that was judged
    work: float = 1.0  # of a sweep
    finished: bool = True

    @property
    def sound(self) -> bool:
        return Trouble.UNSOUND not in self.troubles

    @property
    def merit(self) -> float:
        """Effective draws for a unit of work."""
        discount = thresholds.DIVERGENCE_DISCOUNT if Trouble.DIVERGING in self.troubles else 1
        return self.sound * discount * self.effective / self.work


class Tuning:
    """The windows of one trial. A step repeats the sweep until it has done about `work`."""

    def __init__(
        self, plan: Plan, chains: Chains, sweep: Sweep, steps: int, judged: np.ndarray,
        work: float = 0, kept: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """`draws` will hold the cells `kept`, from each chain's latest window."""
        self.memory, self.sweep, self.judged = plan.memory, sweep, judged
        watched = [tuner.watched for tuner in sweep.tuners]
        self.watched = join(watched if kept is None else [*watched, kept])
        self.watch, self.judge = plan.output(sweep, self.watched), plan.output(sweep, judged)
        plan.linker.link()
        self.steps, self.work = steps, work
        self.windows = [round(share * steps) for share in _WINDOWS]
        self._take(chains)

    def _take(self, chains: Chains) -> None:
        self.chains, self.thin = chains, dict.fromkeys(chains.all, 1)
        self.draws: dict[Chain, np.ndarray] = {}
        self.sweep_work, self._begun, self._hopeless = 1.0, False, False

    def of_other(self, chains: Chains) -> Tuning:
        other = copy.copy(self)
        other._take(chains)
        return other

    @property
    def _states(self) -> list[np.ndarray]:
        return [chain.state for chain in self.chains.all]

    def start(self) -> bool:
        """Go through the early windows. Says whether the sweep is sound in most chains."""
        self._begun = all(self.chains.each(self._begin))
        if self._begun:
            works, hopeless = zip(*self.chains.each(partial(self._tune, range(_EARLY_WINDOWS))))
            self.sweep_work, self._hopeless = (
                float(np.median(works)),
                2 * sum(hopeless) >= len(works),
            )
        return self._begun and 2 * sum(map(self._is_accurate, self._states)) >= len(self._states)

    def finish(self, patient: bool) -> Trial:
        """Unless `patient`, give up if most chains found the early windows hopeless."""
        if not self._begun:
            return Trial(self.sweep, self._states, Trouble.UNSOUND)
        if self._hopeless and not patient and self.steps >= thresholds.FEWEST_TO_JUDGE_EARLY:
            troubles = Trouble.LABOURING | Trouble.SLOW
            return Trial(self.sweep, self._states, troubles, work=self.sweep_work, finished=False)
        self.chains.each(partial(self._tune, range(_EARLY_WINDOWS, len(_WINDOWS))))
        return self._measured()

    def _begin(self, chain: Chain) -> bool:
        chain.fit_to(self.memory)
        state, tuners = chain.state, self.sweep.tuners
        state[self.sweep.repeats], state[ADAPTING] = 1, 1
        run(state, self.sweep.enter)
        for tuner in tuners:
            tuner.adapt(state, np.empty((0, len(tuner.watched))), len(self.windows))
        return all(tuner.is_sound(state) for tuner in tuners)

    def _tune(self, windows: range, chain: Chain) -> tuple[float, bool]:
        """Returns the work of a sweep in the last of the windows, and whether it was hopeless."""
        state, tuners = chain.state, self.sweep.tuners
        ends = np.cumsum([len(tuner.watched) for tuner in tuners], dtype=np.int64)
        for number in windows:
            length, thin = self.windows[number], self.thin[chain]
            step, state[WORK] = thin * (1 + length * len(self.watched) // _MOST_RECORDED), 0
            rows = max(length * thin // step, 1)
            trace = chain.record(self.sweep.program, rows, self.watched, self.watch, step)
            work = (state[WORK] + 1) / (rows * step)
            hopeless = any(tuner.is_hopeless(state) for tuner in tuners)
            self._rethin(chain, work)
            *traces, self.draws[chain] = np.split(trace, ends, axis=1)
            for tuner, own in zip(tuners, traces):
                tuner.adapt(state, own, len(self.windows) - 1 - number)
        return work, hopeless

    def _rethin(self, chain: Chain, work: float) -> None:
        self.thin[chain] = int(np.clip(self.work / work, 1, _MOST_THINNED))

    def _measured(self) -> Trial:
        length, tuners, states = self.steps - sum(self.windows), self.sweep.tuners, self._states

        def record(chain: Chain) -> np.ndarray:
            chain.state[[WORK, ADAPTING]] = 0
            if self.sweep.search and self.thin[chain] > 1:  # its work has not been counted yet
                chain.record(self.sweep.program, _SWEEPS_TO_COUNT, join([]))
                self._rethin(chain, chain.state[WORK] / _SWEEPS_TO_COUNT)
                chain.state[WORK] = 0
            return chain.record(
                self.sweep.program, length, self.judged, self.judge, self.thin[chain]
            )

        def measure() -> float:
            draws = np.stack(self.chains.each(record))
            return effective_share(draws) if length >= thresholds.SHORTEST_JUDGED else 1.0

        share = measure()
        if share < thresholds.STICKY and sum(t.play_safe(s) for t in tuners for s in states):
            share = measure()
        thin, troubles = float(np.mean(list(self.thin.values()))), Trouble.NONE
        for tuner in tuners:
            troubles |= tuner.troubles(states, share * max(length, 1) * len(states))
        if tuners and share / thin < thresholds.HEALTHY:
            troubles |= Trouble.SLOW
        if not all(map(self._is_accurate, states)):
            troubles |= Trouble.UNSOUND
        work = 1 + float(np.mean([state[WORK] for state in states])) / thin / max(length, 1)
        return Trial(self.sweep, states, troubles, share / thin, work)

    def _is_accurate(self, state: np.ndarray) -> bool:
        sound = all(tuner.is_sound(state) for tuner in self.sweep.tuners)
        return sound and bool((state[self.sweep.checks] < 1).all())


def unknowns_of(plan: Plan, sweep: Sweep, chains: Chains) -> list[np.ndarray]:
    """Make all the unknowns of each chain current, and return them."""
    output = plan.output(sweep, plan.posterior.cells)
    plan.linker.link()
    for chain in chains.all:
        chain.fit_to(plan.memory)
    chains.each(lambda chain: run(chain.state, output))
    return [chain.state[plan.posterior.cells] for chain in chains.all]


def effective_share(draws: np.ndarray, batches: int = 10) -> float:
    """Effective draws a draw for the worst cell, from batch means of chain × draw × cell."""
    if not draws.size:
        return 1.0
    size = draws.shape[1] // batches
    draws = draws[:, : size * batches].reshape(len(draws) * batches * size, -1)
    with np.errstate(all="ignore"):
        low, high = np.quantile(draws, [0.02, 0.98], axis=0)
        draws = np.clip(draws, low, high)[:, high > low]
        means = draws.reshape(len(draws) // size, size, draws.shape[1]).mean(axis=1)
        ratio = np.nan_to_num(means.var(axis=0) / draws.var(axis=0)).max(initial=1 / size)
    # Once batch means vary as much as draws do, the plain ratio stops falling.
    return float(max(1 - ratio, 0.02) / (size * ratio))
