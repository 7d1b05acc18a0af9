"""Sensitivity to the priors, and the groups that ArviZ needs for its own checks."""

import numpy as np
import pytest
from scipy import stats

import pybugs

MEAN = "model { for (i in 1:4) { y[i] ~ dnorm(mu, 1) }; mu ~ %s }"
FOUR = {"y": [2, 3, 3, 4]}
GROUPS = """model {
  for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b * x[i], tau) }
  for (j in 1:4) { %s }
  m ~ dnorm(0, 1); s ~ dexp(1); b ~ dnorm(0, 4); tau ~ dgamma(2, 2)
}"""
CENTRED, STANDARD = "a[j] ~ dnorm(m, pow(s, -2))", "z[j] ~ dnorm(0, 1); a[j] <- m + s * z[j]"
EVERYTHING = dict.fromkeys(
    ["log_likelihood", "posterior_predictive", "prior", "prior_predictive", "log_prior"], True
)


def run(text, data, draws=2000):
    return pybugs.run(text, data, draws=draws, chains=2, seed=1, quiet=True)


def grouped(effects=CENTRED, missing=()):
    random = np.random.default_rng(0)
    x, g = random.normal(size=24), np.arange(24) % 4 + 1
    y = g + 2 * x + random.normal(size=24)
    y[list(missing)] = np.nan
    return run(GROUPS % effects, {"N": 24, "x": x, "g": g, "y": y}, 1000)


@pytest.fixture(scope="module")
def fit():
    return grouped()


def test_the_figures_are_arvizs(fit):
    arviz = pytest.importorskip("arviz")
    tree = fit.to_arviz(log_likelihood=True, log_prior=True)
    theirs, ours = arviz.psense_summary(tree, round_to=6), fit.sensitivity(fit.names)
    assert set(theirs.index) == set(ours)
    for label, row in ours.items():  # ArviZ smooths the largest weights
        for part in ("prior", "likelihood"):
            assert row[part] == pytest.approx(theirs.loc[label, part], rel=0.03, abs=0.001)


def test_the_movement_is_that_of_the_exact_posterior():
    row = run(MEAN % "dnorm(1, 4)", FOUR).sensitivity()["mu"]  # the posterior is N(2, 1/8)
    error = 4 / np.sqrt(4000)
    assert row["prior_sd"] == pytest.approx(0.5, rel=error)
    assert row["shift"] == pytest.approx(2, abs=2 * error)
    assert row["contraction"] == pytest.approx(0.5, abs=error)


def test_a_precision_written_as_an_sd_is_named():
    wrong, right = (run(MEAN % f"dnorm(0, {tau})", FOUR).sensitivity() for tau in (100, 1e-4))
    assert wrong.findings == {"mu": "prior and data conflict"}
    assert "a scale of 0.1. For a scale of 100, write 0.0001" in repr(wrong)
    assert (right.findings, right.warnings) == ({}, [])


def test_chance_is_no_finding():
    """One prior in deep conflict makes the weights uneven, and so moves unrelated nodes too."""
    text = "y ~ dnorm(a, 400); a ~ dnorm(0, 400); for (i in 1:9) { w[i] ~ dnorm(b[i], 1); %s }"
    found = run(text % "b[i] ~ dnorm(0, 1.0E-4)", {"y": 3, "w": [0] * 9}, 500).sensitivity()
    assert max(found[f"b[{i}]"]["prior"] for i in range(1, 10)) > 0.05
    assert list(found.findings) == ["a"]


@pytest.mark.parametrize("effects", [CENTRED, STANDARD])
def test_random_effects_and_missing_values_have_no_top_level_prior(effects):
    assert set(grouped(effects, [2]).sensitivity()) == {"m", "s", "b", "tau"}


def test_coefficients_with_standard_priors_are_top_level():
    text = """for (i in 1:4) { y[i] ~ dnorm(b[1] + b[2] * x[i], tau) }
      b[1] ~ dnorm(0, 1); for (j in 2:3) { b[j] ~ dnorm(0, 1) T(b[j - 1], ) }
      w ~ dnorm(b[3], tau); tau ~ dexp(1)"""
    found = run(text, FOUR | {"x": [0, 1, 2, 3], "w": 1}, 200).sensitivity()
    assert set(found) == {"tau", "b[1]", "b[2]", "b[3]"}


def test_the_priors_to_scale_can_be_chosen(fit):
    assert list(fit.sensitivity(priors="b")) == ["b"]
    assert fit.sensitivity("b", priors="m")["b"]["prior"] < fit.sensitivity()["b"]["prior"] / 2
    with pytest.raises(pybugs.BugsError, match="did you mean tau"):
        fit.sensitivity(priors="Tau")


def test_an_improper_prior_costs_only_its_own_figures(caplog):
    text = "for (i in 1:4) { y[i] ~ dnorm(mu, tau) }; mu ~ dflat(); tau ~ dgamma(4, 1)"
    flat = run(text, FOUR, 200)
    assert np.isnan(flat.sensitivity()["mu"]["shift"])
    assert flat.sensitivity()["tau"]["prior_sd"] == pytest.approx(2, rel=0.08)
    pytest.importorskip("xarray")
    assert list(flat.to_arviz(prior=True)["prior"]) == ["tau"]
    assert "no prior draws of mu" in caplog.text


def test_the_groups_hold_what_they_say(fit):
    pytest.importorskip("xarray")
    tree, data = fit.to_arviz(**EVERYTHING), fit.model.data
    assert set(tree["log_prior"]) == {"m", "s", "b", "tau"}
    np.testing.assert_allclose(tree["log_prior"]["b"], stats.norm.logpdf(fit["b"], 0, 0.5))
    for group in ("prior", "posterior"):
        a, b, tau = (tree[group][name].values for name in ("a", "b", "tau"))
        mean = a[..., data["g"].astype(int) - 1] + b[..., None] * data["x"]
        errors = (tree[f"{group}_predictive"]["y"].values - mean) * np.sqrt(tau[..., None])
        assert stats.kstest(errors.ravel(), "norm").pvalue > 1e-4


@pytest.mark.parametrize("missing", [(), (2, 5)])
def test_arvizs_plots_work(fit, missing):
    arviz, pyplot = pytest.importorskip("arviz"), pytest.importorskip("matplotlib.pyplot")
    tree = (grouped(missing=missing) if missing else fit).to_arviz(**EVERYTHING)
    plots = [
        arviz.plot_ppc_dist(tree, num_samples=3),
        arviz.plot_ppc_dist(tree, group="prior_predictive", num_samples=3),
        arviz.plot_ppc_pit(tree),
        arviz.plot_ppc_interval(tree),
        arviz.plot_loo_pit(tree),
        arviz.plot_prior_posterior(tree, var_names=["b"]),
    ]
    for plot in plots:
        lines = plot.viz["figure"].item().axes[0].lines
        assert lines and all(np.isfinite(line.get_ydata()).all() for line in lines)
    assert np.isfinite(arviz.loo_pit(tree)["y"]).sum() == 24 - len(missing)
    pyplot.close("all")


def test_arvizs_plots_of_counts_and_of_binary_data_work():
    arviz, pyplot = pytest.importorskip("arviz"), pytest.importorskip("matplotlib.pyplot")
    text = """for (i in 1:8) { n[i] ~ dpois(exp(b * i)); z[i] ~ dbern(ilogit(b * i)) }
      b ~ dnorm(0, 25)"""
    data = {"n": [1, 0, 2, 2, 4, 3, 5, 4], "z": [0, 1, 0, 1, 1, 0, 1, 1]}
    tree = run(text, data, 200).to_arviz(posterior_predictive=True)
    assert arviz.plot_ppc_rootogram(tree, var_names="n").viz["figure"].item().axes[0].collections
    assert arviz.plot_ppc_pava(tree, var_names="z").viz["figure"].item().axes[0].lines
    pyplot.close("all")


def test_the_groups_agree_on_labels_where_a_table_has_gaps():
    arviz = pytest.importorskip("arviz")
    text = "for (i in 1:3) { a[i] ~ dnorm(0, 1); for (j in 1:2) { y[i, j] ~ dnorm(a[i], 1) } }"
    model = pybugs.Model(text, {"y": [[1, 2], [None, 0], [3, 1]]}, coords={"a": ["p", "q", "r"]})
    tree = model.sample(200, seed=1, quiet=True).to_arviz(**EVERYTHING)
    assert [list(tree[g]["a_dim_0"].values) for g in ("prior", "log_prior")] == [[*"pqr"]] * 2
    assert tree["observed_data"]["y"].sel(y_dim_0="r,1") == 3
    assert np.isfinite(arviz.loo_pit(tree)["y"]).sum() == 5


def test_arviz_gets_replicates_that_are_censored_as_the_data_were():
    pytest.importorskip("xarray")
    text = "for (i in 1:6) { t[i] ~ dexp(r) C(limit[i], ) }; r ~ dgamma(1, 1)"
    data = {"t": [0.5, 1, 1.5, None, None, None], "limit": [0, 0, 0, 2, 2, 2]}
    replicates = run(text, data, 200).to_arviz(posterior_predictive=True)["posterior_predictive"]
    assert replicates["t"].shape == (2, 200, 3) and replicates["t"].max() < 2


def test_nodes_may_be_derived_or_unmonitored(tmp_path):
    text = MEAN % "dnorm(1, 4); twice <- 2 * mu"
    fit = pybugs.run(text, FOUR, draws=200, monitor="twice", seed=1, quiet=True)
    found = fit.derive("thrice <- 3 * mu").sensitivity("mu, thrice")
    assert found["thrice"]["prior"] == pytest.approx(fit.sensitivity()["mu"]["prior"])
    pytest.importorskip("xarray")
    assert list(fit.to_arviz(prior=True)["prior"]) == ["twice"]
    pytest.importorskip("matplotlib")
    page = fit.report(tmp_path / "a.html").read_text()
    assert "<td>thrice</td>" in page and "Left out" not in page
