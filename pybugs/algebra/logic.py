"""Comparisons, choices and guards. True is 1 and false is 0."""

import math
from typing import Any

import numpy as np

from pybugs.algebra.expr import (
    PRIMITIVES,
    Expr,
    Operand,
    Primitive,
    Range,
    apply,
    mul,
    primitive,
    product_of_values,
    product_range,
    split_constant,
)

TRUTH = Range(0.0, 1.0, integer=True)
TESTS = ("less", "at_most", "equal", "both", "either", "negation")


def is_truth(expr: Expr) -> bool:
    return expr.range.integer and expr.range.low >= 0 and expr.range.high <= 1


def never_zero(expr: Expr) -> bool:
    if expr.op == "const":
        return bool(np.all(expr.data != 0))
    return expr.range.low > 0 or expr.range.high < 0


def _without_positive_factors(name: str, a: Expr, b: Expr) -> Expr | None:
    for at, (side, other) in enumerate([(a, b), (b, a)]):
        if other.equals(0) and side.op == "mul":
            kept = [factor for factor in side.args if factor.range.low <= 0]
            if len(kept) < len(side.args):
                return apply(name, 0, mul(*kept)) if at else apply(name, mul(*kept), 0)
    return None


def _less(a: Expr, b: Expr) -> Operand | None:
    if a.range.high < b.range.low or b.equals(math.inf) or a.equals(-math.inf):
        return 1
    return 0 if a.range.low >= b.range.high else _without_positive_factors("less", a, b)


def _at_most(a: Expr, b: Expr) -> Operand | None:
    if a.range.high <= b.range.low:
        return 1
    return 0 if a.range.low > b.range.high else _without_positive_factors("at_most", a, b)


def _equal(a: Expr, b: Expr) -> Operand | None:
    if a is b:
        return 1
    if a.range.high < b.range.low or b.range.high < a.range.low:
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


def hull(*ranges: Range) -> Range:
    lows, highs, integers, finites = zip(*ranges)
    return Range(min(lows), max(highs), all(integers), all(finites))


def _where(test: Expr, a: Expr, b: Expr) -> Operand | None:
    if never_zero(test) or a is b:
        return a
    if test.equals(0):
        return b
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


def _times(a: Expr, b: Expr) -> Operand | None:
    return a * b if a.equals(0) or b.equals(0) or not _zero_tests(a, b) else None


def _expand_times(a: Expr, b: Expr) -> Expr:
    product = a * b
    for factor in _zero_tests(a, b):
        product = where(equal(factor, 0), 0, product)
    return product


# A product in which zero wins, so that 0 * log(0) is 0.
times = primitive(
    "times", product_of_values, expand=_expand_times, simplify=_times, range=product_range
)

maximum = primitive(
    "maximum",
    np.maximum,
    expand=lambda a, b: where(a < b, b, a),
    simplify=lambda a, b: (
        a if a.range.low >= b.range.high else b if b.range.low >= a.range.high else None
    ),
    range=lambda a, b: hull(a, b)._replace(low=max(a.low, b.low)),
)
minimum = primitive(
    "minimum",
    np.minimum,
    expand=lambda a, b: where(b < a, b, a),
    simplify=lambda a, b: (
        a if a.range.high <= b.range.low else b if b.range.high <= a.range.low else None
    ),
    range=lambda a, b: hull(a, b)._replace(high=min(a.high, b.high)),
)


def clip(x: Operand, low: Operand, high: Operand) -> Expr:
    return minimum(maximum(x, low), high)
