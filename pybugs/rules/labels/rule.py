"""Finite nodes that interact at most in pairs, and in no cycle, are summed out exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybugs import thresholds
from pybugs.algebra.compound import variable
from pybugs.algebra.elementary import exp, log
from pybugs.algebra.expr import Expr, add, const, load
from pybugs.algebra.links import components
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Plate, Share, Term, rows_of
from pybugs.algebra.traverse import (
    addends,
    containing,
    distinct_rows,
    evaluate,
    mixed,
    row_keys,
    substitute,
)
from pybugs.kernels.program import Invocation, bind
from pybugs.posterior.collapse import Collapse, leaves_among, read_indirectly, rewritten
from pybugs.posterior.density import Density
from pybugs.rules.labels import forest
from pybugs.rules.rule import Integrating

_MOST_COLUMNS = 8  # of labels in one term, which is split by which of them coincide
type Touching = list[tuple[Term, list[np.ndarray]]]  # terms, each with the nodes that its rows read


@dataclass(frozen=True)
class _Forest:
    cells: np.ndarray  # children before their parents, and the roots last
    parents: np.ndarray  # a position in `cells` for each node that has one
    values: int


def _finite_trees(density: Density) -> Collapse | None:
    """The trees whose largest node has the same number of values, if there are any."""
    memory, cells = density.space.memory, density.cells
    spans = memory.high[cells] - memory.low[cells]
    finite = memory.integer[cells] & (spans < thresholds.MOST_LABEL_VALUES)
    if not finite.any():
        return None
    ours = memory.mask(cells[finite]) & ~read_indirectly(density)
    for _, touched in _touching(density.terms, ours):
        if len(touched) > 2:
            ours[join(touched)] = False
    touching = _touching(density.terms, ours)
    trees = _trees(memory, np.flatnonzero(ours), [t for _, t in touching if len(t) == 2])
    if trees is None:
        return None
    touching = _touching(density.terms, memory.mask(trees.cells))
    entries = sum(term.count * trees.values ** len(columns) for term, columns in touching)
    return _summed(density, trees, touching) if entries <= thresholds.MOST_TABLE_ENTRIES else None


def _touching(terms: list[Term], ours: np.ndarray) -> Touching:
    """Terms split by which loads read marked cells, each with the distinct columns of those."""
    found = []
    for term in terms:
        columns = [np.broadcast_to(leaf.data, term.count) for leaf in leaves_among(term, ours)]
        if len(columns) > _MOST_COLUMNS:
            found.append((term, columns))
            continue
        pattern = np.zeros(term.count, np.int64)
        for at, column in enumerate(columns):
            pattern = 2 * pattern + ours[column]
            if at:
                pattern = 2 * pattern + np.any([column == other for other in columns[:at]], axis=0)
        for rows in groups_of(pattern):
            part = term if len(rows) == term.count else term.take(rows)
            own = {c[rows].tobytes(): c[rows] for c in columns if ours[c[rows[0]]]}
            found.append((part, list(own.values())))
    return found


def _trees(memory: Memory, cells: np.ndarray, pairs: list[list[np.ndarray]]) -> _Forest | None:
    """The components without a cycle, found by peeling leaves, that have the commonest width.

    A node keeps the exclusive or of its neighbours, which names its parent once it is a leaf.
    """
    count = len(cells)
    first, second = (np.searchsorted(cells, join([pair[k] for pair in pairs])) for k in (0, 1))
    edges = np.unique(np.minimum(first, second) * count + np.maximum(first, second))
    a, b = np.divmod(edges, max(count, 1))
    degree, neighbours = np.bincount(join([a, b]), minlength=count), np.zeros(count, np.int64)
    np.bitwise_xor.at(neighbours, join([a, b]), join([b, a]))
    order = np.empty(count, np.int64)
    order = order[: int(forest.peel(count, degree, neighbours, order))]
    tree, widest = components(a, b, count), np.zeros(count, np.int64)
    np.maximum.at(widest, tree, (memory.high[cells] - memory.low[cells]).astype(np.int64) + 1)
    widest[tree[degree > 0]] = 0
    if not widest.any():
        return None
    values = int(np.argmax(np.bincount(widest[tree])[1:])) + 1
    chosen = widest[tree] == values
    children = order[chosen[order]]
    nodes = join([children, np.flatnonzero(chosen & (degree == 0))])
    position = np.zeros(count, np.int64)
    position[nodes] = np.arange(len(nodes))
    return _Forest(cells[nodes], position[neighbours[children]], values)


@dataclass(frozen=True)
class _Factor:
    """A term that reads one node, or a node and its parent."""

    term: Term
    cells: list[np.ndarray]  # the parent's first
    node: np.ndarray  # for each row, the position of the (child) node

    def take(self, rows: np.ndarray) -> _Factor:
        return _Factor(self.term.take(rows), [own[rows] for own in self.cells], self.node[rows])

    def at(self, memory: Memory, levels: Sequence[Any]) -> Expr:
        """With each node at a value, counted from its lowest."""
        ours, replacements = memory.mask(join(self.cells)), {}
        for leaf in leaves_among(self.term, ours):
            own, level = next((c, k) for c, k in zip(self.cells, levels) if (leaf.data == c).all())
            replacements[leaf] = const(np.minimum(memory.low[own] + level, memory.high[own]))
        return memory.refresh(substitute(self.term.expr, replacements), self.term.count)


def _factors(
    memory: Memory, trees: _Forest, touching: Touching
) -> tuple[list[_Factor], list[Term]]:
    """The addends that read the nodes, and the others."""
    ours, position = memory.mask(trees.cells), np.zeros(memory.size, np.int64)
    position[trees.cells] = np.arange(len(trees.cells))
    factors, others = [], []
    for term, columns in touching:
        leaves = set(leaves_among(term, ours)) if columns else set()
        involved, parts = containing(term.expr, leaves.__contains__), addends(term.expr)
        others.append(replace(term, expr=add(*(part for part in parts if part not in involved))))
        if columns:
            own = replace(term, expr=add(*(part for part in parts if part in involved)))
            first, last = position[columns[0]], position[columns[-1]]
            for rows in groups_of((first < last) * 1):
                cells = columns[::-1] if first[rows[0]] < last[rows[0]] else columns
                factors.append(_Factor(own, cells, np.minimum(first, last)).take(rows))
    return factors, others


def _contents(density: Density) -> np.ndarray:
    """A key for each cell, shared by copies, as when each individual has its own matrix."""
    memory = density.space.memory
    addresses = mixed(~np.arange(memory.size, dtype=np.uint64))
    keys = np.where(memory.kind == KNOWN, mixed(memory.value.view(np.uint64)), addresses)
    for number, step in enumerate(density.space.schedule(density.stored()), 1):
        if isinstance(step, Plate):
            keys[step.target] = mixed(row_keys(step.expr, step.count, keys) + np.uint64(number))
    return keys


def _distinct(
    memory: Memory, factors: list[_Factor], keys: np.ndarray, contents: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first node with each distinct column of the table, and each node's column."""
    keys = mixed(keys.astype(np.uint64))
    for number, factor in enumerate(factors):
        own = np.full(factor.term.count, number + 1, np.uint64)
        ours = memory.mask(join(factor.cells))
        blank = {leaf: variable() for leaf in leaves_among(factor.term, ours)}
        ends = [end[cells] for cells in factor.cells for end in (memory.low, memory.high)]
        rows = row_keys(substitute(factor.term.expr, blank), factor.term.count, contents)
        for part in (rows, *ends):
            own = mixed(own) + part.view(np.uint64)
        np.add.at(keys, factor.node, mixed(own))
    return distinct_rows(keys)


def _shares(
    memory: Memory, factors: list[_Factor], first: np.ndarray, table: np.ndarray, values: int
) -> Iterator[Share]:
    """What the factors add to `table`, which has a column for each of the nodes `first`."""
    for whole in factors:
        factor = whole.take(np.flatnonzero(np.isin(whole.node, first)))
        count, combinations = factor.term.count, np.arange(len(table))
        batches = [(factor, np.full(count, k)) for k in combinations]
        if len(table) > thresholds.MOST_WRITTEN_OUT:
            batches = [
                (factor.take(np.tile(np.arange(count), len(table))), np.repeat(combinations, count))
            ]
        for part, k in batches if count else ():
            levels = np.divmod(k, values)[-len(part.cells) :]
            yield Share(table[k, np.searchsorted(first, part.node)], part.at(memory, levels))


def _summed(density: Density, trees: _Forest, touching: Touching) -> Collapse:
    memory, cells, values = density.space.memory, trees.cells, trees.values
    count, edges = len(cells), len(trees.parents)
    factors, terms = _factors(memory, trees, touching)
    singles, doubles = ([f for f in factors if len(f.cells) == k] for k in (1, 2))
    spans = memory.high[cells] - memory.low[cells]
    contents = _contents(density)
    nodes, belief_of = _distinct(memory, singles, spans, contents)
    children, pair_of = _distinct(memory, doubles, np.zeros(edges), contents)
    column_uses, columns = np.bincount(belief_of) * 1.0, len(nodes)
    links = np.empty((edges, 3), np.int64)
    link_of = np.empty(edges, np.int64)
    slots = np.full(4 * edges + 1, -1)
    made = int(
        forest.share_links(
            edges, trees.parents, pair_of, belief_of, columns, links, link_of, slots, len(slots)
        )
    )
    width = columns + made
    beliefs = memory.allocate(values * width).reshape(values, -1)
    pairs = memory.allocate(values**2 * len(children)).reshape(values**2, -1)
    table, fixed = join([beliefs[:, :columns].ravel(), pairs.ravel()]), np.zeros(memory.size)
    fixed[beliefs[:, :columns][np.arange(values)[:, None] > spans[nodes]]] = -np.inf
    for share in (
        *_shares(memory, singles, nodes, beliefs, values),
        *_shares(memory, doubles, children, pairs, values),
    ):
        known = memory.known_rows(share.expr, share.count)
        for constant in rows_of([share], [known]):
            np.add.at(fixed, constant.owner, evaluate(constant.expr, memory.value))
        terms += rows_of([share], [~known])
    totals = memory.allocate(width + len(children))
    roots = np.bincount(belief_of[edges:], minlength=width) * 1.0
    uses = np.concatenate([roots[:columns], np.bincount(link_of, minlength=made)])
    shared = {
        "beliefs": beliefs,
        "values": values,
        "width": width,
        "columns": columns,
        "pairs": pairs,
        "pair_count": len(children),
        "links": links,
        "totals": totals,
    }
    draw = bind(
        forest.draw_labels,
        (30 + 8 * values) * count,
        count=count,
        edges=edges,
        parents=trees.parents,
        pair_of=pair_of,
        belief_of=belief_of,
        cells=cells,
        lows=memory.low[cells],
        weights=memory.allocate(values),
        **shared,
    )
    levelled = [(beliefs, column_uses)]
    if edges:
        levelled.append((pairs, np.bincount(pair_of) * 1.0))
    work, counted = (30 + 8 * values**2) * made + values * (25 + columns), np.flatnonzero(uses)
    return Collapse(
        "summed out",
        "it is a hidden Markov chain or tree" if edges else "it is a label with local effect",
        cells,
        rewritten(density, density.space, cells, terms),
        redraw=[draw],
        clear=[Plate(table, const(fixed[table]))],
        value=[
            *(_levelling(part, counts, totals) for part, counts in levelled),
            Plate(table, exp(load(table))),
            bind(forest.collect, work, **shared),
            Term(totals[counted], log(load(totals[counted])) * uses[counted]),
        ],
        slopes=[bind(forest.marginals, 2 * work, roots=roots, **shared)],
    )


def _levelling(table: np.ndarray, uses: np.ndarray, tops: np.ndarray) -> Invocation:
    rows, width = table.shape
    work = rows * (50 + 2 * len(uses))
    shape = {"rows": rows, "width": width, "count": len(uses)}
    return bind(forest.level, work, table=table, uses=uses, tops=tops, **shape)


LABELS = Integrating("labels", _finite_trees)
