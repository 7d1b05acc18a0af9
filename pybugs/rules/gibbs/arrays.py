"""Simplexes and positive definite matrices, whose cells cannot move one at a time."""

import numpy as np

from pybugs.algebra.expr import const, load, slope
from pybugs.algebra.linear import LOG, ONE, Basis, X, expansion
from pybugs.algebra.logic import valid
from pybugs.algebra.matrices import LOG_DET
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Call, Plate, Term
from pybugs.algebra.tensor import transpose
from pybugs.algebra.traverse import substitute
from pybugs.graph import Family
from pybugs.graph.family import Edge
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Item, Loop
from pybugs.library.multivariate import dirichlet_draw, wishart_draw
from pybugs.posterior.blankets import Blankets
from pybugs.posterior.collapse import leaves_among
from pybugs.posterior.coordinates import Coordinates
from pybugs.posterior.density import Density
from pybugs.rules.context import Context, Moving
from pybugs.rules.gibbs.slicing import slices_of
from pybugs.rules.rule import Update


def _conjugate_arrays(density: Density, context: Context) -> list[Update]:
    updates = []
    for family in density.constrained_arrays():
        blankets = context.blankets(density)
        if items := exact_array_draw(blankets.density, family):
            name = "Dirichlet" if family.distribution.geometry == "simplex" else "Wishart"
            items = [*items, *blankets.after_changing(family.cells)]
            why = "its full conditional is one"
            updates.append(
                Update(f"conjugate {name}", why, family.cells, items, refresh=blankets.schedule)
            )
    return updates


def _array_slices(density: Density, context: Context) -> list[Update]:
    coordinates = Coordinates(density.space.fork())
    for family in density.constrained_arrays():
        coordinates.add_arrays(family)
    if not coordinates.old:
        return []
    old, new = join(coordinates.old), join(coordinates.new)
    blankets = Blankets(coordinates.applied_to(density.around(old)), context.linker)
    sweep = [slices_of(blankets, new), *coordinates.forward()]
    why = "not conjugate, so it moves in unconstrained coordinates"
    return [Update("slice", why, old, sweep, coordinates.inverse.steps, refresh=blankets.schedule)]


CONJUGATE_ARRAYS = Moving("conjugate arrays", _conjugate_arrays)
ARRAY_SLICES = Moving("array slices", _array_slices)


def exact_array_draw(density: Density, family: Family) -> list[Item] | None:
    """Items that draw Dirichlet or Wishart nodes from their full conditional, if it is one.

    The coefficients of log x, or of x and log det x, are summed into the mirror of those cells.
    """
    space, simplex = density.space.fork(), family.distribution.geometry == "simplex"
    family, (steps, terms) = family.on(space), density.touching(family.cells)
    nodes = set(zip(family.owner.tolist(), family.layout.sizes.tolist()))
    tables = [step.table for step in steps if isinstance(step, Call) and step.function is LOG_DET]
    determinants = np.concatenate([np.zeros((0, 4), np.int64), *tables])
    if len(steps) > (0 if simplex else len(tables)):
        return None
    if not nodes.issuperset(map(tuple, determinants[:, :2].tolist())):
        return None
    cells = join([family.cells, determinants[:, 2]])
    sums = _coefficient_sums(terms, space.memory.mask(cells), LOG if simplex else X)
    if sums is None:
        return None
    before, summed = len(space.steps), family.layout.like(slope(family.cells))
    if simplex:
        unknown = np.isin(family.cells, family.writes()[1])
        drawn = dirichlet_draw(summed.like((summed.expr + 1) * unknown))
    else:
        power = slope(determinants[:, 2])
        powers = space.memory.allocate(family.count)
        order = np.argsort(family.owner)
        node = order[np.searchsorted(family.owner[order], determinants[:, 0])]
        sums += [
            Plate(powers, const(0.0)),
            Loop([Output(power, load(powers[node]), adds=True)], len(node)),
        ]
        scale = summed.like(-summed.expr - transpose(summed).expr)
        drawn = wishart_draw(scale, 2 * load(powers) + (family.layout.shape[0] + 1.0))
    clear = Loop([Output(const(0.0), load(cells), mirrored=True)], len(cells))
    return [clear, *sums, *space.steps[before:], Plate(family.cells, drawn.expr)]


def _coefficient_sums(terms: list[Term], ours: np.ndarray, basis: Basis) -> list[Item] | None:
    loops: list[Item] = []
    for term in (term for term in terms if not isinstance(term, Edge)):
        # A draw is always valid. With a power of 0, that test is all that is left of log det x.
        expr = substitute(term.expr, {valid(x): const(1.0) for x in leaves_among(term, ours)})
        outputs = []
        for leaf in leaves_among(Term(term.owner, expr), ours):
            found = expansion(expr, leaf)
            if found is None or found.keys() - {ONE} != {basis}:
                return None
            if leaves_among(Term(term.owner, found[basis]), ours):
                return None
            outputs.append(Output(found[basis], leaf, adds=True, mirrored=True))
        loops.append(Loop(outputs, term.count))
    return loops
