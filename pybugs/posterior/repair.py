"""A local search from a state of zero density to one nearby whose density is positive."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pybugs.algebra.expr import Expr, add, const, load
from pybugs.algebra.logic import require, where
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.steps import Plate, Term
from pybugs.algebra.traverse import addends, walk
from pybugs.kernels.program import Item, Linker, bind
from pybugs.kernels.state import new_state
from pybugs.native import WORK, Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import normal, uniform
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.density import Density

HELD, IMPROVES, WANDERS = range(3)  # what a cell may do
_PROPOSALS = 8  # for a cell with too many values to try them all
_MOST_LISTED = 30  # values of a cell that are all tried
# How often a wandering cell that cannot improve takes a value as good, or a slightly worse one.
_SIDEWAYS, _UPHILL = 0.5, 0.1
# A phase says what discrete and continuous cells may do, and how many rounds it waits for progress.
# One kind moves first, so as not to disturb the other; but it may settle on the wrong values.
Phases = tuple[tuple[int, int, int], ...]
DISCRETE_FIRST: Phases = ((WANDERS, HELD, 300), (WANDERS, IMPROVES, 100))
CONTINUOUS_FIRST: Phases = ((HELD, IMPROVES, 40), (WANDERS, IMPROVES, 100), (WANDERS, WANDERS, 400))
_MOST_WORK = 1e10  # of one phase: some seconds


@routine
def _score_at(state: State, program: Program, cell: int, x: float) -> float:
    state[cell] = x
    return run(state, program)


@routine
def _propose(state: State, x: float, low: float, high: float, whole: int) -> float:
    kind = uniform(state)
    if high - low < math.inf and kind < 0.3:
        proposal = low + (high - low + whole) * uniform(state) - 0.5 * whole
    elif kind < 0.5:
        proposal = x * math.exp(normal(state)) + whole * normal(state)
    else:
        proposal = x + (abs(x) + 1) * normal(state) * math.exp(3 * normal(state) - 1)
    return (proposal + 0.5) // 1 if whole else proposal


@routine
def reduce_violations(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    lows: Floats, highs: Floats, whole: Ints, freedom: Cells, direction: Cells,
) -> int:  # fmt: skip
    """One round over programs that give 0 where all is well. Returns how many cells met a fault."""
    troubled = 0
    for turn in range(count):
        k = turn if direction[0] > 0 else count - 1 - turn
        if freedom[k] == HELD:
            continue
        cell, program, low, high = cells[k], shift(densities, starts[k]), lows[k], highs[k]
        x, score = state[cell], run(state, program)
        if score == 0:
            continue
        troubled += 1
        before, aside, aside_score = score, x, -math.inf
        listed = int(high - low + 1) if whole[k] and high - low < _MOST_LISTED else 0
        first = int(listed * uniform(state))
        for attempt in range(listed if listed else _PROPOSALS):
            if listed:
                proposal = low + (first + attempt) % listed
            else:
                proposal = _propose(state, x, low, high, whole[k])
            if proposal == x or not (low <= proposal <= high and abs(proposal) < 1e15):
                continue
            new = _score_at(state, program, cell, proposal)
            # Moves that gain nothing must not drift away to huge values.
            modest = freedom[k] == WANDERS and abs(proposal - x) <= 10 + 0.5 * abs(x)
            if new > score + 1e-9:
                for _ in range(0 if listed else 60):  # go no further than is needed
                    nearer = (0.5 * (x + proposal) + 0.5) // 1 if whole[k] else 0.5 * (x + proposal)
                    if nearer == proposal or _score_at(state, program, cell, nearer) < new:
                        break
                    proposal = nearer
                x, score = proposal, new
            elif modest and new > aside_score:
                aside, aside_score = proposal, new
            if score == 0:
                break
        # One such move a round, so that the next cell inherits the fault before it is undone.
        chance = _SIDEWAYS if aside_score >= score - 1e-9 else _UPHILL * (aside_score > score - 6)
        if score == before and uniform(state) < chance:
            x = aside
        _score_at(state, program, cell, x)
    return troubled


class Repair:
    def __init__(self, density: Density, cells: np.ndarray, linker: Linker) -> None:
        """Only `cells` move. The density's memory gains the cells that the search needs."""
        self.cells, self.memory, self._linker = cells, density.space.memory, linker
        memory = self.memory
        (self._direction,) = memory.allocate(1, value=1.0)
        terms = [Term(t.owner, violation(t.expr, self._weight(t.owner))) for t in density.terms]
        blankets = Blankets(replace(density, terms=terms), self._linker)
        self._freedom = memory.allocate(len(cells), KNOWN, WANDERS)
        shared = blankets.arguments(cells, refresh=False)
        search = bind(reduce_violations, freedom=self._freedom, direction=self._direction, **shared)
        turn = Plate(np.array([self._direction]), -load(self._direction))
        self.round: list[Item] = [*blankets.schedule, search, turn]

    def _weight(self, owners: np.ndarray) -> Expr:
        """What a fault costs: more at an observation, and a little less further along the round.

        So a fault in a chain of states is pushed towards an end, and by turns towards the other.
        """
        observed = self.memory.kind[owners] == KNOWN
        return const(1.5 + 2.0 * observed) - load(self._direction) * (
            0.5 * owners / self.memory.size
        )

    def applied(
        self, state: np.ndarray, held: np.ndarray, phases: Phases, random: np.random.Generator
    ) -> np.ndarray:
        """The best state that is found without moving the cells that `held` marks."""
        memory, cells = self.memory, self.cells
        state = new_state(memory, random.bit_generator, state)
        values = np.nan_to_num(state[cells], posinf=1e15, neginf=-1e15)
        state[cells] = np.clip(values, memory.low[cells], memory.high[cells])
        whole, program = memory.integer[cells], self._linker.program(self.round)
        self._linker.link()
        for discrete, continuous, patience in phases:
            state[self._freedom] = np.where(held, HELD, np.where(whole, discrete, continuous))
            if self._settles(state, program, patience) and HELD not in (discrete, continuous):
                break
        return state

    def _settles(self, state: np.ndarray, program: np.ndarray, patience: int) -> bool:
        """Run rounds until no cell that may move meets a fault, or progress stops."""
        state[WORK], fewest, waited = 0, np.inf, 0
        while fewest and waited < patience and state[WORK] < _MOST_WORK:
            troubled = run(state, program)
            fewest, waited = (troubled, 0) if troubled < fewest else (fewest, waited + 1)
        return not fewest


def _index_guards(log_density: Expr) -> Iterator[Expr]:
    """An unknown index must lie in its array; where only one branch reads it, that decides."""
    for part in walk(log_density, enter=lambda part: part.op not in ("where", "fold")):
        if part.op == "pick":
            for index, extent in zip(part.args[::2], part.args[1::2]):
                yield from (require(index >= 1), require(index <= extent))


def violation(log_density: Expr, weight: Expr) -> Expr:
    """0 where the density is positive; else -weight, less the distances by which guards fail."""
    gaps = []
    log_density = add(log_density, *_index_guards(log_density))
    for guard in (part for part in addends(log_density) if part.op == "require"):
        test = guard.args[0]
        while test.op in ("either", "negation"):
            test = test.args[0]
        if test.op in ("less", "at_most", "equal"):
            gap = abs(test.args[0] - test.args[1])
            gaps.append(where(guard.args[0], 0, where(gap < 1e30, (0.01 + gap) ** 0.25, 1e8)))
    return where(abs(log_density) < 1e300, 0, -weight - add(*gaps))
