"""What the modes that warm-up found mean for the verdict on a run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pybugs.engine.findings import DISTINCT, MIRRORED, RELABELLED, Marker, Mode
from pybugs.results.causes import Cause, is_crawling, is_too_slow
from pybugs.results.diagnostics import MEAN, RHAT, SD
from pybugs.results.mixing import Mixing, in_brief

_CLEAR_GAP = 3.0  # joint standard deviations, for a cell to show which mode a draw is in
_COVERED = 4.0  # standard deviations of the draws, within which they have reached a mode
_APART = 1.4  # the R-hat of chains that never meet is at least this
_PATIENCE = 4000  # draws a chain in which chains may yet find their way between modes
_WORTH_TELLING = 0.005  # a share of the mass
_SYMMETRIES = {
    RELABELLED: (
        "components can switch labels, which changes {names}",
        "order the components, as with sort() or T(,), to tell them apart",
    ),
    MIRRORED: (
        "{names} can be mirrored",
        "fix the sign of one of them, as with T(0,), to tell the images apart",
    ),
}


class ModeVerdict:
    """Of the modes that show in a monitored node, and are not just places on a ridge."""

    def __init__(self, mixing: Mixing) -> None:
        self._mixing, record = mixing, mixing.record
        self._monitors = {one.name: one for one in record.monitors if len(one.moving)}
        on_ridge = {name for ridge in record.ridges for name in ridge.variables}
        self._modes = [
            replace(mode, kind=RELABELLED) if _is_relabelling(mode, record.labelled) else mode
            for mode in record.findings.modes
            if self._seen(mode) and not on_ridge.issuperset(_variables([mode]))
        ]
        self._figures = {m: self._row(m) for mode in self._modes for m in self._seen(mode)}

    def _seen(self, mode: Mode) -> list[Marker]:
        return [marker for marker in mode.markers if marker.variable in self._monitors]

    def _row(self, marker: Marker) -> np.ndarray:
        """Where only other cells of the variable are monitored, one of those must do."""
        monitor = self._monitors[marker.variable]
        return self._mixing.row(monitor, int(np.argmin(abs(monitor.moving - marker.position))))

    def _is_reached(self, mode: Mode) -> bool:
        """Whether the draws show that chains have been there, so that R-hat can judge."""
        clear = [marker for marker in self._seen(mode) if marker.gap > _CLEAR_GAP]
        rows = [(marker.there, self._figures[marker]) for marker in clear]
        return bool(rows) and all(abs(x - row[MEAN]) < _COVERED * row[SD] for x, row in rows)

    def _is_unsettled(self, mode: Mode) -> bool:
        """Whether its weight is unknown, and more draws would not find it."""
        if mode.share is None and (
            mode.kind != DISTINCT or not (mode.occupied or self._is_reached(mode))
        ):
            return True
        return self._keeps_apart(mode) and self._mixing.length >= _PATIENCE

    def _keeps_apart(self, mode: Mode) -> bool:
        return any(self._figures[marker][RHAT] > _APART for marker in self._seen(mode))

    @property
    def _unsettled(self) -> list[Mode]:
        return [mode for mode in self._modes if self._is_unsettled(mode)]

    @property
    def puzzling(self) -> bool:
        """Whether the modes behave as far-flung places on a ridge would."""
        doubtful = self._modes if len(self._modes) > 2 else self._unsettled
        return any(mode.kind == DISTINCT for mode in doubtful) or any(
            map(is_crawling, self._figures.values())
        )

    def causes(self) -> Iterator[Cause]:
        kinds, mixing = _by_kind(self._modes), self._mixing
        for kind, (what, advice) in _SYMMETRIES.items():
            modes = kinds.get(kind, [])
            variables = self._bearing(kind, modes)
            unsettled, sizes = any(map(self._is_unsettled, modes)), mixing.failing_sizes(variables)
            if unsettled or sizes:
                how = "may miss some of the copies" if unsettled else "seldom change copies"
                fault = f"{what.format(names=self._names(variables))}, and the chains {how}"
                waited = mixing.length >= _PATIENCE
                lost = unsettled or waited or is_too_slow(min(sizes), mixing.length)
                yield Cause(f"{fault}; {advice}", set(variables), lost)
        distinct = kinds.get(DISTINCT, [])
        hopeless = [mode for mode in distinct if self._is_unsettled(mode)]
        if unweighed := hopeless or [mode for mode in distinct if self._keeps_apart(mode)]:
            variables = _variables(unweighed)
            fault = (
                "there are separate modes that could not be weighed, which differ in"
                f" {self._names(variables)} (in one, {unweighed[0].example}); rule out the"
                " unwanted ones by priors or bounds, or fit each alone and compare their log_ml"
            )
            yield Cause(fault, set(variables), lost=bool(hopeless))

    def _bearing(self, kind: str, modes: list[Mode]) -> list[str]:
        """The variables that differ between modes of a kind, whether or not the search saw it."""
        labelled = self._mixing.record.labelled if kind == RELABELLED else []
        return list(dict.fromkeys([*_variables(modes), *labelled]))

    def remarks(self) -> Iterator[str]:
        """Of modes between which the chains moved."""
        blamed = {name for cause in self.causes() for name in cause.variables}
        modes = [mode for mode in self._modes if not blamed.issuperset(_variables([mode]))]
        for kind, own in _by_kind(m for m in modes if (m.share or 0) >= _WORTH_TELLING).items():
            names = self._names(self._bearing(kind, own))
            if kind != DISTINCT:
                what, advice = _SYMMETRIES[kind]
                yield f"{what.format(names=names)}, so their summaries pool the copies; {advice}"
            else:
                share = f", {own[0].weight}" if own[0].share else ""
                yield (
                    f"the posterior has {self._mixing.record.findings.count} separate modes, which"
                    f" differ in {names} (in one{share}, {own[0].example}); a mean and sd describe"
                    " it badly"
                )

    def _names(self, variables: list[str]) -> str:
        return in_brief([name for name in variables if name in self._monitors])


def _variables(modes: Iterable[Mode]) -> list[str]:
    return list(dict.fromkeys(marker.variable for mode in modes for marker in mode.markers))


def _is_relabelling(mode: Mode, labelled: list[str]) -> bool:
    """Overlapping components hide that from a comparison of means, but the model shows it."""
    unclear = mode.kind == MIRRORED or mode.share is None
    return unclear and set(labelled).issuperset(_variables([mode]))


def _by_kind(modes: Iterable[Mode]) -> dict[str, list[Mode]]:
    kinds: dict[str, list[Mode]] = {}
    for mode in modes:
        kinds.setdefault(mode.kind, []).append(mode)
    return kinds
