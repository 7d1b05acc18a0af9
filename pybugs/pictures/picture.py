"""The figure that plots are drawn on."""

import io
from typing import Any, cast

from pybugs.extras import need

need("matplotlib", "plots")

from matplotlib import get_backend  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402


class Picture(Figure):
    """A matplotlib figure that a notebook shows once, whether or not it ends the cell."""

    def png(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=110)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()

    def _repr_mimebundle_(self, **_: Any) -> None:
        """Leave pyplot on being displayed, or the end of the cell would show the figure again."""
        if self.canvas.manager and "inline" in get_backend():
            from matplotlib import pyplot

            pyplot.close(self)

    def show(self, *_: Any, **__: Any) -> None:
        """Open a window, as `pyplot.show` does."""
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()


def new_picture(width: float, height: float, in_pyplot: bool) -> Picture:
    """Outside pyplot, a figure needs no window system and is freed like any other object."""
    if not in_pyplot:
        return Picture((width, height), layout="constrained")
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=Picture)
    return cast(Picture, figure)
