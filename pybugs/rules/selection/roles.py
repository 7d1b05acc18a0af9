"""Which cells the rule has taken for indicators and coefficients, and how it gives some back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pybugs.algebra.expr import Expr, const
from pybugs.algebra.logic import where
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.steps import reads_by_row
from pybugs.algebra.traverse import reads, substitute


class Misfit(Exception):
    """These cells must be left to the general samplers, unless doing so with `near` ones helps."""

    def __init__(self, cells: np.ndarray, near: np.ndarray | None = None) -> None:
        self.cells, self.near = cells, cells if near is None else near


@dataclass(frozen=True)
class Role:
    """Cells in ascending order."""

    memory: Memory
    cells: np.ndarray

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def _numbers(self) -> np.ndarray:
        numbers = np.full(self.memory.size + 1, -1)
        numbers[self.cells] = np.arange(len(self.cells))
        return numbers

    def number(self, cells: np.ndarray | int) -> np.ndarray:
        """Each cell's place among these, or -1."""
        return self._numbers.take(cells, mode="clip")

    def by_row(self, leaf: Expr, count: int) -> np.ndarray:
        return np.broadcast_to(self.number(leaf.data), count)

    def is_leaf(self, part: Expr) -> bool:
        return part.op == "load" and bool((self.number(part.data) >= 0).any())

    def leaves(self, *exprs: Expr) -> list[Expr]:
        return [leaf for leaf in reads(*exprs) if self.is_leaf(leaf)]

    def read_by(self, count: int, *exprs: Expr) -> np.ndarray:
        cells = reads_by_row(count, *exprs)[1]
        return np.unique(cells[self.number(cells) >= 0])

    def forbid(self, count: int, *exprs: Expr) -> None:
        if len(found := self.read_by(count, *exprs)):
            raise Misfit(found)

    def set_to(self, leaf: Expr, values: np.ndarray | float) -> Expr:
        """The leaf, but with these values in the rows where it reads one of the cells."""
        return where((self.number(leaf.data) >= 0) * 1.0, values, leaf)


def at_plain_values(memory: Memory, expr: Expr) -> Expr:
    """With a value from inside its range for every load, to see how an expression behaves."""
    values = {}
    for leaf in (leaf for leaf in reads(expr) if leaf.op == "load"):
        low, high = memory.low[leaf.data], memory.high[leaf.data]
        with np.errstate(invalid="ignore"):
            middle = np.where(
                high - low < np.inf, (low + high) / 2, np.clip(0.0, low + 1, high - 1)
            )
        middle = np.where(memory.integer[leaf.data], np.ceil(middle), middle)
        known = memory.kind[leaf.data] == KNOWN
        values[leaf] = const(np.where(known, memory.value[leaf.data], middle))
    return substitute(expr, values)
