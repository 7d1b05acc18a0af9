"""The dimensions of a fitted model, and what new data do to each: replace its rows, or add some."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import networkx as nx
import numpy as np

from pybugs.data.axes import VALUES, Axes, Axis, calls_in
from pybugs.engine.built import BuiltModel
from pybugs.errors import BugsError
from pybugs.syntax import Apply, ForLoop, Name, Node, Number, Statement, Text, names_in

type Arrays = Mapping[str, np.ndarray]


def is_range(node: Node | None) -> bool:
    return isinstance(node, Apply) and node.name == ":"


def counters_of(statement: Statement) -> set[str]:
    return {loop.counter for loop in statement.loops if loop.counter}


def counters_in(node: Node | None, statement: Statement) -> set[str]:
    return {use.name for use in names_in(node) if not use.slots} & counters_of(statement)


def values_read(*nodes: Node | None) -> list[Name]:
    """The uses of names, apart from those that are only measured."""
    measured = {a for call in calls_in(*nodes) if call.name in ("length", "dim") for a in call.args}
    return [use for use in names_in(*nodes) if use not in measured]


def dependence(statements: tuple[Statement, ...]) -> nx.DiGraph:
    """Variables, with an edge from each to those whose statements read its values."""
    graph = nx.DiGraph()
    for one in statements:
        target, counters = one.target, counters_of(one)
        graph.add_node(target.name)
        for use in values_read(*target.slots, *one.parts[1:]):
            if use.slots or use.name not in counters:
                graph.add_edge(use.name, target.name)
    return graph


def below(reads: nx.DiGraph, names: Iterable[str]) -> set[str]:
    """The variables, and all that depend on them."""
    found = set(names)
    return found.union(*(nx.descendants(reads, name) for name in found if name in reads))


def overlap(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(min(sizes)) for sizes in zip(first, second))


class SpanningAxes(Axes):
    """Any range runs along its axis here, whether or not it starts at 1."""

    @staticmethod
    def runs_along(slot: Node) -> bool:
        return is_range(slot)


@dataclass(eq=False)
class Dimension:
    """Axes that have one length. `ends` are the upper ends of the loops and ranges along them."""

    axes: set[Axis]
    before: int  # the length in the fit
    size: int
    ends: list[Node]
    indices: list[str]  # data whose values are positions along it, which makes those groups
    is_group: bool
    is_series: bool  # a node reads an earlier one of the same variable
    replaced: bool = False  # its positions are other things than in the fit
    edited: bool = False  # they are the same things, but with other data
    size_names: set[str] = field(default_factory=set)

    @property
    def altered(self) -> bool:
        return self.replaced or self.edited or self.size != self.before


class Dimensions:
    def __init__(self, model: BuiltModel, text: Text, observed: set[str]) -> None:
        self.model, self.observed = model, observed
        self.statements = (*text.data, *text.model)
        self.axes, self.reads = SpanningAxes(text, model.data), dependence(self.statements)
        self.shapes = {name: np.shape(array) for name, array in model.data.items()}
        self.shapes |= {name: one.shape for name, one in model.graph.variables.items()}
        self._ends: dict[Axis, list[Node]] = {}
        self._series: set[Axis] = set()
        links = nx.Graph([e for e in self.axes.links.edges if VALUES not in (e[0][1], e[1][1])])
        links.add_nodes_from(
            (name, k) for name, own in self.shapes.items() for k in range(len(own))
        )
        for use in text.declared:
            for axis, slot in enumerate(use.slots):
                self._ends.setdefault((use.name, axis), []).extend([slot] if slot else [])
        for statement in self.statements:
            links.add_edges_from(self._links(statement))
        self.of: dict[Axis, Dimension] = {}
        for members in nx.connected_components(links):
            axes = {
                a for a in members if isinstance(a, tuple) and a[1] < len(self.shapes.get(a[0], ()))
            }
            if axes:
                self.of |= dict.fromkeys(axes, self._dimension(axes))
        self.all = list(dict.fromkeys(self.of.values()))

    def _links(self, statement: Statement) -> Iterator[tuple[Axis, ForLoop | str]]:
        """Axes belong together if one loop runs along them, or ranges with the same end do."""
        loops = {loop.counter: loop for loop in statement.loops}
        for use in names_in(*statement.parts):
            for axis, slot in enumerate(use.slots):
                where, spans = (use.name, axis), slot
                if len(own := counters_in(slot, statement)) == 1 and _is_shift(slot):
                    yield where, (loop := loops[own.pop()])
                    spans = loop.over
                    if isinstance(slot, Apply) and self._is_cyclic(use.name):
                        self._series.add(where)
                if isinstance(spans, Apply) and is_range(spans):
                    end = spans.args[1]
                    if not counters_in(end, statement):
                        self._ends.setdefault(where, []).append(end)
                        if isinstance(end, Name):
                            yield where, end.place.text

    def _is_cyclic(self, name: str) -> bool:
        return name in self.reads and name in below(self.reads, self.reads[name])

    def behind(self, *sizes: Node) -> set[str]:
        """The variables that these sizes read, and those that they are computed from."""
        computed = self.reads.subgraph(set(self.reads) - self.observed)
        return below(computed.reverse(copy=False), (use.name for use in values_read(*sizes)))

    def _dimension(self, axes: set[Axis]) -> Dimension:
        sizes = [self.shapes[name][k] for name, k in axes]
        seen = [self.shapes[name][k] for name, k in axes if name in self.observed]
        before = max(seen) if seen else max(set(sizes), key=lambda size: (sizes.count(size), size))
        near = (other for axis in axes for other in self.axes.links.adj.get(axis, ()))
        indices = sorted({name for name, k in near if k == VALUES})
        ends = [end for axis in axes for end in self._ends.get(axis, ())]
        found = Dimension(
            axes, before, before, ends, indices, bool(indices), bool(axes & self._series)
        )
        data = self.model.recipe.data
        found.size_names = {n for n in self.behind(*ends) if n in data and data[n].size == 1}
        return found

    def along(self, name: str) -> list[Dimension]:
        return [self.of[name, axis] for axis in range(len(self.shapes.get(name, ())))]

    def has_rows(self, name: str) -> bool:
        return any(dimension.replaced for dimension in self.along(name))

    def is_altered(self, name: str) -> bool:
        return any(dimension.altered for dimension in self.along(name))

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(
            size + one.size - one.before if one.altered else size
            for size, one in zip(self.shapes[name], self.along(name))
        )

    def settle(self, new: Arrays) -> dict[str, np.ndarray]:
        """Find each dimension's length and whether it is replaced; return sizes such as N."""
        old = self.model.recipe.data
        changed = {n: a for n, a in new.items() if n not in old or not _same(a, old[n])}
        arrays = {n: a for n, a in changed.items() if a.ndim} or {
            n: a for n, a in new.items() if a.ndim
        }
        for name in arrays:
            if rows := self._rows_of(name):
                rows.replaced = True
            elif name in changed:
                along = self.along(name)
                next((one for one in along if one.is_group), along[0]).edited = True
        sizes: dict[str, np.ndarray] = {}
        for dimension in self.all:
            self._measure(dimension, changed, new)
            if dimension.size != dimension.before:
                sizes |= self._size_values(dimension, changed)
        return sizes

    def _rows_of(self, name: str) -> Dimension | None:
        """The first dimension of an array along which there are observations, and no groups."""
        free = [dimension for dimension in self.along(name) if not dimension.is_group]
        if found := [one for one in free if self._has_observations(one)]:
            return found[0]
        sampled = {family.statement.target.name for family in self.model.posterior.sampled}
        if free and (name, 0) in free[0].axes and not any(n in sampled for n, _ in free[0].axes):
            return free[0]
        return None

    def _has_observations(self, dimension: Dimension) -> bool:
        censored = {
            one.target.name
            for one in self.statements
            for bound in one.bounds
            if bound.kind != "T"
            if any(dimension in self.along(use.name) for use in names_in(bound.low, bound.high))
        }
        return any(name in self.observed | censored for name, _ in dimension.axes)

    def _measure(self, dimension: Dimension, changed: Arrays, new: Arrays) -> None:
        old, before = self.model.recipe.data, dimension.before
        axes = sorted((name, k) for name, k in dimension.axes if name in new)
        fresh = [axis for axis in axes if axis[0] in changed]
        lengths = {n: new[n].shape[k] + before - self.shapes[n][k] for n, k in fresh}
        stated = {n: int(new[n].item()) for n in self._own_sizes(dimension) & changed.keys()}
        if dimension.is_group:
            indices = (new[name] for name in dimension.indices if name in new)
            largest = [int(np.max(own, initial=0, where=np.isfinite(own))) for own in indices]
            dimension.size = max(before, *largest, *lengths.values(), *stated.values(), 0)
            return
        if len(set((lengths | stated).values())) > 1:
            listed = ", ".join(f"{name} {size:,}" for name, size in (lengths | stated).items())
            raise BugsError(f"the new data differ in their number of rows: {listed}")
        dimension.size = next(iter((lengths | stated).values()), before)
        if dimension.size < 1:
            raise BugsError("the new data have no rows")
        if dimension.size == before:
            return
        if lengths and not dimension.replaced and not self._has_observations(dimension):
            name, k = fresh[0]
            raise BugsError(
                f"{name} has size {new[name].shape[k]} where the fit had {self.shapes[name][k]},"
                " and the model has parameters along that dimension"
            )
        followed = dimension.ends or any(name in self.axes.defined for name, _ in dimension.axes)
        if not followed and not any(array.size == 1 for array in changed.values()):
            raise BugsError(
                f"{fresh[0][0]} has another length than in the fit, and the model does not show"
                " what follows from that; give its sizes too"
            )
        goes_on = dimension.is_series and dimension.size > before
        goes_on = goes_on and all(
            _same(new[n].take(range(old[n].shape[k]), k), old[n]) for n, k in fresh if n in old
        )
        dimension.replaced = not goes_on and (dimension.replaced or not lengths)

    def _own_sizes(self, dimension: Dimension) -> set[str]:
        data = self.model.recipe.data
        return {name for name in dimension.size_names if data[name].item() == dimension.before}

    def _size_values(self, dimension: Dimension, changed: Arrays) -> dict[str, np.ndarray]:
        data, own = self.model.recipe.data, self._own_sizes(dimension)
        bare = {end.name for end in dimension.ends if isinstance(end, Name)} & dimension.size_names
        if dimension.replaced and (unclear := sorted(bare - own - changed.keys())):
            raise BugsError(
                f"{unclear[0]} was {data[unclear[0]].item():g} of {dimension.before} rows; give its"
                f" value for the {dimension.size} new ones"
            )
        return {name: np.full_like(data[name], dimension.size) for name in own}

    def new_ends(self) -> dict[Node, Node]:
        """Lengths that the text spells out, or takes from some array, as they must now be."""
        found: dict[Node, Node] = {}
        for dimension in self.all:
            for end in dimension.ends if dimension.size != dimension.before else ():
                if isinstance(end, Number) and end.value == dimension.before:
                    found[end] = Number(dimension.size, end.place)
            read = self.behind(*dimension.ends)
            rights = [one.right for one in self.statements if one.target.name in read]
            for call in calls_in(*dimension.ends, *rights):
                uses = [arg for arg in call.args if isinstance(arg, Name)]
                if len(uses) == len(call.args) and uses:
                    if call.name == "max" and all(use.name in dimension.indices for use in uses):
                        found[call] = Number(dimension.size, call.place)
                    elif call.name == "length" and self.along(uses[0].name) == [dimension]:
                        if not any(uses[0].slots):
                            found[call] = Number(self.shape(uses[0].name)[0], call.place)
        return found


def _same(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second, equal_nan=True)


def _is_shift(slot: Node | None) -> bool:
    """Whether an index is like `t` or `t - 1`."""
    if isinstance(slot, Apply) and slot.name in ("+", "negate"):
        return all(isinstance(arg, Number) or _is_shift(arg) for arg in slot.args)
    return isinstance(slot, Name) and not slot.slots
