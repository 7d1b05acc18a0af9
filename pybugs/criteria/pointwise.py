"""One pass over the observations, a block at a time, that gathers all that is known of each."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.criteria.importance import pointwise_figures
from pybugs.criteria.observations import Observations
from pybugs.criteria.replicates import Replicates, can_replicate, check_size
from pybugs.criteria.sample import Sample, sample_of
from pybugs.draws import Draws

_REPLICATES = 2_000_000  # over all cells; sums over many cells need few draws of each
_FEWEST_REPLICATES = 400
_MOST_THREADS = 4  # each holds a block


@dataclass
class Pointwise:
    """Arrays over the observations. L is an observation's likelihood."""

    log_mean: np.ndarray  # log E L
    mean: np.ndarray  # E log L
    variance: np.ndarray  # of log L
    elpd_loo: np.ndarray
    pareto_k: np.ndarray
    log_cpo: np.ndarray
    refitted: np.ndarray

    @property
    def elpd_waic(self) -> np.ndarray:
        return self.log_mean - self.variance

    @property
    def influence(self) -> np.ndarray:
        """The Kullback-Leibler divergence from the posterior to that without the observation."""
        return self.mean - self.elpd_loo


Watcher = Callable[[np.ndarray, np.ndarray], None]  # of a block's positions and log-likelihoods


def gather_blocks(
    blocks: Iterator[tuple[np.ndarray, np.ndarray]], count: int, sample: Sample,
    watchers: Sequence[Watcher] = (),
) -> Pointwise:  # fmt: skip
    columns, threads = np.empty((6, count)), min(os.cpu_count() or 1, _MOST_THREADS)
    running: deque[Future[None]] = deque()

    def fill(positions: np.ndarray, values: np.ndarray, relative_ess: float) -> None:
        columns[:, positions] = pointwise_figures(values, relative_ess)

    with ThreadPoolExecutor(threads) as pool:
        for positions, values in blocks:
            running.append(pool.submit(fill, positions, values, sample.relative_ess))
            for watch in watchers:
                watch(positions, values)
            if len(running) > threads:
                running.popleft().result()
        for future in running:
            future.result()
    log_mean, mean, variance, elpd_loo, k, log_cpo = columns
    return Pointwise(log_mean, mean, variance, elpd_loo, k, log_cpo, np.zeros(count, bool))


def conditional(
    observations: Observations, sample: Sample, watchers: Sequence[Watcher] = ()
) -> Pointwise:
    """Given every parent that the text names."""
    blocks = (
        (positions, observations.log_likelihood(positions, sample.draws))
        for positions in observations.blocks(len(sample))
    )
    return gather_blocks(blocks, len(observations), sample, watchers)


def _entropy_term(z: np.ndarray) -> np.ndarray:
    return z * (np.log(np.maximum(z, 1e-300)) - 1)


class Replication:
    """A watcher that compares each observed cell with its replicates."""

    def __init__(self, observations: Observations, sample: Sample) -> None:
        families = [family for family in observations.exact if can_replicate(family)]
        owners = join([family.owner[family.layout.row] for family in families])
        cells = join([family.cells for family in families])
        values = observations.graph.memory.value[cells]
        order = np.flatnonzero(~np.isnan(values))
        order = order[np.argsort(owners[order], kind="stable")]
        self._cells, self._observed = cells[order], values[order]
        self._position = np.searchsorted(observations.owners, owners[order])
        self.complete = len(np.unique(self._position)) == len(observations)
        self.counts = all(family.distribution.counts_events for family in families)
        self._chosen = sample.spaced(max(_FEWEST_REPLICATES, _REPLICATES // max(len(cells), 1)))
        self._draws, self._seed = sample.draws[self._chosen], sample.seed
        self._replicates = Replicates(observations.space, sample.cells, families, cells)
        self._mean, self._variance, self._entropy = np.zeros((3, len(order)))
        # Without the observation, the chance of a replicate as far out on its side.
        self.tail = np.full(len(observations), np.nan)

    def __call__(self, positions: np.ndarray, log_likelihood: np.ndarray) -> None:
        own = slice(*np.searchsorted(self._position, [positions[0], positions[-1] + 1]))
        if own.start == own.stop:
            return
        drawn = self._replicates.draw(self._cells[own], self._draws, [self._seed, 2, own.start])
        with np.errstate(all="ignore"):
            self._mean[own], self._variance[own] = drawn.mean(axis=1), drawn.var(axis=1)
            if self.counts:
                self._entropy[own] = _entropy_term(drawn).mean(axis=1)
            values = log_likelihood[:, self._chosen][self._position[own] - positions[0]]
            weights = np.exp(values.min(axis=1, keepdims=True) - values)
            cap = weights.mean(axis=1, keepdims=True) * np.sqrt(len(self._chosen))
            weights, observed = np.minimum(weights, cap), self._observed[own, None]
            sides = [
                (weights * side).sum(axis=1) for side in (drawn >= observed, drawn <= observed)
            ]
            np.fmin.at(self.tail, self._position[own], np.minimum(*sides) / weights.sum(axis=1))

    def squared_loss(self, weight: float) -> float:
        return float(self._variance.sum() + weight * ((self._mean - self._observed) ** 2).sum())

    def deviance_loss(self, k: float) -> float:
        between = (self._mean + k * self._observed) / (1 + k)
        fit = k * _entropy_term(self._observed) - (k + 1) * _entropy_term(between)
        return float(2 * (self._entropy + fit).sum())


def log_likelihood(
    fit: Draws, nodes: str | Sequence[str] | None, draws: int | None
) -> dict[str, np.ndarray]:
    observations, sample = Observations(fit.model.posterior, nodes), sample_of(fit, most=draws)
    graph, owners, found = observations.graph, observations.owners, {}
    families = [*observations.exact, *observations.censored]
    names = list(dict.fromkeys(family.statement.target.name for family in families))
    check_size(graph, names, len(sample))
    for name in names:
        variable = graph.variables[name]
        own = np.flatnonzero(np.isin(owners, variable.cells))
        values = np.empty((len(sample), len(own)))
        for block in observations.blocks(len(sample), own):
            values[:, block - own[0]] = observations.log_likelihood(block, sample.draws).T
        shape = variable.shape if len(own) == variable.size else (len(own),)
        found[name] = values.reshape(sample.chains, -1, *shape)
    return found
