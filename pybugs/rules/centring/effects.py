"""Learnt centring of random effects.

A random effect with prior mean m and precision t is written as

    x = (t m + h) / (t + I) + u / √(t + I),

where I and h, learnt in warm-up, describe a normal pseudo-observation that stands for the evidence
below x. I = 0 is the non-centred form and a large I the centred one; in between, u stays near a
standard normal along the whole funnel. Any I and h give the same posterior.
"""

from dataclasses import dataclass, field

import numpy as np

from pybugs.algebra.elementary import exp, log
from pybugs.algebra.expr import TINY, Expr, Range, const, load
from pybugs.algebra.linear import ONE, SQUARE, X, expansion, limits
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Plate, Term, reads_by_row
from pybugs.algebra.traverse import take
from pybugs.algebra.workspace import Workspace
from pybugs.graph import Family
from pybugs.posterior.coordinates import Coordinates, Learner
from pybugs.posterior.density import Density
from pybugs.rules.rule import Centring


@dataclass
class Effects:
    """Cells that have learnt centring."""

    coordinates: Coordinates
    information: list[np.ndarray] = field(default_factory=list)
    pull: list[np.ndarray] = field(default_factory=list)
    probes: list[tuple[Plate, ...]] = field(default_factory=list)  # store x, m and t

    def standardise(self, cells: np.ndarray, x: Expr, mean: Expr, precision: Expr) -> Expr:
        """Put new coordinates in place of `cells`, from which x is computed. Returns x in those."""
        coordinates, count = self.coordinates, len(cells)
        memory = coordinates.space.memory
        information, pull = (memory.allocate(count, UNKNOWN, 0.0) for _ in range(2))
        memory.set_range(information, Range(0.0))
        memory.set_range(pull, Range())
        free, total = coordinates.replacing(cells, count), precision + memory.read(information)
        spread = total**-0.5
        centre = (precision * mean + memory.read(pull)) * spread * spread
        coordinates.inverse.steps.append(Plate(free, (x - centre) * total**0.5))
        coordinates.jacobians.append(Term(cells, -0.5 * log(total)))
        self.information.append(information)
        self.pull.append(pull)
        self.probes.append(tuple(Plate(memory.allocate(count), e) for e in (x, mean, precision)))
        return centre + spread * memory.read(free)

    def learner(self) -> Learner | None:
        cells = join(self.information), join(self.pull)

        def learn(state: np.ndarray, *probed: np.ndarray) -> None:
            if len(probed[0]) > 4:
                state[cells[0]], state[cells[1]] = fit_information(*probed)

        return Learner(len(cells[0]), self.probes, learn) if self.probes else None


def unbounded_families(density: Density) -> list[Family]:
    """The unknown nodes, but for those whose own terms bound them by other unknowns."""
    bounded = join(
        [t.owner for t in density.terms for x in limits(t.expr) if (x.leaf.data == t.owner).any()]
    )
    return [f for f in density.unknown_families() if not np.isin(f.owner, bounded).any()]


def _centre_effects(density: Density, coordinates: Coordinates) -> Learner | None:
    effects, space = Effects(coordinates), coordinates.space
    for family in unbounded_families(density):
        memory, cells, logged = space.memory, family.cells, family.distribution.logged
        fits = (memory.kind[cells] == UNKNOWN) & (memory.high[cells] == np.inf)
        fits &= memory.low[cells] == (TINY if logged else -np.inf)
        fits &= ~np.isin(cells, join(coordinates.old))
        if not fits.any() or not (prior := _location(family.on(space))):
            continue
        fits &= ~memory.known_rows(prior[0] + prior[1], len(cells))
        rows, read = reads_by_row(len(cells), *prior)
        fits[rows[np.isin(read, coordinates.barred)]] = False
        if fits.any():
            cells, prior = cells[fits], [take(part, np.flatnonzero(fits)) for part in prior]
            x = effects.standardise(cells, log(load(cells)) if logged else load(cells), *prior)
            space.steps.append(Plate(cells, exp(x) if logged else x))
            if logged:
                coordinates.jacobians.append(Term(cells, x))
    return effects.learner()


def _location(family: Family) -> list[Expr]:
    """Each cell's prior mean and precision, from a trait or from a quadratic log density."""
    if family.distribution.location or family.layout.shape:
        return family.trait(family.distribution.location)
    scratch = Workspace(family.space.memory)
    pieces = family.on(scratch).densities()
    if len(pieces) != 1 or pieces[0].shape or scratch.steps:
        return []
    powers = expansion(pieces[0].expr, family.value.expr) or {}
    if SQUARE not in powers or powers.keys() - {ONE, X, SQUARE}:
        return []
    precision = -2 * powers[SQUARE]
    return [powers.get(X, const(0.0)) / precision, precision]


EFFECT_CENTRING = Centring("learnt centring", _centre_effects)


def fit_information(
    x: np.ndarray, mean: np.ndarray, precision: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each random effect, the normal pseudo-observation that stands for all evidence below it.

    Returns its precision and that times its value, by maximum likelihood of x given the prior's
    mean and precision in each draw.
    """
    typical = np.median(precision, axis=0)
    with np.errstate(all="ignore"):
        information = np.maximum(1 / (x.var(axis=0) + 1e-12 / typical) - typical, 0)
        for last in [False] * 6 + [True]:
            variance = 1 / (precision + information)
            gap = x - precision * mean * variance
            pull = gap.sum(axis=0) / variance.sum(axis=0)
            if not last:
                excess = (variance - np.square(gap - pull * variance)).sum(axis=0)
                step = excess / np.square(variance).sum(axis=0)
                total = information + typical
                information = np.maximum(information + np.clip(step, -0.7 * total, 3 * total), 0)
    usable = np.isfinite(information) & np.isfinite(pull)
    return np.where(usable, information, 0), np.where(usable, pull, 0)
