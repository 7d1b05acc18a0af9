"""Finite nodes that interact at most in pairs, and in no cycle, are summed out exactly."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pybugs.algebra.elementary import exp, log
from pybugs.algebra.expr import Expr, add, const, load
from pybugs.algebra.links import components
from pybugs.algebra.memory import Memory
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Plate, Share, Term
from pybugs.algebra.traverse import addends, evaluate, substitute
from pybugs.kernels.program import bind
from pybugs.plan.collapse.base import Collapse, leaves_among, read_indirectly, rewritten
from pybugs.plan.density import Density, rows_of
from pybugs.samplers import forest

_MOST_VALUES = 128
_MOST_ENTRIES = 20_000_000  # rows of terms, times the values that each is taken at
_MOST_WRITTEN_OUT = 9  # values, or pairs of them, that each get an expression of their own


@dataclass(frozen=True)
class _Forest:
    cells: np.ndarray  # children before their parents, and the roots last
    parents: np.ndarray  # a position in `cells` for each node that has one
    values: int


def finite_trees(density: Density) -> Collapse | None:
    """The trees whose largest node has the same number of values, if there are any."""
    memory, cells = density.space.memory, density.cells
    finite = memory.integer[cells] & (memory.high[cells] - memory.low[cells] < _MOST_VALUES)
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
    if sum(term.count * trees.values ** len(t) for term, t in touching) > _MOST_ENTRIES:
        return None
    return _summed(density, trees, touching)


def _touching(terms: list[Term], ours: np.ndarray) -> list[tuple[Term, list[np.ndarray]]]:
    """Terms split by which loads read marked cells, each with the distinct columns of those."""
    found = []
    for term in terms:
        columns = [np.broadcast_to(leaf.data, term.count) for leaf in leaves_among(term, ours)]
        if len(columns) > 8:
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
    count = len(cells)
    first, second = (np.searchsorted(cells, join([pair[k] for pair in pairs])) for k in (0, 1))
    a, b = np.divmod(
        np.unique(np.minimum(first, second) * count + np.maximum(first, second)), max(count, 1)
    )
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
    nodes, position = (
        join([children, np.flatnonzero(chosen & (degree == 0))]),
        np.zeros(count, np.int64),
    )
    position[nodes] = np.arange(len(nodes))
    return _Forest(cells[nodes], position[neighbours[children]], values)


def _summed(
    density: Density, trees: _Forest, touching: list[tuple[Term, list[np.ndarray]]]
) -> Collapse:
    space, cells, values = density.space, trees.cells, trees.values
    memory, count, edges = space.memory, len(cells), len(trees.parents)
    table = memory.allocate(values * count + values * values * edges)
    position, ours = np.zeros(memory.size, np.int64), memory.mask(cells)
    position[cells] = np.arange(count)
    fixed = np.zeros(len(table))
    fixed[: values * count][
        (memory.low[cells] + np.arange(values)[:, None] > memory.high[cells]).ravel()
    ] = -np.inf
    terms = []
    for term, columns in touching:
        if not columns:
            terms.append(term)
            continue
        kept = [p for p in addends(term.expr) if leaves_among(replace(term, expr=p), ours)]
        terms.append(replace(term, expr=add(*(p for p in addends(term.expr) if p not in kept))))
        for share in _shares(
            memory, replace(term, expr=add(*kept)), columns, ours, position, trees
        ):
            known = memory.known_rows(share.expr, share.count)
            for constant in rows_of([share], [known]):
                np.add.at(fixed, constant.owner, evaluate(constant.expr, memory.value))
            terms += [replace(part, owner=table[part.owner]) for part in rows_of([share], [~known])]
    totals, pairs = memory.allocate(count), table[values * count :]
    shape = {
        "table": table,
        "values": values,
        "count": count,
        "edges": edges,
        "parents": trees.parents,
    }
    work = 12 * len(pairs) + 3 * values * count
    draw = {"cells": cells, "lows": memory.low[cells], "weights": memory.allocate(values)}
    return Collapse(
        "summed out",
        "it is a hidden Markov chain or tree" if edges else "it is a label with local effect",
        cells,
        rewritten(density, space, cells, terms),
        redraw=[bind(forest.draw_labels, (30 + 8 * values) * count, **shape, **draw)],
        clear=[Plate(table, const(fixed))],
        value=[
            bind(forest.level, 2 * len(table), table=table, rows=values, count=count, tops=totals),
            *[bind(forest.level, table=pairs, rows=values**2, count=edges, tops=totals)]
            * (edges > 0),
            Plate(table, exp(load(table))),
            bind(forest.collect, work, totals=totals, **shape),
            Term(cells, log(load(totals))),
        ],
        slopes=[bind(forest.marginals, 2 * work, totals=totals, **shape)],
    )


def _shares(
    memory: Memory, term: Term, columns: list[np.ndarray], ours: np.ndarray, position: np.ndarray,
    trees: _Forest,
) -> list[Share]:  # fmt: skip
    """The term at each value of its nodes; owners are positions in the table."""
    values, count, edges = trees.values, len(trees.cells), len(trees.parents)
    combinations = values ** len(columns)
    every = np.arange(term.count)
    batches = [(every, np.full(term.count, k)) for k in range(combinations)]
    if combinations > _MOST_WRITTEN_OUT:
        batches = [(np.tile(every, combinations), np.repeat(np.arange(combinations), term.count))]
    shares = []
    for rows, k in batches:
        part = term if rows is every else term.take(rows)
        own, levels = [column[rows] for column in columns], np.divmod(k, values)[-len(columns) :]
        nodes = [position[column] for column in own]
        entry = levels[0] * count + nodes[0]
        if len(columns) == 2:
            pair = np.where(nodes[0] > nodes[1], k, levels[1] * values + levels[0])
            entry = values * count + pair * edges + np.minimum(*nodes)
        replacements: dict[Expr, Expr] = {}
        for leaf in leaves_among(part, ours):
            at = 0 if (leaf.data == own[0]).all() else 1
            replacements[leaf] = const(
                np.minimum(memory.low[own[at]] + levels[at], memory.high[own[at]])
            )
        shares.append(Share(entry, memory.refresh(substitute(part.expr, replacements), part.count)))
    return shares
