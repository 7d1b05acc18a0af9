"""Fixed bounds on unknown cells, read off the guards of the log density.

A guard that compares one cell with a constant moves into that cell's range in the memory. From
then on the samplers keep to it, and the simplifier may rely on it.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from pybugs.algebra.expr import BELOW_ONE, TINY, Expr, add
from pybugs.algebra.linear import Limit, limits
from pybugs.algebra.logic import require
from pybugs.algebra.memory import UNKNOWN, Memory
from pybugs.algebra.ragged import groups_of
from pybugs.algebra.steps import Term
from pybugs.algebra.traverse import addends, evaluate

_PASSES = 20  # bounds spread one link a pass along chains such as a[1] < a[2] < …
_MOST_SPLITS = 4  # two guards, each solved for either side


def tightened(memory: Memory, terms: list[Term]) -> tuple[list[Term], bool]:
    """The terms without the guards that were absorbed, and whether any range has changed."""
    parts = (part for term in terms for part in _apart(memory, term))
    found = [(term, list(limits(term.expr))) for term in parts]
    rest, moving, narrowed = [], [], False
    for term, own in found:
        guards: dict[Expr, Expr] = {}
        for limit in own:
            cells = np.broadcast_to(limit.leaf.data, term.count)
            unknown = memory.kind[cells] == UNKNOWN
            fixed = unknown & memory.known_rows(limit.bound, term.count)
            if fixed.any():
                values = np.broadcast_to(evaluate(limit.bound, memory.value), term.count)
                narrowed |= _narrow(memory, limit, cells[fixed], values[fixed])
                guard = guards.get(limit.guard, limit.guard)
                guards[limit.guard] = require(guard.args[0] | fixed * 1.0) if guard.args else guard
            if (unknown & ~fixed).any():
                moving.append((limit, cells, np.flatnonzero(unknown & ~fixed)))
        expr = (
            add(*(guards.get(part, part) for part in addends(term.expr))) if guards else term.expr
        )
        rest.append(replace(term, expr=expr))
    for _ in range(_PASSES):
        if not sum([_follow(memory, *one) for one in moving]):
            break
        narrowed = True
    return rest, narrowed


def _apart(memory: Memory, term: Term) -> list[Term]:
    """A term of guards alone, split by which bounds are fixed, so that the others stay plain."""
    if any(part.op != "require" for part in addends(term.expr)):
        return [term]
    kinds = np.zeros(term.count, np.int64)
    for limit in islice(limits(term.expr), _MOST_SPLITS):
        kinds = 2 * kinds + memory.known_rows(limit.bound, term.count)
    return (
        [term.take(rows) for rows in groups_of(kinds)] if kinds.any() and np.ptp(kinds) else [term]
    )


def _follow(memory: Memory, limit: Limit, cells: np.ndarray, rows: np.ndarray) -> bool:
    """What the range of an unknown bound implies."""
    if limit.bound.op == "load":
        others = np.broadcast_to(limit.bound.data, len(cells))[rows]
        ends = (memory.low if limit.is_lower else memory.high)[others]
    else:
        known = memory.refresh(limit.bound, len(cells)).range
        ends = np.full(len(rows), known.low if limit.is_lower else known.high)
    return _narrow(memory, replace(limit, strict=False), cells[rows], ends)


def _narrow(memory: Memory, limit: Limit, cells: np.ndarray, ends: np.ndarray) -> bool:
    sign, table = (1, memory.low) if limit.is_lower else (-1, memory.high)
    inward = sign * ends
    whole = np.floor(inward) + 1 if limit.strict else np.ceil(inward - 1e-9)
    real = np.nextafter(inward, np.inf) if limit.strict else inward
    real = np.where(inward == 0, TINY, np.where(np.isinf(inward), inward, real))
    if not limit.is_lower:
        real = np.where((ends == 1) & (memory.low[cells] < 0.5), -BELOW_ONE, real)
    ends = sign * np.where(memory.integer[cells], whole, real) + 0.0
    old = table[cells]
    (np.fmax if limit.is_lower else np.fmin).at(table, cells, ends)
    return bool((table[cells] != old).any())
