"""Gamma and normal functions, written in plain arithmetic so that kernels can vectorise them."""

import math
from functools import cache
from typing import Any

import numpy as np

from pybugs.algebra.elementary import (
    exp,
    log,
    log1p,
    log_with_rounding,
    polynomial,
    probability_range,
)
from pybugs.algebra.expr import Expr, Operand, Primitive, Range, add, primitive, wrap
from pybugs.algebra.logic import equal, minimum, multiply_add, where
from pybugs.native import routine, scipy_special
from pybugs.native.external import c_math

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_SHIFT = 8  # Stirling's series is exact to rounding from here on
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _stirling_rest(x: Expr) -> Expr:
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    return polynomial(x**-2, terms) * x**-1


def _shifted(x: Expr) -> tuple[Expr, Expr]:
    """y ≥ 8 and the ratio gamma(y) / gamma(x)."""
    small = minimum(x, _SHIFT)
    pair = multiply_add(small, small + 7, 0)  # (x + k)(x + 7 - k) = x(x + 7) + k(7 - k)
    ratio = multiply_add(pair * (pair + 6), (pair + 10) * (pair + 12), 0)
    return where(x < _SHIFT, x + _SHIFT, x), where(x < _SHIFT, ratio, 1)


def _lgamma(x: Expr) -> Expr:
    y, ratio = _shifted(x)
    return (y - 0.5) * log(y) - y + LOG_ROOT_TWO_PI + _stirling_rest(y) - log(ratio)


def _lgamma_of_values(x: Any) -> Any:
    distinct, back = np.unique(x, return_inverse=True)
    logs = [math.lgamma(v) if 0 < v < 1e300 else math.inf if v >= 0 else math.nan for v in distinct]
    return np.array(logs)[back].reshape(np.shape(x))


_TABULATED = 1024
_LGAMMAS = np.array([math.inf, *map(math.lgamma, range(1, _TABULATED))])
_c_lgamma = c_math("lgamma")


@routine
def one_lgamma(x: float) -> float:
    """For kernels that take one row at a time, where x is mostly a count."""
    if 0 <= x < _TABULATED and x == int(x):
        return _LGAMMAS[int(x)]
    return _c_lgamma(x) if x > 0 else math.nan


def _digamma(x: Expr) -> Expr:
    y = where(x < _SHIFT, x + _SHIFT, x)
    series = polynomial(y**-2, [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    pair = multiply_add(x, x + 7, 0)
    outer, inner = pair * (pair + 12), (pair + 6) * (pair + 10)
    steps = (2 * x + 7) * add((2 * pair + 12) / outer, (2 * pair + 16) / inner)
    return log(y) - 0.5 * y**-1 - series - where(x < _SHIFT, steps, 0)


digamma = primitive("digamma", expand=_digamma)
lgamma = primitive(
    "lgamma",
    _lgamma_of_values,
    expand=_lgamma,
    native=one_lgamma,
    range=lambda x: Range(-0.125, finite=x.low > 0, valid=x.low >= 0),
    partials=lambda _, x: (digamma(x),),
)


def _log_rising(a: Expr, n: Expr) -> Expr:
    (low, low_ratio), (high, high_ratio) = _shifted(a), _shifted(a + n)
    gap = n + (where(a + n < _SHIFT, _SHIFT, 0) - where(a < _SHIFT, _SHIFT, 0))
    stirling = (low - 0.5) * log1p(gap * low**-1) + gap * (log(high) - 1)
    return stirling + _stirling_rest(high) - _stirling_rest(low) + log(low_ratio / high_ratio)


# lgamma(a + n) - lgamma(a), still accurate where a dwarfs n.
log_rising = primitive(
    "log_rising",
    expand=_log_rising,
    simplify=lambda a, n: 0 if n.equals(0) else log(a) if n.equals(1) else None,
    partials=lambda _, a, n: (
        where(a < 1e7, digamma(a + n) - digamma(a), log1p(n / (a - 0.5))),
        digamma(a + n),
    ),
)


def log_factorial(n: Operand) -> Expr:
    return lgamma(wrap(n) + 1)


def log_beta(a: Operand, b: Operand) -> Expr:
    return lgamma(a) + lgamma(b) - lgamma(add(a, b))


_TAIL_PIVOT = 5.0  # maps [0, ∞) onto [-1, 1) so that the series below converges fast


@cache
def _tail_coefficients() -> list[float]:
    def scaled(u: float) -> float:
        x = _TAIL_PIVOT * (1 + u) / (1 - u)
        if x < 3:
            return (1 + x) * math.exp(x * x / 2) * math.erfc(x / math.sqrt(2)) / 2
        fraction = x
        for k in range(120, 0, -1):
            fraction = x + k / fraction
        return (1 + x) / fraction / math.sqrt(2 * math.pi)

    series = np.polynomial.chebyshev.chebinterpolate(np.vectorize(scaled), 23)
    return np.polynomial.chebyshev.cheb2poly(series).tolist()


def _normal_tail(x: Expr) -> tuple[Expr, Expr]:
    """The normal tail beyond |x| as a product: a slowly varying factor, and exp(-x²/2)."""
    size = minimum(abs(x), 1e150)
    u = (size - _TAIL_PIVOT) * (size + _TAIL_PIVOT) ** -1
    return polynomial(u, _tail_coefficients()) * (1 + size) ** -1, exp(-0.5 * size * size)


def _phi(x: Expr) -> Expr:
    slow, fast = _normal_tail(x)
    return where(equal(x, 0), 0.5, where(x < 0, slow * fast, 1 - slow * fast))


def _log_phi(x: Expr) -> Expr:
    slow, fast = _normal_tail(x)
    inside = where(x < 0, slow, multiply_add(slow, -fast, 1))
    return log_with_rounding(inside, where(x < 0, 1, -slow * fast)) - where(x < 0, 0.5 * x * x, 0)


def _normal_hazard(x: Expr) -> Expr:
    slow, fast = _normal_tail(x)
    density = where(x < 0, 1, fast) * math.exp(-LOG_ROOT_TWO_PI)
    return density * where(x < 0, slow, multiply_add(slow, -fast, 1)) ** -1


phi: Primitive = primitive(
    "phi",
    expand=_phi,
    range=probability_range,
    partials=lambda _, x: (exp(-0.5 * x * x - LOG_ROOT_TWO_PI),),
    complement=lambda x: phi(-x),
)
log_phi = primitive(
    "log_phi",
    expand=_log_phi,
    range=lambda x: Range(high=0.0, finite=x.finite),
    partials=lambda _, x: (_normal_hazard(x),),
)


def from_scipy(name: str, arity: int, **formulas: Any) -> Any:
    """A function of `scipy.special` as a primitive."""

    def of_values(*args: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*args)

    formulas.setdefault("range", lambda *_: Range(valid=False))
    return primitive(name, of_values, native=scipy_special(name, arity), **formulas)


# The normal quantile of a log probability.
probit_of_log = from_scipy(
    "ndtri_exp", 1, partials=lambda z, log_p: (exp(log_p + 0.5 * z * z + LOG_ROOT_TWO_PI),)
)
