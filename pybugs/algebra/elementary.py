"""Elementary functions and links, with the rewrites that keep densities on the log scale."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pybugs.algebra.expr import (
    BELOW_ONE,
    TINY,
    Expr,
    Operand,
    Primitive,
    Range,
    add,
    apply,
    may_vanish,
    mul,
    power,
    primitive,
    product_range,
    split_constant,
    wrap,
)
from pybugs.algebra.logic import (
    TESTS,
    equal,
    maximum,
    multiply_add,
    require,
    scales_exactly,
    times,
    where,
)


def probability_range(x: Range) -> Range:
    """Of an inverse link, which is 0 or 1 only at infinity."""
    return Range(TINY, BELOW_ONE) if x.finite else Range(0.0, 1.0)


def increasing(function: Any, low: float = -math.inf, high: float = math.inf) -> Any:
    """The range of an increasing function whose values lie between `low` and `high`."""

    def image(x: Range) -> Range:
        with np.errstate(all="ignore"):
            ends = np.nan_to_num(function(np.array(x[:2])), nan=low, posinf=high, neginf=low)
        first, last = np.clip(ends, low, high).tolist()
        return Range(first, last, finite=x.finite or x.high < math.inf)

    return image


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Lowest power first. Halving (Estrin's scheme) keeps the chain of dependent steps short."""
    terms = [wrap(c) for c in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], [*terms[1::2], wrap(0)])
        terms, x = [multiply_add(high, x, low) for low, high in pairs], multiply_add(x, x, 0)
    return terms[0]


def _divide(a: Expr, b: Expr) -> Operand | None:
    """A product with the reciprocal, unless its second rounding or 0 / 0 could show."""
    weight = split_constant(b)[1]
    if (
        a.extreme
        or b.extreme
        or not np.all(np.isfinite(weight) & (weight != 0))
        or _may_equal(a, b)
    ):
        return None
    if a.equals(1) or (b.op == "const" and scales_exactly(b)):
        return a * power(b, -1)
    may_be_invalid = b.range.finite and may_vanish(a) and may_vanish(b)
    rounding_shows = not (a.range.continuous or b.range.continuous)
    return None if rounding_shows or may_be_invalid else a * power(b, -1)


def _may_equal(a: Expr, b: Expr) -> bool:
    """As in a / max(a, c) and a / (a + z * c), which must then be exactly 1."""
    if b.op == "add":
        return a in b.args and all(may_vanish(part) for part in b.args if part is not a)
    return b.op in ("maximum", "minimum", "where") and a.range.continuous


def _quotient_range(a: Range, b: Range) -> Range:
    nonzero = b.low > 0 or b.high < 0
    known = product_range(a, Range(1 / b.high, 1 / b.low)) if nonzero else Range()
    valid = (nonzero or a.low > 0 or a.high < 0) and (a.finite or b.finite)
    return known._replace(finite=a.finite and nonzero, valid=valid)


divide = primitive(
    "divide",
    np.divide,
    simplify=_divide,
    range=_quotient_range,
    partials=lambda result, a, b: (power(b, -1), -result * power(b, -1)),
)


def _pow(base: Expr, exponent: Expr) -> Operand | None:
    if exponent.op == "const" and not exponent.varies:
        return power(base, exponent.data)
    rounding_shows = not (base.range.continuous or exponent.range.continuous)
    return None if rounding_shows or base.range.low <= 0 else exp(times(exponent, log(base)))


def _pow_range(base: Range, exponent: Range) -> Range:
    low = TINY if base.low > 0 and base.finite and exponent.finite else 0.0
    return Range(
        low if base.low >= 0 else -math.inf,
        1.0 if base.low >= 0 and base.high <= 1 and exponent.low >= 0 else math.inf,
        integer=base.integer and exponent.integer and exponent.low >= 0,
        finite=base.finite and exponent.finite and (base.low > 0 or exponent.low >= 0),
        valid=base.low >= 0 or exponent.integer,
    )


primitive(
    "pow",
    np.power,
    native="pow",
    simplify=_pow,
    range=_pow_range,
    partials=lambda result, x, y: (y * x ** (y - 1), times(result, log(x))),
)

exp = primitive(
    "exp",
    np.exp,
    simplify=lambda x: x.args[0] if x.op == "log" and x.args[0].range.low >= 0 else None,
    range=lambda x: increasing(np.exp, TINY if x.finite else 0.0)(x),
    partials=lambda result, x: (result,),
)

_LOGS: dict[str, Callable[[Expr], Expr]] = {
    "exp": lambda x: x,
    "ilogit": lambda x: -softplus(-x),
    "phi": lambda x: apply("log_phi", x),
    "icloglog": lambda x: where(x < -36, x, log1mexp(-exp(x))),
}


def _log(x: Expr) -> Operand | None:
    if x.op in _LOGS:
        return _LOGS[x.op](x.args[0])
    if x.op in TESTS:
        return require(x)
    if x.op == "where" and x.args[1].op in TESTS and not x.args[2].range.valid:
        return where(x.args[0], *map(log, x.args[1:]))
    if x.op == "power" and x.args[0].range.low >= 0 and x.range.continuous:
        return x.data * log(x.args[0])
    if x.op == "where" and any(branch.op in _LOGS for branch in x.args[1:]):
        logs = [log(branch) for branch in x.args[1:]]
        if not all(branch.op == "log" for branch in logs):
            return where(x.args[0], *logs)
    if x.op == "mul" and not x.range.integer:
        signed = any(factor.range.low < 0 for factor in x.args)
        cheap = [f for f in x.args if _has_cheap_log(f) and (f.range.low > 0 or not signed)]
        if cheap:
            return add(*map(log, cheap), log(mul(*(f for f in x.args if f not in cheap))))
    return None


def _has_cheap_log(x: Expr) -> bool:
    base = x.args[0] if x.op == "power" else x
    return x.range.low >= 0 and (base.op in _LOGS or x.op == "const" or not x.varies)


def _log_range(x: Range) -> Range:
    low = math.log(x.low) if x.low > TINY else -math.inf
    high = math.log(x.high) if x.high > TINY and x.high != BELOW_ONE else 0.0
    return Range(low, high, finite=x.low > 0 and x.finite, valid=x.low >= 0)


log: Primitive = primitive(
    "log", np.log, simplify=_log, range=_log_range, partials=lambda _, x: (1 / x,)
)


def log_with_rounding(rounded: Expr, exact_minus_one: Expr) -> Expr:
    """log(1 + x), from 1 + x as it was rounded and from x."""
    lost = exact_minus_one - multiply_add(rounded, 1, -1)
    return log(rounded) + where(abs(exact_minus_one) < 0.5, lost * power(rounded, -1), 0)


log1p = primitive(
    "log1p",
    np.log1p,
    expand=lambda x: log_with_rounding(multiply_add(x, 1, 1), x),
    range=lambda x: increasing(np.log1p)(x)._replace(finite=x.low > -1, valid=x.low >= -1),
    partials=lambda _, x: (1 / (1 + x),),
)
expm1 = primitive(
    "expm1",
    np.expm1,
    expand=lambda x: where(
        abs(x) < 0.1, x * polynomial(x, [1 / math.factorial(k) for k in range(1, 11)]), exp(x) - 1
    ),
    range=increasing(np.expm1, -1.0),
    partials=lambda _, x: (exp(x),),
)


def log1mexp(x: Operand) -> Expr:
    """log(1 - exp(x)) for x ≤ 0."""
    return where(wrap(x) > -0.7, log(-expm1(x)), log1p(-exp(x)))


def log_add_exp(a: Expr, b: Expr) -> Expr:
    return where(equal(a, b), a + math.log(2), maximum(a, b) + softplus(-abs(a - b)))


def _abs(x: Expr) -> Operand | None:
    if x.range.low >= 0:
        return x
    factors, weight = split_constant(x)
    return abs(mul(*factors)) * np.abs(weight) if np.any(weight != 1) else None


primitive(
    "abs",
    np.abs,
    simplify=_abs,
    range=lambda x: x._replace(low=max(0.0, -x.high), high=max(-x.low, x.high)),
    partials=lambda _, x: (where(x < 0, -1, 1),),
)


def _within(x: Range, low: float, high: float) -> bool:
    return x.low >= low and x.high <= high


def _decay(x: Expr) -> Expr:
    """exp(-|x|) is shared by ilogit and softplus of x and of -x, and by their derivatives."""
    return exp(-abs(x))


softplus: Primitive = primitive(
    "softplus",
    lambda x: np.logaddexp(0, x),
    expand=lambda x: where(x < 0, 0, x) + log1p(_decay(x)),
    range=lambda x: Range(0.0, finite=x.finite),
    partials=lambda _, x: (ilogit(x),),
)
ilogit: Primitive = primitive(
    "ilogit",
    expand=lambda x: where(x < 0, _decay(x), 1) * power(multiply_add(_decay(x), 1, 1), -1),
    simplify=lambda x: x.args[0] if x.op == "logit" and _within(x.args[0].range, 0, 1) else None,
    range=probability_range,
    partials=lambda result, x: (result * ilogit(-x),),
    complement=lambda x: ilogit(-x),
)
logit = primitive(
    "logit",
    expand=lambda p: log(p) - log(1 - p),
    simplify=lambda p: p.args[0] if p.op == "ilogit" else None,
    range=lambda p: Range(finite=p.low > 0 and p.high < 1, valid=_within(p, 0, 1)),
)
icloglog = primitive(
    "icloglog",
    expand=lambda x: -expm1(-exp(x)),
    range=probability_range,
    complement=lambda x: exp(-exp(x)),
)
floor = primitive(
    "floor",
    np.floor,
    simplify=lambda x: x if x.range.integer else None,
    range=lambda x: Range(float(np.floor(x.low)), float(np.floor(x.high)), True, x.finite),
    partials=lambda *_: (0,),
)


def ceil(x: Operand) -> Expr:
    return -floor(-wrap(x))


def sqrt(x: Operand) -> Expr:
    return power(wrap(x), 0.5)


def is_whole(x: Expr) -> Expr:
    return equal(floor(x), x)


def _from_libm(
    name: str,
    derivative: Callable[[Expr], Expr],
    ends: tuple[float, float] = (-math.inf, math.inf),
    domain: tuple[float, float] = (-math.inf, math.inf),
) -> Any:
    def image(x: Range) -> Range:
        finite = math.isfinite(ends[1]) or (x.finite and name != "atanh")
        valid = _within(x, *domain) and (x.finite or name not in ("sin", "cos", "tan"))
        return Range(*ends, finite=finite, valid=valid)

    return primitive(
        name,
        getattr(np, name),
        native=name,
        partials=lambda _, x: (derivative(x),),
        range=image,
    )


sin = _from_libm("sin", lambda x: cos(x), (-1.0, 1.0))
cos: Primitive = _from_libm("cos", lambda x: -sin(x), (-1.0, 1.0))
tan = _from_libm("tan", lambda x: cos(x) ** -2)
sinh = _from_libm("sinh", lambda x: cosh(x))
cosh: Primitive = _from_libm("cosh", lambda x: sinh(x), (1.0, math.inf))
tanh = _from_libm("tanh", lambda x: cosh(x) ** -2, (-1.0, 1.0))
asin = _from_libm("asin", lambda x: (1 - x * x) ** -0.5, domain=(-1, 1))
acos = _from_libm("acos", lambda x: -((1 - x * x) ** -0.5), domain=(-1, 1))
atan = _from_libm("atan", lambda x: 1 / (1 + x * x))
asinh = _from_libm("asinh", lambda x: (x * x + 1) ** -0.5)
acosh = _from_libm("acosh", lambda x: (x * x - 1) ** -0.5, domain=(1, math.inf))
atanh = _from_libm("atanh", lambda x: 1 / (1 - x * x), domain=(-1, 1))
