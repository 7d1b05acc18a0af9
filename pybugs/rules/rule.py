"""What a rule is, and what it hands to the planner. `plan.registry` lists the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Item, Linker
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.coordinates import Coordinates, Learner
from pybugs.posterior.density import Density


class Trouble(Flag):
    """What a trial of warm-up can find wrong with a sweep."""

    NONE = 0
    UNSOUND = auto()  # a density cannot be evaluated where a chain stands, or to too few digits
    DIVERGING = auto()  # some part of the posterior is out of a sampler's reach
    LABOURING = auto()  # an effective draw takes more work than it should
    SLOW = auto()  # an effective draw takes many sweeps


class Tuner:
    """Learns between the windows of warm-up. All that it learns goes into the chain's state."""

    watched: np.ndarray  # the cells to record during each window

    def adapt(self, state: np.ndarray, trace: np.ndarray, windows_left: int) -> None:
        """`trace` has a row for each sweep; it is empty before the first window."""

    def is_sound(self, state: np.ndarray) -> bool:
        """Whether the update can work where the chain stands."""
        return True

    def is_hopeless(self, state: np.ndarray) -> bool:
        """Whether the last window was so laborious that other strategies should be tried first."""
        return False

    def play_safe(self, state: np.ndarray) -> bool:
        """Give up whatever gains speed at a risk of sticking. Says whether anything changed."""
        return False

    def troubles(self, states: Sequence[np.ndarray], effective_draws: float) -> Trouble:
        """What went wrong since the last window, in which the chains made so many draws in all."""
        return Trouble.NONE

    def log_mass(self, state: np.ndarray) -> float:
        """Roughly, of the mode that the chain is in, if that can be told."""
        return np.nan


@dataclass
class Update:
    """One part of a sweep."""

    method: str  # as `pybugs check` names it
    why: str
    cells: np.ndarray  # the unknowns of the model that it takes care of
    sweep: Sequence[Item] = ()
    enter: Sequence[Item] = ()  # after the unknowns were set from outside
    leave: Sequence[Item] = ()  # before anything outside reads them
    # Computes the stored cells that the sweep reads. Updates that share one list keep it current.
    refresh: Sequence[Item] = ()
    passed_on: np.ndarray = field(default_factory=lambda: join([]))  # for later rules to move too
    tuner: Tuner | None = None
    checks: list[int] = field(default_factory=list)  # cells above 1 if too many digits were lost
    divergences: list[int] = field(default_factory=list)  # cells that count them
    # Given the chains' states, the discrete cells that never moved and might have had to.
    stuck: Callable[[Sequence[np.ndarray]], np.ndarray] | None = None


@dataclass(frozen=True)
class Rule[**Given, Claim]:
    """A method. `claim` looks at a density, and gives None or nothing if it does not apply."""

    name: str
    claim: Callable[Given, Claim]


class Rewriting(Rule[[Density], Collapse | None]):
    """Integrates nodes out by a formula, and so leaves a density that every other rule can use."""


class Integrating(Rule[[Density], Collapse | None]):
    """Integrates nodes out within an objective, for the rules that evaluate the density whole."""


class Centring(Rule[[Density, Coordinates], Learner | None]):
    """Adds coordinates for some continuous unknowns, which warm-up then fits."""


class Moving(Rule[[Density, "Context"], list[Update]]):
    """Samples some of the unknowns, given all the others."""


type AnyRule = Rewriting | Integrating | Centring | Moving


@dataclass
class Context:
    """What the rules of one pass over the unknowns share."""

    rules: tuple[AnyRule, ...]
    linker: Linker
    crowded: bool  # whether something else changes the density between two sweeps
    fired: set[str] = field(default_factory=set)  # the rules that have claimed something
    _blankets: Blankets | None = None

    def of[Kind](self, kind: type[Kind]) -> list[Kind]:
        return [rule for rule in self.rules if isinstance(rule, kind)]

    def blankets(self, density: Density) -> Blankets:
        """Made for the first rule that asks. Later ones are left with fewer cells, so they fit."""
        self._blankets = self._blankets or Blankets(density.around(density.cells), self.linker)
        return self._blankets
