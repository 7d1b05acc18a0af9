"""Below a cut, each draw is from the conditional given the draw above it."""

import numpy as np
import pytest
from scipy import special

import pybugs
from pybugs.results.diagnostics import FIGURES, figures

ERRORS = 4.5
# In each, d has mean 0 and variance 1 whatever was drawn above.
STANDARD = {
    "a count that moves far": """l ~ dunif(100, 10000); n ~ dpois(cut(l)); y ~ dnorm(n, 1.0E-12)
        d <- (n - l) / sqrt(l)""",
    "a narrow support": """a ~ dnorm(0, 1); b ~ dunif(cut(a) - 0.1, cut(a) + 0.1)
        y ~ dnorm(b, 1.0E-8); d <- (b - a) * sqrt(300)""",
    "a moving size": """m ~ dpois(30); n ~ dbin(0.5, cut(m) + 1); y ~ dnorm(n, 1.0E-12)
        d <- (2 * n - m - 1) / sqrt(m + 1)""",
    "a support that the data set": """a ~ dnorm(0, 1.0E-4); b ~ dnorm(0, 1.0E-12)
        y ~ dunif(b - cut(a) - 0.1, b - cut(a) + 0.1); d <- (b - a) * sqrt(300)""",
    "heavy tails above": """a ~ dt(0, 1.0E-4, 1); b ~ dflat(); y ~ dlogis(b - cut(a), 1)
        d <- (b - a) / 1.8138""",
    "a scale of any size": """a ~ dlnorm(0, 0.1); b ~ dflat(); y ~ dlogis(b, cut(a))
        d <- b * a / 1.8138""",
    "an exact draw": """a ~ dt(0, 1.0E-4, 1); b ~ dnorm(cut(a), 0.5); y ~ dnorm(b, 0.5)
        d <- b - a / 2""",
    "an exact label": """a ~ dunif(0.1, 0.9); k ~ dbern(cut(a)); y ~ dnorm(k, 1.0E-12)
        d <- (k - a) / sqrt(a * (1 - a))""",
    "a ridge": """a ~ dnorm(0, 1.0E-4); b ~ dflat(); c ~ dflat(); y ~ dlogis(b - c, 5)
        z ~ dlogis(b + c - cut(a), 1); d <- (b + c - a) / 1.8138""",
    "three stages": """a ~ dnorm(0, 0.01); b ~ dunif(cut(a), cut(a) + 1); y ~ dnorm(b, 1.0E-8)
        c ~ dunif(cut(b), cut(b) + 0.01); z ~ dnorm(c, 1.0E-8)
        d <- (c - b - 0.005) * sqrt(120000)""",
    "a chain of nodes": """a ~ dnorm(0, 0.01); b[1] ~ dunif(cut(a), cut(a) + 1)
        for (i in 2:6) { b[i] ~ dunif(b[i - 1], b[i - 1] + 1) }; y ~ dnorm(b[6], 1.0E-10)
        d <- (b[6] - a - 3) * sqrt(2)""",
    "a moving total": """m ~ dpois(200); u ~ dpois(5); v ~ dpois(5); y ~ dbern(u + v != cut(m))
        d <- (u - v) / sqrt(m)""",
}
BOTH = pytest.mark.parametrize("sampler", ["auto", "gibbs"])


def assert_mean(draws, expected):
    found = dict(zip(FIGURES, figures(draws[None] * 1.0)[0]))
    assert abs(found["mean"] - expected) < ERRORS * found["mcse"], found


def fitted(text, data, sampler="auto", **options):
    text = f"{text}; unused <- y + z"
    return pybugs.run(text, {"y": 0, "z": 0} | data, sampler=sampler, seed=1, quiet=True, **options)


@BOTH
@pytest.mark.parametrize("name", STANDARD)
def test_draws_follow_the_values_above(name, sampler):
    fit = fitted(STANDARD[name], {}, sampler, monitor="d")
    assert fit.converged, fit.warnings
    assert_mean(fit["d"], 0)
    assert_mean(fit["d"] ** 2, 1)
    assert abs(fit["d"]).max() < 9


def test_no_draw_is_impossible():
    text = "l ~ dgamma(10, 1); m ~ dpois(l); n ~ dbin(0.5, cut(m)); y ~ dpois(n + 20)"
    fit = fitted(text, {"y": 25})
    assert fit.converged
    assert (fit["n"] <= fit["m"]).all()


@BOTH
def test_the_values_above_weigh_the_modes_below(sampler):
    text = """a ~ dnorm(0, 4); for (i in 1:3) { b[i] ~ dnorm(cut(a), 0.25)
        w[i] ~ dnorm(abs(b[i] - 1), 400) }"""
    fit = fitted(text, {"w": [3, 3, 3]}, sampler)
    surprise = (fit["b"][..., 1] > 1) - special.expit(1.5 * (fit["a"] - 1))
    assert fit.converged, fit.warnings
    assert_mean(surprise, 0)
    assert_mean(surprise * fit["a"], 0)


@pytest.mark.parametrize("bound", ["", "I(, 40)"], ids=["by a chain", "summed out"])
def test_a_draw_above_that_makes_the_data_impossible_is_reported(bound, tmp_path):
    text = f"m ~ dpois(6); n ~ dbin(0.5, cut(m)) {bound}; y ~ dbin(0.5, n)"
    fit = fitted(text, {"y": 3}, draws=500)
    fit.save(tmp_path / "fit.nc")
    for one in (fit, pybugs.load(tmp_path / "fit.nc")):
        assert not one.converged
        assert any("below a cut, n could not" in warning for warning in one.warnings)
    assert_mean(np.asarray(fit["m"]), 6)


def test_an_inner_chain_that_cannot_forget_is_reported():
    text = "a ~ dnorm(0, 1); b ~ dflat(); c ~ dflat(); y ~ dlogis(b - c - cut(a), 1)"
    fit = fitted(text, {}, "gibbs", draws=20, warmup=20, monitor="a")
    assert any("below a cut, b, c could not" in warning for warning in fit.warnings)


def test_a_precision_matrix_below_a_cut_is_drawn_from_its_wishart():
    text = """a ~ dnorm(0, 1); P[1:2, 1:2] ~ dwish(R[, ], 3); v[1:2] ~ dmnorm(c(cut(a), 0), P[, ])
    d <- P[1, 1] * (1 + a * a)"""
    fit = fitted(text, {"R": np.eye(2), "v": [0, 0]})
    assert "conjugate Wishart" in str(fit.model.check())
    assert_mean(fit["d"], 4)
