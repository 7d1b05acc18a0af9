"""Catching an improper posterior that only the limits of floating point keep in bounds.

With a flat prior on log(sigma), chains can mix well between the data and the point at which
exp overflows. R-hat sees nothing, but the parameters of the nodes below become astronomical.
"""

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.algebra.steps import cells_read, cells_written
from pybugs.algebra.traverse import evaluate
from pybugs.engine.chains import NOTHING, Chain
from pybugs.engine.ensemble import Ensemble
from pybugs.posterior.posterior import Posterior

ASTRONOMICAL = 1e100  # no parameter of a real model is so large, yet its square is still finite


def improper_cells(posterior: Posterior) -> np.ndarray:
    return cells_written([f for f in posterior.sampled if not f.distribution.proper])


def overflowing(ensemble: Ensemble) -> bool:
    """Whether, where some chain stands, an improper prior has led to an astronomical parameter."""
    plan = ensemble.plan
    posterior, space = plan.posterior, plan.posterior.space
    flat = improper_cells(posterior)
    swayed = space.memory.mask(join([flat, cells_written(space.affected_by(flat, space.steps))]))
    families = [family for family in posterior.sampled if swayed[family.reads()[1]].any()]
    output = plan.output(ensemble.sweep, cells_read(families))
    plan.linker.link()
    for position in ensemble.positions():
        chain = Chain.at(position, plan.memory)
        chain.record(NOTHING, 1, join([]), output)
        for parameter in (p for family in families for p in family.parameters if not p.expr.pure):
            if np.any(abs(evaluate(parameter.expr, chain.state)) > ASTRONOMICAL):
                return True
    return False
