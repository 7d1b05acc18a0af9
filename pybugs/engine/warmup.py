"""Warm-up: which strategy the chains use. Everything freezes before the first draw.

Where the default mixes badly or diverges, others are tried and judged by effective draws for
counted work, so that a seed fixes the choice.
"""

from functools import partial

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chain, Chains
from pybugs.engine.trial import Trial, effective_share, try_sweep
from pybugs.native import run
from pybugs.plan.plan import INTERLEAVED, JOINT, PLAIN, InnerChain, Plan, Sweep

_MOST_JUDGED = 48  # cells
_HEALTHY = 0.1  # effective draws a sweep, below which a rival is tried
# Leapfrog steps for an effective draw, over the fourth root of the dimension, beyond which joint
# centring is tried; and the gain for which it is kept, since its work is undercounted.
_MOST_LEAPFROGS, _JOINT_GAIN = 22, 1.5
_HOPED_FOR = 0.15  # effective draws a sweep that NUTS might have reached where it was given up
_MOST_REPEATS, _MOST_REPEATED_WORK = 25, 3e6
_FORGETTING = 8  # autocorrelation times that an inner chain runs
_MOST_INNER_SWEEPS = 2000


def warm_up(plan: Plan, chains: Chains, sampler: str, sweeps: int) -> Sweep:
    """Choose and tune a sweep for chains whose unknowns have their starting values."""
    contest = _Contest(plan, chains, plan.sweep(sampler), sweeps)
    best = contest.run(sampler, patient=_has_selection(plan.sweep(sampler)))
    if best.strayed:  # the effort may have gone into finding the mode
        contest.start_from(best)
        best = contest.run(sampler, patient=False)
    if _labours(best):
        best = contest.against_joint_centring(best)
    if not best.finished:
        contest.start_from(best)
        gibbs = contest.run("gibbs", best.work / 4)
        best = gibbs if gibbs.efficiency > _HOPED_FOR / best.work else contest.run(sampler)
    if not best.sound and best.sweep.checks:
        best = contest.run(sampler + PLAIN)
    if _deserves_a_rival(best):
        best = contest.against_gibbs(best)
    # Where sweeps are cheap and mix slowly, a draw is several of them.
    repeats = min(_HEALTHY / best.effective, _MOST_REPEATS, _MOST_REPEATED_WORK / best.work)
    for inner in best.sweep.inner:
        chains.each(partial(_measure_inner_chain, inner))
    for chain in chains.all:
        chain.state[best.sweep.repeats] = 1 if sampler == "gibbs" else max(1, round(repeats))
        chain.state[best.sweep.divergence_cells] = 0
    return best.sweep


def _has_selection(sweep: Sweep) -> bool:
    """Single flips can look well mixed in a short trial while they are stuck."""
    return sum(update.tuner is not None for update in sweep.updates) > len(sweep.blocks)


def _labours(trial: Trial) -> bool:
    if not (trial.sweep.blocks and trial.sound) or _has_selection(trial.sweep):
        return False
    most = _MOST_LEAPFROGS * sum(len(block.sampler.q) for block in trial.sweep.blocks) ** 0.25
    return trial.diverging or trial.efficiency * trial.sweep.leapfrog_cost * most < 1


def _deserves_a_rival(trial: Trial) -> bool:
    slow = trial.effective < _HEALTHY
    faulty = trial.diverging or not trial.sound
    return bool(trial.sweep.blocks) and (faulty or (slow and not _has_selection(trial.sweep)))


class _Contest:
    def __init__(self, plan: Plan, chains: Chains, first: Sweep, sweeps: int) -> None:
        self.plan, self.chains, self.sweeps = plan, chains, sweeps
        self.cells, self.judged = plan.posterior.cells, _judged(plan, first)
        self.starts = [chain.state[self.cells] for chain in chains.all]

    def run(self, strategy: str, work: float = 0, patient: bool = True) -> Trial:
        for chain, start in zip(self.chains.all, self.starts):
            chain.state[self.cells] = start
        sweep = self.plan.sweep(strategy)
        return try_sweep(self.plan, self.chains, sweep, self.sweeps, self.judged, work, patient)

    def start_from(self, trial: Trial) -> None:
        """Later trials begin where this one ended, since it may have found a better mode."""
        output = self.plan.output(trial.sweep, self.cells)
        self.plan.linker.link()
        self.chains.each(lambda chain: run(chain.state, output))
        self.starts = [chain.state[self.cells] for chain in self.chains.all]

    def against_joint_centring(self, own: Trial) -> Trial:
        strategy = own.sweep.strategy + JOINT
        if not any(one.joint for b in self.plan.sweep(strategy).blocks for one in b.learners):
            return own
        self.start_from(own)
        tuned = [chain.state.copy() for chain in self.chains.all]
        joint = self.run(strategy, patient=False)
        needed = _JOINT_GAIN * own.efficiency if own.finished else _HOPED_FOR / own.work
        if own.diverging and not joint.diverging:
            needed /= 2  # the repair would cost about that much
        if joint.sound and joint.efficiency > needed:
            return joint
        return self._back_to(own, tuned)

    def _back_to(self, trial: Trial, states: list[np.ndarray]) -> Trial:
        for chain, state in zip(self.chains.all, states):
            chain.state = state
            chain.fit_to(self.plan.memory)
        return trial

    def against_gibbs(self, own: Trial) -> Trial:
        if not own.sound:
            return self.run("gibbs")
        self.start_from(own)
        tuned = [chain.state.copy() for chain in self.chains.all]
        if not _has_selection(own.sweep):
            gibbs = self.run("gibbs", own.work)
            if gibbs.efficiency > 2 * own.efficiency:
                return gibbs
        if own.diverging and (both := self.run(own.sweep.strategy + INTERLEAVED)).sound:
            return both
        return self._back_to(own, tuned)


def _judged(plan: Plan, sweep: Sweep) -> np.ndarray:
    """A few cells of each family that is not drawn exactly, but not long runs of labels."""
    moved = join([u.cells for u in sweep.updates if u.tuner or (u.sweep and not u.leave)])
    by_family = [f.cells[np.isin(f.cells, moved)] for f in plan.posterior.sampled]
    kept = [c for c in by_family if len(c) and (len(c) < 30 or not plan.memory.integer[c[0]])]
    share = max(2, _MOST_JUDGED // max(1, len(kept)))
    return join([cells[:: len(cells) // share + 1] for cells in kept])[: 4 * _MOST_JUDGED]


def _measure_inner_chain(inner: InnerChain, chain: Chain) -> None:
    """Below a cut, run long enough to forget the last draw, which had other values above it."""
    cells = inner.cells[:: len(inner.cells) // _MOST_JUDGED + 1]
    share = effective_share(chain.record(inner.program, 1000, cells)[None], batches=20)
    chain.state[inner.length] = min(round(_FORGETTING / share), _MOST_INNER_SWEEPS)
