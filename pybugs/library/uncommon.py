"""Continuous distributions that only one dialect, or one of JAGS's modules, has."""

import math
from typing import Any

from pybugs.algebra import draws
from pybugs.algebra.elementary import exp, expm1, floor, log, log1p, sinh, sqrt
from pybugs.algebra.expr import Expr, wrap
from pybugs.algebra.logic import maximum, minimum, times, where
from pybugs.algebra.special import LOG_ROOT_TWO_PI, lgamma, log_beta, log_factorial, log_phi
from pybugs.algebra.tensor import Tensor
from pybugs.library.continuous import (
    NORMAL,
    floor_mass,
    gamma_density,
    gamma_draw,
    normal_density,
    normal_tails,
)
from pybugs.library.discrete import CATEGORY
from pybugs.library.distribution import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    VECTOR,
    Formula,
    Requirement,
    both_tails,
    distribution,
    from_zero,
    reparameterised,
    rescaled,
)
from pybugs.library.function import expect
from pybugs.library.incomplete import beta_tails, gamma_tails, log_sum
from pybugs.library.reliability import by_hazard, extreme_tails, log_total_hazard


def _reduced(x: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    """log(1 + eta·z)/eta, which is z where eta is 0."""
    z = (x - mu) / sigma
    inside = maximum(eta * z, 2.0**-53 - 1)  # rounding may put an end of the support outside it
    return where(abs(eta * z) < 1e-8, z * (1 - 0.5 * eta * z), log1p(inside) / eta)


def _unreduced(t: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    return mu + sigma * where(abs(eta * t) < 1e-8, t * (1 + 0.5 * eta * t), expm1(eta * t) / eta)


def _extreme_ends(mu: Expr, sigma: Expr, eta: Expr) -> tuple[Expr, Expr]:
    end = mu - sigma / eta
    return where(eta > 0, end, -math.inf), where(eta < 0, end, math.inf)


def _extreme_density(x: Expr, mu: Expr, sigma: Expr, eta: Expr) -> Expr:
    t = _reduced(x, mu, sigma, eta)
    return -log(sigma) - (1 + eta) * t - exp(-t)


def _trapezium_density(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    height = where(x < b, (x - a) / (b - a), where(x > c, (d - x) / (d - c), 1))
    return log(height) - log(0.5 * (d + c - a - b))


def _area_before(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    """Twice the area under a trapezium of height 1."""
    falling = where(x > c, (x - c) ** 2 / (d - c), 0)
    return where(x < b, (x - a) ** 2 / (b - a), 2 * x - a - b - falling)


def _trapezium_tails(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> tuple[Expr, Expr]:
    whole = d + c - a - b
    return log(_area_before(x, a, b, c, d) / whole), log(_area_before(-x, -d, -c, -b, -a) / whole)


def _trapezium_quantile(log_p: Expr, log_q: Expr, a: Expr, b: Expr, c: Expr, d: Expr) -> Expr:
    before, after = (exp(share) * (d + c - a - b) for share in (log_p, log_q))
    rest = where(after < d - c, d - sqrt(after * (d - c)), 0.5 * (before + a + b))
    return where(before < b - a, a + sqrt(before * (b - a)), rest)


def _poisson_mixture(d: Expr, peak: Expr, term: Formula) -> Expr:
    """log Σ Poisson(j; d/2)·exp(term(j)), over the terms that matter about the largest.

    A wide peak is so smooth that every few terms give the same sum.
    """
    reach, stride = 9 * sqrt(peak) + 25, maximum(floor(sqrt(peak) / 3), 1)
    first = floor(maximum(peak - reach, 0))

    def weighted(k: Expr) -> Expr:
        j = first + k * stride
        return times(j, log(0.5 * d)) - log_factorial(j) + term(j)

    return log_sum(0, floor(2 * reach / stride), weighted) + log(stride) - 0.5 * d


def _largest_term(x: Expr, k: Expr, d: Expr) -> Expr:
    return 0.5 * sqrt(0.25 * k**2 + d * x) - 0.25 * k


def _noncentral_tails(x: Expr, k: Expr, d: Expr) -> tuple[Expr, Expr]:
    is_lower, peak = x < k + d, _largest_term(x, k, d)
    peak = where(is_lower, minimum(peak, 0.5 * d), maximum(peak, 0.5 * d))
    near = _poisson_mixture(d, peak, lambda j: where(is_lower, *gamma_tails(0.5 * k + j, 0.5 * x)))
    return both_tails(is_lower, near)


def _over_scales(t: Expr, shift: Expr, k: Expr, step: float, term: Formula) -> Expr:
    """log E exp(term(s)) for s² ~ chi-squared(k)/k, where term(s) falls like -(t·s - shift)²/2.

    The trapezoidal rule in v, with log s = log(peak) + width × sinh v.
    """
    spread = k + t**2
    root = abs(t * shift) + sqrt((t * shift) ** 2 + 4 * spread * (k + 1))
    peak = where(t * shift > 0, 0.5 * root / spread, 2 * (k + 1) / root)
    width = (spread * peak**2 + k + 1) ** -0.5

    def at(j: Expr) -> Expr:
        offset = sinh(j * step)
        u = log(peak) + width * offset
        value = k * (u - 0.5 * expm1(2 * u)) + term(exp(u)) + 0.5 * log1p(offset**2)
        return where(u < 100, value, -math.inf)

    constant = 0.5 * k * (log(0.5 * k) - 1) - lgamma(0.5 * k)
    return log_sum(round(-8 / step), round(5 / step), at) + log(2 * step * width) + constant


def _noncentral_t_density(x: Expr, mu: Expr, tau: Expr, k: Expr) -> Expr:
    t, shift = x * sqrt(tau), mu * sqrt(tau)
    mean = _over_scales(t, shift, k, 0.1, lambda s: log(s) - 0.5 * (t * s - shift) ** 2)
    return mean + 0.5 * log(tau) - LOG_ROOT_TWO_PI


def _noncentral_t_tails(x: Expr, mu: Expr, tau: Expr, k: Expr) -> tuple[Expr, Expr]:
    t, shift, sign = x * sqrt(tau), mu * sqrt(tau), where(x < mu, 1, -1)
    near = _over_scales(t, shift, k, 0.05, lambda s: log_phi(sign * (t * s - shift)))
    return both_tails(x < mu, near)


def _log_mean(logs: Expr, weights: Tensor) -> Expr:
    terms = weights.like(log(weights.expr) + logs)
    top = maximum(terms.max(), -1e300)
    return top + log(terms.like(exp(terms.expr - terms.spread(top))).sum()) - log(weights.sum())


def _mixture_tails(x: Expr, mu: Tensor, tau: Tensor, w: Tensor) -> tuple[Expr, Expr]:
    lower, upper = (_log_mean(t, w) for t in normal_tails((w.spread(x) - mu.expr) * sqrt(tau.expr)))
    return lower, upper


def _mixture_draw(mu: Tensor, tau: Tensor, w: Tensor) -> Expr:
    chosen = w.call(CATEGORY).expr
    return mu.element(chosen) + draws.normal() / sqrt(tau.element(chosen))


def _mixture_shape(mu: Tensor, tau: Tensor, w: Tensor) -> tuple[Any, ...]:
    expect((mu.sizes == tau.sizes) & (mu.sizes == w.sizes), "mu, tau and w differ in length")
    return ()


FISHER = distribution(
    "df",
    "F with n and m degrees of freedom",
    {"n": POSITIVE, "m": POSITIVE},
    support=from_zero,
    log_density=lambda x, n, m: (
        0.5 * n * log(n / m)
        + times(0.5 * n - 1, log(x))
        - 0.5 * (n + m) * log1p(n * x / m)
        - log_beta(0.5 * n, 0.5 * m)
    ),
    log_tails=lambda x, n, m: beta_tails(0.5 * n, 0.5 * m, n * x / (m + n * x), m / (m + n * x)),
    draw=lambda n, m: gamma_draw(0.5 * n, n) / gamma_draw(0.5 * m, m),
    typical=lambda n, m: 1,
    edge_mass=lambda x, n, m: floor_mass(x, 0.5 * n),
)
rescaled(
    FISHER,
    "df",
    "mu + F(n, m)/√tau",
    {"n": POSITIVE, "m": POSITIVE, "mu": REAL, "tau": POSITIVE},
    lambda n, m, mu, tau: (mu, tau**-0.5, n, m),
)
rescaled(
    FISHER,
    "dscaled.gamma",
    "a precision whose 1/√x is half-t with scale a and k degrees of freedom",
    {"a": POSITIVE, "k": POSITIVE},
    lambda a, k: (0, a**-2, k, 1),
)
distribution(
    "dnchisqr",
    "non-central chi-squared with k degrees of freedom and mean k + d",
    {"k": POSITIVE, "d": NON_NEGATIVE},
    aliases=("dnchisq",),
    support=from_zero,
    log_density=lambda x, k, d: _poisson_mixture(
        d, _largest_term(x, k, d), lambda j: gamma_density(x, 0.5 * k + j, 0.5)
    ),
    log_tails=_noncentral_tails,
    draw=lambda k, d: gamma_draw(0.5 * k + draws.poisson(0.5 * d), 0.5),
    typical=lambda k, d: maximum(k + d, 1),
)
distribution(
    "dnt",
    "non-central t: dnorm(mu, tau) over the root of an independent chi-squared(k)/k",
    {"mu": REAL, "tau": POSITIVE, "k": POSITIVE},
    log_density=_noncentral_t_density,
    log_tails=_noncentral_t_tails,
    draw=lambda mu, tau, k: (mu + draws.normal() / sqrt(tau)) / sqrt(gamma_draw(0.5 * k, 0.5 * k)),
    typical=lambda mu, tau, k: mu,
)
distribution(
    "dgev",
    "generalised extreme value: cdf exp(-(1 + eta·(x - mu)/sigma)^(-1/eta))",
    {"mu": REAL, "sigma": POSITIVE, "eta": REAL},
    support=_extreme_ends,
    log_density=_extreme_density,
    log_tails=lambda x, *own: extreme_tails(-_reduced(x, *own))[::-1],
    quantile=lambda log_p, log_q, *own: _unreduced(-log_total_hazard(log_q, log_p), *own),
    typical=lambda mu, sigma, eta: mu,
)
by_hazard(
    "dgpar",
    "generalised Pareto: survival (1 + eta·(x - mu)/sigma)^(-1/eta) above mu",
    {"mu": REAL, "sigma": POSITIVE, "eta": REAL},
    lambda x, mu, sigma, eta: -log(sigma) - eta * _reduced(x, mu, sigma, eta),
    _reduced,
    _unreduced,
    support=lambda mu, sigma, eta: (mu, _extreme_ends(mu, sigma, eta)[1]),
)
TRAPEZIUM = distribution(
    "dtrap",
    "trapezium that rises from a to b and falls from c to d",
    dict.fromkeys("abcd", REAL),
    support=lambda a, b, c, d: (a, d),
    requirements=(
        Requirement(
            lambda x, a, b, c, d: (a <= b) & (b <= c) & (c <= d) & (a < d),
            "needs {a}, {b}, {c} and {d} to increase",
        ),
    ),
    log_density=_trapezium_density,
    log_tails=_trapezium_tails,
    quantile=_trapezium_quantile,
)
reparameterised(
    TRAPEZIUM,
    "dtriang",
    "triangle from a to c with its peak at b",
    dict.fromkeys("abc", REAL),
    lambda a, b, c: (a, b, b, c),
    requirements=(
        Requirement(
            lambda x, a, b, c: (a <= b) & (b <= c) & (a < c), "needs {a}, {b} and {c} to increase"
        ),
    ),
)
reparameterised(
    NORMAL,
    "dpolygene",
    "normal with mean (a + b)/2 and precision 2·tau",
    {"a": REAL, "b": REAL, "tau": POSITIVE},
    lambda a, b, tau: (0.5 * (a + b), 2 * tau),
)
distribution(
    "dnormmix",
    "mixture of normals with means mu and precisions tau, in proportion to the weights w",
    {"mu": VECTOR, "tau": POSITIVE.array(), "w": NON_NEGATIVE.array()},
    shape=_mixture_shape,
    requirements=(Requirement(lambda x, mu, tau, w: w.sum() > 0, "needs a weight above 0 in {w}"),),
    log_density=lambda x, mu, tau, w: _log_mean(
        normal_density(w.spread(wrap(x)), mu.expr, tau.expr), w
    ),
    log_tails=_mixture_tails,
    draw=_mixture_draw,
    typical=lambda mu, tau, w: mu.mean(),
)
