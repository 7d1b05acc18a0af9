"""Pointwise figures, against exact conjugate values and ArviZ."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import pybugs
from pybugs.criteria import importance, observations
from pybugs.criteria.latent import log_integral

MODELS = Path(__file__).parents[2] / "models"
COUNTS = np.array([2, 4, 1, 0, 3, 5, 2, 2, 6, 1, 3, 2])
POISSON = "model { for (i in 1:N) { y[i] ~ dpois(m) }  m ~ dgamma(2, 1) }"
SHAPE, RATE = 2 + COUNTS.sum(), 1 + len(COUNTS)


def run(text, data, draws=1000):
    return pybugs.run(text, data, draws=draws, warmup=300, seed=1, quiet=True, criteria=True)


def example(name, program="model"):
    return run(MODELS / name / f"{program}.bug", MODELS / name / "data.json")


@pytest.fixture(scope="module")
def poisson():
    return run(POISSON, {"y": COUNTS, "N": len(COUNTS)}, 5000)


@pytest.fixture(scope="module")
def nodal():
    return example("nodal")


def test_deviance_figures_are_exact(poisson):
    found, n, total = poisson.criteria(), len(COUNTS), COUNTS.sum()
    constant = special.gammaln(COUNTS + 1).sum()
    dbar = -2 * (total * (special.digamma(SHAPE) - math.log(RATE)) - n * SHAPE / RATE - constant)
    dhat, least = (-2 * stats.poisson.logpmf(COUNTS, m).sum() for m in (SHAPE / RATE, total / n))
    error = 4 * math.sqrt(2 * found.pv / 20_000)
    assert found.dbar == pytest.approx(dbar, abs=error)
    assert found.dhat == pytest.approx(dhat, abs=error)
    assert found.dic == pytest.approx(2 * dbar - dhat, abs=2 * error)
    assert found.aic == pytest.approx(least + 2, abs=1e-3)
    assert found.bic == pytest.approx(least + math.log(n), abs=1e-3)


def test_predictive_figures_are_exact(poisson):
    found = poisson.criteria()
    left_out = stats.nbinom.logpmf(COUNTS, SHAPE - COUNTS, (RATE - 1) / RATE)
    assert found.elpd_loo == pytest.approx(left_out.sum(), abs=0.04)
    assert found.lpml == pytest.approx(left_out.sum(), abs=0.04)
    assert found.cpo == pytest.approx(np.exp(left_out), rel=0.03)
    law = stats.nbinom(SHAPE, RATE / (RATE + 1))
    spread = COUNTS**2 * special.polygamma(1, SHAPE) + SHAPE / RATE**2 - 2 * COUNTS / RATE
    assert found.waic == pytest.approx(-2 * (law.logpmf(COUNTS) - spread).sum(), abs=0.08)
    loss = ((law.mean() - COUNTS) ** 2 + law.var()).sum()
    assert found.laud_ibrahim == pytest.approx(math.sqrt(loss), rel=0.005)

    def t(z):
        return special.xlogy(z, z) - z

    between = (law.mean() + COUNTS) / 2
    loss = 2 * (law.expect(t) + t(COUNTS) - 2 * t(between)).sum()
    assert found.gelfand_ghosh == pytest.approx(loss, rel=0.01)


@pytest.mark.filterwarnings("ignore")
def test_loo_and_waic_agree_with_arviz(nodal):
    import arviz

    values = nodal.log_likelihood()["y"]
    flat, found = values.reshape(-1, 53).T, nodal.criteria(refit=False)
    theirs = arviz.loo(nodal.to_arviz(log_likelihood=True), pointwise=True, reff=1.0)
    elpd, k = importance.pointwise_figures(np.ascontiguousarray(flat))[3:5]
    their_elpd = theirs.elpd_i
    assert elpd == pytest.approx(np.asarray(their_elpd), abs=2e-3)
    assert k == pytest.approx(np.asarray(theirs.pareto_k), abs=0.03)
    assert found.elpd_loo == pytest.approx(float(their_elpd.sum()), abs=0.02)
    assert found.errors["elpd_loo"] == pytest.approx(theirs.se, abs=0.005)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("line", "shape", "label"),
    [
        ("y[i] ~ dnorm(m, 1)", (6,), 5),
        ("for (j in 1:2) { y[i, j] ~ dnorm(m, 1) }", (6, 2), "5,1"),
        ("y[i, 1:2] ~ dmnorm(m * c(1, 1), P[, ])", (6, 2), 5),
    ],
)
def test_arviz_names_an_outlier_as_the_model_does(line, shape, label):
    import arviz

    y = np.zeros(shape)
    y[1], y.reshape(6, -1)[4, 0] = np.nan, 5
    text = f"model {{ for (i in 1:6) {{ {line} }}  m ~ dnorm(0, 1) }}"
    tree = run(text, {"y": y, "P": np.eye(2)}, 300).to_arviz(log_likelihood=True)
    assert arviz.loo(tree, pointwise=True).elpd_i.idxmin().item() == label


def test_blocks_do_not_change_the_figures(nodal, monkeypatch):
    whole = nodal.criteria()
    monkeypatch.setattr(observations, "_BLOCK", 4000 * 7)
    in_blocks = nodal.criteria()
    for name in ("dbar", "waic", "elpd_loo", "lpml"):
        assert in_blocks[name] == pytest.approx(whole[name], abs=1e-8)


TIMES, LIMITS = np.array([0.5, 1.2, np.nan, 2.0, np.nan, 0.3]), np.array([0, 0, 1.5, 0, 3.0, 0])
CENSORED = {
    "t[i] ~ dexp(r) I(c[i], )": {"c": LIMITS},
    "t[i] ~ dexp(r) C(c[i], )": {"c": LIMITS},
    "t[i] ~ dexp(r)  late[i] ~ dinterval(t[i], c[i])": {
        "c": np.where(LIMITS, LIMITS, 9),
        "late": LIMITS > 0,
    },
}


@pytest.mark.parametrize("line", CENSORED)
def test_a_censored_time_counts_by_its_tail(line):
    text = f"model {{ for (i in 1:6) {{ {line} }}  r ~ dgamma(1, 1) }}"
    fit = run(text, {"t": TIMES, **CENSORED[line]})
    rate, exposure = fit["r"][..., None], np.where(np.isnan(TIMES), LIMITS, TIMES)
    (values,) = fit.log_likelihood().values()
    assert values == pytest.approx(~np.isnan(TIMES) * np.log(rate) - rate * exposure)
    found = fit.criteria()
    exact = special.gammaln(5) - 5 * math.log(1 + exposure.sum())
    assert found.log_ml == pytest.approx(exact, abs=4 * found.errors["log_ml"] + 1e-9)
    assert found.laud_ibrahim is None


@pytest.mark.parametrize(
    "line",
    [
        "z[i] <- 0  z[i] ~ dpois(-y[i] * log(m) + m + logfact(y[i]))",
        "z[i] <- 1  z[i] ~ dbern(exp(y[i] * log(m) - m - logfact(y[i])))",
    ],
)
def test_tricks_give_the_likelihood_that_they_carry(line):
    fit = run(f"model {{ for (i in 1:12) {{ {line} }}  m ~ dgamma(2, 1) }}", {"y": COUNTS})
    assert fit.log_likelihood()["z"] == pytest.approx(
        stats.poisson.logpmf(COUNTS, fit["m"][..., None])
    )
    found = fit.criteria()
    assert found.dic is not None
    assert found.log_ml is None
    assert "not normalised" in found.reasons["log_ml"]


@pytest.mark.parametrize(("mean", "trick"), [("m", False), ("m - y[i] * log(m) + 99", True)])
def test_zeros_in_the_data_may_be_real(mean, trick):
    text = f"model {{ for (i in 1:12) {{ z[i] ~ dpois({mean}) }}  m ~ dgamma(2, 1) }}"
    found = run(text, {"y": COUNTS, "z": np.zeros(12)}, 200).criteria()
    assert (found.log_ml is None) == trick


def test_prior_predictive_keeps_totals_taken_from_the_data():
    text = "model { y[1:3] ~ dmulti(p[], n)  n <- sum(y[])  p[1:3] ~ ddirch(a[]) }"
    drawn = pybugs.Model(text, {"y": [5, 3, 2], "a": [1, 1, 1]}).prior_predictive(seed=1)
    assert (drawn["y"].sum(axis=2) == 10).all()


def test_an_array_node_is_one_observation():
    y = np.array([[0.3, 1.0], [-0.2, 0.4], [1.1, 2.0]])
    text = "model { for (i in 1:3) { y[i, ] ~ dmnorm(m[], P[, ]) }  m[1:2] ~ dmnorm(z[], P[, ]) }"
    precision = np.array([[2, -1], [-1, 2.0]])
    fit = run(text, {"y": y, "P": precision, "z": [0, 0]})
    law = stats.multivariate_normal(cov=np.linalg.inv(precision))
    assert fit.log_likelihood()["y"] == pytest.approx(law.logpdf(y - fit["m"][:, :, None]))


LATENT = {
    "normal": (
        "y[i] ~ dnorm(u[i], 4)  u[i] ~ dnorm(m, 1)",
        lambda m: stats.norm.logpdf(COUNTS, m, math.sqrt(1.25)),
    ),
    "gamma": (
        "y[i] ~ dpois(u[i])  u[i] ~ dgamma(m, 0.5)",
        lambda m: stats.nbinom.logpmf(COUNTS, m, 1 / 3),
    ),
    "label": (
        "y[i] ~ dpois(m + 3 * u[i])  u[i] ~ dbern(0.3)",
        lambda m: np.log(
            0.7 * stats.poisson.pmf(COUNTS, m) + 0.3 * stats.poisson.pmf(COUNTS, m + 3)
        ),
    ),
    "scale": (
        "y[i] ~ dnorm(m, u[i])  u[i] ~ dgamma(2, 2)",
        lambda m: stats.t.logpdf(COUNTS, 4, m),
    ),
    "label and shift": (
        "y[i] ~ dnorm(m + k[i] * u[i], 1)  u[i] ~ dnorm(0, 0.125)  k[i] ~ dbern(0.2)",
        lambda m: np.log(0.8 * stats.norm.pdf(COUNTS, m) + 0.2 * stats.norm.pdf(COUNTS, m, 3)),
    ),
}


@pytest.mark.parametrize("kind", LATENT)
def test_marginal_figures_integrate_each_observations_latent_nodes(kind):
    line, exact = LATENT[kind]
    fit = run(f"model {{ for (i in 1:12) {{ {line} }}  m ~ dgamma(2, 1) }}", {"y": COUNTS}, 300)
    found, values = fit.criteria(refit=False), exact(fit["m"].reshape(-1, 1))
    assert found.dbar_marginal == pytest.approx(-2 * values.sum(axis=1).mean(), abs=2e-3)
    assert found.dhat_marginal == pytest.approx(-2 * exact(fit["m"].mean()).sum(), abs=2e-3)
    assert found.dbar < found.dbar_marginal
    assert "conditional on" in str(found)


def test_group_effects_have_no_marginal_figures():
    text = """model { for (i in 1:12) { y[i] ~ dpois(u[g[i]]) }
                      for (j in 1:4) { u[j] ~ dgamma(m, 1) }  m ~ dgamma(2, 1) }"""
    found = run(text, {"y": COUNTS, "g": np.repeat([1, 2, 3, 4], 3)}).criteria(refit=False)
    assert "waic_marginal" not in found
    assert "u is latent" in found.reasons["aic"]


def test_quadrature_recovers_from_a_poor_guess():
    shapes = np.array([0.7, 3.0, 400.0])
    with np.errstate(all="ignore"):
        found = log_integral(lambda u: shapes * u - np.exp(u), np.full(3, 2.0), np.full(3, 0.01))
    assert found == pytest.approx(special.gammaln(shapes), abs=2e-3)


def test_an_outlier_is_listed_and_refitted():
    y = np.array([0.3, -0.5, 0.1, 0.8, -1.0, 0.2, -0.1, 9.0])
    text = "model { for (i in 1:8) { y[i] ~ dnorm(0, tau) }  tau ~ dgamma(1, 1) }"
    found = run(text, {"y": y}).criteria()
    (case,) = found.cases()
    assert (case["node"], case["outlying"], case["refitted"]) == ("y[8]", True, True)
    scale = math.sqrt((1 + (y[:7] ** 2).sum() / 2) / 4.5)
    assert case["log_cpo"] == pytest.approx(stats.t.logpdf(9, 9, scale=scale), abs=2)
    assert json.loads(json.dumps(found.as_dict()))["cases"][0]["node"] == "y[8]"


def test_a_model_without_observations_gives_reasons():
    found = run("model { x ~ dnorm(0, 1) }", None).criteria()
    assert set(found.values()) == {None}
    assert "no observed node" in str(found)


def test_predictive_draws_and_p_values(poisson):
    replicates, law = poisson.predictive(), stats.nbinom(SHAPE, RATE / (RATE + 1))
    assert replicates["y"].shape == (4, 5000, 12)
    exact = law.sf(COUNTS) + law.pmf(COUNTS) / 2
    assert replicates.p_values("y") == pytest.approx(exact, abs=4 * 0.5 / math.sqrt(20_000))
    total = stats.nbinom(SHAPE, RATE / (RATE + 12))
    exact = total.sf(COUNTS.sum()) + total.pmf(COUNTS.sum()) / 2
    assert replicates.p_value("y", np.sum) == pytest.approx(exact, abs=4 * 0.5 / math.sqrt(20_000))
    with pytest.raises(pybugs.BugsError, match="no variable"):
        poisson.predictive("x")


def test_prior_predictive_ignores_the_observations(poisson):
    drawn = poisson.model.prior_predictive(draws=4000, seed=1)
    assert drawn["m"].mean() == pytest.approx(2, abs=4 * math.sqrt(2 / 4000))
    assert drawn["y"][..., 0].mean() == pytest.approx(2, abs=4 * math.sqrt(4 / 4000))


def test_prior_predictive_series_follow_their_own_past():
    text = "model { for (t in 2:5) { y[t] ~ dnorm(y[t - 1], 1) } }"
    drawn = pybugs.Model(text, {"y": [1, 50, 50, 50, 50]}).prior_predictive(draws=4000, seed=1)
    assert drawn["y"][0, :, 4].mean() == pytest.approx(1, abs=4 * 2 / math.sqrt(4000))
    assert drawn["y"][0, :, 4].var() == pytest.approx(4, rel=4 * math.sqrt(2 / 4000))
