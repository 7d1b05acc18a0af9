"""The rule for variable selection: indicators that switch the coefficients of a regression."""

import itertools

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Linker
from pybugs.posterior.density import Density
from pybugs.rules.rule import Update
from pybugs.rules.selection.sampler import Sampler
from pybugs.rules.selection.structure import find_structures
from pybugs.rules.selection.tuner import SelectionTuner

_METHODS = {
    "clusters": "selection (cluster moves)",
    "paper": "selection (Nott and Leonte)",
    "flips": "selection (single flips)",
}


def selection_update(density: Density, linker: Linker, moves: str = "clusters") -> Update | None:
    """One update for the indicators and the coefficients beside them, if the density has any."""
    structures = find_structures(density)
    if not structures:
        return None
    samplers = [Sampler(one, linker, climbs=moves == "paper") for one in structures]
    items = list(samplers[0].items)
    for before, sampler in itertools.pairwise(samplers):
        changed = density.touching(before.structure.cells)[0]
        items += [*density.space.schedule(changed), *sampler.items]
    why = "indicators switch coefficients that have normal priors"
    cells, tuner = join([one.cells for one in structures]), SelectionTuner(samplers, moves)
    return Update(_METHODS[moves], why, cells, items, tuner=tuner)
