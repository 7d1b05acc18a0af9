"""JAGS (Debian's `jags`), driven through its terminal so that each phase can be timed."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import psutil
from measure import MOST_DRAWS, WARMUP, Case, Run


def r_dump(values: dict[str, Any]) -> str:
    lines = []
    for name, value in values.items():
        array = np.array(value, float)
        cells = ", ".join("NA" if np.isnan(x) else repr(x) for x in array.ravel("F").tolist())
        shape = ", ".join(map(str, array.shape))
        vector = f"structure(c({cells}), .Dim = c({shape}))" if array.ndim > 1 else f"c({cells})"
        lines.append(f'"{name}" <- {vector}\n')
    return "".join(lines)


class _Terminal:
    def __init__(self, process: subprocess.Popen[str], keys: TextIO, folder: Path) -> None:
        self.process, self.keys, self.folder = process, keys, folder

    def do(self, *commands: str) -> float:
        """Run commands to their end; returns the CPU seconds since JAGS started."""
        self.keys.write("\n".join([*commands, "pwd", ""]))
        self.keys.flush()
        said = ""
        for line in self.process.stdout:
            if self.folder.name in line:
                break
            said += line
        if "error" in said.lower() or self.process.poll() is not None:
            raise RuntimeError(f"JAGS: {said[said.lower().find('error') :][:300]}")
        times = psutil.Process(self.process.pid).cpu_times()
        return times.user + times.system


def run_jags(
    case: Case, seconds: float, seed: int = 1, glm: bool = False, draws: int = 1000
) -> Run:
    """One chain, for about `seconds` of sampling but at least `draws` draws."""
    keyboard, terminal = os.openpty()  # from a pipe, JAGS runs nothing until it has read 8 KB
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen(["jags"], cwd=name, text=True, **pipes) as process,
        open(keyboard, "w") as keys,
    ):
        os.close(terminal)
        jags, folder = _Terminal(process, keys, Path(name)), Path(name)
        generator = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed}\n'
        (folder / "model.bug").write_text(case.text)
        (folder / "data.R").write_text(r_dump(case.data))
        (folder / "inits.R").write_text(r_dump(case.inits) + generator)
        setup = ["model in model.bug", "data in data.R", "compile", "parameters in inits.R"]
        jags.do(*["load glm"] * glm, *setup, "initialize", f"update {WARMUP}")
        before = jags.do(*(f"monitor {node}" for node in case.monitor))
        now = jags.do(f"update {draws}")
        while now - before < 0.8 * seconds and draws < 4 * MOST_DRAWS:
            more = min(int(draws * (seconds / max(now - before, 0.01) - 1)), 10 * draws)
            draws, now = draws + more, jags.do(f"update {more}")
        jags.do("coda *")
        values = np.loadtxt(folder / "CODAchain1.txt", usecols=1)
        index = [line.split() for line in (folder / "CODAindex.txt").read_text().splitlines()]
    nodes = {node: values[None, int(first) - 1 : int(last)] for node, first, last in index}
    return Run(nodes, now - before, before)
