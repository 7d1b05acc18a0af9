"""Numbers as they are written in tables, and columns put together as arrays."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pybugs.data.entry import Entry, Group, check_cells
from pybugs.data.labels import TextCells
from pybugs.errors import BugsError

NAME = r"[A-Za-z][\w.]*+"
# A column of a larger array: y[], Y[,2] or A[,2,1].
COLUMN = re.compile(rf"({NAME})[ \t]*+\[[ \t]*+((?:,[ \t]*+\d{{1,9}}[ \t]*+){{0,30}})\]")
WORDS = dict.fromkeys(["", ".", "na", "n/a", "#n/a", "<na>", "null"], "nan")
WORDS |= {"true": "1", "false": "0"}


def cell_value(text: str) -> float | None:
    """The value of a cell, NaN if it is marked as missing, or None if it is other text."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    try:
        return None if "_" in text else float(WORDS.get(text.lower(), text))
    except ValueError:
        return None


def numbers(cells: Sequence[str]) -> np.ndarray | int:
    """The cells' values, or the position of the first cell that is not a number."""
    if "_" not in "".join(cells):  # Python would read the label 2020_1 as 20201
        try:
            return np.array([math.nan if cell in ("NA", "") else float(cell) for cell in cells])
        except ValueError:
            pass
    values = []
    for at, cell in enumerate(cells):
        if (value := cell_value(cell)) is None:
            return at
        values.append(value)
    return np.array(values)


def joined_columns(columns: Group) -> Group:
    """Join the columns headed Y[,1], Y[,2], ... into arrays, and pass the others on."""
    parts: dict[str, dict[tuple[int, ...], Entry]] = {}
    for column in columns:
        header = COLUMN.fullmatch(column.name)
        name = header[1] if header else column.name
        index = tuple(int(slot) for slot in header[2].split(",")[1:]) if header else ()
        known = parts.setdefault(name, {})
        if 0 in index:
            raise column.refusal(f"{column.name} has index 0, but indices start at 1")
        if known and len(index) != len(next(iter(known))):
            raise column.refusal(f"the columns of {name} differ in their number of indices")
        if index in known:
            twice = column.refusal(f"two columns are headed {column.name}")
            column = Entry(column.name, twice, column.origin)
        known[index] = column
    check_cells(sum(_padding(known) for known in parts.values()))
    return [_array(name, known) for name, known in parts.items()]


def _padding(columns: dict[tuple[int, ...], Entry]) -> float:
    """The cells of an array that lie in columns with no heading."""
    if () in columns:
        return 0
    rows = max(np.size(_cells(column)) for column in columns.values())
    return max(rows, 1) * (math.prod(float(max(slots)) for slots in zip(*columns)) - len(columns))


def _array(name: str, columns: dict[tuple[int, ...], Entry]) -> Entry:
    first = next(iter(columns.values()))
    for index, column in columns.items():
        if not index or isinstance(_cells(column), BugsError):
            return Entry(name, column.value, column.origin)
    text = next((c.value for c in columns.values() if isinstance(c.value, TextCells)), None)
    shape = (len(_cells(first)), *map(max, zip(*columns)))
    array = np.full(shape, np.nan, object if text else float)
    for index, column in columns.items():
        np.moveaxis(array, 0, -1)[tuple(slot - 1 for slot in index)] = _cells(column)
    value = TextCells.holding(array, text) if text else array
    return Entry(name, value, first.origin, some_columns=True)


def _cells(column: Entry) -> Any:
    return column.value.cells if isinstance(column.value, TextCells) else column.value
