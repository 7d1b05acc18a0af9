"""The rules for variable selection, which differ in how they move the indicators."""

import itertools
from functools import partial

from pybugs.algebra.ragged import join
from pybugs.posterior.density import Density
from pybugs.rules.context import Context, Moving
from pybugs.rules.rule import Update


def _selection(moves: str, method: str, density: Density, context: Context) -> list[Update]:
    """One update for the indicators and the coefficients beside them, if the density has any."""
    if not len(density.two_valued()):
        return []
    # Imported late, since most models need not load them.
    from pybugs.rules.selection.sampler import SelectionSampler
    from pybugs.rules.selection.structure import find_structures
    from pybugs.rules.selection.tuner import SelectionTuner

    if not (structures := find_structures(density)):
        return []
    samplers = [
        SelectionSampler(one, context.linker, climbs=moves == "paper") for one in structures
    ]
    refresh = density.space.schedule(density.stored())
    items = [*refresh, *samplers[0].items]
    for before, sampler in itertools.pairwise(samplers):
        changed = density.touching(before.structure.cells)[0]
        items += [*density.space.schedule(changed), *sampler.items]
    why = "indicators switch coefficients that have normal priors"
    cells, tuner = join([one.cells for one in structures]), SelectionTuner(samplers, moves)
    return [Update(method, why, cells, items, enter=refresh, tuner=tuner, bridges=True)]


def _rule(moves: str, description: str) -> Moving:
    name = f"selection ({description})"
    return Moving(name, partial(_selection, moves, name))


CLUSTER_SELECTION = _rule("clusters", "cluster moves")
PAPER_SELECTION = _rule("paper", "Nott and Leonte")
FLIP_SELECTION = _rule("flips", "single flips")
