"""`Model` and `run`."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pybugs.algebra.memory import COMPUTED, UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.data import load_data, read_source
from pybugs.engine.chains import Chain, Chains
from pybugs.engine.start import Starts
from pybugs.engine.warmup import warm_up
from pybugs.errors import Source
from pybugs.graph import Graph, build_graph
from pybugs.graph.build import literal_names
from pybugs.plan.plan import Plan
from pybugs.plan.posterior import Posterior
from pybugs.results.fit import Fit
from pybugs.syntax import parse


class Model:
    """A program with its data, compiled once and sampled as often as wanted."""

    def __init__(self, model: str | Path, data: Any = None) -> None:
        is_text = isinstance(model, str) and any(mark in model for mark in ("~ ", "<-", "{", "\n"))
        self.text = parse(Source("model", str(model)) if is_text else read_source(Path(model)))
        self.data = load_data(data)
        literal = literal_names([*self.text.data, *self.text.model], self.data)
        if self.text.data:
            block = build_graph(self.text.data, self.data, self.text.declared)
            for name in block.scope.defined:
                variable = block.variables[name]
                self.data[name] = block.memory.value[variable.cells].reshape(variable.shape)
        self.graph: Graph = build_graph(self.text.model, self.data, self.text.declared, literal)
        self.posterior = Posterior(self.graph)

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.posterior)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.posterior)

    def sample(
        self, draws: int = 1000, *, warmup: int = 1000, chains: int = 4, thin: int = 1,
        monitor: Sequence[str] | None = None, inits: Sequence[Any] = (), seed: int | None = None,
        jobs: int | None = None, sampler: str = "auto",
    ) -> Fit:  # fmt: skip
        began, plan, graph = time.perf_counter(), self.plan, self.graph
        seed = secrets.randbelow(10**9) if seed is None else seed
        if monitor is None:
            kinds = {name: graph.memory.kind[v.cells] for name, v in graph.variables.items()}
            monitor = [name for name in kinds if np.isin(kinds[name], (UNKNOWN, COMPUTED)).any()]
        variables = [graph.variables[name] for name in monitor]
        cells = join([variable.cells for variable in variables])
        given = [load_data(one) for one in inits] or [{}]
        group = Chains(chains, seed, plan.memory, jobs)
        for at, chain in enumerate(group.all):
            own = {k: v for k, v in given[at % len(given)].items() if k in graph.variables}
            chain.state[self.starts.cells] = self.starts.find(own, chain.random)
        plan.sweep(sampler)
        plan.linker.link()
        ready = time.perf_counter()
        sweep = warm_up(plan, group, sampler, warmup)
        output = plan.output(sweep, cells)
        plan.linker.link()
        warm = time.perf_counter()

        def keep(chain: Chain) -> np.ndarray:
            chain.fit_to(plan.memory)
            return chain.record(sweep.program, draws, cells, output, thin)

        trace = np.stack(group.each(keep))
        parts = np.split(trace, np.cumsum([variable.size for variable in variables])[:-1], axis=2)
        arrays = {
            v.name: part.reshape(chains, draws, *v.shape) for v, part in zip(variables, parts)
        }
        seconds = {
            "setup": ready - began,
            "warmup": warm - ready,
            "sample": time.perf_counter() - warm,
        }
        return Fit(arrays, seed, [*self.text.warnings, *graph.scope.warnings], seconds)


def run(model: str | Path, data: Any = None, **settings: Any) -> Fit:
    """Compile a model and sample it."""
    return Model(model, data).sample(**settings)
