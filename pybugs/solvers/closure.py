"""A solver joined with the function that it works on.

The function is a program that runs on a private frame, a small state vector of its own. The
solver's input `x` holds the frame's first values, with the number of the problem in x[0]. Each
problem has a record: where its program starts, then where each of its lists of addresses does.
"""

from collections.abc import Sequence

import numpy as np

from pybugs.algebra.ragged import join, starts_of
from pybugs.native import WORK, Cells, Ints, Routine, routine, run, shift
from pybugs.native.machine import Loaded, assemble, once


class Closure(Routine):
    """A routine `(state, records: Rows, x, size, y)`, made to look like an array function."""

    def __init__(
        self, solver: Routine, lists: Sequence[Sequence[np.ndarray]], programs: np.ndarray,
        starts: np.ndarray, linker: object,
    ) -> None:  # fmt: skip
        """`lists` and `starts` (into `programs`) have an item for each problem."""
        super().__init__(solver.function)
        self.solver, self._linker = solver, linker  # the programs point into the linker's code
        records = [_record(own) for own in lists]
        offsets = len(records) + starts_of(np.array([len(record) for record in records]))
        self.records = join([offsets[:-1], *records, programs.ravel()])
        self.records[offsets[:-1]] = offsets[-1] + starts - offsets[:-1]

    @once
    def _loaded(self) -> Loaded:
        return Loaded(
            assemble(f"""
            define double @{self.symbol}_step(ptr %state, ptr %args, ptr %rows, i64 %count) {{
                %solver = inttoptr i64 {self.solver.step_address} to ptr
                %records = inttoptr i64 {self.records.ctypes.data} to ptr
                %result = call double %solver(ptr %state, ptr %args, ptr %records, i64 0)
                ret double %result
            }}""")
        )


def _record(lists: Sequence[np.ndarray]) -> np.ndarray:
    """Each list has its length just before it."""
    places = 2 + len(lists) + starts_of(np.array([len(one) + 1 for one in lists]))[:-1]
    return join([np.zeros(1, np.int64), places, *(np.append(len(one), one) for one in lists)])


@routine
def enter(records: Ints, x: Cells, size: int, frame: Cells) -> Ints:
    """Fill the frame, and return the problem's record."""
    for k in range(size):
        frame[k] = x[k]
    frame[WORK] = 0.0
    return shift(records, records[int(x[0])])


@routine
def listed(record: Ints, which: int) -> Ints:
    return shift(record, record[1 + which])


@routine
def length(record: Ints, which: int) -> int:
    return record[record[1 + which] - 1]


@routine
def compute(frame: Cells, record: Ints) -> None:
    run(frame, shift(record, record[0]))
