"""Small terms of one form become one term, and so one kernel and one call."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pybugs.algebra.compound import pick
from pybugs.algebra.expr import Expr, const, load
from pybugs.algebra.logic import hull
from pybugs.algebra.steps import Term
from pybugs.algebra.traverse import rewrite, walk

_SMALL = 12  # rows; a larger term would lose more by no longer sharing values between its rows


def merged(terms: Sequence[Term]) -> list[Term]:
    groups: dict[Hashable, list[Term]] = {}
    for term in terms:
        groups.setdefault(_form(term) if term.count <= _SMALL else term, []).append(term)
    return [alike[0] if len(alike) == 1 else _concatenate(alike) for alike in groups.values()]


def _form(term: Term) -> tuple[Any, ...]:
    number = {part: at for at, part in enumerate(walk(term.expr))}

    def own(part: Expr) -> Hashable:
        if part.op in ("const", "load"):
            return None
        return part.data[1] if part.op == "pick" else part.data

    return type(term), tuple((p.op, own(p), tuple(number[a] for a in p.args)) for p in number)


def _concatenate(terms: list[Term]) -> Term:
    twins = {parts[0]: parts for parts in zip(*(walk(term.expr) for term in terms))}

    def together(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if part.op not in ("const", "load", "pick"):
            return None
        held = (twin.data[0] if part.op == "pick" else twin.data for twin in twins[part])
        rows = np.concatenate([np.broadcast_to(h, term.count) for h, term in zip(held, terms)])
        if part.op == "const":
            return const(rows)
        known = hull(*(twin.range for twin in twins[part]))
        return load(rows, known) if part.op == "load" else pick(rows, part.data[1], args, known)

    owner = np.concatenate([term.owner for term in terms])
    return type(terms[0])(owner, rewrite(terms[0].expr, together))
