"""Known reasons why some variables fail to converge, and that of ridges among them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pybugs.engine.findings import LEVEL, OTHER, ROTATION, SCALE, Ridge
from pybugs.results.diagnostics import ESS_BULK, RHAT
from pybugs.results.mixing import FEWEST_EFFECTIVE, Mixing, in_brief

_CRAWLING = FEWEST_EFFECTIVE / 4  # effective draws, from which two doublings are too few
_LONGEST_WAIT = 16_000  # draws a chain for nodes on a ridge, whose spread is only their priors'
_RIDGES = {
    LEVEL: ("shift", "fix one of them at 0, or centre a set of effects on its mean"),
    SCALE: ("be rescaled", "fix one of them, or give it an informative prior"),
    ROTATION: (
        "be rotated",
        "fix the loadings above the diagonal at 0, and keep the diagonal positive",
    ),
    OTHER: ("trade off", "fix one of them, or give it an informative prior"),
}


@dataclass(frozen=True)
class Cause:
    fault: str  # what is wrong, and what to do
    variables: set[str]  # all that it bears on
    lost: bool  # whether the run should not go on for their sake


def is_crawling(row: np.ndarray) -> bool:
    return bool(row[ESS_BULK] < _CRAWLING and row[RHAT] > 1)


def is_too_slow(ess: float, length: int) -> bool:
    """Whether waiting is not worth it, for nodes that the data do not identify."""
    return ess < _CRAWLING and length * FEWEST_EFFECTIVE > _LONGEST_WAIT * ess


def ridge_causes(mixing: Mixing) -> Iterator[Cause]:
    """For the ridges on which a monitored node has failed."""
    for ridge in _monitored(mixing):
        if ridge.endless:
            yield Cause(_told(ridge), set(ridge.variables), lost=True)
        elif sizes := mixing.failing_sizes(ridge.variables):
            yield Cause(_told(ridge), set(ridge.variables), is_too_slow(min(sizes), mixing.length))


def ridge_remarks(mixing: Mixing) -> Iterator[str]:
    """For those that the chains have crossed all the same."""
    for ridge in _monitored(mixing):
        if not (ridge.endless or mixing.failing_sizes(ridge.variables)):
            yield _told(ridge)


def _monitored(mixing: Mixing) -> list[Ridge]:
    names = {monitor.name for monitor in mixing.record.monitors}
    return [ridge for ridge in mixing.record.ridges if names.intersection(ridge.variables)]


def _told(ridge: Ridge) -> str:
    move, advice = _RIDGES[ridge.kind]
    ways = f" in {ridge.count} ways" if ridge.count > 1 else ""
    known = f", but only combinations such as {in_brief(ridge.identified)}" * bool(ridge.identified)
    each = "for each way, " if ways and ridge.kind != ROTATION else ""
    return (
        f"the data do not identify {ridge.unknowns}{known}: they can {move}{ways} with no change"
        f" in the likelihood; {each}{advice}; or else monitor only what is identified"
    )
