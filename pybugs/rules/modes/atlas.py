"""From the peaks that the scouts found to the regions that count, and what the chains miss."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pybugs import thresholds
from pybugs.rules.modes.mixture import Region, log_densities, log_total
from pybugs.rules.modes.scouting import Peak, Scouts
from pybugs.rules.modes.weighing import Crossing, Weighed, by_importance, log_odds
from pybugs.rules.rule import Pilot, Sighting

_APART = 3.0  # joint standard deviations in some coordinate, for chains to be in two places
_VALLEY = 3.0  # of the log density between two peaks, for them to be told as two modes
_SHOWN_POINTS = 100  # of each mode, to describe it by


@dataclass
class Atlas:
    regions: list[Region] = field(default_factory=list)
    shares: np.ndarray = field(default_factory=lambda: np.zeros(0))
    unevenness: float = 10.0
    doubt: float = 0.0  # the share of the mass that a chain may miss without jumps
    stranded: list[int] = field(default_factory=list)  # the chains in regions of no mass
    modes: list[Sighting] = field(default_factory=list)  # with points in place of draws


@dataclass(eq=False)
class _Camp:
    """Chains that stand in one place."""

    chains: list[int]
    points: np.ndarray
    region: Region


def atlas_of(scouts: Scouts, pilot: Pilot, most: int) -> Atlas:
    """`most` is the number of regions that there is room for."""
    camps = _camps(scouts.chains, scouts.scales)[: most // 2]
    peaks = [peak for peak in scouts.promising() if peak.region]
    if not peaks:
        return Atlas()
    # Slow chains in a few dimensions can gain by a mixture that is fitted to even one hill.
    single = len(camps) == 1 and all(_explains(camps[0], peak, scouts) for peak in peaks)
    if single and not (pilot.slow and scouts.size <= thresholds.MOST_FOR_SPARE_JUMPS):
        return Atlas()
    tops = (peak for peak in scouts.notable() if not peak.held)
    if scouts.combinatorial and all(scouts.leaps_join(peaks[0], peak) for peak in tops):
        return Atlas()
    if scouts.size <= thresholds.MOST_FOR_COVARIANCE:
        kept = _spread_out(peaks)[: (most - len(camps)) * 7 // 8]
        regions = [*(camp.region for camp in camps), *(p.region for p in kept if p.region)]
        budget = max(scouts.budget, thresholds.SEARCH_WORK * len(kept) / 2)
        weighed = by_importance(scouts.terrain, regions, most, budget, scouts.random)
        if weighed.reliable:
            return _by_shares(scouts, camps, peaks, weighed)
    return _by_visits(scouts, camps, peaks, pilot, most)


def _camps(chains: Sequence[np.ndarray], scales: np.ndarray) -> list[_Camp]:
    """The largest first."""
    means, sds = ([f(own, axis=0) for own in chains] for f in (np.mean, np.std))
    labels = np.arange(len(chains))
    for a in range(len(chains)):
        for b in np.unique(labels[:a]):
            spread = np.hypot(sds[a], sds[b]) + 1e-3 * scales
            alike = abs(np.log((sds[a] + 1e-3 * scales) / (sds[b] + 1e-3 * scales))) < 4
            if ((abs(means[a] - means[b]) < _APART * spread) & alike).all():
                labels[a] = b
                break
    groups = sorted((np.flatnonzero(labels == b).tolist() for b in np.unique(labels)), key=len)
    pooled = [np.concatenate([chains[k] for k in own]) for own in groups]
    camps = [_Camp(own, x, Region.of_points(x, 1e-3 * scales)) for own, x in zip(groups, pooled)]
    return camps[::-1]


def _spread_out(peaks: list[Peak]) -> list[Peak]:
    """Those inside the region of an earlier one go last. A ragged hill has hundreds of them."""
    apart, inside = list[Peak](), list[Peak]()
    for peak in peaks:
        regions = (other.region for other in apart if other.region and other.height >= peak.height)
        is_inside = any(np.square(one.standard(peak.point)).mean() < 1 for one in regions)
        (inside if is_inside else apart).append(peak)
    return [*apart, *inside]


def _explains(camp: _Camp, peak: Peak, scouts: Scouts) -> bool:
    """Whether the chains sample this peak's hill: it is theirs, and no spike that they pass by."""
    if not peak.occupied or sum(one.occupied for one in scouts.peaks) > 1:
        return False
    if scouts.size > thresholds.MOST_FOR_COVARIANCE:
        return True
    typical = np.median(scouts.terrain.heights(camp.points[:: len(camp.points) // 30 + 1]))
    return bool(peak.height - typical < 2 + 0.75 * scouts.size)


def _by_shares(scouts: Scouts, camps: list[_Camp], peaks: list[Peak], weighed: Weighed) -> Atlas:
    """`weighed` begins with a region for each camp."""
    regions, shares = weighed.regions, weighed.shares
    atlas, kept = Atlas(unevenness=weighed.unevenness), shares > np.exp(-thresholds.NEGLIGIBLE)

    def belonging(points: np.ndarray) -> np.ndarray:
        logs = log_densities(regions, shares + 1e-3 / len(shares), points)
        return np.exp(logs - log_total(logs)).mean(axis=1)

    for at, camp in enumerate(camps):
        found = belonging(camp.points)
        if found @ shares < np.exp(-thresholds.NEGLIGIBLE):
            atlas.stranded += camp.chains
            kept[at] = True
        else:
            neglected = float((shares - 3 * found).clip(0).sum())
            atlas.doubt = max(atlas.doubt, neglected, weighed.share_beyond(camp.points))
    atlas.regions, atlas.shares = [r for r, k in zip(regions, kept) if k], shares[kept]
    modes = _separate(scouts, [peak for peak in peaks if not peak.held] or peaks[:1])
    if len(modes) > 1:
        # Each region goes to the mode whose own first fit it suits best.
        centres = np.array([one.centre for one in regions])
        fits = [peak.region.log_density(centres) for peak in modes if peak.region]
        totals = np.bincount(np.argmax(fits, axis=0), shares, len(modes))
        missed = [p.log_mass for p in peaks if not p.held and weighed.misses(p.point, p.height)]
        left_out = np.exp(np.array(missed) - weighed.log_mass).sum()
        complete = scouts.exhaustive and left_out < thresholds.NEWS
        for at in np.argsort(-totals)[: max(1, (totals > thresholds.WORTH_JUMPS).sum())]:
            share = totals[at] if complete else np.nan
            atlas.modes.append(Sighting(_points_of(modes[at], scouts), share, occupied=False))
        atlas.doubt = max(atlas.doubt, 1 - float(totals.max()))
    return atlas


def _separate(scouts: Scouts, peaks: list[Peak]) -> list[Peak]:
    """Those that a valley parts from each heavier one."""
    found: list[Peak] = []
    for peak in peaks[: 2 * thresholds.MOST_REGIONS]:
        fractions = np.linspace(0.05, 0.95, 7)[:, None]
        found.sort(key=lambda other: np.square((other.point - peak.point) / scouts.scales).sum())
        if all(
            scouts.terrain.heights(peak.point + fractions * (other.point - peak.point)).min()
            < min(peak.height, other.height) - _VALLEY
            for other in found[:3]
        ):
            found.append(peak)
    return found


def _points_of(peak: Peak, scouts: Scouts) -> np.ndarray:
    assert peak.region
    noise = scouts.random.standard_normal((_SHOWN_POINTS, scouts.size))
    points = peak.region.at(noise)
    return np.where(np.isfinite(scouts.terrain.heights(points))[:, None], points, peak.point)


def _by_visits(
    scouts: Scouts, camps: list[_Camp], peaks: list[Peak], pilot: Pilot, most: int
) -> Atlas:
    terrain, random, count = scouts.terrain, scouts.random, len(scouts.chains)
    foreign = [peak for peak in peaks if not peak.occupied and not peak.held]
    if wanted := foreign[: thresholds.MOST_VISITS]:
        visits = pilot.visit(terrain.draws_of(np.array([peak.point for peak in wanted])))
        camps = _camps([*scouts.chains, *map(terrain.points_of, visits)], scouts.scales)[:most]

    def crossing(source: _Camp, target: Region) -> Crossing:
        points = source.points[:: len(source.points) // 150 + 1]
        return Crossing.tried(terrain, points, source.region, target, random)

    def odds(camp: _Camp, other: _Camp) -> float:
        if other is camp:
            return 0.0
        return log_odds(crossing(camp, other.region), crossing(other, camp.region))

    best = next((camp for camp in camps if min(camp.chains) < count), camps[0])
    for camp in camps:
        best = camp if odds(best, camp) > 0 else best
    logs = np.array([odds(best, camp) for camp in camps])
    atlas, regions = Atlas(), [camp.region for camp in camps]
    for camp, log in zip(camps, logs):
        if log < -thresholds.NEGLIGIBLE:
            atlas.stranded += [chain for chain in camp.chains if chain < count]
    # No chain stays on a plateau that slopes towards a peak, so it is weighed from one side.
    for peak in [p for p in peaks if p.held][: most - len(camps)]:
        assert peak.region
        if (bound := crossing(best, peak.region).bound) > np.log(thresholds.WORTH_JUMPS):
            if (abs(peak.point - best.region.centre) > 2 * _APART * best.region.scales).any():
                regions, logs = [*regions, peak.region], np.append(logs, bound)
    shares = np.exp(np.nan_to_num(logs) - np.nanmax(logs))
    atlas.regions, atlas.shares = regions, shares / shares.sum()
    atlas.doubt = float(np.sort(shares[~np.isnan(logs)])[:-1].sum() / shares.sum())
    counted = [at for at, log in enumerate(logs[: len(camps)]) if not log < -thresholds.NEGLIGIBLE]
    if len(counted) > 1:
        occupied = {at: min(camps[at].chains) < count for at in counted}
        complete = all(occupied.values()) or (len(foreign) <= len(wanted) and scouts.exhaustive)
        for at in sorted(counted, key=lambda at: camps[at] is not best):
            share = atlas.shares[at] if complete and not np.isnan(logs).any() else np.nan
            atlas.modes.append(Sighting(camps[at].points[-_SHOWN_POINTS:], share, occupied[at]))
    return atlas
