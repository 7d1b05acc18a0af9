"""Walls: the equations and inequalities that must hold wherever a density is positive.

They are read off its terms, so every spelling of a constraint gives the same wall. Some may be
missed, but each one that is found does hold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from pybugs.algebra.compound import candidates
from pybugs.algebra.derivative import gradient
from pybugs.algebra.expr import Expr, const, mul
from pybugs.algebra.logic import is_truth
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join, spans, starts_of
from pybugs.algebra.reductions import SUM
from pybugs.algebra.steps import Call, Definition, Plate, Term, cells_written
from pybugs.algebra.traverse import addends, evaluate, reads, take, walk
from pybugs.posterior.density import Density

ZERO, AT_LEAST_ZERO, ABOVE_ZERO = range(3)  # what a wall asks of its gap
_ROUNDING = 1e-6  # a tolerance within this share of the total only allows for rounding
_LINEAR = ("load", "add", "mul", "times", "divide", "where")
_INCREASING = ("exp", "log", "ilogit", "phi")
_LONGEST_SEARCH = 10_000  # branches of an integer program; a count, so that a seed fixes the result


class Slopes(NamedTuple):
    """A sparse matrix of rows by cells. NaN marks a dependence that is not linear."""

    row: np.ndarray
    cell: np.ndarray
    value: np.ndarray

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(*(part[chosen] for part in self))


@dataclass(frozen=True)
class _Piece:
    rows: np.ndarray  # of a term
    gap: Expr
    kind: int


class Walls:
    """Each array has an entry for each wall. `rows` counts through the terms, end to end."""

    def __init__(
        self, density: Density, terms: Sequence[Term], sources: np.ndarray,
        equations_only: bool = False,
    ) -> None:  # fmt: skip
        """Slopes are followed back through the stored cells that depend on the `sources`."""
        self.density, self.memory, self._sources = density, density.space.memory, sources
        firsts = starts_of(np.array([term.count for term in terms], np.int64))
        found = [
            (first, term, piece)
            for first, term in zip(firsts, terms)
            for piece in _finite(term.expr, np.ones(term.count, bool))
            if piece.kind == ZERO or not equations_only
        ]
        self._gaps = [Term(term.owner[piece.rows], piece.gap) for _, term, piece in found]
        self.rows = join([first + piece.rows for first, _, piece in found])
        self.kinds = join([np.full(len(piece.rows), piece.kind) for *_, piece in found])
        self.owners = join([gap.owner for gap in self._gaps])

    def __len__(self) -> int:
        return len(self.rows)

    def gaps(self, state: np.ndarray) -> np.ndarray:
        """Where a state stands, if its stored cells are current."""
        return join([np.broadcast_to(evaluate(gap.expr, state), gap.count) for gap in self._gaps])

    @cached_property
    def slopes(self) -> Slopes:
        """Of the gaps, with respect to the sources and any other cells met on the way."""
        return self.slopes_at(None)

    def any_of(self, chosen: np.ndarray) -> np.ndarray:
        """Marks the walls that have one of the chosen entries of `slopes`."""
        return np.bincount(self.slopes.row[chosen], minlength=len(self)) > 0

    def slopes_at(self, state: np.ndarray | None) -> Slopes:
        """Given a state, smooth gaps that are not linear get their tangents there."""
        space = self.density.space
        stored = space.needed_by(self._gaps, self.density.stored()) if len(self) else []
        stored = space.affected_by(self._sources, stored)
        found, parts = self._slopes_of(self._gaps, state), self._slopes_of(stored, state)
        computed = self.memory.mask(cells_written(stored))
        done = [found.where(~computed[found.cell])]
        while len((found := found.where(computed[found.cell])).row):  # the chain rule
            first, last = (np.searchsorted(parts.row, found.cell, s) for s in ("left", "right"))
            inner = spans(first, last - first)
            outer = np.repeat(np.arange(len(first)), last - first)
            values = found.value[outer] * parts.value[inner]
            found = _summed([Slopes(found.row[outer], parts.cell[inner], values)])
            done.append(found.where(~computed[found.cell]))
        return _summed(done)

    def _slopes_of(self, steps: Sequence[Definition | Term], state: np.ndarray | None) -> Slopes:
        """A row is the cell that a step writes, or else the number of a wall."""
        found, first = [], 0
        for step in steps:
            if isinstance(step, Call):
                rows, cells = step.reads()
                writers, written = step.writes()
                sizes = np.bincount(writers, minlength=step.count)
                targets = written[spans(starts_of(sizes)[rows], sizes[rows])]
                value = 1.0 if step.function.forward is SUM.forward else np.nan
                found.append(
                    Slopes(targets, cells.repeat(sizes[rows]), np.full(len(targets), value))
                )
                continue
            targets = step.target if isinstance(step, Plate) else first + np.arange(step.count)
            first += step.count
            for leaf, value in _leaf_slopes(step.expr, state):
                rows, cells = candidates(leaf, step.count)
                found.append(Slopes(targets[rows], cells, np.broadcast_to(value, step.count)[rows]))
        return _summed([part.where(self.memory.kind[part.cell] != KNOWN) for part in found])

    def rule_out(self, cell: int, low: float, high: float) -> bool:
        """Whether interval arithmetic shows that the cell cannot lie between these ends."""
        memory, first, found = self.memory.copy(), 0, False
        memory.low[cell], memory.high[cell] = low, high
        for gap in self._gaps:
            rows, cells = gap.reads()
            for row in np.unique(rows[cells == cell]):
                ends = memory.refresh(take(gap.expr, np.array([row])), 1).range
                found |= ends.high < 0 or (ends.low > 0 and self.kinds[first + row] == ZERO)
            first += gap.count
        return bool(found)

    def best_change(
        self, state: np.ndarray, cells: np.ndarray, slopes: Slopes, costs: np.ndarray,
        margin: float = 0.0,
    ) -> np.ndarray | None:  # fmt: skip
        """The cheapest change of the sorted `cells` that satisfies the walls which `slopes` has.

        `costs` has a row for a unit of rise and one for a unit of fall. Real cells keep `margin`
        away from walls and bounds. None if no such change was found.
        """
        from scipy import optimize, sparse  # few models need them

        memory, count, x = self.memory, len(cells), state[cells]
        walls, rows = np.unique(slopes.row, return_inverse=True)
        places, whole = np.searchsorted(cells, slopes.cell), memory.integer[cells]
        matrix = sparse.coo_array((slopes.value, (rows, places)), shape=(len(walls), count))
        gaps, kinds = self.gaps(state)[walls], self.kinds[walls]
        real = np.bincount(rows, ~whole[places], len(walls)) > 0
        least = np.where(real, margin, 1e-5 * (kinds == ABOVE_ZERO)) * (kinds != ZERO) - gaps
        low, high = memory.low[cells] - x, memory.high[cells] - x
        room = np.minimum(margin, 0.1 * (high - low)) * ~whole
        low, high = low + room, high - room
        result = optimize.milp(
            costs.ravel(),
            constraints=(sparse.hstack([matrix, -matrix]), least, np.where(kinds, np.inf, least)),
            integrality=np.tile(whole, 2),
            bounds=(np.r_[low, -high].clip(0), np.r_[high, -low].clip(0)),
            options={"node_limit": _LONGEST_SEARCH},
        )
        if result.x is None:
            return None
        change = result.x[:count] - result.x[count:]
        return np.where(whole, change.round(), change)


def _summed(parts: list[Slopes]) -> Slopes:
    """One entry for each row and cell, in that order, and none that is zero."""
    row, cell, value = (join([part[k] for part in parts]) for k in range(3))
    width = cell.max(initial=0) + 1
    keys, back = np.unique(row * width + cell, return_inverse=True)
    total = Slopes(*np.divmod(keys, width), np.bincount(back, value, len(keys)))
    return total.where(total.value != 0)


def _leaf_slopes(expr: Expr, state: np.ndarray | None) -> Iterator[tuple[Expr, Any]]:
    parts = walk(expr, enter=lambda part: not part.pure)
    plain = all(p.op in _LINEAR and (p.op != "where" or p.args[0].pure) for p in parts)
    tangent = state is not None and all(part.range.continuous for part in parts)
    smooth = plain or tangent
    slopes = gradient(expr, const(1.0), lambda _: True) if smooth else {}
    for leaf in reads(expr):
        slope = slopes.get(leaf, const(0.0))
        if smooth and leaf.op == "load" and (slope.pure or tangent):
            yield leaf, evaluate(slope, np.zeros(0) if state is None else state)
        else:
            yield leaf, np.nan


def _constant(expr: Expr) -> np.ndarray:
    return np.asarray(evaluate(expr, np.zeros(0)))


def _wall(gap: Expr, kind: int, rows: np.ndarray) -> Iterator[_Piece]:
    if rows.any() and not gap.pure:
        chosen = np.flatnonzero(rows)
        yield _Piece(chosen, gap if rows.all() else take(gap, chosen), kind)


def _finite(log_density: Expr, rows: np.ndarray) -> Iterator[_Piece]:
    """What it takes for the marked rows to be above minus infinity."""
    op, args = log_density.op, log_density.args
    if log_density.range.finite or not rows.any():
        return
    if op == "add":
        for part in args:
            yield from _finite(part, rows)
    elif op in ("require", "log"):
        yield from _true(args[0], rows)
    elif _is_checked(log_density):
        yield from _finite(args[1], rows)
    elif op == "where" and args[0].pure:
        yield from _finite(args[1], rows & (_constant(args[0]) != 0))
        yield from _finite(args[2], rows & (_constant(args[0]) == 0))
    elif op in ("times", "mul") and any(arg.pure for arg in args):
        weight = _constant(mul(*(arg for arg in args if arg.pure)))
        rest = mul(*(arg for arg in args if not arg.pure))
        yield from _wall(rest, ZERO, rows & np.isinf(weight))  # as in (n - x) log(1 - p) at p = 1
        yield from _finite(rest, rows & (weight > 0) & np.isfinite(weight))


def _true(test: Expr, rows: np.ndarray, holds: bool = True) -> Iterator[_Piece]:
    """What it takes for the marked rows not to be 0; or unless `holds`, to be 0."""
    op, args = test.op, test.args
    if op == "negation":
        yield from _true(args[0], rows, not holds)
    elif _is_checked(test):
        yield from _true(args[1], rows, holds)
    elif op == "where" and args[0].pure:
        yield from _true(args[1], rows & (_constant(args[0]) != 0), holds)
        yield from _true(args[2], rows & (_constant(args[0]) == 0), holds)
    elif op in (("both", "mul", "times") if holds else ("either",)):
        for part in args:
            yield from _true(part, rows, holds)
    elif op == "either" and args[1].pure:  # some rows are excused
        yield from _true(args[0], rows & (_constant(args[1]) == 0))
    elif op == "either" and _allows_for_rounding(*args):
        yield from _true(args[0], rows)
    elif op == "equal" and holds:
        yield from _wall(args[0] - args[1], ZERO, rows)
    elif op in ("less", "at_most"):
        low, high = args if holds else args[::-1]
        yield from _ordered(
            low, high, ABOVE_ZERO if (op == "less") == holds else AT_LEAST_ZERO, rows
        )
    elif op != "valid" and test.range.integer and test.range.low >= 0:  # whatever it is made of
        exact = is_truth(test) and any(part.op == "equal" for part in walk(test))
        if holds:
            yield from _wall(test - 1, ZERO if exact else AT_LEAST_ZERO, rows)
        else:
            yield from _wall(-test, AT_LEAST_ZERO, rows)


def _is_checked(expr: Expr) -> bool:
    """Whether it is some value where a test holds, and else invalid."""
    return expr.op == "where" and expr.args[2].op == "const" and np.isnan(expr.args[2].data).all()


def _allows_for_rounding(exact: Expr, near: Expr) -> bool:
    """Whether these are the two halves of `equals`."""
    if exact.op != "equal" or near.op != "less" or near.args[1].op != "mul":
        return False
    share = near.args[1].args[-1]
    return near.args[0].op == "abs" and share.pure and share.range.high < _ROUNDING


def _ordered(low: Expr, high: Expr, kind: int, rows: np.ndarray) -> Iterator[_Piece]:
    if low.op == "abs":
        (inner,) = low.args
        if high.pure:  # an observed sum has a tolerance
            exact = _constant(high) <= _ROUNDING * (1 + _size(inner))
            yield from _wall(inner, ZERO, rows & exact)
            rows = rows & ~exact
        yield from _ordered(inner, high, kind, rows)
        yield from _ordered(-inner, high, kind, rows)
    elif low.op == "maximum" or high.op == "minimum":
        for below in low.args if low.op == "maximum" else [low]:
            for above in high.args if high.op == "minimum" else [high]:
                yield from _ordered(below, above, kind, rows)
    elif low.op == high.op and low.op in _INCREASING:
        yield from _ordered(low.args[0], high.args[0], kind, rows)
    else:
        yield from _wall(high - low, kind, rows)


def _size(gap: Expr) -> Any:
    """Of the constants in a difference such as `a + b - total`."""
    return sum(abs(_constant(part)) for part in addends(gap) if part.pure)
