"""Functions whose meaning is more than the values of their arguments."""

from __future__ import annotations

from pybugs.algebra.steps import Cut
from pybugs.algebra.tensor import Tensor
from pybugs.errors import BugsError
from pybugs.graph.scope import FORMS, Scope
from pybugs.graph.variables import Frame
from pybugs.library import FUNCTIONS
from pybugs.syntax import Apply, Node


def only_argument(node: Apply) -> Node:
    if len(node.args) != 1:
        raise BugsError(f"{node.name} takes one argument, not {len(node.args)}", node.place)
    return node.args[0]


def _cut(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    upstream = scope.tensor(only_argument(node), frame)
    if upstream.expr.pure:
        return upstream
    cells = scope.space.memory.allocate(upstream.count)
    scope.space.steps.append(Cut(cells, upstream.expr))
    return upstream.like(scope.space.memory.read(cells))


def _of_shape(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    array = scope.shape_of(only_argument(node), frame)
    result = FUNCTIONS[node.name][0].formula(array)
    return result if isinstance(result, Tensor) else array.scalar(result)


FORMS.update({"cut": _cut, "length": _of_shape, "dim": _of_shape})
