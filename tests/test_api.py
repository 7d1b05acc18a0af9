import logging
import pickle

import numpy as np
import pytest

import pybugs
from pybugs import sampling
from pybugs.engine import record

COIN = "model { y ~ dbin(p, n)  p ~ dbeta(1, 1) }"
WIDE = """model {
  for (i in 1:150) { u[i] ~ dnorm(m, 1)  y[i] ~ dt(u[i], 1, 5)  new[i] ~ dnorm(u[i], 1) }
  m ~ dnorm(0, 1)
  total <- sum(new[])
}"""


@pytest.fixture(scope="module")
def wide():
    return pybugs.Model(WIDE, {"y": np.linspace(-2, 2, 150)})


def test_a_model_string_runs_until_it_has_converged():
    fit = pybugs.run(COIN, {"y": 7, "n": 10}, seed=1)
    row = fit.summary()["p"]
    assert fit["p"].shape == (4, 1000) and fit.converged and not fit.warnings
    assert abs(row["mean"] - 8 / 12) < 4 * row["mcse"]


def test_a_path_is_told_from_a_program(tmp_path):
    path = tmp_path / "a{1}.bug"
    path.write_text(COIN)
    for model in (path, str(path), "p~dbeta(1,1)"):
        assert "p" in pybugs.Model(model, {"y": 7, "n": 10}).graph.variables
    with pytest.raises(pybugs.BugsError, match=r"absent\.bug"):
        pybugs.Model("~/absent.bug")


def test_draws_depend_on_the_seed_alone(line, monkeypatch):
    first = line.sample(300, seed=5, jobs=1)
    line.sample(10, seed=6, sampler="gibbs", quiet=True)
    monkeypatch.setattr(sampling, "_ROUND_VALUES", 1000)
    fresh = pickle.loads(pickle.dumps(line))
    for again in (line.sample(300, seed=5, jobs=4), fresh.sample(300, seed=5, jobs=3)):
        for name in first:
            np.testing.assert_array_equal(again[name], first[name])
    np.testing.assert_array_equal(line.sample(300, seed=5, monitor="b")["b"], first["b"])
    assert not np.array_equal(line.sample(300, seed=6)["b"], first["b"])
    assert not np.array_equal(*first["b"][:2])


def test_an_unseeded_run_reports_its_seed(line):
    fit = line.sample(20, quiet=True)
    assert f"seed {fit.seed}" in str(fit)
    np.testing.assert_array_equal(line.sample(20, seed=fit.seed, quiet=True)["a"], fit["a"])


def test_thinning_keeps_every_nth_sweep(line):
    every, third = (line.sample(60 // k, thin=k, seed=1, quiet=True)["tau"] for k in (1, 3))
    np.testing.assert_array_equal(third, every[:, 2::3])


def test_default_monitors_are_the_unobserved_nodes(line):
    fit = line.sample(50, seed=1, quiet=True)
    assert [label for label in fit.summary() if label.startswith("y")] == ["y[3]"]
    assert {"a", "b", "tau", "sigma", "mu[6]", "centred[1]"} <= set(fit.summary())
    assert "x" not in fit and (fit["y"][:, :, 1] == 3).all()
    np.testing.assert_allclose(fit["sigma"], fit["tau"] ** -0.5)
    np.testing.assert_allclose(fit["mu[6]"], fit["a"] + 2.5 * fit["b"])
    with pytest.raises(pybugs.BugsError, match="did you mean sigma"):
        fit["sigm"]


def test_slices_observed_cells_and_the_deviance_can_be_monitored(line):
    fit = line.sample(50, seed=1, monitor="mu[2:3],y[1], deviance", quiet=True)
    assert list(fit.summary()) == ["mu[2]", "mu[3]", "y[1]", "deviance"]
    assert fit.summary()["y[1]"]["sd"] == 0 and fit["deviance"].std() > 0
    assert list(fit.nodes("mu")) == ["mu[2]", "mu[3]"] and fit["mu[2:3]"].shape == (4, 50, 2)
    assert list(fit.nodes("mu[1:2],y")) == ["mu[2]", "y[1]"]


def test_holes_are_nan_in_arrays_and_absent_from_the_summary():
    fit = pybugs.run("model { z[1,2] ~ dnorm(0, 1)  z[2,1] <- 5 }", draws=10, quiet=True)
    assert list(fit.summary()) == ["z[1,2]", "z[2,1]"]
    assert np.isnan(fit["z"][0, 0]).tolist() == [[True, False], [False, True]]


def test_a_model_without_unknowns_is_evaluated_once():
    fit = pybugs.run("model { s <- sum(x[]) }", {"x": [1, 2]}, draws=5000)
    assert fit["s"].tolist() == [[3]] and fit.summary()["s"]["sd"] == 0
    assert fit.converged and not fit.warnings


def test_starting_values_go_to_chains_in_turn():
    text = "model { a ~ dnorm(0, 1)  b ~ dnorm(a, 1.0E8)  y ~ dnorm(b, 1) }"
    inits = [{"a": 2, "b": 2, "c": 1}, {"a": -2, "b": -2}]
    fit = pybugs.run(text, {"y": 0}, draws=5, warmup=0, chains=3, inits=inits, sampler="gibbs")
    np.testing.assert_allclose(fit["a"][:, 0], [2, -2, 2], atol=0.01)
    assert "c has starting values, but is not in the model" in fit.warnings[0]


def test_a_seed_among_the_starting_values_makes_a_run_repeat(line):
    one, two = (line.sample(5, inits={".RNG.seed": 3}, quiet=True) for _ in range(2))
    np.testing.assert_array_equal(one["a"], two["a"])


@pytest.mark.parametrize(
    "setting",
    [{"draws": 0}, {"draws": 2.5}, {"draws": 1e12}, {"draws": float("inf")}, {"chains": 1e6},
     {"warmup": -1}, {"thin": "2"}, {"seed": -1}, {"jobs": 0}, {"sampler": "nuts"},
     {"monitor": "absent"}, {"monitor": "mu[7]"}, {"out": "fit.xlsx"}],
)  # fmt: skip
def test_bad_settings_are_refused(line, setting):
    with pytest.raises(pybugs.BugsError):
        line.sample(**setting)


def test_large_arrays_become_running_summaries_and_can_be_had_again(wide, monkeypatch):
    whole = wide.sample(200, warmup=200, seed=1, quiet=True)
    monkeypatch.setattr(record, "MOST_TRACED_CELLS", 120)
    fit = wide.sample(200, warmup=200, seed=1, quiet=True)
    assert fit.names == ["m", "total"] and "145 more" in str(fit)
    for figure in ("mean", "sd"):
        assert fit.summary()["u[9]"][figure] == pytest.approx(whole.summary()["u[9]"][figure])
    np.testing.assert_array_equal(fit["new"], whole["new"])
    np.testing.assert_array_equal(fit.unknown_draws(), whole.unknown_draws())
    assert "u" in wide.sample(5, warmup=0, monitor="u", quiet=True).names


def test_traces_give_way_to_running_summaries_as_a_run_grows(wide, monkeypatch):
    whole = wide.sample(100, warmup=200, seed=1, quiet=True)
    monkeypatch.setattr(record, "MOST_TRACED_BYTES", 8 * 4 * 60 * 310)
    fit = wide.sample(50, warmup=200, seed=1, quiet=True)
    assert "new" in fit.names and "new" not in fit.extend(50, quiet=True).names
    assert fit.summary()["new[1]"]["mean"] == pytest.approx(whole["new[1]"].mean())


def test_large_named_monitors_go_to_disk(line, monkeypatch):
    expected = line.sample(100, seed=1, monitor="mu", quiet=True)["mu"]
    monkeypatch.setattr(record, "MOST_BYTES_IN_MEMORY", 1000)
    fit = line.sample(100, seed=1, monitor="mu", quiet=True)
    assert isinstance(fit.record.monitors[0].store.values.base, np.memmap)
    np.testing.assert_array_equal(fit["mu"], expected)


def test_the_unknowns_can_be_had_whatever_was_monitored(wide, caplog):
    expected = wide.sample(20, warmup=100, seed=1, quiet=True).unknown_draws()
    for criteria in (True, False):
        fit = wide.sample(20, warmup=100, seed=1, monitor="m", criteria=criteria, quiet=True)
        with caplog.at_level(logging.INFO, "pybugs"):
            np.testing.assert_array_equal(fit.unknown_draws(), expected)
        assert ("chains again" in caplog.text) != criteria


def test_extending_gives_the_draws_of_a_longer_run(line):
    fit = line.sample(40, seed=2, thin=2, quiet=True)
    line.sample(5, sampler="selection-flips", quiet=True)  # the plan grows in between
    assert fit.extend(25, quiet=True).extend(35, quiet=True) is fit
    longer = line.sample(100, seed=2, thin=2, quiet=True)
    for name in longer:
        np.testing.assert_array_equal(fit[name], longer[name])
    assert fit.summary()["a"] == longer.summary()["a"]
    assert not fit.converged and fit.extend().converged


def test_new_data_for_a_model():
    model = pybugs.Model(COIN, {"y": 7, "n": 10})
    row = model.with_data({"n": 98}).sample(seed=1).summary()["p"]
    assert abs(row["mean"] - 0.08) < 4 * row["mcse"] and model.data["n"] == 10


def test_simulated_data_follow_the_parameters(line):
    data = line.simulate({"a": 10, "b": 2, "tau": 1e8}, seed=1)
    np.testing.assert_allclose(data["y"], [5, 7, np.nan, 11, 13, 15], atol=1e-3)
    assert set(data) == {"N", "x", "y"}
    np.testing.assert_array_equal(line.simulate(seed=3)["y"], line.simulate(seed=3)["y"])
    assert pybugs.Model(COIN, {"n": 10}).simulate({"p": 1}) == {"n": 10, "y": 10}
    with pytest.raises(pybugs.BugsError, match="m has an improper prior"):
        pybugs.Model("model { m ~ dflat()  y ~ dnorm(m, 1) }", {"y": 1}).simulate()


def test_a_summary_shows_in_a_notebook_and_as_a_data_frame(line):
    summary = line.sample(seed=1).summary()
    assert ">mu[6]</td>" in summary._repr_html_() and "Converged" in summary._repr_html_()
    pytest.importorskip("pandas")
    assert summary.to_pandas().loc["b", "sd"] == summary["b"]["sd"]
