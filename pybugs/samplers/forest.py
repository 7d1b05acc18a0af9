"""Sums over finite nodes that are joined in trees: mixtures' labels, and hidden Markov chains.

The first `edges` nodes have a parent, which comes later in the order. The table holds a row over
the nodes for each of the `values`, then a row over the edges for each pair (parent's, own).
"""

from __future__ import annotations


from pybugs.native import Cells, Floats, Ints, State, mirror, routine, shift
from pybugs.native.random import choose


@routine
def peel(size: int, degree: Ints, neighbours: Ints, order: Ints) -> int:
    """Strip leaves until only roots and cycles are left; returns how many went into `order`.

    `neighbours` holds the exclusive or of each node's neighbours, and ends as its parent.
    """
    queued = 0
    for node in range(size):
        if degree[node] == 1:
            order[queued] = node
            queued += 1
    at, kept = 0, 0
    while at < queued:
        node = order[at]
        at += 1
        if degree[node] == 1:
            parent, degree[node], order[kept] = neighbours[node], -1, node
            kept += 1
            neighbours[parent] ^= node
            degree[parent] -= 1
            if degree[parent] == 1:
                order[queued] = parent
                queued += 1
    return kept


@routine
def level(state: State, table: Cells, rows: int, count: int, tops: Cells) -> float:
    """Subtract each column's largest entry, so that exp can be taken; return the sum of those."""
    for k in range(count):
        tops[k] = -1e300
    for j in range(rows):
        row = shift(table, j * count)
        for k in range(count):
            tops[k] = row[k] if row[k] > tops[k] else tops[k]
    total = 0.0
    for k in range(count):
        total += tops[k]
    for j in range(rows):
        row = shift(table, j * count)
        for k in range(count):
            gap = row[k] - tops[k]
            row[k] = gap if gap > -800 else -800.0  # NaN, too, is impossible
    return total


@routine
def collect(
    state: State, table: Cells, values: int, count: int, edges: int, parents: Ints, totals: Cells
) -> None:
    """Pass messages to the roots. The logarithms of `totals` sum to that of the whole sum."""
    pairs = shift(table, values * count)
    for node in range(edges):
        parent, total = parents[node], 0.0
        for a in range(values):
            message = 0.0
            for b in range(values):
                message += pairs[(a * values + b) * edges + node] * table[b * count + node]
            message *= table[a * count + parent]
            table[a * count + parent] = message
            total += message
        totals[node], scale = total, 1 / total
        for a in range(values):
            table[a * count + parent] *= scale
    roots, sums = count - edges, shift(totals, edges)
    for k in range(roots):
        sums[k] = 0.0
    for a in range(values):
        row = shift(table, a * count + edges)
        for k in range(roots):
            sums[k] += row[k]


@routine
def marginals(
    state: State, table: Cells, values: int, count: int, edges: int, parents: Ints, totals: Cells
) -> None:
    """The probability of each entry is the derivative with respect to its logarithm."""
    pairs, single = shift(table, values * count), mirror(state, table)
    joint, sums = mirror(state, pairs), shift(totals, edges)
    for a in range(values):
        row, out = shift(table, a * count + edges), shift(single, a * count + edges)
        for k in range(count - edges):
            out[k] = row[k] / sums[k]
    for node in range(edges - 1, -1, -1):
        for b in range(values):
            single[b * count + node] = 0.0
        for a in range(values):
            message = 0.0
            for b in range(values):
                message += pairs[(a * values + b) * edges + node] * table[b * count + node]
            scale = single[a * count + parents[node]] / message if message > 0 else 0.0
            for b in range(values):
                at = (a * values + b) * edges + node
                joint[at] = scale * pairs[at] * table[b * count + node]
                single[b * count + node] += joint[at]


@routine
def draw_labels(
    state: State, table: Cells, values: int, count: int, edges: int, parents: Ints,
    cells: Ints, lows: Floats, weights: Cells,
) -> None:  # fmt: skip
    pairs = shift(table, values * count)
    for node in range(count - 1, -1, -1):
        for b in range(values):
            weights[b] = table[b * count + node]
        if node < edges:
            a = int(state[cells[parents[node]]] - lows[parents[node]])
            for b in range(values):
                weights[b] *= pairs[(a * values + b) * edges + node]
        state[cells[node]] = lows[node] + choose(state, weights, values)
