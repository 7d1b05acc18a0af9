"""Choosing a chain's noise: as much as the model bears, arranged so that few rules are broken."""

import numpy as np

from pybugs.algebra.steps import cells_written
from pybugs.engine.starting.guesses import POOR, Attempt, Guesses

_REACH = 0.75  # of the way from a typical value to the nearest bound
_SHRINKINGS = 8  # times that the noise in a cell may be reduced
_SHARES = (1, 0.5, 0.25, 0.1, 0.02)  # of a wide range
_MOST_REDRAWS = 7  # of noise that fits badly; more would bring the chains together
# What may be spent on fitting better, counted in rows of terms, and what a term costs besides.
_SPARE_WORK, _TERM_OVERHEAD = 200_000, 1000


def spread_out(guesses: Guesses, given: np.ndarray, random: np.random.Generator) -> Attempt:
    work = 1 + sum(term.count + _TERM_OVERHEAD for term in guesses.density.terms)
    spare, reach = min(_SPARE_WORK // work, _MOST_REDRAWS), np.where(guesses.whole, 1, _REACH)
    attempt = guesses.attempt(given, reach * random.uniform(-1, 1, len(reach)))
    for _ in range(spare):
        if _fits_badly(attempt):  # as when a chain of counts explodes
            other = guesses.attempt(given, reach * random.uniform(-1, 1, len(reach)))
            attempt = other if other.score > attempt.score else attempt
    if attempt.broken.any() and len(reach):
        attempt = _rearranged(guesses, attempt)
    attempt = _shrunk(guesses, attempt, guesses.central(given))
    if attempt.broken.any() and guesses.whole.any():
        attempt = _in_first_states(guesses, attempt)
    return _across_ranges(guesses, attempt) if spare and _fits_badly(attempt) else attempt


def _fits_badly(attempt: Attempt) -> bool:
    return attempt.score < POOR * int(np.count_nonzero(attempt.terms))


def _rearranged(guesses: Guesses, attempt: Attempt) -> Attempt:
    """Put the noise in order, or move it to one side, if that breaks far fewer rules.

    Cut points need the first, and long chains of increments the second.
    """
    firsts = sorted(variable.start for variable in guesses.graph.variables.values())
    variable = np.searchsorted(firsts, guesses.cells, side="right")
    blamed = np.isin(variable, variable[guesses.above(attempt.broken)]) & ~guesses.whole
    own, places, best = attempt.noise[blamed], guesses.places[blamed], attempt
    placed = np.where(np.isnan(places), own, places * (0.7 + 0.3 * attempt.noise[0]))
    orders = (own[np.lexsort((sign * own, variable[blamed]))] for sign in (1, -1))
    for changed in (placed, *orders, 0.15 * own - 0.87, 0.15 * own + 0.87):
        if best.broken.any() and (changed != own).any():
            noise = attempt.noise.copy()
            noise[blamed] = changed
            other = guesses.attempt(attempt.given, noise)
            # Large counts satisfy any observation, but are no place to start.
            exploded = guesses.whole.any() and other.score < 10 * attempt.score
            if other.broken.sum() < 0.2 * best.broken.sum() and not exploded:
                best = other
    return best


def _shrunk(guesses: Guesses, attempt: Attempt, central: Attempt) -> Attempt:
    """Less noise in the cells that spoil a term, since a slope of 1 may overflow."""
    with np.errstate(over="ignore"):
        lowest, whole = central.terms + POOR - 3 * np.abs(central.terms), guesses.whole
    for turn in range(_SHRINKINGS):
        if not (spoilt := attempt.terms < lowest).any():
            break
        blamed = guesses.above(spoilt) & (attempt.noise != 0)
        if (blamed & whole).any() and _fits_badly(central) and attempt.score > 0.5 * central.score:
            break  # better to repair this than to go back there
        # Discrete cells go first, or they would take every parameter's spread with them.
        if (blamed & whole).any():
            blamed = blamed & whole if turn < 2 else whole
        attempt = guesses.attempt(attempt.given, np.where(blamed, 0.1 * ~whole, 1) * attempt.noise)
    return attempt


def _in_first_states(guesses: Guesses, attempt: Attempt) -> Attempt:
    """The last state of a chain is mostly dead, which later sightings contradict."""
    categories = cells_written([f for f in guesses.density.families if f.distribution.categorical])
    chosen = np.isin(guesses.cells, categories) & guesses.above(attempt.broken)
    if not chosen.any():
        return attempt
    other = guesses.attempt(attempt.given, np.where(chosen, -1, attempt.noise))
    return other if other.broken.sum() < attempt.broken.sum() else attempt


def _across_ranges(guesses: Guesses, attempt: Attempt) -> Attempt:
    """Move cells with a wide but finite range away from 0, in order, if that fits far better."""
    low, high = guesses.memory.low[guesses.cells], guesses.memory.high[guesses.cells]
    at = (high - low > 4) & (high - low < np.inf) & np.isnan(attempt.given) & ~guesses.whole
    if not at.any():
        return attempt
    places = np.where(np.isnan(guesses.places), attempt.noise, guesses.places)[at]
    anchor = np.clip(0, low[at], high[at])
    far = low[at] + (high - low)[at] * (0.5 + places * (0.4 + 0.1 * attempt.noise[0]))
    best = attempt
    for share in _SHARES:
        given = attempt.given.copy()
        given[at] = anchor + share * (far - anchor)
        other = guesses.attempt(given, attempt.noise)
        if other.broken.sum() <= attempt.broken.sum() and other.score > best.score:
            best = other
    return best if best.score > 0.5 * attempt.score else attempt
