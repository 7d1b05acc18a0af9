import numpy as np
import pytest

import pybugs
from pybugs import sampling

RIDGE = "model { a ~ dnorm(0, 1)  b ~ dnorm(a, tight)  y ~ dnorm(b, 1) }"


def said(fit, words):
    return any(words in warning for warning in fit.warnings)


def test_draws_double_until_the_targets_are_met():
    model = pybugs.Model(RIDGE, {"y": 0, "tight": 40})
    fit = model.sample(seed=1, sampler="gibbs")
    assert fit.converged and fit.length in (4000, 8000, 16000, 32000)
    for row in fit.summary().values():
        assert row["rhat"] < 1.01 and min(row["ess_bulk"], row["ess_tail"]) >= 400
    shorter = model.sample(fit.length // 2, seed=1, sampler="gibbs")
    assert not shorter.converged and said(shorter, "not converged")
    np.testing.assert_array_equal(shorter["a"], fit["a"][:, : shorter.length])


@pytest.mark.parametrize("cap", [("MOST_DRAWS", 4000), ("MOST_WORK", 1), ("MOST_BYTES", 1)])
def test_a_run_that_cannot_converge_stops_at_a_cap_and_says_so(cap, monkeypatch, caplog):
    monkeypatch.setattr(sampling, *cap)
    fit = pybugs.run(RIDGE, {"y": 0, "tight": 1e8}, seed=1, sampler="gibbs")
    assert not fit.converged and fit.length == max(cap[1], 1000)
    assert "not converged" in caplog.text and "its cap" in caplog.text
    assert "NOT CONVERGED" in str(fit)


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
@pytest.mark.parametrize(
    "text",
    [
        "a ~ dflat()  b ~ dflat()  y ~ dnorm(a + b, 1)",
        "a ~ dflat()  y ~ dbern(ilogit(a))",
        "s ~ dflat()  t <- exp(-2 * s)  u ~ dnorm(0, t)  y ~ dnorm(u, 1)",
        "s ~ dflat()  u ~ dnorm(0, exp(-2 * s))  y ~ dnorm(u, 1)",
    ],
)
def test_an_improper_posterior_is_never_converged(text, sampler, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_DRAWS", 16000)
    fit = pybugs.run(f"model {{ {text} }}", {"y": 1}, seed=1, sampler=sampler)
    assert not fit.converged and said(fit, "improper")


@pytest.mark.parametrize("monitor", [None, "free"])
def test_a_stuck_unknown_is_never_converged(monitor):
    text = "model { x ~ dnorm(0, 1)  y ~ dbern(step(-abs(x - 0.5)))  free ~ dnorm(x, 1) }"
    fit = pybugs.run(text, {"y": 1}, inits={"x": 0.5}, monitor=monitor, seed=1)
    assert not fit.converged and said(fit, "stuck: x never moved") and fit.length == 1000


def test_a_discrete_unknown_that_all_chains_agree_on_is_exempt():
    text = "model { z ~ dbern(0.5)  y ~ dnorm(100 * z, 1)  m ~ dnorm(0, 1) }"
    fit = pybugs.run(text, {"y": 100}, seed=1)
    assert fit.converged and said(fit, "z kept one value")


def test_draws_that_are_not_numbers_are_never_converged():
    fit = pybugs.run("model { x ~ dnorm(3, 1)  root <- sqrt(x) }", seed=1)
    assert not fit.converged and said(fit, "root are not numbers") and fit.length == 1000


def test_a_vague_proper_prior_is_not_taken_for_an_improper_posterior():
    fit = pybugs.run("model { tau ~ dgamma(0.001, 0.001)  v <- 1 / tau }", seed=1)
    assert fit.converged


def test_too_few_draws_are_not_converged(line):
    assert said(line.sample(2, seed=1), "too few")
