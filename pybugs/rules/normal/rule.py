"""A recursion with an unknown in each step, as `x[t + 1] <- x[t] + r[t]`, is turned round.

With the states as the unknowns and the steps computed from them, a normal model is sparse.
"""

from dataclasses import replace

import numpy as np

from pybugs.algebra.linear import ONE, X, expansion
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Plate, Recursion, cells_written, rows_of
from pybugs.algebra.traverse import reads
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.density import Density
from pybugs.rules.normal.integral import joint_normals
from pybugs.rules.rule import Integrating


def _normal_block(density: Density) -> Collapse | None:
    """The jointly normal cells, with any recursions turned round if that makes them normal."""
    turned = _turned(density)
    if not turned:
        return joint_normals(density)
    space = density.space
    states, steps = cells_written(list(turned)), cells_written(list(turned.values()))
    links = space.links(space.steps)
    is_state = np.zeros(links.rows, bool)
    is_state[links.write_rows[np.isin(links.write_cells, links.vertices(states))]] = True
    definitions = [*rows_of(space.steps, links.by_step(~is_state)), *turned.values()]
    cells = join([density.without(steps).cells, states])
    found = joint_normals(
        replace(density, space=replace(space, steps=definitions), cells=cells).inlined()
    )
    if found is None or not np.isin(states, found.cells).all():
        return joint_normals(density)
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


NORMAL_BLOCK = Integrating("normal block", _normal_block)
