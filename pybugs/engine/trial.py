"""Tuning one sweep in every chain, and then measuring it while it is frozen."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chain, Chains
from pybugs.native import ADAPTING, HEADER, WORK, run
from pybugs.plan.plan import Plan, Sweep
from pybugs.rules.smooth import nuts

_WINDOWS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.15)  # shares of warm-up; the rest is frozen
_EARLY_WINDOWS, _FEWEST_TO_JUDGE_EARLY = 5, 500
_LABOURED = 75  # leapfrog steps a sweep
_MOST_RECORDED = 1_000_000  # numbers in the trace of a window
_MOST_THINNED = 100
_SHORTEST_JUDGED = 50  # sweeps
_STICKY = 0.12  # effective draws a sweep, below which proposals are not relied on
_DIVERGING = 0.004  # share of transitions
_NEGLIGIBLE_MODE = 12.0  # how much less log mass than another chain's


@dataclass(frozen=True)
class Trial:
    sweep: Sweep
    effective: float  # draws a sweep, of the worst cell that was judged
    work: float  # of a sweep
    diverging: bool
    sound: bool  # false if a block's density could not be evaluated accurately
    finished: bool = True
    strayed: bool = False  # whether, when it was given up, a chain had been in a mode of no mass

    @property
    def efficiency(self) -> float:
        return self.effective / self.work


class _Run:
    def __init__(
        self, plan: Plan, sweep: Sweep, sweeps: int, judged: np.ndarray, work: float
    ) -> None:
        self.memory, self.sweep, self.work = plan.memory, sweep, work
        self.tuners = [update.tuner for update in sweep.updates if update.tuner]
        self.watched = join([tuner.watched for tuner in self.tuners])
        densities = [block.sampler.control[nuts.DENSITY] for block in sweep.blocks]
        self.recorded = join([judged, np.array(densities, np.int64)])
        self.watch, self.judge = plan.output(sweep, self.watched), plan.output(sweep, judged)
        plan.linker.link()
        self.windows = [round(share * sweeps) for share in _WINDOWS]
        self.length = sweeps - sum(self.windows)
        self.thin: dict[Chain, int] = {}

    def begin(self, chain: Chain) -> bool:
        chain.fit_to(self.memory)
        state, self.thin[chain] = chain.state, 1
        state[self.sweep.repeats], state[ADAPTING] = 1, 1
        run(state, self.sweep.enter)
        for tuner in self.tuners:
            tuner.adapt(state, np.empty((0, len(tuner.watched))), len(self.windows))
        return all(block.has_density(state) for block in self.sweep.blocks)

    def tune(self, windows: range, chain: Chain) -> float:
        """Returns the work of a sweep in the last of the windows."""
        state, ends = chain.state, np.cumsum([len(tuner.watched) for tuner in self.tuners])
        for number in windows:
            length, thin = self.windows[number], self.thin[chain]
            step, state[WORK] = thin * (1 + length * len(self.watched) // _MOST_RECORDED), 0
            rows = max(length * thin // step, 1)
            trace = chain.record(self.sweep.program, rows, self.watched, self.watch, step)
            work = (state[WORK] + 1) / (rows * step)
            self.thin[chain] = int(np.clip(self.work / work, 1, _MOST_THINNED))
            for tuner, own in zip(self.tuners, np.split(trace, ends, axis=1)):
                tuner.adapt(state, own, len(self.windows) - 1 - number)
        return work

    def measure(self, chain: Chain) -> np.ndarray:
        chain.state[[WORK, ADAPTING]] = 0
        return chain.record(
            self.sweep.program, self.length, self.recorded, self.judge, self.thin[chain]
        )


def try_sweep(
    plan: Plan, chains: Chains, sweep: Sweep, sweeps: int, judged: np.ndarray,
    work: float = 0, patient: bool = True,
) -> Trial:  # fmt: skip
    """Each of the `sweeps` steps repeats the sweep until it has done about `work`.

    Unless `patient`, give up early where NUTS needs very long trajectories.
    """
    trial = _Run(plan, sweep, sweeps, judged, work)
    if not all(chains.each(trial.begin)):
        return Trial(sweep, 1.0, 1.0, diverging=False, sound=False)
    works = np.array(chains.each(partial(trial.tune, range(_EARLY_WINDOWS))))
    if sweep.blocks and sweeps >= _FEWEST_TO_JUDGE_EARLY:
        now = np.array([chain.state[trial.recorded[-1]] for chain in chains.all])
        lost = _leave_negligible_modes(chains, sweep, now, noise=3)
        early = float(np.median(works[~lost]))
        if not patient and early > _LABOURED * sweep.leapfrog_cost:
            return Trial(sweep, 0.0, early, False, True, finished=False, strayed=bool(lost.any()))
    chains.each(partial(trial.tune, range(_EARLY_WINDOWS, len(_WINDOWS))))
    traces = np.stack(chains.each(trial.measure))
    judgeable = trial.length >= _SHORTEST_JUDGED
    if judgeable and _leave_negligible_modes(chains, sweep, traces[:, :, -1:], noise=1).any():
        traces = np.stack(chains.each(trial.measure))
    if judgeable and effective_share(traces[:, :, : len(judged)]) < _STICKY:
        if sum(block.lean_on_nuts(chain.state) for block in sweep.blocks for chain in chains.all):
            traces = np.stack(chains.each(trial.measure))
    states, thin = (
        [chain.state for chain in chains.all],
        np.mean([trial.thin[c] for c in chains.all]),
    )
    counters = [
        block.sampler.control[[nuts.TRANSITIONS, nuts.DIVERGENCES]] for block in sweep.blocks
    ]
    transitions, divergences = sum((state[c] for c in counters for state in states), np.zeros(2))
    return Trial(
        sweep,
        effective=(effective_share(traces[:, :, : len(judged)]) if judgeable else 1.0)
        / float(thin),
        work=1 + float(np.mean([state[WORK] for state in states]) / thin / max(trial.length, 1)),
        diverging=bool(divergences > max(_DIVERGING * transitions, 1)),
        sound=all(map(sweep.is_accurate, states)),
    )


def _leave_negligible_modes(
    chains: Chains, sweep: Sweep, densities: np.ndarray, noise: float
) -> np.ndarray:
    """Move chains to the best one if their own mode has no mass to speak of; say which moved.

    Modes of comparable mass are left alone, so that R-hat shows them. The log masses may be off by
    `noise` times the root of the dimension.
    """
    if len(sweep.blocks) != 1 or not sweep.blocks[0].sampler.alone:
        return np.zeros(len(chains.all), bool)
    (block,) = sweep.blocks
    volumes = [block.log_volume(chain.state) for chain in chains.all]
    masses = densities.reshape(len(volumes), -1).mean(axis=1) + volumes
    best = chains.all[int(np.argmax(masses))]
    lost = masses < masses.max() - _NEGLIGIBLE_MODE - noise * math.sqrt(len(block.sampler.q))
    for chain, is_lost in zip(chains.all, lost):
        if is_lost:
            chain.state[HEADER:] = best.state[HEADER:]
    return lost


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
