"""Functions of a random node's distribution: replicates, p-values, densities and the deviance.

Their cells are reserved while statements are read, and defined once all families exist.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pybugs.algebra.elementary import exp
from pybugs.algebra.expr import Expr, add, load
from pybugs.algebra.logic import clip, where
from pybugs.algebra.memory import KNOWN, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Definition, Plate
from pybugs.algebra.tensor import Tensor, total_of
from pybugs.errors import BugsError
from pybugs.graph.family import Family
from pybugs.graph.relocation import footprint, relocated
from pybugs.graph.scope import Scope
from pybugs.graph.variables import Frame
from pybugs.library.derived import log_density_at
from pybugs.library.distribution import UNBOUNDED
from pybugs.library.function import conform
from pybugs.syntax import Apply, Name

if TYPE_CHECKING:
    from pybugs.graph.graph import Graph


def _named_cells(scope: Scope, call: Apply, frame: Frame) -> tuple[Tensor, np.ndarray]:
    name = call.args[0]
    if isinstance(name, Name) and name.name in scope.defined:
        values = scope.tensor(name, frame)
        chosen = scope.select(name, frame, scope.extents(name))
        if not chosen.unknown:
            return values, scope.addresses(name, frame, chosen)
    raise BugsError(f"{call.name} needs a node that ~ defines, with fixed indices", name.place)


def _by_family(
    graph: Graph, call: Apply, cells: np.ndarray
) -> Iterator[tuple[Family, np.ndarray, np.ndarray]]:
    """Each family that has some of the cells: where these are among them, and among its own."""
    left = np.ones(len(cells), bool)
    for family in graph.families:
        if len(at := np.flatnonzero(np.isin(cells, family.cells))):
            order = np.argsort(family.cells)
            left[at] = False
            yield family, at, order[np.searchsorted(family.cells, cells[at], sorter=order)]
    if left.any():
        name = graph.label(cells[np.argmax(left)])
        raise BugsError(f"{call.name} needs a distribution for {name}, which has none", call.place)


def _redrawn(
    graph: Graph, call: Apply, cells: np.ndarray, groups: np.ndarray, targets: np.ndarray
) -> list[Definition]:
    """Steps that draw the cells anew into `targets`; within a group, a vector is drawn once."""
    space = replace(graph.space, steps=[])
    for family, at, elements in _by_family(graph, call, cells):
        row = family.layout.row[elements]
        pairs, back = np.unique(groups[at] * family.count + row, return_inverse=True)
        again = replace(family.take(pairs % family.count).on(space), limits=UNBOUNDED)
        if not again.can_draw:
            name = f"{graph.label(cells[at[0]])} from {family.distribution.name}"
            raise BugsError(f"{call.name} cannot draw {name}", call.place)
        fresh = space.memory.allocate(len(again.cells))
        drawn = replace(again, cells=fresh).draw()
        position = again.layout.starts[back] + elements - family.layout.starts[row]
        space.steps += [drawn, Plate(targets[at], load(fresh[position]))]
    return space.steps


def _below_new_parents(
    graph: Graph, call: Apply, steps: list[Definition], targets: np.ndarray
) -> list:
    """A copy of the steps and of what they read, in which random parents are drawn anew."""
    memory = graph.memory
    steps = graph.space.needed_for(targets, [*graph.space.steps, *steps])
    cells = np.unique(join([footprint(step)[1] for step in steps]))
    copies = memory.allocate(len(cells))
    known = memory.kind[cells] == KNOWN
    memory.kind[copies[known]], memory.value[copies[known]] = KNOWN, memory.value[cells[known]]

    def move(addresses: np.ndarray) -> np.ndarray:
        return copies[np.searchsorted(cells, addresses)]

    parents = np.unique(join([step.reads()[1] for step in steps]))
    parents = parents[memory.kind[parents] == UNKNOWN]
    return [
        *_redrawn(graph, call, parents, 0 * parents, move(parents)),
        *(relocated(step, move) for step in steps),
        Plate(targets, load(move(targets))),
    ]


def replicate(scope: Scope, call: Apply, frame: Frame) -> Tensor:
    values, cells = _named_cells(scope, call, frame)
    targets = scope.space.memory.allocate(len(cells))

    def define(graph: Graph) -> None:
        steps = _redrawn(graph, call, cells, values.row, targets)
        if "prior" in call.name:
            steps = _below_new_parents(graph, call, steps, targets)
        graph.space.steps += steps

    scope.deferred.append(define)
    scope.reports.append((call, targets))
    return values.like(load(targets))


def p_value(scope: Scope, call: Apply, frame: Frame) -> Tensor:
    again = replicate(scope, call, frame)
    return again.like(again.expr < scope.tensor(call.args[0], frame).expr)


def at_value(scope: Scope, call: Apply, frame: Frame) -> Tensor:
    """`cumulative`, `density` or `deviance` of one node for each row."""
    values, cells = _named_cells(scope, call, frame)
    x = scope.tensor(call.args[1], frame)
    conform(values, x, "the node and the value")
    targets = scope.space.memory.allocate(frame.count)
    if not values.sizes.all():
        raise BugsError(f"{call.name} needs a node, but this range is empty", call.place)

    def define(graph: Graph) -> None:
        for family, rows, elements in _by_family(graph, call, cells[values.starts[:-1]]):
            own, given = family.take(family.layout.row[elements]), x.take(rows)
            if (own.layout.sizes != given.sizes).any() or (
                own.owner != family.cells[elements]
            ).any():
                raise BugsError(f"{call.name} needs one whole node", call.args[0].place)
            own = replace(own, cells=graph.space.store(given.expr, given.count), limits=UNBOUNDED)
            if call.name == "cumulative":
                result = _cumulative(own, call)
            else:
                result = (
                    exp(_log_density(own)) if call.name == "density" else -2 * _log_density(own)
                )
            graph.space.steps.append(Plate(targets[rows], result))

    scope.deferred.append(define)
    return values.scalar(load(targets))


def _log_density(family: Family) -> Expr:
    x, (low, high) = family.value, family.truncation
    plain = log_density_at(family.distribution, x, family.parameters)
    if family.truncation == UNBOUNDED:
        return plain
    return where((x.expr < low) | (x.expr > high), -math.inf, plain - family.normaliser())


def _cumulative(family: Family, call: Apply) -> Expr:
    entry, (low, high), x = family.distribution, family.truncation, family.value.expr
    if entry.log_tails is None:
        raise BugsError(f"{entry.name} has no distribution function", call.place)
    mass = entry.log_probability((low, clip(x, low, high)), family.arguments)
    return where(x < low, 0, exp(mass - family.normaliser()))


def define_deviance(graph: Graph, target: np.ndarray) -> None:
    """-2 log p(observations | their parents). A childless censored node counts as its interval."""
    space, parts = graph.space, []
    read = space.memory.mask(join([step.reads()[1] for step in [*space.steps, *graph.families]]))
    for family in graph.families:
        entry = family.distribution
        if entry.function or family.mutual:
            continue
        for seen in family.where(family.observed):
            total = total_of(*(piece.operand for piece in seen.densities()))
            parts.append((total - seen.normaliser(), seen.count))
        if family.limits != UNBOUNDED and entry.log_tails:
            for unseen in family.where(~family.observed & ~read[family.owner]):
                mass = entry.log_probability(unseen.bounds, unseen.arguments)
                parts.append((mass - unseen.normaliser(), unseen.count))
    sums = (Tensor(space, expr, 1).shaped(count).sum() for expr, count in parts)
    step = Plate(target, -2 * add(*sums))
    space.steps.append(step)
