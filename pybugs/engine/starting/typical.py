"""A typical value of each node given its parents, moved by noise. Nothing is drawn from a prior."""

import math

from pybugs.algebra.elementary import exp, floor
from pybugs.algebra.expr import TINY, Expr, wrap
from pybugs.algebra.logic import clip, equal, maximum, minimum, where
from pybugs.algebra.tensor import Tensor
from pybugs.graph import Family


def guess(family: Family, noise: Expr, given: Expr) -> Expr:
    """For each cell, the given value unless that is NaN. Noise lies within ±1."""
    memory, entry, layout = family.space.memory, family.distribution, family.layout
    low, high = wrap(memory.low[family.cells]), wrap(memory.high[family.cells])
    ends = [] if family.mutual and entry.bounds_only else [entry.ends(family.arguments)]
    for first, last in [*ends, *([] if family.mutual else [family.bounds])]:
        low, high = maximum(low, layout.spread(first)), minimum(high, layout.spread(last))
    centre = entry.typical(*family.arguments) if entry.typical else math.nan
    centre = centre.expr if isinstance(centre, Tensor) else wrap(centre)
    is_given = abs(given) < 1e308
    if entry.geometry == "simplex":
        weights = layout.like(where(is_given, given, centre * exp(noise)))
        return weights.expr / layout.spread(weights.sum())
    if entry.geometry == "positive definite":
        value = centre * exp(noise)
    elif entry.categorical:
        value = _category_near(family.parameters[0], _anywhere(noise, low, high))
    elif entry.geometry == "counts":
        value = _count_near(centre, wrap(0), low, high)
    elif entry.discrete:
        value = _count_near(centre, noise, low, high)
    else:
        value = _real_near(centre, noise, low, high)
    return where(is_given, given, value)


def _real_near(centre: Expr, noise: Expr, low: Expr, high: Expr) -> Expr:
    inside = (centre > low) & (centre < high)
    # A wide range that comes near 0 is vague: start near 0, or just inside the end that is nearest.
    vague = ~(high - low <= 4) & ~(low > 0.1 * high) & ~(high < 0.1 * low)
    near_zero = where(low > -1, low + 1, where(high < 1, high - 1, 0))
    x = where(inside, centre, where(vague, near_zero, 0.5 * (low + high)))
    free = equal(low, TINY) | (~inside & ~vague)  # so a positive node moves by a factor
    room = minimum(minimum(x - low, high - x), where(free, math.inf, 2))
    return x + room * noise


def _anywhere(noise: Expr, low: Expr, high: Expr) -> Expr:
    return low + (high - low + 1) * (0.5 + 0.499 * noise) - 0.5001


def _count_near(centre: Expr, noise: Expr, low: Expr, high: Expr) -> Expr:
    anywhere = where(high - low < 1e9, _anywhere(noise, low, high), 1)
    x = where(abs(centre) < 1e15, centre + noise * abs(centre) ** 0.5, anywhere)
    return clip(floor(x + 0.5), -floor(-low), floor(high))


def _category_near(weights: Tensor, target: Expr) -> Expr:
    """The category nearest to the target among those with a weight above 0."""
    target = floor(target + 0.5)
    if weights.expr.range.low > 0:
        return target
    offset = weights.indices[0] + 1.0 - weights.spread(target)
    nearest = weights.like(where(weights.expr > 0, abs(offset + 0.25), 1e9)).min()
    # The fraction, a quarter or three, tells on which side of the target it lies.
    step = where(nearest - floor(nearest) < 0.5, floor(nearest), -floor(nearest) - 1)
    return target + where(nearest < 1e9, step, 0)
