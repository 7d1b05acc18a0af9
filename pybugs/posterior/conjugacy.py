"""Conjugacy, found from the form of the log density and not from a table of distributions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pybugs.algebra.compound import candidates, variable
from pybugs.algebra.expr import BELOW_ONE, TINY, Expr, const, load, slope
from pybugs.algebra.linear import LOG, LOG_REST, ONE, SQUARE, X, expansion
from pybugs.algebra.logic import TRUTH, where
from pybugs.algebra.matrices import LOG_DET
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Call, Plate, Term
from pybugs.algebra.tensor import transpose
from pybugs.algebra.traverse import reads, substitute
from pybugs.graph import Family
from pybugs.graph.family import Edge
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Loop
from pybugs.library.multivariate import dirichlet_draw, wishart_draw
from pybugs.posterior.density import Density, cells_read

_BITS = {ONE: 0, X: 1, SQUARE: 2, LOG: 4, LOG_REST: 8}
_OTHER = 16
# The functions of x that each family's log density is made of, and its support.
_FAMILIES = {
    "normal": (_BITS[X] | _BITS[SQUARE], -np.inf, np.inf),
    "gamma": (_BITS[X] | _BITS[LOG], TINY, np.inf),
    "beta": (_BITS[LOG] | _BITS[LOG_REST], TINY, BELOW_ONE),
}


def conjugate_cells(density: Density, cells: np.ndarray) -> dict[str, np.ndarray]:
    """Those of the cells whose full conditional is normal, gamma or beta."""
    memory = density.space.memory
    asked, forms = memory.mask(cells[~memory.integer[cells]]), np.zeros(memory.size, np.int8)
    forms[cells_read(density.stored())] = _OTHER
    for term in density.terms:
        if not isinstance(term, Edge):
            for read, bits in _forms(term, asked):
                forms[read] |= bits
    cells = cells[asked[cells]]
    return {
        name: cells[
            (forms[cells] & ~bits == 0) & (memory.low[cells] == low) & (memory.high[cells] == high)
        ]
        for name, (bits, low, high) in _FAMILIES.items()
    }


def _forms(term: Term, asked: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Cells that the term reads, with the functions of them that it is made of."""
    keys = {}
    for leaf in reads(term.expr):
        rows, cells = candidates(leaf, term.count)
        if asked[cells].any():
            keys[leaf] = (rows * len(asked) + cells)[asked[cells]]
    ordered = np.sort(join(list(keys.values())))
    twice = ordered[1:][np.diff(ordered) == 0]
    overlapping = [leaf for leaf in keys if len(twice) and np.isin(keys[leaf], twice).any()]
    for leaf, own in keys.items():
        if leaf.op == "load" and leaf not in overlapping:
            found = expansion(term.expr, leaf)
        else:  # each of these leaves may or may not be the cell
            x, group = variable(leaf.range), overlapping if leaf in overlapping else [leaf]
            either = {other: where(variable(TRUTH), x, variable(other.range)) for other in group}
            found = expansion(substitute(term.expr, either), x)
        yield own % len(asked), _OTHER if found is None else sum(_BITS[basis] for basis in found)


def exact_array_draw(density: Density, family: Family) -> list[Any] | None:
    """Items that draw Dirichlet or Wishart nodes from their full conditional, if it is one.

    The coefficients of log x, or of x and log det x, are summed into the mirror of those cells.
    """
    space, simplex = density.space.fork(), family.distribution.geometry == "simplex"
    family, (steps, terms) = family.on(space), density.touching(family.cells)
    nodes = set(zip(family.owner.tolist(), family.layout.sizes.tolist()))
    for step in steps:
        if simplex or not isinstance(step, Call) or step.function is not LOG_DET:
            return None
        if not nodes.issuperset(map(tuple, step.table[:, :2].tolist())):
            return None
    determinants = np.concatenate([np.zeros((0, 4), np.int64), *(step.table for step in steps)])
    cells = join([family.cells, determinants[:, 2]])
    sums = _coefficient_sums(terms, space.memory.mask(cells), LOG if simplex else X)
    if sums is None:
        return None
    before, summed = len(space.steps), family.layout.like(slope(family.cells))
    if simplex:
        unknown = np.isin(family.cells, family.writes()[1])
        drawn = dirichlet_draw(summed.like((summed.expr + 1) * unknown))
    else:
        power = slope(determinants[:, 2])
        powers = space.memory.allocate(family.count)
        order = np.argsort(family.owner)
        node = order[np.searchsorted(family.owner[order], determinants[:, 0])]
        sums += [
            Plate(powers, const(0.0)),
            Loop([Output(power, load(powers[node]), adds=True)], len(node)),
        ]
        scale = summed.like(-summed.expr - transpose(summed).expr)
        drawn = wishart_draw(scale, 2 * load(powers) + (family.layout.shape[0] + 1.0))
    clear = Loop([Output(const(0.0), load(cells), mirrored=True)], len(cells))
    return [clear, *sums, *space.steps[before:], Plate(family.cells, drawn.expr)]


def _coefficient_sums(terms: list[Term], ours: np.ndarray, basis: str) -> list[Any] | None:
    loops: list[Any] = []
    for term in (term for term in terms if not isinstance(term, Edge)):

        def leaves(expr: Expr, count: int = term.count) -> list[Expr]:
            return [leaf for leaf in reads(expr) if ours[candidates(leaf, count)[1]].any()]

        outputs = []
        for leaf in leaves(term.expr):
            found = expansion(term.expr, leaf)
            if found is None or found.keys() - {ONE} != {basis} or leaves(found[basis]):
                return None
            outputs.append(Output(found[basis], leaf, adds=True, mirrored=True))
        loops.append(Loop(outputs, term.count))
    return loops
