"""Exchangeable nodes that matter only through `sort` are sampled in order, then shuffled.

Their posterior has a copy of each mode for every permutation, between which no sampler moves well.
"""

from dataclasses import replace

import numpy as np

from pybugs.algebra import draws
from pybugs.algebra.compound import pick
from pybugs.algebra.expr import Expr, const, load
from pybugs.algebra.logic import require
from pybugs.algebra.matrices import ORDER, order
from pybugs.algebra.steps import Call, Plate, Term, cells_read, rows_of
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import rewrite
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.program import Item
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.density import Density
from pybugs.rules.rule import Integrating


def _sorted_symmetry(density: Density) -> Collapse | None:
    stored, memory = density.stored(), density.space.memory
    for call in (step for step in stored if isinstance(step, Call) and step.function is ORDER):
        cells, positions = call.reads()[1], call.writes()[1]
        if call.count > 1 or not _are_exchangeable(density, cells):
            continue
        others = rows_of(density.terms, [~np.isin(term.owner, cells) for term in density.terms])
        readers = [step for step in [*stored, *others] if step is not call]
        blind = [
            s if isinstance(s, Call) else replace(s, expr=_without_sorted(s.expr, cells, positions))
            for s in readers
        ]
        if np.isin(cells_read(blind), [cells, positions]).any():
            continue
        steps = [
            step for step in density.space.steps if not np.isin(step.writes()[1], positions).all()
        ]
        space = replace(
            density.space, steps=[*steps, Plate(positions, const(np.arange(len(cells)) + 1.0))]
        )
        ordered = Term(cells[1:], require(memory.read(cells[:-1]) < memory.read(cells[1:])))
        return Collapse(
            "ordered",
            "only its sorted values matter, so it is sampled in order and then shuffled",
            cells,
            replace(density, space=space, terms=[*density.terms, ordered]).inlined().inlined(),
            redraw=_rearranged(density, cells, draws.uniform()),
            enter=_rearranged(density, cells, load(cells)),
        )
    return None


def _are_exchangeable(density: Density, cells: np.ndarray) -> bool:
    memory = density.space.memory
    if (
        memory.integer[cells].any()
        or np.ptp(memory.low[cells].clip(-1e308))
        or np.ptp(memory.high[cells].clip(max=1e308))
    ):
        return False
    return any(
        part.count == len(cells) > 1
        and not part.distribution.rank
        and not any(x.varies for x in (*part.bounds, *(p.expr for p in part.parameters)))
        for family in density.unknown_families()
        for part in family.where(np.isin(family.owner, cells))
    )


def _without_sorted(expr: Expr, cells: np.ndarray, positions: np.ndarray) -> Expr:
    def hide(part: Expr, _: tuple[Expr, ...]) -> Expr | None:
        by_order = (
            part.op == "pick"
            and part.args[0].op == "load"
            and np.isin(part.args[0].data, positions).all()
        )
        return draws.uniform() if by_order and np.all(part.data[0] == cells[0]) else None

    return rewrite(expr, hide)


def _rearranged(density: Density, cells: np.ndarray, keys: Expr) -> list[Item]:
    """Items that put the cells in the order of the keys."""
    space, count = Workspace(density.space.memory), len(cells)
    positions = order(Tensor(space, keys, 1).shaped(count).stored())
    moved = space.store(pick(cells[0], (1,), (positions.expr, const(count))), count)
    return [*space.steps, Plate(cells, load(moved))]


ORDERING = Integrating("ordering", _sorted_symmetry)
