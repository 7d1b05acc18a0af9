"""Summaries of chosen nodes, more statements, and nodes that were not monitored."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import pybugs
from pybugs import BugsError
from pybugs.cli import main
from pybugs.engine import record

TEXT = """model {
  for (i in 1:6) { y[i] ~ dnorm(m[i], tau); m[i] <- a[site[i]] + b[1] * x[i] + b[2]
    again[i] ~ dnorm(m[i], tau) }
  for (j in 1:3) { a[j] ~ dnorm(0, tau) }
  for (k in 1:2) { b[k] ~ dnorm(0, 0.1) }
  tau ~ dgamma(2, 2); sigma <- 1 / sqrt(tau); total <- sum(y[])
  spread <- max(again[]) - min(again[])
}"""
DATA = {"y": [1, 2, None, 4, 3, 5], "x": [0, 1, 2, 3, 4, 5], "site": list("nnssww")}


def fitted(monitor=None):
    return pybugs.run(
        TEXT, DATA, draws=500, warmup=200, chains=2, seed=1, monitor=monitor, quiet=True
    )


@pytest.fixture(scope="module")
def whole():
    return fitted()


def test_a_summary_of_chosen_nodes(whole):
    summary = whole.summary("b[2], a[2:3]", quantiles=[0.1, 0.9], hdi=0.8)
    assert list(summary) == ["b[2]", "a[2]", "a[3]"]
    row, draws = summary["b[2]"], whole["b[2]"]
    assert [row["q10"], row["q90"]] == pytest.approx(np.quantile(draws, [0.1, 0.9]))
    assert row["p_above_0"] == (draws > 0).mean() and "q50" not in row
    assert row["mcse"] == whole.summary()["b[2]"]["mcse"]
    skewed = whole.summary("tau", hdi=0.8, quantiles=[0.1, 0.9])["tau"]
    inside = (whole["tau"] >= skewed["hdi80_low"]) & (whole["tau"] <= skewed["hdi80_high"])
    assert inside.mean() == pytest.approx(0.8, abs=0.002)
    assert skewed["hdi80_high"] - skewed["hdi80_low"] < skewed["q90"] - skewed["q10"]
    for options in ({"hdi": 95}, {"quantiles": [5, 95]}, {"quantiles": "x"}):
        with pytest.raises(BugsError, match="between 0 and 1"):
            whole.summary(**options)


def test_parameters_and_scalars_come_first(whole):
    names = list(dict.fromkeys(node.partition("[")[0] for node in whole.summary()))
    assert names == ["b", "tau", "sigma", "spread", "total", "a", "again", "y", "m"]


def test_any_node_of_a_loaded_fit(whole, tmp_path):
    fitted(["b[1]", "total"]).save(tmp_path / "fit.nc")
    fit = pybugs.load(tmp_path / "fit.nc")
    for name in ("b", "b[2]", "a[w]", "m", "sigma", "x"):
        np.testing.assert_allclose(fit[name], whole[name], rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(fit["y"].sum(axis=2), fit["total"])
    np.testing.assert_allclose(np.ptp(fit["again"], axis=2), fit["spread"])
    assert fit.names == ["b", "total"] and list(fit.summary("sigma")) == ["sigma"]
    with pytest.raises(KeyError, match="did you mean sigma"):
        fit["sigm"]


def test_unknowns_that_have_only_running_sums(whole, monkeypatch):
    monkeypatch.setattr(record, "MOST_TRACED_CELLS", 2)
    monkeypatch.setattr(record, "ALWAYS_TRACED_CELLS", 2)
    np.testing.assert_allclose(fitted().derive("s <- sum(m[])")["s"], whole["m"].sum(axis=2))


def test_statements_with_loops_labels_and_draws(whole):
    fit = fitted(["tau"]).derive("or <- exp(b[2]); gap <- a[n] - a['w']")
    np.testing.assert_allclose(fit["or"], np.exp(whole["b[2]"]))
    np.testing.assert_allclose(fit["gap"], whole["a[1]"] - whole["a[3]"])
    fit.derive("place <- rank(a[]); for (j in 1:3) { new[j] ~ dnorm(a[j] + gap, tau) }")
    assert np.array_equal(fit["place"], whole["a"].argsort().argsort() + 1)
    errors = (fit["new"] - fit["a"] - fit["gap"][..., None]) * np.sqrt(fit["tau"])[..., None]
    assert abs(errors.mean()) < 4 / 3000**0.5 and abs(errors.std() - 1) < 4 / 6000**0.5
    assert "new[s]" in repr(fit) and np.array_equal(fit["place[s]"], fit["place"][..., 1])


def test_the_deviance_can_be_derived():
    np.testing.assert_allclose(
        fitted().derive("D <- deviance")["D"], fitted(["deviance"])["deviance"]
    )


def test_deriving_again_replaces_and_a_mistake_changes_nothing():
    fit = fitted().derive("d <- b[1]").derive("e <- 2 * d").derive("d <- b[2]")
    assert np.array_equal(fit["e"], 2 * fit["b[2]"])
    for text, message in [
        ("f <- bb", "neither"),
        ("tau <- 1", "already"),
        ("f <- 1; f ~ dnorm(tau, 1)", "posterior"),
    ]:
        with pytest.raises(BugsError, match=message):
            fit.derive(text)
    assert fit.names[-2:] == ["e", "d"]


def test_derived_nodes_are_saved_and_extended(tmp_path):
    fitted().derive("or <- exp(b[2])").derive("half <- or / 2").save(tmp_path / "fit.nc")
    fit = pybugs.load(tmp_path / "fit.nc")
    assert np.array_equal(fit.to_arviz().posterior["half"], fit["or"] / 2)
    fit.extend(20, quiet=True)
    np.testing.assert_allclose(fit["half"], np.exp(fit["b[2]"]) / 2)
    assert fit["half"].shape == (2, 520) and fit.log_likelihood()["y"].shape[:2] == (2, 520)


def test_the_command_line(tmp_path):
    (tmp_path / "m.bug").write_text(TEXT)
    (tmp_path / "d.json").write_text(json.dumps(DATA))
    out = str(tmp_path / "fit.nc")
    run = ["run", str(tmp_path / "m.bug"), str(tmp_path / "d.json"), "--draws", "50", "--out", out]
    assert "neither" in CliRunner().invoke(main, [*run, "--derive", "or <- bb"]).stderr
    assert not (tmp_path / "fit.nc").exists()
    assert "\nor " in CliRunner().invoke(main, [*run, "--derive", "or <- exp(b[2])"]).stdout
    options = [
        "--derive",
        "h <- or / 2",
        "--nodes",
        "h,or,a[s]",
        "--quantiles",
        "0.1",
        "--hdi",
        "0.5",
    ]
    found = json.loads(CliRunner().invoke(main, ["summary", out, *options, "--json"]).stdout)[
        "summary"
    ]
    assert found["h"]["q10"] == pytest.approx(found["or"]["q10"] / 2)
    assert found["a[2]"]["label"] == "a[s]" and "hdi50_low" in found["h"]
