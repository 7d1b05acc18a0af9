"""What a rule that integrates nodes out returns, and what such rules share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pybugs.algebra.compound import any_candidate, may_read
from pybugs.algebra.expr import Expr, const
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Cut, Definition, Share, Term, cells_read
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import reads, take
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.program import Invocation, Item
from pybugs.posterior.density import Density


@dataclass(frozen=True)
class Collapse:
    """Some nodes, integrated out.

    Where the integral has no formula, the density gains `Share` terms that add to a table. `clear`
    resets the table, `value` returns the log of the integral, and `slopes` then writes its
    derivatives to the table's mirror. `redraw` needs `value` to have run.
    """

    method: str
    why: str
    cells: np.ndarray
    density: Density  # without those cells
    redraw: list[Item]
    enter: list[Item] = field(default_factory=list)  # puts the unknowns in the form that it needs
    clear: list[Item] = field(default_factory=list)
    value: list[Item] = field(default_factory=list)
    slopes: list[Item] = field(default_factory=list)
    checks: np.ndarray = field(default_factory=lambda: join([]))  # above 1 if digits were lost
    log_constant: float = 0.0  # of the integral, which `density` and `value` leave out

    @property
    def cost(self) -> float:
        """The counted work that `value` adds to an evaluation of the density."""
        return sum(item.cost for item in self.value if isinstance(item, Invocation))


def leaves_among(term: Term, marked: np.ndarray) -> list[Expr]:
    """The loads and picks that may read a marked cell."""
    return [leaf for leaf in reads(term.expr) if may_read(leaf, term.count, marked)]


def picked_cells(terms: Sequence[Term]) -> np.ndarray:
    """Those that an unknown index may select."""
    picks = ((leaf, term.count) for term in terms for leaf in reads(term.expr) if leaf.op == "pick")
    return join([any_candidate(leaf, count) for leaf, count in picks])


def read_indirectly(density: Density) -> np.ndarray:
    """Marks the cells that a stored step, a pick or a table reads; no rule can follow them."""
    picked = picked_cells(density.terms)
    shares = [term for term in density.terms if isinstance(term, Share)]
    return density.space.memory.mask(join([cells_read([*density.stored(), *shares]), picked]))


def summed_by(space: Workspace, groups: np.ndarray, count: int, expr: Expr) -> Expr:
    """For each of `count` groups, the sum of the rows that belong to it."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups, minlength=count)
    return Tensor(space, take(expr, order), count, (sizes,)).sum() if len(groups) else const(0.0)


def with_inputs(space: Workspace, steps: Sequence[Definition]) -> list[Item]:
    """Items that compute all that the steps read, and then run them."""
    plain = [step for step in space.steps if not isinstance(step, Cut)]
    return [*space.schedule(space.needed_by(steps, plain)), *steps]


def rewritten(density: Density, space: Workspace, cells: np.ndarray, terms: list[Term]) -> Density:
    return replace(density.without(cells), space=space, terms=terms).inlined()
