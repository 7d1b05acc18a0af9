"""Proving that a density is log-concave, and so has one mode and no plateau beyond its tails.

The proof goes by the composition rules of disciplined convex programming (Grant, Boyd and Ye 2006).
"""

from enum import Flag, auto

import numpy as np

from pybugs.algebra.compound import may_read
from pybugs.algebra.expr import Expr, mul
from pybugs.algebra.ragged import join
from pybugs.algebra.reductions import SUM
from pybugs.algebra.steps import Call, Plate, Term, cells_written
from pybugs.algebra.traverse import containing, walk
from pybugs.graph.family import Edge
from pybugs.posterior.density import Density


class _Shape(Flag):
    UNKNOWN = 0
    CONVEX = auto()
    CONCAVE = auto()
    AFFINE = CONVEX | CONCAVE

    def negated(self) -> _Shape:
        return self if self in (_Shape.UNKNOWN, _Shape.AFFINE) else ~self


_INCREASING = {"exp": _Shape.CONVEX, "softplus": _Shape.CONVEX, "maximum": _Shape.CONVEX}
_INCREASING |= dict.fromkeys(("log", "log1p", "log_phi", "minimum"), _Shape.CONCAVE)


def is_log_concave(density: Density) -> bool:
    """In its unknowns, with all other cells held still. False means that no proof was found."""
    memory = density.space.memory
    if memory.integer[density.cells].any():
        return False
    steps, terms = density.touching(density.cells)
    moving = memory.mask(join([density.cells, cells_written(steps)]))
    return all(
        step.function.forward is SUM.forward
        if isinstance(step, Call)
        else _shape(step, moving) == _Shape.AFFINE
        for step in steps
    ) and all(_Shape.CONCAVE in _shape(t, moving) for t in terms if not isinstance(t, Edge))


def _shape(step: Plate | Term, moving: np.ndarray) -> _Shape:
    involved = containing(step.expr, lambda part: may_read(part, step.count, moving))
    shapes: dict[Expr, _Shape] = {}
    for part in walk(step.expr, enter=involved.__contains__):
        shapes[part] = _composed(part, shapes)
    return shapes.get(step.expr, _Shape.AFFINE)


def _composed(part: Expr, shapes: dict[Expr, _Shape]) -> _Shape:
    """`shapes` has the parts that move. A test counts as concave if it holds on a convex set."""
    moving = [arg for arg in part.args if arg in shapes]
    common = _Shape.AFFINE
    for arg in moving:
        common &= shapes[arg] if _is_test(arg) == (part.op in _OF_TESTS) else _Shape.UNKNOWN
    if part.op in ("load", "add", "both", "require") or (part.op == "pick" and not moving):
        return common
    if part.op == "where" and part.args[0] not in shapes:
        return common
    if part.op == "either" and len(moving) == 1:
        return common
    if part.op in _INCREASING:
        return common & _INCREASING[part.op]
    if part.op == "abs" or (part.op == "power" and part.data == 2):
        return _Shape.CONVEX if common == _Shape.AFFINE else _Shape.UNKNOWN
    if part.op in ("less", "at_most") and not any(map(_is_test, moving)):
        lower, upper = (shapes.get(arg, _Shape.AFFINE) for arg in part.args)
        return lower.negated() & upper & _Shape.CONCAVE
    if part.op in ("mul", "times") and len(moving) == 1:
        factor = mul(*(arg for arg in part.args if arg not in shapes)).range
        if factor.low >= 0 or factor.high <= 0:
            return common if factor.low >= 0 else common.negated()
        return common if common == _Shape.AFFINE else _Shape.UNKNOWN
    return _Shape.UNKNOWN


_OF_TESTS = ("require", "both", "either")


def _is_test(part: Expr) -> bool:
    return part.op in ("less", "at_most", "both", "either")
