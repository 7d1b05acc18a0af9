"""The order in which a kernel visits its rows, a tile of several lanes at a time.

Fetching a cell for each lane costs more than most arithmetic. Where rows may come in any order,
grouping them by one index often lets a tile read a single cell, or a run of adjacent ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.algebra.ragged import expand_rows

RUN, ONE_CELL, ADJACENT, SCATTERED = range(4)  # the first holds through all tiles, the rest in each
_INSTRUCTIONS_A_LANE = {RUN: 0.0, ONE_CELL: 0.8, ADJACENT: 0.5, SCATTERED: 3.5}
_FEWEST_REGROUPED = 64  # rows
_MOST_TRIED = 4  # indices to group by


@dataclass(frozen=True)
class Tiles:
    rows: np.ndarray  # tile × lane; a lane that is not live repeats a row
    live: np.ndarray
    in_order: bool

    @classmethod
    def plain(cls, count: int, lanes: int) -> Tiles:
        places = np.arange(-(-count // lanes) * lanes).reshape(-1, lanes)
        return cls(np.minimum(places, count - 1), places < count, True)

    @classmethod
    def grouped(cls, column: np.ndarray, lanes: int) -> Tiles:
        order = np.argsort(column, kind="stable")
        firsts = np.flatnonzero(np.diff(column[order], prepend=-1))
        sizes = np.diff(firsts, append=len(order))
        group, place = expand_rows(-(-sizes // lanes) * lanes)
        rows = order[firsts[group] + np.minimum(place, sizes[group] - 1)]
        return cls(rows.reshape(-1, lanes), (place < sizes[group]).reshape(-1, lanes), False)

    def pattern(self, addresses: np.ndarray) -> int:
        if self.in_order and (np.diff(addresses) == 1).all():
            return RUN
        steps = addresses[self.rows] - addresses[self.rows[:, :1]]
        if not steps.any():
            return ONE_CELL
        adjacent = (steps == np.arange(self.rows.shape[1]))[self.live].all()
        return ADJACENT if adjacent else SCATTERED

    def table(self, columns: Sequence[np.ndarray], dtype: Any) -> np.ndarray:
        """Columns interleaved tile by tile, so that the loop reads one stream."""
        table = np.empty((len(self.rows), len(columns), self.rows.shape[1]), dtype)
        for at, column in enumerate(columns):
            table[:, at] = column if column.ndim == 2 else column[self.rows]
        return table


def best_tiles(count: int, lanes: int, columns: Sequence[np.ndarray], operations: int) -> Tiles:
    """The cheapest order for rows that read and add to these columns of addresses."""
    options = [Tiles.plain(count, lanes)]
    if lanes == 1 or count < _FEWEST_REGROUPED:
        return options[0]
    distinct = {column.tobytes(): column for column in columns}.values()
    narrow = sorted((c for c in distinct if np.ptp(c) < count // 2), key=np.ptp)
    options += [Tiles.grouped(column, lanes) for column in narrow[:_MOST_TRIED]]

    def cost(tiles: Tiles) -> float:
        fetching = sum(_INSTRUCTIONS_A_LANE[tiles.pattern(column)] for column in columns)
        return tiles.rows.size * (fetching + operations / 2)

    return min(options, key=cost) if len(options) > 1 else options[0]
