"""The draws of a run, and their summary."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pybugs.graph.variables import label
from pybugs.results.diagnostics import FIGURES, figures


@dataclass
class Fit:
    draws: dict[str, np.ndarray]  # chain × draw × dimensions, NaN where undefined
    seed: int
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.draws[name]

    @cached_property
    def _summary(self) -> dict[str, dict[str, float]]:
        rows = {}
        for name, draws in self.draws.items():
            by_node = np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0)
            indices = list(np.ndindex(draws.shape[2:]))
            for start in range(0, len(by_node), 32):
                block = np.ascontiguousarray(by_node[start : start + 32])
                for index, row in zip(indices[start:], figures(block).tolist()):
                    rows[label(name, (i + 1 for i in index))] = dict(zip(FIGURES, row))
        return rows

    def summary(self) -> dict[str, dict[str, float]]:
        return self._summary
