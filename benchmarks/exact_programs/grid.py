"""Posteriors on adaptive grids: a cell weighs its exact prior mass times its likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import ndimage

from .priors import Continuous, Discrete, Prior

DRAWS = 100_000
FINENESSES = (1, 2, 4)
ROUNDS = 4  # of splitting the cells that hold the mass
NEW_CELLS = {0: 0, 1: 150, 2: 25}  # a round and axis, by the number of continuous axes
SETTLED = 0.002  # the most that a probability may change on a grid twice as fine

type Draws = dict[str, np.ndarray]


class Unsettled(Exception):
    """The grid cannot be trusted with this program."""


@dataclass(frozen=True)
class Evidence:
    """The log likelihood of each cell, with any conjugate nodes integrated out.

    `laws` gives those nodes' posteriors in each cell, as a method of numpy's `Generator` and its
    arguments. Every array broadcasts to the grid's shape, with a last axis of length 1.
    """

    log: np.ndarray
    laws: dict[str, tuple[Any, ...]] = field(default_factory=dict)


# It takes an array for each prior. Their last axis has length 1, and so broadcasts against data.
type Likelihood = Callable[..., Evidence]


def total(terms: np.ndarray) -> np.ndarray:
    """The sum over the data."""
    return terms.sum(axis=-1, keepdims=True)


def _split(edges: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    places = np.hstack([0, np.cumsum(pieces)])
    return np.unique(np.interp(np.arange(places[-1] + 1), places, edges))


class Grid:
    def __init__(self, priors: list[Prior], likelihood: Likelihood, fineness: int) -> None:
        self.priors, self.likelihood = priors, likelihood
        starts = {k: p.edges() for k, p in enumerate(priors) if isinstance(p, Continuous)}
        self.edges = {k: _split(e, np.full(len(e) - 1, fineness)) for k, e in starts.items()}
        self._weigh()
        for _ in range(ROUNDS if self.edges else 0):
            for axis, edges in self.edges.items():
                # A peak may lie in the cell beside the one whose middle is nearest to it.
                need = ndimage.maximum_filter1d(self.margin(axis), 3) ** 0.5
                shares = np.cumsum(need) / need.sum() * fineness * NEW_CELLS[len(self.edges)]
                self.edges[axis] = _split(edges, 1 + np.diff(shares.round(), prepend=0))
            self._weigh()

    def _weigh(self) -> None:
        points, masses = [], []
        for axis, prior in enumerate(self.priors):
            if isinstance(prior, Discrete):
                points.append(prior.values)
                masses.append(prior.masses)
            else:
                edges = self.edges[axis]
                points.append((edges[1:] + edges[:-1]) / 2)
                masses.append(prior.masses(edges))
        with np.errstate(divide="ignore", over="ignore"):
            self.evidence = self.likelihood(*(values[..., None] for values in np.ix_(*points)))
            log = self.evidence.log[..., 0] + sum(map(np.log, np.ix_(*masses)))
        if not np.isfinite(log.max()):
            raise Unsettled("no cell has a finite weight")
        self.weights = np.exp(log - log.max())
        self.weights /= self.weights.sum()

    def margin(self, axis: int) -> np.ndarray:
        return self.weights.sum(axis=tuple(k for k in range(len(self.priors)) if k != axis))

    def cumulative(self, axis: int) -> np.ndarray:
        return np.hstack([0, np.cumsum(self.margin(axis))])

    def settles(self, coarse: Grid) -> bool:
        for axis, prior in enumerate(self.priors):
            ours, theirs = self.cumulative(axis), coarse.cumulative(axis)
            if isinstance(prior, Continuous):
                theirs = np.interp(self.edges[axis], coarse.edges[axis], theirs)
                if self.margin(axis)[[0, -1]][np.isinf(prior.law.support())].sum() > 1e-6:
                    raise Unsettled("there is mass at the end of the grid")
            if abs(ours - theirs).max() > SETTLED:
                return False
        return True

    def draw(self, names: list[str], rng: np.random.Generator) -> Draws:
        evenly = (rng.permutation(DRAWS) + 0.5) / DRAWS
        shape = self.weights.shape
        cells = np.unravel_index(np.searchsorted(np.cumsum(self.weights), evenly), shape)
        draws = {}
        for axis, (name, prior, at) in enumerate(zip(names, self.priors, cells)):
            if isinstance(prior, Discrete):
                draws[name] = prior.values[at]
            else:
                draws[name] = rng.uniform(self.edges[axis][at], self.edges[axis][at + 1])
        for name, (method, *arguments) in self.evidence.laws.items():
            chosen = (np.broadcast_to(values, (*shape, 1))[..., 0][cells] for values in arguments)
            draws[name] = getattr(rng, method)(*chosen)
        return draws


def integrate(priors: dict[str, Prior], likelihood: Likelihood, rng: np.random.Generator) -> Draws:
    """Independent draws from each node's marginal posterior, once two grids agree on it."""
    grids = (Grid(list(priors.values()), likelihood, fineness) for fineness in FINENESSES)
    for coarse, fine in pairwise(grids):
        if fine.settles(coarse):
            return fine.draw(list(priors), rng)
    raise Unsettled("each finer grid gives another answer")


def regression(
    y: np.ndarray, columns: dict[str, Any], means: Any, sds: Any, precision: Any
) -> Evidence:
    """Normal data about a sum of `columns`, whose coefficients have independent normal priors.

    The last axis of `means` and `sds` runs over the coefficients.
    """
    design = np.stack(np.broadcast_arrays(y, *columns.values())[1:], axis=-1)
    means, sds = (value * np.ones(len(columns)) for value in (means, sds))
    residuals, scaled = y - np.matvec(design, means), design * sds[..., None, :]
    # Along these directions the coefficients are independent, whatever the precision.
    sizes, directions = np.linalg.eigh(scaled.mT @ scaled)
    pulls = precision * np.vecmat(np.vecmat(residuals, scaled), directions)
    variances = 1 / (1 + precision * sizes.clip(0))
    log = len(y) * np.log(precision) - precision * total(residuals**2)
    log = (log + total(pulls**2 * variances + np.log(variances))) / 2
    centres = means + sds * np.matvec(directions, pulls * variances)
    spreads = sds * np.matvec(directions**2, variances) ** 0.5
    laws = {
        name: ("normal", centres[..., k, None], spreads[..., k, None])
        for k, name in enumerate(columns)
    }
    return Evidence(log, laws)
