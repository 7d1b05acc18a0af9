"""`fit.plot`: pictures of the draws. matplotlib is imported only when one is drawn."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from pybugs.algebra.memory import UNKNOWN
from pybugs.criteria.replicates import predictive
from pybugs.draws import Draws
from pybugs.errors import BugsError
from pybugs.pictures import panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from pybugs.pictures.picture import Picture

Names = str | Sequence[str] | None
REPLICATES = 400


def _picture(width: float, height: float) -> Picture:
    from pybugs.pictures.picture import Picture

    return Picture(width, height)


def _grid(count: int) -> tuple[Picture, list[Axes]]:
    columns = min(count, 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    picture = _picture(3.3 * columns if count > 1 else 5, 2.0 * rows + 0.4)
    grid = [picture.add_subplot(rows, columns, at + 1) for at in range(count)]
    for axes in grid:
        panels.tidy(axes)
    return picture, grid


@dataclass(frozen=True)
class Plots:
    """Each method returns a matplotlib figure of at most `most` nodes.

    `names` are variables, cells or slices. By default, the smallest unknowns come first.
    """

    fit: Draws

    def __call__(self, names: Names = None, most: int = 6) -> "Picture":
        """The trace of each node beside its density."""
        nodes, note = self._nodes(names, most)
        picture = _picture(9, 1.6 * len(nodes) + 0.4)
        grid = picture.subplots(len(nodes), 2, squeeze=False, width_ratios=[2, 1])
        for (label, draws), row in zip(nodes.items(), grid):
            for axes, panel in zip(row, (panels.trace, panels.density)):
                panels.tidy(axes)
                panel(axes, draws)
            row[0].set_ylabel(label)
        return _noted(picture, note)

    def trace(self, names: Names = None, most: int = 12) -> "Picture":
        """Each chain's draws in order."""
        return self._each(panels.trace, names, most)

    def density(self, names: Names = None, most: int = 12) -> "Picture":
        """Each chain's density, or the probabilities of a discrete node."""
        return self._each(panels.density, names, most)

    def rank(self, names: Names = None, most: int = 12) -> "Picture":
        """Each chain's ranks among all draws, which are flat if the chains agree."""
        return self._each(panels.rank, names, most)

    def autocorrelation(self, names: Names = None, most: int = 12) -> "Picture":
        """Each chain's correlation with its own past, by lag."""
        return self._each(panels.autocorrelation, names, most)

    def caterpillar(self, names: Names = None, most: int = 60, *, sort: bool = False) -> "Picture":
        """Medians with 50% and 95% intervals, in order of median if `sort`."""
        nodes, note = self._nodes(names, most)
        labels = sorted(nodes, key=lambda label: np.median(nodes[label])) if sort else list(nodes)
        picture = _picture(6, 0.2 * len(labels) + 0.9)
        axes, at = picture.add_subplot(), np.arange(len(labels))
        low, lower, median, upper, high = np.transpose([panels.quantiles(nodes[x]) for x in labels])
        axes.hlines(at, low, high, color="C0", linewidth=1)
        axes.hlines(at, lower, upper, color="C0", linewidth=3)
        axes.plot(median, at, "o", color="C0", markerfacecolor="white", markersize=4)
        axes.set_yticks(at, labels)
        axes.set(ylim=(len(labels) - 0.4, -0.6), xlabel="median, 50% and 95% intervals")
        panels.tidy(axes)
        return _noted(picture, note)

    def pairs(self, names: Names = None, most: int = 6) -> "Picture":
        """Each node against each other one, with densities on the diagonal."""
        nodes, note = self._nodes(names, most)
        labels, side = list(nodes), len(nodes)
        picture = _picture(1.5 * side + 1, 1.5 * side + 1)
        for row, column in zip(*np.tril_indices(side)):
            axes = picture.add_subplot(side, side, int(row * side + column + 1))
            panels.tidy(axes)
            if row == column:
                panels.density(axes, nodes[labels[row]])
            else:
                panels.scatter(axes, nodes[labels[column]], nodes[labels[row]])
            axes.set_xlabel(labels[column] if row == side - 1 else "")
            axes.set_ylabel(labels[row] if column == 0 and row else "")
        return _noted(picture, note)

    def predictive(self, names: Names = None, most: int = 4) -> "Picture":
        """Observed variables against their replicates: as a whole, and cell by cell."""
        found = predictive(self.fit, names, REPLICATES, self.fit.seed)
        if not (shown := list(found.observed)[:most]):
            raise BugsError("a predictive check needs an observed node")
        picture = _picture(9, 2.6 * len(shown))
        grid = picture.subplots(len(shown), 2, squeeze=False, width_ratios=[1, 2])
        for name, (whole, by_cell) in zip(shown, grid):
            observed = found.observed[name].ravel()
            seen = ~np.isnan(observed)
            replicates = found.comparable(name).reshape(-1, observed.size)[:, seen]
            panels.replicated_whole(whole, replicates, observed[seen])
            panels.replicated_cells(by_cell, replicates, observed[seen])
            whole.set_xlabel(name)
            by_cell.set_ylabel(name)
        return _noted(picture, _note(most, "variables") if len(found.observed) > most else "")

    def graph(self) -> "Picture":
        """The model's variables, arrows and plates."""
        from pybugs.pictures.drawing import draw_graph

        return draw_graph(self.fit.model.graph)

    def _each(self, panel: Callable[[Axes, np.ndarray], None], names: Names, most: int) -> Picture:
        nodes, note = self._nodes(names, most)
        picture, grid = _grid(len(nodes))
        for (label, draws), axes in zip(nodes.items(), grid):
            panel(axes, draws)
            axes.set_title(label, size=10)
        return _noted(picture, note)

    def _nodes(self, names: Names, most: int) -> tuple[dict[str, np.ndarray], str]:
        if most < 1:
            raise BugsError(f"most must be at least 1, not {most}")
        chosen = self.varying() if names is None else iter(self.fit.nodes(names).items())
        nodes = list(islice(chosen, most + 1))
        if not nodes:
            raise BugsError("there are no varying nodes with stored draws to plot")
        return dict(nodes[:most]), _note(most, "nodes") if len(nodes) > most else ""

    def varying(self) -> Iterator[tuple[str, np.ndarray]]:
        """The nodes that are plotted by default, in that order."""
        graph = self.fit.model.graph

        def interest(name: str) -> tuple[bool, int]:
            variable = graph.variables.get(name)
            unknown = variable is not None and (graph.memory.kind[variable.cells] == UNKNOWN).any()
            size = self.fit[name][0, 0].size
            return not unknown and size > 1, size

        for name in sorted(self.fit.names, key=interest):
            for label, draws in self.fit.nodes([name]).items():
                if np.isfinite(draws).any() and (draws != draws.flat[0]).any():
                    yield label, draws


def _note(most: int, what: str) -> str:
    return f"the first {most} {what}; choose others with names= or more with most="


def _noted(picture: Picture, note: str) -> Picture:
    if note:
        picture.supxlabel(note, size=8, color="gray")
    return picture
