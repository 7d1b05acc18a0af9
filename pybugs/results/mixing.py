"""How well each monitored cell of a record has mixed."""

from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain

import numpy as np

from pybugs.engine.chains import cores
from pybugs.engine.monitors import FIXED, Monitor
from pybugs.engine.record import Record
from pybugs.engine.stores import Trace
from pybugs.results import diagnostics
from pybugs.results.diagnostics import ESS_BULK, ESS_TAIL, FIGURES, RHAT, SD

LARGEST_RHAT = 1.01
FEWEST_EFFECTIVE = 400
_BLOCK_VALUES = 2**16  # summarised at a time, to stay in the cache
_RUNNING_BLOCK = 2048  # cells

Block = tuple[Monitor, int, int]  # a range of its moving cells
Test = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (figures, roles) -> a truth for each cell


def unmixed(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    good = (table[:, RHAT] < LARGEST_RHAT) & (least_ess(table) >= FEWEST_EFFECTIVE)
    return ~good & (table[:, SD] != 0) & ~np.isnan(table[:, RHAT])


def least_ess(table: np.ndarray) -> np.ndarray:
    return np.fmin(table[:, ESS_BULK], table[:, ESS_TAIL])


def in_brief(names: list[str]) -> str:
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def _block_figures(block: Block) -> np.ndarray:
    monitor, start, end = block
    if isinstance(monitor.store, Trace):
        return diagnostics.figures(np.moveaxis(monitor.store.draws[:, :, start:end], 2, 0))
    return diagnostics.running_figures(monitor.store, slice(start, end))


class Mixing:
    """The figures of a record at one length. Each is computed once, and only when needed."""

    def __init__(self, record: Record, jobs: int | None = None) -> None:
        self.record, self.length, self._jobs = record, record.length, jobs or cores()
        self._done: dict[Block, np.ndarray] = {}

    def _blocks(self, monitor: Monitor) -> list[Block]:
        traced = max(1, _BLOCK_VALUES // max(1, self.length * self.record.settings.chains))
        width = traced if isinstance(monitor.store, Trace) else _RUNNING_BLOCK
        return [(monitor, start, start + width) for start in range(0, len(monitor.moving), width)]

    def _computed(self) -> Iterator[tuple[Block, np.ndarray]]:
        """Blocks that are new, as they get their figures; the caller may stop at any one."""
        blocks = [b for m in self.record.monitors for b in self._blocks(m) if b not in self._done]
        pool = ThreadPoolExecutor(self._jobs)
        try:
            for block, table in zip(blocks, pool.map(_block_figures, blocks)):
                self._done[block] = table
                yield block, table
        finally:
            pool.shutdown(cancel_futures=True)

    def row(self, monitor: Monitor, cell: int) -> np.ndarray:
        """The figures of one moving cell."""
        return _block_figures((monitor, cell, cell + 1))[0]

    def failing_sizes(self, names: Container[str]) -> list[float]:
        """The bulk ESS of each cell of these variables that has not mixed."""
        sizes: list[float] = []
        for block in (b for m in self.record.monitors if m.name in names for b in self._blocks(m)):
            if block not in self._done:
                self._done[block] = _block_figures(block)
            table = self._done[block]
            sizes += table[unmixed(table, block[0].roles), ESS_BULK].tolist()
        return sizes

    def first_failure(
        self, spared: Container[str], on_tick: Callable[[], None]
    ) -> tuple[Monitor, int] | None:
        """A moving cell that has not mixed: the slowest of the first block that has one."""
        for (monitor, start, _), table in chain(list(self._done.items()), self._computed()):
            on_tick()
            if monitor.name not in spared and (short := unmixed(table, monitor.roles)).any():
                return monitor, start + int(np.argmin(np.where(short, least_ess(table), np.inf)))
        return None

    @cached_property
    def tables(self) -> dict[Monitor, np.ndarray]:
        """FIGURES for the listed cells of each monitor."""
        for _ in self._computed():
            pass
        tables = {}
        for monitor in self.record.monitors:
            table = tables[monitor] = np.full((len(monitor.listed), len(FIGURES)), np.nan)
            fixed = monitor.roles == FIXED
            table[fixed] = diagnostics.figures(
                monitor.known.reshape(-1, 1, 1)[monitor.listed[fixed]]
            )
            if len(monitor.moving):
                table[~fixed] = np.concatenate([self._done[b] for b in self._blocks(monitor)])
        return tables

    def named(self, test: Test, spared: Container[str] = ()) -> str:
        """The cells that a test picks, in brief."""
        parts = []
        for monitor, table in self.tables.items():
            picked = monitor.listed[test(table, monitor.roles) & (monitor.name not in spared)]
            if len(picked) > 2:
                parts.append(f"{monitor.name} ({len(picked):,} cells)")
            else:
                parts += map(self.record.recipe.labels.named, monitor.labels(picked))
        return in_brief(parts)

    def _extreme(self, pick: Callable[[np.ndarray], np.ndarray]) -> tuple[float, str]:
        """The largest value of a figure among all cells, and whose it is."""
        values = {
            m: np.nan_to_num(pick(t), nan=-np.inf, posinf=np.inf) for m, t in self.tables.items()
        }
        monitor = max(values, key=lambda monitor: values[monitor].max())
        at = np.argmax(values[monitor], keepdims=True)
        node = monitor.labels(monitor.listed[at])[0]
        return float(values[monitor].max()), self.record.recipe.labels.named(node)

    @property
    def worst(self) -> str:
        rhat, loosest = self._extreme(lambda table: table[:, RHAT])
        ess, slowest = self._extreme(lambda table: -least_ess(table))
        if rhat < 0:
            return ""
        return f"largest R-hat {rhat:.3f} ({loosest}), smallest ESS {-ess:,.0f} ({slowest})"
