"""Open a file and hand it to the reader that its first tokens call for."""

import io
import os
import re
from collections.abc import Container
from pathlib import Path

from pybugs.data import binary, r_text
from pybugs.data.delimited import read_delimited
from pybugs.data.entry import MAX_FILE_BYTES, Group
from pybugs.data.json_text import read_json
from pybugs.errors import BugsError, Place, Source

# JSON has no comments or code fences, but its reader gives the clearer message about them.
JSON_START = re.compile(r"(?:\s|(?:#|//|```).*+)*+(\{|\[\s*[\[{])")
MODEL_START = re.compile(r"(?:\s|#.*+)*+(model)\s*\{")
RELATION = re.compile(r"#[^\r\n]*+|\"[^\"\n]*+\"|(~\s*+[A-Za-z][\w.]*+\s*\()")


def read_source(path: str | os.PathLike[str]) -> Source:
    """The text of a model, script or data file."""
    return _decode(str(path), _read_bytes(Path(path)))


def is_program(path: Path) -> bool:
    """Whether a file holds a model with random nodes, and not data."""
    content = _read_bytes(path)
    if content.startswith(binary.ZIP_START) or binary.is_r_binary(content):
        return False
    return any(found[1] for found in RELATION.finditer(content.decode(errors="replace")))


def read_file(path: Path, used: Container[str] | None) -> list[Group]:
    content = _read_bytes(path)
    if content.startswith(binary.ZIP_START):
        return [binary.read_npz(path, content)]
    if binary.is_r_binary(content):
        return [binary.read_r_binary(path, content)]
    source = _decode(str(path), content)
    if not source.text.strip():
        raise BugsError(f"{path} is empty")
    if model := MODEL_START.match(source.text):
        raise BugsError("this is a model, where data were expected", Place(source, *model.span(1)))
    if JSON_START.match(source.text):
        return read_json(source)
    if r_text.START.match(source.text):
        return r_text.read_r_text(source)
    return [read_delimited(source, used)]


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                content = file.read(-1 if path.is_file() else MAX_FILE_BYTES + 1)  # or a pipe
            if len(content) <= MAX_FILE_BYTES:
                return content
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise BugsError(f"cannot read {str(path)[:200]}: {why}") from None
    raise BugsError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")


def _decode(name: str, content: bytes) -> Source:
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace").read()
    if "\0" in text:
        raise BugsError(
            f"{name} is not UTF-8 text; if it is UTF-16, a WinBUGS .odc document or a "
            "spreadsheet, save it as plain text or CSV in UTF-8"
        )
    return Source(name, text)
