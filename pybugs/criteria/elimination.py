"""Sums over joined discrete nodes, and what each sum becomes without some of its factors.

Nodes that meet in a table have different *axes*, so tables of log factors add by broadcasting. A
table's last axis runs over the draws.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

IMPOSSIBLE = -1e6  # stands for the logarithm of 0, so that a factor can be subtracted again


@dataclass(frozen=True)
class Order:
    """The order in which nodes are summed out. Each sum is a factor of the node's parent."""

    rank: list[int]
    parent: list[int]  # -1 for the last node of a tree
    root: list[int]
    axis: list[int]
    kept: list[set[int]]  # the nodes on which each node's sum depends

    def first(self, nodes: Iterable[int]) -> int:
        """The node whose table takes a factor of these nodes."""
        return min(nodes, key=self.rank.__getitem__)


def order_of(sizes: Sequence[int], scopes: Iterable[list[int]], most: int) -> Order | None:
    """The smallest table first. None if one would have more than `most` entries."""
    near: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        if math.prod(sizes[node] for node in scope) > most:
            return None
        for node in scope:
            near[node].update(other for other in scope if other != node)

    def entries(node: int) -> float:
        if len(near[node]) > most.bit_length():
            return math.inf
        return sizes[node] * math.prod(sizes[other] for other in near[node])

    waiting, done = sorted((entries(node), node) for node in range(len(sizes))), dict[int, int]()
    while waiting:
        size, node = heapq.heappop(waiting)
        if node in done or size != entries(node):
            continue
        if size > most:
            return None
        done[node] = len(done)
        for other in near[node]:
            near[other] |= near[node]
            near[other] -= {node, other}
            heapq.heappush(waiting, (entries(other), other))
    rank = [done[node] for node in range(len(sizes))]
    order = Order(rank, [-1] * len(rank), list(range(len(rank))), [0] * len(rank), near)
    for node in reversed(done):
        if near[node]:
            order.parent[node] = order.first(near[node])
            order.root[node] = order.root[order.parent[node]]
            taken = {order.axis[other] for other in near[node]}
            order.axis[node] = next(axis for axis in count() if axis not in taken)
    return order


def _log_sum(table: np.ndarray, axes: int | tuple[int, ...]) -> np.ndarray:
    top = table.max(axis=axes, keepdims=True)
    shifted = np.maximum(table - top, -700)  # exp is slow where it underflows
    return top + np.log(np.exp(shifted, out=shifted).sum(axis=axes, keepdims=True))


class Tree:
    """`tables` has the sum of the log factors of each node of one tree."""

    def __init__(self, order: Order, tables: Mapping[int, np.ndarray]) -> None:
        self._order, nodes = order, sorted(tables, key=order.rank.__getitem__)
        self._given = dict(tables)  # the law of each node, given those that its sum depends on
        for node in nodes:
            total = _log_sum(self._given[node], order.axis[node])
            self._given[node] = self._given[node] - total
            if (parent := order.parent[node]) >= 0:
                self._given[parent] = self._given[parent] + total
        self._joint = {nodes[-1]: self._given[nodes[-1]]}  # the law of the node and those together
        for node in reversed(nodes[:-1]):
            above, kept = self._joint[order.parent[node]], order.kept[node]
            axes = set(range(above.ndim - 1)) - {order.axis[other] for other in kept}
            self._joint[node] = self._given[node] + _log_sum(above, tuple(axes))

    def log_ratio(self, factors: Iterable[tuple[int, np.ndarray]]) -> np.ndarray:
        """The sum with all factors over that without these, each given with its first node."""
        order, changes = self._order, defaultdict[int, np.ndarray | float](float)
        for node, table in factors:
            changes[node] = changes[node] - table
        waiting = sorted((order.rank[node], node) for node in changes)
        while len(waiting) > 1:
            node = heapq.heappop(waiting)[1]
            if (parent := order.parent[node]) not in changes:
                heapq.heappush(waiting, (order.rank[parent], parent))
            change = _log_sum(self._given[node] + changes.pop(node), order.axis[node])
            changes[parent] = changes[parent] + change
        joint = self._joint[waiting[0][1]] + changes[waiting[0][1]]
        return -_log_sum(joint.reshape(-1, joint.shape[-1]), 0)[0]
