"""The table that tells the selection routines where everything is.

A coefficient has a *variant* for each setting of the indicators that it depends on, with its own
gate (the multiplier of its column) and prior. A variant that neither the data nor another
coefficient can see is *inert*, and integrates out; the *live* ones are numbered first.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

LARGEST_CLUSTER = 12  # larger ones are all but never accepted
MOST_BONDS = 16  # for one indicator
PARTNER_COUNT = 3

# Entries that are numbers.
(
    ROWS,
    COEFFICIENTS,
    INDICATORS,
    LIVE,
    VARIANTS,
    SHARES,  # inclusion probabilities that are integrated out
    EXACT,  # whether the log likelihood is quadratic
    COUPLED,  # whether the prior ties coefficients to each other
) = range(8)

# Entries that say where a list starts in the table.
(
    INDICATOR_CELLS,
    LOWS,  # the smaller of each indicator's two values
    COEFFICIENT_CELLS,
    SHARE_CELLS,
    FIRST_SLOTS,  # a coefficient's slot is this plus the steps of its indicators that are high
    VARIANT_OF,  # by slot
    COLUMN_OF,  # by variant
    CHILD_STARTS,  # by indicator, into the next two
    CHILDREN,
    CHILD_STEPS,
    SIDES,  # the shape that counts an indicator when it is high, or -1
    PARTNERS,  # the indicators with the most similar columns
) = range(8, 20)

# Entries that are addresses in the state. Kernels fill these, given the other unknowns:
(
    GATES,
    PRECISIONS,  # a variant's log prior is linear × β - precision × β² / 2 + a constant
    LINEARS,
    COUPLINGS,  # the rest of the prior precision matrix, by live variant
    LOG_PRIORS,  # of each indicator's two values
    SHAPES,  # two for each share: those of its beta full conditional
    WEIGHTS,  # the surrogate log likelihood of a row is pull × u - weight × u² / 2
    PULLS,
    SLOPES,  # of the true log likelihood at the predictor u
    CURVATURES,
) = range(20, 30)

# Warm-up sets these:
(
    MIX,  # cumulative shares of cluster, partner and swap moves; the rest are single flips
    MOVES,  # in a block
    BLOCKS,  # in a sweep
    JUMPS,  # in a sweep, on average
    TIGHTNESS,  # how many times more precise than the surrogate a block's proposal is
    TALLY,
    DEGREES,
    NEIGHBOURS,
    INTERACTIONS,
    BOND_CHANCES,
) = range(30, 40)

# The routines' own:
(
    BITS,
    SAVED_BITS,
    SLOTS,
    SWEPT,  # the variant of each coefficient that the matrix stands at
    BONUSES,  # the log integral of an inert variant's prior
    MEMBERS,  # the indicators of a move
    IN_CLUSTER,
    BALANCE,  # the log ratio of the chances of proposing a move and its reverse
    CHANGED,
    PIVOTS,
    MATRIX,
    SCRATCH,
    GRAM,
    GRAM_WEIGHTS,  # those that it was made with
    GRAM_SCALE,
    PROJECTIONS,  # of the pulls on each column
    ACTIVE,  # the live variants of the present model
    FACTOR,
    CENTRE,
    POINT,
    STEP,
    PREDICTOR,
    KEPT_PREDICTOR,  # that of the last accepted block
) = range(40, 63)
_ENTRIES = 63

# The tally of a window of warm-up.
SWEEPS, BLOCKS_TRIED, BLOCKS_ACCEPTED, BLOCK_WORK, JUMPS_TRIED, JUMP_WORK = range(6)


def own_cells(
    rows: int, coefficients: int, indicators: int, live: int, variants: int
) -> dict[int, int]:
    """How many cells each entry needs that no kernel of the prior fills."""
    by_size = [
        (1, (MOVES, BLOCKS, JUMPS, TIGHTNESS, BALANCE, GRAM_SCALE)),
        (3, (MIX,)),
        (JUMP_WORK + 1, (TALLY,)),
        (rows, (WEIGHTS, PULLS, SLOPES, CURVATURES, GRAM_WEIGHTS, PREDICTOR, KEPT_PREDICTOR)),
        (indicators, (DEGREES, BITS, SAVED_BITS, IN_CLUSTER)),
        (indicators + 1, (MEMBERS,)),
        (indicators * MOST_BONDS, (NEIGHBOURS, INTERACTIONS, BOND_CHANCES)),
        (coefficients, (SLOTS, SWEPT, CHANGED, PROJECTIONS, ACTIVE, CENTRE, POINT, STEP)),
        (coefficients**2, (GRAM, FACTOR)),
        (variants, (BONUSES,)),
        (live + 1, (PIVOTS,)),
        ((live + 1) ** 2, (MATRIX, SCRATCH)),
    ]
    return {entry: size for size, entries in by_size for entry in entries}


def table_of(numbers: Mapping[int, Any], lists: Mapping[int, np.ndarray]) -> np.ndarray:
    """The table: every entry, followed by the lists."""
    starts = _ENTRIES + np.cumsum([0, *(values.size for values in lists.values())])
    entries = {**numbers, **dict(zip(lists, starts))}
    head = [entries[entry] for entry in range(_ENTRIES)]
    return np.concatenate([head, *(values.ravel() for values in lists.values())]).astype(np.int64)
