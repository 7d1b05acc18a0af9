"""Syntax to tensors: what an expression means in each row of a frame."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pybugs.algebra.compound import pick
from pybugs.algebra.expr import Expr, const, wrap
from pybugs.algebra.memory import KNOWN, UNDEFINED
from pybugs.algebra.ragged import expand_rows
from pybugs.algebra.tensor import MAX_ELEMENTS, Tensor
from pybugs.algebra.traverse import addends, distinct_rows, evaluate, mixed
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError, Place, suggestion
from pybugs.graph.variables import Frame, Variable, counted, label, number_text
from pybugs.library import DISTRIBUTIONS, FUNCTIONS, ShapeError
from pybugs.library.function import broadcast, by_column, expect, with_rank
from pybugs.library.refused import refusal
from pybugs.syntax import Apply, ForLoop, Name, Node, Number, names_in

MAX_PASSES = 10_000_000  # through the loops around one statement

# Functions that need more than their arguments' values, such as `cut`.
FORMS: dict[str, Callable[[Scope, Apply, Frame], Tensor]] = {}


_TAKE_EMPTY = ("sum", "prod", "inprod", "mean", "max", "min", "c", "rep", "%*%")
_FROM_R = {
    "expit": "ilogit(x)", "invlogit": "ilogit(x)", "inv.logit": "ilogit(x)",
    "inv_logit": "ilogit(x)", "solve": "inverse(M)", "lgamma": "loggam(x)",
    "lfactorial": "logfact(x)", "gamma": "exp(loggam(x))", "factorial": "exp(logfact(x))",
    "floor": "trunc(x), which rounds toward 0", "var": "pow(sd(x), 2)", "log10": "log(x) / log(10)",
    "nrow": "dim(M), a vector", "ncol": "dim(M), a vector",
}  # fmt: skip


class Pending(Exception):
    """A variable of the model is read before its size is known."""


@dataclass(frozen=True)
class Elements:
    """Elements of a variable for each row: their indices from 1, None along unknown ones."""

    blank: Tensor  # has their shape
    indices: list[np.ndarray | None]
    unknown: dict[int, Expr]  # by axis, a value for each row


@dataclass(frozen=True)
class UnknownIndex:
    """An index that is a node plus a constant."""

    array: Name
    frame: Frame
    chosen: Elements
    first: np.ndarray  # the cell that each element reads where its unknown indices are 1
    axis: int
    cells: np.ndarray  # of the node, in each row
    offsets: np.ndarray


@dataclass(frozen=True)
class IndexVector:
    """Enough of an index like `1:j`, over all its rows, to compare two readings of it."""

    empty_share: float = 0.0
    digest: int = 0


class Scope:
    def __init__(self, space: Workspace, defined: set[str], given: set[str]) -> None:
        self.space, self.defined, self.given = space, defined, given
        self.variables: dict[str, Variable] = {}
        self.warnings: list[str] = []
        # Reads of cells that nothing had defined yet; a later statement still may.
        self._doubtful: list[tuple[Name, Frame, np.ndarray, np.ndarray]] = []
        self._frames: dict[tuple[ForLoop, ...], Frame] = {(): Frame()}
        self.indices: list[UnknownIndex] = []
        self.index_vectors: dict[Place, IndexVector] = {}
        self.bound: list[np.ndarray] = []  # the cells of bound variables, like x in F(x)
        self.deferred: list[Callable[[Any], None]] = []  # definitions that need the whole graph
        self.reports: list[tuple[Apply, np.ndarray]] = []  # cells that no density may read

    @cached_property
    def block_cell(self) -> np.ndarray:
        """The bound variable that `piecewise` reads: which block of an ODE is being solved."""
        self.bound.append(self.space.memory.allocate(1))
        return self.bound[-1]

    @contextmanager
    def blaming(self, node: Node, frame: Frame) -> Iterator[None]:
        try:
            yield
        except ShapeError as error:
            raise BugsError(error.reason, node.place, frame.note(error.row)) from None
        except BugsError as error:
            raise error if error.place else BugsError(error.reason, node.place) from None

    def frame(self, loops: tuple[ForLoop, ...]) -> Frame:
        if loops not in self._frames:
            self._frames[loops] = self._enter(loops[-1], self.frame(loops[:-1]))
        return self._frames[loops]

    def _enter(self, loop: ForLoop, outer: Frame) -> Frame:
        if not outer.count:
            return outer
        if loop.counter is None:
            return outer.take(np.flatnonzero(self.fixed_number(loop.over, outer, "a condition")))
        if loop.counter in outer.counters:
            reason = f"{loop.counter} is already the counter of an enclosing loop"
            raise BugsError(reason, loop.over.place)
        if isinstance(loop.over, Apply) and loop.over.name == ":":
            over = self._range(loop.over, outer, MAX_PASSES)
        else:
            over = self._listed(loop.over, outer)
            _limit(over.sizes, loop.over, MAX_PASSES)
        values = self._whole(over, loop.over, outer, "a loop's range")
        return Frame(over.count, outer.take(over.row).counters | {loop.counter: values})

    def tensor(self, node: Node, frame: Frame) -> Tensor:
        if isinstance(node, Number):
            return Tensor(self.space, const(node.value), frame.count)
        if isinstance(node, Name):
            return self._read(node, frame)
        if node.name == ":":
            return self._range(node, frame)
        if node.name in FORMS:
            return FORMS[node.name](self, node, frame)
        readings = FUNCTIONS.get(node.name)
        if not readings:
            raise BugsError(self._no_function(node), node.place)
        function = next((f for f in readings if f.accepts(len(node.args))), None)
        if function is None:
            if node.name in DISTRIBUTIONS and readings[0].derived:
                raise BugsError(self._no_function(node), node.place)
            forms = " or ".join(reading.signature for reading in readings)
            given = counted(len(node.args), "argument")
            raise BugsError(f"{node.name} has {given}; write {forms}", node.place)
        if not function.elementwise and (fewer := _distinct_frame(node, frame)):
            return self.tensor(node, fewer[0]).take(fewer[1])
        tables = function.has_tables and _distinct_frame(replace(node, args=node.args[1:]), frame)
        rest, which = (tables[0], [tables[1]]) if tables else (frame, [])
        args = [self.tensor(arg, rest if at else frame) for at, arg in enumerate(node.args)]
        blank = Tensor(self.space, const(0.0), frame.count)
        with self.blaming(node, frame):
            if not function.elementwise and node.name not in _TAKE_EMPTY:
                for arg in args:
                    expect(arg.sizes > 0, f"an argument of {node.name} is empty")
            if function.caution and (caution := function.caution(*args, *which)):
                self.warnings.append(f"{node.place}: {caution}")
            if function.elementwise and args:
                args = broadcast(args)
                return args[0].like(function.formula(*(arg.expr for arg in args)))
            result = function.formula(*args, *which)
        return result if isinstance(result, Tensor) else blank.like(result)

    def _listed(self, node: Node, frame: Frame) -> Tensor:
        """A number or a vector; a matrix of indices counts by column."""
        tensor = self.tensor(node, frame)
        return by_column(tensor) if len(tensor.shape) > 1 else tensor

    def _no_function(self, node: Apply) -> str:
        name = node.name
        if name in DISTRIBUTIONS:
            return f"{name} is a distribution; write ~ and not <- before it"
        if name in self.defined | self.given:
            return f"{name} is no function; indices go in square brackets"
        if node.formal:
            return f"{node.place.text} can only be an argument of integral, solution or ode"
        if name in _FROM_R:
            return f"there is no function {name}; BUGS has {_FROM_R[name]}"
        plain = [other for other, readings in FUNCTIONS.items() if not readings[0].derived]
        return refusal(name) or f"there is no function {name}{suggestion(name, [*plain, *FORMS])}"

    def number(self, node: Node, frame: Frame, what: str) -> Tensor:
        tensor = self.tensor(node, frame)
        with self.blaming(node, frame):
            return with_rank(tensor, 0, what)

    def _values(self, tensor: Tensor, node: Node, frame: Frame, what: str) -> np.ndarray:
        memory = self.space.memory
        known = memory.known_rows(tensor.expr, tensor.count)
        if not known.all():
            row = int(tensor.row[np.argmin(known)])
            one = frame.take(np.array([row]))
            for name in reversed(list(names_in(node))):
                if not (self.tensor(name, one).expr.pure):
                    element = self.element(name, frame, row)
                    state = "unknown" if name.name in self.defined else "missing (NA)"
                    reason = f"{what} must be fixed by the data, but {element} is {state}"
                    raise BugsError(reason, name.place, frame.note(row))
            raise BugsError(f"{what} must be fixed by the data", node.place, frame.note(row))
        return np.broadcast_to(evaluate(tensor.expr, memory.value), tensor.count)

    def fixed_number(self, node: Node, frame: Frame, what: str) -> np.ndarray:
        return self._values(self.number(node, frame, what), node, frame, what)

    def whole_numbers(self, node: Node, frame: Frame, what: str) -> np.ndarray:
        return self._whole(self.tensor(node, frame), node, frame, what)

    def _whole(self, tensor: Tensor, node: Node, frame: Frame, what: str) -> np.ndarray:
        values = self._values(tensor, node, frame, what)
        nearest = np.rint(values)
        with np.errstate(invalid="ignore"):
            bad = ~(np.abs(values - nearest) < 1e-8) | (np.abs(values) > 1e18)
        if bad.any():
            at = int(np.argmax(bad))
            row = int(tensor.row[at])
            reason = f"{self.element(node, frame, row)} is {number_text(values[at])}"
            raise BugsError(f"{reason}, but {what} must be whole", node.place, frame.note(row))
        return nearest.astype(np.int64)

    def _range(self, node: Apply, frame: Frame, most: int = MAX_ELEMENTS) -> Tensor:
        scalars = [self.number(end, frame, "an end") for end in node.args]
        first, last = (self._whole(s, e, frame, "a range") for s, e in zip(scalars, node.args))
        sizes = np.maximum(last - first + 1, 0)
        _limit(sizes, node, most)
        rows, position = expand_rows(sizes)
        return scalars[0].shaped(sizes).like(const(first[rows] + position))

    def select(
        self, node: Name, frame: Frame, extents: tuple[Any, ...], left: bool = False
    ) -> Elements:
        """Evaluate the indices. `extents` gives the length of each blank slot."""
        axes: list[tuple[Tensor, np.ndarray] | None] = []
        unknown = {}
        blank = Tensor(self.space, const(0.0), frame.count)
        for axis, slot in enumerate(node.slots or [None] * len(extents)):
            if slot is None:
                whole = blank.shaped(extents[axis])
                _limit(whole.sizes, node)
                axes.append((whole, whole.indices[0] + 1))
                continue
            index = self._listed(slot, frame)
            if not left and not index.shape and not index.expr.pure:
                unknown[axis] = index.expr
                axes.append(None)
            else:
                what = "an index on the left" if left else "an index"
                what = "an index that is a vector" if index.shape and not left else what
                values = self._whole(index, slot, frame, what)
                if index.shape:
                    summary = IndexVector(float((index.sizes == 0).mean()), hash(values.tobytes()))
                    self.index_vectors.setdefault(slot.place, summary)
                axes.append((index, values))
        blank = blank.shaped(*(axis[0].sizes for axis in axes if axis and axis[0].shape))
        _limit(np.prod([np.ones(frame.count), *blank.shape], axis=0), node)
        along = iter(blank.indices)
        indices = [
            axis and axis[1][axis[0].starts[blank.row] + (next(along) if axis[0].shape else 0)]
            for axis in axes
        ]
        return Elements(blank, indices, unknown)

    def addresses(self, node: Name, frame: Frame, chosen: Elements) -> np.ndarray:
        """Where the elements are, taking 1 for unknown indices."""
        variable = self.variables[node.name]
        cells = np.zeros(chosen.blank.count, np.int64)
        for axis, (index, extent) in enumerate(zip(chosen.indices, self.extents(node))):
            if index is not None and (outside := (index < 1) | (index > extent)).any():
                raise self.out_of_range(node, frame, chosen, axis, int(np.argmax(outside)))
            cells = cells * extent + (0 if index is None else index - 1)
        return variable.start + cells

    def out_of_range(
        self, node: Name, frame: Frame, chosen: Elements, axis: int, at: int
    ) -> BugsError:
        row, slot, index = int(chosen.blank.row[at]), node.slots[axis], chosen.indices[axis]
        assert index is not None
        element = label(node.name, (np.nan if i is None else i[at] for i in chosen.indices))
        cause = ""
        if slot and any(name.name not in frame.counters for name in names_in(slot)):
            if not (isinstance(slot, Apply) and slot.name == ":"):
                cause = f" ({self.element(slot, frame, row)} is {index[at]})"
        if index[at] < 1:
            limit = "BUGS counts from 1" + (
                ", so add 1 to indices from 0" if index[at] == 0 else ""
            )
        else:
            limit = f"{node.name} has size {' × '.join(map(str, self.extents(node)))}"
        reason = f"there is no {element.replace('NA', '?')}{cause}: {limit}"
        return BugsError(reason, node.place, frame.note(row))

    def extents(self, node: Name) -> tuple[int, ...]:
        """The variable's shape, with extents of 1 added or dropped to suit the indices."""
        shape = self.variables[node.name].shape
        if not node.slots or len(node.slots) == len(shape):
            return shape
        long = tuple(extent for extent in shape if extent != 1)
        if len(long) == len(node.slots) or not long:
            return long or (1,) * len(node.slots)
        has = counted(len(shape), "dimension")
        raise BugsError(f"{node.name} has {has}, but {len(node.slots)} here", node.place)

    def _read(self, node: Name, frame: Frame) -> Tensor:
        if node.name in frame.counters and not (
            node.slots and node.name in self.defined | self.given
        ):
            if node.slots:
                raise BugsError(f"the counter {node.name} takes no index", node.place)
            return Tensor(self.space, const(frame.counters[node.name]), frame.count)
        if node.name not in self.variables:
            if node.name in self.defined:
                raise Pending(node)
            near = suggestion(node.name, [*sorted(self.defined | self.given), *frame.counters])
            near = {"pi": "; write pi()", "TRUE": "; write 1", "FALSE": "; write 0"}.get(
                node.name, near
            )
            raise BugsError(f"{node.name} is in neither the model nor the data{near}", node.place)
        extents, memory = self.extents(node), self.space.memory
        chosen = self.select(node, frame, extents)
        cells, blank = self.addresses(node, frame, chosen), chosen.blank
        if chosen.unknown:
            self._note_indices(node, frame, chosen, cells)
            strides = [int(np.prod(extents[axis + 1 :])) for axis in chosen.unknown]
            pairs = [(blank.spread(i), wrap(extents[axis])) for axis, i in chosen.unknown.items()]
            return blank.like(pick(cells, strides, [arg for pair in pairs for arg in pair]))
        if (undefined := memory.kind[cells] == UNDEFINED).any():
            self._doubtful.append((node, frame, blank.row[undefined], cells[undefined]))
        return blank.like(memory.read(cells))

    def _note_indices(self, node: Name, frame: Frame, chosen: Elements, first: np.ndarray) -> None:
        """Check the rows in which an index that is partly unknown is known."""
        memory = self.space.memory
        for axis, index in chosen.unknown.items():
            parts = [part for part in addends(index) if part.op != "const"]
            if len(parts) == 1 and parts[0].op == "load":
                cells = np.broadcast_to(parts[0].data, frame.count)
                offset = sum(part.data for part in addends(index) if part.op == "const")
                offsets = np.broadcast_to(offset, frame.count)
                self.indices.append(UnknownIndex(node, frame, chosen, first, axis, cells, offsets))
                known = np.flatnonzero(memory.kind[cells] == KNOWN)
                if 0 < len(known) < frame.count:
                    part = frame.take(known)
                    self.addresses(node, part, self.select(node, part, self.extents(node)))

    def shape_of(self, node: Node, frame: Frame) -> Tensor:
        """A tensor whose shape alone counts, so that its cells need not be defined."""
        before = len(self._doubtful)
        tensor = self.tensor(node, frame)
        del self._doubtful[before:]
        return tensor

    def check_reads(self) -> None:
        for node, frame, rows, cells in self._doubtful:
            if (undefined := self.space.memory.kind[cells] == UNDEFINED).any():
                at = np.argmax(undefined)
                element = self.variables[node.name].label(cells[at])
                state = "is never defined"
                if node.name in self.given:
                    state = "is missing (NA) in the data; give it a value, or a distribution"
                raise BugsError(f"{element} {state}", node.place, frame.note(rows[at]))
        self._doubtful.clear()

    def element(self, node: Node, frame: Frame, row: int) -> str:
        """The text of a node, with the values of its indices in one row."""
        if not isinstance(node, Name) or not node.slots:
            return node.place.text
        one, slots = frame.take(np.array([row])), []
        for slot in node.slots:
            index = self.tensor(slot, one) if slot else None
            if index is None or index.expr.op != "const" or not index.count:
                slots.append(slot.place.text if slot else "")
            else:
                ends = np.atleast_1d(index.expr.data)[[0, -1] if index.shape else [0]]
                slots.append(":".join(map(number_text, ends)))
        return f"{node.name}[{','.join(slots)}]"

    def quote(self, node: Node, frame: Frame, row: int) -> str:
        """`trials[3] = 12`, or as much of that as is known."""
        text = self.element(node, frame, row)
        tensor = self.tensor(node, frame.take(np.array([row])))
        known = self.space.memory.known_rows(tensor.expr, tensor.count).all()
        if isinstance(node, Number) or not known or tensor.count > 6:
            return text
        values = np.broadcast_to(evaluate(tensor.expr, self.space.memory.value), tensor.count)
        listed = ", ".join(map(number_text, values))
        return text if listed == text else f"{text} = {f'({listed})' if tensor.shape else listed}"


def _limit(sizes: np.ndarray, node: Node, most: int = MAX_ELEMENTS) -> None:
    if (total := sizes.sum(dtype=float)) > most:
        what = "passes through a loop" if most == MAX_PASSES else "elements"
        raise BugsError(f"this makes {total:,.0f} {what}; the limit is {most:,}", node.place)


def _distinct_frame(node: Node, frame: Frame) -> tuple[Frame, np.ndarray] | None:
    """Fewer rows, if some differ only in counters that the node ignores, as for `mean(x[])`."""
    used = {name.name for name in names_in(node)} & frame.counters.keys()
    if len(used) == len(frame.counters):
        return None
    keys = np.zeros(frame.count, np.uint64)
    for name in sorted(used):
        keys = mixed(keys + np.uint64(1)) + frame.counters[name].view(np.uint64)
    first, back = distinct_rows(keys)
    return (frame.take(first), back) if len(first) < frame.count else None
