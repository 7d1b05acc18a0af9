"""Where a value that is infinite or not a number first arises, above a node that it spoils."""

import copy
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.algebra.traverse import evaluate
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError
from pybugs.graph.graph import Graph, Placed
from pybugs.graph.variables import Frame
from pybugs.library import FUNCTIONS
from pybugs.syntax import Apply, Name, Node, Number

_MOST_VISITS = 300  # of statements, on the way up


@dataclass(frozen=True)
class _Fault:
    node: Node
    frame: Frame  # of the one row
    wording: str
    cell: int | None = None  # if the node is a variable, which may have a cause of its own


def first_cause(graph: Graph, cell: int, effect: str) -> BugsError | None:
    """A refusal at the first such value that the data fix and the cell's statement reads."""
    search, cell = _Search(graph), int(graph.shown(np.array(cell)))
    error, subject = None, ""
    for _ in range(_MOST_VISITS):
        if not (fault := search.above(cell)):
            break
        reason = f"{fault.wording}{subject}; as a result, {effect}"
        error = BugsError(reason, fault.node.place, fault.frame.note(0))
        if fault.cell is None:
            break
        cell, subject = fault.cell, f", which spoils {graph.label(fault.cell)}"
    return error


class _Search:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.scope = graph, copy.copy(graph.scope)
        self.scope.space = Workspace(graph.memory.copy())  # reading expressions adds cells
        self.seen = np.zeros(graph.memory.size, bool)
        self.waiting: deque[np.ndarray] = deque()

    def above(self, cell: int) -> _Fault | None:
        """The nearest fault, going up through the statements that define what is read."""
        self.waiting = deque([np.array([cell])])
        for _ in range(_MOST_VISITS):
            if not self.waiting:
                break
            cells = self.waiting.popleft()
            cells = cells[~self.seen[cells]]
            self.seen[cells] = True
            for one, frame in self._defining(cells):
                right = one.statement.right
                parts = self._arguments(right, frame) if one.statement.random else [(right, frame)]
                for part in parts:
                    if fault := next(self._faults(*part), None):
                        return fault
        return None

    def _defining(self, cells: np.ndarray) -> Iterator[tuple[Placed, Frame]]:
        for one in self.graph.placed if len(cells) else ():
            if len(rows := np.unique(one.layout.row[np.isin(one.cells, cells)])):
                yield one, one.frame.take(rows)

    def _faults(self, node: Node, frame: Frame) -> Iterator[_Fault]:
        """Innermost first."""
        if isinstance(node, Name):
            yield from self._faults_of_variable(node, frame)
        elif isinstance(node, Apply):
            for argument, rows in self._arguments(node, frame):
                yield from self._faults(argument, rows)
            if node.name == "/":
                for row, _ in self._fixed(node.args[1], frame, lambda x: x == 0):
                    one = frame.take(np.array([row]))
                    yield _Fault(node, one, f"this divides by {self._quote(node.args[1], one)}")
            for row, value in self._fixed(node, frame, lambda x: ~np.isfinite(x)):
                one = frame.take(np.array([row]))
                given = (self._quote(arg, one) for arg in node.args if not isinstance(arg, Number))
                context = f" for {listed}" if (listed := " and ".join(given)) else ""
                yield _Fault(node, one, f"{node.place.text} is {_in_words(value)}{context}")

    def _arguments(self, node: Node, frame: Frame) -> list[tuple[Node, Frame]]:
        """Those that count: not infinite cutpoints, nor a branch that the data rule out."""
        assert isinstance(node, Apply)
        if node.name == "ifelse":
            test, *branches = node.args
            barred = [
                [row for row, _ in self._fixed(test, frame, unchosen)]
                for unchosen in (lambda x: x == 0, lambda x: x != 0)
            ]
            frames = (frame.take(np.setdiff1d(np.arange(frame.count), rows)) for rows in barred)
            return [(test, frame), *((b, f) for b, f in zip(branches, frames) if f.count)]
        return [(arg, frame) for arg in node.args[: 1 if node.name == "dinterval" else None]]

    def _faults_of_variable(self, node: Name, frame: Frame) -> Iterator[_Fault]:
        scope, memory = self.scope, self.graph.memory
        if node.name not in scope.variables or (node.name in frame.counters and not node.slots):
            return
        chosen = scope.select(node, frame, scope.extents(node))
        cells = scope.addresses(node, frame, chosen)
        known = memory.kind[cells] == KNOWN
        self.waiting.append(cells[~known])
        for at in np.flatnonzero(known & ~np.isfinite(memory.value[cells])):
            cell, one = int(cells[at]), frame.take(chosen.blank.row[[at]])
            wording = f"{self.graph.label(cell)} is {_in_words(memory.value[cell])}"
            yield _Fault(node, one, wording, cell)

    def _fixed(
        self, node: Node, frame: Frame, test: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[tuple[int, float]]:
        """The row and value of each element that the data fix and that passes the test."""
        if not self._is_plain(node, frame):
            return
        tensor, memory = self.scope.tensor(node, frame), self.scope.space.memory
        if (known := memory.known_rows(tensor.expr, tensor.count)).any():
            values = np.broadcast_to(evaluate(tensor.expr, memory.value), tensor.count)
            found = np.flatnonzero(known & test(values))
            yield from zip(tensor.row[found].tolist(), values[found].tolist())

    def _is_plain(self, node: Node, frame: Frame) -> bool:
        """Whether it can be read again: solvers and their bound variables cannot."""
        if isinstance(node, Apply):
            arguments = (self._is_plain(arg, frame) for arg in node.args)
            return node.name in FUNCTIONS and all(arguments)
        return isinstance(node, Number) or node.name in self.scope.variables | frame.counters

    def _quote(self, node: Node, frame: Frame) -> str:
        return self.scope.quote(node, frame, 0)


def _in_words(value: float) -> str:
    return "not a number" if np.isnan(value) else "infinite" if value > 0 else "minus infinity"
