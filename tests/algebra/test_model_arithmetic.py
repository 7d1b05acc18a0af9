"""Posteriors that depend on the last digit of a result, or on an invalid value inside it."""

import itertools

import numpy as np
import pytest
from scipy import stats

import pybugs

TABLE = {"v": [-1.0, 2.0, 3.0]}


def sample(code, data, draws=1000):
    code = f"model {{ {code} }}"
    return pybugs.run(code, data, draws=draws, warmup=100, chains=2, seed=1, quiet=True)


@pytest.mark.filterwarnings("ignore:.*such values count as impossible")
@pytest.mark.parametrize(
    "reader",
    [
        *(
            f"y ~ dnorm({mean}, 0.01)"
            for mean in [
                "max(0, v[k])", "max(9, v[k])", "min(v[k], -9)", "step(v[k])", "equals(v[k], 2)",
                "v[k] < 9", "!v[k]", "0 && v[k]", "1 || v[k]", "ifelse(v[k] > 0, 1, 1)", "0 * v[k]",
                "(k < 4) * (k > 0) * v[k]", "v[k] - v[k]", "v[k] / v[k]", "pow(v[k], 0)",
                "pow(1, v[k])", "ranked(c(v[k], 1, 2), 2)", "prod(rep(0, 20), rep(v[k], 20))",
                "inprod(c(0, 1), c(v[k], 1))", "dinterval(v[k], 0)",
                "step(log((k - 0.5) * (3.5 - k)))",
                "pow(sqrt((k - 0.5) * (3.5 - k)), 2)", "0 * logit((k - 0.5) / 3)",
            ]
        ),
        "y ~ dbern(step(v[k] + 9))",
        "y ~ dinterval(v[k], -9)",
        "y ~ dbin(0.5, 1)\n w ~ dexp(1) C(v[k] - 9, )",
    ],
)  # fmt: skip
def test_an_invalid_value_anywhere_makes_the_state_impossible(reader):
    data = {"y": 1} | (TABLE if "v[" in reader else {})
    assert set(np.unique(sample(f"k ~ dpois(2)\n {reader}", data, 300)["k"])) == {1, 2, 3}


def test_a_branch_that_is_not_chosen_may_be_invalid():
    code = "k ~ dpois(2)\n y ~ dnorm(ifelse(k >= 1 && k <= 3, max(0, v[k]), 0), 0.01)"
    assert {0, 1, 2, 3, 4} <= set(np.unique(sample(code, {"y": 1} | TABLE)["k"]))


def test_the_deviance_of_a_certain_count_is_zero():
    code = "g ~ dbern(1)\n fitted <- 5 * g\n d <- (n - r) * (log(n - r) - log(n - fitted))"
    assert (sample(code, {"n": 5, "r": 5}, 20)["d"] == 0).all()


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("trunc(pow(2, k))", lambda k: 2**k),
        ("trunc(pow(10, k) / pow(10, k - 1)) + k", lambda k: 10 + k),
        ("trunc(k * 4.9 / 4.9)", lambda k: np.trunc(k * 4.9 / 4.9)),
        ("trunc(k / 0.1) + k", lambda k: np.trunc(k / 0.1) + k),
        ("k + step(0.7 - k * 0.1)", lambda k: k + (0.7 - k * 0.1 >= 0)),
        ("trunc(k * 0.1 * 30)", lambda k: np.trunc(k * 0.1 * 30)),
        ("trunc(log(pow(2, k)) / log(2))", lambda k: np.trunc(np.log(2.0**k) / np.log(2))),
        ("k + (1 - step(k) + 1.0E-20) * 1.0E20", lambda k: k + 1),
        ("round(k * 1.0E-200 * 1.0E-100 * 1.0E300)", lambda k: k),
    ],
)
def test_whole_numbers_stay_whole(text, plain):
    values = np.arange(1, 13)
    code = (
        f"for (i in 1:12) {{ z[i] ~ dcat(w[])\n y[i] ~ dnorm({text.replace('k', 'z[i]')}, 1E4) }}"
    )
    found = sample(code, {"w": np.ones(12), "y": plain(values)}, 20)["z"]
    assert (plain(found) == plain(values)).all()


@pytest.mark.parametrize(
    "precision",
    [
        "(1 - g[j]) * 1.0E12 + g[j] * 1.0E-5",
        "g[j] * 1.0E-5 - (g[j] - 1) * 1.0E12",
        "1.0E12 - g[j] * 1.0E12 + g[j] * 1.0E-5",
        "1 / ((1 - g[j]) * 1.0E-12 + g[j] * 1.0E5)",
        "inprod(c(1 - g[j], g[j]), c(1.0E12, 1.0E-5))",
        "sum(1.0E12 * (1 - g[j]), 1.0E-5 * g[j])",
        "pow(1.0E12, 1 - g[j]) * pow(1.0E-5, g[j])",
    ],
)
def test_a_spike_does_not_cancel_its_slab(precision):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(30, 3))
    y = x @ [2, 0.7, 0] + rng.normal(size=30)
    code = f"""
        for (j in 1:3) {{ g[j] ~ dbern(0.5)\n t[j] <- {precision}\n b[j] ~ dnorm(0, t[j]) }}
        for (i in 1:30) {{ y[i] ~ dnorm(inprod(X[i,], b[]), 1) }}"""
    models = np.array(list(itertools.product([0, 1], repeat=3)))
    covariances = (np.eye(30) + x * np.where(g, 1e5, 1e-12) @ x.T for g in models)
    weights = np.array([stats.multivariate_normal(cov=one).pdf(y) for one in covariances])
    found = np.reshape(sample(code, {"X": x, "y": y}, 2000)["g"], (-1, 3)).mean(axis=0)
    assert found == pytest.approx(weights @ models / weights.sum(), abs=4 * 0.5 / 2000**0.5)


def test_a_label_inside_a_subtracted_sum_is_summed_out():
    weights = np.array([0.7 * stats.poisson.pmf(4, 2), 0.3 * stats.poisson.pmf(4, 5)])
    code = "m ~ dgamma(2.0E6, 1.0E6)\n u ~ dbern(0.3)\n y ~ dpois(m + 3 * u)"
    found = np.mean(sample(code, {"y": 4})["u"])
    assert found == pytest.approx(weights[1] / weights.sum(), abs=4 * 0.5 / 2000**0.5)


@pytest.mark.parametrize("share", ["a / max(a, 0.1 * a)", "a / (a + z * b)"])
def test_a_share_that_is_all_is_exactly_one(share):
    code = f"a ~ dexp(1)\n b ~ dexp(1)\n z ~ dbern(0.5)\n rest <- 1 - {share}"
    fit = sample(code + "\n y ~ dbin(1 - rest, 3)", {"y": 3}, 200)
    assert (fit["rest"][fit["z"] == 0] == 0).all()


def test_a_row_outside_the_support_leaves_the_others_alone():
    code = "u ~ dnorm(0, 1)\n for (i in 1:2) { r[i] <- dnchisqr(x[i], 2, 3) }"
    found = np.reshape(
        pybugs.run(f"model {{ {code} }}", {"x": [-1, 2]}, monitor=["r"], quiet=True)["r"], (-1, 2)
    )
    assert found[0] == pytest.approx([0, stats.ncx2.pdf(2, 2, 3)])
