"""Warm-up of a continuous block: its centring, metric, step size and mixture of samplers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pybugs import thresholds
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import join
from pybugs.kernels.program import Linker, bind, cost_of
from pybugs.kernels.repetition import replay
from pybugs.kernels.state import gradient_of
from pybugs.native import MIRROR, run
from pybugs.posterior.coordinates import Learner, teach
from pybugs.posterior.objective import Objective
from pybugs.rules.climbing import climb
from pybugs.rules.rule import Trouble, Tuner
from pybugs.rules.smooth import adaptation, independence, nuts, proposals, transitions

_MOST_DRAWS = 300  # of a window that are looked at
_MOST_DRAWS_FOR_CENTRING = 120
_TRIAL_PROPOSALS = 100  # from whose weights the rate of acceptance is estimated
_COUNTERS = [nuts.TRANSITIONS, nuts.DIVERGENCES, nuts.LEAPFROGS]
_ACCEPTANCE, _ACCEPTANCE_IF_SMALL = 0.78, 0.88  # small blocks can afford caution


@dataclass(frozen=True, eq=False)
class BlockSampler:
    """The cells and programs of `transitions.update_block`."""

    q: np.ndarray
    control: np.ndarray
    metric: np.ndarray  # a row of cells for each of its vectors
    shape: np.ndarray  # of the independence proposal; empty if there is none
    scratch: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    step: np.ndarray

    @classmethod
    def of(
        cls, objective: Objective, memory: Memory, linker: Linker, proposes: bool
    ) -> BlockSampler:
        q, size, exact = objective.free, len(objective.free), objective.has_gradient
        value = linker.program(objective.value() if proposes or not exact else objective.gradient())
        gradient = linker.program(objective.gradient()) if proposes and exact else value
        worthwhile = 3 * cost_of(gradient) / size if exact else size
        rank = min(size, np.clip(worthwhile, *thresholds.RANKS), thresholds.LARGEST_METRIC // size)
        padded, rank = adaptation.in_fours(size), adaptation.in_fours(int(rank))
        metric = memory.allocate((3 + rank) * padded, KNOWN, 0.0).reshape(-1, padded)
        if not exact:
            differences = bind(nuts.differences, value=value, q=q, size=size, scales=metric)
            gradient = linker.program([differences])
        parts = {
            "q": q,
            "control": memory.allocate(transitions.CONTROLS, KNOWN, 0.0),
            "metric": metric,
            "shape": memory.allocate(size * (size + 4) + 1 if proposes else 0, KNOWN, 0.0),
            "scratch": memory.allocate(nuts.SCRATCH_VECTORS * padded, KNOWN, 0.0),
            "value": value,
            "gradient": gradient,
        }
        step = linker.program([bind(transitions.update_block, size=size, **parts)])
        return cls(**parts, step=step)

    @property
    def leapfrog_cost(self) -> int:
        values = 2 * len(self.q) + 1 if cost_of(self.gradient) < cost_of(self.value) else 0
        own = nuts.STEP_WORK + 16 * len(self.q)
        return cost_of(self.gradient) + values * cost_of(self.value) + own

    @property
    def proposal_cost(self) -> int:
        own = independence.PROPOSAL_WORK + independence.COORDINATE_WORK * len(self.q)
        return cost_of(self.value) + own


@dataclass(frozen=True, eq=False)
class BlockTuner(Tuner):
    sampler: BlockSampler
    watched: np.ndarray  # the block's unknowns, and those outside it on which it depends
    learners: list[Learner]
    probe: np.ndarray  # a program that fills the cells that they probe
    locate: np.ndarray  # one that finds q from the unknowns
    locate_gradient: np.ndarray  # the same, and the gradient there
    publish: np.ndarray  # one that finds the unknowns from q

    def adapt(self, state: np.ndarray, trace: np.ndarray, windows_left: int) -> None:
        control = state[self.sampler.control[0] :][: transitions.CONTROLS]
        settled = nuts.MEAN_LOG_STEP if control[nuts.SINCE_RESTART] >= 8 else nuts.STEP_CENTRE
        control[nuts.STEP] = math.exp(control[settled])
        with np.errstate(all="ignore"):
            if not len(trace):
                self._begin(state, control)
            elif windows_left:
                self._learn(state, control, trace, windows_left)
        self._restart(state, control)
        control[nuts.DEPTH] = nuts.MAX_DEPTH - min(max(windows_left - 1, 0), 5)

    def is_sound(self, state: np.ndarray) -> bool:
        return math.isfinite(run(state, self.sampler.gradient))

    def is_hopeless(self, state: np.ndarray) -> bool:
        leapfrogs, count = state[self.sampler.control[[nuts.LEAPFROGS, nuts.TRANSITIONS]]]
        return bool(leapfrogs > thresholds.HOPELESS_LEAPFROGS * count)

    def troubles(self, states: Sequence[np.ndarray], effective_draws: float) -> Trouble:
        totals, found = np.sum([state[self.sampler.control] for state in states], 0), Trouble.NONE
        if totals[nuts.DIVERGENCES] > max(thresholds.DIVERGING * totals[nuts.TRANSITIONS], 1):
            found |= Trouble.DIVERGING
        most = thresholds.MOST_LEAPFROGS * len(self.sampler.q) ** 0.25
        if totals[nuts.LEAPFROGS] > most * effective_draws:
            found |= Trouble.LABOURING
            if totals[nuts.DIVERGENCES]:  # together they mark a funnel that is seldom entered
                found |= Trouble.DIVERGING
        if any(map(self.is_hopeless, states)):
            found |= Trouble.SLOW
        return found

    def play_safe(self, state: np.ndarray) -> bool:
        """Make a NUTS transition in every update."""
        share = self.sampler.control[transitions.NUTS_SHARE]
        changed, state[share] = state[share] < 1, 1
        if changed:
            state[self.sampler.control[_COUNTERS]] = 0
        return bool(changed)

    def _restart(self, state: np.ndarray, control: np.ndarray) -> None:
        control[nuts.STEP_CENTRE] = math.log(control[nuts.STEP])
        control[[nuts.SINCE_RESTART, nuts.MEAN_SHORTFALL, *_COUNTERS]] = 0
        control[nuts.DENSITY] = run(state, self.sampler.gradient)
        control[[independence.WEIGHT, independence.FRESH]] = math.nan, 0

    @property
    def _starts_from_curvature(self) -> bool:
        """With learnt centring the first coordinates say little about the final ones."""
        return len(self.sampler.q) <= len(self.sampler.metric) - 3 and not self.learners

    def _begin(self, state: np.ndarray, control: np.ndarray) -> None:
        q, scales = self.sampler.q, self.sampler.metric[0]

        def function(position: np.ndarray) -> tuple[float, np.ndarray]:
            state[q] = position
            return run(state, self.sampler.gradient), gradient_of(state)[q]

        if any(one.joint for one in self.learners):
            self._centre(state, state[self.watched][None])
        run(state, self.locate)
        control[:], state[scales] = 0, 1e-3  # differences take their steps from the scales
        # About as high as draws would be is high enough.
        guessed, top = climb(state, self.sampler.gradient, q, 1 + 0.05 * len(q))[1], state[q]
        state[scales[: len(q)]] = guessed
        if self._starts_from_curvature and (
            metric := adaptation.curvature_metric(function, top, guessed)
        ):
            self._set_metric(state, control, *metric)
        state[q] = top
        run(state, self.publish)
        control[[nuts.STEP, transitions.NUTS_SHARE]] = 0.5 * len(q) ** -0.25, 1
        is_small = len(q) <= thresholds.SMALL_BLOCK
        control[nuts.TARGET] = _ACCEPTANCE_IF_SMALL if is_small else _ACCEPTANCE

    def _centre(self, state: np.ndarray, trace: np.ndarray) -> None:
        if self.learners:
            probed = join([one.probed for one in self.learners])
            teach(self.learners, state, _replayed(state, self.probe, self.watched, trace, probed))

    def _learn(
        self, state: np.ndarray, control: np.ndarray, trace: np.ndarray, windows_left: int
    ) -> None:
        q, size, position = self.sampler.q, len(self.sampler.q), state[self.sampler.q]
        trace = trace[len(trace) // 5 :]
        self._centre(state, _thinned(trace, _MOST_DRAWS_FOR_CENTRING))
        both = join([q, q + state.view(np.int64)[MIRROR]])
        seen = _replayed(
            state, self.locate_gradient, self.watched, _thinned(trace, _MOST_DRAWS), both
        )
        _replayed(state, self.locate, self.watched, trace[-1:], q)
        if not self.learners or not self.is_sound(state):
            state[q] = position
        if len(seen) < 5 or not (seen[:, :size] != seen[0, :size]).any():
            return
        # A few draws know less than the curvature did, unless the step size says that it misled.
        if (
            len(seen) > 2 * size
            or not self._starts_from_curvature
            or control[nuts.STEP] < thresholds.MISLED_STEP
            or control[nuts.RANK] < size
        ):
            metric, cheap = self.sampler.metric, int(0.5 * self.sampler.leapfrog_cost / size)
            x, g, scales = seen[:, :size], seen[:, size:-1], state[metric[0, :size]]
            with suppress(np.linalg.LinAlgError):  # squares have overflowed, so keep the old one
                learnt = adaptation.fit_metric(x, g, scales, len(metric) - 3, cheap)
                self._set_metric(state, control, *learnt)
        if windows_left > 3:
            control[nuts.STEP] = max(control[nuts.STEP], 0.3 * size**-0.25)
        elif _diverges_often(control):
            control[nuts.TARGET] = 0.5 + 0.5 * control[nuts.TARGET]
        if len(self.sampler.shape) and windows_left <= 3 and len(seen) > 4 * size + 10:
            if windows_left == 1 and control[independence.PROPOSALS]:
                seen = np.concatenate([seen, self._spare_draws(state, control, both)])
            self._set_proposal(state, control, seen[:, :size], seen[:, size:-1], seen[:, -1])

    def _set_metric(
        self, state: np.ndarray, control: np.ndarray, scales: np.ndarray, values: np.ndarray,
        directions: np.ndarray,
    ) -> None:  # fmt: skip
        metric, size = self.sampler.metric, len(scales)
        rank = len(values)
        state[metric[1:]], state[metric[0, :size]] = 0, scales
        state[metric[1, :rank]], state[metric[2, :rank]] = values - 1, values**-0.5 - 1
        state[metric[3 : 3 + rank, :size]], control[nuts.RANK] = directions, rank

    def _spare_draws(self, state: np.ndarray, control: np.ndarray, both: np.ndarray) -> np.ndarray:
        sampler, nothing = self.sampler, join([])
        affordable = thresholds.SPARE_WORK / (5 * sampler.leapfrog_cost)  # five steps a draw
        count = int(min(affordable, thresholds.MOST_SPARE_DRAWS))
        self._restart(state, control)
        draws = _replayed(state, sampler.step, nothing, np.empty((count, 0)), sampler.q)[:, :-1]
        return _replayed(state, sampler.gradient, sampler.q, draws, both)

    def _set_proposal(
        self, state: np.ndarray, control: np.ndarray, draws: np.ndarray, gradients: np.ndarray,
        densities: np.ndarray,
    ) -> None:  # fmt: skip
        sampler, size, half = self.sampler, draws.shape[1], len(draws) // 2
        position, unseen = state[sampler.q], np.ascontiguousarray(draws[half:])
        try:
            # A proposal flatters the draws that it was fitted to, so it is judged on the others.
            state[sampler.shape], freedom = proposals.fit_proposal(draws[:half], gradients[:half])
            final = proposals.fit_proposal(draws, gradients)
        except np.linalg.LinAlgError:  # a coordinate has not moved
            control[[independence.PROPOSALS, transitions.NUTS_SHARE]] = 0, 1
            return
        own, proposed = np.split(found := np.empty(len(unseen) + _TRIAL_PROPOSALS), [len(unseen)])
        q, shape, noise = (state[c[0] :] for c in (sampler.q, sampler.shape, sampler.scratch))
        independence.weigh(
            state,
            sampler.value,
            q,
            size,
            freedom,
            shape,
            noise,
            unseen,
            len(own),
            len(proposed),
            found,
        )
        state[sampler.q], (state[sampler.shape], control[independence.FREEDOM]) = position, final
        nuts_cost = (2 + min(3 / control[nuts.STEP], 100)) * sampler.leapfrog_cost
        control[[independence.PROPOSALS, transitions.NUTS_SHARE]] = proposals.best_mixture(
            unseen, densities[half:] - own, proposed, sampler.proposal_cost, nuts_cost
        )


def _diverges_often(control: np.ndarray) -> bool:
    divergences, count = control[[nuts.DIVERGENCES, nuts.TRANSITIONS]]
    often = divergences > thresholds.DIVERGING_OFTEN * count
    return bool(often and count > thresholds.FEWEST_TRANSITIONS)


def _thinned(trace: np.ndarray, most: int) -> np.ndarray:
    return trace[:: -(-len(trace) // most)]


def _replayed(
    state: np.ndarray,
    program: np.ndarray,
    inputs: np.ndarray,
    given: np.ndarray,
    outputs: np.ndarray,
) -> np.ndarray:
    """The outputs and the result of the program for each row given, where all are finite."""
    found = replay(state, program, inputs, given, outputs).T
    return found[np.isfinite(found).all(axis=1)]
