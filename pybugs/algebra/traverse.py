"""Walking, rewriting and evaluating expressions. Nothing here recurses on depth."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from pybugs.algebra import elementary, special  # noqa: F401  (they register primitives)
from pybugs.algebra.compound import NOWHERE, candidates, fold_node, pick
from pybugs.algebra.expr import (
    IN_ORDER,
    PRIMITIVES,
    Expr,
    add,
    apply,
    const,
    load,
    mul,
    node,
    plus,
    power,
)

Rewrite = Callable[[Expr, tuple[Expr, ...]], Expr | None]
MAX_FOLD_STEPS = 10_000_000


def walk(*roots: Expr, enter: Callable[[Expr], bool] | None = None) -> list[Expr]:
    """Each distinct part once, after its own parts; leaves out those that `enter` rejects."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    waiting = [(root, False) for root in reversed(roots)]
    while waiting:
        part, expanded = waiting.pop()
        if expanded:
            order.append(part)
        elif part not in seen and (enter is None or enter(part)):
            seen.add(part)
            waiting.append((part, True))
            waiting += [(arg, False) for arg in reversed(part.args)]
    return order


def reads(*roots: Expr) -> list[Expr]:
    """The loads and picks."""
    parts = walk(*roots, enter=lambda part: not part.pure)
    return [part for part in parts if part.op in ("load", "pick")]


def is_random(expr: Expr) -> bool:
    return any(part.op.startswith("draw_") for part in walk(expr))


def containing(root: Expr, is_sought: Callable[[Expr], bool]) -> set[Expr]:
    """The parts that are sought or contain one that is."""
    found: set[Expr] = set()
    for part in walk(root):
        if any(arg in found for arg in part.args) or is_sought(part):
            found.add(part)
    return found


def addends(expr: Expr) -> list[Expr]:
    """The terms of a sum, with sums inside it opened."""
    terms, waiting = [], [expr]
    while waiting:
        part = waiting.pop()
        if part.op == "add":
            waiting += reversed(part.args)
        else:
            terms.append(part)
    return terms


def rebuild(part: Expr, args: tuple[Expr, ...]) -> Expr:
    """The same operation on other arguments."""
    if args == part.args:
        return part
    if part.op == "add":
        return plus(*args) if part.data == IN_ORDER else add(*args)
    if part.op == "mul":
        return mul(*args)
    if part.op == "power":
        return power(args[0], part.data)
    if part.op == "pick":
        return pick(part.data[0], part.data[1], args, part.range)
    if part.op == "fold":
        return fold_node(*args)
    if PRIMITIVES[part.op].random:
        return node(part.op, args, part.range, part.data)
    return apply(part.op, *args)


def rewrite_all(
    roots: Sequence[Expr], rule: Rewrite, enter: Callable[[Expr], bool] | None = None
) -> list[Expr]:
    """Rebuild from the leaves up; `rule` may replace a part, given its new arguments."""
    new: dict[Expr, Expr] = {}
    for part in walk(*roots, enter=enter):
        args = tuple(new.get(arg, arg) for arg in part.args)
        replaced = rule(part, args)
        new[part] = rebuild(part, args) if replaced is None else replaced
    return [new.get(root, root) for root in roots]


def rewrite(root: Expr, rule: Rewrite, enter: Callable[[Expr], bool] | None = None) -> Expr:
    return rewrite_all([root], rule, enter)[0]


def substitute(root: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    return rewrite(root, lambda part, _: replacements.get(part))


def with_rows(part: Expr, args: tuple[Expr, ...], change: Callable[[Any], Any]) -> Expr | None:
    """A leaf or pick with `change` applied to what it holds for each row."""
    if part.op == "const":
        return const(change(part.data))
    if part.op in ("load", "slope"):
        return load(change(part.data), part.range, part.op)
    if part.op == "pick":
        return pick(change(part.data[0]), part.data[1], args, part.range)
    return None


def take(root: Expr, rows: np.ndarray) -> Expr:
    """The expression over the listed rows, which may repeat."""

    def select(held: Any) -> Any:
        return held[rows] if np.ndim(held) else held

    return rewrite(root, lambda p, args: with_rows(p, args, select), lambda p: p.varies)


def expanded(roots: Sequence[Expr], keep: Callable[[str], bool] = lambda _: False) -> list[Expr]:
    """Replace primitives by their expansions until none is left but those to keep."""

    def expandable(part: Expr) -> bool:
        return part.op in PRIMITIVES and bool(PRIMITIVES[part.op].expand) and not keep(part.op)

    def expand(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        formula = PRIMITIVES[part.op].expand if expandable(part) else None
        return formula(*args) if formula else None

    while any(map(expandable, walk(*roots))):
        roots = rewrite_all(roots, expand)
    return list(roots)


def evaluate(root: Expr, state: np.ndarray) -> Any:
    """The value by numpy: an array over the rows, or one number if they all agree."""
    return evaluator(root)(state, slice(None))


def evaluator(root: Expr) -> Callable[[np.ndarray, Any], Any]:
    """A function of the state and of some rows, for evaluating again and again."""
    (simple,) = expanded([root], keep=lambda op: PRIMITIVES[op].numpy is not None)
    parts = [part for part in walk(simple) if not part.free]

    def run(state: np.ndarray, rows: Any) -> Any:
        values: dict[Expr, Any] = {}
        with np.errstate(all="ignore"):
            for part in parts:
                values[part] = _value(part, values, state, rows)
        return values[simple]

    return run


def _evaluate_into(values: dict[Expr, Any], root: Expr, state: np.ndarray, rows: Any) -> None:
    for part in walk(root, enter=lambda part: part not in values):
        if all(name in values for name in part.free):
            values[part] = _value(part, values, state, rows)


def _value(part: Expr, values: dict[Expr, Any], state: np.ndarray, rows: Any) -> Any:
    def own(held: Any) -> Any:
        return held[rows] if isinstance(held, np.ndarray) else held

    if part.op == "const":
        return np.asarray(own(part.data))
    if part.op == "load":
        return state[own(part.data)]
    if part.op == "fold":
        count, result = values[part.args[0]], values[part.args[1]]
        for k in range(int(min(np.max(np.nan_to_num(count)), MAX_FOLD_STEPS))):
            inner = values | {part.args[3]: np.float64(k), part.args[4]: result}
            _evaluate_into(inner, part.args[2], state, rows)
            result = np.where(k < count, inner[part.args[2]], result)
        return result
    args = [values[arg] for arg in part.args]
    if part.op == "pick":
        address = own(part.data[0]) + sum(s * (i - 1) for s, i in zip(part.data[1], args[::2]))
        tests = [(i >= 1) & (i <= n) & (i % 1 == 0) for i, n in zip(args[::2], args[1::2])]
        return state[np.where(reduce(np.logical_and, tests), address, NOWHERE).astype(np.int64)]
    if part.op in ("add", "mul"):
        return reduce(np.add if part.op == "add" else np.multiply, args)
    if part.op == "power":
        return np.power(args[0], part.data)
    function = PRIMITIVES[part.op].numpy
    assert function
    return function(*args)


def mixed(keys: np.ndarray) -> np.ndarray:
    """Scramble 64-bit keys (the finaliser of SplitMix64)."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def row_keys(root: Expr, count: int, contents: np.ndarray | None = None) -> np.ndarray:
    """A 64-bit key for each row; rows with equal keys compute the same thing.

    `contents` has a key for each cell, the same for cells that always hold the same value.
    """
    keys = np.zeros(count, np.uint64)
    for part in walk(root, enter=lambda part: part.varies):
        held = part.data[0] if part.op == "pick" else part.data
        if part.op.startswith("draw_"):
            held = np.arange(count)
        elif contents is not None and part.op in ("load", "pick"):
            rows, cells = candidates(part, count)
            position = (np.arange(len(rows)) - np.searchsorted(rows, rows)).astype(np.uint64)
            held = np.zeros(count, np.uint64)
            np.add.at(held, rows, mixed(contents[cells] + mixed(~position)))
        if isinstance(held, np.ndarray):
            keys = mixed(mixed(keys + np.uint64(1)) + np.ascontiguousarray(held).view(np.uint64))
    return keys


def distinct_rows(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each key, in order, and each row's place in that list."""
    _, first, back = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[back]
