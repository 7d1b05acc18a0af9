"""Measuring how long the chains below cuts must run."""

from functools import partial

from pybugs import thresholds
from pybugs.engine.chains import Chain, Chains
from pybugs.engine.trial import effective_share
from pybugs.plan.cuts import InnerChain
from pybugs.plan.plan import Plan, Sweep


def measure_inner_chains(plan: Plan, sweep: Sweep, chains: Chains) -> None:
    for inner in sweep.inner:
        chains.each(partial(_measure_inner_chain, inner))


def _measure_inner_chain(inner: InnerChain, chain: Chain) -> None:
    """Below a cut, run long enough to forget the last draw, which had other values above it."""
    cells = inner.cells[:: len(inner.cells) // thresholds.MOST_JUDGED + 1]
    share = effective_share(chain.record(inner.program, 1000, cells)[None], batches=20)
    chain.state[inner.length] = min(
        round(thresholds.FORGETTING / share), thresholds.MOST_INNER_SWEEPS
    )
