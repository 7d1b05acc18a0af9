"""`Fit`: the draws of a run, and all that can be done with them."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pybugs.engine.monitors import RANDOM, Monitor, listed_names
from pybugs.engine.record import UNKNOWNS, Record
from pybugs.engine.remote import executor_for
from pybugs.engine.settings import Settings, whole
from pybugs.engine.stores import RunningSums, Trace, allocate
from pybugs.errors import BugsError, suggestion
from pybugs.results import export, storage
from pybugs.results.convergence import Assessment
from pybugs.results.storage import PathLike
from pybugs.results.summary import Summary
from pybugs.sampling import Driver, Means, new_record

if TYPE_CHECKING:
    from pybugs.api import Model
    from pybugs.results.plots import Plots

log = logging.getLogger("pybugs")


class NotMonitored(BugsError, KeyError):
    """A fit has no draws under that name."""


class Fit:
    """`fit["b"]` is an array, chain × draw × dimensions; `fit["b[1]"]` is chain × draw."""

    def __init__(self, record: Record, model: Model | None = None) -> None:
        self.record, self._model = record, model
        self._assessed: Assessment | None = None
        self._unknowns: np.ndarray | None = None
        self._replayed: dict[Monitor, np.ndarray] = {}
        self.unsaved = False  # whether writing to `out` failed at the end of the run

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.record,)

    @property
    def model(self) -> Model:
        """For a fit that was loaded, it is built on first use."""
        from pybugs.api import Model

        self._model = self._model or Model.from_recipe(self.record.recipe)
        return self._model

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def chains(self) -> int:
        return self.settings.chains

    @property
    def length(self) -> int:
        """The number of draws in each chain."""
        return self.record.length

    @property
    def seconds(self) -> dict[str, float]:
        return self.record.seconds

    @property
    def cpu_seconds(self) -> dict[str, float]:
        return self.record.cpu_seconds

    @property
    def interrupted(self) -> bool:
        return not self.record.finished

    # Draws

    @property
    def names(self) -> list[str]:
        """The variables whose draws are stored."""
        return [monitor.name for monitor in export.exported(self.record)]

    @property
    def draws(self) -> Mapping[str, np.ndarray]:
        return _Draws(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return any(monitor.name == name for monitor in self.record.monitors)

    def _monitor(self, name: str) -> Monitor:
        monitors = {monitor.name: monitor for monitor in self.record.monitors}
        if name not in monitors:
            raise NotMonitored(f"{name} was not monitored{suggestion(name, monitors)}")
        return monitors[name]

    def _moving_draws(self, monitor: Monitor) -> np.ndarray:
        if isinstance(monitor.store, Trace):
            return monitor.store.draws
        if monitor not in self._replayed:
            log.info("running the chains again for the draws of %s", monitor.name)
            again = self._again(self.settings.criteria, monitor)
            draws = again._moving_draws(again._monitor(monitor.name))
            sums = RunningSums.of(Trace(draws, self.length))
            if not np.array_equal(sums.values, monitor.store.values, equal_nan=True):
                raise NotMonitored(
                    f"only a running summary of {monitor.name} was kept, and this release or CPU"
                    " does not make the same draws again; sample anew, and name it with monitor"
                )
            self._replayed[monitor] = draws
        return self._replayed[monitor]

    def _selected(self, text: str) -> tuple[Monitor, np.ndarray]:
        """The monitor of a variable or slice, and the places of its cells in the variable."""
        monitor = self._monitor(text.partition("[")[0].strip())
        if "[" not in text:
            return monitor, monitor.listed
        variable, cells = self.model.graph.select(text)
        if not np.isin(cells - variable.start, monitor.listed).any():
            raise NotMonitored(f"{text} was not monitored")
        return monitor, np.asarray(cells - variable.start)

    def __getitem__(self, name: str) -> np.ndarray:
        monitor, places = self._selected(str(name))
        draws = self._moving_draws(monitor)
        return monitor.at(places, draws) if "[" in name else monitor.spread(draws)

    def nodes(self, names: str | Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Chain × draw arrays by label, for the variables and slices named or else for `names`."""
        found: dict[str, np.ndarray] = {}
        for name in self.names if names is None else listed_names(names):
            monitor, places = self._selected(name)
            places = places[np.isin(places, monitor.listed)]
            draws = monitor.at(places, self._moving_draws(monitor))
            found |= zip(monitor.labels(places), np.moveaxis(draws, 2, 0))
        return found

    def unknown_draws(self) -> np.ndarray:
        """Chain × draw × `model.posterior.cells`. Chains run again if these were not recorded."""
        if (
            UNKNOWNS in self.record.extras
            and self.record.unknowns_order == self.model.unknowns_order
        ):
            return self.record.extras[UNKNOWNS].draws
        if self._unknowns is None:
            self._unknowns = self._monitored_unknowns()
        if self._unknowns is None:
            log.info("running the chains again, since not all unknowns were recorded")
            self._unknowns = self._again(criteria=True).unknown_draws()
        return self._unknowns

    def _monitored_unknowns(self) -> np.ndarray | None:
        cells, variables = self.model.posterior.cells, self.model.graph.variables
        parts, found = [], 0
        for monitor, draws in export.exported(self.record).items():
            own = variables[monitor.name].start + monitor.moving
            _, columns, sources = np.intersect1d(cells, own, True, return_indices=True)
            parts.append((columns, draws, sources))
            found += len(columns)
        if found < len(cells):
            return None
        unknowns = allocate(self.chains, self.length, len(cells))
        for columns, draws, sources in parts:
            unknowns[:, :, columns] = draws[:, :, sources]
        return unknowns

    def _again(self, criteria: bool, traced: Monitor | None = None) -> Fit:
        """The same chains from the same seed, keeping the unknowns or one more monitor."""
        settings = replace(self.settings, draws=self.length, criteria=criteria)
        record = new_record(self.model, settings, self.record.inits)
        record.settings = replace(settings, monitor=[])  # so that no trace gives way to sums
        for old, new in zip(self.record.monitors, record.monitors):
            if old is not traced and isinstance(old.store, RunningSums):
                new.store = RunningSums.of(Trace.empty(self.chains, len(new.moving)))
        again = Fit(record, self.model)
        if again.complete(Means(progress=True), quiet=True).interrupted:
            raise KeyboardInterrupt
        return again

    # Running

    def complete(self, means: Means, quiet: bool) -> Self:
        """Draw what the record still lacks, save it if asked, and say what is wrong with it."""
        self._assessed, self._unknowns, self._replayed = None, None, {}
        early = list(self.record.notes)
        for warning in [] if quiet else early:
            log.warning("warning: %s", warning)
        driver = Driver(self.model, self.record, means)
        driver.complete()
        self._assessed = driver.assessment
        if not self.length:
            raise KeyboardInterrupt
        if self.interrupted:
            log.warning("interrupted; keeping %s draws a chain", f"{self.length:,}")
        if means.out:
            self._save_run(means.out)
        with suppress(KeyboardInterrupt):  # the draws are worth more than their diagnostics
            for warning in [] if quiet or self.interrupted else self.warnings[len(early) :]:
                log.warning("warning: %s", warning)
        return self

    def _save_run(self, out: Path) -> None:
        checkpoint = storage.checkpoint_of(out)
        try:
            self.save(out, log_likelihood=self.settings.criteria and not self.interrupted)
            self.unsaved = False
        except BugsError as error:
            advice = f"; once there is room: pybugs resume {out}" * checkpoint.exists()
            log.error("%s%s", error, advice)
            self.unsaved = True
            return
        if self.interrupted:
            log.warning("to go on: pybugs resume %s", out)
        if not self.interrupted or storage.is_netcdf(out):
            checkpoint.unlink(missing_ok=True)

    def extend(
        self, draws: int | None = None, *, jobs: int | None = None,
        executor: Executor | None = None, scheduler: str | None = None, out: PathLike | None = None,
        progress: bool = True, quiet: bool = False,
    ) -> Self:  # fmt: skip
        """Add draws to each chain, in place, as if the run had never stopped.

        Without `draws`, an interrupted run is completed, and any other goes on until convergence.
        """
        record, path = self.record, None if out is None else storage.check_out(out)
        jobs = None if jobs is None else whole("jobs", jobs, 1)
        before = record.goal, record.settings, record.finished, record.length
        if draws is not None:
            record.goal = record.length + whole("draws", draws, 1)
            record.settings = replace(record.settings, draws=record.goal)
        elif record.finished and any(len(monitor.moving) for monitor in record.monitors):
            record.settings = replace(record.settings, draws=None)
        try:
            with executor_for(executor, scheduler) as pool:
                return self.complete(Means(jobs, pool, path, progress and not quiet), quiet)
        except BaseException:
            if record.length == before[3]:
                record.goal, record.settings, record.finished = before[:3]
            raise

    # Judging

    @property
    def _assessment(self) -> Assessment:
        if self._assessed is None or self._assessed.length != self.length:
            self._assessed = Assessment(self.record)
        return self._assessed

    @property
    def converged(self) -> bool:
        return not self._assessment.faults

    @property
    def verdict(self) -> str:
        """Whether the draws can be relied on, and whether they are only from the prior."""
        return self._assessment.verdict

    @property
    def warnings(self) -> list[str]:
        assessment, ending = self._assessment, []
        if self.interrupted:
            ending = [f"the run was interrupted after {self.length:,} draws a chain"]
        elif assessment.faults and self.settings.draws is None and not assessment.hopeless:
            ending = [
                f"the run stopped at its cap, with {self.length:,} draws a chain; ask for more"
                " draws, or check that the data identify the nodes named"
            ]
        faults = [f"not converged: {fault}" for fault in assessment.faults]
        return [*self.record.notes, *assessment.remarks, *faults, *ending]

    def summary(self) -> Summary:
        """Figures by node. It prints as a table, in a notebook too."""
        assessment, settings = self._assessment, self.settings
        if not any(len(monitor.moving) for monitor in self.record.monitors):
            notes = [
                "The data fix these nodes." if self.record.monitors else "No node is monitored."
            ]
        else:
            thinned = f", thinned by {settings.thin:,}" * (settings.thin > 1)
            notes = [
                f"{self.chains} chain{'s' * (self.chains > 1)} of {self.length:,} draws{thinned},"
                f" after {settings.warmup:,} of warm-up; seed {self.seed}.",
                self.verdict,
            ]
        return Summary(assessment.tables, settings.monitor is None, notes)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def as_dict(self, criteria: bool = False, **options: Any) -> dict[str, Any]:
        """What `--json` prints, but with NaN for figures that do not exist."""
        figures: dict[str, Any] = {}
        warnings = self.warnings
        if criteria:
            try:
                figures["criteria"] = self.criteria(**options).as_dict()
            except BugsError as error:  # no reason to lose the summary
                figures["criteria"] = None
                warnings.append(f"there are no criteria: {error.reason}")
                log.warning("warning: %s", warnings[-1])
        if selection := self.recorded_selection():
            figures["selection"] = selection.as_dict()
        return {
            "summary": dict(self.summary()),
            **figures,
            "converged": self.converged,
            "prior_only": self.record.prior_only,
            "verdict": self.verdict,
            "warnings": warnings,
            "seed": self.seed,
            "chains": self.chains,
            "draws": self.length,
            "seconds": self.seconds,
        }

    # Saving

    def save(self, path: PathLike, *, log_likelihood: bool = False) -> None:
        """Write `.nc`, which ArviZ and `pybugs.load` read, or the draws as `.npz` or `.csv`."""
        out = storage.check_out(path)
        try:
            pointwise = self.log_likelihood() if log_likelihood and storage.is_netcdf(out) else None
        except BugsError as error:  # no reason to lose the draws
            log.warning("warning: %s has no log-likelihood: %s", out, error.reason)
            pointwise = None
        storage.save(self.record, out, pointwise)
        if running := [m.name for m in self.record.monitors if isinstance(m.store, RunningSums)]:
            log.info(
                "%s has no draws of %s; monitor them by name for that", out, ", ".join(running)
            )

    def to_arviz(self, *, log_likelihood: bool = False) -> Any:
        pointwise = self.log_likelihood() if log_likelihood else None
        return export.to_arviz(export.to_groups(self.record, pointwise))

    def to_pandas(self) -> Any:
        """A column for each node, indexed by chain and draw."""
        return export.to_pandas(self.record)

    def to_coda(self, stem: PathLike) -> Any:
        from pybugs.results.coda import write_coda

        return write_coda(self, stem)

    def report(self, path: PathLike, **options: Any) -> Any:
        """Write one self-contained web page."""
        from pybugs.results.report import write_report

        return write_report(self, path, **options)

    @property
    def plot(self) -> Plots:
        from pybugs.results.plots import Plots

        return Plots(self)

    # Model choice

    def criteria(self, **options: Any) -> Any:
        """DIC, WAIC, leave-one-out and the marginal likelihood."""
        from pybugs.criteria import criteria_of

        return criteria_of(self, **options)

    def log_likelihood(self, *arguments: Any, **options: Any) -> Any:
        from pybugs.criteria import log_likelihood

        return log_likelihood(self, *arguments, **options)

    def predictive(self, *arguments: Any, **options: Any) -> Any:
        from pybugs.criteria import predictive

        return predictive(self, *arguments, **options)

    def selection(self, **options: Any) -> Any:
        """Inclusion probabilities and the best models; None if the model selects no variables."""
        from pybugs.results.selection import selection_of

        return selection_of(self, **options)

    def recorded_selection(self) -> Any:
        """The same if it is cheap: looking for indicators builds the model of a loaded fit."""
        discrete = any(RANDOM in monitor.roles for monitor in self.record.monitors)
        return self.selection() if discrete and not self.interrupted else None


class _Draws(Mapping[str, np.ndarray]):
    """Builds each variable's array only when it is asked for."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def __getitem__(self, name: str) -> np.ndarray:
        return self._fit[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fit.names)

    def __len__(self) -> int:
        return len(self._fit.names)


def load(path: PathLike) -> Fit:
    """Read a `.nc` file, or the checkpoint of a run that never got to write its file."""
    file = Path(path).expanduser()
    checkpoint = storage.checkpoint_of(file)
    whole_fit = file.exists() and storage.is_netcdf(file)
    if whole_fit and checkpoint.exists():
        log.warning("warning: a later run for %s is unfinished; it is in %s", file, checkpoint)
    record = storage.read(checkpoint if checkpoint.exists() and not whole_fit else file)
    if not record.length:
        raise BugsError(
            f"the run for {file} ended before its first draw; `pybugs resume` starts it again"
        )
    return Fit(record)


def resume(path: PathLike, draws: int | None = None, **options: Any) -> Fit:
    """Go on with the run that was writing to `path`, and write it there.

    `draws` is the number that each chain should have in the end; other options are `extend`'s.
    """
    out = Path(path).expanduser()
    out = out.with_suffix("") if out.suffix == storage.CHECKPOINT else out
    checkpoint = storage.checkpoint_of(out)
    fit = Fit(storage.read(checkpoint if checkpoint.exists() else out))
    if draws is not None and whole("draws", draws, 1) <= fit.length:
        raise BugsError(f"{out} has {fit.length:,} draws a chain already; ask for more than that")
    if draws is None and not fit.interrupted and not checkpoint.exists():
        log.info("%s is complete; give a number of draws to add to it", out)
        return fit
    more = None if draws is None else draws - fit.length
    return fit.extend(more, **{**options, "out": options.get("out") or out})
