"""`Prediction`: draws for new data, and an account of how they were made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.afterwards.deriving import Simulation
from pybugs.algebra.memory import UNDEFINED
from pybugs.algebra.ragged import join
from pybugs.draws import NotMonitored
from pybugs.engine.monitors import Monitor, listed_names
from pybugs.engine.record import Record
from pybugs.errors import BugsError, suggestion
from pybugs.results import export, storage
from pybugs.results.storage import PathLike
from pybugs.results.summary import KEPT_ROWS, MOST_ROWS, Spread, Summary, figures_of
from pybugs.results.table import Table, Tabular


@dataclass(eq=False, repr=False)
class Prediction(Tabular, Mapping[str, np.ndarray]):
    """Any node by name, as chain × draw × dimensions. All belong to the same joint draws.

    `kept` marks, by variable, the cells that have the fit's draws, and `drawn` those drawn anew.
    """

    _simulation: Simulation
    _record: Record  # of the fit, with the labels of the new data
    names: list[str]
    named: bool  # whether the user chose those
    kept: dict[str, np.ndarray]
    drawn: dict[str, np.ndarray]
    notes: list[str]
    warnings: list[str]
    refused: dict[str, BugsError]
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.names:
            self._cells(name)

    def _cells(self, text: str) -> tuple[str, np.ndarray]:
        graph, name = self._simulation.graph, text.partition("[")[0].strip()
        if name in self.refused:
            raise NotMonitored(*self.refused[name].args)
        if name not in graph.variables:
            raise NotMonitored(
                f"the model has no variable {name}{suggestion(name, graph.variables)}"
            )
        return name, graph.select(self._record.recipe.labels.numbered(text, graph.variables))[1]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            cells = self._cells(name)[1]
            rows = self._simulation.rows(cells.ravel())
            self._arrays[name] = rows.T.reshape(*self._simulation.size, *cells.shape)
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def label(self, node: str) -> str:
        """`a[north]` for `a[3]`, new levels included."""
        return self._record.recipe.labels.named(node)

    def _monitors(self, texts: Sequence[str], most: int | None = None) -> list[Monitor]:
        """With `most`, variables that have more cells are cut short."""
        graph, chosen = self._simulation.graph, dict[str, np.ndarray]()
        for name, cells in map(self._cells, texts):
            own = np.union1d(
                chosen.get(name, join([])), cells[graph.memory.kind[cells] != UNDEFINED]
            )
            chosen[name] = own[:KEPT_ROWS] if most and len(own) > most else own
        return self._simulation.monitors(chosen)

    def _summary(self, monitors: list[Monitor], spread: Spread) -> Summary:
        chains, length = self._simulation.size
        record = replace(self._record, length=length, derived=[])
        notes = [*self.account(), f"{chains * length:,} draws."]
        return Summary(record, figures_of(record, monitors), notes, spread, named=True)

    def summary(
        self, nodes: str | Iterable[str] | None = None, *,
        quantiles: Sequence[float] | None = None, hdi: float | None = None,
    ) -> Summary:  # fmt: skip
        """As `Fit.summary`, by default for all of `names`."""
        spread = Spread.checked(quantiles, hdi)
        return self._summary(
            self._monitors(listed_names(self.names if nodes is None else nodes)), spread
        )

    def table(
        self, full: bool = False, quantiles: Sequence[float] | None = None, hdi: float | None = None
    ) -> Table:
        """Unless `full`, long arrays that the user did not name are shortened."""
        monitors = self._monitors(self.names, None if full or self.named else MOST_ROWS)
        table = self._summary(monitors, Spread.checked(quantiles, hdi)).table()
        cut = [m.name for m in monitors if len(m.listed) == KEPT_ROWS and m.known.size > MOST_ROWS]
        if cut and not (full or self.named):
            return replace(table, notes=[f"Only the first rows: {', '.join(cut)}.", *table.notes])
        return table

    def _described(self, masks: Mapping[str, np.ndarray]) -> list[str]:
        variables, found = self._simulation.graph.variables, []
        for name, mask in masks.items():
            cells = variables[name].cells[mask.ravel()]
            if not (name in self.kept and name in self.drawn):
                found.append(name)
            elif len(cells) > 3:
                found.append(f"{name} ({len(cells):,} cells)")
            else:
                found += [self.label(variables[name].label(cell)) for cell in cells]
        return found

    def account(self) -> list[str]:
        """What was kept and what was drawn, in words."""
        kept, drawn = (", ".join(self._described(m)) or "nothing" for m in (self.kept, self.drawn))
        return [f"Kept from the fit: {kept}.", f"Drawn anew: {drawn}.", *self.notes]

    def as_dict(
        self, quantiles: Sequence[float] | None = None, hdi: float | None = None
    ) -> dict[str, Any]:
        """What `pybugs predict --json` prints."""
        return {
            "summary": self.summary(quantiles=quantiles, hdi=hdi).as_dict(),
            "kept": self._described(self.kept),
            "drawn": self._described(self.drawn),
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def _as_record(self) -> Record:
        settings = replace(self._record.settings, monitor=self.names)
        return replace(
            self._record, monitors=self._monitors(self.names), derived=[], settings=settings,
            length=self._simulation.size[1],
        )  # fmt: skip

    def to_pandas(self) -> Any:
        """A data frame with a column for each node, indexed by chain and draw."""
        return export.to_pandas(self._as_record())

    def save(self, path: PathLike) -> None:
        """Write the draws of `names` as `.npz` or `.csv`."""
        storage.save(self._as_record(), check_out(path), None)


def check_out(path: PathLike) -> Path:
    if Path(path).suffix.lower() not in (".npz", ".csv"):
        raise BugsError(f"predictions are written as .npz or .csv, and not as {path}")
    return storage.check_out(path)
