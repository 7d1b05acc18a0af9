"""Censoring replicates as the data were censored.

A censored case keeps its own limit. Programs seldom hold the true limit of a case that was seen, so
it is drawn from the Kaplan-Meier estimate of the limits, given that it lay beyond the case's value.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import networkx as nx
import numpy as np

from pybugs.algebra.ragged import join
from pybugs.criteria.observations import Observations
from pybugs.graph import Family

_RARE = 0.01  # an upper end that fewer replicates pass only stands for infinity


def kaplan_meier(times: np.ndarray, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct times at which cases ended, and the estimated share that outlasts each."""
    at, counts = np.unique(times[ended], return_counts=True)
    return at, np.cumprod(1 - counts / (len(times) - np.searchsorted(np.sort(times), at)))


@dataclass(frozen=True)
class FollowUp:
    """Cases that were observed alike: the cells of the variables `names`, end to end."""

    names: list[str]
    low: np.ndarray  # the ends of each case: equal if it was seen, NaN if it is missing
    high: np.ndarray
    replicates: np.ndarray  # draw × case, uncensored
    seed: int

    def limits(self, blind: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Draw × case: a replicate is seen if it lies between the two.

        `blind` limits ignore the value of their own case, as a prediction of that value must.
        """
        random, draws = np.random.default_rng([self.seed, 8]), len(self.replicates)
        lower = -_upper_limits(-self.high, -self.low, draws, random, blind)
        return lower, _upper_limits(self.low, self.high, draws, random, blind)

    def seen(self, blind: bool = False) -> np.ndarray:
        lower, upper = self.limits(blind)
        return (lower < self.replicates) & (self.replicates < upper)

    @property
    def is_right_censored(self) -> bool:
        return bool(np.isposinf(self.high[self.low < self.high]).all())


def _upper_limits(
    low: np.ndarray, high: np.ndarray, draws: int, random: np.random.Generator, blind: bool
) -> np.ndarray:
    """A case that is missing, or known only by an interval, is never seen."""
    exact, above = low == high, np.isposinf(high)
    # A case that was seen at a limit had ended before it was reached.
    times = np.where(exact, np.nextafter(low, -np.inf), low)
    at, left = kaplan_meier(times[exact | above], above[exact | above])
    start = np.r_[1, left][np.searchsorted(at, low[exact]) * (not blind)]
    limits = np.tile(np.where(above, low, np.where(np.isneginf(low), np.inf, -np.inf)), (draws, 1))
    drawn = np.searchsorted(-left, -start * random.random((draws, len(start))))
    limits[:, exact] = np.r_[at, np.inf][drawn]
    return limits


def cohorts(observations: Observations) -> list[list[str]]:
    """The variables that have both seen and censored cases.

    One whose cases are all censored goes with any that has the same distribution and parameters.
    """
    digraph, exact = observations.graph.digraph, observations.exact
    random = {family.statement.target.name for family in observations.priors}

    def law(family: Family) -> tuple[str, set[str]]:
        above = nx.ancestors(digraph, family.statement.target.name)
        return family.distribution.name, random & above

    joined, seen = nx.Graph(), {family.statement.target.name for family in exact}
    for family in observations.censored:
        if (name := family.statement.target.name) in seen:
            joined.add_node(name)
        else:
            joined.add_edges_from(
                (name, f.statement.target.name) for f in exact if law(f) == law(family)
            )
    return [sorted(names) for names in nx.connected_components(joined)]


def follow_ups(
    observations: Observations, draws: Mapping[str, np.ndarray], seed: int
) -> list[FollowUp]:
    """For the cohorts that were drawn, each chain × draw × its dimensions."""
    found = []
    for names in (names for names in cohorts(observations) if draws.keys() >= {*names}):
        memory, (recorded, values) = observations.space.memory, observations.record()
        cells = join([observations.graph.variables[name].cells for name in names])
        ends = np.full((memory.size, 2), np.nan)
        ends[recorded] = values
        low, high = np.where(np.isnan(ends[cells]).any(axis=1), np.nan, ends[cells].T)
        parts = (draws[name] for name in names)
        replicates = np.hstack([part.reshape(part.shape[0] * part.shape[1], -1) for part in parts])
        half = 0.5 * (memory.integer[cells] & (low < high))  # a count's ends belong to its interval
        low, high = low - half, high + half
        # Programs write 0, or a huge number, for an end that is not there.
        low[(low < high) & (low <= 0) & (replicates > low).all(axis=0)] = -np.inf
        high[(low < high) & (low > -np.inf) & ((replicates > high).mean(axis=0) < _RARE)] = np.inf
        missing = np.isinf(low) & np.isinf(high)
        low[missing] = high[missing] = np.nan
        if (low < high).any():
            found.append(FollowUp(names, low, high, replicates, seed))
    return found
