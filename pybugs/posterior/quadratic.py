"""Finding the cells in which a log density is jointly quadratic, or nearly so."""

from dataclasses import dataclass, field, replace

import numpy as np

from pybugs.algebra.expr import Expr, add, const, mul, split_constant
from pybugs.algebra.linear import Affine, Expansions, signed_addends
from pybugs.algebra.steps import Term
from pybugs.algebra.traverse import addends, reads, walk
from pybugs.posterior.collapse import leaves_among, read_indirectly
from pybugs.posterior.density import Density


class _NotQuadratic(Exception):
    def __init__(self, culprits: list[Expr]) -> None:
        self.culprits = culprits


@dataclass(frozen=True)
class Product:
    """An addend of a term: scale × left × right."""

    count: int
    scale: Expr
    left: Affine
    right: Affine


@dataclass(frozen=True)
class Curve:
    """An addend of a likelihood that is some other function of one linear predictor."""

    count: int
    value: Expr
    predictor: Expr
    form: Affine


@dataclass
class QuadraticPart:
    cells: np.ndarray
    others: list[Term]  # what does not involve them
    products: list[Product] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)


def quadratic_part(density: Density, curves: bool = False) -> QuadraticPart:
    """Drop cells until the addends of the rest are all products, or `curves` if those may be."""
    memory, cells = density.space.memory, density.cells
    real = cells[~memory.integer[cells]]
    ours = memory.mask(real[(memory.low[real] == -np.inf) & (memory.high[real] == np.inf)])
    ours &= ~read_indirectly(density) if ours.any() else ours
    while ours.any():
        found, rivals = QuadraticPart(np.flatnonzero(ours), []), memory.mask(real) & ~ours
        for term in density.terms:
            forms = Expansions(term.expr, leaves_among(term, ours), affine=True)
            parts, involved = addends(term.expr), forms.involved
            found.others.append(
                replace(term, expr=add(*(part for part in parts if part not in involved)))
            )
            for part in (part for part in parts if part in involved):
                try:
                    found.products.append(_product(part, term.count, forms))
                    _leave_random_effects(found.products[-1], ours, rivals)
                except _NotQuadratic as error:
                    is_likelihood = curves and not ours[term.owner].any()
                    if is_likelihood and (curve := _curve(part, term.count, forms)):
                        found.curves.append(curve)
                        continue
                    for leaf in error.culprits:
                        ours[leaf.data] = False
                    break
        if ours.sum() == len(found.cells):
            return found
    return QuadraticPart(cells[:0], density.terms)


def _curve(part: Expr, count: int, forms: Expansions) -> Curve | None:
    predictors: dict[Expr, Affine] = {}

    def is_curved(inner: Expr) -> bool:
        if inner in forms.involved and (form := forms.affine_form(inner)):
            predictors[inner] = form
        return inner in forms.involved and inner not in predictors

    curved = walk(part, enter=is_curved)
    if len(predictors) != 1 or any(inner.op in ("require", "fold") for inner in curved):
        return None
    return Curve(count, part, *predictors.popitem())


def _product(part: Expr, count: int, forms: Expansions) -> Product:
    scale, sides, involved = list[Expr](), list[Expr](), forms.involved
    for factor in part.args if part.op == "mul" else (part,):
        if factor not in involved:
            scale.append(factor)
        else:
            sides += factor.args * 2 if factor.op == "power" and factor.data == 2 else [factor]
    if len(sides) > 2:  # the scale depends on some: keep the side with the most cells
        best = max(sides, key=lambda side: (sides.count(side), _breadth(side, involved)))
        raise _NotQuadratic(
            [x for s in sides if s is not best for x in _loads(s, involved)]
            or _loads(best, involved)
        )
    own = {side: _affine(side, forms) for side in sides}
    right: Affine = own[sides[1]] if sides[1:] else [(None, const(1.0))]
    return Product(count, mul(*scale), own[sides[0]], right)


def _loads(expr: Expr, involved: set[Expr]) -> list[Expr]:
    return [leaf for leaf in reads(expr) if leaf in involved and leaf.op == "load"]


def _breadth(expr: Expr, involved: set[Expr]) -> int:
    return sum(len(np.unique(leaf.data)) for leaf in _loads(expr, involved))


def _affine(expr: Expr, forms: Expansions) -> Affine:
    """Failing that, blame the loads of the first obstacle; in a product, spare the best factor."""
    if form := forms.affine_form(expr):
        return form
    involved = forms.involved
    inner = [arg for arg in expr.args if arg in involved]
    if expr.op == "mul" and len(inner) > 1:
        best = max(inner, key=lambda x: (x.op in ("load", "add"), _breadth(x, involved)))
        raise _NotQuadratic([x for one in inner if one is not best for x in _loads(one, involved)])
    if expr.op in ("add", "mul") or (expr.op == "where" and expr.args[0] not in involved):
        for arg in inner:
            _affine(arg, forms)
    raise _NotQuadratic(_loads(expr, involved))


def _leave_random_effects(product: Product, ours: np.ndarray, rivals: np.ndarray) -> None:
    """The mean of effects that stay in the block stays too, or they could not be centred."""
    for form in (product.left, product.right):
        offsets: list[Expr] = []
        for leaf, coefficient in form:
            bare = coefficient if leaf is None else leaf
            factors = (x for part in signed_addends(bare) for x in split_constant(part)[0])
            offsets += [x for x in factors if x.op == "load" and x.varies]
        rows = np.zeros(product.count, bool)
        for offset in offsets:
            rows |= rivals[offset.data]
        for leaf, _ in form if rows.any() else ():
            if leaf is not None:
                ours[np.broadcast_to(leaf.data, product.count)[rows]] = False
