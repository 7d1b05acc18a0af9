"""Counted work against the clock: nanoseconds of CPU time for a unit, for each method.

    python benchmarks/work.py [NAME ...]

Warm-up compares strategies by counted work, so every row should lie within a factor of two of one
common rate. The exit status is 1 if one does not.
"""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import others
import selection
import simulate
from measure import Case
from numpy.random import Generator

import pybugs
from pybugs.engine.chains import Chains
from pybugs.engine.warmup import warm_up
from pybugs.native import WORK
from pybugs.plan.registry import SAMPLERS
from pybugs.plan.strategy import Strategy
from pybugs.rules.centring.joint import JOINT_CENTRING

ROUNDS, SECONDS = 15, 0.002  # many short timings, of which the best counts
AUTO, GIBBS = SAMPLERS["auto"].strategy, SAMPLERS["gibbs"].strategy
JOINT = AUTO.adding(JOINT_CENTRING)
SIMULATED = simulate.USUAL_SIZE | others.USUAL_SIZE
# The models of the speed benchmarks, by the method that takes most of their time.
METHODS = {
    "conjugate normal": (simulate.growth, GIBBS),
    "conjugate gamma": (simulate.rates, GIBBS),
    "conjugate Wishart": (simulate.correlated, GIBBS),
    "enumerated labels": (simulate.mixture, GIBBS),
    "enumerated chains": (others.occupancy, GIBBS),
    "slices, long rows": (simulate.logistic, GIBBS),
    "slices, short rows": (simulate.series, GIBBS),
    "slices of counts": (simulate.abundance, GIBBS),
    "NUTS, effects": (simulate.counts, AUTO),
    "NUTS, items": (simulate.items, AUTO),
    "NUTS, series": (others.volatility, AUTO),
    "proposals, curve": (simulate.curve, AUTO),
    "proposals, logistic": (simulate.logistic, AUTO),
    "proposals, ordinal": (simulate.ordinal, AUTO),
    "normal block": (simulate.growth, AUTO),
    "normal block, Wishart": (simulate.correlated, AUTO),
    "labels": (simulate.mixture, AUTO),
    "chains of labels": (others.occupancy, AUTO),
    "multistate chains": (others.multistate, AUTO),
    "binomial sizes": (simulate.abundance, AUTO),
    "leaves": (simulate.rates, AUTO),
    "censoring": (simulate.survival, AUTO),
    "joint centring, series": (simulate.series, JOINT),
    "joint centring, crossed": (others.crossed, JOINT),
}


def lattice(rng: Generator, side: int) -> tuple[str, dict]:
    places = np.indices((side, side)).reshape(2, -1).T
    near = np.abs(places[:, None] - places).sum(axis=2) == 1
    text = """for (i in 1:N) { y[i] ~ dpois(exp(a + b[i])) }
        b[1:N] ~ car.normal(adj[], w[], num[], tau); a ~ dflat(); tau ~ dgamma(2, 1)"""
    data = dict(N=side**2, adj=near.nonzero()[1] + 1, w=np.ones(near.sum()), num=near.sum(axis=1))
    return text, data | dict(y=rng.poisson(8 + 4 * np.sin(places.sum(axis=1) / 2)))


def spline(rng: Generator, knots: int) -> tuple[str, dict]:
    x = rng.uniform(0, 1, 10 * knots)
    basis = np.maximum(x[:, None] - np.linspace(0, 1, knots, endpoint=False), 0)
    text = """for (i in 1:N) { y[i] ~ dpois(exp(a + inprod(B[i, ], b[]))) }
        for (k in 1:K) { b[k] ~ dnorm(0, tau) }; a ~ dnorm(0, 0.1); tau ~ dgamma(1, 1)"""
    return text, dict(N=len(x), K=knots, B=basis, y=rng.poisson(np.exp(2 + np.sin(5 * x))))


def shares(rng: Generator, n: int) -> tuple[str, dict]:
    text = "for (i in 1:N) { y[i] ~ dbin(p[i], 9); p[i] ~ dbeta(2, 3) }"
    return text, dict(N=n, y=rng.integers(0, 10, n))


def table(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (i in 1:N) { p[i, 1:4] ~ ddirch(a[]); z[i, 1:4] ~ dmulti(p[i, ], 30)
        y[i] ~ dnorm(z[i, 1] - z[i, 2], 1) }"""
    return text, dict(N=n, a=np.full(4, 2), y=rng.normal(0, 4, n))


def process(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (i in 1:N) { for (j in 1:N) { S[i, j] <- s * exp(-r * D[i, j]) + equals(i, j) } }
        y[1:N] ~ dmnorm(zero[], inverse(S[, ])); s ~ dgamma(2, 1); r ~ dgamma(2, 1)"""
    x = rng.uniform(0, 5, n)
    return text, dict(N=n, D=np.abs(x[:, None] - x), zero=0 * x, y=rng.normal(2 * np.sin(x)))


def exponential(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (i in 1:N) { for (j in 1:N) { Q[i, j] <- r * G[i, j] } }; P <- mexp(Q[, ])
        y[1:N] ~ dmulti(P[1, ], 5 * N); r ~ dgamma(2, 2)"""
    rates = rng.uniform(0, 2 / n, (n, n))
    return text, dict(N=n, G=rates - np.diag(rates.sum(axis=1)), y=np.full(n, 5))


def recursion(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (t in 2:N) { m[t] <- a * m[t - 1] + b * y[t - 1]; y[t] ~ dt(m[t], 1, 5) }
        m[1] <- 0; a ~ dunif(-1, 1); b ~ dunif(-1, 1)"""
    return text, dict(N=n, y=rng.normal(size=n))


def ode(rng: Generator, n: int) -> tuple[str, dict]:
    text = """out[1:N, 1:2] <- ode(init[], grid[], D(C[1:2], t), 0, 1.0E-6)
        D(C[1], t) <- -ka * C[1]; D(C[2], t) <- ka * C[1] - ke * C[2]
        for (i in 1:N) { y[i] ~ dnorm(out[i, 2], 25) }; ka ~ dlnorm(0, 4); ke ~ dlnorm(-1.5, 4)"""
    grid = np.linspace(0.5, 12, n)
    mean = 5 * (np.exp(-0.2 * grid) - np.exp(-grid))
    return text, dict(N=n, init=[4, 0], grid=grid, y=rng.normal(mean, 0.2))


def margins(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (i in 1:N) { for (j in 1:N) { z[i, j] ~ dpois(m[i]) }; m[i] ~ dgamma(4, 1)
        r[i] ~ dinterval(sum(z[i, ]), ends[i, ]); c[i] ~ dinterval(sum(z[, i]), others[i, ]) }"""
    z, ones = rng.poisson(4, (n, n)), np.ones(n)
    rows, columns = (z.sum(axis)[:, None] + [-0.5, 0.5] for axis in (1, 0))
    return text, dict(N=n, r=ones, c=ones, ends=rows, others=columns)


def splits(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (i in 1:N) { a[i] ~ dpois(m); b[i] ~ dpois(2 * m); s[i] ~ dsum(a[i], b[i]) }
        m ~ dgamma(4, 1)"""
    return text, dict(N=n, s=rng.poisson(12, n))


def roots(rng: Generator, n: int) -> tuple[str, dict]:
    text = """for (k in 1:N) { y[k] ~ dnorm(x * x + u[k], 9); u[k] ~ dt(0, 25, 5) }
        x ~ dnorm(0.1, 1)"""
    return text, dict(N=n, y=rng.normal(4, 0.4, n))


WRITTEN_HERE = {
    "labels of many values": (splits, (5, 100), AUTO),
    "tied counts": (margins, (3, 8), AUTO),
    "jumps between modes": (roots, (2, 30), AUTO),
    "conjugate beta": (shares, (20, 400), GIBBS),
    "Dirichlet, joint moves": (table, (5, 60), GIBBS),
    "spatial centring": (lattice, (6, 16), AUTO),
    "joint centring, spline": (spline, (8, 30), JOINT),
    "matrix inverse": (process, (6, 30), AUTO),
    "matrix exponential": (exponential, (3, 10), AUTO),
    "recursion": (recursion, (30, 600), AUTO),
    "ode": (ode, (8, 80), AUTO),
}


def cases() -> Iterator[tuple[str, int, Case, Strategy]]:
    for name, (simulator, strategy) in METHODS.items():
        for size in (SIMULATED[simulator] // 2, 4 * SIMULATED[simulator]):
            yield name, size, simulate.make_case(simulator, size, seed=1), strategy
    for name, (writer, sizes, strategy) in WRITTEN_HERE.items():
        for size in sizes:
            yield name, size, Case(name, *writer(np.random.default_rng(1), size), []), strategy
    for rows, columns in ((60, 6), (500, 40)):
        random = np.random.default_rng(1)
        x = selection.autoregressive(random, rows, columns, 0.8)
        eta = selection.signal(random, x, columns // 4, 0.7)
        for name, y, likelihood in (
            ("selection, normal", random.normal(eta), selection.NORMAL),
            ("selection, logistic", random.binomial(1, selection.chance(eta)), selection.LOGISTIC),
        ):
            yield name, rows, selection.regression(name, x, y, likelihood), AUTO


class Timer:
    """One tuned chain, and the least time that it has taken for a unit of work."""

    def __init__(self, case: Case, strategy: Strategy) -> None:
        model = pybugs.Model(case.text, case.data)
        self.plan = plan = model.plan
        chains = Chains(1, 1, plan.memory, 1)
        (self.chain,) = chains.all
        self.chain.state[plan.posterior.cells] = model.starts.find({}, self.chain.random)
        policy = replace(SAMPLERS["auto"], strategy=strategy, fallbacks=(), repeats=False)
        self.sweep, _ = warm_up(plan, chains, policy, 100 if strategy is GIBBS else 600)
        self.sweeps, self.nanoseconds, self.work = 1, math.inf, 0.0

    def time(self) -> None:
        while True:
            self.chain.state[WORK], began = 0, time.thread_time()
            self.chain.record(self.sweep.program, 1, np.zeros(0, int), thin=self.sweeps)
            seconds, work = time.thread_time() - began, self.chain.state[WORK]
            if seconds > SECONDS:
                break
            self.sweeps *= 2
        self.nanoseconds, self.work = (
            min(self.nanoseconds, 1e9 * seconds / work),
            work / self.sweeps,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the names of rows; all by default")
    names = parser.parse_args().names
    timers = {
        (name, size): Timer(case, strategy)
        for name, size, case, strategy in cases()
        if not names or any(part in name for part in names)
    }
    for _ in range(ROUNDS):  # in turn, so that a busy spell of the machine favours no row
        for timer in timers.values():
            timer.time()
    print("| method | size | work of a sweep | ns for a unit |\n| --- | --- | --- | --- |")
    for (name, size), timer in timers.items():
        print(f"| {name} | {size} | {timer.work:,.0f} | {timer.nanoseconds:.3f} |")
    rates = [timer.nanoseconds for timer in timers.values()]
    low, high = min(rates), max(rates)
    print(f"\nGeometric mean {geometric_mean(rates):.3f} ns. All {len(rates)} rows are within a")
    print(f"factor of {math.sqrt(high / low):.2f} of {math.sqrt(low * high):.3f} ns.")
    raise SystemExit(int(high > 4 * low))


if __name__ == "__main__":
    main()
