"""The syntax tree. Loops are flattened: each statement lists those around it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pybugs.errors import Place, Source


@dataclass(frozen=True, eq=False)
class Number:
    value: float
    place: Place


@dataclass(frozen=True, eq=False)
class Name:
    """A variable; `slots` is empty without brackets, and holds None for a blank index."""

    name: str
    slots: tuple[Node | None, ...]
    place: Place


@dataclass(frozen=True, eq=False)
class Apply:
    """A function, operator or distribution with its arguments."""

    name: str
    args: tuple[Node, ...]
    place: Place

    @property
    def formal(self) -> Name | None:
        """For `F(x)` or `D(C[k], t)`, the hidden variable with its value: the last argument."""
        last = self.args[-1] if self.args else None
        return last if isinstance(last, Name) and "(" in last.name else None


Node = Number | Name | Apply


@dataclass(frozen=True, eq=False)
class ForLoop:
    """`for (counter in over)`, or with no counter, `if (over)`."""

    counter: str | None
    over: Node


@dataclass(frozen=True, eq=False)
class Bound:
    """`T(low, high)`, `I(low, high)` or `C(low, high)`."""

    kind: str
    low: Node | None
    high: Node | None
    place: Place


@dataclass(frozen=True, eq=False)
class Statement:
    """`target <- right`, or if `random`, `target ~ right`."""

    target: Name
    right: Node
    random: bool = False
    bounds: tuple[Bound, ...] = ()
    loops: tuple[ForLoop, ...] = ()
    binds: bool = False  # only says that the target is a bound variable, like x in `F(x) <-`

    @property
    def ends(self) -> list[Node | None]:
        return [end for bound in self.bounds for end in (bound.low, bound.high)]

    @property
    def parts(self) -> list[Node | None]:
        return [self.target, *(loop.over for loop in self.loops), self.right, *self.ends]


@dataclass(frozen=True)
class Doubt:
    """An index or a loop's range like `1:n+1`, with its bracketed spelling in each dialect."""

    place: Place
    in_header: bool
    bugs: str
    jags: str


@dataclass(frozen=True)
class Text:
    """A whole program, with its doubts read as in BUGS. Only doubts need the last two fields."""

    source: Source
    declared: tuple[Name, ...]
    data: tuple[Statement, ...]
    model: tuple[Statement, ...]
    doubts: tuple[Doubt, ...]
    as_jags: Text | None = None
    dialect: Literal["BUGS", "JAGS"] | None = None


def names_in(*nodes: Node | None) -> Iterator[Name]:
    """Every use of a variable or counter, those inside indices included."""
    waiting = list(reversed(nodes))
    while waiting:
        node = waiting.pop()
        if isinstance(node, Name):
            yield node
            waiting.extend(reversed(node.slots))
        elif isinstance(node, Apply):
            waiting.extend(reversed(node.args))
