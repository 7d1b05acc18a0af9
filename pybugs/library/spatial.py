"""Conditional autoregressions over neighbouring areas, and the random walk.

The intrinsic ones sum to 0. Their nodes are hidden cells less their mean; that mean, and the
cells of lone areas, never show, so any proper law will do for them.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pybugs.algebra import draws
from pybugs.algebra.elementary import log, sqrt
from pybugs.algebra.expr import Expr, Range
from pybugs.algebra.links import components
from pybugs.algebra.matrices import log_det
from pybugs.algebra.ragged import expand_rows
from pybugs.algebra.special import LOG_ROOT_TWO_PI
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor, matrix_product, transpose
from pybugs.library.continuous import normal_density
from pybugs.library.distribution import (
    MATRIX,
    POSITIVE,
    REAL,
    VECTOR,
    Distribution,
    Domain,
    Formula,
    Requirement,
    distribution,
    reparameterised,
)
from pybugs.library.function import ShapeError, array_function, expect, fixed_values, square
from pybugs.library.multivariate import positive_definite, quadratic_form
from pybugs.native import Cells, State, routine
from pybugs.native.random import normal

MOST_DENSE_AREAS = 10_000  # car.proper needs the eigenvalues of a dense matrix


@dataclass(frozen=True)
class Neighbours:
    """An adjacency list. Areas are numbered from 0 through all rows, as the elements of `num`."""

    area: np.ndarray  # for each element of adj, whose neighbour it is
    other: np.ndarray  # and which area it names
    linked: np.ndarray  # for each area, whether it has neighbours
    groups: np.ndarray  # for each row, the connected groups among those areas

    @classmethod
    def of(cls, adj: Tensor, num: Tensor) -> Neighbours:
        counts, listed = fixed_values(num, "num"), fixed_values(adj, "adj")
        whole = np.isfinite(counts) & (counts == np.floor(counts))
        expect((whole & (counts >= 0)).all(), "num must hold counts of neighbours")
        totals = np.bincount(num.row, counts, num.rows)
        expect(totals == adj.sizes, f"num sums to {totals[0]:g}, but adj is {adj.sizes[0]} long")
        valid = (listed >= 1) & (listed <= num.sizes[adj.row]) & (listed % 1 == 0)
        expect(valid.all(), f"adj must hold area numbers from 1 to {num.sizes[0]}")
        area = expand_rows(counts.astype(np.int64))[0]
        other = num.starts[adj.row] + listed.astype(np.int64) - 1
        one_way = ~np.isin(other * num.count + area, area * num.count + other)
        if one_way.any():
            at = np.argmax(one_way)
            first, second = area[at] - num.starts[adj.row[at]] + 1, int(listed[at])
            expect(
                False, f"area {first} lists {second} as a neighbour, but not the other way round"
            )
        leads = (components(area, other, num.count) == np.arange(num.count)) & (counts > 0)
        return cls(area, other, counts > 0, np.bincount(num.row, leads, num.rows))

    @property
    def reverse(self) -> np.ndarray:
        """For each element of adj, the one that lists the same pair the other way round."""
        forward, backward = np.lexsort((self.other, self.area)), np.lexsort((self.area, self.other))
        return backward[np.argsort(forward)]

    def ends(self, x: Tensor) -> tuple[Expr, Expr]:
        """Along each element of adj; every pair of areas comes twice."""
        return x.at(0 * self.area, self.area), x.at(0 * self.area, self.other)

    def differences(self, x: Tensor) -> Expr:
        own, other = self.ends(x)
        return own - other

    def areas(self, num: Tensor) -> np.ndarray:
        """For each row, how many areas have neighbours."""
        return np.bincount(num.row, self.linked, num.rows)


def _areas(adj: Tensor, weights: Tensor, num: Tensor, *_: Any) -> tuple[np.ndarray]:
    expect(adj.sizes == weights.sizes, "adj and the weights differ in length")
    Neighbours.of(adj, num)
    return (num.sizes,)


def _linked(x: Tensor, adj: Tensor, num: Tensor) -> np.ndarray:
    """For each element of x, whose last axis is the areas, 1 if its area has neighbours."""
    return Neighbours.of(adj, num).linked[num.starts[x.row] + x.indices[-1]] * 1.0


def _linked_means(raw: Tensor, adj: Tensor, num: Tensor) -> Tensor:
    totals = raw.like(raw.expr * _linked(raw, adj, num)).sum_last()
    return totals.like(totals.expr / np.maximum(Neighbours.of(adj, num).areas(num), 1)[totals.row])


def _centred(raw: Tensor, adj: Tensor, weights: Tensor, num: Tensor, *_: Any) -> Tensor:
    means = _linked_means(raw, adj, num).at(raw.row, raw.indices[0] * (len(raw.shape) - 1))
    return raw.like((raw.expr - means) * _linked(raw, adj, num))


def _lone(raw: Tensor, adj: Tensor, num: Tensor) -> Tensor:
    return raw.like(-0.5 * (1 - _linked(raw, adj, num)) * raw.expr**2)


def _rank(adj: Tensor, num: Tensor) -> np.ndarray:
    graph = Neighbours.of(adj, num)
    return graph.areas(num) - graph.groups


def _car_normal(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> list[Any]:
    squares = Neighbours.of(adj, num).differences(x) ** 2
    rank = _rank(adj, num)
    return [adj.like(-0.25 * weights.expr * adj.spread(tau) * squares), 0.5 * rank * log(tau)]


def _normal_rest(raw: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> list[Any]:
    areas, mean = Neighbours.of(adj, num).areas(num), _linked_means(raw, adj, num).expr
    return [_lone(raw, adj, num), 0.5 * (areas > 0) * log(tau) - 0.5 * areas * tau * mean**2]


def _car_l1(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> list[Any]:
    gaps = abs(Neighbours.of(adj, num).differences(x))
    return [adj.like(-0.5 * weights.expr * adj.spread(tau) * gaps), _rank(adj, num) * log(tau)]


def _l1_rest(raw: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> list[Any]:
    areas, mean = Neighbours.of(adj, num).areas(num), _linked_means(raw, adj, num).expr
    return [_lone(raw, adj, num), (areas > 0) * log(tau) - np.sqrt(areas) * tau * abs(mean)]


def _mv_car(x: Tensor, adj: Tensor, weights: Tensor, num: Tensor, precision: Tensor) -> list[Any]:
    graph = Neighbours.of(adj, num)

    def gap(row: np.ndarray, outcome: np.ndarray, pair: np.ndarray) -> Expr:
        own, other = (
            end[adj.starts[row] + pair] - num.starts[row] for end in (graph.area, graph.other)
        )
        return x.at(row, outcome, own) - x.at(row, outcome, other)

    gaps = x.build([x.shape[0], adj.sizes], gap)

    def term(row: np.ndarray, i: np.ndarray, j: np.ndarray, pair: np.ndarray) -> Expr:
        weight = -0.25 * ((i > j) * 2.0 + (i == j)) * weights.at(row, pair)
        return weight * precision.at(row, i, j) * gaps.at(row, i, pair) * gaps.at(row, j, pair)

    terms = x.build([*precision.shape, adj.sizes], term)
    return [terms, 0.5 * _rank(adj, num) * log_det(precision).expr]


def _mv_rest(
    raw: Tensor, adj: Tensor, weights: Tensor, num: Tensor, precision: Tensor
) -> list[Any]:
    areas = Neighbours.of(adj, num).areas(num)
    form = quadratic_form(_linked_means(raw, adj, num), precision)
    return [
        _lone(raw, adj, num),
        form.like(-0.5 * areas[form.row] * form.expr),
        0.5 * (areas > 0) * log_det(precision).expr,
    ]


def _summing_to_zero(
    name: str, about: str, parameters: dict[str, Domain], log_density: Formula, hidden: Formula,
    constrain: Formula = _centred, **rest: Any,
) -> Distribution:  # fmt: skip
    """`hidden` is the log density of what `constrain` removes."""
    usual: dict[str, Any] = {"rank": 1, "shape": _areas, "proper": False}
    rest = usual | rest
    return distribution(
        name,
        about,
        parameters,
        log_density=lambda *args: [*log_density(*args), *hidden(*args)],
        constrain=constrain,
        when_observed=Distribution(name, about, parameters, log_density, **rest),
        **rest,
    )


def _outcomes_by_areas(adj: Tensor, w: Tensor, num: Tensor, precision: Tensor) -> tuple[Any, ...]:
    return square(precision).shape[0], *_areas(adj, w, num)


def _areas_come_first(x: Tensor | None, *parameters: Tensor) -> bool:
    return x is not None and len(x.shape) == 2 and bool((x.shape[1] != parameters[2].sizes).any())


def _transposed(formula: Formula) -> Formula:
    return lambda x, *parameters: formula(transpose(x), *parameters)


def _walk(y: Tensor, tau: Expr, x: Tensor) -> list[Any]:
    def step(row: np.ndarray, k: np.ndarray) -> Expr:
        return normal_density(y.at(row, k + 1), y.at(row, k), y.scalar(tau).at(row, 0))

    return [y.build([y.sizes - 1], step)]


def _unit_steps(y: Tensor, tau: Expr, x: Tensor) -> Tensor:
    return x.build([x.sizes - 1], lambda row, k: abs(x.at(row, k + 1) - x.at(row, k) - 1) < 1e-6)


def _less_mean(raw: Tensor, *_: Any) -> Tensor:
    return raw.like(raw.expr - raw.spread(raw.mean()))


@routine
def draw_walk(state: State, x: Cells, size: int, y: Cells) -> None:
    position = 0.0
    for k in range(size):
        position = y[k] = position + normal(state)


WALK = ArrayFunction(draw_walk, range=Range(), cost=lambda size: 20 * size, random=True)


@lru_cache(maxsize=8)
def _dense(links: bytes, values: bytes, size: int, vectors: bool) -> Any:
    matrix = np.zeros(size * size)
    np.add.at(matrix, np.frombuffer(links, np.int64), np.frombuffer(values))
    square = matrix.reshape(size, size)
    return np.linalg.eigh(square) if vectors else np.linalg.eigvalsh(square)


def _spectra(c: Tensor, adj: Tensor, num: Tensor, vectors: bool = False) -> list[Any]:
    """For each row, the eigenvalues of C, found from the symmetric matrix that it is similar to."""
    _areas(adj, c, num)
    expect(num.sizes <= MOST_DENSE_AREAS, f"car.proper takes at most {MOST_DENSE_AREAS:,} areas")
    graph, weights = Neighbours.of(adj, num), fixed_values(c, "C")
    products = weights * weights[graph.reverse]
    expect((products >= 0).all(), "C must have one sign for both directions of a pair")
    symmetric, first = np.sign(weights) * np.sqrt(products), num.starts[adj.row]
    links = (graph.area - first) * num.sizes[adj.row] + graph.other - first
    return [
        _dense(links[start:end].tobytes(), symmetric[start:end].tobytes(), size, vectors)
        for start, end, size in zip(adj.starts, adj.starts[1:], num.sizes.tolist())
    ]


def _bound(end: int) -> Formula:
    return lambda c, adj, num, m: np.array([1 / own[end] for own in _spectra(c, adj, num)])


def _shrinkage(c: Tensor, adj: Tensor, num: Tensor, g: Expr) -> Expr:
    """The eigenvalues of I - g·C."""
    return 1 - num.spread(g) * np.concatenate(_spectra(c, adj, num))


def _car_proper(
    x: Tensor, mu: Tensor, c: Tensor, adj: Tensor, num: Tensor, m: Tensor, tau: Expr, g: Expr
) -> list[Any]:
    graph, residual = Neighbours.of(adj, num), x.like(x.expr - mu.expr)
    own, other = graph.ends(residual)
    return [
        x.like(-0.5 * x.spread(tau) / m.expr * residual.expr**2),
        adj.like(0.5 * adj.spread(tau * g) * c.expr / graph.ends(m)[0] * own * other),
        x.like(0.5 * log(_shrinkage(c, adj, num, g)) - 0.5 * log(m.expr)),
        x.sizes * (0.5 * log(tau) - LOG_ROOT_TWO_PI),
    ]


def _proper_draw(
    mu: Tensor, c: Tensor, adj: Tensor, num: Tensor, m: Tensor, tau: Expr, g: Expr
) -> Tensor:
    vectors = np.concatenate([own[1].ravel() for own in _spectra(c, adj, num, vectors=True)])
    noise = mu.shaped(mu.sizes, 1).like(draws.normal() / sqrt(_shrinkage(c, adj, num, g)))
    mixed = matrix_product(mu.shaped(mu.sizes, mu.sizes).like(vectors), noise.stored())
    return mu.like(mu.expr + mixed.expr * sqrt(m.expr / mu.spread(tau)))


def _proper_shape(mu: Tensor, c: Tensor, adj: Tensor, num: Tensor, m: Tensor, *_: Any) -> Any:
    expect((mu.sizes == num.sizes) & (m.sizes == num.sizes), "mu, num and M differ in length")
    _spectra(c, adj, num)
    return (num.sizes,)


def _is_symmetric(
    x: Tensor, mu: Tensor, c: Tensor, adj: Tensor, num: Tensor, m: Tensor, *_: Any
) -> Any:
    graph = Neighbours.of(adj, num)
    own, other = graph.ends(m)
    there, back = c.expr * other, c.at(0 * graph.area, graph.reverse) * own
    return adj.like(abs(there - back) <= 0.02 * abs(there + back))  # people round their weights


def _within_bounds(x: Tensor, mu: Tensor, c: Tensor, adj: Tensor, num: Tensor, *rest: Any) -> Expr:
    ends = np.array([own[[0, -1]] for own in _spectra(c, adj, num)]).T
    return (rest[-1] * ends[0] < 1) & (rest[-1] * ends[1] < 1)


def _lists_neighbours(adj: Tensor, num: Tensor) -> bool:
    try:
        Neighbours.of(adj, num)
    except ShapeError:
        return False
    return True


def _manual_order(adj: Any, c: Any, num: Any, mu: Any, *rest: Any) -> tuple[Any, ...]:
    return mu, c, adj, num, *rest


_ADJACENCY = {"adj": VECTOR, "weights": VECTOR, "num": VECTOR}
_summing_to_zero(
    "car.normal",
    "intrinsic autoregression over neighbouring areas, summing to 0; lone areas are 0",
    _ADJACENCY | {"tau": POSITIVE},
    _car_normal,
    _normal_rest,
    as_intrinsic_field=lambda *parameters: parameters,
    location=lambda adj, weights, num, tau: (0, num.spread(tau)),
)
_summing_to_zero(
    "car.l1",
    "car.normal with absolute differences in place of half their squares",
    _ADJACENCY | {"tau": POSITIVE},
    _car_l1,
    _l1_rest,
)
_summing_to_zero(
    "mv.car",
    "car.normal for a matrix of outcomes × areas, with precision matrix P between outcomes",
    _ADJACENCY | {"P": MATRIX},
    _mv_car,
    _mv_rest,
    rank=2,
    shape=_outcomes_by_areas,
    requirements=(positive_definite("P", 3),),
    fits=lambda *args: not _areas_come_first(*args),
)
_summing_to_zero(
    "mv.car",
    "the same for areas × outcomes, if the left side has that shape and is not square",
    _ADJACENCY | {"P": MATRIX},
    _transposed(_mv_car),
    _transposed(_mv_rest),
    lambda *args: transpose(_transposed(_centred)(*args)),
    rank=2,
    shape=lambda *parameters: _outcomes_by_areas(*parameters)[::-1],
    requirements=(positive_definite("P", 3),),
    fits=_areas_come_first,
)
_summing_to_zero(
    "drw1",
    "random walk with steps of precision tau at the unit-spaced points x, summing to 0",
    {"tau": POSITIVE, "x": VECTOR},
    _walk,
    lambda raw, tau, x: [normal_density(raw.mean(), 0 * tau, tau * raw.sizes)],
    _less_mean,
    shape=lambda tau, x: (x.sizes,),
    proper=True,
    requirements=(Requirement(_unit_steps, "needs {x} to rise in steps of 1"),),
    draw=lambda tau, x: x.like(_less_mean(x.call(WALK, x.sizes)).expr / x.spread(sqrt(tau))),
)
_SCALES = {"M": POSITIVE.array(), "tau": POSITIVE, "g": REAL}
_PROPER = distribution(
    "car.proper",
    "normal with mean mu and precision matrix tau·M⁻¹(I - g·C); C must be fixed",
    {"mu": VECTOR, "C": VECTOR, "adj": VECTOR, "num": VECTOR} | _SCALES,
    rank=1,
    shape=_proper_shape,
    requirements=(
        Requirement(_is_symmetric, "needs C[i,j]·M[j] to equal C[j,i]·M[i]"),
        Requirement(_within_bounds, "needs {g} between min.bound and max.bound"),
    ),
    log_density=_car_proper,
    draw=_proper_draw,
    typical=lambda mu, *_: mu,
    fits=lambda x, adj, c, num, *_: not _lists_neighbours(adj, num),
)
reparameterised(
    _PROPER,
    "car.proper",
    "the same in MultiBUGS's order, if the first and third arguments are an adjacency list",
    {"adj": VECTOR, "C": VECTOR, "num": VECTOR, "mu": VECTOR} | _SCALES,
    _manual_order,
    requirements=tuple(
        Requirement(lambda x, *own, holds=rule.holds: holds(x, *_manual_order(*own)), rule.wording)
        for rule in _PROPER.requirements
    ),
    fits=lambda x, adj, c, num, *_: _lists_neighbours(adj, num),
)
for _name, _end, _about in (("min.bound", 0, "lowest"), ("max.bound", -1, "highest")):
    array_function(
        _name,
        f"the {_about} g for car.proper: one over an extreme eigenvalue of C",
        _bound(_end),
        arguments=("C", "adj", "num", "M"),
    )
