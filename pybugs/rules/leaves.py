"""Conjugate leaves: gamma, beta and Dirichlet nodes, each with children of its own."""

from dataclasses import replace

import numpy as np

from pybugs.algebra.elementary import log, log1p
from pybugs.algebra.expr import BELOW_ONE, TINY, Expr, add, const, wrap
from pybugs.algebra.linear import LOG, LOG_REST, ONE, X, expansion
from pybugs.algebra.logic import times
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.special import log_rising
from pybugs.algebra.steps import Plate
from pybugs.graph import Family
from pybugs.library.continuous import beta_draw, gamma_draw
from pybugs.library.distribution import UNBOUNDED, Formula
from pybugs.library.multivariate import dirichlet_draw
from pybugs.posterior.collapse import (
    Collapse,
    leaves_among,
    read_indirectly,
    rewritten,
    summed_by,
    with_inputs,
)
from pybugs.posterior.density import Density, cells_read, rows_of

_FEWEST = 4  # nodes worth integrating out, unless the integral is a constant
# The two parameters of the gamma or beta distribution that each of these is.
_GAMMAS: dict[str, Formula] = {
    "dgamma": lambda a, b: (a, b),
    "dexp": lambda b: (1, b),
    "dchisqr": lambda k: (0.5 * k, 0.5),
}
_BETAS: dict[str, Formula] = {"dbeta": lambda a, b: (a, b), "dunif": lambda a, b: (1, 1)}


def conjugate_leaves(density: Density, spared: np.ndarray) -> Collapse | None:
    """One family of them. It yields to the cells `spared` if it would tie up more of those."""
    hidden = read_indirectly(density)
    for family in sorted(density.unknown_families(), key=lambda family: -len(family.cells)):
        bases = _bases(family)
        if bases and not hidden[family.cells].any():
            if found := _integrate(density, family, bases, spared):
                return found
    return None


def _bases(family: Family) -> tuple[str, ...]:
    """The functions of a node that its children may depend on; none if it does not qualify."""
    memory, name, cells = family.space.memory, family.distribution.name, family.cells
    if family.mutual or family.bounds != UNBOUNDED or len(family.writes()[1]) < len(cells):
        return ()
    if name == "dunif" and not all(p.expr.equals(end) for p, end in zip(family.parameters, (0, 1))):
        return ()
    top = np.inf if name in _GAMMAS else BELOW_ONE
    if (memory.low[cells] != TINY).any() or (memory.high[cells] != top).any():
        return ()
    if name in _GAMMAS:
        return LOG, X
    return (LOG, LOG_REST) if name in _BETAS else (LOG,) if name == "ddirch" else ()


def _integrate(
    density: Density, family: Family, bases: tuple[str, ...], spared: np.ndarray
) -> Collapse | None:
    space = density.space.fork()
    family, memory = family.on(space), space.memory
    cells, ours = family.cells, memory.mask(family.cells)
    if ours[cells_read(space.needed_by([family]))].any() or ours[family.reads()[1]].any():
        return None
    position = np.zeros(memory.size, np.int64)
    position[cells] = np.arange(len(cells))
    terms, sums, tied = [], {basis: const(0.0) for basis in bases}, []
    for term in rows_of(density.terms, [~np.isin(t.owner, family.owner) for t in density.terms]):
        leaves = leaves_among(term, ours)
        if len(leaves) > 1:
            return None
        touches = (
            ours[np.broadcast_to(leaves[0].data, term.count)]
            if leaves
            else np.zeros(term.count, bool)
        )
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
    rivals = sum(np.isin(spared, read).sum() for read in tied)
    # Discrete unknowns are better summed out themselves, or left with cheap conditionals.
    discrete = any((memory.integer[read] & (memory.kind[read] == UNKNOWN)).any() for read in tied)
    if not constant and (family.count < _FEWEST or rivals > len(cells) or discrete):
        return None
    pieces, drawn = _marginal(family, *sums.values())
    terms += family.as_terms([*family.pieces(pieces), *family.guards("parameter")])
    redraw = with_inputs(space, [Plate(cells, drawn)])
    why = f"its children are conjugate to {family.distribution.name}"
    return Collapse("integrated out", why, cells, rewritten(density, space, cells, terms), redraw)


def _marginal(family: Family, first: Expr, second: Expr | None = None) -> tuple[object, Expr]:
    """The integral over the prior, in a form that is accurate for huge shapes, and a draw."""
    name = family.distribution.name
    if second is None:
        (weights,) = family.parameters
        total = log_rising(weights.sum(), weights.like(first).sum())
        drawn = dirichlet_draw(weights.like(weights.expr + first))
        return [weights.like(log_rising(weights.expr, first)), -total], drawn.expr
    a, b = map(wrap, (_GAMMAS | _BETAS)[name](*family.arguments))
    if name in _GAMMAS:
        integral = add(
            log_rising(a, first), -a * log1p(-second / b), -times(first, log(b - second))
        )
        return integral, gamma_draw(a + first, b - second)
    integral = log_rising(a, first) + log_rising(b, second) - log_rising(a + b, first + second)
    return integral, beta_draw(a + first, b + second)
