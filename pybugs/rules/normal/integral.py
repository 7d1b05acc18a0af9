"""All cells in which the log density is jointly quadratic are integrated out, and drawn as one.

The data enter through sufficient statistics, so an evaluation costs what the sparse factorisation
costs, however many observations there are.
"""

import numpy as np

from pybugs.algebra.expr import const
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import starts_of
from pybugs.algebra.special import LOG_ROOT_TWO_PI
from pybugs.algebra.steps import Plate, Share
from pybugs.kernels.program import bind
from pybugs.posterior.collapse import Collapse, rewritten
from pybugs.posterior.density import Density
from pybugs.posterior.quadratic import quadratic_part
from pybugs.rules.normal import factorisation
from pybugs.rules.normal.precision import precision_of


def joint_normals(density: Density) -> Collapse | None:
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
