"""What the user sees of a run and can do to it: the progress bar, and Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pybugs.engine.chains import Stopped

_DELAY_SECONDS = 0.3  # quicker runs show no bar, and do not pay for importing one
_GRACE_SECONDS = 0.4  # for the round under way at an interrupt


class Bar:
    """Shown on standard error in a terminal, or in a notebook."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._due = time.monotonic() + _DELAY_SECONDS
        self._progress: Any = None

    def show(self, phase: str, done: int, total: int) -> None:
        if self._wanted and time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            if self._progress is None:
                self._start()
            shown = {"description": phase, "completed": min(done, total), "total": total}
            self._progress.update(self._task, refresh=True, **shown)

    def _start(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

        columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        # rich's own notebook display needs ipywidgets; notebooks understand a terminal's codes.
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
        self._progress = Progress(
            *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
        )
        self._task = self._progress.add_task("")
        self._progress.start()

    def close(self, done: int | None = None) -> None:
        if self._progress is not None:
            self._progress.update(self._task, completed=done)  # a notebook keeps the last frame
            self._progress.stop()


class Interrupts:
    """Turns Ctrl-C into a request, so that it never lands in the middle of keeping a round."""

    def __init__(self) -> None:
        self._asked_at: float | None = None

    @property
    def asked(self) -> bool:
        return self._asked_at is not None

    def _ask(self, *_: Any) -> None:
        self._asked_at = self._asked_at or time.monotonic()

    def insist(self) -> None:
        """Give up a round that takes too long to end."""
        if self._asked_at is not None and time.monotonic() > self._asked_at + _GRACE_SECONDS:
            raise Stopped

    @contextmanager
    def deferred(self) -> Iterator[None]:
        before = signal.getsignal(signal.SIGINT)
        if not callable(before) or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, self._ask)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)
