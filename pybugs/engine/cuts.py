"""Measuring how long the chains below cuts must run, and whether they must jump between modes.

Both are measured after real draws from above, since those are what the chains must follow.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pybugs import thresholds
from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chain, Chains
from pybugs.engine.trial import effective_share
from pybugs.native import run
from pybugs.plan.cuts import FAILURES, GAPS, JUMPS, LENGTH, MOST_GAPS, InnerChain, Tunable
from pybugs.plan.plan import Sweep

_DRAWS_ABOVE = 32  # of all chains together
_LENGTHS = (100, 400, 1600)  # of the inner run after each, until it is long enough to judge
_LAGGING = 3.0  # a mean square of standard scores; 1 is expected, give or take a quarter
_APART = 2.0  # the distance between two modes, over the sum of their sds
_NEGLIGIBLE = 12.0  # how much lower the log density of a mode is that can be ignored
_MOST_JUMPS = 500  # calls for a draw


def measure_inner_chains(sweep: Sweep, chains: Chains) -> None:
    for inner in sweep.inner:
        for chain in chains.all:
            chain.state[inner.control[FAILURES]] = 0
        if inner.tunable:
            _Measurement(sweep, inner, inner.tunable, chains).tune()


def unfollowed_cells(sweep: Sweep, chains: Chains) -> np.ndarray:
    """The unknowns of the stages that, for some draw above, had no draw from their conditional."""
    failed = (i for i in sweep.inner if any(c.state[i.control[FAILURES]] for c in chains.all))
    return join([inner.cells for inner in failed])


class _Measurement:
    def __init__(self, sweep: Sweep, inner: InnerChain, own: Tunable, chains: Chains) -> None:
        self.sweep, self.inner, self.own, self.chains = sweep, inner, own, chains
        self.each = -(-_DRAWS_ABOVE // len(chains.all))

    def _set(self, cells: np.ndarray, values: np.ndarray | float) -> None:
        for chain in self.chains.all:
            chain.state[cells] = values

    def tune(self) -> None:
        control = self.inner.control
        self._set(control[LENGTH], 0)
        for length in _LENGTHS:
            needed = _forgetting(np.concatenate(self.chains.each(partial(self._follow, length))))
            if needed < length:
                break
        self._set(control[LENGTH], min(needed, thresholds.MOST_INNER_SWEEPS))
        length, jumps = int(np.clip(4 * needed, 40, length)), 0.0
        gaps = np.concatenate(self.chains.each(partial(self._gaps, length)))[:MOST_GAPS]
        if len(gaps):
            self._set(self.own.gaps[: len(gaps)], gaps)
            self._set(control[GAPS], len(gaps))
            waits = np.concatenate(self.chains.each(partial(self._waits, length)))
            jumps = thresholds.FORGETTING * (waits.mean() if len(waits) else _MOST_JUMPS / 10)
            self._set(control[JUMPS], min(round(jumps), _MOST_JUMPS))
        unwatched = len(gaps) > 0 and len(self.inner.cells) >= 2 * self.own.gaps.shape[1]
        short = needed > 2 * thresholds.MOST_INNER_SWEEPS or jumps > 2 * _MOST_JUMPS
        self._set(control[FAILURES], short or unwatched)

    def _run(self, chain: Chain, length: int) -> np.ndarray:
        return chain.record(self.own.sweep, length, self.own.recorded)

    def _draw_above(self, chain: Chain) -> bool:
        """Says whether the inner chain has a possible state."""
        chain.state[self.inner.control[FAILURES]] = 0
        chain.record(self.sweep.program, 1, join([]))
        return not chain.state[self.inner.control[FAILURES]]

    def _follow(self, length: int, chain: Chain) -> np.ndarray:
        runs = [self._run(chain, length) for _ in range(self.each) if self._draw_above(chain)]
        return np.reshape(runs, (len(runs), length, len(self.own.recorded)))

    def _other_mode(self, chain: Chain, length: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Where the cells are after a draw above, and where a fresh start leads, if elsewhere."""
        if not self._draw_above(chain):
            return None
        here, kept = self._run(chain, length // 2), chain.state.copy()
        run(chain.state, self.own.scatter)
        there = self._run(chain, length)[length // 2 :]
        chain.state[:] = kept
        with np.errstate(all="ignore"):
            apart = abs(there.mean(0) - here.mean(0)) > _APART * (there.std(0) + here.std(0))
            if not (apart[:-1].any() and there[:, -1].mean() > here[:, -1].mean() - _NEGLIGIBLE):
                return None
        middle, other = (np.quantile(own, 0.5, 0, method="lower") for own in (here, there))
        return middle[:-1], np.where(apart, other, middle)[:-1]

    def _modes(self, length: int, chain: Chain) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return filter(None, (self._other_mode(chain, length) for _ in range(self.each)))

    def _gaps(self, length: int, chain: Chain) -> np.ndarray:
        gaps = [there - here for here, there in self._modes(length, chain)]
        return np.reshape(gaps, (len(gaps), self.own.gaps.shape[1]))

    def _waits(self, length: int, chain: Chain) -> np.ndarray:
        """The calls of the jumps until each cell has crossed, one way or the other."""
        cells, waits = self.own.recorded[:-1], []
        for here, there in self._modes(length, chain):
            kept, crossed = chain.state.copy(), np.zeros((_MOST_JUMPS, len(cells)), bool)
            for start, goal in ((here, there), (there, here)):
                chain.state[cells] = kept[cells] + start - here
                trace = chain.record(self.own.jump, _MOST_JUMPS, cells)
                crossed |= abs(trace - goal) < abs(trace - start)
            chain.state[:] = kept
            waits.append((np.cumsum(crossed[:, here != there], 0) == 0).sum(0).max(initial=0) + 1)
        return np.array(waits)


def _forgetting(runs: np.ndarray) -> int:
    """The sweeps that it takes to arrive and then to forget, from runs × sweeps × cells."""
    if not len(runs):
        return 1
    runs = runs[:, :, :: runs.shape[2] // thresholds.MOST_JUDGED + 1]
    half = runs.shape[1] // 2
    with np.errstate(all="ignore"):
        scores = (runs - runs[:, half:].mean(1, keepdims=True)) / runs[:, half:].std(1)[:, None]
    scores = np.nan_to_num(scores).clip(-3, 3)
    lagging = np.flatnonzero(((scores[:, :half] ** 2).mean(0) > _LAGGING).any(1))
    share = min(effective_share(scores[:, half:], batches=5), 1)
    return round(thresholds.FORGETTING / share) + 2 * int(lagging.max(initial=-1) + 1)
