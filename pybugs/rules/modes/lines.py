"""The density along one coordinate, with the others held still."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pybugs import thresholds
from pybugs.rules.modes.jumps import BINS
from pybugs.rules.modes.landscape import Terrain

_DIP = 1.0  # of the log density between two tops, for them to count as two
_UNEVEN = 40  # the span of the mass over the width at the top: 2 for a normal, 20 for a Cauchy


@dataclass(frozen=True, eq=False)
class Line:
    base: np.ndarray
    coordinate: int
    prior: np.ndarray  # sorted values from the coordinate's prior
    values: np.ndarray
    heights: np.ndarray

    @classmethod
    def scanned(
        cls, terrain: Terrain, base: np.ndarray, coordinate: int, scale: float, prior: np.ndarray,
        count: int, random: np.random.Generator,
    ) -> Line:  # fmt: skip
        """Evenly over the prior's quantiles, and over orders of magnitude about the base and 0."""

        def spaced(low: float, high: float, count: int) -> np.ndarray:
            return low + (high - low) * (np.arange(count) + random.random(count)) / count

        here, few = base[coordinate], min(count // 6, 100)
        near = scale * 10 ** spaced(-2, 4, few)
        sizes = (abs(here) + scale) * 10 ** spaced(-3, 3, few // 2)
        even = np.interp(spaced(0, len(prior) - 1, count - 3 * few), np.arange(len(prior)), prior)
        values = np.unique(
            np.concatenate([[here, -here], here - near, here + near, -sizes, sizes, even])
        )
        heights = terrain.heights_along(base, coordinate, values)
        line = cls(base, coordinate, prior, values, heights)
        if line.doubt > thresholds.WORTH_JUMPS:
            high = heights > heights[np.searchsorted(values, here)] - 2 * thresholds.NEGLIGIBLE
            far = np.flatnonzero(high & (abs(values - here) > 6 * scale))
            points = np.array([line.at(value) for value in values[far]]).reshape(-1, len(base))
            heights[far[terrain.are_noise(points)]] = -np.inf
        return replace(line)  # without what it worked out from the unchecked heights

    def at(self, value: float) -> np.ndarray:
        point = self.base.copy()
        point[self.coordinate] = value
        return point

    @cached_property
    def _hills(self) -> np.ndarray:
        """For each value, the number of its hill. A hill ends where a dip has been made good."""
        hills, heights = np.zeros(len(self.values), np.int64), self.heights.clip(-1e300)
        turns = np.flatnonzero(np.diff(np.sign(np.diff(heights)), prepend=2, append=2))
        top, bottom = turns[0], turns[0]
        for at in turns.tolist():
            if min(heights[top], heights[at]) > heights[bottom] + _DIP:
                hills[bottom], top, bottom = 1, at, at
            elif heights[at] > heights[top]:
                top = bottom = at
            elif heights[at] < heights[bottom]:
                bottom = at
        return hills.cumsum()

    @property
    def _own_hill(self) -> np.ndarray:
        return self._hills == self._hills[np.searchsorted(self.values, self.base[self.coordinate])]

    def other_tops(self) -> np.ndarray:
        """The values at the tops of the hills that the base is not on, the highest first."""
        order = np.argsort(-self.heights, kind="stable")
        tops = order[np.sort(np.unique(self._hills[order], return_index=True)[1])]
        return self.values[tops[~self._own_hill[tops] & np.isfinite(self.heights[tops])]]

    def outposts(self, scale: float) -> list[float]:
        """Far values at which a plateau may lie: those of most mass, and the prior's outer ones."""
        here, found = self.base[self.coordinate], []
        for side, outer in zip((-1, 1), np.quantile(self.prior, [0.1, 0.9])):
            distances = side * (self.values - here)
            if (far := (distances > 6 * scale) & np.isfinite(self.heights)).any():
                best = self.values[far][np.argmax(self.heights[far] + np.log(distances[far]))]
                found += [best] if abs(best - here) > 15 * scale else []
                found += [outer] if side * (outer - here) > 6 * scale else []
        return found

    @cached_property
    def _masses(self) -> np.ndarray:
        """Between each value and the next, for a density that is 1 at its top."""
        heights = (self.heights - self.heights.max()).clip(-700)
        return np.exp((heights[1:] + heights[:-1]) / 2) * np.diff(self.values)

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        below = np.concatenate([[0], self._masses.cumsum()])
        return np.interp(shares * below[-1], below, self.values)

    @cached_property
    def doubt(self) -> float:
        """The share of the mass that steps of one size would miss: other hills, or other scales."""
        masses, total = self._masses, self._masses.sum()
        uneven = np.ptp(self._quantiles(np.array([0.01, 0.99]))) > _UNEVEN * total
        elsewhere = 1 - masses[self._own_hill[1:]].sum() / total
        return max(float(min(elsewhere, 1 - elsewhere)), 0.01 * uneven)

    def edges(self) -> np.ndarray:
        """Of bins that follow this density and the prior, half and half."""
        own = self._quantiles(np.linspace(1e-4, 1 - 1e-4, BINS // 2 + 1))
        return np.sort(np.concatenate([own, np.quantile(self.prior, np.linspace(0, 1, BINS // 2))]))
