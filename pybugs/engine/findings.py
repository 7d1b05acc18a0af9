"""What the searches for modes and ridges found, in terms of the model's own variables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pybugs.algebra.memory import COMPUTED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.graph import Graph
from pybugs.rules.rule import Sighting

RELABELLED, MIRRORED, DISTINCT = "relabelled", "mirrored", "distinct"
LEVEL, SCALE, ROTATION, OTHER = "level", "scale", "rotation", "other"
_KINDS = {RELABELLED: "A relabelling", MIRRORED: "A mirror image", DISTINCT: "Another mode"}
_MOST_COMPARED = 200  # cells of a variable
_MOST_DESCRIBED = 8  # modes
_DIFFERENT = 0.8  # joint standard deviations; a hundred draws of each mode show that clearly


@dataclass(frozen=True)
class Marker:
    """The cell of a variable that best tells a mode from the main one."""

    variable: str
    position: int
    label: str
    main: float  # its mean in the main mode
    there: float
    gap: float  # between those, in joint standard deviations


@dataclass(frozen=True)
class Mode:
    """One besides the main one."""

    kind: str
    share: float | None  # of the mass; None if it could not be weighed
    markers: list[Marker]  # for each variable that differs; unknowns first, then the clearest
    occupied: bool = False  # whether a chain stayed in it, so that R-hat can judge it

    @property
    def weight(self) -> str:
        return "not weighed" if self.share is None else f"with about {self.share:.2g} of the mass"

    @property
    def example(self) -> str:
        marker = self.markers[0]
        return f"{marker.label} is {marker.there:.3g}, against {marker.main:.3g} in the main mode"


@dataclass(frozen=True)
class Findings:
    searched: str = ""
    count: int = 1  # of the modes that may hold mass
    modes: list[Mode] = field(default_factory=list)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Findings:
        """The inverse of `dataclasses.asdict`."""
        modes = [
            Mode(**one | {"markers": [Marker(**marker) for marker in one["markers"]]})
            for one in fields.get("modes", [])
        ]
        return cls(fields.get("searched", ""), fields.get("count", 1), modes)

    def in_words(self) -> list[str]:
        """A sentence on the search, and one on each further mode that it describes."""
        if not self.searched or self.searched.startswith("None: "):
            why = self.searched.removeprefix("None")
            return [f"There was no search for other modes{why}."]
        found = f"{self.count} modes" if self.count > 1 else "no separate mode"
        return [f"The search for modes made {self.searched}. It found {found}."] + [
            f"{_KINDS[mode.kind]}, {mode.weight}: {mode.example}." for mode in self.modes
        ]


@dataclass(frozen=True)
class Ridge:
    """Directions of one kind along which the likelihood is flat, and the chains go far."""

    kind: str
    count: int  # of directions
    unknowns: str  # those that move, in brief
    identified: list[str]  # combinations of them, and computed variables, that do not
    variables: list[str]  # all that move, with those that follow from them
    endless: bool  # whether no prior limits it, so that the posterior is improper


def compared_cells(graph: Graph) -> np.ndarray:
    moving = np.isin(graph.memory.kind, (UNKNOWN, COMPUTED))
    cells = (variable.cells[moving[variable.cells]] for variable in graph.variables.values())
    return join([own[:: len(own) // _MOST_COMPARED + 1] for own in cells])


def findings_of(
    graph: Graph, searched: str, cells: np.ndarray, modes: Sequence[Sighting]
) -> Findings:
    """The modes have draws of the cells; the main one comes first."""
    others = (_compared(graph, cells, modes[0], other) for other in modes[1:_MOST_DESCRIBED])
    with np.errstate(all="ignore"):
        return Findings(searched, max(len(modes), 1), [mode for mode in others if mode.markers])


def _compared(graph: Graph, cells: np.ndarray, main: Sighting, other: Sighting) -> Mode:
    means, sds = (
        np.array([f(own, axis=0) for own in (main.draws, other.draws)]) for f in (np.mean, np.std)
    )
    spread = np.hypot(*sds) + 1e-9 * abs(means).max(axis=0)
    gaps = np.nan_to_num(abs(means[0] - means[1]) / spread, posinf=1e9)
    unknown, markers = graph.memory.kind[cells] == UNKNOWN, list[tuple[bool, float, int, Marker]]()
    for variable in graph.variables.values():
        own = np.flatnonzero((cells >= variable.start) & (cells < variable.start + variable.size))
        if len(own) and gaps[at := own[np.argmax(gaps[own])]] > _DIFFERENT:
            cell, figures = int(cells[at]), (float(x) for x in (*means[:, at], gaps[at]))
            marker = Marker(variable.name, cell - variable.start, variable.label(cell), *figures)
            markers.append((not unknown[at], -marker.gap, len(markers), marker))
    whole = (main.draws % 1 == 0).all(axis=0)
    moved = np.flatnonzero((gaps > 2 * _DIFFERENT) & unknown & ~whole)
    kind = _symmetry(means[:, moved], sds[:, moved])
    if abs(np.log(main.share / other.share)) > 0.5:
        kind = DISTINCT
    share = None if np.isnan(other.share) else float(other.share)
    return Mode(kind, share, [marker for *_, marker in sorted(markers)], other.occupied)


def _symmetry(means: np.ndarray, sds: np.ndarray) -> str:
    """From mode × cell: whether most cells have traded values, or have changed their signs."""

    def matches(there: np.ndarray) -> np.ndarray:
        near = abs(means[0][:, None] - there) < np.hypot(sds[0][:, None], sds[1])
        return near & (abs(np.log(sds[0][:, None] / sds[1])) < 0.7)

    traded = matches(means[1]).any(axis=1)
    complements = np.where(abs(means[1] - 0.5) < 0.5, 1 - means[1], np.nan)  # of probabilities
    mirrored = np.diag(matches(-means[1]) | matches(complements))
    traded |= matches(complements).any(axis=1) & ~mirrored  # as sensitivity with specificity
    if not len(traded) or (traded | mirrored).mean() < 0.7:
        return DISTINCT
    if abs(np.log(sds[0] / sds[1]).mean()) > 0.25 + 0.5 / len(traded):  # copies are equally wide
        return DISTINCT
    return RELABELLED if traded.sum() >= mirrored.sum() else MIRRORED
