"""Starting values: typical ones, spread apart, and repaired until the density is positive."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pybugs.algebra.elementary import exp, floor, ilogit
from pybugs.algebra.expr import Expr, add, load, wrap
from pybugs.algebra.links import run_with_numpy
from pybugs.algebra.logic import clip, equal, maximum, minimum, where
from pybugs.algebra.memory import KNOWN, UNKNOWN
from pybugs.algebra.steps import Plate, Recursion, Term
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import addends, evaluator, take
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError
from pybugs.graph import Family
from pybugs.graph.variables import number
from pybugs.kernels.program import Linker, bind
from pybugs.kernels.state import new_state
from pybugs.library.continuous import UNIFORM
from pybugs.native import run
from pybugs.plan.blankets import Blankets
from pybugs.plan.density import cells_written
from pybugs.plan.posterior import Posterior
from pybugs.samplers.search import reduce_violations

_SPREADS = (1.0, 0.1, 0.01, 1e-4)  # tried in turn, since a slope of 1 may overflow
_SEARCH_ROUNDS = 300
_LONGEST_BY_NUMPY = 150  # levels of a recursion; a longer one is worth compiling


class Starts:
    """Finds a value for each unknown that is sampled. Works on its own copy of the memory."""

    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.graph, self.cells = posterior, posterior.graph, posterior.cells
        self.memory, self.linker = posterior.memory.copy(), Linker()
        space = Workspace(self.memory, list(posterior.space.steps))
        self.density = replace(
            posterior.density, space=replace(posterior.density.space, memory=self.memory)
        )
        families = [family.on(space) for family in posterior.sampled]
        self._chosen = np.sort(np.concatenate([self.cells, cells_written(posterior.pivots)]))
        self._given = self.memory.allocate(len(self._chosen))
        self._noise = self.memory.allocate(len(self._chosen))
        space.steps = [step for step in space.steps if step not in posterior.pivots]
        space.steps += [plate for family in families for plate in self._typical(family)]
        self._guess = self._runner(space.schedule(space.needed_for(self._chosen)))
        stored = self.density.space.needed_by(self.density.terms)
        self._refresh = self._runner(self.density.space.schedule(stored))
        self._terms = [evaluator(term.expr) for term in self.density.terms]

    def _runner(self, schedule: list[Any]) -> Any:
        levels = sum(len(np.unique(i.levels)) for i in schedule if isinstance(i, Recursion))
        if levels <= _LONGEST_BY_NUMPY:
            return lambda state: run_with_numpy(schedule, state)
        program = self.linker.program(schedule)
        self.linker.link()
        return lambda state: run(state, program)

    def _typical(self, family: Family) -> list[Plate]:
        memory, entry, layout = self.memory, family.distribution, family.layout
        elements = np.flatnonzero(np.isin(family.cells, self._chosen))
        if not len(elements):
            return []
        cells = family.cells
        position = np.searchsorted(self._chosen, cells).clip(max=len(self._chosen) - 1)
        given, noise = load(self._given[position]), load(self._noise[position])
        low, high = wrap(memory.low[cells]), wrap(memory.high[cells])
        ends = [] if family.mutual and entry is UNIFORM else [entry.ends(family.arguments)]
        for first, last in [*ends, *([] if family.mutual else [family.bounds])]:
            low, high = maximum(low, layout.spread(first)), minimum(high, layout.spread(last))
        centre = entry.typical(*family.arguments) if entry.typical else math.nan
        centre = centre.expr if isinstance(centre, Tensor) else wrap(centre)
        if entry.geometry == "simplex":
            weights = layout.like(centre * exp(0.5 * noise))
            guess = weights.expr / layout.spread(weights.sum())
        elif entry.geometry == "positive definite":
            guess = centre * exp(noise)
        elif entry.discrete:
            guess = _count_near(centre, noise, low, high)
        else:
            guess = _real_near(centre, noise, low, high)
        return [Plate(cells[elements], take(where(abs(given) < 1e308, given, guess), elements))]

    def _values(self, state: np.ndarray) -> list[np.ndarray]:
        self._refresh(state)
        pairs = zip(self._terms, self.density.terms)
        return [np.broadcast_to(values(state, slice(None)), term.count) for values, term in pairs]

    def _try(self, state: np.ndarray, noise: np.ndarray) -> float:
        state[self._noise] = noise
        self._guess(state)
        with np.errstate(all="ignore"):
            total = float(sum(values.sum() for values in self._values(state)))
        return total if math.isfinite(total) else -math.inf

    def find(self, inits: Mapping[str, np.ndarray], random: np.random.Generator) -> np.ndarray:
        """Values for `cells`, keeping those in `inits`."""
        state = new_state(self.memory, random.bit_generator)
        given = self._given_values(inits)
        state[self._given], noise = given, random.uniform(-1, 1, len(given))
        central = self._try(state, 0 * noise)
        for spread in _SPREADS:
            found = self._try(state, spread * noise)
            if found > -math.inf and found >= central - 1000 - 3 * abs(central):
                return state[self.cells]
        if self._try(state, 0 * noise if central > -math.inf else noise) == -math.inf:
            state = self._repaired(state, ~np.isnan(given), random)
        return state[self.cells]

    def _given_values(self, inits: Mapping[str, np.ndarray]) -> np.ndarray:
        graph, values = self.graph, np.full(self.memory.size, np.nan)
        for name, array in inits.items():
            variable = graph.variables[name]
            shapes = [[n for n in shape if n != 1] for shape in (array.shape, variable.shape)]
            if shapes[0] != shapes[1]:
                reason = (
                    f"{name} has size {variable.shape}, but its starting values have {array.shape}"
                )
                raise graph.refuse(reason, variable.start)
            values[variable.cells] = array.ravel()
        given, cells, memory = values[graph.shown(self._chosen)], self._chosen, self.memory
        whole = memory.integer[cells]
        slack = np.where(whole, 0, 1e-12)
        outside = (given < memory.low[cells] - slack) | (given > memory.high[cells] + slack)
        bad = outside | np.isinf(given) | (whole & (np.nan_to_num(given) % 1 != 0))
        if bad.any():
            cell = int(cells[np.argmax(bad)])
            ends = (number(round(end[cell], 11)) for end in (memory.low, memory.high))
            allowed = f"{'a whole number ' * bool(memory.integer[cell])}from {' to '.join(ends)}"
            stated = f"{graph.label(cell)} starts at {number(given[np.argmax(bad)])}"
            advice = "change that starting value or leave it out"
            raise graph.refuse(f"{stated}, but must be {allowed}; {advice}", cell)
        return np.clip(given, memory.low[cells], memory.high[cells])

    @cached_property
    def _search(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A program for one round of search, the cells that it moves, and those that hold them."""
        memory = self.memory
        arrays = [f for f in self.posterior.sampled if f.distribution.geometry == "simplex"]
        cells = np.setdiff1d(self.cells, cells_written(arrays))
        terms = [Term(term.owner, _violation(term.expr)) for term in self.density.terms]
        steps = [
            Plate(s.target, s.expr) if isinstance(s, Plate) else s for s in self.density.space.steps
        ]
        blankets = Blankets(
            replace(self.density, terms=terms, space=Workspace(memory, steps)), self.linker
        )
        held = memory.allocate(len(cells), KNOWN, 0.0)
        search = bind(
            reduce_violations,
            lows=memory.low[cells],
            highs=memory.high[cells],
            whole=memory.integer[cells].astype(np.int64),
            held=held,
            **blankets.arguments(cells, refresh=False),
        )
        program = self.linker.program([*blankets.schedule, search])
        self.linker.link()
        return program, cells, held

    def _repaired(
        self, state: np.ndarray, given: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        program, cells, held = self._search
        state = new_state(self.memory, random.bit_generator, state)
        state[cells] = np.clip(
            np.nan_to_num(state[cells]), self.memory.low[cells], self.memory.high[cells]
        )
        # Users' values give way only if nothing else helps.
        for keep in [True, False] if given.any() else [False]:
            state[held] = np.isin(cells, self._chosen[given]) * keep
            for _ in range(_SEARCH_ROUNDS):
                if run(state, program) == 0:
                    return state
        raise self._impossible(state)

    def _impossible(self, state: np.ndarray) -> BugsError:
        pairs = zip(self.density.terms, self._values(state))
        owners = np.concatenate([term.owner[~np.isfinite(values)] for term, values in pairs])
        observed = owners[self.memory.kind[owners] != UNKNOWN]
        cell = int([*observed, *owners, self.cells[0]][0])
        value = f" = {number(state[cell])}" if len(observed) else ""
        reason = f"no values of the unknowns were found that make {self.graph.label(cell)}{value} possible"
        return self.graph.refuse(
            f"{reason}; check its data and bounds, or give starting values", cell
        )


def _real_near(centre: Expr, noise: Expr, low: Expr, high: Expr) -> Expr:
    has_low, has_high = low > -1e300, high < 1e300
    inside = (centre > low) & (centre < high)
    # Wide uniform priors are vague: start near 0, or near the end that is nearest to it.
    wide = ~(high - low <= 4)
    near_zero = where(has_low & (low > -1), low + 1, where(has_high & (high < 1), high - 1, 0))
    x = where(inside, centre, where(wide, near_zero, 0.5 * (low + high)))
    room = minimum(minimum(x - low, high - x), where(equal(low, 1e-300), math.inf, 2))
    return x + room * (2 * ilogit(noise) - 1)


def _count_near(centre: Expr, noise: Expr, low: Expr, high: Expr) -> Expr:
    anywhere = where(high - low < 1e9, low + (high - low + 1) * (0.5 + 0.499 * noise) - 0.5, 1)
    x = where(abs(centre) < 1e15, centre, anywhere)
    return clip(floor(x + 0.5), -floor(-low), floor(high))


def _violation(log_density: Expr) -> Expr:
    """0 where the density is positive; else below -1, and the lower the further a guard is off."""
    gaps = []
    for guard in (part for part in addends(log_density) if part.op == "require"):
        test = guard.args[0]
        while test.op in ("either", "negation"):
            test = test.args[0]
        if test.op in ("less", "at_most", "equal"):
            gap = minimum(abs(test.args[0] - test.args[1]), 1e30)
            gaps.append(where(guard.args[0], 0, 1 + where(gap < 1e31, (1 + gap) ** 0.25, 1e8)))
    return where(abs(log_density) < 1e300, 0, -1 - add(*gaps))
