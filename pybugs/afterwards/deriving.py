"""More statements, evaluated at each draw of a fit."""

import re
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from pybugs.afterwards.recall import check_values, given, inputs_of, monitor_of, moving_cells
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.workspace import Workspace
from pybugs.criteria.evaluation import Evaluator
from pybugs.data.axes import Axes
from pybugs.data.labels import Labels
from pybugs.data.levels import followed
from pybugs.draws import Draws
from pybugs.engine.built import BuiltModel
from pybugs.engine.monitors import Monitor
from pybugs.errors import BugsError, Source
from pybugs.graph import Graph, graph_of
from pybugs.syntax import Statement, Text, parse

type Fetch = Callable[[str, np.ndarray], np.ndarray]  # a variable and places in it → place × draw

_INDEXED = re.compile(r"""[A-Za-z][\w.]*\[(?:"(?:[^"\\]|\\.)*"|[^][])*\]""")


def text_as_read(model: BuiltModel) -> Text:
    """The program, in the reading of doubtful ranges that the model took."""
    text, targets = model.text, {one.statement.target for one in model.graph.placed}
    if text.as_jags and any(statement.target in targets for statement in text.as_jags.model):
        text = text.as_jags
    return replace(text, doubts=(), as_jags=None, dialect=None)


def with_statements(
    model: BuiltModel, more: Sequence[Statement], like: Text | None = None
) -> Graph:
    """The model's graph with more statements, of which those from `like` may have doubts."""
    base = text_as_read(model)
    text = replace(base, data=(), model=(*base.model, *more))
    if like and like.as_jags:
        other = replace(text, model=(*text.model[: -len(like.model)], *like.as_jags.model))
        text = replace(text, doubts=like.doubts, as_jags=other, dialect=model.text.dialect)
    return graph_of(text, model.data, deviance=model.recipe.deviance)[0]


class Simulation:
    """A graph in which the cells `kept` take the fit's draws, and other random nodes are drawn."""

    def __init__(
        self, graph: Graph, kept: np.ndarray, names: Sequence[str], fetch: Fetch,
        size: tuple[int, int], seed: Sequence[int], advice: str = "",
    ) -> None:  # fmt: skip
        self.graph, self.size, self._seed = graph, size, seed
        space = Workspace(graph.memory.copy(), list(graph.space.steps), graph.space.simplexes)
        held = graph.memory.mask(kept)
        for family in graph.families:
            shown = graph.shown(family.cells)
            open_cells = ~held[shown] & (graph.memory.kind[family.cells] != KNOWN)
            counts = np.bincount(family.layout.row, open_cells, family.count)
            name, law = family.statement.target.name, family.distribution.name
            if (partly := (counts > 0) & (counts < family.layout.sizes)).any():
                reason = f"part of {name} is settled, and {law} cannot draw the rest given it"
                raise family.refuse(reason + advice, int(np.argmax(partly)))
            for nodes in family.where(counts > 0):
                if family.mutual or not nodes.can_draw:
                    raise nodes.refuse(f"{name} cannot be drawn from {law} here{advice}", 0)
                drawn = nodes.on(space).draw()
                space.steps.append(drawn)
        space = given(space, kept)
        cells = join([moving_cells(graph, name) for name in names])
        inputs = inputs_of(space, cells)
        check_values(len(inputs), size[0] * size[1])
        self._draws = np.empty((size[0] * size[1], len(inputs)))
        for name, variable in graph.variables.items():
            own = slice(*np.searchsorted(inputs, [variable.start, variable.start + variable.size]))
            if len(inputs[own]):
                self._draws[:, own] = fetch(name, inputs[own] - variable.start).T
        self._run = Evaluator(space, inputs, cells=cells).jointly(cells)

    def rows(self, cells: np.ndarray) -> np.ndarray:
        """Cell × draw. Every call sees the same random numbers."""
        check_values(len(cells), len(self._draws))
        return self._run(cells, self._draws, self._seed)

    def monitors(self, chosen: Mapping[str, np.ndarray]) -> list[Monitor]:
        """For sorted cells of each variable."""
        moving = [np.intersect1d(own, moving_cells(self.graph, n)) for n, own in chosen.items()]
        parts = np.split(self.rows(join(moving)), np.cumsum([len(own) for own in moving]))
        return [
            monitor_of(self.graph, *own, rows, self.size)
            for own, rows in zip(chosen.items(), parts)
        ]


def fetching(
    fit: Draws, rows: Callable[[np.ndarray], np.ndarray], more: Sequence[Monitor]
) -> Fetch:
    """From monitors, or else from the `rows` of the fitted model's cells."""
    monitors = {monitor.name: monitor for monitor in more}

    def fetch(name: str, places: np.ndarray) -> np.ndarray:
        if name not in monitors:
            return rows(fit.model.graph.variables[name].start + places)
        return (
            monitors[name].at(places, fit.moving_draws(monitors[name])).reshape(-1, len(places)).T
        )

    return fetch


def evaluated(
    fit: Draws, graph: Graph, statements: Sequence[Statement], fetch: Fetch, seed: Sequence[int]
) -> list[Monitor]:
    """The variables that these statements of the graph define."""
    names = list(dict.fromkeys(statement.target.name for statement in statements))
    names = [name for name in names if name in graph.variables]
    computed = {*names, *({"deviance"} - fit.model.graph.variables.keys())}
    kept = join([moving_cells(graph, name) for name in graph.variables if name not in computed])
    for family in graph.families:
        if family.statement.target.name in names and family.observed.any():
            raise family.refuse("an observation would change the posterior; fit it in the model", 0)
    simulation = Simulation(graph, kept, names, fetch, (fit.chains, fit.length), seed)
    return simulation.monitors({name: graph.variables[name].cells for name in names})


class Derivations:
    """Texts of statements in turn. A later one replaces what earlier ones said of its variables."""

    def __init__(self, model: BuiltModel, texts: Sequence[str]) -> None:
        self.model, self.labels = model, model.recipe.labels
        self.texts: list[Text] = []
        self.statements: list[Statement] = []
        for text in texts:
            self._add(text)

    def _add(self, code: str) -> None:
        model = self.model
        known = {*model.graph.variables, *self.names(self.statements)}
        known |= set(re.findall(r"([\w.]+)\s*(?:<-|~|\sin\b)", code))
        text = parse(Source("derive", _numbered(code, self.labels, known)))
        if text.data or text.declared or not text.model:
            raise BugsError("derive takes statements of a model, with no data block and no var")
        for target in (statement.target for statement in text.model):
            if target.name in model.graph.variables or target.name in model.data:
                reason = f"{target.name} is already in the model or its data; choose another name"
                raise BugsError(reason, target.place)
        own = self.names(text.model)
        self.statements = [s for s in self.statements if s.target.name not in own] + [*text.model]
        self.texts.append(text)
        whole = replace(model.text, model=(*model.text.model, *self.statements))
        axes = followed(Axes(whole, model.data), model.recipe.labels).axes
        derived = {name: axes[name] for name in self.names(self.statements) & axes.keys()}
        self.labels = replace(model.recipe.labels, axes=model.recipe.labels.axes | derived)

    @staticmethod
    def names(statements: Sequence[Statement]) -> set[str]:
        return {statement.target.name for statement in statements}

    def graph(self) -> Graph:
        return with_statements(self.model, self.statements, self.texts[-1])

    def monitors(
        self, fit: Draws, rows: Callable[[np.ndarray], np.ndarray], ready: Mapping[str, Monitor]
    ) -> list[Monitor]:
        """All the derived variables. Those `ready` stay, unless they follow from the last text."""
        graph, last = self.graph(), self.names(self.texts[-1].model)
        stale = last.union(*(nx.descendants(graph.digraph, n) for n in last & {*graph.variables}))
        found = [monitor for name, monitor in ready.items() if name not in stale]
        statements = [s for s in self.statements if s.target.name not in ready.keys() - stale]
        seed = [fit.seed, zlib.crc32(" ".join(sorted(self.names(statements))).encode())]
        return found + evaluated(fit, graph, statements, fetching(fit, rows, found), seed)


def _numbered(code: str, labels: Labels, known: Collection[str]) -> str:
    return _INDEXED.sub(lambda found: labels.numbered(found[0], known, in_code=True), code)
