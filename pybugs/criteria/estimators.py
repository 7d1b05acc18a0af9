"""The normalising constant of a density, from draws of it. Nothing here knows about models."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pybugs.criteria.clusters import clusters
from pybugs.criteria.importance import log_mean_error, log_mean_exp

LogDensity = Callable[[np.ndarray], np.ndarray]  # of a matrix with a row for each point
LOG_TWO_PI = math.log(2 * math.pi)
_FEW_VALUES = 32  # a discrete unknown with more is treated like a continuous one
_CLEAR = 3.5  # standard errors
_ALWAYS_KEPT = 12
_ELLIPSOID = 0.95
_STEP = 0.02  # of finite differences, in posterior standard deviations


class Unavailable(Exception):
    """A figure does not exist or cannot be trusted. The message says why."""


class Estimate(NamedTuple):
    value: float
    error: float = math.nan  # Monte Carlo error


@dataclass(frozen=True)
class Normal:
    mean: np.ndarray
    root: np.ndarray  # of the covariance; triangular

    @classmethod
    def fitted(cls, points: np.ndarray) -> Normal:
        mean = points.mean(axis=0)
        centred = points - mean
        try:
            return cls(mean, np.linalg.cholesky(centred.T @ centred / (len(points) - 1)))
        except np.linalg.LinAlgError:
            raise Unavailable("the draws do not move in every direction") from None

    @classmethod
    def predicting(cls, points: np.ndarray, relative_ess: float) -> Normal:
        """Where draws are scarce, each coordinate is regressed on just the later ones that matter.

        Random effects come first, and so depend on their neighbours and the hyperparameters.
        """
        effective, size = len(points) * relative_ess, points.shape[1]
        if effective > 50 * size:
            return cls.fitted(points)
        full = cls.fitted(points[:, ::-1])
        covariance, whitening = full.root @ full.root.T, full._whitening.T
        # Row by row, the precision of each coefficient in the regression on all that came before.
        errors = np.sqrt(np.cumsum(whitening**2, axis=0) / effective)
        sparse = np.zeros((size, size))
        for at in range(size):
            kept = np.flatnonzero(abs(whitening[at, :at]) > _CLEAR * errors[at - 1, :at])
            kept = np.union1d(kept, np.arange(min(at, _ALWAYS_KEPT)))
            slopes = np.linalg.solve(covariance[np.ix_(kept, kept)], covariance[kept, at])
            spread = math.sqrt(max(covariance[at, at] - slopes @ covariance[kept, at], 1e-300))
            sparse[at, kept], sparse[at, at] = -slopes / spread, 1 / spread
        return cls(full.mean[::-1], np.linalg.inv(sparse)[::-1, ::-1])

    @cached_property
    def log_peak(self) -> float:
        return float(-np.log(np.diag(self.root)).sum() - 0.5 * len(self.mean) * LOG_TWO_PI)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(self.root).T

    def at(self, standard: np.ndarray) -> np.ndarray:
        return self.mean + standard @ self.root.T

    def squared_distance(self, points: np.ndarray) -> np.ndarray:
        return (((points - self.mean) @ self._whitening) ** 2).sum(axis=1)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self.log_peak - 0.5 * self.squared_distance(points)


@dataclass(frozen=True, eq=False)
class Integrand:
    """An unnormalised density on real and whole coordinates, with draws from it."""

    log_density: LogDensity
    points: np.ndarray  # chain after chain
    whole: np.ndarray  # which coordinates are
    chains: int
    relative_ess: float
    seed: int

    @cached_property
    def values(self) -> np.ndarray:
        return self.log_density(self.points)

    def halves(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A proposal fitted to the draws that then test it would bias the estimate."""
        positions = np.arange(len(self.points)).reshape(self.chains, -1)
        first, second = (half.ravel() for half in np.array_split(positions, 2, axis=1))
        yield from ((first, second), (second, first))

    def require_continuous(self) -> None:
        if self.whole.any():
            raise Unavailable("some unknowns are discrete")


class _Proposal:
    """For each cluster of draws, a table for each coordinate with few values, and a normal.

    A count with many values stands for the unit interval above it.
    """

    def __init__(
        self, target: Integrand, fitted_to: np.ndarray, random: np.random.Generator
    ) -> None:
        self._random, points = random, target.points[fitted_to]
        self._tabled = target.whole & (np.ptp(target.points, axis=0) < _FEW_VALUES)
        self._counts = target.whole[~self._tabled]
        self._lowest = target.points[:, self._tabled].min(axis=0) - 1
        top = target.points[:, self._tabled].max(axis=0) + 1 - self._lowest
        self._columns, real = np.arange(len(top)), self._smeared(points)
        groups, self._parts = clusters(real), list[tuple[Normal, np.ndarray]]()
        self._shares = np.array([len(own) for own in groups]) / sum(map(len, groups))
        for own in groups:
            weights = (np.arange(_FEW_VALUES + 2) <= top[:, None]) * 0.25
            np.add.at(weights, (self._columns, self._levels(points[own])), 1)
            table = weights / weights.sum(axis=1, keepdims=True)
            self._parts.append((Normal.predicting(real[own], target.relative_ess), table))

    def _levels(self, points: np.ndarray) -> np.ndarray:
        return (points[:, self._tabled] - self._lowest).astype(np.int64)

    def _smeared(self, points: np.ndarray) -> np.ndarray:
        real = points[:, ~self._tabled]
        real[:, self._counts] += self._random.random((len(real), self._counts.sum()))
        return real

    def _log_density(self, points: np.ndarray, real: np.ndarray) -> np.ndarray:
        levels = self._levels(points)
        logs = [
            normal.log_density(real) + np.log(table[self._columns, levels]).sum(axis=1)
            for normal, table in self._parts
        ]
        return np.logaddexp.reduce(logs + np.log(self._shares)[:, None])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return self._log_density(points, self._smeared(points))

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points and their log densities."""
        points = np.empty((count, len(self._tabled)))
        real = self._random.standard_normal((count, len(self._counts)))
        chance = self._random.random((count, len(self._lowest)))
        chosen = self._random.choice(len(self._parts), count, p=self._shares)
        for at, (normal, table) in enumerate(self._parts):
            own = np.flatnonzero(chosen == at)
            real[own] = normal.at(real[own])
            levels = sum(chance[own] > below + 1e-12 for below in table.cumsum(axis=1).T)
            points[np.ix_(own, self._tabled)] = self._lowest + levels
        points[:, ~self._tabled] = np.where(self._counts, np.floor(real), real)
        return points, self._log_density(points, real)


def _error(logs: np.ndarray, chains: int) -> float:
    return float(log_mean_error(logs[None], chains)[0])


def _averaged(halves: list[Estimate]) -> Estimate:
    (first, first_error), (second, second_error) = halves
    error = math.hypot(first_error, second_error) / 2
    # Halves that disagree by more than their errors allow show that those are too small.
    return Estimate((first + second) / 2, max(error, abs(first - second) / 4))


def bridge(target: Integrand) -> Estimate:
    """Meng and Wong's (1996) optimal bridge, with the error of Frühwirth-Schnatter (2004)."""
    random, found = np.random.default_rng([target.seed, 4]), []
    for fitted_to, own in target.halves():
        proposal = _Proposal(target, fitted_to, random)
        proposed, log_proposed = proposal.draw(len(own))
        outside = target.log_density(proposed) - log_proposed
        inside = target.values[own] - proposal.log_density(target.points[own])
        if not np.isfinite(outside).any():
            raise Unavailable("the posterior is too far from normal: no proposal fell inside it")
        odds, value = math.log(target.relative_ess), float(np.median(inside))
        for _ in range(200):
            above = outside - value - np.logaddexp(odds + outside - value, 0)
            below = -np.logaddexp(odds + inside - value, 0)
            change = float(log_mean_exp(above) - log_mean_exp(below))
            value += change
            if abs(change) < 1e-6:
                break
        error = math.hypot(_error(above, 1), _error(below, target.chains), change)
        found.append(Estimate(value, error))
    return _averaged(found)


def gelfand_dey(target: Integrand) -> Estimate:
    """With a normal density cut to its central ellipsoid and to the posterior's support."""
    from scipy.special import chdtri

    target.require_continuous()
    random, found = np.random.default_rng([target.seed, 5]), []
    radius = chdtri(target.points.shape[1], 1 - _ELLIPSOID)
    for fitted_to, own in target.halves():
        normal = Normal.predicting(target.points[fitted_to], target.relative_ess)
        drawn = normal.at(random.standard_normal((len(own), len(normal.mean))))
        possible = np.isfinite(target.log_density(drawn[normal.squared_distance(drawn) <= radius]))
        squares = normal.squared_distance(target.points[own])
        if not possible.any() or not (squares <= radius).any():
            raise Unavailable("the posterior is too far from normal")
        logs = np.where(
            squares <= radius, normal.log_peak - squares / 2 - target.values[own], -np.inf
        )
        share = possible.mean()
        error = math.hypot(_error(logs, target.chains), math.sqrt((1 - share) / possible.sum()))
        found.append(Estimate(math.log(_ELLIPSOID * share) - float(log_mean_exp(logs)), error))
    return _averaged(found)


def normal_identity(target: Integrand) -> Estimate:
    """The density at the mean, divided by the normal approximation there."""
    target.require_continuous()

    def estimate(points: np.ndarray) -> float:
        normal = Normal.fitted(points)
        return float(target.log_density(normal.mean[None])[0] - normal.log_peak)

    batches = np.array_split(np.arange(len(target.points)), 10)
    jackknife = [estimate(np.delete(target.points, batch, axis=0)) for batch in batches]
    return Estimate(estimate(target.points), 3 * float(np.std(jackknife)))


def stencil(size: int) -> np.ndarray:
    """Offsets from a point that determine a quadratic."""
    unit = np.eye(size)
    first, second = np.triu_indices(size, 1)
    forward = np.concatenate([unit, unit[first] + unit[second]])
    return np.concatenate([np.zeros((1, size)), forward, -forward])


def quadratic(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and minus the Hessian, from values on the stencil along the last axis."""
    forward, backward = np.split(values[..., 1:] - values[..., :1], 2, axis=-1)
    bends, (first, second), own = -forward - backward, np.triu_indices(size, 1), np.arange(size)
    precision = np.empty((*values.shape[:-1], size, size))
    precision[..., own, own] = bends[..., :size]
    mixed = (bends[..., size:] - bends[..., first] - bends[..., second]) / 2
    precision[..., first, second] = precision[..., second, first] = mixed
    return (forward - backward)[..., :size] / 2, precision


def summit(log_density: LogDensity, points: np.ndarray) -> tuple[float, float]:
    """The highest value, by Newton's method from the best cluster, and its Laplace integral."""
    groups, size = clusters(points), points.shape[1]
    if len(groups) > 1:
        points = points[max(groups, key=lambda own: log_density(points[own]).max())]
    normal = Normal.fitted(points)
    offsets, lengths = _STEP * stencil(size), 0.5 ** np.arange(12)[:, None]
    position = np.zeros(size)
    for _ in range(30):
        values = log_density(normal.at(position + offsets))
        if not np.isfinite(values).all():
            break
        gradient, precision = quadratic(values, size)
        bends, axes = np.linalg.eigh(precision / _STEP**2)
        step = axes @ (gradient @ axes / _STEP / np.maximum(abs(bends), 1e-4))
        if gradient @ step / _STEP < 1e-5:
            if bends[0] < 1e-4:
                break
            return float(values[0]), float(values[0] - normal.log_peak - np.log(bends).sum() / 2)
        trials = position + lengths * step
        position = trials[np.argmax(log_density(normal.at(trials)))]
    raise Unavailable("there is no single smooth maximum inside the range of the unknowns")


def laplace(target: Integrand) -> Estimate:
    target.require_continuous()
    return Estimate(summit(target.log_density, target.points)[1])
