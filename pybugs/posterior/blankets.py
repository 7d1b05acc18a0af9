"""For each unknown cell, a program that gives the part of the log density that it affects."""

from typing import Any

import numpy as np

from pybugs.algebra.merge import merged
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Definition, Recursion, Schedule, Term, flatten
from pybugs.kernels.program import Linker
from pybugs.posterior.density import Density


class Blankets:
    def __init__(self, density: Density, linker: Linker) -> None:
        self.density, self.linker = density, linker
        self.schedule = density.space.schedule(density.stored())
        self.steps: list[Definition | Term] = [*flatten(self.schedule), *merged(density.terms)]
        self.links = density.space.links(self.steps)
        self._whole = np.ones(len(self.steps), bool)
        self._rank = np.arange(self.links.rows)
        number = {step: at for at, step in enumerate(self.steps)}
        for recursion in (item for item in self.schedule if isinstance(item, Recursion)):
            members = np.array([number[step] for step in recursion.steps])
            self._whole[members] = False
            rows = self.links.first[members][recursion.which] + recursion.rows
            self._rank[rows] = self.links.first[members[0]] + np.arange(len(rows))

    def programs(
        self, cells: np.ndarray, terms: bool = True, firsts: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A table of programs, and where each starts. Without `terms` they only store.

        There is one for each cell, or for each group of cells if `firsts` says where those begin.
        """
        links, firsts = self.links, np.arange(len(cells) + 1) if firsts is None else firsts
        group, row = links.closures(links.vertices(cells), firsts)
        stored = sum(step.count for step in self.steps if not isinstance(step, Term))
        kept = row < (links.rows if terms else stored)
        group, row = group[kept], row[kept]
        order = np.argsort(group * max(links.rows, 1) + self._rank[row], kind="stable")
        group, row = group[order], row[order]
        which = links.step_of(row)
        return self.linker.programs(
            self.steps, len(firsts) - 1, group, which, row - links.first[which], self._whole
        )

    def arguments(self, cells: np.ndarray, refresh: bool = True) -> dict[str, Any]:
        """What single-cell samplers choose their arguments from."""
        (table, starts), memory = self.programs(cells), self.density.space.memory
        found = {
            "count": len(cells),
            "cells": np.ascontiguousarray(cells),
            "densities": table,
            "starts": starts,
            "lows": memory.low[cells],
            "highs": memory.high[cells],
            "whole": memory.integer[cells].astype(np.int64),
        }
        if refresh:
            found["refreshes"], found["refresh_starts"] = self.programs(cells, terms=False)
        return found

    def after_changing(self, cells: np.ndarray) -> Schedule:
        """The items that bring stored cells up to date."""
        space = self.density.space
        return space.schedule(space.affected_by(join([cells]), flatten(self.schedule)))
