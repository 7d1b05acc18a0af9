"""`Draws`: a record read by the names of its model. Criteria and pictures need no more."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pybugs.data.labels import AxisLabels
from pybugs.engine.built import BuiltModel
from pybugs.engine.monitors import Monitor, listed_names
from pybugs.engine.record import UNKNOWNS, Record
from pybugs.engine.settings import Settings
from pybugs.engine.stores import RunningSums, Trace, allocate
from pybugs.errors import BugsError, suggestion
from pybugs.results import export
from pybugs.results.convergence import Assessment
from pybugs.results.summary import Summary
from pybugs.sampling import Driver, Resources, new_record

log = logging.getLogger("pybugs")


class NotMonitored(BugsError, KeyError):
    """A fit has no draws under that name."""


class Draws[M: BuiltModel]:
    """What the record lacks is made again from its seed.

    `model` may be just its class, to be built from the record on first use.
    """

    def __init__(self, record: Record, model: M | type[M]) -> None:
        self.record, self._model = record, model
        self._forget()

    def _forget(self) -> None:
        self._assessed: Assessment | None = None
        self._unknowns: np.ndarray | None = None
        self._replayed: dict[Monitor, np.ndarray] = {}

    def __reduce__(self) -> tuple[type, tuple[Record, type]]:
        kind = self._model if isinstance(self._model, type) else type(self._model)
        return type(self), (self.record, kind)

    @property
    def model(self) -> M:
        """The model that was sampled."""
        if isinstance(self._model, type):
            self._model = self._model.from_recipe(self.record.recipe)
        return self._model

    @property
    def settings(self) -> Settings:
        """All that decides the draws."""
        return self.record.settings

    @property
    def seed(self) -> int:
        """The seed, whether given or chosen at random."""
        return self.settings.seed

    @property
    def chains(self) -> int:
        """The number of chains."""
        return self.settings.chains

    @property
    def length(self) -> int:
        """The number of draws in each chain."""
        return self.record.length

    @property
    def interrupted(self) -> bool:
        """Whether the run stopped before its end."""
        return not self.record.finished

    @property
    def _assessment(self) -> Assessment:
        if self._assessed is None or self._assessed.length != self.length:
            self._assessed = Assessment(self.record)
        return self._assessed

    @property
    def converged(self) -> bool:
        """Whether every monitored node passes the checks of convergence."""
        return not self._assessment.faults

    @property
    def verdict(self) -> str:
        """Whether the draws can be relied on, and whether they are only from the prior."""
        return self._assessment.verdict

    @property
    def warnings(self) -> list[str]:
        """All that is doubtful about the model, the data and the chains."""
        return self._assessment.warnings

    def summary(self) -> Summary:
        """Figures by node. It prints as a table, in a notebook too."""
        return Summary(self._assessment)

    @property
    def names(self) -> list[str]:
        """The variables whose draws are stored."""
        return [monitor.name for monitor in export.exported(self.record)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return any(monitor.name == name for monitor in self.record.monitors)

    @property
    def coords(self) -> dict[str, AxisLabels]:
        """For each variable that has labels, a list of them or None for each of its axes."""
        return self.record.recipe.labels.axes

    def label(self, node: str) -> str:
        """`a[north]` for `a[3]`. A node without labels is returned as it is."""
        return self.record.recipe.labels.named(node)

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
        graph = self.model.graph
        variable, cells = graph.select(self.record.recipe.labels.numbered(text, [*graph.variables]))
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

    def _again(self, criteria: bool, traced: Monitor | None = None) -> Draws[M]:
        """The same chains from the same seed, keeping the unknowns or one more monitor."""
        settings = replace(self.settings, draws=self.length, criteria=criteria)
        record = new_record(self.model, settings, self.record.inits)
        record.settings = replace(settings, monitor=[])  # so that no trace gives way to sums
        for old, new in zip(self.record.monitors, record.monitors):
            if old is not traced and isinstance(old.store, RunningSums):
                new.store = RunningSums.of(Trace.empty(self.chains, len(new.moving)))
        Driver(self.model, record, Resources(progress=True)).complete()
        if not record.finished:
            raise KeyboardInterrupt
        return Draws(record, self.model)
