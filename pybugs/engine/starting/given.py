"""Starting values that users give."""

from collections.abc import Mapping

import numpy as np

from pybugs.algebra.expr import BELOW_ONE, TINY
from pybugs.algebra.memory import Memory
from pybugs.graph import Graph
from pybugs.graph.variables import Variable, number_text


def given_values(
    graph: Graph, memory: Memory, cells: np.ndarray, inits: Mapping[str, np.ndarray]
) -> np.ndarray:
    """A value or NaN for each of the cells. `memory` holds their ranges."""
    values = np.full(graph.memory.size, np.nan)
    for name, array in inits.items():
        if variable := graph.variables.get(name):
            values[variable.cells] = _fitted(graph, variable, np.asarray(array, float)).ravel()
    given, low, high = values[graph.shown(cells)], memory.low[cells], memory.high[cells]
    whole = memory.integer[cells]
    slack = np.where(whole, 0, 1e-12)
    outside = (given < low - slack) | (given > high + slack)
    bad = outside | np.isinf(given) | (whole & (np.nan_to_num(given) % 1 != 0))
    if bad.any():
        at = int(np.argmax(bad))
        ends = (number_text(round(end[at], 11)) for end in (low, high))
        allowed = f"{'a whole number ' * bool(whole[at])}from {' to '.join(ends)}"
        stated = f"{graph.label(cells[at])} starts at {number_text(given[at])}"
        advice = "change that starting value or leave it out"
        raise graph.refuse(f"{stated}, but must be {allowed}; {advice}", cells[at])
    given = np.clip(given, low, high)
    # A precision of 0 or a probability of 1 is a limit of the range, and no place to start from.
    return np.where((given == TINY) | (given == BELOW_ONE), np.nan, given)


def _fitted(graph: Graph, variable: Variable, array: np.ndarray) -> np.ndarray:
    shapes = [[n for n in shape if n != 1] for shape in (array.shape, variable.shape)]
    if shapes[0] == shapes[1]:
        return array
    if array.ndim == len(variable.shape):  # padded with NA, as for ragged arrays
        inner = array[tuple(map(slice, variable.shape))]
        if inner.shape == variable.shape and np.isfinite(inner).sum() == np.isfinite(array).sum():
            return inner
    ours, theirs = (" × ".join(map(str, shape)) or "1" for shape in (variable.shape, array.shape))
    reason = f"{variable.name} has size {ours}, but its starting values have size {theirs}"
    raise graph.refuse(reason, variable.start)
