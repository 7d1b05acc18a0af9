"""Applying the rules that integrate nodes out, for sampling and for criteria alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Item
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.density import Density
from pybugs.rules.rule import Integrating, Rewriting, Update
from pybugs.thresholds import MOST_COLLAPSES


@dataclass(frozen=True)
class Reduction:
    density: Density  # of the unknowns that are left
    collapses: list[Collapse]
    fired: set[str]  # the names of the rules that made them

    @property
    def gone(self) -> np.ndarray:
        """The cells that are no longer unknowns."""
        return np.setdiff1d(join([one.cells for one in self.collapses]), self.density.cells)

    @property
    def enter(self) -> list[Item]:
        return [item for one in self.collapses for item in one.enter]

    def redraws(self) -> list[Update]:
        """Each draws its nodes given those that are left, and those of the updates before it."""
        return [
            Update(
                one.method,
                f"{one.why} ({one.cost:,.0f} operations a time)" if one.cost else one.why,
                one.cells,
                leave=one.redraw,
                checks=one.checks.tolist(),
                exact=True,
            )
            for one in reversed(self.collapses)
        ]


def reduce(density: Density, rules: Sequence[Rewriting | Integrating]) -> Reduction:
    """Each rule in turn takes all that it can, until a whole round of them takes nothing."""
    collapses, uses, idle = [], Counter[str](), 0
    for rule in cycle(rules):
        while len(density.cells) and uses[rule.name] < MOST_COLLAPSES:
            if not (collapse := rule.claim(density)):
                break
            collapses.append(collapse)
            density, idle = collapse.density, 0
            uses[rule.name] += 1
        if (idle := idle + 1) >= len(rules):
            break
    return Reduction(density, collapses, set(uses))
