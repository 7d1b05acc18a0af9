"""Interpolation, functions of matrices, and MultiBUGS's odd functions."""

import math
from typing import Any

import numpy as np

from pybugs.algebra import matrices
from pybugs.algebra.elementary import cos, exp, log, sin
from pybugs.algebra.expr import Expr, Range, add, const
from pybugs.algebra.logic import clip, maximum, where
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor, concatenate, matrix_product
from pybugs.library.function import (
    array_function,
    expect,
    fixed_values,
    function,
    number,
    square,
    with_rank,
)
from pybugs.library.incomplete import from_routine, gamma_tails
from pybugs.library.linear_algebra import eigenvalues, matrix_exponential
from pybugs.native import Cells, State, mirror, routine, shift


@routine
def segment(grid: Cells, n: int, x: float) -> int:
    """Where the stretch of an increasing grid that holds x begins."""
    first, left = 0, n - 1
    while left > 1:
        half = left // 2
        first, left = first + half if grid[first + half] <= x else first, left - half
    return first


@routine
def table_slope(grid: Cells, n: int, at: int) -> float:
    return (grid[n + at + 1] - grid[n + at]) / (grid[at + 1] - grid[at])


@routine
def look_up(state: State, x: Cells, size: int, y: Cells) -> None:
    """x holds the point, and the address and length of a fixed grid that its values follow."""
    grid, n = shift(state, int(x[1])), int(x[2])
    if x[0] < grid[0] or x[0] >= grid[n - 1]:
        y[0] = grid[n if x[0] < grid[0] else 2 * n - 1]
    else:
        at = segment(grid, n, x[0])
        y[0] = grid[n + at] + (x[0] - grid[at]) * table_slope(grid, n, at)


@routine
def look_up_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    grid, n = shift(state, int(x[1])), int(x[2])
    if grid[0] <= x[0] < grid[n - 1]:
        mirror(state, x)[0] += mirror(state, y)[0] * table_slope(grid, n, segment(grid, n, x[0]))


LOOK_UP = ArrayFunction(look_up, look_up_adjoint, Range(), cost=lambda size: 40)


def _tables(xs: Tensor, ys: Tensor) -> tuple[Tensor, Tensor]:
    xs, ys = with_rank(xs, 1, "the grid"), with_rank(ys, 1, "the values")
    expect(xs.sizes == ys.sizes, "the grid and its values differ in length")
    expect(xs.sizes > 1, "the grid needs at least two points")
    if xs.expr.op == "const":
        steps = np.diff(fixed_values(xs, "the grid"))[np.diff(xs.row) == 0]
        expect((steps >= 0).all(), "the grid of interp.lin must increase")
    return xs, ys


def _interpolate(x: Tensor, xs: Tensor, ys: Tensor, which: Any = slice(None)) -> Expr:
    """`which` gives each row of x its row of the tables."""
    point, (xs, ys) = number(x, "x"), _tables(xs, ys)
    if xs.expr.op == ys.expr.op == "const":
        # Passing the address keeps the table out of the dependence between cells.
        tables, back = concatenate([xs, ys]).distinct()
        where_and_size = const(tables.first_cells()[back][which]), const(xs.sizes[which])
        return concatenate([x.scalar(part) for part in (point, *where_and_size)]).call(LOOK_UP).expr
    xs, ys = (table.take(np.arange(table.rows)[which]) for table in (xs, ys))
    at = clip(xs.like(xs.expr <= xs.spread(point)).sum(), 1, xs.sizes - 1.0)
    share = clip((point - xs.element(at)) / (xs.element(at + 1) - xs.element(at)), 0, 1)
    return (1 - share) * ys.element(at) + share * ys.element(at + 1)


def _outside_grid(x: Tensor, xs: Tensor, ys: Tensor, which: Any = slice(None)) -> str | None:
    if x.expr.op == xs.expr.op == "const":
        grid, point = fixed_values(xs, "the grid"), fixed_values(with_rank(x, 0, "x"), "x")
        outside = (point < grid[xs.starts[:-1][which]]) | (point > grid[xs.starts[1:][which] - 1])
        if outside.any():
            return (
                f"{point[np.argmax(outside)]:g} is outside the grid, so interp.lin gives the end "
                "value, as JAGS does; BUGS would extrapolate"
            )
    return None


def _matrix_power(matrix: Tensor, power: Tensor) -> Tensor:
    base, left = square(matrix), fixed_values(with_rank(power, 0, "the power"), "the power")
    expect((left >= 0) & (left % 1 == 0), "the power must be a whole number from 0")
    result = base.like(np.equal(*base.indices) * 1.0)
    while left.any():
        if (left % 2).any():
            product = matrix_product(result, base).expr
            result = base.like(where(base.spread(left % 2), product, result.expr)).stored()
        left = left // 2
        base = matrix_product(base, base).stored() if left.any() else base
    return result


def _stick_breaking(v: Tensor) -> Tensor:
    v = with_rank(v, 1, "v")
    pieces = v.shaped(v.sizes + 1)
    (k,), last = pieces.indices, v.sizes[pieces.row]
    before = Tensor(v.space, const(0.0), pieces.count, (k,))
    left = before.like(1 - v.at(pieces.row[before.row], before.indices[0])).product()
    return pieces.like(left * where((k < last) * 1.0, v.at(pieces.row, np.minimum(k, last - 1)), 1))


def _cubic_spline(x: Tensor, beta: Tensor, knots: Tensor) -> Expr:
    point, rows = number(x, "x"), np.arange(x.rows)
    expect(beta.sizes == knots.sizes + 4, "beta needs four elements more than there are knots")
    bends = maximum(knots.spread(point) - knots.expr, 0) ** 3
    weights = knots.build([knots.sizes], lambda row, k: beta.at(row, k + 4))
    return add(
        *(beta.at(rows, k) * point**k for k in range(4)), knots.like(weights.expr * bends).sum()
    )


@routine
def eccentric_anomaly(mean: float, e: float) -> float:
    """Newton's method from Danby's starting point."""
    if not abs(e) < 1:
        return math.nan
    u = mean + 0.85 * e * math.copysign(1, math.sin(mean))
    for _ in range(100):
        step = (u - e * math.sin(u) - mean) / (1 - e * math.cos(u))
        u -= step
        if not abs(step) > 1e-14:
            break
    return u


_kepler = from_routine(
    eccentric_anomaly,
    partials=lambda u, mean, e: (1 / (1 - e * cos(u)), sin(u) / (1 - e * cos(u))),
)

array_function(
    "interp.lin",
    "linear interpolation of ys over the increasing grid xs; the end value outside it",
    _interpolate,
    caution=_outside_grid,
    arguments=("x", "xs", "ys"),
    has_tables=True,
)
function(
    "weight",
    "x: as in MultiBUGS, w has no effect, and a warning says so",
    lambda x, w: x,
    caution=lambda x, w: (
        "weight(x, w) is just x, as in MultiBUGS; to weight an observation, write"
        " d ~ dloglik(w * logdensity.norm(y, mu, tau))"
    ),
)
array_function("mexp", "the matrix exponential", lambda m: matrix_exponential(square(m)))
array_function("matrix.pow", "a matrix to a fixed whole power", _matrix_power)
array_function(
    "eigen.vals",
    "the eigenvalues of a symmetric matrix, in increasing order",
    lambda m: matrices.sort(eigenvalues(square(m))),
)
array_function("geometric.mean", "exp(mean(log(v)))", lambda v: exp(v.like(log(v.expr)).mean()))
array_function(
    "stick_breaking", "each v[k] times what is left of 1 before it, then the rest", _stick_breaking
)
array_function(
    "cubic_spline",
    "beta[1] + … + beta[4]·x³ + Σ beta[4 + k]·max(x - knots[k], 0)³; MultiBUGS leaves out beta[4]",
    _cubic_spline,
)
function(
    "gammap",
    "the regularised lower incomplete gamma function",
    lambda a, x: exp(gamma_tails(a, x)[0]),
)
function("kepler", "the u for which u - e·sin(u) = mean", lambda mean, e: _kepler(mean, e))
