"""Starting values: typical ones, spread apart, and repaired until the density is positive."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import cells_written
from pybugs.engine.starting.given import given_values
from pybugs.engine.starting.guesses import Attempt, Guesses
from pybugs.engine.starting.projection import Projection
from pybugs.engine.starting.spreading import spread_out
from pybugs.engine.starting.untying import untied
from pybugs.graph.causes import first_cause
from pybugs.graph.variables import number_text
from pybugs.kernels.program import Linker
from pybugs.posterior.posterior import Posterior
from pybugs.posterior.repair import CONTINUOUS_FIRST, DISCRETE_FIRST, Phases, Repair


class Starts:
    """Finds a value for each unknown that is sampled."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.graph, self.cells = posterior, posterior.graph, posterior.cells
        self._guesses = Guesses(posterior)

    def find(
        self, inits: Mapping[str, np.ndarray], random: np.random.Generator,
        warn: Callable[[str], object] = lambda _: None,
    ) -> np.ndarray:  # fmt: skip
        """Values for `cells`. Those in `inits` give way only if nothing else helps."""
        guesses, graph = self._guesses, self.graph
        given = given_values(graph, guesses.memory, guesses.cells, inits)
        is_given = ~np.isnan(given)
        first = spread_out(guesses, given, random)
        if first.broken.any() and self._projection.breaks_shared_equations(guesses.state_of(first)):
            first = self._projected(first)
        attempt = self._repaired(first, DISCRETE_FIRST, random)
        if attempt.broken.any() and (inside := self._projected(attempt)) is not attempt:
            attempt = self._repaired(inside, DISCRETE_FIRST, random)
        if attempt.broken.any():
            typical = guesses.attempt(given, first.noise * ~guesses.whole)
            attempt = self._projected(self._repaired(typical, CONTINUOUS_FIRST, random))
        if attempt.broken.any():
            cells = self._movable[~self._held(attempt)]
            state = untied(guesses.density, guesses.state_of(attempt), cells, random)
            attempt = self._repaired(self._at(state, attempt), DISCRETE_FIRST, random)
        if not attempt.broken.any():
            return attempt.values[np.searchsorted(guesses.cells, self.cells)]
        cell, node = self._culprit(attempt)
        if not is_given.any():
            reason = f"no values of the unknowns were found that make {node} possible"
            advice = "check its data and bounds, or give starting values"
            cause = first_cause(graph, cell, reason)
            raise cause or graph.refuse(f"{reason}; {advice}", cell)
        # Forget the variables that bear on the fault, or failing that, all of them.
        blamed = guesses.above(attempt.broken) & is_given
        cells = graph.shown(guesses.cells[blamed if blamed.any() else is_given])
        lost = [v.name for v in graph.variables.values() if np.isin(v.cells, cells).any()]
        found = self.find({name: inits[name] for name in inits if name not in lost}, random, warn)
        warn(f"the starting values of {', '.join(lost)} were not used: {node} was impossible")
        return found

    def _repaired(self, attempt: Attempt, phases: Phases, random: np.random.Generator) -> Attempt:
        if not attempt.broken.any():
            return attempt
        state = self._guesses.state_of(attempt)
        return self._at(self._repair.applied(state, self._held(attempt), phases, random), attempt)

    def _projected(self, attempt: Attempt) -> Attempt:
        """The same attempt, unless moving it within the walls breaks fewer rules."""
        if not attempt.broken.any():
            return attempt
        state = self._guesses.state_of(attempt)
        self._projection.apply(state, self._movable[~self._held(attempt)])
        other = self._at(state, attempt)
        return other if other.broken.sum() < attempt.broken.sum() else attempt

    def _at(self, state: np.ndarray, attempt: Attempt) -> Attempt:
        guesses = self._guesses
        return replace(attempt, terms=guesses.terms_in(state), values=state[guesses.cells])

    def _held(self, attempt: Attempt) -> np.ndarray:
        return np.isin(self._movable, self._guesses.cells[~np.isnan(attempt.given)])

    @cached_property
    def _movable(self) -> np.ndarray:
        tied = ("simplex", "positive definite")  # their cells cannot move one at a time
        arrays = [f for f in self.posterior.sampled if f.distribution.geometry in tied]
        return np.setdiff1d(self.cells, cells_written(arrays))

    @cached_property
    def _repair(self) -> Repair:
        return Repair(self._guesses.density, self._movable, Linker())

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self._guesses)

    def _culprit(self, attempt: Attempt) -> tuple[int, str]:
        """A node that has no density; an observed one if there is any."""
        memory = self._guesses.memory
        owners = join([term.owner for term in self._guesses.density.terms])[attempt.broken]
        shown = self.graph.shown(owners)
        observed = shown[memory.kind[shown] == KNOWN]
        cell = int(observed[0] if len(observed) else owners[0])
        value = f" = {number_text(memory.value[cell])}" if len(observed) else ""
        return cell, self.graph.label(cell) + value
