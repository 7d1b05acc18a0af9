"""A family: the nodes that one `~` statement makes, or those of them that are alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pybugs.algebra.expr import Expr, add, wrap
from pybugs.algebra.logic import maximum, minimum, require, valid
from pybugs.algebra.memory import KNOWN, UNKNOWN
from pybugs.algebra.ragged import join, spans
from pybugs.algebra.steps import Pairs, Plate, Term, reads_by_row
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import take
from pybugs.algebra.workspace import Workspace
from pybugs.errors import BugsError
from pybugs.graph.variables import Frame
from pybugs.library import Distribution
from pybugs.library.distribution import UNBOUNDED, Bounds
from pybugs.syntax import Statement

_LEAST_LOG_MASS = -1e12  # of a truncation; the log density then keeps four decimals


class Edge(Term):
    """The mass beyond the smallest or largest number that a cell may hold."""


@dataclass(frozen=True)
class Condition:
    """Something that must hold, and what it is about: the value, a parameter or a rule."""

    holds: Tensor
    kind: str  # "low", "high", "parameter", "requirement" or "bound"
    detail: Any = None


@dataclass(frozen=True, eq=False)
class Family:
    distribution: Distribution
    statement: Statement
    frame: Frame
    layout: Tensor  # has the nodes' shape
    cells: np.ndarray
    parameters: tuple[Tensor, ...]
    truncation: Bounds = UNBOUNDED  # the density is renormalised to these
    limits: Bounds = UNBOUNDED  # and multiplied by an indicator of these
    lenient: bool = False  # the ones and zeros tricks: the parameter may leave its domain
    mutual: bool = False  # the bounds are part of a cycle, and so no parents

    @property
    def count(self) -> int:
        return self.layout.rows

    @property
    def space(self) -> Workspace:
        return self.layout.space

    @property
    def owner(self) -> np.ndarray:
        """The first cell of each node, which identifies it."""
        return self.cells[self.layout.starts[:-1]]

    @property
    def value(self) -> Tensor:
        return self.layout.like(self.space.memory.read(self.cells))

    @property
    def observed(self) -> np.ndarray:
        """For each node, whether any of its cells is known."""
        known = self.space.memory.kind[self.cells] == KNOWN
        return np.bincount(self.layout.row, known, self.count) > 0

    @property
    def bounds(self) -> Bounds:
        """Truncation and limits together."""
        (low, high), (other_low, other_high) = self.truncation, self.limits
        return maximum(low, other_low), minimum(high, other_high)

    @property
    def arguments(self) -> list[Any]:
        """The parameters as formulas take them."""
        return [parameter.operand for parameter in self.parameters]

    def trait(self, formula: Callable[..., Any] | None) -> list[Expr]:
        """What a trait of the distribution makes of the parameters; nothing if it lacks that."""
        return [wrap(part) for part in formula(*self.arguments)] if formula else []

    def on(self, space: Workspace) -> Self:
        """The same nodes, with formulas allocating in another workspace."""
        parameters = tuple(replace(parameter, space=space) for parameter in self.parameters)
        return replace(self, layout=replace(self.layout, space=space), parameters=parameters)

    def take(self, rows: np.ndarray) -> Self:
        truncation, limits = (
            (take(low, rows), take(high, rows)) for low, high in (self.truncation, self.limits)
        )
        return replace(
            self,
            frame=self.frame.take(rows),
            layout=self.layout.take(rows),
            cells=self.cells[spans(self.layout.starts[rows], self.layout.sizes[rows])],
            parameters=tuple(parameter.take(rows) for parameter in self.parameters),
            truncation=truncation,
            limits=limits,
        )

    def where(self, chosen: np.ndarray) -> list[Self]:
        """The chosen nodes as one family, or none."""
        return (
            [self] if chosen.all() else [self.take(np.flatnonzero(chosen))] if chosen.any() else []
        )

    def reads(self) -> Pairs:
        if self.mutual and self.distribution.bounds_only:
            return join([]), join([])
        rows, cells = reads_by_row(self.count, *(() if self.mutual else self.bounds))
        pairs = [(p.row, *reads_by_row(p.count, p.expr)) for p in self.parameters]
        return (
            join([rows, *(row[elements] for row, elements, _ in pairs)]),
            join([cells, *(read for _, _, read in pairs)]),
        )

    def writes(self) -> Pairs:
        unknown = self.space.memory.kind[self.cells] == UNKNOWN
        return self.layout.row[unknown], self.cells[unknown]

    def pieces(self, result: Any) -> list[Tensor]:
        """What a formula returned, as tensors over the nodes."""
        parts = result if isinstance(result, list) else [result]
        return [part if isinstance(part, Tensor) else self.layout.scalar(part) for part in parts]

    def conditions(self) -> Iterator[Condition]:
        entry, x, arguments = self.distribution, self.value, self.arguments
        if not self.lenient:
            for at, (domain, parameter) in enumerate(
                zip(entry.parameters.values(), self.parameters)
            ):
                # A constraint only compares its arguments, so its density would not pass NaN on.
                holds = valid if entry.function else domain.holds
                yield Condition(parameter.like(holds(parameter.expr)), "parameter", at)
        low, high = entry.ends(arguments)
        yield Condition(x.like(x.spread(low) <= x.expr), "low", low)
        yield Condition(x.like(x.expr <= x.spread(high)), "high", high)
        for requirement in entry.requirements:
            for piece in self.pieces(requirement.holds(x.operand, *arguments)):
                yield Condition(piece, "requirement", requirement)
        for first, last in (self.truncation, self.limits):
            inside = (x.spread(first) <= x.expr) & (x.expr <= x.spread(last))
            yield Condition(x.like(inside & x.spread(valid(first) & valid(last))), "bound")

    def densities(self) -> list[Tensor]:
        """The log density inside the support, in pieces."""
        if self.mutual and self.distribution.bounds_only:
            return []
        return self.pieces(self.distribution.log_density(self.value.operand, *self.arguments))

    def normaliser(self) -> Expr:
        if self.truncation == UNBOUNDED:
            return wrap(0)
        return self.distribution.log_probability(self.truncation, self.arguments)

    def as_terms(self, pieces: list[Tensor], kind: type[Term] = Term) -> list[Term]:
        kept = (piece for piece in pieces if piece.count and not piece.expr.equals(0))
        return [kind(self.owner[piece.row], piece.expr) for piece in kept]

    def guards(self, *kinds: str) -> list[Tensor]:
        chosen = (c.holds for c in self.conditions() if not kinds or c.kind in kinds)
        return [holds.like(require(holds.expr)) for holds in chosen]

    def terms(self) -> list[Term]:
        """The whole log density, guards included."""
        mass = self.normaliser()
        # Further out, the density and its normaliser cancel to rounding errors: false modes.
        reach = (
            require(mass > _LEAST_LOG_MASS) if self.distribution.location and not mass.pure else 0
        )
        pieces = [*self.densities(), self.layout.scalar(reach - mass)]
        guards = self.guards()
        if pieces[0].shape or len(pieces) > 2:  # let pieces that share no reads stay apart
            return self.as_terms([*pieces, *_summed(guards)])
        return self.as_terms(_summed([*pieces, *guards]))

    def edges(self) -> list[Term]:
        formula = self.distribution.edge_mass
        if formula is None or self.observed.all():
            return []
        return self.as_terms(self.pieces(formula(self.value.operand, *self.arguments)), Edge)

    def draw(self) -> Plate:
        drawn = self.distribution.sample(self.arguments, self.bounds)
        return Plate(self.cells, drawn.expr if isinstance(drawn, Tensor) else wrap(drawn))

    @property
    def can_draw(self) -> bool:
        entry = self.distribution
        return entry.can_draw and (self.bounds == UNBOUNDED or entry.log_tails is not None)

    def refuse(self, reason: str, row: int) -> BugsError:
        return BugsError(reason, self.statement.target.place, self.frame.note(row))


def _summed(pieces: list[Tensor]) -> list[Tensor]:
    """Add up the pieces that have one element for each node."""
    scalars = [piece for piece in pieces if not piece.shape]
    total = [scalars[0].like(add(*(piece.expr for piece in scalars)))] if scalars else []
    return [*total, *(piece for piece in pieces if piece.shape)]
