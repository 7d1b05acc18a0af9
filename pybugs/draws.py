"""`Draws`: a record read by the names of its model. Criteria and pictures need no more."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pybugs.algebra.memory import UNDEFINED
from pybugs.data.labels import AxisLabels
from pybugs.engine.built import BuiltModel
from pybugs.engine.monitors import RANDOM, Monitor, forward_monitors, listed_names
from pybugs.engine.record import UNKNOWNS, Record
from pybugs.engine.settings import Settings
from pybugs.engine.stores import RunningSums, Trace, allocate
from pybugs.errors import BugsError, suggestion
from pybugs.graph import Graph
from pybugs.results import export
from pybugs.results.convergence import Assessment
from pybugs.results.summary import Spread, Summary, figures_of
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
        self._with_unknowns: Draws[M] | None = None
        self._recalled: dict[str, Monitor] = {}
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

    def summary(
        self, nodes: str | Iterable[str] | None = None, *,
        quantiles: Sequence[float] | None = None, hdi: float | None = None,
    ) -> Summary:  # fmt: skip
        """Figures by node. It prints as a table, in a notebook too.

        nodes: variables or slices, monitored or not; by default all that were monitored or derived.
        quantiles: such as [0.05, 0.95], in place of 2.5%, 50% and 97.5%.
        hdi: adds the shortest interval that holds this share of the draws, such as 0.9.
        """
        record, spread = self.record, Spread.checked(quantiles, hdi)
        if nodes is None:
            figures = self._assessment.tables | figures_of(record, record.derived)
        else:
            chosen = (self._selected(name, whole=True) for name in listed_names(nodes))
            parts = [m.part(at[m.has(at)], self.moving_draws(m)) for m, at in chosen]
            figures = figures_of(record, parts)
        named = nodes is not None or self.settings.monitor is not None
        return Summary(record, figures, [record.in_brief, self.verdict], spread, named)

    @property
    def names(self) -> list[str]:
        """The variables whose draws are stored."""
        return [monitor.name for monitor in export.exported(self.record)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._monitors

    @property
    def coords(self) -> dict[str, AxisLabels]:
        """For each variable that has labels, a list of them or None for each of its axes."""
        return self.record.recipe.labels.axes

    def label(self, node: str) -> str:
        """`a[north]` for `a[3]`. A node without labels is returned as it is."""
        return self.record.recipe.labels.named(node)

    @property
    def _monitors(self) -> dict[str, Monitor]:
        return {monitor.name: monitor for monitor in [*self.record.monitors, *self.record.derived]}

    def _graph_with(self, name: str) -> Graph:
        """A graph in which to look for a variable."""
        return self.model.graph

    def _unmonitored(self, name: str) -> Monitor:
        """All of a variable of which the run kept nothing, or only a part."""
        raise NotMonitored(f"{name} was not monitored{suggestion(name, self._monitors)}")

    def moving_draws(self, monitor: Monitor) -> np.ndarray:
        """Chain × draw × the cells of a monitor that are not fixed."""
        if isinstance(monitor.store, Trace):
            return monitor.store.draws
        if monitor not in self._replayed:
            log.info("running the chains again for the draws of %s", monitor.name)
            again = self._again(self.settings.criteria, monitor)
            draws = again.moving_draws(again._monitors[monitor.name])
            sums = RunningSums.of(Trace(draws, self.length))
            if not np.array_equal(sums.values, monitor.store.values, equal_nan=True):
                raise NotMonitored(
                    f"only a running summary of {monitor.name} was kept, and this release or CPU"
                    " does not make the same draws again; sample anew, and name it with monitor"
                )
            self._replayed[monitor] = draws
        return self._replayed[monitor]

    def _selected(self, text: str, whole: bool = False) -> tuple[Monitor, np.ndarray]:
        """The monitor of a variable or slice, and the places of its cells in the variable.

        Unless `whole`, a monitor that has some of the cells will do.
        """
        name = text.partition("[")[0].strip()
        monitor = self._monitors.get(name) or self._unmonitored(name)
        everywhere = np.arange(monitor.known.size)
        if "[" not in text and (not whole or monitor.has(everywhere).all()):
            return monitor, monitor.listed
        graph = self._graph_with(name)
        variable, cells = graph.select(self.record.recipe.labels.numbered(text, graph.variables))
        places, defined = np.asarray(cells - variable.start), graph.memory.kind[cells] != UNDEFINED
        if not defined.any():
            raise NotMonitored(f"nothing defines {text}")
        present = monitor.has(places[defined])
        return monitor if (
            present.all() if whole else np.isin(places, monitor.listed).any()
        ) else self._unmonitored(name), places

    def __getitem__(self, name: str) -> np.ndarray:
        monitor, places = self._selected(str(name), whole=True)
        draws = self.moving_draws(monitor)
        return monitor.at(places, draws) if "[" in name else monitor.spread(draws)

    def nodes(self, names: str | Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Chain × draw arrays by label, for the variables and slices named or else for `names`."""
        found: dict[str, np.ndarray] = {}
        for name in self.names if names is None else listed_names(names):
            monitor, places = self._selected(name)
            places = places[np.isin(places, monitor.listed)]
            draws = monitor.at(places, self.moving_draws(monitor))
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
            self._unknowns, found = self._traced(self.model.posterior.cells)
            if not found.all():
                self._unknowns = None  # in case the run is interrupted
                self._unknowns = self._rerun.unknown_draws()
        return self._unknowns

    def cell_draws(self, cells: np.ndarray) -> np.ndarray:
        """Chain × draw × sorted cells that were traced, or are random and were part of the run."""
        draws, found = self._traced(cells)
        if found.all():
            return draws
        sampled = np.isin(cells[~found], self.model.posterior.cells).all()
        rerun = self._rerun if sampled else self._again(criteria=True, forward=True)
        for ours, theirs in zip(self.record.monitors, rerun.record.monitors):
            if isinstance(ours.store, Trace) and isinstance(theirs.store, Trace):
                if not np.array_equal(ours.store.draws, theirs.store.draws, equal_nan=True):
                    raise NotMonitored(
                        f"{self.model.graph.describe(cells[~found])} was not recorded, and this"
                        " release or CPU does not make the same draws again; sample anew"
                    )
        more, again = rerun._traced(cells[~found])
        assert again.all()
        draws[:, :, ~found] = more
        return draws

    def _traced(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Chain × draw × cell, and whether the record has each cell."""
        record, variables = self.record, self.model.graph.variables
        sources = [
            (variables[monitor.name].start + monitor.moving, monitor.store.draws)
            for monitor in record.monitors
            if isinstance(monitor.store, Trace)
        ]
        if UNKNOWNS in record.extras and record.unknowns_order == self.model.unknowns_order:
            sources.append((self.model.posterior.cells, record.extras[UNKNOWNS].draws))
        draws, found = allocate(self.chains, self.length, len(cells)), np.zeros(len(cells), bool)
        for own, values in sources:
            _, columns, places = np.intersect1d(cells, own, True, return_indices=True)
            draws[:, :, columns], found[columns] = values[:, :, places], True
        return draws, found

    @property
    def _rerun(self) -> Draws[M]:
        if self._with_unknowns is None:
            log.info("running the chains again, since not all unknowns were recorded")
            self._with_unknowns = self._again(criteria=True)
        return self._with_unknowns

    def _again(
        self, criteria: bool, traced: Monitor | None = None, forward: bool = False
    ) -> Draws[M]:
        """The same chains from the same seed, keeping the unknowns or one more monitor.

        `forward` also keeps the simulated nodes on which monitors depend.
        """
        settings = replace(self.settings, draws=self.length, criteria=criteria)
        record = new_record(self.model, settings, self.record.inits)
        record.settings = replace(settings, monitor=[])  # so that no trace gives way to sums
        for old, new in zip(self.record.monitors, record.monitors):
            wanted = old is traced if traced else old.roles.min() <= RANDOM
            if not wanted and isinstance(old.store, RunningSums):
                new.store = RunningSums.of(Trace.empty(self.chains, len(new.moving)))
        if forward:
            record.monitors += forward_monitors(self.model.posterior, record.monitors, self.chains)
        Driver(self.model, record, Resources(progress=True)).complete()
        if not record.finished:
            raise KeyboardInterrupt
        return Draws(record, self.model)
