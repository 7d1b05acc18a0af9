"""The summary of a fit: figures for every monitored cell, and a table short enough to read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from pybugs.engine.monitors import DERIVED, FIXED, Monitor
from pybugs.engine.record import Record
from pybugs.engine.stores import RunningSums
from pybugs.errors import BugsError
from pybugs.extras import need
from pybugs.results.convergence import Assessment
from pybugs.results.diagnostics import FIGURES, LOWER, MCSE
from pybugs.results.table import Table, Tabular, figure

MOST_ROWS = 20  # of a variable that the user did not name
KEPT_ROWS = 5
_BLOCK = 256  # cells that are sorted at a time


@dataclass(frozen=True)
class Spread:
    """The quantiles to show, None for the usual ones, and the mass of a shortest interval."""

    quantiles: tuple[float, ...] | None = None
    hdi: float | None = None

    @classmethod
    def checked(cls, quantiles: Any, hdi: Any) -> Spread:
        listed = None if quantiles is None else tuple(dict.fromkeys(np.ravel(quantiles).tolist()))
        if not all(isinstance(q, Real) and 0 <= float(q) <= 1 for q in listed or ()):
            raise BugsError(
                f"quantiles lie between 0 and 1, such as 0.05, but these are {quantiles}"
            )
        if hdi is not None and not (isinstance(hdi, Real) and 0 < float(hdi) < 1):
            raise BugsError(f"hdi is a probability between 0 and 1, such as 0.9, not {hdi}")
        return cls(listed, None if hdi is None else float(hdi))

    @property
    def columns(self) -> list[str]:
        shares = (0.025, 0.5, 0.975) if self.quantiles is None else self.quantiles
        ends = [f"hdi{100 * self.hdi:g}_{end}" for end in ("low", "high")] if self.hdi else []
        return [*(f"q{100 * share:.10g}" for share in shares), *ends]

    @np.errstate(invalid="ignore")  # between infinite draws
    def of(self, draws: np.ndarray) -> np.ndarray:
        """For draw × cell: the figures that are not the usual ones, then the share above 0."""
        rows, broken = [], np.isnan(draws).any(axis=0)
        if self.quantiles:
            rows += list(np.quantile(draws, self.quantiles, axis=0))
        if self.hdi:
            ordered, inside = np.sort(draws, axis=0), int(self.hdi * len(draws))
            first = np.argmin(ordered[inside:] - ordered[: len(draws) - inside], axis=0)
            rows += [ordered[first + step, np.arange(len(first))] for step in (0, inside)]
        return np.where(broken, np.nan, [*rows, (draws > 0).mean(axis=0)]).T


def figures_of(record: Record, monitors: Sequence[Monitor]) -> dict[Monitor, np.ndarray]:
    """FIGURES for monitors that are not the record's own."""
    return Assessment(replace(record, monitors=list(monitors))).tables


def _texts(row: Sequence[float]) -> list[str]:
    mean, sd, *quantiles, mcse, bulk, tail, rhat, above = row
    # Enough digits to show the spread, however far it is from zero.
    ratio = abs(mean) / sd if sd > 0 else 1e3
    digits = min(12, max(4, 3 + int(math.log10(ratio)))) if 0 < ratio < math.inf else 4
    sizes = ["-" if math.isnan(ess) else f"{ess:.0f}" for ess in (bulk, tail)]
    return [
        figure(mean, digits), figure(sd), *(figure(q, digits) for q in quantiles), figure(mcse, 2),
        *sizes, f"{rhat:.3f}" if rhat < 100 else figure(rhat, 2),
        "-" if math.isnan(above) else f"{above:.3f}",
    ]  # fmt: skip


class Summary(Tabular, Mapping[str, dict[str, float]]):
    """Maps a node such as `b[1]` to its figures, with NaN for those that do not exist.

    `named` says that the user chose the nodes, which are then neither sorted nor shortened.
    """

    def __init__(
        self, record: Record, figures: Mapping[Monitor, np.ndarray], notes: Sequence[str],
        spread: Spread, named: bool,
    ) -> None:  # fmt: skip
        self._record, self._spread, self._shorten = record, spread, not named
        self._labels = record.recipe.labels
        self._figures = {
            m: figures[m] for m in (figures if named else sorted(figures, key=self._rank))
        }
        self._columns = [*FIGURES[:LOWER], *spread.columns, *FIGURES[MCSE:], "p_above_0"]
        if any(len(monitor.moving) for monitor in figures):
            self._notes = list(notes)
        else:
            self._notes = ["The data fix these nodes." if figures else "No node is monitored."]

    def _rank(self, monitor: Monitor) -> tuple[bool, ...]:
        top = monitor.name in self._record.top_level and len(monitor.listed) <= MOST_ROWS
        leads = top or monitor.known.size == 1 or monitor in self._record.derived
        return not len(monitor.moving), not leads, not top, bool(monitor.roles.min() >= DERIVED)

    def _table(self, monitor: Monitor, count: int | None = None) -> np.ndarray:
        """All columns, for the first cells of a monitor."""
        usual, spread, places = self._figures[monitor][:count], self._spread, monitor.listed[:count]
        constants = spread.of(monitor.known.reshape(1, -1)[:, places])
        moves = np.flatnonzero(monitor.roles[:count] != FIXED)
        if not isinstance(monitor.store, RunningSums):
            for start in range(0, len(moves), _BLOCK):
                rows = moves[start : start + _BLOCK]
                draws = monitor.store.draws[:, :, start : start + len(rows)]
                constants[rows] = spread.of(draws.reshape(-1, len(rows)))
        first = usual[:, : MCSE if spread.quantiles is None else LOWER]
        return np.hstack([first, constants[:, :-1], usual[:, MCSE:], constants[:, -1:]])

    @cached_property
    def _rows(self) -> dict[str, np.ndarray]:
        return {
            label: row
            for monitor in self._figures
            for label, row in zip(monitor.labels(monitor.listed), self._table(monitor))
        }

    def __getitem__(self, label: str) -> dict[str, float]:
        try:
            row = self._rows[
                label if label in self._rows else self._labels.numbered(label).replace(" ", "")
            ]
        except BugsError:
            raise KeyError(label) from None
        return dict(zip(self._columns, row.tolist()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def as_dict(self) -> dict[str, dict[str, Any]]:
        """The figures by node, with its `label` if it has one."""
        labels = {node: self._labels.named(node) for node in self}
        return {n: self[n] | ({} if own == n else {"label": own}) for n, own in labels.items()}

    def to_pandas(self) -> Any:
        """A data frame with a row for each node, and a column `label` if any has one."""
        pandas, labels = need("pandas", "arviz"), list(map(self._labels.named, self))
        frame = pandas.DataFrame(list(self._rows.values()), list(self), self._columns)
        return frame if labels == list(self) else frame.assign(label=labels)

    def table(self, full: bool = False) -> Table:
        """Unless `full`, long arrays that the user did not name are shortened."""
        shorten, rows, constants = self._shorten and not full, [], []
        anything_moves = any(len(monitor.moving) for monitor in self._figures)
        for monitor in self._figures:
            count, asked = len(monitor.listed), monitor in self._record.derived
            if shorten and anything_moves and count > 1 and not (len(monitor.moving) or asked):
                constants.append(monitor.name)
                continue
            most = MOST_ROWS * (1 if anything_moves else 10)
            shown = KEPT_ROWS if shorten and count > most else count
            labels = map(self._labels.named, monitor.labels(monitor.listed[:shown]))
            table = self._table(monitor, shown).tolist()
            rows += [[label, *_texts(row)] for label, row in zip(labels, table)]
            if shown < count:
                rows.append([f"... {count - shown:,} more", *[""] * len(self._columns)])
        notes = [f"Fixed by the data, not shown: {', '.join(constants)}."] if constants else []
        if running := [m.name for m in self._figures if isinstance(m.store, RunningSums)]:
            notes.append(f"Summarised without draws or quantiles: {', '.join(running)}.")
        if notes or any(row[0].startswith("...") for row in rows):
            notes.append("Monitor a variable by name to have all of it, or name it with nodes.")
        return Table(["", *self._columns], rows, [*notes, *self._notes])
