"""Chains: threads over one compiled plan, each with its own state and random streams."""

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from pybugs.algebra.memory import Memory
from pybugs.kernels.state import cells_of, new_state
from pybugs.native import ENTRY_WORDS, GENERATOR, Floats, Ints, Program, State, routine, run, shift
from pybugs.native.random import uniform

NOTHING = np.zeros((1, ENTRY_WORDS), np.int64)  # the empty program
TICK_SECONDS = 0.1
# What a running chain shares with Python. The last three seed the stream for its output.
_STOP, _SWEEPS, _OUTPUT_GENERATOR, _KEY, _OTHER_KEY, _DRAWS = range(6)
_SEED = slice(_KEY, _DRAWS + 1)
_MIXING_STEPS = 18  # as SFC64's author seeds it from three words
_CONTROL_CELLS = 32  # so that no two chains write to one cache line


class Stopped(Exception):
    """Another chain has failed, or the user has interrupted the run."""


@routine
def advance(
    state: State, sweep: Program, output: Program, draws: int, thin: int,
    cells: Ints, count: int, trace: Floats, control: Floats, output_words: Floats,
) -> None:  # fmt: skip
    """Record a row after every `thin` sweeps, until `draws` rows are done or told to stop."""
    own = state[GENERATOR]
    for draw in range(draws):
        for _ in range(thin):
            if control[_STOP] != 0:
                return
            run(state, sweep)
            control[_SWEEPS] += 1
        control[_DRAWS] += 1
        if output[0] != 0:
            for k in range(4):
                output_words[k] = control[_KEY + k]
            state[GENERATOR] = control[_OUTPUT_GENERATOR]
            for _ in range(_MIXING_STEPS):
                uniform(state)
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
    generator: np.ndarray
    output_seed: np.ndarray


class Chain:
    """All that decides its future is the state vector and the state of the bit generator.

    Output has a stream of its own, seeded anew for each draw, so that what is monitored changes
    neither the chain nor the draws of nodes that were integrated out.
    """

    def __init__(self, seed: np.random.SeedSequence, memory: Memory) -> None:
        self.bits, self._output_bits = np.random.SFC64(seed), np.random.SFC64(seed.spawn(1)[0])
        self.random = np.random.Generator(self.bits)
        self.state = new_state(memory, self.bits)
        self._control, output = np.zeros(_CONTROL_CELLS), self._output_bits.ctypes
        self._control[[_KEY, _OTHER_KEY]] = np.random.Generator(self._output_bits).random(2)
        self._control.view(np.int64)[_OUTPUT_GENERATOR] = output.bit_generator.value
        words = (ctypes.c_double * 4).from_address(output.state_address)
        self._output_words = np.ctypeslib.as_array(words)

    @classmethod
    def at(cls, position: Position, memory: Memory) -> Chain:
        chain = cls(np.random.SeedSequence(0), memory)
        chain.move_to(position, memory)
        return chain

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
        shared = self._control, self._output_words
        advance(self.state, sweep, output, draws, thin, cells, len(cells), trace, *shared)
        if self._control[_STOP]:
            raise Stopped
        return trace

    def position(self, memory: Memory) -> Position:
        self.fit_to(memory)
        new = new_state(memory, self.bits)
        changed = np.flatnonzero(self.state.view(np.int64) != new.view(np.int64))
        bits: Any = self.bits.state
        words = [*bits["state"]["state"].tolist(), bits["has_uint32"], bits["uinteger"]]
        seed = self._control[_SEED].copy()
        return Position(changed, self.state[changed], np.array(words, np.uint64), seed)

    def move_to(self, position: Position, memory: Memory) -> None:
        self.state, words = new_state(memory, self.bits), position.generator
        self.state[position.changed], self._control[_SEED] = position.values, position.output_seed
        spare = {"has_uint32": int(words[4]), "uinteger": int(words[5])}
        bits: Any = {"bit_generator": "SFC64", "state": {"state": words[:4]}, **spare}
        self.bits.state = bits


class Chains:
    def __init__(self, count: int, seed: int | list[int], memory: Memory, jobs: int | None) -> None:
        self.all = [Chain(one, memory) for one in np.random.SeedSequence(seed).spawn(count)]
        self.jobs = min(count, jobs or cores())
        self.on_tick: Callable[[], None] = lambda: None  # while `each` waits; it may raise
        self._pool = ThreadPoolExecutor(self.jobs)  # its threads end when this object does

    def each[Result](self, work: Callable[[Chain], Result]) -> Sequence[Result]:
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
    return os.process_cpu_count() or 1


def one_blas_thread() -> Any:
    """A context in which results do not depend on the cores, and chains do not fight for them."""
    return _libraries("scipy.linalg" in sys.modules).limit(limits=1)


@lru_cache(maxsize=1)
def _libraries(with_scipys_blas: bool) -> ThreadpoolController:
    """Finding the loaded libraries is slow, so it is repeated only when there is a new one."""
    return ThreadpoolController()
