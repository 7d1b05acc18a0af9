"""What every routine stands on: the head of the state vector, and running a program.

A program is a table of entries (function, arguments, rows, row count, cost) that ends with a null
function. Running it calls each entry and adds up what they return, usually a log density.
"""

from dataclasses import dataclass
from typing import Any

from pybugs.native.routine import Cells, Program, State, routine

GENERATOR = 0  # the bits of a pointer to the chain's numpy bit generator
MIRROR = 1  # the bits of the distance from a cell to the cell that holds its gradient
WORK = 2  # operations so far; choices go by this count, since a clock would break seeds
ADAPTING = 3  # 1 while samplers may tune themselves
HEADER = 4
ENTRY_WORDS = 5


@dataclass(frozen=True)
class _Intrinsic:
    name: str

    @property
    def _numba_type_(self) -> Any:
        from pybugs.native import compiler

        return compiler.intrinsic_type(self.name)

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.name} can be called from compiled code only")


shift = _Intrinsic("shift")  # shift(pointer, n) is pointer + n
word_at = _Intrinsic("word_at")  # word_at(state, n) reads the bits of a cell as an integer
invoke = _Intrinsic("invoke")  # invoke(function, state, arguments, rows, row count)


@routine
def run(state: State, program: Program) -> float:
    total, work, at = 0.0, 0, 0
    while program[at] != 0:
        total += invoke(program[at], state, program[at + 1], program[at + 2], program[at + 3])
        work += program[at + 4]
        at += ENTRY_WORDS
    state[WORK] += work
    return total


@routine
def mirror(state: State, cells: Cells) -> Cells:
    return shift(cells, word_at(state, MIRROR))
