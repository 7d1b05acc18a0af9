"""A model with its data: variables, the steps that compute cells, and families of random nodes."""

from dataclasses import dataclass, field
from functools import cached_property

import networkx as nx
import numpy as np

from pybugs.algebra.links import Links
from pybugs.algebra.memory import Memory
from pybugs.algebra.ragged import groups_of
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError, suggestion
from pybugs.graph.family import Family
from pybugs.graph.scope import Scope
from pybugs.graph.variables import Frame, Variable
from pybugs.syntax import Statement, names_in, parse_name


@dataclass(frozen=True)
class Placed:
    """A statement with its rows and the cells on its left."""

    statement: Statement
    frame: Frame
    layout: Tensor
    cells: np.ndarray

    def refuse(self, reason: str, at: int) -> BugsError:
        return BugsError(reason, self.statement.target.place, self.frame.note(self.layout.row[at]))


@dataclass
class Graph:
    scope: Scope
    placed: list[Placed]
    families: list[Family] = field(default_factory=list)
    # For nodes that are a function of hidden cells: (the cells that users name, the hidden ones).
    hidden: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    may_rest: list[np.ndarray] = field(default_factory=list)  # named cells that need not move

    @property
    def space(self) -> Workspace:
        return self.scope.space

    @property
    def memory(self) -> Memory:
        return self.scope.space.memory

    @property
    def variables(self) -> dict[str, Variable]:
        return self.scope.variables

    def links(self) -> Links:
        """Dependence by cell, over the computing steps and then the families."""
        return self.space.links([*self.space.steps, *self.families])

    @cached_property
    def digraph(self) -> nx.DiGraph:
        """The variables, with an edge from each to those whose statements read it."""
        graph = nx.DiGraph()
        graph.add_nodes_from((name, {"statements": []}) for name in self.variables)
        for one in self.placed:
            statement = one.statement
            graph.nodes[statement.target.name]["statements"].append(statement)
            for name in names_in(statement.right, *statement.ends):
                if name.name in graph and (name.slots or name.name not in one.frame.counters):
                    graph.add_edge(name.name, statement.target.name)
        return graph

    def select(self, text: str) -> tuple[Variable, np.ndarray]:
        """The cells that `b`, `b[2:3]` or `Y[1,]` names, in the shape of that slice."""
        name, scope = parse_name(text), self.scope
        if name.name not in self.variables:
            near = suggestion(name.name, self.variables)
            raise BugsError(f"the model has no variable {name.name}{near}")
        try:
            chosen = scope.select(name, Frame(), scope.extents(name), left=True)
            cells = scope.addresses(name, Frame(), chosen)
        except BugsError as error:
            raise BugsError(f"{text}: {error.reason}") from None
        shape = [int(extent[0]) for extent in chosen.blank.shape]
        return self.variables[name.name], cells.reshape(shape)

    def shown(self, cells: np.ndarray) -> np.ndarray:
        """The cells, with hidden ones replaced by those that users know them as."""
        cells = np.array(cells)
        for visible, hidden in self.hidden:
            inside = (cells >= hidden[0]) & (cells <= hidden[-1])
            cells[inside] = visible[cells[inside] - hidden[0]]
        return cells

    def variable_at(self, cell: int) -> Variable | None:
        return next((v for v in self.variables.values() if 0 <= cell - v.start < v.size), None)

    def label(self, cell: int) -> str:
        cell = int(self.shown(np.array(cell)))
        variable = self.variable_at(cell)
        return variable.label(cell) if variable else "an intermediate value"

    def describe(self, cells: np.ndarray) -> str:
        """Cells in brief, by variable: `a, b[2], u (60 cells)`."""
        cells, parts = np.unique(self.shown(cells)), []
        ordered = sorted((v for v in self.variables.values() if v.size), key=lambda v: v.start)
        which = np.searchsorted([variable.start for variable in ordered], cells, side="right") - 1
        for group in groups_of(which):
            variable = ordered[which[group[0]]]
            inside = cells[group][cells[group] - variable.start < variable.size]
            if len(inside) == variable.size:
                parts.append(variable.name)
            elif len(inside) > 2:
                parts.append(f"{variable.name} ({len(inside):,} cells)")
            else:
                parts += map(variable.label, inside)
        return ", ".join(parts)

    def refuse(self, reason: str, cell: int) -> BugsError:
        """An error at the statement that defines a cell; `~` wins over `<-`."""
        cell = int(self.shown(np.array(cell)))
        for one in sorted(self.placed, key=lambda one: not one.statement.random):
            if (found := np.flatnonzero(one.cells == cell)).size:
                return one.refuse(reason, found[0])
        return BugsError(reason)
