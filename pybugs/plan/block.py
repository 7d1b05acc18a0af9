"""The update of all smooth continuous unknowns at once, with some other nodes summed out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pybugs.algebra.compound import candidates
from pybugs.algebra.logic import TESTS
from pybugs.algebra.memory import KNOWN, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Call, Cut
from pybugs.algebra.traverse import reads, walk
from pybugs.kernels.program import Linker, bind, cost_of
from pybugs.native import run
from pybugs.plan.centring import block_coordinates
from pybugs.plan.collapse.base import Collapse
from pybugs.plan.density import Density, cells_read, cells_written
from pybugs.plan.target import Target, lacks_gradient
from pybugs.plan.tuning import BlockTuner
from pybugs.plan.update import Update
from pybugs.samplers import block, nuts

_MOST_FOR_INDEPENDENCE = 40  # dimensions; beyond, such proposals are hardly ever accepted
_MOST_FOR_DIFFERENCES = 25


def smooth_cells(density: Density) -> np.ndarray:
    """The continuous unknowns in which the density has no jumps, as far as its form shows."""
    space, stored = density.space, density.stored()
    cells = density.cells[~space.memory.integer[density.cells]]
    jumps = []
    for step in [*stored, *density.terms]:
        if not isinstance(step, Call):
            jumps += [candidates(leaf, step.count)[1] for leaf in reads(*_jumping(step.expr))]
        elif lacks_gradient(step) and len(cells) > _MOST_FOR_DIFFERENCES:
            jumps.append(step.reads()[1])
    # An order changes by jumps, but the sorted values do not.
    continuous = [s for s in stored if not (isinstance(s, Call) and s.function.range.integer)]
    rough = join([*jumps, cells_read(space.needed_for(join(jumps), continuous))])
    for family in density.families:
        if family.distribution.geometry != "free" and np.isin(family.cells, rough).any():
            rough = join([rough, family.cells])
    return cells[~np.isin(cells, rough)]


def _jumping(root: Any) -> list[Any]:
    """Tests and roundings whose result is used as a number. Picks by them show in the index."""
    parts = walk(root, enter=lambda part: not part.pure and part.op not in ("require", "fold"))
    used = [root, *(a for p in parts if p.op not in TESTS for a in p.args[p.op == "where" :])]
    return [part for part in used if part.op in (*TESTS, "floor")]


def block_updates(
    density: Density, cells: np.ndarray, collapses: Sequence[Collapse], linker: Linker,
    alone: bool, steady: bool,
) -> list[Update]:  # fmt: skip
    """Updates for `cells` under `density`, from which the collapses have removed their own.

    If `alone`, nothing else in the sweep moves, so the block may keep to its own coordinates.
    `steady` says that the density is the same in warm-up as later, unlike below a cut.
    """
    gone = join([collapse.cells for collapse in collapses])
    redraws = [Update(c.method, c.why, c.cells, leave=c.redraw) for c in reversed(collapses)]
    if len(cells):
        main, revisit = _moving(density, cells, gone, collapses, linker, alone, steady)
    else:
        target = Target(density, cells, collapses)
        main, revisit = Update("", "", cells, enter=[*target.prepare, *target.value()]), []
    if redraws:
        redraws[0].leave = [*revisit, *redraws[0].leave]
    if not len(cells):  # the tables are filled once, on entry
        main = replace(redraws.pop(0), enter=main.enter)
    updates = [main, *redraws]
    for update in [] if alone else updates:
        update.sweep, update.leave = [*update.enter, *update.sweep, *update.leave], []
    return updates


def _moving(
    density: Density, cells: np.ndarray, gone: np.ndarray, collapses: Sequence[Collapse],
    linker: Linker, alone: bool, steady: bool,
) -> tuple[Update, list[Any]]:  # fmt: skip
    space, memory = density.space, density.space.memory
    coordinates, effects = block_coordinates(density, cells, gone)
    q = join(coordinates.new)
    size, target = len(q), Target(coordinates.applied_to(density), q, collapses)
    if not size:  # simplexes of one cell
        return Update("fixed", "it has one value", cells, enter=coordinates.forward()), []
    plain = [step for step in space.steps if not isinstance(step, Cut)]
    inverse = coordinates.inverse.steps
    locate = [*space.schedule(space.needed_by(inverse, plain)), *inverse, *target.prepare]
    probes = [plate for plates in effects.probes for plate in plates]
    small = steady and size <= _MOST_FOR_INDEPENDENCE
    value = linker.program(target.value()) if small or not target.has_gradient else None
    gradient = linker.program(target.gradient()) if target.has_gradient else None
    work = cost_of(gradient) if gradient is not None else np.inf
    rank = int(min(size, max(16, min(2 * work / size, 128)), 4e6 // size))
    metric, control = (
        memory.allocate((2 + rank) * size, KNOWN, 1.0),
        memory.allocate(block.CONTROLS, KNOWN, 0.0),
    )
    if gradient is None:
        gradient = linker.program(
            [bind(nuts.differences, value=value, q=q, size=size, scales=metric)]
        )
    value = gradient if value is None else value
    shape = memory.allocate(size * (size + 1) * small, KNOWN, 0.0)
    step = bind(
        block.update_block, value=value, gradient=gradient, q=q, size=size, alone=alone,
        control=control, metric=metric, shape=shape, scratch=memory.allocate(nuts.SCRATCH_VECTORS * size),
    )  # fmt: skip
    read = cells_read([*density.stored(), *density.terms])
    cuts = cells_written([s for s in space.steps if isinstance(s, Cut)])
    outside = read[(memory.kind[read] == UNKNOWN) | np.isin(read, cuts)]
    forward = coordinates.forward()
    tuner = BlockTuner(
        watched=np.union1d(cells, np.setdiff1d(outside, gone)),
        q=q,
        control=control,
        metric=metric,
        shape=shape,
        information=join(effects.information),
        pull=join(effects.pull),
        probed=np.stack([join([plates[k].target for plates in effects.probes]) for k in range(3)]),
        checks=join([collapse.checks for collapse in collapses]),
        probe=linker.program([*space.schedule(space.needed_by(probes, plain)), *probes]),
        locate=linker.program(locate),
        locate_gradient=linker.program([*locate, bind(run, program=gradient)]),
        value=value,
        gradient=gradient,
        publish=linker.program(forward),
    )
    method = "NUTS and independence proposals" if small else "NUTS"
    why = f"a smooth block of {size:,} dimension{'s' * (size > 1)}"
    why += f", {len(tuner.pull):,} of them with learnt centring" * bool(len(tuner.pull))
    update = Update(method, why, cells, [step], locate, forward, tuner)
    return update, [bind(block.revisit, value=value, control=control)]
