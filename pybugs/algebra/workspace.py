"""Memory together with the steps that define its computed cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pybugs.algebra.expr import Expr
from pybugs.algebra.links import Links
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.steps import Definition, Plate, Schedule, Step, cells_read
from pybugs.algebra.traverse import evaluate


@dataclass
class Workspace:
    memory: Memory = field(default_factory=Memory)
    steps: list[Definition] = field(default_factory=list)
    simplexes: set[tuple[int, ...]] = field(default_factory=set)  # cells known to sum to 1

    def fork(self) -> Workspace:
        """The same memory, with a list of steps that can grow apart."""
        return Workspace(self.memory, list(self.steps), self.simplexes)

    def copy(self) -> Workspace:
        """With a memory of its own too."""
        return Workspace(self.memory.copy(), list(self.steps), self.simplexes)

    def store(self, expr: Expr, count: int) -> np.ndarray:
        """New cells, side by side, that hold the rows of an expression."""
        if expr.pure:
            return self.memory.allocate(count, KNOWN, evaluate(expr, self.memory.value))
        cells = self.memory.allocate(count)
        self.memory.set_range(cells, expr.range)
        self.steps.append(Plate(cells, expr))
        return cells

    def links[S: Step](self, steps: Sequence[S]) -> Links[S]:
        return Links(steps, self.memory.kind != KNOWN)

    def needed_for(
        self, cells: np.ndarray, among: Sequence[Definition] | None = None
    ) -> list[Definition]:
        """The rows of steps on which the cells depend."""
        steps = self.steps if among is None else among
        if not len(steps) or not len(cells):
            return []
        links = self.links(steps)
        return links.restricted(links.reached(links.vertices(cells), backward=True))

    def needed_by(
        self, readers: Sequence[Step], among: Sequence[Definition] | None = None
    ) -> list[Definition]:
        return self.needed_for(cells_read(readers), among) if self.steps or among else []

    def affected_by[S: Step](self, cells: np.ndarray, among: Sequence[S]) -> list[S]:
        """The rows of steps that depend on the cells."""
        if not len(among) or not len(cells):
            return []
        links = self.links(among)
        return links.restricted(links.reached(links.vertices(cells)))

    def schedule(self, steps: Sequence[Definition]) -> Schedule:
        return self.links(steps).schedule() if len(steps) else []
