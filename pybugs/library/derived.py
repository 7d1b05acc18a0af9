"""Densities, tails and quantiles as functions, made from the table of distributions."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from pybugs.algebra.elementary import exp, is_whole, log, log1p
from pybugs.algebra.expr import Expr, wrap
from pybugs.algebra.logic import where
from pybugs.algebra.tensor import Tensor, total_of
from pybugs.library.distribution import Distribution, reading_for
from pybugs.library.function import Function, broadcast, conform, with_rank

Reader = Callable[[Distribution, Tensor, Sequence[Tensor]], Expr]
_FUZZ = 1e-12  # so that the quantile of a count's own cdf is that count


def _arguments(tensors: Sequence[Tensor]) -> list[Any]:
    return [tensor.operand for tensor in tensors]


def _pieces(results: Sequence[Any]) -> list[Any]:
    return [piece for one in results for piece in (one if isinstance(one, list) else [one])]


def _all(*tests: Any) -> Expr:
    """For each row, whether every element of every test holds."""
    result = wrap(1)
    for test in _pieces(tests):
        if isinstance(test, Tensor):
            test = test.expr if test.expr.equals(1) else test.like(~test.expr).sum() < 1
        result = result & test
    return result


def _valid(entry: Distribution, parameters: Sequence[Tensor]) -> Expr:
    pairs = zip(entry.parameters.values(), parameters)
    return _all(*(tensor.like(domain.holds(tensor.expr)) for domain, tensor in pairs))


def _obeys(entry: Distribution, x: Tensor, parameters: Sequence[Tensor]) -> Expr:
    return _all(*(rule.holds(*_arguments([x, *parameters])) for rule in entry.requirements))


def log_density_at(entry: Distribution, x: Tensor, parameters: Sequence[Tensor]) -> Expr:
    """Minus infinity outside the support, and NaN for invalid parameters."""
    entry = entry.when_observed or entry
    low, high = entry.ends(_arguments(parameters))
    inside = (x.spread(low) <= x.expr) & (x.expr <= x.spread(high))
    if entry.discrete and not entry.fractional:
        inside = inside & is_whole(x.expr)
    total = total_of(*_pieces([entry.log_density(*_arguments([x, *parameters]))]))
    possible = _all(x.like(inside), _obeys(entry, x, parameters))
    return where(_valid(entry, parameters), where(possible, total, -math.inf), math.nan)


def log_tails_at(entry: Distribution, x: Tensor, parameters: Sequence[Tensor]) -> tuple[Expr, Expr]:
    """log P(X ≤ x) and log P(X > x); NaN for invalid parameters."""
    valid = _valid(entry, parameters) & _obeys(entry, x, parameters)
    lower, upper = entry.tails(x.expr, _arguments(parameters))
    return where(valid, lower, math.nan), where(valid, upper, math.nan)


def quantile_at(entry: Distribution, p: Tensor, parameters: Sequence[Tensor]) -> Expr:
    own, share = _arguments(parameters), p.expr * (1 - _FUZZ * entry.discrete)
    low, high = entry.ends(own)
    found = entry.inverse(log(share), log1p(-share), own)
    valid = _valid(entry, parameters) & _obeys(entry, p, parameters) & (p.expr >= 0) & (p.expr <= 1)
    return where(valid, where(p.expr <= 0, low, where(p.expr >= 1, high, found)), math.nan)


# Prefixes, their meaning, whether they need the tails, and how they are read off an entry.
PREFIXES: list[tuple[str, str, bool, Reader]] = [
    ("d pdf.", "the density", False, lambda *a: exp(log_density_at(*a))),
    ("logdensity.", "the log density", False, log_density_at),
    ("dev.", "-2 times the log density", False, lambda *a: -2 * log_density_at(*a)),
    ("p cdf.", "P(X ≤ x)", True, lambda *a: exp(log_tails_at(*a)[0])),
    ("rel.", "P(X > x)", True, lambda *a: exp(log_tails_at(*a)[1])),
    (
        "haz.",
        "the density over P(X > x)",
        True,
        lambda *a: exp(log_density_at(*a) - log_tails_at(*a)[1]),
    ),
    ("q", "the quantile: the smallest value whose P(X ≤ value) is at least x", True, quantile_at),
]


def _applied(read: Reader, readings: Sequence[Distribution], *given: Tensor) -> Tensor:
    entry = readings[0]
    ranks = {"x": entry.rank} | {f"{k} ": domain.rank for k, domain in entry.parameters.items()}
    if any(ranks.values()):
        x, *parameters = (
            with_rank(t, rank, k.strip()) for t, (k, rank) in zip(given, ranks.items())
        )
        result = x.scalar(0)
    else:  # element by element
        result, *_ = spread = broadcast(given)
        x, *parameters = (Tensor(one.space, one.expr, one.count) for one in spread)
    if len(readings) > 1:
        entry = reading_for(
            readings, x if read is not quantile_at else x.like(math.nan), parameters
        )
    if entry.shape:
        conform(x, x.shaped(*entry.shape(*_arguments(parameters))), "x and the parameters")
    return result.like(read(entry, x, parameters))


def derived_functions(spelling: str, entries: Sequence[Distribution]) -> Iterator[Function]:
    """The functions of the distributions that have this name or alias."""
    by_arity: dict[int, list[Distribution]] = {}
    for entry in entries:
        if not entry.function and not entry.bare_likelihood:
            by_arity.setdefault(len(entry.parameters), []).append(entry)
    for readings in by_arity.values():
        arguments = ("x", *readings[0].parameters)
        for prefixes, about, needs_tails, read in PREFIXES:
            for prefix in prefixes.split() if readings[0].log_tails or not needs_tails else ():
                name = prefix + spelling.removeprefix("d")
                formula = partial(_applied, read, readings)
                yield Function(name, about, formula, False, arguments=arguments, derived=True)
