"""`dsample`: a subset of fixed size, chosen in proportion to the product of its weights."""

import math

from pybugs.algebra.elementary import log
from pybugs.algebra.expr import Expr, Range
from pybugs.algebra.logic import TRUTH, equal, times
from pybugs.algebra.steps import ArrayFunction
from pybugs.algebra.tensor import Tensor, concatenate
from pybugs.library.counts import COUNT
from pybugs.library.distribution import NON_NEGATIVE, Requirement, distribution
from pybugs.native import Cells, State, mirror, routine, shift
from pybugs.native.random import uniform


@routine
def tabulate(x: Cells, size: int, table: Cells) -> float:
    """x holds weights and then n. Line i, place j: the log weight of all j-subsets from i on."""
    if not 0 <= x[size - 1] < size:
        return math.nan
    width = int(x[size - 1]) + 1
    for j in range(width):
        table[(size - 1) * width + j] = -math.inf if j else 0.0
    for i in range(size - 2, -1, -1):
        line = shift(table, i * width)
        below = shift(table, (i + 1) * width)
        log_weight = math.log(x[i])
        line[0] = 0.0
        for j in range(1, width):
            a, b = below[j], below[j - 1] + log_weight
            line[j] = a if b == -math.inf else max(a, b) + math.log1p(math.exp(-abs(a - b)))
    return table[width - 1]


@routine
def inclusion(x: Cells, table: Cells, width: int, i: int, left: int) -> float:
    """The chance that element i is in, if `left` more are needed."""
    if left == 0 or table[i * width + left] == -math.inf:
        return 0.0
    return x[i] * math.exp(table[(i + 1) * width + left - 1] - table[i * width + left])


@routine
def log_total_of(state: State, x: Cells, size: int, y: Cells) -> None:
    y[0] = tabulate(x, size, shift(y, 1))


@routine
def log_total_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    if not abs(y[0]) < math.inf:
        return
    width, table, slopes = int(x[size - 1]) + 1, shift(y, 1), mirror(state, x)
    chances = shift(table, size * width)  # of still needing j
    for j in range(width):
        chances[j] = j == width - 1
    for i in range(size - 1):
        for j in range(1, width):
            moved = chances[j] * inclusion(x, table, width, i, j)
            chances[j], chances[j - 1] = chances[j] - moved, chances[j - 1] + moved
            slopes[i] += mirror(state, y)[0] * moved / x[i] if moved else 0.0


@routine
def draw_subset(state: State, x: Cells, size: int, y: Cells) -> None:
    table = shift(y, size - 1)
    possible = abs(tabulate(x, size, table)) < math.inf
    left = int(x[size - 1]) if possible else 0
    width = left + 1
    for i in range(size - 1):
        taken = uniform(state) < inclusion(x, table, width, i, left)
        y[i], left = 1.0 * taken if possible else math.nan, left - taken


def _table_size(size: int) -> int:
    return size * (size + 1)


LOG_TOTAL = ArrayFunction(log_total_of, log_total_adjoint, Range(), _table_size, _table_size)
SUBSET = ArrayFunction(draw_subset, None, TRUTH, _table_size, _table_size, random=True)


def _joined(w: Tensor, n: Expr) -> Tensor:
    return concatenate([w, w.scalar(n)])


distribution(
    "dsample",
    "n ones among zeros, in proportion to the product of the ones' weights w",
    {"w": NON_NEGATIVE.array(), "n": COUNT},
    discrete=True,
    rank=1,
    shape=lambda w, n: (w.sizes,),
    geometry="counts",
    support=lambda w, n: (0, 1),
    requirements=(
        Requirement(
            lambda x, w, n: n <= w.like(w.expr > 0).sum(), "needs {n} weights above 0 in {w}"
        ),
        Requirement(lambda x, w, n: equal(x.sum(), n), "needs the ones to number {n}"),
    ),
    log_density=lambda x, w, n: [
        x.like(times(x.expr, log(w.expr))),
        -_joined(w, n).call(LOG_TOTAL).expr,
    ],
    draw=lambda w, n: _joined(w, n).call(SUBSET, w.sizes),
)
