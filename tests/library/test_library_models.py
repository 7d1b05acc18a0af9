"""Entries at work in whole models whose answers are known."""

import numpy as np
import pytest
from array_cases import ADJ, CORRELATIONS, LAPLACIAN, MU, NEW, NUM, PAIR, POINT, SITES, WEIGHTS
from scipy.spatial.distance import cdist

import pybugs
from pybugs import BugsError, Model

MAP = {"adj": ADJ, "w": WEIGHTS, "num": NUM}


def sample(text, data=None, draws=1500):
    return pybugs.run(text, data, draws=draws, warmup=300, chains=2, seed=1, quiet=True)


def assert_means(draws, wanted):
    """Within 4.5 Monte Carlo errors, found from batch means."""
    batches = draws.reshape(30, -1, *draws.shape[2:]).mean(1)
    assert (abs(batches.mean(0) - wanted) <= 4.5 * batches.std(0, ddof=1) / 30**0.5 + 1e-9).all()


def test_predictions_borrow_the_parameters_of_their_own_field():
    text = """
    for (k in 1:2) { S[k, 1:3] ~ spatial.exp(mu[], x[], y[], tau[k], phi[k], 1.3) }
    for (j in 1:2) { for (m in 1:2) { one[j, m] ~ spatial.unipred(0, u[m], v[m], S[j, ]) } }
    both[1:2] ~ spatial.pred(zero[], u[], v[], S[2, ])
    same ~ spatial.unipred(mu[2], x[2], y[2], S[1, ])
    """
    fields, taus, phis = np.array([POINT, -POINT]), [1, 4], [0.8, 0.3]
    data = {"S": fields, "mu": MU, "tau": taus, "phi": phis, "zero": [0, 0]}
    fit = sample(text, data | dict(zip("xyuv", [*SITES, *NEW])))
    points = np.hstack([SITES, NEW]).T
    for k in range(2):
        whole = CORRELATIONS["exp"][1](cdist(points, points), phis[k], 1.3) / taus[k]
        weights = np.linalg.solve(whole[:3, :3], whole[:3, 3:]).T
        mean, covariance = weights @ (fields[k] - MU), whole[3:, 3:] - weights @ whole[:3, 3:]
        assert_means(fit["one"][:, :, k], mean)
        assert_means((fit["one"][:, :, k] - mean) ** 2, np.diag(covariance))
    assert_means((fit["both"] - mean).prod(-1), covariance[0, 1])
    assert abs(fit["same"] - POINT[1]).max() < 1e-3


def test_a_prediction_needs_a_field():
    with pytest.raises(BugsError, match=r"S\[\] must come from one statement with spatial.exp"):
        Model("z ~ spatial.unipred(0, 1, 1, S[])", {"S": POINT})


@pytest.mark.parametrize("node", ["b[k, i]", "b[i, k]"])
def test_mv_car_has_its_normal_posterior_in_either_layout(node):
    whole = node.replace("k", "1:2").replace("i", "1:7")
    text = f"""
    {whole} ~ mv.car(adj[], w[], num[], P[,])
    for (k in 1:2) {{ for (i in 1:7) {{
        y[k, i] ~ dnorm({node}, 1)
        shown[k, i] <- {node}
    }} }}
    """
    y = np.random.default_rng(1).normal(size=(2, 7))
    basis = np.kron(np.eye(2), np.vstack([np.eye(5), -np.ones(5), np.zeros(5)]))
    precision = basis.T @ (np.kron(PAIR, LAPLACIAN) + np.eye(14)) @ basis
    mean = basis @ np.linalg.solve(precision, basis.T @ y.ravel())
    assert_means(sample(text, MAP | {"P": PAIR, "y": y})["shown"], mean.reshape(2, 7))


@pytest.mark.parametrize("prior", ["car.normal(adj[], w[], num[], tau)", "drw1(tau, 1:3)"])
def test_hidden_cells_leave_the_prior_of_the_precision_alone(prior):
    text = f"b[1:3] ~ {prior}\ntau ~ dgamma(6, 3)\nfaint ~ dnorm(b[1], 1e-12)"
    fit = sample(text, {"faint": 0, "adj": [2, 1, 3, 2], "w": [1] * 4, "num": [1, 2, 1]})
    assert_means(fit["tau"], 2)
    assert abs(fit["b"].sum(-1)).max() < 1e-9


def test_dpick_is_one_of_its_two_values():
    fit = sample("x ~ dpick(0.3, -0.5, 1.5)\ny ~ dnorm(x, 1)", {"y": 0})
    assert set(np.unique(fit["x"])) == {-0.5, 1.5}
    assert_means(fit["x"] < 0, 0.3 / (0.3 + 0.7 * np.exp(-1)))


def test_an_unknown_subset_has_its_posterior():
    fit = sample("x[1:3] ~ dsample(c(1, 2, 3), 2)\ny ~ dbern(0.2 + 0.6 * x[1])", {"y": 1})
    left_out = np.array([6 * 0.2, 3 * 0.8, 2 * 0.8])
    assert_means(fit["x"], 1 - left_out / left_out.sum())


def test_an_observed_sum_of_elements_shares_out_the_total():
    text = "for (i in 1:3) { x[i] ~ dpois(i) }\nz ~ dpois(4)\ny ~ sum(x[], z)"
    assert_means(sample(text, {"y": 20})["x"], [2, 4, 6])


def test_dhyper_is_refused_only_where_both_readings_fit():
    with pytest.raises(BugsError, match=r"dhyper.jags\(n1, n2, m, psi\) or dhyper.bugs"):
        Model("x ~ dhyper(6, 5, 8, 2)")
    (family,) = Model("x ~ dhyper(6, 5, 8, psi)\npsi ~ dexp(1)", {"x": 6}).graph.families[:1]
    assert family.distribution.name == "dhyper.jags"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b[1:2] ~ car.normal(c(2, 2), c(1, 1), c(1, 1), 1)", "not the other way round"),
        ("b[1:2] ~ car.l1(c(2, 1), c(1, 1), c(1, 2), 1)", "num sums to 3"),
        ("b[1:2] ~ car.proper(c(0, 0), c(1, 1), c(2, 1), c(1, 1), c(1, 1), 1, 2)", "max.bound"),
        ("b[1:2] ~ car.proper(c(0, 0), c(1, 1), c(2, 1), c(1, 1), c(1, 3), 1, 0)", "to equal"),
        ("b[1:2] ~ spatial.exp(c(0, 0), c(1, 1), c(2, 2), 1, 1, 1)", "coincide"),
        ("b[1:2] ~ drw1(1, c(1, 3))", "steps of 1"),
        ("x ~ dnormmix(c(1, 2), c(1, 1), c(1, 1, 1))", "differ in length"),
        ("x ~ dordered.logit(0, c(2, 1))", "to increase"),
        ("x ~ dstable(2.5, 0, 0, 1)", "at most 2"),
    ],
)
def test_bad_parameters_are_named(text, message):
    with pytest.raises(BugsError, match=message):
        Model(text)
