"""Free real coordinates for bounded cells, simplexes and positive definite matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pybugs.algebra import draws
from pybugs.algebra.elementary import exp, floor, ilogit, log
from pybugs.algebra.expr import BELOW_ONE, TINY, Range, const, load
from pybugs.algebra.logic import clip, maximum, require, where
from pybugs.algebra.matrices import cholesky
from pybugs.algebra.memory import UNKNOWN, Memory
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Cut, Plate, Schedule, Term, cells_written, rows_of
from pybugs.algebra.tensor import matrix_product, transpose
from pybugs.algebra.traverse import take
from pybugs.algebra.workspace import Workspace
from pybugs.graph import Family
from pybugs.graph.family import Edge
from pybugs.library.distribution import Bounds
from pybugs.posterior.density import Density


def fixed_ends(memory: Memory, cells: np.ndarray) -> Bounds:
    """The cells' ranges, with 0 and 1 for the numbers that stand just inside them."""
    ends = (memory.low[cells], memory.high[cells])
    low, high = (const(np.select([abs(e) == TINY, e == BELOW_ONE], [0.0, 1.0], e)) for e in ends)
    return low, high


@dataclass(frozen=True)
class Learner:
    """Fits some coordinates in warm-up, from three figures that are probed at each draw."""

    size: int  # how many coordinates
    probes: list[tuple[Plate, ...]]
    learn: Callable[..., None]  # (state, an array of draw × cell for each of the figures)
    joint: bool = False  # if so, the coordinates do not exist until it has learnt

    @property
    def plates(self) -> list[Plate]:
        return [plate for plates in self.probes for plate in plates]

    @property
    def probed(self) -> np.ndarray:
        return join([plates[k].target for k in range(3) for plates in self.probes])


def teach(learners: Sequence[Learner], state: np.ndarray, figures: np.ndarray) -> None:
    """`figures` has a row for each draw, which begins with all the learners' probed cells."""
    ends = np.cumsum([len(one.probed) for one in learners])
    for one, own in zip(learners, np.split(figures, ends, axis=1)):
        one.learn(state, *np.split(own, 3, axis=1))


@dataclass
class Coordinates:
    """New unknowns, of which some old ones become functions."""

    space: Workspace  # gains the steps that compute the old from the new
    reserved: np.ndarray = field(default_factory=lambda: join([]))  # for new ones, side by side
    inverse: Workspace = field(init=False)  # gains those that compute the new from the old
    old: list[np.ndarray] = field(default_factory=list)
    new: list[np.ndarray] = field(default_factory=list)
    jacobians: list[Term] = field(default_factory=list)
    barred: np.ndarray = field(default_factory=lambda: join([]))  # no later ones may read these

    def __post_init__(self) -> None:
        self.inverse = Workspace(self.space.memory)

    def bar(self, cells: np.ndarray) -> None:
        """Keep the coordinates that are added from now on from depending on these cells."""
        below = cells_written(self.space.affected_by(cells, self.space.steps))
        self.barred = join([self.barred, cells, below])

    def replacing(self, old: np.ndarray, count: int) -> np.ndarray:
        if len(self.reserved):
            new, self.reserved = self.reserved[:count], self.reserved[count:]
        else:
            new = self.space.memory.allocate(count, UNKNOWN)
        self.space.memory.set_range(new, Range())
        self.old.append(old)
        self.new.append(new)
        return new

    def add_scalars(self, cells: np.ndarray, bounds: Bounds | None = None) -> None:
        """Logarithms or logits of the distances to each cell's fixed range, or to `bounds`."""
        memory = self.space.memory
        low, high = bounds or fixed_ends(memory, cells)
        has_low, has_high = (
            np.broadcast_to(np.isfinite(end.data) if end.op == "const" else True, len(cells))
            for end in (low, high)
        )
        for rows in groups_of(2 * has_low + has_high):
            own, bottom, top = cells[rows], take(low, rows), take(high, rows)
            free = self.replacing(own, len(own))
            u, x = memory.read(free), load(own)
            above, below = (log(maximum(gap, TINY)) for gap in (x - bottom, top - x))
            if has_low[rows[0]] and has_high[rows[0]]:
                value, back = bottom + (top - bottom) * ilogit(u), above - below
                jacobian = log(top - bottom) + log(ilogit(u)) + log(ilogit(-u))
            elif has_low[rows[0]]:
                value, back, jacobian = bottom + exp(u), above, u
            elif has_high[rows[0]]:
                value, back, jacobian = top - exp(u), below, u
            else:
                value, back, jacobian = u, x, const(0.0)
            self.space.steps.append(Plate(own, value))
            self.inverse.steps.append(Plate(free, back))
            self.jacobians.append(Term(own, jacobian))

    def add_counts(self, cells: np.ndarray) -> None:
        """Each is the floor of its coordinate, which is uniform between whole numbers."""
        if len(cells):
            memory = self.space.memory
            low, high = memory.low[cells], memory.high[cells]
            free = self.replacing(cells, len(cells))
            u = memory.read(free)
            self.space.steps.append(Plate(cells, clip(floor(u), low, high)))
            self.inverse.steps.append(Plate(free, load(cells) + draws.uniform()))
            self.jacobians.append(Term(cells, require(low <= u) + require(u < high + 1)))

    def add_arrays(self, family: Family) -> None:
        simplex = family.distribution.geometry == "simplex"
        (self._add_simplexes if simplex else self._add_matrices)(family.on(self.space))

    def _add_simplexes(self, family: Family) -> None:
        """Log ratios to the last cell that is not fixed at 0."""
        space, (rows, cells) = self.space, family.writes()
        is_last = np.diff(rows, append=-1) != 0
        free = self.replacing(cells, int((~is_last).sum()))
        sources = np.repeat(space.store(const(0.0), 1), len(cells))
        sources[~is_last] = free
        ratios = family.layout.shaped(np.bincount(rows)).like(space.memory.read(sources))
        top = ratios.max()
        total = top + log(ratios.like(exp(ratios.expr - ratios.spread(top))).sum())
        shares = ratios.expr - ratios.spread(ratios.scalar(total).stored().expr)
        space.steps.append(Plate(cells, exp(shares)))
        self.jacobians.append(Term(family.owner[rows], shares))
        if len(free):
            logs = [log(maximum(load(c[~is_last]), TINY)) for c in (cells, cells[is_last][rows])]
            self.inverse.steps.append(Plate(free, logs[0] - logs[1]))

    def _add_matrices(self, family: Family) -> None:
        """The Cholesky factor, with the logarithm of its diagonal."""
        space, layout = self.space, family.layout
        i, j = layout.indices
        lower, on_diagonal = np.flatnonzero(i >= j), (i == j) * 1.0
        free = self.replacing(family.cells, len(lower))
        sources = np.repeat(space.store(const(0.0), 1), layout.count)
        sources[lower] = free
        raw = space.memory.read(sources)
        factor = layout.like(where(on_diagonal, exp(raw), raw)).stored()
        space.steps.append(Plate(family.cells, matrix_product(factor, transpose(factor)).expr))
        weight = on_diagonal * (layout.shape[0][layout.row] - i + 1)
        jacobian = raw * weight + on_diagonal * np.log(2)
        self.jacobians.append(Term(family.owner[layout.row], jacobian))
        given = cholesky(family.on(self.inverse).value).expr
        self.inverse.steps.append(Plate(free, take(where(on_diagonal, log(given), given), lower)))

    def applied_to(self, density: Density) -> Density:
        """The same distribution over the new unknowns. They have no floor, and so no edges."""
        old = join(self.old)
        kept = [~np.isin(t.owner, old) | (not isinstance(t, Edge)) for t in density.terms]
        terms = [*rows_of(density.terms, kept), *self.jacobians]
        cells = join([density.without(old).cells, *self.new])
        return Density(self.space, terms, cells, density.families).inlined()

    def forward(self) -> Schedule:
        """The items that compute the old unknowns from the new, within their ranges."""
        memory, old = self.space.memory, join(self.old)
        bounded = old[np.isfinite(memory.low[old]) | np.isfinite(memory.high[old])]
        held = clip(load(bounded), memory.low[bounded], memory.high[bounded])
        steps = self.space.needed_for(old, [s for s in self.space.steps if not isinstance(s, Cut)])
        return [*self.space.schedule(steps), Plate(bounded, held)]
