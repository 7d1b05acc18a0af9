"""A bounded node with no children contributes the probability of its bounds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pybugs.algebra.compound import candidates
from pybugs.algebra.elementary import ceil, floor
from pybugs.algebra.expr import Expr, const
from pybugs.algebra.linear import Limit, limits
from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Term, cells_read, rows_of
from pybugs.algebra.traverse import addends, evaluate, reads, take
from pybugs.graph import Family
from pybugs.posterior.collapse import Collapse, rewritten, with_inputs
from pybugs.posterior.coordinates import fixed_ends
from pybugs.posterior.density import Density
from pybugs.rules.rule import Rewriting


def _censored(density: Density) -> Collapse | None:
    space, subjects = density.space.fork(), [_subject(term) for term in density.terms]
    has_children = space.memory.mask(cells_read(density.stored()))
    for term, subject in zip(density.terms, subjects):
        for leaf in (leaf for leaf in reads(term.expr) if leaf is not subject):
            rows, cells = candidates(leaf, term.count)
            has_children[cells[cells != term.owner[rows]]] = True
    fences = [(term, x) for term, x in zip(density.terms, subjects) if x is not None]
    fenced = join([_cells(term, subject) for term, subject in fences])
    has_children |= np.bincount(fenced, minlength=len(has_children)) > 1
    families = [
        bounded
        for family in density.unknown_families()
        if _has_exact_tails(family)
        for childless in family.on(space).where(~has_children[family.owner])
        for part in _with_fences(childless, fences)
        for bounded in _with_all_bounds(part)
    ]
    if not families:
        return None
    cells = join([family.cells for family in families])
    about = [t.owner if x is None else _cells(t, x) for t, x in zip(density.terms, subjects)]
    terms = rows_of(density.terms, [~np.isin(nodes, cells) for nodes in about])
    for family in families:
        terms += censored_terms(family)
    redraw = with_inputs(space, [family.draw() for family in families])
    why = "it has no children, so only the probability of its bounds counts"
    return Collapse("integrated out", why, cells, rewritten(density, space, cells, terms), redraw)


def censored_terms(family: Family) -> list[Term]:
    """The log probability that the nodes lie within their limits."""
    inside = family.distribution.log_probability(family.bounds, family.arguments)
    guards = family.guards("parameter", "requirement")
    return family.as_terms([family.layout.scalar(inside - family.normaliser()), *guards])


def bounds_on(subject: Expr, log_density: Expr) -> list[Limit] | None:
    """The limits that a log density puts on one of its loads, if it does nothing else."""
    found = {limit.guard: limit for limit in limits(log_density) if limit.leaf is subject}
    only_those = log_density.equals(0) or found.keys() >= set(addends(log_density))
    return list(found.values()) if only_those else None


def limited(family: Family, found: list[Limit], rows: np.ndarray) -> Family:
    """Each node with the limits of one of those rows, besides its own."""
    low, high = family.limits
    for limit in found:
        end = take(limit.bound, rows)
        if limit.strict and family.distribution.discrete:
            end = floor(end) + 1 if limit.is_lower else ceil(end) - 1
        low, high = (maximum(low, end), high) if limit.is_lower else (low, minimum(high, end))
    return replace(family, limits=(low, high))


def _cells(term: Term, leaf: Expr) -> np.ndarray:
    return np.broadcast_to(leaf.data, term.count)


def _subject(term: Term) -> Expr | None:
    """A *fence* is a term that only bounds another node, as dinterval does with unknown cutpoints.

    This is the load of that node: the one that differs in most rows.
    """
    leaves = dict.fromkeys(limit.leaf for limit in limits(term.expr))
    if any((_cells(term, leaf) == term.owner).any() for leaf in leaves):
        return None
    bounded = [leaf for leaf in leaves if bounds_on(leaf, term.expr)]
    return max(bounded, key=lambda leaf: len(np.unique(leaf.data)), default=None)


def _with_fences(family: Family, fences: list[tuple[Term, Expr]]) -> Iterator[Family]:
    """Nodes are split by which limits are infinite, so that those drop out of the formulas."""
    free = np.ones(family.count, bool)
    for term, subject in fences:
        _, own, rows = np.intersect1d(family.cells, _cells(term, subject), return_indices=True)
        found, free[own] = bounds_on(subject, term.expr) or [], False
        kinds = np.zeros(len(own), np.int64)
        for limit in found if len(own) else ():
            ends = evaluate(take(limit.bound, rows), family.space.memory.value)
            kinds = 2 * kinds + np.isinf(ends)
        for group in groups_of(kinds) if len(own) else ():
            yield limited(family.take(own[group]), found, rows[group])
    yield from family.where(free)


def _has_exact_tails(family: Family) -> bool:
    entry = family.distribution
    if (trials := family.trait(entry.as_binomial)) and not trials[1].range.integer:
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


CENSORING = Rewriting("censoring", _censored)
