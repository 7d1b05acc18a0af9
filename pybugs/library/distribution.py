"""What a distribution declares, and what follows from that for all of them.

Formulas get an `Expr` for each scalar argument and a `Tensor` for each array. A log density or a
requirement gives an `Expr`, a `Tensor` whose elements all count, or a list of either.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from pybugs.algebra import draws
from pybugs.algebra.compound import smallest_where
from pybugs.algebra.elementary import ceil, floor, log, log1mexp, log_add_exp
from pybugs.algebra.expr import Expr, if_valid, wrap
from pybugs.algebra.logic import clip, where
from pybugs.algebra.tensor import Tensor
from pybugs.library.function import ShapeError

Formula = Callable[..., Any]
Bounds = tuple[Expr, Expr]
UNBOUNDED: Bounds = (wrap(-math.inf), wrap(math.inf))


def anywhere(*_: Any) -> Bounds:
    return UNBOUNDED


@dataclass(frozen=True)
class Domain:
    """The values that a parameter, or each of its elements, may take."""

    holds: Callable[[Expr], Any]
    wording: str
    rank: int = 0

    def array(self, rank: int = 1) -> Domain:
        return Domain(self.holds, self.wording, rank)


REAL = Domain(lambda x: 1, "a number")
POSITIVE = Domain(lambda x: x > 0, "above 0")
NON_NEGATIVE = Domain(lambda x: x >= 0, "at least 0")
PROBABILITY = Domain(lambda x: (x >= 0) & (x <= 1), "between 0 and 1")
VECTOR, MATRIX = REAL.array(1), REAL.array(2)


@dataclass(frozen=True)
class Requirement:
    """A condition on the value and the parameters together. `{name}` quotes a parameter."""

    holds: Formula
    wording: str


@dataclass(frozen=True, eq=False)
class Distribution:
    name: str
    about: str  # a line for the reference: the parameterisation
    parameters: dict[str, Domain]
    log_density: Formula  # (x, *parameters), inside the support, with every constant
    aliases: tuple[str, ...] = ()
    discrete: bool = False
    support: Formula = anywhere  # (*parameters) -> inclusive ends, for each cell
    requirements: tuple[Requirement, ...] = ()
    log_tails: Formula | None = None  # (x, *parameters) -> log P(X ≤ x), log P(X > x)
    quantile: Formula | None = None  # (log p, log(1 - p), *parameters); default: bisection
    draw: Formula | None = None  # (*parameters); default: the quantile of a uniform draw
    typical: Formula | None = None  # (*parameters) -> where to start; never a vague draw
    # Unknowns are kept between TINY and BELOW_ONE, each end standing for all that lies beyond.
    # This is what the log density gains there: (x, *parameters).
    edge_mass: Formula | None = None
    fractional: bool = False  # whether observed counts may be fractions
    proper: bool = True
    # Traits, which the sampling rules go by. Each formula takes (*parameters).
    location: Formula | None = None  # -> the centre and precision of each cell, or near enough
    logged: bool = False  # whether `location` is that of log x
    as_gamma: Formula | None = None  # -> shape and rate of the gamma distribution that it is
    as_beta: Formula | None = None  # -> the two shapes
    as_poisson: Formula | None = None  # -> the mean, alone in a tuple
    as_binomial: Formula | None = None  # -> the probability and the number of trials
    # -> adjacency, weights, numbers of neighbours and precision, as for car.normal
    as_intrinsic_field: Formula | None = None
    categorical: bool = False  # its values have no order, and its one parameter weighs them
    bounds_only: bool = False  # it is flat, and its parameters are its ends
    totals: bool = False  # it says that the node is the sum of its parameters
    elementwise: bool = False  # under its own name it takes arrays, and holds for each element
    bare_likelihood: bool = False  # its parameter is the log density, whatever the node's value
    trick: int | None = None  # the value that programs observe to state a likelihood of their own
    counts_events: bool = False  # so that criteria judge its replicates by the Poisson deviance
    # For arrays:
    rank: int = 0
    shape: Formula | None = None  # (*parameters) -> extents; raises ShapeError if they disagree
    geometry: Literal["free", "simplex", "positive definite", "counts"] = "free"
    # The node is this function (raw, *parameters) of hidden cells, which have the density.
    constrain: Formula | None = None
    when_observed: Distribution | None = None  # with `constrain`: the law of the node's own cells
    # For dinterval and the like: what an unobserved node equals. (*parameters)
    function: Formula | None = None
    variadic: bool = False  # takes any number of its one parameter
    # Among readings with one name and arity: (x or None, *parameters), all tensors -> bool
    fits: Callable[..., bool] | None = None

    @property
    def can_draw(self) -> bool:
        return self.draw is not None or (self.log_tails is not None and self.proper)

    def ends(self, parameters: Sequence[Any]) -> Bounds:
        low, high = self.support(*parameters)
        return wrap(low), wrap(high)

    def tails(self, x: Expr, parameters: Sequence[Any]) -> tuple[Expr, Expr]:
        """log P(X ≤ x) and log P(X > x), for any real x."""
        assert self.log_tails
        low, high = self.ends(parameters)
        x = floor(x) if self.discrete else x
        below, above = x < low if self.discrete else x <= low, x >= high
        if x.op == "const":  # rows of infinite bounds among finite ones
            below, above = below | (x <= -1e308), above | (x >= 1e308)
        lower, upper = self.log_tails(x, *parameters)
        return (
            where(below, -math.inf, where(above, 0, lower)),
            where(below, 0, where(above, -math.inf, upper)),
        )

    def _outside(self, bounds: Bounds, parameters: Sequence[Any]) -> tuple[Expr, Expr, Expr]:
        """The log probabilities of lying below inclusive bounds, between them and above them."""
        low, high = bounds
        nothing = wrap(-math.inf)
        left = (nothing, wrap(0)) if low.equals(-math.inf) else None
        right = (wrap(0), nothing) if high.equals(math.inf) else None
        below, from_low = left or self.tails(ceil(low) - 1 if self.discrete else low, parameters)
        to_high, above = right or self.tails(high, parameters)
        if left or right:
            return below, to_high if left else from_low, above
        return below, log_between((below, from_low), (to_high, above)), above

    def log_probability(self, bounds: Bounds, parameters: Sequence[Any]) -> Expr:
        return self._outside(bounds, parameters)[1] + if_valid(0, *bounds)

    def inverse(self, log_p: Expr, log_q: Expr, parameters: Sequence[Any]) -> Expr:
        """The smallest x with P(X ≤ x) ≥ p, given both log p and log(1 - p)."""
        if self.quantile:
            return self.quantile(log_p, log_q, *parameters)

        def reaches(x: Expr) -> Expr:
            lower, upper = self.tails(x, parameters)
            return where(log_p < log_q, lower >= log_p, upper <= log_q)

        found = smallest_where(reaches)
        return floor(found + 0.5) if self.discrete else found

    def sample(self, parameters: Sequence[Any], bounds: Bounds = UNBOUNDED) -> Any:
        if self.draw and bounds == UNBOUNDED:
            return self.draw(*parameters)
        below, between, above = self._outside(bounds, parameters)
        u = draws.uniform()
        log_p, log_q = between + log(u), between + log(1 - u)
        log_p = log_p if below.equals(-math.inf) else log_add_exp(below, log_p)
        log_q = log_q if above.equals(-math.inf) else log_add_exp(above, log_q)
        low, high = (ceil(bounds[0]), floor(bounds[1])) if self.discrete else bounds
        return clip(self.inverse(log_p, log_q, parameters), low, high)


DISTRIBUTIONS: dict[str, list[Distribution]] = {}  # a name may have several readings


def add_entry(entry: Distribution) -> Distribution:
    for spelling in (entry.name, *entry.aliases):
        DISTRIBUTIONS.setdefault(spelling, []).append(entry)
    return entry


def distribution(name: str, about: str, parameters: dict[str, Domain], **rest: Any) -> Distribution:
    return add_entry(Distribution(name, about, parameters, **rest))


def reparameterised(
    base: Distribution, name: str, about: str, parameters: dict[str, Domain], convert: Formula,
    **rest: Any,
) -> Distribution:  # fmt: skip
    """Enter `base` under other parameters, which `convert` turns into its own."""

    def converting(formula: Formula, skip: int) -> Formula:
        def converted(*args: Any) -> Any:
            own = (p if isinstance(p, Tensor) else wrap(p) for p in convert(*args[skip:]))
            return formula(*args[:skip], *own)

        return converted

    leading = {"log_density": 1, "log_tails": 1, "edge_mass": 1, "quantile": 2}
    leading |= dict.fromkeys(("support", "draw", "typical", "shape", "location"), 0)
    leading |= dict.fromkeys(("as_gamma", "as_beta", "as_poisson", "as_binomial"), 0)
    own = {field: getattr(base, field) for field in leading}
    changed: dict[str, Any] = {
        field: converting(f, leading[field]) for field, f in own.items() if f and f is not anywhere
    }
    plain = replace(base, aliases=(), requirements=(), fits=None, categorical=False, trick=None)
    return add_entry(
        replace(plain, name=name, about=about, parameters=parameters, **changed | rest)
    )


def rescaled(
    base: Distribution, name: str, about: str, parameters: dict[str, Domain], convert: Formula
) -> Distribution:
    """Enter location + scale × `base`; `convert` gives those two and the base's parameters."""

    def log_density(x: Expr, location: Expr, scale: Expr, *own: Expr) -> Expr:
        return base.log_density((x - location) / scale, *own) - log(scale)

    def log_tails(x: Expr, location: Expr, scale: Expr, *own: Expr) -> Any:
        assert base.log_tails
        return base.log_tails((x - location) / scale, *own)

    def moved(formula: Formula | None, skip: int = 0) -> Formula | None:
        if formula is None:
            return None
        return lambda *a: a[skip] + a[skip + 1] * formula(*a[:skip], *a[skip + 2 :])

    def support(location: Expr, scale: Expr, *own: Expr) -> list[Expr]:
        ends = zip(base.ends(own), UNBOUNDED)
        return [end if end is endless else location + scale * end for end, endless in ends]

    general = Distribution(
        name, about, {}, log_density, support=support, log_tails=log_tails,
        quantile=moved(base.quantile, 2), draw=moved(base.draw), typical=moved(base.typical),
    )  # fmt: skip
    return reparameterised(general, name, about, parameters, convert)


def reading_for(
    readings: Sequence[Distribution], x: Tensor | None, parameters: Sequence[Tensor]
) -> Distribution:
    """The one of several readings of one arity that suits the value and the parameters.

    If none does, the first, whose own checks then say what is wrong.
    """
    fitting = [entry for entry in readings if not entry.fits or entry.fits(x, *parameters)]
    if len(fitting) > 1 and x is not None:
        forms = (f"{entry.name}({', '.join(entry.parameters)})" for entry in fitting)
        raise ShapeError(
            f"these arguments suit two readings that differ; write {' or '.join(forms)}"
        )
    return (fitting or readings)[0]


def from_zero(*_: Any) -> tuple[float, float]:
    return 0, math.inf


def tails_from_survival(log_survival: Expr) -> tuple[Expr, Expr]:
    return log1mexp(log_survival), log_survival


def both_tails(is_lower: Expr, near: Expr) -> tuple[Expr, Expr]:
    """Both log tails from one, which is the lower where `is_lower`."""
    far = log1mexp(near)
    return where(is_lower, near, far), where(is_lower, far, near)


def log_between(at_low: tuple[Expr, Expr], at_high: tuple[Expr, Expr]) -> Expr:
    """The log probability between two points, subtracting in whichever tail is small."""
    (below, from_low), (to_high, above) = at_low, at_high
    outer = where(from_low < to_high, from_low, to_high)
    inner = where(from_low < to_high, above, below)
    return outer + log1mexp(inner - outer)
