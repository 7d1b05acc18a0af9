"""Which family of programs a text was written for, as far as its constructs show."""

import re
from collections.abc import Iterator
from typing import Literal

from pybugs.syntax.tree import Apply, Name, Node, Number, Statement, Text, names_in

_CLASSIC_HEADER = re.compile(r"(?i)\s*(model(\s+[\w.]+)?\s*;|const\s+[a-z])")
_JAGS_OPERATOR = re.compile(r"[=>^]|\*\*|%\*%|&&|\|\||<(?!\s*-)")
_JAGS_NAME = re.compile(
    r"c|rep|t|order|length|dim|ifelse|mexp|a(sin|cos|tan)h?|logdensity\..+|[pq]norm"
    r"|dinterval|dsum|dround|dsample|dmnorm\.vcov|dscaled\..+|dordered\..+|dbetabin|dnormmix"
)
_BUGS_NAME = re.compile(
    r"dflat|dloglik|cut|ranked|cumulative|density|deviance|integral|solution|mv\.car|ode"
    r"|(car|spatial|replicate|ode|cdf|pdf)\..+|.+\.p\.value"
)
_REDUCTIONS = ("sum", "prod", "mean", "sd", "inprod", "inverse")


def dialect_of(text: Text, code: str) -> Literal["BUGS", "JAGS"] | None:
    """None if nothing shows it, or the text mixes both. `code` is the text without comments."""
    if _CLASSIC_HEADER.match(code):
        return "BUGS"
    statements = [*text.data, *text.model]
    calls = [call for one in statements for call in _calls(one.right)]
    jags = bool(
        text.data
        or text.declared
        or _JAGS_OPERATOR.search(code)
        or any(map(_only_jags_has, calls))
        or any(map(_has_computed_argument, statements))
    )
    bugs = any(_BUGS_NAME.fullmatch(call.name) for call in calls)
    # JAGS allows I(,) too, but only where the data fix the parameters.
    defined = {one.target.name for one in statements}
    bugs = bugs or any(
        bound.kind == "C" or (not jags and defined & {name.name for name in names_in(one.right)})
        for one in statements
        for bound in one.bounds
        if bound.kind != "T"
    )
    return None if bugs == jags else "BUGS" if bugs else "JAGS"


def _calls(node: Node) -> Iterator[Apply]:
    if isinstance(node, Apply):
        yield node
        for argument in node.args:
            yield from _calls(argument)


def _only_jags_has(call: Apply) -> bool:
    without_brackets = any(isinstance(arg, Name) and not arg.slots for arg in call.args)
    return bool(_JAGS_NAME.fullmatch(call.name)) or (call.name in _REDUCTIONS and without_brackets)


def _has_computed_argument(statement: Statement) -> bool:
    """The distributions of BUGS take only nodes and numbers."""
    return (
        statement.random
        and isinstance(statement.right, Apply)
        and any(
            isinstance(arg, Apply)
            and not (arg.name == "negate" and isinstance(arg.args[0], Number))
            for arg in statement.right.args
        )
    )
