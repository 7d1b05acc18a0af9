"""New data laid over the fitted data: levels matched, sizes settled, and outcomes left blank."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from pybugs.afterwards.deriving import text_as_read
from pybugs.afterwards.dimensions import Dimensions, below, overlap
from pybugs.criteria.observations import is_trick
from pybugs.data.levels import relabelled
from pybugs.data.loading import Data
from pybugs.engine.built import BuiltModel, names_used
from pybugs.errors import BugsError
from pybugs.graph.observed import observed_values
from pybugs.syntax import Apply, names_in

MOST_LISTED = 8


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:MOST_LISTED]) + ", ..." * (len(names) > MOST_LISTED)


class NewData:
    def __init__(self, model: BuiltModel, given: Any) -> None:
        self.model, self.text, old = model, text_as_read(model), model.recipe
        self.observed = observed_values(model.graph)
        self.dimensions = Dimensions(model, self.text, set(self.observed))
        new = self._read(given)
        recipe = replace(old, labels=replace(old.labels, axes={})).matching(new)
        self.given = {name: recipe.data[name] for name in new}
        self.arrays = recipe.data | self.dimensions.settle(self.given)
        rows = {axis for one in self.dimensions.all if one.replaced for axis in one.axes}
        labels = relabelled(self.text, self.arrays, recipe.labels, rows, new.dimnames)
        self.recipe = replace(recipe, labels=labels)
        self._check_columns(new)
        self._check_levels()
        seen = (family for family in model.graph.families if family.observed.any())
        self.tricks = {family.statement.target.name for family in seen if is_trick(family)}
        self.incidental = self.tricks | self._censoring_indicators()
        self.outcomes: set[str] = set()  # the observed variables that are drawn

    def _read(self, given: Any) -> Data:
        recipe = self.model.recipe
        new, used = recipe.read(given), names_used(recipe.source)
        if not used & new.keys():
            wanted = listed(name for name in recipe.data if name in used)
            raise BugsError(f"the model uses none of the new data; it was fitted to {wanted}")
        for name in new.keys() - used:
            del new[name]
        for name, array in new.items():
            if name not in recipe.data and name not in self.observed:
                raise BugsError(f"{name} is a node of the model, and not among its data")
            shape = self.dimensions.shapes.get(name, array.shape)
            if array.size == 1 == np.prod(shape):
                new[name] = array.reshape(shape)
            elif array.ndim + 1 == len(shape):  # a single row
                new[name] = array[None]
            elif array.ndim != len(shape):
                raise BugsError(f"{name} had the shape {shape} in the fit, but has {array.shape}")
        return new

    def _check_columns(self, new: Data) -> None:
        for name in new.dimnames:
            before, now = (
                r.labels.dimnames.get(name, []) for r in (self.model.recipe, self.recipe)
            )
            for was, own, dimension in zip(before, now, self.dimensions.along(name)):
                if was and own and was != own[: len(was)] and not dimension.replaced:
                    raise BugsError(f"{name} has {listed(own)} where the fit had {listed(was)}")

    def _check_levels(self) -> None:
        """A new level has a meaning as a new group, but not as a number."""
        indices = {name for one in self.dimensions.all for name in one.indices}
        for name in sorted(
            self.new_levels().keys() & self.given.keys() - indices - {*self.observed}
        ):
            before = self.model.recipe.labels.levels[name]
            if (code := np.nanmax(self.given[name], initial=0)) > len(before):
                level = self.recipe.labels.levels[name][int(code) - 1]
                raise BugsError(
                    f"{name} has the new level {level!r}; the fit knows {listed(before)}"
                )

    def _censoring_indicators(self) -> set[str]:
        return {
            one.target.name
            for one in self.text.model
            if one.random and isinstance(one.right, Apply) and one.right.name == "dinterval"
            if any(use.name in self.observed for use in names_in(*one.right.args[:1]))
        }

    def new_levels(self) -> dict[str, list[str]]:
        before = self.model.recipe.labels.levels
        levels = self.recipe.labels.levels.items()
        added = {name: own[len(before.get(name, own)) :] for name, own in levels}
        return {name: own for name, own in added.items() if own}

    def blank_outcomes(self, reads: nx.DiGraph, keep: set[str], draw: set[str]) -> None:
        dimensions = self.dimensions
        for name, values in self.observed.items():
            if name in draw or not (name in keep or self._stays_data(name, reads)):
                self.outcomes.add(name)
                self.arrays[name] = np.full(dimensions.shape(name), np.nan)
                if not dimensions.has_rows(name) and name in self.model.recipe.data:
                    whole = self.model.recipe.data[name].reshape(values.shape)
                    self._lay(name, np.where(np.isnan(values), whole, np.nan))  # what no ~ defines
            elif name in self.arrays and name not in self.given and not dimensions.has_rows(name):
                self._lay(name, self.arrays[name].reshape(values.shape))

    def _lay(self, name: str, values: np.ndarray) -> None:
        array = self.arrays[name] = np.full(self.dimensions.shape(name), np.nan)
        shared = overlap(array.shape, values.shape)
        array[shared] = values[shared]

    def _stays_data(self, name: str, reads: nx.DiGraph) -> bool:
        """Whether an observed variable is a covariate that is at hand, or the past of a series."""
        dimensions = self.dimensions
        feeds = below(reads, reads[name]) & self.observed.keys() - self.incidental
        if feeds == {name}:
            if name in self.given:
                return bool(np.isnan(self.given[name]).any())
            return dimensions.is_altered(name) and not dimensions.has_rows(name)
        lacking = name in self.model.recipe.data.keys() - self.given.keys()
        return bool(feeds) and not (lacking and dimensions.has_rows(name))

    def not_renewed(self, reads: nx.DiGraph) -> tuple[list[str], list[str]]:
        """The data that no longer have the right size, and the fitted rows' data that still do."""
        dimensions = self.dimensions
        names = [n for n in self.model.recipe.data if n in reads and n not in self.outcomes]
        names = [name for name in names if dimensions.is_altered(name)]
        lacking = [name for name in names if self.arrays[name].shape != dimensions.shape(name)]
        reused = [
            name
            for name in names
            if name not in lacking and name not in self.given and dimensions.has_rows(name)
            if not below(reads, reads[name]) <= self.incidental
        ]
        return lacking, reused

    def changed(self) -> set[str]:
        """The data that differ from the fit's at some position that both have."""
        found, old = set(), self.model.recipe.data
        sizes = {name for one in self.dimensions.all for name in one.size_names}
        for name in self.given.keys() & old.keys() - sizes - self.outcomes:
            now, before = self.given[name], old[name].reshape(self.dimensions.shapes[name])
            shared = overlap(now.shape, before.shape)
            if not np.array_equal(now[shared], before[shared], equal_nan=True):
                found.add(name)
        return found
