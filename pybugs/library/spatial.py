"""The spatial priors of GeoBUGS."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.algebra.elementary import log
from pybugs.algebra.expr import Expr
from pybugs.algebra.links import components
from pybugs.algebra.ragged import expand_rows
from pybugs.algebra.tensor import Tensor
from pybugs.library.distribution import POSITIVE, VECTOR, distribution
from pybugs.library.function import expect


def fixed_values(tensor: Tensor, what: str) -> np.ndarray:
    expect(tensor.expr.op == "const", f"{what} must be fixed by the data")
    return np.broadcast_to(tensor.expr.data, tensor.count)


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
        expect(((counts >= 0) & (counts % 1 == 0)).all(), "num must hold counts of neighbours")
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

    def differences(self, x: Tensor) -> Expr:
        """Along each element of adj; every pair of areas comes twice."""
        return x.at(0 * self.area, self.area) - x.at(0 * self.area, self.other)


def _areas(adj: Tensor, weights: Tensor, num: Tensor, *_: Any) -> tuple[np.ndarray]:
    expect(adj.sizes == weights.sizes, "adj and the weights differ in length")
    return (num.sizes,)


def _linked_mean(raw: Tensor, linked: np.ndarray) -> Expr:
    return raw.like(raw.expr * linked).sum() / np.maximum(np.bincount(raw.row, linked), 1)


def _centred(raw: Tensor, adj: Tensor, weights: Tensor, num: Tensor, *_: Any) -> Tensor:
    linked = Neighbours.of(adj, num).linked * 1.0
    return raw.like((raw.expr - raw.spread(_linked_mean(raw, linked))) * linked)


def _car_normal(raw: Tensor, adj: Tensor, weights: Tensor, num: Tensor, tau: Expr) -> list[Any]:
    """The hidden cells' mean and those of lone areas never show, so any proper law will do."""
    graph = Neighbours.of(adj, num)
    linked = graph.linked * 1.0
    areas = np.bincount(raw.row, linked)
    return [
        adj.like(-0.25 * weights.expr * adj.spread(tau) * graph.differences(raw) ** 2),
        raw.like(-0.5 * (1 - linked) * raw.expr**2),
        0.5 * (areas - graph.groups + 1) * log(tau)
        - 0.5 * areas * tau * _linked_mean(raw, linked) ** 2,
    ]


CAR_NORMAL = distribution(
    "car.normal",
    "intrinsic autoregression over neighbouring areas, summing to 0; lone areas are 0",
    {"adj": VECTOR, "weights": VECTOR, "num": VECTOR, "tau": POSITIVE},
    rank=1,
    shape=_areas,
    constrain=_centred,
    log_density=_car_normal,
    proper=False,
)
