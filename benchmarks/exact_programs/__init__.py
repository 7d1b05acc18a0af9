"""Small seeded programs with modes, spikes, plateaus, ties and cuts, and their exact posteriors.

Nothing here uses pybugs.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import curves, mixtures, plateaus, ties
from .grid import Draws, Unsettled
from .writer import Writer

KINDS = {
    write.__name__.replace("_", "-"): write
    for write in (
        curves.change_point, curves.hinge, curves.square, curves.product, curves.periodic,
        mixtures.mixture_prior, mixtures.indicators, mixtures.mixture, mixtures.heavy_tails,
        plateaus.occupancy, plateaus.zero_inflation, plateaus.saturation, plateaus.n_mixture,
        ties.margins, ties.tie, ties.rounding, ties.cut,
    )
}  # fmt: skip
# Programs take their kinds from this list in turn. Those with the most variants come twice.
TURNS = [*KINDS, "change-point", "tie", "cut"]


@dataclass(frozen=True)
class Program:
    text: str
    data: dict[str, Any]
    exact: Draws  # independent draws from the marginal posterior of each node to be judged
    discarded: int  # programs before this one whose reference did not settle


def kind_of(number: int) -> str:
    return TURNS[number % len(TURNS)]


def exact_program(number: int) -> Program:
    for attempt in range(100):
        writer = Writer(np.random.default_rng([number, attempt]))
        try:
            exact = KINDS[kind_of(number)](writer)
        except Unsettled:
            continue
        text = "\n".join(["model {", *(f"  {line}" for line in writer.lines), "}", ""])
        return Program(text, writer.data, exact, attempt)
    raise Unsettled(f"no attempt at program {number} has a reference")
