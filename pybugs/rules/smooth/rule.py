"""The update of all smooth continuous unknowns at once, with some other nodes summed out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pybugs.algebra.compound import candidates, variable
from pybugs.algebra.expr import Expr
from pybugs.algebra.logic import TESTS
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Call, Cut, Term
from pybugs.algebra.traverse import reads, substitute, walk
from pybugs.kernels.program import Linker, bind
from pybugs.native import run
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.density import Density, cells_read, cells_written
from pybugs.posterior.objective import Objective, lacks_gradient
from pybugs.rules.centring.effects import block_coordinates
from pybugs.rules.rule import Update
from pybugs.rules.smooth import transitions
from pybugs.rules.smooth.tuner import BlockSampler, BlockTuner

_MOST_FOR_INDEPENDENCE = 40  # dimensions; beyond, such proposals are hardly ever accepted
_MOST_FOR_DIFFERENCES = 25


def smooth_cells(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """The continuous unknowns for the block, and those of them that need slice sampling too.

    A cell inside `step` or the like joins the block if it also has a gradient, since such jumps
    are often clamps or hinges. If it is bounded it may be a change point, with several modes.
    """
    space, stored, memory = density.space, density.stored(), density.space.memory
    cells = density.cells[~memory.integer[density.cells]]
    jumps, slopes, opaque = [], [], []
    for step in [*stored, *density.terms]:
        if not isinstance(step, Call):
            found = _jumping(step.expr)
            jumps += [candidates(leaf, step.count)[1] for leaf in reads(*found)]
            blank = {part: variable() for part in found}
            slopes.append(replace(step, expr=substitute(step.expr, blank)) if found else step)
        elif lacks_gradient(step) and len(cells) > _MOST_FOR_DIFFERENCES:
            opaque.append(step.reads()[1])
        else:
            slopes.append(step)
    if not jumps and not opaque:
        return cells, cells[:0]

    def behind(ends: np.ndarray, steps: list[Any]) -> np.ndarray:
        return join([ends, cells_read(space.needed_for(ends, steps))])

    likelihood = [_of_others(term) for term in slopes if isinstance(term, Term)]
    sloping = behind(join(likelihood), [step for step in slopes if not isinstance(step, Term)])
    rough = np.intersect1d(cells, behind(join(jumps), stored))
    barred = join([np.setdiff1d(rough, sloping), behind(join(opaque), stored)])
    arrays = [family.cells for family in density.families if family.distribution.geometry != "free"]
    barred = join([barred, *(own for own in arrays if np.isin(own, barred).any())])
    rough = np.setdiff1d(rough, join([barred, *arrays]))
    return np.setdiff1d(cells, barred), rough[memory.high[rough] - memory.low[rough] < np.inf]


def _of_others(term: Term) -> np.ndarray:
    """The cells that a term reads, apart from the node whose prior it is."""
    rows, cells = term.reads()
    return cells[cells != term.owner[rows]]


def _jumping(root: Expr) -> list[Expr]:
    """Tests and roundings whose result is used as a number. Picks by them show in the index."""
    parts = walk(root, enter=lambda part: not part.pure and part.op not in ("require", "fold"))
    used = [root, *(a for p in parts if p.op not in TESTS for a in p.args[p.op == "where" :])]
    return [part for part in used if part.op in (*TESTS, "floor")]


def block_updates(
    density: Density, cells: np.ndarray, collapses: Sequence[Collapse], linker: Linker,
    alone: bool, jointly: bool,
) -> list[Update]:  # fmt: skip
    """Updates for `cells` under `density`, from which the collapses have removed their own.

    If `alone`, nothing else in the sweep moves, so the block may keep to its own coordinates.
    """
    gone = np.setdiff1d(join([collapse.cells for collapse in collapses]), cells)
    redraws = [Update(c.method, c.why, c.cells, leave=c.redraw) for c in reversed(collapses)]
    if len(cells):
        main, revisit = _moving(density, cells, gone, collapses, linker, alone, jointly)
    else:
        target = Objective(density, cells, collapses)
        main, revisit = (
            Update("", "", cells, enter=[*_entry(collapses), *target.prepare, *target.value()]),
            [],
        )
    if redraws:
        redraws[0].leave = [*revisit, *redraws[0].leave]
    if not len(cells):  # the tables are filled once, on entry
        main = replace(redraws.pop(0), enter=main.enter)
    main.checks = join([collapse.checks for collapse in collapses]).tolist()
    updates = [main, *redraws]
    for update in [] if alone else updates:
        update.sweep, update.leave = [*update.enter, *update.sweep, *update.leave], []
    return updates


def _entry(collapses: Sequence[Collapse]) -> list[Any]:
    return [item for collapse in collapses for item in collapse.enter]


def _moving(
    density: Density, cells: np.ndarray, gone: np.ndarray, collapses: Sequence[Collapse],
    linker: Linker, alone: bool, jointly: bool,
) -> tuple[Update, list[Any]]:  # fmt: skip
    space, memory = density.space, density.space.memory
    coordinates, learners = block_coordinates(density, cells, gone, jointly)
    q = join(coordinates.new)
    if not len(q):  # simplexes of one cell
        return Update("fixed", "it has one value", cells, enter=coordinates.forward()), []
    target = Objective(coordinates.applied_to(density), q, collapses)
    plain = [step for step in space.steps if not isinstance(step, Cut)]
    inverse = coordinates.inverse.steps
    locate = [
        *_entry(collapses),
        *space.schedule(space.needed_by(inverse, plain)),
        *inverse,
        *target.prepare,
    ]
    read = np.flatnonzero(memory.mask(cells_read([*density.stored(), *density.terms])))
    cuts = cells_written([step for step in space.steps if isinstance(step, Cut)])
    outside = np.setdiff1d(read[(memory.kind[read] == UNKNOWN) | np.isin(read, cuts)], gone)
    watched = np.union1d(cells, outside)
    # A fixed proposal cannot follow a density that other updates keep changing.
    proposes = len(watched) == len(cells) and len(q) <= _MOST_FOR_INDEPENDENCE
    sampler = BlockSampler.of(target, memory, linker, proposes, alone)
    probes = [plate for one in learners for plate in one.plates]
    probes = [*locate, *space.schedule(space.needed_by(probes, plain)), *probes]
    forward = coordinates.forward()
    tuner = BlockTuner(
        sampler,
        watched=watched,
        learners=learners,
        probe=linker.program(probes),
        locate=linker.program(locate),
        locate_gradient=linker.program([*locate, bind(run, program=sampler.gradient)]),
        publish=linker.program(forward),
    )
    method = "NUTS and independence proposals" if proposes else "NUTS"
    why = f"a smooth block of {len(q):,} dimension{'s' * (len(q) > 1)}"
    for one in learners:
        why += f", {one.size:,} of them with {'joint' if one.joint else 'learnt'} centring"
    update = Update(method, why, cells, [bind(run, program=sampler.step)], locate, forward, tuner)
    return update, [bind(transitions.revisit, value=sampler.value, control=sampler.control)]
