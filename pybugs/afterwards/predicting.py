"""The model on new data: which nodes keep their draws, and which are drawn given those."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from pybugs.afterwards.deriving import Simulation, evaluated, fetching, with_statements
from pybugs.afterwards.dimensions import below, dependence, overlap
from pybugs.afterwards.new_data import MOST_LISTED, NewData, listed
from pybugs.afterwards.prediction import Prediction
from pybugs.afterwards.recall import Recall, moving_cells
from pybugs.afterwards.rewriting import Rewriter, unrepeatable
from pybugs.algebra.memory import KNOWN, UNDEFINED
from pybugs.algebra.ragged import join
from pybugs.draws import Draws
from pybugs.engine.monitors import Monitor, listed_names, top_level
from pybugs.engine.settings import seed_from, whole
from pybugs.errors import BugsError, Source, suggestion
from pybugs.graph import Family, Graph, graph_of
from pybugs.syntax import Statement, names_in, parse

type Names = str | Iterable[str] | None

_STREAM = 3  # apart from the random numbers of chains, replicates and unmonitored nodes
_VAGUE = 5  # a prior so many times wider than the fitted values only stands for ignorance
_REFIT = "add the rows to the data with missing responses, and fit again"

log = logging.getLogger("pybugs")


def predict(
    fit: Draws, data: Any, nodes: Names, keep: Names, draw: Names, draws: int | None,
    seed: int | None,
) -> Prediction:  # fmt: skip
    wanted = None if nodes is None else listed_names(nodes)
    total = fit.chains * fit.length
    most = total if draws is None else max(whole("draws", draws, 1), fit.chains)
    chosen = np.arange(total).reshape(fit.chains, -1)[:, :: -(-total // most)]
    job = _Job(fit, NewData(fit.model, data), *({*listed_names(n or ())} for n in (keep, draw)))
    job.build(wanted and [text.partition("[")[0].strip() for text in wanted])
    kept, drawn = job.kept_and_drawn()
    simulation = Simulation(
        job.graph, kept, [*job.graph.variables],
        lambda name, places: job.fetch(name, places)[:, chosen.ravel()],
        chosen.shape, [seed_from(fit.seed if seed is None else seed), _STREAM],
        advice=f"; keep its draws with keep, or {_REFIT}",
    )  # fmt: skip
    job.check_priors(simulation, drawn)
    for warning in job.warnings:
        log.warning("warning: %s", warning)
    return Prediction(
        simulation, replace(fit.record, recipe=job.data.recipe), wanted or job.usual(drawn),
        named=wanted is not None, kept=job.masks(kept), drawn=job.masks(drawn), notes=job.notes,
        warnings=job.warnings, refused=job.refused,
    )  # fmt: skip


def _placeholder(monitor: Monitor) -> tuple[Statement, ...]:
    """A random variable of the monitor's shape, which can then be given its draws."""
    counters = [f"i{axis}" for axis in range(monitor.known.ndim)]
    loops = "".join(f"for ({i} in 1:{n}) {{" for i, n in zip(counters, monitor.known.shape))
    node = f"{monitor.name}[{','.join(counters)}]".removesuffix("[]")
    return parse(Source("fit", f"{loops} {node} ~ dflat() {'}' * len(counters)}")).model


class _Job:
    graph: Graph  # of the new data
    reads: nx.DiGraph  # between its variables

    def __init__(self, fit: Draws, data: NewData, keep: set[str], draw: set[str]) -> None:
        self.fit, self.data, self.keep, self.draw = fit, data, keep, draw
        self.dimensions, self.old, self.recall = data.dimensions, fit.model.graph, Recall(fit)
        self.random = {s.target.name for s in data.text.model if s.random} & {*self.old.variables}
        self.sampled = {family.statement.target.name for family in fit.model.posterior.sampled}
        self.fitted: list[Monitor] = []  # values that sum up the fitted rows
        self.warnings: list[str] = []
        self.notes = [
            f"New levels of {name}: {listed(map(repr, levels))}."
            for name, levels in data.new_levels().items()
        ]
        self.refused = {  # why a variable has no prediction
            name: BugsError(f"{name} only carries a likelihood, and cannot be drawn")
            for name in data.tricks
        }
        for name in sorted((keep | draw) - self.random):
            reason = f"keep and draw take whole variables that ~ defines, and {name} is none"
            raise BugsError(reason + suggestion(name, self.random))
        if both := keep & draw:
            raise BugsError(f"{min(both)} cannot be both kept and drawn")

    def _note(self, heading: str, names: Iterable[str]) -> None:
        if names := list(dict.fromkeys(names)):
            self.notes.append(f"{heading}: {listed(names)}.")

    # The graph

    def build(self, wanted: list[str] | None) -> None:
        """Statements that lack data are left out, unless an outcome or a wanted node needs them."""
        data, rewriter = self.data, Rewriter(self.dimensions)
        block, body = ([*map(rewriter.statement, own)] for own in (data.text.data, data.text.model))
        data.blank_outcomes(dependence((*block, *body)), self.keep, self.draw)
        block = [one for one in block if one.target.name not in data.outcomes]
        body = [one for one in body if one.random or one.target.name not in data.outcomes]
        body += self._fitted_values(rewriter)
        self.reads = dependence((*block, *body))
        self._refuse(rewriter.refused)
        outcomes = (data.outcomes | rewriter.uncensored) - data.incidental
        for name in sorted(outcomes) if wanted is None else wanted:
            if name in self.refused:
                raise self.refused[name]
        declared = (use for use in data.text.declared if use.name not in self.refused)
        text = replace(
            data.text,
            declared=tuple(map(rewriter.resized, declared)),
            data=tuple(one for one in block if one.target.name not in self.refused),
            model=tuple(one for one in body if one.target.name not in self.refused),
        )
        parts = (part for one in (*text.data, *text.model) for part in one.parts)
        used = {use.name for use in names_in(*parts, *text.declared)}
        for one in rewriter.fitted:  # new data that would change nothing at all
            if {use.name for use in names_in(one.right)} & data.changed() - used:
                raise unrepeatable(one.right)
        arrays = {name: array for name, array in data.arrays.items() if name in used}
        try:
            self.graph = graph_of(text, arrays, seed=data.recipe.data_seed)[0]
        except BugsError as error:
            reason = f"with the new data, and the outcomes left blank, {error.reason}"
            raise BugsError(reason, error.place, error.note) from None
        self._check_rows()
        lost = data.tricks | (self.refused.keys() & self.random - data.incidental)
        self._note("Not predicted", sorted(lost))
        self._note("As in the fit", rewriter.kept_values(self.graph))
        self._note("Drawn without censoring", sorted(rewriter.uncensored - self.refused.keys()))

    def _fitted_values(self, rewriter: Rewriter) -> list[Statement]:
        """Constants become data, and other values nodes that keep their draws."""
        statements = rewriter.fitted
        if statements:
            graph = with_statements(self.fit.model, statements)
            self.fitted = evaluated(self.fit, graph, statements, self._from_fit, [self.fit.seed])
        for monitor in self.fitted:
            rewriter.check_shape(monitor.name, monitor.known)
            if not len(monitor.moving):
                self.data.arrays[monitor.name] = monitor.known
        return [one for m in self.fitted if len(m.moving) for one in _placeholder(m)]

    def _refuse(self, refused: dict[str, BugsError]) -> None:
        lacking, reused = self.data.not_renewed(self.reads)
        for name in lacking:
            each = "row" if self.dimensions.has_rows(name) else "position, old and new"
            self.refused[name] = BugsError(
                f"the new data need {name}, with a value for each {each};"
                " or ask for nodes that do not depend on it"
            )
        for name, error in (self.refused | refused).items():
            self.refused = dict.fromkeys(below(self.reads, [name]), error) | self.refused
        if reused:
            self.warnings.append(f"the new data lack {listed(reused)}; the fitted values are used")

    def _check_rows(self) -> None:
        for name in sorted(self.data.outcomes & self.graph.variables.keys()):
            variable = self.graph.variables[name]
            defined = (self.graph.memory.kind[variable.cells] != UNDEFINED).reshape(variable.shape)
            seen = ~np.isnan(self.data.observed[name])
            for axis, one in enumerate(self.dimensions.along(name)):
                reached = np.nonzero(defined)[axis].max(initial=-1) + 1
                unread = one.before - 1 - np.nonzero(seen)[axis].max()
                if one.altered and reached < one.size - unread:
                    raise BugsError(
                        f"the loops reach {reached:,} of the {one.size:,} new rows of {name};"
                        " give the sizes that they run to"
                    )

    # Its draws

    def _from_fit(self, name: str, places: np.ndarray) -> np.ndarray:
        return fetching(self.fit, self.recall.rows, self.fitted)(name, places)

    def fetch(self, name: str, places: np.ndarray) -> np.ndarray:
        """The fit's draws at the same indices, although the variable's shape may have changed."""
        if name in self.old.variables and (shape := self.graph.variables[name].shape):
            indices = np.unravel_index(places, shape)
            places = np.asarray(np.ravel_multi_index(indices, self.old.variables[name].shape))
        return self._from_fit(name, places)

    def _drawn_whole(self, changed: set[str]) -> set[str]:
        """Outcomes and the nodes of new rows; and below any change, nodes that data never met."""
        dimensions = self.dimensions
        names = {name for name in self.random if dimensions.has_rows(name)} | self.data.outcomes
        grown = {name for name in self.random if dimensions.is_altered(name)}
        causes = (names - self.keep) | changed | grown
        stale = below(self.reads, (c for n in causes & {*self.reads} for c in self.reads[n]))
        return (names | (stale - self.sampled) | below(self.reads, self.draw)) - self.keep

    def kept_and_drawn(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells of random nodes, apart from those that are data."""
        graph, old, changed = self.graph, self.old, self.data.changed()
        random = graph.memory.mask(join([graph.shown(family.cells) for family in graph.families]))
        random &= graph.memory.kind != KNOWN
        kept = [graph.variables[m.name].cells for m in self.fitted if m.name in graph.variables]
        for name in sorted(self.random & graph.variables.keys() - self._drawn_whole(changed)):
            now, before = graph.variables[name], old.variables[name]
            shared = overlap(now.shape, before.shape)
            ours, theirs = (np.ravel(v.cells.reshape(v.shape)[shared]) for v in (now, before))
            kept.append(ours[old.memory.kind[theirs] != UNDEFINED])
            if name in self.sampled - self.keep - self.data.observed.keys():
                self._check_unchanged(name, changed)
        held = graph.memory.mask(join(kept)) & random
        drawn = np.flatnonzero(random & ~held)
        self._check_evidence(drawn)
        if any(one.is_series and one.replaced for one in self.dimensions.all):
            self.notes.append("The rows are a new series. To forecast, give the fitted rows first.")
        return np.flatnonzero(held), drawn

    def _check_unchanged(self, name: str, changed: set[str]) -> None:
        computed = self.reads.subgraph(set(self.reads) - self.random | {name})
        if causes := nx.ancestors(computed, name) & changed:
            raise BugsError(
                f"{name} was fitted given other values of {min(causes)}; say with keep or draw"
                " whether it keeps its draws"
            )

    def _check_evidence(self, drawn: np.ndarray) -> None:
        """Drawing goes from parents to children, so it cannot heed data below a drawn node."""
        graph, data, has_rows = self.graph, self.data, self.dimensions.has_rows
        for step in graph.space.affected_by(drawn, [*graph.space.steps, *graph.families]):
            if isinstance(step, Family) and step.observed.any():
                raise step.refuse(
                    f"a prediction cannot learn from {step.statement.target.name} about the new"
                    f" nodes above it; leave it out, or {_REFIT}",
                    int(np.argmax(step.observed)),
                )
        rows = set(filter(has_rows, data.outcomes - data.incidental))
        given = {name for name in rows & data.given.keys() if not np.isnan(data.given[name]).all()}
        for name in sorted(self.masks(drawn).keys() - data.observed.keys()):
            children = below(self.reads, [name])
            if given & children and (rows - given) & children:
                raise BugsError(
                    f"a prediction cannot learn {name} from {min(given & children)}; leave that"
                    f" out, or {_REFIT}"
                )
            for trick in sorted(children & data.tricks):
                inputs = nx.ancestors(self.reads, trick) & self.fit.model.recipe.data.keys()
                if not any(map(has_rows, inputs)):
                    raise BugsError(f"{name} cannot be drawn, as {trick} sets its prior; {_REFIT}")
        self._note("Drawn without regard to the values given", sorted(given))

    def check_priors(self, simulation: Simulation, drawn: np.ndarray) -> None:
        """A new level of a fixed effect, perhaps a misspelt one, has only its prior to go by."""
        names = self.masks(drawn).keys() & self.sampled & {*top_level(self.old)}
        for name in sorted(names - self.draw - self.data.observed.keys()):
            if name in self.fit.names or not self.dimensions.has_rows(name):
                cells = np.intersect1d(drawn, self.graph.variables[name].cells)[: MOST_LISTED + 1]
                places = moving_cells(self.old, name)[:100] - self.old.variables[name].start
                with np.errstate(all="ignore"):
                    spread = np.std(self._from_fit(name, places))
                    vague = not np.std(simulation.rows(cells)) <= _VAGUE * spread
                if vague and spread > 0:
                    nodes = listed(
                        self.data.recipe.labels.named(self.graph.label(c)) for c in cells
                    )
                    self.warnings.append(f"there is only a vague prior to go by for {nodes}")

    def masks(self, cells: np.ndarray) -> dict[str, np.ndarray]:
        marked = self.graph.memory.mask(cells)
        return {
            name: marked[variable.cells].reshape(variable.shape)
            for name, variable in self.graph.variables.items()
            if name in self.random and marked[variable.cells].any()
        }

    def usual(self, drawn: np.ndarray) -> list[str]:
        """The outcomes, and then all else that the new data bear on."""
        anew = self.masks(drawn).keys()
        names = below(self.reads, [*anew, *self.data.given]) - (self.random - anew)
        names = names & self.graph.variables.keys() - self.data.incidental
        moving = (name for name in names if len(moving_cells(self.graph, name)))
        return sorted(moving, key=lambda name: (name not in self.data.outcomes, name.lower()))
