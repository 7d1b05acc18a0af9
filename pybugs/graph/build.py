"""From statements and data to a checked graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pybugs.algebra.workspace import Workspace
from pybugs.graph import forms  # noqa: F401  (it registers cut and the like)
from pybugs.graph.checks import check_family, resolve_cycles
from pybugs.graph.graph import Graph
from pybugs.graph.placing import Placer
from pybugs.graph.relating import distribution_of, relate
from pybugs.graph.scope import Scope
from pybugs.syntax import Apply, Name, Node, Statement


def build_graph(
    statements: Sequence[Statement],
    data: Mapping[str, np.ndarray],
    declared: Sequence[Name] = (),
    literal: Collection[str] = (),
) -> Graph:
    """`literal` names the variables whose values the text gives without reading data."""
    for statement in statements:
        if statement.random:
            distribution_of(statement)
    scope = Scope(Workspace(), {statement.target.name for statement in statements}, set(data))
    placer = Placer(scope, statements, declared, data)
    placer.settle_all()
    graph = Graph(scope, [placer.placed[s] for s in statements if s in placer.placed])
    for placed in graph.placed:
        if placed.statement.random:
            families = relate(scope, placed, placed.statement.target.name in literal)
            graph.families += families
            if families and families[-1].distribution.constrain and not families[-1].observed.any():
                graph.hidden.append((placed.cells, families[-1].cells))
    scope.check_reads()
    resolve_cycles(graph)
    for family in graph.families:
        check_family(graph, family)
    return graph


def literal_names(statements: Sequence[Statement], data: Collection[str]) -> set[str]:
    """The variables that `<-` defines from numbers, counters and other such variables only."""
    computing = [statement for statement in statements if not statement.random]
    names = {statement.target.name for statement in computing} - set(data)
    while True:
        spoilt = {s.target.name for s in computing if not _is_literal(s.right, s, names)}
        if not spoilt & names:
            return names
        names -= spoilt


def _is_literal(node: Node, statement: Statement, names: set[str]) -> bool:
    if isinstance(node, Apply):
        args = node.args[:1] if node.name == "rep" else node.args  # a count is a size, not a value
        return all(_is_literal(arg, statement, names) for arg in args)
    counters = (loop.counter for loop in statement.loops)
    return not isinstance(node, Name) or node.name in names or node.name in counters
