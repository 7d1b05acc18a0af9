"""Set-up time by stage, for programs that are long, wide or deep. It should grow with the work."""

import time
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pybugs.engine.start import Starts
from pybugs.errors import Source
from pybugs.graph import graph_of
from pybugs.posterior.posterior import Posterior
from pybugs.syntax import parse

REGRESSION = """
    for (i in 1:N) { y[i] ~ dbern(p[i]);  logit(p[i]) <- a + b * x[i] + u[g[i]] }
    for (j in 1:1000) { u[j] ~ dnorm(0, tau) }
    a ~ dnorm(0, 0.001);  b ~ dnorm(0, 0.001);  tau ~ dgamma(1, 1)"""
RECURSION = """
    x[1] <- 0;  level[1] <- 0;  a ~ dunif(0, 1)
    for (t in 2:N) {
        x[t] <- 0.5 * x[t-1] + y[t];  level[t] <- a * level[t-1] + x[t-1]
        y[t] ~ dnorm(level[t], 1)
    }"""


def programs() -> Iterator[tuple[str, str, dict]]:
    random = np.random.default_rng(1)
    for n in (200, 2000):
        lines = (f"m[{k}] ~ dnorm(0, 1)  y[{k}] ~ dnorm(m[{k}], 1)" for k in range(1, n // 2 + 1))
        yield f"{n:,} statements, two arrays", "\n".join(lines), {"y": random.normal(size=n // 2)}
        lines = (f"m{k} ~ dnorm(c{k - 1}, 1)  c{k} <- m{k} / 2" for k in range(1, n // 2 + 1))
        code = "\n".join([*lines, f"y ~ dnorm(c{n // 2}, 1)"])
        yield f"{n:,} statements, a chain of names", code, {"y": 1, "c0": 0}
    for n in (42_500, 425_000):
        columns = random.integers(0, 2, n), random.normal(size=n), random.integers(1, 1001, n)
        yield f"{n:,} rows", REGRESSION, {"N": n, **dict(zip("yxg", columns))}
    for n in (10_000, 100_000):
        yield f"{n:,} steps of recursion", RECURSION, {"N": n, "y": random.normal(size=n)}


def main() -> None:
    print(f"{'seconds':36}{'parse':>8}{'graph':>8}{'density':>8}{'starts':>8}")
    for name, code, data in programs():
        times = [time.process_time()]
        text = parse(Source(name, code))
        times.append(time.process_time())
        graph, _ = graph_of(text, {key: np.array(value, float) for key, value in data.items()})
        times.append(time.process_time())
        posterior = Posterior(graph)
        times.append(time.process_time())
        starts = Starts(posterior)
        for seed in range(4):
            starts.find({}, np.random.default_rng(seed))
        times.append(time.process_time())
        print(f"{name:36}" + "".join(f"{end - start:8.2f}" for start, end in pairwise(times)))


if __name__ == "__main__":
    main()
