"""BUGS `list(...)` and R's `dump` and `dput`, which share a syntax but not a fill order."""

import math
import re
from typing import Any

import numpy as np

from pybugs.data.cells import COLUMN, NAME
from pybugs.data.entry import MAX_NESTING, Entry, Group, check_cells
from pybugs.data.r_values import CONSTRUCTORS, Constructor, Members
from pybugs.data.rectangular import read_rectangular
from pybugs.errors import BugsError, Place, Source, suggestion

STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`\n]*+`)"""
WORD = r"[A-Za-z.][\w.]*+"
LIST = re.compile(r"(?:list|structure)\s*\(")
# BUGS reads a dot as a token of its own, so published files break lines inside ".Dim".
TAG = re.compile(rf"(\.\s++D(?:im|ata)|{WORD}|{STRING})\s*+(?:<-|=)")
HEADING = rf"{NAME}[ \t]*+\[[ \t]*+[,\]](?![^\n#]*\][,;])"  # and not one of a CSV file
START = re.compile(
    rf"(?:\s|#.*+)*+(?:(?!sep=.$){TAG.pattern}|(?:.*+\s*+){{0,3}}?(?:{LIST.pattern}|{HEADING}))",
    re.MULTILINE,
)
STRING_OR_COMMENT = re.compile(rf"({STRING}|[\"'`].*)|#.*")
SPACE = re.compile(r"\s*")
NUMBER = re.compile(r"(0[xX][\da-fA-F.]+(?:p[-+]?\d{1,3})?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?")
TOKEN = re.compile(rf"{WORD}|{STRING}|\S")
PLAIN_NUMBERS = re.compile(r"\(([-+\d.,eENAL\s]*+)\)")
CONSTANTS = dict.fromkeys(["NA", "NA_real_", "NA_integer_", "NA_character_", "NaN"], math.nan)
CONSTANTS |= {"Inf": math.inf, "TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0}


def read_r_text(source: Source) -> list[Group]:
    """The lists, tables and assignments of a file, in any mixture."""
    return _Parser(source).groups()


def _unquote(token: str) -> str:
    return token[1:-1] if token[0] in "\"'`" else "".join(token.split())


class _Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.text = source.text.replace("\N{MINUS SIGN}", "-")
        if "#" in self.text:  # blanks keep every position as it is in the source
            self.text = STRING_OR_COMMENT.sub(lambda m: m[1] or " " * len(m[0]), self.text)
        self.at = self.depth = self.cells = 0
        self.assigning = False
        self.tagged: bool | None = None

    def groups(self) -> list[Group]:
        groups: list[Group] = []
        assigned: dict[str, Entry] = {}
        while self._skip() < len(self.text):
            if self._take(";") or self._take(","):
                continue
            self.assigning = False
            if COLUMN.match(self.text, self.at):
                table, self.at = read_rectangular(self.source, self.text, self.at)
                groups.append(table)
            elif LIST.match(self.text, self.at):
                place, value = self._here(), self._value()
                if not isinstance(value, Members):
                    raise BugsError("this array has no name; write list(name = ...)", place)
                groups.append(value)
            else:
                self.assigning = True
                entry = self._argument() if TAG.match(self.text, self.at) else None
                if entry is None:
                    wanted = "list(...), name <- value, or a heading such as Y[,1]"
                    raise self._expected(wanted, "a title or remark needs # before it")
                assigned[entry.name] = entry
        return [*groups, list(assigned.values())] if assigned else groups

    def _by_row(self, tagged: bool, place: Place) -> bool:
        if self.assigning and tagged and self.depth > 0:
            reason = (
                "the order of this array is ambiguous: BUGS fills it by row and R by column; "
                "delete the name and <- before list( for BUGS, or .Data= for R"
            )
            raise BugsError(reason, place)
        if self.assigning:
            return False
        if self.tagged not in (None, tagged):
            reason = (
                "this file mixes arrays with .Data= (BUGS, filled by row) and without it "
                "(R, filled by column); write them all one way"
            )
            raise BugsError(reason, place)
        self.tagged = tagged
        return tagged

    def _skip(self) -> int:
        self._match(SPACE, skip=False)
        return self.at

    def _match(self, pattern: re.Pattern[str], skip: bool = True) -> re.Match[str] | None:
        found = pattern.match(self.text, self._skip() if skip else self.at)
        if found:
            self.at = found.end()
        return found

    def _take(self, mark: str) -> bool:
        found = self.text.startswith(mark, self._skip())
        self.at += found
        return found

    def _here(self) -> Place:
        token = NUMBER.match(self.text, self._skip()) or TOKEN.match(self.text, self.at)
        last = len(self.text.rstrip()) if token is None else 0
        return Place(self.source, *(token.span() if token else (last - 1, last)))

    def _expected(self, wanted: str, note: str = "") -> BugsError:
        place = self._here()
        found = place.text[:40] if self.at < len(self.text) else "the end of the file"
        return BugsError(f"expected {wanted}, but found {found}", place, note)

    def _argument(self) -> Entry:
        tag = self._match(TAG)
        place = Place(self.source, *tag.span(1)) if tag else self._here()
        return Entry(_unquote(tag[1]) if tag else "", self._value(), place)

    def _value(self) -> Any:
        start = self._skip()
        first = self._number()
        if first is None:
            return self._compound()
        if not self._take(":"):
            return np.array(first)
        last = self._number()
        if last is None or not math.isfinite(last - first):
            raise self._expected("a range between two finite numbers")
        length = math.floor(abs(last - first) + 1e-10) + 1
        self._spend(length, Place(self.source, start, self.at))
        return first + math.copysign(1, last - first) * np.arange(length)

    def _number(self) -> float | None:
        start = self.at
        sign = -1 if self._take("-") else 1
        self._take("+")
        if digits := self._match(NUMBER):
            try:
                return sign * (float.fromhex if "x" in digits[1].lower() else float)(digits[1])
            except ValueError, OverflowError:
                pass
        elif (word := self._match(TOKEN)) and word[0] in CONSTANTS:
            return sign * CONSTANTS[word[0]]
        self.at = start
        return None

    def _spend(self, cells: int, place: Place) -> None:
        """Count values that the text only describes, so that a short file cannot fill memory."""
        self.cells += cells
        check_cells(self.cells, place)

    def _compound(self) -> Any:
        place = self._here()
        word = self.text[self.at : place.end]
        if not re.fullmatch(f"{WORD}|{STRING}", word):
            raise self._expected("a value")
        self.at = place.end
        if word == "NULL":
            return None
        if word[0] in "\"'":
            return _unquote(word)
        if word not in CONSTRUCTORS:
            hint = suggestion(word, [*CONSTRUCTORS, *CONSTANTS])
            reason = f"{word[:40]} is not a number or a way to write one{hint}"
            raise BugsError(reason, place, "data files are read, never evaluated")
        if word == "c" and (plain := self._plain_numbers()) is not None:
            return plain
        value = CONSTRUCTORS[word](Constructor(place, self._arguments(place), self._by_row))
        if isinstance(value, np.ndarray) and word not in ("c", "structure"):
            self._spend(value.size, place)
        return value

    def _plain_numbers(self) -> np.ndarray | None:
        """Read a whole `c(...)` at once, if it holds nothing but decimal numbers and NA."""
        if found := PLAIN_NUMBERS.match(self.text, self._skip()):
            body = found[1] + ","
            cells = body.replace("NA", "nan").replace("L,", ",").split(",")[:-1]
            try:
                values = np.fromiter(map(float, cells), float, len(cells))
            except ValueError:
                return None
            self.at = found.end()
            return values
        return None

    def _arguments(self, place: Place) -> list[Entry]:
        if not self._take("("):
            raise self._expected(f"( after {place.text}")
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise BugsError(f"brackets nest more than {MAX_NESTING} deep", place)
        arguments = []
        while not self._take(")"):
            if self.at == len(self.text):
                raise BugsError(f"{place.text}( is never closed", place)
            arguments.append(self._argument())
            if not self._take(",") and self.text[self.at : self.at + 1] not in ("", ")"):
                raise self._expected("a comma or )")
        self.depth -= 1
        return arguments
