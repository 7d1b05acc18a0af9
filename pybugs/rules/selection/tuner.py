"""Warm-up for selection: the surrogate, the interactions, and how many moves of each kind."""

import itertools

import numpy as np

from pybugs.native import run
from pybugs.rules.rule import Tuner
from pybugs.rules.selection.routines import layout
from pybugs.rules.selection.routines.jumps import peak
from pybugs.rules.selection.routines.search import pair_gains
from pybugs.rules.selection.sampler import SelectionSampler

# Shares of cluster, partner and swap moves; single flips make up the rest.
_MIXES = {"clusters": (0.6, 0.15, 0.1), "paper": (1.0, 0.0, 0.0), "flips": (0.0, 0.0, 0.0)}
_MOVES_PER_INDICATOR = 3  # in a sweep, shared among its blocks
_WEAKEST_BOND = 0.1  # an interaction in the log odds of two indicators
_FEWEST_SWEEPS = 10  # to average over; a shorter window is added to the next
_MOST_BLOCKS = 12  # in a sweep, however seldom one is accepted
_JUMP_SHARE = 0.7  # of the work of the blocks, at most
_VANISHING = 1e-8  # of a prior's precision: enough for the likelihood to have a maximum


class SelectionTuner(Tuner):
    """Nothing here changes an unknown, and any fixed choice of its leaves the posterior exact."""

    def __init__(self, samplers: list[SelectionSampler], moves: str) -> None:
        self.watched = np.zeros(0, np.int64)
        self._lessons = [_Lessons(sampler, moves) for sampler in samplers]

    def adapt(self, state: np.ndarray, trace: np.ndarray, windows_left: int) -> None:
        for lessons in self._lessons:
            lessons.draw(state, first=len(trace) == 0, last=windows_left == 0)


class _Lessons:
    """What one regression's sampler learns from the sums that it keeps during a window."""

    def __init__(self, sampler: SelectionSampler, moves: str) -> None:
        self.sampler, self.moves, self.places = sampler, moves, sampler.places
        self.indicators = sampler.structure.indicators.cells
        self.lows = sampler.memory.low[self.indicators]
        self.full = sampler.structure.variants.including_values()

    def draw(self, state: np.ndarray, first: bool, last: bool) -> None:
        tally = state[self.places[layout.TALLY]]
        if not first and tally[layout.SWEEPS] < _FEWEST_SWEEPS:
            return
        model = state[self.indicators]
        state[self.indicators] = self.full
        if first:
            self._start_surrogate(state)
        self._freeze_surrogate(state)
        if self.moves == "clusters":
            self._set_bonds(state, self._evidence_interactions(state))
        elif self.moves == "paper" and (first or last):
            self._set_bonds(state, self._likelihood_interactions(state))
        state[self.indicators] = model
        self._set_effort(state, np.zeros_like(tally) if first else tally)

    def _forget(self, state: np.ndarray) -> None:
        sampler = self.sampler
        for cells in (sampler.target_sums, sampler.weight_sums, self.places[layout.TALLY]):
            state[cells] = 0

    def _peak(self, state: np.ndarray) -> float:
        sampler = self.sampler
        return float(peak(state, sampler.table, sampler.structure.design, sampler.derivatives))

    def _start_surrogate(self, state: np.ndarray) -> None:
        """Observe the full model's mode, as if it were a window of one sweep."""
        self._forget(state)
        run(state, self.sampler.prepare)
        if not self.sampler.exact:
            self._peak(state)
        run(state, self.sampler.learn)

    def _freeze_surrogate(self, state: np.ndarray) -> None:
        """Take the window's means. The next sweep replaces those of quadratic rows."""
        sampler, places = self.sampler, self.places
        sweeps = state[places[layout.TALLY][layout.SWEEPS]]
        weights, targets = state[sampler.weight_sums] / sweeps, state[sampler.target_sums] / sweeps
        usable = np.isfinite(weights + targets).all()
        if usable:
            state[places[layout.WEIGHTS]], state[sampler.targets] = weights, targets
        run(state, sampler.prepare)
        if usable and sampler.exact:
            state[places[layout.WEIGHTS]], state[places[layout.PULLS]] = weights, targets
        self._forget(state)

    def _interactions(self, gains: np.ndarray) -> np.ndarray:
        """Half the second differences, from what flips of the full model gain."""
        single, signs = np.diag(gains), 2 * (self.full - self.lows) - 1
        with np.errstate(invalid="ignore"):
            found = 0.5 * (gains - single - single[:, None]) * signs * signs[:, None]
        found = np.tril(np.where(np.isfinite(found), found, 0), -1)
        return found + found.T

    def _evidence_interactions(self, state: np.ndarray) -> np.ndarray:
        gains = np.zeros((len(self.indicators),) * 2)
        pair_gains(state, self.sampler.table, self.sampler.structure.design, gains)
        # An indicator that its prior holds fixed would hold every cluster that it joined.
        free = np.isfinite(state[self.places[layout.LOG_PRIORS]]).reshape(-1, 2).all(axis=1)
        found = self._interactions(gains) * free * free[:, None]
        largest = np.maximum(np.abs(found).max(axis=1), 1)
        return found / np.maximum(largest, largest[:, None])

    def _likelihood_interactions(self, state: np.ndarray) -> np.ndarray:
        """From BIC, whose penalty cancels. A prior that an indicator merely narrows has to stay."""
        variants, count = self.sampler.structure.variants, len(self.indicators)
        gated = np.isin(variants.column, variants.column[variants.inert])[variants.slot_of]
        priors = np.concatenate(
            [self.places[e][gated] for e in (layout.PRECISIONS, layout.LINEARS)]
        )
        saved = state[priors]
        state[priors] *= _VANISHING
        gains, whole = np.zeros((count, count)), self._peak(state)
        for pair in itertools.combinations_with_replacement(range(count), 2):
            state[self.indicators[list(pair)]] = (2 * self.lows + 1 - self.full)[list(pair)]
            gains[pair] = gains[pair[::-1]] = self._peak(state) - whole
            state[self.indicators] = self.full
        state[priors] = saved
        found = self._interactions(gains)
        return found / max(np.abs(found).max(), 1)

    def _set_bonds(self, state: np.ndarray, interactions: np.ndarray) -> None:
        """Keep the pairs that are among the strongest of both their indicators."""
        places, strength = self.places, np.abs(interactions)
        ranks = np.argsort(np.argsort(-strength, axis=1, kind="stable"), axis=1)
        kept = (np.maximum(ranks, ranks.T) < layout.MOST_BONDS) & (strength >= _WEAKEST_BOND)
        i, j = np.nonzero(kept)
        bonds = i * layout.MOST_BONDS + (kept.cumsum(axis=1) - 1)[kept]
        state[places[layout.DEGREES]] = kept.sum(axis=1)
        state[places[layout.NEIGHBOURS][bonds]] = j
        state[places[layout.INTERACTIONS][bonds]] = interactions[kept]
        state[places[layout.BOND_CHANCES][bonds]] = -np.expm1(-strength[kept])

    def _set_effort(self, state: np.ndarray, tally: np.ndarray) -> None:
        count, places = len(self.indicators), self.places
        tightness = state[places[layout.TIGHTNESS][0]]
        # The share of a fresh draw that one block is worth.
        progress = (tally[layout.BLOCKS_ACCEPTED] + 1) / (tally[layout.BLOCKS_TRIED] + 1)
        progress /= tightness
        blocks = round(1 / max(progress, 1 / _MOST_BLOCKS))
        moves = count * max(_MOVES_PER_INDICATOR / blocks, 1)
        # Jumps free the chain from models that the surrogate undervalues, but cost far more.
        affordable = 0.1
        if tally[layout.JUMPS_TRIED] and tally[layout.BLOCKS_TRIED]:
            block_work = tally[layout.BLOCK_WORK] / tally[layout.BLOCKS_TRIED]
            affordable = blocks * block_work * tally[layout.JUMPS_TRIED] / tally[layout.JUMP_WORK]
        share = _JUMP_SHARE * (1 - progress) ** 2
        jumps = min(share * affordable, count) if tally.any() else 1
        if self.moves != "clusters" and not self.sampler.exact:
            blocks, jumps = 0, count
        state[places[layout.MIX]] = np.cumsum(_MIXES[self.moves])
        for entry, value in ((layout.MOVES, moves), (layout.BLOCKS, blocks), (layout.JUMPS, jumps)):
            state[places[entry]] = value
