"""Less work for the same log density: equal rows are counted once, and costly parts shared."""

from dataclasses import replace

import numpy as np

from pybugs import thresholds
from pybugs.algebra.compound import may_read
from pybugs.algebra.expr import Expr, add, load, mul, split_constant
from pybugs.algebra.steps import Share, Term
from pybugs.algebra.traverse import (
    addends,
    containing,
    distinct_rows,
    row_keys,
    substitute,
    take,
    walk,
)
from pybugs.algebra.workspace import Workspace

_CHEAP = {"const", "load", "pick", "add", "mul", "times", "where", "require", "less", "at_most"}
_CHEAP |= {"equal", "both", "either", "negation", "abs", "maximum", "minimum", "floor"}


def depending(term: Term, changing: np.ndarray) -> list[Term]:
    """The term without the addends that stay constant while only the marked cells change."""
    if isinstance(term, Share):
        return [term]
    live = containing(term.expr, lambda part: may_read(part, term.count, changing))
    kept = [part for part in addends(term.expr) if part in live]
    return [replace(term, expr=add(*kept))] if kept else []


def condensed(term: Term) -> list[Term]:
    """Addends that repeat between rows, but for a constant factor, become shorter terms."""
    if isinstance(term, Share) or term.count < thresholds.FEWEST_CONDENSED:
        return [term]
    groups: dict[bytes, tuple[np.ndarray, list[Expr]]] = {}
    rest, uniform = [], []
    for part in addends(term.expr):
        factors, weight = split_constant(part)
        core = mul(*factors)
        if not core.varies:
            uniform.append((core, np.broadcast_to(weight, term.count).sum()))
            continue
        first, back = distinct_rows(row_keys(core, term.count))
        if len(first) > thresholds.MOST_DISTINCT * term.count:
            rest.append(part)
        else:
            weights = np.bincount(back, np.broadcast_to(weight, term.count))
            groups.setdefault(first.tobytes(), (first, []))[1].append(take(core, first) * weights)
    # A cheap addend costs less in a loop that runs anyway than in one of its own.
    terms = [Term(term.owner[first], add(*parts)) for first, parts in groups.values()]
    if rest and not any(_is_costly(one.expr) for one in terms):
        return [term]
    terms = (
        [Term(term.owner, add(*rest)), *terms] if rest else terms or [Term(term.owner[:1], add())]
    )
    shared = add(*(core * (total / terms[0].count) for core, total in uniform))
    return [replace(terms[0], expr=terms[0].expr + shared), *terms[1:]]


def _is_costly(expr: Expr) -> bool:
    return any(map(_is_costly_part, walk(expr, enter=lambda part: part.varies)))


def _is_costly_part(part: Expr) -> bool:
    return part.op not in _CHEAP and not (part.op == "power" and part.data in (2, 3, -1))


def hoisted(term: Term, space: Workspace, made: dict[Expr, np.ndarray]) -> Term:
    """Costly parts that take few values over the rows are stored once for each value.

    `made` holds the cells of those already stored, for other terms to share.
    """
    if term.count < thresholds.FEWEST_CONDENSED:
        return term
    costly = containing(term.expr, lambda part: part.varies and _is_costly_part(part))
    replacements: dict[Expr, Expr] = {}

    def search(part: Expr) -> bool:
        if part not in costly or part.op == "fold":
            return False
        # Guards and products with zero may hide NaN, which must not reach a stored gradient.
        if part.op in ("add", "mul", "power") or _is_costly_part(part):
            first, back = distinct_rows(row_keys(part, term.count))
            if len(first) * thresholds.FEWEST_USES <= term.count:
                short = take(part, first)
                if short not in made:
                    made[short] = space.store(short, len(first))
                replacements[part] = load(made[short][back], part.range)
                return False
        return True

    walk(term.expr, enter=search)
    return replace(term, expr=substitute(term.expr, replacements))
