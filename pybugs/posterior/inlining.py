"""Writing computed cells into the expressions that read them.

A term then shows its whole dependence on the unknowns, to the simplifier and to the planner's
rules. What cannot be written in (recursions, array functions, cells picked by an unknown index)
stays a step that stores its cells.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pybugs.algebra.expr import TINY, UNKNOWN_RANGE, Expr, Range
from pybugs.algebra.logic import hull
from pybugs.algebra.memory import KNOWN, UNKNOWN
from pybugs.algebra.ragged import groups_of, join
from pybugs.algebra.steps import Call, Cut, Definition, Plate, Recursion, Term
from pybugs.algebra.traverse import mixed, reads, substitute, take, walk
from pybugs.algebra.workspace import Workspace
from pybugs.thresholds import LARGEST_INLINED, MOST_PIECES

_STORED, _KNOWN = -1, -2


class Inliner:
    def __init__(
        self, space: Workspace, steps: Sequence[Definition], largest: int = LARGEST_INLINED
    ) -> None:
        self.memory, self.largest = space.memory, largest
        self.steps: list[Definition] = []  # all the definitions, themselves inlined
        self._pieces: list[Plate] = []
        self._sizes: list[int] = []
        self._piece = np.full(self.memory.size, _STORED, np.int32)
        self._row = np.zeros(self.memory.size, np.int32)
        for item in space.schedule(steps):
            if isinstance(item, Recursion):
                self._add_recursion(item)
            elif isinstance(item, Call):
                self.steps.append(item)
            else:
                for piece in self.expand(item):
                    self._define(piece, inline=not isinstance(item, Cut))

    def _add_recursion(self, recursion: Recursion) -> None:
        """Its range comes by induction: assume the best, and weaken that until it holds."""
        plates = [step for step in recursion.steps if isinstance(step, Plate)]
        targets = join([plate.target for plate in plates])
        computed = targets[self.memory.kind[targets] != UNKNOWN]
        assumed = Range(TINY, np.inf, integer=True) if len(computed) else UNKNOWN_RANGE
        while True:
            self.memory.set_range(computed, assumed)
            pieces = [piece for plate in plates for piece in self.expand(plate)]
            found = hull(assumed, *(piece.expr.range for piece in pieces))
            found = found._replace(low=-np.inf if found.low < 0 else found.low and TINY)
            if found == assumed:
                break
            assumed = found
        self.steps += [step for step in recursion.steps if isinstance(step, Call)]
        for piece in pieces:
            self._define(piece, inline=False)

    def _define(self, piece: Plate, inline: bool) -> None:
        self.steps.append(piece)
        if self.memory.kind[piece.target[0]] != UNKNOWN:  # an unknown keeps its own support
            self.memory.set_range(piece.target, piece.expr.range)
        if inline and not piece.random:
            self._piece[piece.target] = len(self._pieces)
            self._row[piece.target] = np.arange(piece.count)
            self._pieces.append(piece)
            self._sizes.append(len(walk(piece.expr)))

    def _sources(self, leaf: Expr) -> np.ndarray:
        cells = np.atleast_1d(leaf.data)
        older = cells < len(self._piece)
        sources = np.where(older, self._piece[np.where(older, cells, 0)], _STORED)
        kinds = self.memory.kind[cells]
        # Rules for discrete nodes need to see which rows have them; elsewhere mixed rows are fine.
        if (sources >= 0).any() or self.memory.integer[cells[kinds == UNKNOWN]].any():
            sources[kinds == KNOWN] = _KNOWN
        return sources

    def expand[Row: (Plate, Term)](self, step: Row) -> list[Row]:
        """The step with definitions written in, split by what its rows read."""
        step = replace(step, expr=self.memory.refresh(step.expr, step.count))
        sources = {leaf: self._sources(leaf) for leaf in reads(step.expr) if leaf.op == "load"}
        budget, keys = self.largest, np.zeros(step.count, np.uint64)
        chosen: dict[Expr, np.ndarray] = {}
        for leaf, source in sources.items():
            size = max((self._sizes[s] for s in np.unique(source) if s >= 0), default=0)
            if (source == _STORED).all() or size > budget:
                continue
            if (source != source[0]).any():
                finer = mixed(keys + np.uint64(1)) + source.astype(np.uint64)
                if len(np.unique(finer)) > MOST_PIECES:
                    continue
                keys = finer
            chosen[leaf], budget = source, budget - size
        if not chosen:
            return [step]
        groups = groups_of(keys.view(np.int64)) if keys.any() else [np.arange(step.count)]
        return [self._written_in(step, rows, chosen) for rows in sorted(groups, key=lambda g: g[0])]

    def _written_in[Row: (Plate, Term)](
        self, step: Row, rows: np.ndarray, chosen: dict[Expr, np.ndarray]
    ) -> Row:
        whole, replacements = len(rows) == step.count, {}
        for leaf, sources in chosen.items():
            source = sources[rows[0] if leaf.varies else 0]
            if source >= 0:
                piece = self._pieces[source]
                own = self._row[leaf.data[rows] if leaf.varies else [leaf.data]]
                same = len(own) == piece.count and (own == np.arange(piece.count)).all()
                replacements[leaf if whole else take(leaf, rows)] = (
                    piece.expr if same else take(piece.expr, own)
                )
        part = step if whole else step.take(rows)
        expr = substitute(part.expr, replacements)
        return replace(part, expr=expr if whole else self.memory.refresh(expr, part.count))
