"""An intrinsic autoregression along the eigenvectors of its neighbourhood matrix.

There its prior makes the components independent, so each can be centred by itself: the data
decide the smooth ones, and the prior the rough.
"""

from dataclasses import dataclass

import numpy as np

from pybugs import thresholds
from pybugs.algebra.expr import Expr, Range, const, load
from pybugs.algebra.memory import KNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import ArrayFunction, Plate
from pybugs.algebra.tensor import Tensor, concatenate
from pybugs.algebra.workspace import Workspace
from pybugs.graph import Family
from pybugs.library.spatial import Neighbours
from pybugs.native import Cells, State, mirror, routine, shift
from pybugs.posterior.coordinates import Coordinates, Learner
from pybugs.posterior.density import Density
from pybugs.rules.centring.effects import Effects, unbounded_families
from pybugs.rules.rule import Centring
from pybugs.rules.smooth.nuts import dot


@routine
def _add_rows(matrix: Cells, n: int, weights: Cells, total: Cells) -> None:
    for i in range(n):
        row, weight = shift(matrix, i * n), weights[i]
        for k in range(n):
            total[k] += weight * row[k]


@routine
def combine(state: State, x: Cells, size: int, y: Cells) -> None:
    """x holds the address of a square matrix, and a weight for each of its rows."""
    for k in range(size - 1):
        y[k] = 0.0
    _add_rows(shift(state, int(x[0])), size - 1, shift(x, 1), y)


@routine
def combine_adjoint(state: State, x: Cells, size: int, y: Cells) -> None:
    matrix, n = shift(state, int(x[0])), size - 1
    for i in range(n):
        mirror(state, x)[1 + i] += dot(shift(matrix, i * n), mirror(state, y), n)


@routine
def project(state: State, x: Cells, size: int, y: Cells) -> None:
    """The inverse of `combine`, for orthonormal rows."""
    matrix, n = shift(state, int(x[0])), size - 1
    for i in range(n):
        y[i] = dot(shift(matrix, i * n), shift(x, 1), n)


_COMBINE = ArrayFunction(combine, combine_adjoint, Range(), cost=lambda size: size * size / 2)
_PROJECT = ArrayFunction(project, range=Range(), cost=lambda size: size * size / 2)


@dataclass(frozen=True)
class Spectrum:
    cells: np.ndarray  # of the areas that have neighbours
    precision: Expr  # of each component
    vectors: int  # the address of the eigenvectors, as rows

    def _apply(self, function: ArrayFunction, space: Workspace, x: Expr) -> Expr:
        vector = Tensor(space, x, 1).shaped(len(self.cells))
        return (
            concatenate([vector.scalar(self.vectors), vector]).call(function, len(self.cells)).expr
        )

    def components(self, space: Workspace) -> Expr:
        return self._apply(_PROJECT, space, load(self.cells))

    def field(self, space: Workspace, components: Expr) -> Expr:
        return self._apply(_COMBINE, space, components)


def _spectra(family: Family) -> list[Spectrum]:
    """One for each node that is small enough and has fixed weights."""
    found = []
    for node in (family.take(np.array([row])) for row in range(family.count)):
        assert node.distribution.as_intrinsic_field
        adj, weights, num, tau = node.distribution.as_intrinsic_field(*node.arguments)
        graph, size = Neighbours.of(adj, num), num.count
        if weights.expr.op != "const" or not 1 < size <= thresholds.MOST_ROTATED_AREAS:
            continue
        matrix, linked = np.zeros((size, size)), np.flatnonzero(graph.linked)
        np.add.at(matrix, (graph.area, graph.other), -weights.expr.data)
        matrix = (np.diag(-matrix.sum(axis=1)) + matrix)[np.ix_(linked, linked)]
        values, vectors = np.linalg.eigh(matrix + 1 / max(len(linked), 1))
        # Separate islands have a flat direction each, for which any small precision will do.
        if (proper := values > 1e-9).any():
            values = np.maximum(values, 1e-3 * values[proper].min())
            address = family.space.memory.allocate(vectors.size, KNOWN, vectors.T.ravel())[0]
            found.append(Spectrum(node.cells[linked], tau * values, int(address)))
    return found


def _centre_fields(density: Density, coordinates: Coordinates) -> Learner | None:
    if not any(family.distribution.as_intrinsic_field for family in density.families):
        return None
    effects, space = Effects(coordinates), coordinates.space
    for family in unbounded_families(density):
        involved = join([family.cells, family.reads()[1]])
        if (
            family.distribution.as_intrinsic_field
            and not np.isin(involved, coordinates.barred).any()
        ):
            for spectrum in _spectra(family.on(space)):
                seen = spectrum.components(coordinates.inverse)
                x = effects.standardise(spectrum.cells, seen, const(0.0), spectrum.precision)
                space.steps.append(Plate(spectrum.cells, spectrum.field(space, x)))
    return effects.learner()


SPATIAL_CENTRING = Centring("spatial centring", _centre_fields)
