"""A local search for a state that breaks no rule of the model."""

import math

from pybugs.native import Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import normal, uniform

HELD, IMPROVES, WANDERS = range(3)  # what a cell may do
_PROPOSALS = 8  # for a cell with too many values to try them all
_MOST_LISTED = 30  # values of a cell that are all tried
# How often a wandering cell that cannot improve takes a value as good, or a slightly worse one.
_SIDEWAYS, _UPHILL = 0.5, 0.1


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
