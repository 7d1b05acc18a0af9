"""What a rule is, and what it hands to the planner. `plan.registry` lists the rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple, Protocol

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Item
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


@dataclass(frozen=True)
class Pilot:
    """What the early windows of warm-up hand to an explorer. Draws are of its watched cells."""

    states: list[np.ndarray]  # of the chains, into which it puts what it learns
    scratch: np.ndarray  # a copy of the first, to work in
    draws: list[np.ndarray]  # of each chain
    starts: np.ndarray  # a draw for each chain: where it began
    work: float  # of a sweep
    slow: bool  # whether the draws mix badly
    visit: Callable[[np.ndarray], Sequence[np.ndarray]]  # runs a short chain from each draw
    random: np.random.Generator


class Sighting(NamedTuple):
    """A mode that may hold mass."""

    draws: np.ndarray
    share: float  # of the mass; NaN if it could not be weighed
    occupied: bool  # whether a chain stays in it, so that R-hat will show what it weighs


@dataclass(frozen=True)
class Survey:
    """What an explorer reports."""

    searched: str  # in words
    moves: bool = False  # whether the sweep needs its update
    spare: bool = False  # if not, whether the update is ready to help a sweep that mixes slowly
    stranded: list[int] = field(default_factory=list)  # chains that the update would free
    modes: list[Sighting] = field(default_factory=list)  # the main one first


class Explorer(Protocol):
    """Learns once in warm-up, from all chains together and from places where they have not been."""

    @property
    def watched(self) -> np.ndarray: ...
    def explore(self, pilot: Pilot) -> Survey: ...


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
    exact: bool = False  # whether its draws owe nothing to the last ones
    bridges: bool = False  # whether it crosses between the modes of its cells by itself
    explorer: Explorer | None = None
    chance: int | None = None  # a cell: how likely its pass is to run after warm-up, if not always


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
