"""Each worked example runs, writes its figure, and finds what its data were simulated with."""

import runpy
from pathlib import Path

import numpy as np
import pytest

pyplot = pytest.importorskip("matplotlib.pyplot")
pytest.importorskip("pandas")

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        found = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert found["fit"].converged
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return found

    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield run
    pyplot.close("all")


def covers(draws, truth):
    return (abs(draws.mean(axis=(0, 1)) - truth) <= 3 * draws.std(axis=(0, 1))).all()


def test_occupancy(run):
    found = run("occupancy")
    fit = found["fit"]
    assert covers(fit["p"], 0.35) and covers(fit["b"], 1.2)
    assert covers(fit["occupied"], found["occupied"].sum())
    np.testing.assert_allclose(found["predicted"]["psi"][..., 20], 1 / (1 + np.exp(-fit["a"])))


def test_network(run):
    found = run("network")
    assert covers(found["fit"]["d"], list(found["TRUTH"].values()))
    assert found["best"][["Betanol", "Gammarin"]].sum() > 0.95


def test_survival(run):
    fit = run("survival")["fit"]
    assert covers(fit["hazard.ratio"], 0.6) and covers(fit["shape"], 1.4)
    assert covers(fit["median[1]"], (np.log(2) / 0.012) ** (1 / 1.4))


def test_disease_map(run):
    found = run("disease_map")
    crude, smoothed = (abs(found[key] - found["true_risk"]).mean() for key in ("crude", "smoothed"))
    assert smoothed < crude / 2
    assert found["raised"][found["true_risk"].argmax()] > 0.95
