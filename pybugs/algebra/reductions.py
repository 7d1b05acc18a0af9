"""Sums, products and maxima of runs that are too long to write out."""

import math

from pybugs.algebra.expr import TINY, Range
from pybugs.algebra.steps import ArrayFunction
from pybugs.native import Cells, State, mirror, routine


@routine
def add_up(state: State, x: Cells, size: int, y: Cells) -> None:
    total = 0.0
    for k in range(size):
        total += x[k]
    y[0] = total


@routine
def add_up_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    slopes, seed = mirror(state, x), mirror(state, y)[0]
    for k in range(size):
        slopes[k] += seed


@routine
def multiply(state: State, x: Cells, size: int, y: Cells) -> None:
    total = 1.0
    for k in range(size):
        zero_wins = (x[k] == 0 and math.isinf(total)) or (total == 0 and math.isinf(x[k]))
        total = 0.0 if zero_wins else total * x[k]
    y[0] = total


@routine
def multiply_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    slopes, seed = mirror(state, x), mirror(state, y)[0] * y[0]
    for k in range(size):
        if x[k] != 0:
            slopes[k] += seed / x[k]


@routine
def largest(state: State, x: Cells, size: int, y: Cells) -> None:
    y[0] = -math.inf
    for k in range(size):
        if x[k] > y[0] or math.isnan(x[k]):
            y[0] = x[k]


@routine
def largest_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    for k in range(size):
        if x[k] == y[0]:
            mirror(state, x)[k] += mirror(state, y)[0]
            break


SUM = ArrayFunction(add_up, add_up_adjoint)
PRODUCT = ArrayFunction(multiply, multiply_adjoint)
MAX = ArrayFunction(largest, largest_adjoint)


def reduced_range(function: ArrayFunction, each: Range, shortest: int, longest: int) -> Range:
    if function is SUM:
        ends = [end * n if n else 0.0 for end in each[:2] for n in (shortest, longest)]
        return each._replace(low=min(ends), high=max(ends))
    if function is MAX:
        return each
    if each.low < 0:
        return Range(integer=each.integer, finite=each.finite)
    return each._replace(low=TINY if each.low else 0.0, high=1.0 if each.high <= 1 else math.inf)
