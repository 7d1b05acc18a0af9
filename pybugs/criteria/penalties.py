"""Plummer's penalties pD and popt, which JAGS scripts monitor.

Both rest on the Kullback-Leibler divergence between what two chains predict for an observation.
Each chain is paired with the next, and one replicate a draw estimates the divergence.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.workspace import Workspace
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.observations import Observations, owners_of
from pybugs.criteria.replicates import Replicates, can_replicate
from pybugs.draws import Draws
from pybugs.errors import BugsError

_BLOCK = 1_000_000  # values of one array held at once


@dataclass(frozen=True)
class Penalties:
    """All but `trace` have a figure for each observation."""

    trace: np.ndarray  # pD of the whole model at each draw
    pd: np.ndarray
    popt: np.ndarray


def check_penalties(observations: Observations, chains: int) -> None:
    if chains < 2:
        raise BugsError("pD and popt compare chains, so they need at least 2")
    for family in [*observations.censored, *observations.exact]:
        if family in observations.censored or not can_replicate(family):
            name = family.statement.target.name
            raise BugsError(f"pD and popt need new values of {name}, which cannot be drawn")


def _divergences(
    observations: Observations, draws: np.ndarray, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """By runs of draws, the divergences and the log-likelihood: observation × chain × draw."""
    families, inputs = observations.exact, observations.posterior.cells
    cells = join([family.cells for family in families])
    replicates = Replicates(observations.space, inputs, families, cells)
    space = Workspace(observations.space.memory.copy(), list(observations.space.steps))
    copies = [
        replace(f.on(space), cells=space.memory.allocate(len(f.cells), UNKNOWN)) for f in families
    ]
    terms = [term for family in copies for term in family.terms()]
    evaluator = Evaluator(space, join([inputs, *(family.cells for family in copies)]), terms)
    of_replicates = evaluator.by_owner(owners_of(copies))
    order, everything = np.argsort(owners_of(families)), np.arange(len(observations))
    chains, length, width = draws.shape
    step = max(1, _BLOCK // (chains * (len(cells) + width)))
    for start in range(0, length, step):
        block = draws[:, start : start + step]
        own, other = (np.concatenate(one) for one in (block, np.roll(block, 1, axis=0)))
        new = replicates.draw(cells, own, [seed, 3, start]).T
        ratios = of_replicates(np.hstack([own, new])) - of_replicates(np.hstack([other, new]))
        shape = len(observations), chains, -1
        yield (
            ratios[order].reshape(shape),
            observations.log_likelihood(everything, own).reshape(shape),
        )


@np.errstate(all="ignore")
def penalties_of(fit: Draws, observations: Observations, kept: np.ndarray) -> Penalties:
    """Over the draws at the positions `kept`."""
    trace, (total, weighted, weights) = [], np.zeros((3, len(observations)))
    scale = np.full(len(observations), -np.inf)
    for divergence, log_likelihood in _divergences(
        observations, fit.unknown_draws()[:, kept], fit.seed
    ):
        pooled = divergence.mean(axis=1)
        trace.append(pooled.sum(axis=0))
        total += pooled.sum(axis=1)
        # These weights take the observation out of both chains' posteriors.
        log_weights = -log_likelihood - np.roll(log_likelihood, 1, axis=1)
        before, scale = scale, np.maximum(scale, log_weights.max(axis=(1, 2)))
        new, shrink = np.exp(log_weights - scale[:, None, None]), np.exp(before - scale)
        weighted = shrink * weighted + (new * divergence).sum(axis=(1, 2))
        weights = shrink * weights + new.sum(axis=(1, 2))
    return Penalties(np.concatenate(trace), total / len(kept), 2 * weighted / weights)
