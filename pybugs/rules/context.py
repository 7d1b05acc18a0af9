"""The rules that move unknowns, and what the planner gives them to work with."""

from dataclasses import dataclass, field

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Linker
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.density import Density
from pybugs.rules.reduction import Reduction, reduce
from pybugs.rules.rule import Centring, Integrating, Rewriting, Rule, Update


class Moving(Rule[[Density, "Context"], list[Update]]):
    """Samples some of the unknowns, given all the others."""


type AnyRule = Rewriting | Integrating | Centring | Moving


@dataclass
class Shared:
    """What all passes over one stage have in common."""

    density: Density  # as it was before any rule
    bridged: np.ndarray = field(default_factory=lambda: join([]))  # see `Update.bridges`
    reductions: dict[tuple[Density, tuple[object, ...]], Reduction] = field(default_factory=dict)


@dataclass
class Context:
    """What the rules of one pass over the unknowns share."""

    rules: tuple[AnyRule, ...]
    linker: Linker
    shared: Shared
    crowded: bool  # whether something else changes the density between two sweeps
    fired: set[str] = field(default_factory=set)  # the rules that have claimed something
    _blankets: Blankets | None = None

    def of[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [rule for rule in self.rules if isinstance(rule, kind)]

    def blankets(self, density: Density) -> Blankets:
        """Made for the first rule that asks. Later ones are left with fewer cells, so they fit."""
        self._blankets = self._blankets or Blankets(density.around(density.cells), self.linker)
        return self._blankets

    def reduced(self, density: Density, kind: type[Rewriting | Integrating]) -> Reduction:
        """By this pass's rules of one kind. Another pass may have done the work already."""
        rules, known = tuple(self.of(kind)), self.shared.reductions
        if (density, rules) not in known:
            known[density, rules] = reduce(density, rules)
        return known[density, rules]
