"""From statements and data to a checked graph."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pybugs.algebra.memory import COMPUTED, UNDEFINED
from pybugs.algebra.ragged import join
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError
from pybugs.graph import forms  # noqa: F401  (it registers cut and the like)
from pybugs.graph.checks import check_family
from pybugs.graph.cycles import resolve_cycles
from pybugs.graph.family import Family
from pybugs.graph.fields import with_fields
from pybugs.graph.graph import Graph
from pybugs.graph.indices import check_indices
from pybugs.graph.nodes import define_deviance
from pybugs.graph.placing import Placer
from pybugs.graph.relating import readings_of, relate
from pybugs.graph.scope import Scope
from pybugs.graph.variables import Variable
from pybugs.graph.zeros import hide_vanishing_shares
from pybugs.syntax import Apply, Name, Node, Statement

_DEVIANCE = "deviance"


def build_graph(
    statements: Sequence[Statement],
    data: Mapping[str, np.ndarray],
    declared: Sequence[Name] = (),
    literal: Collection[str] = (),
    deviance: bool = False,
) -> Graph:
    """`literal` names the variables whose values the text gives without reading data."""
    statements = with_fields(statements)
    for statement in statements:
        if statement.random:
            readings_of(statement)
    scope = Scope(Workspace(), {statement.target.name for statement in statements}, set(data))
    placer = Placer(scope, statements, declared, data)
    ours = _DEVIANCE not in scope.defined | scope.given
    if ours and _DEVIANCE in placer.used:
        _add_deviance(scope)
    placer.settle_all()
    scope.check_reads()
    graph = Graph(scope, [placer.placed[s] for s in statements if s in placer.placed])
    for placed in graph.placed:
        if placed.statement.random:
            graph.families += relate(graph, placed, placed.statement.target.name in literal)
    scope.check_reads()
    for define in scope.deferred:
        define(graph)
    _drop_relations(graph)
    resolve_cycles(graph)
    for family in graph.families:
        check_family(graph, family)
    check_indices(graph)
    hide_vanishing_shares(graph)
    if ours and deviance and _DEVIANCE not in scope.variables:
        _add_deviance(scope)
    if ours and _DEVIANCE in scope.variables:
        cell = scope.variables[_DEVIANCE].cells
        _refuse_below(graph, cell, "the deviance")
        define_deviance(graph, cell)
    for call, cells in scope.reports:
        _refuse_below(graph, cells, call.name)
    return graph


def _add_deviance(scope: Scope) -> None:
    (cell,) = scope.space.memory.allocate(1, COMPUTED)
    scope.variables[_DEVIANCE] = Variable(_DEVIANCE, (), int(cell))


def _family_below(graph: Graph, cells: np.ndarray) -> Family | None:
    below = graph.space.affected_by(cells, [*graph.space.steps, *graph.families])
    return next((step for step in below if isinstance(step, Family)), None)


def _refuse_below(graph: Graph, cells: np.ndarray, what: str) -> None:
    if family := _family_below(graph, cells):
        raise family.refuse(f"this distribution depends on {what}, which is for output only", 0)


def _drop_relations(graph: Graph) -> None:
    """Bound variables, and what is computed from them, have values inside solvers only."""
    scope, space = graph.scope, graph.space
    if not scope.bound:
        return
    bound = join(scope.bound)
    if family := _family_below(graph, bound):
        reason = "this distribution depends on a bound variable of F(x), D(C[], t) or piecewise"
        raise BugsError(reason, family.statement.right.place)
    links = space.links(space.steps)
    inner = links.reached(links.vertices(bound))
    space.steps[:] = links.restricted(~inner)
    space.memory.kind[links.cells[inner[links.rows :]]] = UNDEFINED
    for name, variable in list(scope.variables.items()):
        if "(" in name or (space.memory.kind[variable.cells] == UNDEFINED).all():
            del scope.variables[name]
    graph.placed = [one for one in graph.placed if one.statement.target.name in scope.variables]


def literal_names(statements: Sequence[Statement], data: Collection[str]) -> set[str]:
    """The variables that `<-` defines from numbers, counters and other such variables only."""
    readers: dict[str, set[str]] = {}
    computing = [statement for statement in statements if not statement.random]
    for statement in computing:
        counters = {loop.counter for loop in statement.loops}
        for name in _values_read(statement.right) - counters:
            readers.setdefault(name, set()).add(statement.target.name)
    names = {statement.target.name for statement in computing} - set(data)
    spoilt = list(readers.keys() - names)
    while spoilt:
        newly = readers.get(spoilt.pop(), set()) & names
        names -= newly
        spoilt += newly
    return names


def _values_read(node: Node) -> set[str]:
    if isinstance(node, Apply):
        args = node.args[:1] if node.name == "rep" else node.args  # a count is a size, not a value
        return set().union(*map(_values_read, args))
    return {node.name} if isinstance(node, Name) else set()
