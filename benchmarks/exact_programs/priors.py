"""Priors as BUGS spells them, each with the cells from which integration over it starts."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats


def rounded(value: float) -> float:
    """Three digits, so that a program's text and its reference hold the same number."""
    return float(f"{value:.3g}")


@dataclass(frozen=True)
class Continuous:
    text: str
    law: Any  # a frozen distribution of scipy's
    marks: np.ndarray = field(default_factory=lambda: np.empty(0))

    def __str__(self) -> str:
        return self.text

    def marked(self, *places: ArrayLike) -> Self:
        """With edges of cells at `places`: where the likelihood jumps, or may have a peak."""
        return replace(self, marks=np.hstack([self.marks, *places]))

    def around(self, centre: float, scale: float) -> Self:
        """With cells of about `scale` at `centre`, which widen with the distance from it."""
        return self.marked(centre + scale * np.sinh(np.linspace(-7, 7, 29)))

    def edges(self) -> np.ndarray:
        low, high = self.law.support()
        quantiles = self.law.ppf(special.ndtr(np.linspace(-7, 7, 29)))
        edges = np.hstack([low, high, self.marks, quantiles[abs(quantiles) > 1e-30]])
        return np.unique(edges[np.isfinite(edges) & (low <= edges) & (edges <= high)])

    def masses(self, edges: np.ndarray) -> np.ndarray:
        below, above = self.law.cdf(edges), self.law.sf(edges)
        return abs(np.where(below[1:] < 0.5, np.diff(below), np.diff(above)))


@dataclass(frozen=True)
class Discrete:
    text: str
    values: np.ndarray
    masses: np.ndarray

    def __str__(self) -> str:
        return self.text


type Prior = Continuous | Discrete


def normal(mean: float, sd: float) -> Continuous:
    mean, precision = rounded(mean), rounded(sd**-2)
    return Continuous(f"dnorm({mean:G}, {precision:G})", stats.norm(mean, precision**-0.5))


def student(mean: float, scale: float, df: int) -> Continuous:
    mean, precision = rounded(mean), rounded(scale**-2)
    return Continuous(f"dt({mean:G}, {precision:G}, {df})", stats.t(df, mean, precision**-0.5))


def uniform(low: float, high: float) -> Continuous:
    low, high = float(f"{low:G}"), float(f"{high:G}")
    prior = Continuous(f"dunif({low:G}, {high:G})", stats.uniform(low, high - low))
    return prior.marked(np.linspace(low, high, 17))


def gamma(shape: float, rate: float) -> Continuous:
    rate = rounded(rate)
    prior = Continuous(f"dgamma({shape:G}, {rate:G})", stats.gamma(shape, scale=1 / rate))
    return prior.marked(np.geomspace(1e-9, 1e7, 33))


def beta(a: float, b: float) -> Continuous:
    return Continuous(f"dbeta({a:G}, {b:G})", stats.beta(a, b))


def bernoulli(p: float) -> Discrete:
    return Discrete(f"dbern({p:G})", np.arange(2), np.array([1 - p, p]))


def categorical(name: str, weights: ArrayLike) -> Discrete:
    """`name` is that of the weights in the data."""
    return Discrete(f"dcat({name}[])", np.arange(np.size(weights)) + 1, np.asarray(weights))


def poisson(mean: float, most: int) -> Discrete:
    """Where a constraint rules out the values above `most`."""
    values = np.arange(most + 1)
    return Discrete(f"dpois({mean:G})", values, stats.poisson.pmf(values, mean))


def binomial(p: float, size: int) -> Discrete:
    values = np.arange(size + 1)
    return Discrete(f"dbin({p:G}, {size})", values, stats.binom.pmf(values, size, p))
