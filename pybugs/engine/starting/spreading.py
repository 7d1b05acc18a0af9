"""Choosing a chain's noise: as much as the model bears, arranged so that few rules are broken."""

import numpy as np

from pybugs.algebra.steps import cells_written
from pybugs.engine.starting.guesses import POOR, Attempt, Guesses

_REACH = 0.75  # of the way from a typical value to the nearest bound
_SHRINKINGS = 8
_SHARES = (1, 0.5, 0.25, 0.1, 0.02)  # of a wide range
_MOST_REDRAWS = 7
# What may be spent on fitting better, counted in rows of terms, and what a term costs besides.
_SPARE_WORK, _TERM_OVERHEAD = 200_000, 1000


def spread_out(guesses: Guesses, given: np.ndarray, random: np.random.Generator) -> Attempt:
    work = 1 + sum(term.count + _TERM_OVERHEAD for term in guesses.density.terms)
    spare, reach = min(_SPARE_WORK // work, _MOST_REDRAWS), np.where(guesses.whole, 1, _REACH)
    trial = guesses.trial(given, reach * random.uniform(-1, 1, len(reach)))
    for _ in range(spare):
        if _fits_badly(trial):  # as when a chain of counts explodes
            other = guesses.trial(given, reach * random.uniform(-1, 1, len(reach)))
            trial = other if other.score > trial.score else trial
    if trial.broken.any() and len(reach):
        trial = _rearranged(guesses, trial)
    trial = _shrunk(guesses, trial, guesses.central(given))
    if trial.broken.any() and guesses.whole.any():
        trial = _in_first_states(guesses, trial)
    return _across_ranges(guesses, trial) if spare and _fits_badly(trial) else trial


def _fits_badly(trial: Attempt) -> bool:
    return trial.score < POOR * int(np.count_nonzero(trial.terms))


def _rearranged(guesses: Guesses, trial: Attempt) -> Attempt:
    """Put the noise in order, or move it to one side, if that breaks far fewer rules.

    Cut points need the first, and long chains of increments the second.
    """
    firsts = sorted(variable.start for variable in guesses.graph.variables.values())
    variable = np.searchsorted(firsts, guesses.cells, side="right")
    blamed = np.isin(variable, variable[guesses.above(trial.broken)]) & ~guesses.whole
    own, places, best = trial.noise[blamed], guesses.places[blamed], trial
    placed = np.where(np.isnan(places), own, places * (0.7 + 0.3 * trial.noise[0]))
    orders = (own[np.lexsort((sign * own, variable[blamed]))] for sign in (1, -1))
    for changed in (placed, *orders, 0.15 * own - 0.87, 0.15 * own + 0.87):
        if best.broken.any() and (changed != own).any():
            noise = trial.noise.copy()
            noise[blamed] = changed
            other = guesses.trial(trial.given, noise)
            # Large counts satisfy any observation, but are no place to start.
            exploded = guesses.whole.any() and other.score < 10 * trial.score
            if other.broken.sum() < 0.2 * best.broken.sum() and not exploded:
                best = other
    return best


def _shrunk(guesses: Guesses, trial: Attempt, central: Attempt) -> Attempt:
    """Less noise in the cells that spoil a term, since a slope of 1 may overflow."""
    with np.errstate(over="ignore"):
        lowest, whole = central.terms + POOR - 3 * np.abs(central.terms), guesses.whole
    for turn in range(_SHRINKINGS):
        if not (spoilt := trial.terms < lowest).any():
            break
        blamed = guesses.above(spoilt) & (trial.noise != 0)
        if (blamed & whole).any() and _fits_badly(central) and trial.score > 0.5 * central.score:
            break  # better to repair this than to go back there
        # Discrete cells go first, or they would take every parameter's spread with them.
        if (blamed & whole).any():
            blamed = blamed & whole if turn < 2 else whole
        trial = guesses.trial(trial.given, np.where(blamed, 0.1 * ~whole, 1) * trial.noise)
    return trial


def _in_first_states(guesses: Guesses, trial: Attempt) -> Attempt:
    """The last state of a chain is mostly dead, which later sightings contradict."""
    categories = cells_written([f for f in guesses.density.families if f.distribution.categorical])
    chosen = np.isin(guesses.cells, categories) & guesses.above(trial.broken)
    if not chosen.any():
        return trial
    other = guesses.trial(trial.given, np.where(chosen, -1, trial.noise))
    return other if other.broken.sum() < trial.broken.sum() else trial


def _across_ranges(guesses: Guesses, trial: Attempt) -> Attempt:
    """Move cells with a wide but finite range away from 0, in order, if that fits far better."""
    low, high = guesses.memory.low[guesses.cells], guesses.memory.high[guesses.cells]
    at = (high - low > 4) & (high - low < np.inf) & np.isnan(trial.given) & ~guesses.whole
    if not at.any():
        return trial
    places = np.where(np.isnan(guesses.places), trial.noise, guesses.places)[at]
    anchor = np.clip(0, low[at], high[at])
    far = low[at] + (high - low)[at] * (0.5 + places * (0.4 + 0.1 * trial.noise[0]))
    best = trial
    for share in _SHARES:
        given = trial.given.copy()
        given[at] = anchor + share * (far - anchor)
        other = guesses.trial(given, trial.noise)
        if other.broken.sum() <= trial.broken.sum() and other.score > best.score:
            best = other
    return best if best.score > 0.5 * trial.score else trial
