"""The rule for variable selection: indicators that switch the coefficients of a regression."""

from __future__ import annotations

from pybugs.kernels.program import Linker
from pybugs.plan.density import Density
from pybugs.plan.selection.sampler import Sampler
from pybugs.plan.selection.structure import find_structure
from pybugs.plan.selection.tuning import SelectionTuner
from pybugs.plan.update import Update

_METHODS = {
    "clusters": "selection (cluster moves)",
    "paper": "selection (Nott and Leonte)",
    "flips": "selection (single flips)",
}


def selection_update(density: Density, linker: Linker, moves: str = "clusters") -> Update | None:
    """One update for the indicators and the coefficients beside them, if the density has any."""
    structure = find_structure(density)
    if structure is None:
        return None
    sampler = Sampler(structure, linker, climbs=moves == "paper")
    why = "indicators switch coefficients that have normal priors"
    tuner = SelectionTuner(sampler, moves)
    return Update(_METHODS[moves], why, sampler.cells, sampler.items, tuner=tuner)
