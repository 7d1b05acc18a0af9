"""Lark's parse tree to ours, and its complaints to messages."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import lark

from pybugs.errors import BugsError, Place, Source
from pybugs.syntax.tree import Apply, Bound, Loop, Name, Node, Number, Statement, Text

MAX_NESTING = 100
INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
_COMMENT = re.compile(r"#[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_ARITHMETIC = ("+", "*", "/", "negate")


@cache
def _parser() -> lark.Lark:
    here = Path(__file__).resolve()
    # A wheel holds the grammar beside this file, a checkout at its top.
    places = (here.with_name("bugs.lark"), here.parents[2] / "grammar" / "bugs.lark")
    grammar = next(path for path in places if path.exists()).read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", propagate_positions=True)


def parse(source: Source) -> Text:
    code = _COMMENT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), source.text)
    if not code.strip():
        raise BugsError(f"{source.name} holds no model")
    unbalanced = _check_brackets(source, code)
    try:
        tree = _parser().parse(code)
    except lark.UnexpectedInput as error:
        raise _syntax_error(source, code, error, unbalanced) from None
    try:
        return _Builder(source).transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None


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
    if opened and opened[-1].start <= start and (ended or opened[-1].text != "{"):
        return BugsError(f"this {opened[-1].text} is never closed", opened[-1])
    if ended:
        return BugsError("the model ends in the middle of a statement", place)
    expected = error.interactive_parser.accepts() if token is not None else set()
    if token is None:
        hint = f" (U+{ord(code[start]):04X})" if not code[start].isascii() else ""
    elif token == "else":
        hint = "; use ifelse(test, a, b)"
    elif "COMMA" in expected and token.type in ("NAME", "NUMBER"):
        hint = "; is a comma or an operator missing before it?"
    elif token == "=" and "COMMA" in expected:
        hint = "; arguments go by position, and equality is written =="
    elif "TILDE" in expected:
        hint = "; a statement needs <- or ~ here"
    else:
        hint = ""
    return BugsError(f"unexpected '{place.text}'{hint}", place)


@lark.v_args(meta=True)
class _Builder(lark.Transformer_NonRecursive):
    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self.source = source
        self.warnings: list[str] = []
        self.declared: list[Name] = []
        self.in_data: list[Statement] = []
        self.depths: dict[Node, int] = {}

    def _place(self, meta: Any) -> Place:
        return Place(self.source, meta.start_pos, meta.end_pos)

    def _apply(self, name: str, args: tuple[Node, ...], place: Place) -> Apply:
        node = Apply(name, args, place)
        self.depths[node] = 1 + max((self.depths.get(arg, 0) for arg in args), default=0)
        if self.depths[node] > MAX_NESTING:
            raise BugsError(f"operators may nest {MAX_NESTING} deep at most", place)
        return node

    def start(self, meta: Any, parts: list[list[Statement] | None]) -> Text:
        model = tuple(statement for part in parts for statement in part or ())
        warnings = tuple(self.warnings)
        return Text(self.source, tuple(self.declared), tuple(self.in_data), model, warnings)

    def title(self, meta: Any, parts: list[Any]) -> None:
        return None

    files = constants = title

    def constant(self, meta: Any, parts: list[Any]) -> None:
        self.in_data.append(Statement(Name(str(parts[0]), (), self._place(meta)), parts[1]))

    def declarations(self, meta: Any, names: list[Name]) -> None:
        self.declared += names

    def data(self, meta: Any, blocks: list[list[Statement]]) -> None:
        self.in_data += blocks[0]

    def block(self, meta: Any, parts: list[list[Statement]]) -> list[Statement]:
        return [statement for part in parts for statement in part]

    model = body = block

    def loop(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return _inside(Loop(str(parts[0]), self._loose_range(parts[1])), parts[2])

    def condition(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return _inside(Loop(None, parts[0]), parts[1])

    def computed(self, meta: Any, parts: list[Any]) -> list[Statement]:
        left, right = parts
        if isinstance(left, Name):
            return [Statement(left, right)]
        if left.args and all(isinstance(arg, Name) for arg in left.args):
            if left.name in INVERSE_LINKS and len(left.args) == 1:
                inverse = Apply(INVERSE_LINKS[left.name], (right,), right.place)
                return [Statement(left.args[0], inverse)]
            if (left.name, len(left.args)) in (("F", 1), ("D", 2)):
                return [Statement(left.args[0], right, formal=left)]
        links = ", ".join(INVERSE_LINKS)
        raise BugsError(f"left of <- stands a variable, alone or inside {links}", left.place)

    def random(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return [Statement(parts[0], parts[1], random=True, bounds=tuple(parts[2:]))]

    def bound(self, meta: Any, parts: list[Any]) -> Bound:
        return Bound(str(parts[0]), parts[1], parts[2], self._place(meta))

    def slot(self, meta: Any, parts: list[Node]) -> Node | None:
        return self._loose_range(parts[0]) if parts else None

    def variable(self, meta: Any, parts: list[Any]) -> Name:
        return Name(str(parts[0]), tuple(parts[1:]), self._place(meta))

    def call(self, meta: Any, parts: list[Any]) -> Apply:
        return self._apply(str(parts[0]), tuple(parts[1:]), self._place(meta))

    distribution = call

    def number(self, meta: Any, parts: list[Any]) -> Number:
        return Number(float(parts[0]), self._place(meta))

    def bracketed(self, meta: Any, parts: list[Node]) -> Node:
        if isinstance(parts[0], Apply):
            return self._apply("()", (parts[0],), self._place(meta))
        return parts[0]

    def unary(self, meta: Any, parts: list[Any]) -> Node:
        name = {"-": "negate", "+": "()", "!": "!"}[parts[0]]
        return self._apply(name, (parts[1],), self._place(meta))

    def less(self, meta: Any, parts: list[Any]) -> Node:
        return self.binary(meta, [parts[0], "<", parts[1]])

    def binary(self, meta: Any, parts: list[Any]) -> Node:
        left, operator, right = parts
        name = {"**": "^", "-": "+"}.get(operator, str(operator))
        if operator == "-":
            right = self._apply("negate", (right,), right.place)
        # Long sums and products stay flat, so that their length is no nesting.
        chained = name in ("+", "*") and isinstance(left, Apply) and left.name == name
        return self._apply(name, (*(left.args if chained else [left]), right), self._place(meta))

    def _loose_range(self, node: Node) -> Node:
        """Read `1:n+1` as BUGS does, with the colon binding last."""
        ends = _range_ends(node)
        if ends is None or (isinstance(node, Apply) and node.name == ":"):
            return node
        first, _, last = (part.strip() for part in node.place.text.partition(":"))
        bugs = ":".join(e if re.fullmatch(r"[\w.]+", e) else f"({e})" for e in (first, last))
        tight = _tight_range(node).place
        jags = node.place.text.replace(tight.text, f"({tight.text})", 1)
        self.warnings.append(f"{node.place}: read as {bugs}, as in BUGS; JAGS would read {jags}")
        return Apply(":", ends, node.place)


def _inside(loop: Loop, statements: list[Statement]) -> list[Statement]:
    if any(len(statement.loops) >= MAX_NESTING for statement in statements):
        raise BugsError(f"loops may nest {MAX_NESTING} deep at most", loop.over.place)
    return [replace(statement, loops=(loop, *statement.loops)) for statement in statements]


def _tight_range(node: Any) -> Apply:
    while node.name != ":":
        node = next(arg for arg in node.args if _range_ends(arg))
    return node


def _range_ends(node: Node) -> tuple[Node, Node] | None:
    """What stands before and after a colon that no bracket encloses."""
    if not isinstance(node, Apply):
        return None
    if node.name == ":":
        return node.args[0], node.args[1]
    if node.name in _ARITHMETIC:
        for at, arg in enumerate(node.args):
            if ends := _range_ends(arg):
                before, after = (*node.args[:at], ends[0]), (ends[1], *node.args[at + 1 :])
                keeps_first = len(before) > 1 or node.name == "negate"
                return (
                    replace(node, args=before) if keeps_first else ends[0],
                    replace(node, args=after) if len(after) > 1 else ends[1],
                )
    return None
