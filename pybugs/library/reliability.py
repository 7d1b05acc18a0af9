"""The lifetime distributions of ReliaBUGS. Most are given by their hazard."""

import math
from typing import Any

from pybugs.algebra import draws
from pybugs.algebra.elementary import (
    exp,
    expm1,
    log,
    log1mexp,
    log1p,
    log_add_exp,
    softplus,
    sqrt,
)
from pybugs.algebra.expr import TINY, Expr, wrap
from pybugs.algebra.logic import minimum, times, where
from pybugs.algebra.special import LOG_ROOT_TWO_PI, log_phi
from pybugs.library.continuous import WEIBULL, normal_density, normal_quantile, normal_tails
from pybugs.library.distribution import (
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Distribution,
    Domain,
    Formula,
    Requirement,
    both_tails,
    distribution,
    from_zero,
    rescaled,
    tails_from_survival,
)


def by_hazard(
    name: str, about: str, parameters: dict[str, Domain], log_hazard: Formula, cumulative: Formula,
    inverse: Formula | None = None, **rest: Any,
) -> Distribution:  # fmt: skip
    """`cumulative` is minus the log survival, and `inverse` finds x from that."""
    return distribution(
        name,
        about,
        parameters,
        log_density=lambda x, *own: log_hazard(x, *own) - cumulative(x, *own),
        log_tails=lambda x, *own: tails_from_survival(-cumulative(x, *own)),
        quantile=inverse and (lambda log_p, log_q, *own: inverse(-log_q, *own)),
        **{"support": from_zero} | rest,
    )


def above_zero(*_: Any) -> tuple[float, float]:
    return TINY, math.inf


def _log_expm1(x: Expr) -> Expr:
    return x + log1mexp(-x)


def _log_power(x: Expr, a: Expr) -> Expr:
    """The log derivative of x^a."""
    return log(a) + times(a - 1, log(x))


def _exponentiated(name: str, about: str, names: str, convert: Formula) -> None:
    """The distribution function (1 - exp(-(rate·x)^shape))^power; `convert` gives those three."""

    def log_density(x: Expr, *own: Expr) -> Expr:
        rate, shape, power = map(wrap, convert(*own))
        total = (x * rate) ** shape
        bend = where(total < 1e-8, -0.5 * total, log(-expm1(-total) / total))
        return log(rate) + _log_power(x * rate, shape * power) - total + (power - 1) * bend

    def log_tails(x: Expr, *own: Expr) -> tuple[Expr, Expr]:
        rate, shape, power = map(wrap, convert(*own))
        total = (x * rate) ** shape
        lower = power * log1mexp(-total)
        return lower, where(total > 600, log(power) - total, log1mexp(lower))

    def quantile(log_p: Expr, log_q: Expr, *own: Expr) -> Expr:
        rate, shape, power = map(wrap, convert(*own))
        total = where(log_q < -600, log(power) - log_q, -log1mexp(log_p / power))
        return total ** (1 / shape) / rate

    parameters = dict.fromkeys(names.split(), POSITIVE)
    formulas = {"log_density": log_density, "log_tails": log_tails, "quantile": quantile}
    distribution(name, about, parameters, support=from_zero, **formulas)


def extreme_tails(log_total: Expr) -> tuple[Expr, Expr]:
    """The tails of a variable whose cumulative hazard has this logarithm."""
    return where(log_total < -36, log_total, log1mexp(-exp(log_total))), -exp(log_total)


def log_total_hazard(log_p: Expr, log_q: Expr) -> Expr:
    return where(log_p < -36, log_p, log(-log_q))


def _fatigue(x: Expr, a: Expr, b: Expr) -> Expr:
    return (x - b) / (a * sqrt(x * b))


def _fatigue_quantile(log_p: Expr, log_q: Expr, a: Expr, b: Expr) -> Expr:
    half = 0.5 * a * normal_quantile(log_p, log_q)
    root = abs(half) + sqrt(half**2 + 1)
    return b * where(half < 0, root**-2, root**2)


def _wald_tails(x: Expr, mu: Expr, r: Expr) -> tuple[Expr, Expr]:
    root = sqrt(r / x)
    below, above = normal_tails(root * (x / mu - 1))
    mirrored = 2 * r / mu + log_phi(-root * (x / mu + 1))
    lower = log_add_exp(below, mirrored)
    is_lower = lower < -math.log(2)
    gap = minimum(mirrored - above, -(2.0**-53))  # far out, rounding may reverse the two
    return both_tails(is_lower, where(is_lower, lower, above + log1mexp(gap)))


def _wald_draw(mu: Expr, r: Expr) -> Expr:
    """Michael, Schucany and Haas's method, from the larger root, which needs no subtraction."""
    half = 0.5 * mu / r * draws.normal() ** 2
    ratio = 1 + half + sqrt(half * (half + 2))
    return mu * where(draws.uniform() * (1 + ratio) < 1, ratio, 1 / ratio)


def _flexible_inverse(level: Expr, a: Expr, b: Expr) -> Expr:
    larger = abs(level) + sqrt(level**2 + 4 * a * b)
    return where(level < 0, 2 * b / larger, 0.5 * larger / a)


def _extended(total: Expr, tilt: Expr) -> Expr:
    """Marshall and Olkin's tilt of a cumulative hazard; the tilt 1/t undoes the tilt t."""
    return softplus(_log_expm1(total) - log(tilt))


def _extended_slope(total: Expr, tilt: Expr) -> Expr:
    return -log(tilt * exp(-total) - expm1(-total))


_exponentiated("dburrX", "Burr X: cdf (1 - exp(-(r·x)²))^a", "a r", lambda a, r: (r, 2, a))
_exponentiated(
    "dexp.weib",
    "exponentiated Weibull: cdf (1 - exp(-x^a))^t",
    "a t",
    lambda a, t: (1, a, t),
)
_exponentiated(
    "dgen.exp",
    "generalised exponential: cdf (1 - exp(-r·x))^a",
    "a r",
    lambda a, r: (r, 1, a),
)
distribution(
    "dbs",
    "Birnbaum-Saunders: (√(x/b) - √(b/x))/a is standard normal",
    {"a": POSITIVE, "b": POSITIVE},
    support=above_zero,
    log_density=lambda x, a, b: (
        log(x + b) - log(2 * a) - 1.5 * log(x) - 0.5 * log(b)
        - 0.5 * _fatigue(x, a, b) ** 2 - LOG_ROOT_TWO_PI
    ),
    log_tails=lambda x, a, b: normal_tails(_fatigue(x, a, b)),
    quantile=_fatigue_quantile,
)  # fmt: skip
by_hazard(
    "dburrXII",
    "Burr XII: survival (1 + x^b)^-a",
    {"a": POSITIVE, "b": POSITIVE},
    lambda x, a, b: log(a) + _log_power(x, b) - softplus(b * log(x)),
    lambda x, a, b: a * softplus(b * log(x)),
    lambda total, a, b: exp(_log_expm1(total / a) / b),
)
by_hazard(
    "dexp.power",
    "exponential power: survival exp(1 - exp((r·x)^a))",
    {"a": POSITIVE, "r": POSITIVE},
    lambda x, a, r: log(r) + _log_power(r * x, a) + (r * x) ** a,
    lambda x, a, r: expm1((r * x) ** a),
    lambda total, a, r: log1p(total) ** (1 / a) / r,
)
by_hazard(
    "dext.exp",
    "extended exponential: survival a/(exp(r·x) - 1 + a)",
    {"a": POSITIVE, "r": POSITIVE},
    lambda x, a, r: log(r) + _extended_slope(r * x, a),
    lambda x, a, r: _extended(r * x, a),
    lambda total, a, r: _extended(total, 1 / a) / r,
)
by_hazard(
    "dext.weib",
    "extended Weibull: survival r/(exp(x^a) - 1 + r)",
    {"a": POSITIVE, "r": POSITIVE},
    lambda x, a, r: _log_power(x, a) + _extended_slope(x**a, r),
    lambda x, a, r: _extended(x**a, r),
    lambda total, a, r: _extended(total, 1 / r) ** (1 / a),
)
distribution(
    "dflex.weib",
    "flexible Weibull: survival exp(-exp(a·x - b/x))",
    {"a": POSITIVE, "b": POSITIVE},
    support=above_zero,
    log_density=lambda x, a, b: log(a + b * x**-2) + (a * x - b / x) - exp(a * x - b / x),
    log_tails=lambda x, a, b: extreme_tails(a * x - b / x),
    quantile=lambda log_p, log_q, a, b: _flexible_inverse(log_total_hazard(log_p, log_q), a, b),
)
by_hazard(
    "dgp.weib",
    "generalised power Weibull: survival exp(1 - (1 + x^a)^t)",
    {"a": POSITIVE, "t": POSITIVE},
    lambda x, a, t: log(t) + _log_power(x, a) + (t - 1) * softplus(a * log(x)),
    lambda x, a, t: expm1(t * softplus(a * log(x))),
    lambda total, a, t: exp(_log_expm1(log1p(total) / t) / a),
)
by_hazard(
    "dgpz",
    "Gompertz: hazard t·exp(a·x)",
    {"a": POSITIVE, "t": POSITIVE},
    lambda x, a, t: log(t) + a * x,
    lambda x, a, t: t / a * expm1(a * x),
    lambda total, a, t: log1p(total * a / t) / a,
)
distribution(
    "dgumbel",
    "Gumbel (largest value): cdf exp(-exp(-tau·(x - a)))",
    {"a": REAL, "tau": POSITIVE},
    log_density=lambda x, a, tau: log(tau) - tau * (x - a) - exp(-tau * (x - a)),
    log_tails=lambda x, a, tau: extreme_tails(-tau * (x - a))[::-1],
    quantile=lambda log_p, log_q, a, tau: a - log_total_hazard(log_q, log_p) / tau,
    typical=lambda a, tau: a,
)
distribution(
    "dinv.gauss",
    "inverse Gaussian with mean mu and variance mu³/r",
    {"mu": POSITIVE, "r": POSITIVE},
    support=above_zero,
    log_density=lambda x, mu, r: normal_density(x / mu, wrap(1), r / x) - log(x),
    log_tails=_wald_tails,
    draw=_wald_draw,
    typical=lambda mu, r: mu,
)
distribution(
    "dinv.weib",
    "inverse Weibull: cdf exp(-(r/x)^b)",
    {"b": POSITIVE, "r": POSITIVE},
    support=above_zero,
    log_density=lambda x, b, r: log(b) - log(x) + b * log(r / x) - exp(b * log(r / x)),
    log_tails=lambda x, b, r: extreme_tails(b * log(r / x))[::-1],
    quantile=lambda log_p, log_q, b, r: r * exp(-log_total_hazard(log_q, log_p) / b),
)
by_hazard(
    "dlin.fr",
    "linear failure rate: hazard a + b·x",
    {"a": NON_NEGATIVE, "b": NON_NEGATIVE},
    lambda x, a, b: log(a + b * x),
    lambda x, a, b: x * (a + 0.5 * b * x),
    lambda total, a, b: 2 * total / (a + sqrt(a**2 + 2 * b * total)),
    requirements=(Requirement(lambda x, a, b: a + b > 0, "needs {a} or {b} above 0"),),
)
by_hazard(
    "dlogistic.exp",
    "logistic-exponential: survival 1/(1 + (exp(r·x) - 1)^a)",
    {"a": POSITIVE, "r": POSITIVE},
    lambda x, a, r: (
        log(a * r) + r * x + times(a - 1, _log_expm1(r * x)) - softplus(a * _log_expm1(r * x))
    ),
    lambda x, a, r: softplus(a * _log_expm1(r * x)),
    lambda total, a, r: softplus(_log_expm1(total) / a) / r,
)
by_hazard(
    "dlog.logis",
    "log-logistic: survival 1/(1 + (x/t)^b)",
    {"b": POSITIVE, "t": POSITIVE},
    lambda x, b, t: _log_power(x / t, b) - log(t) - softplus(b * log(x / t)),
    lambda x, b, t: softplus(b * log(x / t)),
    lambda total, b, t: t * exp(_log_expm1(total) / b),
)
distribution(
    "dlog.weib",
    "log-Weibull (smallest value): survival exp(-exp((x - mu)/sigma))",
    {"mu": REAL, "sigma": POSITIVE},
    log_density=lambda x, mu, sigma: (x - mu) / sigma - exp((x - mu) / sigma) - log(sigma),
    log_tails=lambda x, mu, sigma: extreme_tails((x - mu) / sigma),
    quantile=lambda log_p, log_q, mu, sigma: mu + sigma * log_total_hazard(log_p, log_q),
    typical=lambda mu, sigma: mu,
)
by_hazard(
    "dweib.modified",
    "modified Weibull: survival exp(-a·x^b·exp(r·x))",
    {"a": POSITIVE, "b": POSITIVE, "r": NON_NEGATIVE},
    lambda x, a, b, r: log(a) + log(b + r * x) + times(b - 1, log(x)) + r * x,
    lambda x, a, b, r: a * x**b * exp(r * x),
)
rescaled(
    WEIBULL,
    "dweib3",
    "Weibull that starts at x0: survival exp(-rate·(x - x0)^shape)",
    {"shape": POSITIVE, "rate": POSITIVE, "x0": REAL},
    lambda shape, rate, x0: (x0, 1, shape, rate),
)
