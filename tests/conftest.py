import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import pybugs
from pybugs import custom
from pybugs.library import DISTRIBUTIONS, FUNCTIONS
from pybugs.plan.registry import JOINT_CENTRING, SAMPLERS

LINE = """model {
  for (i in 1:N) {
    y[i] ~ dnorm(mu[i], tau)
    mu[i] <- a + b * centred[i]
    centred[i] <- x[i] - mean(x[])
  }
  a ~ dnorm(0, 1.0E-4)
  b ~ dnorm(0, 1.0E-4)
  tau ~ dgamma(2, 1)
  sigma <- 1 / sqrt(tau)
}"""
POINTS = {"N": 6, "x": [1, 2, 3, 4, 5, 6], "y": [1, 3, None, 3, 5, 7]}


class Command:
    """The real `pybugs` command, in a process of its own and the test's folder."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments, env=None, **options):
        path = [str(Path(pybugs.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        return subprocess.Popen(
            [sys.executable, "-m", "pybugs", *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path)), **(env or {})},
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def __call__(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate()
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)


@pytest.fixture
def jointly(monkeypatch):
    """Joint centring wherever it fits, and not only where warm-up finds that it pays."""
    own = SAMPLERS["auto"]
    monkeypatch.setitem(
        SAMPLERS, "auto", replace(own, strategy=own.strategy.adding(JOINT_CENTRING))
    )


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)


@pytest.fixture(scope="session")
def line():
    """A regression with a missing response, computed nodes and constants."""
    return pybugs.Model(LINE, POINTS)


@pytest.fixture
def files(tmp_path):
    """The same as files, named as the command line takes them."""
    (tmp_path / "line.bug").write_text(LINE)
    (tmp_path / "line.json").write_text(json.dumps(POINTS))
    return "line.bug", "line.json"


@pytest.fixture
def forget_definitions():
    saved = [(table, dict(table)) for table in (DISTRIBUTIONS, FUNCTIONS, custom._OWN)]
    yield
    for table, entries in saved:
        table.clear()
        table.update(entries)
