"""The address space: one flat vector of cells, and what is known of each."""

from typing import Any

import numpy as np

from pybugs.algebra.compound import NOWHERE, any_candidate, candidates, pick
from pybugs.algebra.expr import UNCHECKED_RANGE, Expr, Range, const, load
from pybugs.algebra.traverse import reads, rewrite
from pybugs.errors import BugsError

UNDEFINED, KNOWN, UNKNOWN, COMPUTED = range(4)
MAX_CELLS = 200_000_000
_BLANK = {
    "value": np.float64(np.nan),
    "kind": np.int8(UNDEFINED),
    "low": np.float64(-np.inf),
    "high": np.float64(np.inf),
    "integer": np.False_,
    "finite": np.False_,
    "valid": np.False_,
    "continuous": np.False_,
}


def _with_room(values: np.ndarray, size: int) -> np.ndarray:
    """A copy that can grow. Room that is never written takes no real memory."""
    store = np.empty(2 * size + 1024, values.dtype)
    store[: len(values)] = values
    return store


class Memory:
    """Each attribute is an array by address. Allocating replaces them, so keep none across it."""

    value: np.ndarray
    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    integer: np.ndarray
    finite: np.ndarray
    valid: np.ndarray
    continuous: np.ndarray

    def __init__(self) -> None:
        self.size = 0
        self._stores = {name: np.full(1024, blank) for name, blank in _BLANK.items()}
        self.allocate(NOWHERE + 1, KNOWN)

    def copy(self) -> Memory:
        twin = Memory()
        twin.size = self.size
        for name in _BLANK:
            twin._stores[name] = _with_room(getattr(self, name), self.size)
        twin.allocate(0)
        return twin

    def allocate(self, count: int, kind: int = COMPUTED, value: Any = np.nan) -> np.ndarray:
        start, self.size = self.size, self.size + int(count)
        if self.size > MAX_CELLS:
            raise BugsError(f"the model needs more than the limit of {MAX_CELLS:,} cells")
        for name, blank in _BLANK.items():
            if len(self._stores[name]) < self.size:
                self._stores[name] = _with_room(self._stores[name][:start], self.size)
            self._stores[name][start : self.size] = blank
            setattr(self, name, self._stores[name][: self.size])
        self.kind[start:], self.value[start:] = kind, value
        return np.arange(start, self.size)

    def set_range(self, cells: np.ndarray, known: Range) -> None:
        for name, value in zip(Range._fields, known):
            getattr(self, name)[cells] = value

    def range_of(self, cells: np.ndarray) -> Range:
        kind, value = self.kind[cells], self.value[cells]
        holes = (kind == UNDEFINED) | (cells == NOWHERE)
        if holes.all():
            return UNCHECKED_RANGE
        known = kind == KNOWN
        low = np.where(known, value, self.low[cells])[~holes].min()
        high = np.where(known, value, self.high[cells])[~holes].max()
        if np.isnan(low):
            return UNCHECKED_RANGE
        integer = np.where(known, value == np.floor(value), self.integer[cells]) | holes
        finite = np.where(known, np.isfinite(value), self.finite[cells]) | holes
        valid = (known | (kind == UNKNOWN) | self.valid[cells]) & ~holes
        declared = np.where(kind == UNKNOWN, finite, self.continuous[cells])
        continuous = declared & ~known & ~integer
        flags = integer.all(), finite.all(), valid.all(), continuous.any()
        return Range(float(low), float(high), *map(bool, flags))

    def read(self, cells: Any) -> Expr:
        """The cells as an expression: a constant if they are all known."""
        cells = np.atleast_1d(cells)
        if (self.kind[cells] == KNOWN).all():
            return const(self.value[cells])
        return load(cells, self.range_of(cells))

    def refresh(self, root: Expr, count: int) -> Expr:
        """Simplify an expression by what is now known of the cells that it reads."""

        def again(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
            if part.op == "pick":
                part = pick(
                    part.data[0], part.data[1], args, self.range_of(any_candidate(part, count))
                )
                return self.read(part.data) if part.op == "load" else part
            return self.read(part.data) if part.op == "load" else None

        return rewrite(root, again, enter=lambda part: not part.pure)

    def known_rows(self, root: Expr, count: int) -> np.ndarray:
        """Which rows read known cells only."""
        known = np.ones(count, bool)
        for leaf in reads(root):
            rows, cells = candidates(leaf, count)
            known[rows[self.kind[cells] != KNOWN]] = False
        return known

    def mask(self, cells: np.ndarray) -> np.ndarray:
        marked = np.zeros(self.size, bool)
        marked[cells] = True
        return marked
