"""Which unknowns the observations restrict, found by moving them until a node is impossible.

Importance weights only reweigh the draws, so they miss all that an observation has ruled out.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Pairs
from pybugs.criteria.latent import own_latents
from pybugs.criteria.observations import Observations
from pybugs.criteria.sample import Sample

_PROBES = 100, 1000  # the fewest and the most
_PROBED_VALUES = 1_000_000  # probes × nodes, between those
_RULED_OUT = 6.0  # a fall of the log-likelihood; few of 4,000 draws would show such a state
_FEWEST_STATES = 4
_STRIDE = 1.5  # of a move, in differences between two draws


class Restrictions:
    def __init__(self, observations: Observations, sample: Sample) -> None:
        self._observations, self._sample = observations, sample
        self._single = observations.one_by_one()
        self._whole = observations.space.memory.integer[sample.cells]
        self._random = np.random.default_rng([sample.seed, 7])
        # Most likelihoods are known to be positive everywhere.
        terms = observations.likelihood.terms
        self._possible = not all(term.expr.range.finite and term.expr.range.valid for term in terms)

    def _probes(self, nodes: int) -> tuple[np.ndarray, np.ndarray]:
        """Some draws, and the same with each unknown moved within the range of its prior."""
        draws, random = self._sample.draws, self._random
        number = int(np.clip(_PROBED_VALUES // max(nodes, draws.shape[1]), *_PROBES))
        start, one, other = draws[random.integers(len(draws), size=(3, number))]
        step = _STRIDE * (one - other)
        whole = step[:, self._whole].round()
        step[:, self._whole] = whole + (whole == 0) * random.integers(-1, 2, whole.shape)
        (low, high), moved = self._observations.prior_ranges, start + step
        inside = (low < moved) & (moved < high) | self._whole & (low <= moved) & (moved <= high)
        return start, np.where(inside, moved, start)

    def _broken(self, points: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The units that are impossible at some points, or far less likely than at the start."""
        observations, found = self._observations, []
        both = points if start is None else np.vstack([points, start])
        for block in observations.blocks(len(both)):
            values, before = np.hsplit(observations.log_likelihood(block, both), [len(points)])
            if start is not None:
                values[values < before - _RULED_OUT] = -np.inf
            found.append(block[~np.isfinite(values).all(axis=1)])
        return join(found)

    def states(self, nearly: bool) -> np.ndarray:
        """The cells of the discrete variables that observations restrict, directly or in turn.

        `nearly` adds those whose values they all but rule out, as `z[i] * p + 1.0E-6` does.
        """
        observations, cells = self._observations, self._sample.cells
        doubtful = self._local() if nearly else np.zeros(len(cells), bool)
        if not (doubtful.any() or (self._possible and self._whole.any())):
            return join([])
        start, moved = self._probes(len(observations))
        low = observations.prior_ranges[0]
        # A count may be far above its bound, and still be worth summing with its neighbours.
        moved = np.where((self._random.random(moved.shape) < 0.2) & np.isfinite(low), low, moved)
        chosen = np.zeros(len(cells), bool)
        for own in self._variables():
            if doubtful[own].any() and len(self._broken(np.where(own, moved, start), start)):
                chosen |= own
        if not (chosen.any() or len(self._broken(np.where(self._whole, moved, start)))):
            return join([])
        nodes = np.unique(join([term.owner for term in observations.joint.terms]))
        densities, reached = (
            observations.joint.by_owner(nodes),
            np.isin(nodes, observations.members),
        )
        breaks = [
            (own, ~np.isfinite(densities(np.where(own, moved, start))).all(axis=1))
            for own in self._variables()
        ]
        for own, broken in breaks * len(breaks):
            if (broken & reached).any() or chosen[own].any():
                reached, chosen = reached | broken, chosen | own
        return cells[chosen]

    def _variables(self) -> Iterator[np.ndarray]:
        """A mask over the unknowns for each discrete variable."""
        cells = self._sample.cells
        for variable in self._observations.graph.variables.values() if self._whole.any() else ():
            if (own := self._whole & np.isin(cells, variable.cells)).any():
                yield own

    def _local(self) -> np.ndarray:
        """The states of sites or times: an observation reads one of many, which is not its own.

        Indicators of a regression rest on all the data, and own labels have marginal figures.
        """
        cells, local = self._sample.cells, np.zeros(len(self._whole), bool)
        for own in self._variables():
            if own.sum() >= _FEWEST_STATES:
                readers = self._single.likelihood.readers(cells[own])[1]
                local |= own & (0 < len(readers) == len(np.unique(readers)))
        return local & (own_latents(self._single)[1][cells] < 0) if local.any() else local

    def widened(self, summed: np.ndarray) -> Pairs:
        """Units, and for each a cell that it alone keeps from values near the draws."""
        observations, cells = self._observations, self._sample.cells
        free = ~np.isin(cells, summed) & observations.likelihood.reads if self._possible else False
        if not np.any(free):
            return join([]), join([])
        start, moved = self._probes(len(observations))
        if not len(fragile := self._broken(np.where(free, moved, start))):
            return join([]), join([])
        read, readers = observations.likelihood.readers(cells[free])
        suspects = np.unique(read[np.isin(readers, observations.owners[fragile])])
        read, readers = observations.joint.readers(suspects)
        found = []
        for pairs in _apart(read, readers):
            nodes, rows = np.unique(readers[pairs], return_inverse=True)
            points = np.where(np.isin(cells, read[pairs]), moved, start)
            broken = ~np.isfinite(observations.joint.by_owner(nodes)(points))[rows]
            unit = observations.unit_at(readers[pairs])[:, None]
            # The pairs of one cell lie side by side. All nodes that it breaks must be of one unit.
            own, first = np.unique(read[pairs], return_index=True)
            least = np.minimum.reduceat(np.where(broken, unit, len(observations)), first)
            most = np.maximum.reduceat(np.where(broken, unit, -1), first)
            at, probe = np.nonzero((least == most) & (least >= 0))
            found.append(np.stack([least[at, probe], own[at]]))
        units, restricted = np.unique(np.hstack([np.empty((2, 0), int), *found]), axis=1)
        return units, restricted


def _apart(cells: np.ndarray, readers: np.ndarray) -> list[np.ndarray]:
    """Pairs of a cell and a node that reads it, in groups whose cells can all move at once."""
    taken: dict[int, set[int]] = {node: set() for node in readers.tolist()}
    turn = np.zeros(len(cells), np.int64)
    for pairs in groups_of(cells) if len(cells) else ():
        near = [taken[node] for node in readers[pairs].tolist()]
        used = set().union(*near)
        turn[pairs] = own = next(k for k in count() if k not in used)
        for one in near:
            one.add(own)
    return groups_of(turn) if len(cells) else []
