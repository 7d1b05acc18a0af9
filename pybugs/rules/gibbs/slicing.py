"""Slice sampling by stepping out and shrinking (Neal 2003), one cell at a time.

A bounded cell moves on the log or logit scale. A count is the floor of a real number.
"""

import math

import numpy as np

from pybugs.algebra.expr import BELOW_ONE, TINY
from pybugs.algebra.memory import KNOWN
from pybugs.kernels.program import Invocation, bind
from pybugs.native import ADAPTING, Cells, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import exponential, uniform
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.density import Density
from pybugs.rules.context import Context, Moving
from pybugs.rules.gibbs.conjugate import density_at
from pybugs.rules.rule import Update

_STEPS_OUT = 16  # Neal's m: the most widths that the first interval may span
_SHRINKS = 200  # by then rounding has closed the interval, and the cell stays where it is
_WHOLE_RANGE = 0.15  # how often a bounded cell starts from its whole range, to cross gaps
_PLAIN, _COUNT, _ABOVE, _BELOW, _BETWEEN = range(5)


@routine
def _density(
    state: State, program: Program, cell: int, scale: int, low: float, high: float, u: float
) -> float:
    """At coordinate u. What would fall beyond TINY or BELOW_ONE is held there."""
    x, jacobian = u, 0.0
    if scale == _COUNT:
        x = u // 1
    elif scale == _ABOVE:
        x, jacobian = max(low, _origin(low) + math.exp(u)), u
    elif scale == _BELOW:
        x, jacobian = high - math.exp(u), u
    elif scale == _BETWEEN:
        decay, bottom, top = math.exp(-abs(u)), _origin(low), _origin(high)
        near = (top - bottom) * decay / (1 + decay)
        x = min(max(top - near if u > 0 else bottom + near, low), high)
        jacobian = -abs(u) - 2 * math.log(1 + decay)
    if not (low <= x <= high and abs(x) < 1e300):
        return -math.inf
    return density_at(state, program, cell, x) + jacobian


@routine
def _origin(end: float) -> float:
    return 0.0 if end == TINY else 1.0 if end == BELOW_ONE else end


@routine
def _log_gap(state: State, x: float, end: float) -> float:
    if x == end:  # it stands for all that lies beyond
        return math.log(max(abs(end - _origin(end)), 1e-16 * abs(end), TINY)) - exponential(state)
    return math.log(abs(x - _origin(end)))


@routine
def slice_cells(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    lows: Floats, highs: Floats, whole: Ints, widths: Cells,
) -> None:  # fmt: skip
    for k in range(count):
        cell, program, low, high = cells[k], shift(densities, starts[k]), lows[k], highs[k]
        x, width, bounded = state[cell], widths[k], high - low < math.inf
        everywhere = bounded and uniform(state) < _WHOLE_RANGE and (whole[k] or low < x < high)
        scale, start = _PLAIN, x
        if whole[k]:
            scale, start = _COUNT, x + uniform(state)
        elif bounded and not everywhere:
            scale, start = _BETWEEN, _log_gap(state, x, low) - _log_gap(state, x, high)
        elif not bounded and low > -math.inf:
            scale, start = _ABOVE, _log_gap(state, x, low)
        elif not bounded and high < math.inf:
            scale, start = _BELOW, _log_gap(state, x, high)
        level = _density(state, program, cell, scale, low, high, start) - exponential(state)
        left, right = low, high + whole[k]
        if not everywhere:
            left = start - width * uniform(state)
            right, steps = left + width, int(_STEPS_OUT * uniform(state))
            for _ in range(steps):
                if not _density(state, program, cell, scale, low, high, left) > level:
                    break
                left -= width
            for _ in range(_STEPS_OUT - 1 - steps):
                if not _density(state, program, cell, scale, low, high, right) > level:
                    break
                right += width
        u, found = start, False
        for _ in range(_SHRINKS):
            u = left + (right - left) * uniform(state)
            found = _density(state, program, cell, scale, low, high, u) > level
            if found:
                break
            left, right = (u, right) if u < start else (left, u)
        if not found:
            state[cell] = x
            run(state, program)
        elif state[ADAPTING] and not everywhere:
            rate = 0.03 if 0.02 * width < abs(u - start) < 2 * width else 0.2
            widths[k] = min(max(width + rate * (4 * abs(u - start) - width), 2.0 * whole[k]), 1e100)


def slices_of(blankets: Blankets, cells: np.ndarray) -> Invocation:
    memory = blankets.density.space.memory
    widths = memory.allocate(len(cells), KNOWN, np.where(memory.integer[cells], 4.0, 1.0))
    return bind(slice_cells, widths=widths, **blankets.arguments(cells, refresh=False))


def _slices(density: Density, context: Context) -> list[Update]:
    blankets, why = context.blankets(density), "its full conditional has no standard form"
    sweep = slices_of(blankets, density.cells)
    return [Update("slice", why, density.cells, [sweep], refresh=blankets.schedule)]


SLICES = Moving("slices", _slices)
