"""BUGS rectangular tables: a header such as `x[] Y[,1]`, values, and END."""

import re
from itertools import islice

import numpy as np

from pybugs.data.cells import COLUMN, joined_columns, numbers
from pybugs.data.entry import Entry, Group
from pybugs.errors import BugsError, Place, Source

HEADING = re.compile(rf"\s*+(?P<heading>{COLUMN.pattern})")
END = re.compile(r"\b(?:END|end|End)\b|\Z")


def read_rectangular(source: Source, text: str, at: int) -> tuple[Group, int]:
    """Read the table at `at` in `text`, the source without comments. Also return where it ends."""
    headings = []
    while heading := HEADING.match(text, at):
        headings.append(Place(source, *heading.span("heading")))
        at = heading.end()
    end = END.search(text, at)
    assert end is not None
    body = text[at : end.start()]

    def place_of(position: int) -> Place:
        cell = next(islice(re.finditer(r"\S+", body), position, None))
        return Place(source, at + cell.start(), at + cell.end())

    values = numbers(body.split())
    if isinstance(values, int):
        place = place_of(values)
        wanted = "a heading such as x[] or Y[,1]" if "[" in place.text else "a number or NA"
        raise BugsError(f"expected {wanted}, but found {place.text[:40]}", place)
    if not headings or not values.size:
        raise BugsError("the table has no values", Place(source, at - 1, at))
    width = len(headings)
    counts = np.array([count for line in body.split("\n") if (count := len(line.split()))])
    starts = np.cumsum(counts) - counts
    if (line := _uneven_line(counts, starts, width)) is not None:
        reason = f"this row has {counts[line]} values, but the header has {width} columns"
        raise BugsError(reason, place_of(starts[line]), "write NA for a missing value")
    columns = values.reshape(-1, width).T
    entries = [Entry(place.text, column, place) for place, column in zip(headings, columns)]
    return joined_columns(entries), end.end()


def _uneven_line(counts: np.ndarray, starts: np.ndarray, width: int) -> int | None:
    """The first line that does not fit the header. Rows may wrap, but then all of them must."""
    if width == 1 or (counts == width).all():
        return None
    wrapped = (counts < width).all() and (starts % width + counts <= width).all()
    if wrapped and counts.sum() % width == 0:
        return None
    return int(np.argmax(counts != width))
