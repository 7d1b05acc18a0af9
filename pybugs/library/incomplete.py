"""Logarithms of the incomplete gamma and beta functions; scipy's underflow in the far tails."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pybugs.algebra.compound import fold
from pybugs.algebra.elementary import log, log_add_exp
from pybugs.algebra.expr import Expr, Operand, Primitive, Range, primitive, wrap
from pybugs.algebra.logic import where
from pybugs.algebra.special import lgamma, log_rising
from pybugs.library.distribution import both_tails
from pybugs.native import Routine, routine

_STEPS = 1_000_000
_CLOSE = 1e-15


@routine
def gamma_ratio(a: float, x: float, is_lower: float) -> float:
    """A tail over x^a e^-x / Γ(a): the lower by a series, or the upper by Lentz's method.

    The caller chooses, so that a finite difference never straddles the switch.
    """
    if not (a > 0 and 0 <= x < math.inf):
        return math.nan
    if is_lower:
        term = total = 1 / a
        for k in range(1, _STEPS):
            term *= x / (a + k)
            total += term
            if term < _CLOSE * total:
                break
        return total
    b = x + 1 - a
    c, d = 1e300, 1 / b
    total = d
    for k in range(1, _STEPS):
        numerator = -k * (k - a)
        b += 2
        d, c = 1 / (b + numerator * d), b + numerator / c
        total *= c * d
        if abs(c * d - 1) < _CLOSE:
            break
    return total


@routine
def beta_ratio(a: float, b: float, x: float) -> float:
    """The lower tail over x^a (1 - x)^b / (a B(a, b)), for x below about the mean."""
    if not (a > 0 and b > 0 and 0 <= x <= 1):
        return math.nan
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    total = d
    for k in range(2, _STEPS):
        m = k // 2
        numerator = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
        numerator *= x / ((a + k - 1) * (a + k))
        d, c = 1 / (1 + numerator * d), 1 + numerator / c
        total *= c * d
        if k % 2 and not abs(c * d - 1) > _CLOSE:
            break
    return total


def from_routine(source: Routine, **formulas: Any) -> Primitive:
    """A routine of real numbers as a primitive."""
    of_values = np.vectorize(source, otypes=[float])
    return primitive(source.symbol, of_values, native=source, **formulas)


_gamma_ratio = from_routine(gamma_ratio, range=lambda *_: Range(0.0))
_beta_ratio = from_routine(beta_ratio, range=lambda *_: Range(0.0))


def gamma_tails(shape: Operand, x: Expr) -> tuple[Expr, Expr]:
    a = wrap(shape)
    low = x < a + 1
    return both_tails(low, a * log(x) - x - lgamma(a) + log(_gamma_ratio(a, x, low)))


def beta_tails(first: Operand, second: Operand, x: Expr, rest: Expr) -> tuple[Expr, Expr]:
    """`rest` is 1 - x, which the caller can often give more accurately."""
    a, b = wrap(first), wrap(second)
    low = x * (a + b + 2) < a + 1
    ratio = _beta_ratio(where(low, a, b), where(low, b, a), where(low, x, rest)) / where(low, a, b)
    small, large = where(a < b, a, b), where(a < b, b, a)
    front = a * log(x) + b * log(rest) + log_rising(large, small) - lgamma(small)
    return both_tails(low & (a > 0), where(a <= 0, -math.inf, front + log(ratio)))


def log_sum(first: Operand, last: Operand, term: Callable[[Expr], Expr]) -> Expr:
    """The logarithm of the sum of exp(term(j)) for j from `first` to `last`."""
    count = wrap(last) - first + 1
    return fold(count, -math.inf, lambda k, total: log_add_exp(total, term(k + first)))
