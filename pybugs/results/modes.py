"""What the modes that warm-up found mean for the verdict on a run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pybugs.engine.findings import DISTINCT, MIRRORED, RELABELLED, Marker, Mode
from pybugs.engine.record import Record
from pybugs.results.diagnostics import MEAN, RHAT, SD

_CLEAR_GAP = 3.0  # joint standard deviations, for a cell to show which mode a draw is in
_COVERED = 4.0  # standard deviations of the draws, within which they have reached a mode
_APART = 1.4  # the R-hat of chains that never meet is at least this
_PATIENCE = 4000  # draws a chain in which chains may yet find their way between modes
_WORTH_TELLING = 0.005  # a share of the mass
_SYMMETRIES = {
    RELABELLED: (
        "the labels of {names} can be switched",
        "order the components, as with sort() or T(,), to tell them apart",
    ),
    MIRRORED: (
        "{names} can be mirrored",
        "fix the sign of one of them, as with T(0,), to tell the images apart",
    ),
}


@dataclass(frozen=True)
class ModeVerdict:
    """`figures` has the summary row of each marker that is monitored."""

    record: Record
    figures: dict[Marker, np.ndarray]

    def _seen(self, mode: Mode) -> list[Marker]:
        return [marker for marker in mode.markers if marker in self.figures]

    def _is_reached(self, mode: Mode) -> bool:
        """Whether the draws show that chains have been there, so that R-hat can judge."""
        clear = [marker for marker in self._seen(mode) if marker.gap > _CLEAR_GAP]
        rows = [(marker.there, self.figures[marker]) for marker in clear]
        return bool(rows) and all(abs(x - row[MEAN]) < _COVERED * row[SD] for x, row in rows)

    def _is_unsettled(self, mode: Mode) -> bool:
        """Whether its weight is unknown, and more draws would not find it."""
        if mode.share is None and (mode.kind != DISTINCT or not self._is_reached(mode)):
            return True
        apart = any(self.figures[marker][RHAT] > _APART for marker in self._seen(mode))
        return apart and self.record.length >= _PATIENCE

    @property
    def _unsettled(self) -> list[Mode]:
        return [m for m in self.record.findings.modes if self._seen(m) and self._is_unsettled(m)]

    @property
    def lost_causes(self) -> set[str]:
        """The variables for whose sake the run should not go on."""
        modes = self._unsettled
        if self.record.length >= _PATIENCE:
            modes += [mode for mode in self.record.findings.modes if mode.kind != DISTINCT]
        return {marker.variable for mode in modes for marker in mode.markers}

    def faults(self) -> Iterator[str]:
        for kind, modes in _by_kind(self._unsettled).items():
            names = self._names(modes)
            if kind != DISTINCT:
                what, advice = _SYMMETRIES[kind]
                yield f"{what.format(names=names)}, and the draws miss some of the ways; {advice}"
            else:
                yield (
                    f"there are separate modes that could not be weighed, which differ in {names}"
                    f" ({_example(modes[0])}); rule out the unwanted ones by priors or bounds, or"
                    " fit each alone and compare their log_ml"
                )

    def remarks(self) -> Iterator[str]:
        """Of modes between which the chains moved."""
        findings, unsettled = self.record.findings, self._unsettled
        modes = [m for m in findings.modes if self._seen(m) and m not in unsettled]
        modes = [mode for mode in modes if (mode.share or 1) >= _WORTH_TELLING]
        for kind, own in _by_kind(modes).items():
            names = self._names(own)
            if kind != DISTINCT:
                what, advice = _SYMMETRIES[kind]
                yield f"{what.format(names=names)}, so their summaries pool the copies; {advice}"
            else:
                share = f", with about {own[0].share:.2g} of the mass" if own[0].share else ""
                yield (
                    f"the posterior has {findings.count} separate modes, which differ in {names}"
                    f" ({_example(own[0])}{share}); a mean and sd describe it badly"
                )

    def _names(self, modes: Iterable[Mode]) -> str:
        return in_brief(list(dict.fromkeys(m.variable for one in modes for m in self._seen(one))))


def in_brief(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _by_kind(modes: Iterable[Mode]) -> dict[str, list[Mode]]:
    kinds: dict[str, list[Mode]] = {}
    for mode in modes:
        kinds.setdefault(mode.kind, []).append(mode)
    return kinds


def _example(mode: Mode) -> str:
    marker = mode.markers[0]
    return f"{marker.label} is {marker.main:.3g} in the main one, and {marker.there:.3g} in another"
