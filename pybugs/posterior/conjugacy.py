"""Conjugacy, found from the form of the log density and not from a table of distributions."""

from collections.abc import Iterator

import numpy as np

from pybugs.algebra.compound import candidates, variable
from pybugs.algebra.expr import BELOW_ONE, TINY
from pybugs.algebra.linear import LOG, LOG_REST, ONE, SQUARE, X, expansion
from pybugs.algebra.logic import TRUTH, where
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Term, cells_read
from pybugs.algebra.traverse import reads, substitute
from pybugs.graph.family import Edge
from pybugs.posterior.density import Density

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
