"""Which nodes of a model are observations, and the log-likelihood of each."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from pybugs.algebra.expr import Expr
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Term, cells_read, cells_written, rows_of
from pybugs.algebra.traverse import evaluate
from pybugs.algebra.workspace import Workspace
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.units import By, units_of
from pybugs.engine.built import BuiltModel
from pybugs.errors import BugsError, suggestion
from pybugs.graph import Family
from pybugs.library.distribution import UNBOUNDED
from pybugs.posterior.density import Density, pruned
from pybugs.posterior.posterior import Posterior
from pybugs.posterior.support import tightened
from pybugs.rules.censoring import bounds_on, censored_terms, limited

_BLOCK = 2_000_000  # values of the log-likelihood held at once
_SUSPICIOUS = 10


def owners_of(families: Sequence[Family]) -> np.ndarray:
    return join([family.owner for family in families])


def names_of(families: Sequence[Family]) -> str:
    return ", ".join(dict.fromkeys(family.statement.target.name for family in families))


def among(families: Sequence[Family], owners: np.ndarray, invert: bool = False) -> list[Family]:
    return [part for f in families for part in f.where(np.isin(f.owner, owners, invert=invert))]


def is_trick(family: Family) -> bool:
    """Whether the nodes only carry a likelihood that the text works out itself."""
    if family.lenient or not family.distribution.proper:
        return True
    value = family.distribution.trick
    if value is None or (family.space.memory.value[family.cells] != value).any():
        return False
    # Ones and zeros that come with the data could be real, if they are few or share a parameter.
    word = "one" if value else "zero"
    named = re.match(rf"{word}(e?s)?($|[^a-z])", family.statement.target.name.lower())
    return bool(named) or (family.count >= _SUSPICIOUS and family.parameters[0].expr.varies)


class Observations:
    """An observation is an observed node, or a childless unknown that is known to lie in bounds.

    They are in the order of their cells, and identified by their first cells, the `members`. What
    is counted, scored and left out is a *unit*: one observation, or all those that `by` joins. Its
    first member is its owner.
    """

    def __init__(self, posterior: Posterior, names: str | Sequence[str] | None = None) -> None:
        self.posterior, self.graph = posterior, posterior.graph
        self.space = _with_wide_ranges(posterior)
        families = [family.on(self.space) for family in posterior.sampled]
        # The posterior also knows the cells that a weight of 0 fixes, and those are no data.
        given = [family.on(self.graph.space).observed for family in families]
        observed, unknown = rows_of(families, given), rows_of(families, [~own for own in given])
        relations = [family for family in observed if family.distribution.function]
        self.exact = [family for family in observed if not family.distribution.function]
        # For a node censored by dinterval or dround, the node that says so.
        self.witness = np.full(self.space.memory.size, -1)
        self.censored = self._censored(unknown, relations, families)
        self.priors = among(unknown, owners_of(self.censored), invert=True)
        self.constraints = [
            part
            for family in among(relations, self.witness, invert=True)
            for part in family.where(~self.space.memory.known_rows(_relation(family), family.count))
        ]
        self._evidence = [*self.exact, *self.constraints], self.censored
        if names is not None:
            self._keep(names.split(",") if isinstance(names, str) else names)
        self.owners = self.members = np.sort(owners_of([*self.exact, *self.censored]))
        self.units, self._names = np.arange(len(self.members)), list[str]()

    @classmethod
    def of(cls, model: BuiltModel, names: str | Sequence[str] | None, by: By) -> Self:
        found = cls(model.posterior, names)
        if by is not None and len(found):
            found.units, found._names = units_of(model, [*found.exact, *found.censored], by)
            found.owners = found.members[np.unique(found.units, return_index=True)[1]]
        return found

    def one_by_one(self) -> Self:
        """With each observation as a unit."""
        if len(self) == len(self.members):
            return self
        return type(self)(self.posterior, names_of([*self.exact, *self.censored]).split(", "))

    def __len__(self) -> int:
        return len(self.owners)

    def unit_at(self, nodes: np.ndarray) -> np.ndarray:
        """The position of each node's unit, or -1 if it is no observation."""
        at = np.minimum(np.searchsorted(self.members, nodes), len(self.members) - 1)
        return np.where(self.members[at] == nodes, self.units[at], -1)

    def _censored(
        self, unknown: list[Family], relations: list[Family], families: list[Family]
    ) -> list[Family]:
        readers = [replace(family, mutual=False) for family in families]
        read = cells_read([*readers, *self.space.needed_by(readers)])
        children, found = np.bincount(read, minlength=self.space.memory.size), []
        for family in unknown:
            if family.distribution.log_tails and not (family.layout.shape or family.mutual):
                if family.limits != UNBOUNDED:
                    found += family.where(children[family.cells] == 0)
                for leaves in family.where(children[family.cells] == 1):
                    found += [part for one in relations for part in self._bounded_by(leaves, one)]
        return found

    def _bounded_by(self, leaves: Family, relation: Family) -> list[Family]:
        subject = relation.parameters[0].expr
        if subject.op != "load":
            return []
        cells = np.broadcast_to(subject.data, relation.count)
        _, rows, others = np.intersect1d(leaves.cells, cells, return_indices=True)
        if not len(rows) or (found := bounds_on(subject, _relation(relation))) is None:
            return []
        self.witness[leaves.cells[rows]] = relation.owner[others]
        return [limited(leaves.take(rows), found, others)]

    def _keep(self, names: Sequence[str]) -> None:
        known = {family.statement.target.name for family in [*self.exact, *self.censored]}
        for name in names:
            if name not in known:
                raise BugsError(f"{name} is not an observed node{suggestion(name, known)}")
        self.exact = [f for f in self.exact if f.statement.target.name in names]
        self.censored = [f for f in self.censored if f.statement.target.name in names]

    def require_some(self) -> None:
        if not len(self):
            raise BugsError("the model has no observed node with a likelihood of its own")

    @cached_property
    def terms(self) -> list[Term]:
        terms = _terms(self.exact, self.censored)
        if len(self) == len(self.members):
            return terms
        return [replace(term, owner=self.owners[self.unit_at(term.owner)]) for term in terms]

    @cached_property
    def likelihood(self) -> Evaluator:
        terms = self.terms  # they may add steps to the space
        return Evaluator(self.space, self.posterior.cells, terms)

    @cached_property
    def joint(self) -> Evaluator:
        """The densities of all nodes, observed or not."""
        terms = _terms([*self.priors, *self._evidence[0]], self._evidence[1])
        return Evaluator(self.space, self.posterior.cells, terms)

    @cached_property
    def prior_ranges(self) -> tuple[np.ndarray, np.ndarray]:
        """The ends that the priors alone put on the unknowns."""
        space = replace(self.space.fork(), memory=self.space.memory.copy())
        tightened(space.memory, _terms([family.on(space) for family in self.priors], []))
        return space.memory.low[self.posterior.cells], space.memory.high[self.posterior.cells]

    def density(self, priors: Sequence[Family]) -> Density:
        """The likelihood times these priors, with every constant, in the form that rules expect."""
        space = replace(self.posterior.space.fork(), memory=self.posterior.memory.copy())
        exact, censored, priors = (
            [family.on(space) for family in some] for some in (self.exact, self.censored, priors)
        )
        terms = _terms([*exact, *priors], censored)
        space.steps = space.needed_by(terms)
        cells = np.sort(cells_written([*exact, *priors]))
        density = Density(space, terms, cells, [*exact, *priors]).inlined()
        return replace(density, terms=pruned(tightened(space.memory, density.terms)[0]))

    def blocks(self, draws: int, chosen: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Positions of observations, in runs short enough to hold at all draws."""
        chosen = np.arange(len(self)) if chosen is None else chosen
        size = max(1, _BLOCK // draws)
        return (chosen[start : start + size] for start in range(0, len(chosen), size))

    def log_likelihood(self, positions: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Observation × draw, for sorted positions."""
        if len(self) * len(draws) <= _BLOCK // 4:  # quicker than a program for just these
            return self._of_all(draws)[positions]
        return self.likelihood.by_owner(self.owners[positions])(draws)

    @cached_property
    def _of_all(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.likelihood.by_owner(self.owners)

    def label(self, position: int) -> str:
        return self._names[position] if self._names else self.graph.label(self.owners[position])

    def record(self) -> tuple[np.ndarray, np.ndarray]:
        """The cells, and a low and a high end for each, which are equal unless it is censored."""
        memory = self.space.memory
        ends = np.stack([memory.value, memory.value], axis=1)
        for family in self.censored:
            for side, end in enumerate(family.limits):
                ends[family.cells, side] = evaluate(end, memory.value)
        cells = np.sort(join([family.cells for family in [*self.exact, *self.censored]]))
        return cells, ends[cells]


def _terms(plain: Sequence[Family], censored: Sequence[Family]) -> list[Term]:
    terms = [term for family in plain for term in family.terms()]
    return [*terms, *(term for family in censored for term in censored_terms(family))]


def _relation(family: Family) -> Expr:
    return family.densities()[0].expr


def _with_wide_ranges(posterior: Posterior) -> Workspace:
    """Data can narrow a parameter's range, and a refit without them may go beyond it."""
    memory, wide = posterior.memory.copy(), posterior.graph.memory
    memory.low[: wide.size], memory.high[: wide.size] = wide.low, wide.high
    return Workspace(memory, list(posterior.space.steps), posterior.space.simplexes)
