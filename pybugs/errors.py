"""Refusals, and the places in users' text that they point at."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Source:
    """A text that the user wrote, under the name that they know it by."""

    name: str
    text: str = field(repr=False)


@dataclass(frozen=True)
class Place:
    """A run of characters in a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return " ".join(self.source.text[self.start : self.end].split())

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def excerpt(self, note: str = "") -> str:
        """Quote the line, cut to a terminal's width, and underline the place."""
        line = self.source.text.split("\n")[self.line - 1].replace("\t", " ")
        before, after = line[: self.column - 1].lstrip()[-70:], line[self.column - 1 :][:70]
        carets = "^" * max(1, min(self.end - self.start, len(after.rstrip())))
        return f"    {before}{after.rstrip()}\n    {' ' * len(before)}{carets} {note}".rstrip()


class BugsError(Exception):
    """A model, data file or setting that pybugs refuses."""

    def __init__(self, reason: str, place: Place | None = None, note: str = "") -> None:
        super().__init__(reason, place, note)
        self.reason, self.place, self.note = reason, place, note

    def __str__(self) -> str:
        if self.place is None:
            return f"error: {self.reason}"
        return f"{self.place}: error: {self.reason}\n{self.place.excerpt(self.note)}"

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback, whose frames would all be our own."""
        return str(self).splitlines()


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return "; did you mean x?" for the nearest known name, if one is near."""
    by_lower = {other.lower(): other for other in known if other != name}
    near = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.7)
    return f"; did you mean {by_lower[near[0]]}?" if near else ""
