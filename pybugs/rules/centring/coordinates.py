"""Free coordinates for a set of continuous unknowns: centred where a rule can, else by bounds."""

from collections.abc import Sequence

import numpy as np

from pybugs.algebra.expr import Expr
from pybugs.algebra.linear import limits
from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Share, cells_written, reads_by_row
from pybugs.algebra.traverse import take
from pybugs.posterior.coordinates import Coordinates, Learner, fixed_ends
from pybugs.posterior.density import Density
from pybugs.rules.rule import Centring


def free_coordinates(
    density: Density, gone: np.ndarray, rules: Sequence[Centring], spare: int = 0
) -> tuple[Coordinates, dict[str, Learner]]:
    """Coordinates side by side for the unknowns, and what each rule has to learn of them.

    None reads a cell in `gone`, which is integrated out. Room is left for `spare` more.
    """
    space, cells = density.space.fork(), density.cells
    # NUTS pads its vectors to a multiple of 4.
    reserved = space.memory.allocate(len(cells) + spare + 3, UNKNOWN, 0.0)
    coordinates = Coordinates(space, reserved)
    # A cell that a total determines may depend on its own children, which would close a cycle.
    owners = join([family.cells for family in density.families])
    coordinates.bar(join([gone, np.intersect1d(owners, cells_written(space.steps))]))
    learners = {
        rule.name: learner for rule in rules if (learner := rule.claim(density, coordinates))
    }
    for family in density.constrained_arrays():
        coordinates.add_arrays(family)
    _bound(density, coordinates, np.setdiff1d(cells, join(coordinates.old)))
    return coordinates, learners


def _bound(density: Density, coordinates: Coordinates, cells: np.ndarray) -> None:
    """A node's own guards give its bounds; of mutual ones, those set by earlier cells."""
    memory = density.space.memory
    ours, barred = memory.mask(cells), memory.mask(coordinates.barred)
    mutual = memory.mask(join([family.cells for family in density.families if family.mutual]))
    late = memory.mask(join([cells_written(density.space.steps), *coordinates.old]))
    found: list[Expr] = []
    source, position = np.full((2, len(cells)), -1), np.zeros((2, len(cells)), np.int64)
    for term in (term for term in density.terms if not isinstance(term, Share)):
        for limit in limits(term.expr):
            own = np.broadcast_to(limit.leaf.data, term.count)
            fits = ours[own] & (own == term.owner) & ~memory.known_rows(limit.bound, term.count)
            rows, read = reads_by_row(term.count, limit.bound)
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
