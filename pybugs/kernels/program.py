"""Programs, which are tables of calls to kernels and routines, and their linker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pybugs.algebra.expr import load
from pybugs.algebra.steps import Call, Plate, Recursion, Term, each_row
from pybugs.kernels.emit import Output, emit
from pybugs.native import ENTRY_WORDS, Routine
from pybugs.native.machine import LOCK, Loaded, assemble
from pybugs.native.routine import pointer

_CALL_COST = 15  # units of work
_WAITING_COST = 20  # of a row of a recursion, which waits for the row before
_MOST_RECENT = 2000
_RECENT: dict[str, tuple[Loaded, int]] = {}


@dataclass(frozen=True, eq=False)
class Loop:
    """Outputs for each of `count` rows: the most general step."""

    outputs: list[Output]
    count: int


@dataclass(frozen=True, eq=False)
class Invocation:
    """A routine with its arguments: addresses for cells, arrays for shared pointers."""

    routine: Routine
    arguments: dict[str, Any]
    cost: float = 0
    count: int = 1


type Runnable = Plate | Term | Call | Loop | Invocation
type Item = Runnable | Recursion[Runnable]  # what a program is made of


def bind(function: Routine, cost: float = 0, /, **arguments: Any) -> Invocation:
    """The routine takes the arguments that it names, so several can share one table of them."""
    return Invocation(function, arguments, cost)


class _Entry(NamedTuple):
    function: int  # its address, or minus its number if it is not compiled yet
    arguments: int
    row_cost: float
    call_cost: float = 0


class Linker:
    """Builds programs, and keeps alive all that they point to. None may run before `link`."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}  # a kernel's text, and its number from 1
        self._addresses = [0]
        self._declarations: dict[str, str] = {}
        self._entries: dict[tuple[Runnable, bool], _Entry] = {}
        self._unlinked: list[np.ndarray] = []
        self._kept: list[object] = []

    def _keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data

    def _entry(self, step: Runnable, listed: bool) -> _Entry:
        if (step, listed) not in self._entries:
            self._entries[step, listed] = self._new_entry(step, listed)
        return self._entries[step, listed]

    def _new_entry(self, step: Runnable, listed: bool) -> _Entry:
        if isinstance(step, Call):
            cost = float(np.mean(step.function.cost(step.table[:, 1]))) + _CALL_COST
            table = np.ascontiguousarray(step.table)
            step = bind(each_row, cost, function=step.function.forward.step_address, table=table)
        if isinstance(step, Invocation):
            kinds = step.routine.kinds.items()
            given = [(k, n) for n, k in kinds if k not in ("State", "Rows", "RowCount")]
            words = np.array(
                [self._word(kind, step.arguments[name]) for kind, name in given], np.int64
            )
            return _Entry(step.routine.step_address, self._keep(words), step.cost)
        emitted = emit(outputs_of(step), step.count, listed)
        self._kept.append(emitted.tables)
        self._declarations |= emitted.declarations
        number = self._names.setdefault(emitted.body, len(self._names) + 1)
        return _Entry(-number, self._keep(emitted.arguments), emitted.row_cost, emitted.call_cost)

    def _word(self, kind: str, value: Any) -> int:
        if kind == "float":
            return int(np.float64(value).view(np.int64))
        if kind in ("int", "Cells"):
            return int(np.ravel(value)[0]) if np.size(value) else 0
        self._kept.append(value)
        return pointer(value, kind)

    def _runs(
        self, steps: Sequence[Runnable], group: np.ndarray, which: np.ndarray, rows: np.ndarray,
        whole: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """An entry for each run of rows with one group and step, and the group of each entry.

        A run that covers most of a step that may run `whole` uses its vector kernel instead.
        """
        firsts = np.flatnonzero(np.diff(group, prepend=-1) | np.diff(which, prepend=-1))
        sizes, which = np.diff(firsts, append=len(rows)), which[firsts]
        counts = np.array([step.count for step in steps], np.int64)[which]
        vectorised = whole & np.array([not isinstance(s, Call) for s in steps], bool)
        listed = ~vectorised[which] | (2 * sizes <= counts)
        keys, back = np.unique(2 * which + listed, return_inverse=True)
        found = [self._entry(steps[key // 2], bool(key % 2)) for key in keys.tolist()]
        table = np.zeros((len(firsts), ENTRY_WORDS), np.int64)
        table[:, :2] = np.array([entry[:2] for entry in found], np.int64).reshape(-1, 2)[back]
        table[:, 2] = self._keep(np.ascontiguousarray(rows, np.int64)) + 8 * firsts
        table[:, 3] = np.where(listed, sizes, counts)
        row_cost, call_cost = np.array([entry[2:] for entry in found]).reshape(-1, 2)[back].T
        table[:, 4] = row_cost * table[:, 3] + call_cost + _CALL_COST
        return table, group[firsts]

    def program(self, items: Iterable[Item]) -> np.ndarray:
        """Run steps, recursions and invocations, in order."""
        tables = []
        for item in items:
            if isinstance(item, Recursion):
                never = np.zeros(len(item.steps), bool)
                table, _ = self._runs(item.steps, 0 * item.which, item.which, item.rows, never)
                table[:, 4] += _WAITING_COST * table[:, 3]
                tables.append(table)
            elif item.count:
                function, arguments, row_cost, call_cost = self._entry(item, False)
                rows = self._keep(np.arange(item.count)) if isinstance(item, Call) else 0
                cost = int(row_cost * item.count + call_cost) + _CALL_COST
                tables.append(np.array([[function, arguments, rows, item.count, cost]], np.int64))
        return self._register(np.concatenate([*tables, np.zeros((1, ENTRY_WORDS), np.int64)]))

    def programs(
        self, steps: Sequence[Runnable], groups: int, group: np.ndarray, which: np.ndarray,
        rows: np.ndarray, whole: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """A program for each group of listed rows: one table, and the word at which each starts."""
        entries, owner = self._runs(steps, group, which, rows, whole)
        table = np.zeros((len(entries) + groups, ENTRY_WORDS), np.int64)
        table[np.arange(len(entries)) + owner] = entries
        starts = np.searchsorted(owner, np.arange(groups)) + np.arange(groups)
        return self._register(table), starts * ENTRY_WORDS

    def _register(self, table: np.ndarray) -> np.ndarray:
        self._unlinked.append(table)
        self._kept.append(table)
        return table

    def link(self) -> None:
        """Compile the kernels that are new, and complete the programs that call them."""
        new = list(self._names.items())[len(self._addresses) - 1 :]
        compiled = _compiled([body for body, _ in new], self._declarations)
        self._kept += [code for code, _ in compiled]
        self._addresses += [address for _, address in compiled]
        for table in self._unlinked:
            waiting = table[:, 0] < 0
            table[waiting, 0] = np.array(self._addresses)[-table[waiting, 0]]
        self._unlinked.clear()


def _compiled(bodies: list[str], declarations: dict[str, str]) -> list[tuple[Loaded, int]]:
    """Each kernel's address, with what keeps it alive. Refits and new data reuse recent ones."""
    with LOCK:
        missing = [body for body in bodies if body not in _RECENT]
        if missing:
            signature = "(ptr %state, ptr %args, ptr %rows, i64 %count) nounwind"
            texts = [f"define double @k{n}{signature} {{\n{b}\n}}" for n, b in enumerate(missing)]
            code = Loaded(assemble("\n".join([*declarations.values(), *texts]), effort=1))
            _RECENT.update({body: (code, code.address(f"k{n}")) for n, body in enumerate(missing)})
        found = [_RECENT[body] for body in bodies]
        for oldest in list(_RECENT)[:-_MOST_RECENT]:
            del _RECENT[oldest]
        return found


def outputs_of(step: Loop | Plate | Term) -> list[Output]:
    if isinstance(step, Loop):
        return step.outputs
    return [Output(step.expr, load(step.target) if isinstance(step, Plate) else None)]


def cost_of(program: np.ndarray) -> int:
    return int(program[:, 4].sum())
