"""A bounded node with no children contributes the probability of its bounds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pybugs.algebra.compound import candidates
from pybugs.algebra.expr import const
from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.traverse import evaluate, reads
from pybugs.graph import Family
from pybugs.library.discrete import BINOMIAL
from pybugs.plan.collapse.base import Collapse, rewritten, with_inputs
from pybugs.plan.coordinates import fixed_ends
from pybugs.plan.density import Density, cells_read, rows_of


def censored(density: Density) -> Collapse | None:
    space = density.space.fork()
    has_children = space.memory.mask(cells_read(density.stored()))
    for term in density.terms:
        for leaf in reads(term.expr):
            rows, cells = candidates(leaf, term.count)
            has_children[cells[cells != term.owner[rows]]] = True
    families = [
        bounded
        for family in density.unknown_families()
        if _has_exact_tails(family)
        for childless in family.on(space).where(~has_children[family.owner])
        for bounded in _with_all_bounds(childless)
    ]
    if not families:
        return None
    cells = join([family.cells for family in families])
    terms = rows_of(density.terms, [~np.isin(term.owner, cells) for term in density.terms])
    for family in families:
        inside = family.distribution.log_probability(family.bounds, family.arguments)
        pieces = [
            family.layout.scalar(inside - family.normaliser()),
            *family.guards("parameter", "rule"),
        ]
        terms += family.as_terms(pieces)
    redraw = with_inputs(space, [family.draw() for family in families])
    why = "it has no children, so only the probability of its bounds counts"
    return Collapse("integrated out", why, cells, rewritten(density, space, cells, terms), redraw)


def _has_exact_tails(family: Family) -> bool:
    entry = family.distribution
    if entry is BINOMIAL and not family.parameters[1].expr.range.integer:
        return False  # with a fractional size, the probabilities do not add up to the tails
    return bool(entry.log_tails) and entry.proper and not family.mutual


def _with_all_bounds(family: Family) -> list[Family]:
    """Bounds from dinterval and the like join the limits; nodes are split by which are finite."""
    memory, ends = family.space.memory, []
    natural = family.distribution.ends(family.arguments)
    for fixed, own, sign in zip(fixed_ends(memory, family.cells), natural, (-1, 1)):
        known = memory.known_rows(own, family.count)
        idle = known & (sign * fixed.data >= sign * evaluate(own, memory.value) - 1e-299)
        ends.append(np.where(idle, sign * np.inf, fixed.data))
    limits = maximum(family.limits[0], const(ends[0])), minimum(family.limits[1], const(ends[1]))
    family = replace(family, limits=limits)
    return [family.take(rows) for rows in groups_of(2 * np.isinf(ends[0]) + np.isinf(ends[1]))]
