"""How much the posterior owes to the priors, by power scaling (Kallioinen et al. 2024).

Raising the priors, or the likelihood, to a power near 1 only reweights the draws. A node's
sensitivity is how fast its distribution then changes.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pybugs.algebra.steps import Cut
from pybugs.algebra.traverse import evaluate
from pybugs.criteria.observations import Observations, names_of
from pybugs.criteria.priors import log_prior, prior_nodes, top_level
from pybugs.criteria.sample import sample_of
from pybugs.data.labels import Labels
from pybugs.draws import Draws
from pybugs.errors import BugsError
from pybugs.graph import Family
from pybugs.results.table import Table, Tabular, figure

POWERS = 0.99, 1.01
SENSITIVE = 0.05  # the paper's threshold
CLEAR = 2.5  # times its noise, which chance gives a sensitivity about once in 100 times
FAR = 3  # sds
LEAST_CONTRACTION = 0.1  # below this, Monte Carlo error is much of it
MOST_NODES = 200  # unless they are named
DIGITS = {"prior_mean": 4, "prior_sd": 2, "mean": 4, "sd": 3}
DECIMALS = {"shift": 1, "contraction": 2, "prior": 3, "likelihood": 3, "noise": 3}
LEGEND = [
    "shift: from the prior's mean to the posterior's, in prior sds."
    " contraction: the share of the prior's variance that the data removed.",
    "prior, likelihood: sensitivity to a power of each."
    f" From {SENSITIVE} up, the prior matters: try another.",
    "noise: what Monte Carlo error alone would give as the sensitivity to the prior.",
]


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Tabular, Mapping[str, dict[str, float]]):
    """Maps a node's label to its figures, with NaN for those that do not exist."""

    figures: dict[str, dict[str, float]]
    warnings: list[str]
    notes: list[str]
    labels: Labels

    def __getitem__(self, label: str) -> dict[str, float]:
        return self.figures[self.labels.numbered(label)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.figures)

    def __len__(self) -> int:
        return len(self.figures)

    @property
    def findings(self) -> dict[str, str]:
        """What is amiss, for each node that owes much to the priors or lies far from its own."""
        return {label: found for label, row in self.items() if (found := _finding(row))}

    def table(self, labels: Sequence[str] | None = None) -> Table:
        """Of all nodes with the notes, or of some without."""
        shown = self if labels is None else labels
        rows = [[self.labels.named(x), _finding(self[x]), *_texts(self[x])] for x in shown]
        notes = [*self.warnings, *self.notes] if labels is None else []
        return Table(["", "finding", *DIGITS, *DECIMALS], rows, notes, 2)


def _texts(row: Mapping[str, float]) -> list[str]:
    if 0 < (spread := row["prior_sd"]) < math.inf:  # further digits would be Monte Carlo error
        row = {**row, "prior_mean": round(row["prior_mean"], -math.floor(math.log10(spread / 3)))}
    return [figure(row[key], digits) for key, digits in DIGITS.items()] + [
        f"{row[key]:z.{places}f}" if abs(row[key]) < 1e4 else figure(row[key], 2)
        for key, places in DECIMALS.items()
    ]


def _finding(row: Mapping[str, float]) -> str:
    # With a normal prior and likelihood, this is the data's z-score under the prior predictive.
    far = abs(row["shift"]) / np.sqrt(np.fmax(row["contraction"], LEAST_CONTRACTION)) > FAR
    if not row["prior"] >= max(SENSITIVE, CLEAR * row["noise"]):
        return "far from its prior" if far else ""
    if row["likelihood"] < SENSITIVE:
        return "strong prior"
    # Vague priors on precisions pass both thresholds, with no conflict to speak of.
    return "prior and data conflict" if far else "sensitive"


def _distance(gaps: np.ndarray, weights: np.ndarray) -> float:
    """The cumulative Jensen-Shannon distance between sorted draws and the same draws weighted."""
    even, weighted = np.arange(1, len(weights)) / len(weights), np.cumsum(weights[:-1])
    both = even + weighted
    divergence = sum(own * np.log2(2 * own / both) for own in (even, np.fmax(weighted, 1e-300)))
    return math.sqrt(max(gaps @ divergence, 0) / (gaps @ both))


def power_sensitivity(draws: np.ndarray, log_density: np.ndarray) -> float:
    """The distance that the draws' distribution moves for each doubling of the density's power."""
    order = np.argsort(draws)
    gaps, slopes = np.diff(draws[order]), []
    for power in POWERS:
        exponents = (power - 1) * log_density[order]
        weights = np.exp(exponents - exponents.max())
        weights /= weights.sum()
        # The distance stresses the lower tail, so it is taken from both ends.
        distance = max(_distance(gaps, weights), _distance(gaps[::-1], weights[::-1]))
        slopes.append(distance / abs(math.log2(power)))
    return float(np.mean(slopes))


def _noise(draws: np.ndarray, log_density: np.ndarray) -> float:
    """The sensitivity to the densities of other draws, which can only be due to chance."""
    shifts = (len(draws) * np.array([0.19, 0.37, 0.61, 0.83])).astype(int)
    return float(np.mean([power_sensitivity(draws, np.roll(log_density, by)) for by in shifts]))


def _movement(prior: np.ndarray, posterior: np.ndarray) -> dict[str, float]:
    centre, spread, mean, sd = prior.mean(), prior.std(), posterior.mean(), posterior.std()
    values = centre, spread, mean, sd, (mean - centre) / spread, 1 - (sd / spread) ** 2
    return dict(zip([*DIGITS, "shift", "contraction"], map(float, values)))


def _precisions_like_sds(fit: Draws, priors: Sequence[Family], doubted: set[int]) -> Iterator[str]:
    """A warning for each statement with a precision above 1 at one of the `doubted` cells."""
    for family in priors:
        names, rows = list(family.distribution.parameters), np.isin(family.owner, list(doubted))
        if names[:2] != ["mu", "tau"] or family.layout.shape or not rows.any():
            continue
        given = evaluate(family.parameters[1].expr, fit.model.graph.memory.value)
        precision = np.broadcast_to(given, family.count)[rows].max()
        if precision > 1:
            left, right = family.statement.target.place, family.statement.right.place
            yield (
                f"In {left.text} ~ {right.text}, {precision:g} is a precision, which gives a scale"
                f" of {precision**-0.5:.3g}. For a scale of {precision:g},"
                f" write {precision**-2:.3g}."
            )


def sensitivity_of(
    fit: Draws, nodes: str | Sequence[str] | None, priors: str | Sequence[str] | None
) -> Sensitivity:
    observations, graph = Observations(fit.model.posterior), fit.model.graph
    observations.require_some()
    if not (scaled := top_level(observations, priors)):
        raise BugsError("the data bear on no top-level prior")
    notes = [*LEGEND, f"The priors scaled are those of {names_of(scaled)}."]
    if nodes is None:
        cells = np.concatenate([f.cells for f in sorted(scaled, key=lambda f: len(f.cells))])
        nodes = [graph.label(cell) for cell in islice(cells, MOST_NODES)]
        if len(cells) > MOST_NODES:
            notes.append(
                f"These are {MOST_NODES} of {len(cells):,} nodes; name others to see them."
            )
    posterior = {x: draws.ravel() for x, draws in fit.nodes(nodes).items() if np.ptp(draws)}
    sample = sample_of(fit)
    by_variable = log_prior(observations, scaled, sample).values()
    densities = {
        "prior": np.hstack([own.reshape(len(sample), -1) for own in by_variable]).sum(axis=1),
        "likelihood": observations.likelihood.total(sample.draws),
    }
    if any(isinstance(step, Cut) for step in observations.space.steps):
        notes.append("With cut, power scaling is only approximate.")
    prior, improper = prior_nodes(fit, list(posterior)), np.array([np.nan])
    with np.errstate(all="ignore"):
        figures = {
            label: _movement(prior.get(label, improper), draws)
            | {part: power_sensitivity(draws, own) for part, own in densities.items()}
            | {"noise": _noise(draws, densities["prior"])}
            for label, draws in posterior.items()
        }
    doubted = {graph.select(x)[1].item() for x in prior if _finding(figures[x])}
    warnings = list(_precisions_like_sds(fit, scaled, doubted))
    return Sensitivity(figures, warnings, notes, fit.record.recipe.labels)
