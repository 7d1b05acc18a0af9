"""The common distributions of counts and categories."""

import math

import numpy as np

from pybugs.algebra import draws
from pybugs.algebra.elementary import log
from pybugs.algebra.expr import Expr, Range
from pybugs.algebra.logic import equal, times, where
from pybugs.algebra.special import log_factorial, log_rising
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor
from pybugs.library.distribution import (
    NON_NEGATIVE,
    PROBABILITY,
    Requirement,
    distribution,
    from_zero,
)
from pybugs.library.incomplete import beta_tails, gamma_tails
from pybugs.native import Cells, State, routine
from pybugs.native.random import choose


def log_choose(n: Expr, x: Expr) -> Expr:
    return log_factorial(n) - log_factorial(x) - log_factorial(n - x)


@routine
def draw_category(state: State, x: Cells, size: int, y: Cells) -> None:
    chosen = choose(state, x, size)
    y[0] = chosen + 1 if x[chosen] > 0 else math.nan


CATEGORY = ArrayFunction(draw_category, range=Range(1.0, integer=True), random=True)


def weight_tails(x: Expr, p: Tensor) -> tuple[Expr, Expr]:
    up_to = p.indices[0] + 1.0 <= p.spread(x)
    shares = (p.like(where(test, p.expr, 0)).sum() for test in (up_to, ~up_to))
    lower, upper = (log(share / p.sum()) for share in shares)
    return lower, upper


def _negative_binomial_tails(x: Expr, p: Expr, r: Expr) -> tuple[Expr, Expr]:
    lower, upper = beta_tails(r, x + 1, p, 1 - p)
    return where(equal(r, 0), 0, lower), where(equal(r, 0), -math.inf, upper)


BERNOULLI = distribution(
    "dbern",
    "1 with probability p, else 0",
    {"p": PROBABILITY},
    discrete=True,
    support=lambda p: (0, 1),
    log_density=lambda x, p: log(where(x, p, 1 - p)),
    log_tails=lambda x, p: (log(1 - p), log(p)),
    draw=lambda p: where((p >= 0) & (p <= 1), draws.uniform() < p, np.nan),
    typical=lambda p: p > 0,  # being present or alive contradicts no sighting
    as_binomial=lambda p: (p, 1),
    trick=1,
)
distribution(
    "dbin",
    "successes in n trials of probability p",
    {"p": PROBABILITY, "n": NON_NEGATIVE},
    aliases=("dbinom",),
    discrete=True,
    fractional=True,
    support=lambda p, n: (0, n),
    log_density=lambda x, p, n: log_choose(n, x) + times(x, log(p)) + times(n - x, log(1 - p)),
    log_tails=lambda x, p, n: beta_tails(n - x, x + 1, 1 - p, p),
    draw=draws.binomial,
    typical=lambda p, n: where(equal(n, 1), p > 0, n * p),
    as_binomial=lambda p, n: (p, n),
)
CATEGORICAL = distribution(
    "dcat",
    "1, 2, … in proportion to the weights p",
    {"p": NON_NEGATIVE.array()},
    discrete=True,
    support=lambda p: (1, p.sizes),
    requirements=(Requirement(lambda x, p: p.sum() > 0, "needs a weight above 0 in {p}"),),
    log_density=lambda x, p: [log(p.element(x)), -log(p.sum())],
    log_tails=weight_tails,
    draw=lambda p: p.call(CATEGORY).expr,
    categorical=True,
)
POISSON = distribution(
    "dpois",
    "Poisson with mean m",
    {"m": NON_NEGATIVE},
    discrete=True,
    fractional=True,
    support=from_zero,
    # The zeros trick allows a negative m.
    log_density=lambda x, m: times(x, log(abs(m))) - m - log_factorial(x),
    log_tails=lambda x, m: gamma_tails(x + 1, m)[::-1],
    draw=draws.poisson,
    typical=lambda m: m + 0.49 * (m > 0),
    as_poisson=lambda m: (m,),
    trick=0,
    counts_events=True,
)
distribution(
    "dnegbin",
    "failures before success number r, each trial succeeding with probability p",
    {"p": PROBABILITY, "r": NON_NEGATIVE},
    aliases=("dnbinom",),
    counts_events=True,
    discrete=True,
    fractional=True,
    support=from_zero,
    log_density=lambda x, p, r: (
        where(equal(r, 0) & equal(x, 0), 0, log_rising(r, x))
        - log_factorial(x)
        + times(r, log(p))
        + times(x, log(1 - p))
    ),
    log_tails=_negative_binomial_tails,
    draw=lambda p, r: where(equal(r, 0), 0, draws.poisson(draws.gamma(r) * (1 - p) / p)),
    typical=lambda p, r: r * (1 - p) / p,
)
