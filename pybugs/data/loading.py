"""Data and starting values from whatever the user has, merged into one mapping."""

import os
from collections.abc import Container, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.data.cells import assemble
from pybugs.data.entry import MAX_NESTING, Entry, Group, check_cells
from pybugs.data.files import read_file
from pybugs.data.json_text import Records
from pybugs.data.objects import as_array, is_frame
from pybugs.data.r_values import Columns, Members
from pybugs.errors import BugsError


class Inits(dict[str, np.ndarray]):
    """One chain's starting values, and its `.RNG.seed` if it has one."""

    seed: int | None = None


def load_data(given: Any, used: Container[str] | None = None) -> dict[str, np.ndarray]:
    """Float arrays, NaN where missing, from a mapping, data frame or path, or a list of them.

    `used` holds the names that the model mentions. Other names are dropped if they are not
    numbers; without `used`, everything must be.
    """
    return _merge(_entries(given, used), used)


def load_inits(given: Any, used: Container[str] | None = None) -> Inits:
    """One chain's starting values, from anything that `load_data` takes."""
    return _inits(_entries(given, used), used)


def inits_by_chain(given: Any, used: Container[str] | None = None) -> list[Inits]:
    """Starting values for each mapping or file, and for each `list(...)` in a file of several."""
    chains = []
    for part in given if isinstance(given, list | tuple) else [given]:
        groups = _groups(part, used)
        names = [entry.name for group in groups for entry in group]
        if len(set(names)) == len(names) and len(groups) > 1:  # pieces of one start
            groups = [[entry for group in groups for entry in group]]
        chains += [
            _inits(_flatten(chain, used), used) for group in groups for chain in _chains(group)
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
    inits = Inits(_merge((e for e in entries if not e.name.startswith(".RNG.")), used))
    for entry in entries:
        if entry.name == ".RNG.seed":
            seed = as_array(entry)
            if seed.size != 1 or not seed.item().is_integer():
                raise entry.refusal(".RNG.seed must be one whole number")
            inits.seed = int(seed.item()) % 2**64
    return inits


def _entries(given: Any, used: Container[str] | None) -> Group:
    return [entry for group in _groups(given, used) for entry in _flatten(group, used)]


def _groups(given: Any, used: Container[str] | None) -> list[Group]:
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return read_file(Path(given), used)
    if isinstance(given, list | tuple):
        return [group for part in given for group in _groups(part, used)]
    if isinstance(given, Mapping):
        if isinstance(given, Inits) and given.seed is not None:
            given = {**given, ".RNG.seed": given.seed}
        return [[Entry(str(name), value, "data") for name, value in given.items()]]
    if is_frame(given):
        names = given.columns
    elif not (names := getattr(getattr(given, "dtype", None), "names", None) or ()):
        kind = type(given).__name__
        raise BugsError(
            f"data are a mapping of names to values, a data frame or a path, not {kind}"
        )
    columns = [Entry(str(name), given[name], "data") for name in names]
    return [assemble([Entry(c.name, _attempt(c), c.origin) for c in columns])]


def _attempt(entry: Entry) -> np.ndarray | BugsError:
    try:
        return as_array(entry)
    except BugsError as error:
        return error


def _flatten(group: Group, used: Container[str] | None, depth: int = 0) -> Group:
    """Open data frames, and a list that wraps everything, unless the model uses them by name.

    A list beside other values stays shut: it may hold starting or true values, and not data.
    """
    flat: Group = []
    for entry in group:
        inner = entry.value
        if isinstance(inner, Mapping):
            inner = Members(Entry(str(name), value, entry.origin) for name, value in inner.items())
        if not isinstance(inner, Members) or entry.name in (used or ()) or depth == MAX_NESTING:
            if not entry.name:
                raise entry.refusal("a value has no name; write name = value")
            flat.append(entry)
        elif len(group) == 1 or isinstance(inner, Columns):
            flat += _flatten(inner, used, depth + 1)
        else:
            beside = {other.name for other in group}
            for member in inner:
                if (used is None or member.name in used) and member.name not in beside:
                    raise entry.refusal(
                        f"{member.name or 'a value'} lies inside {entry.name or 'a list'}; move it "
                        "out if the model should have it, and otherwise delete it"
                    )
    return flat


def _merge(entries: Iterable[Entry], used: Container[str] | None) -> dict[str, np.ndarray]:
    merged: dict[str, Entry] = {}
    for entry in entries:
        try:
            entry = Entry(entry.name, as_array(entry), entry.origin, entry.some_columns)
            merged[entry.name] = _join(merged[entry.name], entry) if entry.name in merged else entry
        except BugsError:
            if used is None or entry.name in used:
                raise
    return {name: entry.value for name, entry in merged.items()}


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
