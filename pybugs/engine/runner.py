"""Warming chains up, or putting them back where they stood, and drawing from them in rounds."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle

import numpy as np

from pybugs.algebra.memory import Memory
from pybugs.algebra.ragged import join
from pybugs.engine.built import BuiltModel
from pybugs.engine.chains import Chains, one_blas_thread
from pybugs.engine.cuts import unfollowed_cells
from pybugs.engine.ensemble import Ensemble
from pybugs.engine.improper import overflowing
from pybugs.engine.monitors import continuous_cells
from pybugs.engine.record import DIVERGENCES, UNKNOWNS, WORK_DONE, Record, StateLayout
from pybugs.engine.stores import Trace
from pybugs.native import WORK
from pybugs.plan.plan import Plan, Sweep
from pybugs.plan.registry import strategy_from
from pybugs.version import __version__

_FEW_UNKNOWNS = 32  # so few are always recorded
_LARGE_MEMORY = 500_000  # cells


def layout_of(plan: Plan, sweep: Sweep) -> StateLayout:
    digest = hashlib.sha256(f"{__version__} {len(sweep.program)}".encode())
    digest.update(plan.memory.kind.tobytes())
    for update in sweep.updates:
        digest.update(update.method.encode() + np.asarray(update.cells, np.int64).tobytes())
    return StateLayout(
        list(map(str, plan.strategies)), str(sweep.strategy), digest.hexdigest()[:32]
    )


def rebuilt(model: BuiltModel, layout: StateLayout) -> tuple[Plan, Sweep] | None:
    """The plan and sweep that give states this layout, if this installation can build them."""
    try:
        *built, strategy = map(strategy_from, [*layout.strategies, layout.strategy])
    except LookupError:  # another release may have other rules
        return None
    plan = model.plan_with(built)
    sweep = plan.sweep(strategy)
    return (plan, sweep) if layout_of(plan, sweep) == layout else None


@contextmanager
def timed(record: Record, phase: str) -> Iterator[None]:
    clocks = [(record.seconds, time.perf_counter), (record.cpu_seconds, time.process_time)]
    began = [clock() for _, clock in clocks]
    try:
        yield
    finally:
        for (totals, clock), start in zip(clocks, began):
            totals[phase] = totals.get(phase, 0.0) + clock() - start


class Runner:
    """The chains of one record. They draw in step, so that between rounds the record is whole."""

    ensemble: Ensemble

    def __init__(self, model: BuiltModel, record: Record, jobs: int | None) -> None:
        self.model, self.record, self.settings = model, record, record.settings
        self.chains = Chains(self.settings.chains, self.settings.seed, Memory(), jobs)
        self.length = 0  # draws that the chains have made; below the record's while they catch up
        self._looked_for_stuck = False  # what has moved, or was shown to be fixed, stays so

    def prepare(self) -> None:
        """Bring the chains to the last place that the record knows of."""
        record = self.record
        with self.model.lock, one_blas_thread():
            with timed(record, "setup"):
                found = rebuilt(self.model, record.layout) if record.layout else None
            if found and record.positions:
                self.ensemble = Ensemble(*found, self.chains)
                self.ensemble.move_to(record.positions)
                self.length = record.positions_at
            elif found or not record.length:
                self._warm_up(record.inits)
            else:
                self._take_over()
            with timed(record, "setup"):
                self._choose_columns()

    def _warm_up(self, inits: list[dict[str, np.ndarray]]) -> None:
        model, record, chains = self.model, self.record, self.chains
        with timed(record, "setup"):
            pairs = zip(cycle(inits or [{}]), chains.all)
            starts = [model.starts.find(given, chain.random, record.note) for given, chain in pairs]
            if model.posterior.memory.size > _LARGE_MEMORY:
                del model.starts  # its copy of the model makes way for the plan's and the chains'
            plan = model.plan
        with timed(record, "warmup"):
            settings = self.settings
            self.ensemble = Ensemble.warmed_up(
                plan, chains, starts, settings.sampler, settings.warmup
            )
        record.layout, record.release = layout_of(plan, self.ensemble.sweep), __version__
        record.findings = self.ensemble.findings
        if not record.length:
            self._expect_moves()

    def _expect_moves(self) -> None:
        in_state = join(
            [update.cells for update in self.ensemble.sweep.updates if not update.leave]
        )
        self.record.unmoved = np.intersect1d(continuous_cells(self.model.posterior), in_state)

    def _take_over(self) -> None:
        """Go on with chains whose samplers another release tuned: warm up from their last draws."""
        record, old = self.record, self.chains
        note = (
            f"pybugs {record.release} made the first {record.length:,} draws of each chain;"
            f" this installation ({__version__}) warmed up again before it went on"
        )
        self.chains = Chains(len(old.all), [self.settings.seed, record.length], Memory(), old.jobs)
        self.chains.on_tick = old.on_tick
        pairs = zip(cycle(record.inits or [{}]), record.last_draws())
        self._warm_up([given | last for given, last in pairs])
        counts = np.zeros((len(old.all), record.length, len(self.ensemble.sweep.divergence_cells)))
        counts[:, :, 0] = record.extras[DIVERGENCES].draws.sum(axis=2)
        record.extras[DIVERGENCES] = Trace(counts, record.length)
        for chain, work, own in zip(self.chains.all, record.extras[WORK_DONE].draws, counts):
            chain.state[[WORK, self.ensemble.sweep.earlier_divergences]] = work[-1, 0], own[-1, 0]
        if record.unknowns_order != self.model.unknowns_order:
            record.extras.pop(UNKNOWNS, None)
        self._expect_moves()
        self.length = record.length
        self.mark()
        record.note(note)

    def _choose_columns(self) -> None:
        record, variables = self.record, self.model.graph.variables
        parts = [variables[monitor.name].start + monitor.moving for monitor in record.monitors]
        extras = {WORK_DONE: np.array([WORK]), DIVERGENCES: self.ensemble.sweep.divergence_cells}
        unknowns = self.model.posterior.cells
        wanted = self.settings.criteria or len(unknowns) <= _FEW_UNKNOWNS
        if wanted and not np.isin(unknowns, join(parts)).all():
            extras[UNKNOWNS], record.unknowns_order = unknowns, self.model.unknowns_order
        if not record.length:
            chains = self.settings.chains
            record.extras = {key: Trace.empty(chains, len(cells)) for key, cells in extras.items()}
        parts += [extras.get(key, unknowns) for key in record.extras]
        self._ends = np.cumsum([0, *map(len, parts)]).tolist()
        self.ensemble.watch(join(parts))

    def mark(self) -> None:
        """Note in the record where the chains stand. Only between rounds."""
        self.record.positions, self.record.positions_at = self.ensemble.positions(), self.length

    def draw_here(self, draws: int) -> Sequence[np.ndarray]:
        return self.ensemble.draw(draws, self.settings.thin)

    def round(self, draws: int, draw: Callable[[int], Sequence[np.ndarray]]) -> None:
        """Add draws to every chain, unless the record has them already."""
        record = self.record
        with timed(record, "sample"):
            before = self._unmoved_values()
            rows = draw(draws)
            self.length += draws
            if self.length > record.length:
                stores = [*(monitor.store for monitor in record.monitors), *record.extras.values()]
                for store, start, end in zip(stores, self._ends, self._ends[1:]):
                    store.add([own[:, start:end] for own in rows])
                record.length = self.length
                self._look_for_stuck(before)
                if len(cells := unfollowed_cells(self.ensemble.sweep, self.chains)):
                    record.unfollowed = self.model.graph.describe(cells)

    def look_for_overflow(self) -> None:
        if self.record.improper and not self.record.overflowed:
            with self.model.lock:
                self.record.overflowed = overflowing(self.ensemble)

    def _unmoved_values(self) -> np.ndarray:
        return np.array([chain.state[self.record.unmoved] for chain in self.chains.all])

    def _look_for_stuck(self, before: np.ndarray) -> None:
        """Monitored or not, a continuous unknown must move, unless it rests on a bound.

        Of discrete ones, only the update that moves them can tell.
        """
        record, memory, cells = self.record, self.model.posterior.memory, self.record.unmoved
        if len(cells):
            inside = (before > memory.low[cells]) & (before < memory.high[cells])
            record.unmoved = cells[(inside & (before == self._unmoved_values())).all(axis=0)]
        if record.stuck or not self._looked_for_stuck:
            states, updates = (
                [chain.state for chain in self.chains.all],
                self.ensemble.sweep.updates,
            )
            stuck = join([record.unmoved, *(one.stuck(states) for one in updates if one.stuck)])
            record.stuck = self.model.graph.describe(np.unique(stuck)) if len(stuck) else ""
            self._looked_for_stuck = True
