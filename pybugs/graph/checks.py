"""Rules that the data alone can break, and cycles."""

import numpy as np

from pybugs.algebra.elementary import is_whole
from pybugs.algebra.expr import TINY, Expr
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import evaluate
from pybugs.graph.causes import first_cause
from pybugs.graph.family import Condition, Family
from pybugs.graph.graph import Graph
from pybugs.graph.scope import Scope
from pybugs.graph.variables import number_text
from pybugs.syntax import Apply


def _first_failure(holds: Tensor) -> int | None:
    """The first element that is known not to hold."""
    if holds.expr.equals(1) or not holds.count:
        return None
    memory = holds.space.memory
    fails = memory.known_rows(holds.expr, holds.count) & (evaluate(holds.expr, memory.value) == 0)
    return int(np.argmax(fails)) if fails.any() else None


def check_family(graph: Graph, family: Family) -> None:
    scope, entry, value = graph.scope, family.distribution, family.value
    for position, parameter in enumerate(family.parameters):
        not_a_number = _first_failure(parameter.like(parameter.expr <= parameter.expr + 1e308))
        if not_a_number is not None and entry.function is None:
            row = int(parameter.row[not_a_number])
            quoted = _quote(scope, family, position, row).replace("NA", "not a number")
            reason = f"{_name(graph, family, row)} has the parameter {quoted}"
            raise first_cause(graph, family.owner[row], reason) or family.refuse(reason, row)
    with scope.blaming(family.statement.right, family.frame):
        for condition in family.conditions():
            if (at := _first_failure(condition.holds)) is not None:
                reason, row = _explain(graph, family, condition, at), condition.holds.row[at]
                spoilt = condition.kind in ("parameter", "requirement")
                cause = first_cause(graph, family.owner[row], reason) if spoilt else None
                raise cause or family.refuse(reason, row)
    if entry.discrete and (at := _first_failure(value.like(is_whole(value.expr)))) is not None:
        cell, row = family.cells[at], int(value.row[at])
        fraction = f"{graph.label(cell)} is {number_text(graph.memory.value[cell])}"
        if not entry.fractional:
            raise family.refuse(f"{fraction}, but {entry.name} allows only whole numbers", row)
        place = family.statement.target.place
        scope.warnings.append(
            f"{place}: {fraction}, so {entry.name} uses gamma functions for factorials"
        )


def _name(graph: Graph, family: Family, row: int) -> str:
    return graph.scope.element(family.statement.target, family.frame, row)


def _quote(scope: Scope, family: Family, position: int, row: int) -> str:
    call = family.statement.right
    assert isinstance(call, Apply)
    return scope.quote(call.args[min(position, len(call.args) - 1)], family.frame, row)


def _explain(graph: Graph, family: Family, condition: Condition, at: int) -> str:
    scope, entry, row = graph.scope, family.distribution, int(condition.holds.row[at])
    node = _name(graph, family, row)
    if condition.kind == "parameter":
        name, domain = list(entry.parameters.items())[condition.detail]
        given = _quote(scope, family, condition.detail, row)
        return f"{node} has {given}, but {entry.name} needs {name} to be {domain.wording}"
    if condition.kind == "requirement":
        quotes = {name: _quote(scope, family, k, row) for k, name in enumerate(entry.parameters)}
        return f"for {node}, {entry.name} {condition.detail.wording.format(**quotes)}"
    cell = family.cells[at]
    stated = f"{graph.label(cell)} is {number_text(graph.memory.value[cell])}"
    if condition.kind == "bound":
        return f"{stated}, which is outside {family.statement.bounds[0].place.text}"
    end: Expr = condition.detail
    limit = np.broadcast_to(evaluate(end, graph.memory.value), family.count)[row]
    if limit == TINY:
        return f"{stated}, but {entry.name} allows only values above 0"
    source = [k for k, parameter in enumerate(family.parameters) if parameter.expr is end]
    quoted = _quote(scope, family, source[-1], row) if source else number_text(limit)
    if entry.categorical and graph.memory.value[cell] == 0:
        return f"{stated}, but dcat counts from 1; add 1 to categories that count from 0"
    side = "least" if condition.kind == "low" else "most"
    return f"{stated}, but {entry.name} allows at {side} {quoted}"
