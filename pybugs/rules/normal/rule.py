"""All cells in which the log density is jointly quadratic are integrated out, and drawn as one.

The data enter through sufficient statistics, so an evaluation costs what the sparse factorisation
costs, however many observations there are.

A recursion with an unknown in each step, as `x[t + 1] <- x[t] + r[t]`, is turned round.
With the states as the unknowns and the steps computed from them, a normal model is sparse.
"""

from dataclasses import replace

import numpy as np

from pybugs.algebra.expr import const
from pybugs.algebra.linear import ONE, X, expansion
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join, starts_of
from pybugs.algebra.special import LOG_ROOT_TWO_PI
from pybugs.algebra.steps import Plate, Recursion, Share, cells_written, rows_of
from pybugs.algebra.traverse import reads
from pybugs.kernels.program import bind
from pybugs.posterior.collapse import Collapse, rewritten
from pybugs.posterior.density import Density
from pybugs.posterior.quadratic import quadratic_part
from pybugs.rules.normal import factorisation
from pybugs.rules.normal.precision import precision_of
from pybugs.rules.rule import Integrating


def _normal_block(density: Density) -> Collapse | None:
    """The jointly normal cells, with any recursions turned round if that makes them normal."""
    turned = _turned(density)
    if not turned:
        return _joint_normals(density)
    space = density.space
    states, steps = cells_written(list(turned)), cells_written(list(turned.values()))
    links = space.links(space.steps)
    is_state = np.zeros(links.rows, bool)
    is_state[links.write_rows[np.isin(links.write_cells, links.vertices(states))]] = True
    definitions = [*rows_of(space.steps, links.by_step(~is_state)), *turned.values()]
    cells = join([density.without(steps).cells, states])
    found = _joint_normals(
        replace(density, space=replace(space, steps=definitions), cells=cells).inlined()
    )
    if found is None or not np.isin(states, found.cells).all():
        return _joint_normals(density)
    return replace(
        found, cells=join([found.cells, steps]), redraw=[*found.redraw, *turned.values()]
    )


def _turned(density: Density) -> dict[Plate, Plate]:
    """For plates of recursions, the plate that finds their own unknowns from their targets."""
    memory, stored = density.space.memory, density.stored()
    if not stored:
        return {}
    free = (
        memory.mask(density.cells) & ~memory.integer & np.isinf(memory.low) & np.isinf(memory.high)
    )
    free &= np.bincount(join([step.reads()[1] for step in stored]), minlength=memory.size) == 1
    recursions = [item for item in density.space.schedule(stored) if isinstance(item, Recursion)]
    turned = {}
    for plate in (step for item in recursions for step in item.steps if isinstance(step, Plate)):
        for leaf in reads(plate.expr):
            parts = (
                expansion(plate.expr, leaf) if leaf.op == "load" and free[leaf.data].all() else None
            )
            if (
                parts
                and parts.keys() == {ONE, X}
                and parts[X].op == "const"
                and np.all(parts[X].data)
            ):
                own = np.broadcast_to(leaf.data, plate.count)
                turned[plate] = Plate(own, (memory.read(plate.target) - parts[ONE]) / parts[X])
                break
    return turned


def _joint_normals(density: Density) -> Collapse | None:
    found, memory = quadratic_part(density), density.space.memory
    if not found.products or not (matrix := precision_of(memory, found.cells, found.products)):
        return None
    size, starts, rows, updates = len(found.cells), matrix.starts, matrix.rows, matrix.updates
    weights, factor = memory.allocate(matrix.weight_count), memory.allocate(len(rows))
    strain, x = memory.allocate(1, KNOWN, 0.0), memory.allocate(size + 1)
    work = 7 * len(updates) + 6 * len(matrix.entries) + 50 * size
    shared = {
        "weights": weights, "weight_count": len(weights), "entries": matrix.entries,
        "weight_starts": starts_of(np.bincount(matrix.weight, minlength=len(weights))),
        "amounts": matrix.amounts, "updates": updates, "update_count": len(updates),
        "size": size, "starts": starts, "rows": rows, "factor": factor,
    }  # fmt: skip
    shares = [Share(weights[numbers], values) for numbers, values in matrix.weights]
    draw = bind(
        factorisation.draw_normals, 90 * size + 6 * len(rows), x=x, cells=matrix.cells, **shared
    )
    return Collapse(
        "normal block",
        "jointly normal given the rest, so integrated out and drawn exactly",
        found.cells,
        rewritten(density, density.space, found.cells, [*found.others, *shares]),
        redraw=[draw],
        clear=[Plate(weights, const(0.0))],
        value=[bind(factorisation.integrate_normals, work, diagonal=x, strain=strain, **shared)],
        slopes=[bind(factorisation.differentiate, 1.5 * work, **shared)],
        checks=strain,
        log_constant=size * LOG_ROOT_TWO_PI,
    )


NORMAL_BLOCK = Integrating("normal block", _normal_block)
