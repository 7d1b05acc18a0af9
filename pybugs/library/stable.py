"""The stable distribution in Buckle's (1995) form.

The standard variable has the characteristic function exp(-|t|^alpha · exp(-i·eta·sign t)), where
eta = beta · min(alpha, 2 - alpha) · π/2. Power series give most values; Zolotarev's integral,
ten times slower, gives the rest.
"""

import math

from pybugs.algebra import draws
from pybugs.algebra.elementary import cos, log, sin
from pybugs.algebra.expr import Expr
from pybugs.algebra.logic import minimum, where
from pybugs.library.distribution import POSITIVE, REAL, Domain, both_tails, distribution
from pybugs.library.incomplete import from_routine
from pybugs.native import routine, scipy_special

_log_gamma = scipy_special("gammaln", 1)
_MOST_TERMS = 250
_LARGEST_CANCELLATION = 1e5
_NEARLY_CAUCHY = 1e-6


@routine
def stable_series(power: float, log_z: float, angle: float, tail: float) -> float:
    """Σ -(-z)^k · Γ(1 + k·power - tail)/k! · sin(k·angle)/π, or NaN if that is not accurate."""
    total, largest, previous, log_term = 0.0, 0.0, math.inf, 0.0
    sine, before, twice_cosine = math.sin(angle), 0.0, -2 * math.cos(angle)
    for k in range(1, _MOST_TERMS):
        log_term += log_z - math.log(k)
        size = math.exp(_log_gamma(1 + k * power - tail, 0) + log_term)
        total, largest = total + size * sine, max(largest, size)
        if size < 1e-10 * total and size < previous:
            return total / math.pi if largest < _LARGEST_CANCELLATION * total else math.nan
        if (power > 1 and size > previous) or size > 1e6:
            break
        sine, before, previous = twice_cosine * sine - before, sine, size
    return math.nan


@routine
def stable_exponent(alpha: float, span: float, log_z: float, s: float) -> float:
    """The logarithm of Zolotarev's exponent at the angle span × ilogit(s)."""
    angle, rest = span / (1 + math.exp(-s)), span / (1 + math.exp(s))
    # Each sine is taken from the nearer of its zeros, since the tails come from there.
    slack = max(math.pi - alpha * span, 0.0)
    first = math.sin(min(alpha * angle, slack + alpha * rest))
    second = math.sin(min(rest, math.pi - span + angle))
    inner = slack + (alpha - 1) * rest if alpha > 1 else math.pi - span + (1 - alpha) * angle
    third = math.sin(min(inner, alpha * angle + rest))
    return alpha / (alpha - 1) * (log_z + math.log(second / first)) + math.log(third / second)


@routine
def stable_integral(alpha: float, span: float, log_z: float, tail: float) -> float:
    """The logarithm of z times the density, or of the upper tail."""
    direction = 1.0 if alpha < 1 else -1.0  # in which the exponent grows
    floor = stable_exponent(alpha, span, log_z, -direction * 150)
    target, centre, jump = max(floor, 0.0) + math.log1p(math.exp(-abs(floor))), 0.0, 75.0
    total, width = 0.0, min(abs(alpha - 1) / alpha, 0.5)
    # Where one tail is all but absent, the integrand has a second, narrow feature.
    step = 0.02 if math.pi - max(alpha, 1.0) * span < 0.02 else 0.07
    while jump > 0.05 * width:
        above = stable_exponent(alpha, span, log_z, centre) > target
        centre, jump = centre + (-direction if above else direction) * jump, 0.5 * jump
    least = 0.0 if tail and alpha < 1 else math.exp(floor)
    reach = int(math.asinh((40 + abs(centre)) / width) / step)
    for side in (-1, 1):  # the trapezoidal rule, outwards from the peak
        for k in range(side > 0, reach):
            stretch = math.exp(side * k * step)
            s = centre + 0.5 * width * (stretch - 1 / stretch)
            size = max(math.exp(min(stable_exponent(alpha, span, log_z, s), 700.0)), least)
            if not tail:
                value = size * math.exp(least - size) * alpha / abs(alpha - 1)
            else:
                value = math.exp(least - size) if alpha > 1 else -math.expm1(-size)
            part = value * (stretch + 1 / stretch) / (4 + 4 * math.cosh(s))
            total += part
            if part < 1e-13 * total and (size > least + 30 or side * s > 0):
                break
    return math.log(total * width * step * span / math.pi) - least


@routine
def stable_log(alpha: float, eta: float, z: float, tail: float) -> float:
    """For z ≥ 0, the log density, or with `tail`, log P(Z > z)."""
    if not (0 < alpha <= 2 and z >= 0):
        return math.nan
    if abs(alpha - 1) < _NEARLY_CAUCHY:
        scale, gap = math.cos(eta), z - math.sin(eta)
        return math.log((math.atan2(scale, gap) if tail else scale / (scale**2 + gap**2)) / math.pi)
    span, log_z = min(0.5 * math.pi + eta / alpha, math.pi), math.log(max(z, 1e-150))
    if span < 1e-15 or z == math.inf:
        return -math.inf
    found = stable_series(alpha, -alpha * log_z, alpha * span, tail) if z > 1 else math.nan
    if not found > 0:
        found = stable_series(1 / alpha, log_z, span, tail) / (alpha if tail else 1.0)
        if tail:
            found = span / math.pi - found if span / math.pi - found > 1e-3 else math.nan
    if not found > 0 and alpha < 1 and z <= 1:
        found = stable_series(alpha, -alpha * log_z, alpha * span, tail)
    result = math.log(found) if found > 0 else stable_integral(alpha, span, log_z, tail)
    return result if tail else result - log_z


_stable_log = from_routine(stable_log)


def _skew(alpha: Expr, beta: Expr) -> Expr:
    return 0.5 * math.pi * beta * minimum(alpha, 2 - alpha)


def _outwards(tail: int, x: Expr, alpha: Expr, beta: Expr, location: Expr, scale: Expr) -> Expr:
    eta = where(x < location, -1, 1) * _skew(alpha, beta)
    return _stable_log(alpha, eta, abs(x - location) / scale, tail)


def _draw(alpha: Expr, beta: Expr, location: Expr, scale: Expr) -> Expr:
    angle = math.pi * (draws.uniform() - 0.5)
    turned = alpha * angle + _skew(alpha, beta)
    size = draws.exponential() * cos(angle) / cos(turned - angle)
    return location + scale * sin(turned) / cos(angle) * size ** (1 - 1 / alpha)


distribution(
    "dstable",
    "stable in Buckle's form: x = location + scale·z, and z has the characteristic function "
    "exp(-|t|^alpha·exp(-i·sign(t)·beta·min(alpha, 2 - alpha)·π/2))",
    {
        "alpha": Domain(lambda x: (x > 0) & (x <= 2), "above 0 and at most 2"),
        "beta": Domain(lambda x: (x >= -1) & (x <= 1), "between -1 and 1"),
        "location": REAL,
        "scale": POSITIVE,
    },
    log_density=lambda x, *own: _outwards(0, x, *own) - log(own[3]),
    log_tails=lambda x, *own: both_tails(x < own[2], _outwards(1, x, *own)),
    draw=_draw,
    typical=lambda alpha, beta, location, scale: location + beta * scale,
)
