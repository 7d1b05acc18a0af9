"""The variants of each coefficient: one for each setting of the indicators that it depends on."""

import numpy as np

from pybugs import thresholds
from pybugs.algebra.expr import Expr
from pybugs.algebra.ragged import expand_rows, join, starts_of
from pybugs.algebra.traverse import substitute, take
from pybugs.rules.selection.priors import Monomial
from pybugs.rules.selection.roles import Misfit, Role, at_plain_values


class Variants:
    """A *slot* is a coefficient with a setting, whose bits are those of its parents in order."""

    def __init__(
        self, indicators: Role, coefficients: Role, gates: list[Expr], monomials: list[Monomial]
    ) -> None:
        self.indicators, self.coefficients, self.monomials = indicators, coefficients, monomials
        self.has_prior, self.coupled = np.zeros((2, len(coefficients)), bool)
        self.parents = self._parents(gates)
        self.sizes = 2 ** (self.parents >= 0).sum(axis=1)
        self.first = starts_of(self.sizes)[:-1]
        self.column, self.setting = expand_rows(self.sizes)
        self.gates = [self._at(gates[k], np.array([s])) for s, k in enumerate(self.column)]
        self.inert = np.array([gate.equals(0) for gate in self.gates]) & ~self.coupled[self.column]
        self.live = int((~self.inert).sum())
        self.slot_of = np.argsort(self.inert, kind="stable")
        self.variant_of = np.argsort(self.slot_of)

    def _parents(self, gates: list[Expr]) -> np.ndarray:
        """For each coefficient, the indicators in its gate and its prior; then -1."""
        indicators, cells, count = self.indicators, self.coefficients.cells, len(self.indicators)
        pairs = [
            k * count + indicators.number(indicators.read_by(1, x)) for k, x in enumerate(gates)
        ]
        crossed = []
        for monomial in self.monomials:
            a, b = monomial.coefficients[0], monomial.coefficients[-1]
            self.coupled[join([a[a != b], b[a != b]])] = True
            self.has_prior[a[a == b]] |= len(monomial.coefficients) == 2
            for leaf in indicators.leaves(monomial.factor):
                j = indicators.by_row(leaf, monomial.count)
                pairs.append((a * count + j)[(j >= 0) & (a == b)])
                crossed.append(np.stack([a * count + j, b * count + j])[:, j >= 0])
        keys = np.unique(join(pairs))
        for either in crossed:
            if (foreign := ~np.isin(either, keys).any(axis=0)).any():
                raise Misfit(indicators.cells[either[0, foreign] % count])
        children, parents = np.divmod(keys, count)
        sizes = np.bincount(children, minlength=len(cells))
        if sizes.max() > thresholds.MOST_SWITCHES:
            raise Misfit(cells[sizes > thresholds.MOST_SWITCHES])
        if len(idle := np.setdiff1d(np.arange(count), parents)):
            raise Misfit(indicators.cells[idle])
        table = np.full((len(cells), thresholds.MOST_SWITCHES), -1)
        table[children, expand_rows(sizes)[1]] = parents
        return table

    def _at(self, expr: Expr, *slots: np.ndarray) -> Expr:
        """The expression with the indicators of each row set as its slots say."""
        memory, count, values = self.indicators.memory, len(slots[0]), {}
        for leaf in self.indicators.leaves(expr):
            j, bits = self.indicators.by_row(leaf, count), np.zeros(count, np.int64)
            for own in slots:
                rows, place = np.nonzero(self.parents[self.column[own]] == j[:, None])
                bits[rows] = self.setting[own[rows]] >> place & 1
            values[leaf] = self.indicators.set_to(leaf, memory.low[self.indicators.cells[j]] + bits)
        return memory.refresh(substitute(expr, values), count)

    def spread(self, monomial: Monomial) -> tuple[list[np.ndarray], Expr]:
        """A row for every combination of the coefficients' slots, and the factor there."""
        rows, slots = np.arange(monomial.count), list[np.ndarray]()
        for numbers in monomial.coefficients:
            parent, setting = expand_rows(self.sizes[numbers[rows]])
            rows = rows[parent]
            slots = [*(own[parent] for own in slots), self.first[numbers[rows]] + setting]
        kept = (slots[0] == slots[-1]) | (self.column[slots[0]] != self.column[slots[-1]])
        slots = [own[kept] for own in slots]
        return slots, self._at(take(monomial.factor, rows[kept]), *slots)

    def children(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Indicators in order, each with a coefficient of its own and its step between slots."""
        child, place = np.nonzero(self.parents >= 0)
        order = np.argsort(self.parents[child, place], kind="stable")
        return self.parents[child, place][order], child[order], 1 << place[order]

    def including_values(self) -> np.ndarray:
        """The value of each indicator that lets its coefficients have more effect."""
        memory, precision = self.indicators.memory, np.zeros(len(self.column))

        def plain(expr: Expr) -> np.ndarray | float:
            value = at_plain_values(memory, expr)
            return value.data if value.op == "const" else np.nan

        for monomial in (one for one in self.monomials if len(one.coefficients) == 2):
            (a, b), factor = self.spread(monomial)
            np.add.at(precision, a, -plain(factor) * (a == b))
        with np.errstate(all="ignore"):
            room = np.array([plain(gate) for gate in self.gates]) ** 2 / precision
        slot, place = np.nonzero(self.parents[self.column] >= 0)
        signed = room[slot] * (2 * (self.setting[slot] >> place & 1) - 1)
        gained = np.bincount(self.parents[self.column[slot], place], signed)
        return memory.low[self.indicators.cells] + ~(gained < 0)
