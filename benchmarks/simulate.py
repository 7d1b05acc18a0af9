"""Simulated data for the models in `models/`, at any size and seed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measure import Case
from numpy.random import Generator
from scipy.special import expit

# The nodes whose effective sample size counts, the data, and the starting values that JAGS needs.
Simulated = tuple[str, dict[str, Any], dict[str, Any]]
Simulator = Callable[[Generator, int], Simulated]


def growth(rng: Generator, n: int) -> Simulated:
    age = np.arange(8, 43, 7)
    mean = rng.normal(100, 10, (n, 1)) + rng.normal(6, 0.5, (n, 1)) * age
    return "a0 b0 sigma sigma.a sigma.b", dict(N=n, T=5, age=age, y=rng.normal(mean, 6)), {}


def logistic(rng: Generator, n: int) -> Simulated:
    x = rng.normal(0.5, 0.7, (n, 10)) + rng.normal(0, 0.7, (n, 1))
    y = rng.binomial(1, expit(-0.5 + x @ rng.normal(0, 0.4, 10)))
    return "b0 b", dict(N=n, P=10, X=x, y=y), {}


def counts(rng: Generator, n: int) -> Simulated:
    base, treated, visit = rng.normal(0, 1, n), np.arange(n) % 2, np.arange(4) - 1.5
    subject = 1.5 + 0.6 * base - 0.4 * treated + rng.normal(0, 0.5, n)
    y = rng.poisson(np.exp(subject[:, None] - 0.1 * visit + rng.normal(0, 0.35, (n, 4))))
    data = dict(N=n, T=4, base=base, treated=treated, visit=visit, y=y)
    return "b0 b1 b2 b3 sigma.u sigma.e", data, {}


def rates(rng: Generator, n: int) -> Simulated:
    exposure = rng.gamma(1.5, 20, n)
    y = rng.poisson(rng.gamma(0.8, 1, n) * exposure)
    return "shape inv.scale", dict(N=n, exposure=exposure, y=y), {}


def mixture(rng: Generator, n: int) -> Simulated:
    y = rng.normal(rng.choice([-3.5, 0, 4], n, p=[0.3, 0.45, 0.25]), 1)
    start = dict(m=[-3, None, None], gap=[None, 3, 3])
    return "m w tau", dict(N=n, K=3, alpha=[2, 2, 2], y=y), start


def items(rng: Generator, n: int) -> Simulated:
    eta = rng.lognormal(0, 0.3, 15) * (rng.normal(0, 1, (n, 1)) - rng.normal(0, 0.8, 15))
    return "slope hard", dict(N=n, J=15, y=rng.binomial(1, expit(eta))), {}


def series(rng: Generator, n: int) -> Simulated:
    x = np.zeros(n)
    for t in range(1, n):
        x[t] = 0.85 * x[t - 1] + rng.normal(0, 0.25)
    return "level rho sigma", dict(N=n, y=rng.poisson(np.exp(1.5 + x))), {}


def abundance(rng: Generator, n: int) -> Simulated:
    cover, wind = rng.normal(0, 1, n), rng.normal(0, 1, (n, 4))
    y = rng.binomial(rng.poisson(np.exp(1.2 + 0.5 * cover))[:, None], expit(0.2 - 0.7 * wind))
    return "a0 a1 b0 b1 total", dict(N=n, J=4, cover=cover, wind=wind, y=y), dict(n=y.max(1) + 1)


def recapture(rng: Generator, n: int) -> Simulated:
    first = rng.integers(1, 8, n)
    marked = np.arange(1, 9) > first[:, None]
    alive = np.cumprod(~marked | (rng.random((n, 8)) < 0.75), axis=1)
    y = marked * alive * (rng.random((n, 8)) < 0.5)
    return "phi p", dict(N=n, T=8, first=first, y=y), dict(alive=np.where(marked, 1, None))


def survival(rng: Generator, n: int) -> Simulated:
    age, treated, limit = rng.normal(0, 1, n), np.arange(n) % 2, rng.uniform(2, 12, n)
    t = (rng.exponential(1, n) / np.exp(-2.5 + 0.4 * age - 0.6 * treated)) ** (1 / 1.5)
    late = t > limit
    data = dict(N=n, age=age, treated=treated, limit=limit, censored=late * 1)
    data["t"] = np.where(late, None, t)
    return "b0 b1 b2 shape", data, dict(t=np.where(late, limit + 1, None), shape=1)


def curve(rng: Generator, n: int) -> Simulated:
    age = rng.uniform(1, 30, n)
    y = 2.65 - 0.97 * 0.87**age + 0.08 * rng.standard_t(4, n)
    return "top drop decay tau", dict(N=n, age=age, y=y), dict(top=2, drop=1, decay=0.9)


def correlated(rng: Generator, n: int) -> Simulated:
    b = rng.multivariate_normal([1, 2, -1], 0.5 * np.eye(3) + 0.4, n)
    x, w = rng.normal(0.5, 1, (2, n, 8))
    y = rng.normal(b[:, :1] + b[:, 1:2] * x + b[:, 2:] * w, 1)
    prior = dict(zero=np.zeros(3), vague=1e-4 * np.eye(3), R=np.eye(3))
    return "b0 Sigma tau", dict(N=n, J=8, x=x, w=w, y=y, **prior), {}


def trials(rng: Generator, n: int) -> Simulated:
    d = np.r_[0, rng.normal(-0.3, 0.4, 5)]
    arm = np.sort([rng.choice(6, 2, replace=False) for _ in range(n)])
    size = rng.integers(40, 400, (n, 2))
    effect = rng.normal(d[arm[:, 1]] - d[arm[:, 0]], 0.25)
    r = rng.binomial(size, expit(rng.normal(-1.5, 0.6, (n, 1)) + np.c_[np.zeros(n), effect]))
    return "d sigma", dict(N=n, K=6, arm=arm + 1, n=size, r=r), {}


def ordinal(rng: Generator, n: int) -> Simulated:
    x1, x2 = rng.normal(1, 1, n), np.arange(n) % 2
    y = 1 + np.searchsorted([-0.8, 0.3, 1.2, 2.4], 0.8 * x1 - 0.5 * x2 + rng.logistic(0, 1, n))
    return "edge b1 b2", dict(N=n, K=5, x1=x1, x2=x2, y=y), dict(raw=[-1, 0, 1, 2])


def registry(rng: Generator, people: int) -> Simulated:
    """425,112 observations, sized after Goudie et al. (2020), J. Stat. Softw. 95(7)."""
    n, m, regions = people * 240_776 // 20_410, people * 184_336 // 20_410, 8
    person = np.sort(rng.integers(0, people, n))
    region, z_region = rng.integers(0, regions, people)[person], rng.integers(0, regions, m)
    x = rng.normal(0.3, 1, (people, 4))[person].round(3)
    source, z_source = rng.integers(0, 2, n), rng.integers(0, 2, m)
    level, shift = rng.normal(6, 0.3, regions), rng.normal(0.2, 0.2, regions)
    own = rng.normal(0, 0.6, people)[person]
    y = rng.normal(x @ [0.1, -0.2, 0.05, 0.3] + level[region] + shift[region] * source + own, 0.5)
    z = rng.normal(-0.3 + level[z_region] + shift[z_region] * z_source, 0.9)
    data = dict(N=n, M=m, J=people, R=regions, X=x, y=y.round(4), z=z.round(4))
    data |= dict(person=person + 1, region=region + 1, source=source)
    data |= {"z.region": z_region + 1, "z.source": z_source}
    return "b gap level0 shift0 sigma", data, {}


USUAL_SIZE: dict[Simulator, int] = {
    abundance: 150, correlated: 40, counts: 60, curve: 40, growth: 30, items: 200, logistic: 500,
    mixture: 300, ordinal: 300, rates: 20, recapture: 300, series: 200, survival: 200, trials: 30,
}  # fmt: skip


def make_case(simulate: Simulator, size: int, seed: int) -> Case:
    nodes, data, inits = simulate(np.random.default_rng(seed), size)
    text = (Path(__file__).with_name("models") / f"{simulate.__name__}.bug").read_text()
    return Case(simulate.__name__, text, data, nodes.split(), inits)
