"""The priors of coefficients, as polynomials, and those of indicators."""

from dataclasses import dataclass

import numpy as np

from pybugs.algebra.expr import Expr, const
from pybugs.algebra.linear import LOG, LOG_REST, ONE, expansion
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Term, cells_read, rows_of
from pybugs.algebra.traverse import reads, substitute
from pybugs.graph.family import Edge
from pybugs.posterior.conjugacy import conjugate_cells
from pybugs.posterior.density import Density
from pybugs.rules.selection.roles import Role


@dataclass(frozen=True)
class Monomial:
    """In each row, a factor times one coefficient or two, by their numbers."""

    coefficients: tuple[np.ndarray, ...]
    factor: Expr

    @property
    def count(self) -> int:
        return len(self.coefficients[0])


def normal_prior(term: Term, coefficients: Role) -> tuple[list[Monomial], Term] | None:
    """A term of a coefficient's own prior as monomials and the rest, if it is quadratic."""
    leaves = coefficients.leaves(term.expr)
    numbers = [coefficients.by_row(leaf, term.count) for leaf in leaves]
    if len(leaves) > 2 or any((own < 0).any() for own in numbers):
        return None
    if (coefficients.number(term.owner) < 0).any():
        return None
    parts = expansion(term.expr, *leaves)
    if parts is None or parts.keys() & {LOG, LOG_REST}:
        return None
    rest = Term(term.owner, parts.pop(ONE, const(0.0)))
    return [Monomial(tuple(numbers[k] for k in basis), x) for basis, x in parts.items()], rest


def both_ways(term: Term, indicators: Role, expr: Expr) -> tuple[np.ndarray, list[Expr]]:
    """The one indicator of each row of a term, and a part of it at the low and the high value."""
    (leaf,), memory = indicators.leaves(term.expr), indicators.memory
    values = (const(memory.low[leaf.data] + bit) for bit in (0, 1))
    exprs = [memory.refresh(substitute(expr, {leaf: value}), term.count) for value in values]
    return indicators.by_row(leaf, term.count), exprs


class IndicatorPrior:
    """All that the density says of the indicators without reading a coefficient.

    A *share* is a beta-distributed inclusion probability. It has two shapes, and each of its
    indicators counts towards one of them when high, its *side*, and towards the other when low.
    """

    def __init__(
        self, density: Density, indicators: Role, terms: list[Term], stored: Role, taken: np.ndarray
    ) -> None:
        """`stored` cells depend on indicators; `taken` ones are read by the coefficients' terms."""
        self.indicators = indicators
        self.joint: list[Term] = []
        self.separate: list[Term] = []  # each row reads one indicator
        for term in terms:
            leaves = indicators.leaves(term.expr)
            if len(leaves) > 1 or stored.leaves(term.expr):
                self.joint.append(term)
            elif leaves:
                self.separate += rows_of([term], [indicators.by_row(leaves[0], term.count) >= 0])
        self.sides = np.full(len(indicators), -1)
        self.shape_parts: list[tuple[np.ndarray, Expr]] = []  # shapes by number, and what they gain
        read = Role(indicators.memory, np.setdiff1d(cells_read(self.separate), taken))
        hoped = density.cells[read.number(density.cells) >= 0]
        hoped = np.setdiff1d(hoped, join([cells_read(self.joint), indicators.cells]))
        self.shares = Role(indicators.memory, hoped[:0])
        if len(hoped):
            self._integrate(density, Role(read.memory, conjugate_cells(density, hoped)["beta"]))

    def _integrate(self, density: Density, shares: Role) -> None:
        """Take the shares out of the separate terms, if all of them are plain Bernoulli ones."""
        sides, shape_parts, separate = self.sides.copy(), [], []
        for term in (term for term in density.terms if not isinstance(term, Edge)):
            leaves = shares.leaves(term.expr)
            if len(leaves) > 1 or any(
                leaf.op == "pick" and len(shares.read_by(term.count, leaf))
                for leaf in reads(term.expr)
            ):
                return
            for leaf in leaves:
                numbers, logs = shares.by_row(leaf, term.count), expansion(term.expr, leaf)
                if logs is None or (numbers < 0).any():
                    return
                for side, basis in enumerate((LOG, LOG_REST)):
                    shape_parts.append((2 * numbers + side, logs.get(basis, const(0.0))))
        for term in self.separate:
            for leaf in shares.leaves(term.expr):
                logs = expansion(term.expr, leaf) or {}
                which, ups = both_ways(term, self.indicators, logs.get(LOG, const(0.0)))
                downs = both_ways(term, self.indicators, logs.get(LOG_REST, const(0.0)))[1]
                rise, fall = ups[1] - ups[0], downs[0] - downs[1]
                once = (sides[which] < 0).all() and len(np.unique(which)) == len(which)
                if not (once and rise is fall and abs(rise).equals(1)):
                    return
                sides[which] = 2 * shares.by_row(leaf, term.count) + (rise.data < 0)
                term = Term(term.owner, logs.get(ONE, const(0.0)))
            separate += [term] if self.indicators.leaves(term.expr) else []
        self.shares, self.sides = shares, sides
        self.shape_parts, self.separate = shape_parts, separate
