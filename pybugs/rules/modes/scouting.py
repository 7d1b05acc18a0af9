"""Looking for peaks and plateaus: climbs from wide starts, and scans along each coordinate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from pybugs import thresholds
from pybugs.rules.modes.landscape import Terrain
from pybugs.rules.modes.lines import Line
from pybugs.rules.modes.mixture import Region

_FRACTIONS = np.array([[0.17], [0.53], [0.86]])  # of a chord; uneven, to miss a periodic ridge
_SCOUTS_A_ROUND = 24  # from random starts
_FEWEST_SCOUTS = 8  # whatever they cost
_SAMPLED_MEMBERS = 3  # of a long run of effects, which are scanned to see whether all should be
_FAR = 6.0  # standard deviations of a chain
_OVERHEAD = 2e6  # the work that Python does for each scout
_FEWEST_FOR_MASSES = 96  # values on a line

type _Start = tuple[np.ndarray, int | None]  # a point, and a coordinate that is held there


@dataclass(eq=False)
class Peak:
    point: np.ndarray
    height: float
    held: bool  # whether it is only the best point for a far value of one coordinate
    occupied: bool = False  # whether a chain's draws lead up to it
    region: Region | None = None  # unless it is too low to be worth measuring

    @property
    def log_mass(self) -> float:
        """A guess, which serves only to decide where to look closer."""
        return self.height + self.region.log_volume if self.region else -np.inf


class Scouts:
    def __init__(
        self, terrain: Terrain, chains: Sequence[np.ndarray], budget: float,
        random: np.random.Generator,
    ) -> None:  # fmt: skip
        """`chains` has the points of each chain; `budget` is the work that may be spent."""
        self.terrain, self.chains, self.budget, self.random = terrain, chains, budget, random
        self.size, self.cost = terrain.landscape.size, terrain.landscape.cost
        spreads = np.median([own.std(axis=0) for own in chains], axis=0)
        self.scales = np.where(spreads > 0, spreads, 0.01 * (1 + abs(chains[0][-1])))
        terrain.state[terrain.landscape.steps] = self.scales
        self.peaks: list[Peak] = []
        self.lines: dict[int, Line] = {}  # by coordinate, through a chain's last draw
        self.doubtful: list[int] = []  # the coordinates along which the mass lies in several places
        self.sent = 0
        self.exhaustive = True  # whether the search ended for want of news, and not of work
        self._rugged = False  # whether there are signs that a longer search would pay
        self._wide = self._wide_points()
        # How much larger than the chains' own a region can be, as far as the prior goes.
        spans = np.ptp(np.quantile(self._wide, [0.05, 0.95], axis=0), axis=0)
        self._room = float(np.log((spans / self.scales).clip(1, 1e4)).sum())

    @property
    def margin(self) -> float:
        """How far off a guess of a log mass may be, beyond what makes a mass negligible."""
        return thresholds.NEGLIGIBLE + 3 + thresholds.GUESS_ERROR * self.size

    def promising(self) -> list[Peak]:
        """The peaks that may hold mass, and those of the chains; the heaviest first."""
        ranked = sorted(self.peaks, key=lambda peak: -peak.log_mass)
        return [p for p in ranked if p.occupied or p.log_mass > ranked[0].log_mass - self.margin]

    def search(self, starts: np.ndarray) -> None:
        """Rounds of scouts, from the chains and `starts` first, until they bring no more news."""
        homes = [self._send(own[-1], None, occupied=True) for own in self.chains]
        if not self.peaks:
            return
        best = max(
            zip(homes, self.chains), key=lambda pair: pair[0].log_mass if pair[0] else -np.inf
        )
        base, scanned, idle = best[1][-1], set[Peak](), 0
        waiting: list[_Start] = [(start, None) for start in starts]
        while idle < (thresholds.IDLE_ROUNDS if self._rugged else 1):
            known, first = self.notable(), not scanned
            scanned.add(known[0])
            tops, outposts = self._scan(base, judge=first)
            mixed = chain.from_iterable(zip_longest(self._random_starts(base), outposts))
            for start in [*waiting, *tops, *filter(None, mixed)]:
                spent = self.terrain.work + _OVERHEAD * self.sent
                if spent > self._allowance and self.sent >= _FEWEST_SCOUTS:
                    self.exhaustive = idle > 0
                    return
                self._send(*start)
            notable, waiting = self.notable(), []
            masses = np.exp([peak.log_mass - notable[0].log_mass for peak in notable])
            new = [not (p in known or p.held or self.leaps_join(notable[0], p)) for p in notable]
            self._rugged |= sum(not peak.held for peak in notable) > 1 or any(new)
            idle = 0 if masses @ new > thresholds.NEWS * masses.sum() else idle + 1
            base = (notable[0] if notable[0] not in scanned else self._any_of(notable)).point

    @property
    def combinatorial(self) -> bool:
        """Whether so many lines are doubtful that their modes combine in too many ways to list."""
        return 2 ** len(self.doubtful) > thresholds.MOST_REGIONS / 4

    def leaps_join(self, first: Peak, other: Peak) -> bool:
        """Whether leaps lead from one to the other, a coordinate at a time and without a dip."""
        far = np.flatnonzero(abs(first.point - other.point) > _FAR * self.scales)
        if not self.combinatorial or not self.lines.keys() >= set(far.tolist()):
            return False
        alone = np.arange(self.size) == np.array([*self.lines])[:, None]
        order = np.argsort(-self.terrain.heights(np.where(alone, other.point, first.point)))
        way = self.terrain.heights(np.where(alone[order].cumsum(0), other.point, first.point))
        return bool(way.min() > min(first.height, other.height) - thresholds.NOTABLE)

    @property
    def _allowance(self) -> float:
        return max(self.budget, thresholds.RUGGED_SEARCH_WORK) if self._rugged else self.budget

    def notable(self) -> list[Peak]:
        ranked = sorted(self.peaks, key=lambda peak: -peak.log_mass)
        return [peak for peak in ranked if peak.log_mass >= ranked[0].log_mass - thresholds.NOTABLE]

    def _any_of[T](self, options: Sequence[T]) -> T:
        return options[int(self.random.integers(len(options)))]

    def _wide_points(self) -> np.ndarray:
        """Draws from the prior, with values of ordinary size where that gives none."""
        landscape, home = self.terrain.landscape, self.chains[0][-1]
        count = int(np.clip(self.budget / (30 * self.cost + 3000), 32, 2048))
        points = self.terrain.prior_points(self.terrain.draws_of(home[None])[0], count)
        reach = np.where(landscape.bent, 1, 1 + abs(home) + self.scales)
        return np.where(np.isnan(points), self._noise(count) * reach, points)

    def _noise(self, count: int) -> np.ndarray:
        """Logistic, so that at scale 1 a bounded coordinate is uniform over its range."""
        scales = self.random.choice([0.3, 1.0, 1.0, 2.0], (count, 1))
        return scales * self.random.logistic(size=(count, self.size))

    def _scan(self, base: np.ndarray, judge: bool) -> tuple[list[_Start], list[_Start]]:
        """Starts at other tops along each line, and at far values. May `judge` their masses."""
        groups, tops, outposts = self.terrain.landscape.groups, list[_Start](), list[_Start]()
        chosen = [self.random.permutation(own)[:_SAMPLED_MEMBERS] for own in groups]
        share = self._allowance / (40 if self._rugged else 4) / sum(map(len, chosen))
        count = int(np.clip(share / self.cost, 24, 2048 if self._rugged else 512))
        for own, some in zip(groups, chosen):
            lines = [self._line(base, coordinate, count) for coordinate in some]
            for line in lines:
                others = line.other_tops()
                self._rugged |= len(others) > 1 and len(own) == 1
                tops += [(line.at(value), None) for value in others[:4]]
                if len(own) == 1 and judge:
                    scale = self.scales[line.coordinate]
                    outposts += [(line.at(x), line.coordinate) for x in line.outposts(scale)]
            if judge and count >= _FEWEST_FOR_MASSES:
                affordable = len(own) * _FEWEST_FOR_MASSES * self.cost < self._most
                if len(own) > len(some) and affordable and any(map(_is_doubtful, lines)):
                    lines = [self._line(base, k, _FEWEST_FOR_MASSES) for k in own]
                self.lines |= {line.coordinate: line for line in lines}
                self.doubtful += [line.coordinate for line in lines if _is_doubtful(line)]
        self.random.shuffle(outposts)
        return tops, outposts

    @property
    def _most(self) -> float:
        return max(self.budget, thresholds.RUGGED_SEARCH_WORK)

    def _line(self, base: np.ndarray, coordinate: int, count: int) -> Line:
        """It is scanned more finely for as long as its hills are only a few values wide."""
        prior, scale = np.sort(self._wide[:, coordinate]), self.scales[coordinate]
        while True:
            line = Line.scanned(self.terrain, base, coordinate, scale, prior, count, self.random)
            if 30 * len(line.other_tops()) < count or 40 * count * self.cost > self._most:
                return line
            count *= 4

    def _random_starts(self, base: np.ndarray) -> Iterator[_Start]:
        """Each is the best of a few or of many candidates, some of whose groups are the base's."""
        groups, random = self.terrain.landscape.groups, self.random
        most = int(np.clip(self._allowance / (400 * self.cost), 4, 1024 if self._rugged else 32))
        number = np.zeros(self.size, np.int64)
        for at, own in enumerate(groups):
            number[own] = at
        for scout in range(_SCOUTS_A_ROUND):
            count = int(most ** random.random()) + 1
            if scout % 4 == 0:
                others = self._wide[random.integers(len(self._wide), size=count)]
            elif scout % 4 == 1:
                others = np.where(self.terrain.landscape.bent, base, -base) * np.ones((count, 1))
            else:
                others = self._noise(count)
                if scout % 4 == 2:  # of the sizes that the chains have found
                    others *= np.where(self.terrain.landscape.bent, 1, abs(base) + self.scales)
            share = 1.0 if scout % 8 < 4 and scout % 4 != 1 else random.uniform(0.2, 0.9)
            changed = random.random(len(groups)) < share
            changed[random.integers(len(groups))] = True
            points = np.where(changed[number], others, base)
            yield points[np.argmax(self.terrain.heights(points))], None

    def _send(self, start: np.ndarray, held: int | None, occupied: bool = False) -> Peak | None:
        self.sent += not occupied
        if not np.isfinite(self.terrain.heights(start[None])[0]):
            return None
        point, height = self.terrain.climbed(start, np.arange(self.size) != held)
        if not occupied and self.terrain.are_noise(point[None])[0]:
            return None
        peak = self._known(point, height)
        if peak is None:
            self.peaks.append(peak := Peak(point, height, held is not None, occupied))
        elif height > peak.height + self.terrain.tolerance:
            peak.point, peak.height, peak.held = point, height, held is not None and peak.held
        else:
            peak.occupied |= occupied
            return peak
        peak.occupied |= occupied
        home = self.peaks[0].region
        utmost = height + self._room + (home.log_volume if home else np.inf)
        if occupied or utmost > max(one.log_mass for one in self.peaks) - thresholds.NEGLIGIBLE:
            peak.region = Region.around(self.terrain, point, self.scales, self.random)
        return peak

    def _known(self, point: np.ndarray, height: float) -> Peak | None:
        """A peak of the same hill: one to which the density does not sag below the chord."""
        distances = [np.square((peak.point - point) / self.scales).sum() for peak in self.peaks]
        for at in np.argsort(distances)[:3]:
            peak = self.peaks[at]
            between = self.terrain.heights(point + _FRACTIONS * (peak.point - point))
            chord = height + _FRACTIONS[:, 0] * (peak.height - height)
            if (between > chord - self.terrain.tolerance).all():
                return peak
        return None


def _is_doubtful(line: Line) -> bool:
    return line.doubt > thresholds.WORTH_JUMPS
