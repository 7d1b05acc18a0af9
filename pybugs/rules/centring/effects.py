"""Coordinates for a block: bounds that depend on other unknowns, and learnt centring.

A random effect with prior mean m and precision t is written as

    x = (t m + h) / (t + I) + u / √(t + I),

where I and h, learnt in warm-up, describe a normal pseudo-observation that stands for the evidence
below x. I = 0 is the non-centred form and a large I the centred one; in between, u stays near a
standard normal along the whole funnel. Any I and h give the same posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pybugs.algebra.elementary import exp, log
from pybugs.algebra.expr import TINY, Expr, Range, load, wrap
from pybugs.algebra.linear import limits
from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Plate, Share, Term, cells_read
from pybugs.algebra.tensor import diagonal
from pybugs.algebra.traverse import take, take_all
from pybugs.graph import Family
from pybugs.posterior.coordinates import Coordinates, Learner, fixed_ends
from pybugs.posterior.density import Density, cells_written
from pybugs.rules.centring.joint import centre_jointly
from pybugs.rules.centring.spatial import spectra
from pybugs.rules.smooth.adaptation import fit_information

# The mean and precision of each cell, or near enough, from a family's arguments.
_LOCATIONS: dict[str, Callable[..., tuple[Any, Any]]] = {
    "dnorm": lambda x, mu, tau: (mu, tau),
    "dlnorm": lambda x, mu, tau: (mu, tau),
    "dt": lambda x, mu, tau, k: (mu, tau),
    "dlogis": lambda x, mu, tau: (mu, 0.3 * tau * tau),
    "ddexp": lambda x, mu, tau: (mu, 0.5 * tau * tau),
    "dmnorm": lambda x, mu, precision: (mu.expr, diagonal(precision).expr),
    "car.normal": lambda x, adj, weights, num, tau: (0, x.spread(tau)),
}


@dataclass
class Effects:
    """The cells that have learnt centring."""

    information: list[np.ndarray] = field(default_factory=list)
    pull: list[np.ndarray] = field(default_factory=list)
    probes: list[tuple[Plate, ...]] = field(default_factory=list)  # store x, m and t

    def learner(self) -> Learner:
        cells = join(self.information), join(self.pull)

        def learn(state: np.ndarray, *probed: np.ndarray) -> None:
            if len(probed[0]) > 4:
                state[cells[0]], state[cells[1]] = fit_information(*probed)

        return Learner(len(cells[0]), self.probes, learn)


def block_coordinates(
    density: Density, cells: np.ndarray, gone: np.ndarray, jointly: bool = False
) -> tuple[Coordinates, list[Learner]]:
    """Coordinates side by side for the cells. None reads a cell in `gone`, which is summed out."""
    space = density.space.fork()
    reserved = space.memory.allocate(len(cells) + 3, UNKNOWN, 0.0)  # NUTS pads to a multiple of 4
    coordinates, effects = Coordinates(space, reserved), Effects()
    unusable = join([gone, cells_written(space.affected_by(gone, space.steps))])
    # A cell that a total determines may depend on its own children, which would close a cycle.
    owners = join([family.cells for family in density.families])
    pivots = np.intersect1d(owners, cells_written(space.steps))
    unusable = join([unusable, pivots, cells_written(space.affected_by(pivots, space.steps))])
    learners = []
    if jointly and (joint := centre_jointly(density.only(cells), coordinates)):
        learners.append(joint)
        own = join(coordinates.old)
        unusable = join([unusable, own, cells_written(space.affected_by(own, space.steps))])
    bounded = join(
        [t.owner for t in density.terms for x in limits(t.expr) if (x.leaf.data == t.owner).any()]
    )
    for family in density.only(cells).unknown_families():
        if family.distribution.geometry in ("simplex", "positive definite"):
            coordinates.add_arrays(family)
        elif family.distribution.name in _LOCATIONS and not np.isin(family.owner, bounded).any():
            _centre(family.on(space), coordinates, effects, unusable)
    _bound(density, coordinates, np.setdiff1d(cells, join(coordinates.old)), unusable)
    return coordinates, [*learners, *[effects.learner()] * bool(effects.probes)]


def _centre(
    family: Family, coordinates: Coordinates, effects: Effects, unusable: np.ndarray
) -> None:
    space, name = coordinates.space, family.distribution.name
    if name == "car.normal" and _is_clear_of(family, unusable):
        for spectrum in spectra(family):
            seen = spectrum.components(coordinates.inverse)
            x = _standardise(
                coordinates, effects, spectrum.cells, seen, wrap(0), spectrum.precision
            )
            space.steps.append(Plate(spectrum.cells, spectrum.field(space, x)))
    memory, cells, logged = space.memory, family.cells, name == "dlnorm"
    mean, precision = map(wrap, _LOCATIONS[name](family.layout, *family.arguments))
    fits = (memory.kind[cells] == UNKNOWN) & (memory.high[cells] == np.inf)
    fits &= memory.low[cells] == (TINY if logged else -np.inf)
    fits &= ~memory.known_rows(mean + precision, len(cells)) & ~np.isin(
        cells, join(coordinates.old)
    )
    rows, read = cells_read(len(cells), mean, precision)
    fits[rows[np.isin(read, unusable)]] = False
    if fits.any():
        cells, prior = cells[fits], take_all([mean, precision], np.flatnonzero(fits))
        x = _standardise(
            coordinates, effects, cells, log(load(cells)) if logged else load(cells), *prior
        )
        space.steps.append(Plate(cells, exp(x) if logged else x))
        coordinates.jacobians += [Term(cells, x)] * logged


def _is_clear_of(family: Family, cells: np.ndarray) -> bool:
    return not np.isin(join([family.cells, family.reads()[1]]), cells).any()


def _standardise(
    coordinates: Coordinates,
    effects: Effects,
    cells: np.ndarray,
    seen: Expr,
    mean: Expr,
    precision: Expr,
) -> Expr:
    """New coordinates in place of `cells`, from which `seen` is computed; returns it in those."""
    memory, count = coordinates.space.memory, len(cells)
    information, pull = (memory.allocate(count, UNKNOWN, 0.0) for _ in range(2))
    memory.set_range(information, Range(0.0))
    memory.set_range(pull, Range())
    free, total = coordinates.replacing(cells, count), precision + memory.read(information)
    spread = total**-0.5
    centre = (precision * mean + memory.read(pull)) * spread * spread
    coordinates.inverse.steps.append(Plate(free, (seen - centre) * total**0.5))
    coordinates.jacobians.append(Term(cells, -0.5 * log(total)))
    effects.information.append(information)
    effects.pull.append(pull)
    effects.probes.append(tuple(Plate(memory.allocate(count), e) for e in (seen, mean, precision)))
    return centre + spread * memory.read(free)


def _bound(
    density: Density, coordinates: Coordinates, cells: np.ndarray, unusable: np.ndarray
) -> None:
    """A node's own guards give its bounds; of mutual ones, those set by earlier cells."""
    memory = density.space.memory
    ours, barred = memory.mask(cells), memory.mask(unusable)
    mutual = memory.mask(join([family.cells for family in density.families if family.mutual]))
    late = memory.mask(join([cells_written(density.space.steps), *coordinates.old]))
    found: list[Expr] = []
    source, position = np.full((2, len(cells)), -1), np.zeros((2, len(cells)), np.int64)
    for term in (term for term in density.terms if not isinstance(term, Share)):
        for limit in limits(term.expr):
            own = np.broadcast_to(limit.leaf.data, term.count)
            fits = ours[own] & (own == term.owner) & ~memory.known_rows(limit.bound, term.count)
            rows, read = cells_read(term.count, limit.bound)
            later = ((read >= own[rows]) & (memory.kind[read] == UNKNOWN)) | late[read]
            fits[rows[barred[read] | (mutual[own[rows]] & later)]] = False
            side = int(limit.is_lower)
            at = np.searchsorted(cells, own[fits])
            source[side, at], position[side, at] = len(found), np.flatnonzero(fits)
            found.append(limit.bound)
    for group in groups_of(source[0] * (len(found) + 1) + source[1]):
        own = cells[group]
        low, high = fixed_ends(memory, own)
        if source[1, group[0]] >= 0:
            low = maximum(low, take(found[source[1, group[0]]], position[1, group]))
        if source[0, group[0]] >= 0:
            high = minimum(high, take(found[source[0, group[0]]], position[0, group]))
        coordinates.add_scalars(own, (low, high))
