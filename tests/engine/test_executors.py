import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pybugs
from pybugs import sampling
from pybugs.engine import remote
from pybugs.engine.runner import Runner


def processes():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@pytest.fixture
def never_here(monkeypatch):
    monkeypatch.setattr(Runner, "draw_here", None)


@pytest.fixture(scope="module")
def local(line):
    return line.sample(200, seed=1)


@pytest.fixture(scope="module")
def batch(line):
    datasets = [line.simulate({"a": a, "b": 1, "tau": 1}, seed=a) for a in range(3)]
    return datasets, [line.with_data(d).sample(50, seed=7 + k) for k, d in enumerate(datasets)]


def assert_batch_agrees(line, batch, **where):
    datasets, expected = batch
    for found, own in zip(
        line.sample_each(datasets, draws=50, seed=7, **where), expected, strict=True
    ):
        np.testing.assert_array_equal(found["a"], own["a"])


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, processes])
def test_an_executor_gives_the_draws_of_a_local_run(pool, line, local, batch, monkeypatch):
    with pool() as executor:
        assert_batch_agrees(line, batch, executor=executor)
        monkeypatch.setattr(Runner, "draw_here", None)
        fit = line.sample(120, seed=1, executor=executor).extend(80, executor=executor)
    np.testing.assert_array_equal(fit["y"], local["y"])


def assert_folds_agree(line, **where):
    settings = {"folds": 3, "draws": 100, "warmup": 100, "seed": 1, "progress": False}
    found, own = line.validate(**settings, **where), line.validate(**settings)
    np.testing.assert_array_equal(found.pointwise, own.pointwise)


def test_folds_give_the_same_scores_in_other_processes(line):
    with processes() as executor:
        assert_folds_agree(line, executor=executor)


def test_a_batch_runs_without_an_executor(line, batch):
    assert_batch_agrees(line, batch)


def test_chains_go_on_here_when_a_pool_breaks(line, local, caplog):
    with processes() as executor:
        executor.submit(os._exit, 1)
        fit = line.sample(200, seed=1, executor=executor)
    np.testing.assert_array_equal(fit["y"], local["y"])
    assert "go on here" in caplog.text


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A real scheduler and two workers on loopback: its address, and their processes by name."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("dask")
    file, started = folder / "scheduler.json", {}
    environment = {**os.environ, "PYTHONPATH": str(Path(pybugs.__file__).parents[1])}

    def start(name, *arguments):
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [sys.executable, "-m", "dask", *arguments, *shared, "--scheduler-file", file]
        with (folder / f"{name}.log").open("w") as log:
            started[name] = subprocess.Popen(line, cwd=folder, env=environment, stderr=log)

    try:
        start("scheduler", "scheduler", "--port", "0")
        for name in ("first", "second"):
            start(name, "worker", "--no-nanny", "--nthreads", "1", "--name", name)
        while not file.exists():
            assert started["scheduler"].poll() is None, (folder / "scheduler.log").read_text()
            time.sleep(0.1)
        with distributed.Client(scheduler_file=file, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, started
    finally:
        for process in started.values():
            process.kill()
            process.wait()


def test_the_command_and_batches_run_on_dask(cluster, command, files, line, local, batch, tmp_path):
    address, _ = cluster
    options = ("--seed", 1, "--draws", 200, "--out", "fit.npz", "--scheduler", address)
    result = command("run", *files, *options)
    assert result.returncode == 0 and "go on here" not in result.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "fit.npz")["y"], local["y"])
    assert_batch_agrees(line, batch, scheduler=address)
    assert_folds_agree(line, scheduler=address)


def test_draws_on_dask_survive_the_loss_of_a_worker(cluster, line, local, never_here, monkeypatch):
    (address, started), gather, rounds = cluster, remote.gather, []

    def losing_a_worker(*arguments):
        rounds.append(None)
        if len(rounds) == 2:  # its tasks are submitted, and not yet done
            started["first"].kill()
        return gather(*arguments)

    monkeypatch.setattr(remote, "gather", losing_a_worker)
    monkeypatch.setattr(sampling, "_ROUND_VALUES", 2500)
    fit = line.sample(200, seed=1, scheduler=address)
    assert len(rounds) > 2 and started["first"].wait() != 0
    np.testing.assert_array_equal(fit["y"], local["y"])


def test_a_scheduler_that_has_gone_is_refused(cluster, line, monkeypatch):
    address, started = cluster
    started["scheduler"].kill()
    started["scheduler"].wait()
    monkeypatch.setattr(remote, "_CONNECT_SECONDS", 0.3)
    with pytest.raises(pybugs.BugsError, match="no Dask scheduler answers"):
        line.sample(scheduler=address)
