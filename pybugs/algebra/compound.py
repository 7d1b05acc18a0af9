"""Expressions that are more than a formula: cells picked by unknown indices, and loops."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pybugs.algebra.elementary import exp
from pybugs.algebra.expr import (
    UNCHECKED_RANGE,
    UNKNOWN_RANGE,
    Expr,
    Operand,
    Range,
    collapse,
    load,
    node,
    wrap,
)
from pybugs.algebra.logic import where
from pybugs.algebra.ragged import expand_rows
from pybugs.native import HEADER

NOWHERE = HEADER  # a cell that always holds NaN


def pick(
    base: Any, strides: Sequence[int], args: Sequence[Expr], known: Range = UNCHECKED_RANGE
) -> Expr:
    """The cell at base + Σ stride × (index - 1); NaN unless 1 ≤ index ≤ extent.

    `args` holds each index followed by its extent, a constant.
    """
    open_strides, open_args, valid = [], [], np.array(True)
    for stride, index, extent in zip(strides, args[::2], args[1::2], strict=True):
        if index.op == "const":
            inside = (index.data >= 1) & (index.data <= extent.data) & (index.data % 1 == 0)
            base = base + stride * np.where(inside, index.data - 1, 0).astype(np.int64)
            valid = valid & inside
        else:
            open_strides.append(stride)
            open_args += [index, extent]
            low, high, integer = index.range[:3]
            if not (integer and index.range.valid and low >= 1 and high <= extent.range.low):
                known = known._replace(valid=False)
    if not open_args:
        return load(np.where(valid, base, NOWHERE), known if valid.all() else UNCHECKED_RANGE)
    first, key = collapse(base)
    steps = tuple(open_strides)
    picked = node("pick", tuple(open_args), known, (first, steps), (key, steps))
    return where(valid * 1.0, picked, math.nan)


def candidates(leaf: Expr, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row of a load or pick, paired with each cell that it may read."""
    rows = np.arange(count)
    if leaf.op != "pick":
        return rows, np.broadcast_to(leaf.data, count)
    cells = np.broadcast_to(leaf.data[0], count)
    for stride, extent in zip(leaf.data[1], leaf.args[1::2]):
        parent, step = expand_rows(np.broadcast_to(extent.data, count)[rows].astype(np.int64))
        rows, cells = rows[parent], cells[parent] + stride * step
    return rows, cells


def any_candidate(leaf: Expr, count: int) -> np.ndarray:
    """The cells that some row may read; cheaper than asking which row reads which."""
    return candidates(leaf, count if leaf.varies else 1)[1]


def may_read(part: Expr, count: int, marked: np.ndarray) -> bool:
    """Whether it is a load or pick that may read a marked cell."""
    return part.op in ("load", "pick") and bool(marked[any_candidate(part, count)].any())


def variable(known: Range = UNKNOWN_RANGE) -> Expr:
    return node("variable", (), known, object())


def fold(count: Operand, start: Operand, step: Callable[[Expr, Expr], Expr]) -> Expr:
    """Run `value = step(k, value)` for k = 0, …, count - 1, and give the last value."""
    counter, value = variable(Range(0.0, integer=True)), variable()
    return fold_node(wrap(count), wrap(start), step(counter, value), counter, value)


def fold_node(*args: Expr) -> Expr:
    return node("fold", args, UNKNOWN_RANGE._replace(valid=False))


def smallest_where(test: Callable[[Expr], Expr]) -> Expr:
    """The smallest real number at which a test holds that never fails again further up.

    Bisects the logarithm of the size, so the result has 12 digits at any scale.
    """

    def decode(t: Expr) -> Expr:
        return where(t < 0, -1, 1) * exp(1400 * abs(t) - 700)

    def halve(k: Expr, above: Expr) -> Expr:
        middle = above - exp(-math.log(2) * k)
        return where(test(decode(middle)), middle, above)

    return decode(fold(54, 1, halve))
