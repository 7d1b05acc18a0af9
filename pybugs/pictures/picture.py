"""The figure that every plot returns."""

import io
from typing import Any

from pybugs.extras import need

need("matplotlib", "plots")

from matplotlib.figure import Figure  # noqa: E402


class Picture(Figure):
    """A matplotlib figure that needs no pyplot: it shows itself in a notebook, and is freed."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__(figsize=(width, height), layout="constrained")

    def png(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=110)
        return file.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()

    def show(self, *_: Any, **__: Any) -> None:
        """Open a window."""
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()
