"""What a planning rule hands to the engine."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np


class Tuner(Protocol):
    """Learns between the windows of warm-up. All that it learns goes into the chain's state."""

    @property
    def watched(self) -> np.ndarray:
        """The cells to record during each window."""

    def adapt(self, state: np.ndarray, trace: np.ndarray, windows_left: int) -> None:
        """`trace` has a row for each sweep; it is empty before the first window."""


@dataclass
class Update:
    """One block of a sweep. The lists hold items for `Linker.program`."""

    method: str  # as `pybugs check` names it
    why: str
    cells: np.ndarray  # the unknowns of the model that it takes care of
    sweep: list[Any] = field(default_factory=list)
    enter: list[Any] = field(default_factory=list)  # after the unknowns were set from outside
    leave: list[Any] = field(default_factory=list)  # before anything outside reads them
    tuner: Tuner | None = None
    checks: list[int] = field(default_factory=list)  # cells above 1 if too many digits were lost
