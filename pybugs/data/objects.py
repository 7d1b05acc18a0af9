"""Python values to float arrays. pandas and polars are recognised without being imported."""

import re
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from pybugs.data.cells import cell_value
from pybugs.data.entry import MAX_NESTING, Entry, check_cells
from pybugs.data.labels import AxisLabels, Labelled, TextCells
from pybugs.data.r_values import Members, strings
from pybugs.errors import BugsError

_SHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")  # such as #DIV/0!


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and hasattr(type(value), "shape")


def as_array(entry: Entry) -> np.ndarray:
    """A new C-ordered float array, with NaN where a value is missing."""
    if isinstance(entry.value, BugsError):
        raise entry.value
    array = np.array(_convert(entry.value, entry, 0), float, order="C")
    array[np.isnan(array)] = np.nan  # R's NA is a NaN of its own, about which numpy would warn
    return array


def labels_of(value: Any, shape: tuple[int, ...]) -> tuple[list[str] | None, AxisLabels]:
    """The levels of a factor, and the labels along each axis where they tell its cells apart."""
    levels, axes = _levels(value), list[Any]()
    if isinstance(value, Labelled):
        levels, axes = value.levels, value.axes or []
    elif isinstance(value, Members):
        axes = [None, [member.name for member in value]]
    elif is_frame(value) or hasattr(value, "iloc"):
        axes = [getattr(value, "index", None), getattr(value, "columns", None)]
    return levels, [
        list(map(str, own))
        if own is not None and all(isinstance(x, str) for x in own) and len(set(own)) == size
        else None
        for own, size in zip(axes, shape)
    ]


def text_cells(value: Any) -> np.ndarray | None:
    """The cells of a value that is no array of numbers, if it may be one of text."""
    if isinstance(value, BugsError):
        return value.cells if isinstance(value, TextCells) else None
    try:
        return np.asarray(strings(value) or value, object)
    except ValueError, TypeError:
        return None


def as_factor(value: Any) -> tuple[np.ndarray, list[str]] | None:
    """Codes and levels for text. Numbers with a few words among them are more likely a mistake."""
    if (cells := text_cells(value)) is None:
        return None
    flat = cells.ravel().tolist()
    if not all(isinstance(x, str | Number) or _is_missing(x) for x in flat):
        return None
    texts = ["" if _is_missing(x) else str(x).strip() for x in flat]
    values = {text: cell_value(text) for text in dict.fromkeys(texts)}
    levels = [text for text, value in values.items() if value is None or not np.isnan(value)]
    words = [text for text in levels if values[text] is None]
    if 2 * len(words) <= len(levels) or any(_SHEET_ERROR.fullmatch(word) for word in words):
        return None
    codes = {level: code for code, level in enumerate(levels, 1)}
    return np.array([codes.get(text, np.nan) for text in texts], float).reshape(cells.shape), levels


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType"


def _levels(column: Any) -> list[str] | None:
    dtype: Any = getattr(column, "dtype", None)
    kind = type(dtype).__name__
    if kind == "Enum" or (kind == "CategoricalDtype" and dtype.categories.dtype.kind not in "biuf"):
        return list(map(str, dtype.categories))
    return None


def _convert(value: Any, entry: Entry, depth: int) -> Any:
    if depth >= MAX_NESTING:
        raise entry.refusal(f"{entry.name} nests more than {MAX_NESTING} deep")
    if isinstance(value, Members):
        return _stack([member.value for member in value], entry, depth, axis=_column_axis(entry))
    if is_frame(value):
        columns = (
            value.get_columns()
            if hasattr(value, "get_columns")
            else [column for _, column in value.items()]
        )
        return _stack(columns, entry, depth, axis=1)
    if isinstance(value, list | tuple | range):
        return _sequence(value, entry, depth)
    if hasattr(value, "toarray"):  # a sparse matrix
        check_cells(np.prod(value.shape, dtype=float))
        return value.toarray()
    if hasattr(value, "__array__"):
        return _array(_codes(value), entry, depth)
    return _scalar(value, entry)


def _column_axis(entry: Entry) -> int:
    if not all(member.name for member in entry.value if isinstance(member, Entry)):
        raise entry.refusal(f"{entry.name} is an R list; write c(...) or structure(...)")
    return 1


def _sequence(items: Any, entry: Entry, depth: int) -> np.ndarray:
    check_cells(len(items))
    kinds = set(map(type, items))
    if kinds == {list} and len(set(map(len, items))) == 1:  # a level at a time, not a row
        inner = _convert([cell for row in items for cell in row], entry, depth + 1)
        return inner.reshape(len(items), len(items[0]), *inner.shape[1:])
    if kinds <= {float, int, bool, type(None)}:
        try:
            return np.array(items, float)
        except OverflowError:
            pass
    return _stack(items, entry, depth, axis=0)


def _stack(items: Any, entry: Entry, depth: int, axis: int) -> np.ndarray:
    parts = [np.asarray(_convert(item, entry, depth + 1)) for item in items]
    if axis:
        parts = [np.atleast_1d(part) for part in parts]
    for at, part in enumerate(parts):
        if part.shape != parts[0].shape:
            raise entry.refusal(
                f"{entry.name} is ragged: its part {at + 1} has shape {part.shape}, but the first "
                f"has {parts[0].shape}; pad it with missing values"
            )
    return np.stack(parts, axis) if parts else np.empty(0)


def _codes(column: Any) -> Any:
    """Number ordered labels from 1, as R numbers a factor. Other columns stay as they are."""
    if _levels(column) is None:
        return column
    if hasattr(column, "to_physical"):
        return np.asarray(column.to_physical(), float) + 1
    codes = np.asarray(getattr(column, "cat", column).codes, float)
    return np.where(codes < 0, np.nan, codes + 1)


def _array(value: Any, entry: Entry, depth: int) -> np.ndarray:
    array = np.asarray(value)
    check_cells(array.size)
    missing = np.ma.getmaskarray(value) if np.ma.isMaskedArray(value) else False
    if array.dtype.kind in "biuf":
        return np.where(missing, np.nan, array.astype(float))
    if array.dtype.kind not in "OUT":
        raise entry.refusal(f"{entry.name} holds {array.dtype} values, not real numbers")
    cells = _sequence(
        np.where(missing, np.nan, array.astype(object)).ravel().tolist(), entry, depth
    )
    return cells.reshape(array.shape + cells.shape[1:])


def _scalar(value: Any, entry: Entry) -> float:
    if _is_missing(value):
        return np.nan
    if isinstance(value, str) and type(value) in (str, np.str_):
        if (found := cell_value(value)) is not None:
            return found
    elif isinstance(value, Number):
        try:
            return float(value)  # type: ignore[arg-type]
        except TypeError, ValueError, OverflowError:
            raise entry.refusal(f"{entry.name} holds a number that is not a real double") from None
    if isinstance(value, str):
        reason = f"{entry.name} holds the text {value[:40]!r}; code groups as 1, 2, ..."
        raise entry.refusal(reason)
    kind = "named members" if isinstance(value, Mapping) else f"a {type(value).__name__}"
    raise entry.refusal(f"{entry.name} holds {kind}, not numbers")
