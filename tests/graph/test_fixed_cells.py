"""Cells that a distribution or a total fixes."""

import numpy as np
import pytest

import pybugs
from pybugs.algebra.traverse import walk

MAP = {"adj": [2, 1], "w": [1, 1], "num": [1, 1, 0], "y": 1}


def sample(code, data):
    return pybugs.run(code, data, warmup=300, chains=2, seed=1, quiet=True)


def assert_mean(draws, expected):
    """Within four Monte Carlo errors, at the 400 effective draws of a converged run."""
    assert abs(np.mean(draws) - expected) < 4 * np.std(draws) / 20


@pytest.mark.parametrize(
    ("code", "data", "value"),
    [
        ("b[1:3] ~ car.normal(adj, w, num, 1)", MAP, 0),
        ("b[1:3] ~ car.l1(adj, w, num, 1)", MAP, 0),
        ("b ~ ddirch(c(1, 2, 0))", {"y": 1}, 0),
        ("b ~ ddirch(c(0, 0, 2))  s ~ dnorm(0, 1)", {"y": 1}, 1),
        ("s ~ dgamma(2, 1)  a <- s * allowed  b ~ ddirch(a)", {"y": 1, "allowed": [1, 1, 0]}, 0),
    ],
)
def test_a_fixed_cell_is_a_constant(code, data, value):
    fit = sample(f"{code}  y ~ dnorm(b[1] + b[3], 1)", data)
    assert fit.converged
    assert (fit["b"][..., 2] == value).all()


@pytest.mark.parametrize("weight", ["2 * r", "2 - 2 * (1 - r)", "ifelse(r, 2, 0)", "two[r + 1]"])
def test_a_share_vanishes_with_its_weight(weight):
    code = f"r ~ dbern(0.5)  a <- c(1, {weight}, 1)  p ~ ddirch(a)  y ~ dcat(p)"
    fit = sample(code, {"y": 1, "two": [0, 2]})
    assert ((fit["p"][..., 1] > 0) == fit["r"]).all()
    assert_mean(fit["r"], 1 / 3)  # y = 1 has probability 1/2 without the share, and 1/4 with it


def test_a_share_that_is_all_but_ruled_out_is_not_stuck():
    assert sample("r ~ dbern(1e-9)  p ~ ddirch(c(1, r, 1))  y ~ dcat(p)", {"y": 1}).converged


@pytest.mark.parametrize("weights", ["g", "g * (1 + r)", "exp(g * r)", "g / sum(g)"])
def test_positive_weights_hide_nothing(weights):
    priors = "r ~ dbern(0.5)  for (k in 1:2) { g[k] ~ dgamma(1, 1) }"
    assert not pybugs.Model(f"{priors}  p ~ ddirch({weights})  y ~ dcat(p)", {"y": 1}).graph.hidden


def test_a_long_observed_sum_makes_no_long_formula():
    code = "for (t in 1:700) { z[t] ~ dbern(p) }  p ~ dbeta(1, 1)  s ~ sum(z[])"
    model = pybugs.Model(code, {"s": 200})
    assert max(len(walk(term.expr)) for term in model.posterior.density.terms) < 50
    fit = model.sample(500, warmup=100, chains=2, seed=1, quiet=True)
    assert (fit["z"].sum(axis=-1) == 200).all()
    assert_mean(fit["p"], 201 / 702)


def test_a_term_that_another_reads_is_not_the_one_to_give_way():
    code = "c ~ dnorm(0, 1)  a ~ dnorm(0, 1)  b <- 2 * a  s ~ dsum(c, a, b)"
    fit = sample(code, {"s": 5})
    assert np.allclose(fit["c"] + 3 * fit["a"], 5)
    assert_mean(fit["a"], 1.5)
