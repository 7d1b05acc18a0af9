"""Nodes that serve as indices must be whole, and must not lead outside their arrays or to holes."""

from collections.abc import Iterator

import numpy as np

from pybugs.algebra.logic import maximum, minimum
from pybugs.algebra.memory import UNDEFINED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.traverse import evaluate
from pybugs.errors import BugsError
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph
from pybugs.graph.scope import UnknownIndex
from pybugs.graph.variables import number_text
from pybugs.library.distribution import UNBOUNDED
from pybugs.syntax import Apply, Name, Node, names_in

NEVER, PERHAPS, SURELY = range(3)  # whether a node's prior allows a value


class _Values:
    """What the priors say of the values that unobserved scalar nodes can take."""

    def __init__(self, graph: Graph) -> None:
        size = graph.memory.size
        self.low, self.high = np.full((2, size), np.nan)
        self.continuous = np.zeros(size, bool)
        self._chance = np.full(size, PERHAPS, np.int8)
        self._first_weight = np.full(size, -1)  # for dcat, a place in `_weights`
        self._weights = join([])
        for family in graph.families:
            for part in [] if family.layout.shape else family.where(~family.observed):
                self._add(part)

    def _add(self, family: Family) -> None:
        entry, cells, memory = family.distribution, family.cells, family.space.memory
        self.continuous[cells] = not entry.discrete
        first, last = entry.ends(family.arguments)
        ends = maximum(first, family.bounds[0]), minimum(last, family.bounds[1])
        for table, end in zip((self.low, self.high), ends):
            table[cells] = end.data if end.op == "const" else np.nan
        # BUGS and JAGS try every value of these, and stop at one that leads astray.
        one_trial = entry.as_binomial and family.trait(entry.as_binomial)[1].equals(1)
        if (one_trial or entry.categorical) and family.bounds == UNBOUNDED:
            self._chance[cells] = SURELY
        if entry.categorical:
            weights = family.parameters[0]
            chance = np.full(weights.count, PERHAPS, np.int8)
            if weights.expr.op == "load":
                kinds = memory.kind[np.broadcast_to(weights.expr.data, len(chance))]
                chance[kinds == UNKNOWN] = SURELY
            known = memory.known_rows(weights.expr, weights.count)
            positive = np.broadcast_to(evaluate(weights.expr, memory.value) > 0, len(chance))
            chance[known] = np.where(positive[known], SURELY, NEVER)
            self._first_weight[cells] = len(self._weights) + weights.starts[:-1]
            self._weights = join([self._weights, chance])

    def chance(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        inside = (self.low[cells] <= values) & (values <= self.high[cells])
        found = np.where(inside, self._chance[cells], NEVER)
        weighted = inside & (self._first_weight[cells] >= 0)
        places = self._first_weight[cells[weighted]] + values[weighted].astype(np.int64) - 1
        found[weighted] = np.minimum(found[weighted], self._weights[places])
        return found


def check_indices(graph: Graph) -> None:
    """Refuse where a prior surely leads astray. Where it only may, those values are impossible."""
    if not graph.scope.indices:
        return
    values = _Values(graph)
    rights = (one.statement.right for one in graph.placed)
    in_branches = {name.place for right in rights for name in _names_in_branches(right)}
    for index in graph.scope.indices:
        place = index.array.place
        if (continuous := values.continuous[index.cells]).any():
            row = int(np.argmax(continuous))
            reason = f"{graph.label(index.cells[row])} is continuous, so it is no index; round it"
            raise BugsError(reason, place, index.frame.note(row))
        for rows, taken, fault in _faults(graph, index):
            chance = values.chance(index.cells[rows], taken)
            if chance.any() and place not in in_branches:
                at = int(np.argmax(chance))
                node = graph.label(index.cells[rows[at]])
                reason = f"{node} can be {number_text(taken[at])}, but {fault}"
                if chance[at] == SURELY:
                    raise BugsError(reason, place, index.frame.note(rows[at]))
                graph.scope.warnings.append(f"{place}: {reason}; such values count as impossible")
                break


def _names_in_branches(node: Node) -> Iterator[Name]:
    """An ifelse may be there to keep an index from being used where it is invalid."""
    if isinstance(node, Apply) and node.name == "ifelse":
        yield from names_in(*node.args[1:])
    elif isinstance(node, Apply):
        for argument in node.args:
            yield from _names_in_branches(argument)


def _faults(graph: Graph, index: UnknownIndex) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """Rows, a value of the node in each, and what is wrong with those values."""
    name, extents = index.array.name, graph.scope.extents(index.array)
    rows, extent = np.arange(index.frame.count), extents[index.axis]
    limit = f"this index of {name} runs from 1 to {extent}"
    yield rows, -index.offsets, f"{limit}; BUGS counts from 1, so add 1"
    yield rows, extent + 1 - index.offsets, limit
    variable = graph.variables[name]
    if len(index.chosen.unknown) == 1:
        stride = int(np.prod(extents[index.axis + 1 :]))
        holes = np.flatnonzero(graph.memory.kind[variable.cells] == UNDEFINED)
        for step in np.unique(holes // stride % extent):
            missing = graph.memory.kind[index.first + stride * step] == UNDEFINED
            rows = index.chosen.blank.row[missing]
            yield rows, step + 1 - index.offsets[rows], f"{name} is missing or undefined there"
