"""Where the panels of a plot go: on the user's axes, or on a new figure."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pybugs.errors import BugsError
from pybugs.extras import need

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_in(given: Any) -> list[Axes]:
    found = list(np.ravel(np.array(given, object)))
    if not all(isinstance(one, need("matplotlib.axes", "plots").Axes) for one in found):
        raise BugsError(f"ax is matplotlib axes, or an array of them, not {type(given).__name__}")
    return found


class Sheet:
    """`count` pairs of axes. On a new figure they fill rows of columns with these `widths`."""

    def __init__(
        self, given: Any, count: int, size: tuple[float, float], widths: Sequence[float],
        in_pyplot: bool,
    ) -> None:  # fmt: skip
        from pybugs.pictures.picture import new_picture

        self._given = given
        if given is None:
            self._picture = new_picture(*size, in_pyplot)
            rows = math.ceil(count / len(widths))
            grid = self._picture.add_gridspec(rows, len(widths), width_ratios=widths)
            self.axes = [self._picture.add_subplot(grid[at]) for at in range(count)]
        else:
            self.axes = axes_in(given)[:count]
            if len(self.axes) < count:
                raise BugsError(f"this plot has {count} panels, and ax holds {len(self.axes)}")
        for axes in self.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=8)

    def add_legend(self) -> None:
        """One for all panels: above a new figure, or in the first of the user's axes."""
        entries = (zip(*axes.get_legend_handles_labels()) for axes in self.axes)
        handles = {label: handle for own in entries for handle, label in own}
        style: dict[str, Any] = {"fontsize": 8, "frameon": False}
        if self._given is None:
            style |= {"loc": "outside upper right", "ncols": len(handles)}
        holder = self._picture if self._given is None else self.axes[0]
        holder.legend(list(handles.values()), list(handles), **style)

    def finished(self, note: str = "") -> Any:
        """What the plot returns. `note` says what was left out."""
        if self._given is not None:
            if note:
                under = self.axes[-1].xaxis.label
                self.axes[-1].annotate(
                    note.partition(";")[0], (0.5, 0), xycoords=under, ha="center", va="top",
                    size=8, color="gray",
                )  # fmt: skip
            return self._given
        if note:
            self._picture.supxlabel(note, size=8, color="gray")
        return self._picture
