"""Joint centring, for effects that priors or data tie together: splines, random walks, fields.

Each term of the likelihood is replaced by a normal pseudo-observation of its linear predictor,
learnt in warm-up. With the normal priors these make a quadratic form M, which follows the
hyperparameters. The effects are written as its mode plus M^(-1/2) u, so that u is nearly standard
normal whatever those are. Any pseudo-observations give the same posterior.
"""

import numpy as np

from pybugs import thresholds
from pybugs.algebra.expr import Expr, Range, const, load
from pybugs.algebra.memory import UNKNOWN, Memory
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import ArrayFunction, Plate, Term, reads_by_row
from pybugs.algebra.tensor import Tensor, concatenate
from pybugs.algebra.traverse import evaluate, substitute
from pybugs.algebra.workspace import Workspace
from pybugs.native import Routine
from pybugs.posterior.collapse import summed_by
from pybugs.posterior.coordinates import Coordinates, Learner
from pybugs.posterior.density import Density
from pybugs.posterior.quadratic import Curve, Product, quadratic_part
from pybugs.rules.centring import transport
from pybugs.rules.normal.precision import Precision, precision_of
from pybugs.rules.rule import Centring
from pybugs.solvers.closure import Closure

_STEP = 1e-3  # of the differences that give a curve's slope and curvature


def _centre_jointly(density: Density, coordinates: Coordinates) -> Learner | None:
    found, memory = quadratic_part(density, curves=True), density.space.memory
    curves = found.curves
    summands = sum(curve.count * len(curve.form) ** 2 / 2 for curve in curves)
    if not 0 < summands < thresholds.MOST_TABLE_ENTRIES:
        return None
    information, pull = ([memory.allocate(c.count, UNKNOWN, 0.0) for c in curves] for _ in range(2))
    learnt, products = join([*information, *pull]), list(found.products)
    memory.set_range(learnt, Range())
    for curve, own, other in zip(curves, information, pull):
        products.append(Product(curve.count, -0.5 * memory.read(own), curve.form, curve.form))
        products.append(Product(curve.count, memory.read(other), curve.form, [(None, const(1.0))]))
    if not (precision := precision_of(memory, found.cells, products)):
        return None
    matrix, cells = _Matrix(memory, precision, learnt), precision.cells
    free = coordinates.replacing(cells, len(cells))
    given = matrix.applied(coordinates.space, free, transport.to_cells, transport.to_cells_adjoint)
    coordinates.space.steps.append(Plate(cells, load(given[:-2], Range())))
    coordinates.jacobians.append(Term(cells[:1], -0.5 * load(given[-1])))
    noise = matrix.applied(coordinates.inverse, cells, transport.to_noise)
    coordinates.inverse.steps.append(Plate(free, load(noise[:-2])))
    coordinates.bar(cells)

    def learn(state: np.ndarray, at: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> None:
        if len(at):
            steepness = np.maximum(-curvature.mean(axis=0), 0)
            state[learnt] = join([steepness, slope.mean(axis=0) + steepness * at.mean(axis=0)])
            matrix.settle(state)

    return Learner(len(cells), [_probes(memory, curve) for curve in curves], learn, joint=True)


def _probes(memory: Memory, curve: Curve) -> tuple[Plate, ...]:
    """They store the predictor, and the curve's slope and curvature there."""
    at = memory.allocate(curve.count)
    step = _STEP * (1 + abs(load(at)))
    below, here, above = (
        substitute(curve.value, {curve.predictor: load(at) + side * step}) for side in (-1, 0, 1)
    )
    differences = (above - below) / (2 * step), (above - 2 * here + below) / step**2
    return Plate(at, curve.predictor), *(Plate(memory.allocate(len(at)), x) for x in differences)


class _Matrix:
    """M in two parts. What only the pseudo-observations change is summed when they are learnt."""

    def __init__(self, memory: Memory, precision: Precision, learnt: np.ndarray) -> None:
        self.precision, self.size = precision, len(precision.rows)
        self.settled = memory.allocate(self.size, UNKNOWN, 0.0)
        self.fixed: list[tuple[np.ndarray, Expr]] = []
        self.moving: list[tuple[np.ndarray, Expr]] = []
        for numbers, values in precision.weights:
            is_fixed = np.isin(reads_by_row(len(numbers), values)[1], learnt).all()
            (self.fixed if is_fixed else self.moving).append((numbers, values))

    def settle(self, state: np.ndarray) -> None:
        precision, weights = self.precision, np.zeros(self.precision.weight_count)
        for numbers, values in self.fixed:
            weights[numbers] = evaluate(values, state)
        summands = weights[precision.weight] * precision.amounts
        state[self.settled] = np.bincount(precision.entries, summands, self.size)

    def _entries(self, space: Workspace) -> Expr:
        precision, cells = self.precision, np.full(self.precision.weight_count, -1)
        for numbers, values in self.moving:
            cells[numbers] = space.store(values, len(numbers))
        # The last entry is the form's constant, which moves no coordinate.
        moves = (cells[precision.weight] >= 0) & (precision.entries < self.size - 1)
        summands = space.memory.read(cells[precision.weight[moves]]) * precision.amounts[moves]
        return load(self.settled) + summed_by(space, precision.entries[moves], self.size, summands)

    def applied(self, space: Workspace, cells: np.ndarray, *routines: Routine) -> np.ndarray:
        """The cells that hold what a function of `transport` makes of these."""
        precision, count = self.precision, len(cells)
        lists = [[precision.starts, precision.rows, precision.updates]]
        closures = [Closure(one, lists, join([]), np.zeros(1, int), None) for one in routines]
        function = ArrayFunction(
            closures[0],
            closures[1] if closures[1:] else None,
            scratch=lambda _: 2 * self.size + count + 2,
            cost=lambda _: 8 * len(precision.updates) + 12 * self.size + 40 * count,
        )
        parts = (self._entries(space), self.size), (load(cells), count)
        inputs = concatenate([Tensor(space, expr, 1).shaped(size) for expr, size in parts])
        return inputs.call(function, count + 2).cells()


JOINT_CENTRING = Centring("joint centring", _centre_jointly)
