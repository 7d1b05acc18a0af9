"""The verdict tells ridges, relabellings and mirror images from slow mixing."""

import numpy as np
import pytest

import pybugs
from pybugs import sampling

RANDOM = np.random.default_rng(1)
GROUPS, X = np.repeat(np.arange(1, 6), 8), RANDOM.normal(size=(40, 3))
COUNTS = {"y": RANDOM.poisson(20, 40), "g": GROUPS, "x": X[:, 0]}
LEVEL = """for (i in 1:40) {{ e[i] <- a + b[g[i]] + c * x[i]  y[i] ~ {likelihood} }}
           for (j in 1:5) {{ b[j] ~ {prior} }}  a ~ {prior}  c ~ {prior}  half <- a / 2"""
VAGUE_LEVEL = LEVEL.format(likelihood="dpois(exp(e[i]))", prior="dnorm(0, 1.0E-6)")
TRAITS = RANDOM.normal(size=(60, 2))
SCORES = TRAITS[:, :1] * [1, 0.8, 1.2, 0.7] + RANDOM.normal(0, 0.4, (60, 4))
FACTOR = """for (i in 1:60) { f[i] ~ dnorm(0, 1)
                              for (j in 1:4) { y[i, j] ~ dnorm(l[j] * f[i], t) } }
            for (j in 1:4) { l[j] ~ dnorm(0, 0.1) }  t ~ dgamma(1, 0.1)"""


@pytest.fixture(autouse=True)
def low_cap(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_DRAWS", 8000)


def run(text, data, sampler="gibbs", **options):
    return pybugs.run(f"model {{ {text} }}", data, seed=1, quiet=True, sampler=sampler, **options)


def told(fit):
    return " ".join(fit.warnings)


@pytest.mark.parametrize("prior", ["dflat()", "dnorm(0, 1.0E-6)", "dnorm(0, 0.01)"])
@pytest.mark.parametrize("likelihood", ["dnorm(e[i], 1)", "dpois(exp(e[i]))"])
def test_a_common_level_is_named_and_ends_the_run(likelihood, prior):
    fit = run(LEVEL.format(likelihood=likelihood, prior=prior), COUNTS)
    assert not fit.converged and fit.length == 1000
    assert "do not identify b, a, but only combinations such as a + b[i], e:" in told(fit)
    assert "c, e converged" in told(fit) and "cap" not in told(fit) and "R-hat" not in told(fit)
    (ridge,) = fit.record.ridges
    assert ridge.variables == ["a", "b", "half"] and ridge.endless == (prior == "dflat()")


def test_an_endless_ridge_is_not_taken_for_modes():
    fit = run(LEVEL.format(likelihood="dnorm(e[i], 1)", prior="dflat()"), COUNTS, "auto")
    assert not fit.converged and fit.length < 8000
    assert "a + b[i]" in told(fit) and "modes" not in told(fit)


RIDGES = {
    "rasch": (
        """for (i in 1:200) { t[i] ~ dnorm(m, 1)
                              for (j in 1:4) { y[i, j] ~ dbern(ilogit(t[i] - d[j])) } }
           for (j in 1:4) { d[j] ~ dnorm(0, 1.0E-4) }  m ~ dnorm(0, 1.0E-4)""",
        {"y": RANDOM.integers(0, 2, (200, 4))},
        "m - d[i]",
    ),
    "cohorts": (
        """for (i in 1:4) { for (j in 1:4) { y[i, j] ~ dnorm(a[i] + p[j] + c[4 - i + j], 100) }
                            a[i] ~ dflat()  p[i] ~ dflat() }
           for (k in 1:7) { c[k] ~ dflat() }""",
        {"y": RANDOM.normal(size=(4, 4))},
        "shift in 3 ways",
    ),
    "collinear": (
        """for (i in 1:40) { y[i] ~ dnorm(inprod(b[], x[i, ]), 1) }
           for (j in 1:4) { b[j] ~ dflat() }""",
        {"y": X[:, 0], "x": X[:, [0, 1, 2, 1]]},
        "b[2], b[4], but only combinations such as b[2] + b[4]",
    ),
    "ratio": (
        "for (i in 1:40) { y[i] ~ dpois(a / b) }  a ~ dlnorm(0, 0.01)  b ~ dlnorm(0, 0.01)",
        COUNTS,
        "a / b",
    ),
    "one visit": (
        """for (i in 1:400) { z[i] ~ dbern(psi)  y[i] ~ dbern(z[i] * p) }
           psi ~ dunif(0, 1)  p ~ dunif(0, 1)""",
        {"y": np.arange(400) % 4 == 0},
        "psi * p",
    ),
    "two logits": (
        "y ~ dbin(ilogit(a) * ilogit(b), 5000)  a ~ dnorm(0, 0.3)  b ~ dnorm(0, 0.3)",
        {"y": 1500},
        "ilogit(a) * ilogit(b)",
    ),
    "two variances": (
        """for (i in 1:400) { u[i] ~ dnorm(0, s)  y[i] ~ dnorm(u[i], t) }
           s ~ dgamma(0.001, 0.001)  t ~ dgamma(0.001, 0.001)""",
        {"y": RANDOM.normal(size=400)},
        "1 / s + 1 / t",
    ),
    "factor scale": (
        FACTOR.replace("dnorm(0, 1)", "dnorm(0, s)").replace("dnorm(0, 0.1)", "dlnorm(0, 0.01)")
        + "  s ~ dlnorm(0, 0.01)",
        {"y": SCORES},
        "l[i] * f[j]",
    ),
    "rotation": (
        """for (i in 1:60) { for (k in 1:2) { f[i, k] ~ dnorm(0, 1) }
                             for (j in 1:6) { y[i, j] ~ dnorm(inprod(l[j, ], f[i, ]), 25) } }
           for (j in 1:6) { for (k in 1:2) { l[j, k] ~ dnorm(0, 0.1) } }""",
        {"y": TRAITS @ RANDOM.normal(size=(2, 6)) + RANDOM.normal(0, 0.2, (60, 6))},
        "can be rotated",
    ),
}


@pytest.mark.parametrize("name", RIDGES)
def test_ridges_of_other_kinds(name):
    text, data, words = RIDGES[name]
    fit = run(text, data)
    assert words in told(fit) and len(fit.record.ridges) == 1
    assert not fit.converged and fit.length < 8000


SLOW = {
    "hierarchy": (
        """for (i in 1:40) { y[i] ~ dnorm(a + b[g[i]], 100) }
           for (j in 1:5) { b[j] ~ dnorm(0, t) }  a ~ dflat()  t ~ dgamma(0.001, 0.001)""",
        {"y": 3 * GROUPS + X[:, 0] / 10, "g": GROUPS},
    ),
    "funnel": (
        """for (i in 1:40) { y[i] ~ dnorm(u[i], 0.01)  u[i] ~ dnorm(m, t) }
           m ~ dflat()  t ~ dgamma(0.001, 0.001)""",
        COUNTS,
    ),
    "nearly collinear": (
        RIDGES["collinear"][0],
        {"y": X[:, 0], "x": X[:, [0, 1, 2, 1]] + RANDOM.normal(0, 1e-3, (40, 4))},
    ),
    "a scale that a prior fixes, and chains in both mirror images": (FACTOR, {"y": SCORES}),
}


@pytest.mark.parametrize("name", SLOW)
def test_slow_mixing_is_not_taken_for_a_ridge(name, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_DRAWS", 2000)
    fit = run(*SLOW[name], inits=[{"l": [side] * 4} for side in (-1, 1)])
    assert not fit.record.ridges and fit.length == 2000 and "its cap" in told(fit)


def test_a_ridge_matters_only_to_what_is_monitored_on_it():
    assert run(VAGUE_LEVEL, COUNTS, monitor="c,e").converged
    fit = run(VAGUE_LEVEL, COUNTS, monitor="c,half")
    assert fit.length == 1000 and "a + b[i]" in told(fit) and "c converged" in told(fit)


def test_a_ridge_is_saved_and_looking_for_it_changes_no_draw(tmp_path):
    fit = run(VAGUE_LEVEL, COUNTS, draws=1000)
    fit.save(tmp_path / "fit.nc")
    loaded = pybugs.load(tmp_path / "fit.nc")
    assert loaded.warnings == fit.warnings and "a + b[i]" in told(loaded)
    assert loaded.as_dict()["unidentified"][0]["kind"] == "level"
    fit.extend(200)
    np.testing.assert_array_equal(fit["a"], run(VAGUE_LEVEL, COUNTS, draws=1200)["a"])


@pytest.mark.parametrize("kinds", [2, 3, 6])
def test_label_switching_is_told_as_such(kinds):
    text = """for (i in 1:length(y)) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], t) }
              for (k in 1:K) { m[k] ~ dnorm(0, 0.001)  w[k] <- 1 }
              t ~ dgamma(1, 1)  top <- max(m[])"""
    y = np.random.default_rng(1).normal(8 * np.repeat(np.arange(kinds), 15))
    fit = run(text, {"y": y, "K": kinds}, "auto")
    assert fit.length == 1000 and "can switch labels" in told(fit)
    assert fit.converged or "t, top converged" in told(fit)


def test_a_mirror_image_is_told_as_such():
    fit = run(FACTOR, {"y": SCORES}, "auto")
    assert fit.length == 1000 and "l, f can be mirrored" in told(fit)


STICK = """for (i in 1:45) { z[i] ~ dcat(w[])  y[i] ~ dnorm(m[z[i]], t) }
           v[1] ~ dbeta(1, 2)  v[2] ~ dbeta(1, 2)  t ~ dgamma(1, 1)
           w[1] <- v[1]  w[2] <- (1 - v[1]) * v[2]  w[3] <- 1 - w[1] - w[2]
           for (k in 1:3) { m[k] ~ dnorm(centre[k], 0.001) }
           average <- inprod(w[], m[])  gap <- m[2] - m[1]"""


@pytest.mark.parametrize("centre", [[0, 0, 0], [-8, 0, 8]])
def test_labels_switch_without_a_search_unless_priors_tell_them_apart(centre, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_DRAWS", 2000)
    y = np.random.default_rng(1).normal(np.repeat([-8, 0, 8], 15))
    fit = run(STICK, {"y": y, "centre": centre}, inits=[{"m": [-8, 0, 8]}, {"m": [8, 0, -8]}])
    if any(centre):
        assert "labels" not in told(fit) and fit.length == 2000
    else:
        assert "can switch labels, which changes gap, m, v, w, z," in told(fit)
        assert "t, average converged" in told(fit) and fit.length == 1000
