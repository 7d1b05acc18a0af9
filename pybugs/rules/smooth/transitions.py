"""One update of a continuous block: NUTS, independence proposals, or a random mixture of them."""

import math

from pybugs.native import ADAPTING, Cells, Program, State, routine, run
from pybugs.native.random import uniform
from pybugs.rules.smooth import independence, nuts
from pybugs.rules.smooth.independence import FRESH, PROPOSALS, WEIGHT

NUTS_SHARE = independence.CONTROLS  # the probability of a NUTS transition in an update
CONTROLS = NUTS_SHARE + 1
_SHARE_IN_WARM_UP = 0.25  # at least, or the step size could not be learnt
_ENOUGH_FOR_A_STEP = 25  # transitions in a window, after which the step size has settled


@routine
def update_block(
    state: State, value: Program, gradient: Program, q: Cells, size: int,
    control: Cells, metric: Cells, shape: Cells, scratch: Cells,
) -> None:  # fmt: skip
    share = control[NUTS_SHARE]
    if state[ADAPTING] and control[nuts.SINCE_RESTART] < _ENOUGH_FOR_A_STEP:
        share = max(share, _SHARE_IN_WARM_UP)
    if share == 1 or uniform(state) < share:
        nuts.transition(state, gradient, q, size, control, metric, scratch)
        control[WEIGHT], control[FRESH] = math.nan, 0
    elif math.isnan(control[nuts.DENSITY]):
        control[nuts.DENSITY] = run(state, value)
    if control[PROPOSALS]:
        independence.propose(state, value, q, size, control, shape, scratch)


@routine
def forget(control: Cells) -> None:
    """The position or the density has been changed from outside."""
    control[nuts.DENSITY], control[WEIGHT], control[FRESH] = math.nan, math.nan, 0


@routine
def revisit(state: State, value: Program, control: Cells) -> None:
    """Make the cells that the density computes those of the current position."""
    if not control[FRESH]:
        run(state, value)
        control[FRESH] = 1
