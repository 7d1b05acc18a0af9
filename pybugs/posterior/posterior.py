"""What must be sampled, what can be simulated afterwards, and the density of the former."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pybugs import thresholds
from pybugs.algebra.expr import Expr
from pybugs.algebra.links import Links, components
from pybugs.algebra.logic import is_truth
from pybugs.algebra.memory import COMPUTED, KNOWN, UNKNOWN, Memory
from pybugs.algebra.ragged import groups_of, join, spans
from pybugs.algebra.steps import Cut, Definition, Plate, Term, cells_read, cells_written, rows_of
from pybugs.algebra.tensor import Tensor, concatenate
from pybugs.algebra.traverse import evaluate, take
from pybugs.algebra.workspace import Workspace
from pybugs.graph import Family, Graph
from pybugs.graph.causes import first_cause
from pybugs.graph.zeros import constant_cells
from pybugs.library.distribution import UNBOUNDED
from pybugs.posterior.density import Density, pruned
from pybugs.posterior.support import tightened


@dataclass(frozen=True)
class Stage:
    """Unknowns that are sampled given the cuts above them."""

    density: Density
    cuts: list[Definition]  # the steps that bring those up to date


class Posterior:
    """Works on its own copy of the memory, since it narrows ranges and adds cells."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.space = Workspace(graph.memory.copy(), list(graph.space.steps))
        self.sampled, self.forward = _split_by_evidence(graph, self.space)
        self.constants = constant_cells(graph)  # and their values
        self.pivots: list[Plate] = []  # cells that a fixed total determines
        for family in self.sampled:
            self._declare(family)
        terms = [term for family in self.sampled for term in self._terms(family)]
        self.space.steps += self.pivots
        self.cells = np.sort(cells_written(self.sampled))
        needed = replace(self.space, steps=self.space.needed_by(terms))
        density = Density(
            needed, tightened(self.memory, terms)[0], self.cells, self.sampled
        ).inlined()
        terms, narrowed = tightened(self.memory, density.terms)
        density = replace(density, terms=pruned(terms))
        density = density.inlined() if narrowed else density
        self.density = replace(density, terms=self._without_constants(density.terms))
        self._check_proper()

    @property
    def memory(self) -> Memory:
        return self.space.memory

    def _declare(self, family: Family) -> None:
        memory, entry = self.memory, family.distribution
        if entry.geometry in ("simplex", "positive definite") and family.observed.any():
            self._refuse_partly_observed(family)
        constants, values = self.constants
        own = np.isin(constants, family.cells) if family.layout.shape else slice(0)
        memory.kind[constants[own]], memory.value[constants[own]] = KNOWN, values[own]
        if entry.geometry == "simplex":
            self.space.simplexes.update(
                map(tuple, np.split(family.cells, family.layout.starts[1:-1]))
            )
        cells = family.writes()[1]
        memory.integer[cells], memory.finite[cells] = entry.discrete, True

    def _refuse_partly_observed(self, family: Family) -> None:
        if len(rows := family.writes()[0]):
            reason = f"a node from {family.distribution.name} must be observed whole or not at all"
            raise family.refuse(reason, int(rows[0]))

    def _terms(self, family: Family) -> list[Term]:
        if family.distribution.totals:
            return self._fix_sum(family)
        if family.distribution.geometry == "counts":
            self._fix_total(family)
        if _is_truth_of_a_test(family):
            # With ones and zeros apart, dbern(step(x)) is a plain bound on x.
            values = self.memory.value[family.cells]
            masks = values == 0, values == 1, np.isnan(values)
            return [term for mask in masks for part in family.where(mask) for term in part.terms()]
        return [*family.terms(), *family.edges()]

    def _pivot(self, parts: Tensor, cells: np.ndarray, chosen: np.ndarray, total: Expr) -> None:
        """Make each chosen element of `parts`, one in a row, what the others leave of the total."""
        rows = parts.row[chosen]
        others = np.setdiff1d(spans(parts.starts[rows], parts.sizes[rows]), chosen)
        rest = Tensor(self.space, self.memory.read(cells[others]), len(rows))
        remainder = take(total, rows) - _sum_in_runs(rest.shaped(parts.sizes[rows] - 1))
        self.memory.kind[cells[chosen]] = COMPUTED
        self.pivots.append(Plate(cells[chosen], remainder))

    def _fix_sum(self, family: Family) -> list[Term]:
        """An observed sum determines one of its terms, so the others can move freely."""
        memory, parts = self.memory, concatenate(family.parameters)
        cells, left = parts.cells(), np.ones(family.count, bool)
        own, earlier = (
            cells_read([*readers, *self.space.needed_by(readers)])
            for readers in ([family], self.pivots)
        )
        once = np.bincount(own, minlength=memory.size)[cells] == 1
        free = np.flatnonzero((memory.kind[cells] == UNKNOWN) & once & ~np.isin(cells, earlier))
        if len(free):
            # A continuous term must give way before any discrete one.
            free = free[np.lexsort((~memory.integer[cells[free]], parts.row[free]))]
            chosen = _last_in_each_row(parts, free)
            for alike in groups_of(memory.integer[cells[chosen]] * 1):
                self._pivot(parts, cells, chosen[alike], family.value.expr)
            left[parts.row[chosen]] = False
        return [term for rest in family.where(left) for term in rest.terms()]

    def _fix_total(self, family: Family) -> None:
        """Unknown counts sum to N, which determines the last of them."""
        if len(free := np.flatnonzero(self.memory.kind[family.cells] == UNKNOWN)):
            chosen = _last_in_each_row(family.layout, free)
            self._pivot(family.layout, family.cells, chosen, family.parameters[1].expr)

    def _without_constants(self, terms: list[Term]) -> list[Term]:
        """Drop the rows that no unknown affects, once they are seen to be possible."""
        known = [self.memory.known_rows(term.expr, term.count) for term in terms]
        for term in rows_of(terms, known):
            values = np.broadcast_to(evaluate(term.expr, self.memory.value), term.count)
            if not np.isfinite(values).all():
                cell = int(term.owner[np.argmin(np.isfinite(values))])
                reason = "has a density of zero (or none that is finite), whatever the unknowns are"
                reason = f"{self.graph.label(cell)} {reason}"
                raise first_cause(self.graph, cell, reason) or self.graph.refuse(reason, cell)
        return rows_of(terms, [~rows for rows in known])

    def _check_proper(self) -> None:
        memory, cells = self.memory, self.cells
        empty = cells[memory.low[cells] > memory.high[cells]]
        if len(empty):
            ends = f"at least {memory.low[empty[0]]:.6g} and at most {memory.high[empty[0]]:.6g}"
            raise self.graph.refuse(
                f"{self.graph.label(empty[0])} would have to be {ends}", empty[0]
            )
        read = memory.mask(cells_read([*self.density.stored(), *self.density.terms]))
        adrift = cells[~read[cells] & np.isinf(memory.high[cells] - memory.low[cells])]
        if len(adrift):
            reason = "has an improper prior and no data below it, so it has no posterior"
            raise self.graph.refuse(f"{self.graph.label(adrift[0])} {reason}", adrift[0])

    def stages(self, density: Density) -> list[Stage]:
        """One stage, or with `cut`, one for each depth below it."""
        space = density.space
        cuts = [step for step in space.steps if isinstance(step, Cut)]
        if not cuts:
            return [Stage(density, [])] if len(density.cells) else []
        left, stages, done = density.cells, [], np.zeros(0, np.int64)
        while len(left):
            waiting = cells_written(space.affected_by(left, space.steps))
            stale = np.intersect1d(waiting, cells_written(cuts))
            late = _connected(density, left, stale)
            if late.all():
                cell = int(np.intersect1d(left, cells_read(space.needed_for(stale)))[0])
                reason = "is both above a cut and, through shared unknowns, below it; cut those too"
                raise self.graph.refuse(f"{self.graph.label(cell)} {reason}", cell)
            now, left = left[~late], left[late]
            own = density.around(now)
            above = space.affected_by(done, space.needed_by(own.terms)) if len(done) else []
            stages.append(Stage(own, above))
            done = join([done, now])
        return stages


def _last_in_each_row(tensor: Tensor, elements: np.ndarray) -> np.ndarray:
    return elements[np.flatnonzero(np.diff(tensor.row[elements], append=-1))]


def _sum_in_runs(x: Tensor) -> Expr:
    """Long rows are summed run by run, so that a change of one element costs one run."""
    if (longest := int(x.sizes.max())) <= thresholds.LONGEST_PLAIN_SUM:
        return x.sum()
    width = math.isqrt(longest)
    runs = x.shaped(-(-x.sizes // width))
    sizes = np.minimum(x.sizes[runs.row] - width * runs.indices[0], width)
    return runs.like(Tensor(x.space, x.expr, runs.count, (sizes,)).sum()).sum()


def _is_truth_of_a_test(family: Family) -> bool:
    trials = family.trait(family.distribution.as_binomial)
    return bool(trials) and is_truth(trials[0]) and trials[1].equals(1)


def _connected(density: Density, cells: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Which of the cells are tied to a seed by a chain of terms."""
    steps, terms = density.touching(join([cells, seeds]))
    space = density.space
    links = Links([*steps, *terms], space.memory.mask(join([cells, seeds, cells_written(steps)])))
    labels = components(*links.edges(), links.size)
    return np.isin(labels[links.vertices(cells)], labels[links.vertices(seeds)])


def _split_by_evidence(graph: Graph, space: Workspace) -> tuple[list[Family], list[Family]]:
    """The nodes that are evidence or have some below them, and the rest."""
    links, families = graph.links(), graph.families
    first = links.first[len(graph.space.steps) :]
    seeds, bounds = [], []
    for start, family in zip(first, families):
        bounded = family.limits != UNBOUNDED or family.mutual
        seeds.append(start + np.flatnonzero(family.observed | bounded | (not family.can_draw)))
        bounds += [replace(family, mutual=False).reads()[1]] if family.mutual else []
    above = links.reached(join([*seeds, links.vertices(join(bounds))]), backward=True)
    masks = links.by_step(above)[len(graph.space.steps) :]
    return (
        [part.on(space) for family, mask in zip(families, masks) for part in family.where(mask)],
        [part.on(space) for family, mask in zip(families, masks) for part in family.where(~mask)],
    )
