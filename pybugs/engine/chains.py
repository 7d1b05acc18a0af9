"""Chains: threads over one compiled plan, each with its own state and random stream."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from pybugs.algebra.memory import Memory
from pybugs.kernels.state import cells_of, new_state
from pybugs.native import ENTRY_WORDS
from pybugs.samplers.sweeps import advance

Result = TypeVar("Result")
NOTHING = np.zeros((1, ENTRY_WORDS), np.int64)  # the empty program
_BATCH_WORK = 3e8  # a tenth of a second or so: how often a chain looks up


class Stopped(Exception):
    """Another chain has failed, or the user has interrupted the run."""


class Chain:
    """All that decides its future is the state vector and the state of the bit generator."""

    def __init__(self, seed: np.random.SeedSequence, memory: Memory, stop: threading.Event) -> None:
        self.bits = np.random.SFC64(seed)
        self.random = np.random.Generator(self.bits)
        self.state = new_state(memory, self.bits)
        self.stop = stop
        self.on_progress: Callable[[int], None] = lambda sweeps: None

    def fit_to(self, memory: Memory) -> None:
        """Make room for the cells that were allocated since the chain began."""
        if len(cells_of(self.state)) < memory.size:
            self.state = new_state(memory, self.bits, self.state)

    def record(
        self, sweep: np.ndarray, draws: int, cells: np.ndarray, output: np.ndarray = NOTHING,
        thin: int = 1,
    ) -> np.ndarray:  # fmt: skip
        """Run `draws` × `thin` sweeps, and return the cells after every `thin`-th."""
        trace, done = np.empty((draws, len(cells))), 0
        cells = np.ascontiguousarray(cells, np.int64)
        while done < draws:
            if self.stop.is_set():
                raise Stopped
            rest = (cells, len(cells), trace[done:], _BATCH_WORK)
            new = int(advance(self.state, sweep, output, draws - done, thin, *rest))
            done += new
            self.on_progress(new * thin)
        return trace


class Chains:
    def __init__(self, count: int, seed: int, memory: Memory, jobs: int | None) -> None:
        self._stop = threading.Event()
        seeds = np.random.SeedSequence(seed).spawn(count)
        self.all = [Chain(one, memory, self._stop) for one in seeds]
        self.jobs = min(count, jobs or os.cpu_count() or 1)

    def each(self, work: Callable[[Chain], Result]) -> Sequence[Result]:
        """Do the same work on every chain, side by side."""
        self._stop.clear()
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                return list(pool.map(work, self.all))
            except BaseException:
                self._stop.set()
                raise
