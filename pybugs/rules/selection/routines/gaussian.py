"""The coefficients of one model under the quadratic surrogate, and proposals for them.

Densities here leave out (2π)^(-1/2) for each coefficient, live or inert, so it cancels.
"""

import math

from pybugs.algebra.expr import BELOW_ONE, TINY
from pybugs.algebra.matrices import factorise, solve_lower, solve_upper
from pybugs.native import WORK, Cells, Floats, Ints, State, routine, shift
from pybugs.native.random import gamma, log_gamma, normal, uniform
from pybugs.rules.selection.routines.layout import (
    ACTIVE,
    BONUSES,
    CENTRE,
    COEFFICIENT_CELLS,
    COEFFICIENTS,
    COLUMN_OF,
    COUPLED,
    COUPLINGS,
    EXACT,
    FACTOR,
    GATES,
    GRAM,
    GRAM_SCALE,
    GRAM_WEIGHTS,
    LINEARS,
    LIVE,
    POINT,
    PRECISIONS,
    PREDICTOR,
    PROJECTIONS,
    PULLS,
    ROWS,
    SHAPES,
    SHARE_CELLS,
    SHARES,
    SLOTS,
    VARIANT_OF,
    VARIANTS,
    WEIGHTS,
)
from pybugs.rules.selection.routines.moves import read_model
from pybugs.rules.smooth.nuts import dot

RIDGE = 1 + 1e-14  # on the diagonal: rounding must not make duplicate columns singular
_HEAVY_SHARE = 0.1  # of proposals are Student's t, so that no tail can trap the chain
_HALF_DEGREES = 2.0


@routine
def weighted_dot(a: Floats, b: Floats, weights: Cells, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i] * weights[i]
    return total


@routine
def project_pulls(state: State, at: Ints, design: Floats, pulls: Cells) -> None:
    for k in range(at[COEFFICIENTS]):
        state[at[PROJECTIONS] + k] = dot(shift(design, k * at[ROWS]), pulls, at[ROWS])
    state[WORK] += 1.5 * at[ROWS] * at[COEFFICIENTS]


@routine
def take_up(state: State, at: Ints, design: Floats) -> None:
    """Derive what the moves need from what the kernels have just filled in."""
    rows, size = at[ROWS], at[COEFFICIENTS]
    weights, old = shift(state, at[WEIGHTS]), shift(state, at[GRAM_WEIGHTS])
    scale, strays = dot(weights, old, rows) / dot(old, old, rows), 0
    for i in range(rows):
        strays += not abs(weights[i] - scale * old[i]) <= 1e-12 * weights[i]
    if strays:  # a common precision only rescales the Gram matrix
        scale = 1.0
        for i in range(rows):
            old[i] = weights[i]
        for k in range(size):
            for other in range(k + 1):
                value = weighted_dot(
                    shift(design, k * rows), shift(design, other * rows), old, rows
                )
                state[at[GRAM] + k * size + other] = state[at[GRAM] + other * size + k] = value
        state[WORK] += rows * size * size / 2
    state[at[GRAM_SCALE]] = scale
    project_pulls(state, at, design, shift(state, at[PULLS]))
    for v in range(at[LIVE], at[VARIANTS]):
        precision, linear = state[at[PRECISIONS] + v], state[at[LINEARS] + v]
        state[at[BONUSES] + v] = 0.5 * (linear * linear / precision - math.log(precision))
    state[WORK] += 4 * rows + 30 * size
    read_model(state, at)


@routine
def prior_precision(state: State, at: Ints, v: int, w: int) -> float:
    if v == w:
        return state[at[PRECISIONS] + v]
    return state[at[COUPLINGS] + v * at[LIVE] + w] if at[COUPLED] else 0.0


@routine
def surrogate_precision(state: State, at: Ints, v: int, w: int) -> float:
    columns, gates = shift(at, at[COLUMN_OF]), shift(state, at[GATES])
    gram = state[at[GRAM] + columns[v] * at[COEFFICIENTS] + columns[w]] * state[at[GRAM_SCALE]]
    return gates[v] * gates[w] * gram * (RIDGE if v == w else 1) + prior_precision(state, at, v, w)


@routine
def surrogate_linear(state: State, at: Ints, v: int) -> float:
    projection = state[at[PROJECTIONS] + at[at[COLUMN_OF] + v]]
    return state[at[GATES] + v] * projection + state[at[LINEARS] + v]


@routine
def variant(state: State, at: Ints, k: int) -> int:
    return at[at[VARIANT_OF] + int(state[at[SLOTS] + k])]


@routine
def fit_surrogate(state: State, at: Ints) -> int:
    """List the present model's live variants, with their mean and factored precision."""
    active, factor = shift(state, at[ACTIVE]), shift(state, at[FACTOR])
    centre, size = shift(state, at[CENTRE]), 0
    for k in range(at[COEFFICIENTS]):
        v = active[size] = variant(state, at, k)
        size += v < at[LIVE]
    for a in range(size):
        centre[a] = surrogate_linear(state, at, int(active[a]))
        for b in range(a + 1):
            factor[a * size + b] = surrogate_precision(state, at, int(active[a]), int(active[b]))
    factorise(factor, size, factor)
    solve_lower(factor, size, centre)
    solve_upper(factor, size, centre)
    state[WORK] += size * size * (size / 2 + 30)
    return size


@routine
def draw_point(state: State, at: Ints, size: int) -> float:
    """Draw around the centre; return the squared distance, in the factor's metric."""
    point, spread, distance = shift(state, at[POINT]), 1.0, 0.0
    if not at[EXACT] and uniform(state) < _HEAVY_SHARE:
        spread = math.sqrt(_HALF_DEGREES / gamma(state, _HALF_DEGREES))
    for a in range(size):
        point[a] = spread * normal(state)
        distance += point[a] ** 2
    solve_upper(shift(state, at[FACTOR]), size, point)
    for a in range(size):
        point[a] += state[at[CENTRE] + a]
    return distance


@routine
def fetch_point(state: State, at: Ints, size: int) -> float:
    """Like `draw_point`, but the point is the coefficients as the state has them."""
    point, distance = shift(state, at[POINT]), 0.0
    for a in range(size):
        column = at[at[COLUMN_OF] + int(state[at[ACTIVE] + a])]
        point[a] = state[at[at[COEFFICIENT_CELLS] + column]]
    for b in range(size):
        along = 0.0
        for a in range(b, size):
            along += state[at[FACTOR] + a * size + b] * (point[a] - state[at[CENTRE] + a])
        distance += along * along
    return distance


@routine
def keep_point(state: State, at: Ints, size: int) -> None:
    for a in range(size):
        column = at[at[COLUMN_OF] + int(state[at[ACTIVE] + a])]
        state[at[at[COEFFICIENT_CELLS] + column]] = state[at[POINT] + a]


@routine
def log_proposal(distance: float, size: int) -> float:
    """The log density of `draw_point`'s mixture, but for the factor's determinant."""
    power = _HALF_DEGREES + 0.5 * size
    light = math.log(1 - _HEAVY_SHARE) - 0.5 * distance
    heavy = math.lgamma(power) - math.lgamma(_HALF_DEGREES) - 0.5 * size * math.log(_HALF_DEGREES)
    heavy += math.log(_HEAVY_SHARE) - power * math.log(1 + 0.5 * distance / _HALF_DEGREES)
    return max(light, heavy) + math.log(1 + math.exp(-abs(light - heavy)))


@routine
def predict(state: State, at: Ints, design: Floats, size: int) -> None:
    rows, predictor = at[ROWS], shift(state, at[PREDICTOR])
    for i in range(rows):
        predictor[i] = 0.0
    for a in range(size):
        v = int(state[at[ACTIVE] + a])
        column = shift(design, at[at[COLUMN_OF] + v] * rows)
        effect = state[at[GATES] + v] * state[at[POINT] + a]
        for i in range(rows):
            predictor[i] += effect * column[i]
    state[WORK] += 1.5 * rows * size


@routine
def draw_integrated(state: State, at: Ints) -> None:
    """Redraw what the moves integrated out, before any other sampler conditions on it."""
    for k in range(at[COEFFICIENTS]):
        v = variant(state, at, k)
        if v >= at[LIVE]:
            precision = state[at[PRECISIONS] + v]
            value = state[at[LINEARS] + v] / precision + normal(state) / math.sqrt(precision)
            state[at[at[COEFFICIENT_CELLS] + k]] = value
    for share in range(at[SHARES]):
        shapes = shift(state, at[SHAPES] + 2 * share)
        odds_against = math.exp(log_gamma(state, shapes[1]) - log_gamma(state, shapes[0]))
        state[at[at[SHARE_CELLS] + share]] = min(max(1 / (1 + odds_against), TINY), BELOW_ONE)
