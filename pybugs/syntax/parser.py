"""Text to a syntax tree, and Lark's complaints to messages."""

import hashlib
import io
import re
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import lark

from pybugs.errors import BugsError, Place, Source
from pybugs.native import cache as disk
from pybugs.syntax.builder import MAX_NESTING, Builder
from pybugs.syntax.dialect import dialect_of
from pybugs.syntax.tree import Name, Text

MAX_CHARACTERS = 2_000_000
_COMMENT = re.compile(r"#[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_HINTS = {
    "else": "use ifelse(test, a, b)",
    "&": "write && for 'and'",
    "|": "write || for 'or'",
    "$": "BUGS has no lists; give each column as data under a name of its own",
    "_": "a name must begin with a letter",
    ".": "a name must begin with a letter",
}


@cache
def _parser() -> lark.Lark:
    here = Path(__file__).resolve()
    # A wheel holds the grammar beside this file, a checkout at its top.
    places = (here.with_name("bugs.lark"), here.parents[2] / "grammar" / "bugs.lark")
    grammar = next(path for path in places if path.exists()).read_text(encoding="utf-8")
    # Lark's own cache is a pickle in the shared temporary folder; ours is private to the user.
    version = hashlib.sha256(f"{grammar} {lark.__version__} {sys.version}".encode()).hexdigest()
    key = f"grammar-{version[:24]}"
    if stored := disk.read(key):
        return lark.Lark.load(io.BytesIO(stored))
    parser = lark.Lark(grammar, parser="lalr", propagate_positions=True)
    parser.save(saved := io.BytesIO())
    disk.write(key, saved.getvalue())
    return parser


def parse(source: Source) -> Text:
    if len(source.text) > MAX_CHARACTERS:
        raise BugsError(f"{source.name} is past the limit of {MAX_CHARACTERS:,} characters")
    code = _COMMENT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source.text)
    if not code.strip():
        raise BugsError(f"{source.name} holds no model")
    unbalanced = _check_brackets(source, code)
    try:
        tree = _parser().parse(code)
    except lark.UnexpectedInput as error:
        raise _syntax_error(source, code, error, unbalanced) from None
    try:
        text = Builder(source).transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    if not text.doubts:
        return text
    as_jags = Builder(source, as_jags=True).transform(tree)
    return replace(text, as_jags=as_jags, dialect=dialect_of(text, code))


def parse_name(text: str) -> Name:
    """A variable or a slice of one, such as `Y[1,]`."""
    try:
        (statement,) = parse(Source("monitor", f"{text}\n<- 0")).model
        if statement.target.place.text == " ".join(text.split()):
            return statement.target
    except BugsError, ValueError:
        pass
    raise BugsError(f"'{text}' is no variable or slice; write b, b[2], b[2:3] or Y[1,]")


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    parts, depth, start = [], 0, 0
    for found in re.finditer(r"[][(),]", text):
        depth += (found[0] in "[(") - (found[0] in "])")
        if found[0] == "," and depth <= 0:
            parts.append(text[start : found.start()])
            start = found.end()
    return [part.strip() for part in [*parts, text[start:]] if part.strip()]


def _check_brackets(source: Source, code: str) -> list[Place]:
    """Refuse deep nesting, and return the brackets that are open where the text first errs."""
    opened: list[Place] = []
    for found in re.finditer(r"[][(){}]", code):
        if found[0] in _CLOSING:
            opened.append(Place(source, *found.span()))
            if len(opened) > MAX_NESTING:
                raise BugsError(f"brackets may nest {MAX_NESTING} deep at most", opened[-1])
        elif opened and _CLOSING[opened[-1].text] == found[0]:
            opened.pop()
        else:
            break
    return opened


def _syntax_error(source: Source, code: str, error: Any, opened: list[Place]) -> BugsError:
    token = getattr(error, "token", None)
    ended = token is not None and token.type == "$END"
    start = len(code.rstrip()) - 1 if ended else error.pos_in_stream
    place = Place(source, start, start + len(token or " "))
    if re.compile(r"(?i)((data|inits?)\W*)?list\s*\(").match(code, start):
        return BugsError("data and starting values go in files of their own", place)
    if opened and opened[-1].start <= start and (ended or opened[-1].text != "{"):
        return BugsError(f"this {opened[-1].text} is never closed", opened[-1])
    if ended:
        return BugsError("the model ends in the middle of a statement", place)
    expected = getattr(error, "expected", ())
    if place.text in _HINTS or re.search(r"\belse\s*$", code[max(start - 200, 0) : start]):
        hint = _HINTS.get(place.text, _HINTS["else"])
    elif token is None and not code[start].isascii():
        hint = f"it is U+{ord(code[start]):04X}, perhaps from a word processor"
    elif (
        "COMMA" in expected
        and getattr(token, "type", "") in ("NAME", "NUMBER")
        and _inside(code, start)
    ):
        hint = "is a comma or an operator missing before it?"
    elif token == "=" and _inside(code, start):
        hint = "arguments go by position, and equality is written =="
    elif token == "~" and code[:start].rstrip().endswith(")"):
        hint = "left of ~ stands a variable alone; transform it with <- in another statement"
    elif token == "}" and "RBRACE" not in expected and not opened:
        hint = "no { is open here"
    elif "TILDE" in expected and not _inside(code, start):
        hint = "a statement needs <- or ~ before it"
    else:
        hint = ""
    return BugsError(f"unexpected '{place.text}'{'; ' * bool(hint)}{hint}", place)


def _inside(code: str, position: int) -> bool:
    """Whether a round or square bracket is open."""
    opened, closed = (sum(code.count(mark, 0, position) for mark in kind) for kind in ("([", ")]"))
    return opened > closed
