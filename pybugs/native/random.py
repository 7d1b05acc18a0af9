"""Draws from the chain's numpy bit generator, for routines and kernels alike."""

import math

from pybugs.native.external import numpy_random
from pybugs.native.routine import Cells, State, routine
from pybugs.native.runtime import GENERATOR, word_at

_uniform = numpy_random("standard_uniform")
_normal = numpy_random("standard_normal")
_exponential = numpy_random("standard_exponential")
_gamma = numpy_random("standard_gamma", "double")
_poisson = numpy_random("poisson", "double", result="i64")

LARGEST_POISSON_MEAN = 1e15  # beyond it the normal limit is exact to rounding


@routine
def uniform(state: State) -> float:
    return _uniform(word_at(state, GENERATOR))


@routine
def normal(state: State) -> float:
    return _normal(word_at(state, GENERATOR))


@routine
def exponential(state: State) -> float:
    return _exponential(word_at(state, GENERATOR))


@routine
def gamma(state: State, shape: float) -> float:
    if not 0 <= shape < math.inf:
        return math.nan
    return _gamma(word_at(state, GENERATOR), shape)


@routine
def log_gamma(state: State, shape: float) -> float:
    """The logarithm of a gamma draw, which does not underflow for tiny shapes."""
    if shape >= 1:
        return math.log(gamma(state, shape))
    if not shape >= 0:
        return math.nan
    return math.log(gamma(state, shape + 1)) - exponential(state) / shape


@routine
def poisson(state: State, mean: float) -> float:
    if 0 <= mean < LARGEST_POISSON_MEAN:
        return float(_poisson(word_at(state, GENERATOR), mean))
    return mean + math.sqrt(mean) * normal(state)


@routine
def binomial(state: State, p: float, n: float) -> float:
    """Halve n by the beta law of its middle order statistic (Devroye 1986, X.4.3)."""
    if not (0 <= p <= 1 and 0 <= n < math.inf):
        return math.nan
    successes = 0.0
    while n > 16:
        rank = (n + 1) // 2
        below = gamma(state, rank)
        middle = below / (below + gamma(state, n + 1 - rank))
        if middle < p:
            successes, n, p = successes + rank, n - rank, (p - middle) / (1 - middle)
        else:
            n, p = rank - 1, p / middle
    for _ in range(int(n)):
        successes += uniform(state) < p
    return successes


@routine
def choose(state: State, weights: Cells, count: int) -> int:
    """A position from 0, in proportion to its weight."""
    total = 0.0
    for k in range(count):
        total += weights[k]
    left, chosen = uniform(state) * total, 0
    for k in range(count):
        if weights[k] > 0:
            chosen = k
            left -= weights[k]
            if left < 0:
                break
    return chosen
