"""Sampling a model without some of its observations.

Leaving an observation out deletes its factor from the likelihood. Wherever else the text reads
its value, as an autoregression does, the value stays.
"""

import copy
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from pybugs.algebra.expr import Range, add
from pybugs.algebra.logic import where
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import rows_of
from pybugs.algebra.traverse import addends
from pybugs.criteria.observations import Observations, among
from pybugs.criteria.sample import Effort, Sample, resample
from pybugs.criteria.units import By
from pybugs.engine.built import BuiltModel, Recipe
from pybugs.errors import BugsError
from pybugs.plan.plan import Plan
from pybugs.posterior.posterior import Posterior

_MOST_SWITCHES = 2000  # beyond them, sampling outweighs planning and gains from fixed data


class Refitter:
    """Where it is safe, each thread plans once, with a switch in the state for each observation.

    Otherwise each refit is planned anew, and only its machine code is shared.
    """

    def __init__(self, observations: Observations, full: Sample, effort: Effort) -> None:
        self._observations, self._full, self._effort = observations, full, effort
        self._switched = _with_switches(observations) if _can_switch(observations) else None
        self._thread = threading.local()

    def without(self, held_out: np.ndarray, number: int) -> Sample:
        full = self._full
        seed = int(np.random.SeedSequence([full.seed, number]).generate_state(1)[0])
        if self._switched is None:
            return resample(self._planned(held_out), full.cells, self._effort, seed, full)
        posterior, switches = self._switched
        if not hasattr(self._thread, "plan"):
            self._thread.plan = Plan(posterior)
        plan = self._thread.plan
        plan.memory.value[switches] = ~np.isin(self._observations.units, held_out)
        return resample(plan, full.cells, self._effort, seed, full)

    def _planned(self, held_out: np.ndarray) -> Plan:
        observations = self._observations
        graph = observations.graph
        owners = observations.members[np.isin(observations.units, held_out)]
        for family in among(observations.exact, owners):
            if (graph.memory.kind[family.cells] == UNKNOWN).any():
                raise family.refuse("a node that is only partly observed cannot be left out", 0)
        gone = join([owners, observations.witness[owners]])
        try:
            return Plan(
                Posterior(replace(graph, families=among(graph.families, gone, invert=True)))
            )
        except BugsError as error:
            reason = f"without {graph.describe(owners)}, {error.reason}"
            raise BugsError(reason, error.place, error.note) from None


@dataclass(frozen=True)
class PortableRefitter:
    """A refitter for other processes, which rebuild it once and know it again by its key."""

    recipe: Recipe = field(compare=False)
    nodes: str | Sequence[str] | None = field(compare=False)
    by: By = field(compare=False)
    full: Sample = field(compare=False)
    effort: Effort = field(compare=False)
    key: str = field(default_factory=secrets.token_hex)

    def without(self, held_out: np.ndarray, number: int) -> Sample:
        return _rebuilt(self).without(held_out, number)


@lru_cache(maxsize=2)
def _rebuilt(job: PortableRefitter) -> Refitter:
    observations = Observations.of(BuiltModel(job.recipe), job.nodes, job.by)
    return Refitter(observations, job.full, job.effort)


def _can_switch(observations: Observations) -> bool:
    """The plan must owe nothing to an observation but its terms."""
    posterior, cells = observations.posterior, observations.posterior.cells
    if (
        len(observations.members) > _MOST_SWITCHES
        or observations.censored
        or observations.constraints
        or posterior.memory.integer[cells].any()
        or any(len(family.writes()[1]) for family in observations.exact)
        or not all(family.distribution.proper for family in observations.priors)
    ):
        return False
    # Ranges that the data have narrowed would stay narrow.
    narrow = posterior.memory.low[cells], posterior.memory.high[cells]
    return np.allclose(observations.prior_ranges, narrow, 1e-9, 1e-299)


def _with_switches(observations: Observations) -> tuple[Posterior, np.ndarray]:
    posterior, owners = copy.copy(observations.posterior), observations.members
    memory, density = posterior.memory.copy(), posterior.density
    switches = memory.allocate(len(owners), UNKNOWN, 1.0)
    memory.set_range(switches, Range(0.0, 1.0))
    observed = [np.isin(term.owner, owners) for term in density.terms]
    terms = rows_of(density.terms, [~rows for rows in observed])
    for term in rows_of(density.terms, observed):
        on = memory.read(switches[np.searchsorted(owners, term.owner)])
        parts = (on * x if x.range.finite else where(on, x, 0) for x in addends(term.expr))
        terms.append(replace(term, expr=add(*parts)))
    posterior.space = replace(posterior.space, memory=memory)
    posterior.density = replace(
        density,
        space=replace(density.space, memory=memory),
        terms=terms,
        families=among(density.families, owners, invert=True),
    )
    return posterior, switches
