"""Time plots, the report and CODA files on simulated data: python benchmarks/outputs.py."""

import tempfile
import time
from pathlib import Path

import numpy as np

import pybugs

MODEL = """model {
  for (i in 1:N) { u[i] ~ dnorm(mu, tau); y[i] ~ dnorm(u[i], 4) }
  mu ~ dnorm(0, 0.01)
  tau ~ dgamma(1, 1)
}"""


def main() -> None:
    data = {"N": 1000, "y": np.random.default_rng(1).normal(size=1000)}
    fit = pybugs.run(MODEL, data, draws=1000, seed=1, quiet=True)
    fit.plot.trace("mu").png()  # imports matplotlib
    print("| 1,002 nodes, 4 chains of 1,000 draws | seconds |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        kinds = "trace density rank autocorrelation caterpillar pairs predictive graph".split()
        tasks = {kind: lambda kind=kind: getattr(fit.plot, kind)().png() for kind in kinds}
        tasks["report, no criteria"] = lambda: fit.report(Path(folder, "a.html"), criteria=False)
        tasks["CODA"] = lambda: fit.to_coda(Path(folder, "CODA"))
        for name, task in tasks.items():
            began = time.perf_counter()
            task()
            print(f"| {name} | {time.perf_counter() - began:.2f} |")


if __name__ == "__main__":
    main()
