"""Exact draws from normal, gamma and beta full conditionals.

The planner has proved the form of the conditional, which has two parameters and a constant, so
the log density at three points determines it. The points are spaced by a scale that follows the
conditional; it decides only how much rounding there is, so it may adapt for ever.
"""

import math

from pybugs.algebra.expr import BELOW_ONE, TINY
from pybugs.algebra.memory import KNOWN
from pybugs.kernels.program import bind
from pybugs.native import Cells, Ints, Program, State, routine, run, shift
from pybugs.native.random import gamma, log_gamma, normal
from pybugs.posterior.conjugacy import conjugate_cells
from pybugs.posterior.density import Density
from pybugs.rules.context import Context, Moving
from pybugs.rules.rule import Update

_TRIES = 40  # rescalings of the three points, each by up to a million
_LOG_2, _LOG_3_2 = math.log(2), math.log(1.5)


@routine
def density_at(state: State, program: Program, cell: int, x: float) -> float:
    state[cell] = x
    value = run(state, program)
    return value if value < math.inf else -math.inf


@routine
def rescaling(signal: float, size: float, ample: float) -> float:
    """The factor that makes rounding harmless to a difference of log densities; 1 if it is."""
    floor = max(1e-3, 1e-7 * abs(size))
    if not math.isfinite(signal):
        return 1e-6
    if signal < floor:
        return 1e6 if signal < 1e-4 * floor else 1e3 * floor / signal
    return max(1e3 * floor, ample) / signal if signal > 1e7 * max(floor, ample) else 1.0


@routine
def normals(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    refreshes: Program, refresh_starts: Ints, scales: Cells,
) -> None:  # fmt: skip
    for k in range(count):
        cell, program = cells[k], shift(densities, starts[k])
        x, middle = state[cell], run(state, program)
        for _ in range(_TRIES):
            step = scales[k]
            above = density_at(state, program, cell, x + step)
            below = density_at(state, program, cell, x - step)
            curvature = 2 * middle - above - below
            factor = rescaling(curvature, max(abs(above), abs(below)), 0.0)
            if factor == 1:
                x += step * (
                    0.5 * (above - below) / curvature + normal(state) / math.sqrt(curvature)
                )
                break
            scales[k] = min(max(step * math.sqrt(factor), 1e-150), 1e150)
        state[cell] = x
        run(state, shift(refreshes, refresh_starts[k]))


@routine
def gammas(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    refreshes: Program, refresh_starts: Ints, scales: Cells,
) -> None:  # fmt: skip
    for k in range(count):
        cell, program = cells[k], shift(densities, starts[k])
        x = state[cell]
        for _ in range(_TRIES):
            unit = scales[k]
            first = density_at(state, program, cell, unit)
            second = density_at(state, program, cell, 2 * unit)
            rate = 2 * second - first - density_at(state, program, cell, 4 * unit)
            shape = 1 + (second - first + rate) / _LOG_2
            factor = rescaling(rate, second - rate, 1e-5 * abs(shape))
            if factor == 1:
                x = max(unit * gamma(state, shape) / rate, TINY) if shape > 0 else x
                break
            scales[k] = min(max(unit * factor, 1e-290), 1e290)
        state[cell] = x
        run(state, shift(refreshes, refresh_starts[k]))


@routine
def betas(
    state: State, count: int, cells: Ints, densities: Program, starts: Ints,
    refreshes: Program, refresh_starts: Ints, scales: Cells,
) -> None:  # fmt: skip
    determinant = _LOG_2**2 - _LOG_3_2**2
    for k in range(count):
        cell, program = cells[k], shift(densities, starts[k])
        x, middle = state[cell], density_at(state, program, cell, 0.5)
        below = density_at(state, program, cell, 0.25) - middle
        above = density_at(state, program, cell, 0.75) - middle
        a = 1 - (_LOG_2 * below + _LOG_3_2 * above) / determinant
        b = 1 - (_LOG_3_2 * below + _LOG_2 * above) / determinant
        if a > 0 and b > 0:
            odds_against = math.exp(log_gamma(state, b) - log_gamma(state, a))
            x = min(max(1 / (1 + odds_against), TINY), BELOW_ONE)
        state[cell] = x
        run(state, shift(refreshes, refresh_starts[k]))


_DRAWS = {"normal": normals, "gamma": gammas, "beta": betas}


def _conjugate_scalars(density: Density, context: Context) -> list[Update]:
    blankets, updates = context.blankets(density), []
    for name, cells in conjugate_cells(blankets.density, density.cells).items():
        if len(cells):
            scales = density.space.memory.allocate(len(cells), KNOWN, 1.0)
            draw = bind(_DRAWS[name], scales=scales, **blankets.arguments(cells))
            why = "its full conditional is one"
            updates.append(
                Update(f"conjugate {name}", why, cells, [draw], refresh=blankets.schedule)
            )
    return updates


CONJUGATE_SCALARS = Moving("conjugate scalars", _conjugate_scalars)
