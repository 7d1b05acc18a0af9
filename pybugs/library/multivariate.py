"""Distributions of vectors and matrices. Their densities are sums over elements."""

import math
from typing import Any

import numpy as np

from pybugs.algebra import draws
from pybugs.algebra.elementary import exp, log, log1p, sqrt
from pybugs.algebra.expr import TINY, Expr, Operand, Range, wrap
from pybugs.algebra.logic import equal, maximum, times, where
from pybugs.algebra.matrices import cholesky, inverse, log_det
from pybugs.algebra.special import LOG_ROOT_TWO_PI, lgamma, log_factorial, log_rising
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor, concatenate, diagonal, matrix_product, transpose
from pybugs.library.continuous import floor_mass, gamma_draw
from pybugs.library.distribution import (
    MATRIX,
    NON_NEGATIVE,
    POSITIVE,
    VECTOR,
    Requirement,
    distribution,
    from_zero,
)
from pybugs.library.function import conform, expect, square
from pybugs.native import Cells, State, routine
from pybugs.native.random import binomial

_MOST_ROUNDING = 0.11  # by which observed shares may miss 1; they count as given, as in JAGS


def positive_definite(name: str, position: int) -> Requirement:
    """The rule for the parameter at `position`; in a density, log det is NaN where it fails."""
    return Requirement(
        lambda x, *parameters: _is_definite(parameters[position]),
        f"needs {{{name}}} to be symmetric and positive definite",
    )


def _is_definite(matrix: Tensor) -> Any:
    return log_det(matrix).expr > -1e300 if matrix.expr.pure else 1


def vector_and_matrix(mu: Tensor, matrix: Tensor, *_: Any) -> tuple[np.ndarray]:
    expect(square(matrix).shape[0] == mu.sizes, "the mean and the matrix differ in size")
    return (mu.sizes,)


def quadratic_form(residual: Tensor, matrix: Tensor) -> Tensor:
    """Elements that sum to r'Pr, from the lower triangle of P."""
    row, (i, j) = matrix.row, matrix.indices
    weight = (i > j) * 2.0 + (i == j)
    return matrix.like(weight * matrix.expr * residual.at(row, i) * residual.at(row, j))


def normal_terms(x: Tensor, mu: Tensor, precision: Tensor, log_det_of: Any = None) -> list[Any]:
    form = quadratic_form(x.like(x.expr - mu.expr), precision)
    determinant = log_det(precision).expr if log_det_of is None else log_det_of
    return [form.like(-0.5 * form.expr), 0.5 * determinant - LOG_ROOT_TWO_PI * x.sizes]


def covariance_terms(x: Tensor, mu: Tensor, covariance: Tensor, tau: Operand = 1) -> list[Any]:
    """For the covariance divided by tau."""
    precision = inverse(covariance)
    determinant = x.sizes * log(tau) - log_det(covariance).expr
    return normal_terms(x, mu, precision.like(precision.expr * precision.spread(tau)), determinant)


def student_terms(x: Tensor, mu: Tensor, precision: Tensor, k: Expr) -> Expr:
    form, half = quadratic_form(x.like(x.expr - mu.expr), precision).sum(), 0.5 * x.sizes
    constant = log_rising(0.5 * k, half) - half * log(k * math.pi) + 0.5 * log_det(precision).expr
    return constant - (0.5 * k + half) * log1p(form / k)


def student_draw(mu: Tensor, precision: Tensor, k: Expr) -> Tensor:
    scale = mu.scalar(gamma_draw(0.5 * k, 0.5 * k) ** -0.5).stored().expr
    return mu.like(mu.expr + mu.spread(scale) * correlated_noise(inverse(precision)))


def correlated_noise(covariance: Tensor) -> Expr:
    noise = covariance.shaped(covariance.shape[0], 1).like(draws.normal()).stored()
    return matrix_product(cholesky(covariance), noise).expr


def log_multivariate_gamma(a: Expr, matrix: Tensor) -> Tensor:
    """Elements that sum to log Γ_n(a), for n × n matrices."""
    each = matrix.shaped(matrix.shape[0])
    (j,) = each.indices
    return each.like(lgamma(each.spread(a) - 0.5 * j) + 0.5 * j * math.log(math.pi))


def wishart_terms(x: Tensor, scale: Tensor, k: Expr) -> list[Any]:
    n, normaliser = x.shape[0], log_multivariate_gamma(0.5 * k, x)
    return [
        x.like(-0.5 * scale.expr * x.expr),
        0.5 * (k - n - 1) * log_det(x).expr + 0.5 * k * (log_det(scale).expr - n * math.log(2)),
        normaliser.like(-normaliser.expr),
    ]


def wishart_draw(scale: Tensor, k: Expr) -> Tensor:
    """Bartlett's decomposition."""
    i, j = scale.indices
    root = sqrt(2 * draws.gamma(0.5 * (scale.spread(k) - i)))
    lower = scale.like(where((i == j) * 1.0, root, draws.normal() * (i > j))).stored()
    factor = matrix_product(cholesky(inverse(scale)), lower).stored()
    return matrix_product(factor, transpose(factor))


def scaled_wishart_terms(x: Tensor, a: Tensor, k: Expr) -> list[Any]:
    """Huang and Wand's (2013) prior, with the scales of its diagonal integrated out."""
    degrees = k + a.sizes - 1
    normaliser, power = log_multivariate_gamma(0.5 * degrees, x), 0.5 * (degrees + 1)
    each = a.spread(power) * log(a.spread(k) * diagonal(x).expr + a.expr**-2) + log(a.expr)
    shared = lgamma(power) + 0.5 * degrees * log(k) - 0.5 * math.log(math.pi)
    return [a.like(-each - normaliser.expr), a.sizes * shared + (0.5 * k - 1) * log_det(x).expr]


def scaled_wishart_draw(a: Tensor, k: Expr) -> Tensor:
    scales = a.like(2 * a.spread(k) * gamma_draw(0.5, a.expr**-2)).stored()
    scale = a.build([a.sizes] * 2, lambda row, i, j: scales.at(row, i) * (i == j))
    return wishart_draw(scale, k + a.sizes - 1)


def dirichlet_terms(x: Tensor, a: Tensor) -> list[Any]:
    each = where(equal(a.expr, 0), 0, times(a.expr - 1, log(x.expr)) - lgamma(a.expr))
    return [x.like(each), lgamma(a.sum())]


def dirichlet_draw(a: Tensor) -> Tensor:
    logs = a.like(draws.log_gamma(a.expr)).stored()
    weights = a.like(exp(logs.expr - a.spread(logs.max()))).stored()
    shares = weights.expr / a.spread(weights.sum())
    return a.like(where(equal(a.expr, 0), 0, maximum(shares, TINY)))


@routine
def draw_counts(state: State, x: Cells, size: int, y: Cells) -> None:
    """x holds the weights and then the total."""
    rest = 0.0
    for k in range(size - 2, -1, -1):
        rest = y[k] = rest + x[k]
    left = x[size - 1]
    for k in range(size - 1):
        y[k] = binomial(state, min(x[k] / y[k], 1.0), left) if left else 0.0
        left -= y[k]


COUNTS = ArrayFunction(
    draw_counts, range=Range(0.0, integer=True), cost=lambda size: 100 * size, random=True
)


def _same_length(weights: Tensor, *_: Any) -> tuple[np.ndarray]:
    return (weights.sizes,)


def _sums_to_one(x: Tensor, a: Tensor) -> Any:
    conform(x, a, "the node and its parameter")
    return abs(x.sum() - 1) < _MOST_ROUNDING if x.expr.pure else 1


distribution(
    "dmnorm",
    "multivariate normal with mean mu and precision matrix P",
    {"mu": VECTOR, "P": MATRIX},
    rank=1,
    shape=vector_and_matrix,
    requirements=(positive_definite("P", 1),),
    log_density=normal_terms,
    draw=lambda mu, precision: mu.like(mu.expr + correlated_noise(inverse(precision))),
    typical=lambda mu, precision: mu,
    location=lambda mu, precision: (mu.expr, diagonal(precision).expr),
)
distribution(
    "dmnorm.vcov",
    "multivariate normal with mean mu and covariance matrix S",
    {"mu": VECTOR, "S": MATRIX},
    rank=1,
    shape=vector_and_matrix,
    requirements=(positive_definite("S", 1),),
    log_density=covariance_terms,
    draw=lambda mu, covariance: mu.like(mu.expr + correlated_noise(covariance)),
    typical=lambda mu, covariance: mu,
)
distribution(
    "dmt",
    "multivariate t with location mu, inverse scale matrix P and k degrees of freedom",
    {"mu": VECTOR, "P": MATRIX, "k": POSITIVE},
    rank=1,
    shape=vector_and_matrix,
    requirements=(positive_definite("P", 1),),
    log_density=student_terms,
    draw=student_draw,
    typical=lambda mu, precision, k: mu,
)
_DEFINITE = Requirement(
    lambda x, *_: _is_definite(x), "allows only symmetric positive definite matrices"
)
distribution(
    "dscaled.wishart",
    "a precision matrix whose deviations are half-t with scales a and k degrees of freedom",
    {"a": POSITIVE.array(), "k": POSITIVE},
    rank=2,
    shape=lambda a, k: (a.sizes, a.sizes),
    geometry="positive definite",
    requirements=(_DEFINITE,),
    log_density=scaled_wishart_terms,
    draw=scaled_wishart_draw,
    typical=lambda a, k: a.build([a.sizes] * 2, lambda row, i, j: a.at(row, i) ** -2 * (i == j)),
)
distribution(
    "dwish",
    "Wishart with mean k times the inverse of R",
    {"R": MATRIX, "k": POSITIVE},
    rank=2,
    shape=lambda scale, k: square(scale).shape,
    geometry="positive definite",
    requirements=(
        positive_definite("R", 0),
        Requirement(
            lambda x, scale, k: k > scale.shape[0] - 1.0, "needs {k} above the dimension less 1"
        ),
        _DEFINITE,
    ),
    log_density=wishart_terms,
    draw=wishart_draw,
    typical=lambda scale, k: scale.like(np.equal(*scale.indices) * 1.0),
)
distribution(
    "ddirch",
    "Dirichlet with weights a; a weight of 0 fixes its cell at 0",
    {"a": NON_NEGATIVE.array()},
    aliases=("ddirich",),
    rank=1,
    shape=_same_length,
    geometry="simplex",
    support=lambda a: (0, 1),
    requirements=(
        Requirement(_sums_to_one, "allows only shares that sum to 1, apart from rounding"),
        Requirement(
            lambda x, a: x.like((a.expr > 0) | (x.expr <= 0)) if x.expr.pure else 1,
            "allows only a share of 0 where {a} has a weight of 0",
        ),
    ),
    log_density=dirichlet_terms,
    draw=dirichlet_draw,
    typical=lambda a: a.like(a.expr + (a.expr > 0)),
    edge_mass=lambda x, a: x.like(where(a.expr > 0, floor_mass(x.expr, a.expr), 0)),
)
distribution(
    "dmulti",
    "counts in each category among N draws, in proportion to the weights p",
    {"p": NON_NEGATIVE.array(), "N": NON_NEGATIVE},
    aliases=("dmultinom",),
    discrete=True,
    fractional=True,
    rank=1,
    shape=_same_length,
    geometry="counts",
    support=from_zero,
    requirements=(
        Requirement(lambda x, p, n: abs(x.sum() - n) < 1e-6, "needs the counts to sum to {N}"),
        Requirement(lambda x, p, n: (p.sum() > 0) | equal(n, 0), "needs a weight above 0 in {p}"),
    ),
    log_density=lambda x, p, n: [
        x.like(times(x.expr, log(p.expr)) - log_factorial(x.expr)),
        log_factorial(n) - times(n, log(p.sum())),
    ],
    draw=lambda p, n: concatenate([p, p.scalar(n)]).call(COUNTS, p.sizes),
    typical=lambda p, n: p.like(p.expr * p.spread(wrap(n) / p.sum()) - 0.499),
)
