"""Matrix exponentials, eigenvalues and linear systems, each with its adjoint."""

import math

import numpy as np

from pybugs.algebra.expr import Range
from pybugs.algebra.matrices import factorise_symmetric, solve_lower, solve_upper, subtract_product
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor, concatenate
from pybugs.native import Cells, State, mirror, routine, shift

_TAYLOR_TERMS = 14  # exact to rounding for a norm of at most 1/2
_JACOBI_SWEEPS = 50


@routine
def halvings(a: Cells, n: int) -> int:
    norm = 0.0
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += abs(a[i * n + j])
        norm = max(norm, total)
    return math.ceil(math.log2(2 * norm)) if 0.5 < norm < 1e300 else 0


@routine
def exponentiate(a: Cells, n: int, squarings: int, result: Cells, work: Cells) -> None:
    """Taylor's series of a / 2^squarings, squared back; the identity is added last."""
    size = n * n
    for k in range(size):
        result[k] = 0.0
    for term in range(_TAYLOR_TERMS, 0, -1):
        scale = 0.5**squarings / term
        for k in range(size):
            work[k] = -a[k]
        subtract_product(a, result, n, work)
        for k in range(size):
            result[k] = -scale * work[k]
    for _ in range(squarings):
        for k in range(size):
            work[k] = -2 * result[k]
        subtract_product(result, result, n, work)
        for k in range(size):
            result[k] = -work[k]
    for i in range(n):
        result[i * n + i] += 1


@routine
def exponential_of(state: State, x: Cells, size: int, y: Cells) -> None:
    n = int(math.sqrt(size))
    exponentiate(x, n, halvings(x, n), y, shift(y, size))


@routine
def exponential_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    """The upper right block of the exponential of [[x', seed], [0, x']]."""
    n, seeds, slopes = int(math.sqrt(size)), mirror(state, y), mirror(state, x)
    block, result, wide = shift(y, size), shift(y, 5 * size), 2 * int(math.sqrt(size))
    for i in range(n):
        for j in range(n):
            block[i * wide + j] = block[(n + i) * wide + n + j] = x[j * n + i]
            block[i * wide + n + j], block[(n + i) * wide + j] = seeds[i * n + j], 0.0
    exponentiate(block, wide, halvings(x, n), result, shift(y, 9 * size))
    for i in range(n):
        for j in range(n):
            slopes[i * n + j] += result[i * wide + n + j]


@routine
def rotate(a: Cells, b: Cells, n: int, stride: int, cosine: float, sine: float) -> None:
    for k in range(0, n * stride, stride):
        a[k], b[k] = cosine * a[k] - sine * b[k], sine * a[k] + cosine * b[k]


@routine
def eigenvalues_of(state: State, x: Cells, size: int, y: Cells) -> None:
    """Jacobi's method. The eigenvectors follow the values, as rows, for the adjoint."""
    n = int(math.sqrt(size))
    vectors, a = shift(y, n), shift(y, n + size)
    for k in range(size):
        vectors[k], a[k] = k % (n + 1) == 0, 0.5 * (x[k] + x[k % n * n + k // n])
    for _ in range(_JACOBI_SWEEPS):
        settled = True
        for p in range(n):
            for q in range(p + 1, n):
                off, first, last = a[p * n + q], a[p * n + p], a[q * n + q]
                if abs(off) <= 1e-17 * (abs(first) + abs(last)):
                    continue
                angle, settled = 0.5 * math.atan(2 * off / (last - first)), False
                cosine, sine = math.cos(angle), math.sin(angle)
                rotate(shift(a, p * n), shift(a, q * n), n, 1, cosine, sine)
                rotate(shift(a, p), shift(a, q), n, n, cosine, sine)
                rotate(shift(vectors, p * n), shift(vectors, q * n), n, 1, cosine, sine)
                a[p * n + q] = a[q * n + p] = 0.0
        if settled:
            break
    for k in range(n):
        y[k] = a[k * n + k]


@routine
def eigenvalues_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    n, seeds, slopes = int(math.sqrt(size)), mirror(state, y), mirror(state, x)
    for k in range(n):
        vector = shift(y, n + k * n)
        for cell in range(size):
            slopes[cell] += seeds[k] * vector[cell // n] * vector[cell % n]


@routine
def solutions_of(state: State, x: Cells, size: int, y: Cells) -> None:
    """x holds n, a positive definite n × n matrix, and then right-hand sides of n cells each."""
    n = int(x[0])
    sides, total = shift(x, 1 + n * n), size - 1 - n * n
    factor = shift(y, total)
    factorise_symmetric(shift(x, 1), n, factor)
    for k in range(total):
        y[k] = sides[k]
    for first in range(0, total, n):
        solve_lower(factor, n, shift(y, first))
        solve_upper(factor, n, shift(y, first))


@routine
def solutions_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    n, seeds, slopes = int(x[0]), mirror(state, y), mirror(state, x)
    total = size - 1 - n * n
    factor, work = shift(y, total), shift(y, total + n * n)
    for first in range(0, total, n):
        for i in range(n):
            work[i] = seeds[first + i]
        solve_lower(factor, n, work)
        solve_upper(factor, n, work)
        for i in range(n):
            slopes[1 + n * n + first + i] += work[i]
            for j in range(n):
                slopes[1 + i * n + j] -= work[i] * y[first + j]


EXPONENTIAL = ArrayFunction(
    exponential_of, exponential_adjoint, Range(), lambda n: 12 * n, lambda n: 600 * n + 50 * n**1.5
)
EIGENVALUES = ArrayFunction(
    eigenvalues_of, eigenvalues_adjoint, Range(), lambda n: 2 * n, lambda n: 100 * n + 20 * n**1.5
)
SOLUTIONS = ArrayFunction(solutions_of, solutions_adjoint, Range(), lambda n: n, lambda n: n**1.5)


def matrix_exponential(matrix: Tensor) -> Tensor:
    return matrix.call(EXPONENTIAL, *matrix.shape)


def eigenvalues(matrix: Tensor) -> Tensor:
    """Of a symmetric matrix, in no particular order."""
    return matrix.call(EIGENVALUES, matrix.shape[0])


def solved(matrix: Tensor, sides: Tensor) -> Tensor:
    """The inverse of a positive definite matrix times each line of `sides`."""
    order = matrix.scalar(np.asarray(matrix.shape[0], float))
    return concatenate([order, matrix, sides]).call(SOLUTIONS, *sides.shape)
