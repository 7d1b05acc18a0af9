"""`ode`, `integral` and `solution`, which take a relation such as `F(x) <- …` as an argument.

Bound variables are cells that no step defines, and what is computed from them is built like the
rest of the model. A solver gets its own copy of those steps; the graph drops them in the end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pybugs.algebra.compound import NOWHERE, candidates
from pybugs.algebra.expr import Expr, const, load
from pybugs.algebra.links import Links
from pybugs.algebra.memory import UNDEFINED
from pybugs.algebra.ragged import join, starts_of
from pybugs.algebra.steps import ArrayFunction, Definition, Plate
from pybugs.algebra.tensor import Tensor
from pybugs.algebra.traverse import reads, substitute
from pybugs.errors import BugsError
from pybugs.graph.relocation import footprint, relocated
from pybugs.graph.scope import Scope
from pybugs.graph.variables import Frame
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Linker, Loop
from pybugs.library.function import expect, with_rank
from pybugs.native import Routine
from pybugs.solvers import calculus, ode
from pybugs.solvers.closure import Closure
from pybugs.syntax import Apply

_MOST_FUSED = 100  # scalar relations
_COST = 20_000  # of one solution, until it has been run


def _relation(scope: Scope, call: Apply, at: int, frame: Frame) -> list[Tensor]:
    """The bound variables of the argument `F(x)` or `D(C[], t)`, and then its value."""
    node, wanted = call.args[at], "F(x)" if at == 0 else "D(C[], t)"
    if not (isinstance(node, Apply) and node.formal and node.name == wanted[0]):
        raise BugsError(f"{call.name} needs a relation such as {wanted} here", node.place)
    if node.formal.name not in scope.defined:
        raise BugsError(f"no statement defines {node.place.text}", node.place)
    parts = [scope.tensor(arg, frame) for arg in node.args]
    for part, arg in zip(parts[:-1], node.args):
        if not np.isin(part.cells(), join(scope.bound)).all():
            reason = f"{arg.place.text} is no bound variable of a statement {wanted} <-"
            raise BugsError(reason, arg.place)
    return parts


def of_one_variable(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    variable, value = _relation(scope, node, 0, frame)
    expect(variable.sizes == 1, f"{node.name} works on a function of one number")
    names = ("the lower end", "the upper end", "the tolerance")
    rest = [scope.number(arg, frame, what) for arg, what in zip(node.args[1:], names)]
    solver = calculus.integrate if node.name == "integral" else calculus.find_root
    scratch = calculus.SCRATCH if node.name == "integral" else 0
    return _solved(node, solver, [variable, value, *rest], [variable], scratch, ())


def iterated(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    variable, value = _relation(scope, node, 0, frame)
    expect(variable.sizes == 1, "iter.map works on a function of one number")
    start = scope.number(node.args[1], frame, "the start")
    count = scope.fixed_number(node.args[2], frame, "the number of steps")
    expect((count >= 1) & (count % 1 == 0), "iter.map needs a whole number of steps")
    blank = variable.shaped(count).like(0)  # its length tells the solver the steps
    return _solved(node, calculus.iterate, [variable, value, start, blank], [variable], 0, (count,))


def differential(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    states, time, slopes = _relation(scope, node, 2, frame)
    grid, origins, tolerance = (scope.tensor(node.args[at], frame) for at in (1, 3, 4))
    if node.name == "ode.block":
        jumps = _with_holes_as_zero(scope.shape_of(node.args[0], frame))
    else:
        jumps, origins = scope.tensor(node.args[0], frame), with_rank(origins, 0, "the origin")
    size = states.sizes
    expect((size > 0) & (grid.sizes > 0), f"{node.name} needs an equation and a time at least")
    expect(time.sizes == 1, "the time of D(C[], t) must be one number")
    expect(tolerance.sizes > 0, "the tolerance must be a number")
    rows = jumps.sizes / size
    fits = (rows % 1 == 0) & (rows >= 1) & (rows <= origins.sizes)
    expect(fits, "the initial values need one cell for each equation (in ode.block, a row a block)")
    for times, what in ((grid, "the grid"), (origins, "the origins")):
        if times.expr.op == "const":
            steps = np.diff(np.broadcast_to(times.expr.data, times.count))
            expect((steps[np.diff(times.row) == 0] >= 0).all(), f"{what} must not decrease")
    if grid.expr.op == origins.expr.op == "const":
        first, origin = (t.at(np.arange(frame.count), 0).data for t in (grid, origins))
        expect(first >= origin, "the grid must not begin before the origin")
    block = time.scalar(scope.space.memory.read(scope.block_cell))
    lists = [states, slopes, time, block, grid, origins, jumps, tolerance]
    scratch = ode.scratch(int(size.max()))
    shape = (grid.sizes, size)
    return _solved(node, ode.solve, lists, [states, time, block], scratch, shape)


def _with_holes_as_zero(tensor: Tensor) -> Tensor:
    space, cells = tensor.space, tensor.cells()
    zero = space.store(const(0.0), 1)
    holes = space.memory.kind[cells] == UNDEFINED
    return tensor.like(space.memory.read(np.where(holes, zero, cells)))


def piecewise(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    choices = scope.tensor(node.args[0], frame)
    expect(choices.sizes > 0, "piecewise needs a value for each block")
    block = scope.space.memory.read(scope.block_cell)
    return choices.scalar(choices.shaped(choices.sizes).element(block))


@dataclass(frozen=True)
class _Body[S]:
    """What is run to evaluate the relations: `steps[which[k]]` on `rows[k]`, for `problem[k]`."""

    steps: Sequence[S]
    problem: np.ndarray
    which: np.ndarray
    rows: np.ndarray

    @property
    def owners(self) -> list[np.ndarray]:
        """For each step, the problem of each of its rows."""
        return [self.problem[self.which == number] for number in range(len(self.steps))]

    def fused(self, count: int) -> _Body[S] | _Body[Loop]:
        """One kernel in place of a call for each row, if all problems are alike and small."""
        length = len(self.rows) // count
        in_turn = np.repeat(np.arange(count), length)
        if not 1 < length <= _MOST_FUSED or not np.array_equal(self.problem, in_turn):
            return self
        which, rows = self.which.reshape(count, length), self.rows.reshape(count, length)
        plates = [step for step in self.steps if isinstance(step, Plate)]
        if (which != which[0]).any() or len(plates) < len(self.steps):
            return self
        values: dict[int, Expr] = {}
        for at in range(length):
            plate = plates[which[0, at]].take(rows[:, at])
            known = {}
            for leaf in reads(plate.expr):
                if np.isin(candidates(leaf, count)[1], list(values)).any():
                    if leaf.op == "pick" or leaf.varies:
                        return self
                    known[leaf] = values[leaf.data]
            if np.ptp(plate.target):
                return self
            values[int(plate.target[0])] = substitute(plate.expr, known)
        loop = Loop([Output(value, load(cell)) for cell, value in values.items()], count)
        return _Body([loop], np.arange(count), np.zeros(count, np.int64), np.arange(count))


def _body(
    links: Links[Definition], problems: np.ndarray, cells: np.ndarray, count: int, node: Apply
) -> _Body[Definition]:
    """For each problem, the rows among the links that its cells need, parents first."""
    changing = np.flatnonzero(np.isin(cells, links.cells))
    changing = changing[np.argsort(problems[changing], kind="stable")]
    seed_starts = starts_of(np.bincount(problems[changing], minlength=count))
    problem, row = links.closures(links.vertices(cells[changing]), seed_starts, backward=True)
    problem, row = problem[row < links.rows], row[row < links.rows]
    if (links.levels[row] < 0).any():
        raise BugsError(f"the relation that {node.name} works on depends on itself", node.place)
    order = np.lexsort((row, links.levels[row], problem))
    problem, row = problem[order], row[order]
    used, which = np.unique(links.step_of(row), return_inverse=True)
    steps, rows = [], np.zeros(len(row), np.int64)
    for number, step in enumerate(used):
        own = np.flatnonzero(which == number)
        steps.append(links.steps[step].take(row[own] - links.first[step]))
        rows[own] = np.arange(len(own))
    return _Body(steps, problem, which, rows)


def _solved(
    node: Apply, solver: Routine, lists: Sequence[Tensor], bound: Sequence[Tensor], scratch: int,
    shape: Sequence[Any],
) -> Tensor:  # fmt: skip
    """Each row is a problem, whose frame holds the cells that it touches, in their own order."""
    space, count = lists[0].space, lists[0].rows
    memory, variables = space.memory, join([one.cells() for one in bound])
    held = [one.cells() for one in lists]
    numbers = space.store(const(np.arange(count) * 1.0), count)
    links = space.links(space.affected_by(variables, space.steps))
    problems, wanted = join([one.row for one in lists]), join(held)
    body, size = _body(links, problems, wanted, count, node), memory.size
    header = np.add.outer(np.arange(count) * size, np.arange(NOWHERE + 1)).ravel()
    touched = zip(body.owners, map(footprint, body.steps))
    keys = [header, problems * size + wanted, *(own[at] * size + c for own, (at, c) in touched)]
    frames = np.unique(join(keys))
    firsts = np.searchsorted(frames, np.arange(count + 1) * size)

    def local(own: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(frames, own * size + cells) - firsts[own]

    moved = [relocated(step, partial(local, own)) for step, own in zip(body.steps, body.owners)]
    final, linker = replace(body, steps=moved).fused(count), Linker()
    never_whole = np.zeros(len(final.steps), bool)
    programs = linker.programs(
        final.steps, count, final.problem, final.which, final.rows, never_whole
    )
    linker.link()
    by_problem = (np.split(local(t.row, c), t.starts[1:-1]) for t, c in zip(lists, held))
    closure = Closure(solver, list(zip(*by_problem)), *programs, linker)

    inputs = frames % size
    inner = memory.mask(join([variables, *(step.writes()[1] for step in links.steps)]))
    inputs[inner[inputs] | (memory.kind[inputs] == UNDEFINED)] = NOWHERE
    inputs[firsts[:-1]] = numbers
    function = ArrayFunction(closure, scratch=lambda n: n + scratch, cost=lambda n: n + _COST)
    return lists[0].shaped(np.diff(firsts)).like(memory.read(inputs)).call(function, *shape)
