"""The sparse matrix M of a quadratic form -½ [x, 1]' M [x, 1], and the pattern of its factor."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pybugs import thresholds
from pybugs.algebra.expr import Expr, add, mul, split_constant
from pybugs.algebra.linear import Affine
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import expand_rows, join, starts_of
from pybugs.algebra.traverse import addends, distinct_rows, row_keys, take
from pybugs.posterior.quadratic import Product
from pybugs.rules.normal import factorisation


@dataclass(frozen=True)
class Precision:
    """Each summand adds a weight, which the state decides, times an amount to an entry."""

    cells: np.ndarray  # in the order of elimination
    weights: list[tuple[np.ndarray, Expr]]  # the numbers of some, and their values
    weight: np.ndarray  # of each summand, sorted
    entries: np.ndarray
    amounts: np.ndarray
    starts: np.ndarray  # of each column among the factor's entries
    rows: np.ndarray
    updates: np.ndarray

    @property
    def weight_count(self) -> int:
        return sum(len(numbers) for numbers, _ in self.weights)


def precision_of(
    memory: Memory, cells: np.ndarray, products: Sequence[Product]
) -> Precision | None:
    """None if it would cost too much to factorise."""
    statistics = _Statistics(memory, cells)
    for product in products:
        statistics.include(product)
    weight, entry, amounts = _totals(*(np.concatenate(column) for column in zip(*statistics.parts)))
    reads = sum(product.count * len(product.left) for product in products)
    budget = thresholds.FEW_UPDATES + thresholds.MOST_UPDATES_A_READ * reads
    pattern = _factor_pattern(entry, len(cells) + 1, min(budget, thresholds.MOST_TABLE_ENTRIES))
    if pattern is None:
        return None
    order, entries, *factor = pattern
    return Precision(
        cells[order[:-1]], list(statistics.values()), weight, entries, amounts, *factor
    )


class _Statistics:
    """The matrix M as a sum of weights, which the state decides, times fixed amounts."""

    def __init__(self, memory: Memory, cells: np.ndarray) -> None:
        self.memory, self.size = memory, len(cells)
        self.index = np.full(memory.size, self.size)  # of each cell in M; the constant is last
        self.index[cells] = np.arange(self.size)
        self.weights: dict[tuple[Expr, int], tuple[np.ndarray, np.ndarray]] = {}
        self.weight_count = 0
        self.parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # weight, entry, amount

    def _columns(self, form: Affine) -> list[tuple[np.ndarray, Expr, np.ndarray]]:
        """Each summand as its place in M, the factor that the state decides, and a constant."""
        columns, offsets = [], []
        for leaf, coefficient in form:
            if leaf is None:
                offsets.append(coefficient)
                continue
            index = self.index[leaf.data]
            inside = index < self.size
            factors, amount = split_constant(coefficient)
            columns.append((index, mul(*factors), amount * inside))
            if not np.all(inside):
                outside = np.where(inside, self.memory.allocate(1, KNOWN, 0.0), leaf.data)
                offsets.append(coefficient * self.memory.read(outside))
        for offset in addends(add(*offsets)):
            factors, amount = split_constant(offset)
            if not offset.equals(0):
                columns.append((np.asarray(self.size), mul(*factors), amount))
        return columns

    def _weight(self, expr: Expr, count: int) -> np.ndarray:
        key = (expr, count if expr.varies else 1)
        if key not in self.weights:
            first, back = distinct_rows(row_keys(*key))
            self.weights[key] = first, self.weight_count + back
            self.weight_count += len(first)
        numbers = self.weights[key][1]
        return numbers if expr.varies else numbers[0]

    def include(self, product: Product) -> None:
        symmetric, left = product.left is product.right, self._columns(product.left)
        right = left if symmetric else self._columns(product.right)
        factors, scale = split_constant(product.scale)
        weights: dict[tuple[Expr, Expr], np.ndarray] = {}
        for at, (i, first, a) in enumerate(left):
            scaled = np.broadcast_to(-scale * a, product.count)
            for other, (j, second, b) in enumerate(right[at:] if symmetric else right):
                if (first, second) not in weights:
                    weights[first, second] = self._weight(
                        mul(*factors, first, second), product.count
                    )
                amount = scaled * b * ((1 + (i == j)) * (2 if symmetric and other else 1))
                entry = np.minimum(i, j) * (self.size + 1) + np.maximum(i, j)
                self.parts.append(_totals(weights[first, second], entry, amount))

    def values(self) -> Iterator[tuple[np.ndarray, Expr]]:
        for (expr, _), (first, numbers) in self.weights.items():
            yield numbers[first], take(expr, first)


def _totals(
    weight: np.ndarray, entry: np.ndarray, amount: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The amounts summed for each weight and entry, in that order, without those that are 0."""
    if not np.ndim(weight) and not np.ndim(entry):
        return np.array([weight]), np.array([entry]), np.array([amount.sum()])
    entries, number = _distinct(np.broadcast_to(entry, len(amount)))
    if np.ndim(weight):
        keys, number = _distinct(weight * len(entries) + number)
    else:
        keys = weight * len(entries) + np.arange(len(entries))
    sums = np.bincount(number, amount)
    kept = sums != 0
    return keys[kept] // len(entries), entries[keys[kept] % len(entries)], sums[kept]


def _distinct(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse; long data often repeat a key from row to row."""
    new = np.diff(keys, prepend=-1) != 0
    distinct, number = np.unique(keys[new], return_inverse=True)
    return distinct, number[np.cumsum(new) - 1]


def _factor_pattern(entry: np.ndarray, size: int, budget: int) -> tuple[np.ndarray, ...] | None:
    """The order of elimination, each entry's place, and the factor's starts, rows and updates.

    Cells with few neighbours go first, which for effects within groups adds no fill at all.
    """
    distinct = _distinct(entry)[0]
    degree = np.bincount(join([distinct // size, distinct % size]), minlength=size)
    degree[-1] = np.iinfo(np.int64).max
    order = np.argsort(degree, kind="stable")
    rank = np.argsort(order)

    def placed(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        i, j = rank[keys // size], rank[keys % size]
        return np.minimum(i, j), np.maximum(i, j)

    column, row = placed(distinct)
    by_row, found = np.argsort(row, kind="stable"), np.empty(min(budget, size * size), np.int64)
    row_starts, spare = starts_of(np.bincount(row, minlength=size)), np.empty((2, size), np.int64)
    total = int(factorisation.fill_in(size, row_starts, column[by_row], *spare, found, len(found)))
    if total < 0:
        return None
    keys = np.sort(join([found[:total], np.arange(size) * (size + 1)]))
    starts, rows = starts_of(np.bincount(keys // size)), keys % size
    following = np.where(rows > keys // size, starts[keys // size + 1] - np.arange(len(keys)), 0)
    if following.sum() > budget:
        return None
    b, step = expand_rows(following)
    column, row = placed(entry)
    updates = np.searchsorted(keys, rows[b] * size + rows[b + step])
    return order, np.searchsorted(keys, column * size + row), starts, rows, updates
