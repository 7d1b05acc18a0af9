"""One pass over the observations, a block at a time, that gathers all that is known of each."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Pairs
from pybugs.criteria.elimination import IMPOSSIBLE
from pybugs.criteria.importance import pointwise_figures
from pybugs.criteria.observations import Observations
from pybugs.criteria.replicates import Replicates, can_replicate, check_size
from pybugs.criteria.restrictions import Restrictions
from pybugs.criteria.sample import Sample, sample_of
from pybugs.criteria.states import states_of
from pybugs.draws import Draws
from pybugs.results.export import LogLikelihood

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


class Likelihood:
    """Given every parent that the text names, but for the states that observations restrict."""

    def __init__(self, observations: Observations, sample: Sample, thin: bool = True) -> None:
        self.observations, self._restrictions = observations, Restrictions(observations, sample)
        states = states_of(observations, sample, cells := self._restrictions.states(nearly=True))
        if len(cells) and not states:
            states = states_of(observations, sample, self._restrictions.states(nearly=False))
        self._states = states
        # The states, and the units that read them.
        self.summed, self.summing = (states.cells, states.units) if states else (join([]), join([]))
        self.sample = sample.thinned(states.affordable_draws) if states and thin else sample
        self.total = np.zeros(len(self.sample))  # of all units, once `blocks` has run

    @cached_property
    def parents(self) -> np.ndarray:
        """The unknowns on which it depends."""
        if self._states:
            return self._states.parents
        return self.sample.cells[self.observations.likelihood.reads]

    @cached_property
    def widened(self) -> Pairs:
        """Units that importance sampling cannot leave out, each with a cell that it restricts."""
        return self._restrictions.widened(self.summed)

    def at(self, points: np.ndarray) -> np.ndarray:
        """Of all units together."""
        if self._states:
            found = self._states.log_likelihood(points)[1]
            return np.where(found > IMPOSSIBLE / 2, found, -np.inf)
        return self.observations.likelihood.total(points)

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions of units, with their log-likelihoods at the draws."""
        observations, draws = self.observations, self.sample.draws
        if self._states:
            values, self.total = self._states.log_likelihood(draws)
            yield from ((block, values[block]) for block in observations.blocks(len(draws)))
            return
        self.total[:] = 0
        for block in observations.blocks(len(draws)):
            values = observations.log_likelihood(block, draws)
            self.total += values.sum(axis=0)
            yield block, values

    def pointwise(self, watchers: Sequence[Watcher] = ()) -> Pointwise:
        return gather_blocks(self.blocks(), len(self.observations), self.sample, watchers)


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
        order = order[np.lexsort((owners[order], observations.unit_at(owners[order])))]
        self._cells, self._observed = cells[order], values[order]
        self._position = observations.unit_at(owners[order])
        self.complete = len(np.unique(owners[order])) == len(observations.members)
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
) -> LogLikelihood:
    observations, sample = Observations(fit.model.posterior, nodes), sample_of(fit, most=draws)
    graph, owners, found = observations.graph, observations.owners, LogLikelihood()
    families = [*observations.exact, *observations.censored]
    names = list(dict.fromkeys(family.statement.target.name for family in families))
    check_size(graph, names, len(sample))
    values = np.empty((len(sample), len(owners)))
    for block, part in Likelihood(observations, sample, thin=False).blocks() if names else ():
        values[:, block] = part.T
    for name in names:
        variable = graph.variables[name]
        own = slice(*np.searchsorted(owners, [variable.start, variable.start + variable.size]))
        shape = variable.shape
        if own.stop - own.start < variable.size:
            index = np.array(np.unravel_index(owners[own] - variable.start, shape)) + 1
            # An array node goes by the indices that tell it from the others.
            arrays = any(f.layout.shape for f in families if f.statement.target.name == name)
            axes = [k for k, along in enumerate(index) if np.ptp(along) or not arrays] or [0]
            found.indices[name], shape = {k: index[k].tolist() for k in axes}, index.shape[1:]
        found[name] = values[:, own].reshape(sample.chains, -1, *shape)
    return found
