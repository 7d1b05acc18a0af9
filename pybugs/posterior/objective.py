"""Programs for the log density of a block, and for its gradient by reverse accumulation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pybugs.algebra.compound import may_read
from pybugs.algebra.derivative import gradient
from pybugs.algebra.expr import Expr, add, const, load, slope
from pybugs.algebra.logic import equal, where
from pybugs.algebra.merge import merged
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Call, Definition, Recursion, Share, cells_written, flatten
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Item, Loop
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.density import Density, pruned
from pybugs.posterior.repeated_rows import condensed, depending, hoisted


class Objective:
    """The density as a function of the cells `free`, with all other unknowns held still."""

    def __init__(self, density: Density, free: np.ndarray, collapses: Sequence[Collapse]) -> None:
        space, self.free, self.collapses = density.space.fork(), free, collapses
        density = replace(density, space=space)
        moving = space.memory.mask(join([free, cells_written(density.touching(free)[0])]))
        terms = [part for term in density.terms for part in depending(term, moving)]
        made: dict[Expr, np.ndarray] = {}
        terms = [hoisted(short, space, made) for term in terms for short in condensed(term)]
        terms = merged(pruned(terms))
        links = space.links(replace(density, terms=terms).stored())
        active = links.reached(links.vertices(free))
        self.prepare = space.schedule(links.restricted(~active))  # what only the others change
        self.schedule = space.schedule(links.restricted(active))
        self.moving = join([free, cells_written(flatten(self.schedule))])
        self._is_moving = space.memory.mask(self.moving)
        self.terms = [term for term in terms if not isinstance(term, Share)]
        self.shares = [term for term in terms if isinstance(term, Share)]

    @property
    def has_gradient(self) -> bool:
        return not any(map(lacks_gradient, flatten(self.schedule)))

    def _tables(self) -> list[Item]:
        outputs = [(s.count, [Output(s.expr, load(s.owner), adds=True)]) for s in self.shares]
        return [*(item for one in self.collapses for item in one.clear), *_fused(outputs)]

    def value(self) -> list[Item]:
        sums = _fused([(term.count, [Output(term.expr)]) for term in self.terms])
        heads = [item for collapse in self.collapses for item in collapse.value]
        return [*self.schedule, *sums, *self._tables(), *heads]

    def gradient(self) -> list[Item]:
        clear = Loop([Output(const(0.0), load(self.moving), mirrored=True)], len(self.moving))
        heads = [item for one in self.collapses for item in (*one.value, *one.slopes)]
        sums: dict[int, list[Expr]] = {}
        for term in self.terms:
            sums.setdefault(term.count, []).append(term.expr)
        totals = [(count, add(*exprs)) for count, exprs in sums.items()]
        parts = [(n, [Output(total), *self._adjoints(total, const(1.0), n)]) for n, total in totals]
        parts += [(s.count, self._adjoints(s.expr, slope(s.owner), s.count)) for s in self.shares]
        backward = filter(None, map(self._backward, reversed(self.schedule)))
        return [clear, *self.schedule, *self._tables(), *heads, *_fused(parts), *backward]

    def _adjoints(self, expr: Expr, seed: Expr, count: int) -> list[Output]:
        found = gradient(expr, seed, lambda leaf: may_read(leaf, count, self._is_moving))
        # A cell that does not count may hold minus infinity or NaN, and so may its derivative.
        masked = seed.op == "slope"
        return [
            Output(where(equal(seed, 0), 0, value) if masked else value, leaf, True, True)
            for leaf, value in found.items()
        ]

    def _backward(self, item: Definition | Recursion[Definition]) -> Item | None:
        if not isinstance(item, Recursion):
            return self._reversed(item)
        steps = tuple(self._reversed(step) or Loop([], step.count) for step in item.steps)
        return Recursion(steps, item.which[::-1], item.rows[::-1], item.levels[::-1])

    def _reversed(self, step: Definition) -> Loop | Call | None:
        if isinstance(step, Call):
            return step.backward() if step.function.adjoint else None
        outputs = self._adjoints(step.expr, slope(step.target), step.count)
        return Loop(outputs, step.count) if outputs else None


def lacks_gradient(step: Definition) -> bool:
    return isinstance(step, Call) and not step.function.adjoint and not step.function.range.integer


def _fused(parts: list[tuple[int, list[Output]]]) -> list[Loop]:
    """One loop for all outputs with the same number of rows, so that they share their work."""
    by_count: dict[int, dict[tuple[Any, ...], list[Expr]]] = {}
    for count, outputs in parts:
        for output in outputs:
            key = (output.target, output.adds, output.mirrored)
            by_count.setdefault(count, {}).setdefault(key, []).append(output.value)
    return [
        Loop([Output(add(*values), *key) for key, values in sinks.items()], count)
        for count, sinks in by_count.items()
    ]
