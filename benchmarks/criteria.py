"""What model choice costs: `python benchmarks/criteria.py`. Each line has its own process."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from pybugs.results.table import Table

MODELS = Path(__file__).parents[1] / "models"
USUAL = ("nodal", "hald", "ships", "stackloss", "mixture", "nile")
COMMAND = [sys.executable, "-c", "from pybugs.cli import main; main()"]
LARGE = """
import resource, sys, time
import numpy as np
import pybugs

random, n = np.random.default_rng(1), 100_000
x = random.normal(size=n)
text = '''model { for (i in 1:n) { y[i] ~ dnorm(a + b * x[i], tau) }
                  a ~ dnorm(0, 0.01)  b ~ dnorm(0, 0.01)  tau ~ dgamma(1, 1) }'''
fit = pybugs.run(text, {"n": n, "x": x, "y": x + random.normal(size=n)}, draws=1000, seed=1)
began = time.perf_counter()
assert fit.criteria().elpd_loo < 0
unit = 1 if sys.platform == "darwin" else 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
print(peak / 2**20, time.perf_counter() - began)
"""


def seconds(command: str, name: str, *options: str) -> float:
    """The median of three cold processes, after one that fills the cache of routines."""
    files = [str(MODELS / name / file) for file in ("model.bug", "data.json")]
    times = []
    for _ in range(4):
        began = time.perf_counter()
        arguments = [*COMMAND, command, *files, "--seed", "1", *options]
        subprocess.run(arguments, check=True, capture_output=True)
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def main() -> None:
    rows = []
    for name in USUAL:
        plain, full = seconds("run", name), seconds("run", name, "--criteria")
        found = f"{full / plain:.2f}× ({plain:.2f} s to {full:.2f} s)"
        rows.append([f"--criteria on {name}", found, "2×"])
    rows.append(["53 refits of the nodal model", f"{seconds('validate', 'nodal'):.2f} s", "5 s"])
    large = subprocess.run(
        [sys.executable, "-c", LARGE], check=True, capture_output=True, text=True
    )
    peak, taken = map(float, large.stdout.split())
    found = f"{peak:.0f} MiB (in {taken:.0f} s)"
    rows.append(["criteria for 100,000 observations, 4,000 draws", found, "1024 MiB"])
    print(Table(["", "measured", "at most"], rows))


if __name__ == "__main__":
    main()
