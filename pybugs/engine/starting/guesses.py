"""From noise to a value for every unknown, parents first, and to the terms of the density there."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pybugs.algebra.expr import load
from pybugs.algebra.links import Links
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Cut, Plate, cells_written
from pybugs.algebra.traverse import evaluator, take
from pybugs.algebra.workspace import Workspace
from pybugs.engine.starting.ordering import places_in_order
from pybugs.engine.starting.typical import guess
from pybugs.graph import Family
from pybugs.graph.evaluation import runner
from pybugs.kernels.state import new_state
from pybugs.posterior.posterior import Posterior

POOR = -25  # the log density of a term that fits badly


@dataclass(frozen=True)
class Attempt:
    """The first three arrays are over `Guesses.cells`."""

    given: np.ndarray  # NaN where the noise decides
    noise: np.ndarray
    values: np.ndarray
    terms: np.ndarray  # the rows of all terms, end to end; minus infinity where one is not finite

    @cached_property
    def broken(self) -> np.ndarray:
        return np.isinf(self.terms)

    @cached_property
    def score(self) -> float:
        """How well the values fit, at most 0. A rule that they break counts as a poor term."""
        return float(np.where(self.broken, POOR, self.terms.clip(-1e200, 0)).sum())


class Guesses:
    """Works on its own copy of the memory, and makes one attempt at a time."""

    def __init__(self, posterior: Posterior) -> None:
        self.graph, self.memory = posterior.graph, posterior.memory.copy()
        # Copies take the place of cuts, since both sides of one must be possible together.
        steps = posterior.density.space.steps
        steps = [Plate(s.target, s.expr) if isinstance(s, Cut) else s for s in steps]
        own = replace(posterior.density.space, memory=self.memory, steps=steps)
        self.density = replace(posterior.density, space=own)
        self.cells = np.sort(join([posterior.cells, cells_written(posterior.pivots)]))
        self.whole = self.memory.integer[self.cells]
        self._given = self.memory.allocate(len(self.cells))
        self._noise = self.memory.allocate(len(self.cells))
        steps = [step for step in posterior.space.steps if step not in posterior.pivots]
        self._space = space = Workspace(self.memory, steps)
        chosen = self.memory.mask(self.cells)
        for family in posterior.sampled:
            if len(elements := np.flatnonzero(chosen[family.cells])):
                space.steps.append(self._typical(family.on(space), elements))
        self._guess = runner(space.schedule(space.needed_for(self.cells)))
        self._refresh = runner(own.schedule(own.needed_by(self.density.terms)))
        self._terms = [evaluator(term.expr) for term in self.density.terms]
        self._bits = np.random.SFC64(0)  # a state needs one, though nothing is drawn
        self._state = new_state(self.memory, self._bits)
        self._central: Attempt | None = None

    def _typical(self, family: Family, elements: np.ndarray) -> Plate:
        position = np.searchsorted(self.cells, family.cells).clip(max=len(self.cells) - 1)
        value = guess(family, load(self._noise[position]), load(self._given[position]))
        return Plate(family.cells[elements], take(value, elements))

    def terms_in(self, state: np.ndarray) -> np.ndarray:
        self._refresh(state)
        pairs = zip(self._terms, self.density.terms)
        rows = join([np.broadcast_to(f(state, slice(None)), term.count) for f, term in pairs])
        return np.where(np.isfinite(rows), rows, -np.inf)

    def attempt(self, given: np.ndarray, noise: np.ndarray) -> Attempt:
        state = self._state
        state[self._given], state[self._noise] = given, noise
        self._guess(state)
        terms = self.terms_in(state)
        return Attempt(given, noise, state[self.cells], terms)

    def central(self, given: np.ndarray) -> Attempt:
        """The attempt without noise, which chains share."""
        if self._central is None or not np.array_equal(self._central.given, given, equal_nan=True):
            self._central = self.attempt(given, np.zeros(len(given)))
        return self._central

    def state_of(self, attempt: Attempt) -> np.ndarray:
        self._state[self.cells] = attempt.values
        self._refresh(self._state)
        return self._state

    @cached_property
    def _links(self) -> Links:
        return self._space.links([*self.density.terms, *self._space.steps])

    def above(self, rows: np.ndarray) -> np.ndarray:
        """The cells whose noise reaches the marked rows of terms."""
        links = self._links
        return links.reached(np.flatnonzero(rows), backward=True)[links.vertices(self._noise)]

    @cached_property
    def places(self) -> np.ndarray:
        return places_in_order(self.density.terms, self.cells)
