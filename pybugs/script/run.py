"""One compiled model of a script, from `compile` until it is cleared.

Commands only plan the run. The chains run once, at its end, when all monitors are known, so that
a mistake late in a script costs no sampling.
"""

import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.algebra.memory import UNDEFINED, UNKNOWN
from pybugs.api import Model
from pybugs.data import Inits
from pybugs.data.writing import r_dump
from pybugs.errors import BugsError
from pybugs.fit import Fit
from pybugs.results.coda import Series, nodes_by_column, write_series, write_tables
from pybugs.results.files import atomic, check_writable
from pybugs.script.pooled import POOLED, PooledFigures, check_pooled

# Samplers tune during warm-up only, so even a script with no burn-in gets this much.
LEAST_WARMUP = 1000
REDUCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda draws: draws.mean(axis=1),
    "variance": lambda draws: draws.var(axis=1, ddof=draws.shape[1] > 1),
}

log = logging.getLogger("pybugs")


@dataclass(frozen=True)
class Watch:
    """A monitor, which records iterations start + 1, start + 1 + thin, ..."""

    node: str
    kind: str
    start: int
    thin: int
    pooled: bool = False  # over the chains, as are the monitors of JAGS's dic module


@dataclass
class Run:
    model: Model
    inits: list[Inits]  # one for each chain
    settings: dict[str, Any]
    iteration: int = 0
    watches: list[Watch] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # that it will write
    _wanted: list[Watch] = field(default_factory=list)
    _writers: list[Callable[[_Draws], object]] = field(default_factory=list)

    def watch(self, node: str, kind: str, thin: int) -> None:
        graph = self.model.graph
        pooled = (node, kind) in POOLED and node not in graph.scope.defined | graph.scope.given
        if pooled:
            try:
                check_pooled(self.model, node, len(self.inits))
            except BugsError as error:  # JAGS too goes on without such a monitor
                log.warning("warning: %s is not monitored: %s", node, error.reason)
                return
        elif node == "popt" and node not in graph.variables:
            log.warning("warning: popt is not monitored: it needs type(mean)")
            return
        elif node != "deviance" and (graph.memory.kind[graph.select(node)[1]] == UNDEFINED).all():
            raise BugsError(f"{node} cannot be monitored, since nothing defines it")
        if not any((watch.node, watch.kind) == (node, kind) for watch in self.watches):
            self.watches.append(Watch(node, kind, self.iteration, thin, pooled))

    def unwatch(self, node: str, kind: str) -> None:
        self.watches = [w for w in self.watches if (w.node, w.kind) != (node, kind)]

    def coda(self, node: str, stem: str) -> None:
        chosen = [w for w in self.watches if node in ("*", w.node) and w.start < self.iteration]
        if node != "*":  # as in JAGS, which then leaves out means
            chosen = [watch for watch in chosen if watch.kind == "trace"] or chosen
        if not chosen:
            log.warning("warning: coda %s writes nothing: no such monitor has been updated", node)
            return
        check_writable(f"{stem}index.txt")
        self._wanted += chosen
        end = self.iteration
        self._writers.append(lambda draws: _write_coda(draws, chosen, end, stem))

    def parameters_to(self, path: Path, chain: int) -> None:
        check_writable(path)
        graph, now = self.model.graph, self.iteration
        random = {one.statement.target.name for one in graph.placed if one.statement.random}
        free = graph.memory.mask(graph.shown(np.flatnonzero(graph.memory.kind == UNKNOWN)))
        variables = [
            v for v in graph.variables.values() if v.name in random and free[v.cells].any()
        ]

        def write(draws: _Draws) -> None:
            state = {
                v.name: np.where(
                    free[v.cells].reshape(v.shape), draws.at(v.name, chain, now), np.nan
                )
                for v in variables
            }
            write_text(path, r_dump(state))

        self._wanted += [Watch(variable.name, "state", now, 1) for variable in variables]
        self._writers.append(write)
        self.paths.append(path)

    def finish(self) -> Fit | None:
        """Sample and write the files. Without `coda`, monitors still make a summary."""
        traced = [watch for watch in self._wanted if watch.kind != "state"]
        unwritten = [watch for watch in self.watches if watch.start < self.iteration]
        wanted = [*self._wanted, *([] if traced else unwritten)]
        if not wanted:
            return None
        traced = traced or unwritten
        start = min((watch.start for watch in traced), default=self.iteration)
        step = math.gcd(*(math.gcd(watch.thin, watch.start - start) for watch in traced)) or 1
        named = [watch.node for watch in wanted if not watch.pooled]
        fit = self.model.sample(
            max(1, math.ceil((self.iteration - start) / step)),
            warmup=max(start, LEAST_WARMUP), chains=len(self.inits), thin=step, inits=self.inits,
            monitor=list(dict.fromkeys(named)) or ["deviance"],
            criteria=len(named) < len(wanted), **self.settings,
        )  # fmt: skip
        for write in self._writers:
            write(_Draws(fit, start, step, len(self.inits)))
        if fit.interrupted:
            raise KeyboardInterrupt
        return fit if traced else None


@dataclass(frozen=True)
class _Draws:
    """A fit on the script's clock: draw k stands for iteration start + 1 + k * step."""

    fit: Fit
    start: int
    step: int
    chains: int

    def kept(self, watch: Watch, end: int) -> np.ndarray:
        kept = np.arange(watch.start - self.start, end - self.start, watch.thin) // self.step
        return kept[kept < self.fit.length] if self.fit.interrupted else kept

    def series(self, watch: Watch, end: int) -> Iterator[Series]:
        kept = self.kept(watch, end)
        for label, draws in nodes_by_column(self.fit.nodes([watch.node])) if kept.size else ():
            # A model with no unknowns has one draw, which stands for all.
            values = np.broadcast_to(draws.take(kept, 1, mode="clip"), (self.chains, kept.size))
            yield Series(label, values, watch.start + 1, watch.thin)

    def at(self, name: str, chain: int, iteration: int) -> np.ndarray:
        return self.fit[name][chain].take((iteration - self.start - 1) // self.step, 0, mode="clip")


def _write_coda(draws: _Draws, watches: list[Watch], end: int, stem: str) -> None:
    found = [(w.kind, series) for w in watches if not w.pooled for series in draws.series(w, end)]
    if traces := [series for kind, series in found if kind == "trace"]:
        write_series(traces, stem)
    if rows := [(x.label, REDUCTIONS[kind](x.draws)) for kind, x in found if kind != "trace"]:
        write_tables(rows, stem)
    if pooled := [watch for watch in watches if watch.pooled and draws.kept(watch, end).size]:
        _write_pooled(draws, pooled, end, stem)


def _write_pooled(draws: _Draws, watches: list[Watch], end: int, stem: str) -> None:
    figures, rows = PooledFigures(draws.fit), list[tuple[str, np.ndarray]]()
    for watch in watches:
        kept = draws.kept(watch, end).clip(max=draws.fit.length - 1)
        if watch.kind == "trace":
            trace = Series(watch.node, figures.trace(kept)[None], watch.start + 1, watch.thin)
            write_series([trace], stem, first=0)
        else:
            rows += zip(figures.labels, figures.means(watch.node, kept)[:, None])
    if rows:
        write_tables(rows, stem, first=0)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())
