"""The summary of a fit: figures for every monitored cell, and a table short enough to read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pybugs.engine.monitors import FIXED
from pybugs.engine.stores import RunningSums
from pybugs.extras import need
from pybugs.results.convergence import Assessment
from pybugs.results.diagnostics import FIGURES
from pybugs.results.table import Table, Tabular, figure

_MOST_ROWS = 20  # of a variable that the user did not name
_KEPT_ROWS = 5


def _texts(row: Sequence[float]) -> list[str]:
    mean, sd, *quantiles, mcse, bulk, tail, rhat = row
    # Enough digits to show the spread, however far it is from zero.
    ratio = abs(mean) / sd if sd > 0 else 1e3
    digits = min(12, max(4, 3 + int(math.log10(ratio)))) if 0 < ratio < math.inf else 4
    sizes = ["-" if math.isnan(ess) else f"{ess:.0f}" for ess in (bulk, tail)]
    return [
        figure(mean, digits), figure(sd), *(figure(q, digits) for q in quantiles), figure(mcse, 2),
        *sizes, f"{rhat:.3f}" if rhat < 100 else figure(rhat, 2),
    ]  # fmt: skip


class Summary(Tabular, Mapping[str, dict[str, float]]):
    """Maps a label such as `b[1]` to its figures, with NaN for those that do not exist."""

    def __init__(self, assessment: Assessment) -> None:
        record, self._figures = assessment.record, assessment.tables
        self._labels = record.recipe.labels
        self._shorten = record.settings.monitor is None
        if any(len(monitor.moving) for monitor in record.monitors):
            self._notes = [record.in_brief, assessment.verdict]
        else:
            self._notes = [
                "The data fix these nodes." if self._figures else "No node is monitored."
            ]

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        return {
            label: row
            for monitor, table in self._figures.items()
            for label, row in zip(monitor.labels(monitor.listed), table)
        }

    def __getitem__(self, label: str) -> dict[str, float]:
        return dict(
            zip(FIGURES, self._rows[self._labels.numbered(label).replace(" ", "")].tolist())
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return sum(map(len, self._figures.values()))

    def to_pandas(self) -> Any:
        """A data frame with a row for each label."""
        pandas = need("pandas", "arviz")
        return pandas.DataFrame(list(self._rows.values()), list(self._rows), FIGURES)

    def table(self, full: bool = False) -> Table:
        """Unless `full`, long arrays that the user did not name are shortened."""
        shorten, rows, constants = self._shorten and not full, [], []
        anything_moves = any(len(monitor.moving) for monitor in self._figures)
        for monitor, table in self._figures.items():
            if shorten and anything_moves and len(table) > 1 and (monitor.roles == FIXED).all():
                constants.append(monitor.name)
                continue
            most = _MOST_ROWS * (1 if anything_moves else 10)
            shown = _KEPT_ROWS if shorten and len(table) > most else len(table)
            labels = map(self._labels.named, monitor.labels(monitor.listed[:shown]))
            rows += [[label, *_texts(row)] for label, row in zip(labels, table[:shown].tolist())]
            if shown < len(table):
                rows.append([f"... {len(table) - shown:,} more", *[""] * len(FIGURES)])
        notes = [f"Fixed by the data, not shown: {', '.join(constants)}."] if constants else []
        if running := [m.name for m in self._figures if isinstance(m.store, RunningSums)]:
            notes.append(f"Summarised without draws or quantiles: {', '.join(running)}.")
        if notes or any(row[0].startswith("...") for row in rows):
            notes.append("Monitor a variable by name to have all of it.")
        return Table(["", *FIGURES], rows, [*notes, *self._notes])
