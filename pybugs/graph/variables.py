"""Named arrays in memory, and the loop counters under which statements are read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np


def number_text(value: float) -> str:
    if math.isnan(value):
        return "NA"
    return f"{value:.15g}" if float(value).is_integer() else f"{value:.6g}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def label(name: str, indices: Iterable[float]) -> str:
    """`b[2,1]`, from indices that count from 1."""
    inside = ",".join(number_text(float(index)) for index in indices)
    return f"{name}[{inside}]" if inside else name


@dataclass(frozen=True)
class Variable:
    """Its cells lie side by side from `start`, last index fastest."""

    name: str
    shape: tuple[int, ...]
    start: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def cells(self) -> np.ndarray:
        return np.arange(self.start, self.start + self.size)

    def label(self, cell: int) -> str:
        indices = np.unravel_index(cell - self.start, self.shape)
        return label(self.name, (int(index) + 1 for index in indices))


@dataclass(frozen=True)
class Frame:
    """The rows of a statement: a value of each enclosing loop's counter for each."""

    count: int = 1
    counters: dict[str, np.ndarray] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> Frame:
        return Frame(len(rows), {name: values[rows] for name, values in self.counters.items()})

    def note(self, row: int) -> str:
        values = ", ".join(f"{name} = {values[row]}" for name, values in self.counters.items())
        return f"with {values}" if values else ""
