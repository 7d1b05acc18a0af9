"""What warm-up decides: which modes to leave, and which strategy to keep."""

import pickle

import numpy as np

import pybugs


def test_warm_up_finds_that_a_spline_needs_joint_centring():
    text = """for (i in 1:100) { y[i] ~ dpois(exp(a + b * x[i] + inprod(u[], Z[i, ]))) }
    for (k in 1:15) { u[k] ~ dnorm(0, pow(sd, -2)) }
    a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); sd ~ dunif(0, 20)"""
    x = np.linspace(0, 1, 100)
    y = np.random.default_rng(1).poisson(np.exp(3 + 0.3 * np.sin(4 * x)))
    data = {"x": x, "y": y, "Z": np.maximum(x[:, None] - np.arange(1, 16) / 16, 0)}
    fit = pybugs.run(text, data, draws=1000, seed=1, quiet=True)
    assert fit.converged and "joint centring" in fit.record.layout.strategy
    unbroken = pybugs.run(text, data, draws=1100, seed=1, quiet=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).extend(100)["sd"], unbroken["sd"])


def test_chains_leave_the_plateaus_of_a_growth_curve():
    """Most starts lead to plateaus."""
    text = """for (i in 1:5) { theta[i, 1:3] ~ dmnorm(mu[], P[,])
      for (j in 1:7) { y[i, j] ~ dnorm(exp(theta[i, 1]) / (1 + (exp(theta[i, 2]) - 1) *
        exp(-exp(theta[i, 3]) * x[j])), tau) } }
    mu[1:3] ~ dmnorm(rep(0, 3), 1.0E-5 * R[,])
    P[1:3, 1:3] ~ dwish(R[,], 3); tau ~ dgamma(0.001, 0.001)"""
    x, random = np.linspace(100, 1600, 7), np.random.default_rng(1)
    y = random.normal(random.normal(200, 30, (5, 1)) / (1 + 8 * np.exp(-0.003 * x)), 8)
    fit = pybugs.run(text, {"x": x, "y": y, "R": 0.1 * np.eye(3)}, draws=200, seed=7, quiet=True)
    assert (abs(fit["mu[3]"].mean(axis=1) - np.log(0.003)) < 0.5).all()
