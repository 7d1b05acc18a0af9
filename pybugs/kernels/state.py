"""A chain's state vector: the cells of the memory, then their mirror, which holds gradients."""

import numpy as np

from pybugs.algebra.memory import Memory
from pybugs.kernels.emit import WIDEST
from pybugs.native import GENERATOR, HEADER, MIRROR


def new_state(
    memory: Memory, bits: np.random.BitGenerator, old: np.ndarray | None = None
) -> np.ndarray:
    """The memory's values, overlaid with those of an older state. `bits` must outlive it."""
    distance = memory.size + WIDEST
    state = np.zeros(2 * distance)
    state[HEADER : memory.size] = memory.value[HEADER:]
    if old is not None:
        kept = cells_of(old)
        state[: len(kept)] = kept
    state.view(np.int64)[[GENERATOR, MIRROR]] = bits.ctypes.bit_generator.value, distance
    return state


def cells_of(state: np.ndarray) -> np.ndarray:
    return state[: len(state) // 2 - WIDEST]


def gradient_of(state: np.ndarray) -> np.ndarray:
    return state[len(state) // 2 :]
