"""Operators and the everyday functions."""

import math
from functools import reduce
from typing import Any

import numpy as np

from pybugs.algebra import elementary as e
from pybugs.algebra import logic, matrices, special
from pybugs.algebra.expr import Expr, add, if_valid, never_zero, plus
from pybugs.algebra.logic import equal, strict, times, where
from pybugs.algebra.tensor import Tensor, concatenate, matrix_product, transpose
from pybugs.library.continuous import normal_quantile
from pybugs.library.function import (
    array_function,
    by_column,
    conform,
    expect,
    function,
    number,
    square,
)
from pybugs.library.relations import interval_of, rounded

_EQUALS_TOLERANCE = 16 * np.finfo(float).eps


def _nearly_equal(a: Expr, b: Expr) -> Expr:
    if a.range.integer and b.range.integer:
        return equal(a, b)
    return equal(a, b) | (abs(a - b) < _EQUALS_TOLERANCE * logic.maximum(abs(a), 1))


def _power(x: Expr, y: Expr) -> Expr:
    """C and numpy make 1 of NaN to the power 0, and of 1 to the power NaN."""
    return if_valid(x**y, y) if never_zero(y) else if_valid(x**y, x, y)


def _unary(names: str, about: str, operation: Any) -> None:
    function(names, about, lambda x: operation(x))


function("()", "", lambda x: x)
function("negate", "", lambda x: -x)
function("+", "", plus)
function("*", "", lambda *factors: reduce(times, factors))
function("/", "", lambda a, b: a / b)
function("%/%", "", lambda a, b: e.floor(a / b))
function("%%", "", lambda a, b: plus(a, -times(b, e.floor(a / b))))
function("<", "", strict(lambda a, b: a < b))
function("<=", "", strict(lambda a, b: a <= b))
function(">", "", strict(lambda a, b: a > b))
function(">=", "", strict(lambda a, b: a >= b))
function("==", "", strict(lambda a, b: equal(a, b)))
function("!=", "", strict(lambda a, b: ~equal(a, b)))
function("&&", "", strict(lambda a, b: a & b))
function("||", "", strict(lambda a, b: a | b))
function("!", "", strict(lambda x: ~x))
function("^ pow", "x to the power y", _power)

for _name in ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _unary(_name, "as in mathematics", getattr(e, _name))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _unary(f"arc{_name} a{_name}", f"the inverse of {_name}", getattr(e, f"a{_name}"))
_unary("abs", "the absolute value", abs)
_unary("logit", "log(x / (1 - x))", e.logit)
_unary("ilogit", "the inverse of logit", e.ilogit)
_unary("phi", "the standard normal distribution function", special.phi)
_unary("probit", "the inverse of phi", lambda p: normal_quantile(e.log(p), e.log1p(-p)))
_unary("cloglog", "log(-log(1 - x))", lambda p: e.log(-e.log1p(-p)))
_unary("icloglog", "the inverse of cloglog", e.icloglog)
_unary("softplus", "log(1 + exp(x))", e.softplus)
_unary("loggam", "the logarithm of the gamma function", special.lgamma)
_unary("logfact", "loggam(x + 1)", special.log_factorial)
_unary("step", "1 if x ≥ 0, else 0", strict(lambda x: x >= 0))
_unary("round", "the nearest whole number, halves going up", lambda x: e.floor(x + 0.5))
_unary("trunc", "x without its fraction", lambda x: where(x < 0, e.ceil(x), e.floor(x)))
function("equals", "1 if a and b agree to 16 machine epsilons, else 0", strict(_nearly_equal))
function(
    "ifelse",
    "a if test is not 0, else b; the other may be invalid",
    lambda test, a, b: if_valid(where(test, a, b), test),
)
function("dround", "t rounded to that many decimals, ties to even", rounded)
function("dsum", "the sum of its arguments, element by element", add)
function("pi", "3.14159…", lambda: math.pi)


def _sd(x: Tensor) -> Expr:
    return e.sqrt(x.like((x.expr - x.spread(x.mean())) ** 2).sum() / (x.sizes - 1))


def _inner_product(a: Tensor, b: Tensor) -> Expr:
    if not np.array_equal(a.shape, b.shape):
        a, b = by_column(a), by_column(b)
        conform(a, b, "the arguments of inprod")
    return a.like(times(a.expr, b.expr)).sum()


def _matrix_product(a: Tensor, b: Tensor) -> Tensor:
    expect(len(a.shape) <= 2 and len(b.shape) <= 2, "%*% takes vectors and matrices")
    left = a if len(a.shape) == 2 else a.shaped(1, a.sizes)
    right = b if len(b.shape) == 2 else b.shaped(b.sizes, 1)
    if len(a.shape) < 2 and (right.shape[0] == 1).all():  # a column times a row
        left = a.shaped(a.sizes, 1)
    sizes = f"{left.shape[1][0]} columns on the left and {right.shape[0][0]} rows on the right"
    expect(left.shape[1] == right.shape[0], f"%*% has {sizes}")
    product = matrix_product(left, right)
    return product.shaped(*(extent for extent in product.shape if (extent != 1).any()))


def _repeat(x: Tensor, count: Tensor) -> Tensor:
    expect(count.expr.op == "const", "rep needs counts that the data fix")
    x, count = by_column(x), by_column(count)
    counts = np.broadcast_to(count.expr.data, count.count)
    expect(((counts >= 0) & (counts == np.floor(counts))).all(), "rep needs whole counts")
    expect(
        counts.clip(max=1e9).sum() * max(x.sizes.max(), 1) < 1e9,
        "rep would pass the limit on cells",
    )
    if (count.sizes == 1).all():
        return x.build([x.sizes * counts], lambda row, k: x.at(row, k % x.sizes[row]))
    conform(x, count, "the arguments of rep")
    repeated = np.repeat(np.arange(x.count), counts.astype(np.int64))
    return x.shaped(np.bincount(x.row, counts, x.rows)).like(x.at(0 * repeated, repeated))


def _dimensions(x: Tensor) -> Tensor:
    extents = np.stack(x.shape or (x.sizes,), axis=1)
    return x.shaped(extents.shape[1]).like(extents.ravel() * 1.0)


def _count_at_most(v: Tensor, i: Tensor) -> Expr:
    chosen = by_column(v).element(number(i, "the index"))
    return v.like(strict(logic.at_most)(v.expr, v.spread(chosen))).sum()


def _inverse_cell(matrix: Tensor, i: Tensor, j: Tensor) -> Expr:
    inverse, row, column = matrices.inverse(square(matrix)), number(i, "i"), number(j, "j")
    n = inverse.shape[0] * 1.0
    position = where((column >= 1) & (column <= n), (row - 1) * n + column, 0)
    return inverse.shaped(inverse.sizes).element(position)


array_function("%*%", "", _matrix_product)
array_function("sum", "the sum of all elements", lambda *x: add(*(part.sum() for part in x)))
array_function(
    "prod", "the product of all elements", lambda *x: reduce(times, (part.product() for part in x))
)
array_function(
    "max",
    "the largest of all elements",
    lambda *x: reduce(logic.maximum, (part.max() for part in x)),
)
array_function(
    "min",
    "the smallest of all elements",
    lambda *x: reduce(logic.minimum, (part.min() for part in x)),
)
array_function("mean", "the mean", lambda x: x.mean())
array_function("sd", "the standard deviation, dividing by n - 1", _sd)
array_function("inprod inprod2", "the sum of products of elements, taken by column", _inner_product)
array_function("sort", "v in increasing order", lambda v: matrices.sort(v.shaped(v.sizes)))
array_function(
    "order", "the indices that sort v, by column", lambda v: matrices.order(by_column(v))
)
array_function(
    "rank",
    "the ranks, by column; ties go by position",
    lambda v: matrices.order(matrices.order(by_column(v))),
)
array_function("rank", "how many elements are at most v[i]", _count_at_most)
array_function(
    "ranked",
    "the k-th smallest element",
    lambda v, k: matrices.sort(v.shaped(v.sizes)).element(number(k, "k")),
)
array_function(
    "inverse", "the inverse, if m is positive definite", lambda m: matrices.inverse(square(m))
)
array_function("inverse", "one cell of the inverse", _inverse_cell)
array_function(
    "logdet", "log det of a positive definite matrix", lambda m: matrices.log_det(square(m))
)
array_function(
    "t", "the transpose", lambda m: transpose(m) if len(m.shape) == 2 else m.shaped(1, m.sizes)
)
array_function("c", "all elements, by column", lambda *x: concatenate([by_column(p) for p in x]))
array_function("rep", "x repeated whole, or element by element if count is a vector", _repeat)
array_function("length", "the number of elements", lambda x: x.sizes * 1.0)
array_function("dim", "the extents", _dimensions)
array_function(
    "dinterval",
    "how many cutpoints lie strictly below t",
    lambda t, c: interval_of(number(t, "t"), by_column(c)),
)
