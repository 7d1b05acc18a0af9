"""Python values to float arrays. pandas and polars are recognised without being imported."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from pybugs.data.cells import cell_value
from pybugs.data.entry import MAX_NESTING, Entry, check_cells
from pybugs.data.r_values import Members
from pybugs.errors import BugsError


def is_frame(value: Any) -> bool:
    return hasattr(type(value), "columns") and hasattr(type(value), "shape")


def as_array(entry: Entry) -> np.ndarray:
    """A new C-ordered float array, with NaN where a value is missing."""
    if isinstance(entry.value, BugsError):
        raise entry.value
    array = np.array(_convert(entry.value, entry, 0), float, order="C")
    array[np.isnan(array)] = np.nan  # R's NA is a NaN of its own, about which numpy would warn
    return array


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
    dtype: Any = getattr(column, "dtype", None)
    if type(dtype).__name__ == "Enum":
        return np.asarray(column.to_physical(), float) + 1
    if type(dtype).__name__ == "CategoricalDtype" and dtype.categories.dtype.kind not in "biuf":
        codes = np.asarray(getattr(column, "cat", column).codes, float)
        return np.where(codes < 0, np.nan, codes + 1)
    return column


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
    if value is None or type(value).__name__ == "NAType":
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
