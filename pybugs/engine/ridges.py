"""Directions that the data do not identify, as a reason why chains crawl.

The *likelihood* here is the density without the priors whose parameters are fixed, and with labels
summed out, so a hierarchy counts as evidence. A *move* shifts, scales or rotates some unknowns. The
likelihood is flat along a sum of moves if its slope along that is the same at every draw: zero, or
what a change of scale does to the volume. That holds to rounding or not at all, so a direction that
is only weakly identified never passes. It is a *ridge* if the priors leave room along it, and the
chains have gone far.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations, islice

import networkx as nx
import numpy as np

from pybugs.algebra.memory import COMPUTED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import rows_of
from pybugs.engine.chains import one_blas_thread
from pybugs.engine.ensemble import Ensemble
from pybugs.engine.findings import LEVEL, OTHER, ROTATION, SCALE, Ridge
from pybugs.graph.evaluation import run_on
from pybugs.graph.variables import Variable
from pybugs.kernels.program import Linker
from pybugs.kernels.repetition import replay
from pybugs.kernels.state import new_state
from pybugs.native import MIRROR
from pybugs.plan.registry import NORMAL_BLOCK, SUMS
from pybugs.posterior.objective import Objective
from pybugs.posterior.posterior import Posterior
from pybugs.rules.reduction import reduce
from pybugs.rules.rule import Integrating

_POINTS = 320  # draws at which slopes are taken; they must well outnumber the moves
_MOST_MOVES = 200
_MOST_SINGLE = 120  # cells with a move of their own; those of larger variables move in patterns
_MOST_UNKNOWNS = 50_000  # their slopes take 128 MB
_SHORT_AXIS = 8  # it may list factors or outcomes, each with its own level and scale
_FLAT = 1e-6  # a slope, beside the sizes of its terms; some derivatives are differences
_FAR = 4.0  # a cell's spread along a ridge, in its sds given all other unknowns

type _Move = tuple[np.ndarray, np.ndarray]  # columns, and point × column: the speed of each


@dataclass(frozen=True)
class _Chart:
    """A function of each unknown, in which a ridge may be straight."""

    kind: str
    speed: Callable[[np.ndarray, np.ndarray], np.ndarray]  # 1 / its slope, of (x, x is positive)
    # For the identified combination of two nodes that move apart, and of two that move together.
    apart: str = ""
    together: str = ""


_CHARTS = (
    _Chart(LEVEL, lambda x, _: np.ones_like(x), "{} + {}", "{} - {}"),
    _Chart(SCALE, lambda x, _: x, "{} * {}", "{} / {}"),
    _Chart(OTHER, lambda x, positive: np.where(positive, x, 1)),  # as in b * exp(a)
    _Chart(OTHER, lambda x, _: x * x, "1 / {} + 1 / {}"),
    _Chart(OTHER, lambda x, _: 1 / x, "{}^2 + {}^2"),
    _Chart(OTHER, lambda x, _: 1 + np.exp(x), "ilogit({}) * ilogit({})"),
)


class _Likelihood:
    """Compiled for its slopes, once the rules have integrated out what they can."""

    def __init__(self, posterior: Posterior, rules: Sequence[Integrating]) -> None:
        self._posterior, self._linker = posterior, Linker()
        memory = self._memory = posterior.memory.copy()
        space = replace(posterior.density.space.fork(), memory=memory)
        families = [family.on(space) for family in posterior.density.families]
        reduction = reduce(replace(posterior.density, space=space, families=families), rules)
        density = reduction.density
        top = [
            family.owner
            for family in density.unknown_families()
            if not family.distribution.discrete
            and all(memory.known_rows(p.expr, p.count).all() for p in family.parameters)
        ]
        constrained = join([family.cells for family in density.constrained_arrays()])
        self._free = np.setdiff1d(density.cells[~memory.integer[density.cells]], constrained)
        self._programs: list[np.ndarray] = []  # for the slopes of the likelihood, and of the priors
        if len(self._free) < 2:
            return
        for is_data, collapses in ((True, reduction.collapses), (False, [])):
            rows = [np.isin(term.owner, join(top), invert=is_data) for term in density.terms]
            part = replace(density, terms=rows_of(density.terms, rows))
            objective = Objective(part, self._free, collapses)
            if objective.has_gradient:
                items = [*reduction.enter, *objective.prepare, *objective.gradient()]
                self._programs.append(self._linker.program(items))
        self._linker.link()

    def ridges(self, draws: np.ndarray) -> list[Ridge]:
        if len(self._programs) < 2:
            return []
        bits = np.random.SFC64(0)
        state = new_state(self._memory, bits)
        cells, mirrored = self._posterior.cells, self._free + state.view(np.int64)[MIRROR]
        both = np.array(
            [replay(state, one, cells, draws, mirrored)[:-1].T for one in self._programs]
        )
        usable = np.isfinite(both).all(axis=(0, 2))
        if usable.mean() < 0.9:
            return []
        felt = np.median(abs(both[0, usable]), axis=0) > 0
        slopes, pulls = both[:, usable][:, :, felt]
        try:
            return _Slopes(self._posterior, draws[usable], self._free[felt], slopes, pulls).ridges()
        except np.linalg.LinAlgError:  # the chains have run off to where products overflow
            return []


class RidgeFinder:
    """It works on copies of the chains, so it changes no draw."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior
        self._likelihood = cache(lambda *rules: _Likelihood(posterior, rules))

    def find(self, ensemble: Ensemble) -> list[Ridge]:
        if len(self._posterior.cells) > _MOST_UNKNOWNS or any(s.cuts for s in ensemble.plan.stages):
            return []
        with np.errstate(all="ignore"), one_blas_thread():
            draws = _most_typical_first(ensemble.foresee(-(-_POINTS // len(ensemble.chains.all))))
            # Two variances that add up show only once the effects between them are gone.
            found = self._likelihood(*SUMS).ridges(draws)
            return found or self._likelihood(*SUMS, NORMAL_BLOCK).ridges(draws)


@dataclass(frozen=True, eq=False)
class _Slopes:
    posterior: Posterior
    draws: np.ndarray  # of all unknowns
    cells: np.ndarray  # the continuous ones that the likelihood feels
    slopes: np.ndarray  # draw × those
    pulls: np.ndarray  # the same for the priors

    @cached_property
    def _points(self) -> np.ndarray:
        return self.draws[:, np.searchsorted(self.posterior.cells, self.cells)]

    @cached_property
    def _stiffness(self) -> np.ndarray:
        """About 1 over each cell's sd given all others."""
        return _robust_sd(self.slopes, axis=0)

    @cached_property
    def _members(self) -> dict[Variable, np.ndarray]:
        """The columns of each variable, the smallest first."""
        shown, variables = self.posterior.graph.shown(self.cells), self.posterior.graph.variables
        found = {
            v: np.flatnonzero((shown >= v.start) & (shown < v.start + v.size))
            for v in sorted(variables.values(), key=lambda variable: variable.size)
        }
        return {variable: own for variable, own in found.items() if len(own)}

    def _indices(self, variable: Variable) -> tuple[np.ndarray, ...]:
        cells = self.posterior.graph.shown(self.cells[self._members[variable]])
        return np.unravel_index(cells - variable.start, variable.shape or (1,))

    def ridges(self) -> list[Ridge]:
        found, explained = list[Ridge](), np.zeros(len(self.cells), bool)
        positive = self.posterior.memory.low[self.cells] >= 0
        for chart in (None, *_CHARTS):
            speeds = chart.speed(self._points, positive) if chart else np.ones_like(self._points)
            flat = self._loose(self._shifts(speeds) if chart else self._turns())
            travel = (self._points - self._points.mean(axis=0)) * self._stiffness @ flat.T
            _, spreads, axes = np.linalg.svd(travel / np.sqrt(len(travel)), full_matrices=False)
            motions = spreads[:, None] * axes @ flat
            motions = motions[abs(motions).max(axis=1, initial=0) > _FAR / 2]
            moved = np.linalg.norm(motions, axis=0) > _FLAT * abs(motions).max(initial=0)
            if (moved & ~explained).any():
                explained |= moved
                steps = motions / self._stiffness
                kind, combination = chart.kind if chart else ROTATION, ""
                if chart and len(steps) == 1:
                    combination = self._combination(chart, steps[0] / speeds[0], moved)
                found.append(self._described(kind, steps, moved, combination))
        return found

    def _shifts(self, speeds: np.ndarray) -> Iterator[_Move]:
        singles = 0
        for variable, own in self._members.items():
            if (singles := singles + len(own)) <= _MOST_SINGLE:
                yield from ((column, speeds[:, column]) for column in own[:, None])
                continue
            patterns = [np.ones(len(own))]
            for size, index in zip(variable.shape, self._indices(variable)):
                patterns += [index == k for k in range(size)] if size <= _SHORT_AXIS else [index]
            rows = _spanning(np.array(patterns, float))[2]
            yield from ((own, speeds[:, own] * row) for row in rows)

    def _turns(self) -> Iterator[_Move]:
        """In the plane of each pair of rows, or of columns, that hold only unknowns."""
        for variable, own in self._members.items():
            for size, index in zip(variable.shape, self._indices(variable)):
                for j, k in combinations(range(size if size <= _SHORT_AXIS else 0), 2):
                    first, second = own[index == j], own[index == k]
                    if len(first) == len(second) > 1:
                        speeds = np.hstack([self._points[:, second], -self._points[:, first]])
                        yield join([first, second]), speeds

    def _loose(self, moves: Iterator[_Move]) -> np.ndarray:
        """The flat directions that the priors do not pin down, as they are at the first point.

        They are orthonormal rows, in units of stiffness.
        """
        count = len(self.slopes)
        rates, pulls, directions = [np.ones(count)], [np.zeros(count)], [np.zeros(len(self.cells))]
        for columns, speeds in islice(moves, _MOST_MOVES):
            terms = self.slopes[:, columns] * speeds
            size = np.median(abs(terms).sum(axis=1))
            if size > 0 and np.isfinite(terms / size).all():
                rates.append(terms.sum(axis=1) / size)
                pulls.append((self.pulls[:, columns] * speeds).sum(axis=1) / size)
                directions.append(np.zeros(len(self.cells)))
                directions[-1][columns] = speeds[0] * self._stiffness[columns] / size
        table = np.array(rates).T
        table /= abs(table).max(axis=1, keepdims=True)  # so that no one draw hides the others
        _, sizes, axes = np.linalg.svd(table, full_matrices=False)
        sums = axes[sizes < _FLAT]
        sums *= np.linalg.norm(sums, axis=0) > 100 * _FLAT  # the rest is rounding
        mixes, lengths, flat = _spanning(sums @ np.array(directions))
        # Under a density, the sd of its slope is about 1 over its width.
        pull = (mixes / lengths).T @ sums @ np.nan_to_num(pulls).clip(-1e100, 1e100)
        pull -= np.median(pull, axis=1, keepdims=True)
        turned = np.linalg.svd(pull, full_matrices=False)[0].T
        flat, firmness = turned @ flat, _robust_sd(turned @ pull, axis=1)
        return flat[abs(flat).max(axis=1, initial=0) > _FAR * firmness]

    def _combination(self, chart: _Chart, rates: np.ndarray, moved: np.ndarray) -> str:
        """One that stays as it is, of two nodes or whole variables that move equally fast."""
        graph, parts = self.posterior.graph, list[tuple[str, float]]()
        for variable, own in self._members.items():
            own = own[moved[own]]
            if len(own) > 2 and np.allclose(rates[own], rates[own[0]], rtol=0.02, atol=0):
                parts.append(
                    (f"{variable.name}[{','.join('ijklmn'[: len(variable.shape)])}]", rates[own[0]])
                )
            else:
                parts += [(graph.label(self.cells[at]), rates[at]) for at in own[:_SHORT_AXIS]]
        for (first, rate), (second, other) in sorted(combinations(parts, 2), key=_move_together):
            form = chart.apart if rate * other < 0 else chart.together
            if form and abs(abs(rate / other) - 1) < 0.02:
                return form.format(
                    first, second.replace("[i]", "[j]") if "[i]" in first else second
                )
        return ""

    def _described(
        self, kind: str, steps: np.ndarray, moved: np.ndarray, combination: str
    ) -> Ridge:
        graph = self.posterior.graph
        names = [variable.name for variable, own in self._members.items() if moved[own].any()]
        steady = self._steady(steps.sum(axis=0))
        others = {variable.name for variable in self._members} - set(names)
        observed = {
            name
            for name, variable in graph.variables.items()
            if not np.isin(graph.memory.kind[variable.cells], (UNKNOWN, COMPUTED)).any()
        }
        swayed = nx.restricted_view(graph.digraph, {*steady, *others, *observed} - set(names), [])
        below = {name for source in names for name in nx.descendants(swayed, source)}
        described = graph.describe(self.cells[moved])
        identified = [combination] * bool(combination) + steady
        memory, cells = self.posterior.memory, self.cells[moved]
        unbounded = np.isinf([memory.low[cells], memory.high[cells]]).all()
        endless = bool(kind == LEVEL and unbounded and not self.pulls[:, moved].any())
        return Ridge(kind, len(steps), described, identified, sorted({*names, *below}), endless)

    def _steady(self, step: np.ndarray) -> list[str]:
        """The computed variables that read the moved cells, and yet stay as they are."""
        graph, space = self.posterior.graph, self.posterior.space
        memory, schedule = space.memory.copy(), space.schedule(space.steps)
        step = 1e-3 * step / abs(step * self._stiffness).max()

        def change(step: np.ndarray) -> np.ndarray:
            ends = []
            for sign in (-1, 1):
                memory.value[self.posterior.cells] = self.draws[0]
                memory.value[self.cells] += sign * step
                run_on(memory, schedule)
                ends.append(memory.value.copy())
            return abs(ends[1] - ends[0])

        along, astray = change(step), change(step * np.random.default_rng(0).normal(size=len(step)))
        steady = []
        for name, variable in graph.variables.items():
            cells = variable.cells[graph.memory.kind[variable.cells] == COMPUTED]
            if len(cells) and np.nansum(along[cells]) < 1e-3 * np.nansum(astray[cells]):
                steady.append(name)
        return steady


def _move_together(pair: tuple[tuple[str, float], ...]) -> bool:
    """Sums and products are likelier to be in the text than differences and ratios."""
    return pair[0][1] * pair[1][1] > 0


def _robust_sd(centred: np.ndarray, axis: int) -> np.ndarray:
    return 1.5 * np.median(abs(centred), axis=axis)


def _most_typical_first(draws: np.ndarray) -> np.ndarray:
    gaps = draws - np.median(draws, axis=0)
    distances = np.nan_to_num(abs(gaps) / _robust_sd(gaps, axis=0), posinf=0).sum(axis=1)
    return draws[np.argsort(distances, kind="stable")]


def _spanning(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The singular value decomposition, without the values that are as good as 0."""
    mixes, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    kept = sizes > 1e-9 * sizes.max(initial=0)
    return mixes[:, kept], sizes[kept], axes[kept]
