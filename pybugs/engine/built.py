"""A program with its data, and what is built from them."""

import hashlib
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from pybugs.data.axes import index_names
from pybugs.data.labels import Labels
from pybugs.data.levels import with_labels
from pybugs.data.loading import Data, Gaps, load_data
from pybugs.engine.start import Starts
from pybugs.errors import Source
from pybugs.graph import graph_of
from pybugs.plan.plan import Plan
from pybugs.plan.strategy import Strategy
from pybugs.posterior.posterior import Posterior
from pybugs.syntax import names_in, parse

_parsed = lru_cache(maxsize=4)(parse)


def names_used(source: Source) -> set[str]:
    """Every name that a program mentions; data under other names need not be numbers."""
    text = _parsed(source)
    parts = (part for statement in (*text.data, *text.model) for part in statement.parts)
    return {name.name for name in names_in(*parts, *text.declared)}


def measures_data(source: Source) -> bool:
    """Whether a program may take a size from its data, and so fit any number of rows."""
    return bool(re.search(r"\b(length|dim)\s*\(", source.text))


def simulates_data(source: Source) -> bool:
    return any(statement.random for statement in _parsed(source).data)


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that another process, or a later release, needs to build the same model."""

    source: Source
    data: dict[str, np.ndarray]  # as given, without the results of a data block
    data_seed: int = 0  # for `~` in a data block
    deviance: bool = False  # whether the graph has a node of that name
    labels: Labels = field(default_factory=Labels)
    ranges_as_bugs: bool = False  # for fits of 0.1.0, whose draws are from that reading of t + 1:4

    def read(self, given: Any, gaps: Gaps = None) -> Data:
        """The user's data, as this program would use them."""
        factors = index_names(_parsed(self.source)) | self.labels.levels.keys()
        return load_data(given, names_used(self.source), gaps, factors)

    def matching(self, new: Data, coords: Mapping[str, Any] | None = None) -> Recipe:
        """With the user's data added, and their levels matched by name."""
        data, labels = with_labels(_parsed(self.source), self.data, self.labels, new, coords)
        return replace(self, data=data, labels=labels)

    def adding(self, data: dict[str, np.ndarray]) -> Recipe:
        return replace(self, data=self.data | data)


class BuiltModel:
    def __init__(self, recipe: Recipe) -> None:
        began = time.perf_counter()
        self.recipe, self.text = recipe, _parsed(recipe.source)
        if recipe.ranges_as_bugs:
            self.text = replace(self.text, as_jags=None)
        self.graph, self.data = graph_of(
            self.text, dict(recipe.data), seed=recipe.data_seed, deviance=recipe.deviance
        )
        self.posterior = Posterior(self.graph)
        self.lock = threading.RLock()  # held while the plan may grow
        self.unreported_seconds = time.perf_counter() - began

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        built = cls.__new__(cls)
        BuiltModel.__init__(built, recipe)
        return built

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_recipe, (self.recipe,)

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.posterior)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.posterior)

    @cached_property
    def unknowns_order(self) -> str:
        """A digest of the names of `posterior.cells`, which another release may order otherwise."""
        cells, digest = self.graph.shown(self.posterior.cells), hashlib.sha256()
        order = np.argsort(cells, kind="stable")
        for name, variable in sorted(self.graph.variables.items()):
            ends = np.searchsorted(
                cells, [variable.start, variable.start + variable.size], sorter=order
            )
            if len(columns := order[slice(*ends)]):
                places = np.array([columns, cells[columns] - variable.start], "<i8")
                digest.update(name.encode() + places.tobytes())
        return f"{len(cells)} {digest.hexdigest()[:32]}"

    def plan_with(self, strategies: list[Strategy]) -> Plan:
        """A plan that has built just these sweeps, and so has the layout of any other that has."""
        if strategies[: len(self.plan.strategies)] != list(self.plan.strategies):
            self.plan = Plan(self.posterior)
        for strategy in strategies:
            self.plan.sweep(strategy)
        return self.plan
