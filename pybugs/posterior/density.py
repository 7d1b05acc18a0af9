"""A log density over unknown cells: terms, and the stored steps that they read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pybugs.algebra.expr import split_constant
from pybugs.algebra.steps import Cut, Definition, Term
from pybugs.algebra.workspace import Workspace
from pybugs.graph import Family
from pybugs.posterior.inlining import Inliner
from pybugs.thresholds import LARGEST_INLINED


@dataclass(frozen=True, eq=False)
class Density:
    """`space.steps` defines every computed cell, whether or not a term reads it."""

    space: Workspace
    terms: list[Term]
    cells: np.ndarray  # the unknowns
    families: list[Family]  # of the nodes that the terms come from

    def stored(self) -> list[Definition]:
        """The steps that must run before the terms. Cuts run between stages instead."""
        steps = [step for step in self.space.steps if not isinstance(step, Cut)]
        return self.space.needed_by(self.terms, steps)

    def inlined(self, largest: int = LARGEST_INLINED) -> Density:
        inliner = Inliner(self.space, self.space.steps, largest)
        terms = [piece for term in self.terms for piece in inliner.expand(term)]
        return replace(self, space=replace(self.space, steps=inliner.steps), terms=pruned(terms))

    def unknown_families(self) -> list[Family]:
        """The nodes all of whose unknown cells are among this density's."""
        ours, found = self.space.memory.mask(self.cells), []
        for family in self.families:
            rows, cells = family.writes()
            inside = np.bincount(rows, ours[cells], family.count)
            found += family.where(
                (inside > 0) & (inside == np.bincount(rows, minlength=family.count))
            )
        return found

    def constrained_arrays(self) -> list[Family]:
        """The simplexes and positive definite matrices among the unknowns."""
        kinds = ("simplex", "positive definite")
        chosen = [family for family in self.families if family.distribution.geometry in kinds]
        return replace(self, families=chosen).unknown_families()

    def two_valued(self) -> np.ndarray:
        memory, cells = self.space.memory, np.sort(self.cells)
        return cells[memory.integer[cells] & (memory.high[cells] == memory.low[cells] + 1)]

    def around(self, cells: np.ndarray) -> Density:
        """The density of these cells, given all others."""
        return replace(self, cells=cells, terms=self.touching(cells)[1])

    def only(self, cells: np.ndarray) -> Density:
        return replace(self, cells=cells)

    def without(self, cells: np.ndarray) -> Density:
        return replace(self, cells=self.cells[~np.isin(self.cells, cells)])

    def touching(self, cells: np.ndarray) -> tuple[list[Definition], list[Term]]:
        """The rows of stored steps, and of terms, that depend on the cells."""
        reached = self.space.affected_by(cells, [*self.stored(), *self.terms])
        return [s for s in reached if not isinstance(s, Term)], [
            s for s in reached if isinstance(s, Term)
        ]


def pruned(terms: Sequence[Term]) -> list[Term]:
    """Without the rows that are multiplied by zero."""
    kept = []
    for term in terms:
        factors, weight = split_constant(term.expr)
        if factors and np.any(weight == 0):
            kept.append(term.take(np.flatnonzero(weight)))
        elif not term.expr.equals(0):
            kept.append(term)
    return kept
