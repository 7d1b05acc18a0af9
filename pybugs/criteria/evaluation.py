"""Terms and cells of a model, evaluated by machine code at many draws."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pybugs.algebra.expr import load
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Pairs, Share, Term, cells_read, rows_of
from pybugs.algebra.workspace import Workspace
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Item, Linker, Loop
from pybugs.kernels.repetition import replay
from pybugs.kernels.state import new_state
from pybugs.posterior.collapse import Collapse
from pybugs.posterior.inlining import Inliner

type _Request = tuple[np.ndarray, np.ndarray]  # a program, and the columns of a draw that it reads
_NO_CELLS = join([])


class Evaluator:
    """Draws come as a matrix with a column for each of `inputs`.

    `terms` and `cells` are all that may be asked for; each request runs only what it needs.
    `collapses` are the rules that left `Share` terms, and that complete the total.
    """

    def __init__(
        self, space: Workspace, inputs: np.ndarray, terms: Sequence[Term] = (),
        cells: np.ndarray = _NO_CELLS, collapses: Sequence[Collapse] = (),
    ) -> None:  # fmt: skip
        self.inputs, self._collapses, self._linker = inputs, collapses, Linker()
        own = Workspace(space.memory.copy())
        inliner = Inliner(own, space.needed_for(join([cells, cells_read(terms)])))
        self.terms = [piece for term in terms for piece in inliner.expand(term)]
        own.steps = own.needed_for(join([cells, cells_read(self.terms)]), inliner.steps)
        self._space, self._links = own, own.links(own.steps)

    @property
    def reads(self) -> np.ndarray:
        """For each input, whether anything depends on it."""
        return self._space.memory.mask(cells_read([*self._space.steps, *self.terms]))[self.inputs]

    def readers(self, cells: np.ndarray) -> Pairs:
        """Sorted pairs of one of these inputs and a node whose terms depend on it."""
        steps, size = self._space.steps, self._space.memory.size
        links = self._space.links([*steps, *self.terms])
        owner = join([*(np.full(s.count, -1) for s in steps), *(t.owner for t in self.terms)])
        at, reached = links.closures(links.vertices(cells), np.arange(len(cells) + 1))
        at, nodes = at[reached < links.rows], owner[reached[reached < links.rows]]
        return np.divmod(np.unique((cells[at] * size + nodes)[nodes >= 0]), size)

    def total(self, draws: np.ndarray, seed: Any = 0) -> np.ndarray:
        """The sum of all terms at each draw; minus infinity where that is no finite number."""
        found = self._run(self._total, draws, _NO_CELLS, seed=seed)[-1]
        return np.where(np.isfinite(found), found, -np.inf)

    def is_accurate(self, draws: np.ndarray) -> bool:
        """Whether the collapses keep enough digits."""
        checks = join([collapse.checks for collapse in self._collapses])
        return bool((self._run(self._total, draws, checks)[:-1] < 1).all())

    @cached_property
    def _total(self) -> _Request:
        items = [
            *(item for collapse in self._collapses for item in collapse.clear),
            *(_adding(t, t.owner) if isinstance(t, Share) else t for t in self.terms),
            *(item for collapse in self._collapses for item in collapse.value),
        ]
        return self._compile(items, cells_read(self.terms))

    def by_owner(self, owners: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function from draws to the terms of some nodes, which are sorted: node × draw."""
        memory = self._space.memory
        wanted = memory.mask(owners)
        terms = rows_of(self.terms, [wanted[term.owner] for term in self.terms])
        sums = memory.allocate(len(owners))
        loops = [_adding(term, sums[np.searchsorted(owners, term.owner)]) for term in terms]
        compiled = self._compile(loops, cells_read(terms))
        return lambda draws: self._run(compiled, draws, sums, len(sums))[:-1]

    def values(self, cells: np.ndarray, draws: np.ndarray, seed: Any = 0) -> np.ndarray:
        """Given, computed or simulated cells: cell × draw."""
        return self._run(self._compile([], cells), draws, cells, seed=seed)[:-1]

    def jointly(self, cells: np.ndarray) -> Callable[[np.ndarray, np.ndarray, Any], np.ndarray]:
        """`values` for any of these cells, by one program, so that one seed gives one outcome."""
        compiled = self._compile([], cells)
        return lambda some, draws, seed: self._run(compiled, draws, some, 0, seed, by_draw=True)[
            :-1
        ]

    def _compile(self, items: Sequence[Item], read: np.ndarray) -> _Request:
        links = self._links
        steps = links.restricted(links.reached(links.vertices(read), backward=True))
        program = self._linker.program([*self._space.schedule(steps), *items])
        self._linker.link()
        needed = self._space.memory.mask(join([read, cells_read(steps)]))
        return program, np.flatnonzero(needed[self.inputs])

    def _run(
        self, compiled: _Request, draws: np.ndarray, outputs: np.ndarray, summed: int = 0,
        seed: Any = 0, by_draw: bool = False,
    ) -> np.ndarray:  # fmt: skip
        (program, columns), bits = compiled, np.random.SFC64(seed)
        state = new_state(self._space.memory, bits)
        return replay(state, program, self.inputs, draws, outputs, columns, summed, by_draw)


def _adding(term: Term, cells: np.ndarray) -> Loop:
    return Loop([Output(term.expr, load(cells), adds=True)], term.count)
