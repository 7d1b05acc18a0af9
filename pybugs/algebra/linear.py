"""How an expression depends on one of its leaves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pybugs.algebra.elementary import log
from pybugs.algebra.expr import Expr, add, const, mul, plus, split_constant
from pybugs.algebra.logic import is_truth, times, where
from pybugs.algebra.traverse import addends, containing, reads, walk

ONE, X, SQUARE, LOG, LOG_REST = "1", "x", "x²", "log x", "log(1 - x)"
Expansion = dict[str, Expr]  # a coefficient for each of those functions of x
_PRODUCTS = {(X, X): SQUARE}
_MOST_SOLVED = 32  # loads in one guard; solving for each takes quadratic time, and bounds little


def expansion(root: Expr, x: Expr) -> Expansion | None:
    """`root` as a sum of those five functions of x with coefficients free of x, if it is one."""
    involved = containing(root, lambda part: part is x)
    found: dict[Expr, Expansion | None] = {}

    def of(part: Expr) -> Expansion | None:
        return found[part] if part in involved else {ONE: part}

    for part in walk(root, enter=involved.__contains__):
        if part is x:
            found[part] = {X: const(1.0)}
        elif part.op == "log":
            found[part] = _logarithm(part.args[0], of)
        elif part.op == "where" and part.args[0] not in involved:
            found[part] = _choice(part.args[0], of(part.args[1]), of(part.args[2]))
        elif part.op == "add":
            found[part] = _sum([of(arg) for arg in part.args])
        elif part.op in ("mul", "times") or (part.op == "power" and part.data == 2):
            factors = part.args * (2 if part.op == "power" else 1)
            found[part] = of(factors[0])
            for factor in factors[1:]:
                found[part] = _product(
                    found[part], of(factor), times if part.op == "times" else mul
                )
        else:
            found[part] = None
    return of(root)


def _sum(parts: list[Expansion | None]) -> Expansion | None:
    gathered: dict[str, list[Expr]] = {}
    for part in parts:
        if part is None:
            return None
        for basis, coefficient in part.items():
            gathered.setdefault(basis, []).append(coefficient)
    totals = {basis: add(*coefficients) for basis, coefficients in gathered.items()}
    return {basis: total for basis, total in totals.items() if basis != ONE or not total.equals(0)}


def _product(
    a: Expansion | None, b: Expansion | None, multiply: Callable[..., Expr]
) -> Expansion | None:
    if a is None or b is None:
        return None
    parts: list[Expansion | None] = []
    for first, left in a.items():
        for second, right in b.items():
            basis = (
                second
                if first == ONE
                else first
                if second == ONE
                else _PRODUCTS.get((first, second))
            )
            parts.append({basis: multiply(left, right)} if basis else None)
    return _sum(parts)


def _choice(test: Expr, a: Expansion | None, b: Expansion | None) -> Expansion | None:
    if a is None or b is None:
        return None
    return {basis: where(test, a.get(basis, 0), b.get(basis, 0)) for basis in a | b}


def _logarithm(arg: Expr, of: Callable[[Expr], Expansion | None]) -> Expansion | None:
    inside = of(arg)
    if inside is not None and inside.keys() == {ONE}:
        return {ONE: log(arg)}
    if arg.op == "mul" and all(factor.range.low >= 0 for factor in arg.args):
        return _sum([_logarithm(factor, of) for factor in arg.args])
    if arg.op == "where" and (test := of(arg.args[0])) is not None and test.keys() == {ONE}:
        return _choice(arg.args[0], _logarithm(arg.args[1], of), _logarithm(arg.args[2], of))
    if inside is not None and inside.keys() == {X}:
        return {LOG: const(1.0), ONE: log(inside[X])}
    if inside is not None and inside.keys() == {ONE, X}:
        if (inside[ONE] + inside[X]).equals(0):
            return {LOG_REST: const(1.0), ONE: log(inside[ONE])}
        if inside[ONE].equals(1) and is_truth(-inside[X]):  # log(1 - z x) with z either 0 or 1
            return {LOG_REST: -inside[X]}
    return None


def signed_addends(expr: Expr) -> list[Expr]:
    """The terms of a sum, with the sums that it subtracts opened too."""
    terms, waiting = [], [expr]
    while waiting:
        part = waiting.pop()
        factors, weight = split_constant(part)
        if len(factors) == 1 and factors[0].op == "add" and np.all(np.abs(weight) == 1):
            waiting += [arg * weight for arg in reversed(factors[0].args)]
        else:
            terms.append(part)
    return terms


@dataclass(frozen=True)
class Limit:
    """A guard, solved for one of the loads in it."""

    guard: Expr
    leaf: Expr
    is_lower: bool
    bound: Expr
    strict: bool


def limits(log_density: Expr) -> Iterator[Limit]:
    """The bounds that the guards of a log density put on single cells."""
    for guard in addends(log_density):
        if guard.op != "require":
            continue
        test, negated = guard.args[0], guard.args[0].op == "negation"
        test = test.args[0] if negated else test
        if test.op not in ("less", "at_most"):
            continue
        parts = signed_addends((test.args[1] - test.args[0]) * (-1 if negated else 1))
        plain = [
            (at, factors[0], weight)
            for at, (factors, weight) in enumerate(map(split_constant, parts))
            if len(factors) == 1 and factors[0].op == "load" and np.ndim(weight) == 0
        ]
        for at, leaf, weight in plain if len(plain) <= _MOST_SOLVED else ():
            rest = plus(*parts[:at], *parts[at + 1 :])
            if leaf not in reads(rest):
                yield Limit(guard, leaf, weight > 0, rest / -weight, (test.op == "less") != negated)
