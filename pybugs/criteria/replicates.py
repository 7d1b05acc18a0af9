"""Replicates of the observed nodes, from the posterior or the prior."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import cells_written
from pybugs.algebra.workspace import Workspace
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.follow_up import FollowUp, cohorts, follow_ups
from pybugs.criteria.observations import Observations, among, is_trick, owners_of
from pybugs.criteria.sample import Effort, Sample, resample, sample_of
from pybugs.draws import Draws
from pybugs.engine.built import BuiltModel
from pybugs.engine.settings import seed_from
from pybugs.errors import BugsError, suggestion
from pybugs.graph import Family, Graph
from pybugs.graph.variables import label
from pybugs.library.distribution import UNBOUNDED
from pybugs.plan.plan import Plan
from pybugs.posterior.posterior import Posterior
from pybugs.results.table import Table, Tabular, figure

MOST_VALUES = 250_000_000  # in arrays handed to the user: 2 GB

log = logging.getLogger("pybugs")


def can_replicate(family: Family) -> bool:
    return family.can_draw and not (family.distribution.function or is_trick(family))


class Replicates:
    """New values of nodes given their parents. Other cells among `shown` are passed through."""

    def __init__(
        self, space: Workspace, inputs: np.ndarray, families: Sequence[Family], shown: np.ndarray
    ) -> None:
        space = Workspace(space.memory.copy(), list(space.steps), space.simplexes)
        self._source = np.arange(space.memory.size)
        for family in families:
            copies = space.memory.allocate(len(family.cells))
            self._source[family.cells] = copies
            drawn = replace(family.on(space), cells=copies).draw()
            space.steps.append(drawn)
        self._evaluator = Evaluator(space, inputs, cells=self._source[shown])

    def draw(self, cells: np.ndarray, draws: np.ndarray, seed: Any) -> np.ndarray:
        return self._evaluator.values(self._source[cells], draws, seed)


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Tabular, Mapping[str, np.ndarray]):
    """Replicates by variable, each chain × draw × its dimensions.

    They are uncensored. Comparisons with the data first censor them as the data were.
    """

    draws: dict[str, np.ndarray]
    observed: dict[str, np.ndarray]  # NaN where missing or censored
    cohorts: Sequence[FollowUp] = ()

    def __getitem__(self, name: str) -> np.ndarray:
        return self.draws[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.draws)

    def __len__(self) -> int:
        return len(self.draws)

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        if name not in self.observed:
            raise BugsError(f"{name} is not an observed node{suggestion(name, self.observed)}")
        return self.draws[name].reshape(-1, *self.observed[name].shape), self.observed[name]

    def cohort(self, name: str) -> FollowUp | None:
        """The cases that were observed as this variable was, if some are censored."""
        return next((one for one in self.cohorts if name in one.names), None)

    def comparable(self, name: str) -> np.ndarray:
        """Draw × dimensions. A replicate that would be censored gives way to one that would not."""
        replicates = self._pair(name)[0]
        if not (cohort := self.cohort(name)):
            return replicates
        sizes = [self.draws[other][0, 0].size for other in cohort.names]
        seen = np.hsplit(cohort.seen(blind=True), np.cumsum(sizes))[cohort.names.index(name)]
        found = replicates.reshape(seen.shape).copy()
        for column, kept in zip(found.T, seen.T):
            if kept.any():
                column[~kept] = np.resize(column[kept], (~kept).sum())
        return found.reshape(replicates.shape)

    def p_values(self, name: str) -> np.ndarray:
        """For each cell, the share of replicates above what was observed; ties count half."""
        return _share_above(self.comparable(name), self.observed[name])

    def p_value(self, name: str, statistic: Callable[[np.ndarray], float]) -> float:
        """The same for a statistic of the variable, or of its observed cells if some are not."""
        replicates, observed = self._pair(name)
        known, rows = ~np.isnan(observed), list(replicates)
        if cohort := self.cohort(name):
            rows = [row[seen] for row, seen in zip(cohort.replicates, cohort.seen()) if seen.any()]
            observed = cohort.low[cohort.low == cohort.high]
        elif not known.all():
            rows, observed = list(replicates[:, known]), observed[known]
        found = np.array([statistic(row) for row in rows], float)
        return float(_share_above(found, np.asarray(statistic(observed), float)))

    def table(self, most: int = 40) -> Table:
        rows: list[list[str]] = []
        for name, observed in self.observed.items():
            replicates = self.comparable(name)
            for index in map(tuple, np.argwhere(~np.isnan(observed))[: most - len(rows)]):
                own, value = replicates[(slice(None), *index)], observed[index]
                numbers: list[Any] = [
                    value,
                    *np.quantile(own, [0.025, 0.5, 0.975], method="nearest"),
                    _share_above(own, value),
                ]
                rows.append([label(name, (i + 1 for i in index)), *map(figure, numbers)])
        left = sum(int((~np.isnan(one)).sum()) for one in self.observed.values()) - len(rows)
        header = ["node", "observed", "2.5%", "50%", "97.5%", "p-value"]
        return Table(header, rows, [f"and {left:,} more"] if left else [])


def _share_above(replicates: np.ndarray, observed: np.ndarray) -> np.ndarray:
    share = ((replicates > observed).mean(axis=0) + (replicates >= observed).mean(axis=0)) / 2
    return np.where(np.isnan(observed) | np.isnan(replicates).any(axis=0), np.nan, share)


def check_size(graph: Graph, names: Sequence[str], draws: int) -> None:
    values = draws * sum(graph.variables[name].size for name in names)
    if values > MOST_VALUES:
        raise BugsError(
            f"that would be {values:,} values, above the limit of {MOST_VALUES:,}; "
            "ask for fewer with draws= or nodes="
        )


def _names(graph: Graph, given: str | Sequence[str] | None, usual: Sequence[Family]) -> list[str]:
    if given is None:
        return list(dict.fromkeys(family.statement.target.name for family in usual))
    names = given.split(",") if isinstance(given, str) else list(given)
    for name in names:
        if name not in graph.variables:
            raise BugsError(f"the model has no variable {name}{suggestion(name, graph.variables)}")
    return names


def _replicable(observations: Observations) -> list[Family]:
    censored = {family.statement.target.name for family in observations.censored}
    families = (
        replace(family, limits=UNBOUNDED) if family.statement.target.name in censored else family
        for family in [*observations.exact, *observations.censored]
    )
    return list(filter(can_replicate, families))


def _draw(
    graph: Graph, space: Workspace, sample: Sample, families: Sequence[Family], names: list[str]
) -> dict[str, np.ndarray]:
    check_size(graph, names, len(sample))
    variables = [graph.variables[name] for name in names]
    cells = join([variable.cells for variable in variables])
    values = Replicates(space, sample.cells, families, cells).draw(
        cells, sample.draws, [sample.seed, 1]
    )
    parts = np.split(values, np.cumsum([variable.size for variable in variables])[:-1])
    return {
        v.name: sample.by_chain(part).reshape(sample.chains, -1, *v.shape)
        for v, part in zip(variables, parts)
    }


def _beside_data(draws: dict[str, np.ndarray], observations: Observations, seed: int) -> Predictive:
    memory, variables = observations.graph.memory, observations.graph.variables
    seen = memory.mask(join([family.cells for family in observations.exact]))
    values = np.where(seen & (memory.kind == KNOWN), memory.value, np.nan)
    observed = {
        name: values[variables[name].cells].reshape(variables[name].shape)
        for name in draws
        if seen[variables[name].cells].any()
    }
    return Predictive(draws, observed, follow_ups(observations, draws, seed))


def predictive(
    fit: Draws, nodes: str | Sequence[str] | None, draws: int | None, seed: int | None
) -> Predictive:
    observations, sample = Observations(fit.model.posterior), sample_of(fit, seed, draws)
    graph, space, usual = observations.graph, observations.space, _replicable(observations)
    names = _names(graph, nodes, usual)
    names += [
        n for own in cohorts(observations) if {*own} & {*names} for n in own if n not in names
    ]
    forward = [family.on(space) for family in fit.model.posterior.forward]
    others = [family for family in [*observations.priors, *forward] if can_replicate(family)]
    families = [family for family in [*usual, *others] if family.statement.target.name in names]
    if not names or set(names) - {family.statement.target.name for family in families}:
        raise BugsError(
            f"{', '.join(names) or 'the observations'} cannot be replicated: that takes a random "
            "node with a proper distribution, and no ones or zeros trick"
        )
    space.steps += [family.draw() for family in forward]
    return _beside_data(_draw(graph, space, sample, families, names), observations, sample.seed)


def prior_predictive(
    model: BuiltModel, nodes: str | Sequence[str] | None, draws: int, seed: int | None
) -> Predictive:
    given = Observations(model.posterior)
    names = _names(model.graph, nodes, model.graph.families)
    needed = set(names).union(*(nx.ancestors(model.graph.digraph, name) for name in names))
    observations = _without_observed_parents(model, given, needed)
    graph, usual = observations.graph, _replicable(observations)
    evidence = [family for family in graph.families if family.observed.any()]
    priors = among(graph.families, owners_of([*evidence, *observations.censored]), invert=True)
    names = _names(graph, nodes, [*priors, *usual])
    priors = [family for family in priors if family.statement.target.name in needed]
    for family in priors:
        if not family.distribution.proper:
            name = family.statement.target.name
            raise family.refuse(f"{name} has an improper prior, which cannot be simulated", 0)
    effort = Effort(draws, chains=1)
    check_size(graph, names, effort.draws)
    plan = Plan(Posterior(replace(graph, families=priors)))
    sample = resample(plan, np.sort(cells_written(priors)), effort, seed_from(seed))
    # Steps that follow from the evidence, such as the last term of an observed sum, do not apply.
    space = Workspace(observations.space.memory, list(graph.space.steps))
    return _beside_data(_draw(graph, space, sample, usual, names), given, sample.seed)


def _without_observed_parents(
    model: BuiltModel, observations: Observations, needed: set[str]
) -> Observations:
    """Where observations feed others, as in a series, the replicates must feed them instead."""
    graph, families = model.graph, _replicable(observations)
    names = {family.statement.target.name for family in families} & needed
    parents = {
        name
        for name in names & set(model.recipe.data)
        if any(nx.has_path(graph.digraph, c, to) for c in graph.digraph[name] for to in names)
    }
    if not parents:
        return observations
    blank = graph.memory.mask(join([family.cells for family in families]))
    data = {name: model.data[name] for name in parents}
    for name in parents:
        variable = graph.variables[name]
        hidden = blank[variable.cells].reshape(np.shape(data[name]))
        data[name] = np.where(hidden, np.nan, data[name])
    try:
        return Observations(BuiltModel(model.recipe.adding(data)).posterior)
    except BugsError as error:
        # Typically a total, such as a multinomial's size, that the text takes from the data.
        log.warning(
            "warning: what the model computes from %s keeps its observed value, since %s",
            ", ".join(sorted(parents)), error.reason.partition(":")[0],
        )  # fmt: skip
        return observations
