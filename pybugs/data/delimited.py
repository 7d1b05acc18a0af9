"""CSV, TSV and their relatives: a header, then a variable in each column."""

import csv
import io
import re
import statistics
from collections.abc import Container, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from pybugs.data.cells import COLUMN, NAME, assemble, number, numbers
from pybugs.data.entry import Entry, Group
from pybugs.errors import BugsError, Place, Source

DELIMITERS = "\t;,| "
LEADING_ROWS = 50
COMMENT_LINE = re.compile(r"^#.*", re.MULTILINE)
# numpy's savetxt writes the header as a comment, directly above the numbers.
COMMENTED_HEADER = re.compile(r"((?:#.*+\n)*?)#(?= [A-Za-z].*+\n[-+\d.,;\teE na]++\n)")
DECIMAL_COMMA = re.compile(r"\s*[-+−]?\d*,\d+([eE][-+]?\d+)?\s*")
THOUSANDS = re.compile(r"\s*[-+−]?[1-9]\d{0,2}[,.]\d{3}\s*")
TOTAL = re.compile(r"\s*((grand |sub-?)?totals?|sums?|means?|averages?)\s*:?\s*", re.IGNORECASE)
FORMS = "a BUGS list(...), an R dump, a rectangular table, JSON, or CSV with a header"


def read_delimited(source: Source, used: Container[str] | None) -> Group:
    try:
        return _Table(source, used).columns()
    except csv.Error as error:
        raise BugsError(f"{source.name} cannot be read as CSV: {error}") from None


def _is_value(cell: str) -> bool:
    return bool(cell.strip()) and (number(cell) is not None or bool(DECIMAL_COMMA.fullmatch(cell)))


def _is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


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
    def __init__(self, source: Source, used: Container[str] | None) -> None:
        self.source, self.used = source, used or ()
        text = source.text
        if header := COMMENTED_HEADER.match(text):
            text = header[1] + text[header.end() :]
        sample = COMMENT_LINE.sub("", text[:100_000])
        self.delimiter = max(DELIMITERS, key=lambda d: (self._values_in(sample, d), d in sample))
        gaps = statistics.mode([x.count(self.delimiter) for x in sample.split("\n") if x] or [0])

        def mark_comment(line: re.Match[str]) -> str:
            """A row may also begin with #, as in "#12" or "#N/A"."""
            alike = 0 < gaps <= line[0].count(self.delimiter)
            return line[0] if (alike or number(line[0]) is not None) and line[0][1] != " " else "#"

        text = COMMENT_LINE.sub(mark_comment, text)
        self.lines: list[int] = []
        self.rows: list[tuple[str, ...]] = []  # tuples, which the garbage collector soon ignores
        reader = self._reader(text, self.delimiter, strict=True)
        line = 0
        try:
            for row in reader:
                if row != ["#"]:
                    self.rows.append(tuple(row))
                    self.lines.append(line)
                line = reader.line_num
        except csv.Error as error:
            reason = f"a quoted cell of this row is malformed or too long ({error})"
            raise BugsError(reason, self._place(line)) from None

    @staticmethod
    def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
        lines: Iterator[str] = io.StringIO(text)
        if delimiter == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def _values_in(self, sample: str, delimiter: str) -> int:
        rows = list(islice(self._reader(sample, delimiter), 2 * LEADING_ROWS))
        if delimiter == " " and any(mark in "".join(map("".join, rows[-5:])) for mark in ";,|"):
            return -1  # the blanks lie inside the cells of another delimiter
        return sum(_is_value(cell) for row in rows for cell in row)

    def _place(self, line: int, cells: Sequence[str] = ()) -> Place:
        """The last of the given leading cells of a line, or else the whole line."""
        *before, text = self.source.text.split("\n", line + 1)[: line + 1]
        origin = sum(map(len, before)) + line
        start, end = 0, 0 if cells else len(text)
        for cell in cells:
            if (found := text.find(cell, end)) >= 0:
                start, end = found, found + len(cell)
        return Place(self.source, origin + start, origin + end)

    def _header(self) -> int:
        """Of the rows above the values, the one most like a list of variables; not a title."""
        filled = (at for at, row in enumerate(self.rows) if not _is_blank(row))
        leading = list(islice(filled, LEADING_ROWS))
        valued = [any(map(_is_value, _headings(self.rows[at]))) for at in leading]
        first = next((at for at, both in enumerate(pairwise(valued)) if all(both)), len(leading))

        def likeness(at: int) -> tuple[bool, int, int]:
            headings = _headings(self.rows[leading[at]])
            names = [h for h in headings if re.fullmatch(NAME, h) or COLUMN.fullmatch(h)]
            names = [name.partition("[")[0] for name in names if not _is_value(name)]
            return bool(names) and not valued[at], sum(n in self.used for n in names), len(names)

        best = max(range(min(first + 1, len(leading))), key=likeness, default=None)
        if best is None or not likeness(best)[-1] or best == len(leading) - 1:
            reason = f"found no named values; a data file is {FORMS}"
            raise BugsError(reason, self._place(self.lines[leading[0]] if leading else 0))
        return leading[best]

    def _body(self, header: int, headings: list[str]) -> list[int]:
        """The rows that hold data. Row names without a heading, as R writes them, gain one."""
        rows = self.rows
        body = [at for at in range(header + 1, len(rows)) if not _is_blank(rows[at])]
        if len(headings) > 1:
            body = self._without_footer(body)
        else:
            for gap, at in pairwise(body):
                if at > gap + 1:
                    reason = "a blank row in a single column is ambiguous; write NA or delete it"
                    raise BugsError(reason, self._place(self.lines[gap + 1]))
        if all(len(rows[at]) == len(headings) + 1 and rows[at][-1].strip() for at in body):
            line = self._place(self.lines[body[0]]).text
            if line.startswith('"') or self.delimiter in " \t":
                headings.insert(0, "")
        while not headings[-1]:
            headings.pop()
        width = len(headings)
        for at in body:
            row = rows[at]
            if len(row) < width or (len(row) > width and not _is_blank(row[width:])):
                if len(rows[header]) >= len(row) > width and self.delimiter != ",":
                    continue  # remarks in a column with no heading
                reason = f"this row has {len(row)} cells, but the header has {width}"
                raise BugsError(reason, self._place(self.lines[at]))
        return body

    def _without_footer(self, body: list[int]) -> list[int]:
        """Drop notes set apart below the table, and refuse a row of totals."""
        rows, end = self.rows, len(body)
        while end > 1 and _is_blank(rows[body[end - 1]][1:]):
            end -= 1
            if _is_value(rows[body[end]][0]):
                break
            if body[end] > body[end - 1] + 1:
                body = body[:end]
        last = rows[body[-1]]
        for column, cell in enumerate(last):
            above = (rows[at][column : column + 1] for at in body[:-1])
            if TOTAL.fullmatch(cell) and (cell,) not in above:
                reason = f"the last row is labelled {cell.strip()}; delete or relabel it"
                raise BugsError(reason, self._place(self.lines[body[-1]], last[: column + 1]))
        return body

    def columns(self) -> Group:
        header = self._header()
        headings = _headings(self.rows[header])
        body = self._body(header, headings)
        rows = [self.rows[at] for at in body]
        line = self._place(self.lines[header])
        entries, start = [], line.start
        for column, heading in enumerate(headings):
            if heading:
                start = max(start, self.source.text.find(heading, start, line.end))
                place = Place(self.source, start, start + len(heading))
                values = self._values(heading, [row[column] for row in rows], body, column)
                entries.append(Entry(heading, values, place))
                start = min(place.end, line.end)
        return assemble(entries)

    def _values(
        self, heading: str, cells: list[str], body: list[int], column: int
    ) -> np.ndarray | BugsError:
        def refusal(at: int, why: str) -> BugsError:
            place = self._place(self.lines[body[at]], self.rows[body[at]][: column + 1])
            return BugsError(f"{heading} holds {cells[at].strip()[:40]!r}, {why}", place)

        values = numbers(cells)
        if isinstance(values, int) and DECIMAL_COMMA.fullmatch(cells[values]):
            if any("." in cell and cell.strip() != "." for cell in cells):
                return refusal(values, "but also points; use one decimal mark and no other")
            if all(THOUSANDS.fullmatch(cell) for cell in cells if "," in cell):
                if not self._has_decimal_commas():
                    return refusal(values, "where the comma may mark decimals or thousands")
            values = numbers([cell.replace(",", ".") for cell in cells])
        elif self.delimiter == ";":
            pointed = [at for at, cell in enumerate(cells) if "." in cell]
            if pointed and all(THOUSANDS.fullmatch(cells[at]) for at in pointed):
                if self._has_decimal_commas():
                    return refusal(pointed[0], "but other columns have decimal commas")
        if isinstance(values, int):
            return refusal(values, "which is not a number; code groups as 1, 2, ... and gaps as NA")
        return values

    def _has_decimal_commas(self) -> bool:
        cells = (cell for row in self.rows for cell in row if "," in cell)
        return any(DECIMAL_COMMA.fullmatch(c) and not THOUSANDS.fullmatch(c) for c in cells)
