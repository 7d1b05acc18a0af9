"""Sums over finite nodes that are joined in trees: mixtures' labels, and hidden Markov chains.

A *belief* is a column of `width`-long rows, one row for each value of a node. The first columns
are the nodes' own factors. Each further one is made by a *link*, which multiplies a `source` belief
by the message that a `child` belief sends through a column of `pairs` (rows: the parent's value,
then the child's). Equal subtrees share their links, so equal histories are summed once.
"""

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
def share_links(
    edges: int, parents: Ints, pair_of: Ints, belief_of: Ints, columns: int, links: Ints,
    link_of: Ints, slots: Ints, slot_count: int,
) -> int:  # fmt: skip
    """List the distinct (source, child, pair) in `links`, by a hash table; returns how many.

    `belief_of` starts as each node's column and ends as its belief given all below it.
    """
    count = 0
    for node in range(edges):
        source, child, pair = belief_of[parents[node]], belief_of[node], pair_of[node]
        slot = (source * 1_000_003 + child * 7_368_787 + pair * 15_485_863) % slot_count
        while slots[slot] >= 0:
            link = shift(links, 3 * slots[slot])
            if link[0] == source and link[1] == child and link[2] == pair:
                break
            slot = (slot + 1) % slot_count
        if slots[slot] < 0:
            link, slots[slot] = shift(links, 3 * count), count
            link[0], link[1], link[2] = source, child, pair
            count += 1
        link_of[node] = slots[slot]
        belief_of[parents[node]] = columns + slots[slot]
    return count


@routine
def level(
    state: State, table: Cells, rows: int, width: int, count: int, uses: Floats, tops: Cells
) -> float:
    """Subtract each column's largest entry, so that exp can be taken; return the sum of those."""
    for k in range(count):
        tops[k] = -1e300
    for j in range(rows):
        row = shift(table, j * width)
        for k in range(count):
            tops[k] = row[k] if row[k] > tops[k] else tops[k]
    total = 0.0
    for k in range(count):
        total += uses[k] * tops[k]
    for j in range(rows):
        row = shift(table, j * width)
        for k in range(count):
            gap = row[k] - tops[k]
            row[k] = gap if gap > -800 else -800.0  # NaN, too, is impossible
    return total


@routine
def collect(
    state: State, beliefs: Cells, values: int, columns: int, width: int, pairs: Cells,
    pair_count: int, links: Ints, totals: Cells,
) -> None:  # fmt: skip
    """Make the links' beliefs, each scaled to sum to 1; `totals` gets every belief's sum."""
    for k in range(columns):
        totals[k] = 0.0
    for a in range(values):
        row = shift(beliefs, a * width)
        for k in range(columns):
            totals[k] += row[k]
    for made in range(columns, width):
        link, total = shift(links, 3 * (made - columns)), 0.0
        child, pair = shift(beliefs, link[1]), shift(pairs, link[2])
        for a in range(values):
            message = 0.0
            for b in range(values):
                message += pair[(a * values + b) * pair_count] * child[b * width]
            beliefs[a * width + made] = message = message * beliefs[a * width + link[0]]
            total += message
        totals[made], scale = total, 1 / total
        for a in range(values):
            beliefs[a * width + made] *= scale


@routine
def marginals(
    state: State, beliefs: Cells, values: int, columns: int, width: int, pairs: Cells,
    pair_count: int, links: Ints, totals: Cells, roots: Floats,
) -> None:  # fmt: skip
    """How often each entry is expected to be used: the derivative with respect to its logarithm."""
    used, joint = mirror(state, beliefs), mirror(state, pairs)
    for k in range(columns):
        totals[k] = roots[k] / totals[k]
    for k in range(columns, width):
        totals[k] = roots[k]
    for a in range(values):
        row, out = shift(beliefs, a * width), shift(used, a * width)
        for k in range(width):
            out[k] = row[k] * totals[k]
    for k in range(values * values * pair_count):
        joint[k] = 0.0
    for made in range(width - 1, columns - 1, -1):
        link = shift(links, 3 * (made - columns))
        child, pair = shift(beliefs, link[1]), shift(pairs, link[2])
        for a in range(values):
            weight, message = used[a * width + made], 0.0
            used[a * width + link[0]] += weight
            for b in range(values):
                message += pair[(a * values + b) * pair_count] * child[b * width]
            scale = weight / message if message > 0 else 0.0
            for b in range(values):
                share = scale * pair[(a * values + b) * pair_count] * child[b * width]
                joint[(a * values + b) * pair_count + link[2]] += share
                used[b * width + link[1]] += share


@routine
def draw_labels(
    state: State, beliefs: Cells, values: int, width: int, pairs: Cells, pair_count: int,
    count: int, edges: int, parents: Ints, pair_of: Ints, belief_of: Ints, cells: Ints,
    lows: Floats, weights: Cells,
) -> None:  # fmt: skip
    """The first `edges` nodes have a parent, which comes later in the order."""
    for node in range(count - 1, -1, -1):
        for b in range(values):
            weights[b] = beliefs[b * width + belief_of[node]]
        if node < edges:
            a = int(state[cells[parents[node]]] - lows[parents[node]])
            for b in range(values):
                weights[b] *= pairs[(a * values + b) * pair_count + pair_of[node]]
        state[cells[node]] = lows[node] + choose(state, weights, values)
