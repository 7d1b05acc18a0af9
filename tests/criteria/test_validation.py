"""Refits and comparisons, from Python and from the command line."""

import json
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import special

import pybugs
from pybugs.cli import main

MODELS = Path(__file__).parents[2] / "models"
Y = np.array([2, 4, 1, 0, 3, 5, 2, 2])
TEXT = "model { for (i in 1:8) { y[i] ~ dpois(m) }  m ~ dgamma(%s, 1) }"


@pytest.fixture(scope="module")
def model():
    return pybugs.Model(TEXT % 2, {"y": Y, "g": [1, 1, 2, 2, 2, 3, 3, 3]})


def log_ml(y, shape=2):
    return (
        special.gammaln(shape + y.sum())
        - special.gammaln(shape)
        - (shape + y.sum()) * math.log(1 + len(y))
        - special.gammaln(y + 1).sum()
    )


@pytest.mark.parametrize(
    ("options", "refits"),
    [
        ({}, 8),
        ({"folds": 3}, 3),
        ({"groups": "g"}, 3),
        ({"method": "half"}, 1),
        ({"repeats": 4}, 4),
    ],
)
def test_refits_give_the_exact_predictive_densities(model, options, refits):
    found = model.validate(seed=1, **options)
    assert len(found.folds) == refits
    for fold in found.folds:
        rest = np.delete(Y, fold.held_out)
        exact = [log_ml(np.append(rest, y)) - log_ml(rest) for y in Y[fold.held_out]]
        assert (abs(fold.pointwise - exact) < 4.5 * fold.errors).all()
        assert fold.joint == pytest.approx(log_ml(Y) - log_ml(rest), abs=0.1)
    rounds = options.get("repeats", 1)
    assert found.elpd == pytest.approx(sum(f.pointwise.sum() for f in found.folds) / rounds)


def test_the_seed_decides_whatever_the_jobs(model):
    one, two = (model.validate(folds=4, seed=3, jobs=jobs).pointwise for jobs in (1, 2))
    assert (one == two).all()


def test_a_refit_may_leave_the_range_that_the_data_imposed():
    text = "model { for (i in 1:3) { y[i] ~ dunif(0, top) }  top ~ dpar(2, 1) }"
    found = pybugs.Model(text, {"y": [1.5, 2, 3]}).validate(seed=1)
    exact = math.log(4 / 5 * 2**4 / 3**5)
    assert found.pointwise[2] == pytest.approx(exact, abs=4 * found.folds[2].errors[0])


def test_psis_refits_only_the_unreliable():
    text = "model { for (i in 1:8) { y[i] ~ dnorm(0, tau) }  tau ~ dgamma(1, 1) }"
    y = [0.3, -0.5, 0.1, 0.8, -1.0, 0.2, -0.1, 9.0]
    found = pybugs.Model(text, {"y": y}).validate("psis", seed=1)
    assert [fold.held_out.tolist() for fold in found.folds] == [[7]]
    assert np.isfinite(found.pointwise).all()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "all"},
        {"folds": 9},
        {"folds": 1},
        {"groups": [1, 2]},
        {"nodes": "m"},
        {"repeats": 10**6},
    ],
)
def test_bad_settings_are_refused(model, options):
    with pytest.raises(pybugs.BugsError):
        model.validate(**options)


def fit(shape, y=Y):
    return pybugs.run(TEXT % shape, {"y": y}, draws=1000, seed=1, quiet=True)


def test_compare_gives_bayes_factors_and_probabilities():
    found = pybugs.compare({"far": fit(12), "near": fit(2)}, prior=[3, 1])
    factor = math.exp(log_ml(Y, 12) - log_ml(Y, 2))
    assert list(found) == ["near", "far"]
    assert found["far"]["bayes_factor"] == pytest.approx(factor)
    assert found["far"]["probability"] == pytest.approx(3 * factor / (1 + 3 * factor))
    assert found["far"]["elpd_diff"] < 0 < found["far"]["elpd_diff_se"]
    assert found["near"]["elpd_diff"] == 0


def test_compare_refuses_different_observations():
    with pytest.raises(pybugs.BugsError, match=r"y\[1\] is 2 in one, and y\[1\] is 3"):
        pybugs.compare(fit(2), fit(2, Y + 1))


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def test_the_compare_command():
    files = [
        MODELS / name
        for name in ("nodal/model.bug", "nodal-grade/model.bug", "nodal-grade/data.json")
    ]
    result = command("compare", *files, "--seed", 1, "--draws", 1000, "--json")
    assert json.loads(result.stdout)["models"]["nodal-grade"]["log_bayes_factor"] == pytest.approx(
        -1.69, abs=0.05
    )
    assert command("compare", *files[1:]).exit_code == 2


def test_the_validate_command():
    files = [MODELS / "hald" / name for name in ("model.bug", "data.json")]
    found = json.loads(command("validate", *files, "--seed", 1, "--json").stdout)
    assert found["elpd"] == pytest.approx(-32.477, abs=4 * found["elpd_mcse"])
    assert command("validate", *files, "--folds", 20).exit_code == 1


def test_every_example_builds():
    programs = [path for path in MODELS.glob("*/*.bug") if path.parent.name != "selection"]
    assert len(programs) > 20
    for path in programs:
        assert pybugs.Model(path, path.with_name("data.json")).graph.variables


def test_the_chapters_table_for_the_wards():
    table = runpy.run_path(str(MODELS / "chapter.py"))["wards"]()
    (row,) = (row for row in table.rows if row[0] == "log m(y)")
    assert [float(row[2]), float(row[4])] == pytest.approx([-137.36, -140.93], abs=0.05)
