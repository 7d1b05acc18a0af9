"""Joint moves for tied unknowns: along linear walls, and in small blocks across any others."""

from functools import partial

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.kernels.program import Item, bind
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.density import Density
from pybugs.posterior.walls import ZERO, Walls
from pybugs.rules.context import Context, Moving
from pybugs.rules.rule import Update
from pybugs.rules.ties.blocks import block_draws, components_of
from pybugs.rules.ties.lattice import lattice_moves
from pybugs.rules.ties.recogniser import Ties
from pybugs.rules.ties.stuck import note_moves, stuck_cells

_FEWEST_UNSEARCHED = 6  # cells in equations; a jump between modes would hardly ever keep them all


def _tied_reals(density: Density, context: Context) -> list[Update]:
    """Real cells in linear equations, with any counts in those. No other sampler can move them."""
    memory = density.space.memory
    if not len(walls := Walls(density, density.terms, density.cells, equations_only=True)):
        return []
    slopes = walls.slopes.where(np.isin(walls.slopes.cell, density.cells))
    linear = ~walls.any_of(np.isnan(walls.slopes.value))
    several = np.bincount(slopes.row, minlength=len(walls)) > 1
    row, cell, _ = slopes.where((several & linear)[slopes.row])
    component = components_of(cell, row, memory.size)[cell]
    cells = np.unique(cell[np.isin(component, component[~memory.integer[cell]])])
    return _updates(Ties(context.blankets(density), cells), cells) if len(cells) else []


def _tied_counts(density: Density, context: Context) -> list[Update]:
    own = np.sort(density.cells[density.space.memory.integer[density.cells]])
    if not len(own):
        return []
    ties = Ties(context.blankets(density), own)
    if not np.isin(ties.partners, own).all():  # some were summed out, but given ours they are stuck
        everything = Blankets(density, context.linker)
        ties = Ties(everything, np.union1d(own, Ties(everything, own).partners))
    return _updates(ties, own)


def _updates(ties: Ties, own: np.ndarray) -> list[Update]:
    blankets, memory, equations = ties.blankets, ties.memory, ties.equations
    places, rows = ties.reads
    counts = memory.integer[ties.cells[places]]
    lined = np.unique(equations.cell)
    tied = np.unique(ties.cells[places[counts & (ties.tying | ties.confining)[rows]]])
    cells = np.concatenate([lined, np.setdiff1d(tied, lined)])
    if not len(cells):
        return []
    free = memory.allocate(len(cells), KNOWN, 0.0)
    items: list[Item] = []
    if len(lined):
        items.append(lattice_moves(blankets, lined, equations, ties.walls.kinds != ZERO, free))
    order = np.argsort(cells)
    kept = counts & ties.tying[rows]
    places, rows = order[np.searchsorted(cells[order], ties.cells[places[kept]])], rows[kept]
    unlined = (ties.knotted | ~ties.rows_with(ties.tight))[rows]
    knotted = np.bincount(places, ties.knotted[rows], len(cells)) > 0
    items += block_draws(blankets, cells, places, rows, unlined, knotted, free)
    last = memory.allocate(len(cells), KNOWN, np.nan)
    items.append(
        bind(note_moves, 2 * len(cells), count=len(cells), cells=cells, last=last, free=free)
    )
    held = equations.cell[ties.walls.kinds[equations.row] == ZERO]  # they cannot move alone
    update = Update(
        "joint moves",
        "constraints tie it to others",
        np.intersect1d(cells, own),
        items,
        refresh=blankets.schedule,
        passed_on=np.setdiff1d(own, held),
        bridges=len(cells) >= _FEWEST_UNSEARCHED and bool(np.isin(cells, held).all()),
        stuck=partial(stuck_cells, ties, cells, free),
    )
    return [update]


TIED_REALS = Moving("tied reals", _tied_reals)
TIED_COUNTS = Moving("tied counts", _tied_counts)
