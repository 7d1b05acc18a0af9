"""What a function declares."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pybugs.algebra.expr import Expr
from pybugs.algebra.tensor import Tensor


class ShapeError(Exception):
    """Arguments do not fit together. The graph builder adds the place."""

    def __init__(self, reason: str, bad_rows: Any = True) -> None:
        super().__init__(reason)
        self.reason, self.row = reason, int(np.argmax(bad_rows))


def expect(holds: Any, reason: str) -> None:
    """Refuse the first row, if any, for which a condition on shapes fails."""
    if not np.all(holds):
        raise ShapeError(reason, ~np.asarray(holds))


@dataclass(frozen=True)
class Function:
    """If `elementwise`, the formula takes expressions; otherwise tensors. It returns either."""

    name: str
    about: str
    formula: Callable[..., Any]
    elementwise: bool
    caution: Callable[..., str | None] | None = None  # (*tensors) -> a warning for the user
    arguments: tuple[str, ...] | None = None  # their names, where the formula's own do not serve
    # The arguments after the first may come with fewer rows, followed by each row's place there.
    has_tables: bool = False
    derived: bool = False  # made from the table of distributions

    @cached_property
    def names(self) -> tuple[str, ...]:
        if self.arguments is not None:
            return self.arguments
        listed = inspect.signature(self.formula).parameters.values()
        return tuple("…" if p.kind is p.VAR_POSITIONAL else p.name for p in listed)

    def accepts(self, count: int) -> bool:
        if "…" in self.names:
            return count >= max(len(self.names) - 1, 1)
        return count == len(self.names)

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.names)})"


FUNCTIONS: dict[str, list[Function]] = {}  # a name may have a reading for each number of arguments


def function(
    names: str, about: str, formula: Callable[..., Any], elementwise: bool = True, **rest: Any
) -> None:
    for name in names.split():
        FUNCTIONS.setdefault(name, []).append(Function(name, about, formula, elementwise, **rest))


def array_function(names: str, about: str, formula: Callable[..., Any], **rest: Any) -> None:
    function(names, about, formula, elementwise=False, **rest)


def fixed_values(tensor: Tensor, what: str) -> np.ndarray:
    expect(tensor.expr.op == "const", f"{what} must be fixed by the data")
    return np.broadcast_to(tensor.expr.data, tensor.count)


def number(tensor: Tensor, what: str) -> Expr:
    return with_rank(tensor, 0, what).expr


def describe_shape(tensor: Tensor, row: int = 0) -> str:
    extents = [str(extent[row]) for extent in tensor.shape]
    return " × ".join(extents) if len(extents) > 1 else f"{tensor.sizes[row]} long"


def with_rank(tensor: Tensor, rank: int, what: str) -> Tensor:
    """Add or drop extents of 1, which BUGS does not tell from none."""
    shape = list(tensor.shape)
    for at in reversed(range(len(shape))):
        if len(shape) > rank and (shape[at] == 1).all():
            del shape[at]
    if len(shape) < rank:
        expect(tensor.sizes == 1, f"{what} must be a {'vector' if rank == 1 else 'matrix'}")
    kind = ("one number", "a vector", "a matrix", "an array")[min(rank, 3)]
    if len(shape) > rank:
        row = int(np.argmax(tensor.sizes != 1))
        raise ShapeError(
            f"{what} must be {kind}, but is {describe_shape(tensor, row)}", tensor.sizes != 1
        )
    return tensor.shaped(*shape, *[1] * (rank - len(shape)))


def by_column(x: Tensor) -> Tensor:
    """The elements as a vector, first index fastest."""
    turned = (
        x.build(x.shape[::-1], lambda row, *at: x.at(row, *at[::-1])) if len(x.shape) > 1 else x
    )
    return turned.shaped(x.sizes)


def square(matrix: Tensor, what: str = "the matrix") -> Tensor:
    matrix = with_rank(matrix, 2, what)
    expect(matrix.shape[0] == matrix.shape[1], f"{what} must be square")
    return matrix


def conform(a: Tensor, b: Tensor, what: str) -> None:
    """Refuse arrays whose shapes differ by more than extents of 1."""
    first, second = ([e for e in tensor.shape if (e != 1).any()] for tensor in (a, b))
    same = a.sizes == b.sizes
    for one, other in zip(first, second):
        same &= one == other
    if not same.all():
        row = int(np.argmax(~same))
        shapes = f"{describe_shape(a, row)} and {describe_shape(b, row)}"
        raise ShapeError(f"{what} differ in shape: {shapes}", ~same)


def broadcast(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Repeat scalars to the shape of the arrays among them; arrays are never recycled."""
    widest = max(tensors, key=lambda tensor: (tensor.count != tensor.rows, len(tensor.shape)))
    spread = []
    for tensor in tensors:
        if not tensor.shape or (tensor.sizes == 1).all():
            spread.append(widest.like(widest.spread(tensor.expr)))
        else:
            conform(widest, tensor, "the operands")
            spread.append(widest.like(tensor.expr))
    return spread
