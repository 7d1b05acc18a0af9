"""The density that is searched: what the collapses leave, in free coordinates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pybugs import thresholds
from pybugs.algebra.ragged import join
from pybugs.kernels.program import Item, bind, cost_of
from pybugs.kernels.repetition import replay
from pybugs.library.distribution import UNBOUNDED
from pybugs.native import MIRROR, WORK, Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import normal
from pybugs.posterior.collapse import with_inputs
from pybugs.posterior.coordinates import Coordinates, Learner, teach
from pybugs.posterior.density import Density
from pybugs.posterior.objective import Objective
from pybugs.rules.centring.coordinates import free_coordinates
from pybugs.rules.climbing import climb
from pybugs.rules.context import Context
from pybugs.rules.reduction import Reduction
from pybugs.rules.rule import Centring
from pybugs.rules.smooth import nuts
from pybugs.rules.smooth.rule import smooth_cells

DROP = 2.0  # of the log density, which marks two standard deviations of a normal
_FARTHEST = 30.0  # on a log or logit scale; vague priors draw values far beyond all use
_NUDGES = (0.0, 1e-13, -3e-13, 1e-12)  # relative; far too small to change a true density
_NOISY = 0.1
_TRIES = 24  # of a coordinate without a gradient, in each turn


@dataclass(frozen=True, eq=False)
class Landscape:
    """Programs over the coordinates `q`. A *point* has a value for each, a *draw* for `cells`."""

    cells: np.ndarray
    q: np.ndarray
    groups: list[np.ndarray]  # positions in q: single coordinates, then long runs of effects
    rough: np.ndarray  # marks the coordinates that act only through steps, and so have no slope
    bent: np.ndarray  # marks those that are logarithms or logits
    learners: list[Learner]
    steps: np.ndarray  # cells with the scales of differences, for want of a gradient
    locate: list[Item]  # finds q from the cells
    publish: Sequence[Item]  # the reverse
    value: np.ndarray
    gradient: np.ndarray
    programs: dict[str, np.ndarray]

    @classmethod
    def of(cls, reduction: Reduction, cells: np.ndarray, context: Context) -> Landscape:
        density, linker = reduction.density, context.linker
        space, memory = density.space, density.space.memory
        real = density.only(cells[~memory.integer[cells]])
        coordinates, learners = free_coordinates(
            real, reduction.gone, context.of(Centring), spare=len(cells) - len(real.cells)
        )
        coordinates.add_counts(cells[memory.integer[cells]])
        q = join(coordinates.new)
        objective = Objective(coordinates.applied_to(density), q, reduction.collapses)
        inverse = with_inputs(space, coordinates.inverse.steps)
        locate, publish = [*reduction.enter, *inverse, *objective.prepare], coordinates.forward()
        gradient, steps = linker.program(objective.gradient()), memory.allocate(len(q))
        few = len(q) <= thresholds.MOST_FOR_INDEPENDENCE
        value = linker.program(objective.value()) if few or not objective.has_gradient else gradient
        if not objective.has_gradient and len(q) <= thresholds.MOST_FOR_DIFFERENCES:
            differences = bind(nuts.differences, value=value, q=q, size=len(q), scales=steps)
            gradient = linker.program([differences])
        probes = with_inputs(space, [plate for one in learners.values() for plate in one.plates])
        items = {
            "probe": [*locate, *probes],
            "locate": locate,
            "publish": publish,
            "prior": [*_prior_draws(context.shared.density, cells), *reduction.enter, *inverse],
        }
        bounded = cells[np.isfinite(memory.low[cells]) | np.isfinite(memory.high[cells])]
        return cls(
            cells,
            q,
            groups=_groups(coordinates, density),
            rough=_standing_for(coordinates, np.setdiff1d(cells, smooth_cells(real)[0])),
            bent=_standing_for(coordinates, bounded[~memory.integer[bounded]]),
            learners=list(learners.values()),
            steps=steps,
            locate=locate,
            publish=publish,
            value=value,
            gradient=gradient,
            programs={name: linker.program(own) for name, own in items.items()},
        )

    @property
    def size(self) -> int:
        return len(self.q)

    @property
    def cost(self) -> int:
        """Of one height, but for what routines count as they go."""
        return cost_of(self.value) + 10 * self.size


def _origins(coordinates: Coordinates) -> np.ndarray:
    """For each coordinate, a cell of the node that it helps to stand for."""
    return join([old[: len(new)] for old, new in zip(coordinates.old, coordinates.new)])


def _standing_for(coordinates: Coordinates, cells: np.ndarray) -> np.ndarray:
    return np.isin(_origins(coordinates), cells)


def _groups(coordinates: Coordinates, density: Density) -> list[np.ndarray]:
    """The smallest families are split into single coordinates, for as long as those are few."""
    origins, groups = _origins(coordinates), list[np.ndarray]()
    members = (np.flatnonzero(np.isin(origins, f.cells)) for f in density.unknown_families())
    for own in sorted(filter(len, members), key=len):
        few = len(groups) + len(own) <= thresholds.MOST_FOR_COVARIANCE
        groups += list(own[:, None]) if few else [own]
    rest = np.setdiff1d(np.arange(len(origins)), join(groups))
    return [*groups, rest] if len(rest) else groups


def _prior_draws(density: Density, cells: np.ndarray) -> Sequence[Item]:
    """Items that draw the cells from their priors, parents first and heedless of bounds."""
    space = density.space.fork()
    for family in density.unknown_families():
        entry, whole = family.distribution, len(family.writes()[1]) == len(family.cells)
        if whole and entry.proper and (entry.draw or entry.quantile) and not family.mutual:
            space.steps.append(
                replace(family.on(space), truncation=UNBOUNDED, limits=UNBOUNDED).draw()
            )
    return space.schedule(space.needed_for(cells))


@dataclass(frozen=True, eq=False)
class Terrain:
    """A landscape with a state of its own to work in, which holds all other unknowns still."""

    landscape: Landscape
    state: np.ndarray

    @property
    def work(self) -> float:
        return float(self.state[WORK])

    def _replay(self, name: str, given: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        inputs = self.landscape.q if name == "publish" else self.landscape.cells
        return replay(self.state, self.landscape.programs[name], inputs, given, outputs)[:-1].T

    def fit_coordinates(self, draws: np.ndarray) -> None:
        if learners := self.landscape.learners:
            probed = self._replay("probe", draws, join([one.probed for one in learners]))
            teach(learners, self.state, probed[np.isfinite(probed).all(axis=1)])

    def points_of(self, draws: np.ndarray) -> np.ndarray:
        return self._replay("locate", draws, self.landscape.q)

    def draws_of(self, points: np.ndarray) -> np.ndarray:
        return self._replay("publish", points, self.landscape.cells)

    def prior_points(self, draw: np.ndarray, count: int) -> np.ndarray:
        """NaN where a coordinate is of no use. Cells that cannot be drawn are those of `draw`."""
        landscape = self.landscape
        others = replace(self, state=self.state.copy())  # it redraws the unknowns held still too
        points = others._replay("prior", np.tile(draw, (count, 1)), landscape.q)
        useless = ~np.isfinite(points) | (landscape.bent & (abs(points) > _FARTHEST))
        return np.where(useless | (points == points[::-1]), np.nan, points)

    def heights(self, points: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        cells = self.landscape.q if cells is None else cells
        found = replay(self.state, self.landscape.value, cells, points, join([]))[0]
        return np.where(np.isfinite(found), found, -np.inf)

    def are_noise(self, points: np.ndarray) -> np.ndarray:
        """Marks the points at which huge terms cancel, and rounding can raise a false peak."""
        nudged = np.array([self.heights(points * (1 + nudge)) for nudge in _NUDGES])
        return np.ptp(np.where(np.isinf(nudged), nudged[0], nudged), axis=0) > _NOISY

    def heights_along(self, base: np.ndarray, coordinate: int, values: np.ndarray) -> np.ndarray:
        self.state[self.landscape.q] = base
        return self.heights(values[:, None], self.landscape.q[[coordinate]])

    def slopes(self, points: np.ndarray) -> np.ndarray:
        q, mirrored = self.landscape.q, self.landscape.q + self.state.view(np.int64)[MIRROR]
        return replay(self.state, self.landscape.gradient, q, points, mirrored)[:-1].T

    def climbed(self, start: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, float]:
        """The top that is reached by moving the `free` coordinates, and its height."""
        landscape, state = self.landscape, self.state
        state[landscape.q], size = start, landscape.size
        rough, enough = np.flatnonzero(free & landscape.rough), self.tolerance / 10
        for _ in range(6):
            height = climb(state, landscape.gradient, landscape.q, enough, free & ~landscape.rough)[
                0
            ]
            if not len(rough):
                break
            below, height = (
                height,
                _wander(state, landscape.value, state[landscape.q[0] :], rough, len(rough)),
            )
            if not height > below + enough:
                break
        return state[landscape.q[0] :][:size].copy(), height

    @property
    def tolerance(self) -> float:
        """Heights that differ by less are as good as equal."""
        return 0.5 + 0.05 * self.landscape.size

    def reaches(self, point: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Direction × side: the multiple of each at which the height has fallen by `DROP`."""
        landscape, found = self.landscape, np.empty((len(directions), 2))
        rows = np.ascontiguousarray(np.concatenate([point[None], directions]))
        q = self.state[landscape.q[0] :]
        _reach(self.state, landscape.value, q, landscape.size, rows, len(directions), found)
        return found


@routine
def _wander(state: State, value: Program, q: Cells, rough: Ints, count: int) -> float:
    """Try steps of many sizes in each listed coordinate, and keep those that lead up."""
    height = run(state, value)
    for attempt in range(count * _TRIES):
        k = rough[attempt % count]
        old = q[k]
        q[k] += normal(state) * math.exp(2 * normal(state) - 1)
        new = run(state, value)
        if height < new < math.inf:
            height = new
        else:
            q[k] = old
    return height


@routine
def _height_along(
    state: State, value: Program, q: Cells, size: int, origin: Floats, direction: Floats, t: float
) -> float:
    for k in range(size):
        q[k] = origin[k] + t * direction[k]
    return run(state, value)


@routine
def _reach(
    state: State, value: Program, q: Cells, size: int, rows: Floats, count: int, found: Floats
) -> None:
    """`rows` has the point and then the directions. Each reach is bracketed, then bisected."""
    level = _height_along(state, value, q, size, rows, rows, 0.0) - DROP
    for at in range(2 * count):
        direction, sign = shift(rows, (1 + at // 2) * size), at % 2 * 2 - 1.0
        inside, outside, t = 0.0, math.inf, 1.0
        while outside > 1.5 * inside and 1e-15 < t < 1e15:
            if _height_along(state, value, q, size, rows, direction, sign * t) > level:
                inside = t
            else:
                outside = t
            t = 3 * t if outside == math.inf else math.sqrt(inside * outside) if inside else t / 3
        found[at] = t
