"""The likelihood with the discrete states that observations restrict summed out.

A unit's likelihood is then its density given the other observations and the remaining unknowns: the
sum over the states with its factors, divided by the sum without them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from pybugs.algebra.ragged import groups_of
from pybugs.algebra.steps import cells_written
from pybugs.algebra.workspace import Workspace
from pybugs.criteria.elimination import IMPOSSIBLE, Order, Tree, order_of
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.observations import Observations, among
from pybugs.criteria.sample import Sample

_LARGEST_TABLE = 4096  # combinations of values; beyond these two limits, refits are quicker
_MOST_ENTRIES = 2_000_000  # of all tables, at one draw
_USUAL_ENTRIES = 30_000_000  # at all draws together: about a second
_FEWEST_DRAWS = 1000
_HELD_ENTRIES = 4_000_000
_FEW_VALUES = 16  # a range with no more is summed whole


@dataclass
class _Site:
    """States that are joined to each other, and the nodes whose densities read them."""

    states: list[int] = field(default_factory=list)
    factors: list[int] = field(default_factory=list)
    shape: list[int] = field(default_factory=list)  # the most values on each axis

    @property
    def entries(self) -> int:
        return math.prod(self.shape) * len(self.factors)


def states_of(observations: Observations, sample: Sample, cells: np.ndarray) -> States | None:
    """None if there are no cells, or too many combinations of their values."""
    if not len(cells):
        return None
    low, high = _ranges(observations, sample, cells)
    read, readers = observations.joint.readers(cells)
    pairs = groups_of(readers)
    states, sizes = np.searchsorted(cells, read), np.fmin(high - low + 1, 1e9).astype(int).tolist()
    scopes = {int(readers[own[0]]): states[own].tolist() for own in pairs}
    if (order := order_of(sizes, scopes.values(), _LARGEST_TABLE)) is None:
        return None
    found = States(observations, cells, low, sizes, scopes, order)
    return found if found.entries <= _MOST_ENTRIES else None


def _ranges(
    observations: Observations, sample: Sample, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Long ranges are cut to what the states take with all the observations, and with none."""
    columns = np.searchsorted(sample.cells, cells)
    low, high = (end[columns] for end in observations.prior_ranges)
    if (few := high - low < _FEW_VALUES).all():
        return low, high
    sample, memory = sample.thinned(_FEWEST_DRAWS), observations.space.memory.copy()
    space = Workspace(memory, list(observations.space.steps))
    priors = [f.on(space) for f in among(observations.priors, cells) if f.can_draw and not f.mutual]
    space.steps += [family.draw() for family in priors]
    others = np.setdiff1d(sample.cells, cells_written(priors))
    unseen = Evaluator(space, others, cells=cells).values(cells, sample.of(others), sample.seed)
    values = np.hstack([unseen, sample.of(cells).T])
    least, most = np.nanmin(values, axis=1), np.nanmax(values, axis=1)
    margin = np.where(few, np.inf, 2 + (most - least) // 5)
    return np.maximum(low, least - margin), np.minimum(high, most + margin)


class States:
    def __init__(
        self, observations: Observations, cells: np.ndarray, low: np.ndarray, sizes: list[int],
        scopes: dict[int, list[int]], order: Order,
    ) -> None:  # fmt: skip
        """`scopes` has, for each node whose density reads states, their positions in `cells`."""
        self.cells, self._observations = cells, observations
        self._low, self._sizes, self._scopes, self._order = low, sizes, scopes, order
        self._axes = max(order.axis) + 1
        sites = defaultdict[int, _Site](lambda: _Site(shape=[1] * self._axes))
        for state, (root, axis) in enumerate(zip(order.root, order.axis)):
            sites[root].states.append(state)
            sites[root].shape[axis] = max(sites[root].shape[axis], sizes[state])
        for node, scope in scopes.items():
            sites[order.root[scope[0]]].factors.append(node)
        self._sites = sorted(sites.values(), key=lambda site: site.shape)
        self.entries = sum(site.entries for site in self._sites)
        units = observations.unit_at(np.array([*scopes]))
        self._unit, self.units = dict(zip(scopes, units.tolist())), np.unique(units[units >= 0])

    @property
    def affordable_draws(self) -> int:
        return max(_FEWEST_DRAWS, _USUAL_ENTRIES // (self.entries + len(self._observations)))

    @property
    def parents(self) -> np.ndarray:
        """The unknowns on which the likelihood depends."""
        observations, cells = self._observations, self._observations.posterior.cells
        read, readers = observations.joint.readers(np.setdiff1d(cells, self.cells))
        return np.unique(read[np.isin(readers, np.r_[observations.members, [*self._scopes]])])

    def log_likelihood(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unit × draw, and that of all units together, which is not their sum."""
        observations = self._observations
        found, points = np.zeros((len(observations), len(draws))), draws.copy()
        if len(plain := np.setdiff1d(observations.members, [*self._scopes])):
            np.add.at(found, observations.unit_at(plain), observations.joint.by_owner(plain)(draws))
        total = found.sum(axis=0)
        for sites in self._batches(len(draws)):
            for part, tables in self._tables(sites, points):
                for site in sites:
                    self._add(site, tables, found[:, part], total[part])
        return found, total

    def _batches(self, draws: int) -> Iterator[list[_Site]]:
        batch, held = list[_Site](), 0
        for site in self._sites:
            if batch and (held + site.entries) * draws > _HELD_ENTRIES:
                yield batch
                batch, held = [], 0
            batch.append(site)
            held += site.entries
        yield batch

    def _tables(
        self, sites: list[_Site], points: np.ndarray
    ) -> Iterator[tuple[slice, dict[int, np.ndarray]]]:
        """For runs of the draws, each factor at all values of its states. Overwrites those."""
        observations, shape = self._observations, np.max([site.shape for site in sites], axis=0)
        states = [state for site in sites for state in site.states]
        axes, last = np.array([(self._order.axis[s], self._sizes[s] - 1) for s in states]).T
        nodes = sorted(node for site in sites for node in site.factors)
        densities, low = observations.joint.by_owner(np.array(nodes)), self._low[states]
        columns = np.searchsorted(observations.posterior.cells, self.cells[states])
        step = max(1, 4 * _HELD_ENTRIES // (int(shape.prod()) * len(nodes)))
        for start in range(0, len(points), step):
            some = points[start : start + step]
            values = np.empty((len(nodes), *shape, len(some)))
            for levels in np.ndindex(*shape):
                some[:, columns] = low + np.minimum(np.array(levels)[axes], last)
                np.fmax(densities(some), IMPOSSIBLE, out=values[:, *levels])
            tables = {node: own[self._part(self._scopes[node])] for node, own in zip(nodes, values)}
            yield slice(start, start + step), tables

    def _part(self, scope: list[int]) -> tuple[slice, ...]:
        sizes = {self._order.axis[state]: self._sizes[state] for state in scope}
        return tuple(slice(sizes.get(axis, 1)) for axis in range(self._axes))

    def _add(
        self, site: _Site, tables: dict[int, np.ndarray], found: np.ndarray, total: np.ndarray
    ) -> None:
        blank = np.zeros((*site.shape, 1))
        sums = {state: blank[self._part([state])] for state in site.states}
        units = defaultdict[int, list[tuple[int, np.ndarray]]](list)
        for node in site.factors:
            first = self._order.first(self._scopes[node])
            sums[first] = sums[first] + tables[node]
            if self._unit[node] >= 0:
                units[self._unit[node]].append((first, tables[node]))
        if units:
            tree = Tree(self._order, sums)
            for unit, factors in units.items():
                found[unit] += tree.log_ratio(factors)
            total += tree.log_ratio(factor for own in units.values() for factor in own)
