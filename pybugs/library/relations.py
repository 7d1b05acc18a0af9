"""Relations written with `~` that are no distributions: constraints, and a bare log likelihood."""

import math

from pybugs.algebra.elementary import floor
from pybugs.algebra.expr import Expr
from pybugs.algebra.logic import equal, less, maximum, minimum, require, strict, where
from pybugs.algebra.tensor import Tensor, total_of
from pybugs.library.distribution import REAL, VECTOR, Requirement, distribution

_HAIR = 2.0**-50  # relative: a few rounding errors


def interval_of(t: Expr, cutpoints: Tensor) -> Expr:
    return cutpoints.like(strict(less)(cutpoints.expr, cutpoints.spread(t))).sum()


def _within(y: Expr, t: Expr, cutpoints: Tensor) -> Expr:
    last = cutpoints.sizes * 1.0
    low = where(y < 1, -math.inf, cutpoints.element(maximum(y, 1)))
    high = where(y >= last, math.inf, cutpoints.element(minimum(y + 1, last)))
    return require(low < t) + require(t <= high)


def _cutpoints_increase(y: Expr, t: Expr, cutpoints: Tensor) -> Tensor:
    return cutpoints.build(
        [cutpoints.sizes - 1], lambda row, k: cutpoints.at(row, k) < cutpoints.at(row, k + 1)
    )


def rounded(t: Expr, decimals: Expr) -> Expr:
    unit = floor(10 ** abs(decimals) + 0.5)  # whole, so that dividing by it is exact
    scaled = where(decimals < 0, t / unit, t * unit)
    nearest = floor(scaled + 0.5)
    odd_tie = equal(nearest - scaled, 0.5) & equal(nearest - 2 * floor(0.5 * nearest), 1)
    return where(decimals < 0, (nearest - odd_tie) * unit, (nearest - odd_tie) / unit)


def _rounds_to(y: Expr, t: Expr, decimals: Expr) -> Expr:
    """Plain bounds on t. They lie a hair beyond the ties if y is even, and within them if odd."""
    half, units = 0.5 * 10**-decimals, floor(y * 10**decimals + 0.5)
    odd = units - 2 * floor(0.5 * units)
    reach = half + (1 - 2 * odd) * _HAIR * (abs(y) + half)
    return require(y - reach < t) + require(t < y + reach)


INTERVAL = distribution(
    "dinterval",
    "how many of the cutpoints c lie strictly below t",
    {"t": REAL, "c": VECTOR},
    discrete=True,
    support=lambda t, cutpoints: (0, cutpoints.sizes),
    requirements=(Requirement(_cutpoints_increase, "needs {c} to increase"),),
    log_density=_within,
    function=interval_of,
)
distribution(
    "dround",
    "t rounded to d decimals, ties to even",
    {"t": REAL, "d": REAL},
    log_density=_rounds_to,
    function=rounded,
    elementwise=True,
)
distribution(
    "dsum",
    "the sum of its arguments; `sum` adds every element of arrays",
    {"term": REAL},
    aliases=("sum",),
    variadic=True,
    log_density=lambda y, *terms: require(abs(total_of(*terms) - y) <= 1e-9 * (1 + abs(y))),
    function=total_of,
    totals=True,
    elementwise=True,
)
distribution(
    "dloglik",
    "adds L to the log density, whatever the node's value",
    {"L": REAL},
    log_density=lambda x, log_likelihood: log_likelihood,
    proper=False,
    bare_likelihood=True,
)
