"""CSV, TSV and their relatives: a header, then a variable in each column.

Rows above the header and notes below the table are skipped. No row between them is, and a cell
that could be read in two ways is refused.
"""

import csv
import io
import re
from collections.abc import Container, Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from pybugs.data.cells import COLUMN, NAME, cell_value, joined_columns, numbers
from pybugs.data.entry import Entry, Gapped, Group
from pybugs.data.labels import TextCells
from pybugs.errors import BugsError, Place, Source

DELIMITERS = "\t;,| "
LEADING_ROWS = 50
COMMENT = re.compile(r"^#(?:[ #].*)?$", re.MULTILINE)  # and not the cells #12 or #DIV/0!
# numpy's savetxt writes the header as a comment, directly above the numbers.
COMMENTED_HEADER = re.compile(r"((?:#.*+\n)*?)#(?= [A-Za-z].*+\n[-+\d.,;\teE na]++\n)")
DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*")
THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[,.]\d{3}\s*")
TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sums?|means?|averages?)\s*:?\s*", re.IGNORECASE)
FORMS = "a BUGS list(...), an R dump, a rectangular table, JSON, or CSV with a header"


def read_delimited(source: Source, used: Container[str] | None) -> Group:
    text = source.text
    if header := COMMENTED_HEADER.match(text):
        text = header[1] + text[header.end() :]
    text = COMMENT.sub("#", text)

    def fit(delimiter: str) -> tuple[int, int]:
        try:
            return _Table(source, text[:100_000], delimiter, used or (), sample=True).fit()
        except BugsError:
            return -1, 0

    return _Table(source, text, max(DELIMITERS, key=fit), used or ()).columns()


def _is_value(cell: str) -> bool:
    return bool(cell.strip()) and (
        cell_value(cell) is not None or bool(DECIMAL_COMMA.fullmatch(cell))
    )


def _is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def _trimmed(line: str) -> str:
    """Where blanks part the cells, pandas writes a row of missing values as blanks alone."""
    return line.replace("\t", " ").strip() or ('"" ""' if " " in line else "")


def _headings(row: Sequence[str]) -> list[str]:
    """The row's cells, with a heading such as Y[,1] whole although nobody quoted it."""
    headings: list[str] = []
    for cell in row:
        if headings and re.fullmatch(rf"{NAME}\[[\d, ]*", headings[-1]):
            headings[-1] += "," + cell.strip()
        else:
            headings.append(cell.strip())
    return headings


class _Table:
    """The lines of a text, or only its first ones, as one delimiter splits them."""

    def __init__(
        self, source: Source, text: str, delimiter: str, used: Container[str], sample: bool = False
    ) -> None:
        self.source, self.delimiter, self.used = source, delimiter, used
        lines: Iterator[str] = io.StringIO(text)
        if delimiter == " ":
            lines = (_trimmed(line) + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=not sample)
        self.rows: list[tuple[str, ...]] = []  # tuples, which the garbage collector soon ignores
        self.lines = [0]  # where each row begins
        try:
            for row in islice(reader, 4 * LEADING_ROWS if sample else None):
                self.rows.append(tuple(row))
                self.lines.append(reader.line_num)
        except csv.Error as error:
            reason = f"a quoted cell of this row is malformed or too long ({error})"
            raise BugsError(reason, self._place(-1)) from None
        self.filled = [
            at for at, row in enumerate(self.rows) if row != ("#",) and not _is_blank(row)
        ]
        self.header = self._header()
        self.headings = _headings(self.rows[self.header])
        first = self.filled[self.filled.index(self.header) + 1]
        if len(self.rows[first]) == len(self.headings) + 1 and self.rows[first][-1].strip():
            if delimiter in " \t" or self._place(first).text.startswith('"'):
                self.headings.insert(0, "")  # R writes no heading above its row names

    def fit(self) -> tuple[int, int]:
        """How well the delimiter suits: the numbers in rows as wide as the header, then a row's."""
        below = self.rows[self.header + 1 :]
        values = [sum(map(_is_value, row)) for row in below]
        fitting = (n for n, row in zip(values, below) if len(row) == len(self.headings))
        return sum(fitting), sum(values)

    def _place(self, row: int, column: int | None = None) -> Place:
        """Of a cell, or else of the row's first line."""
        line = self.lines[row]
        *before, text = self.source.text.split("\n", line + 1)[: line + 1]
        origin = sum(map(len, before)) + line
        start, end = 0, len(text) if column is None else 0
        for cell in () if column is None else self.rows[row][: column + 1]:
            if (found := text.find(cell, end)) >= 0:
                start, end = found, found + len(cell)
        return Place(self.source, origin + start, origin + end)

    def _header(self) -> int:
        """Of the rows above the values, the one most like a list of variables; not a title."""
        leading = self.filled[:LEADING_ROWS]
        valued = [any(map(_is_value, _headings(self.rows[at]))) for at in leading]
        first = next((at for at, both in enumerate(pairwise(valued)) if all(both)), len(leading))

        def likeness(at: int) -> tuple[bool, int, bool, int]:
            headings = _headings(self.rows[leading[at]])
            names = [h for h in headings if re.fullmatch(NAME, h) or COLUMN.fullmatch(h)]
            names = [name.partition("[")[0] for name in names if not _is_value(name)]
            wanted, remark = sum(name in self.used for name in names), headings[0].startswith("#")
            return bool(names) and not valued[at], wanted, not remark, len(names)

        best = max(range(min(first + 1, len(leading))), key=likeness, default=None)
        if best is None or not likeness(best)[-1] or best == len(leading) - 1:
            reason = f"found no named values; a data file is {FORMS}"
            raise BugsError(reason, self._place(leading[0] if leading else 0))
        return leading[best]

    def _last_row(self, width: int) -> int:
        """A note lies below a blank row, and in the first column only. Totals are refused."""
        rows, filled = self.rows, self.filled[self.filled.index(self.header) + 1 :]
        last = filled[-1]
        for at, above in pairwise(reversed(filled)):
            if width == 1 or _is_value(rows[at][0]) or not _is_blank(rows[at][1:]):
                break
            last = above if at > above + 1 else last
        for column, cell in enumerate(rows[last]):
            over = (row[column : column + 1] for row in rows[self.header + 1 : last])
            if TOTAL.fullmatch(cell) and (cell,) not in over:
                reason = f"the last row is labelled {cell.strip()}; delete or relabel it"
                raise BugsError(reason, self._place(last, column))
        return last

    def columns(self) -> Group:
        rows, headings = self.rows, self.headings
        width = max(at for at, heading in enumerate(headings, 1) if heading)
        # Remarks may fill columns with no heading, unless they could be halves of decimal commas.
        room = width if self.delimiter == "," else len(headings)
        body, empty = list[int](), list[int]()
        for at in range(self.header + 1, self._last_row(width) + 1):
            if _is_blank(row := rows[at]):
                if len(row) <= 1 < len(headings):  # an empty line, which has no cells
                    continue
                rows[at] = ("",) * width
                empty.append(len(body))
            elif row == ("#",):
                reason = "this line could be a remark or a row; move it above the header"
                raise BugsError(reason, self._place(at))
            elif len(row) < width or (len(row) > room and not _is_blank(row[room:])):
                reason = f"this row has {len(row)} cells, but the header has {width}"
                raise BugsError(reason, self._place(at))
            body.append(at)
        line = self._place(self.header)
        entries, start = [], line.start
        for column, heading in enumerate(headings):
            if heading:
                start = max(start, self.source.text.find(heading, start, line.end))
                place = Place(self.source, start, start + len(heading))
                entries.append(Entry(heading, self._values(body, column), place))
                start = min(place.end, line.end)
        table = joined_columns(entries)
        return Gapped(table, empty, self._place(body[empty[0]])) if empty else table

    def _values(self, body: list[int], column: int) -> np.ndarray | BugsError:
        cells = [self.rows[at][column] for at in body]

        def refusal(at: int, why: str) -> BugsError:
            reason = f"{self.headings[column]} holds {cells[at].strip()[:40]!r}, {why}"
            return BugsError(reason, self._place(body[at], column))

        values = numbers(cells)
        commas = isinstance(values, int) and DECIMAL_COMMA.fullmatch(cells[values])
        mark, word = (",", "comma") if commas else (".", "point")
        marked = [at for at, cell in enumerate(cells) if mark in cell and cell.strip() != "."]
        if marked and all(THOUSANDS.fullmatch(cells[at]) for at in marked):
            if commas or self._may_group_by_points(cells):
                advice = "delete it for thousands, or add a 0 to one such cell for decimals"
                return refusal(
                    marked[0], f"where the {word} may mark decimals or thousands; {advice}"
                )
        if commas:
            if any("." in cell and cell.strip() != "." for cell in cells):
                return refusal(marked[0], "but also points; use one decimal mark and no other")
            # R quotes row names whenever it quotes the header.
            if len(self.headings) == 1 < len(cells) and '"' not in self._place(self.header).text:
                if all(cell.startswith(f"{n},") for n, cell in enumerate(cells, 1)):
                    return refusal(0, "where the comma may follow a row's number; head each column")
            values = numbers([cell.replace(",", ".") for cell in cells])
        if isinstance(values, int):
            why = "which is not a number; code groups as 1, 2, ... and gaps as NA"
            return TextCells.holding(np.array(cells, object), refusal(values, why))
        return values

    def _may_group_by_points(self, cells: list[str]) -> bool:
        """The signs are semicolons, decimal commas, or 1.200 beside 950 and not 950.000."""
        uneven = any(c.isdigit() for c in cells) and any("." in c and c[-1] == "0" for c in cells)
        commas = (DECIMAL_COMMA.fullmatch(c) for row in self.rows for c in row if "," in c)
        return self.delimiter == ";" or (uneven and self.delimiter != ",") or any(commas)
