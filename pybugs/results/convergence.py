"""Whether the draws of a record can be trusted, in figures and in plain words."""

from collections.abc import Callable, Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np

from pybugs.engine.chains import cores
from pybugs.engine.improper import ASTRONOMICAL
from pybugs.engine.monitors import CONTINUOUS, FIXED, Monitor
from pybugs.engine.record import DIVERGENCES, Record
from pybugs.engine.stores import Trace
from pybugs.results import diagnostics
from pybugs.results.diagnostics import ESS_BULK, ESS_TAIL, FIGURES, MEAN, RHAT, SD
from pybugs.results.modes import ModeVerdict, in_brief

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


def _not_numbers(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    return np.isnan(table[:, MEAN]) & np.isnan(table[:, RHAT]) & (roles != FIXED)


def _stuck(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    return (table[:, SD] == 0) & (roles == CONTINUOUS)


def _runaway(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """Only sampled unknowns: vague proper priors rightly give such values to other nodes."""
    return (roles == CONTINUOUS) & (np.fmax(abs(table[:, MEAN]), table[:, SD]) > ASTRONOMICAL)


def _block_figures(block: Block) -> np.ndarray:
    monitor, start, end = block
    if isinstance(monitor.store, Trace):
        return diagnostics.figures(np.moveaxis(monitor.store.draws[:, :, start:end], 2, 0))
    return diagnostics.running_figures(monitor.store, slice(start, end))


class Assessment:
    """The figures of a record at one length. Each is computed once, and only when needed."""

    def __init__(self, record: Record, jobs: int | None = None) -> None:
        self.record, self.length, self._jobs = record, record.length, jobs or cores()
        self._done: dict[Block, np.ndarray] = {}
        self.suspect: tuple[Monitor, int] | None = None  # a moving cell that has not converged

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

    def more_would_help(
        self, suspect: tuple[Monitor, int] | None, on_tick: Callable[[], None]
    ) -> bool:
        """Whether some node is merely short of draws. The last check's `suspect` is tried first."""
        if self.record.hopeless:
            return False
        spared = self._modes.lost_causes
        if suspect is not None and suspect[0].name not in spared:
            monitor, cell = suspect
            if unmixed(_block_figures((monitor, cell, cell + 1)), monitor.roles).any():
                self.suspect = suspect
                return True
        for (monitor, start, _), table in self._computed():
            on_tick()
            if monitor.name not in spared and (short := unmixed(table, monitor.roles)).any():
                worst = int(np.argmin(np.where(short, least_ess(table), np.inf)))
                self.suspect = monitor, start + worst
                return True
        return False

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

    @cached_property
    def _modes(self) -> ModeVerdict:
        monitors, figures = {one.name: one for one in self.record.monitors}, {}
        for marker in (m for mode in self.record.findings.modes for m in mode.markers):
            if (monitor := monitors.get(marker.variable)) and len(monitor.moving):
                # Where only other cells of the variable are monitored, one of those must do.
                cell = int(np.argmin(abs(monitor.moving - marker.position)))
                figures[marker] = _block_figures((monitor, cell, cell + 1))[0]
        return ModeVerdict(self.record, figures)

    def _named(self, test: Test, spared: Container[str] = ()) -> str:
        """The cells that a test picks, in brief."""
        parts = []
        for monitor, table in self.tables.items():
            picked = monitor.listed[test(table, monitor.roles) & (monitor.name not in spared)]
            if len(picked) > 2:
                parts.append(f"{monitor.name} ({len(picked):,} cells)")
            else:
                parts += monitor.labels(picked)
        return in_brief(parts)

    def _extreme(self, pick: Callable[[np.ndarray], np.ndarray]) -> tuple[float, str]:
        """The largest value of a figure among all cells, and whose it is."""
        values = {
            m: np.nan_to_num(pick(t), nan=-np.inf, posinf=np.inf) for m, t in self.tables.items()
        }
        monitor = max(values, key=lambda monitor: values[monitor].max())
        at = np.argmax(values[monitor], keepdims=True)
        return float(values[monitor].max()), monitor.labels(monitor.listed[at])[0]

    @property
    def worst(self) -> str:
        rhat, loosest = self._extreme(lambda table: table[:, RHAT])
        ess, slowest = self._extreme(lambda table: -least_ess(table))
        if rhat < 0:
            return ""
        return f"largest R-hat {rhat:.3f} ({loosest}), smallest ESS {-ess:,.0f} ({slowest})"

    @property
    def verdict(self) -> str:
        verdict = "NOT CONVERGED, so do not rely on these figures" if self.faults else "Converged"
        if self.tables and (worst := self.worst):
            verdict += f": {worst}"
        if self.record.prior_only:
            return f"Nothing is observed, so these are prior draws. {verdict}."
        return f"{verdict}."

    @property
    def warnings(self) -> list[str]:
        record, ending = self.record, []
        if not record.finished:
            ending = [f"the run was interrupted after {self.length:,} draws a chain"]
        elif self.faults and record.settings.draws is None and not self.hopeless:
            ending = [
                f"the run stopped at its cap, with {self.length:,} draws a chain; ask for more"
                " draws, or check that the data identify the nodes named"
            ]
        faults = [f"not converged: {fault}" for fault in self.faults]
        return [*record.notes, *self.remarks, *faults, *ending]

    @property
    def hopeless(self) -> bool:
        """Whether something is wrong that more draws cannot mend."""
        tests = (_not_numbers, _stuck, _runaway)
        if self.record.hopeless or any(map(self._named, tests)):
            return True
        return not self._named(unmixed, self._modes.lost_causes)

    @cached_property
    def faults(self) -> list[str]:
        """Why the run has not converged; empty if it has."""
        if not any(len(monitor.moving) for monitor in self.record.monitors):
            return []
        if self.length < diagnostics.FEWEST_DRAWS:
            return [f"{self.length} draws a chain are too few to judge"]
        faults = []
        if names := self._named(_not_numbers):
            faults.append(
                f"some draws of {names} are not numbers; look for a function or distribution"
                " whose argument can leave its range"
            )
        if names := self._named(_stuck) or self.record.stuck:
            faults.append(
                f"the chains are stuck: {names} never moved; look for constraints that leave no"
                " room, or try other starting values"
            )
        if names := self.record.unfollowed:
            faults.append(
                f"below a cut, {names} could not always be drawn given the values above it; check"
                " that all of those leave the data possible, and that the data identify these nodes"
            )
        if names := self._named(_runaway):
            faults.append(f"{names} drifted beyond {ASTRONOMICAL:g}; the posterior seems improper")
        elif self.record.overflowed:
            faults.append(
                f"a parameter drifted beyond {ASTRONOMICAL:g}; the posterior seems improper"
            )
        faults += self._modes.faults()
        if names := self._named(unmixed, spared := self._modes.lost_causes):
            faults.append(
                f"R-hat should be below {LARGEST_RHAT} and ESS at least {FEWEST_EFFECTIVE}, which"
                f" fails for {names}: {self.worst}"
            )
        elif spared and (faults or self._named(unmixed)):
            faults = faults or [f"the chains move too seldom between the modes: {self.worst}"]
            if sound := [m.name for m in self.tables if m.name not in spared and len(m.moving)]:
                faults[-1] += f"; {in_brief(sound)} converged, and can be relied on"
        if faults and self.record.improper:
            faults[-1] += f"; try a proper prior for {self.record.improper}, not an improper one"
        return faults

    @cached_property
    def remarks(self) -> list[str]:
        """What deserves a warning without being a failure to converge."""
        remarks = []
        if self.length >= diagnostics.FEWEST_DRAWS:
            if names := self._named(
                lambda t, roles: (t[:, SD] == 0) & ~np.isin(roles, (CONTINUOUS, FIXED))
            ):
                remarks.append(f"{names} kept one value in all chains; R-hat and ESS do not apply")
            remarks += self._modes.remarks()
        if names := self._named(lambda table, roles: np.isinf(table[:, MEAN])):
            remarks.append(f"some values of {names} are infinite")
        if names := self._named(lambda table, roles: np.isnan(table[:, MEAN]) & (roles == FIXED)):
            remarks.append(f"the data give {names} no value that is a number")
        if DIVERGENCES in self.record.extras:
            if count := int(self.record.per_draw(DIVERGENCES).sum()):
                sweeps = self.length * self.record.settings.chains * self.record.settings.thin
                remarks.append(
                    f"the gradient sampler diverged {count:,} time{'s' * (count > 1)} in {sweeps:,}"
                    " sweeps; above 1 in 1,000, compare with the gibbs sampler"
                )
        return remarks
