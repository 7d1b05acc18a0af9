"""Discrete distributions that only one dialect, or one of JAGS's modules, has."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pybugs.algebra import draws
from pybugs.algebra.elementary import ceil, exp, is_whole, log, log1p, softplus
from pybugs.algebra.expr import Expr, Operand, add, wrap
from pybugs.algebra.logic import clip, equal, maximum, minimum, times, where
from pybugs.algebra.special import log_rising
from pybugs.algebra.tensor import Tensor, transpose
from pybugs.algebra.traverse import evaluate
from pybugs.library.continuous import beta_draw, normal_tails
from pybugs.library.discrete import BERNOULLI, CATEGORICAL, POISSON, log_choose
from pybugs.library.distribution import (
    MATRIX,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    VECTOR,
    Distribution,
    Domain,
    Formula,
    Requirement,
    distribution,
    log_between,
    reparameterised,
    tails_from_survival,
)
from pybugs.library.function import square
from pybugs.library.incomplete import log_sum
from pybugs.library.linear_algebra import matrix_exponential
from pybugs.library.relations import _cutpoints_increase

COUNT = Domain(lambda x: (x >= 0) & is_whole(x), "a whole number from 0")
# B(2k)/(2k)!, for the Euler-Maclaurin formula.
_CORRECTIONS = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)


def _geometric(name: str, first: int, **rest: Any) -> None:
    distribution(
        name,
        f"{'trials up to' if first else 'failures before'} the first success, so from {first}",
        {"p": Domain(lambda p: (p > 0) & (p <= 1), "above 0 and at most 1")},
        discrete=True,
        support=lambda p: (first, math.inf),
        log_density=lambda x, p: log(p) + times(x - first, log(1 - p)),
        log_tails=lambda x, p: tails_from_survival((x + 1 - first) * log1p(-p)),
        quantile=lambda log_p, log_q, p: maximum(ceil(log_q / log1p(-p)), 1) + first - 1,
        **rest,
    )


def _log_zeta(a: Expr, start: Operand) -> Expr:
    """The logarithm of Σ j^-a from j = start on."""
    first, direct = wrap(start), 12
    terms = [exp(-a * log1p(j / first)) for j in range(direct + 1)]
    end, rising, corrections = first + direct, a, []
    for k, coefficient in enumerate(_CORRECTIONS):
        corrections.append(coefficient * rising * end ** (-2 * k - 1))
        rising = rising * (a + 2 * k + 1) * (a + 2 * k + 2)
    rest = end / (a - 1) + 0.5 + add(*corrections)
    return log(add(*terms[:-1], terms[-1] * rest)) - a * log(first)


def _summed_tails(x: Expr, low: Operand, high: Expr, term: Formula) -> tuple[Expr, Expr]:
    lower, upper = log_sum(low, minimum(x, high), term), log_sum(maximum(x + 1, low), high, term)
    return -softplus(upper - lower), -softplus(lower - upper)


def _overlap(n1: Expr, n2: Expr, m: Expr, psi: Expr) -> tuple[Expr, Expr]:
    return maximum(m - n2, 0), minimum(n1, m)


def _table_weight(n1: Expr, n2: Expr, m: Expr, psi: Expr) -> Formula:
    return lambda x: log_choose(n1, x) + log_choose(n2, m - x) + x * log(psi)


def _valid_reading(convert: Formula) -> Formula:
    """Whether nothing that the data fix contradicts this order of dhyper's parameters."""

    def fits(x: Tensor | None, *parameters: Tensor) -> bool:
        n1, n2, m, psi = convert(*(parameter.expr for parameter in parameters))
        tests = [n2 >= 0, m <= n1 + n2]
        if x is not None:
            low, high = _overlap(n1, n2, m, psi)
            tests += [low <= x.expr, x.expr <= high]
        memory, rows = parameters[0].space.memory, parameters[0].rows
        return not any(
            (memory.known_rows(test, rows) & (evaluate(test, memory.value) == 0)).any()
            for test in tests
        )

    return fits


def _margins(n: Expr, m: Expr, total: Expr, psi: Expr) -> tuple[Expr, ...]:
    return n, total - n, m, psi


def _beta_binomial(x: Expr, a: Expr, b: Expr, n: Expr) -> Expr:
    return log_choose(n, x) + log_rising(a, x) + log_rising(b, n - x) - log_rising(a + b, n)


def _ordered(link: str, tails: Formula, noise: Formula) -> None:
    def at_cut(index: Expr, mu: Expr, cuts: Tensor) -> tuple[Expr, Expr]:
        return tails(cuts.element(clip(index, 1, cuts.sizes * 1.0)) - mu)

    def log_density(x: Expr, mu: Expr, cuts: Tensor) -> Expr:
        low, high = at_cut(x - 1, mu, cuts), at_cut(x, mu, cuts)
        return where(x <= 1, high[0], where(x > cuts.sizes, low[1], log_between(low, high)))

    def draw(mu: Expr, cuts: Tensor) -> Expr:
        latent = cuts.scalar(mu + noise()).stored().expr
        return 1 + cuts.like(cuts.expr < cuts.spread(latent)).sum()

    distribution(
        f"dordered.{link}",
        f"1, 2, … with {link} P(x ≤ k) = c[k] - mu",
        {"mu": REAL, "c": VECTOR},
        discrete=True,
        support=lambda mu, cuts: (1, cuts.sizes + 1),
        requirements=(Requirement(_cutpoints_increase, "needs {c} to increase"),),
        log_density=log_density,
        log_tails=at_cut,
        draw=draw,
    )


def _transitions(start: Expr, t: Expr, rates: Tensor) -> tuple[Tensor]:
    rates = square(rates)
    arriving = transpose(matrix_exponential(rates.like(rates.expr * rates.spread(t))))
    chosen = equal(arriving.indices[1] + 1.0, arriving.spread(start))
    return (arriving.like(where(chosen, maximum(arriving.expr, 0), 0)).sum_last(),)


def _is_intensity(x: Expr, start: Expr, t: Expr, rates: Tensor) -> list[Tensor]:
    totals, sizes = rates.sum_last(), rates.like(abs(rates.expr)).sum_last()
    signs = rates.like((rates.expr >= 0) | np.equal(*rates.indices) * 1.0)
    return [signs, totals.like(abs(totals.expr) <= 1e-6 * sizes.expr)]


_geometric("dgeom0", 0)
_geometric("dgeom1", 1, aliases=("dgeom",))
distribution(
    "dzipf",
    "1, 2, … in proportion to x^-a",
    {"a": Domain(lambda a: a > 1, "above 1")},
    discrete=True,
    support=lambda a: (1, math.inf),
    log_density=lambda x, a: -a * log(x) - _log_zeta(a, 1),
    log_tails=lambda x, a: tails_from_survival(_log_zeta(a, x + 1) - _log_zeta(a, 1)),
    typical=lambda a: 1,
)
HYPERGEOMETRIC = distribution(
    "dhyper.jags",
    "Fisher's non-central hypergeometric: how many of m come from the first of two groups of "
    "sizes n1 and n2, at odds ratio psi",
    {"n1": COUNT, "n2": COUNT, "m": COUNT, "psi": POSITIVE},
    aliases=("dhyper",),
    discrete=True,
    support=_overlap,
    requirements=(
        Requirement(lambda x, n1, n2, m, psi: m <= n1 + n2, "needs {m} to be at most {n1} + {n2}"),
    ),
    log_density=lambda x, *own: (
        _table_weight(*own)(x) - log_sum(*_overlap(*own), _table_weight(*own))
    ),
    log_tails=lambda x, *own: _summed_tails(x, *_overlap(*own), _table_weight(*own)),
    fits=_valid_reading(lambda *own: own),
)
reparameterised(
    HYPERGEOMETRIC,
    "dhyper.bugs",
    "dhyper.jags(n, N - n, m, psi): the first cell of a 2 × 2 table with margins n and m and "
    "total N; plain `dhyper` is whichever of the two is valid, and is refused if both are",
    {"n": COUNT, "m": COUNT, "N": COUNT, "psi": POSITIVE},
    _margins,
    aliases=("dhyper",),
    requirements=(
        Requirement(lambda x, n, m, total, psi: maximum(n, m) <= total, "needs {N} ≥ {n} and {m}"),
    ),
    fits=_valid_reading(_margins),
)
distribution(
    "dbetabin",
    "successes in n trials whose common probability is dbeta(a, b)",
    {"a": POSITIVE, "b": POSITIVE, "n": COUNT},
    aliases=("dbetabinom",),
    discrete=True,
    support=lambda a, b, n: (0, n),
    log_density=_beta_binomial,
    log_tails=lambda x, a, b, n: _summed_tails(x, 0, n, lambda j: _beta_binomial(j, a, b, n)),
    draw=lambda a, b, n: draws.binomial(beta_draw(a, b), n),
    typical=lambda a, b, n: n * a / (a + b),
)
_ordered(
    "logit",
    lambda z: (-softplus(-z), -softplus(z)),
    lambda: log(draws.exponential()) - log(draws.exponential()),
)
_ordered("probit", normal_tails, draws.normal)
reparameterised(
    CATEGORICAL,
    "dmstate",
    "the state after time t of a Markov process with intensity matrix Q that starts in `from`",
    {"from": COUNT, "t": NON_NEGATIVE, "Q": MATRIX},
    _transitions,
    support=lambda start, t, rates: (1, square(rates).shape[0]),
    requirements=(
        Requirement(_is_intensity, "needs {Q} to have rows that sum to 0, and no rate below 0"),
        Requirement(
            lambda x, start, t, rates: (start >= 1) & (start <= rates.shape[0]),
            "needs {from} to be one of the states",
        ),
    ),
)
reparameterised(
    POISSON,
    "dpois.conv",
    "Poisson with mean sum(m)",
    {"m": NON_NEGATIVE.array()},
    lambda m: (m.sum(),),
)
_PICKED = Distribution(
    "dpick",
    "a with probability p, else b",
    {"p": PROBABILITY, "a": REAL, "b": REAL},
    log_density=lambda x, p, a, b: log(p * equal(x, a) + (1 - p) * equal(x, b)),
    draw=lambda p, a, b: where(draws.uniform() < p, a, b),
)
reparameterised(
    replace(BERNOULLI, log_tails=None, as_binomial=None),
    _PICKED.name,
    _PICKED.about,
    _PICKED.parameters,
    lambda p, a, b: (p,),
    constrain=lambda raw, p, a, b: raw.like(where(raw.expr, a, b)),
    when_observed=_PICKED,
)
