"""Warm-up: samplers tune themselves in windows, and everything freezes before the first draw."""

from __future__ import annotations

from pybugs.algebra.ragged import join
from pybugs.engine.chains import Chain, Chains
from pybugs.native import ADAPTING, run
from pybugs.plan.plan import Plan, Sweep


def warm_up(plan: Plan, chains: Chains, sampler: str, sweeps: int) -> Sweep:
    """Choose and tune a sweep for chains whose unknowns have their starting values."""
    sweep = plan.sweep(sampler)
    plan.linker.link()

    def tune(chain: Chain) -> None:
        chain.fit_to(plan.memory)
        run(chain.state, sweep.enter)
        chain.state[ADAPTING] = 1
        chain.record(sweep.program, sweeps, join([]))
        chain.state[ADAPTING] = 0
        for inner in sweep.inner:
            chain.state[inner.length] = 30

    chains.each(tune)
    return sweep
