"""Monitors: which cells of which variables a run reports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pybugs.algebra.memory import KNOWN, UNDEFINED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import cells_written
from pybugs.engine.stores import RunningSums, Trace, allocate
from pybugs.errors import BugsError
from pybugs.graph import Graph
from pybugs.posterior.posterior import Posterior
from pybugs.syntax import split_list

# The roles of cells. Saved fits hold these numbers.
CONTINUOUS = 0  # a continuous unknown that is sampled, and so must move
RANDOM = 1  # any other unknown
DERIVED = 2
FIXED = 3  # by the data


@dataclass(eq=False)
class Monitor:
    name: str
    known: np.ndarray  # has the variable's shape: its fixed values, and NaN elsewhere
    listed: np.ndarray  # the cells to report, as positions in the flattened variable
    roles: np.ndarray  # of those
    store: Trace | RunningSums  # of those that are not fixed

    @cached_property
    def moving(self) -> np.ndarray:
        return self.listed[self.roles != FIXED]

    def labels(self, positions: np.ndarray) -> list[str]:
        if not self.known.ndim:
            return [self.name] * len(positions)
        axes = [map(str, (i + 1).tolist()) for i in np.unravel_index(positions, self.known.shape)]
        return [f"{self.name}[{','.join(indices)}]" for indices in zip(*axes)]

    def at(self, places: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Chain × draw × the shape of `places`, from the draws of the moving cells."""
        flat, shape = places.ravel(), (*draws.shape[:2], *places.shape)
        if np.array_equal(flat, self.moving):
            return draws.reshape(shape)
        moves = np.isin(flat, self.moving)
        if not moves.any():
            return np.broadcast_to(self.known.ravel()[places], shape)
        full = allocate(*draws.shape[:2], len(flat))
        full[:] = self.known.ravel()[flat]
        full[:, :, moves] = draws[:, :, np.searchsorted(self.moving, flat[moves])]
        return full.reshape(shape)

    def spread(self, draws: np.ndarray) -> np.ndarray:
        """The same for the whole variable."""
        return self.at(np.arange(self.known.size).reshape(self.known.shape), draws)

    def part(self, places: np.ndarray, draws: np.ndarray) -> Monitor:
        """A monitor of some cells, which have draws here or are fixed."""
        places = np.unique(places)
        moves = np.isin(places, self.moving)
        roles = np.where(moves, DERIVED, FIXED).astype(np.int8)
        trace = Trace(self.at(places[moves], draws), draws.shape[1])
        return Monitor(self.name, self.known, places, roles, trace)

    def has(self, places: np.ndarray) -> np.ndarray:
        return np.isin(places, self.listed) | ~np.isnan(self.known.ravel()[places])


def listed_names(names: str | Iterable[str]) -> list[str]:
    """Variables and slices, from a list of them, or a text with commas between, or both."""
    texts = [names] if isinstance(names, str) else names
    return [part for text in texts for part in split_list(str(text))]


def monitors_for(posterior: Posterior, wanted: Sequence[str] | None, chains: int) -> list[Monitor]:
    """Those for the variables and slices named, or else for every unobserved node."""
    graph, memory = posterior.graph, posterior.graph.memory
    if wanted is None:
        chosen = memory.mask(join([one.cells for one in graph.placed]))
        random = join([one.cells for one in graph.placed if one.statement.random])
        chosen[random[memory.kind[random] == KNOWN]] = False
        names = [one.statement.target.name for one in graph.placed]
    else:
        chosen, names = memory.mask(join([])), []
        for text in wanted:
            variable, cells = graph.select(text)
            if (memory.kind[cells] == UNDEFINED).all():
                raise BugsError(f"{text} cannot be monitored, since nothing defines it")
            chosen[cells] = True
            names.append(variable.name)
    roles = np.full(memory.size, DERIVED, np.int8)
    roles[memory.kind == KNOWN], roles[memory.kind == UNKNOWN] = FIXED, RANDOM
    roles[graph.shown(continuous_cells(posterior))] = CONTINUOUS
    roles[join(graph.may_rest)] = RANDOM
    values, (constants, their_values) = memory.value.copy(), posterior.constants
    roles[constants], values[constants] = FIXED, their_values
    monitors = []
    for name in dict.fromkeys(names):
        variable = graph.variables[name]
        own = slice(variable.start, variable.start + variable.size)
        listed = np.flatnonzero(chosen[own] & (memory.kind[own] != UNDEFINED))
        if len(listed):
            known = np.where(roles[own] == FIXED, values[own], np.nan).reshape(variable.shape)
            trace = Trace.empty(chains, int(np.count_nonzero(roles[own][listed] != FIXED)))
            monitors.append(Monitor(name, known, listed, roles[own][listed], trace))
    if wanted is None:  # unknowns first, then what is computed from them, then constants
        monitors.sort(key=lambda monitor: (max(monitor.roles.min(), RANDOM), monitor.name.lower()))
    return monitors


def forward_cells(posterior: Posterior, monitors: Sequence[Monitor]) -> np.ndarray:
    """The nodes with no data below them that a run draws, because its monitors need them."""
    graph, space = posterior.graph, posterior.space
    watched = join([graph.variables[monitor.name].start + monitor.moving for monitor in monitors])
    links = space.links([*space.steps, *posterior.forward])
    above = links.cells[links.reached(links.vertices(watched), backward=True)[links.rows :]]
    return graph.shown(np.intersect1d(above, cells_written(posterior.forward)))


def forward_monitors(
    posterior: Posterior, monitors: Sequence[Monitor], chains: int
) -> list[Monitor]:
    """Monitors of those nodes. Adding them to a run changes none of its draws."""
    cells, found = forward_cells(posterior, monitors), []
    for name, variable in posterior.graph.variables.items():
        if len(own := np.intersect1d(cells, variable.cells) - variable.start):
            known, roles = np.full(variable.shape, np.nan), np.full(len(own), RANDOM, np.int8)
            found.append(Monitor(name, known, own, roles, Trace.empty(chains, len(own))))
    return found


def top_level(graph: Graph) -> list[str]:
    """The variables whose priors read no unknown."""
    lower = {
        family.statement.target.name
        for family in graph.families
        if not all(parameter.expr.pure for parameter in family.parameters)
    }
    return sorted({family.statement.target.name for family in graph.families} - lower)


def continuous_cells(posterior: Posterior) -> np.ndarray:
    memory, cells = posterior.memory, posterior.cells
    return cells[~memory.integer[cells] & (memory.low[cells] < memory.high[cells])]
