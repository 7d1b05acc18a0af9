"""A local search for a state that breaks no rule of the model."""

from __future__ import annotations

import math

from pybugs.native import Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import normal, uniform
from pybugs.samplers.conjugate import density_at

_PROPOSALS = 12
_UPHILL = 0.02  # how often a worse value is kept, to get off a plateau


@routine
def reduce_violations(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    lows: Floats, highs: Floats, whole: Ints, held: Cells,
) -> int:  # fmt: skip
    """One round over programs that give 0 where all is well. Returns how many cells met a fault."""
    troubled = 0
    for k in range(count):
        cell, program, low, high = cells[k], shift(densities, starts[k]), lows[k], highs[k]
        x, score = state[cell], run(state, program)
        if score == 0:
            continue
        troubled += 1
        for _ in range(0 if held[k] else _PROPOSALS):
            kind = uniform(state)
            proposal = x + (abs(x) + 1) * normal(state) * math.exp(2.5 * normal(state) - 1)
            if kind < 0.3 and high - low < math.inf:
                proposal = low + (high - low + whole[k]) * uniform(state) - 0.5 * whole[k]
            elif kind < 0.5:
                proposal = x * math.exp(normal(state)) + whole[k] * normal(state)
            proposal = (proposal + 0.5) // 1 if whole[k] else proposal
            if low <= proposal <= high and abs(proposal) < 1e15:
                new = density_at(state, program, cell, proposal)
                # Moves that change nothing must not drift away to huge values.
                level = new == score and (abs(proposal) <= max(abs(x), 10) or uniform(state) < 0.1)
                if (
                    new > score
                    or level
                    or (new > 2 * score - 3 and uniform(state) < _UPHILL / _PROPOSALS)
                ):
                    x, score = proposal, new
            if score == 0:
                break
        density_at(state, program, cell, x)
    return troubled
