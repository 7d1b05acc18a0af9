"""Effective draws for CPU time, with ArviZ as the judge of every side."""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import pybugs

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import arviz

WARMUP = 1000
MOST_DRAWS = 50_000  # a chain


@dataclass(frozen=True)
class Case:
    name: str
    text: str
    data: dict[str, Any]
    monitor: list[str]
    inits: dict[str, Any] = field(default_factory=dict)  # for JAGS; pybugs gets none


@dataclass(frozen=True)
class Run:
    nodes: dict[str, np.ndarray]  # chain × draw
    sampling: float  # CPU seconds, after warm-up
    before: float = 0.0  # CPU seconds from a cold process to the end of warm-up

    def moving(self) -> dict[str, np.ndarray]:
        return {name: draws for name, draws in self.nodes.items() if draws.std() > 0}

    def worst_ess(self) -> float:
        return min((float(arviz.ess(draws)) for draws in self.moving().values()), default=1.0)

    def worst_rhat(self) -> float:
        return max(float(arviz.rhat(draws)) for draws in self.moving().values())

    def rate(self) -> float:
        return self.worst_ess() / self.sampling


def run_pybugs(case: Case, seconds: float, seed: int = 1, sampler: str = "auto") -> Run:
    """Four chains, one after another, for about `seconds` of sampling in all."""
    model = pybugs.Model(case.text, case.data)
    settings = {"monitor": case.monitor, "seed": seed, "sampler": sampler, "jobs": 1, "quiet": True}
    fit = model.sample(1000, warmup=WARMUP, **settings)
    wanted = min(int(1000 * seconds / fit.record.cpu_seconds["sample"]), MOST_DRAWS)
    if wanted > 1000:
        fit.extend(wanted - 1000)
    return Run(fit.nodes(), fit.record.cpu_seconds["sample"])


def write_case(case: Case, folder: Path) -> list[str]:
    (folder / "model.bug").write_text(case.text)
    (folder / "data.json").write_text(json.dumps(case.data, default=np.ndarray.tolist))
    return [str(folder / "model.bug"), str(folder / "data.json")]


def run_command(*arguments: str) -> tuple[dict[str, Any], float, float]:
    """`pybugs run --json` in a new process: its result, CPU seconds and peak memory in MiB."""
    command = [str(Path(sys.executable).with_name("pybugs")), "run", *arguments, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        result = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return result, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def cold_seconds(case: Case, run: Run, seed: int = 1, effective: int = 1000) -> float:
    """CPU time of a whole command that takes as many draws as `run` needed for `effective`."""
    draws = int(effective * next(iter(run.nodes.values())).size / run.worst_ess()) + 1
    with tempfile.TemporaryDirectory() as folder:
        options = ["--chains", "1", "--draws", str(draws), "--warmup", str(WARMUP)]
        options += ["--seed", str(seed), "--monitor", ",".join(case.monitor)]
        return run_command(*write_case(case, Path(folder)), *options)[1]


def disagreements(ours: Run, theirs: Run, errors: float = 4.5) -> list[str]:
    """The nodes whose mean or sd differ by more than so many joint Monte Carlo errors."""
    found = []
    for name, other in theirs.moving().items():
        pair = ours.nodes[name], other
        squares = [np.square(draws - pair[0].mean()) for draws in pair]
        for figure, (a, b) in (("mean", pair), ("sd", squares)):
            if abs(a.mean() - b.mean()) > errors * np.hypot(arviz.mcse(a), arviz.mcse(b)):
                found.append(f"{figure} of {name}")
    return found
