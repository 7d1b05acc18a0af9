"""Whether the draws of a record can be trusted, in plain words."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pybugs.engine.improper import ASTRONOMICAL
from pybugs.engine.monitors import CONTINUOUS, FIXED, Monitor
from pybugs.engine.record import DIVERGENCES
from pybugs.results import diagnostics
from pybugs.results.causes import Cause, is_crawling, ridge_causes, ridge_remarks
from pybugs.results.diagnostics import MEAN, RHAT, SD
from pybugs.results.mixing import FEWEST_EFFECTIVE, LARGEST_RHAT, Mixing, in_brief, unmixed
from pybugs.results.modes import ModeVerdict


def _not_numbers(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    return np.isnan(table[:, MEAN]) & np.isnan(table[:, RHAT]) & (roles != FIXED)


def _stuck(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    return (table[:, SD] == 0) & (roles == CONTINUOUS)


def _runaway(table: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """Only sampled unknowns: vague proper priors rightly give such values to other nodes."""
    return (roles == CONTINUOUS) & (np.fmax(abs(table[:, MEAN]), table[:, SD]) > ASTRONOMICAL)


class Assessment(Mixing):
    suspect: tuple[Monitor, int] | None = None  # a moving cell that has not converged

    @cached_property
    def _modes(self) -> ModeVerdict:
        return ModeVerdict(self)

    @cached_property
    def _causes(self) -> list[Cause]:
        return [*ridge_causes(self), *self._modes.causes()]

    @property
    def _lost(self) -> set[str]:
        """The variables for whose sake the run should not go on."""
        return {name for cause in self._causes if cause.lost for name in cause.variables}

    def reconsider(self) -> None:
        """Take in the record's new ridges."""
        for name in ("_modes", "_causes"):
            vars(self).pop(name, None)

    def more_would_help(
        self, suspect: tuple[Monitor, int] | None, on_tick: Callable[[], None]
    ) -> bool:
        """Whether some node is merely short of draws. The last check's `suspect` is tried first."""
        if self.record.hopeless:
            return False
        if suspect is None or suspect[0].name in self._lost or not self._fails(*suspect):
            suspect = self.first_failure(self._lost, on_tick)
        self.suspect = suspect
        return suspect is not None

    def _fails(self, monitor: Monitor, cell: int) -> bool:
        return bool(unmixed(self.row(monitor, cell)[None], monitor.roles).any())

    @property
    def may_be_on_a_ridge(self) -> bool:
        """After `more_would_help`: whether chains crawl, or are in modes of no known kind."""
        slow = self.suspect and (self.record.improper or is_crawling(self.row(*self.suspect)))
        return bool(slow) or self._modes.puzzling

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
        if self.record.hopeless or any(map(self.named, tests)):
            return True
        return not self.named(unmixed, self._lost)

    @cached_property
    def faults(self) -> list[str]:
        """Why the run has not converged; empty if it has."""
        if not any(len(monitor.moving) for monitor in self.record.monitors):
            return []
        if self.length < diagnostics.FEWEST_DRAWS:
            return [f"{self.length} draws a chain are too few to judge"]
        faults = []
        if names := self.named(_not_numbers):
            faults.append(
                f"some draws of {names} are not numbers; look for a function or distribution"
                " whose argument can leave its range"
            )
        if names := self.named(_stuck) or self.record.stuck:
            faults.append(
                f"the chains are stuck: {names} never moved; look for constraints that leave no"
                " room, or try other starting values"
            )
        if names := self.record.unfollowed:
            faults.append(
                f"below a cut, {names} could not always be drawn given the values above it; check"
                " that all of those leave the data possible, and that the data identify these nodes"
            )
        if names := self.named(_runaway):
            faults.append(f"{names} drifted beyond {ASTRONOMICAL:g}; the posterior seems improper")
        elif self.record.overflowed:
            faults.append(
                f"a parameter drifted beyond {ASTRONOMICAL:g}; the posterior seems improper"
            )
        trustworthy = not faults
        faults += [cause.fault for cause in self._causes]
        explained = {name for cause in self._causes for name in cause.variables}
        if names := self.named(unmixed, explained):
            faults.append(
                f"R-hat should be below {LARGEST_RHAT} and ESS at least {FEWEST_EFFECTIVE}, which"
                f" fails for {names}: {self.worst}"
            )
        if explained and trustworthy and (sound := self._sound(explained)):
            faults[len(self._causes) - 1] += f"; {in_brief(sound)} converged, and can be relied on"
        if faults and self.record.improper:
            faults[-1] += f"; try a proper prior for {self.record.improper}, not an improper one"
        return faults

    def _sound(self, explained: set[str]) -> list[str]:
        """The variables that converged, and that no known cause bears on."""
        others = (m for m in self.tables if m.name not in explained and len(m.moving))
        return [monitor.name for monitor in others if not self.failing_sizes([monitor.name])]

    @cached_property
    def remarks(self) -> list[str]:
        """What deserves a warning without being a failure to converge."""
        remarks = []
        if self.length >= diagnostics.FEWEST_DRAWS:
            if names := self.named(
                lambda t, roles: (t[:, SD] == 0) & ~np.isin(roles, (CONTINUOUS, FIXED))
            ):
                remarks.append(f"{names} kept one value in all chains; R-hat and ESS do not apply")
            remarks += [*ridge_remarks(self), *self._modes.remarks()]
        if names := self.named(lambda table, roles: np.isinf(table[:, MEAN])):
            remarks.append(f"some values of {names} are infinite")
        if names := self.named(lambda table, roles: np.isnan(table[:, MEAN]) & (roles == FIXED)):
            remarks.append(f"the data give {names} no value that is a number")
        if DIVERGENCES in self.record.extras:
            if count := int(self.record.per_draw(DIVERGENCES).sum()):
                sweeps = self.length * self.record.settings.chains * self.record.settings.thin
                remarks.append(
                    f"the gradient sampler diverged {count:,} time{'s' * (count > 1)} in {sweeps:,}"
                    " sweeps; above 1 in 1,000, compare with the gibbs sampler"
                )
        return remarks
