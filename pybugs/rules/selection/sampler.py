"""The cells, kernels and routine calls that sample a selection structure."""

import numpy as np

from pybugs.algebra.expr import Expr, Range, const, load
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.algebra.merge import merged
from pybugs.algebra.ragged import join, starts_of
from pybugs.algebra.steps import Plate, Term
from pybugs.algebra.traverse import take
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Item, Linker, Loop, bind
from pybugs.rules.selection.priors import both_ways
from pybugs.rules.selection.routines import layout
from pybugs.rules.selection.routines.blocks import blocks
from pybugs.rules.selection.routines.jumps import jumps
from pybugs.rules.selection.structure import Structure


class _Sums:
    """Cells that hold sums of expressions. What is constant is added up once, now."""

    def __init__(self, memory: Memory) -> None:
        self.memory, self.parts = memory, list[Term]()

    def add(self, cells: np.ndarray, expr: Expr) -> None:
        if expr.op == "const":
            np.add.at(self.memory.value, cells, expr.data)
        elif len(cells):
            self.parts.append(Term(cells, expr))

    def items(self) -> list[Item]:
        cells = np.unique(join([part.owner for part in self.parts]))
        loops = (
            Loop([Output(part.expr, load(part.owner), adds=True)], part.count)
            for part in merged(self.parts)
        )
        return [Plate(cells, const(self.memory.value[cells])), *loops] if len(cells) else []


class SelectionSampler:
    """`places` has the cells of each entry of the layout."""

    def __init__(self, structure: Structure, linker: Linker, climbs: bool) -> None:
        """`climbs` asks for the derivatives of the likelihood even if it is quadratic."""
        self.structure, self.memory = structure, structure.density.space.memory
        prior, space, design = structure.prior, structure.density.space, structure.design
        self.exact = all(one.quadratic for one in structure.regressions)
        self._allocate()
        # The surrogate's pulls for an offset of 0, and a window's sums of those and the weights.
        self.targets, self.target_sums, self.weight_sums = (
            self.memory.allocate(design.shape[1], KNOWN, 0.0) for _ in range(3)
        )
        prepare, likelihood, derivatives, learn = self._likelihood()
        prepare += self._priors()
        tally = self.places[layout.TALLY][[layout.SWEEPS]]
        learn.append(Plate(tally, load(tally, Range()) + 1))
        self.prepare, self.learn = linker.program(prepare), linker.program(learn)
        self.derivatives = linker.program(derivatives if climbs or not self.exact else [])
        self.table = self._table()
        steps = space.schedule(space.needed_by(prior.joint, structure.stored))
        shared = {
            "at": self.table,
            "design": design,
            "likelihood": linker.program([] if self.exact else likelihood),
            "joint_prior": linker.program([*steps, *prior.joint]),
        }
        self.items = prepare
        if not self.exact:
            self.items.append(bind(jumps, derivatives=self.derivatives, **shared))
        self.items.append(bind(blocks, learn=self.learn, **shared))

    def _allocate(self) -> None:
        structure, variants = self.structure, self.structure.variants
        (size, rows) = structure.design.shape
        count = len(structure.indicators)
        slots = len(variants.column)
        sizes = layout.own_cells(rows, size, count, variants.live, slots)
        sizes |= dict.fromkeys((layout.GATES, layout.PRECISIONS, layout.LINEARS), slots)
        sizes[layout.COUPLINGS] = variants.live**2 if variants.coupled.any() else 1
        sizes[layout.LOG_PRIORS] = 2 * count
        sizes[layout.SHAPES] = 2 * len(structure.prior.shares) or 1
        first = dict.fromkeys((layout.SHAPES, layout.WEIGHTS, layout.BLOCKS, layout.JUMPS), 1.0)
        first |= {layout.MOVES: count, layout.TIGHTNESS: 1.0}
        self.places = {
            entry: self.memory.allocate(length, KNOWN, first.get(entry, 0.0))
            for entry, length in sizes.items()
        }

    def _likelihood(self) -> tuple[list[Item], list[Term], list[Loop], list[Item]]:
        """Items that set the surrogate, give the log likelihood and its derivatives, and learn."""
        prepare, terms, derivatives, learn = list[Item](), [], [], list[Item]()
        starts = starts_of(np.array([one.count for one in self.structure.regressions]))
        for one, start in zip(self.structure.regressions, starts):
            rows = start + np.arange(one.count)
            u = self.places[layout.PREDICTOR][rows]
            weights, pulls, slopes, curvatures = (
                load(self.places[entry][rows], Range())
                for entry in (layout.WEIGHTS, layout.PULLS, layout.SLOPES, layout.CURVATURES)
            )
            slope, curvature = one.derivatives(u)
            if one.quadratic:
                surrogate = [Output(one.quadratic[0], pulls), Output(one.quadratic[1], weights)]
                target, weight = pulls, weights
            else:
                pull = load(self.targets[rows], Range()) - weights * one.offset
                surrogate = [Output(pull, pulls)]
                target, weight = slope + curvature * (load(u, Range()) + one.offset), curvature
            sums = zip((target, weight), (self.target_sums, self.weight_sums))
            both = [Output(slope, slopes), Output(curvature, curvatures)]
            prepare.append(Loop(surrogate, one.count))
            terms.append(Term(u, one.at(u)))
            derivatives.append(Loop([Output(one.at(u)), *both], one.count))
            learn.append(Loop([Output(x, load(to[rows]), adds=True) for x, to in sums], one.count))
        return prepare, terms, derivatives, learn

    def _priors(self) -> list[Item]:
        """Items that fill in the gates and all priors, given the other unknowns."""
        structure, places, sums = self.structure, self.places, _Sums(self.memory)
        variants, prior = structure.variants, structure.prior
        for v, gate in zip(variants.variant_of, variants.gates):
            sums.add(places[layout.GATES][[v]], gate)
        for monomial in structure.monomials:
            slots, factor = variants.spread(monomial)
            v, w = variants.variant_of[slots[0]], variants.variant_of[slots[-1]]
            if len(slots) == 1:
                sums.add(places[layout.LINEARS][v], factor)
                continue
            same, apart = np.flatnonzero(v == w), np.flatnonzero(v != w)
            sums.add(places[layout.PRECISIONS][v[same]], -2 * take(factor, same))
            for place in (v * variants.live + w, w * variants.live + v):
                sums.add(places[layout.COUPLINGS][place[apart]], -take(factor, apart))
        for term in prior.separate:
            which, exprs = both_ways(term, structure.indicators, term.expr)
            for bit, expr in enumerate(exprs):
                sums.add(places[layout.LOG_PRIORS][2 * which + bit], expr)
        for shapes, expr in prior.shape_parts:
            sums.add(places[layout.SHAPES][shapes], expr)
        return sums.items()

    def _table(self) -> np.ndarray:
        structure, variants = self.structure, self.structure.variants
        indicators, (parents, children, steps) = structure.indicators, variants.children()
        numbers = {
            layout.ROWS: structure.design.shape[1],
            layout.COEFFICIENTS: len(structure.coefficients),
            layout.INDICATORS: len(indicators),
            layout.LIVE: variants.live,
            layout.VARIANTS: len(variants.column),
            layout.SHARES: len(structure.prior.shares),
            layout.EXACT: self.exact,
            layout.COUPLED: variants.coupled.any(),
        }
        starts = starts_of(np.bincount(parents))
        lists = {
            layout.INDICATOR_CELLS: indicators.cells,
            layout.LOWS: self.memory.low[indicators.cells],
            layout.COEFFICIENT_CELLS: structure.coefficients.cells,
            layout.SHARE_CELLS: structure.prior.shares.cells,
            layout.FIRST_SLOTS: variants.first,
            layout.VARIANT_OF: variants.variant_of,
            layout.COLUMN_OF: variants.column[variants.slot_of],
            layout.CHILD_STARTS: starts,
            layout.CHILDREN: children,
            layout.CHILD_STEPS: steps,
            layout.SIDES: structure.prior.sides,
            layout.PARTNERS: _partners(structure, children[starts[:-1]]),
        }
        return layout.table_of(numbers | {e: own[0] for e, own in self.places.items()}, lists)


def _partners(structure: Structure, columns: np.ndarray) -> np.ndarray:
    """For each indicator, those whose columns are most like its own, the intercept aside."""
    own = structure.design[columns].T
    plain = structure.design[structure.variants.parents[:, 0] < 0].T
    own = own - plain @ np.linalg.lstsq(plain, own)[0]
    own /= np.linalg.norm(own, axis=0) + 1e-300
    likeness = np.abs(own.T @ own).round(9) - 2 * np.eye(len(columns))
    ranked = np.argsort(-likeness, axis=1, kind="stable")
    return ranked[:, np.arange(layout.PARTNER_COUNT) % max(len(columns) - 1, 1)]
