"""Unknowns that constraints tie, against enumeration; and the verdict on those that never move."""

import itertools
import re

import numpy as np
import pytest
from scipy import special, stats

import pybugs
from pybugs.results.diagnostics import FIGURES, figures

ERRORS = 4.5
BOTH = pytest.mark.parametrize("sampler", ["auto", "gibbs"])
TABLE = """for (i in 1:R) { for (j in 1:C) { n[i, j] ~ dpois(m[i, j]) BOUND }; r[i] ~ sum(n[i, ]) }
for (j in 1:C) { c[j] ~ sum(n[, j]) }"""
CUBE = """for (i in 1:K) { for (j in 1:K) { for (k in 1:K) { n[i, j, k] ~ dpois(m[i, j, k]) }
  a[i, j] ~ sum(n[i, j, ]); b[i, j] ~ sum(n[i, , j]); c[i, j] ~ sum(n[, i, j]) } }"""


def fitted(text, data, sampler="auto", seed=1):
    fit = pybugs.run(text, data, sampler=sampler, seed=seed, quiet=True)
    assert fit.converged, fit.warnings
    return fit


def assert_means(draws, expected):
    draws = np.moveaxis(draws.reshape(*draws.shape[:2], -1) * 1.0, 2, 0)
    table = dict(zip(FIGURES, figures(draws).T))
    allowed = ERRORS * np.nan_to_num(table["mcse"]) + 3e-3 * (table["sd"] == 0) + 1e-9
    assert (abs(table["mean"] - np.ravel(expected)) <= allowed).all(), (table["mean"], expected)


def assert_moments(draws, states, logs):
    weights = special.softmax(logs)
    mean = np.tensordot(weights, states, 1)
    assert_means(draws, mean)
    assert_means((draws - mean) ** 2, np.tensordot(weights, (states - mean) ** 2, 1))


def table(counts, means, bound=""):
    counts = np.array(counts)
    data = dict(zip("RC", counts.shape), m=means, r=counts.sum(1), c=counts.sum(0))
    return TABLE.replace("BOUND", bound), data


def tables_like(counts):
    r, c = np.sum(counts, 1), np.sum(counts, 0)
    rows = [
        [row for row in itertools.product(range(total + 1), repeat=len(c)) if sum(row) == total]
        for total in r[:-1]
    ]
    tops = np.array(list(itertools.product(*rows)))
    return np.concatenate([tops, c - tops.sum(1, keepdims=True)], 1)


@BOTH
@pytest.mark.parametrize(
    ("counts", "means", "most"),
    [
        ([[3, 3, 3]] * 3, [[3, 1, 2], [1, 5, 2], [2, 2, 0.5]], None),
        (2 - 2 * np.eye(3, dtype=int), 2 - 2 * np.eye(3), None),  # only a cycle of six cells moves
        (np.eye(4, dtype=int), np.arange(1, 17).reshape(4, 4) ** 2 % 7 + 1, 1),
        ([[0, 0, 0], [2, 1, 0], [1, 3, 0]], np.ones((3, 3)), None),  # margins of zero fix cells
    ],
    ids=["plain", "structural zeros", "permutations", "empty margins"],
)
def test_a_table_with_both_margins(counts, means, most, sampler):
    fit = fitted(*table(counts, means, f"T(, {most})" if most else ""), sampler)
    states = tables_like(counts)
    states = states[states.max((1, 2)) <= (most or np.inf)]
    assert_moments(fit["n"], states, stats.poisson.logpmf(states, means).sum((1, 2)))


@pytest.mark.parametrize(("size", "level"), [(10, 4), (4, 5000)])
def test_a_large_table_is_hypergeometric(size, level):
    counts = np.random.default_rng(1).poisson(level * np.linspace(0.5, 1.5, size), (size, size))
    fit = fitted(*table(counts, np.ones((size, size))))
    cell = stats.hypergeom(counts.sum(), counts.sum(1)[:, None], counts.sum(0))
    assert_means(fit["n"], cell.mean())
    assert_means((fit["n"] - cell.mean()) ** 2, cell.var())


def test_a_cube_with_all_its_margins_visits_the_latin_squares():
    means, ones = np.random.default_rng(1).uniform(0.8, 1.25, (3, 3, 3)), np.ones((3, 3))
    fit = fitted(CUBE, {"K": 3, "m": means, "a": ones, "b": ones, "c": ones})
    squares = itertools.product(itertools.permutations(range(3)), repeat=3)
    states = np.eye(3)[np.array(list(squares))]
    states = states[(states.sum(1) == 1).all((1, 2))]
    assert_moments(fit["n"], states, (states * np.log(means)).sum((1, 2, 3)))


TRIPLES = {
    "y ~ dbin(1, a + b + c)": (9, lambda a, b, c: a + b + c == 9),
    "y ~ dbin(0.999, a + b)": (9, lambda a, b, c: stats.binom.pmf(9, a + b, 0.999)),
    "y ~ dnorm(a + b, 100)": (9, lambda a, b, c: stats.norm.pdf(9, a + b, 0.1)),
    "y ~ dbern(equals(2 * a + 3 * b + 5 * c, 31))": (
        1,
        lambda a, b, c: 2 * a + 3 * b + 5 * c == 31,
    ),
    "t <- 0.5 * a; u <- 0.75 * b; y ~ dsum(t, u)": (6, lambda a, b, c: 2 * a + 3 * b == 24),
    "y ~ dbern((a == b) * (b == c + 1))": (1, lambda a, b, c: (a == b) & (b == c + 1)),
    "y ~ dbern(a != b)": (0, lambda a, b, c: a == b),
    "y ~ dbern(equals(a, b))": (0, lambda a, b, c: a != b),
    "y ~ dbern(step(a + b - 7) * step(7 - a - b))": (1, lambda a, b, c: a + b == 7),
    "y ~ dround(a - b + 0.2, 0)": (2, lambda a, b, c: a - b == 2),
    "y ~ dround(a * b / 1.1, 0)": (11, lambda a, b, c: a * b == 12),
    "y ~ dbern(equals(a * b, 24))": (1, lambda a, b, c: a * b == 24),
    "y ~ dbern(equals(a * b, 12) * equals(b * c, 12))": (
        1,
        lambda a, b, c: (a * b == 12) & (a == c),
    ),
    "y ~ dbern(a * b == 12 && a + b + c == 10)": (
        1,
        lambda a, b, c: (a * b == 12) & (a + b + c == 10),
    ),
    "y ~ dbern(equals(pow(a - 5, 2), 16))": (1, lambda a, b, c: abs(a - 5) == 4),
    "y ~ dbern(equals(a, b) + equals(a, b + 3))": (1, lambda a, b, c: (a == b) | (a == b + 3)),
}


@BOTH
@pytest.mark.parametrize("tie", TRIPLES)
def test_three_counts_with_a_tie(tie, sampler):
    (y, likelihood), states = TRIPLES[tie], np.indices((30,) * 3).reshape(3, -1)
    text = f"a ~ dpois(3); b ~ dpois(4); c ~ dpois(2); x <- c(a, b, c); {tie}"
    with np.errstate(divide="ignore"):
        logs = stats.poisson.logpmf(states.T, [3, 4, 2]).sum(1) + np.log(likelihood(*states) * 1.0)
    assert_moments(fitted(text, {"y": y}, sampler)["x"], states.T, logs)


def test_a_label_that_is_summed_out_still_moves_with_its_partner():
    text = "a ~ dbin(0.3, 10); b ~ dpois(6); y ~ dbern(equals(a, b))"
    values = np.arange(11)
    logs = stats.binom.logpmf(values, 10, 0.3) + stats.poisson.logpmf(values, 6)
    assert_moments(fitted(text, {"y": 1})["b"], values, logs)


@BOTH
def test_labels_with_observed_counts(sampler):
    text = """for (i in 1:7) { z[i] ~ dcat(p[]); y[i] ~ dnorm(z[i], 1)
      for (k in 1:3) { is[i, k] <- equals(z[i], k) } }
    for (k in 1:3) { n[k] ~ sum(is[, k]) }"""
    y, n = np.linspace(0, 4, 7), [2, 4, 1]
    states = np.array(list(set(itertools.permutations(np.repeat([1, 2, 3], n)))))
    fit = fitted(text, {"y": y, "n": n, "p": [1, 1, 1]}, sampler)
    assert_moments(fit["z"], states, stats.norm.logpdf(y, states).sum(1))


@pytest.mark.parametrize("tie", ["k ~ sum(z[])", "k ~ dbin(1, sum(z[]))"])
def test_many_indicators_with_an_observed_count(tie):
    text = f"for (i in 1:200) {{ z[i] ~ dbern(p[i]) }}; first <- sum(z[1:100]); {tie}"
    fit = fitted(text, {"p": np.repeat([0.5, 0.25], 100), "k": 60})
    assert_means(fit["first"], stats.nchypergeom_fisher(200, 100, 60, 3).mean())


@pytest.mark.parametrize("tie", ["s - 2 * trunc(s / 2) == 1", "s == 3 || s == 5 || s == 7"])
def test_indicators_with_an_odd_total(tie):
    fit = fitted(
        f"for (i in 1:20) {{ z[i] ~ dbern(0.3) }}; s <- sum(z[]); y ~ dbern({tie})", {"y": 1}
    )
    totals = np.arange(1, 20, 2) if "trunc" in tie else np.array([3, 5, 7])
    assert_moments(fit["s"], totals, stats.binom.logpmf(totals, 20, 0.3))


def test_labels_that_must_all_differ():
    text = """for (i in 1:14) { z[i] ~ dcat(p[]) }
    for (i in 2:14) { for (j in 1:(i - 1)) { y[i, j] ~ dbern(z[i] != z[j]) } }"""
    assert_means(fitted(text, {"p": np.ones(14), "y": np.ones((14, 14))})["z"], np.full(14, 7.5))


def test_a_count_that_real_cells_tie_to_another():
    text = "a ~ dpois(3); b ~ dpois(2); x ~ dnorm(0, 1); s ~ dsum(a, x); t ~ dsum(b, x)"
    a = np.arange(1, 20)
    logs = stats.poisson.logpmf(a, 3) + stats.poisson.logpmf(a - 1, 2) + stats.norm.logpdf(2.5 - a)
    assert_moments(fitted(text, {"s": 2.5, "t": 1.5})["a"], a, logs)


def test_a_copy_made_by_a_certain_probability():
    text = "a ~ dbern(0.3); b ~ dbern(a); c ~ dbern(b); y ~ dnorm(c, 1)"
    assert_moments(fitted(text, {"y": 1.5}, "gibbs")["a"], np.arange(2), np.log([0.7, 0.3 * np.e]))


@BOTH
def test_real_cells_with_both_margins(sampler):
    text = TABLE.replace("dpois(m[i, j]) BOUND", "dnorm(0, 1)")
    r, c = np.array([1.5, -2, 5]), np.array([0.1, 0.4, 3, 1])
    fit = fitted(text, {"R": 3, "C": 4, "r": r, "c": c}, sampler)
    mean = r[:, None] / 4 + c / 3 - r.sum() / 12
    assert_means(fit["n"], mean)
    assert_means((fit["n"] - mean) ** 2, np.full(12, 2 / 3 * 3 / 4))


STUCK = {
    "z": "z[1] ~ dbern(0.5); for (i in 2:40) { z[i] ~ dbern(z[i - 1]) }; y ~ dnorm(z[40], 1)",
    "a": "a ~ dpois(1000); b ~ dpois(2000); y ~ dbern(equals(a * a - b, 998000))",
    "k": "k ~ dcat(c(1, 1)); x ~ dunif(k, k + 1); y ~ dnorm(x, 0.01)",
}


@pytest.mark.parametrize("name", STUCK)
def test_cells_that_hold_one_another_in_place_are_named(name):
    options = {"sampler": "gibbs", "chains": 1, "draws": 200, "warmup": 50, "monitor": "w"}
    inits = {"a": 1000, "b": 2000} if name == "a" else None
    text = STUCK[name] + "; w ~ dnorm(0, 1)"
    fit = pybugs.run(text, {"y": 1}, inits=inits, seed=1, quiet=True, **options)
    assert not fit.converged
    assert any(f"stuck: {name}" in warning for warning in fit.warnings)


HISTORY = [[1, 0, 0, 0, 1, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0, 1]]
FIXED = {
    "one table": table([[1, 1, 1], [1, 1, 0], [1, 0, 0]], np.ones((3, 3)), "T(, 1)"),
    "one product": (
        "a ~ dbin(0.3, 20); b ~ dbin(0.3, 20); c ~ dbern(0.5); y ~ dbern(a * b * c == 49)",
        {"y": 1},
    ),
    "one sum of squares": ("a ~ dpois(3); b ~ dpois(3); y ~ dbern(a * a + b * b == 18)", {"y": 1}),
    "one solution": (
        "a ~ dpois(90); b ~ dpois(90); y ~ dbin(1, a + b); z ~ dbin(1, a - b)",
        {"y": 200, "z": 20},
    ),
    "a negligible cell": table([[0, 5], [5, 0]], [[1e-9, 1], [1, 1]]),
    "sightings": (
        """p ~ dunif(0, 1); for (i in 1:2) { z[i, 1] ~ dbern(1); for (t in 2:9) {
        z[i, t] ~ dbern(0.001 * z[i, t - 1]); y[i, t - 1] ~ dbern(p * z[i, t]) } }""",
        {"y": HISTORY},
    ),
    "unborn, alive, dead": (
        """for (i in 1:2) { z[i, 1] ~ dcat(m[1, ]); for (t in 2:9) {
        z[i, t] ~ dcat(m[z[i, t - 1], ]); y[i, t - 1] ~ dbern(0.5 * equals(z[i, t], 2)) } }""",
        {"y": HISTORY, "m": [[1, 1, 0], [0, 1, 1], [0, 0, 1]]},
    ),
    "an empty site": (
        """N[1] ~ dpois(1.0E-9); for (t in 2:6) { S[t] ~ dbin(0.5, N[t - 1]); G[t] ~ dpois(1.0E-9)
        N[t] <- S[t] + G[t] }; for (t in 1:6) { y[t] ~ dbin(0.5, N[t]) }""",
        {"y": np.zeros(6)},
    ),
}


@pytest.mark.parametrize("name", FIXED)
def test_cells_with_nowhere_to_go_raise_no_alarm(name):
    fitted(*FIXED[name], "gibbs")


def test_real_cells_on_a_curve_do_not_converge():
    text = "a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dbern(equals(a * b, 2))"
    fit = pybugs.run(text, {"y": 1}, inits={"a": 1, "b": 2}, draws=2000, seed=1, quiet=True)
    assert any(
        "not converged" in warning and re.search("a, b|b, a", warning) for warning in fit.warnings
    )


def test_a_saved_table_goes_on_as_if_it_had_not_stopped(tmp_path):
    model = pybugs.Model(*table(np.full((3, 3), 3), np.ones((3, 3))))
    model.sample(100, seed=1, quiet=True).save(tmp_path / "fit.nc")
    resumed = pybugs.load(tmp_path / "fit.nc")
    resumed.extend(100, quiet=True)
    assert np.array_equal(resumed["n"], model.sample(200, seed=1, quiet=True)["n"])
