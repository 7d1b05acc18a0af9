"""Comparisons, choices and guards. True is 1 and false is 0."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from pybugs.algebra.expr import (
    BELOW_ONE,
    PRIMITIVES,
    TINY,
    Expr,
    Operand,
    Primitive,
    Range,
    apply,
    if_valid,
    mul,
    never_zero,
    node,
    primitive,
    product_of_values,
    product_range,
    split_constant,
)

TRUTH = Range(0.0, 1.0, integer=True)
TESTS = ("less", "at_most", "equal", "both", "either", "negation", "valid")


def is_truth(expr: Expr) -> bool:
    return expr.range.integer and expr.range.low >= 0 and expr.range.high <= 1


def strict(operation: Callable[..., Operand]) -> Callable[..., Expr]:
    """The operation as a model means it: invalid if an argument is. Plain tests just fail."""
    return wraps(operation)(lambda *args: if_valid(operation(*args), *args))


def _ends(expr: Expr) -> tuple[float, float]:
    """The range, where a result that is only "above zero" or "below one" may be ever so close."""
    low, high = expr.range[:2]
    if expr.op in ("const", "load", "pick", "variable"):
        return low, high
    nearest = {-TINY: -math.ulp(0), BELOW_ONE: math.nextafter(1, 0)}
    return math.ulp(0) if low == TINY else low, nearest.get(high, high)


def _is_below(a: Expr, b: Expr) -> bool:
    return _ends(a)[1] < _ends(b)[0]


def _is_at_most(a: Expr, b: Expr) -> bool:
    return _ends(a)[1] <= _ends(b)[0]


def _without_positive_factors(name: str, a: Expr, b: Expr) -> Expr | None:
    for at, (side, other) in enumerate([(a, b), (b, a)]):
        if other.equals(0) and side.op == "mul":
            kept = [
                factor for factor in side.args if factor.range.low <= 0 or factor.equals(math.inf)
            ]
            if len(kept) < len(side.args):
                return apply(name, 0, mul(*kept)) if at else apply(name, mul(*kept), 0)
    return None


def _less(a: Expr, b: Expr) -> Operand | None:
    endless = (b.equals(math.inf) and a.range.finite) or (a.equals(-math.inf) and b.range.finite)
    if endless or _is_below(a, b):
        return 1
    return 0 if _is_at_most(b, a) else _without_positive_factors("less", a, b)


def _at_most(a: Expr, b: Expr) -> Operand | None:
    if _is_at_most(a, b):
        return 1
    return 0 if _is_below(b, a) else _without_positive_factors("at_most", a, b)


def _equal(a: Expr, b: Expr) -> Operand | None:
    if a is b:
        return 1
    if _is_below(a, b) or _is_below(b, a):
        return 0
    return _without_positive_factors("equal", a, b)


def _truth(expr: Expr) -> Expr:
    return expr if is_truth(expr) else ~equal(expr, 0)


def _both(a: Expr, b: Expr) -> Operand | None:
    if a.equals(0) or b.equals(0):
        return 0
    return _truth(b) if never_zero(a) else _truth(a) if never_zero(b) else None


def _either(a: Expr, b: Expr) -> Operand | None:
    if never_zero(a) or never_zero(b):
        return 1
    return _truth(b) if a.equals(0) else _truth(a) if b.equals(0) else None


def _test(name: str, numpy: Any, simplify: Any = None) -> Any:
    return primitive(
        name,
        lambda *args: numpy(*args) * 1.0,
        simplify=simplify,
        keeps_nan=False,
        range=lambda *_: TRUTH,
        complement=lambda *args: ~apply(name, *args),
        partials=lambda _, *args: (0,) * len(args),
    )


less = _test("less", np.less, _less)
at_most = _test("at_most", np.less_equal, _at_most)
equal = _test("equal", np.equal, _equal)
both = _test("both", np.logical_and, _both)
either = _test("either", np.logical_or, _either)
negation = _test("negation", np.logical_not)
valid = _test("valid", lambda x: ~np.isnan(x), lambda x: 1 if x.range.valid else None)


def hull(*ranges: Range) -> Range:
    lows, highs, integers, finites, valids, continuous = zip(*ranges)
    return Range(min(lows), max(highs), all(integers), all(finites), all(valids), any(continuous))


def _where(test: Expr, a: Expr, b: Expr) -> Operand | None:
    if never_zero(test) or a is b:
        return a
    if test.equals(0):
        return b
    if b.op == "const" and not b.varies and math.isnan(b.data):
        return node("where", (test, a, b), a.range)
    if a.op == b.op and a.op in ("exp", "log", "ilogit", "phi"):
        return PRIMITIVES[a.op](where(test, a.args[0], b.args[0]))
    (factors, weight), (others, other_weight) = split_constant(a), split_constant(b)
    if factors and factors == others:
        return mul(*factors, where(test, weight, other_weight))
    return None


where = primitive(
    "where",
    lambda test, a, b: np.where(test != 0, a, b),
    simplify=_where,
    range=lambda _, a, b: hull(a, b),
)

# A log density's share of a rule: 0 where it holds and minus infinity where it does not.
require: Primitive = primitive(
    "require",
    lambda test: np.where(test != 0, 0.0, -np.inf),
    expand=lambda test: where(test, 0, -math.inf),
    simplify=lambda test: (
        require(test.args[0]) + require(test.args[1]) if test.op == "both" else None
    ),
    range=lambda _: Range(-math.inf, 0.0, finite=False),
    partials=lambda _, test: (0,),
)


def _zero_tests(a: Expr, b: Expr) -> list[Expr]:
    return [x for x, other in ((a, b), (b, a)) if not other.range.finite and not never_zero(x)]


def scales_exactly(factor: Expr) -> bool:
    """Whether it is 0 or a power of two, so that a product with it is not rounded."""
    if factor.op == "const":
        return bool(np.isin(np.frexp(factor.data)[0], (-0.5, 0, 0.5)).all())
    return factor.range.integer and factor.range.low >= -1 and factor.range.high <= 1


def _may_regroup(a: Expr, b: Expr) -> bool:
    """Not where the last digit may decide a test or an index, as in `trunc(k * 0.1 * 10)`."""
    if a.extreme or b.extreme:
        return False
    if a.range.continuous or b.range.continuous or (a.range.integer and b.range.integer):
        return True
    switches = (*split_constant(a)[0], *split_constant(b)[0])
    return any(map(scales_exactly, (a, b))) or all(map(scales_exactly, switches))


def _times(a: Expr, b: Expr) -> Operand | None:
    if a.equals(0) or b.equals(0):
        return if_valid(0, *_summands(a), *_summands(b))
    return a * b if not _zero_tests(a, b) and _may_regroup(a, b) else None


def _summands(x: Expr) -> tuple[Expr, ...]:
    """Deviances rely on 0 * (log(0) - log(0)) being 0, so the terms are checked, not their sum."""
    return x.args if x.op == "add" else (x,)


def _expand_times(a: Expr, b: Expr) -> Expr:
    product = a * b if _may_regroup(a, b) else rounded_product(a, b)
    for factor in _zero_tests(a, b):
        zero = if_valid(0, *_summands(b if factor is a else a))
        product = where(equal(factor, 0), zero, product)
    return product


# Left alone by the simplifier, for formulas whose rounding matters.
multiply_add = primitive(
    "multiply_add",
    lambda a, b, c: a * b + c,
    simplify=lambda a, b, c: c if a.equals(0) and b.range.valid else None,
    partials=lambda _, a, b, c: (b, a, 1),
)
rounded_product = primitive(
    "rounded_product", np.multiply, range=product_range, partials=lambda _, a, b: (b, a)
)
# A product in which zero wins over infinity, so that 0 * log(0) is 0.
times = primitive(
    "times", product_of_values, expand=_expand_times, simplify=_times, range=product_range
)


def _extreme(a: Expr, b: Expr, a_wins: bool, b_wins: bool) -> Expr | None:
    return a if a_wins and b.range.valid else b if b_wins and a.range.valid else None


maximum = primitive(
    "maximum",
    np.maximum,
    expand=lambda a, b: where(valid(a) & ((a < b) | ~valid(b)), b, a),
    simplify=lambda a, b: _extreme(a, b, _is_at_most(b, a), _is_at_most(a, b)),
    range=lambda a, b: hull(a, b)._replace(low=max(a.low, b.low)),
)
minimum = primitive(
    "minimum",
    np.minimum,
    expand=lambda a, b: where(valid(a) & ((b < a) | ~valid(b)), b, a),
    simplify=lambda a, b: _extreme(a, b, _is_at_most(a, b), _is_at_most(b, a)),
    range=lambda a, b: hull(a, b)._replace(high=min(a.high, b.high)),
)


def clip(x: Operand, low: Operand, high: Operand) -> Expr:
    return minimum(maximum(x, low), high)
