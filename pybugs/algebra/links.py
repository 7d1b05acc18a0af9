"""Dependence between cells and the rows of steps, as a sparse directed graph."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import networkx as nx
import numpy as np

from pybugs.algebra.ragged import join, starts_of
from pybugs.algebra.steps import Pairs, Recursion, Step, cells_written, rows_of
from pybugs.native import Ints, routine

_MOST_UNROLLED = 6  # a recursion of at most this many runs of rows becomes ordinary steps


class Links[S: Step]:
    """Vertices are the rows of all steps, end to end, and then the cells that can change."""

    def __init__(self, steps: Sequence[S], changing: np.ndarray) -> None:
        self.steps = list(steps)
        self.first = starts_of(np.array([step.count for step in steps], np.int64))
        self.rows = int(self.first[-1])
        self.cells = np.flatnonzero(changing)
        self._vertex = np.full(len(changing), -1)
        self._vertex[self.cells] = self.rows + np.arange(len(self.cells))
        self.size = self.rows + len(self.cells)
        self.read_rows, self.read_cells = self._edges([step.reads() for step in steps])
        self.write_rows, self.write_cells = self._edges([step.writes() for step in steps])

    def _edges(self, by_step: list[Pairs]) -> Pairs:
        rows, cells = [], []
        for first, (own_rows, own_cells) in zip(self.first, by_step):
            vertices = self._vertex[own_cells]
            rows.append(first + own_rows[vertices >= 0])
            cells.append(vertices[vertices >= 0])
        return join(rows), join(cells)

    def edges(self) -> Pairs:
        return join([self.read_cells, self.write_rows]), join([self.read_rows, self.write_cells])

    def _adjacency(self, sources: np.ndarray, targets: np.ndarray) -> Pairs:
        starts = starts_of(np.bincount(sources, minlength=self.size))
        grouped = np.empty(len(targets), np.int64)
        _group_edges(sources, targets, len(targets), starts.copy(), grouped)
        return starts, grouped

    @cached_property
    def _forward(self) -> Pairs:
        return self._adjacency(*self.edges())

    @cached_property
    def _backward(self) -> Pairs:
        return self._adjacency(*self.edges()[::-1])

    def vertices(self, cells: np.ndarray) -> np.ndarray:
        found = self._vertex[cells]
        return found[found >= 0]

    def step_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first, rows, side="right") - 1

    def by_step(self, values: np.ndarray) -> list[np.ndarray]:
        return [values[start:end] for start, end in zip(self.first, self.first[1:])]

    def closures(self, seeds: np.ndarray, starts: np.ndarray, backward: bool = False) -> Pairs:
        """For each group of seed vertices, all the vertices that it reaches: (group, vertex)."""
        graph = self._backward if backward else self._forward
        found = np.empty(self.size + len(seeds), np.int64)
        sizes = np.zeros(len(starts) - 1, np.int64)
        while True:
            stamps, stack = np.full(self.size, -1), np.empty(self.size, np.int64)
            work = (stamps, stack, found, len(found), sizes)
            total = int(_reach(*graph, seeds, starts, len(sizes), *work))
            if total <= len(found):
                return np.repeat(np.arange(len(sizes)), sizes), found[:total]
            found = np.empty(total, np.int64)

    def reached(self, seeds: np.ndarray, backward: bool = False) -> np.ndarray:
        marked = np.zeros(self.size, bool)
        marked[self.closures(seeds, np.array([0, len(seeds)]), backward)[1]] = True
        return marked

    def restricted(self, marked: np.ndarray) -> list[S]:
        """The steps, cut down to their marked rows."""
        return rows_of(self.steps, self.by_step(marked))

    @cached_property
    def levels(self) -> np.ndarray:
        """The longest path to each vertex; -1 in or below a cycle."""
        waiting = np.bincount(self._forward[1], minlength=self.size)
        levels = np.zeros(self.size, np.int64)
        _level(*self._forward, self.size, waiting, np.empty(self.size, np.int64), levels)
        return np.where(waiting > 0, -1, levels)

    def cycles(self) -> np.ndarray:
        """A label for each vertex, shared by those on a common cycle; -1 for those on none."""
        from scipy.sparse import coo_array, csgraph

        edges = self.edges()
        graph = coo_array((np.ones(len(edges[0]), bool), edges), shape=(self.size, self.size))
        labels = csgraph.connected_components(graph, connection="strong")[1]
        return np.where(np.bincount(labels)[labels] > 1, labels, -1)

    def step_graph(self) -> nx.DiGraph:
        """The steps by number, with an edge where one reads a cell that another writes."""
        writer = np.full(self.size, -1)
        writer[self.write_cells] = self.step_of(self.write_rows)
        sources = writer[self.read_cells]
        readers = self.step_of(self.read_rows[sources >= 0])
        pairs = np.unique(sources[sources >= 0] * len(self.steps) + readers)
        graph = nx.DiGraph()
        graph.add_nodes_from(range(len(self.steps)))
        graph.add_edges_from(divmod(pair, len(self.steps)) for pair in pairs.tolist())
        return graph

    def schedule(self) -> list[S | Recursion[S]]:
        """The steps in an order in which each cell is written before it is read."""
        graph, ordered = self.step_graph(), list[S | Recursion[S]]()
        for members in ordered_components(graph):
            if len(members) == 1 and not graph.has_edge(members[0], members[0]):
                ordered.append(self.steps[members[0]])
            else:
                ordered += _recursion([self.steps[m] for m in members], len(self._vertex))
        return ordered


def ordered_components(graph: nx.DiGraph) -> list[list[Any]]:
    """The strongly connected components, parents first and otherwise in the nodes' own order."""
    position = {vertex: at for at, vertex in enumerate(graph)}
    condensed = nx.condensation(graph)
    members = {
        c: sorted(condensed.nodes[c]["members"], key=position.__getitem__) for c in condensed
    }
    order = nx.lexicographical_topological_sort(condensed, key=lambda c: position[members[c][0]])
    return [members[component] for component in order]


def _recursion[S: Step](steps: list[S], cells: int) -> list[S | Recursion[S]]:
    written = np.zeros(cells, bool)
    written[cells_written(steps)] = True
    links = Links(steps, written)
    levels = links.levels[: links.rows]
    order = np.argsort(levels, kind="stable")
    which = links.step_of(order)
    recursion = Recursion(tuple(steps), which, order - links.first[which], levels[order])
    runs = list(islice(recursion.batches(), _MOST_UNROLLED + 1))
    return [recursion] if len(runs) > _MOST_UNROLLED else [step.take(rows) for step, rows in runs]


def components(sources: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """For each vertex, the smallest one that edges connect it with."""
    labels = np.arange(size)
    _unite(np.ascontiguousarray(sources), np.ascontiguousarray(targets), len(sources), labels, size)
    return labels


@routine
def _unite(sources: Ints, targets: Ints, count: int, labels: Ints, size: int) -> None:
    for edge in range(count):
        a, b = sources[edge], targets[edge]
        while labels[a] != a:
            labels[a] = labels[labels[a]]
            a = labels[a]
        while labels[b] != b:
            labels[b] = labels[labels[b]]
            b = labels[b]
        labels[max(a, b)] = min(a, b)
    for vertex in range(size):
        labels[vertex] = labels[labels[vertex]]


@routine
def _group_edges(sources: Ints, targets: Ints, count: int, next_free: Ints, grouped: Ints) -> None:
    for edge in range(count):
        grouped[next_free[sources[edge]]] = targets[edge]
        next_free[sources[edge]] += 1


@routine
def _reach(
    starts: Ints, targets: Ints, seeds: Ints, seed_starts: Ints, groups: int,
    stamps: Ints, stack: Ints, found: Ints, capacity: int, sizes: Ints,
) -> int:  # fmt: skip
    total = 0
    for group in range(groups):
        depth, before = 0, total
        for at in range(seed_starts[group], seed_starts[group + 1]):
            if stamps[seeds[at]] != group:
                stamps[seeds[at]], stack[depth] = group, seeds[at]
                depth += 1
        while depth:
            depth -= 1
            vertex = stack[depth]
            if total < capacity:
                found[total] = vertex
            total += 1
            for at in range(starts[vertex], starts[vertex + 1]):
                if stamps[targets[at]] != group:
                    stamps[targets[at]], stack[depth] = group, targets[at]
                    depth += 1
        sizes[group] = total - before
    return total


@routine
def _level(
    starts: Ints, targets: Ints, size: int, waiting: Ints, stack: Ints, levels: Ints
) -> None:
    depth = 0
    for vertex in range(size):
        if waiting[vertex] == 0:
            stack[depth] = vertex
            depth += 1
    while depth:
        depth -= 1
        vertex = stack[depth]
        for at in range(starts[vertex], starts[vertex + 1]):
            target = targets[at]
            levels[target] = max(levels[target], levels[vertex] + 1)
            waiting[target] -= 1
            if waiting[target] == 0:
                stack[depth] = target
                depth += 1
