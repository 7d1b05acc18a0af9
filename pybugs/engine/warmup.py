"""Warm-up: which strategy the chains use. Everything freezes before the first draw.

Where the first one meets trouble, its fallbacks are tried and judged by effective draws for
counted work, so that a seed fixes the choice.
"""

from collections.abc import Sequence

import numpy as np

from pybugs import thresholds
from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chains
from pybugs.engine.cuts import measure_inner_chains
from pybugs.engine.exploration import Exploration
from pybugs.engine.findings import Findings
from pybugs.engine.trial import Trial, Tuning, unknowns_of
from pybugs.plan.plan import Plan, Sweep
from pybugs.plan.strategy import Fallback, Policy, Strategy
from pybugs.rules.rule import Trouble


def warm_up(plan: Plan, chains: Chains, policy: Policy, sweeps: int) -> tuple[Sweep, Findings]:
    """Choose and tune a sweep for chains whose unknowns have their starting values."""
    contest = _Contest(plan, chains, policy, sweeps)
    best = contest.improved(contest.first_trial())
    if not best.finished:
        contest.go_on_from(best)
        best = contest.improved(contest.trial(best.sweep.strategy, patient=True))
    contest.adopt(best.states)
    measure_inner_chains(best.sweep, chains)
    # Where sweeps are cheap and mix slowly, a draw is several of them.
    affordable = min(thresholds.MOST_REPEATS, thresholds.MOST_REPEATED_WORK / best.work)
    repeats = round(min(thresholds.HEALTHY / best.effective, affordable)) if policy.repeats else 1
    for chain in chains.all:
        chain.state[best.sweep.repeats] = max(1, repeats)
        chain.state[best.sweep.divergence_cells] = 0
    return best.sweep, contest.findings


class _Contest:
    def __init__(self, plan: Plan, chains: Chains, policy: Policy, sweeps: int) -> None:
        self.plan, self.chains, self.policy, self.sweeps = plan, chains, policy, sweeps
        self.cells, self.judged = plan.posterior.cells, _judged(plan, plan.sweep(policy.strategy))
        self.starts = [chain.state[self.cells] for chain in chains.all]
        self.findings, self.fallbacks = Findings(), policy.fallbacks
        self._rivals: dict[Strategy, Trial] = {}

    def first_trial(self) -> Trial:
        """Of the policy's own strategy, with a search for modes after its early windows."""
        strategy, search, given = self.policy.strategy, self.policy.search, self.starts
        if not search or self.sweeps < thresholds.FEWEST_TO_SEARCH:
            return self.trial(strategy, patient=False)
        kept = strategy
        for _ in range(thresholds.MOST_SEARCHES):
            searching = self.plan.sweep(strategy.then_instead(search))
            if not searching.explorer:
                reasons = (update.why for update in self.plan.search_updates(self.policy))
                self.findings = Findings(f"None: {next(reasons, 'nothing is sampled')}")
                break
            tuning = self._tuning(strategy, kept=searching.explorer.watched)
            if not tuning.start():  # the search needs a density that it can trust
                best = self.improved(tuning.finish(patient=False))
                self.go_on_from(best)
                self._rivals.clear()
                kept = strategy = best.sweep.strategy
                continue
            survey, self.findings = Exploration(self.plan, searching, tuning).survey(given)
            kept = searching.strategy if survey.moves else strategy
            if not survey.stranded:
                if survey.spare:
                    self.fallbacks = (_pass_as_fallback(searching.strategy), *self.fallbacks)
                tuning.sweep = self.plan.sweep(kept)  # it has the same tuners
                return tuning.finish(patient=False)
            self._note_places(searching)
        return self.trial(kept, patient=False)

    def trial(self, strategy: Strategy, patient: bool, work: float = 0) -> Trial:
        """A sweep without tuners is repeated until each step of its trial has done that `work`."""
        tuning = self._tuning(strategy, 0 if self.plan.sweep(strategy).tuners else work)
        tuning.start()
        return tuning.finish(patient)

    def _tuning(
        self, strategy: Strategy, work: float = 0, kept: np.ndarray | None = None
    ) -> Tuning:
        for chain, start in zip(self.chains.all, self.starts):
            chain.state[self.cells] = start
        sweep = self.plan.sweep(strategy)
        return Tuning(self.plan, self.chains, sweep, self.sweeps, self.judged, work, kept)

    def adopt(self, states: Sequence[np.ndarray]) -> None:
        for chain, state in zip(self.chains.all, states):
            chain.state = state
            chain.fit_to(self.plan.memory)

    def improved(self, best: Trial) -> Trial:
        """The winner among a trial and the fallbacks that answer its troubles."""
        for fallback in self.fallbacks:
            if fallback.answers & best.troubles and (rival := self._rival(best, fallback)):
                margin = fallback.margin if best.finished else 1
                if rival.finished and rival.merit > margin * best.merit:
                    best = rival
        return best

    def _rival(self, own: Trial, fallback: Fallback) -> Trial | None:
        strategy = fallback.change(own.sweep.strategy)
        if self.plan.sweep(strategy).fired == own.sweep.fired:
            return None
        if strategy not in self._rivals:
            self.go_on_from(own)
            work = own.work if own.finished else own.work / 4  # it had yet to be tuned
            self._rivals[strategy] = self.trial(strategy, not fallback.margin, work)
        return self._rivals[strategy]

    def go_on_from(self, trial: Trial) -> None:
        """Later trials begin where this one ended, and leave its states as they are."""
        self.adopt([state.copy() for state in trial.states])
        if trial.sound:
            self._note_places(trial.sweep)

    def _note_places(self, sweep: Sweep) -> None:
        self.starts = unknowns_of(self.plan, sweep, self.chains)


def _pass_as_fallback(searching: Strategy) -> Fallback:
    """The explorer's update, as a remedy for slow mixing."""
    troubles, rules = Trouble.SLOW | Trouble.LABOURING, searching.passes[-1]
    return Fallback("search", troubles, lambda own: own.then(*rules), thresholds.RIVAL_MARGIN)


def _judged(plan: Plan, sweep: Sweep) -> np.ndarray:
    """A few cells of each family that is not drawn exactly, but not long runs of labels."""
    moved = join([u.cells for u in sweep.updates if u.tuner or (u.sweep and not u.leave)])
    by_family = [f.cells[np.isin(f.cells, moved)] for f in plan.posterior.sampled]
    kept = [c for c in by_family if len(c) and (len(c) < 30 or not plan.memory.integer[c[0]])]
    share = max(2, thresholds.MOST_JUDGED // max(1, len(kept)))
    return join([cells[:: len(cells) // share + 1] for cells in kept])[: 4 * thresholds.MOST_JUDGED]
