"""A whole program: its data block is run, and its model becomes a graph."""

from collections.abc import Mapping

import numpy as np

from pybugs.algebra.memory import UNKNOWN
from pybugs.errors import BugsError, suggestion
from pybugs.graph.build import build_graph, literal_names
from pybugs.graph.evaluation import run_on
from pybugs.graph.graph import Graph
from pybugs.graph.observed import unread_rows
from pybugs.syntax import Statement, Text, names_in

_MOST_LISTED = 12


def graph_as_read(
    text: Text, data: Mapping[str, np.ndarray], *, seed: int = 0, deviance: bool = False
) -> tuple[Graph, dict[str, np.ndarray]]:
    """`graph_of` for one reading of the text."""
    if not text.model:
        raise BugsError(f"{text.source.name} holds no statements of a model")
    statements, warnings = [*text.data, *text.model], []
    parts = (part for statement in statements for part in statement.parts)
    used = {name.name for name in names_in(*parts, *text.declared)}
    if unused := [name for name in data if name not in used]:
        warnings.append(_unused(unused, statements, data))
    literal, data = literal_names(statements, data), dict(data)
    if text.data:
        block = build_graph(text.data, data, text.declared)
        _simulate(block, seed)
        warnings += block.scope.warnings
        for name in block.scope.defined & block.variables.keys():
            variable = block.variables[name]
            data[name] = block.memory.value[variable.cells].reshape(variable.shape)
    graph = build_graph(text.model, data, text.declared, literal, deviance)
    if text.data:
        graph.scope.index_vectors |= block.scope.index_vectors
    graph.scope.warnings[:] = dict.fromkeys([*warnings, *graph.scope.warnings, *unread_rows(graph)])
    return graph, data


def _unused(names: list[str], statements: list[Statement], data: Mapping[str, np.ndarray]) -> str:
    """A warning; but a heading in the wrong case, which would leave only the prior, is refused."""
    random = {one.target.name: one.target for one in statements if one.random}
    computed = {one.target.name for one in statements if not one.random}
    if not random.keys() & (data.keys() | computed):
        for name, target in random.items():
            if twins := [other for other in names if other.lower() == name.lower()]:
                reason = (
                    f"nothing is observed: the data have {twins[0]}, not {name}, and case matters"
                )
                raise BugsError(reason, target.place)
    hints = (suggestion(name, sorted(random.keys() - data.keys())) for name in names[:_MOST_LISTED])
    more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
    listed = ", ".join(names[:_MOST_LISTED])
    return f"the model does not use the data {listed}{more}{next(filter(None, hints), '')}"


def _simulate(block: Graph, seed: int) -> None:
    space, draws = block.space, []
    for family in block.families:
        for open_nodes in family.where(np.bincount(family.writes()[0], minlength=family.count) > 0):
            whole = (space.memory.kind[open_nodes.cells] == UNKNOWN).all()
            if not (whole and open_nodes.can_draw) or family.mutual:
                reason = f"a data block cannot simulate this node from {family.distribution.name}"
                raise open_nodes.refuse(reason, 0)
            draws.append(open_nodes.draw())
    run_on(space.memory, space.schedule([*space.steps, *draws]), seed)
