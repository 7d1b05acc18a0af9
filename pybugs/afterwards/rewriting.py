"""A program's statements as they apply to new rows.

A coefficient of `x[i] - mean(x[])` means something only with the mean that it was fitted with. So
whatever sums up the fitted rows or groups keeps its fitted value. The exception is output that
sums up the new rows, such as `mean(p[])`. Censoring belongs to the fitted rows, and is dropped.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pybugs.afterwards.dimensions import (
    Dimension,
    Dimensions,
    below,
    counters_in,
    counters_of,
    is_range,
)
from pybugs.afterwards.recall import moving_cells
from pybugs.data.axes import calls_in, is_elementwise
from pybugs.errors import BugsError
from pybugs.graph import Graph
from pybugs.syntax import Apply, Bound, ForLoop, Name, Node, Number, Statement, names_in

_BY_POSITION = ("rank", "sort", "order", "ranked")


class Rewriter:
    def __init__(self, dimensions: Dimensions) -> None:
        self.dimensions, self.observed = dimensions, dimensions.observed
        self._ends = dimensions.new_ends()
        self.fitted: list[Statement] = []  # to be evaluated in the fitted model
        self._uses: dict[str, tuple[Statement, str]] = {}  # each of those, and what reads it
        self.sizes: dict[str, float] = {}  # used as numbers, with their fitted values
        self.uncensored: set[str] = set()
        self.refused: dict[str, BugsError] = {}
        parts = (part for one in dimensions.statements for part in one.parts)
        self._size_names = dimensions.behind(*filter(is_range, calls_in(*parts)))
        self._about_new_rows = self._summaries()

    def _summaries(self) -> set[str]:
        """Output that sums up the new rows' unknowns, and the constants that only it reads."""
        dimensions, graph, sums = self.dimensions, self.dimensions.model.graph, self._sums()
        reads, random = dimensions.reads, {s.target.name for s in dimensions.statements if s.random}
        moving = {name for name in graph.variables if len(moving_cells(graph, name))}
        rows = {name for name in moving if dimensions.has_rows(name)}
        output = {
            name
            for name in reads
            if not any(n in random or dimensions.has_rows(n) for n in below(reads, [name]))
        }
        # `a - b * mean(x[])` undoes a centring if the rows read the same mean.
        centring = set[str]().union(*(own for name, own in sums.items() if name not in output))
        sources = (n for n in output if rows & {*reads.pred[n]} and not sums[n] <= centring)
        found = below(reads, sources)
        while more := {
            n for n in set(reads) - found - moving - random if reads[n] and set(reads[n]) <= found
        }:
            found |= more
        return found

    def _sums(self) -> dict[str, set[str]]:
        """For each variable, the texts of the calls that sum up rows in its statements."""
        found: dict[str, set[str]] = {name: set() for name in self.dimensions.reads}
        for one in self.dimensions.statements:
            calls = (call for call in calls_in(one.right) if self._sums_up(call, one))
            found[one.target.name] |= {re.sub(r"\s|\[\]", "", call.place.text) for call in calls}
        return found

    def statement(self, one: Statement) -> Statement:
        name, right = one.target.name, one.right
        as_it_is = name in self._about_new_rows or (name in self._size_names and not one.random)

        def rewritten(node: Node) -> Node:
            return self.resized(node) if as_it_is else self._value(node, one)

        def end(node: Node | None, bound: Bound) -> Node | None:
            if node is not None and bound.kind != "T" and self._censors(node, name):
                self.uncensored.add(name)
                return None
            return node and rewritten(node)

        if one.random and isinstance(right, Apply):
            right = replace(right, args=tuple(map(rewritten, right.args)))
        else:
            right = rewritten(right)
        bounds = (replace(b, low=end(b.low, b), high=end(b.high, b)) for b in one.bounds)
        return replace(
            one,
            target=self.resized(one.target),
            right=right,
            bounds=tuple(bound for bound in bounds if bound.low or bound.high),
            loops=tuple(replace(loop, over=self.resized(loop.over)) for loop in one.loops),
        )

    def _censors(self, end: Node, name: str) -> bool:
        """Whether a bound says what was seen of one row, and not what any row can be."""
        dimensions = self.dimensions
        read = {use.name for use in names_in(end)} & dimensions.shapes.keys()
        own = {one for one in dimensions.along(name) if one.replaced or name in self.observed}
        return any(own & set(dimensions.along(other)) for other in read - {name})

    def resized[N: Node](self, node: N) -> N:
        changed: Node = node
        if node in self._ends:
            changed = self._ends[node]
        elif isinstance(node, Apply):
            changed = replace(node, args=tuple(map(self.resized, node.args)))
        elif isinstance(node, Name):
            changed = replace(node, slots=tuple(s and self.resized(s) for s in node.slots))
        return changed  # type: ignore[return-value]

    def _value(self, node: Node, one: Statement) -> Node:
        if isinstance(node, Name):
            return self._name(node, one)
        if isinstance(node, Number) or is_range(node):
            return self.resized(node)
        if self._sums_up(node, one):
            return self._as_fitted(node, one)
        if node.name == "rep":  # its count is a size
            counts = map(self.resized, node.args[1:])
            return replace(node, args=(self._value(node.args[0], one), *counts))
        return replace(node, args=tuple(self._value(arg, one) for arg in node.args))

    def _name(self, node: Name, one: Statement) -> Node:
        dimensions, name = self.dimensions, node.name
        model = dimensions.model
        if name in counters_of(one) and not node.slots:
            return node
        variable = model.graph.variables.get(name)
        fixed = name not in self.observed and not (
            variable and len(moving_cells(model.graph, name))
        )
        if fixed and name in self._size_names and dimensions.shapes.get(name) in ((), (1,)):
            value = (
                model.graph.memory.value[variable.start] if variable else model.data[name].item()
            )
            self.sizes[name] = float(value)
            return Number(float(value), node.place)
        if fixed and self._picked_rows(node, one) - self._picked_rows(one.target, one):
            return self._as_fitted(node, one)  # as in x[i] - x[1]
        return self.resized(node)

    def _picked_rows(self, node: Name, one: Statement) -> set[Dimension]:
        return {
            dimension
            for slot, dimension in zip(node.slots, self.dimensions.along(node.name))
            if dimension.replaced and slot and not counters_in(slot, one)
            if not is_range(slot) and not self.dimensions.axes.free(slot)
        }

    def _sums_up(self, call: Apply, one: Statement) -> bool:
        """Whether a function takes many of the rows or groups, and is not about one row alone."""
        dimensions = self.dimensions
        if is_elementwise(call):
            return False
        inner = {a for arg in call.args for axes in dimensions.axes.free(arg) for a in axes}
        if call.name not in _BY_POSITION:
            inner -= {axis for axes in dimensions.axes.free(call) for axis in axes}
        own = self._row_counters(one)
        for use in names_in(*call.args):
            lost = [d for k, d in enumerate(dimensions.along(use.name)) if (use.name, k) in inner]
            whole_variable = use.name in self.observed and not counters_in(use, one)
            if lost and (whole_variable or any(dimension.altered for dimension in lost)):
                if not counters_in(use, one) & own:
                    return True
        return False

    def _row_counters(self, one: Statement) -> set[str]:
        def counters() -> Iterator[str]:
            for use in names_in(*one.parts):
                for slot, dimension in zip(use.slots, self.dimensions.along(use.name)):
                    if dimension.altered and not is_range(slot):
                        if not any(inner.slots for inner in names_in(slot)):
                            yield from counters_in(slot, one)

        return set(counters())

    def _as_fitted(self, node: Node, one: Statement) -> Node:
        used, loops = counters_in(node, one), list[ForLoop]()
        for loop in reversed(one.loops):
            if loop.counter in used:
                used |= counters_in(loop.over, one)
                loops.insert(0, loop)
        if used & self._row_counters(one):
            self.refused[one.target.name] = unrepeatable(node)
            return node
        slots = tuple(Name(str(loop.counter), (), node.place) for loop in loops)
        target = Name(f"fitted.value.{len(self.fitted) + 1}", slots, node.place)
        self.fitted.append(Statement(target, node, loops=tuple(loops)))
        self._uses[target.name] = self.fitted[-1], one.target.name
        return target

    def check_shape(self, fitted: str, values: np.ndarray) -> None:
        """A fitted value for each row, such as its rank, says nothing of new rows."""
        statement, name = self._uses[fitted]
        if values.ndim > len(statement.target.slots) and self.dimensions.is_altered(name):
            self.refused[name] = unrepeatable(statement.right)

    def kept_values(self, graph: Graph) -> Iterator[str]:
        """The text of each value that the graph for new data has from the fit."""
        yield from (
            one.right.place.text for one in self.fitted if one.target.name in graph.variables
        )
        for name, before in self.sizes.items():
            if (
                name in graph.variables
                and graph.memory.value[graph.variables[name].start] != before
            ):
                yield name


def unrepeatable(node: Node) -> BugsError:
    return BugsError(
        "this depends on all the fitted rows or groups together, and has no value for new ones;"
        " add them to the data with missing responses, and fit again",
        node.place,
    )
