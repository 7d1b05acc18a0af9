import csv
import json
import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pybugs
from pybugs.engine import record, runner
from pybugs.results import archive, storage

pytest.importorskip("h5netcdf")
STORED = Path(__file__).parent / "stored"


@pytest.fixture
def fit(line):
    return line.sample(30, seed=1, quiet=True)


def assert_same(one, other):
    assert one.names == other.names and str(one) == str(other) and one.warnings == other.warnings
    for name in one:
        np.testing.assert_array_equal(one[name], other[name])


def test_a_loaded_fit_is_the_saved_one_and_goes_on_like_it(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = pybugs.load(tmp_path / "fit.nc")
    assert_same(loaded, fit)
    assert_same(pickle.loads(pickle.dumps(fit)), fit)
    assert_same(loaded.extend(20, quiet=True), fit.extend(20, quiet=True))
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]


def test_arviz_opens_a_saved_fit(line, tmp_path):
    arviz = pytest.importorskip("arviz")
    fit = line.sample(200, seed=1, criteria=True, out=tmp_path / "fit.nc")
    for data in (arviz.from_netcdf(tmp_path / "fit.nc"), fit.to_arviz(log_likelihood=True)):
        np.testing.assert_array_equal(data.posterior["mu"], fit["mu"])
        np.testing.assert_array_equal(data.observed_data["y"], line.data["y"])
        assert data.sample_stats["diverging"].shape == (4, 200)
        assert data.log_likelihood["y"].shape == (4, 200, 5)
        about = data.posterior.attrs
        assert (about["seed"], about["format_version"]) == (1, archive.FORMAT)
        assert about["model"] == line.text.source.text
        assert json.loads(about["settings"])["warmup"] == 1000
        table = arviz.summary(data, var_names=["mu"], round_to="none")
        assert table.loc["mu[1]", "ess_bulk"] == pytest.approx(fit.summary()["mu[1]"]["ess_bulk"])


def test_awkward_names_sparse_arrays_and_running_summaries_survive(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "MOST_TRACED_CELLS", 120)
    text = """model { # naïve
      chain ~ dnorm(0, 1)  draw <- chain  file ~ dnorm(0, 1)  a.b[2, 2] ~ dnorm(0, 1)
      for (i in 1:300) { y[i] ~ dnorm(chain, 1)  wide[i] <- i * chain }
    }"""
    data = {"y": np.where(np.arange(300) % 100, 1, np.nan), "not/used": 1}
    fit = pybugs.run(text, data, draws=20, seed=2**70, quiet=True, out=tmp_path / "fit.nc")
    loaded = pybugs.load(tmp_path / "fit.nc")
    assert_same(loaded, fit)
    np.testing.assert_array_equal(loaded["wide[2]"], 2 * fit["chain"])
    fit.save(tmp_path / "fit.npz")
    assert set(np.load(tmp_path / "fit.npz")) == {"chain", "draw", "file", "a.b", "y"}


@pytest.mark.parametrize("text", ["s <- 2", "y ~ dnorm(0, 1)"])
def test_fits_without_unknowns_can_be_saved(text, tmp_path):
    for name in ("fit.csv", "fit.npz", "fit.nc"):
        fit = pybugs.run(f"model {{ {text} }}", {"y": 1}, out=tmp_path / name)
    assert_same(pybugs.load(tmp_path / "fit.nc"), fit)


def test_exports_hold_every_digit(fit, tmp_path):
    for name in ("fit.npz", "fit.csv"):
        fit.save(tmp_path / name)
    np.testing.assert_array_equal(np.load(tmp_path / "fit.npz")["mu"], fit["mu"])
    rows = list(csv.DictReader((tmp_path / "fit.csv").read_text().splitlines()))
    assert (rows[31]["chain"], rows[31]["draw"]) == ("2", "2")
    assert [float(row["mu[2]"]) for row in rows] == fit["mu[2]"].ravel().tolist()
    assert fit.to_pandas().loc[(2, 2), "y[3]"] == fit["y"][1, 1, 2]


def test_a_bad_destination_is_refused_before_sampling(line, tmp_path, monkeypatch):
    monkeypatch.setattr(runner.Ensemble, "warmed_up", None)
    (tmp_path / "folder.nc").mkdir()
    for name in ("absent/fit.npz", "folder.nc"):
        with pytest.raises(pybugs.BugsError, match="cannot write"):
            line.sample(out=tmp_path / name)
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    with pytest.raises(pybugs.BugsError, match=r"\[arviz\] extra"):
        line.sample(out=tmp_path / "fit.nc")


def test_an_input_is_not_written_over(tmp_path):
    (data := tmp_path / "data.csv").write_text("y\n1\n2\n")
    with pytest.raises(pybugs.BugsError, match="is an input"):
        pybugs.run("model { s <- sum(y[]) }", [data], out=str(data))


def test_a_large_fit_is_written_straight_to_its_file(fit, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 0)
    fit.save(tmp_path / "fit.nc")
    assert_same(pybugs.load(tmp_path / "fit.nc"), fit)


def test_a_refused_run_leaves_no_checkpoint(line, tmp_path):
    with pytest.raises(pybugs.BugsError, match="tau starts at"):
        line.sample(inits={"tau": -1}, out=tmp_path / "fit.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["format1.nc", "format1.npz.checkpoint"])
def test_foreign_and_damaged_files_are_refused(name, tmp_path):
    whole = (STORED / name).read_bytes()
    for content in (b"", b"text", whole[: len(whole) // 2], pickle.dumps([1])):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(pybugs.BugsError, match="damaged"):
            pybugs.load(tmp_path / name)


def test_a_fit_of_the_first_release_goes_on_under_its_own_reading_of_ranges():
    """It sums x[(t + 1):4], to 7 and 4. A new run would sum x[t + (1:4)], as JAGS does."""
    fit = pybugs.load(STORED / "format1-ranges.nc").extend(2000)
    precision = 1 + 7**2 + 4**2
    assert abs(fit["b"][:, -2000:].mean() - 15 / precision) < 4.5 / (8000 * precision) ** 0.5


def test_a_newer_format_is_refused(fit, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", archive.FORMAT + 1)
        fit.save(tmp_path / "fit.nc")
    with pytest.raises(pybugs.BugsError, match="newer format"):
        pybugs.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("name", ["format1.nc", "format1.npz.checkpoint"])
def test_files_of_format_1_still_open(name, tmp_path, monkeypatch):
    """Release 0.1.0 wrote them, from the model `line`. Never write them again."""
    fit = pybugs.load(shutil.copy(STORED / name, tmp_path))
    expected = np.loadtxt(STORED / "format1.csv", delimiter=",", skiprows=1)
    np.testing.assert_array_equal(fit["b"].ravel(), expected[:, 2])
    assert fit.seed == 1 and fit.summary()["y[1]"]["mean"] == 1
    assert fit.unknown_draws().shape == (2, 8, 3)
    monkeypatch.setattr(runner, "__version__", "99")
    fit.extend(2000, quiet=True)
    np.testing.assert_array_equal(fit["b"][:, :8].ravel(), expected[:, 2])
    assert fit.converged and "warmed up again" in fit.warnings[0]
    assert (fit.record.per_draw(record.WORK_DONE) > 0).all()
    slope = fit.summary()["b"]
    assert abs(slope["mean"] - 17.6 / 17.2) < 4 * slope["mcse"]  # least squares


def test_a_later_release_resumes_a_run_and_then_goes_on_exactly(line, tmp_path, monkeypatch):
    line.sample(30, seed=1, monitor="sigma", out=tmp_path / "fit.nc", quiet=True)
    monkeypatch.setattr(runner, "__version__", "99")
    unbroken = pybugs.load(tmp_path / "fit.nc").extend(40, quiet=True)
    pybugs.resume(tmp_path / "fit.nc", 50, quiet=True)
    assert_same(pybugs.resume(tmp_path / "fit.nc", 70, quiet=True), unbroken)
    assert unbroken.unknown_draws().shape == (4, 70, 3)


def test_unknowns_in_another_order_are_not_misread(line):
    fit = line.sample(30, seed=1, monitor="sigma", quiet=True)
    expected = fit.unknown_draws().copy()
    fit.record.extras[record.UNKNOWNS].values[:] = expected[:, :, ::-1]
    fit.record.unknowns_order = "another"
    np.testing.assert_array_equal(fit.unknown_draws(), expected)


def test_draws_that_cannot_be_made_again_are_not_replaced_by_others(line, monkeypatch):
    monkeypatch.setattr(record, "ALWAYS_TRACED_CELLS", 2)
    monkeypatch.setattr(record, "MOST_TRACED_CELLS", 2)
    fit = line.sample(30, seed=1, quiet=True)
    fit.record.settings = replace(fit.settings, seed=2)  # stands for other samplers
    with pytest.raises(pybugs.BugsError, match="only a running summary of mu"):
        fit["mu"]
