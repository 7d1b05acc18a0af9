"""Driving a run to its end: rounds of draws, convergence checks, checkpoints and interrupts."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.engine.built import BuiltModel
from pybugs.engine.chains import Stopped
from pybugs.engine.improper import improper_cells
from pybugs.engine.labels import label_dependent, mixtures
from pybugs.engine.monitors import monitors_for, top_level
from pybugs.engine.progress import Bar, Interrupts
from pybugs.engine.record import DIVERGENCES, WORK_DONE, Record
from pybugs.engine.remote import Remote
from pybugs.engine.ridges import RidgeFinder
from pybugs.engine.runner import Runner
from pybugs.engine.settings import Settings
from pybugs.engine.stores import Trace
from pybugs.errors import BugsError, suggestion
from pybugs.graph.observed import is_prior_only, observed_values
from pybugs.results.convergence import Assessment
from pybugs.results.storage import checkpoint_of, save_checkpoint
from pybugs.version import __version__

# Without a number of draws, they double from the first check until convergence or a cap.
FIRST_CHECK = 1000
MOST_DRAWS = 128_000
MOST_WORK = 2e11  # counted operations of one chain: half a minute or so
MOST_BYTES = 2**31

# The clock sizes rounds and spaces checkpoints, neither of which changes a draw.
_ROUND_SECONDS, _REMOTE_ROUND_SECONDS = 0.15, 3.0
_ROUND_VALUES = 2**22
CHECKPOINT_SECONDS = 1.0  # at least, and long enough that they take a twentieth of the time

log = logging.getLogger("pybugs")


@dataclass(frozen=True)
class Resources:
    """How a run is carried out. None of it changes the draws."""

    jobs: int | None = None
    executor: Executor | None = None
    out: Path | None = None
    progress: bool = False


def _all_fixed(model: BuiltModel) -> bool:
    return bool(model.graph.memory.kind.max() <= KNOWN)


def new_record(model: BuiltModel, settings: Settings, inits: list[dict[str, np.ndarray]]) -> Record:
    graph = model.graph
    if _all_fixed(model):
        settings = replace(settings, draws=1, chains=1, warmup=0, thin=1)
    notes = list(graph.scope.warnings)
    for name in dict.fromkeys(name for one in inits for name in one):
        if name not in graph.variables and not name.startswith(".RNG"):
            hint = suggestion(name, graph.variables)
            notes.append(f"{name} has starting values, but is not in the model{hint}")
    if len(inits) > settings.chains:
        notes.append(f"only the first {settings.chains} sets of starting values are used")
    observed = observed_values(graph)
    flat = improper_cells(model.posterior)
    improper = graph.describe(flat) if len(flat) else ""
    monitors = monitors_for(model.posterior, settings.monitor, settings.chains)
    record = Record(model.recipe, settings, inits, monitors, observed, __version__, notes, improper)
    record.prior_only, record.top_level = is_prior_only(graph), top_level(graph)
    record.goal = settings.draws or FIRST_CHECK
    record.seconds = {"setup": model.unreported_seconds, "warmup": 0.0, "sample": 0.0}
    record.cpu_seconds, model.unreported_seconds = dict(record.seconds), 0.0
    return record


def _may_double(record: Record) -> bool:
    work = record.extras[WORK_DONE].draws[:, -1].max()
    small = record.traced_bytes(2 * record.length) <= MOST_BYTES
    return 2 * record.length <= MOST_DRAWS and 2 * work <= MOST_WORK and small


class Driver:
    """Completes a record. After Ctrl-C it is left unfinished, but whole."""

    def __init__(self, model: BuiltModel, record: Record, resources: Resources) -> None:
        self.model, self.record, self.resources = model, record, resources
        self._bar, self._interrupts = Bar(resources.progress), Interrupts()
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0
        self._pace = 0.0  # seconds a draw
        self._astray = False  # whether a round is under way, which leaves local chains anywhere
        self.assessment: Assessment | None = None

    def complete(self) -> None:
        record = self.record
        record.finished = False
        record.reserve(record.goal)  # refuse the impossible before the warm-up
        if _all_fixed(self.model):
            self._evaluate()
            return
        try:
            self._sample()
        except BugsError:
            if self.resources.out and not record.length:
                checkpoint_of(self.resources.out).unlink(missing_ok=True)
            raise
        finally:
            self._bar.close(record.length)

    def _evaluate(self) -> None:
        """Building the graph has computed all that there is."""
        record = self.record
        record.extras = {key: Trace.empty(1, 0) for key in (WORK_DONE, DIVERGENCES)}
        for trace in record.traces:
            trace.reserve(record.goal)
            trace.length = record.goal
        record.length, record.finished = record.goal, True

    def _sample(self) -> None:
        record, settings, executor = self.record, self.record.settings, self.resources.executor
        if not record.length:
            self._checkpoint()
        runner = self._runner = Runner(self.model, record, self.resources.jobs)
        runner.chains.on_tick = self._show_warmup
        runner.prepare()
        sweeps = 1 + settings.warmup + record.length * settings.thin
        self._pace = (record.seconds["warmup"] + record.seconds["sample"]) / sweeps * settings.thin
        runner.chains.on_tick = self._tick
        draw = Remote(runner, executor) if executor else runner.draw_here
        with self._interrupts.deferred():
            with suppress(Stopped):
                self._draw_until_done(draw)
            if not self._astray or (isinstance(draw, Remote) and draw.working):
                runner.mark()
            if not record.finished:
                self._checkpoint()

    def _draw_until_done(self, draw: Callable[[int], Sequence[np.ndarray]]) -> None:
        record, runner = self.record, self._runner
        record.reserve(record.goal)
        while not self._interrupts.asked:
            if runner.length < record.goal:
                self._round(draw)
                continue
            runner.look_for_overflow()
            if not self._wants_more():
                record.finished = True
                return
            record.goal *= 2

    def _wants_more(self) -> bool:
        record, open_ended = self.record, self.record.settings.draws is None
        record.ridges, record.labelled = [], []
        if not open_ended and (record.length < FIRST_CHECK or record.settings.monitor == []):
            return False  # too short to tell a ridge by, or made again for its draws alone
        if not (self._is_short_of_draws() and open_ended and _may_double(record)):
            return False
        try:
            self.record.reserve(2 * self.record.goal)
        except BugsError, MemoryError:  # no room is a cap like the others
            self.assessment = None
            return False
        return True

    def _is_short_of_draws(self) -> bool:
        suspect = self.assessment.suspect if self.assessment else None
        assessment = self.assessment = Assessment(self.record, self.resources.jobs)
        short = assessment.more_would_help(suspect, self._tick)
        record, ensemble, posterior = self.record, self._runner.ensemble, self.model.posterior
        on_ridge = assessment.may_be_on_a_ridge
        switching = (short or record.findings.modes) and mixtures(posterior.sampled)
        if not (on_ridge or switching):
            return short
        with self.model.lock:
            if on_ridge:
                record.ridges = self._ridge_finder.find(ensemble)
            if switching:
                record.labelled = label_dependent(posterior, ensemble.foresee(1)[0])
        assessment.reconsider()
        return assessment.more_would_help(assessment.suspect, self._tick)

    @cached_property
    def _ridge_finder(self) -> RidgeFinder:
        return RidgeFinder(self.model.posterior)

    def _round(self, draw: Callable[[int], Sequence[np.ndarray]]) -> None:
        record, runner, began = self.record, self._runner, time.monotonic()
        end = record.length if runner.length < record.length else record.goal
        seconds = _REMOTE_ROUND_SECONDS if self.resources.executor else _ROUND_SECONDS
        room = _ROUND_VALUES // (len(runner.ensemble.cells) * record.settings.chains)
        draws = max(1, min(end - runner.length, room, int(seconds / max(self._pace, 1e-9))))
        self._astray = True
        runner.round(draws, draw)
        self._astray = False
        self._pace = (time.monotonic() - began) / draws
        self._tick(insist=False)
        due = self._saved_at + max(CHECKPOINT_SECONDS, 20 * self._saving_seconds)
        if self.resources.out and time.monotonic() > due:
            runner.mark()
            self._checkpoint()

    def _checkpoint(self) -> None:
        """A full disk must not end the run: there may be room again by the next time."""
        if self.resources.out:
            began = time.monotonic()
            try:
                save_checkpoint(self.record, self.resources.out)
                self._saving_seconds = time.monotonic() - began
            except BugsError as error:
                log.warning("warning: no checkpoint was saved: %s", error.reason)
                self._saving_seconds = 3.0
            self._saved_at = time.monotonic()

    def _show_warmup(self) -> None:
        chains = self._runner.chains.all
        done = sum(chain.sweeps for chain in chains) // len(chains)
        self._bar.show("warming up", done, max(done + 1, self.record.settings.warmup))

    def _tick(self, insist: bool = True) -> None:
        until = "sampling" if self.record.settings.draws else "sampling until converged"
        self._bar.show(until, self._runner.length, self.record.goal)
        if insist:
            self._interrupts.insist()
