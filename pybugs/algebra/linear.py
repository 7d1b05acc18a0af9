"""How an expression depends on some of its leaves: as a polynomial, or through bounds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from pybugs.algebra.elementary import log
from pybugs.algebra.expr import Expr, add, const, mul, plus, split_constant
from pybugs.algebra.logic import is_truth, times, where
from pybugs.algebra.traverse import addends, containing, reads, walk

type Basis = tuple[int, ...]  # a product of leaves, as their numbers in ascending order
type Expansion = dict[Basis, Expr]  # a coefficient, free of the leaves, for each basis function
type Affine = list[tuple[Expr | None, Expr]]  # leaves, or None for the constant, with coefficients
ONE: Basis = ()
X: Basis = (0,)  # of the first leaf
SQUARE: Basis = (0, 0)
LOG: Basis = (-1,)  # log x; this and the next arise only where x is the only leaf
LOG_REST: Basis = (-2,)  # log(1 - x)
_MOST_SOLVED = 32  # loads in one guard; solving for each takes quadratic time, and bounds little


def expansion(root: Expr, *leaves: Expr) -> Expansion | None:
    """`root` as a quadratic in the leaves, with logarithms if there is one leaf; or else None."""
    return Expansions(root, leaves).of(root)


class Expansions:
    """Expands the parts of `root` on demand, each once, from the leaves upwards.

    If `affine`, the degree is at most 1 and every coefficient is a plain product, from which
    constant columns can be split: a choice becomes a factor of 0 or 1. Otherwise a choice stays
    one, so that an infinite coefficient in the branch that is not taken does no harm.
    """

    def __init__(self, root: Expr, leaves: Sequence[Expr], affine: bool = False) -> None:
        self.leaves, self.affine = leaves, affine
        self._found: dict[Expr, Expansion] = {x: {(k,): const(1.0)} for k, x in enumerate(leaves)}
        self.involved = containing(root, self._found.__contains__)
        self._tried = set(leaves)
        self._operations = {"add", "mul", "times", "where"}
        if not affine:
            self._operations |= {"power", "log", "log1p"} if len(leaves) == 1 else {"power"}

    def of(self, whole: Expr) -> Expansion | None:
        for part in walk(whole, enter=self._is_waiting):
            self._tried.add(part)
            if (found := self._expanded(part)) is not None:
                self._found[part] = found
        return self._known(whole)

    def affine_form(self, part: Expr) -> Affine | None:
        if (found := self.of(part)) is None:
            return None
        return [(self.leaves[basis[0]] if basis else None, c) for basis, c in found.items()]

    def _is_waiting(self, part: Expr) -> bool:
        return part.op in self._operations and part in self.involved and part not in self._tried

    def _known(self, part: Expr) -> Expansion | None:
        return self._found.get(part) if part in self.involved else {ONE: part}

    def _expanded(self, part: Expr) -> Expansion | None:
        if part.op == "log":
            return self._logarithm(part.args[0])
        operands = [self._known(arg) for arg in part.args]
        if part.op == "log1p":
            return _log_of_linear(_sum([{ONE: const(1.0)}, *operands]) or {})
        if part.op == "add":
            return _sum(operands)
        if part.op == "where":
            return self._choice(part.args[0], *operands[1:])
        if part.op == "power":
            return self._product(operands[0], operands[0], mul) if part.data == 2 else None
        found, multiply = operands[0], times if part.op == "times" else mul
        for operand in operands[1:]:
            found = self._product(found, operand, multiply)
        return found

    def _product(
        self, a: Expansion | None, b: Expansion | None, multiply: Callable[..., Expr]
    ) -> Expansion | None:
        if a is None or b is None:
            return None
        parts = []
        for (first, left), (second, right) in product(self._summands(a), self._summands(b)):
            basis = tuple(sorted(first + second))
            if len(basis) > 1 and (self.affine or len(basis) > 2 or basis[0] < 0):
                return None
            parts.append({basis: multiply(left, right)})
        return _sum(parts)

    def _summands(self, found: Expansion) -> list[tuple[Basis, Expr]]:
        """An affine form is scaled term by term, so that its columns of data stay apart."""
        if self.affine and len(found) > 1:
            return [(basis, part) for basis, whole in found.items() for part in addends(whole)]
        return list(found.items())

    def _choice(self, test: Expr, a: Expansion | None, b: Expansion | None) -> Expansion | None:
        if a is None or b is None or test in self.involved:
            return None
        if self.affine:
            gates = {ONE: where(test, 1, 0)}, {ONE: where(test, 0, 1)}
            return _sum([self._product(side, gate, mul) for side, gate in zip((a, b), gates)])
        return {basis: where(test, a.get(basis, 0), b.get(basis, 0)) for basis in a | b}

    def _logarithm(self, arg: Expr) -> Expansion | None:
        inside = self._known(arg) or {}
        if inside.keys() == {ONE}:
            return {ONE: log(arg)}
        if arg.op == "mul" and all(factor.range.low >= 0 for factor in arg.args):
            return _sum([self._logarithm(factor) for factor in arg.args])
        if arg.op == "where" and arg.args[0] not in self.involved:
            return self._choice(arg.args[0], *map(self._logarithm, arg.args[1:]))
        return _log_of_linear(inside)


def _log_of_linear(inside: Expansion) -> Expansion | None:
    if inside.keys() == {X}:
        return {LOG: const(1.0), ONE: log(inside[X])}
    if inside.keys() == {ONE, X}:
        if (inside[ONE] + inside[X]).equals(0):
            return {LOG_REST: const(1.0), ONE: log(inside[ONE])}
        if inside[ONE].equals(1) and is_truth(-inside[X]):  # log(1 - z x) with z 0 or 1
            return {LOG_REST: -inside[X]}
    return None


def _sum(parts: Sequence[Expansion | None]) -> Expansion | None:
    gathered: dict[Basis, list[Expr]] = {}
    for part in parts:
        if part is None:
            return None
        for basis, coefficient in part.items():
            gathered.setdefault(basis, []).append(coefficient)
    totals = {basis: add(*own) if own[1:] else own[0] for basis, own in gathered.items()}
    return {basis: total for basis, total in totals.items() if basis != ONE or not total.equals(0)}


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
