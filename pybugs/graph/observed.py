"""What a model observes, and the signs that data meant for it went astray."""

from collections.abc import Iterator

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.graph.graph import Graph
from pybugs.syntax import names_in


def observed_values(graph: Graph) -> dict[str, np.ndarray]:
    """The variables that have known cells on the left of `~`, with NaN in their other cells."""
    observed: dict[str, np.ndarray] = {}
    for one in graph.placed:
        if one.statement.random and len(cells := one.cells[graph.memory.kind[one.cells] == KNOWN]):
            variable = graph.variables[one.statement.target.name]
            values = observed.setdefault(variable.name, np.full(variable.shape, np.nan))
            values.flat[cells - variable.start] = graph.memory.value[cells]
    return observed


def is_prior_only(graph: Graph) -> bool:
    """Whether there are random nodes but no evidence. A censored node informs unknown parents."""
    censoring = (
        any(bound.kind != "T" for bound in family.statement.bounds)
        and not all(parameter.expr.pure for parameter in family.parameters)
        for family in graph.families
    )
    return bool(graph.families) and not observed_values(graph) and not any(censoring)


def unread_rows(graph: Graph) -> Iterator[str]:
    """A warning for each observed variable that has values beyond those which its loops reach.

    Gaps inside, and the first columns, are left out on purpose by ragged and capture data.
    """
    for name in observed_values(graph):
        variable, statements = graph.variables[name], graph.digraph.nodes[name]["statements"]
        if name not in graph.scope.given or not any(one.loops for one in statements):
            continue
        known = (graph.memory.kind[variable.cells] == KNOWN).reshape(variable.shape)
        reached = np.zeros(variable.size, bool)
        for cells in _cells_named(graph, name):
            reached[cells - variable.start] = True
            if reached[known.ravel()].all():
                break
        for axis, along in enumerate(np.nonzero(reached.reshape(variable.shape))):
            first, last = along.min() if axis == 0 else 0, along.max()
            given = np.nonzero(known)[axis]
            if given.min() < first or given.max() > last:
                part = ("rows", "columns", "layers")[min(axis, 2)]
                yield (
                    f"{statements[0].target.place}: {name} has data in {part} {given.min() + 1} to"
                    f" {given.max() + 1}, but the model reads only {part} {along.min() + 1} to"
                    f" {last + 1}; check the bounds of its loops"
                )
                break


def _cells_named(graph: Graph, name: str) -> Iterator[np.ndarray]:
    """On the left of statements, then by index on the right: `mean(y[])` covers for no loop."""
    scope = graph.scope
    yield from (one.cells for one in graph.placed if one.statement.target.name == name)
    for one in graph.placed:
        for use in names_in(one.statement.right, *one.statement.ends):
            if use.name == name and any(use.slots):
                chosen = scope.select(use, one.frame, scope.extents(use))
                whole = graph.variables[name].cells
                yield whole if chosen.unknown else scope.addresses(use, one.frame, chosen)
