"""An array for each row of a plate, held as one expression over all their elements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from pybugs.algebra import reductions
from pybugs.algebra.compound import candidates, pick
from pybugs.algebra.expr import Expr, Operand, add, const, wrap
from pybugs.algebra.logic import maximum, times, where
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import spans, starts_of
from pybugs.algebra.steps import ArrayFunction, Call
from pybugs.algebra.traverse import distinct_rows, mixed, row_keys, take
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError

MAX_ELEMENTS = 50_000_000  # of one tensor, in all its rows
_ALWAYS_UNROLLED = 16
_LONGEST_UNROLLED = 320  # for linear predictors, where it lets kernels vectorise over the rows


@dataclass(frozen=True, eq=False)
class Tensor:
    """Elements lie row after row, last index fastest. Each extent is an array over the rows."""

    space: Workspace
    expr: Expr
    rows: int
    shape: tuple[np.ndarray, ...] = ()

    @cached_property
    def sizes(self) -> np.ndarray:
        return reduce(np.multiply, self.shape, np.ones(self.rows, np.int64))

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(self.sizes)

    @cached_property
    def count(self) -> int:
        return int(self.starts[-1]) if self.shape else self.rows

    @cached_property
    def row(self) -> np.ndarray:
        """The row of each element."""
        return np.repeat(np.arange(self.rows), self.sizes)

    @cached_property
    def indices(self) -> list[np.ndarray]:
        """For each axis, each element's index along it, from 0."""
        position, found = np.arange(self.count) - self.starts[self.row], []
        for extent in reversed(self.shape):
            position, index = np.divmod(position, extent[self.row])
            found.append(index)
        return found[::-1]

    @property
    def operand(self) -> Any:
        """As formulas take it: a plain expression if there is one number in each row."""
        return self if self.shape else self.expr

    def like(self, expr: Operand) -> Tensor:
        """The same shape with other elements."""
        return replace(self, expr=wrap(expr))

    def shaped(self, *shape: Any) -> Tensor:
        """The same elements in another shape."""
        if (wanted := reduce(np.multiply, shape, np.ones(self.rows)).sum()) > MAX_ELEMENTS:
            raise BugsError(f"this makes {wanted:,.0f} elements; the limit is {MAX_ELEMENTS:,}")
        extents = tuple(np.broadcast_to(extent, self.rows).astype(np.int64) for extent in shape)
        return replace(self, shape=extents)

    def scalar(self, expr: Operand) -> Tensor:
        return Tensor(self.space, wrap(expr), self.rows)

    def spread(self, by_row: Operand) -> Expr:
        """A value for each row, repeated for each of its elements."""
        return take(wrap(by_row), self.row) if self.shape else wrap(by_row)

    def take(self, rows: np.ndarray) -> Tensor:
        elements = spans(self.starts[rows], self.sizes[rows]) if self.shape else rows
        shape = tuple(extent[rows] for extent in self.shape)
        return Tensor(self.space, take(self.expr, elements), len(rows), shape)

    def at(self, row: np.ndarray, *indices: Any) -> Expr:
        """Elements by row and indices from 0; a single index counts through the whole array."""
        position = indices[0]
        for extent, index in zip(self.shape[1:], indices[1:]):
            position = position * extent[row] + index
        return take(self.expr, self.starts[row] + position)

    def build(self, shape: Sequence[Any], element: Callable[..., Operand]) -> Tensor:
        """A tensor over the same rows, with `element(row, i, j, …)` as its elements."""
        blank = self.shaped(*shape)
        return blank.like(element(blank.row, *blank.indices))

    def cells(self) -> np.ndarray:
        """Addresses that hold the elements, which are stored first if need be."""
        if self.expr.op == "load":
            return np.broadcast_to(self.expr.data, self.count)
        return self.space.store(self.expr, self.count)

    def stored(self) -> Tensor:
        """The same values, computed once. Random elements need this before they are read twice."""
        return self.like(self.space.memory.read(self.cells()))

    def first_cells(self) -> np.ndarray:
        """Where each row starts, in cells that hold it without gaps."""
        cells, firsts = self.cells(), np.minimum(self.starts[:-1], self.count - 1)
        if (cells != spans(cells[firsts], self.sizes)).any():
            cells = self.space.store(self.expr, self.count)
        return cells[firsts]

    def element(self, index: Expr) -> Expr:
        """Each row's element at an index from 1, which may be unknown; NaN outside the row."""
        extent = const(self.sizes)
        if index.op == "const":
            inside = (index.data >= 1) & (index.data <= self.sizes) & (index.data % 1 == 0)
            position = np.where(inside, index.data - 1, 0).astype(np.int64)
            return where(inside * 1.0, self.at(np.arange(self.rows), position), np.nan)
        if self.expr.op == "pick" and self.sizes.min() > 1:
            bases = np.broadcast_to(self.expr.data[0], self.count)
            steps = np.unique(np.diff(bases)[np.diff(self.row) == 0])
            args = [take(arg, self.starts[:-1]) for arg in self.expr.args]
            if len(steps) == 1 and [self.spread(arg) for arg in args] == list(self.expr.args):
                strides = (*self.expr.data[1], int(steps[0]))
                return pick(
                    bases[self.starts[:-1]], strides, (*args, index, extent), self.expr.range
                )
        unique, back = self.distinct()
        return pick(unique.first_cells()[back], (1,), (index, extent), self.expr.range)

    def distinct(self) -> tuple[Tensor, np.ndarray]:
        """The rows that differ, and each row's place among them."""
        position = (np.arange(self.count) - self.starts[self.row]).astype(np.uint64)
        keys = mixed(self.sizes.astype(np.uint64))
        np.add.at(keys, self.row, mixed(row_keys(self.expr, self.count) + mixed(~position)))
        first, back = distinct_rows(keys)
        return (self if len(first) == self.rows else self.take(first)), back

    def call(self, function: ArrayFunction, *shape: Any) -> Tensor:
        """Apply an array function to each row, giving an array of this shape."""
        result, memory = self.shaped(*shape), self.space.memory
        unique, back = (self, np.arange(self.rows)) if function.random else self.distinct()
        sizes = np.zeros(unique.rows, np.int64)
        sizes[back] = result.sizes
        inputs, room = unique.first_cells(), sizes + function.scratch(unique.sizes)
        outputs = memory.size + starts_of(room)[:-1]
        cells = memory.allocate(room.sum())
        step = Call(function, np.stack([inputs, unique.sizes, outputs, sizes], axis=1))
        memory.set_range(cells, function.range._replace(valid=False))
        if self.expr.pure and not function.random:
            step.runner()(memory.value, np.arange(step.count))
            memory.kind[cells] = KNOWN
        else:
            self.space.steps.append(step)
        return result.like(memory.read(spans(outputs[back], result.sizes)))

    def sum(self) -> Expr:
        if self._is_simplex():
            return const(1.0)
        return self._reduce(np.add, 0.0, add, reductions.SUM)

    def _is_simplex(self) -> bool:
        if not self.space.simplexes or self.expr.op not in ("load", "pick"):
            return False
        if self.sizes.min() != self.sizes.max() or any(n.varies for n in self.expr.args[1::2]):
            return False
        cells = candidates(self.expr, self.count)[1].reshape(self.rows, self.sizes[0], -1)
        choices = np.unique(cells.transpose(0, 2, 1).reshape(-1, self.sizes[0]), axis=0)
        per_row = all(self.spread(take(i, self.starts[:-1])) is i for i in self.expr.args)
        return per_row and self.space.simplexes.issuperset(map(tuple, choices.tolist()))

    def product(self) -> Expr:
        return self._reduce(np.multiply, 1.0, lambda *x: reduce(times, x), reductions.PRODUCT)

    def max(self) -> Expr:
        return self._reduce(np.maximum, -np.inf, lambda *x: reduce(maximum, x), reductions.MAX)

    def min(self) -> Expr:
        return -self.like(-self.expr).max()

    def mean(self) -> Expr:
        return self.sum() / self.sizes

    def sum_last(self) -> Tensor:
        """Sum along the last axis only."""
        kept = self.shaped(*self.shape[:-1])
        lines = Tensor(self.space, self.expr, kept.count, (self.shape[-1][kept.row],))
        return kept.like(lines.sum())

    def _reduce(self, ufunc: Any, neutral: float, combine: Any, function: ArrayFunction) -> Expr:
        longest, filled = int(self.sizes.max(initial=0)), self.sizes > 0
        if self.expr.op == "const" or not longest:
            totals = np.full(self.rows, neutral)
            if longest:
                values = np.broadcast_to(self.expr.data, self.count)
                with np.errstate(all="ignore"):
                    totals[filled] = ufunc.reduceat(values, self.starts[:-1][filled])
            return const(totals)
        tall = self.rows >= (8 if self.expr.op in ("mul", "times") else longest) and ufunc is np.add
        full = longest * self.rows <= 1.5 * self.count
        if longest > (_LONGEST_UNROLLED if tall and full else _ALWAYS_UNROLLED):
            known = reductions.reduced_range(
                function, self.expr.range, int(self.sizes.min()), longest
            )
            return self.call(replace(function, range=known)).expr
        if not filled.all():
            cells = np.append(self.cells(), self.space.store(const(neutral), 1))
            padded = (np.where(k < self.sizes, self.starts[:-1] + k, -1) for k in range(longest))
            return combine(*(self.space.memory.read(cells[column]) for column in padded))
        # A row that has run out reads its own last element again, to add no false dependence.
        last = self.starts[1:] - 1
        columns = (take(self.expr, np.minimum(self.starts[:-1] + k, last)) for k in range(longest))
        return combine(*(where((k < self.sizes) * 1.0, x, neutral) for k, x in enumerate(columns)))


def total_of(*parts: Tensor | Operand) -> Expr:
    """For each row, the sum of all their elements."""
    return add(*(part.sum() if isinstance(part, Tensor) else part for part in parts))


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """Each row's elements of all parts, end to end."""
    whole = parts[0].shaped(sum(part.sizes for part in parts))
    space, before = whole.space, np.zeros(whole.rows, np.int64)
    cells = np.empty(whole.count, np.int64)
    for part in parts:
        cells[spans(whole.starts[:-1] + before, part.sizes)] = part.cells()
        before = before + part.sizes
    return whole.like(space.memory.read(cells))


def transpose(matrix: Tensor) -> Tensor:
    return matrix.build(matrix.shape[::-1], lambda row, i, j: matrix.at(row, j, i))


def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    shape = (a.shape[0], b.shape[1], a.shape[1])
    return a.build(shape, lambda row, i, j, k: times(a.at(row, i, k), b.at(row, k, j))).sum_last()


def diagonal(matrix: Tensor) -> Tensor:
    return matrix.build(matrix.shape[:1], lambda row, i: matrix.at(row, i, i))
