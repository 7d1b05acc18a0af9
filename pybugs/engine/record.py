"""The record of a run: plain data, from which it can be summarised, saved and continued."""

from dataclasses import dataclass, field

import numpy as np

from pybugs.engine.built import Recipe
from pybugs.engine.chains import Position
from pybugs.engine.findings import Findings, Ridge
from pybugs.engine.monitors import RANDOM, Monitor
from pybugs.engine.settings import Settings
from pybugs.engine.stores import MOST_BYTES_IN_MEMORY, RunningSums, Trace
from pybugs.graph.variables import counted

# Where the user named no monitors, variables give way to running sums, the largest first.
MOST_TRACED_CELLS = 5000  # of one variable
MOST_TRACED_BYTES = 2**28  # of all together
ALWAYS_TRACED_CELLS = 100

# Traces that are kept beside the monitors.
WORK_DONE = "work"  # counted operations since warm-up
DIVERGENCES = "divergences"  # each sampler's count
UNKNOWNS = "unknowns"


@dataclass(frozen=True)
class StateLayout:
    """Says which sweep the chains run, and what the cells of their states mean."""

    strategies: list[str]  # all that the plan had built, in order
    strategy: str
    digest: str


@dataclass(eq=False)
class Record:
    recipe: Recipe
    settings: Settings
    inits: list[dict[str, np.ndarray]]
    monitors: list[Monitor]
    observed: dict[str, np.ndarray]
    release: str
    notes: list[str]  # warnings from before sampling
    improper: str  # the names of the unknowns with improper priors
    prior_only: bool = False  # whether there are random nodes, and nothing is observed
    length: int = 0  # draws a chain
    goal: int = 0  # the length at which the run ends or is next checked
    finished: bool = False
    extras: dict[str, Trace] = field(default_factory=dict)
    unknowns_order: str = ""  # a digest of which unknown each column of that extra holds
    layout: StateLayout | None = None
    findings: Findings = field(default_factory=Findings)  # of the search for modes
    ridges: list[Ridge] = field(default_factory=list)  # looked for only where chains crawl
    labelled: list[str] = field(default_factory=list)  # variables that switch with labels
    positions: list[Position] = field(default_factory=list)  # empty: start again from the seed
    positions_at: int = 0  # the length when they were taken; the draws since then are made again
    unmoved: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # cells
    stuck: str = ""  # their names
    unfollowed: str = ""  # the names of unknowns below a cut that missed their conditional
    overflowed: bool = False  # whether an improper prior has led to astronomical parameters
    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    top_level: list[str] = field(default_factory=list)  # variables with no unknown above them
    derivations: list[str] = field(default_factory=list)  # statements added after the run
    derived: list[Monitor] = field(default_factory=list)  # the variables that those define

    @property
    def traces(self) -> list[Trace]:
        stores = [monitor.store for monitor in self.monitors]
        return [store for store in [*stores, *self.extras.values()] if isinstance(store, Trace)]

    @property
    def hopeless(self) -> bool:
        """Whether the chains have met with something that more draws cannot mend."""
        return bool(self.stuck or self.unfollowed or self.overflowed)

    @property
    def in_brief(self) -> str:
        settings = self.settings
        thinned = f", thinned by {settings.thin:,}" if settings.thin > 1 else ""
        return (
            f"{counted(settings.chains, 'chain')} of {self.length:,} draws{thinned},"
            f" after {settings.warmup:,} of warm-up; seed {settings.seed}."
        )

    def note(self, warning: str) -> None:
        if warning not in self.notes:
            self.notes.append(warning)

    def traced_bytes(self, length: int) -> int:
        return 8 * self.settings.chains * length * sum(t.values.shape[2] for t in self.traces)

    def reserve(self, length: int) -> None:
        """Make room for this many draws a chain."""
        if self.settings.monitor is None:
            for monitor in sorted(self.monitors, key=lambda monitor: -len(monitor.moving)):
                cells = len(monitor.moving)
                if cells > ALWAYS_TRACED_CELLS and isinstance(monitor.store, Trace):
                    if cells > MOST_TRACED_CELLS or self.traced_bytes(length) > MOST_TRACED_BYTES:
                        monitor.store = RunningSums.of(monitor.store)
        left = self.traced_bytes(length)
        for trace in sorted(self.traces, key=lambda trace: -trace.values.shape[2]):
            trace.reserve(length, on_disk=left > MOST_BYTES_IN_MEMORY)
            left -= 8 * self.settings.chains * length * trace.values.shape[2]

    def last_draws(self) -> list[dict[str, np.ndarray]]:
        """For each chain, where the unknowns that were traced stood, as starting values."""
        last = {
            monitor.name: monitor.spread(monitor.store.draws[:, -1:])[:, 0]
            for monitor in self.monitors
            if isinstance(monitor.store, Trace) and monitor.roles.min() <= RANDOM
        }
        return [{name: a[k] for name, a in last.items()} for k in range(self.settings.chains)]

    def per_draw(self, extra: str) -> np.ndarray:
        """What each draw added to a count that began at 0."""
        return np.diff(self.extras[extra].draws.sum(axis=2), prepend=0)
