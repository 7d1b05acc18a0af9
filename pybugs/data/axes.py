"""Which axes of a program's arrays run over the same things, as far as its text shows.

In `y[i] ~ dnorm(a[site[i]], tau)`, y and site share an axis, and the values of site are positions
along a.
"""

from collections.abc import Container, Iterator, Mapping
from itertools import pairwise, product

import networkx as nx
import numpy as np

from pybugs.library import FUNCTIONS
from pybugs.syntax import Apply, Name, Node, Number, Statement, Text, names_in

type Axis = tuple[str, int]  # a variable, and the number of an axis or VALUES
VALUES = -1

_KEEP_POSITIONS = (("rank", 1), ("cut", 1), ("dmulti", 2))  # with their numbers of arguments
_TAKE_CODES = ("length", "dim", "max", "equals", "==", "!=")


def calls_in(*nodes: Node | None) -> Iterator[Apply]:
    for node in nodes:
        if isinstance(node, Apply):
            yield node
            yield from calls_in(*node.args)
        elif isinstance(node, Name):
            yield from calls_in(*node.slots)


def is_elementwise(call: Apply) -> bool:
    return any(function.elementwise for function in FUNCTIONS.get(call.name, ()))


def index_names(text: Text) -> set[str]:
    """The names whose values only serve as indices, so that any numbering of them would do."""
    parts = [part for statement in (*text.data, *text.model) for part in statement.parts]
    indices = {slot for use in names_in(*parts) for slot in use.slots if isinstance(slot, Name)}
    harmless = {arg for call in calls_in(*parts) if call.name in _TAKE_CODES for arg in call.args}
    harmless |= {statement.target for statement in text.model if statement.random}
    others = {use.name for use in names_in(*parts) if use not in indices and use not in harmless}
    return {use.name for use in indices} - others


class Axes:
    """`links` joins axes that a statement runs along together, and indices with what they index."""

    def __init__(self, text: Text, data: Mapping[str, np.ndarray]) -> None:
        self.links = nx.Graph()
        statements = (*text.data, *text.model)
        self.defined = {statement.target.name for statement in statements}
        self.ranks = {name: np.ndim(array) for name, array in data.items()}
        for use in names_in(*(part for statement in statements for part in statement.parts)):
            self.ranks[use.name] = len(use.slots) or self.ranks.get(use.name, 0)
        for statement in statements:
            self._read(statement)

    def _read(self, statement: Statement) -> None:
        target, right = statement.target, statement.right
        along: dict[str | None, list[Axis]] = {loop.counter: [] for loop in statement.loops}
        for use in names_in(target, right, *statement.ends):
            for axis, slot in enumerate(use.slots):
                if isinstance(slot, Name) and slot.name in along and not slot.slots:
                    along[slot.name].append((use.name, axis))
                elif isinstance(slot, Name) and (slot.slots or self.ranks[slot.name]):
                    self.links.add_edge((use.name, axis), (slot.name, VALUES))
        for axes in along.values():
            self.links.add_edges_from(product(axes, axes))
        for call in calls_in(right):
            free = [self.free(arg) for arg in call.args] if call.name in ("inprod", "%*%") else []
            for first, second in pairwise(free):
                self._join(first[-1:], second[:1])
        if isinstance(right, Apply) and right.name == "dcat" and right.args:
            self._join([[(target.name, VALUES)]], self.free(right.args[0]))
        else:
            if not target.slots and not statement.random:
                self.ranks[target.name] = max(self.ranks[target.name], len(self.free(right)))
            self._join(self.free(target), self.free(right))

    def _join(self, first: list[list[Axis]], second: list[list[Axis]]) -> None:
        if len(first) == len(second):
            for ours, theirs in zip(first, second):
                self.links.add_edges_from(product(ours, theirs))

    def free(self, node: Node) -> list[list[Axis]]:
        """For each axis of an expression's value, the axes of variables that it runs along."""
        if isinstance(node, Number):
            return []
        if isinstance(node, Name):
            found = []
            for axis, slot in enumerate(node.slots or [None] * self.ranks.get(node.name, 0)):
                if slot is None or self.runs_along(slot):
                    found.append([(node.name, axis)])
                else:
                    found += (
                        [[]] if isinstance(slot, Apply) and slot.name == ":" else self.free(slot)
                    )
            return found
        parts = [self.free(arg) for arg in node.args]
        if node.name == "%*%" and len(parts) == 2:
            return parts[0][:-1] + parts[1][1:]
        if node.name == "t" and parts:
            return parts[0][::-1]
        if (node.name, len(parts)) in _KEEP_POSITIONS:
            return parts[0]
        rank = max(map(len, parts), default=0) if is_elementwise(node) else 0
        return [[a for part in parts if len(part) == rank for a in part[k]] for k in range(rank)]

    def reach(self, start: Axis, stops: Container[Axis] = ()) -> set[Axis]:
        """The axes linked with one, but not by way of `stops` or of data such as shared zeros."""
        found, waiting = {start}, [start]
        while waiting:
            for axis in set(self.links.adj.get(waiting.pop(), ())) - found:
                found.add(axis)
                if axis not in stops and axis[0] in self.defined:
                    waiting.append(axis)
        return found

    @staticmethod
    def runs_along(slot: Node) -> bool:
        """Whether an index keeps the positions along its axis, as `1:n` does."""
        first = slot.args[0] if isinstance(slot, Apply) and slot.name == ":" else None
        return isinstance(first, Number) and first.value == 1
