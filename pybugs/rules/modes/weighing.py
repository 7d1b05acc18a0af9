"""How much of the mass each region holds.

Where it works, importance sampling from the regions weighs them and improves their fit, with new
ones where the weights are largest (Raftery and Bao 2010; Cappé et al. 2008). Else chains visit the
regions, and the jumps that their draws would make bound each ratio of masses from both sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pybugs import thresholds
from pybugs.rules.modes.landscape import Terrain
from pybugs.rules.modes.mixture import Region, log_densities, log_total

_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 8
_FEWEST_EFFECTIVE = 40  # importance draws, for their weights to be believed
_EVEN = 2.5  # a mean importance weight, under the posterior, that is not worth improving
_FAR = 6.0  # interquartile ranges beyond a quartile, which is nearly nine sds of a normal
_SELDOM = 4.0  # a log importance weight
_RAREST = 1 / 300
_WIDEST_GAP = 8.0  # between the bounds on a log ratio of masses
_FEWEST_ACCEPTED = 0.02  # of the jumps there and back, for chains to weigh two regions


def proposal_shares(shares: np.ndarray) -> np.ndarray:
    """Light regions are proposed more often than their due, in case they were underrated."""
    roots = np.sqrt(shares + 1e-6)
    return 0.7 * shares + 0.3 * roots / roots.sum()


@dataclass(frozen=True)
class Weighed:
    regions: list[Region]
    shares: np.ndarray
    unevenness: float  # about the number of jumps for an effective draw
    log_mass: float  # of all together
    reliable: bool
    points: np.ndarray  # the importance draws
    weights: np.ndarray

    def share_beyond(self, draws: np.ndarray) -> float:
        """Of the mass far from the bulk of some draws, which a stray few do not widen."""
        lower, upper = np.quantile(draws, [0.25, 0.75], axis=0)
        low, high = lower - _FAR * (upper - lower), upper + _FAR * (upper - lower)
        return float(self.weights @ ((self.points < low) | (self.points > high)).any(axis=1))

    def misses(self, point: np.ndarray, height: float) -> bool:
        """Whether the point is proposed far less often than it is due."""
        logs = log_densities(self.regions, proposal_shares(self.shares), point[None])
        return bool(height - self.log_mass - log_total(logs)[0] > _SELDOM + len(point) / 2)


def by_importance(
    terrain: Terrain, regions: Sequence[Region], most: int, budget: float,
    random: np.random.Generator,
) -> Weighed:  # fmt: skip
    """The regions keep their places. New ones follow them, up to `most` in all."""
    regions, size = list(regions), terrain.landscape.size
    shares = np.full(len(regions), 1 / len(regions))
    count = np.clip(budget / terrain.landscape.cost / 4, 400, 1500 + 50 * size)
    for left in reversed(range(_MOST_ROUNDS)):
        sizes = (count * (proposal_shares(shares) + 1 / len(regions)) / 2).astype(int) + 30
        points = np.concatenate([one.draw(n, random) for one, n in zip(regions, sizes)])
        heights, logs = terrain.heights(points), log_densities(regions, np.ones(len(sizes)), points)
        log_weights = heights - log_total(logs + np.log(sizes)[:, None])
        log_mass = float(log_total(log_weights))
        heights, weights = heights - log_mass, np.exp(log_weights - log_mass)
        for _ in range(3):
            parts = logs + np.log(shares + 1e-3 / len(shares))[:, None]
            parts = np.exp(parts - log_total(parts)) * weights
            shares = parts.sum(axis=1)
        # A chain would stay at each point for about this many jumps.
        stays = np.exp(heights - log_total(logs + np.log(proposal_shares(shares))[:, None]))
        excess = weights * stays
        unevenness, effective = float(excess.sum()), 1 / np.square(weights).sum()
        even = _EVEN + size / 10
        sticky = (stays > 2 * even) & (weights > np.exp(-thresholds.NEGLIGIBLE))
        settled = unevenness < even and not sticky.any() and left < _MOST_ROUNDS - _FEWEST_ROUNDS
        if settled or not left or not np.isfinite(unevenness):
            break
        regions = [one.refitted(points, own) for one, own in zip(regions, parts)]
        for at in np.argsort(-excess * sticky)[: min(2, most - len(regions))]:
            if sticky[at]:
                near = regions[int(np.argmax(parts[: len(logs), at]))]
                regions.append(Region.around(terrain, points[at], near.scales, random))
                shares = np.append(shares * 0.9, 0.1)
    return Weighed(
        regions, shares, unevenness, log_mass, bool(effective > _FEWEST_EFFECTIVE), points, weights
    )


@dataclass(frozen=True)
class Crossing:
    """What the jumps from the points of one region to another would meet."""

    acceptance: float
    bound: float  # on the log of the other's mass over this one's, from below

    @classmethod
    def tried(
        cls, terrain: Terrain, points: np.ndarray, source: Region, target: Region,
        random: np.random.Generator,
    ) -> Crossing:  # fmt: skip
        """A ratio of weights has at most the ratio of masses as its mean, by either kind of jump.

        So by Markov's inequality their average rarely exceeds that by much, however bad the fits.
        """
        own = terrain.heights(points) - source.log_density(points)
        ratios = []
        for landed in (target.at(source.standard(points)), target.draw(len(points), random)):
            there = target.log_density(landed)
            ratio = terrain.heights(landed) - there - own
            inside = (there > source.log_density(landed)) & np.isfinite(ratio)
            ratios.append(np.where(inside, ratio, -np.inf))
        logs = np.concatenate(ratios)
        acceptance = float(np.exp(logs.clip(max=0)).mean())
        return cls(acceptance, float(log_total(logs) - np.log(len(logs))))


def log_odds(there: Crossing, back: Crossing) -> float:
    """The log of one region's mass over the other's; NaN if the jumps cannot tell."""
    if there.bound > thresholds.NEGLIGIBLE:
        return there.bound
    if back.bound > thresholds.NEGLIGIBLE:
        return -back.bound
    if there.acceptance + back.acceptance < _FEWEST_ACCEPTED:
        return np.nan
    if there.bound + back.bound < -_WIDEST_GAP:  # chains would cross one way and hardly return
        return np.nan
    # A rate below one in all those that were tried may be a mere failure to meet the rare one.
    return float(np.log(max(there.acceptance, _RAREST) / max(back.acceptance, _RAREST)))
