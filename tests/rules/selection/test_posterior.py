"""Draws against the enumeration of every model, with the coefficients integrated out by scipy."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

import pybugs
from pybugs.results.diagnostics import FIGURES, figures

N, P = 24, 4
_random = np.random.default_rng(3)
X = _random.normal(size=(N, P))
X[:, 1] = X[:, 0] + 0.2 * X[:, 1]
X[:, 3] = (X[:, 0] - X[:, 2]) / 1.4 + 0.2 * X[:, 3]
SIGNAL = 0.3 + 0.7 * X[:, 0] - 0.4 * X[:, 2]
Y = SIGNAL + _random.normal(size=N)
GROUP = np.arange(N) % 3
SLAB = 0.5 * np.eye(P) + 0.5
GRID = np.exp(np.linspace(-6, 4, 41))  # of a precision with a gamma(2, 1) prior


def sample(text, sampler="auto", **data):
    known = {"n": N, "p": P, "x": X, "y": Y, "group": GROUP + 1, "slab": SLAB} | data
    used = {name: value for name, value in known.items() if name in text}
    model = pybugs.Model(f"model {{ {text} }}", used)
    assert any("selection" in update["sampler"] for update in model.check(sampler).updates)
    return model.sample(4000, warmup=400, chains=2, seed=1, sampler=sampler)


def assert_means(draws, expected):
    """Within 4.5 Monte Carlo errors; `draws` is chain × draw × node."""
    table = dict(zip(FIGURES, figures(np.ascontiguousarray(np.moveaxis(draws, 2, 0))).T))
    assert table["ess_bulk"].min() > 300
    np.testing.assert_array_less(np.abs(table["mean"] - expected), 4.5 * table["mcse"])


def assert_posterior(fit, cases):
    """Each case is a log weight, then the indicators and the coefficients' means, end to end."""
    logs, means = zip(*cases)
    draws = np.concatenate([fit["g"], fit["b"]], axis=2)
    assert_means(draws, special.softmax(logs) @ np.array(means))


def models(count=P):
    return map(np.array, itertools.product((0, 1), repeat=count))


def linear(
    g, gates=None, covariance=None, mean=0.0, noise=1.0, log_prior=0.0, effects=0.0, intercept=4
):
    """The case of y ~ N(a + X (gates × b), noise), where `intercept` is a's variance."""
    design, mean = X * (g if gates is None else gates), np.broadcast_to(mean, P)
    covariance = np.eye(P) if covariance is None else covariance
    total = design @ covariance @ design.T + intercept + np.eye(N) * noise
    total += effects * (GROUP[:, None] == GROUP)
    fitted = mean + covariance @ design.T @ np.linalg.solve(total, Y - design @ mean)
    return stats.multivariate_normal(design @ mean, total).logpdf(Y) + log_prior, [*g, *fitted]


def on_grid(**given):
    """Cases over a precision too; each keyword is a function of the model and that precision."""
    return [
        linear(g, log_prior=2 * np.log(t) - t, **{name: f(g, t) for name, f in given.items()})
        for g in models()
        for t in GRID
    ]


def regression(
    effect="g[j] * b[j]", g="dbern(0.5)", b="b[j] ~ dnorm(0, 1)", y="dnorm(m[i], 1)", rest=""
):
    return f"""
        for (i in 1:n) {{ m[i] <- a + inprod(x[i,], t[]); y[i] ~ {y} }}
        for (j in 1:p) {{ t[j] <- {effect}; {g and "g[j] ~ " + g}; {b} }}
        a ~ dnorm(0, 0.25); tau ~ dgamma(2, 1)
        {rest}"""


SSVS = "b[j] ~ dnorm(0, g[j] + (1 - g[j]) * 400)"
HEREDITY = "g[1] ~ dbern(0.5); for (j in 2:p) { g[j] ~ dbern(0.6 * g[j - 1]) }"
NORMAL_CASES = {
    "unknown noise": (regression(y="dnorm(m[i], tau)"), lambda: on_grid(noise=lambda g, t: 1 / t)),
    "unknown weights": (
        regression(y="dnorm(m[i], ifelse(group[i] == 1, tau, 1))"),
        lambda: on_grid(noise=lambda g, t: np.where(GROUP == 0, 1 / t, 1)),
    ),
    "unknown slab": (
        regression(b="b[j] ~ dnorm(0.5, tau)"),
        lambda: on_grid(covariance=lambda g, t: np.eye(P) / t, mean=lambda g, t: 0.5),
    ),
    "unknown gates": (
        regression("g[j] * b[j] / sqrt(tau)"),
        lambda: on_grid(gates=lambda g, t: g / np.sqrt(t)),
    ),
    "random effects": (
        regression(
            y="dnorm(m[i] + u[group[i]], 1)", rest="for (k in 1:3) { u[k] ~ dnorm(0, tau) }"
        ),
        lambda: on_grid(effects=lambda g, t: 1 / t),
    ),
    "centred random effects": (
        regression(y="dnorm(z[i], 2)", rest="for (i in 1:n) { z[i] ~ dnorm(m[i], tau) }"),
        lambda: on_grid(noise=lambda g, t: 0.5 + 1 / t),
    ),
    "dependent coefficients": (
        regression(b="mu[j] <- 0.2", rest="b[1:p] ~ dmnorm(mu[], tau * inverse(slab[,]))"),
        lambda: on_grid(covariance=lambda g, t: SLAB / t, mean=lambda g, t: 0.2),
    ),
    "prior switched in blocks": (
        regression(
            b="mu[j] <- 0; for (k in 1:p) { T[j,k] <- ifelse(j == k, 1, g[j] * g[k] * slab[j,k]) }",
            rest="b[1:p] ~ dmnorm(mu[], T[,])",
        ),
        lambda: [
            linear(g, covariance=np.linalg.inv(np.where(np.eye(P), 1, np.outer(g, g) * SLAB)))
            for g in models()
        ],
    ),
    "SSVS": (
        regression("b[j]", b=SSVS),
        lambda: [linear(g, 1, np.diag(np.where(g, 1, 1 / 400))) for g in models()],
    ),
    "SSVS by category": (
        regression(
            "b[j]",
            g="",
            b="c[j] ~ dcat(q[]); g[j] <- 2 - c[j]; b[j] ~ dnorm(0, level[c[j]])",
            rest="q[1] <- 0.5; q[2] <- 0.5; level[1] <- tau; level[2] <- 400 * tau",
        ),
        lambda: on_grid(
            gates=lambda g, t: 1, covariance=lambda g, t: np.diag(np.where(g, 1, 1 / 400)) / t
        ),
    ),
    "pseudo-priors": (
        regression(b="b[j] ~ dnorm((1 - g[j]) * 0.4, pow(9, 1 - g[j]))"),
        lambda: [linear(g, g, np.diag(9.0 ** (g - 1)), 0.4 * (1 - g)) for g in models()],
    ),
    "beta inclusion probability": (
        regression(g="dbern(w)", rest="w ~ dbeta(0.7, 3)"),
        lambda: [linear(g, log_prior=special.betaln(0.7 + sum(g), 7 - sum(g))) for g in models()],
    ),
    "heredity": (
        regression(g="", rest=HEREDITY),
        lambda: [
            linear(g, log_prior=stats.bernoulli(0.6 * g[:-1]).logpmf(g[1:]).sum()) for g in models()
        ],
    ),
    "shared and combined indicators": (
        regression(
            "h[j] * b[j]",
            g="",
            rest="for (k in 1:3) { g[k] ~ dbern(0.5) }"
            "h[1] <- g[1]; h[2] <- g[1]; h[3] <- max(g[2], g[3]); h[4] <- g[1] * g[3]",
        ),
        lambda: [linear(g, [g[0], g[0], max(g[1:]), g[0] * g[2]]) for g in models(3)],
    ),
    "an indicator that does not fit": (
        regression(y="dnorm(m[i], 1 + g[2] / 4)"),
        lambda: [linear(g, noise=1 / (1 + g[1] / 4)) for g in models()],
    ),
}


@pytest.mark.parametrize("name", NORMAL_CASES)
def test_normal_data(name):
    text, cases = NORMAL_CASES[name]
    assert_posterior(sample(text), cases())


def test_what_was_integrated_out_is_drawn_again():
    text, cases = NORMAL_CASES["beta inclusion probability"]
    fit, (logs, means) = sample(text), zip(*cases())
    size = special.softmax(logs) @ np.array(means)[:, :P].sum(axis=1)
    assert_means(fit["w"][..., None], (0.7 + size) / (3.7 + P))
    excluded = fit["b"][fit["g"] == 0]
    assert stats.kstest(excluded, "norm").pvalue > 1e-4


def by_importance(g, log_likelihood):
    """The case of a generalised model, from quasi-random draws that home in on the posterior."""
    noise = stats.norm.ppf(stats.qmc.Sobol(P + 2, seed=0).random(2**13))
    centre, factor = 0, 2 * np.eye(P + 2)
    for _ in range(4):
        z = centre + noise @ factor.T  # b, a and s, in units of their priors
        b, a, s = z[:, :P] / 2, z[:, P, None] / 2, z[:, -1, None]
        logs = log_likelihood(a + (b * g) @ X.T, s).sum(axis=1) + np.log(np.diag(factor)).sum()
        logs += 0.5 * (noise**2 - z**2).sum(axis=1)
        weights = special.softmax(logs)
        spread = np.cov(z.T, aweights=weights, ddof=0) + 0.01 * np.eye(P + 2)
        centre, factor = weights @ z, 1.2 * np.linalg.cholesky(spread)
    return special.logsumexp(logs), [*g, *weights @ b]


BINARY = (Y > 0.3) * 1.0
COUNTS = np.random.default_rng(4).poisson(np.exp(0.5 * SIGNAL) * (GROUP + 1) / 2)
GENERALISED = {
    "logistic": ("dbern(ilogit(m[i]))", BINARY, lambda m, s: BINARY * m - np.logaddexp(0, m)),
    "probit": ("dbern(phi(m[i]))", BINARY, lambda m, s: special.log_ndtr((2 * BINARY - 1) * m)),
    "binomial": ("dbin(ilogit(m[i]), 9)", COUNTS, lambda m, s: COUNTS * m - 9 * np.logaddexp(0, m)),
    "Poisson with an unknown offset": (
        "dpois(exp(m[i] + log(group[i] / 2) + abs(s) * x[i,3] / 4))",
        COUNTS,
        lambda m, s: (
            COUNTS * (m + abs(s) * X[:, 2] / 4) - np.exp(m + abs(s) * X[:, 2] / 4) * (GROUP + 1) / 2
        ),
    ),
}


@pytest.mark.parametrize("name", GENERALISED)
def test_generalised_models_under_every_kind_of_move(name):
    distribution, y, log_likelihood = GENERALISED[name]
    text = regression(b="b[j] ~ dnorm(0, 4)", y=distribution, rest="s ~ dnorm(0, 1)")
    cases = [by_importance(g, log_likelihood) for g in models()]
    for sampler in ("auto", "selection-paper", "selection-flips"):
        assert_posterior(sample(text.replace("0.25", "4"), sampler, y=y), cases)


@pytest.mark.parametrize("sampler", ["selection-paper", "selection-flips"])
def test_other_moves_with_normal_data(sampler):
    text, cases = NORMAL_CASES["SSVS"]
    assert_posterior(sample(text, sampler), cases())


def test_predictors_for_the_mean_and_for_the_precision():
    text = """
        for (i in 1:n) { y[i] ~ dnorm(inprod(x[i,1:3], t[1:3]), exp(t[4] * x[i,4])) }
        for (j in 1:p) { t[j] <- g[j] * b[j]; g[j] ~ dbern(0.5); b[j] ~ dnorm(0, 1) }"""
    cases = []
    for g, b in itertools.product(models(), np.linspace(-5, 5, 61)):
        noise = np.exp(-g[3] * b * X[:, 3])
        log, means = linear(g, g * [1, 1, 1, 0], noise=noise, log_prior=-b * b / 2, intercept=0)
        cases.append((log, [*means[:-1], b]))
    assert_posterior(sample(text), cases)


def test_json_has_the_inclusion_probabilities():
    fit = sample(NORMAL_CASES["SSVS"][0])
    assert fit.as_dict()["selection"]["inclusion"] == fit.selection().inclusion
