"""Which unknowns the terms of a density tie, and how tightly."""

from functools import cached_property

import numpy as np

from pybugs.algebra.memory import COMPUTED, UNKNOWN
from pybugs.algebra.steps import Term
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.walls import ZERO, Slopes, Walls

_MOST_SOFTLY_TIED = 4  # cells that a term without a wall reads; it cannot hold more of them tightly
_FEW = 12  # cells; for so few, moves along every linear wall cost little


class Ties:
    """The walls and the rows of terms that bear on some sorted `cells`."""

    def __init__(self, blankets: Blankets, cells: np.ndarray) -> None:
        self.blankets, self.cells, self.memory = blankets, cells, blankets.density.space.memory
        self.terms = [step for step in blankets.steps if isinstance(step, Term)]
        self.first_row = blankets.links.rows - sum(term.count for term in self.terms)
        counts = np.flatnonzero(self.memory.integer & (self.memory.kind == UNKNOWN))
        self.walls = Walls(blankets.density, self.terms, np.union1d(cells, counts))

    @cached_property
    def slopes(self) -> Slopes:
        """Of the walls, with respect to our cells."""
        return self.walls.slopes.where(np.isin(self.walls.slopes.cell, self.cells))

    @cached_property
    def curved(self) -> np.ndarray:
        return np.bincount(self.slopes.row, np.isnan(self.slopes.value), len(self.walls)) > 0

    @cached_property
    def tight(self) -> np.ndarray:
        """Marks the walls that may leave a cell no room: equations, and narrow bands."""
        walls, (row, cell, value) = self.walls, self.walls.slopes
        count, value = len(walls), np.nan_to_num(value, nan=1.0)
        marks = np.random.default_rng(0).random(cell.max(initial=0) + 1)
        # Walls that are parallel get keys of one size, with opposite signs if they face each other.
        keys = np.bincount(row, marks[cell] * value, count)
        keys = (keys / np.bincount(row, abs(value), count).clip(1e-300)).round(12)
        facing = np.isin(-keys, keys) & (keys != 0)
        curved = np.flatnonzero(self.curved & (self.memory.kind[walls.owners] != UNKNOWN))
        _, back, uses = np.unique(
            np.c_[walls.rows[curved], keys[curved]], axis=0, return_inverse=True, return_counts=True
        )
        facing[curved[uses[back] > 1]] = True
        remainder = self.memory.kind[walls.owners] == COMPUTED  # what a total leaves for one term
        several = np.bincount(row, minlength=count) > 1
        return (walls.kinds == ZERO) | (several & (facing | remainder))

    @cached_property
    def equations(self) -> Slopes:
        """The linear walls to move along, without the cells that one of them fixes."""
        wanted = self.tight | (len(self.cells) <= _FEW)
        found = self.slopes.where((wanted & ~self.curved)[self.slopes.row])
        alone = np.bincount(found.row)[found.row] == 1
        fixed = found.cell[alone & (self.walls.kinds[found.row] == ZERO)]
        return found.where(~alone & ~np.isin(found.cell, fixed))

    @cached_property
    def reads(self) -> tuple[np.ndarray, np.ndarray]:
        """Places in `cells`, each paired with each row of the terms that depends on it."""
        links = self.blankets.links
        places, rows = links.closures(links.vertices(self.cells), np.arange(len(self.cells) + 1))
        ours = (rows >= self.first_row) & (rows < links.rows)
        return places[ours], rows[ours] - self.first_row

    def rows_with(self, walls: np.ndarray) -> np.ndarray:
        """Marks the rows of terms that have one of the marked walls."""
        marked = np.zeros(self.blankets.links.rows - self.first_row, bool)
        marked[self.walls.rows[walls]] = True
        return marked

    @cached_property
    def knotted(self) -> np.ndarray:
        """Marks the rows with a tight wall that no line follows."""
        return self.rows_with(self.tight & self.curved)

    @cached_property
    def confining(self) -> np.ndarray:
        """Marks the rows in which our cells decide the support of a real unknown."""
        walls, memory = self.walls, self.memory
        cell = walls.slopes.cell
        real = (memory.kind[cell] == UNKNOWN) & ~memory.integer[cell]
        ours = walls.any_of(np.isin(cell, self.cells))
        return self.rows_with(ours & walls.any_of(real & (cell == walls.owners[walls.slopes.row])))

    @cached_property
    def tying(self) -> np.ndarray:
        """Marks the rows that tie our cells to one another, or one of them to a few values."""
        sizes = np.bincount(self.reads[1], minlength=len(self.knotted))
        walled = self.rows_with(np.ones(len(self.walls), bool))
        return self.knotted | ((sizes > 1) & (walled | (sizes <= _MOST_SOFTLY_TIED)))

    @property
    def partners(self) -> np.ndarray:
        """The discrete unknowns in tight walls, whether ours or not."""
        row, cell, _ = self.walls.slopes
        cells = cell[self.tight[row]]
        return np.unique(cells[self.memory.integer[cells] & (self.memory.kind[cells] == UNKNOWN)])
