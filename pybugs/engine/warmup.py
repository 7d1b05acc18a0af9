"""Warm-up: samplers tune themselves in windows, and everything freezes before the first draw.

Each chain tunes itself, and all then use one strategy. Where the default mixes badly or diverges,
others are tried and judged by effective draws for counted work, so that a seed fixes the choice.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chain, Chains
from pybugs.native import ADAPTING, WORK, run
from pybugs.plan.plan import INTERLEAVED, PLAIN, Plan, Sweep
from pybugs.samplers import nuts

_WINDOWS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.3, 0.15)  # shares of warm-up; the rest is a trial
_MOST_RECORDED = 2_000_000  # numbers in the trace of a window
_MOST_JUDGED = 48  # cells
_SHORTEST_TRIAL = 50  # sweeps
_HEALTHY = 0.12  # effective draws a sweep, below which a rival is tried
_DIVERGING = 0.004  # share of transitions, above which Gibbs sweeps are added
_MOST_REPEATS, _MOST_REPEATED_WORK = 25, 3e6
_MOST_INNER_SWEEPS = 2000


@dataclass(frozen=True)
class _Trial:
    sweep: Sweep
    effective: float  # draws a sweep, of the worst cell
    work: float  # of a sweep
    diverging: bool
    sound: bool

    @property
    def efficiency(self) -> float:
        return self.effective / self.work


def warm_up(plan: Plan, chains: Chains, sampler: str, sweeps: int) -> Sweep:
    """Choose and tune a sweep for chains whose unknowns have their starting values."""
    first, starts = plan.sweep(sampler), _unknowns(plan, chains)
    judged = _judged(plan, first)
    best = _try(plan, chains, first, sweeps, judged)
    if not best.sound and any(len(block.checks) for block in first.blocks):
        _set_unknowns(plan, chains, starts)
        best = _try(plan, chains, plan.sweep(sampler + PLAIN), sweeps, judged)
    if sampler != "gibbs":
        best = _against_gibbs(plan, chains, best, sweeps, judged, starts)
        # Where sweeps are cheap and mix slowly, a draw is several of them.
        repeats = min(_HEALTHY / best.effective, _MOST_REPEATS, _MOST_REPEATED_WORK / best.work)
        for chain in chains.all:
            chain.state[best.sweep.repeats] = max(1, round(repeats))
    _measure_inner_chains(chains, best.sweep)
    for chain in chains.all:
        chain.state[best.sweep.divergence_cells] = 0
    return best.sweep


def _against_gibbs(
    plan: Plan,
    chains: Chains,
    own: _Trial,
    sweeps: int,
    judged: np.ndarray,
    starts: list[np.ndarray],
) -> _Trial:
    blocks = own.sweep.blocks
    has_others = any(update.tuner and update.tuner not in blocks for update in own.sweep.updates)
    doubtful = own.effective < _HEALTHY or own.work > 200 * sum(
        b.sampler.leapfrog_cost for b in blocks
    )
    if not blocks or (own.sound and not own.diverging and (has_others or not doubtful)):
        return own
    if own.sound:
        output = plan.output(own.sweep, plan.posterior.cells)
        plan.linker.link()
        chains.each(lambda chain: run(chain.state, output))
        starts = _unknowns(plan, chains)
    tuned = [chain.state.copy() for chain in chains.all]
    _set_unknowns(plan, chains, starts)
    gibbs = _try(plan, chains, plan.sweep("gibbs"), sweeps, judged, own.work)
    if not own.sound or (gibbs.efficiency > 1.5 * own.efficiency and not has_others):
        return gibbs
    if own.diverging:
        _set_unknowns(plan, chains, starts)
        return _try(plan, chains, plan.sweep(own.sweep.strategy + INTERLEAVED), sweeps, judged)
    for chain, state in zip(chains.all, tuned):
        chain.state = state
    return own


def _unknowns(plan: Plan, chains: Chains) -> list[np.ndarray]:
    return [chain.state[plan.posterior.cells] for chain in chains.all]


def _set_unknowns(plan: Plan, chains: Chains, values: list[np.ndarray]) -> None:
    for chain, own in zip(chains.all, values):
        chain.state[plan.posterior.cells] = own


def _judged(plan: Plan, sweep: Sweep) -> np.ndarray:
    """A few cells of each family that is not drawn exactly, since users watch such cells."""
    moved = join([u.cells for u in sweep.updates if u.tuner or (u.sweep and not u.leave)])
    cells = [f.cells[np.isin(f.cells, moved)] for f in plan.posterior.sampled]
    share = max(2, _MOST_JUDGED // max(1, sum(len(own) > 0 for own in cells)))
    continuous = [
        own[:: len(own) // share + 1]
        for own in cells
        if len(own) < 30 or not plan.memory.integer[own[0]]
    ]
    return join(continuous)[: 4 * _MOST_JUDGED]


def _try(
    plan: Plan, chains: Chains, sweep: Sweep, sweeps: int, judged: np.ndarray, work: float = 0
) -> _Trial:
    """Tune a sweep, then run it frozen. It is repeated so that a step takes about `work`."""
    tuners = [update.tuner for update in sweep.updates if update.tuner]
    watched = join([tuner.watched for tuner in tuners])
    watch, judge = plan.output(sweep, watched), plan.output(sweep, judged)
    plan.linker.link()
    windows = [round(share * sweeps) for share in _WINDOWS]
    length = sweeps - sum(windows)

    def tune(chain: Chain) -> tuple[np.ndarray, float, float, bool]:
        chain.fit_to(plan.memory)
        state, thin = chain.state, 1
        state[sweep.repeats], state[ADAPTING] = 1, 1
        run(state, sweep.enter)
        for tuner in tuners:
            tuner.adapt(state, np.empty((0, len(tuner.watched))), len(windows))
        sound = all(block.has_density(state) for block in sweep.blocks)
        for done, window in enumerate(windows if sound else [], 1):
            before, step = state[WORK], thin * (1 + window * len(watched) // _MOST_RECORDED)
            trace = chain.record(sweep.program, max(window * thin // step, 1), watched, watch, step)
            thin = int(np.clip(work * len(trace) * step / (state[WORK] - before + 1), 1, 100))
            for tuner, own in zip(
                tuners, np.split(trace, np.cumsum([len(t.watched) for t in tuners]), 1)
            ):
                tuner.adapt(state, own, len(windows) - done)
        state[ADAPTING], before = 0, state[WORK]
        trace = chain.record(sweep.program, length * sound, judged, judge, thin)
        sound = sound and all(block.is_precise(state) for block in sweep.blocks)
        return trace, (state[WORK] - before) / max(length, 1), thin, sound

    traces, works, thins, sounds = zip(*chains.each(tune))
    counts = np.zeros(2)
    for block in sweep.blocks:
        counts += sum(
            chain.state[block.sampler.control[[nuts.TRANSITIONS, nuts.DIVERGENCES]]]
            for chain in chains.all
        )
    judgeable = all(sounds) and length >= _SHORTEST_TRIAL
    return _Trial(
        sweep,
        effective=(_effective_share(np.stack(traces)) if judgeable else 1.0)
        / float(np.mean(thins)),
        work=max(float(np.sum(works) / np.sum(thins)), 1.0),
        diverging=counts[1] > max(_DIVERGING * counts[0], 1),
        sound=all(sounds),
    )


def _effective_share(draws: np.ndarray, batches: int = 10) -> float:
    """Effective draws a draw for the worst cell, from batch means of chain × draw × cell."""
    size = draws.shape[1] // batches
    draws = draws[:, : size * batches].reshape(len(draws) * batches * size, -1)
    low, high = np.quantile(draws, [0.02, 0.98], axis=0) if draws.size else (0, 0)
    draws = np.clip(draws, low, high)[:, np.asarray(high > low) & np.ones(draws.shape[1], bool)]
    means = draws.reshape(len(draws) // size, size, -1).mean(axis=1)
    with np.errstate(all="ignore"):
        # Once batch means vary as much as draws do, the plain ratio stops falling.
        ratio = np.nan_to_num(means.var(axis=0) / draws.var(axis=0)).max(initial=1 / size)
    return float(max(1 - ratio, 0.02) / (size * ratio))


def _measure_inner_chains(chains: Chains, sweep: Sweep) -> None:
    """Below a cut, run long enough to forget the last draw, which had other values above it."""
    for inner in sweep.inner:
        cells = inner.cells[:: len(inner.cells) // _MOST_JUDGED + 1]

        def measure(
            chain: Chain,
            program: np.ndarray = inner.program,
            cells: np.ndarray = cells,
            cell: int = inner.length,
        ) -> None:
            share = _effective_share(chain.record(program, 1000, cells)[None], 20)
            chain.state[cell] = min(round(8 / share), _MOST_INNER_SWEEPS)

        chains.each(measure)
