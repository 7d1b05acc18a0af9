"""Gaussian fields over points in the plane, and predictions from them at new points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.algebra.elementary import acos, exp, log, sqrt
from pybugs.algebra.expr import Expr
from pybugs.algebra.logic import maximum, where
from pybugs.algebra.ragged import spans, starts_of
from pybugs.algebra.special import from_scipy, lgamma
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import distinct_rows, mixed
from pybugs.library.continuous import NORMAL
from pybugs.library.distribution import (
    MATRIX,
    POSITIVE,
    REAL,
    VECTOR,
    Distribution,
    Domain,
    Formula,
    Requirement,
    reparameterised,
)
from pybugs.library.function import expect
from pybugs.library.linear_algebra import solved
from pybugs.library.multivariate import correlated_noise, covariance_terms

# A new point may coincide with an old one, or with another new one. This share of the field's
# variance keeps its law proper.
_NUGGET = 1e-10
FIELDS: list[str] = []  # the names of the distributions that predictions can be made from

_scaled_bessel = from_scipy("kve", 2)


def _matern(d: Expr, phi: Expr, n: Expr) -> Expr:
    z = phi * d
    return 2 * exp(n * log(0.5 * z) - z - lgamma(n)) * _scaled_bessel(n, z)


def _disc(d: Expr, a: Expr) -> Expr:
    r = d / a
    return where(r < 1, 2 / math.pi * (acos(r) - r * sqrt(1 - r**2)), 0)


@dataclass(frozen=True)
class _Field:
    """Points with a correlation that falls with distance."""

    correlation: Formula  # (distance above 0, *decay)
    x: Tensor
    y: Tensor
    decay: Sequence[Expr]

    def towards(self, x: Tensor, y: Tensor) -> Tensor:
        """For each of these points, its correlation with each of the field's."""

        def element(row: np.ndarray, i: np.ndarray, j: np.ndarray) -> Expr:
            across, up = x.at(row, i) - self.x.at(row, j), y.at(row, i) - self.y.at(row, j)
            distance = sqrt(across**2 + up**2)
            decay = (x.scalar(one).at(row, 0) for one in self.decay)
            return where(
                distance > 0, self.correlation(where(distance > 0, distance, 1), *decay), 1
            )

        return x.build([x.sizes, self.x.sizes], element)

    def matrix(self) -> Tensor:
        """Stored, with each pair computed once."""
        full = self.towards(self.x, self.y)
        i, j = full.indices
        lower = np.flatnonzero(i >= j)
        cells = full.space.store(full.at(0 * lower, lower), len(lower))
        place = (
            full.starts[full.row] + np.maximum(i, j) * full.shape[1][full.row] + np.minimum(i, j)
        )
        return full.like(full.space.memory.read(cells[np.searchsorted(lower, place)]))


def _conditional(
    correlation: Formula, mu: Tensor, x: Tensor, y: Tensor, field: Sequence[Any]
) -> tuple[Tensor, Tensor]:
    """The mean of new points given the field, and their covariance times tau.

    Rows that predict from one field are solved together, since there may be thousands.
    """
    values, means, old_x, old_y, _, *decay = field
    keys = np.zeros(mu.rows, np.uint64)
    for part in (values, means, old_x, old_y, *map(mu.scalar, decay)):
        keys = mixed(keys + np.uint64(1)) + part.distinct()[1].astype(np.uint64)
    first, group = distinct_rows(keys)
    own_decay = [mu.scalar(one).take(first).expr for one in decay]
    old = _Field(correlation, old_x.take(first), old_y.take(first), own_decay)
    order = np.argsort(group, kind="stable")
    counts = np.bincount(group, mu.sizes).astype(np.int64)
    new_x, new_y = (old.x.shaped(counts).like(axis.take(order).expr) for axis in (x, y))
    across = old.towards(new_x, new_y).stored()
    weights = solved(old.matrix(), across)
    # Back to one row for each node: a line of old points for each of its new ones.
    sizes, lines = mu.sizes * old_x.sizes, mu.shaped(mu.sizes, old_x.sizes)
    places = spans(starts_of(sizes[order])[np.argsort(order)], sizes)
    across, weights = (lines.like(one.at(0 * places, places)) for one in (across, weights))
    residuals = values.at(lines.row, lines.indices[1]) - means.at(lines.row, lines.indices[1])
    mean = mu.like(mu.expr + lines.like(weights.expr * residuals).sum_last().expr)

    def product(row: np.ndarray, i: np.ndarray, j: np.ndarray, k: np.ndarray) -> Expr:
        return weights.at(row, np.maximum(i, j), k) * across.at(row, np.minimum(i, j), k)

    explained = mu.build([mu.sizes, mu.sizes, old_x.sizes], product).sum_last()
    prior = _Field(correlation, x, y, decay).towards(x, y)
    return mean, prior.like(prior.expr - explained.expr + _NUGGET * np.equal(*prior.indices))


def _points(mu: Tensor, x: Tensor, y: Tensor, *_: Any) -> tuple[np.ndarray]:
    expect((mu.sizes == x.sizes) & (mu.sizes == y.sizes), "mu, x and y differ in length")
    return (mu.sizes,)


def _whole_field(values: Tensor, means: Tensor, *_: Any) -> tuple[()]:
    expect(values.sizes == means.sizes, "the last argument must be the whole field")
    return ()


def _are_apart(z: Tensor, mu: Tensor, x: Tensor, y: Tensor, *_: Any) -> Any:
    if not x.expr.op == y.expr.op == "const":
        return 1
    points = np.stack(np.broadcast_arrays(x.row, x.expr.data, y.expr.data))
    return np.bincount(np.unique(points, axis=1)[0].astype(np.int64)) == x.sizes


def _field(kind: str, about: str, decay: dict[str, Domain], correlation: Formula) -> None:
    def moments(mu: Tensor, x: Tensor, y: Tensor, tau: Expr, *own: Expr) -> tuple[Any, ...]:
        return mu, _Field(correlation, x, y, own).matrix(), tau

    def joint(mu: Tensor, x: Tensor, y: Tensor, *field: Any) -> tuple[Any, ...]:
        return *_conditional(correlation, mu, x, y, field), field[4]

    def single(mu: Expr, x: Expr, y: Expr, *field: Any) -> tuple[Expr, Expr]:
        point = (field[0].shaped(1).like(one) for one in (mu, x, y))
        mean, variance, tau = joint(*point, *field)
        return mean.expr, tau / maximum(variance.expr, _NUGGET)

    points = {"mu": VECTOR, "x": VECTOR, "y": VECTOR}
    reparameterised(
        _SCALED_NORMAL,
        f"spatial.{kind}",
        f"normal at the points (x, y) with variance 1/tau, and at distance d, correlation {about}",
        points | {"tau": POSITIVE} | decay,
        moments,
        shape=_points,
        requirements=(Requirement(_are_apart, "needs no two points of {x} and {y} to coincide"),),
        typical=lambda mu, *_: mu,
    )
    FIELDS.append(f"spatial.{kind}")
    given = dict.fromkeys(("S", "mu.S", "x.S", "y.S"), VECTOR) | {"tau": POSITIVE} | decay
    reparameterised(
        _SCALED_NORMAL,
        f"spatial.pred.{kind}",
        f"new points jointly, given S ~ spatial.{kind}(mu.S, x.S, y.S, …); "
        "`spatial.pred(mu, x, y, S)` takes those arguments from the statement for S",
        points | given,
        joint,
        shape=lambda *own: (*_points(*own), *_whole_field(*own[3:])),
        typical=lambda mu, *_: mu,
    )
    reparameterised(
        NORMAL,
        f"spatial.unipred.{kind}",
        f"spatial.pred.{kind} for one point; usually written `spatial.unipred(mu, x, y, S)`",
        dict.fromkeys(points, REAL) | given,
        single,
        shape=lambda *own: _whole_field(*own[3:]),
    )


_SCALED_NORMAL = Distribution(
    "",
    "normal with covariance matrix S/tau",
    {"mu": VECTOR, "S": MATRIX, "tau": POSITIVE},
    rank=1,
    log_density=covariance_terms,
    draw=lambda mu, matrix, tau: mu.like(mu.expr + correlated_noise(matrix) / mu.spread(sqrt(tau))),
)
_field(
    "exp",
    "exp(-(phi·d)^k)",
    {"phi": POSITIVE, "k": Domain(lambda k: (k > 0) & (k <= 2), "above 0 and at most 2")},
    lambda d, phi, k: exp(-exp(k * (log(phi) + log(d)))),
)
_field("disc", "2(acos r - r√(1 - r²))/π while r = d/a is below 1", {"a": POSITIVE}, _disc)
_field("matern", "2(phi·d/2)ⁿ·Kₙ(phi·d)/Γ(n)", {"phi": POSITIVE, "n": POSITIVE}, _matern)
