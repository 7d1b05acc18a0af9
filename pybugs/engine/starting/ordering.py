"""The order that guards such as `a[1] <= a[2]` impose on cells."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Term
from pybugs.algebra.traverse import addends, reads

_LONGEST_CHAIN = 1000  # of bounds such as a < b < c, which each pass follows by one link


def places_in_order(terms: Sequence[Term], cells: np.ndarray) -> np.ndarray:
    """For each of the sorted cells, a number within ±1 that keeps the order; NaN if it has none."""
    lower, upper = [], []
    for term in terms:
        for test in (part.args[0] for part in addends(term.expr) if part.op == "require"):
            while test.op == "either":  # some rows are excused
                test = test.args[0]
            plain = all(side.op in ("load", "maximum", "minimum") for side in test.args)
            if test.op in ("less", "at_most") and plain:
                for a, b in product(*map(reads, test.args)):
                    if a.op == b.op == "load":
                        lower.append(np.broadcast_to(a.data, term.count))
                        upper.append(np.broadcast_to(b.data, term.count))
    pairs = np.stack([join(lower), join(upper)])
    first, second = np.searchsorted(cells, pairs[:, np.isin(pairs, cells).all(axis=0)])
    below, above = _depths(first, second, len(cells)), _depths(second, first, len(cells))
    return np.where(below + above > 0, (below - above) / (below + above + 1), np.nan)


def _depths(sources: np.ndarray, targets: np.ndarray, count: int) -> np.ndarray:
    """The longest path to each vertex."""
    depths = np.zeros(count)
    for _ in range(min(count, _LONGEST_CHAIN)):
        if (depths[targets] > depths[sources]).all():
            break
        np.maximum.at(depths, targets, depths[sources] + 1)
    return depths
