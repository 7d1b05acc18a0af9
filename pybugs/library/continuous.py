"""The common continuous distributions. `tau` is a precision, and `rate` one over a scale."""

import math

from pybugs.algebra import draws
from pybugs.algebra.elementary import exp, ilogit, log, log1p, softplus, sqrt
from pybugs.algebra.expr import BELOW_ONE, TINY, Expr, Operand
from pybugs.algebra.logic import clip, maximum, times, where
from pybugs.algebra.special import (
    LOG_ROOT_TWO_PI,
    lgamma,
    log_beta,
    log_phi,
    log_rising,
    probit_of_log,
)
from pybugs.library.distribution import (
    POSITIVE,
    REAL,
    Requirement,
    distribution,
    from_zero,
    reparameterised,
    tails_from_survival,
)
from pybugs.library.incomplete import beta_tails, gamma_tails

_RARELY_UNDERFLOWS = 0.1  # a shape this large leaves under 1e-30 below TINY


def normal_density(x: Operand, mu: Expr, tau: Expr) -> Expr:
    return 0.5 * log(tau) - 0.5 * tau * (x - mu) ** 2 - LOG_ROOT_TWO_PI


def normal_tails(z: Expr) -> tuple[Expr, Expr]:
    return log_phi(z), log_phi(-z)


def normal_quantile(log_p: Expr, log_q: Expr) -> Expr:
    return where(log_p < log_q, 1, -1) * probit_of_log(where(log_p < log_q, log_p, log_q))


def gamma_density(x: Expr, shape: Expr, rate: Operand) -> Expr:
    return shape * log(rate) - lgamma(shape) + times(shape - 1, log(x)) - rate * x


def gamma_draw(shape: Operand, rate: Operand) -> Expr:
    return maximum(draws.gamma(shape) / rate, TINY)


def beta_draw(a: Operand, b: Operand) -> Expr:
    return clip(ilogit(draws.log_gamma(a) - draws.log_gamma(b)), TINY, BELOW_ONE)


def floor_mass(x: Expr, shape: Expr) -> Expr:
    """A density like x^(shape - 1) has 1/shape times as much mass below TINY as the slice sees."""
    return where((x <= TINY) & (shape < _RARELY_UNDERFLOWS), -log(shape), 0)


def _student_tails(x: Expr, mu: Expr, tau: Expr, k: Expr) -> tuple[Expr, Expr]:
    square = tau * (x - mu) ** 2
    beyond = beta_tails(0.5 * k, 0.5, k / (k + square), square / (k + square))[0] - math.log(2)
    within = log1p(-exp(beyond))
    return where(x < mu, beyond, within), where(x < mu, within, beyond)


def _laplace_tails(z: Expr) -> tuple[Expr, Expr]:
    beyond = -abs(z) - math.log(2)
    return where(z < 0, beyond, log1p(-exp(beyond))), where(z < 0, log1p(-exp(beyond)), beyond)


NORMAL = distribution(
    "dnorm",
    "normal with mean mu and precision tau",
    {"mu": REAL, "tau": POSITIVE},
    log_density=normal_density,
    log_tails=lambda x, mu, tau: normal_tails((x - mu) * sqrt(tau)),
    quantile=lambda log_p, log_q, mu, tau: mu + normal_quantile(log_p, log_q) / sqrt(tau),
    draw=lambda mu, tau: mu + draws.normal() / sqrt(tau),
    typical=lambda mu, tau: mu,
    location=lambda mu, tau: (mu, tau),
)
distribution(
    "dlnorm",
    "log x is normal with mean mu and precision tau",
    {"mu": REAL, "tau": POSITIVE},
    support=lambda *_: (TINY, math.inf),
    log_density=lambda x, mu, tau: normal_density(log(x), mu, tau) - log(x),
    log_tails=lambda x, mu, tau: normal_tails((log(x) - mu) * sqrt(tau)),
    quantile=lambda log_p, log_q, mu, tau: exp(mu + normal_quantile(log_p, log_q) / sqrt(tau)),
    draw=lambda mu, tau: exp(mu + draws.normal() / sqrt(tau)),
    typical=lambda mu, tau: exp(mu),
    location=lambda mu, tau: (mu, tau),
    logged=True,
)
distribution(
    "dt",
    "Student's t with location mu, scale 1/√tau and k degrees of freedom",
    {"mu": REAL, "tau": POSITIVE, "k": POSITIVE},
    log_density=lambda x, mu, tau, k: (
        log_rising(0.5 * k, 0.5)
        + 0.5 * log(tau)
        - 0.5 * log(k * math.pi)
        - 0.5 * (k + 1) * log1p(tau * k**-1 * (x - mu) ** 2)
    ),
    log_tails=_student_tails,
    draw=lambda mu, tau, k: mu + draws.normal() / sqrt(tau * gamma_draw(0.5 * k, 0.5 * k)),
    typical=lambda mu, tau, k: mu,
    location=lambda mu, tau, k: (mu, tau),
)
distribution(
    "dlogis",
    "logistic with location mu and scale 1/tau",
    {"mu": REAL, "tau": POSITIVE},
    log_density=lambda x, mu, tau: log(tau) - softplus(tau * (x - mu)) - softplus(-tau * (x - mu)),
    log_tails=lambda x, mu, tau: (-softplus(-tau * (x - mu)), -softplus(tau * (x - mu))),
    quantile=lambda log_p, log_q, mu, tau: mu + (log_p - log_q) / tau,
    typical=lambda mu, tau: mu,
    location=lambda mu, tau: (mu, 0.3 * tau * tau),
)
distribution(
    "ddexp",
    "double exponential (Laplace) with location mu and scale 1/tau",
    {"mu": REAL, "tau": POSITIVE},
    log_density=lambda x, mu, tau: log(0.5 * tau) - tau * abs(x - mu),
    log_tails=lambda x, mu, tau: _laplace_tails(tau * (x - mu)),
    quantile=lambda log_p, log_q, mu, tau: (
        mu + where(log_p < log_q, log_p + math.log(2), -log_q - math.log(2)) / tau
    ),
    typical=lambda mu, tau: mu,
    location=lambda mu, tau: (mu, 0.5 * tau * tau),
)
distribution(
    "dexp",
    "exponential with mean 1/rate",
    {"rate": POSITIVE},
    support=from_zero,
    log_density=lambda x, rate: log(rate) - rate * x,
    log_tails=lambda x, rate: tails_from_survival(-rate * x),
    quantile=lambda log_p, log_q, rate: -log_q / rate,
    draw=lambda rate: draws.exponential() / rate,
    typical=lambda rate: where(rate > 1, 1 / rate, 1),
    as_gamma=lambda rate: (1, rate),
)
GAMMA = distribution(
    "dgamma",
    "gamma with mean shape/rate",
    {"shape": POSITIVE, "rate": POSITIVE},
    support=from_zero,
    log_density=gamma_density,
    log_tails=lambda x, shape, rate: gamma_tails(shape, rate * x),
    draw=gamma_draw,
    typical=lambda shape, rate: where(shape > 1, shape / rate, where(rate > 1, 1 / rate, 1)),
    edge_mass=lambda x, shape, rate: floor_mass(x, shape),
    as_gamma=lambda shape, rate: (shape, rate),
)
distribution(
    "dgen.gamma",
    "generalised gamma: (rate·x)^power is gamma(shape, 1)",
    {"shape": POSITIVE, "rate": POSITIVE, "power": POSITIVE},
    aliases=("dggamma", "gen.gamma"),
    support=from_zero,
    log_density=lambda x, shape, rate, power: (
        log(power * rate) + times(shape * power - 1, log(rate * x)) - (rate * x) ** power
        - lgamma(shape)
    ),
    log_tails=lambda x, shape, rate, power: gamma_tails(shape, (rate * x) ** power),
    draw=lambda shape, rate, power: exp(draws.log_gamma(shape) / power) / rate,
    typical=lambda shape, rate, power: 1 / rate,
)  # fmt: skip
reparameterised(
    GAMMA,
    "dchisqr",
    "chi-squared with k degrees of freedom",
    {"k": POSITIVE},
    lambda k: (0.5 * k, 0.5),
    aliases=("dchisq",),
    typical=lambda k: maximum(k, 1),
)
distribution(
    "dbeta",
    "beta with mean a/(a + b)",
    {"a": POSITIVE, "b": POSITIVE},
    support=lambda *_: (0, 1),
    log_density=lambda x, a, b: times(a - 1, log(x)) + times(b - 1, log(1 - x)) - log_beta(a, b),
    log_tails=lambda x, a, b: beta_tails(a, b, x, 1 - x),
    draw=beta_draw,
    typical=lambda a, b: (a + 1) / (a + b + 2),
    edge_mass=lambda x, a, b: floor_mass(x, a) + where((x >= BELOW_ONE) & (b < 1), -log(b), 0),
    as_beta=lambda a, b: (a, b),
)
distribution(
    "dunif",
    "uniform from a to b",
    {"a": REAL, "b": REAL},
    support=lambda a, b: (a, b),
    requirements=(Requirement(lambda x, a, b: a < b, "needs {a} below {b}"),),
    log_density=lambda x, a, b: -log(b - a),
    log_tails=lambda x, a, b: (log((x - a) / (b - a)), log((b - x) / (b - a))),
    quantile=lambda log_p, log_q, a, b: a + (b - a) * exp(log_p),
    draw=lambda a, b: a + (b - a) * draws.uniform(),
    bounds_only=True,
)
distribution(
    "dpar",
    "Pareto: survival (c/x)^a above c",
    {"a": POSITIVE, "c": POSITIVE},
    support=lambda a, c: (c, math.inf),
    log_density=lambda x, a, c: log(a) + a * log(c) - (a + 1) * log(x),
    log_tails=lambda x, a, c: tails_from_survival(a * log(c / x)),
    quantile=lambda log_p, log_q, a, c: c * exp(-log_q / a),
    typical=lambda a, c: 2 * c,
)
WEIBULL = distribution(
    "dweib",
    "Weibull: survival exp(-rate·x^shape)",
    {"shape": POSITIVE, "rate": POSITIVE},
    aliases=("dweibull",),
    support=from_zero,
    log_density=lambda x, shape, rate: (
        log(shape) + log(rate) + times(shape - 1, log(x)) - rate * x**shape
    ),
    log_tails=lambda x, shape, rate: tails_from_survival(-rate * x**shape),
    quantile=lambda log_p, log_q, shape, rate: exp((log(-log_q) - log(rate)) / shape),
)
distribution(
    "dflat",
    "constant over the real line (improper); bounds are never normalised",
    {},
    log_density=lambda x: 0,
    proper=False,
)
