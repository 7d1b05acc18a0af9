"""The draws of any cell of a fitted model, from those that the run recorded."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pybugs.algebra.memory import KNOWN, UNDEFINED
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Definition, Plate, cells_read, cells_written, rows_of
from pybugs.algebra.workspace import Workspace
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.replicates import MOST_VALUES
from pybugs.draws import Draws
from pybugs.engine.monitors import DERIVED, FIXED, Monitor, forward_cells
from pybugs.engine.stores import Trace
from pybugs.errors import BugsError
from pybugs.graph import Graph

_STREAM = 2  # apart from the chains' random numbers and those of replicates


def given(space: Workspace, cells: np.ndarray) -> Workspace:
    """Without the steps that would compute or draw these cells."""
    held = space.memory.mask(cells)
    rows = [
        ~held[s.target] if isinstance(s, Plate) else np.ones(s.count, bool) for s in space.steps
    ]
    return Workspace(space.memory, rows_of(space.steps, rows), space.simplexes)


def inputs_of(space: Workspace, cells: np.ndarray) -> np.ndarray:
    """The cells whose draws must be supplied before these can be evaluated."""
    steps: Sequence[Definition] = space.needed_for(cells)
    read = np.setdiff1d(join([cells, cells_read(steps)]), cells_written(steps))
    return read[~np.isin(space.memory.kind[read], (KNOWN, UNDEFINED))]


def moving_cells(graph: Graph, name: str) -> np.ndarray:
    cells = graph.variables[name].cells
    return cells[~np.isin(graph.memory.kind[cells], (KNOWN, UNDEFINED))]


def monitor_of(
    graph: Graph, name: str, cells: np.ndarray, rows: np.ndarray, size: tuple[int, int]
) -> Monitor:
    """Of some cells of a variable. `rows` has the draws of those that move, chain after chain."""
    variable, memory = graph.variables[name], graph.memory
    known = np.where(memory.kind[variable.cells] == KNOWN, memory.value[variable.cells], np.nan)
    cells = cells[memory.kind[cells] != UNDEFINED]
    roles = np.where(memory.kind[cells] == KNOWN, FIXED, DERIVED).astype(np.int8)
    draws = np.moveaxis(rows.reshape(len(rows), *size), 0, 2)
    return Monitor(
        name, known.reshape(variable.shape), cells - variable.start, roles, Trace(draws, size[1])
    )


def check_values(cells: int, draws: int) -> None:
    if cells * draws > MOST_VALUES:
        raise BugsError(
            f"that would be {cells * draws:,} values, above the limit of {MOST_VALUES:,};"
            " ask for fewer nodes or draws"
        )


class Recall:
    """Computed cells are evaluated, and unknowns that were not recorded are sampled again."""

    def __init__(self, fit: Draws) -> None:
        self._fit, self._graph = fit, fit.model.graph

    @cached_property
    def _space(self) -> Workspace:
        """Nodes that no monitor depends on were never drawn, and so can be drawn now."""
        posterior, graph = self._fit.model.posterior, self._graph
        space = Workspace(posterior.memory.copy(), list(posterior.space.steps))
        draws = [family.on(space).draw() for family in posterior.forward]
        space.steps += draws
        monitors = self._fit.record.monitors
        traced = [m for m in monitors if isinstance(m.store, Trace)]
        held = [graph.variables[monitor.name].start + monitor.moving for monitor in traced]
        return given(space, join([*held, forward_cells(posterior, monitors)]))

    def rows(self, cells: np.ndarray) -> np.ndarray:
        """Cell × draw, with chain after chain."""
        space, fit, together = self._space, self._fit, cells
        check_values(len(cells), fit.chains * fit.length)
        if any(step.random for step in space.needed_for(cells)):  # the same draws for every request
            together = join([moving_cells(self._graph, name) for name in self._graph.variables])
        inputs = inputs_of(space, together)
        draws = fit.cell_draws(inputs).reshape(fit.chains * fit.length, len(inputs))
        if np.isin(cells, inputs).all():
            return draws.T[np.searchsorted(inputs, cells)]
        evaluator = Evaluator(space, inputs, cells=together)
        return evaluator.jointly(together)(cells, draws, [fit.seed, _STREAM])

    def monitor(self, name: str) -> Monitor:
        rows = self.rows(moving_cells(self._graph, name))
        cells, size = self._graph.variables[name].cells, (self._fit.chains, self._fit.length)
        return monitor_of(self._graph, name, cells, rows, size)
