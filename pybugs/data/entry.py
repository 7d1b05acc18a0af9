"""What every reader produces, and the limits that they share."""

from dataclasses import dataclass
from typing import Any

from pybugs.errors import BugsError, Place

MAX_FILE_BYTES = 500_000_000
MAX_CELLS = 50_000_000
MAX_NESTING = 32


@dataclass(frozen=True)
class Entry:
    """A named value as it was found.

    The value may be a `BugsError`, which is raised only if the model uses the name: a column of
    remarks should not stop a run.
    """

    name: str
    value: Any
    origin: Place | str
    some_columns: bool = False  # as Y[,2], whose other columns may be in another table

    def refusal(self, reason: str) -> BugsError:
        if isinstance(self.origin, Place):
            return BugsError(reason, self.origin)
        return BugsError(f"{self.origin}: {reason}")


# The entries of one `list(...)`, table or mapping. As starting values, a group is a chain.
Group = list[Entry]


class Gapped(list[Entry]):
    """A table with rows of empty cells inside, which may be missing values or mere spacing."""

    def __init__(self, columns: Group, empty: list[int], place: Place) -> None:
        super().__init__(columns)
        self.empty, self.place = empty, place  # the rows, and where the first is


class EmptyRows(BugsError):
    """Only the model can tell what the empty rows of a table mean."""


def check_cells(count: float, place: Place | None = None) -> None:
    if count > MAX_CELLS:
        reason = f"the data would hold {count:,.0f} values, and the limit is {MAX_CELLS:,}"
        raise BugsError(reason, place)
