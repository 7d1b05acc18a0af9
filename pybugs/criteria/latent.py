"""The likelihood of each observation with its own latent nodes integrated out.

Conjugate nodes are integrated exactly, labels are summed over, and one continuous node for each
observation is left to quadrature around its conditional mode.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import fields, replace

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Pairs, cells_written
from pybugs.criteria.estimators import Unavailable
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.importance import log_mean_exp
from pybugs.criteria.observations import Observations
from pybugs.graph import Family
from pybugs.library.distribution import UNBOUNDED
from pybugs.plan.registry import LEAVES
from pybugs.posterior.coordinates import Coordinates
from pybugs.rules.reduction import reduce

_MOST_VALUES = 64  # of an observation's labels, taken together
_ROUGH = 0.15  # the mean gap between the log sums over alternate points
_SPACING = 0.3
_ABSCISSAS = _SPACING * np.arange(-9, 10)  # t, for points at 2 sinh t standard deviations
_NEAR = 6  # the point about 2 standard deviations out


def own_latents(observations: Observations) -> tuple[list[Family], np.ndarray]:
    """The families of which each node bears on one unit, and for each cell that one."""
    space, size = observations.space, observations.space.memory.size
    home, found = np.full(size, -1), list[Family]()
    home[observations.members] = observations.owners[observations.units]
    waiting = [f for f in observations.priors if f.count > 1 and f.limits == UNBOUNDED]
    waiting = [f for f in waiting if f.distribution.proper and not f.mutual]
    waiting = [f for f in waiting if 4 * f.count >= len(observations)]
    if not waiting:
        return [], home
    readers = [replace(family, mutual=False) for family in observations.posterior.sampled]
    readers = [part for f in readers for part in f.where(~np.isin(f.owner, observations.witness))]
    steps = space.needed_by(readers)
    links = space.links(
        [*steps, *(_Reader(*(getattr(one, f.name) for f in fields(one))) for one in readers)]
    )
    owner = join([*(np.full(step.count, -1) for step in steps), *(f.owner for f in readers)])
    children = []
    for family in waiting:
        seeds = links.vertices(family.owner)
        if len(seeds) == family.count:
            nodes, reached = links.closures(seeds, np.arange(family.count + 1))
            nodes, reached = nodes[reached < links.rows], owner[reached[reached < links.rows]]
            children.append((family, nodes[reached >= 0], reached[reached >= 0]))
    for _ in range(3):  # latent nodes may have latent parents
        for family, nodes, reached in children:
            homes = np.full(family.count, -1)
            homes[nodes] = home[reached]
            if family not in found and homes.min() >= 0 and (homes[nodes] == home[reached]).all():
                home[family.cells] = homes[family.layout.row]
                found.append(family)
    return found, home


class _Reader(Family):
    """A family that writes nothing, so that dependence stops at it."""

    def writes(self) -> Pairs:
        return join([]), join([])


class Integrated:
    def __init__(
        self, observations: Observations, families: list[Family], home: np.ndarray
    ) -> None:
        self._observations, self.cells = observations, cells_written(families)
        density = observations.density(families)
        density = reduce(density.only(np.sort(self.cells)), LEAVES).density
        memory, left = density.space.memory, density.cells
        whole, real = left[memory.integer[left]], left[~memory.integer[left]]
        coordinates = Coordinates(density.space.fork())
        if len(real):
            coordinates.add_scalars(real)
        old, new = join(coordinates.old), join(coordinates.new)
        self._real_home, self._whole_home = home[old], home[whole]
        if len(np.unique(self._real_home)) < len(real) or len(np.unique(home[whole])) < len(whole):
            raise Unavailable("an observation has several latent nodes of one kind")
        if any(family.layout.shape and np.isin(family.cells, left).any() for family in families):
            raise Unavailable("the latent nodes are arrays")
        self._low, self._high = memory.low[whole], memory.high[whole]
        self._values = np.max(self._high - self._low, initial=0) + 1
        if self._values > _MOST_VALUES:
            raise Unavailable("the latent nodes have too many values to sum over")
        cells = observations.posterior.cells
        self._inputs = join([np.setdiff1d(cells, old), new])
        self._whole = np.searchsorted(self._inputs[: len(cells) - len(new)], whole)
        self._real = np.arange(len(cells) - len(new), len(cells))
        terms = [replace(t, owner=home[t.owner]) for t in [*density.terms, *coordinates.jacobians]]
        self._joint = Evaluator(coordinates.space, self._inputs, terms)
        self.parents = np.intersect1d(self._inputs[self._joint.reads], np.setdiff1d(cells, left))
        self._locate = Evaluator(coordinates.inverse, cells, cells=self._inputs)

    def blocks(self, draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions of observations, with their log-likelihoods at the draws."""
        points = np.ascontiguousarray(self._locate.values(self._inputs, draws).T)
        for positions in self._observations.blocks(len(draws) * len(_ABSCISSAS)):
            with np.errstate(all="ignore"):
                yield positions, self._summed(self._observations.owners[positions], points)

    def _summed(self, owners: np.ndarray, points: np.ndarray) -> np.ndarray:
        joint, ours = self._joint.by_owner(owners), np.isin(self._whole_home, owners)
        rows = np.searchsorted(owners, self._whole_home[ours])
        low = self._low[ours]
        high = self._high[ours]
        total = np.full((len(owners), len(points)), -np.inf)
        for level in range(int(self._values)):
            points[:, self._whole[ours]] = np.minimum(low + level, high)
            counts = np.full(len(owners), level == 0)
            counts[rows] = low + level <= high
            values = self._integrated(joint, owners, points)
            total[counts] = np.logaddexp(total, np.fmax(values, -np.inf))[counts]
        return total

    def _integrated(
        self, joint: Callable[[np.ndarray], np.ndarray], owners: np.ndarray, points: np.ndarray
    ) -> np.ndarray:
        ours, plain = np.isin(self._real_home, owners), joint(points)
        if ours.any():
            rows, columns = np.searchsorted(owners, self._real_home[ours]), self._real[ours]
            start = points[:, columns].T

            def at(values: np.ndarray) -> np.ndarray:
                points[:, columns] = values.T
                return np.fmax(joint(points)[rows], -np.inf)

            plain[rows] = log_integral(at, start, self._scales(start))
            points[:, columns] = start.T
        return plain

    @staticmethod
    def _scales(start: np.ndarray) -> np.ndarray:
        spread = start.std(axis=1, keepdims=True)
        return np.broadcast_to(np.where(spread > 0, spread, 1.0), start.shape)


def log_integral(
    log_density: Callable[[np.ndarray], np.ndarray], centre: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Many integrals over the line at once, each from a guess at its peak and its width."""
    middle = log_density(centre)
    for _ in range(30):
        above, below = log_density(centre + scale / 2), log_density(centre - scale / 2)
        bend = 4 * (2 * middle - above - below)
        width = np.where(bend > 0, np.clip(bend**-0.5, 0.1, 4), 2)
        step = np.where(bend > 0, (above - below) / bend, 4 * np.sign(above - below))
        step = np.clip(np.nan_to_num(step), -4, 4)
        trial = log_density(centre + step * scale)
        better = trial > middle
        centre, middle = np.where(better, centre + step * scale, centre), np.fmax(trial, middle)
        settled = (abs(step) < width) & (abs(np.log(width)) < 0.5)
        scale = scale * np.where(better | (abs(step) < width), width, np.minimum(width, 0.5))
        if (settled | ~np.isfinite(middle)).mean() > 0.999:
            break
    values = [
        log_density(centre + 2 * math.sinh(t) * scale) + math.log(math.cosh(t)) for t in _ABSCISSAS
    ]
    even, odd = (
        log_mean_exp(np.stack(half, axis=-1)) + math.log(len(half))
        for half in (values[::2], values[1::2])
    )
    cut_off = np.isfinite(middle) & ~np.isfinite(values[_NEAR] + values[-1 - _NEAR])
    if np.nan_to_num(np.minimum(abs(even - odd), 1)).mean() > _ROUGH or cut_off.mean() > 0.01:
        raise Unavailable("the latent nodes' densities are too rough or abrupt for quadrature")
    return np.logaddexp(even, odd) + np.log(2 * _SPACING * scale)
