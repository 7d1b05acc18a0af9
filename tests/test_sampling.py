import json
import os
import signal
import time

import numpy as np
import pytest

import pybugs
from pybugs import sampling
from pybugs.engine import progress
from pybugs.engine.chains import Chain
from pybugs.engine.runner import Runner

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
ENDLESS = ("--seed", 1, "--thin", 2000, "--draws", 100_000, "--chains", 2, "--jobs", 1)


def wait_for_draws(process, out):
    while process.poll() is None:
        try:
            return pybugs.load(out).length
        except pybugs.BugsError:
            time.sleep(0.1)
    raise AssertionError(process.communicate()[1])


def interrupt_at(monkeypatch, owner, method, call):
    """Press Ctrl-C just before that call of a method."""
    original, calls = getattr(owner, method), []

    def interrupting(*arguments):
        calls.append(None)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupting)


def test_ctrl_c_keeps_the_draws_of_all_chains(line, monkeypatch):
    whole = line.sample(200, seed=1)
    monkeypatch.setattr(sampling, "_ROUND_VALUES", 1000)
    interrupt_at(monkeypatch, Runner, "draw_here", 3)
    fit = line.sample(200, seed=1, jobs=1)
    assert fit.interrupted and 0 < fit.length < 200 and "interrupted" in fit.warnings[-1]
    np.testing.assert_array_equal(fit["y"], whole["y"][:, : fit.length])
    np.testing.assert_array_equal(fit.extend()["y"], whole["y"])
    assert not fit.interrupted and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_gives_up_a_round_that_would_not_end(line, monkeypatch):
    whole, fit = line.sample(60, seed=1), line.sample(20, seed=1)
    original = Chain.record
    with monkeypatch.context() as patch:
        patch.setattr(Chain, "record", lambda *arguments: original(*arguments[:-1], 10**12))
        patch.setattr(progress, "_GRACE_SECONDS", 0)
        interrupt_at(patch, Runner, "draw_here", 1)
        assert fit.extend(40).interrupted and fit.length == 20
    np.testing.assert_array_equal(fit.extend()["y"], whole["y"])


def test_chains_catch_up_from_the_seed_if_their_positions_are_lost(line):
    fit = line.sample(20, seed=1)
    fit.record.positions, fit.record.positions_at = [], 0
    np.testing.assert_array_equal(fit.extend(40)["y"], line.sample(60, seed=1)["y"])


@pytest.mark.parametrize(
    ("stop", "name"), [(signal.SIGINT, "fit.nc"), (getattr(signal, "SIGKILL", None), "fit.npz")]
)
def test_a_stopped_command_resumes_to_the_same_draws(stop, name, command, files, line, tmp_path):
    pytest.importorskip("h5netcdf")
    process = command.start("run", *files, *ENDLESS, "--out", name, "--json")
    try:
        wait_for_draws(process, tmp_path / name)
        process.send_signal(stop)
        out, _ = process.communicate(timeout=60)
    finally:
        process.kill()
    kept = pybugs.load(tmp_path / name).length
    if stop == signal.SIGINT:
        assert process.returncode == 130 and json.loads(out)["draws"] == kept
    assert command("resume", name, "--draws", kept + 10).returncode == 0
    saved = pybugs.load(tmp_path / name) if name == "fit.nc" else np.load(tmp_path / name)
    whole = line.sample(kept + 10, seed=1, thin=2000, chains=2, quiet=True)
    np.testing.assert_array_equal(saved["y"], whole["y"])
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_run_stopped_in_warm_up_resumes_from_its_settings(line, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, Runner, "_warm_up", 1)
        line.sample(seed=4, inits={"a": 1}, out=tmp_path / "fit.npz")
    whole = line.sample(seed=4, inits={"a": 1})
    np.testing.assert_array_equal(pybugs.resume(tmp_path / "fit.npz")["y"], whole["y"])


def test_starting_again_does_not_destroy_a_checkpoint(line, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_ROUND_VALUES", 1000)
    interrupt_at(monkeypatch, Runner, "draw_here", 2)
    first = line.sample(200, seed=1, out=tmp_path / "fit.csv")
    line.sample(10, seed=2, out=tmp_path / "fit.csv")
    np.testing.assert_array_equal(pybugs.load(tmp_path / "fit-1.csv")["a"], first["a"])
