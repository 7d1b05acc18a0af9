"""Relations written with `~` that are no distributions: constraints, and a bare log likelihood."""

import math
from collections.abc import Sequence

import numpy as np

from pybugs.algebra.elementary import floor
from pybugs.algebra.expr import Expr, add
from pybugs.algebra.logic import equal, maximum, minimum, require, where
from pybugs.algebra.tensor import Tensor
from pybugs.library.distribution import REAL, VECTOR, Rule, distribution


def interval_of(t: Expr, cutpoints: Tensor) -> Expr:
    return cutpoints.like(cutpoints.expr < cutpoints.spread(t)).sum()


def _within(y: Expr, t: Expr, cutpoints: Tensor) -> Expr:
    last = cutpoints.sizes * 1.0
    low = where(y < 1, -math.inf, cutpoints.element(maximum(y, 1)))
    high = where(y >= last, math.inf, cutpoints.element(minimum(y + 1, last)))
    return require(low < t) + require(t <= high)


def increasing(y: Expr, t: Expr, cutpoints: Tensor) -> Tensor:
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
    if t.range.integer:
        return require(equal(rounded(t, decimals), y))
    half = 0.5 * 10**-decimals
    return require(y - half <= t) + require(t <= y + half)


def elements_of(arrays: Sequence[Tensor]) -> list[Tensor]:
    """The arguments of `y ~ sum(…)` as those of `dsum`: a scalar for each element."""
    terms = []
    for array in arrays:
        for k in range(int(array.sizes.max(initial=0))):
            present = k < array.sizes
            element = array.at(np.arange(array.rows) * present, k * present)
            terms.append(array.scalar(where(present * 1.0, element, 0)))
    return terms or [arrays[0].scalar(0)]


INTERVAL = distribution(
    "dinterval",
    "how many of the cutpoints c lie strictly below t",
    {"t": REAL, "c": VECTOR},
    discrete=True,
    support=lambda t, cutpoints: (0, cutpoints.sizes),
    rules=(Rule(increasing, "needs {c} to increase"),),
    log_density=_within,
    function=interval_of,
)
ROUND = distribution(
    "dround",
    "t rounded to d decimals, ties to even",
    {"t": REAL, "d": REAL},
    log_density=_rounds_to,
    function=rounded,
)
SUM = distribution(
    "dsum",
    "the sum of its arguments; `sum` adds every element of arrays",
    {"term": REAL},
    aliases=("sum",),
    variadic=True,
    log_density=lambda y, *terms: require(abs(add(*terms) - y) <= 1e-9 * (1 + abs(y))),
    function=add,
)
LOG_LIKELIHOOD = distribution(
    "dloglik",
    "adds L to the log density, whatever the node's value",
    {"L": REAL},
    log_density=lambda x, log_likelihood: log_likelihood,
    proper=False,
)
