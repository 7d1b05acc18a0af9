"""Functions of symmetric positive definite matrices, and sorting.

A matrix that is not positive definite gives NaN, and so a density of zero.
"""

import math

from pybugs.algebra.compound import pick
from pybugs.algebra.expr import Range, const
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor
from pybugs.native import Cells, State, mirror, routine, shift

_ASYMMETRY = 1e-6  # relative; people type matrices with rounded entries


@routine
def factorise(a: Cells, n: int, lower: Cells) -> float:
    """Write the Cholesky factor of `a`, which may be `lower` itself; return log det a."""
    log_det, det = 0.0, 1.0
    for i in range(n):
        row = shift(lower, i * n)
        for j in range(i + 1):
            other, rest = shift(lower, j * n), a[i * n + j]
            for k in range(j):
                rest -= row[k] * other[k]
            if j < i:
                row[j] = rest / other[j]
            else:
                row[j] = math.sqrt(rest) if rest > 0 else math.nan
        det *= row[i]
        if not 1e-100 < det < 1e100:
            log_det, det = log_det + math.log(det), 1.0
    for i in range(n):
        for j in range(i + 1, n):
            lower[i * n + j] = 0.0
    return 2 * (log_det + math.log(det))


@routine
def factorise_symmetric(a: Cells, n: int, lower: Cells) -> float:
    log_det = factorise(a, n, lower)
    for i in range(n):
        for j in range(i):
            if (a[i * n + j] - a[j * n + i]) ** 2 > _ASYMMETRY**2 * a[i * n + i] * a[j * n + j]:
                lower[0] = log_det = math.nan
    return log_det


@routine
def solve_lower(lower: Cells, n: int, x: Cells) -> None:
    """Replace x by L⁻¹x."""
    for i in range(n):
        row, rest = shift(lower, i * n), x[i]
        for k in range(i):
            rest -= row[k] * x[k]
        x[i] = rest / row[i]


@routine
def solve_upper(lower: Cells, n: int, x: Cells) -> None:
    """Replace x by L'⁻¹x."""
    for i in range(n - 1, -1, -1):
        row = shift(lower, i * n)
        value = x[i] = x[i] / row[i]
        for k in range(i):
            x[k] -= row[k] * value


@routine
def invert_factor(lower: Cells, n: int, inverse: Cells) -> None:
    """Line i first holds column i of L⁻¹ from its diagonal on; their products then replace them."""
    for i in range(n):
        column = shift(inverse, i * n + i)
        for j in range(n - i):
            row, rest = shift(lower, (i + j) * n + i), 1.0 * (j == 0)
            for k in range(j):
                rest -= row[k] * column[k]
            column[j] = rest / row[j]
    for i in range(n):
        for j in range(i, n):
            first, second, total = shift(inverse, i * n + j), shift(inverse, j * n + j), 0.0
            for k in range(n - j):
                total += first[k] * second[k]
            inverse[i * n + j] = inverse[j * n + i] = total


@routine
def cholesky_of(state: State, x: Cells, size: int, y: Cells) -> None:
    factorise_symmetric(x, int(math.sqrt(size)), y)


@routine
def log_det_of(state: State, x: Cells, size: int, y: Cells) -> None:
    y[0] = factorise_symmetric(x, int(math.sqrt(size)), shift(y, 1))


@routine
def log_det_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    inverse, slopes, seed = shift(y, 1 + size), mirror(state, x), mirror(state, y)[0]
    invert_factor(shift(y, 1), int(math.sqrt(size)), inverse)
    for k in range(size):
        slopes[k] += seed * inverse[k]


@routine
def inverse_of(state: State, x: Cells, size: int, y: Cells) -> None:
    n = int(math.sqrt(size))
    factorise_symmetric(x, n, shift(y, size))
    invert_factor(shift(y, size), n, y)


@routine
def subtract_product(a: Cells, b: Cells, n: int, total: Cells) -> None:
    for i in range(n):
        row = shift(total, i * n)
        for k in range(n):
            weight, other = a[i * n + k], shift(b, k * n)
            for j in range(n):
                row[j] -= weight * other[j]


@routine
def inverse_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    n, half = int(math.sqrt(size)), shift(y, size)
    for k in range(size):
        half[k] = 0.0
    subtract_product(y, mirror(state, y), n, half)
    for k in range(size):
        half[k] = -half[k]
    subtract_product(half, y, n, mirror(state, x))


@routine
def order_of(state: State, x: Cells, size: int, y: Cells) -> None:
    """Positions from 1 in increasing order of x, ties by position (Shell's sort)."""
    for k in range(size):
        y[k] = k + 1
    gap = 1
    while gap < size // 3:
        gap = 3 * gap + 1
    while gap:
        for k in range(gap, size):
            moving, at = y[k], k
            value = x[int(moving) - 1]
            while at >= gap:
                other = x[int(y[at - gap]) - 1]
                if other < value or (other == value and y[at - gap] < moving):
                    break
                y[at] = y[at - gap]
                at -= gap
            y[at] = moving
        gap //= 3
    for k in range(size):
        if math.isnan(x[k]):
            for at in range(size):
                y[at] = math.nan
            break


def _cubic(size: int) -> float:
    return 100 + 20 * size + size**1.5


CHOLESKY = ArrayFunction(cholesky_of, range=Range(), cost=_cubic)
LOG_DET = ArrayFunction(log_det_of, log_det_adjoint, Range(), lambda size: 2 * size, _cubic)
INVERSE = ArrayFunction(inverse_of, inverse_adjoint, Range(), lambda size: size, _cubic)
ORDER = ArrayFunction(order_of, range=Range(1.0, integer=True), cost=lambda size: 8 * size)


def cholesky(matrix: Tensor) -> Tensor:
    """The lower factor, for draws: it has no gradient."""
    return matrix.call(CHOLESKY, *matrix.shape)


def log_det(matrix: Tensor) -> Tensor:
    return matrix.call(LOG_DET)


def inverse(matrix: Tensor) -> Tensor:
    return matrix.call(INVERSE, *matrix.shape)


def order(vector: Tensor) -> Tensor:
    return vector.call(ORDER, vector.sizes)


def sort(vector: Tensor) -> Tensor:
    memory, positions = vector.space.memory, order(vector)
    firsts, extents = vector.first_cells()[vector.row], const(vector.sizes[vector.row])
    picked = pick(firsts, (1,), (positions.expr, extents))
    return positions.like(memory.refresh(picked, vector.count))
