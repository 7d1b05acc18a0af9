"""All cells in which the log density is jointly quadratic are integrated out, and drawn as one.

The data enter through sufficient statistics, so an evaluation costs what the sparse factorisation
costs, however many observations there are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pybugs.algebra.expr import Expr, add, const, mul, split_constant
from pybugs.algebra.logic import where
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import expand_rows, join, starts_of
from pybugs.algebra.steps import Plate, Share, Term
from pybugs.algebra.traverse import addends, containing, distinct_rows, reads, row_keys, take
from pybugs.kernels.program import bind
from pybugs.plan.collapse.base import Collapse, leaves_among, read_indirectly, rewritten
from pybugs.plan.density import Density
from pybugs.samplers import gaussian

_MOST_UPDATES = 20_000_000  # in one factorisation
_MOST_UPDATES_A_READ = 150  # beyond this, gradients of the plain density are the cheaper way

Affine = list[tuple[Expr | None, Expr]]  # loads, or None for the constant, with coefficients


class _NotQuadratic(Exception):
    def __init__(self, culprits: list[Expr]) -> None:
        self.culprits = culprits


@dataclass(frozen=True)
class _Product:
    """An addend of a term: scale × left × right."""

    count: int
    scale: Expr
    left: Affine
    right: Affine


def normal_cells(density: Density) -> np.ndarray:
    return np.flatnonzero(_analyse(density)[0])


def _analyse(density: Density) -> tuple[np.ndarray, list[_Product], list[Term]]:
    """Drop cells until the rest fit; returns their mask, their addends and the other terms."""
    memory, cells = density.space.memory, density.cells
    real = cells[~memory.integer[cells]]
    ours = memory.mask(real[(memory.low[real] == -np.inf) & (memory.high[real] == np.inf)])
    ours &= ~read_indirectly(density) if ours.any() else ours
    while ours.any():
        before, products, others = ours.sum(), [], []
        rivals = memory.mask(real) & ~ours
        for term in density.terms:
            leaves = set(leaves_among(term, ours))
            involved = containing(term.expr, leaves.__contains__)
            parts = addends(term.expr)
            others.append(
                replace(term, expr=add(*(part for part in parts if part not in involved)))
            )
            try:
                for part in (part for part in parts if part in involved):
                    products.append(_product(part, term.count, involved))
                    _leave_random_effects(products[-1], ours, rivals)
            except _NotQuadratic as error:
                for leaf in error.culprits:
                    ours[leaf.data] = False
        if ours.sum() == before:
            return ours, products, others
    return ours, [], density.terms


def _product(part: Expr, count: int, involved: set[Expr]) -> _Product:
    scale: list[Expr] = []
    sides: list[Expr] = []
    for factor in part.args if part.op == "mul" else (part,):
        if factor not in involved:
            scale.append(factor)
        else:
            sides += factor.args * 2 if factor.op == "power" and factor.data == 2 else [factor]
    if len(sides) > 2:  # the scale depends on some: keep the side with the most cells
        best = max(sides, key=lambda side: (sides.count(side), _breadth(side, involved)))
        raise _NotQuadratic(
            [x for s in sides if s is not best for x in _loads(s, involved)]
            or _loads(best, involved)
        )
    forms = {side: _affine(side, involved) for side in sides}
    return _Product(
        count, mul(*scale), forms[sides[0]], forms[sides[1]] if sides[1:] else [(None, const(1.0))]
    )


def _loads(expr: Expr, involved: set[Expr]) -> list[Expr]:
    return [leaf for leaf in reads(expr) if leaf in involved and leaf.op == "load"]


def _breadth(expr: Expr, involved: set[Expr]) -> int:
    return sum(len(np.unique(leaf.data)) for leaf in _loads(expr, involved))


def _affine(expr: Expr, involved: set[Expr]) -> Affine:
    if expr not in involved:
        return [(None, expr)]
    if expr.op == "load":
        return [(expr, const(1.0))]
    if expr.op == "add":
        return [entry for arg in expr.args for entry in _affine(arg, involved)]
    if expr.op == "where" and expr.args[0] not in involved:
        tests = where(expr.args[0], 1, 0), where(expr.args[0], 0, 1)
        return [
            (x, c * t) for t, arg in zip(tests, expr.args[1:]) for x, c in _affine(arg, involved)
        ]
    if expr.op != "mul":
        raise _NotQuadratic(_loads(expr, involved))
    inner = [factor for factor in expr.args if factor in involved]
    best = max(inner, key=lambda factor: (factor.op in ("load", "add"), _breadth(factor, involved)))
    if len(inner) > 1:
        raise _NotQuadratic(
            [x for factor in inner if factor is not best for x in _loads(factor, involved)]
        )
    scale = mul(*(factor for factor in expr.args if factor is not best))
    return [(leaf, coefficient * scale) for leaf, coefficient in _affine(best, involved)]


def _leave_random_effects(product: _Product, ours: np.ndarray, rivals: np.ndarray) -> None:
    """The mean of effects that stay in the block stays too, or they could not be centred."""
    for form in (product.left, product.right):
        offsets: list[Expr] = []
        for leaf, coefficient in form:
            bare = coefficient if leaf is None else leaf
            offsets += [x for x in split_constant(bare)[0] if x.op == "load" and x.varies]
        rows = np.zeros(product.count, bool)
        for offset in offsets:
            rows |= rivals[offset.data]
        for leaf, _ in form if rows.any() else ():
            if leaf is not None:
                ours[np.broadcast_to(leaf.data, product.count)[rows]] = False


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
            columns += [(np.asarray(self.size), mul(*factors), amount)] * (not offset.equals(0))
        return columns

    def _weight(self, expr: Expr, count: int) -> np.ndarray:
        key = (expr, count if expr.varies else 1)
        if key not in self.weights:
            first, back = distinct_rows(row_keys(*key))
            self.weights[key] = first, self.weight_count + back
            self.weight_count += len(first)
        numbers = self.weights[key][1]
        return numbers if expr.varies else numbers[0]

    def include(self, product: _Product) -> None:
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

    def shares(self, cells: np.ndarray) -> list[Term]:
        return [
            Share(cells[numbers[first]], take(expr, first))
            for (expr, _), (first, numbers) in self.weights.items()
        ]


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


def joint_normals(density: Density) -> Collapse | None:
    ours, products, terms = _analyse(density)
    memory, cells = density.space.memory, np.flatnonzero(ours)
    if not products:
        return None
    statistics, size = _Statistics(memory, cells), len(cells)
    for product in products:
        statistics.include(product)
    weight, entry, amounts = _totals(*(np.concatenate(column) for column in zip(*statistics.parts)))
    budget = min(
        _MOST_UPDATES, 50_000 + _MOST_UPDATES_A_READ * sum(p.count * len(p.left) for p in products)
    )
    pattern = _factor_pattern(entry, size + 1, budget)
    if pattern is None:
        return None
    order, entries, starts, rows, updates = pattern
    weights, factor = memory.allocate(statistics.weight_count), memory.allocate(len(rows))
    strain, work = memory.allocate(1, KNOWN, 0.0), 3 * len(updates) + 3 * len(entries) + 20 * size
    shared = {
        "weights": weights, "weight_count": len(weights), "entries": entries, "amounts": amounts,
        "weight_starts": starts_of(np.bincount(weight, minlength=len(weights))), "size": size,
        "starts": starts, "updates": updates, "factor": factor,
    }  # fmt: skip
    x, ordered = memory.allocate(size + 1), cells[order[:-1]]
    draw = {
        "size": size,
        "starts": starts,
        "rows": rows,
        "factor": factor,
        "x": x,
        "cells": ordered,
    }
    return Collapse(
        "normal block",
        "jointly normal given the rest, so integrated out and drawn exactly",
        cells,
        rewritten(density, density.space, cells, [*terms, *statistics.shares(weights)]),
        redraw=[bind(gaussian.draw_normals, 45 * size + 3 * len(rows), **draw)],
        clear=[Plate(weights, const(0.0))],
        value=[bind(gaussian.integrate, work, rows=rows, diagonal=x, strain=strain, **shared)],
        slopes=[bind(gaussian.differentiate, 1.5 * work, update_count=len(updates), **shared)],
        checks=strain,
    )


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
    total = int(gaussian.fill_in(size, row_starts, column[by_row], *spare, found, len(found)))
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
