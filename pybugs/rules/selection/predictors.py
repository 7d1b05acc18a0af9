"""Terms that see the coefficients only through one linear predictor in each row."""

from dataclasses import dataclass

import numpy as np

from pybugs.algebra.compound import variable
from pybugs.algebra.derivative import gradient
from pybugs.algebra.expr import Expr, Range, add, const, load, mul, split_constant
from pybugs.algebra.linear import ONE, SQUARE, Expansions, X, expansion
from pybugs.algebra.logic import maximum
from pybugs.algebra.steps import Term
from pybugs.algebra.traverse import (
    containing,
    distinct_rows,
    rebuild,
    row_keys,
    substitute,
    take,
    walk,
)
from pybugs.rules.selection.roles import Misfit, Role, at_plain_values

Multipliers = dict[Expr, Expr]  # what multiplies each load of coefficients
Columns = dict[tuple[Expr, frozenset[Expr]], np.ndarray]  # by load and the factors of its gate
_FAR = 20.0  # a predictor this large in size would trip any guard that can be tripped
_U = variable(Range())


@dataclass(frozen=True)
class Regression:
    """A term as a function of u, the part of its predictor that the coefficients make."""

    count: int
    log_density: Expr
    offset: Expr  # the rest of the predictor
    columns: Columns
    quadratic: tuple[Expr, Expr] | None  # pull and weight, if it is pull × u - weight × u² / 2

    def at(self, u: np.ndarray) -> Expr:
        """The log density with u in these cells."""
        return substitute(self.log_density, {_U: load(u, Range())})

    def derivatives(self, u: np.ndarray) -> tuple[Expr, Expr]:
        """The slope, and the downward curvature where there is any."""
        leaf, found = load(u, Range()), [self.at(u)]
        for _ in range(2):
            found.append(gradient(found[-1], const(1.0), lambda x: x is leaf).get(leaf, const(0.0)))
        return found[1], maximum(-found[2], 0)


def regression_of(term: Term, coefficients: Role, indicators: Role) -> Regression:
    everything = coefficients.read_by(term.count, term.expr)
    forms = _forms(term.expr, coefficients)
    outline, parts = _outline(term.expr, forms, coefficients, indicators)
    tables = {name: _columns(forms[part], coefficients, term.count) for name, part in parts.items()}
    main = max(tables, key=lambda name: (len(tables[name]), np.count_nonzero(_stack(tables[name]))))
    zero = {leaf: coefficients.set_to(leaf, 0.0) for leaf in coefficients.leaves(term.expr)}
    offsets = {name: substitute(part, zero) for name, part in parts.items()}
    in_u = {}
    for name, table in tables.items():
        multiple = _multiple(table, tables[main])
        if multiple is None:
            raise Misfit(coefficients.read_by(term.count, parts[name]), everything)
        in_u[name] = offsets[name] + multiple * _U
    log_density = substitute(outline, in_u)
    indicators.forbid(term.count, log_density)
    powers, quadratic = expansion(log_density, _U), None
    if powers is not None and powers.keys() <= {ONE, X, SQUARE}:
        quadratic = powers.get(X, const(0.0)), -2 * powers.get(SQUARE, const(0.0))
    found = Regression(term.count, log_density, offsets[main], tables[main], quadratic)
    if not quadratic and not _is_rounded(found, coefficients):
        raise Misfit(everything)
    return found


def _forms(root: Expr, coefficients: Role) -> dict[Expr, Multipliers]:
    """For each part that reads coefficients, its form; an empty one if it is not affine in them."""
    found = Expansions(root, coefficients.leaves(root), affine=True)
    return {
        part: {leaf: factor for leaf, factor in found.affine_form(part) or () if leaf is not None}
        for part in walk(root, enter=found.involved.__contains__)
    }


def _outline(
    root: Expr, forms: dict[Expr, Multipliers], coefficients: Role, indicators: Role
) -> tuple[Expr, dict[Expr, Expr]]:
    """The expression with a variable for each affine part, and the part that each stands for."""
    names: dict[Expr, Expr] = {}
    outlines: dict[Expr, Expr] = {}

    def named(part: Expr) -> Expr:
        if not forms.get(part):
            return outlines.get(part, part)
        outer = [arg for arg in part.args if arg not in forms]
        # A factor such as a shape or a count belongs to the likelihood, not to the predictor.
        if part.op in ("mul", "times") and not indicators.leaves(*outer):
            return rebuild(part, tuple(map(named, part.args)))
        return names.setdefault(part, variable(Range()))

    for part in walk(root, enter=lambda part: part in forms and not forms[part]):
        affine = [arg for arg in part.args if forms.get(arg)]
        if part.op == "add" and len(affine) > 1:  # a short predictor, opened by the simplifier
            whole = add(*affine)
            forms.update(_forms(whole, coefficients))
            outlines[part] = add(named(whole), *(named(a) for a in part.args if a not in affine))
        else:
            outlines[part] = rebuild(part, tuple(map(named, part.args)))
    return named(root), {name: part for part, name in names.items()}


def _columns(form: Multipliers, coefficients: Role, count: int) -> Columns:
    split = {leaf: split_constant(multiplier) for leaf, multiplier in form.items()}
    return {
        (leaf, frozenset(factors)): weight * (coefficients.by_row(leaf, count) >= 0)
        for leaf, (factors, weight) in split.items()
    }


def _stack(columns: Columns) -> np.ndarray:
    return np.array(list(columns.values()))


def _multiple(columns: Columns, main: Columns) -> np.ndarray | None:
    """The number in each row that turns the main predictor into another, if there is one."""
    if columns.keys() != main.keys():
        return None
    own, base = np.array([columns[key] for key in main]), _stack(main)
    largest = np.abs(base).argmax(axis=0), np.arange(base.shape[1])
    multiple = own[largest] / np.where(base[largest] == 0, 1, base[largest])
    return multiple if np.allclose(own, multiple * base, rtol=1e-13, atol=0) else None


def _is_rounded(regression: Regression, coefficients: Role) -> bool:
    """Whether Newton's method can work: the term curves, and no guard bounds the predictor."""
    memory, log_density = coefficients.memory, regression.log_density
    with_u = containing(log_density, lambda part: part is _U)
    for guard in (part for part in with_u if part.op == "require"):
        ends = (substitute(guard, {_U: end - regression.offset}) for end in (-_FAR, _FAR))
        if len({at_plain_values(memory, end) for end in ends}) > 1:
            return False
    if not any(part.op in ("abs", "where", "maximum", "minimum") for part in with_u):
        return True
    slope, curvature = regression.derivatives(memory.size + np.arange(regression.count))
    return slope.equals(0) or not curvature.equals(0)


def design_of(regressions: list[Regression], coefficients: Role) -> tuple[np.ndarray, list[Expr]]:
    """A column over all the rows for each coefficient, and the one gate that multiplies it."""
    design = np.zeros((len(coefficients), sum(one.count for one in regressions)))
    gates: dict[int, frozenset[Expr]] = {}
    start, torn = 0, []
    for one in regressions:
        for (leaf, factors), weights in one.columns.items():
            rows = np.flatnonzero(weights)
            numbers = coefficients.by_row(leaf, one.count)[rows]
            design[numbers, start + rows] += weights[rows]
            first = distinct_rows(row_keys(leaf * add(*factors, 1.0), one.count)[rows])[0]
            repeated = np.bincount(numbers[first], minlength=len(coefficients)) > 1
            torn += np.flatnonzero(repeated).tolist()
            for at in first[~repeated[numbers[first]]]:
                scalars = (take(factor, rows[[at]]) for factor in factors)
                gate = frozenset(coefficients.memory.refresh(x, 1) for x in scalars)
                if gates.setdefault(int(numbers[at]), gate) != gate:
                    torn.append(numbers[at])
        start += one.count
    if torn:
        raise Misfit(coefficients.cells[torn])
    # Sets have no order, but rounding, and so a seeded run, depends on that of the factors.
    ordered = (sorted(gates.get(k, [const(0.0)]), key=repr) for k in range(len(coefficients)))
    return design, [mul(*factors) for factors in ordered]
