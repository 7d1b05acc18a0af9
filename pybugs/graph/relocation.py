"""Copies of steps that work on other cells."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pybugs.algebra.compound import candidates
from pybugs.algebra.expr import Expr
from pybugs.algebra.ragged import expand_rows, join
from pybugs.algebra.steps import Call, Pairs, Plate
from pybugs.algebra.traverse import reads, rewrite, with_rows


def footprint(step: Plate | Call) -> Pairs:
    """The cells that each row touches, and those between the ones that it finds by arithmetic."""
    if isinstance(step, Call):
        x, size, y, results = step.table.T
        runs = [(x, size), (y, results + step.function.scratch(size))]
    else:
        runs = [(step.target, np.ones(step.count, np.int64))]
        for leaf in reads(step.expr):
            rows, cells = candidates(leaf, step.count)
            first, last = np.full(step.count, cells.max()), np.zeros(step.count, np.int64)
            np.minimum.at(first, rows, cells)
            np.maximum.at(last, rows, cells)
            runs.append((first, last - first + 1))
    pairs = [(first, *expand_rows(sizes)) for first, sizes in runs]
    return join([rows for _, rows, _ in pairs]), join([at[rows] + k for at, rows, k in pairs])


def relocated(step: Plate | Call, move: Callable[[np.ndarray], np.ndarray]) -> Plate | Call:
    """`move` maps an address for each row, and must keep neighbours in the footprint together."""
    if isinstance(step, Call):
        table = step.table.copy()
        table[:, 0], table[:, 2] = move(table[:, 0]), move(table[:, 2])
        return replace(step, table=table)

    def moved(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        return with_rows(part, args, lambda held: move(np.broadcast_to(held, step.count)))

    return Plate(move(step.target), rewrite(step.expr, moved, enter=lambda part: not part.pure))
