"""Scalar expressions with one value for each row of a plate.

Leaves carry the rows: a constant holds an array of values and a load an array of addresses (or one
of either, if all rows agree). Equal expressions are one object, and every constructor simplifies,
so substituting into an expression and building it again is all the rewriting there is.

`add` and `mul` regroup their operands freely, which suits the library's formulas. A model's own
arithmetic comes through `plus`, `times` and `divide`, which regroup only where no digits are lost.
"""

import math
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

TINY = 1e-300  # stands for "above zero" in a range, and is the floor of positive unknowns
BELOW_ONE = 1 - 2.0**-40  # likewise for "below one"; 1 - x is still accurate there
_LONGEST_FLATTENED = 4  # opening longer sums would compute a shared predictor twice
_LARGEST_SPREAD = 1e3
_MODERATE = 1e50  # constants beyond this or its inverse may overflow if a product is regrouped
IN_ORDER = "in order"  # the data of a sum that is added from left to right


class Range(NamedTuple):
    """What is known of an expression in every row and every valid state."""

    low: float = -math.inf
    high: float = math.inf
    integer: bool = False
    finite: bool = True  # false where a logarithm of zero or the like may be met
    valid: bool = True  # false where NaN may be met; the other fields describe the other values
    continuous: bool = True  # false where single values have probability, so rounding matters


UNKNOWN_RANGE = Range(finite=False)
UNCHECKED_RANGE = Range(finite=False, valid=False, continuous=False)  # allows no rewrite at all


class Expr:
    __slots__ = (
        "__weakref__",
        "args",
        "atomic",
        "data",
        "extreme",
        "free",
        "op",
        "pure",
        "range",
        "varies",
    )
    __array_ufunc__ = None  # makes numpy defer to the reflected operators below

    op: str
    args: tuple[Expr, ...]
    data: Any
    range: Range
    varies: bool  # between rows
    pure: bool  # reads neither the state nor random numbers
    atomic: bool  # may be exactly some value with positive probability, as z * x is 0
    extreme: bool  # holds a constant so large or small that regrouping might overflow
    free: frozenset[Expr]  # loop variables that it reads and does not bind

    def __add__(self, other: Operand) -> Expr:
        return add(self, other)

    def __radd__(self, other: Operand) -> Expr:
        return add(other, self)

    def __sub__(self, other: Operand) -> Expr:
        return add(self, -wrap(other))

    def __rsub__(self, other: Operand) -> Expr:
        return add(other, -self)

    def __neg__(self) -> Expr:
        return mul(self, -1.0)

    def __mul__(self, other: Operand) -> Expr:
        return mul(self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return mul(other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return apply("divide", other, self)

    def __pow__(self, other: Operand) -> Expr:
        return apply("pow", self, other)

    def __rpow__(self, other: Operand) -> Expr:
        return apply("pow", other, self)

    def __lt__(self, other: Any) -> Expr:
        return apply("less", self, other)

    def __le__(self, other: Any) -> Expr:
        return apply("at_most", self, other)

    def __gt__(self, other: Any) -> Expr:
        return apply("less", other, self)

    def __ge__(self, other: Any) -> Expr:
        return apply("at_most", other, self)

    def __and__(self, other: Operand) -> Expr:
        return apply("both", self, other)

    def __or__(self, other: Operand) -> Expr:
        return apply("either", self, other)

    def __invert__(self) -> Expr:
        return apply("negation", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use where()")

    def __repr__(self, depth: int = 6) -> str:
        if self.op in ("const", "load"):
            return ("@" if self.op == "load" else "") + ("[…]" if self.varies else f"{self.data:g}")
        exponent = [repr(self.data)] if self.op == "power" else []
        args = [arg.__repr__(depth - 1) for arg in self.args] if depth else ["…"]
        return f"{self.op}({', '.join(args + exponent)})"

    def equals(self, value: float) -> bool:
        """Whether this is `value` in every row."""
        return self.op == "const" and not self.varies and self.data == value


type Operand = Expr | float | np.ndarray


@dataclass(frozen=True)
class Primitive:
    """An operation. Where a formula is None, that of its expansion serves."""

    name: str
    numpy: Callable[..., Any] | None = None
    expand: Callable[..., Expr] | None = None  # the same in simpler operations, for machine code
    native: Any = None  # a C function's name, a routine or an external, for one row at a time
    partials: Callable[..., tuple[Operand, ...]] | None = None  # given the result, then arguments
    range: Callable[..., Range] | None = None
    simplify: Callable[..., Operand | None] | None = None
    complement: Callable[..., Expr] | None = None  # 1 - f(x), without cancellation
    random: bool = False
    keeps_nan: bool = True  # false for tests, which give 0 or 1 whatever they are given

    def __call__(self, *args: Operand) -> Expr:
        return apply(self.name, *args)


PRIMITIVES: dict[str, Primitive] = {}
_EXISTING: weakref.WeakValueDictionary[Hashable, Expr] = weakref.WeakValueDictionary()
_CREATING = threading.Lock()


def primitive(name: str, numpy: Callable[..., Any] | None = None, **formulas: Any) -> Primitive:
    PRIMITIVES[name] = Primitive(name, numpy, **formulas)
    return PRIMITIVES[name]


def node(op: str, args: tuple[Expr, ...], known: Range, data: Any = None, key: Any = None) -> Expr:
    """The one expression of this form, unsimplified. `key` stands for an array in `data`."""
    if args and op not in ("pick", "fold"):
        known = _inherited(known, PRIMITIVES.get(op), args[op == "where" :])
    identity = (op, tuple(map(id, args)), known, data if key is None else key)
    found = _EXISTING.get(identity)
    if found is not None:
        return found
    new = Expr()
    new.op, new.args, new.data, new.range = op, args, data, known
    random = op in PRIMITIVES and PRIMITIVES[op].random
    rows = data[0] if op == "pick" else data
    new.varies = random or isinstance(rows, np.ndarray) or any(arg.varies for arg in args)
    new.pure = not random and op not in ("load", "pick", "slope") and all(arg.pure for arg in args)
    new.atomic = not known.continuous or _has_atom(op, args)
    new.extreme = _is_extreme(data) if op == "const" else any(arg.extreme for arg in args)
    new.free = frozenset([new] if op == "variable" else ()).union(*(arg.free for arg in args))
    if op == "fold":
        new.free -= set(args[3:])
    with _CREATING:
        return _EXISTING.setdefault(identity, new)


def _inherited(known: Range, operation: Primitive | None, args: tuple[Expr, ...]) -> Range:
    hides_nan, random = (not operation.keeps_nan, operation.random) if operation else (False, False)
    valid = known.valid and (hides_nan or all(arg.range.valid for arg in args))
    continuous = not known.integer and (random or any(arg.range.continuous for arg in args))
    return Range(*known[:4], valid, continuous)


def _has_atom(op: str, args: tuple[Expr, ...]) -> bool:
    if op in ("where", "maximum", "minimum"):
        return any(arg.atomic for arg in args[op == "where" :])
    if op in ("mul", "times", "divide") and any(map(may_vanish, args)):
        return True
    if op == "pick" or not args:
        return False
    return all(arg.atomic for arg in args) or not all(arg.range.finite for arg in args)


def collapse(values: Any) -> tuple[Any, Hashable]:
    """One value if all rows agree, and a key for the content."""
    array = np.asarray(values)
    if array.size == 0:
        return 0, 0
    if array.ndim and (array != array[0]).any():
        return array, (array.size, hash(array.tobytes()))
    value = array.flat[0].item()
    return value, repr(value)


def range_of(values: Any) -> Range:
    if isinstance(values, float):
        low = high = values
        integer = values.is_integer()
    else:
        low, high = float(np.min(values)), float(np.max(values))
        integer = bool((values == np.floor(values)).all())
    if math.isnan(low):
        return UNCHECKED_RANGE
    return Range(low, high, integer, math.isfinite(low) and math.isfinite(high), continuous=False)


def const(values: Any) -> Expr:
    if isinstance(values, int | float):
        return node("const", (), range_of(float(values)), float(values), repr(float(values)))
    data, key = collapse(np.asarray(values, dtype=np.float64))
    return node("const", (), range_of(data), data, key) if np.ndim(data) else const(data)


def load(addresses: Any, known: Range = UNKNOWN_RANGE, op: str = "load") -> Expr:
    return node(op, (), known, *collapse(np.asarray(addresses, dtype=np.int64)))


def slope(addresses: Any) -> Expr:
    """The derivative of the log density with respect to cells, as far as it has been summed."""
    return load(addresses, op="slope")


def wrap(operand: Operand) -> Expr:
    return operand if isinstance(operand, Expr) else const(operand)


def apply(name: str, *operands: Operand) -> Expr:
    operation, args = PRIMITIVES[name], tuple(map(wrap, operands))
    if not operation.random and all(arg.op == "const" for arg in args):
        if operation.numpy is None:
            assert operation.expand
            return operation.expand(*args)
        with np.errstate(all="ignore"):
            return const(operation.numpy(*(np.asarray(arg.data) for arg in args)))
    if operation.simplify and (simpler := operation.simplify(*args)) is not None:
        return wrap(simpler)
    ranges = [arg.range for arg in args]
    known = operation.range(*ranges) if operation.range else Range()
    return node(name, args, known, object() if operation.random else None)


def split_constant(expr: Expr) -> tuple[tuple[Expr, ...], Any]:
    """The factors of a product that are not constant, and the constant."""
    if expr.op == "const":
        return (), expr.data
    if expr.op != "mul":
        return (expr,), 1.0
    last = expr.args[-1]
    return (expr.args[:-1], last.data) if last.op == "const" else (expr.args, 1.0)


def _is_extreme(values: Any, exponent: float = 1) -> bool:
    size = abs(values) if isinstance(values, float) else np.abs(values).max()
    limit = _MODERATE ** (1 / max(abs(exponent), 1))
    return bool(limit < size < math.inf or 0 < size < 1 / limit)


def never_zero(expr: Expr) -> bool:
    if expr.op == "const":
        return bool(np.all(expr.data != 0))
    return expr.range.low > 0 or expr.range.high < 0


def may_vanish(expr: Expr) -> bool:
    return expr.atomic and not never_zero(expr)


def if_valid(value: Operand, *sources: Expr) -> Expr:
    """`value`, but NaN wherever one of the sources is: what a rewrite drops must still count."""
    tests = [apply("valid", source) for source in sources if not source.range.valid]
    return apply("where", reduce(Expr.__and__, tests), value, math.nan) if tests else wrap(value)


def plus(*operands: Operand) -> Expr:
    """A sum from left to right. Any other order could cancel digits, as in `1 - g + 1e-20`."""
    parts = [part for part in map(wrap, operands) if not part.equals(0)]
    while len(parts) > 1 and parts[0].op == parts[1].op == "const":
        parts[:2] = [part for part in [add(*parts[:2])] if not part.equals(0)]
    if len(parts) > 1 and parts[0].op == "const":
        parts[:2] = parts[1], parts[0]
    if len(parts) == 2 and parts[1].equals(1) and (rest := _complement(parts[0])) is not None:
        return rest
    if len(parts) == 2 and parts[0].range.finite and _are_opposite(*parts):
        return if_valid(0, parts[0])
    return _sum_node(parts, IN_ORDER)


def _are_opposite(a: Expr, b: Expr) -> bool:
    (factors, weight), (others, other_weight) = split_constant(a), split_constant(b)
    return factors == others and bool(np.all(weight == -other_weight))


def _complement(negated: Expr) -> Expr | None:
    """1 + `negated` without cancellation, if there is such a form."""
    factors, weight = split_constant(negated)
    if len(factors) != 1 or not np.all(weight == -1):
        return None
    (x,) = factors
    if x.op == "add" and len(x.args) == 2 and x.args[1].equals(1):
        return -x.args[0]
    operation = PRIMITIVES.get(x.op)
    return operation.complement(*x.args) if operation and operation.complement else None


def add(*operands: Operand) -> Expr:
    constant: Any = 0.0
    terms: dict[frozenset[Expr], tuple[tuple[Expr, ...], Any, Expr | None]] = {}
    waiting = [wrap(operand) for operand in reversed(operands)]
    with np.errstate(all="ignore"):
        while waiting:
            term = waiting.pop()
            factors, weight = split_constant(term)
            if not factors:
                constant = constant + weight
            elif len(factors) == 1 and _may_open(factors[0], weight):
                waiting += [mul(part, weight) for part in reversed(factors[0].args)]
            elif (key := frozenset(factors)) in terms:
                # A guard is 0 or minus infinity, and is recognised only without a weight.
                if not (term.op == "require" and terms[key][2] is term):
                    terms[key] = (factors, terms[key][1] + weight, None)
            else:
                terms[key] = (factors, weight, term)
    parts = [mul(*factors, w) if term is None else term for factors, w, term in terms.values()]
    parts, rest = [part for part in parts if not part.equals(0)], const(constant)
    if len(parts) == 1 and rest.equals(1) and (complement := _complement(parts[0])) is not None:
        return complement
    return _sum_node(parts if rest.equals(0) else [*parts, rest])


def _sum_node(parts: list[Expr], order: str | None = None) -> Expr:
    if len(parts) <= 1:
        return parts[0] if parts else const(0.0)
    lows, highs, integers, finites, *_ = zip(*(part.range for part in parts))
    low, high = sum(lows), sum(highs)
    valid = finites.count(False) < 2 or low > -math.inf or high < math.inf  # not inf - inf
    known = Range(low, high, all(integers), all(finites), valid)
    return node("add", tuple(parts), known if low <= high else UNCHECKED_RANGE, order)


def _may_open(expr: Expr, weight: Any) -> bool:
    """Whether to spread a weight over a sum. A large one would magnify what then cancels."""
    if expr.op != "add" or len(expr.args) > _LONGEST_FLATTENED or np.ndim(weight):
        return False
    # Differences of cumulative probabilities are opened, so that their sum telescopes.
    shares = (not x.atomic and x.range.low >= -1 and x.range.high <= 1 for x in expr.args)
    return abs(weight) <= _LARGEST_SPREAD and (expr.data is None or all(shares))


def product_of_values(a: Any, b: Any) -> Any:
    """Multiply numbers as BUGS programs expect: zero times infinity is zero."""
    with np.errstate(all="ignore"):
        product = a * b
    if not np.isnan(product).any():
        return product
    return np.where(np.isnan(product) & ~np.isnan(a) & ~np.isnan(b), 0.0, product)


def mul(*operands: Operand) -> Expr:
    constant: Any = None
    exponents: dict[Expr, float] = {}
    apart: list[Expr] = []
    for whole in map(wrap, operands):
        for factor in whole.args if whole.op == "mul" else (whole,):
            if factor.op == "const":
                constant = factor if constant is None else _constant_product(constant, factor)
            else:
                is_power = factor.op == "power"
                base, exponent = (factor.args[0], factor.data) if is_power else (factor, 1)
                if base in exponents and not _may_join(base, exponents[base], exponent):
                    apart.append(factor)
                else:
                    exponents[base] = exponents.get(base, 0) + exponent
    if constant is not None and constant.equals(0):
        doubtful = (power(b, e) for b, e in exponents.items() if e % 1 or not b.range.valid)
        return if_valid(constant, *doubtful, *apart)
    _join_odds(exponents)
    parts = [power(base, exponent) for base, exponent in exponents.items() if exponent] + apart
    if constant is not None and not constant.equals(1):
        parts.append(constant)
    if len(parts) <= 1:
        return parts[0] if parts else const(1.0)
    known = parts[0].range
    for part in parts[1:]:
        known = product_range(known, part.range)
    if not known.finite:
        endless, zero = [p for p in parts if not p.range.finite], [*filter(may_vanish, parts)]
        known = known._replace(valid=not zero or len({*endless, *zero}) == 1)  # not 0 × inf
    return node("mul", tuple(parts), known)


def _may_join(base: Expr, a: float, b: float) -> bool:
    """Whether x^a × x^b is x^(a + b) in every state; x / x and √x × √x may be invalid."""
    if (a % 1 or b % 1) and base.range.low < 0:
        return False
    return a * b > 0 or (not may_vanish(base) and base.range.finite and base.range.valid)


def _constant_product(a: Expr, b: Expr) -> Expr:
    return const(product_of_values(a.data, b.data))


def _join_odds(exponents: dict[Expr, float]) -> None:
    """exp(x) / (1 + exp(x)) arrives as exp(x) * ilogit(-x); make it ilogit(x)."""
    for base in [b for b, exponent in exponents.items() if b.op == "exp" and exponent == 1]:
        if any(other.op == "ilogit" for other in exponents):
            against = apply("ilogit", -base.args[0])
            if exponents.get(against) == 1:
                exponents[base] = exponents[against] = 0
                odds = apply("ilogit", base.args[0])
                exponents[odds] = exponents.get(odds, 0) + 1


def product_range(a: Range, b: Range) -> Range:
    ends = [0.0 if x == 0 or y == 0 else x * y for x in a[:2] for y in b[:2]]
    low, high = min(ends), max(ends)
    if (a.low > 0 and b.low > 0) or (a.high < 0 and b.high < 0):
        low, high = max(low, TINY), max(high, TINY)
    elif (a.low > 0 and b.high < 0) or (a.high < 0 and b.low > 0):
        low, high = min(low, -TINY), min(high, -TINY)
    return Range(low, high, a.integer and b.integer, a.finite and b.finite)


def power(base: Expr, exponent: float) -> Expr:
    """A power whose exponent is one number."""
    exponent = float(exponent)
    if exponent in (0, 1):
        return base if exponent else if_valid(1.0, base)
    if base.op == "const":
        with np.errstate(all="ignore"):
            return const(np.power(base.data, exponent))
    whole = exponent.is_integer()
    if base.op == "power" and (base.args[0].range.low >= 0 or (whole and base.data.is_integer())):
        return power(base.args[0], base.data * exponent)
    if base.op == "mul" and (whole or all(part.range.low >= 0 for part in base.args)):
        # The root of a square is whole where the roots of its factors are not.
        moderate = not (base.extreme or _is_extreme(split_constant(base)[1], exponent))
        if moderate and (whole or base.range.continuous):
            return mul(*(power(part, exponent) for part in base.args))
    if base.op == "exp" and exponent != 2:
        return apply("exp", base.args[0] * exponent)
    if exponent == -1 and base.op == "add" and len(base.args) == 2:
        if base.args[0].op == "exp" and base.args[1].equals(1):
            return apply("ilogit", -base.args[0].args[0])
    return node("power", (base,), _power_range(base, exponent), exponent)


def _power_range(base: Expr, exponent: float) -> Range:
    low, high, integer = base.range[:3]
    finite = base.range.finite and (exponent > 0 or not may_vanish(base))
    valid = low >= 0 or exponent.is_integer()
    if low < 0 and exponent % 2 == 1:
        return Range(integer=integer and exponent > 0, finite=finite)
    if low < 0:
        low, high = 0.0, max(-low, abs(high))
    with np.errstate(all="ignore"):
        ends = np.sort(np.power([low, high], exponent)).tolist()
    smallest = max(ends[0], TINY) if low > 0 and (exponent > 0 or finite) else ends[0]
    whole = integer and exponent > 0 and exponent.is_integer()
    return Range(smallest, max(smallest, ends[1]), whole, finite, valid)
