"""Draws of a model's unknowns, from a fit or from a fresh run on part of the evidence."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pybugs.criteria.importance import efficiency
from pybugs.draws import Draws
from pybugs.engine.chains import Chains
from pybugs.engine.ensemble import Ensemble
from pybugs.engine.settings import seed_from, whole
from pybugs.engine.start import Starts
from pybugs.plan.plan import Plan
from pybugs.results.diagnostics import RHAT, figures

MIXED = 1.1  # the R-hat above which chains plainly disagree
_MOST_JUDGED = 100


@dataclass(frozen=True)
class Sample:
    cells: np.ndarray  # sorted
    draws: np.ndarray  # a row for each draw, chain after chain
    chains: int
    seed: int

    def __len__(self) -> int:
        return len(self.draws)

    def of(self, cells: np.ndarray) -> np.ndarray:
        return self.draws[:, np.searchsorted(self.cells, cells)]

    def thinned(self, most: int) -> Sample:
        return self if len(self) <= most else replace(self, draws=self.draws[self.spaced(most)])

    def spaced(self, most: int) -> np.ndarray:
        """The positions of about so many draws, as many from each chain."""
        step = -(-len(self) // max(most, self.chains))
        return np.arange(len(self)).reshape(self.chains, -1)[:, ::step].ravel()

    @cached_property
    def relative_ess(self) -> float:
        """Averaged over a few of the unknowns."""
        some = self.draws[:, :: len(self.cells) // 16 + 1].T
        return float(efficiency(some, self.chains).mean()) if len(some) else 1.0

    def by_chain(self, rows: np.ndarray) -> np.ndarray:
        """From something × draw to chain × draw × something."""
        return rows.T.reshape(self.chains, -1, len(rows))


def sample_of(fit: Draws, seed: int | None = None, most: int | None = None) -> Sample:
    draws = fit.unknown_draws()
    chains, length, width = draws.shape
    flat = np.ascontiguousarray(draws.reshape(chains * length, width), np.float64)
    sample = Sample(
        fit.model.posterior.cells, flat, chains, seed_from(fit.seed if seed is None else seed)
    )
    return sample if most is None else sample.thinned(whole("draws", most, 1))


def largest_rhat(series: np.ndarray, chains: int) -> float:
    """Over rows that hold chain after chain; constant rows do not count."""
    some = series[:: len(series) // _MOST_JUDGED + 1]
    return float(np.fmax.reduce(figures(some.reshape(len(some), chains, -1))[:, RHAT], initial=1.0))


@dataclass
class Effort:
    """How a fresh run is sampled."""

    draws: int = 1000
    warmup: int = 1000
    chains: int = 4
    thin: int = 1
    sampler: str = "auto"

    def __post_init__(self) -> None:
        for name, least in (("draws", 1), ("warmup", 0), ("chains", 1), ("thin", 1)):
            setattr(self, name, whole(name, getattr(self, name), least))


def resample(
    plan: Plan, cells: np.ndarray, effort: Effort, seed: int, start: Sample | None = None
) -> Sample:
    """Run a plan on one thread, and record the cells.

    Chains begin at draws from `start`, which had at least as much evidence and so is in range.
    """
    chains = Chains(effort.chains, seed, plan.memory, 1)
    if start is None:
        finder = Starts(plan.posterior)
        starts = [finder.find({}, chain.random) for chain in chains.all]
    else:
        lasts = np.arange(1, effort.chains + 1) * len(start) // effort.chains - 1
        starts = list(replace(start, draws=start.draws[lasts]).of(plan.posterior.cells))
    ensemble = Ensemble.warmed_up(plan, chains, starts, effort.sampler, effort.warmup)
    ensemble.watch(cells)
    draws = np.concatenate(ensemble.draw(effort.draws, effort.thin))
    return Sample(cells, draws, effort.chains, seed)
