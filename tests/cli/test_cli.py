import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pybugs
from pybugs.cli import main
from pybugs.native import cache
from pybugs.results.diagnostics import FIGURES

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals, limits or modes")


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """The command in this process, which is quicker."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def test_json_is_all_that_is_printed_and_equals_the_api(command, files, line):
    result = command("run", *files, "--json", "--seed", 1, "--draws", 20, "--monitor", "b,y[1:3]")
    found, fit = json.loads(result.stdout), line.sample(20, seed=1, monitor="b,y[1:3]")
    assert result.returncode == 0 and "warning: not converged" in result.stderr
    assert list(found["summary"]) == ["b", "y[1]", "y[2]", "y[3]"]
    assert found["summary"]["b"] == fit.summary()["b"] and found["summary"]["y[1]"]["rhat"] is None
    assert (found["converged"], found["warnings"], found["seed"]) == (False, fit.warnings, 1)
    assert set(found["seconds"]) == {"setup", "warmup", "sample"}


def test_a_plain_run_prints_a_table_and_imports_nothing_heavy(command, files, line):
    line.sample(seed=1)  # fills the cache
    result = command("run", *files, "--seed", 1, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.stdout.split()[:9] == list(FIGURES) and "Converged" in result.stdout
    imported = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    heavy = {"numba", "scipy.stats", "pandas", "xarray", "matplotlib", "arviz", "dask", "h5py"}
    assert "numpy" in imported and not heavy & imported


def test_exit_statuses(invoke, files, tmp_path):
    (tmp_path / "bad.json").write_text('{"N": 7, "x": [1], "y": [1]}')
    refused = invoke("run", files[0], "bad.json", "--json")
    assert refused.exit_code == 1 and not refused.stdout and "line.bug:" in refused.stderr
    for words in (["run", "absent.bug"], ["summary", "absent.nc"], ["resume", "absent.nc"]):
        assert invoke(*words).exit_code == 1
    for words in (["--draws", 0], ["--sampler", "best"], ["--seed", "x"], ["--unheard-of"]):
        assert invoke("run", *files, *words).exit_code == 2
    misspelt = invoke("run", *files, "--log-ml", "chip", "--draws", 10**12)
    assert "no method chip" in misspelt.stderr
    assert invoke("run").exit_code == invoke("walk").exit_code == 2
    assert "resume" in invoke("--help").stdout and "128,000" in invoke("run", "--help").stdout


def test_check_names_the_sampler_for_each_unknown(invoke, files):
    found = json.loads(invoke("check", *files, "--sampler", "gibbs", "--json").stdout)
    samplers = {update["unknowns"]: update["sampler"] for update in found["updates"]}
    assert samplers["tau"] == "conjugate gamma" and samplers["y[3]"] == "forward simulation"
    y = next(variable for variable in found["variables"] if variable["name"] == "y")
    assert y["cells"] == {"observed": 5, "unknown": 1} and y["parents"] == ["mu", "tau"]
    assert "5 observed, 1 unknown" in invoke("check", *files).stdout


def test_summary_repeats_what_run_printed(invoke, files, tmp_path):
    pytest.importorskip("h5netcdf")
    ran = invoke("run", *files, "--out", "fit.nc")
    assert invoke("summary", "fit.nc", "--out", "fit.npz").stdout == ran.stdout
    assert invoke("resume", "fit.nc").stdout == ran.stdout
    assert np.load(tmp_path / "fit.npz")["mu"].shape == (4, 1000, 6)


@posix
def test_a_terminal_gets_a_progress_bar(command, files):
    reader, terminal = os.openpty()
    process = command.start("run", *files, "--draws", 10**6, "--thin", 1000, "--chains", 1,
                            stderr=terminal, env={"TERM": "xterm"})  # fmt: skip
    os.close(terminal)
    shown = b""
    try:
        while b"/1000000" not in shown:
            shown += (new := os.read(reader, 1000))
            assert new
    finally:
        process.kill()
        process.communicate()
        os.close(reader)
    assert b"sampling" in shown


@posix
@pytest.mark.parametrize("name", ["fit.npz", "fit.nc"])
def test_a_full_disk_spares_the_old_file_and_the_summary(name, command, files, line, tmp_path):
    import resource

    pytest.importorskip("h5netcdf")
    (tmp_path / name).write_text("an earlier fit")
    full = command(
        "run", *files, "--seed", 1, "--out", name,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )  # fmt: skip
    assert full.returncode == 1 and "cannot write" in full.stderr and "Converged" in full.stdout
    assert (tmp_path / name).read_text() == "an earlier fit" and not list(tmp_path.glob(".*"))
    np.testing.assert_array_equal(pybugs.resume(tmp_path / name)["y"], line.sample(seed=1)["y"])


@pytest.fixture
def own_cache(tmp_path, line):
    """A copy of the cache with all that `line` needs, but for one damaged routine."""
    line.sample(seed=1)
    folder = shutil.copytree(cache.folder(), tmp_path / "cache")
    for path in folder.glob("*_advance-*"):
        path.write_bytes(path.read_bytes()[:100])
    return folder


def test_two_runs_at_once_mend_a_corrupt_cache(command, files, own_cache):
    words, env = ("run", *files, "--seed", 1), {"PYBUGS_CACHE": str(own_cache)}
    outputs = [p.communicate() for p in [command.start(*words, env=env) for _ in range(2)]]
    assert any("first use only" in err for _, err in outputs)
    mended = command(*words, env=env)
    assert not mended.stderr and {out for out, _ in outputs} == {mended.stdout}


def test_routines_compile_although_numba_is_switched_off(command, files, tmp_path):
    env = {"PYBUGS_CACHE": str(tmp_path / "empty"), "NUMBA_DISABLE_JIT": "1"}
    assert "Converged" in command("run", *files, "--seed", 1, env=env).stdout


@posix
def test_a_read_only_install_and_cache_only_cost_time(files, own_cache, tmp_path):
    root = Path(pybugs.__file__).parents[1]
    for name in ("pybugs", "grammar"):
        if (root / name).exists():
            shutil.copytree(root / name, tmp_path / "site" / name)
    everything = [own_cache, *own_cache.iterdir(), *(tmp_path / "site").rglob("*")]
    for path in everything:
        path.chmod(0o555)
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "PYBUGS_CACHE": str(own_cache)}
    words = [sys.executable, "-m", "pybugs", "run", *files, "--seed", "1"]
    result = subprocess.run(words, cwd=tmp_path, env=env, capture_output=True, text=True)
    for path in everything:
        path.chmod(0o755)
    assert result.returncode == 0 and "Converged" in result.stdout, result.stderr
