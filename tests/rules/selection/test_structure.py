"""The rule finds the same regression however it is spelled, and gives back what does not fit."""

import numpy as np
import pytest

import pybugs
from pybugs.rules.selection.structure import find_structure, find_structures

PRIORS = "for (j in 1:p) { g[j] ~ dbern(0.5); b[j] ~ dnorm(0, 1) }"
PRODUCT = "for (j in 1:p) { t[j] <- g[j] * b[j] }"
NORMAL = "y[i] ~ dnorm(m[i], tau)"


def build(predictor, rest=PRIORS + PRODUCT, likelihood=NORMAL, n=20, p=3):
    random = np.random.default_rng(0)
    text = f"""model {{
        for (i in 1:n) {{ {predictor}; {likelihood} }}
        {rest}
        a ~ dnorm(0, 0.01); tau ~ dgamma(1, 1)
    }}"""
    data = {"n": n, "p": p, "x": random.normal(size=(n, p)), "y": np.arange(n) % 2}
    data |= {"group": np.arange(n) % 2 + 1} if "group" in text else {}
    return pybugs.Model(text, data)


def found(model):
    structure = find_structure(model.posterior.density)
    if structure is None:
        return None
    roles = (structure.indicators, structure.coefficients, structure.prior.shares)
    return tuple(set(model.graph.describe(role.cells).split(", ")) - {""} for role in roles)


INPROD = "m[i] <- a + inprod(x[i,], t[])"
TERMS = "for (j in 1:p) { s[i,j] <- g[j] * b[j] * x[i,j] }; m[i] <- a + sum(s[i,])"
SPELLINGS = {
    "sum": (TERMS, PRIORS),
    "inprod": (INPROD, PRIORS + PRODUCT),
    "vector product": ("m[i] <- a + x[i,] %*% (g * b)", PRIORS),
    "matrix product": ("m[i] <- e[i] + a", PRIORS + PRODUCT + "e <- x %*% t"),
    "gated columns": ("m[i] <- a + inprod(b[], g[] * x[i,])", PRIORS),
    "written out": ("m[i] <- a + g[1]*b[1]*x[i,1] + x[i,2]*(b[2]*g[2]) + b[3]*x[i,3]*g[3]", PRIORS),
    "ifelse": (INPROD, PRIORS + "for (j in 1:p) { t[j] <- ifelse(g[j] == 1, b[j], 0) }"),
    "step": (INPROD, PRIORS + "for (j in 1:p) { t[j] <- step(g[j] - 0.5) * b[j] }"),
    "indexed": (
        INPROD,
        PRIORS + "for (j in 1:p) { c[j,1] <- 0; c[j,2] <- b[j]; t[j] <- c[j, g[j] + 1] }",
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_design(spelling):
    model = build(*SPELLINGS[spelling])
    assert found(model) == ({"g"}, {"a", "b"}, set())
    structure = find_structure(model.posterior.density)
    columns = structure.design[structure.variants.parents[:, 0] >= 0]
    np.testing.assert_allclose(np.abs(columns.T), np.abs(model.data["x"]))


@pytest.mark.parametrize(("n", "p"), [(6, 20), (18, 30), (12, 340)])
@pytest.mark.parametrize("spelling", ["sum", "inprod"])
def test_long_sums_over_few_rows(spelling, n, p):
    assert found(build(*SPELLINGS[spelling], n=n, p=p)) == ({"g"}, {"a", "b"}, set())


@pytest.mark.parametrize("p", [1, 3, 6])
@pytest.mark.parametrize(
    "likelihood",
    [
        "y[i] ~ dbern(q[i]); logit(q[i]) <- m[i]",
        "y[i] ~ dbern(exp(m[i]) / (1 + exp(m[i])))",
        "y[i] ~ dbern(max(1.0E-6, min(0.999999, 1 / (1 + exp(-m[i])))))",
        "y[i] ~ dbin(q[i], 4); cloglog(q[i]) <- m[i]",
        "y[i] ~ dbin(phi(m[i]), 3)",
        "y[i] ~ dpois(i * exp(m[i]))",
        "y[i] ~ dnegbin(tau / (tau + exp(m[i])), tau)",
        "y[i] ~ dt(m[i], tau, 4)",
        "y[i] ~ dnorm(m[i], tau * i)",
    ],
)
def test_any_smooth_likelihood(likelihood, p):
    assert found(build(INPROD, likelihood=likelihood, p=p)) == ({"g"}, {"a", "b"}, set())


@pytest.mark.parametrize("prior", ["dbeta(2, 3)", "dunif(0, 1)"])
def test_a_beta_inclusion_probability_is_integrated_out(prior):
    rest = PRIORS.replace("0.5", "w") + PRODUCT + f"w ~ {prior}"
    assert found(build(INPROD, rest)) == ({"g"}, {"a", "b"}, {"w"})


def test_another_inclusion_probability_is_conditioned_on():
    rest = PRIORS.replace("0.5", "w") + PRODUCT + "w ~ dunif(0.1, 0.6)"
    assert found(build(INPROD, rest)) == ({"g"}, {"a", "b"}, set())


def test_random_effects_move_along_unless_each_has_one_count():
    rest = PRIORS + PRODUCT + "for (k in 1:n) { u[k] ~ dnorm(0, tau) }"
    counts = "y[i] ~ dpois(exp(m[i]))"
    assert found(build(INPROD + " + u[group[i]]", rest, counts))[1] == {"a", "b", "u[1]", "u[2]"}
    assert found(build(INPROD + " + u[i]", rest, counts))[1] == {"a", "b"}


def test_each_predictor_has_its_own_structure():
    second = (PRIORS + PRODUCT).replace("g[", "h[").replace("b[", "c[").replace("t[", "v[")
    likelihood = "y[i] ~ dnorm(m[i], exp(inprod(x[i,], v[])))"
    model = build(INPROD, PRIORS + PRODUCT + second, likelihood)
    described = (model.graph.describe(s.cells) for s in find_structures(model.posterior.density))
    assert {frozenset(names.split(", ")) for names in described} == {
        frozenset("gba"),
        frozenset("hc"),
    }


def test_an_indicator_with_another_child_is_given_back():
    model = build(INPROD, likelihood="y[i] ~ dnorm(m[i], tau + g[2])")
    assert found(model)[0] == {"g[1]", "g[3]"}


@pytest.mark.parametrize(
    ("predictor", "rest", "likelihood"),
    [
        (INPROD, PRIORS.replace("dnorm", "ddexp") + PRODUCT, NORMAL),
        (INPROD, PRIORS.replace("dnorm(0, 1)", "dnorm(0, 1) T(0,)") + PRODUCT, NORMAL),
        (INPROD, PRIORS + PRODUCT, "y[i] ~ ddexp(m[i], tau)"),
        (INPROD, PRIORS + PRODUCT, "y[i] ~ dpois(m[i] + 9)"),
        ("z[i] ~ dbern(0.5); m[i] <- a + z[i] * d", "d ~ dnorm(0, 1)", NORMAL),
        ("z[i] ~ dbern(0.1); d[i] ~ dnorm(0, 1); m[i] <- a + z[i] * d[i]", "", NORMAL),
        ("z[i] ~ dbern(0.5); m[i] <- a", "", "y[i] ~ dbern(z[i] * ilogit(m[i]))"),
    ],
    ids=["Laplace slab", "bounded", "kinked", "identity link", "mixture", "outliers", "occupancy"],
)
def test_other_models_are_left_alone(predictor, rest, likelihood):
    assert found(build(predictor, rest, likelihood)) is None
