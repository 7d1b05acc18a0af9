"""Where recorded rows go: whole traces, or running sums whose size does not grow."""

import errno
import math
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from pybugs.errors import BugsError
from pybugs.native import Floats, routine, shift

MOST_BYTES_IN_MEMORY = 2**29  # beyond them, draws are backed by temporary files
ORIGIN, SQUARES, FIRST_BATCH = range(3)  # the rows of a chain's running sums
_WIDE = 100_000  # cells; wider variables get fewer batches


def claim(file: IO[bytes], size: int, folder: str | Path) -> None:
    """Take room now, for writers that would end the process on a full disk. Raises OSError."""
    if size > shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)


def allocate(*shape: int, on_disk: bool = False) -> np.ndarray:
    size = 8 * math.prod(shape)
    if size <= MOST_BYTES_IN_MEMORY and not on_disk:
        return np.empty(shape)
    try:
        with tempfile.TemporaryFile() as file:
            claim(file, size, tempfile.gettempdir())
            return np.asarray(np.memmap(file, float, "w+", shape=shape))
    except OSError as error:
        raise BugsError(
            f"{size / 1e9:,.1f} GB of draws do not fit in the temporary folder ({error.strerror});"
            " monitor fewer nodes, or keep fewer draws and thin them"
        ) from None


@dataclass
class Trace:
    values: np.ndarray  # chain × draw × cell, with room for draws to come
    length: int = 0

    @classmethod
    def empty(cls, chains: int, cells: int) -> Trace:
        return cls(np.empty((chains, 0, cells)))

    @property
    def draws(self) -> np.ndarray:
        return self.values[:, : self.length]

    def reserve(self, length: int, on_disk: bool = False) -> None:
        chains, room, cells = self.values.shape
        if length > room:
            larger = allocate(chains, length, cells, on_disk=on_disk)
            larger[:, : self.length] = self.draws
            self.values = larger

    def add(self, rows: Sequence[np.ndarray]) -> None:
        """`rows` has a draw × cell array for each chain."""
        end = self.length + len(rows[0])
        for own, new in zip(self.values, rows):
            own[self.length : end] = new
        self.length = end


@routine
def add_to_sums(
    rows: Floats, count: int, width: int, sums: Floats, done: int, batches: int
) -> None:
    """Add rows to a chain's running sums, merging its batches in pairs when all are full."""
    origin, squares = shift(sums, ORIGIN * width), shift(sums, SQUARES * width)
    first, size = shift(sums, FIRST_BATCH * width), 1
    while done > size * batches:
        size *= 2
    for at in range(done, done + count):
        row = shift(rows, (at - done) * width)
        if at == 0:
            for k in range(width):
                origin[k] = row[k]
        if at == size * batches:
            size *= 2
            for b in range(batches):
                merged, pair = shift(first, b * width), shift(first, 2 * b * width)
                for k in range(width):
                    merged[k] = pair[k] + pair[width + k] if 2 * b < batches else 0.0
        batch = shift(first, at // size * width)
        for k in range(width):
            step = row[k] - origin[k]
            batch[k] += step
            squares[k] += step * step


@dataclass
class RunningSums:
    """Sums of squares, and sums by batch, of each chain's distances from its first draw."""

    values: np.ndarray  # chain × (ORIGIN, SQUARES, batches) × cell
    length: int = 0

    @classmethod
    def of(cls, trace: Trace) -> RunningSums:
        chains, _, cells = trace.values.shape
        sums = cls(np.zeros((chains, FIRST_BATCH + (32 if cells < _WIDE else 16), cells)))
        sums.add(list(trace.draws))
        return sums

    @property
    def batches(self) -> int:
        return self.values.shape[1] - FIRST_BATCH

    @property
    def batch_size(self) -> int:
        return 1 << (max(self.length - 1, 0) // self.batches).bit_length()

    def add(self, rows: Sequence[np.ndarray]) -> None:
        for own, new in zip(self.values, rows):
            add_to_sums(np.ascontiguousarray(new), *new.shape, own, self.length, self.batches)
        self.length += len(rows[0])
