"""Each estimator of the marginal likelihood against exact values, and each refusal."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, special, stats

import pybugs
from pybugs.criteria import estimators
from pybugs.criteria.figures import criteria_of

NODAL = Path(__file__).parents[2] / "models" / "nodal"
Y = np.array([2, 4, 1, 0, 3, 5, 2, 2, 6, 1, 3, 2])
X = np.linspace(-1, 1, 12)


def criteria(text, data, methods=(), draws=1000):
    fit = pybugs.run(text, data, draws=draws, warmup=300, seed=1, quiet=True, criteria=True)
    return fit.criteria(methods=methods, refit=False, marginal=False)


def assert_near(found, name, exact, bias=1e-6):
    assert found[name] is not None, found.reasons[name]
    assert found[name] == pytest.approx(exact, abs=4 * found.errors.get(name, 0) + bias)


def test_every_method_on_a_conjugate_regression():
    text = """model { for (i in 1:12) { y[i] ~ dnorm(b[1] + b[2] * x[i], tau) }
                      for (j in 1:2) { b[j] ~ dnorm(0, tau / 4) }  tau ~ dgamma(3, 4) }"""
    found = criteria(text, {"y": Y, "x": X}, "all")
    shape = 4 / 3 * (np.eye(12) + 4 * (1 + np.outer(X, X)))
    exact = stats.multivariate_t(shape=shape, df=6).logpdf(Y)
    for name in ("log_ml", "log_ml_gelfand_dey", "log_ml_chib"):
        assert_near(found, name, exact)
        assert found.errors[name] < 0.02
    # In log tau the posterior is a log-gamma of shape 9, for which these are out by 1 / (12 * 9).
    assert_near(found, "log_ml_laplace", exact - 1 / 108, 1e-3)
    assert_near(found, "log_ml_identity", exact, 0.02)


def test_the_harmonic_mean_where_its_variance_is_finite():
    found = criteria("model { y ~ dpois(m)  m ~ dgamma(40, 20) }", {"y": 3}, "harmonic")
    assert_near(found, "log_ml_harmonic", stats.nbinom.logpmf(3, 40, 20 / 21))
    assert "log_ml_harmonic" not in criteria("model { y ~ dpois(m)  m ~ dexp(1) }", {"y": 3})


def test_estimators_on_independent_draws_of_a_known_density():
    random, shapes = np.random.default_rng(1), np.array([5.0, 20.0, 60.0])
    points = np.column_stack(
        [np.log(random.gamma(shapes, size=(4000, 3))), random.poisson([2, 400], (4000, 2))]
    )

    def log_density(x):
        counts = stats.poisson.logpmf(x[:, 3:], [2, 400]).sum(axis=1)
        return (shapes * x[:, :3] - np.exp(x[:, :3])).sum(axis=1) + counts

    found = estimators.bridge(estimators.Integrand(log_density, points, np.arange(5) > 2, 4, 1, 1))
    assert found.value == pytest.approx(special.gammaln(shapes).sum(), abs=4 * found.error)
    assert found.error < 0.01


def over_m(log_likelihood):
    """The marginal likelihood when m ~ dgamma(2, 1)."""
    top = log_likelihood(2).sum()
    area = integrate.quad(lambda m: np.exp(log_likelihood(m).sum() - top) * m * np.exp(-m), 0, 30)
    return math.log(area[0]) + top


def hierarchical(m):
    return stats.multivariate_normal(cov=np.eye(12) * (1 + 1 / m)).logpdf(Y)


def lognormal_poisson(m):
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    chances = stats.poisson.pmf(Y[:, None], np.exp(1 + np.clip(nodes / math.sqrt(m), -40, 40)))
    return np.log(chances @ weights / weights.sum())


EXACT = {
    "y[i] ~ dpois(m)": lambda m: stats.poisson.logpmf(Y, m),
    "y[i] ~ dpois(m) T(, 6)": lambda m: stats.poisson.logpmf(Y, m) - stats.poisson.logcdf(6, m),
    "y[i] ~ dpois(u[i])  u[i] ~ dgamma(m, 1)": lambda m: stats.nbinom.logpmf(Y, m, 0.5),
    "y[i] ~ dnorm(u[i], 1)  u[i] ~ dnorm(0, m)": hierarchical,
    "y[i] ~ dpois(exp(u[i]))  u[i] ~ dnorm(1, m)": lognormal_poisson,
    "y[i] ~ dbin(0.4, u[i])  u[i] ~ dpois(3 * m)": lambda m: stats.poisson.logpmf(Y, 1.2 * m),
    "y[i] ~ dpois(m + 3 * u[i])  u[i] ~ dbern(0.3)": lambda m: np.log(
        0.7 * stats.poisson.pmf(Y, m) + 0.3 * stats.poisson.pmf(Y, m + 3)
    ),
}


@pytest.mark.parametrize("line", EXACT)
def test_bridge_sampling_keeps_every_constant(line):
    found = criteria(f"model {{ for (i in 1:12) {{ {line} }}  m ~ dgamma(2, 1) }}", {"y": Y})
    assert_near(found, "log_ml", over_m(EXACT[line]))


def test_bridge_sampling_over_many_random_effects():
    text = """model { for (i in 1:144) { y[i] ~ dpois(exp(u[i]))  u[i] ~ dnorm(1, m) }
                      m ~ dgamma(2, 1) }"""
    exact = over_m(lambda m: 12 * lognormal_poisson(m))
    assert_near(criteria(text, {"y": np.tile(Y, 12)}), "log_ml", exact)


def test_dirichlet_and_wishart_priors():
    text = "model { y[1:3] ~ dmulti(p[], 10)  p[1:3] ~ ddirch(a[]) }"
    found = criteria(text, {"y": [5, 3, 2], "a": [1, 2, 3]})
    assert_near(found, "log_ml", stats.dirichlet_multinomial.logpmf([5, 3, 2], [1, 2, 3], 10))
    text = "model { y ~ dbin(p[1] + p[2], 10)  p[1:3] ~ ddirch(a[]) }"
    assert_near(
        criteria(text, {"y": 7, "a": [1, 2, 3]}), "log_ml", stats.betabinom.logpmf(7, 10, 3, 3)
    )
    text = "model { y[1:2] ~ dmnorm(z[], P[, ])  P[1:2, 1:2] ~ dwish(R[, ], 5) }"
    found = criteria(text, {"y": [1, -2], "z": [0, 0], "R": np.eye(2)})
    assert_near(found, "log_ml", stats.multivariate_t(shape=np.eye(2) / 4, df=4).logpdf([1, -2]))


def test_priors_that_bound_each_other_are_normalised():
    text = """model { y[1] ~ dnorm(a, 1)  y[2] ~ dnorm(b, 1)
                      a ~ dnorm(0, 1) I(, b)  b ~ dnorm(0, 1) I(a, ) }"""
    free = stats.norm.logpdf([0.5, 1.5], 0, math.sqrt(2)).sum()
    assert_near(
        criteria(text, {"y": [0.5, 1.5]}), "log_ml", free + stats.norm.logcdf(0.5) + math.log(2)
    )


@pytest.mark.parametrize(("name", "chib"), [("nodal", -34.55), ("nodal-grade", -36.23)])
def test_the_nodal_models_give_chibs_figures(name, chib):
    found = criteria(NODAL.parent / name / "model.bug", NODAL.parent / name / "data.json")
    assert found.log_ml == pytest.approx(chib, abs=0.05)


@pytest.mark.parametrize("program", ["model.bug", "latent.bug"])
def test_chibs_method_on_the_probit(program):
    found = criteria(NODAL / program, NODAL / "data.json", "chib")
    assert_near(found, "log_ml_chib", -34.549, 0.002)
    assert_near(found, "log_ml", -34.549, 0.002)


def test_chibs_method_needs_known_conditionals():
    found = criteria(NODAL / "logit.bug", NODAL / "data.json", "chib")
    assert "full conditional" in found.reasons["log_ml_chib"]


REFUSED = {
    "improper": "for (i in 1:12) { y[i] ~ dnorm(m, 1) }  m ~ dflat()",
    "cut": "y[1] ~ dnorm(m, 1)  y[2] ~ dnorm(cut(m) + d, 1)  m ~ dnorm(0, 1)  d ~ dnorm(0, 1)",
    "unnormalised": "y[1] ~ dnorm(u, 1)  u ~ dnorm(m, 1) I(0, )  m ~ dnorm(0, 1)",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_figure_that_does_not_exist_gets_a_reason(reason):
    found = criteria(f"model {{ {REFUSED[reason]} }}", {"y": Y}, draws=200)
    assert found.log_ml is None
    assert reason in found.reasons["log_ml"]
    assert found.waic is not None


def log_integral(log_density, grid):
    return special.logsumexp(log_density(grid)) + math.log(grid[1] - grid[0])


@pytest.mark.parametrize(("centre", "y"), [(0, 4), (0.25, 4), (0, 400), (0.02, 400)])
def test_both_roots_of_a_square_count(centre, y):
    text = "model { x ~ dnorm(centre, 1)  y ~ dnorm(x * x, 4) }"
    found = criteria(text, {"y": y, "centre": centre}, "all")
    exact = log_integral(
        lambda x: stats.norm.logpdf(x, centre) + stats.norm.logpdf(y, x * x, 0.5),
        np.linspace(-25, 25, 50_001),
    )
    assert_near(found, "log_ml", exact)
    assert found.errors["log_ml"] < 0.02
    for method in ("laplace", "identity", "gelfand_dey", "chib"):
        assert "one mode" in found.reasons[f"log_ml_{method}"]


MIXTURES = {
    "scalars": """for (i in 1:8) { z[i] ~ dbern(0.5)  y[i] ~ dnorm(a * z[i] + b * (1 - z[i]), 1) }
                  a ~ dnorm(0, 0.01)  b ~ dnorm(0, 0.01)""",
    "array": """for (i in 1:8) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], 1) }
                for (k in 1:K) { m[k] ~ dnorm(0, 0.01)  w[k] <- 1 }""",
}


@pytest.mark.parametrize(("form", "kinds"), [("scalars", 2), ("array", 2), ("array", 3)])
def test_every_labelling_of_a_mixture_counts(form, kinds):
    y = np.array([-9.2, -8.1, -9.9, 0.3, -0.6, 8.8, 9.4, 10.1]) * (1 if kinds > 2 else 0.5)
    labels = np.indices([kinds] * 8).reshape(8, -1).T
    covariances = np.eye(8) + 100 * (labels[:, :, None] == labels[:, None, :])
    logs = np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.inv(covariances) @ y @ y
    found = criteria(f"model {{ {MIXTURES[form]} }}", {"y": y, "K": kinds})
    assert_near(found, "log_ml", special.logsumexp(-logs / 2) - 8 * math.log(kinds))
    assert found.errors["log_ml"] < 0.03


@pytest.mark.parametrize("share", [0.3, 0.97])
def test_a_spike_counts_beside_its_slab(share):
    text = """model { z ~ dbern(share)  x ~ dnorm(0, 1 / ifelse(z, 1.0E-6, 4))  y ~ dt(x, 1, 5) }"""
    found = criteria(text, {"y": 1.0, "share": share})
    slab = integrate.quad(lambda x: stats.norm.pdf(x, 0, 2) * stats.t.pdf(1 - x, 5), -20, 20)[0]
    assert_near(found, "log_ml", math.log(share * stats.t.pdf(1, 5) + (1 - share) * slab), 1e-4)
    assert found.errors["log_ml"] < 0.02


def test_a_plateau_counts_beside_its_peak():
    text = "model { a ~ dnorm(0, 0.001)  y ~ dbin(0.1 + 0.4 * ilogit(a), 40) }"
    exact = log_integral(
        lambda a: (
            stats.norm.logpdf(a, 0, 1000**0.5)
            + stats.binom.logpmf(14, 40, 0.1 + 0.4 * special.expit(a))
        ),
        np.linspace(-250, 250, 20_001),
    )
    assert_near(criteria(text, {"y": 14}), "log_ml", exact)


def test_modes_that_the_draws_do_not_weigh_leave_no_figure():
    fit = pybugs.run("model { x ~ dnorm(0, 1)  y ~ dnorm(x * x, 4) }", {"y": 9}, seed=1, quiet=True)
    findings = fit.record.findings
    (mode,) = findings.modes
    unseen = replace(mode, markers=[replace(mode.markers[0], main=0, there=50)])
    for reason, other in {"not weighed": replace(mode, share=None), "miss a mode": unseen}.items():
        fit.record.findings = replace(findings, modes=[other])
        assert reason in criteria_of(fit, refit=False).reasons["log_ml"]


def test_labels_that_no_search_has_swapped_leave_no_figure():
    text, data = f"model {{ {MIXTURES['array']} }}", {"y": 9 * np.sign(X[2:10]), "K": 2}
    fit = pybugs.run(text, data, draws=300, warmup=50, inits={"m": [-9, 9]}, seed=1, quiet=True)
    assert "swap labels" in fit.criteria(refit=False, marginal=False).reasons["log_ml"]
