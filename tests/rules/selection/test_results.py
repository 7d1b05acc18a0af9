"""What a run with selection reports."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pybugs
from pybugs.cli import main

EXAMPLE = Path(__file__).parents[3] / "models" / "selection"
FILES = EXAMPLE / "model.bug", EXAMPLE / "data.json"
SETTINGS = {"draws": 400, "warmup": 200, "chains": 2, "seed": 1}


@pytest.fixture(scope="module")
def fit():
    return pybugs.Model(*FILES).sample(**SETTINGS)


def test_probabilities_are_shares_of_the_draws(fit):
    selection, gamma = fit.selection(models=3), fit["gamma"].reshape(-1, 10)
    np.testing.assert_allclose(list(selection.inclusion.values()), gamma.mean(axis=0))
    models, counts = np.unique(gamma, axis=0, return_counts=True)
    assert selection.visited == len(models)
    np.testing.assert_allclose(list(selection.models.values()), np.sort(counts)[:-4:-1] / 800)
    best = np.isin(list(selection.inclusion), next(iter(selection.models)))
    assert (gamma == best).all(axis=1).sum() == counts.max()
    assert json.loads(json.dumps(selection.as_dict()))["visited"] == len(models)


def test_predictions_average_over_the_models(fit):
    x = np.array(json.loads(FILES[1].read_text())["x.new"])
    predictor = fit["alpha"][..., None] + (fit["gamma"] * fit["beta"]) @ x.T
    np.testing.assert_allclose(fit["risk"], 1 / (1 + np.exp(-predictor)))


def test_indicators_need_not_be_monitored(fit):
    other = fit.model.sample(monitor=["risk"], **SETTINGS)
    assert other.selection() == fit.selection()


def test_inclusion_is_the_value_that_lets_a_coefficient_act():
    text = """model {
        for (i in 1:4) { y[i] ~ dnorm(b * i, 100) }
        b ~ dnorm(0, 1 + 1.0E6 * spike); spike ~ dbern(0.5)
    }"""
    fit = pybugs.Model(text, {"y": [1, 2, 3, 4]}).sample(**SETTINGS)
    assert fit["spike"].max() == 0
    assert fit.selection().inclusion == {"spike": 1}


def test_a_model_without_selection_has_none():
    model = pybugs.Model("model { y ~ dnorm(m, 1); m ~ dnorm(0, 1) }", {"y": 1})
    assert model.sample(**SETTINGS).selection() is None


def test_a_bad_number_of_models_is_refused(fit):
    with pytest.raises(pybugs.BugsError, match="whole number"):
        fit.selection(models=-1)


def test_the_command_prints_the_selection():
    result = CliRunner().invoke(main, ["run", *map(str, FILES), "--draws", "100", "--seed", "1"])
    assert result.exit_code == 0
    assert "inclusion" in result.stdout
    assert "median model: gamma[" in result.stdout
