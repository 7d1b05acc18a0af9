"""The priors that a model's author chose: which they are, their density, and draws from them."""

from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.observations import Observations, owners_of
from pybugs.criteria.replicates import prior_predictive
from pybugs.criteria.sample import Sample
from pybugs.draws import Draws
from pybugs.engine.monitors import listed_names
from pybugs.errors import BugsError, suggestion
from pybugs.graph import Family, Graph
from pybugs.syntax import Apply, Name, Node, names_in

_PRIOR_DRAWS, _PRIOR_VALUES = (200, 20_000), 10_000_000  # the fewest and most; over all cells


def top_level(observations: Observations, names: str | Sequence[str] | None) -> list[Family]:
    """The priors of the variables named, or else those whose parameters are constants.

    Missing values of observed variables, and random effects in standard form, have no such prior.
    """
    if names is not None:
        wanted, known = listed_names(names), {_name(family) for family in observations.priors}
        for name in wanted:
            if name not in known:
                reason = f"{name} is not a variable with a prior that the data bear on"
                raise BugsError(reason + suggestion(name, known))
        return [family for family in observations.priors if _name(family) in wanted]
    graph = observations.graph
    observed = {_name(family) for family in [*observations.exact, *observations.censored]}
    return [
        part
        for family in observations.priors
        if _name(family) not in observed
        for part in family.where(_has_fixed_parameters(family))
        if not _is_standardised_effect(part, graph)
    ]


def _name(family: Family) -> str:
    return family.statement.target.name


def _has_fixed_parameters(family: Family) -> np.ndarray:
    fixed = np.ones(family.count, bool)
    for parameter in family.parameters:
        known = family.space.memory.known_rows(parameter.expr, parameter.count)
        fixed[parameter.row[~known]] = False
    return fixed


def _is_standardised_effect(family: Family, graph: Graph) -> bool:
    """As z is in `z[i] ~ dnorm(0, 1)` with `u[i] <- sigma * z[i]`, where sigma has the prior."""
    location = family.trait(family.distribution.location)
    if family.count < 2 or not location or not location[0].equals(0):
        return False

    def is_scale(use: Name) -> bool:
        variable = graph.variables.get(use.name)
        if variable is None or variable.size >= family.count:
            return False
        return (graph.memory.kind[variable.cells] != KNOWN).any().item()

    def is_effect(node: Node) -> bool:
        return isinstance(node, Name) and node.name == _name(family)

    return any(
        any(map(is_effect, factors)) and any(map(is_scale, names_in(*factors)))
        for one in graph.placed
        for factors in _products(one.statement.right)
    )


def _products(node: Node) -> Iterator[list[Node]]:
    """The factors and divisors of each product in a formula."""
    waiting = [node]
    while waiting:
        parts, factors = [waiting.pop()], []
        while parts:
            if isinstance(part := parts.pop(), Apply) and part.name in ("*", "/"):
                parts += part.args
            else:
                factors.append(part)
                waiting += part.args if isinstance(part, Apply) else ()
        yield factors


def log_prior(
    observations: Observations, priors: Sequence[Family], sample: Sample
) -> dict[str, np.ndarray]:
    """By variable, chain × draw × its dimensions: each node's in its first cell, or else 0."""
    graph, owners = observations.graph, np.sort(owners_of(priors))
    terms = [term for family in priors for term in family.terms()]
    values = Evaluator(observations.space, sample.cells, terms).by_owner(owners)(sample.draws)
    cells, found = graph.shown(owners), {}
    for variable in (graph.variables[name] for name in dict.fromkeys(map(_name, priors))):
        own, whole = np.isin(cells, variable.cells), np.zeros((variable.size, len(sample)))
        whole[cells[own] - variable.start] = values[own]
        found[variable.name] = sample.by_chain(whole).reshape(sample.chains, -1, *variable.shape)
    return found


def without_proper_prior(graph: Graph) -> set[str]:
    """The variables that have an improper prior, or depend on one that has."""
    improper = (f for f in graph.families if not (f.distribution.proper or f.observed.any()))
    names = set(map(_name, improper))
    return names.union(*(nx.descendants(graph.digraph, name) for name in names))


def prior_nodes(fit: Draws, labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Draws from the prior by label, for those that are the model's and have a proper prior."""
    graph, improper = fit.model.graph, without_proper_prior(fit.model.graph)
    places = {x: graph.select(x) for x in labels if x.partition("[")[0] in graph.variables}
    names = sorted({variable.name for variable, _ in places.values()} - improper)
    needed = set(names).union(*(nx.ancestors(graph.digraph, name) for name in names))
    size = sum(graph.variables[name].size for name in needed)
    draws = int(np.clip(_PRIOR_VALUES // (size + 1), *_PRIOR_DRAWS))
    drawn = prior_predictive(fit.model, names, draws, fit.seed).draws if names else {}
    return {
        label: drawn[variable.name].reshape(draws, -1)[:, cell.item() - variable.start]
        for label, (variable, cell) in places.items()
        if variable.name in drawn
    }
