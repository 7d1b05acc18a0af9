"""Finding indicators and the regression that they switch, from the form of the log density.

The search starts with every cell that might belong and gives back each that does not fit. What is
given back is just another unknown that the update conditions on, so the result is always valid.
"""

from dataclasses import dataclass, replace

import numpy as np

from pybugs import thresholds
from pybugs.algebra.compound import pick
from pybugs.algebra.expr import Expr, add, const
from pybugs.algebra.logic import equal, where
from pybugs.algebra.ragged import join
from pybugs.algebra.reductions import SUM
from pybugs.algebra.steps import Call, Definition, Plate, Term, cells_read, cells_written, rows_of
from pybugs.algebra.traverse import containing, rewrite, walk
from pybugs.posterior.collapse import picked_cells
from pybugs.posterior.density import Density
from pybugs.rules.selection.predictors import Regression, design_of, regression_of
from pybugs.rules.selection.priors import IndicatorPrior, Monomial, normal_prior
from pybugs.rules.selection.roles import Misfit, Role
from pybugs.rules.selection.variants import Variants


@dataclass(frozen=True)
class Structure:
    density: Density
    indicators: Role
    coefficients: Role
    regressions: list[Regression]
    design: np.ndarray  # coefficient × row
    monomials: list[Monomial]
    variants: Variants
    prior: IndicatorPrior
    stored: list[Definition]  # the steps that lie between indicators and their joint prior

    @property
    def cells(self) -> np.ndarray:
        return join([self.indicators.cells, self.coefficients.cells, self.prior.shares.cells])


def find_structures(density: Density) -> list[Structure]:
    """One for each predictor with indicators of its own, as in a multinomial regression."""
    found: list[Structure] = []
    while len(found) < thresholds.MOST_PREDICTORS and (structure := find_structure(density)):
        found.append(structure)
        density = density.without(structure.cells)
    return found


def find_structure(density: Density) -> Structure | None:
    memory, cells, binary = density.space.memory, density.cells, density.two_valued()
    free = ~memory.integer[cells] & np.isinf(memory.low[cells]) & np.isinf(memory.high[cells])
    arrays = [family for family in density.families if family.distribution.geometry != "free"]
    reals = np.setdiff1d(cells[free], cells_written(arrays))
    if not len(binary) or not len(reals):
        return None
    density = _opened(density, Role(memory, binary), reals)
    reals = np.setdiff1d(reals, join([cells_read(density.stored()), picked_cells(density.terms)]))
    binary = np.setdiff1d(binary, picked_cells(density.terms))
    switched = _switched(density.terms, Role(memory, binary), Role(memory, reals))
    plain = beside = _beside(density.terms, Role(memory, switched), Role(memory, reals))
    while 0 < len(switched) <= thresholds.MOST_SWITCHED and len(binary):
        try:
            found = _analysed(density, binary, np.union1d(switched, plain))
        except Misfit as misfit:
            # A plain coefficient is the smaller loss, and may be all that is in the way.
            suspects = (np.intersect1d(plain, misfit.cells), np.intersect1d(plain, misfit.near))
            if len(lost := suspects[0] if len(suspects[0]) else suspects[1]):
                plain = np.setdiff1d(plain, lost)
            else:
                binary, switched = (np.setdiff1d(x, misfit.cells) for x in (binary, switched))
                plain = beside
        else:
            return found if _pays(found) else None
    return None


def _opened(density: Density, binary: Role, reals: np.ndarray) -> Density:
    """With long sums of coefficients written out, and two-way picks turned into choices."""

    def as_choice(part: Expr, args: tuple[Expr, ...]) -> Expr | None:
        if part.op != "pick" or len(args) > 2 or not binary.leaves(args[0]):
            return None
        low, high, integer = args[0].range[:3]
        if not integer or high != low + 1:
            return None
        base, strides = part.data
        ends = (pick(base, strides, (const(end), args[1]), part.range) for end in (high, low))
        return where(equal(args[0], high), *ends)

    space, steps = density.space, []
    for step in space.steps:
        if isinstance(step, Call) and _sums_effects(density, step, reals):
            first, size, target, _ = step.table.T
            step = Plate(target, add(*(space.memory.read(first + k) for k in range(size[0]))))
        steps.append(step)
    terms = [replace(term, expr=rewrite(term.expr, as_choice)) for term in density.terms]
    same = steps == space.steps and all(a.expr is b.expr for a, b in zip(terms, density.terms))
    opened = replace(density, space=replace(space, steps=steps), terms=terms)
    return density if same else opened.inlined(8 * thresholds.MOST_SWITCHED)


def _sums_effects(density: Density, call: Call, reals: np.ndarray) -> bool:
    sizes = call.table[:, 1]
    if call.function.forward is not SUM.forward or np.ptp(sizes):
        return False
    if sizes[0] > thresholds.MOST_SWITCHED:
        return False
    return bool(np.isin(reals, cells_read([call, *density.space.needed_by([call])])).any())


def _switched(terms: list[Term], binary: Role, reals: Role) -> np.ndarray:
    """The reals that an indicator multiplies, or whose prior reads one."""
    found = []
    for term in terms:
        with_binary = containing(term.expr, binary.is_leaf)
        if not with_binary:
            continue
        found.append(term.owner)
        with_real = containing(term.expr, reals.is_leaf)
        for part in with_binary:
            is_gate = (arg in with_binary and arg not in with_real for arg in part.args)
            if part.op in ("mul", "times", "where") and any(is_gate):
                found.append(_linear_cells(*part.args))
    return np.intersect1d(join(found), reals.cells)


def _linear_cells(*roots: Expr) -> np.ndarray:
    parts = walk(*roots, enter=lambda part: part.op in ("add", "mul", "times", "where", "load"))
    return join([np.ravel(part.data) for part in parts if part.op == "load"])


def _beside(terms: list[Term], switched: Role, reals: Role) -> np.ndarray:
    """The other reals in those terms, such as an intercept, or a few dozen random effects."""
    leaves = (x for term in terms if switched.leaves(term.expr) for x in reals.leaves(term.expr))
    found = switched.cells
    for cells in sorted((np.intersect1d(leaf.data, reals.cells) for leaf in leaves), key=len):
        if len(more := np.union1d(found, cells)) <= len(switched) + thresholds.MOST_UNSWITCHED:
            found = more
    return np.setdiff1d(found, switched.cells)


def _analysed(density: Density, binary: np.ndarray, reals: np.ndarray) -> Structure:
    memory = density.space.memory
    indicators, coefficients = Role(memory, binary), Role(memory, reals)
    regressions, monomials, rest = [], [], []
    for whole in density.terms:
        marked = np.zeros(whole.count, bool)
        for leaf in coefficients.leaves(whole.expr):
            marked |= coefficients.by_row(leaf, whole.count) >= 0
        rest += rows_of([whole], [~marked])
        for term in rows_of([whole], [marked]):
            if prior := normal_prior(term, coefficients):
                monomials += prior[0]
                rest.append(prior[1])
            else:
                regressions.append(regression_of(term, coefficients, indicators))
    if not 0 < sum(one.count for one in regressions) * len(reals) <= thresholds.LARGEST_DESIGN:
        raise Misfit(reals)
    design, gates = design_of(regressions, coefficients)
    variants = Variants(indicators, coefficients, gates, monomials)
    _check_columns(design, regressions, variants)
    # The update reads these once in a sweep, so no indicator may reach them by a stored step.
    seen = [(one.count, one.log_density) for one in regressions] + [(1, gate) for gate in gates]
    seen += [(monomial.count, monomial.factor) for monomial in monomials]
    taken = cells_read([Term(np.zeros(count, np.int64), expr) for count, expr in seen])
    behind = cells_read(density.space.needed_for(taken, density.stored()))
    if len(hidden := np.intersect1d(behind, binary)):
        raise Misfit(hidden)
    steps = density.touching(binary)[0]
    stored = Role(memory, np.unique(cells_written(steps)))
    own = IndicatorPrior(density, indicators, rest, stored, taken)
    return Structure(
        density, indicators, coefficients, regressions, design, monomials, variants, own, steps
    )


def _check_columns(design: np.ndarray, regressions: list[Regression], variants: Variants) -> None:
    cells, plain = variants.coefficients.cells, variants.parents[:, 0] < 0
    counts = [one.count for one in regressions]
    curved = np.repeat([one.quadratic is None for one in regressions], counts)
    rows = np.count_nonzero(design[:, curved], axis=1)
    fewest = min(thresholds.FEWEST_ROWS_OF_AN_EFFECT, curved.sum())
    if (thin := plain & (rows > 0) & (rows < fewest)).any():
        raise Misfit(cells[thin])
    # Without a proper prior, only the data can keep the precision matrix positive definite.
    flat = ~variants.has_prior
    if (flat & ~plain).any():
        raise Misfit(cells[flat & ~plain])
    if flat.any() and np.linalg.matrix_rank(design[flat]) < flat.sum():
        raise Misfit(cells[flat])


def _pays(structure: Structure) -> bool:
    """Not if the indicators label single observations, or if dense algebra would be a waste."""
    filled, switched = structure.design != 0, structure.variants.parents[:, 0] >= 0
    size, one_at_a_time = len(filled), (filled.sum(axis=0) ** 2).sum()
    shared = (filled[switched].sum(axis=1) > 1).any()
    is_affordable = size**3 <= thresholds.JOINT_DRAW_PREMIUM * one_at_a_time
    return bool(shared and (size <= thresholds.FEW_COEFFICIENTS or is_affordable))
