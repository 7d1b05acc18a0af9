"""Lark's parse tree to ours."""

import math
import re
from dataclasses import replace
from typing import Any

import lark

from pybugs.errors import BugsError, Place, Source
from pybugs.syntax.tree import Apply, Bound, Doubt, ForLoop, Name, Node, Number, Statement, Text

MAX_NESTING = 100
INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}
_RELATIONS = (("F", 1), ("D", 2))
_ARITHMETIC = ("+", "*", "/", "negate")


@lark.v_args(meta=True)
class Builder(lark.Transformer_NonRecursive):
    def __init__(self, source: Source, as_jags: bool = False) -> None:
        super().__init__(visit_tokens=False)
        self.source, self.as_jags = source, as_jags
        self.doubts: list[Doubt] = []
        self.declared: list[Name] = []
        self.in_data: list[Statement] = []
        self.depths: dict[Node | None, int] = {}

    def _place(self, meta: Any) -> Place:
        return Place(self.source, meta.start_pos, meta.end_pos)

    def _nested(self, node: Any, parts: tuple[Node | None, ...]) -> Any:
        self.depths[node] = 1 + max((self.depths.get(part, 0) for part in parts), default=0)
        if self.depths[node] > MAX_NESTING:
            raise BugsError(f"operators may nest {MAX_NESTING} deep at most", node.place)
        return node

    def _apply(self, name: str, args: tuple[Node, ...], place: Place) -> Apply:
        return self._nested(Apply(name, args, place), args)

    def start(self, meta: Any, parts: list[list[Statement] | None]) -> Text:
        model = tuple(statement for part in parts for statement in part or ())
        doubts = tuple(sorted(self.doubts, key=lambda doubt: doubt.place.start))
        return Text(self.source, tuple(self.declared), tuple(self.in_data), model, doubts)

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

    body = block

    def model(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return parts[-1]

    def loop(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return _inside(ForLoop(str(parts[0]), self._range(parts[1], in_header=True)), parts[2])

    def condition(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return _inside(ForLoop(None, parts[0]), parts[1])

    def computed(self, meta: Any, parts: list[Any]) -> list[Statement]:
        left, right = parts
        if isinstance(left, Name):
            if isinstance(right, Apply) and right.name == "iter.map" and len(right.args) == 2:
                # It runs for as many steps as the left side has cells.
                right = replace(right, args=(*right.args, Apply("length", (left,), left.place)))
            return [Statement(left, right)]
        if left.formal:
            nothing = Number(math.nan, left.place)
            bound = [Statement(name, nothing, binds=True) for name in left.args[:-1]]
            return [*bound, Statement(left.formal, right)]
        if left.name in INVERSE_LINKS and [type(arg) for arg in left.args] == [Name]:
            inverse = Apply(INVERSE_LINKS[left.name], (right,), right.place)
            return [Statement(left.args[0], inverse)]
        links = ", ".join(INVERSE_LINKS)
        raise BugsError(f"left of <- stands a variable, alone or inside {links}", left.place)

    def random(self, meta: Any, parts: list[Any]) -> list[Statement]:
        return [Statement(parts[0], parts[1], random=True, bounds=tuple(parts[2:]))]

    def bound(self, meta: Any, parts: list[Any]) -> Bound:
        return Bound(str(parts[0]), parts[1], parts[2], self._place(meta))

    def slot(self, meta: Any, parts: list[Node]) -> Node | None:
        return self._range(parts[0], in_header=False) if parts else None

    def variable(self, meta: Any, parts: list[Any]) -> Name:
        slots = tuple(parts[1:])
        return self._nested(Name(str(parts[0]), slots, self._place(meta)), slots)

    def call(self, meta: Any, parts: list[Any]) -> Apply:
        name, args, place = str(parts[0]), tuple(parts[1:]), self._place(meta)
        if (name, len(args)) in _RELATIONS and all(isinstance(arg, Name) for arg in args):
            args += (Name(f"{name}({args[0].name})", args[0].slots, place),)
        return self._apply(name, args, place)

    def distribution(self, meta: Any, parts: list[Any]) -> Apply:
        return self._apply(str(parts[0]), tuple(parts[1:]), self._place(meta))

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
        name = "^" if operator == "**" else str(operator)
        return self._apply(name, (left, right), self._place(meta))

    # Long sums and products stay flat, so that their length is no nesting.
    def sum(self, meta: Any, parts: list[Any]) -> Node:
        signed = (
            self._apply("negate", (term,), term.place) if sign == "-" else term
            for sign, term in zip(parts[1::2], parts[2::2])
        )
        return self._apply("+", (parts[0], *signed), self._place(meta))

    def product(self, meta: Any, parts: list[Any]) -> Node:
        factors, place = [parts[0]], self._place(meta)
        for operator, operand in zip(parts[1::2], parts[2::2]):
            if operator == "/":
                above = self._apply("*", tuple(factors), place) if factors[1:] else factors[0]
                factors, operand = [], self._apply("/", (above, operand), place)
            factors.append(operand)
        return self._apply("*", tuple(factors), place) if factors[1:] else factors[0]

    def _range(self, node: Node, in_header: bool) -> Node:
        """The grammar reads `1:n+1` as JAGS does; in BUGS the colon binds last."""
        ends = None if self.as_jags else _range_ends(node)
        if ends is None or (isinstance(node, Apply) and node.name == ":"):
            return node
        first, _, last = (part.strip() for part in node.place.text.partition(":"))
        bugs = ":".join(e if re.fullmatch(r"[\w.]+", e) else f"({e})" for e in (first, last))
        tight = _tight_range(node).place
        jags = node.place.text.replace(tight.text, f"({tight.text})", 1)
        self.doubts.append(Doubt(node.place, in_header, bugs, jags))
        return Apply(":", ends, node.place)


def _inside(loop: ForLoop, statements: list[Statement]) -> list[Statement]:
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
