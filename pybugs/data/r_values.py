"""The few R constructors that data files use. Nothing else in a file is ever called."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.data.entry import Entry, check_cells
from pybugs.data.labels import labelled
from pybugs.errors import BugsError, Place


@dataclass(frozen=True)
class Constructor:
    """A constructor with its arguments; one given by position has the name ""."""

    place: Place
    arguments: list[Entry]
    by_row: Callable[[bool, Place], bool]  # the file's fill order, given whether .Data= is written

    def bind(self, *names: str) -> list[Any]:
        """The arguments in the order of `names`, with None for those left out."""
        named = {argument.name: argument.value for argument in self.arguments if argument.name}
        rest = [argument.value for argument in self.arguments if not argument.name]
        bound = [named.pop(n) if n in named else rest.pop(0) if rest else None for n in names]
        if rest or named.keys() - {"dimnames"}:
            raise self.refusal(f"takes only {', '.join(names)} in a data file")
        return bound

    def refusal(self, reason: str) -> BugsError:
        return BugsError(f"{self.place.text}(...) {reason}", self.place)

    def numbers(self, value: Any) -> np.ndarray:
        if not isinstance(value, np.ndarray):
            raise self.refusal("needs numbers")
        return value.ravel(order="F")

    def counts(self, value: Any, most: int = 1) -> tuple[int, ...]:
        counts = self.numbers(value)
        whole = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
        if not (1 <= counts.size <= most and whole.all()):
            raise self.refusal("has a size that is not a whole number, or too many sizes")
        check_cells(math.prod(max(1.0, count) for count in counts.tolist()), self.place)
        return tuple(map(int, counts))

    def shaped(self, values: np.ndarray, shape: tuple[int, ...], by_row: bool) -> np.ndarray:
        if values.size != math.prod(shape):
            extents = " x ".join(map(str, shape))
            raise self.refusal(f"has {values.size} values, but {extents} needs {math.prod(shape)}")
        return values.reshape(shape, order="C" if by_row else "F")

    def filled(self, values: np.ndarray, shape: tuple[int, ...], by_row: bool) -> np.ndarray:
        check_cells(math.prod(shape), self.place)
        return np.full(shape, values[0]) if values.size == 1 else self.shaped(values, shape, by_row)


class Members(list[Entry]):
    """An R list."""


class DataFrame(Members):
    """An R data frame."""


def _combine(call: Constructor) -> Any:
    values = [argument.value for argument in call.arguments if argument.value is not None]
    if text := next((value for value in values if isinstance(value, str)), None):
        return text
    return np.concatenate(
        [np.empty(0), *(call.numbers(v) for v in values if not isinstance(v, str))]
    )


def _structure(call: Constructor) -> Any:
    named = {argument.name: argument.value for argument in reversed(call.arguments)}
    if "" in named and sum(argument.name in ("", ".Data") for argument in call.arguments) > 1:
        raise call.refusal("needs .Dim= before its dimensions")
    value, extents = named.get(".Data", named.get("")), named.get(".Dim", named.get("dim"))
    if isinstance(value, Members) and (names := strings(named.get(".Names"))):
        if len(names) != len(value):
            raise call.refusal(f"has {len(value)} members, but {len(names)} names")
        value = Members(Entry(name, old.value, old.origin) for name, old in zip(names, value))
    if isinstance(value, Members) and "row.names" in named:
        return DataFrame(value)
    if extents is None and any(name.lower() in (".dim", "dim", ".dims") for name in named):
        raise call.refusal("needs its dimensions spelt .Dim")
    if extents is None and isinstance(value, np.ndarray):
        levels, names = (
            strings(named.get(new, named.get(old)))
            for new, old in (("levels", ".Label"), ("names", ".Names"))
        )
        return labelled(value, levels, [names])
    if extents is None or isinstance(value, str):
        return value
    shape = call.counts(extents, most=32)
    by_row = len(shape) > 1 and call.by_row(".Data" in named, call.place)
    return _with_dimnames(call, call.shaped(call.numbers(value), shape, by_row))


def _with_dimnames(call: Constructor, values: np.ndarray) -> np.ndarray:
    found = (one.value for one in call.arguments if one.name in ("dimnames", ".Dimnames"))
    lists = next((value for value in found if isinstance(value, Members)), Members())
    return labelled(values, None, [strings(member.value) for member in lists])


def strings(value: Any) -> list[str] | None:
    """The elements of a character vector."""
    return value.all if isinstance(value, Strings) else [value] if isinstance(value, str) else None


class Strings(str):
    """A character vector, which reads as its first element."""

    all: list[str]


def _vector(call: Constructor) -> Any:
    value = _combine(call)
    if isinstance(value, str):
        value = Strings(value)
        value.all = [str(argument.value) for argument in call.arguments]
    elif all(names := [argument.name for argument in call.arguments]):
        return labelled(value, None, [names])
    return value


def _matrix(call: Constructor) -> np.ndarray:
    data, rows, columns, by_row = call.bind("data", "nrow", "ncol", "byrow")
    values = call.numbers(data)
    height, width = (None if n is None else call.counts(n)[0] for n in (rows, columns))
    if height is None:
        height = -(-values.size // (width or 1))
    if width is None:
        width = -(-values.size // (height or 1))
    by_row = by_row is not None and any(call.counts(by_row))
    return _with_dimnames(call, call.filled(values, (height, width), by_row))


def _array(call: Constructor) -> np.ndarray:
    data, extents = call.bind("data", "dim")
    shape = call.counts(extents, most=32)
    return _with_dimnames(call, call.filled(call.numbers(data), shape, by_row=False))


def _repeat(call: Constructor) -> np.ndarray:
    data, times, each = call.bind("x", "times", "each")
    values = call.numbers(data)
    times, each = (1 if n is None else call.counts(n)[0] for n in (times, each))
    check_cells(values.size * max(times, 1) * each, call.place)
    return np.tile(np.repeat(values, each), times)


def _as_numbers(call: Constructor) -> np.ndarray:
    return call.numbers(*call.bind("x"))


def _zeros(call: Constructor) -> np.ndarray:
    return np.zeros(call.counts(*call.bind("length")))


CONSTRUCTORS: dict[str, Callable[[Constructor], Any]] = {
    "c": _vector,
    "list": lambda call: Members(call.arguments),
    "structure": _structure,
    "matrix": _matrix,
    "array": _array,
    "rep": _repeat,
    "as.integer": lambda call: np.trunc(_as_numbers(call)),
    "as.numeric": _as_numbers,
    "as.double": _as_numbers,
    "character": lambda call: "",
    **dict.fromkeys(["integer", "numeric", "double", "logical"], _zeros),
}
