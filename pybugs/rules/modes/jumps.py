"""Metropolis-Hastings moves that cross from one region of a landscape to another.

A *jump* proposes from a mixture of multivariate t's. Half of the time it keeps the standardised
residual that the chain has in its own region, which cancels much of the misfit in many dimensions
(the Warp-U sampler of Wang, Jones and Meng 2022). Either way the ratio is that of density over
mixture. A *leap* proposes one coordinate from a histogram, for modes that combine freely.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pybugs import thresholds
from pybugs.algebra.memory import KNOWN, Memory
from pybugs.kernels.program import Invocation, bind
from pybugs.native import WORK, Cells, Program, State, routine, run, shift
from pybugs.native.random import choose, exponential, gamma, normal, uniform
from pybugs.rules.modes.landscape import Landscape
from pybugs.rules.modes.mixture import FREEDOM, Region
from pybugs.rules.smooth.nuts import copy

CHANCE, REGIONS, JUMPS, LINES, LEAPS = range(5)  # the control cells
BINS = 48  # of a histogram, all of equal probability
_MOST_LINES = 1000


@dataclass(frozen=True, eq=False)
class Proposals:
    """The cells that the moves read."""

    control: np.ndarray
    shares: np.ndarray
    regions: np.ndarray  # a row for each: its log volume, centre and root
    lines: np.ndarray  # a row for each: its coordinate, and the edges of its bins

    @classmethod
    def allocated(cls, memory: Memory, size: int) -> Proposals:
        def cells(*shape: int) -> np.ndarray:
            return memory.allocate(math.prod(shape), KNOWN, 0.0).reshape(shape)

        width = 1 + size + (size * size if size <= thresholds.MOST_FOR_COVARIANCE else size)
        most = int(np.clip(40_000 // width, 6, thresholds.MOST_REGIONS))
        return cls(
            cells(5), cells(most), cells(most, width), cells(min(size, _MOST_LINES), BINS + 2)
        )

    def moves(self, memory: Memory, landscape: Landscape) -> list[Invocation]:
        size, width = landscape.size, self.regions.shape[1]
        shared = {"value": landscape.value, "q": landscape.q, "control": self.control}
        scratch = memory.allocate(2 * size + len(self.shares))
        mixture = {"size": size, "width": width, "shares": self.shares, "regions": self.regions}
        return [
            bind(jump, scratch=scratch, **mixture, **shared),
            bind(leap, lines=self.lines, **shared),
        ]

    def store(
        self, state: np.ndarray, regions: Sequence[Region], shares: np.ndarray,
        lines: Mapping[int, np.ndarray],
    ) -> None:  # fmt: skip
        for cells, one in zip(self.regions, regions):
            state[cells] = np.concatenate([[one.log_volume], one.centre, one.root.ravel()])
        for cells, (coordinate, edges) in zip(self.lines, lines.items()):
            state[cells] = [coordinate, *edges]
        state[self.shares[: len(shares)]] = shares
        state[self.control[[REGIONS, LINES]]] = len(regions), min(len(lines), len(self.lines))


@routine
def _standardise(q: Cells, size: int, width: int, region: Cells, z: Cells) -> float:
    """Returns the squared length of z."""
    centre, root, square = shift(region, 1), shift(region, 1 + size), 0.0
    for i in range(size):
        gap, diagonal = q[i] - centre[i], i
        if width > 1 + 2 * size:
            for j in range(i):
                gap -= root[i * size + j] * z[j]
            diagonal = i * size + i
        z[i] = gap / root[diagonal]
        square += z[i] * z[i]
    return square


@routine
def _place(q: Cells, size: int, width: int, region: Cells, z: Cells) -> None:
    """The inverse of `_standardise`."""
    centre, root = shift(region, 1), shift(region, 1 + size)
    for i in range(size):
        if width > 1 + 2 * size:
            q[i] = centre[i]
            for j in range(i + 1):
                q[i] += root[i * size + j] * z[j]
        else:
            q[i] = centre[i] + root[i] * z[i]


@routine
def _log_mixture(
    q: Cells, size: int, width: int, count: int, shares: Cells, regions: Cells, z: Cells,
    parts: Cells,
) -> float:  # fmt: skip
    """Up to a constant. `parts` gets each region's term, relative to the largest."""
    top, total = -math.inf, 0.0
    for k in range(count):
        region = shift(regions, k * width)
        square = _standardise(q, size, width, region, z)
        parts[k] = math.log(shares[k]) - region[0]
        parts[k] -= 0.5 * (FREEDOM + size) * math.log(1 + square / FREEDOM)
        top = max(top, parts[k])
    for k in range(count):
        parts[k] = math.exp(parts[k] - top)
        total += parts[k]
    return top + math.log(total)


@routine
def jump(
    state: State, value: Program, q: Cells, size: int, width: int, control: Cells, shares: Cells,
    regions: Cells, scratch: Cells,
) -> None:  # fmt: skip
    count = int(control[REGIONS])
    kept, z, parts = scratch, shift(scratch, size), shift(scratch, 2 * size)
    height = run(state, value) if control[JUMPS] else 0.0
    for _ in range(int(control[JUMPS])):
        copy(q, kept, size)
        weight = height - _log_mixture(q, size, width, count, shares, regions, z, parts)
        target = choose(state, shares, count)
        if uniform(state) < 0.5:
            own = choose(state, parts, count)
            if own == target:
                continue
            _standardise(q, size, width, shift(regions, own * width), z)
        else:
            spread = math.sqrt(0.5 * FREEDOM / gamma(state, 0.5 * FREEDOM))
            for i in range(size):
                z[i] = spread * normal(state)
        _place(q, size, width, shift(regions, target * width), z)
        new = run(state, value)
        proposed = new - _log_mixture(q, size, width, count, shares, regions, z, parts)
        if weight - exponential(state) < proposed < math.inf:
            height = new
        else:
            copy(kept, q, size)
    state[WORK] += control[JUMPS] * (400 + 60 * size + count * (400 + 5 * width))


@routine
def leap(state: State, value: Program, q: Cells, control: Cells, lines: Cells) -> None:
    height = run(state, value) if control[LEAPS] else 0.0
    for _ in range(int(control[LEAPS])):
        line = shift(lines, (BINS + 2) * int(control[LINES] * uniform(state)))
        k, edges, own = int(line[0]), shift(line, 1), 0
        old, target = q[k], int(BINS * uniform(state))
        if not edges[0] <= old < edges[BINS]:
            continue
        while edges[own + 1] <= old:
            own += 1
        q[k] = edges[target] + (edges[target + 1] - edges[target]) * uniform(state)
        new = run(state, value)
        widening = (edges[target + 1] - edges[target]) / (edges[own + 1] - edges[own])
        if height - exponential(state) < new + math.log(widening) < math.inf:
            height = new
        else:
            q[k] = old
    state[WORK] += 350 * control[LEAPS]
