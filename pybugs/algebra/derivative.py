"""Reverse-mode derivatives of expressions, as expressions."""

from collections.abc import Callable, Iterator

from pybugs.algebra.expr import PRIMITIVES, Expr, Operand, add, const, mul, power, wrap
from pybugs.algebra.logic import where
from pybugs.algebra.traverse import expanded, reads, rebuild, substitute, walk

_STEP = 1e-6  # of a central difference, relative; gradients only steer proposals


def gradient(root: Expr, seed: Expr, is_active: Callable[[Expr], bool]) -> dict[Expr, Expr]:
    """`seed` times the derivative of `root` with respect to each active load and pick.

    What flows into a branch not taken is masked at the leaves, not multiplied by zero on the way,
    because such a branch is often NaN.
    """
    (root,) = expanded([root], keep=lambda op: PRIMITIVES[op].partials is not None)
    order, active = walk(root), set()
    for part in order:
        leaf = part.op in ("load", "pick")
        if is_active(part) if leaf else any(arg in active for arg in part.args):
            active.add(part)
    always = const(1.0)
    flows: dict[Expr, dict[Expr, list[Expr]]] = {root: {always: [seed]}}
    result: dict[Expr, Expr] = {}
    for part in reversed(order):
        if part not in active or part not in flows:
            continue
        by_mask = {mask: add(*values) for mask, values in flows.pop(part).items()}
        if part.op in ("load", "pick") or len(by_mask) > 1:
            total = add(*(where(mask, value, 0) for mask, value in by_mask.items()))
            anywhere = const(0.0)
            for mask in by_mask:
                anywhere = anywhere | mask
            by_mask = {anywhere: total}
        ((mask, value),) = by_mask.items()
        if part.op in ("load", "pick"):
            result[part] = value
        elif part.op == "where":
            for branch, test in zip(part.args[1:], (part.args[0], ~part.args[0])):
                flows.setdefault(branch, {}).setdefault(mask & test, []).append(value)
        else:
            for arg, partial in _partials(part, active):
                if not wrap(partial).equals(0):
                    flows.setdefault(arg, {}).setdefault(mask, []).append(value * partial)
    return {leaf: value for leaf, value in result.items() if not value.equals(0)}


def _partials(part: Expr, active: set[Expr]) -> Iterator[tuple[Expr, Operand]]:
    if part.op == "fold":
        for leaf in reads(part):
            if leaf in active:
                yield leaf, _difference(leaf, lambda x, leaf=leaf: substitute(part, {leaf: x}))
        return
    args = part.args
    formula = PRIMITIVES[part.op].partials if part.op in PRIMITIVES else None
    exact = formula(part, *args) if formula else ()
    for at, arg in enumerate(args):
        before, after = args[:at], args[at + 1 :]
        if arg not in active:
            continue
        if part.op == "add":
            yield arg, 1
        elif part.op == "mul":
            yield arg, mul(*before, *after)
        elif part.op == "power":
            yield arg, part.data * power(arg, part.data - 1)
        elif exact:
            yield arg, exact[at]
        else:
            yield arg, _difference(arg, lambda x, a=before, b=after: rebuild(part, (*a, x, *b)))


def _difference(x: Expr, function: Callable[..., Expr]) -> Expr:
    step = _STEP * abs(x) + (0 if x.range.low > 0 else 1e-12)
    return (function(x + step) - function(x - step)) * power(2 * step, -1)
