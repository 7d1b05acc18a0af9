"""Leaves are known by the form of their density. Each prior is checked against quadrature."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats
from test_exact import assert_mean, line

import pybugs
from pybugs.custom import POSITIVE, distribution, lgamma, log, log1p, log_beta
from pybugs.plan.registry import SAMPLERS

COUNTS = np.array([0, 3, 1, 6, 0, 2])
_POINTS, _WEIGHTS = special.roots_legendre(24)
H, H_WEIGHTS = 2 + _POINTS, _WEIGHTS / 2  # h ~ dunif(1, 3)


@pytest.fixture(autouse=True)
def own_distributions(forget_definitions):
    @distribution("dmygamma", domains={"a": POSITIVE, "b": POSITIVE}, support=(0, np.inf))
    def gamma(x, a, b):
        return a * log(b) + (a - 1) * log(x) - b * x - lgamma(a)

    @distribution("dmybeta", domains={"a": POSITIVE, "b": POSITIVE}, support=(0, 1))
    def beta(x, a, b):
        return (a - 1) * log(x) + (b - 1) * log1p(-x) - log_beta(a, b)


@dataclass
class Leaves:
    """x[i] has this prior, whose log density is a function of x and h, and y[i] is its child."""

    prior: str
    log_density: object
    binomial: bool = False
    integrated: bool = True
    low: float = 0
    high: object = None  # a function of h

    @property
    def text(self):
        child = "dbin(x[i], 6)" if self.binomial else "dpois(h * x[i])"
        return f"""for (i in 1:6) {{ x[i] ~ {self.prior}; y[i] ~ {child} }}
        h ~ dunif(1, 3); w ~ dnorm(h, 1)"""

    def exact(self):
        """The log marginal likelihood and the means of h and x[4]."""
        inner = np.array([[self._integrals(h, y) for y in COUNTS] for h in H])
        joint = H_WEIGHTS * stats.norm.pdf(2, H) * inner[:, :, 0].prod(axis=1)
        weights = joint / joint.sum()
        return np.log(joint.sum()), weights @ H, weights @ (inner[:, 3, 1] / inner[:, 3, 0])

    def _integrals(self, h, y):
        """Tanh-sinh quadrature, which copes with the poles of small shapes."""
        t = np.arange(-6.5, 3, 0.02)
        high = self.high(h) if self.high else 1 if self.binomial else 60
        s = np.pi * np.sinh(t[np.pi * np.sinh(t) > -700])
        x = self.low + (high - self.low) * special.expit(s)
        width = 0.02 * (high - self.low) * np.hypot(np.pi, s) * special.expit(s) * special.expit(-s)
        child = stats.binom.logpmf(y, 6, x) if self.binomial else stats.poisson.logpmf(y, h * x)
        mass = width * np.exp(child + self.log_density(x, h))
        return mass.sum(), mass @ x


def gamma(x, shape, rate):
    return stats.gamma.logpdf(x, shape, scale=1 / rate)


def beta(x, a, b):
    return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)


PRIORS = [
    Leaves("dgen.gamma(h, 2, 1)", lambda x, h: gamma(x, h, 2)),
    Leaves("dgen.gamma(2, h, 1)", lambda x, h: gamma(x, 2, h)),
    Leaves("dweib(1, h)", lambda x, h: gamma(x, 1, h)),
    Leaves("dmygamma(h, 2)", lambda x, h: gamma(x, h, 2)),
    Leaves("dmygamma(h / 20, 0.1)", lambda x, h: gamma(x, h / 20, 0.1)),
    Leaves("dflat() T(0,)", lambda x, h: 0),
    Leaves("dgamma(h, 2) T(0,)", lambda x, h: gamma(x, h, 2)),
    Leaves("dunif(0, 1)", lambda x, h: 0, binomial=True),
    Leaves("dmybeta(h, 2)", lambda x, h: beta(x, h, 2), binomial=True),
    Leaves("dmybeta(h / 20, 1)", lambda x, h: beta(x, h / 20, 1), binomial=True),
    # Their children keep these below 1, which cuts off some of the prior's mass.
    Leaves("dunif(0, 5)", lambda x, h: -np.log(5), binomial=True),
    Leaves("dunif(-1, 1)", lambda x, h: -np.log(2), binomial=True),
    Leaves("dunif(0, h)", lambda x, h: -np.log(h), binomial=True),
    Leaves("dflat()", lambda x, h: 0, binomial=True),
    # Near misses.
    Leaves(
        "dgen.gamma(h, 2, 2)", lambda x, h: gamma(4 * x * x, h, 1) + np.log(8 * x), integrated=False
    ),
    Leaves("dweib(2, h)", lambda x, h: np.log(2 * h * x) - h * x * x, integrated=False),
    Leaves("dgamma(h, 2)", lambda x, h: gamma(x, h, 2), binomial=True, integrated=False),
    Leaves("dbeta(h, 2)", lambda x, h: beta(x, h, 2), integrated=False, high=lambda h: 1),
    Leaves("dunif(0, 5)", lambda x, h: -np.log(5), integrated=False, high=lambda h: 5),
    Leaves("dunif(0, h)", lambda x, h: -np.log(h), integrated=False, high=lambda h: h),
    Leaves(
        "dunif(0, h / 3)",
        lambda x, h: -np.log(h / 3),
        binomial=True,
        integrated=False,
        high=lambda h: h / 3,
    ),
    Leaves("dunif(0.1, 1)", lambda x, h: -np.log(0.9), binomial=True, integrated=False, low=0.1),
    Leaves("dexp(h) T(0.2,)", lambda x, h: gamma(x - 0.2, 1, h), integrated=False, low=0.2),
    Leaves(
        "dexp(2) T(, h)",
        lambda x, h: gamma(x, 1, 2) - np.log1p(-np.exp(-2 * h)),
        integrated=False,
        high=lambda h: h,
    ),
    Leaves(
        "dbeta(h, 1) T(, 0.8)",
        lambda x, h: beta(x, h, 1) - h * np.log(0.8),
        binomial=True,
        integrated=False,
        high=lambda h: 0.8,
    ),
]


def has_leaves(model):
    fired = model.plan.sweep(SAMPLERS["auto"].strategy).fired[0]
    return bool({"gamma leaves", "beta leaves"} & fired)


@pytest.mark.parametrize("case", PRIORS, ids=lambda c: c.prior + " of a binomial" * c.binomial)
def test_the_posterior_and_the_marginal_likelihood_are_exact(case):
    model = pybugs.Model(case.text, {"y": COUNTS, "w": 2})
    assert has_leaves(model) == case.integrated
    fit = model.sample(2000, chains=2, warmup=300, seed=1, quiet=True, criteria=True)
    log_ml, h, x = case.exact()
    assert_mean(fit["h"], h, "h")
    assert_mean(fit["x[4]"], x, "x[4]")
    found = fit.criteria(refit=False, marginal=False)
    if case.prior.startswith("dflat"):
        assert found["log_ml"] is None and "improper" in found.reasons["log_ml"]
    else:
        assert found["log_ml"] == pytest.approx(log_ml, abs=4 * found.errors["log_ml"] + 1e-6)


@pytest.mark.parametrize("prior", ["dgen.gamma(a, a, 1)", "dmygamma(a, a)", "dmybeta(a, a)"])
def test_shapes_too_small_to_add_to_one_keep_their_digits(prior):
    child = "dbin(x[i], 6)" if "beta" in prior else "dpois(x[i])"
    text = f"for (i in 1:6) {{ x[i] ~ {prior}; y[i] ~ {child} }}; h ~ dunif(-60, 0); a <- exp(h)"
    fit = pybugs.run(text, {"y": [0] * 6}, draws=2000, seed=1, quiet=True, criteria=True)
    a = np.exp(h := line(-60, 0, 6000))
    zero = (
        special.betaln(a, a + 6) - special.betaln(a, a) if "beta" in prior else -a * np.log1p(1 / a)
    )
    likelihood, found = np.exp(6 * zero), fit.criteria(refit=False, marginal=False)
    assert has_leaves(fit.model)
    assert_mean(fit["h"], h @ likelihood / likelihood.sum(), "h")
    assert abs(found["log_ml"] - np.log(likelihood.mean())) < 4 * found.errors["log_ml"]
