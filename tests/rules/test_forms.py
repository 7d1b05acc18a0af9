"""Rules go by the form of a density, and none switches another off."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from test_exact import PROBLEMS, assert_mean, line

import pybugs
from pybugs.custom import POSITIVE, distribution, log, log1p
from pybugs.plan.registry import SAMPLERS


def fired(model):
    return model.plan.sweep(SAMPLERS["auto"].strategy).fired[0]


OWN_NORMALS = {
    "by its sd": lambda x, m, s: -0.5 * ((x - m) / s) ** 2 - log(s),
    "by its variance": lambda x, m, s: -(m - x) * (m - x) / (2 * s * s) - 0.5 * log(s * s),
    "multiplied out": lambda x, m, s: (x * m - 0.5 * x * x - 0.5 * m**2) / s**2 - log(s),
}


def with_own_prior(log_density):
    """The sd stays above 0.01, since a square that is multiplied out has no digits near 0."""
    problem = PROBLEMS["centring in a funnel"]
    problem = replace(problem, grid=problem.grid | {"sd": line(0.01, 1, 100)})
    distribution("down", domains={"s": POSITIVE})(log_density)
    text = problem.text.replace("dnorm(mu, pow(sd, -2))", "down(mu, sd)")
    text = text.replace("dunif(0, 1)", "dunif(0.01, 1)")
    return problem, pybugs.Model(text, problem.data)


@pytest.mark.parametrize("spelling", OWN_NORMALS)
def test_a_users_own_normal_is_centred(spelling, forget_definitions):
    problem, model = with_own_prior(OWN_NORMALS[spelling])
    assert "learnt centring" in fired(model)
    fit = model.sample(5000, seed=1, quiet=True)
    assert fit.record.layout.strategy == str(SAMPLERS["auto"].strategy)
    for (node, order), expected in problem.moments().items():
        assert_mean(fit[node] ** order, expected, f"{node}^{order}")


@pytest.mark.parametrize(
    "log_density",
    [
        lambda x, m, s: -(((x - m) / s) ** 4) - log(s),
        lambda x, m, s: -0.5 * ((x - m) / s) ** 2 - log1p(x * x) - log(s),
    ],
)
def test_a_density_that_is_not_quadratic_is_not_taken_for_a_normal(log_density, forget_definitions):
    assert "learnt centring" not in fired(with_own_prior(log_density)[1])


X = np.array([[-1.2, -0.9], [-0.7, 0.1], [-0.3, -0.8], [0.2, 0.6], [0.5, -0.1], [0.9, 1.3],
              [1.4, 0.7], [-1.6, -1.1]])  # fmt: skip
Z = np.array([-1.1, 0.4, -0.6, 0.9, -0.2, 1.7, 0.8, -1.5])
SELECTION = """for (j in 1:2) { g[j] ~ dbern(0.4); b[j] ~ dnorm(0, 1); c[j] <- g[j] * b[j] }
for (i in 1:8) { m[i] <- inprod(X[i, ], c[]) }"""
ABOVE, T = Z > 0, np.exp(-Z)
LATE = T > 1.5


def probit(m):
    return special.log_ndtr(np.where(ABOVE, m, -m))


def tobit(m):
    return np.where(ABOVE, stats.norm.logpdf(Z, m), special.log_ndtr(-m))


def below_zero(m):
    return m - np.exp(stats.norm.logpdf(m) - special.log_ndtr(-m))


# The text of row i, its data, the log likelihoods of the rows, and the mean of z[1] given m[1].
LATENT = {
    "probit by step": (
        "z[i] ~ dnorm(m[i], 1); y[i] ~ dbern(step(z[i]))", {"y": ABOVE}, probit, below_zero,
    ),
    "probit by bounds": (
        "z[i] ~ dnorm(m[i], 1) I(low[i], low[i] + 100)", {"low": 100.0 * ABOVE - 100}, probit,
        below_zero,
    ),
    "tobit": (
        "z[i] ~ dnorm(m[i], 1); y[i] ~ dinterval(z[i], 0)",
        {"y": ABOVE, "z": np.where(ABOVE, Z, np.nan)}, tobit, below_zero,
    ),
    "censored survival": (
        "z[i] ~ dexp(exp(m[i])) C(low[i],)", {"z": np.where(LATE, np.nan, T), "low": 1.5 * LATE},
        lambda m: ~LATE * m - np.exp(m) * np.minimum(T, 1.5), lambda m: 1.5 + np.exp(-m),
    ),
}  # fmt: skip


def selected(log_likelihood, latent_mean=lambda m: m):
    """Posterior means under SELECTION, from a grid of the coefficients in each model."""
    axes = (0, 1), (0, 1), line(-6, 6, 80), line(-6, 6, 80)
    g, b = np.split(np.array(list(itertools.product(*axes))), 2, axis=1)
    m = (g * b) @ X.T
    prior = stats.bernoulli.logpmf(g, 0.4) + stats.norm.logpdf(b)
    weights = special.softmax(prior.sum(axis=1) + log_likelihood(m).sum(axis=1))
    values = {"g[1]": g[:, 0], "g[2]": g[:, 1], "b[1]": b[:, 0], "z[1]": latent_mean(m[:, 0])}
    return {node: weights @ value for node, value in values.items()}


@pytest.mark.parametrize("name", LATENT)
def test_selection_inside_a_latent_response(name):
    row, data, *exact = LATENT[name]
    model = pybugs.Model(f"{SELECTION}; for (i in 1:8) {{ {row} }}", data | {"X": X})
    assert fired(model) == {"censoring", "selection (cluster moves)"}
    fit = model.sample(5000, seed=1, quiet=True)
    for node, expected in selected(*exact).items():
        assert_mean(fit[node], expected, node)
    assert fit.summary()["g[1]"]["ess_bulk"] > 0.25 * fit["g[1]"].size


def test_selection_beside_a_probit_leaves_its_collapse_alone():
    problem = PROBLEMS["latent responses behind a step"]
    other = SELECTION.replace("b[j]", "slope[j]") + "; for (i in 1:8) { v[i] ~ dnorm(m[i], 1) }"
    model = pybugs.Model(f"{problem.text}; {other}", problem.data | {"X": X, "v": Z})
    assert fired(model) == {"censoring", "selection (cluster moves)", "smooth block"}
    fit = model.sample(5000, seed=1, quiet=True)
    assert_mean(fit["b"], problem.moments()["b", 1], "b")
    assert_mean(fit["g[1]"], selected(lambda m: stats.norm.logpdf(Z, m))["g[1]"], "g[1]")
