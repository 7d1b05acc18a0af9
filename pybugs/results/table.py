"""Tables of text, for terminals and notebooks."""

import html
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass


def figure(value: float | None, digits: int = 4) -> str:
    """A number to so many significant digits, but whole numbers in full; a dash if it is NaN."""
    if value is None or math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value + 0:.{digits}g}"


@dataclass(frozen=True, repr=False)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1  # so many are aligned left, and the rest right

    def __repr__(self) -> str:
        from rich.console import Console
        from rich.table import Table as Grid
        from rich.text import Text

        # One cell a column: rich takes a millisecond to lay out each row.
        grid = Grid.grid(padding=(0, 2))
        columns = list(zip(self.header, *self.rows))
        for at in range(len(columns)):
            grid.add_column(justify="left" if at < self.text_columns else "right", no_wrap=True)
        grid.add_row(*(Text("\n".join(column)) for column in columns))
        page = io.StringIO()
        Console(file=page, width=10_000, color_system=None, force_jupyter=False).print(grid)
        lines = [line.rstrip() for line in page.getvalue().splitlines()]
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ["left" if at < self.text_columns else "right" for at in range(len(cells))]
            inside = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells)
            )
            return f"<tr>{''.join(inside)}</tr>\n"

        body = "".join(row("td", cells) for cells in self.rows)
        notes = "".join(f"<p>{html.escape(note)}</p>\n" for note in self.notes)
        return f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>{notes}"


class Tabular:
    """A result that shows itself as its tables, in a terminal and in a notebook."""

    def table(self) -> Table:
        raise NotImplementedError

    def _tables(self) -> Sequence[Table]:
        return [self.table()]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables())
