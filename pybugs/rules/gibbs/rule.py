"""Node-by-node updates. They fit any model, so every cleverer rule can fall back on them."""

from typing import Any

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join, starts_of
from pybugs.graph import Family
from pybugs.kernels.program import Linker, bind
from pybugs.library.discrete import CATEGORICAL
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.conjugacy import conjugate_cells, exact_array_draw
from pybugs.posterior.coordinates import Coordinates
from pybugs.posterior.density import Density, cells_written
from pybugs.rules.gibbs import conjugate, enumeration, slicing, transfer
from pybugs.rules.rule import Update

_MOST_ENUMERATED = 24  # values of a count; categories are always enumerated
_CONJUGATE = {"normal": conjugate.normals, "gamma": conjugate.gammas, "beta": conjugate.betas}


def gibbs_updates(density: Density, linker: Linker) -> tuple[list[Update], list[Any]]:
    """Updates for all the unknowns, and the items that make their stored cells current."""
    memory, exact = density.space.memory, []
    coordinates = Coordinates(density.space.fork())
    for family in density.unknown_families():
        if family.distribution.geometry in ("simplex", "positive definite"):
            if items := exact_array_draw(density, family):
                exact.append((family, items))
            else:
                coordinates.add_arrays(family)
    density = coordinates.applied_to(density) if coordinates.old else density
    blankets, updates = Blankets(density, linker), []
    for family, items in exact:
        name = "Dirichlet" if family.distribution.geometry == "simplex" else "Wishart"
        items = [*items, *blankets.after_changing(family.cells)]
        updates.append(
            Update(f"conjugate {name}", "its full conditional is one", family.cells, items)
        )
    if coordinates.old:
        sweep = [_slice(blankets, join(coordinates.new)), *coordinates.forward()]
        why = "not conjugate, so it moves in unconstrained coordinates"
        updates.append(
            Update("slice", why, join(coordinates.old), sweep, coordinates.inverse.steps)
        )
    left = density.without(join([*coordinates.new, *(family.cells for family, _ in exact)])).cells
    for name, cells in conjugate_cells(density, left).items():
        if len(cells):
            scales = memory.allocate(len(cells), KNOWN, 1.0)
            draw = bind(_CONJUGATE[name], scales=scales, **blankets.arguments(cells))
            updates.append(
                Update(f"conjugate {name}", "its full conditional is one", cells, [draw])
            )
            left = np.setdiff1d(left, cells)
    categories = cells_written([f for f in density.families if f.distribution is CATEGORICAL])
    values = memory.high[left] - memory.low[left] + 1
    finite = memory.integer[left] & ((values <= _MOST_ENUMERATED) | np.isin(left, categories))
    if finite.any():
        cells, weights = left[finite], memory.allocate(int(values[finite].max()))
        ends = {"lows": memory.low[cells], "highs": memory.high[cells]}
        draw = bind(
            enumeration.enumerate_cells, weights=weights, **ends, **blankets.arguments(cells)
        )
        updates.append(Update("enumeration", "it has few values", cells, [draw]))
    if not finite.all():
        why = "its full conditional has no standard form"
        updates.append(Update("slice", why, left[~finite], [_slice(blankets, left[~finite])]))
    counts = [f for f in density.unknown_families() if f.distribution.geometry == "counts"]
    return [*updates, *(_transfers(blankets, family) for family in counts)], blankets.schedule


def _transfers(blankets: Blankets, family: Family) -> Update:
    """One count at a time trades only with the last category, which may be all but impossible."""
    memory, (rows, cells) = family.space.memory, family.writes()
    firsts = starts_of(np.bincount(rows))
    densities, starts = blankets.programs(cells, firsts=firsts)
    move = bind(
        transfer.transfer_counts, count=family.count, cells=cells, firsts=firsts,
        densities=densities, starts=starts, lows=memory.low[cells], highs=memory.high[cells],
    )  # fmt: skip
    return Update("transfers", "its counts have a fixed total", cells, [move])


def _slice(blankets: Blankets, cells: np.ndarray) -> Any:
    memory = blankets.density.space.memory
    return bind(
        slicing.slice_cells,
        widths=memory.allocate(len(cells), KNOWN, np.where(memory.integer[cells], 4.0, 1.0)),
        lows=memory.low[cells],
        highs=memory.high[cells],
        whole=memory.integer[cells].astype(np.int64),
        **blankets.arguments(cells, refresh=False),
    )
