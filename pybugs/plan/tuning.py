"""Warm-up of a continuous block: its centring, metric, step size and mixture of samplers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from pybugs.kernels.program import cost_of
from pybugs.kernels.state import gradient_of
from pybugs.native import MIRROR, run
from pybugs.samplers import adaptation, block, independence, nuts
from pybugs.samplers.sweeps import replay

_MOST_DRAWS = 400  # of a window that are looked at
_MOST_DRAWS_FOR_CENTRING = 160
_NUTS_WORK_SHARE = 0.12  # kept beside independence proposals, which alone can stick in a tail
_MOST_PROPOSALS = 6


@dataclass(frozen=True, eq=False)
class BlockTuner:
    """Arrays are cells, except for the programs."""

    watched: np.ndarray  # the block's unknowns, and those outside it on which it depends
    q: np.ndarray
    control: np.ndarray
    metric: np.ndarray
    shape: np.ndarray  # of the independence proposal; empty if there is none
    information: np.ndarray
    pull: np.ndarray
    probed: np.ndarray  # each effect, its prior's mean and that precision: 3 × effects
    checks: np.ndarray  # exceed 1 where summing out has lost too many digits
    probe: np.ndarray  # program: fills `probed`
    locate: np.ndarray  # program: finds q from the unknowns
    locate_gradient: np.ndarray  # program: the same, and the gradient there
    value: np.ndarray
    gradient: np.ndarray
    publish: np.ndarray  # program: finds the unknowns from q

    def adapt(self, state: np.ndarray, trace: np.ndarray, windows_left: int) -> None:
        control = state[self.control[0] :][: block.CONTROLS]
        settled = nuts.MEAN_LOG_STEP if control[nuts.SINCE_RESTART] >= 8 else nuts.STEP_CENTRE
        control[nuts.STEP] = math.exp(control[settled])
        with np.errstate(all="ignore"):
            if not len(trace):
                self._begin(state, control)
            elif windows_left:
                self._learn(state, control, trace, windows_left)
        control[nuts.STEP_CENTRE] = math.log(control[nuts.STEP])
        control[[nuts.SINCE_RESTART, nuts.MEAN_SHORTFALL]] = 0
        control[nuts.DEPTH] = nuts.MAX_DEPTH - min(max(windows_left - 2, 0), 4)
        control[nuts.DENSITY] = run(state, self.gradient)
        control[[independence.WEIGHT, independence.FRESH]] = math.nan, 0
        control[[nuts.TRANSITIONS, nuts.DIVERGENCES, independence.TRIED, independence.ACCEPTED]] = 0

    @property
    def cost(self) -> int:
        """Of a leapfrog step."""
        return cost_of(self.gradient) + 300 + 16 * len(self.q)

    def has_density(self, state: np.ndarray) -> bool:
        return math.isfinite(run(state, self.gradient))

    def is_precise(self, state: np.ndarray) -> bool:
        return self.has_density(state) and bool((state[self.checks] < 1).all())

    def _begin(self, state: np.ndarray, control: np.ndarray) -> None:
        def function(q: np.ndarray) -> tuple[float, np.ndarray]:
            state[self.q] = q
            return run(state, self.gradient), gradient_of(state)[self.q]

        size = len(self.q)
        control[:], state[self.metric[:size]] = 0, 1e-3  # differences take their steps from it
        state[self.q], state[self.metric[:size]] = adaptation.climb(function, state[self.q])
        run(state, self.publish)
        control[[nuts.STEP, nuts.TARGET, block.NUTS_SHARE]] = 0.5 * size**-0.25, 0.8, 1

    def _replay(
        self, state: np.ndarray, program: np.ndarray, trace: np.ndarray, cells: np.ndarray
    ) -> np.ndarray:
        found = np.empty((len(trace), len(cells)))
        given = np.ascontiguousarray(trace)
        replay(
            state,
            program,
            len(given),
            self.watched,
            len(self.watched),
            given,
            cells,
            len(cells),
            found,
        )
        return found[np.isfinite(found).all(axis=1)]

    def _learn(
        self, state: np.ndarray, control: np.ndarray, trace: np.ndarray, windows_left: int
    ) -> None:
        size, here, position = len(self.q), trace[-1:], state[self.q]
        trace = trace[len(trace) // 5 :]
        if len(self.information):
            some = trace[:: -(-len(trace) // _MOST_DRAWS_FOR_CENTRING)]
            probed = self._replay(state, self.probe, some, self.probed.ravel())
            if len(probed) > 4:
                fitted = adaptation.fit_information(*np.split(probed, 3, axis=1))
                state[self.information], state[self.pull] = fitted
        both = np.concatenate([self.q, self.q + state.view(np.int64)[MIRROR]])
        some = trace[:: -(-len(trace) // _MOST_DRAWS)]
        draws, gradients = np.split(
            self._replay(state, self.locate_gradient, some, both), 2, axis=1
        )
        self._replay(state, self.locate, here, self.q)
        if not len(self.information) or not math.isfinite(run(state, self.gradient)):
            state[self.q] = position
        if len(draws) < 5 or not (draws != draws[0]).any():
            return
        most = len(self.metric) // size - 2
        scales, values, directions = adaptation.fit_metric(
            draws, gradients, state[self.metric[:size]], most
        )
        fitted = np.concatenate([scales, values, np.zeros(size - len(values)), directions.ravel()])
        state[self.metric[: len(fitted)]], control[nuts.RANK] = fitted, len(values)
        if windows_left > 3:
            control[nuts.STEP] = max(control[nuts.STEP], 0.3 * size**-0.25)
        elif control[nuts.DIVERGENCES] > 0.03 * control[nuts.TRANSITIONS] > 2:
            control[nuts.TARGET] = 0.5 + 0.5 * control[nuts.TARGET]
        if len(self.shape) and len(draws) > 2 * size + 10:
            self._mix(state, control, draws, gradients)

    def _mix(
        self, state: np.ndarray, control: np.ndarray, draws: np.ndarray, gradients: np.ndarray
    ) -> None:
        """Try a proposal for a window; then rely on it as far as its acceptance rate deserves."""
        centre, lower, control[independence.FREEDOM] = adaptation.fit_proposal(draws, gradients)
        state[self.shape] = np.concatenate([centre, lower.ravel()])
        control[[independence.PROPOSALS, block.NUTS_SHARE]] = 1, 1
        if not control[independence.TRIED]:
            return
        size, rate = len(centre), control[independence.ACCEPTED] / control[independence.TRIED]
        proposal_cost = cost_of(self.value) + 250 + 30 * size
        leaves = 2 + min(2.5 / control[nuts.STEP], 100)
        nuts_cost = leaves * self.cost
        # Rejections come in runs, so a low rate is worse than it looks.
        if rate < 0.2 or 0.7 * nuts_cost * rate**1.5 / (2 - rate) < 0.8 * proposal_cost:
            control[independence.PROPOSALS] = rate > 0.05
            return
        proposals = min(max(round(0.7 / rate), 1), _MOST_PROPOSALS)
        share = _NUTS_WORK_SHARE / rate * proposals * proposal_cost / nuts_cost
        control[[independence.PROPOSALS, block.NUTS_SHARE]] = proposals, min(share, 1)
