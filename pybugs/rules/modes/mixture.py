"""Regions of a landscape, each with a multivariate t fitted to it, and mixtures of those."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pybugs import thresholds
from pybugs.rules.modes.landscape import DROP, Terrain

FREEDOM = 5.0
_SDS_REACHED = math.sqrt(2 * DROP)


@dataclass(frozen=True, eq=False)
class Region:
    """`root` is the triangular root of the scale matrix or, in many dimensions, its diagonal."""

    centre: np.ndarray
    root: np.ndarray

    @classmethod
    def of_points(cls, points: np.ndarray, floor: np.ndarray) -> Region:
        """`floor` is the least scale of each coordinate."""
        count, size = points.shape
        centre, scales = points.mean(axis=0), np.maximum(points.std(axis=0), floor)
        if size > thresholds.MOST_FOR_COVARIANCE:
            return cls(centre, scales)
        standard, trust = (points - centre) / scales, count / (count + 2 * size + 2)
        correlations = trust * standard.T @ standard / count + (1 - trust) * np.eye(size)
        return cls(centre, scales[:, None] * np.linalg.cholesky(correlations))

    @classmethod
    def around(
        cls, terrain: Terrain, point: np.ndarray, scales: np.ndarray, random: np.random.Generator
    ) -> Region:
        """From how far the density reaches, which unlike its curvature holds on a plateau too.

        It is probed along each group of coordinates, and then along the axes of its curvature.
        """
        groups, size = terrain.landscape.groups, len(point)
        directions = np.zeros((len(groups), size))
        for row, own in zip(directions, groups):
            signs = random.choice([-1.0, 1.0], len(own)) if len(own) > 1 else 1.0
            row[own] = signs * scales[own] / math.sqrt(len(own))
        reaches, centre, scales = terrain.reaches(point, directions), point.copy(), scales.copy()
        steps = 0.3 * scales
        for (back, forth), own in zip(reaches, groups):
            steps[own] *= min(back, forth)
            if len(own) == 1:
                centre[own] += scales[own] * (forth - back) / 2
            width = (back + forth) / 2 if len(own) == 1 else math.sqrt(back * forth)
            scales[own] *= width / _SDS_REACHED
        if size > thresholds.MOST_FOR_COVARIANCE:
            return cls(centre, scales)
        axes = _principal_axes(terrain, point, steps) * scales
        reaches = terrain.reaches(point, axes)
        centre = point + (reaches[:, 1] - reaches[:, 0]) / 2 @ axes
        return cls(centre, _triangular(axes * reaches.mean(axis=1, keepdims=True) / _SDS_REACHED))

    @property
    def scales(self) -> np.ndarray:
        return self.root if self.root.ndim == 1 else np.linalg.norm(self.root, axis=1)

    @cached_property
    def log_volume(self) -> float:
        """That of a normal with this root, whose height is 1."""
        diagonal = self.root if self.root.ndim == 1 else np.diag(self.root)
        return float(np.log(abs(diagonal)).sum()) + len(diagonal) / 2 * math.log(2 * math.pi)

    @cached_property
    def _inverse(self) -> np.ndarray:
        scales = self.scales
        # A region may be flat, or have overflowed. Transposed, the root needs no pivoting.
        unit = np.nan_to_num(self.root / scales[:, None])
        np.fill_diagonal(unit, np.diag(unit).clip(1e-15))
        return np.linalg.inv(unit.T).T / scales

    def standard(self, points: np.ndarray) -> np.ndarray:
        gaps = points - self.centre
        return gaps / self.root if self.root.ndim == 1 else gaps @ self._inverse.T

    def at(self, standard: np.ndarray) -> np.ndarray:
        return self.centre + (
            standard * self.root if self.root.ndim == 1 else standard @ self.root.T
        )

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        spreads = np.sqrt(FREEDOM / random.chisquare(FREEDOM, (count, 1)))
        return self.at(spreads * random.standard_normal((count, len(self.centre))))

    def log_density(self, points: np.ndarray) -> np.ndarray:
        size, half = len(self.centre), (FREEDOM + len(self.centre)) / 2
        constant = math.lgamma(half) - math.lgamma(FREEDOM / 2) - size / 2 * math.log(FREEDOM / 2)
        squares = np.square(self.standard(points)).sum(axis=1)
        return constant - self.log_volume - half * np.log1p(squares / FREEDOM)

    def refitted(self, points: np.ndarray, weights: np.ndarray) -> Region:
        """A step of EM towards weighted points, as far as their number warrants."""
        size, effective = len(self.centre), weights.sum() ** 2 / np.square(weights).sum()
        if not effective > size + 2:
            return self
        trust, kept = effective / (effective + 4 * size + 8), weights > 1e-6 * weights.max()
        standard = self.standard(points[kept])
        weights = weights[kept] / (FREEDOM + np.square(standard).sum(axis=1))
        weights *= trust / weights.sum()
        mean = weights @ standard
        scatter = (weights * standard.T) @ standard + (1 - trust) * np.eye(size)
        root = np.linalg.cholesky(scatter - np.outer(mean, mean))
        return Region(self.at(mean), self.root @ root)


def _principal_axes(terrain: Terrain, point: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Rows, for coordinates in units of their own reach, each about as long as the hill is wide."""
    size, offsets = len(point), np.diag(steps)
    slopes = terrain.slopes(np.concatenate([point - offsets, point + offsets]))
    curvature = (slopes[:size] - slopes[size:]) / (2 * steps[:, None])
    own = np.where(terrain.landscape.rough, np.nan, np.diag(curvature))
    ties = np.nan_to_num((curvature + curvature.T) / 2 / np.outer(own**0.5, own**0.5))
    np.fill_diagonal(ties, 1)
    values, vectors = np.linalg.eigh(ties.clip(-1, 1))
    return vectors.T / np.sqrt(values.clip(0.01))[:, None]


def _triangular(axes: np.ndarray) -> np.ndarray:
    """The lower triangular root of axes' × axes, with a positive diagonal."""
    scales = np.linalg.norm(axes, axis=0)
    lower = np.linalg.qr(np.vstack([axes / scales, 1e-9 * np.eye(len(axes))]), "r").T
    return scales[:, None] * lower * np.sign(np.diag(lower))


def log_densities(regions: Sequence[Region], shares: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Region × point: the terms of a mixture's density."""
    return np.array([one.log_density(points) for one in regions]) + np.log(shares)[:, None]


def log_total(logs: np.ndarray) -> np.ndarray:
    """The logarithm of the sum over the first axis."""
    top = np.nan_to_num(logs.max(axis=0), neginf=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))
