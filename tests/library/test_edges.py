"""Ties, zeros and matrices, with values that JAGS 4.3.1 or a formula gives."""

import numpy as np
import pytest
from scipy import stats

import pybugs
from pybugs.library import DISTRIBUTIONS, FUNCTIONS

ARRAYS = {"M": [[5, 4, 6], [1, 2, 3]], "I": [[1, 3, 5], [2, 4, 6]], "v": [10, 20, 30, 40, 50, 60]}


def sample(code, data=None):
    return pybugs.run(code, data, draws=4000, warmup=200, chains=1, seed=1, quiet=True)


def assert_mean(draws, expected):
    """Within four Monte Carlo errors, if a quarter of the draws are effective."""
    assert abs(np.mean(draws) - expected) <= 4 * np.std(draws) / np.sqrt(draws.size / 4)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a <- rank(M)", [5, 1, 4, 2, 6, 3]),
        ("a <- order(M)", [2, 4, 6, 3, 1, 5]),
        ("a <- sort(M)", [1, 2, 3, 4, 5, 6]),
        ("a <- v[I]", ARRAYS["v"]),
        ("a[I] <- v", ARRAYS["v"]),
        ("a <- inprod(M, v)", 750),
        ("a <- inprod(M, t(M))", 76),
        ("a <- rep(v, I)", np.repeat(ARRAYS["v"], range(1, 7))),
        ("a <- dinterval(2.5, I)", 2),
        ("a <- c(pnegbin(0, 0.3, 0), dnegbin(1, 0.3, 0), qnegbin(0.5, 0.3, 0))", [1, 0, 0]),
        ("a <- c(pexp(1, 2), qexp(0.5, 2))", [1 - np.exp(-2), np.log(2) / 2]),
        ("a <- logdensity.dirch(c(0.3, 0.3, 0.3), c(2, 2, 2))", np.log(120 * 0.3**3)),
        ("a <- logdensity.dirch(c(0.2, 0.3, 0.5), c(1, 0, 2))", -np.inf),
        ("a <- logdensity.sample(c(0, 0, 1, 1), c(1, 2, 3, 10), 2)", np.log(30 / 71)),
    ],
)
def test_values(code, expected):
    graph = pybugs.Model(code, ARRAYS).graph
    np.testing.assert_allclose(graph.memory.value[graph.variables["a"].cells], expected)


def test_every_distribution_has_its_functions_once():
    for name, entries in DISTRIBUTIONS.items():
        for entry in (e for e in entries if not e.function and e.name != "dloglik"):
            for prefix in ["d", "logdensity.", *["p", "q", "cdf."] * bool(entry.log_tails)]:
                readings = FUNCTIONS[prefix + name.removeprefix("d")]
                assert [f.derived for f in readings if f.accepts(1 + len(entry.parameters))] == [1]


@pytest.mark.parametrize(
    ("rounding", "y", "first", "last"),
    [
        ("x, -1", 10, 6, 14),
        ("x, -1", 20, 15, 25),
        ("x / 2, 0", 7, 14, 14),
        ("x / 2, 0", 6, 11, 13),
        ("x / 4, 1", 3.2, 13, 13),
    ],
)
def test_ties_of_a_count_go_to_even(rounding, y, first, last):
    draws = sample(f"x ~ dpois(16)  y ~ dround({rounding})", {"y": y})["x"]
    assert (draws.min(), draws.max()) == (first, last)
    steps = np.arange(last - first + 1)
    assert_mean(draws - first, np.average(steps, weights=stats.poisson(16).pmf(first + steps)))


def test_a_negative_binomial_of_size_zero_is_zero():
    fit = sample("a ~ dnegbin(0.3, 0) T(, 4)  b ~ dnegbin(0, 0)")
    assert not fit["a"].any() and not fit["b"].any()
    other = 0.09 / stats.nbinom(2, 0.3).cdf(3)
    fit = sample("r ~ dbern(0.5)  y ~ dnegbin(0.3, 2 * r) T(, 3)", {"y": 0})
    assert_mean(fit["r"], other / (1 + other))


@pytest.mark.parametrize(
    ("relation", "y"),
    [
        ("ddirch(c(1, r, 2))", [0.2, 0.3, 0.5]),
        ("dmulti(c(1, r, 2), 3)", [1, 1, 1]),
        ("dcat(c(1, r, 2))", 2),
    ],
)
def test_a_weight_of_zero_gives_nothing(relation, y):
    assert sample(f"r ~ dbern(0.5)  y ~ {relation}", {"y": y})["r"].all()


def test_shares_may_be_rounded_but_no_percentages():
    code = "a ~ dgamma(2, 1)  p ~ ddirch(c(a, 1, 1))"
    assert sample(code, {"p": [0.33, 0.33, 0.33]})["a"].std() > 0
    with pytest.raises(pybugs.BugsError, match="sum to 1"):
        sample(code, {"p": [0.5, 0.5, 0.5]})


def test_subsets_are_drawn_from_their_density():
    # Drawing one element at a time would give 0.90.
    assert_mean(sample("x ~ dsample(c(1, 2, 3, 10), 2)")["x"][..., 3], 60 / 71)
