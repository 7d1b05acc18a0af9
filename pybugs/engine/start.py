"""Starting values: typical ones, spread apart, and repaired until the density is positive."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from pybugs.algebra.expr import load
from pybugs.algebra.links import Links
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Plate
from pybugs.algebra.traverse import evaluator, take
from pybugs.algebra.workspace import Workspace
from pybugs.engine.starting.given import given_values
from pybugs.engine.starting.ordering import places_in_order
from pybugs.engine.starting.repair import Repair
from pybugs.engine.starting.typical import guess
from pybugs.errors import BugsError
from pybugs.graph import Family
from pybugs.graph.evaluation import runner
from pybugs.graph.variables import number
from pybugs.kernels.state import new_state
from pybugs.plan.density import cells_written
from pybugs.plan.posterior import Posterior

_SHRINKINGS = 8  # of the noise in cells that spoil a term, since a slope of 1 may overflow
_MOST_REDRAWS, _REDRAWING_WORK, _TERM_OVERHEAD = 7, 200_000, 1000  # the work is counted in rows
_REACH = 0.75  # of the way from a typical value to the nearest bound
_TOLERATED = 25  # how far a term's log density may fall, besides a multiple of its own size


def _score(values: np.ndarray) -> float:
    """How well a state fits, counting a rule that it breaks as a poor term."""
    return float(np.where(values > -np.inf, values.clip(-1e200, 0), -_TOLERATED).sum())


class Starts:
    """Finds a value for each unknown that is sampled. Works on its own copy of the memory."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.graph, self.cells = posterior, posterior.graph, posterior.cells
        self.memory = posterior.memory.copy()
        own = replace(posterior.density.space, memory=self.memory)
        self.density = replace(posterior.density, space=own)
        self._chosen = np.sort(join([self.cells, cells_written(posterior.pivots)]))
        self._given = self.memory.allocate(len(self._chosen))
        self._noise = self.memory.allocate(len(self._chosen))
        steps = [step for step in posterior.space.steps if step not in posterior.pivots]
        self._space = space = Workspace(self.memory, steps)
        chosen = self.memory.mask(self._chosen)
        for family in posterior.sampled:
            if len(elements := np.flatnonzero(chosen[family.cells])):
                space.steps.append(self._typical(family.on(space), elements))
        self._guess = runner(space.schedule(space.needed_for(self._chosen)))
        self._refresh = runner(own.schedule(own.needed_by(self.density.terms)))
        self._terms = [evaluator(term.expr) for term in self.density.terms]
        self._whole = self.memory.integer[self._chosen]
        self._central: dict[bytes, np.ndarray] = {}  # the terms without noise, by given values

    def _typical(self, family: Family, elements: np.ndarray) -> Plate:
        position = np.searchsorted(self._chosen, family.cells).clip(max=len(self._chosen) - 1)
        value = guess(family, load(self._noise[position]), load(self._given[position]))
        return Plate(family.cells[elements], take(value, elements))

    def _values(self, state: np.ndarray) -> np.ndarray:
        """The rows of all terms, end to end; minus infinity where one is not finite."""
        self._refresh(state)
        pairs = zip(self._terms, self.density.terms)
        rows = join([np.broadcast_to(f(state, slice(None)), term.count) for f, term in pairs])
        return np.where(np.isfinite(rows), rows, -np.inf)

    def _try(self, state: np.ndarray, noise: np.ndarray) -> np.ndarray:
        state[self._noise] = noise
        self._guess(state)
        return self._values(state)

    @cached_property
    def _links(self) -> Links:
        return self._space.links([*self.density.terms, *self._space.steps])

    def _above(self, rows: np.ndarray) -> np.ndarray:
        """The cells whose noise reaches the marked rows of terms."""
        links = self._links
        return links.reached(np.flatnonzero(rows), backward=True)[links.vertices(self._noise)]

    def find(self, inits: Mapping[str, np.ndarray], random: np.random.Generator) -> np.ndarray:
        """Values for `cells`. Those in `inits` give way only if nothing else helps."""
        given = given_values(self.graph, self.memory, self._chosen, inits)
        is_given = ~np.isnan(given)
        state, values = self._spread_out(given, random)
        if values.min(initial=0) == -np.inf:
            held = np.isin(self._repair.cells, self._chosen[is_given])
            state = self._repair.applied(state, held, random)
            values = self._values(state)
        if values.min(initial=0) > -np.inf:
            return state[self.cells]
        if not is_given.any():
            raise self._impossible(state, values)
        # Forget the values that bear on the fault, or failing that, all of them.
        blamed = self._above(values == -np.inf) & is_given
        cells = self.graph.shown(self._chosen[blamed if blamed.any() else is_given])
        kept = {
            name: array
            for name, array in inits.items()
            if name in self.graph.variables
            and not np.isin(self.graph.variables[name].cells, cells).any()
        }
        found = self.find(kept, random)
        warning = (
            f"the starting values of {self.graph.describe(cells)} were not used: with them, "
            f"{self._culprit(state, values)[1]} is impossible"
        )
        if warning not in self.graph.scope.warnings:
            self.graph.scope.warnings.append(warning)
        return found

    def _spread_out(
        self, given: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A state around the typical one, as far from it as no term minds, and its terms."""
        state = new_state(self.memory, random.bit_generator)
        state[self._given] = given
        if (key := given.tobytes()) not in self._central:
            self._central = {key: self._try(state, np.zeros(len(given)))}
        central = self._central[key]
        lowest = central - _TOLERATED - 3 * np.abs(central)
        noise, values = self._best_of_few(state, random)
        if values.min(initial=0) == -np.inf:
            noise = self._rearranged(state, noise, values)
            values = self._across_ranges(state, given, noise)
        for turn in range(_SHRINKINGS):
            if not (spoilt := values < lowest).any():
                break
            blamed = self._above(spoilt) & (noise != 0)
            if (blamed & self._whole).any() and _score(values) > 0.5 * _score(central):
                break  # repairing this state is better than going back to the typical one
            # Discrete cells go first, or they would take every parameter's spread with them.
            if (blamed & self._whole).any() and turn < _SHRINKINGS // 2:
                noise[blamed & self._whole] = 0
            else:
                noise[blamed] *= 0.1 * ~self._whole[blamed]
            values = self._try(state, noise)
        return state, values

    def _best_of_few(
        self, state: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Noise and its terms. Noise that fits very badly, as when counts explode, is redrawn."""
        work = sum(term.count + _TERM_OVERHEAD for term in self.density.terms)
        reach, tried = np.where(self._whole, 1, _REACH), []
        for _ in range(1 + min(_REDRAWING_WORK // (work + 1), _MOST_REDRAWS)):
            noise = reach * random.uniform(-1, 1, len(reach))
            values = self._try(state, noise)
            tried.append((noise, values))
            if _score(values) >= -_TOLERATED * len(values):
                break
        best, values = max(tried, key=lambda one: _score(one[1]))
        return best, values if best is noise else self._try(state, best)

    @cached_property
    def _places(self) -> np.ndarray:
        return places_in_order(self.density.terms, self._chosen)

    def _across_ranges(self, state: np.ndarray, given: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The terms, with ordered cells spread over their whole range if that fits better."""
        values = self._try(state, noise)
        low, high = self.memory.low[self._chosen], self.memory.high[self._chosen]
        at = np.isfinite(self._places + high - low) & np.isnan(given) & ~self._whole
        if at.any():
            share = 0.5 + 0.5 * self._places[at] * (0.8 + 0.2 * noise[0])
            state[self._given[at]] = low[at] + (high - low)[at] * share
            spread = self._try(state, noise)
            if np.isinf(spread).sum() <= np.isinf(values).sum() and _score(spread) > _score(values):
                return spread
            state[self._given] = given
            self._try(state, noise)
        return values

    def _rearranged(self, state: np.ndarray, noise: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The noise, put in order or moved to one side if that breaks far fewer rules.

        Cut points need the first, and long chains of increments the second.
        """
        firsts = sorted(variable.start for variable in self.graph.variables.values())
        variable = np.searchsorted(firsts, self._chosen, side="right")
        blamed = np.isin(variable, variable[self._above(values == -np.inf)]) & ~self._whole
        own, best, fewest = noise[blamed], noise, np.isinf(values).sum()
        orders = (own[np.lexsort((sign * own, variable[blamed]))] for sign in (1, -1))
        places = self._places[blamed]
        placed = np.where(np.isnan(places), own, places * (0.7 + 0.3 * noise[0]))
        for changed in (placed, *orders, 0.15 * own - 0.87, 0.15 * own + 0.87):
            if fewest and (changed != own).any():
                other = noise.copy()
                other[blamed] = changed
                if (broken := np.isinf(self._try(state, other)).sum()) < 0.2 * fewest:
                    best, fewest = other, broken
        return best

    @cached_property
    def _repair(self) -> Repair:
        tied = ("simplex", "positive definite")  # their cells cannot move one at a time
        arrays = [f for f in self.posterior.sampled if f.distribution.geometry in tied]
        return Repair(self.density, np.setdiff1d(self.cells, cells_written(arrays)))

    def _culprit(self, state: np.ndarray, values: np.ndarray) -> tuple[int, str]:
        """A node that has no density in this state; an observed one if there is any."""
        owners = join([term.owner for term in self.density.terms])[values == -np.inf]
        observed = owners[self.memory.kind[owners] == KNOWN]
        cell = int(observed[0] if len(observed) else owners[0])
        return cell, self.graph.label(cell) + f" = {number(state[cell])}" * bool(len(observed))

    def _impossible(self, state: np.ndarray, values: np.ndarray) -> BugsError:
        cell, node = self._culprit(state, values)
        reason = f"no values of the unknowns were found that make {node} possible"
        advice = "check its data and bounds, or give starting values"
        return self.graph.refuse(f"{reason}; {advice}", cell)
