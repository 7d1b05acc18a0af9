"""`Fit`: the face that users see. The work is done by the modules below it.

Criteria and pictures are imported on first use, which keeps a short run quick.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pybugs.draws import Draws, NotMonitored
from pybugs.engine.built import BuiltModel
from pybugs.engine.monitors import RANDOM, Monitor
from pybugs.engine.remote import executor_for
from pybugs.engine.settings import whole
from pybugs.engine.stores import RunningSums
from pybugs.errors import BugsError, suggestion
from pybugs.graph import Graph
from pybugs.results import export, storage
from pybugs.results.coda import write_coda
from pybugs.results.storage import PathLike
from pybugs.sampling import Driver, Resources

if TYPE_CHECKING:
    from pybugs.afterwards.prediction import Prediction
    from pybugs.criteria.replicates import Predictive
    from pybugs.criteria.result import Criteria
    from pybugs.criteria.selection import Selection
    from pybugs.criteria.sensitivity import Sensitivity
    from pybugs.criteria.units import By
    from pybugs.pictures.plots import Plots

type Names = str | Sequence[str] | None  # a list, or a text with commas between

log = logging.getLogger("pybugs")


class Fit[M: BuiltModel](Draws[M]):
    """`fit["b"]` is an array, chain × draw × dimensions; `fit["b[1]"]` is chain × draw."""

    unsaved = False  # whether writing to `out` failed at the end of the run

    @property
    def seconds(self) -> dict[str, float]:
        """The time that setup, warm-up and sampling took."""
        return self.record.seconds

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """The array of each variable whose draws are stored."""
        return {name: self[name] for name in self.names}

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    # After the run

    def _graph_with(self, name: str) -> Graph:
        from pybugs.afterwards.deriving import Derivations

        if name in self.model.graph.variables:
            return self.model.graph
        return Derivations(self.model, self.record.derivations).graph()

    def _unmonitored(self, name: str) -> Monitor:
        from pybugs.afterwards.recall import Recall

        if name not in self._recalled:
            if name not in (variables := self.model.graph.variables):
                near = suggestion(name, [*variables, *self._monitors])
                raise NotMonitored(f"the model has no variable {name}{near}")
            self._recalled[name] = Recall(self).monitor(name)
        return self._recalled[name]

    def derive(self, statements: str) -> Self:
        """Evaluate more BUGS statements at each draw. Returns this fit, with their variables.

        They may read any node or data, and hold loops and `~`, which draws. Deriving a name again
        replaces it.
        """
        if not isinstance(statements, str):
            raise BugsError(
                f"derive takes BUGS statements as text, not {type(statements).__name__}"
            )
        self._derive(
            [*(text for text in self.record.derivations if text != statements), statements]
        )
        return self

    def _derive(self, texts: list[str]) -> None:
        from pybugs.afterwards.deriving import Derivations
        from pybugs.afterwards.recall import Recall

        record, derivations = self.record, Derivations(self.model, texts)
        ready = {monitor.name: monitor for monitor in record.derived}
        record.derived = derivations.monitors(self, Recall(self).rows, ready)
        record.derivations, record.recipe = texts, replace(record.recipe, labels=derivations.labels)

    def predict(
        self, data: Any, nodes: Names = None, *, keep: Names = None, draw: Names = None,
        draws: int | None = None, seed: int | None = None,
    ) -> "Prediction":  # fmt: skip
        """Draws of the model's nodes for new rows, by name, as chain × draw × dimensions.

        Parameters and known groups keep their draws. Observed variables, new groups and the latent
        nodes of the new rows are drawn given those. Sizes such as N follow the new data.

        data: what differs from the fitted data, in any form that `Model` takes.
        nodes: the variables or slices to list; by default all that the new data bear on.
        keep, draw: random variables that should keep their draws, or be drawn, after all.
        draws: use about this many of the fit's draws.
        """
        from pybugs.afterwards.predicting import predict

        return predict(self, data, nodes, keep, draw, draws, seed)

    # Running

    def complete(self, resources: Resources, quiet: bool) -> Self:
        """Draw what the record still lacks, save it if asked, and say what is wrong with it."""
        self._forget()
        early = list(self.record.notes)
        for warning in [] if quiet else early:
            log.warning("warning: %s", warning)
        driver = Driver(self.model, self.record, resources)
        length, derived, self.record.derived = self.length, self.record.derived, []
        try:
            driver.complete()
        finally:
            self.record.derived = derived if self.length == length else []
        self._assessed = driver.assessment
        if not self.length:
            raise KeyboardInterrupt
        if self.interrupted:
            log.warning("interrupted; keeping %s draws a chain", f"{self.length:,}")
        if self.record.derivations and not self.record.derived:
            self._derive(self.record.derivations)
        if resources.out:
            self._save_run(resources.out)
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
                return self.complete(Resources(jobs, pool, path, progress and not quiet), quiet)
        except BaseException:
            if record.length == before[3]:
                record.goal, record.settings, record.finished = before[:3]
            raise

    # Writing

    def as_dict(
        self, criteria: bool = False, *, methods: str | Sequence[str] = (),
        refit: bool | None = None, marginal: bool | None = None, by: "By" = None,
    ) -> dict[str, Any]:  # fmt: skip
        """What `--json` prints, with NaN for null. The keywords are those of `criteria`."""
        figures: dict[str, Any] = {}
        warnings = self.warnings
        if criteria:
            try:
                found = self.criteria(methods=methods, refit=refit, marginal=marginal, by=by)
                figures["criteria"] = found.as_dict()
            except BugsError as error:  # no reason to lose the summary
                figures["criteria"] = None
                warnings.append(f"there are no criteria: {error.reason}")
                log.warning("warning: %s", warnings[-1])
        if selection := self.recorded_selection():
            figures["selection"] = selection.as_dict()
        return {
            "summary": self.summary().as_dict(),
            **figures,
            "converged": self.converged,
            "prior_only": self.record.prior_only,
            "verdict": self.verdict,
            "warnings": warnings,
            "search": asdict(self.record.findings),
            "unidentified": [asdict(ridge) for ridge in self.record.ridges],
            "seed": self.seed,
            "chains": self.chains,
            "draws": self.length,
            "seconds": self.seconds,
        }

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

    def to_arviz(
        self, *, log_likelihood: bool = False, posterior_predictive: bool = False,
        prior: bool = False, prior_predictive: bool = False, log_prior: bool = False,
    ) -> Any:  # fmt: skip
        """An xarray `DataTree` with ArviZ's usual groups, and those asked for.

        `log_prior` holds the top-level priors, which are those that `sensitivity` scales.
        """
        from pybugs.criteria.groups import further_groups, make_comparable

        pointwise = self.log_likelihood() if log_likelihood else None
        further = further_groups(self, posterior_predictive, prior, prior_predictive, log_prior)
        tree = export.to_arviz(self.record, pointwise, further)
        make_comparable(tree)
        return tree

    def to_pandas(self) -> Any:
        """A data frame with a column for each node, indexed by chain and draw."""
        return export.to_pandas(self.record)

    def to_coda(self, stem: PathLike) -> list[Path]:
        """Write STEMindex.txt and STEMchain1.txt, ..., and return their paths in that order."""
        return write_coda([self.nodes([name]) for name in self.names], self.settings, stem)

    def report(self, path: PathLike, *, criteria: bool = True) -> Path:
        """Write one self-contained web page. Without `criteria`, nothing is sampled again."""
        from pybugs.pictures.report import write_report

        return write_report(self, Path(path), criteria)

    @property
    def plot(self) -> "Plots":
        """`fit.plot()` shows traces and densities, and its methods other pictures."""
        from pybugs.pictures.plots import Plots

        return Plots(self)

    # Model choice

    def criteria(
        self, *, methods: str | Sequence[str] = (), nodes: Names = None, refit: bool | None = None,
        marginal: bool | None = None, loss_weight: float = 1.0, jobs: int | None = None,
        by: "By" = None,
    ) -> "Criteria":  # fmt: skip
        """Information criteria, leave-one-out figures, predictive losses and marginal likelihoods.

        `methods` adds estimates of the marginal likelihood to bridge sampling and Laplace's, and
        `nodes` limits the observations. `refit` (where importance sampling is unreliable) and
        `marginal` (figures without each observation's latent nodes) are by default done when cheap.
        `loss_weight` is Gelfand and Ghosh's k. `by` joins observations into the units that are left
        out, such as sites: it is a loop's counter, a variable of the data, or an array of labels.
        """
        from pybugs.criteria.figures import criteria_of

        return criteria_of(self, methods, nodes, refit, marginal, loss_weight, jobs, by)

    def log_likelihood(
        self, nodes: Names = None, *, draws: int | None = None
    ) -> dict[str, np.ndarray]:
        """By observed variable, chain × draw × its dimensions, at about `draws` of the draws.

        Where nodes are arrays or some are missing, one dimension lists the observations in order.
        """
        from pybugs.criteria.pointwise import log_likelihood

        return log_likelihood(self, nodes, draws)

    def predictive(
        self, nodes: Names = None, *, draws: int | None = None, seed: int | None = None
    ) -> "Predictive":
        """Replicates of random nodes, by default the observed ones, at about `draws` draws."""
        from pybugs.criteria.replicates import predictive

        return predictive(self, nodes, draws, seed)

    def sensitivity(self, nodes: Names = None, *, priors: Names = None) -> "Sensitivity":
        """How much nodes owe to the priors, and how far the data moved them, with no refit.

        `priors` are the variables whose priors are scaled: by default, those with constant
        parameters. `nodes` are by default the same.
        """
        from pybugs.criteria.sensitivity import sensitivity_of

        return sensitivity_of(self, nodes, priors)

    def selection(self, models: int = 5) -> "Selection | None":
        """Inclusion probabilities and the best `models`; None if no variables are selected."""
        from pybugs.criteria.selection import selection_of

        return selection_of(self, models)

    def recorded_selection(self) -> "Selection | None":
        """The same if it is cheap: looking for indicators builds the model of a loaded fit."""
        discrete = any(RANDOM in monitor.roles for monitor in self.record.monitors)
        return self.selection() if discrete and not self.interrupted else None
