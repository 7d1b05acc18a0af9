"""Time the summary of 10,000 nodes × 4,000 draws, and saving and loading a fit.

Run: python benchmarks/results.py
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pybugs
from pybugs.results.table import Table

# Gibbs sweeps over these pairs have a lag-one autocorrelation of tight / (1 + tight).
PAIRS = """model {
  for (i in 1:N) { x[i] ~ dnorm(0, 1)  z[i] ~ dnorm(x[i], tight)  y[i] ~ dnorm(z[i], 1.0E-6) }
}"""


def fit_of(nodes: int, tight: float) -> pybugs.Fit:
    model = pybugs.Model(PAIRS, {"N": nodes, "tight": tight, "y": [0] * nodes})
    return model.sample(1000, warmup=100, monitor="x", sampler="gibbs", seed=1, quiet=True)


def timed(name: str, work: Callable[[], Any]) -> list[str]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return [name, f"{time.perf_counter() - wall:.2f}", f"{time.process_time() - cpu:.2f}"]


def main() -> None:
    fit_of(10, 1000).summary()  # first use compiles
    rows = []
    for mixing, tight in (("well mixed", 0.25), ("autocorrelation 0.9", 9), ("not mixed", 1000)):
        fit = fit_of(10_000, tight)
        rows.append(timed(f"summary, 10,000 nodes, {mixing}", fit.as_dict))
    fit = fit_of(1000, 1)
    with tempfile.TemporaryDirectory() as folder:
        fit_of(1, 1).save(Path(folder, "imports.nc"))
        for name in ("fit.npz", "fit.csv", "fit.nc"):
            rows.append(timed(f"save {name}, 1,000 nodes", partial(fit.save, Path(folder, name))))
        rows.append(timed("load fit.nc", partial(pybugs.load, Path(folder, "fit.nc"))))
    print(Table(["4 chains of 1,000 draws", "wall s", "CPU s"], rows))


if __name__ == "__main__":
    main()
