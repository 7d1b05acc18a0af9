"""Numbering the levels of new data to suit one another and a model's earlier data."""

import logging
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from pybugs.data.axes import VALUES, Axes, Axis, index_names
from pybugs.data.labels import AxisLabels, Labels
from pybugs.data.loading import Data
from pybugs.errors import BugsError, suggestion
from pybugs.syntax import Text

type Arrays = dict[str, np.ndarray]

log = logging.getLogger("pybugs")


def with_labels(
    text: Text, old: Arrays, labels: Labels, new: Data, coords: Mapping[str, Any] | None = None
) -> tuple[Arrays, Labels]:
    """The old data with the new laid over them. Each level keeps the number that it had."""
    if not (labels.axes or labels.levels or new.levels or new.dimnames or coords):
        return old | new, labels
    matcher = _Matcher(text, old, labels, new)
    for name, given in (coords or {}).items():
        matcher.add_coords(name, given)
    matcher.number_levels()
    found = Labels(matcher.levels, matcher.dimnames, matcher.coords)
    found = followed(matcher.axes, found)
    for name, axes in labels.axes.items():
        for axis in range(len(axes)):
            before = labels.along(name, axis)
            pairs = enumerate(zip(before, found.along(name, axis)), 1)
            if moved := next(((at, a, b) for at, (a, b) in pairs if a != b and b in before), None):
                log.warning("warning: along %s, position %d was %r and is now %r", name, *moved)
                return matcher.data, found
    return matcher.data, found


def followed(axes: Axes, labels: Labels) -> Labels:
    """With `axes` filled in. An axis that different labels reach has none."""
    seeds = _by_axis(labels.dimnames) | _by_axis(labels.coords)
    for name, levels in labels.levels.items():
        seeds[name, VALUES] = levels
    # Labels that reach an axis in one statement win over those from further off.
    direct = _agreed((axes.links.adj.get(seed, ()), own) for seed, own in seeds.items())
    nearest = {axis: own for axis, own in direct.items() if axis[0] in axes.defined} | seeds
    nearest = _agreed((axes.reach(a, nearest), own) for a, own in nearest.items() if own) | nearest
    names = sorted({name for (name, axis), own in nearest.items() if own and axis != VALUES})
    found = {
        name: [nearest.get((name, k)) or None for k in range(max(axes.ranks.get(name, 0), 1))]
        for name in names
    }
    return replace(labels, axes=found)


def relabelled(
    text: Text, data: Arrays, labels: Labels, replaced: set[Axis], new: Container[str]
) -> Labels:
    """Without the labels of rows that were replaced, unless they came with the `new` data."""

    def left(arrays: Mapping[str, AxisLabels], spared: Container[str]) -> dict[str, AxisLabels]:
        return {
            name: [
                None if (name, k) in replaced and name not in spared else own
                for k, own in enumerate(axes)
            ]
            for name, axes in arrays.items()
        }

    labels = replace(labels, dimnames=left(labels.dimnames, new), coords=left(labels.coords, ()))
    return followed(Axes(text, data), labels)


def _agreed(offers: Iterable[tuple[Iterable[Axis], list[str]]]) -> dict[Axis, list[str]]:
    found: dict[Axis, list[str]] = {}
    for axes, own in offers:
        for axis in axes:
            short, long = sorted((found.get(axis, own), own), key=len)
            found[axis] = long if short and long[: len(short)] == short else []
    return found


def _by_axis(arrays: Mapping[str, AxisLabels]) -> dict[Axis, list[str]]:
    return {(name, k): own for name, axes in arrays.items() for k, own in enumerate(axes) if own}


def _joined(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(label for labels in lists for label in labels))


class _Matcher:
    def __init__(self, text: Text, old: Arrays, labels: Labels, new: Data) -> None:
        self.text, self.new, self.data = text, new, old | new
        self.axes = Axes(text, self.data)
        self.levels, self.coords = dict(labels.levels), dict(labels.coords)
        self.dimnames = dict(labels.dimnames)
        self.incoming = dict(new.levels)
        for name, array in new.items():
            if name in self.dimnames:  # new rows may be other things, but columns are the same
                same = array.shape[1:] == old[name].shape[1:]
                self.dimnames[name] = [None, *self.dimnames[name][1:]] if same else []
            if name in self.levels and name not in self.incoming:
                self._read_numbers(name, old[name])
        self.dimnames |= new.dimnames
        for (name, axis), before in _by_axis(labels.dimnames).items():
            own = _by_axis(new.dimnames).get((name, axis), [])
            if axis and sorted(own) == sorted(before):  # the same columns in another order
                self._reorder((name, axis), own, before)

    def _reorder(self, where: Axis, own: list[str], order: list[str]) -> None:
        (name, axis), position = where, {label: at for at, label in enumerate(own)}
        self.data[name] = self.data[name].take([position[label] for label in order], axis)
        axes = self.dimnames[name]
        self.dimnames[name] = [order if k == axis else one for k, one in enumerate(axes)]

    def _read_numbers(self, name: str, before: np.ndarray) -> None:
        """Numbers are codes, unless levels such as years are written as numbers."""
        values, levels = self.data[name], self.levels[name]
        numbers = np.unique(values[~np.isnan(values)])
        texts = [f"{number:.15g}" for number in numbers]
        codes = [str(at) for at in range(1, len(levels) + 1)]
        if not texts or not any(map(str.isdecimal, levels)) or levels == codes:
            return
        if np.array_equal(values, before, equal_nan=True):
            return
        if set(texts) <= set(codes):
            if set(texts) <= set(levels):
                raise BugsError(f"{name} could hold its levels or their codes; make it a factor")
            return
        self.data[name] = np.where(np.isnan(values), np.nan, np.searchsorted(numbers, values) + 1)
        self.incoming[name] = texts

    def add_coords(self, name: str, given: Any) -> None:
        if name not in self.axes.ranks:
            near = suggestion(name, self.axes.ranks)
            raise BugsError(f"coords has {name}, which is not in the model{near}")
        if not _is_list(given):
            raise BugsError(f"coords needs a list of labels for {name}")
        items = list(given)
        lists = items if all(one is None or _is_list(one) for one in items) else [items]
        axes = [None if one is None else [str(label) for label in one] for one in lists]
        if any(one and len(set(one)) < len(one) for one in axes):
            raise BugsError(f"coords has a label twice for {name}")
        if len(axes) > self.axes.ranks[name]:
            raise BugsError(f"coords has labels for more dimensions than {name} has")
        is_index = name in index_names(self.text) or name in self.levels or name in self.incoming
        if is_index and len(axes) == 1 and axes[0]:
            self.levels[name] = axes[0]
        else:
            self.coords[name] = axes

    def number_levels(self) -> None:
        """Columns that index the same array, such as home and away teams, share their levels."""
        links = self.axes.links
        indexing = nx.Graph([edge for edge in links.edges if VALUES in (edge[0][1], edge[1][1])])
        indexing.add_nodes_from((name, VALUES) for name in self.incoming)
        for peers in nx.connected_components(indexing):
            columns = [n for n in self.data if (n, VALUES) in peers]
            if names := [name for name in columns if name in self.incoming]:
                along = set().union(*(self.axes.reach((name, VALUES)) for name in names))
                self._number(names, columns, sorted(axis for axis in along if axis[1] != VALUES))

    def _number(self, names: list[str], columns: list[str], along: list[Axis]) -> None:
        factors = sorted((n for n in names if n not in self.new.text), key=self._most_first)
        present = {label for name in names for label in self.incoming[name]}
        for name, axis in along:
            keys = (key for key in self.new.row_keys.get(name, ()) if present <= set(key))
            if axis == 0 and name not in self.new.dimnames and (key := next(keys, None)):
                self.dimnames[name] = [key]
        stated = _by_axis(self.dimnames) | _by_axis(self.coords)
        orders = [self.levels[name] for name in columns if name in self.levels]
        orders += [own for axis, own in _by_axis(self.coords).items() if axis in along]
        orders = [own for own in orders if present & set(own) or own in self.levels.values()]
        if not orders and len(factors) == len(names):
            first, *others = (set(self.incoming[name]) for name in factors)
            if not all(first & other for other in others):  # they name different things
                self.levels |= {name: self.incoming[name] for name in names}
                return
        orders += [self.incoming[name] for name in factors]
        orders += [stated[axis] for axis in along if present & set(stated.get(axis, ()))]
        levels = _joined([*orders, sorted(present, key=lambda label: (label.casefold(), label))])
        codes = {label: code for code, label in enumerate(levels, 1)}
        moved = [n for n in factors if self.incoming[n] != levels[: len(self.incoming[n])]]
        for name in names:
            table = np.array([np.nan, *(codes[label] for label in self.incoming[name])])
            self.data[name] = np.array(table[np.nan_to_num(self.data[name]).astype(int)])
        self.levels |= {name: levels for name in columns if name in names or name in self.levels}
        for where in along:
            if where[0] in self.new and where[1] < self.data[where[0]].ndim:
                doubtful = bool(moved) or not orders
                self._align(where, stated.get(where), levels, names[0], doubtful)

    def _most_first(self, name: str) -> int:
        return -len(self.incoming[name])

    def _align(
        self, where: Axis, own: list[str] | None, levels: list[str], index: str, doubtful: bool
    ) -> None:
        """Put data that have a value for each level in the order of the levels."""
        (name, axis), values = where, self.data[where[0]]
        if own and set(levels) <= set(own) and name in self.dimnames:
            self._reorder(where, own, _joined([levels, own]))
            return
        if own and set(own) & set(levels):
            doubtful = own != levels[: len(own)]
        if doubtful and not np.array_equal(values, np.roll(values, 1, axis), equal_nan=True):
            shown = ", ".join(map(repr, levels[:6])) + ", ..." * (len(levels) > 6)
            raise BugsError(
                f"{name} has a value for each level of {index} ({shown}), but does not say which is"
                f" which; label all of {name}, as with a column of the levels in its table, or give"
                f" {index} as a factor or coords in the order of {name}"
            )


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | Mapping | set)
