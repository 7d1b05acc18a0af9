"""Sizes, addresses and constants: everything about a model but the right sides of `~`.

Loop bounds, sizes and indices can depend on computed constants, so variables are settled one by
one, those that they read first. Variables that read one another are settled together.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np

from pybugs.algebra.links import ordered_components
from pybugs.algebra.memory import COMPUTED, KNOWN, UNDEFINED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Definition, Plate
from pybugs.algebra.tensor import MAX_ELEMENTS, Tensor
from pybugs.errors import BugsError
from pybugs.graph import relating
from pybugs.graph.evaluation import run_on
from pybugs.graph.graph import Placed
from pybugs.graph.scope import Elements, Pending, Scope
from pybugs.graph.variables import Frame, Variable
from pybugs.library.function import conform
from pybugs.syntax import Apply, Name, Node, Statement, names_in

_Chosen = tuple[Statement, Frame, Elements]


class Placer:
    def __init__(
        self, scope: Scope, statements: Sequence[Statement], declared: Sequence[Name],
        data: Mapping[str, np.ndarray],
    ) -> None:  # fmt: skip
        self.scope, self.data = scope, data
        self.declared = {name.name: name for name in declared}
        self.defining: dict[str, list[Statement]] = defaultdict(list)
        for statement in statements:
            self.defining[statement.target.name].append(statement)
        self.placed: dict[Statement, Placed] = {}
        parts = (part for statement in statements for part in statement.parts)
        self.used = {name.name for name in names_in(*parts, *declared)}
        self._rights: dict[Statement, Tensor] = {}

    def settle_all(self) -> None:
        for name in self.data:
            if name in self.used and not (name in self.declared and name in self.defining):
                self._allocate(name, self.data[name].shape)
        graph = nx.DiGraph()
        graph.add_nodes_from(self.defining)
        for name, statements in self.defining.items():
            parts = [part for s in statements for part in _parts(s, self._needs_right(s))]
            parts += self.declared[name].slots if name in self.declared else []
            counters = {loop.counter for s in statements for loop in s.loops}
            read = (n for n in names_in(*parts) if n.slots or n.name not in counters)
            targets = {id(s.target) for s in statements}
            graph.add_edges_from(
                (n.name, name) for n in read if n.name in graph and id(n) not in targets
            )
        for names in ordered_components(graph):
            self._settle(names, len(names) > 1 or graph.has_edge(names[0], names[0]))

    def _is_sized(self, name: str) -> bool:
        return name in self.data or name in self.declared

    def _needs_right(self, statement: Statement) -> bool:
        return not statement.random or self._takes_shape_from_right(statement)

    def _takes_shape_from_right(self, statement: Statement) -> bool:
        target = statement.target
        if self._is_sized(target.name) or (target.slots and None not in target.slots):
            return False
        return not statement.random or relating.makes_arrays(statement)

    def _settle(self, names: list[str], cyclic: bool) -> None:
        space, first_step = self.scope.space, len(self.scope.space.steps)
        for name in names:
            if name in self.declared:
                self._declare(name)
        waiting = list(names)
        while waiting:
            blocked = [name for name in waiting if not self._try_placing(name)]
            if len(blocked) == len(waiting):
                # Scalars that wait for each other form a cycle, which is reported by cell later.
                scalars = [n for n in blocked if not any(s.target.slots for s in self.defining[n])]
                if not scalars or scalars[0] in self.scope.variables:
                    reason = f"the size of {blocked[0]} depends on itself; give its indices in full"
                    reason += (
                        ", or is it missing from the data?" * self.defining[blocked[0]][0].random
                    )
                    raise BugsError(reason, self.defining[blocked[0]][0].target.place)
                self._allocate(scalars[0], ())
            waiting = blocked
        computing = [s for name in names for s in self.defining[name] if not (s.random or s.binds)]
        # A solver copies the steps of its relation, so those must exist by then.
        for statement in sorted(computing, key=lambda s: _has_solver(s.right)):
            if statement in self.placed:
                self._compute(self.placed[statement])
        steps = space.steps[first_step:]
        space.steps[first_step:] = (
            self._fold_together(steps) if cyclic else self._fold_in_turn(steps)
        )

    def _declare(self, name: str) -> None:
        node = self.declared[name]
        if None in node.slots:
            raise BugsError("a declaration needs every size", node.place)
        try:
            sizes = [self.scope.whole_numbers(s, Frame(), "a size") for s in node.slots if s]
        except Pending:
            raise BugsError("a declared size must be fixed by the data", node.place) from None
        shape = tuple(int(size[0]) for size in sizes)
        if name in self.data and shape:
            given = self.data[name].shape
            if [n for n in given if n != 1] != [n for n in shape if n != 1]:
                reason = f"{name} is declared with size {shape}, but the data have {given}"
                raise BugsError(reason, node.place)
        self._allocate(name, shape or (self.data[name].shape if name in self.data else ()))

    def _allocate(self, name: str, shape: tuple[int, ...]) -> None:
        memory = self.scope.space.memory
        if name not in self.data and (math.prod(shape) > MAX_ELEMENTS or min(shape, default=0) < 0):
            size = " × ".join(f"{extent:,}" for extent in shape)
            reason = f"{name} would have {size} cells; the limit is {MAX_ELEMENTS:,}"
            raise BugsError(reason, self.declared.get(name, self.defining[name][0].target).place)
        self.scope.variables[name] = Variable(name, shape, memory.size)
        cells = memory.allocate(math.prod(shape), UNDEFINED)
        if name in self.data:
            memory.value[cells] = self.data[name].ravel()
            memory.kind[cells[~np.isnan(memory.value[cells])]] = KNOWN

    def _try_placing(self, name: str) -> bool:
        scope = self.scope
        chosen: list[_Chosen] = []
        try:
            for statement in sorted(self.defining[name], key=self._takes_shape_from_right):
                frame = scope.frame(statement.loops)
                if frame.count:
                    chosen.append((statement, frame, self._select_after(chosen, statement, frame)))
        except Pending:
            return False
        if name not in scope.variables:  # with no rows it stays undefined, whatever its rank
            empty = (0,) * len(self.defining[name][0].target.slots)
            self._allocate(name, self._shape(chosen) if chosen else empty)
        for statement, frame, selection in chosen:
            if name in frame.counters and not statement.target.slots:
                raise BugsError(f"{name} is the counter of a loop here", statement.target.place)
            cells = scope.addresses(statement.target, frame, selection)
            if len(cells):
                self.placed[statement] = Placed(statement, frame, selection.blank, cells)
        self._mark([self.placed[s] for s in self.defining[name] if s in self.placed])
        return True

    def _select_after(self, earlier: list[_Chosen], statement: Statement, frame: Frame) -> Elements:
        """In `x[t, ] <- f(x[t-1, ])`, the blank has the extent that other statements give it."""
        try:
            return self._select(statement, frame)
        except Pending:
            target = statement.target
            if not earlier or len(earlier[0][2].indices) != len(target.slots) or not target.slots:
                raise
            return self.scope.select(target, frame, self._shape(earlier), left=True)

    def _select(self, statement: Statement, frame: Frame) -> Elements:
        scope, target = self.scope, statement.target
        if target.name in scope.variables:
            return scope.select(target, frame, scope.extents(target), left=True)
        unsized = f"the size of {target.name} is not known; give its indices"
        if not self._takes_shape_from_right(statement):
            if None in target.slots:
                raise BugsError(unsized, target.place)
            return scope.select(target, frame, (), left=True)
        if statement.random:
            shape = relating.shape_of_nodes(scope, statement, frame)
        else:
            self._rights[statement] = scope.tensor(statement.right, frame)
            shape = self._rights[statement].shape
        if target.slots:
            vectors = [s is None or bool(scope.tensor(s, frame).shape) for s in target.slots]
            if sum(vectors) != len(shape):
                raise BugsError(unsized, target.place)
            along = iter(shape)
            shape = tuple(next(along) if vector else np.ones(1) for vector in vectors)
        return scope.select(target, frame, shape, left=True)

    def _shape(self, chosen: list[_Chosen]) -> tuple[int, ...]:
        rank = len(chosen[0][2].indices)
        for statement, _, selection in chosen:
            if len(selection.indices) != rank:
                first, target = chosen[0][0].target, statement.target
                reason = f"{target.name} has {rank} indices on line {first.place.line}"
                raise BugsError(f"{reason}, but {len(selection.indices)} here", target.place)
        columns = zip(*(selection.indices for _, _, selection in chosen))
        return tuple(max(int(np.max(index, initial=1)) for index in axis) for axis in columns)

    def _mark(self, placed: list[Placed]) -> None:
        memory = self.scope.space.memory
        if bound := [one for one in placed if one.statement.binds]:
            target = bound[0].statement.target
            if len(bound) < len(placed) or target.name in self.data:
                reason = f"{target.name} is a bound variable here, so it needs a name of its own"
                raise BugsError(reason, target.place)
            self.scope.bound += [one.cells for one in bound]
            memory.kind[join([one.cells for one in bound])] = COMPUTED
            return
        for random in (False, True):
            alike = [one for one in placed if one.statement.random == random]
            self._refuse_repeats(alike)
            for one in alike:
                kinds = memory.kind[one.cells]
                if not random and (kinds == KNOWN).any():
                    raise self._refuse(one, int(np.argmax(kinds == KNOWN)), _GIVEN_AND_COMPUTED)
                memory.kind[one.cells[kinds == UNDEFINED]] = UNKNOWN if random else COMPUTED

    def _refuse(self, one: Placed, at: int, fault: str) -> BugsError:
        element = self.scope.variables[one.statement.target.name].label(one.cells[at])
        return one.refuse(f"{element} {fault}", at)

    def _refuse_repeats(self, placed: list[Placed]) -> None:
        cells = join([one.cells for one in placed])
        if not len(cells) or np.bincount(cells - cells.min()).max() == 1:
            return
        order = np.argsort(cells, kind="stable")
        again = int(order[1:][np.diff(cells[order]) == 0].min())
        owners = [
            (one, int(at)) for one in placed for at in np.flatnonzero(one.cells == cells[again])
        ]
        (first, _), (second, at) = owners[:2]
        if first is not second:
            line = first.statement.target.place.line
            raise self._refuse(second, at, f"is defined twice, here and on line {line}")
        target = second.statement.target
        ignored = [c for c in second.frame.counters if c not in {n.name for n in names_in(target)}]
        hint = ""
        if ignored:
            slots = [slot.place.text if slot else "" for slot in target.slots]
            indexed = f"{target.name}[{', '.join(ignored + slots)}]"
            hint = (
                f"; BUGS has no scratch variables, so write {indexed}, or move it out of the loop"
            )
        raise self._refuse(second, at, f"is defined in more than one pass of the loop{hint}")

    def _compute(self, one: Placed) -> None:
        statement = one.statement
        right = self._rights.pop(statement, None) or self.scope.tensor(statement.right, one.frame)
        expr = right.expr
        if not right.shape:
            expr = one.layout.spread(expr)
        else:
            with self.scope.blaming(statement.target, one.frame):
                conform(one.layout, right, "the two sides")
        self.scope.space.steps.append(Plate(one.cells, expr))

    def _fold_in_turn(self, steps: list[Definition]) -> list[Definition]:
        """Compute the rows that read known cells only; return the others."""
        memory, rest = self.scope.space.memory, []
        for step in steps:
            rows, cells = step.reads()
            open_rows = np.bincount(rows[memory.kind[cells] != KNOWN], minlength=step.count) > 0
            if open_rows.all() or step.random:
                rest.append(step)
                continue
            step.runner()(memory.value, np.flatnonzero(~open_rows))
            rows, cells = step.writes()
            memory.kind[cells[~open_rows[rows]]] = KNOWN
            rest += [step.take(np.flatnonzero(open_rows))] if open_rows.any() else []
        return rest

    def _fold_together(self, steps: list[Definition]) -> list[Definition]:
        space = self.scope.space
        links = space.links(steps)
        random = [np.full(step.count, step.random) for step in steps]
        sources = [np.setdiff1d(links.read_cells, links.write_cells), np.flatnonzero(join(random))]
        open_rows = links.reached(join(sources)) | (links.levels < 0)
        fixed = links.restricted(~open_rows)
        run_on(space.memory, space.schedule(fixed))
        space.memory.kind[join([step.writes()[1] for step in fixed])] = KNOWN
        return links.restricted(open_rows)


_GIVEN_AND_COMPUTED = (
    "is in the data, but is also computed with <-; leave it out of the data, or if it is an "
    "observation, relate it with ~ (dsum for a total)"
)


def _parts(statement: Statement, with_right: bool) -> list[Node | None]:
    return statement.parts if with_right else statement.parts[: 1 + len(statement.loops)]


def _has_solver(node: Node) -> bool:
    return isinstance(node, Apply) and (bool(node.formal) or any(map(_has_solver, node.args)))
