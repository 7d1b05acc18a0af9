"""From a state of zero density to one nearby whose density is positive."""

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
from pybugs.native import WORK, run
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.density import Density
from pybugs.posterior.violations import HELD, IMPROVES, WANDERS, reduce_violations

# A phase says what discrete and continuous cells may do, and how many rounds it waits for progress.
# One kind moves first, so as not to disturb the other; but it may settle on the wrong values.
Phases = tuple[tuple[int, int, int], ...]
DISCRETE_FIRST: Phases = ((WANDERS, HELD, 300), (WANDERS, IMPROVES, 100))
CONTINUOUS_FIRST: Phases = ((HELD, IMPROVES, 40), (WANDERS, IMPROVES, 100), (WANDERS, WANDERS, 400))
_MOST_WORK = 1e10  # of one phase: some seconds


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
