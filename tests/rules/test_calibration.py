"""Simulation-based calibration (Talts et al. 2018): given data simulated from the model, the true
value is as likely to take any rank among the posterior draws as any other.
"""

import numpy as np
import pytest
from scipy import stats

import pybugs
from pybugs.rules.centring import effects
from pybugs.rules.gibbs import conjugate

SETS = 40
LEVEL = 1e-4

# A text, and the nodes to rank. Only y is observed.
MODELS = {
    "normal block, conjugate normal and gamma": (
        """for (i in 1:6) { u[i] ~ dnorm(mu, tau); for (j in 1:2) { y[i, j] ~ dnorm(u[i], 2) } }
        mu ~ dnorm(0, 1); tau ~ dgamma(3, 3)""",
        ["mu", "tau", "u[1]"],
    ),
    "centring, NUTS and slices": (
        """for (i in 1:45) { u[i] ~ dnorm(mu, pow(sd, -2)); y[i] ~ dbin(ilogit(u[i]), 3) }
        mu ~ dnorm(0, 1); sd ~ dunif(0, 2)""",
        ["mu", "sd", "u[1]"],
    ),
    "leaves and censoring": (
        """for (i in 1:8) { r[i] ~ dgamma(a, 2); t[i] ~ dexp(a); y[i, 1] ~ dpois(3 * r[i])
          y[i, 2] ~ dinterval(t[i], c(0.3, 1)) }; a ~ dunif(1, 4)""",
        ["a", "r[1]", "t[1]"],
    ),
    "hidden chain, enumeration and Dirichlet": (
        """z[1] ~ dcat(c(1, 1)); for (t in 2:12) { z[t] ~ dcat(P[z[t - 1], ]) }
        for (t in 1:12) { y[t] ~ dnorm(gap * z[t], 1) }
        for (k in 1:2) { P[k, 1:2] ~ ddirch(c(2, 2)) }; gap ~ dnorm(2, 9); n <- sum(z[])""",
        ["P[1,1]", "gap", "n"],
    ),
    "binomial sizes and conjugate beta": (
        """for (i in 1:5) { n[i] ~ dpois(rate); for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }
        rate ~ dgamma(8, 2); p ~ dbeta(4, 3)""",
        ["rate", "p", "n[1]"],
    ),
    "Wishart, sorting and a recursion": (
        """P[1:2, 1:2] ~ dwish(R[, ], 5); for (k in 1:2) { raw[k] ~ dnorm(0, 1) }
        m[1:2] <- sort(raw[])
        x[1] ~ dnorm(0, 4); for (t in 1:7) { r[t] ~ dnorm(0, 9); x[t + 1] <- x[t] + r[t] }
        for (t in 1:8) { y[t, 1:2] ~ dmnorm(m[] + x[t], P[, ]) }
        for (i in 1:2) { for (j in 1:2) { R[i, j] <- 2 * equals(i, j) } }""",
        ["P[1,2]", "raw[1]", "x[8]"],
    ),
}


def smallest_p_value(text, nodes, sampler):
    rng, ranks = np.random.default_rng(1), []
    truth = pybugs.run(text, draws=SETS, chains=1, seed=1, quiet=True)
    for k in range(SETS):
        settings = {"chains": 1, "warmup": 150, "thin": 4, "seed": k, "monitor": nodes}
        fit = pybugs.run(
            text, {"y": truth["y"][0, k]}, draws=99, sampler=sampler, quiet=True, **settings
        )
        gaps = np.array([fit[node][0] - truth[node][0, k] for node in nodes])
        ranks.append(((gaps < 0).sum(1) + rng.random(len(nodes)) * (1 + (gaps == 0).sum(1))) / 100)
    scores = stats.norm.ppf(ranks)
    shifted = 2 * stats.norm.sf(np.abs(scores.sum(axis=0)) / SETS**0.5)
    spread = stats.chi2(SETS).cdf(np.square(scores).sum(axis=0))
    return min(shifted.min(), 2 * np.minimum(spread, 1 - spread).min())


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
@pytest.mark.parametrize("name", MODELS)
def test_ranks_are_uniform(name, sampler):
    assert smallest_p_value(*MODELS[name], sampler) > LEVEL


def test_ranks_are_uniform_under_joint_centring(jointly):
    text = """x[1] ~ dnorm(0, 1); x[2] ~ dnorm(0, 1); b ~ dnorm(0, 4); sd ~ dunif(0, 0.3)
    for (t in 3:8) { x[t] ~ dnorm(2 * x[t - 1] - x[t - 2], pow(sd, -2)) }
    for (t in 1:8) { y[t] ~ dbin(ilogit(x[t] + b * cos(t)), 5) }"""
    assert smallest_p_value(text, ["sd", "b", "x[1]", "x[8]"], "auto") > LEVEL


def test_a_lost_jacobian_is_caught(monkeypatch):
    standardise = effects.Effects.standardise

    def without_jacobian(self, *rest):
        value = standardise(self, *rest)
        self.coordinates.jacobians.pop()
        return value

    monkeypatch.setattr(effects.Effects, "standardise", without_jacobian)
    assert smallest_p_value(*MODELS["centring, NUTS and slices"], "auto") < LEVEL


def test_false_conjugacy_is_caught(monkeypatch):
    monkeypatch.setitem(conjugate._DRAWS, "normal", conjugate.betas)
    assert smallest_p_value(*MODELS["normal block, conjugate normal and gamma"], "gibbs") < LEVEL
