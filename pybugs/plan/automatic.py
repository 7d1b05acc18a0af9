"""The default plan: integrate out what can be, then one smooth block, then Gibbs for the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.kernels.program import Linker
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.conjugacy import conjugate_cells, exact_array_draw
from pybugs.posterior.density import Density
from pybugs.rules.binomial_sizes.rule import binomial_sizes
from pybugs.rules.censoring import censored
from pybugs.rules.gibbs.rule import gibbs_updates
from pybugs.rules.labels.rule import finite_trees
from pybugs.rules.leaves import conjugate_leaves
from pybugs.rules.normal.integral import normal_cells
from pybugs.rules.normal.rule import normal_block
from pybugs.rules.ordering import sorted_symmetry
from pybugs.rules.rule import Update
from pybugs.rules.smooth.rule import block_updates, smooth_cells

Rule = Callable[[Density], Collapse | None]
_MOST_ROUNDS = 8  # of one rule


def automatic_updates(
    density: Density,
    linker: Linker,
    *,
    moves: str,
    normals: bool,
    below_cut: bool,
    interleaved: bool,
    jointly: bool,
) -> tuple[list[Update], list[Any]]:
    """Updates for all the unknowns, and the items that make their stored cells current."""
    chosen = _selection(density, linker, moves)
    taken = chosen.cells if chosen else join([])
    # These two leave an ordinary density, which every sampler can use.
    formulas = _collapsed(
        density.without(taken),
        [censored, lambda d: conjugate_leaves(d, normal_cells(d))] * (not chosen),
    )
    density = formulas[-1].density if formulas else density.without(taken)
    rules = [sorted_symmetry, binomial_sizes, finite_trees, *[normal_block] * normals]
    tables = _collapsed(density, rules)
    reduced = tables[-1].density if tables else density
    smooth, also_sliced = smooth_cells(reduced)
    rest = np.union1d(np.setdiff1d(reduced.cells, smooth), also_sliced)
    alone = not (len(rest) or chosen or below_cut or interleaved)
    if not alone and not tables and _all_have_exact_draws(density.only(smooth)):
        smooth, rest = smooth[:0], density.cells
    gibbs: list[Update] = []
    refresh = density.space.schedule(density.stored()) if chosen else []
    if len(rest):
        gibbs, own = gibbs_updates(
            replace(density, cells=rest, terms=density.touching(rest)[1]), linker
        )
        refresh = [*refresh, *own]
    updates = []
    if len(smooth) or tables:
        updates = block_updates(reduced, smooth, tables, linker, alone, jointly)
        updates[-1].sweep += refresh
    if chosen:
        updates.append(replace(chosen, sweep=[*chosen.sweep, *refresh]))
    if gibbs and chosen:
        gibbs[-1].sweep += refresh
    redraws = [Update(c.method, c.why, c.cells, leave=c.redraw) for c in reversed(formulas)]
    return [*updates, *gibbs, *redraws], refresh


def _selection(density: Density, linker: Linker, moves: str) -> Update | None:
    memory, cells = density.space.memory, density.cells
    if not (memory.integer[cells] & (memory.high[cells] - memory.low[cells] == 1)).any():
        return None
    from pybugs.rules.selection.rule import selection_update  # most models need not load it

    return selection_update(density, linker, moves)


def _collapsed(density: Density, rules: Sequence[Rule]) -> list[Collapse]:
    found = []
    for rule in rules:
        for _ in range(1 if rule is normal_block else _MOST_ROUNDS):
            if not len(density.cells) or not (collapse := rule(density)):
                break
            found.append(collapse)
            density = collapse.density
    return found


def _all_have_exact_draws(density: Density) -> bool:
    """Between other updates a block gains nothing on conjugate variances and probabilities."""
    arrays = [f for f in density.unknown_families() if f.distribution.geometry != "free"]
    scalars = density.without(join([family.cells for family in arrays])).cells
    conjugate = conjugate_cells(density, scalars)
    exact = len(conjugate["gamma"]) + len(conjugate["beta"]) == len(scalars)
    return exact and all(exact_array_draw(density, family) for family in arrays)
