"""Data and starting values from whatever the user has, merged into one mapping."""

import os
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Number
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pybugs.data.cells import COLUMN, joined_columns
from pybugs.data.entry import MAX_NESTING, EmptyRows, Entry, Gapped, Group, check_cells
from pybugs.data.files import read_file
from pybugs.data.json_text import Records
from pybugs.data.labels import AxisLabels, TextCells
from pybugs.data.objects import as_array, as_factor, is_frame, labels_of, text_cells
from pybugs.data.r_values import DataFrame, Members
from pybugs.errors import BugsError, Place


class Inits(dict[str, np.ndarray]):
    """One chain's starting values, and its `.RNG.seed` if it has one."""

    seed: int | None = None


class Data(dict[str, np.ndarray]):
    """Arrays by name, with the labels that came with them."""

    def __init__(self) -> None:
        self.idle: list[Group] = []  # the entries of each source that gives the model nothing
        self.levels: dict[str, list[str]] = {}
        self.text: set[str] = set()  # those whose levels came in no stated order
        self.dimnames: dict[str, AxisLabels] = {}
        self.row_keys: dict[str, list[list[str]]] = {}  # columns beside it that could name its rows


type Gaps = Literal["missing", "spacing"] | None


def load_data(
    given: Any, used: Container[str] | None = None, gaps: Gaps = None, indices: Container[str] = ()
) -> Data:
    """Float arrays, NaN where missing, from a mapping, data frame or path, or a list of them.

    `used` holds the names that the model mentions. Other names are dropped if they are not
    numbers; without `used`, everything must be. `gaps` says what rows of empty cells inside a
    table are; without it they raise `EmptyRows`. Text under the names `indices` gets levels.
    """
    sources = [_flatten(_groups(source, used), used, gaps) for source in _sources(given)]
    data = _merge([entry for source in sources for entry in source], used, indices)
    for source in sources if data.levels else ():
        factors = (as_factor(entry.value) for entry in source if entry.name not in data)
        for codes, key in filter(None, factors):
            for name in (entry.name for entry in source if entry.name in data):
                if codes.shape == (len(key),) == data[name].shape[:1]:
                    data.row_keys.setdefault(name, []).append(key)
    data.idle = [source for source in sources if _is_idle(source, used)]
    return data


def load_inits(given: Any, used: Container[str] | None = None) -> Inits:
    """One chain's starting values, from anything that `load_data` takes."""
    groups = [group for source in _sources(given) for group in _groups(source, used)]
    return _inits(_flatten(groups, used), used)


def inits_by_chain(given: Any, used: Container[str] | None = None) -> list[Inits]:
    """Starting values for each mapping or file, and for each `list(...)` in a file of several."""
    chains = []
    for part in given if isinstance(given, list | tuple) else [given]:
        groups = [group for source in _sources(part) for group in _groups(source, used)]
        names = [entry.name for group in groups for entry in group]
        if len(set(names)) == len(names) and len(groups) > 1:  # pieces of one start
            groups = [[entry for group in groups for entry in group]]
        chains += [
            _inits(_flatten([chain], used), used) for group in groups for chain in _chains(group)
        ]
    return chains


def _chains(group: Group) -> list[Group]:
    """Split `list(list(...), list(...))`, in which R keeps a start for each chain."""
    if isinstance(group, Records):
        return group.rows()
    if group and all(isinstance(entry.value, Members) for entry in group):
        return [chain for entry in group for chain in _chains(entry.value)]
    return [group]


def _inits(entries: Group, used: Container[str] | None) -> Inits:
    inits = Inits(_merge([e for e in entries if not e.name.startswith(".RNG.")], used))
    for entry in entries:
        if entry.name == ".RNG.seed":
            seed = as_array(entry)
            if seed.size != 1 or not seed.item().is_integer():
                raise entry.refusal(".RNG.seed must be one whole number")
            inits.seed = int(seed.item()) % 2**64
    return inits


def _is_used(name: str, used: Container[str] | None) -> bool:
    return used is None or name in used


def _is_idle(source: Group, used: Container[str] | None) -> bool:
    """A Python mapping of single numbers holds spare constants, and no misnamed column."""
    constants = all(e.origin == "data" and isinstance(e.value, Number) for e in source)
    return not constants and not any(_is_used(entry.name, used) for entry in source)


def _sources(given: Any) -> list[Any]:
    if isinstance(given, list | tuple):
        return [source for part in given for source in _sources(part)]
    return [] if given is None else [given]


def _groups(given: Any, used: Container[str] | None) -> list[Group]:
    if isinstance(given, str | os.PathLike):
        return read_file(Path(given), used)
    if isinstance(given, Mapping):
        if isinstance(given, Inits) and given.seed is not None:
            given = {**given, ".RNG.seed": given.seed}
        return [[Entry(str(name), value, "data") for name, value in given.items()]]
    if (columns := _columns(given, "data")) is None:
        kind = type(given).__name__
        raise BugsError(
            f"data are a mapping of names to values, a data frame or a path, not {kind}"
        )
    return [joined_columns([replace(column, value=_attempt(column)) for column in columns])]


def _columns(table: Any, origin: Place | str) -> Group | None:
    """Those of a data frame, a structured array, or a list with a mapping for each row."""
    if isinstance(table, list | tuple) and table and all(isinstance(r, Mapping) for r in table):
        keys = dict.fromkeys(key for row in table for key in row)
        return [Entry(str(key), [row.get(key) for row in table], origin) for key in keys]
    names = table.columns if is_frame(table) else getattr(getattr(table, "dtype", 0), "names", None)
    return None if names is None else [Entry(str(name), table[name], origin) for name in names]


def _attempt(entry: Entry) -> Any:
    """Columns such as Y[,1] must be arrays before they are joined."""
    try:
        return as_array(entry) if COLUMN.fullmatch(entry.name) else entry.value
    except BugsError as error:
        cells = text_cells(entry.value)
        return error if cells is None else TextCells.holding(cells, error)


class _Buried(BugsError):
    """The value of a name that lies inside a list. It is raised if no source gives the name."""


def _flatten(groups: Iterable[Group], used: Container[str] | None, gaps: Gaps = None) -> Group:
    return [entry for group in groups for entry in _opened(_ungapped(group, used, gaps), used)]


def _ungapped(group: Group, used: Container[str] | None, gaps: Gaps) -> Group:
    if not isinstance(group, Gapped) or gaps == "missing":
        return group
    if gaps is None and any(_is_used(entry.name, used) for entry in group):
        reason = (
            "this blank row may be missing values or mere spacing; write NA in it, or delete it"
        )
        raise EmptyRows(reason, group.place)
    return [replace(entry, value=_without(entry.value, group.empty)) for entry in group]


def _without(column: Any, rows: list[int]) -> Any:
    if isinstance(column, TextCells):
        return TextCells.holding(np.delete(column.cells, rows, 0), column)
    return column if isinstance(column, BugsError) else np.delete(column, rows, 0)


def _opened(
    group: Group, used: Container[str] | None, depth: int = 0, shut: Entry | None = None
) -> Iterator[Entry]:
    """Open R's data frames, and a list that wraps everything, unless the model uses them by name.

    A list beside other values stays `shut`: it may hold starting or true values, and not data.
    """
    for entry in group:
        inner = entry.value
        if isinstance(inner, Mapping):
            inner = [Entry(str(name), value, entry.origin) for name, value in inner.items()]
        elif not isinstance(inner, Members):
            inner = None if used is None else _columns(inner, entry.origin)
        if inner is not None and entry.name not in (used or ()) and depth < MAX_NESTING:
            opens = len(group) == 1 or isinstance(inner, DataFrame)
            yield from _opened(inner, used, depth + 1, shut or (None if opens else entry))
        elif shut:
            buried = shut.refusal(
                f"{entry.name or 'a value'} lies inside {shut.name or 'a list'}; move it out if the"
                " model should have it, and otherwise delete it"
            )
            yield replace(entry, value=_Buried(*buried.args))
        elif not entry.name:
            raise entry.refusal("a value has no name; write name = value")
        else:
            yield entry


def _merge(entries: Group, used: Container[str] | None, indices: Container[str] = ()) -> Data:
    given = {entry.name for entry in entries if not isinstance(entry.value, _Buried)}
    merged, data = dict[str, Entry](), Data()
    for entry in entries:
        if isinstance(entry.value, _Buried) and entry.name in given:
            continue
        try:
            entry = replace(entry, value=_numbers(entry, data, entry.name in indices))
            merged[entry.name] = _join(merged[entry.name], entry) if entry.name in merged else entry
        except BugsError:
            if _is_used(entry.name, used):
                raise
    data.update((name, entry.value) for name, entry in merged.items())
    return data


def _numbers(entry: Entry, data: Data, is_index: bool) -> np.ndarray:
    """The entry's array. Its labels go into `data`."""
    try:
        array = as_array(entry)
        levels, axes = labels_of(entry.value, array.shape)
    except BugsError:
        if not is_index or (factor := as_factor(entry.value)) is None:
            raise
        (array, levels), axes = factor, labels_of(entry.value, factor[0].shape)[1]
        data.text.add(entry.name)
    if levels and np.isin(array[~np.isnan(array)], np.arange(len(levels)) + 1).all():
        if data.levels.setdefault(entry.name, levels) != levels:
            raise entry.refusal(f"{entry.name} is given again, with other levels")
    if any(axes):
        data.dimnames[entry.name] = axes
    return array


def _join(old: Entry, new: Entry) -> Entry:
    """Two sources may give one name, if they agree wherever both give a value."""
    a, b = old.value, new.value
    columns = old.some_columns and new.some_columns and a.ndim == b.ndim and len(a) == len(b)
    if columns:
        shape = np.maximum(a.shape, b.shape)
        check_cells(np.prod(shape, dtype=float))
        a, b = (
            np.pad(x, [(0, n) for n in shape - x.shape], constant_values=np.nan) for x in (a, b)
        )
    if a.shape != b.shape or ((a != b) & ~np.isnan(a) & ~np.isnan(b)).any():
        raise new.refusal(f"{new.name} is given again, with other values than in {old.origin}")
    return Entry(old.name, np.where(np.isnan(a), b, a), old.origin, columns)
