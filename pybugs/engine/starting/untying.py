"""Counts that satisfy equations such as `a * b == 91`, where no single cell can get closer."""

from dataclasses import replace

import numpy as np

from pybugs.algebra.expr import const
from pybugs.algebra.memory import KNOWN
from pybugs.kernels.program import Linker
from pybugs.kernels.state import new_state
from pybugs.native import WORK, run
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.density import Density
from pybugs.posterior.repair import violation
from pybugs.rules.ties.blocks import block_draws
from pybugs.rules.ties.recogniser import Ties

_SHARPNESS = (30.0, 3.0, 1.0)  # by turns: to pick the best point of a box, and to leave a trap
_MOST_WORK = 2e9


def untied(
    density: Density, state: np.ndarray, cells: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Draw blocks of the `cells` from a density that only counts faults, until there is none."""
    memory, linker = density.space.memory, Linker()
    ties = Ties(Blankets(density, linker), cells[memory.integer[cells]])
    places, rows = ties.reads
    if not (knots := ties.rows_with(ties.tight)[rows]).any():
        return state
    sharpness = memory.allocate(1)
    faults = [
        replace(term, expr=violation(term.expr, const(1.0)) * memory.read(sharpness))
        for term in density.terms
    ]
    blankets = Blankets(replace(density, terms=faults), linker)
    everyone, free = np.ones(len(ties.cells), bool), memory.allocate(len(ties.cells), KNOWN, 0.0)
    draws = block_draws(
        blankets, ties.cells, places[knots], rows[knots], knots[knots], everyone, free
    )
    search = linker.program([*blankets.schedule, *draws, *faults])
    linker.link()
    state, turn = new_state(memory, random.bit_generator, state), 0
    state[WORK] = 0
    while draws and state[WORK] < _MOST_WORK:
        state[sharpness], turn = _SHARPNESS[turn % len(_SHARPNESS)], turn + 1
        if run(state, search) == 0:
            break
    return state
