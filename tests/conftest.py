import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import pybugs
from pybugs.plan.registry import JOINT_CENTRING, SAMPLERS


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
