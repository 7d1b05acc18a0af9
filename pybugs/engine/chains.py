"""Chains: threads over one compiled plan, each with its own state and random streams."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from pybugs.algebra.memory import Memory
from pybugs.kernels.state import cells_of, new_state
from pybugs.native import ENTRY_WORDS, GENERATOR, Floats, Ints, Program, State, routine, run, shift

Result = TypeVar("Result")
NOTHING = np.zeros((1, ENTRY_WORDS), np.int64)  # the empty program
TICK_SECONDS = 0.1
_STOP, _SWEEPS, _OUTPUT_GENERATOR = range(3)  # what a running chain shares with Python
_CONTROL_CELLS = 32  # so that no two chains write to one cache line


class Stopped(Exception):
    """Another chain has failed, or the user has interrupted the run."""


@routine
def advance(
    state: State, sweep: Program, output: Program, draws: int, thin: int,
    cells: Ints, count: int, trace: Floats, control: Floats,
) -> None:  # fmt: skip
    """Record a row after every `thin` sweeps, until `draws` rows are done or told to stop."""
    own = state[GENERATOR]
    for draw in range(draws):
        for _ in range(thin):
            if control[_STOP] != 0:
                return
            run(state, sweep)
            control[_SWEEPS] += 1
        state[GENERATOR] = control[_OUTPUT_GENERATOR]
        run(state, output)
        state[GENERATOR] = own
        row = shift(trace, draw * count)
        for k in range(count):
            row[k] = state[cells[k]]


@dataclass(frozen=True)
class Position:
    """Where a chain stands: how its state differs from a new one, and its random streams."""

    changed: np.ndarray
    values: np.ndarray
    streams: np.ndarray


class Chain:
    """All that decides its future is the state vector and the states of the bit generators.

    Output has a stream of its own, so that what is monitored does not steer the chain.
    """

    def __init__(self, seed: np.random.SeedSequence, memory: Memory) -> None:
        self.bits, self._output_bits = np.random.SFC64(seed), np.random.SFC64(seed.spawn(1)[0])
        self.random = np.random.Generator(self.bits)
        self.state = new_state(memory, self.bits)
        self._control = np.zeros(_CONTROL_CELLS)
        address = self._output_bits.ctypes.bit_generator.value
        self._control.view(np.int64)[_OUTPUT_GENERATOR] = address

    @property
    def sweeps(self) -> int:
        """How many it has run in this process; another thread may look at any time."""
        return int(self._control[_SWEEPS])

    def stop(self, stopped: bool = True) -> None:
        self._control[_STOP] = stopped

    def fit_to(self, memory: Memory) -> None:
        """Make room for the cells that were allocated since the chain began."""
        if len(cells_of(self.state)) < memory.size:
            self.state = new_state(memory, self.bits, self.state)

    def record(
        self, sweep: np.ndarray, draws: int, cells: np.ndarray, output: np.ndarray = NOTHING,
        thin: int = 1,
    ) -> np.ndarray:  # fmt: skip
        """Run `draws` × `thin` sweeps, and return the cells after every `thin`-th."""
        trace, cells = np.empty((draws, len(cells))), np.ascontiguousarray(cells, np.int64)
        advance(self.state, sweep, output, draws, thin, cells, len(cells), trace, self._control)
        if self._control[_STOP]:
            raise Stopped
        return trace

    def position(self, memory: Memory) -> Position:
        self.fit_to(memory)
        new = new_state(memory, self.bits)
        changed = np.flatnonzero(self.state.view(np.int64) != new.view(np.int64))
        states: list[Any] = [self.bits.state, self._output_bits.state]
        words = [[*s["state"]["state"].tolist(), s["has_uint32"], s["uinteger"]] for s in states]
        return Position(changed, self.state[changed], np.array(words, np.uint64))

    def move_to(self, position: Position, memory: Memory) -> None:
        self.state = new_state(memory, self.bits)
        self.state[position.changed] = position.values
        for bits, words in zip((self.bits, self._output_bits), position.streams):
            spare = {"has_uint32": int(words[4]), "uinteger": int(words[5])}
            state: Any = {"bit_generator": "SFC64", "state": {"state": words[:4]}, **spare}
            bits.state = state


class Chains:
    def __init__(self, count: int, seed: int, memory: Memory, jobs: int | None) -> None:
        self.all = [Chain(one, memory) for one in np.random.SeedSequence(seed).spawn(count)]
        self.jobs = min(count, jobs or cores())
        self.on_tick: Callable[[], None] = lambda: None  # while `each` waits; it may raise
        self._pool = ThreadPoolExecutor(self.jobs)  # its threads end when this object does

    def each(self, work: Callable[[Chain], Result]) -> Sequence[Result]:
        """Do the same work on every chain, side by side. If one fails, all stop within a sweep."""
        futures = []
        with one_blas_thread():
            try:
                for chain in self.all:
                    chain.stop(False)
                    futures.append(self._pool.submit(work, chain))
                while True:
                    done, waiting = wait(futures, TICK_SECONDS, FIRST_EXCEPTION)
                    results = [future.result() for future in futures if future in done]
                    if not waiting:
                        return results
                    self.on_tick()
            except BaseException:
                for chain in self.all:
                    chain.stop()
                wait(futures)
                raise


def cores() -> int:
    """How many this process may use, which in a container or batch job is not how many exist."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> Any:
    """A context in which results do not depend on the cores, and chains do not fight for them."""
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1)


@lru_cache(maxsize=1)
def _libraries(with_scipys_blas: bool) -> ThreadpoolController:
    """Finding the loaded libraries is slow, so it is repeated only when there is a new one."""
    return ThreadpoolController()
