"""A second set of models, from other fields and in other spellings, with simulated data."""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, ndtr
from simulate import Simulated, Simulator


def occupancy(rng: Generator, n: int) -> Simulated:
    z = np.zeros((n, 6), int)
    for k in range(6):
        z[:, k] = rng.binomial(1, np.where(z[:, k - 1], 0.75, 0.25) if k else np.full(n, 0.5))
    y = rng.binomial(1, 0.4 * z[:, None, :], (n, 3, 6))
    return "psi1 phi gamma p", dict(N=n, J=3, T=6, y=y), dict(z=np.ones((n, 6)))


def multistate(rng: Generator, n: int) -> Simulated:
    moves = np.array([[0.56, 0.24, 0.2], [0.35, 0.35, 0.3], [0, 0, 1]]).cumsum(axis=1)
    first, z = rng.integers(1, 6, n), np.tile(rng.integers(0, 2, (n, 1)), 7)
    marked = np.arange(1, 8) > first[:, None]
    for t in range(1, 7):
        z[:, t] = np.where(marked[:, t], (rng.random((n, 1)) > moves[z[:, t - 1]]).sum(1), z[:, t])
    y = np.where(~marked | (rng.random((n, 7)) < np.array([0.7, 0.4, 0])[z]), z + 1, 3)
    return (
        "phi psi p",
        dict(N=n, T=7, f=first, y=y),
        dict(z=np.where(marked, np.minimum(y, 2), None)),
    )


def network(rng: Generator, n: int) -> Simulated:
    arms, d = 2 + (rng.random(n) < 0.2), np.r_[0, rng.normal(0.4, 0.4, 6)]
    t, size = (
        np.array([rng.choice(7, 3, replace=False) for _ in range(n)]),
        rng.integers(30, 300, (n, 3)),
    )
    r = rng.binomial(size, expit(rng.normal(-2, 0.5, (n, 1)) + rng.normal(d[t], 0.25)))
    return "d sd", dict(ns=n, nt=7, na=arms, t=t + 1, n=size, r=r), {}


def detection(rng: Generator, n: int) -> Simulated:
    d, c = rng.normal(1.5, 0.4, n), rng.normal(0.2, 0.25, n)
    data = dict(
        N=n, trials=20, h=rng.binomial(20, ndtr(d / 2 - c)), f=rng.binomial(20, ndtr(-d / 2 - c))
    )
    return "muc mud sigmac sigmad", data, {}


def inflated(rng: Generator, n: int) -> Simulated:
    x = np.c_[np.ones(n), rng.normal(0.5, 1, (n, 2))]
    y = rng.binomial(1, 0.7, n) * rng.poisson(np.exp(x @ [1, 0.4, -0.3]) * rng.gamma(3, 1 / 3, n))
    return "beta psi size", dict(N=n, X=x, y=y), dict(present=np.ones(n))


def population(rng: Generator, n: int) -> Simulated:
    y = rng.normal(5 + np.cumsum(rng.normal(0.01, 0.1, n)), 0.12)
    return "mean.r sigma.proc sigma.obs", dict(T=n, y=y), {}


def factor(rng: Generator, n: int) -> Simulated:
    y = rng.normal(3 + rng.normal(0, 1, (n, 1)) * rng.uniform(0.5, 1.2, 6), 0.7)
    return "nu loading prec", dict(N=n, J=6, y=y), {}


def crossed(rng: Generator, n: int) -> Simulated:
    people, x = n // 12, rng.normal(0, 1, n)
    person, item = rng.integers(0, people, n), rng.integers(0, 20, n)
    eta = rng.normal(0.3, 0.8, people)[person] + rng.normal(0, 0.6, 20)[item] + 0.5 * x
    data = dict(N=n, I=people, J=20, person=person + 1, item=item + 1, x=x)
    return "mu slope sa sb", data | dict(y=rng.binomial(1, expit(eta))), {}


def volatility(rng: Generator, n: int) -> Simulated:
    h = np.zeros(n)
    for t in range(1, n):
        h[t] = 0.95 * h[t - 1] + rng.normal(0, 0.25)
    return "mu phi tau", dict(N=n, y=rng.normal(0, np.exp((h - 1) / 2))), {}


def augmented(rng: Generator, n: int) -> Simulated:
    y = rng.binomial(8, expit(rng.normal(-0.7, 0.7, n)))
    data = dict(M=2 * n, T=8, y=np.r_[y, np.zeros(n)])
    return "N mean.p sd", data, dict(z=np.ones(2 * n))


USUAL_SIZE: dict[Simulator, int] = {
    augmented: 100, crossed: 900, detection: 40, factor: 150, inflated: 300, multistate: 250,
    network: 30, occupancy: 150, population: 40, volatility: 300,
}  # fmt: skip
