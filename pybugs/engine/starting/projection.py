"""The nearest state within a model's walls, by linear and integer programming."""

import numpy as np

from pybugs.algebra.links import components
from pybugs.engine.starting.guesses import Guesses
from pybugs.posterior.walls import ABOVE_ZERO, ZERO, Walls

_MARGINS = (0.02, 1e-4, 1e-6, 0.0)  # from the walls; the first that leaves room is used
_TANGENTS = 8  # rounds for walls that are curved


class Projection:
    def __init__(self, guesses: Guesses) -> None:
        self._guesses, density = guesses, guesses.density
        self._walls = Walls(density, density.terms, density.cells)
        self._equations = Walls(density, density.terms, density.cells, equations_only=True)

    def _broken(self, walls: Walls, state: np.ndarray) -> np.ndarray:
        failing, gaps = np.isinf(self._guesses.terms_in(state)), walls.gaps(state)
        wrong = (gaps < 0) | np.where(gaps == 0, walls.kinds == ABOVE_ZERO, walls.kinds == ZERO)
        return wrong & failing[walls.rows]

    def breaks_shared_equations(self, state: np.ndarray) -> bool:
        """Whether mending an equation with one cell may break another, or needs a real solution."""
        walls = self._equations
        if not len(walls) or not (broken := self._broken(walls, state)).any():
            return False
        row, cell, _ = walls.slopes
        hard = (np.bincount(cell)[cell] > 1) | ~walls.memory.integer[cell]
        return bool(broken[row[hard]].any())

    def apply(self, state: np.ndarray, cells: np.ndarray) -> None:
        """Move these cells as little as will do, and only those that are tied to a broken wall."""
        walls, count = self._walls, len(self._walls)
        for _ in range(_TANGENTS):
            if not (broken := self._broken(walls, state)).any():
                return
            slopes = walls.slopes_at(state)
            slopes = slopes.where(np.isin(slopes.cell, cells))
            usable = np.isfinite(walls.gaps(state) + np.bincount(slopes.row, slopes.value, count))
            slopes = slopes.where(usable[slopes.row])
            labels = components(slopes.row, count + slopes.cell, count + walls.memory.size)[:count]
            slopes = slopes.where(np.isin(labels, labels[broken])[slopes.row])
            if not len(moved := np.unique(slopes.cell)):
                return
            costs = np.ones((2, len(moved)))
            changes = (walls.best_change(state, moved, slopes, costs, one) for one in _MARGINS)
            change = next((change for change in changes if change is not None), None)
            if change is None:
                return
            state[moved] += change
