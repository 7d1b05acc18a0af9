"""Conjugate leaves: gamma, beta and Dirichlet nodes, each with children of its own."""

from dataclasses import replace
from functools import partial

import numpy as np

from pybugs.algebra.elementary import log, log1p
from pybugs.algebra.expr import BELOW_ONE, TINY, Expr, add, const
from pybugs.algebra.linear import LOG, LOG_REST, ONE, Basis, X, expansion
from pybugs.algebra.logic import times
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.special import log_rising
from pybugs.algebra.steps import Plate, cells_read, rows_of
from pybugs.graph import Family
from pybugs.graph.family import Edge
from pybugs.library.continuous import beta_draw, gamma_draw
from pybugs.library.distribution import UNBOUNDED
from pybugs.library.multivariate import dirichlet_draw
from pybugs.posterior.collapse import (
    Collapse,
    leaves_among,
    read_indirectly,
    rewritten,
    summed_by,
    with_inputs,
)
from pybugs.posterior.density import Density
from pybugs.posterior.quadratic import quadratic_part
from pybugs.rules.rule import Rewriting
from pybugs.thresholds import FEWEST_LEAVES

# The functions of a node that its children may depend on.
_GAMMA, _BETA, _DIRICHLET = (LOG, X), (LOG, LOG_REST), (LOG,)


def _leaves(bases: tuple[Basis, ...], density: Density) -> Collapse | None:
    """The largest family of one kind that can be integrated out."""
    families = [family for family in density.unknown_families() if _bases(family) == bases]
    hidden = read_indirectly(density) if families else np.zeros(0, bool)
    for family in sorted(families, key=lambda family: -len(family.cells)):
        if not hidden[family.cells].any() and (found := _integrate(density, family, bases)):
            return found
    return None


def _bases(family: Family) -> tuple[Basis, ...]:
    """The functions of the nodes that are conjugate on their range; none if they do not qualify."""
    memory, cells, entry = family.space.memory, family.cells, family.distribution
    if family.mutual or len(family.writes()[1]) < len(cells) or (memory.low[cells] != TINY).any():
        return ()
    kind: tuple[Basis, ...]
    if family.layout.shape:
        kind, top = _DIRICHLET if entry.geometry == "simplex" else (), BELOW_ONE
    else:
        kind, top = (_GAMMA, np.inf) if memory.high[cells[0]] == np.inf else (_BETA, BELOW_ONE)
    return kind if (memory.high[cells] == top).all() else ()


def _declared_prior(family: Family, bases: tuple[Basis, ...]) -> list[Expr]:
    """The prior's parameters, where a trait gives them. They keep digits that its terms lose."""
    entry = family.distribution
    if bases == _DIRICHLET:
        return [family.parameters[0].expr]
    if family.bounds != UNBOUNDED:
        return []
    return family.trait(entry.as_gamma if bases == _GAMMA else entry.as_beta)


def _integrate(density: Density, family: Family, bases: tuple[Basis, ...]) -> Collapse | None:
    """Sum the children's coefficients of the bases, which then add to the prior's parameters."""
    space = density.space.fork()
    family, memory = family.on(space), space.memory
    cells, ours = family.cells, memory.mask(family.cells)
    if ours[cells_read(space.needed_by([family]))].any() or ours[family.reads()[1]].any():
        return None
    position = np.zeros(memory.size, np.int64)
    position[cells] = np.arange(len(cells))
    terms, sums, tied = [], {basis: const(0.0) for basis in bases}, []
    # Without declared parameters, the prior's own terms count as children of a flat prior.
    prior = _declared_prior(family, bases)
    others = [
        ~(ours[term.owner] & (bool(prior) or isinstance(term, Edge))) for term in density.terms
    ]
    for term in rows_of(density.terms, others):
        leaves = leaves_among(term, ours)
        if len(leaves) > 1:
            return None
        touches = np.broadcast_to(ours[leaves[0].data] if leaves else False, term.count)
        terms += rows_of([term], [~touches])
        for part in rows_of([term], [touches]):
            (leaf,) = leaves_among(part, ours)
            found = expansion(part.expr, leaf)
            if found is None or found.keys() - {ONE, *bases}:
                return None
            terms.append(replace(part, expr=found.pop(ONE, const(0.0))))
            tied.append(part.reads()[1])
            nodes = position[np.broadcast_to(leaf.data, part.count)]
            for basis, coefficient in found.items():
                sums[basis] += summed_by(space, nodes, len(cells), coefficient)
    constant = all(x.pure for x in (*sums.values(), *(p.expr for p in family.parameters)))
    # Discrete unknowns are better summed out themselves, or left with cheap conditionals.
    discrete = any((memory.integer[read] & (memory.kind[read] == UNKNOWN)).any() for read in tied)
    if not constant:
        if family.count < FEWEST_LEAVES or discrete:
            return None
        # The integral is not quadratic in what the children read. If that would cost the normal
        # block more cells than there are leaves, the normal block is the better choice.
        normal = quadratic_part(density).cells
        if sum(np.isin(normal, read).sum() for read in tied) > len(cells):
            return None
    flat = [const(1.0), const(0.0 if bases == _GAMMA else 1.0)]
    pieces, drawn = _marginal(family, bases, prior or flat, list(sums.values()))
    terms += family.as_terms([*family.pieces(pieces), *family.guards("parameter")])
    redraw = with_inputs(space, [Plate(cells, drawn)])
    why = f"its children are conjugate to {family.distribution.name}"
    return Collapse("integrated out", why, cells, rewritten(density, space, cells, terms), redraw)


def _marginal(
    family: Family, bases: tuple[Basis, ...], prior: list[Expr], sums: list[Expr]
) -> tuple[object, Expr]:
    """The integral over the prior, in a form that is accurate for huge shapes, and a draw."""
    if bases == _DIRICHLET:
        weights, counts = family.parameters[0], sums[0]
        total = log_rising(weights.sum(), weights.like(counts).sum())
        drawn = dirichlet_draw(weights.like(weights.expr + counts))
        return [weights.like(log_rising(weights.expr, counts)), -total], drawn.expr
    (a, b), (first, second) = prior, sums
    if bases == _BETA:
        integral = log_rising(a, first) + log_rising(b, second) - log_rising(a + b, first + second)
        return integral, beta_draw(a + first, b + second)
    own = -log(-second) if b.equals(0) else -a * log1p(-second / b)
    integral = add(log_rising(a, first), own, -times(first, log(b - second)))
    return integral, gamma_draw(a + first, b - second)


GAMMA_LEAVES = Rewriting("gamma leaves", partial(_leaves, _GAMMA))
BETA_LEAVES = Rewriting("beta leaves", partial(_leaves, _BETA))
DIRICHLET_LEAVES = Rewriting("Dirichlet leaves", partial(_leaves, _DIRICHLET))
