"""What `pybugs check` shows: the graph by variable, and the sampler for each unknown."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.algebra.memory import COMPUTED, KNOWN, UNKNOWN
from pybugs.algebra.steps import cells_written
from pybugs.engine.built import BuiltModel
from pybugs.plan.registry import SAMPLERS
from pybugs.results.table import Table, Tabular


@dataclass(frozen=True, repr=False)
class Outline(Tabular):
    variables: list[dict[str, Any]]
    updates: list[dict[str, Any]]
    warnings: list[str]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return dict(vars(self))

    def _tables(self) -> list[Table]:
        variables = [
            [
                one["name"],
                " x ".join(map(str, one["shape"])) or "1",
                ", ".join(f"{count:,} {role}" for role, count in one["cells"].items()),
                ", ".join(one["distributions"]),
                ", ".join(one["parents"]),
            ]
            for one in self.variables
        ]
        tables = [Table(["variable", "size", "cells", "distribution", "parents"], variables, (), 5)]
        if self.updates:
            updates = [list(update.values()) for update in self.updates]
            tables.append(Table(["unknowns", "sampler", "why"], updates, (), 3))
        return tables


def outline_of(model: BuiltModel, sampler: str) -> Outline:
    graph, posterior, variables = model.graph, model.posterior, []
    for name, variable in graph.variables.items():
        statements = graph.digraph.nodes[name]["statements"]
        laws = [f.distribution.name for f in graph.families if f.statement in statements]
        known = "observed" if laws else "fixed" if statements else "data"
        counts = np.bincount(graph.memory.kind[variable.cells], minlength=COMPUTED + 1).tolist()
        roles = {known: KNOWN, "unknown": UNKNOWN, "computed": COMPUTED}
        variables.append({
            "name": name,
            "shape": list(variable.shape),
            "cells": {role: counts[kind] for role, kind in roles.items() if counts[kind]},
            "distributions": list(dict.fromkeys(laws)),
            "parents": list(graph.digraph.predecessors(name)),
        })  # fmt: skip
    policy = SAMPLERS[sampler]
    own = [*model.plan.sweep(policy.strategy).updates, *model.plan.search_updates(policy)]
    plans = [(update.cells, update.method, update.why) for update in own]
    plans.append((cells_written(posterior.pivots), "subtraction", "a fixed total determines it"))
    plans.append((cells_written(posterior.forward), "forward simulation", "no data lie below it"))
    updates = [
        {"unknowns": graph.describe(cells), "sampler": method, "why": why}
        for cells, method, why in plans
        if len(cells)
    ]
    return Outline(variables, updates, list(graph.scope.warnings))
