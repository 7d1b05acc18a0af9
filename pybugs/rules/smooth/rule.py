"""The update of all smooth continuous unknowns at once, with some other nodes summed out."""

from dataclasses import replace

import numpy as np

from pybugs.algebra.compound import candidates, variable
from pybugs.algebra.expr import Expr
from pybugs.algebra.logic import TESTS
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Call, Cut, Definition, Term, cells_read, cells_written
from pybugs.algebra.traverse import reads, substitute, walk
from pybugs.kernels.program import Item, bind
from pybugs.native import run
from pybugs.posterior.collapse import with_inputs
from pybugs.posterior.conjugacy import conjugate_cells
from pybugs.posterior.density import Density
from pybugs.posterior.objective import Objective, lacks_gradient
from pybugs.rules.centring.coordinates import free_coordinates
from pybugs.rules.context import Context, Moving
from pybugs.rules.gibbs.arrays import exact_array_draw
from pybugs.rules.reduction import Reduction
from pybugs.rules.rule import Centring, Integrating, Update
from pybugs.rules.smooth import nuts, transitions
from pybugs.rules.smooth.tuner import BlockSampler, BlockTuner
from pybugs.thresholds import MOST_FOR_DIFFERENCES, MOST_FOR_INDEPENDENCE


def smooth_cells(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """The continuous unknowns for the block, and those of them that need slice sampling too.

    A cell inside `step` or the like joins the block if it also has a gradient, since such jumps
    are often clamps or hinges. If it is bounded it may be a change point, with several modes.
    """
    space, stored, memory = density.space, density.stored(), density.space.memory
    cells = density.cells[~memory.integer[density.cells]]
    jumps, slopes, opaque = [], list[Definition | Term](), []
    for step in [*stored, *density.terms]:
        if not isinstance(step, Call):
            found = _jumping(step.expr)
            jumps += [candidates(leaf, step.count)[1] for leaf in reads(*found)]
            blank = {part: variable() for part in found}
            slopes.append(replace(step, expr=substitute(step.expr, blank)) if found else step)
        elif lacks_gradient(step) and len(cells) > MOST_FOR_DIFFERENCES:
            opaque.append(step.reads()[1])
        else:
            slopes.append(step)
    if not jumps and not opaque:
        return cells, cells[:0]

    def behind(ends: np.ndarray, steps: list[Definition]) -> np.ndarray:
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


def _smooth_block(density: Density, context: Context) -> list[Update]:
    """Integrate out what can be, move the smooth cells that are left, and redraw the former."""
    reduction = context.reduced(density, Integrating)
    cells, also_sliced = smooth_cells(reduction.density)
    rest = np.union1d(np.setdiff1d(reduction.density.cells, cells), also_sliced)
    crowded = context.crowded or len(rest) > 0
    if not reduction.collapses and (
        not len(cells) or (crowded and _are_exact(density.only(cells)))
    ):
        return []
    context.fired |= reduction.fired
    updates = reduction.redraws()
    if len(cells):
        main, revisit = _moving(reduction, cells, context)
        if updates:
            updates[0].leave = [*revisit, *updates[0].leave]
        updates.insert(0, main)
    else:  # the tables are filled once, on entry
        objective = Objective(reduction.density, cells, reduction.collapses)
        updates[0].enter = [*reduction.enter, *objective.prepare, *objective.value()]
    updates[0].passed_on = rest
    if crowded:  # the block cannot keep to its own coordinates from one sweep to the next
        return [
            replace(u, sweep=[*u.enter, *u.sweep, *u.leave], enter=[], leave=[]) for u in updates
        ]
    return updates


def _are_exact(density: Density) -> bool:
    """Between other updates a block gains nothing on conjugate variances and probabilities."""
    arrays = density.constrained_arrays()
    scalars = density.without(join([family.cells for family in arrays])).cells
    conjugate = conjugate_cells(density, scalars)
    exact = len(conjugate["gamma"]) + len(conjugate["beta"]) == len(scalars)
    return exact and all(exact_array_draw(density, family) for family in arrays)


def _moving(reduction: Reduction, cells: np.ndarray, context: Context) -> tuple[Update, list[Item]]:
    """The block's update, and the items that make the collapses' tables those of its position."""
    density, linker = reduction.density, context.linker
    space, memory = density.space, density.space.memory
    coordinates, learners = free_coordinates(
        density.only(cells), reduction.gone, context.of(Centring)
    )
    context.fired |= learners.keys()
    q, forward = join(coordinates.new), coordinates.forward()
    if not len(q):  # simplexes of one cell
        return Update("fixed", "it has one value", cells, enter=forward), []
    objective = Objective(coordinates.applied_to(density), q, reduction.collapses)
    locate = [*reduction.enter, *with_inputs(space, coordinates.inverse.steps), *objective.prepare]
    read = np.flatnonzero(memory.mask(cells_read([*density.stored(), *density.terms])))
    cuts = cells_written([step for step in space.steps if isinstance(step, Cut)])
    outside = read[(memory.kind[read] == UNKNOWN) | np.isin(read, cuts)]
    watched = np.union1d(cells, np.setdiff1d(outside, reduction.gone))
    # A fixed proposal cannot follow a density that other updates keep changing.
    proposes = len(watched) == len(cells) and len(q) <= MOST_FOR_INDEPENDENCE
    sampler = BlockSampler.of(objective, memory, linker, proposes)
    probes = with_inputs(space, [plate for one in learners.values() for plate in one.plates])
    tuner = BlockTuner(
        sampler,
        watched=watched,
        learners=list(learners.values()),
        probe=linker.program([*locate, *probes]),
        locate=linker.program(locate),
        locate_gradient=linker.program([*locate, bind(run, program=sampler.gradient)]),
        publish=linker.program(forward),
    )
    why = f"a smooth block of {len(q):,} dimension{'s' * (len(q) > 1)}"
    why += "".join(f", {one.size:,} of them with {name}" for name, one in learners.items())
    update = Update(
        "NUTS and independence proposals" if proposes else "NUTS",
        why,
        cells,
        sweep=[bind(run, program=sampler.step)],
        enter=[*locate, bind(transitions.forget, control=sampler.control)],
        leave=forward,
        tuner=tuner,
        divergences=[sampler.control[nuts.DIVERGENCES]],
    )
    return update, [bind(transitions.revisit, value=sampler.value, control=sampler.control)]


SMOOTH_BLOCK = Moving("smooth block", _smooth_block)
