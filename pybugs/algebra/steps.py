"""Steps: what is done for each of many rows, and which cells a row reads and writes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol, Self

import numpy as np

from pybugs.algebra.compound import any_candidate, candidates
from pybugs.algebra.expr import UNKNOWN_RANGE, Expr, Range
from pybugs.algebra.ragged import expand_rows, join
from pybugs.algebra.traverse import evaluator, is_random, reads, take
from pybugs.native import Ints, Routine, RowCount, Rows, State, invoke, routine, shift

Pairs = tuple[np.ndarray, np.ndarray]  # rows, and a cell for each


class Step(Protocol):
    """Rows that read and write cells: a plate, a term, a call or a family of nodes."""

    @property
    def count(self) -> int: ...
    def reads(self) -> Pairs: ...
    def writes(self) -> Pairs: ...
    def take(self, rows: np.ndarray) -> Self: ...


def reads_by_row(count: int, *exprs: Expr) -> Pairs:
    pairs = [candidates(leaf, count) for leaf in reads(*exprs)]
    return join([rows for rows, _ in pairs]), join([cells for _, cells in pairs])


def rows_of[S: Step](steps: Sequence[S], chosen: Sequence[np.ndarray]) -> list[S]:
    """Each step cut down to the rows that its mask marks."""
    return [
        step if rows.all() else step.take(np.flatnonzero(rows))
        for step, rows in zip(steps, chosen, strict=True)
        if rows.any()
    ]


def cells_written(steps: Sequence[Step]) -> np.ndarray:
    return join([step.writes()[1] for step in steps])


def cells_read(steps: Sequence[Step]) -> np.ndarray:
    """The cells that the steps read, in no order; cheaper than asking which row reads which."""
    found = []
    for step in steps:
        if isinstance(step, Plate | Term):
            found += [any_candidate(x, step.count) for x in reads(step.expr)]
        else:
            found.append(step.reads()[1])
    return join(found)


@dataclass(frozen=True, eq=False)
class Plate:
    """Each row stores the expression in its target cell."""

    target: np.ndarray
    expr: Expr

    @property
    def count(self) -> int:
        return len(self.target)

    @property
    def random(self) -> bool:
        return is_random(self.expr)

    def reads(self) -> Pairs:
        return reads_by_row(self.count, self.expr)

    def writes(self) -> Pairs:
        return np.arange(self.count), self.target

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, target=self.target[rows], expr=take(self.expr, rows))

    def runner(self) -> Callable[[np.ndarray, np.ndarray], None]:
        """A function that runs some rows on a state without compiling anything."""
        values = evaluator(self.expr)

        def run(state: np.ndarray, rows: np.ndarray) -> None:
            state[self.target[rows]] = values(state, rows)

        return run


class Cut(Plate):
    """A copy through which no evidence flows back."""


@dataclass(frozen=True, eq=False)
class Term:
    """Each row adds to the log density. Its owner is the first cell of the node it comes from."""

    owner: np.ndarray
    expr: Expr

    @property
    def count(self) -> int:
        return len(self.owner)

    def reads(self) -> Pairs:
        return reads_by_row(self.count, self.expr)

    def writes(self) -> Pairs:
        return join([]), join([])

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, owner=self.owner[rows], expr=take(self.expr, rows))


class Share(Term):
    """A term that is added not to the log density but to its owner, a cell of some table."""


@dataclass(frozen=True)
class ArrayFunction:
    """A routine `(state, x: Cells, size: int, y: Cells)` from a run of cells to another.

    `adjoint` has the same arguments, and adds to the mirror of x what the mirror of y implies. It
    is None for a function that is constant almost everywhere.
    """

    forward: Routine
    adjoint: Routine | None = None
    range: Range = UNKNOWN_RANGE
    scratch: Callable[[Any], Any] = lambda size: 0  # cells after the result, by the size of x
    cost: Callable[[Any], Any] = lambda size: size
    random: bool = False


@routine
def each_row(state: State, rows: Rows, count: RowCount, function: int, table: Ints) -> None:
    for k in range(count):
        invoke(function, state, shift(table, 4 * rows[k]), 0, 0)


@dataclass(frozen=True, eq=False)
class Call:
    """Each row applies an array function. The columns of `table` are x, size, y and y's size."""

    function: ArrayFunction
    table: np.ndarray

    @property
    def count(self) -> int:
        return len(self.table)

    @property
    def random(self) -> bool:
        return self.function.random

    def _cells(self, column: int) -> Pairs:
        rows, position = expand_rows(self.table[:, column + 1])
        return rows, self.table[rows, column] + position

    def reads(self) -> Pairs:
        return self._cells(0)

    def writes(self) -> Pairs:
        return self._cells(2)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, table=self.table[rows])

    def backward(self) -> Call:
        """For programs only: it runs the adjoint on the same cells."""
        assert self.function.adjoint
        return Call(replace(self.function, forward=self.function.adjoint), self.table)

    def runner(self) -> Callable[[np.ndarray, np.ndarray], None]:
        table = np.ascontiguousarray(self.table)

        def run(state: np.ndarray, rows: np.ndarray) -> None:
            function = self.function.forward.step_address
            each_row(state, np.ascontiguousarray(rows), len(rows), function, table)

        return run


@dataclass(frozen=True, eq=False)
class Recursion[S]:
    """Steps that read one another's cells: `steps[which[k]]` runs its row `rows[k]`, for each k."""

    steps: tuple[S, ...]
    which: np.ndarray
    rows: np.ndarray
    levels: np.ndarray  # rows of one level are independent of each other

    def batches(self) -> Iterator[tuple[S, np.ndarray]]:
        """In order, rows of one step that are independent of each other."""
        breaks = np.flatnonzero(np.diff(self.which) | np.diff(self.levels)) + 1
        for start, end in pairwise([0, *breaks, len(self.rows)]):
            yield self.steps[self.which[start]], self.rows[start:end]


type Definition = Plate | Call  # a step that computes cells
type Schedule = Sequence[Definition | Recursion[Definition]]  # cells are written, then read


def flatten(schedule: Schedule) -> list[Definition]:
    return [s for item in schedule for s in (item.steps if isinstance(item, Recursion) else [item])]
