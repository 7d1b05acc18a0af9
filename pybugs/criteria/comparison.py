"""A table of rival fits to the same observations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pybugs.criteria.figures import criteria_of
from pybugs.criteria.importance import sum_error
from pybugs.criteria.observations import Observations, is_trick
from pybugs.criteria.result import Criteria, decimals, error_text
from pybugs.criteria.units import By
from pybugs.draws import Draws
from pybugs.errors import BugsError
from pybugs.results.table import Table, Tabular

_SHOWN = (
    "elpd_loo", "elpd_diff", "lpml", "pseudo_bayes_factor", "waic", "waic_diff", "dic", "dic_diff",
    "aic", "bic", "log_ml", "log_bayes_factor", "bayes_factor", "probability",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Tabular, Mapping[str, dict[str, float | None]]):
    """Figures by model, the best by leave-one-out first. Differences are from that one."""

    rows: dict[str, dict[str, float | None]]
    criteria: dict[str, Criteria]
    notes: list[str]

    def __getitem__(self, name: str) -> dict[str, float | None]:
        return self.rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"models": self.rows, "best": next(iter(self.rows)), "notes": self.notes}

    def table(self) -> Table:
        def cell(row: dict[str, float | None], name: str) -> str:
            value, error = row[name], row.get(f"{name}_se")
            if value is None or name in ("pseudo_bayes_factor", "bayes_factor", "probability"):
                return "" if value is None else f"{value:.3g}"
            return decimals(value) + (f" ± {error_text(error)}" if error else "")

        lines = [[name, *(cell(row, name) for row in self.rows.values())] for name in _SHOWN]
        return Table(["", *self.rows], [line for line in lines if any(line[1:])], self.notes)


def _named(fits: Sequence[Any]) -> dict[str, Draws]:
    given = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    if not isinstance(given, Mapping):
        given = {f"model {number}": fit for number, fit in enumerate(given, 1)}
    if len(given) < 2 or not all(isinstance(fit, Draws) for fit in given.values()):
        raise BugsError("compare takes two or more fits")
    return {str(name): fit for name, fit in given.items()}


def _by_name(observations: Observations, cells: np.ndarray) -> np.ndarray:
    """An order of cells by variable name, whatever the order of the statements was."""
    variables = sorted(
        (v for v in observations.graph.variables.values() if v.size), key=lambda v: v.start
    )
    which = np.searchsorted([variable.start for variable in variables], cells, side="right") - 1
    return np.argsort(np.array([variable.name for variable in variables])[which], kind="stable")


def _units_by_name(observations: Observations) -> np.ndarray:
    units = observations.units[_by_name(observations, observations.members)]
    return units[np.sort(np.unique(units, return_index=True)[1])]


def require_same(all_of: Mapping[str, Observations]) -> None:
    """The values count, and not their names."""
    records = {}
    for name, one in all_of.items():
        one.require_some()
        cells, ends = one.record()
        records[name] = cells[order := _by_name(one, cells)], ends[order]
    (first, ours), *others = all_of.items()
    for name, theirs in others:
        (cells, ends), (other_cells, other_ends) = records[first], records[name]
        reason = f"{first} and {name} were fitted to different observations"
        if len(ours.members) != len(theirs.members) or len(cells) != len(other_cells):
            raise BugsError(f"{reason}: {len(cells):,} values and {len(other_cells):,}")
        differs = ~np.isclose(ends, other_ends, rtol=1e-9, atol=0, equal_nan=True).all(axis=1)
        if differs.any():
            at = int(np.argmax(differs))
            sides = (ours, cells[at], ends[at]), (theirs, other_cells[at], other_ends[at])
            quoted = [_quote(one.graph.label(cell), *pair) for one, cell, pair in sides]
            raise BugsError(f"{reason}: {quoted[0]} in one, and {quoted[1]} in the other")
        a, b = (one.units[_by_name(one, one.members)] for one in (ours, theirs))
        if not len(ours) == len(theirs) == len(np.unique(a * len(b) + b)):
            raise BugsError(f"by joins different observations in {first} and {name}")


def _quote(label: str, low: float, high: float) -> str:
    return f"{label} is between {low:g} and {high:g}" if low < high else f"{label} is {low:.10g}"


def _require_same_data(fits: Mapping[str, Draws]) -> None:
    """Ones and zeros hide which data are the outcome, so all that the fits share must agree."""
    (first, ours), *others = fits.items()
    for name, theirs in others:
        for key in sorted(ours.model.data.keys() & theirs.model.data.keys()):
            a, b = ours.model.data[key], theirs.model.data[key]
            if np.ndim(a) == 1 and np.shape(a) == np.shape(b) and not np.array_equal(a, b, True):
                raise BugsError(f"{first} and {name} were fitted to different values of {key}")


def prior_odds(prior: Sequence[float] | None, count: int) -> np.ndarray:
    weights = np.ones(count) if prior is None else np.asarray(prior, float)
    if weights.shape != (count,) or not (np.isfinite(weights) & (weights > 0)).all():
        raise BugsError(f"the prior needs a weight above 0 for each of the {count} models")
    return weights


def compare(
    *fits: Draws | Sequence[Draws] | Mapping[str, Draws], prior: Sequence[float] | None = None,
    methods: str | Sequence[str] = (), nodes: str | Sequence[str] | None = None,
    refit: bool | None = None, marginal: bool | None = None, loss_weight: float = 1.0,
    jobs: int | None = None, by: By = None,
) -> Comparison:  # fmt: skip
    """Compare fits, given one by one, in a list or by name in a mapping.

    `prior` has a weight for each model, in that order. The rest are those of `Fit.criteria`.
    """
    named = _named(fits)
    weights = dict(zip(named, prior_odds(prior, len(named))))
    observed = {n: Observations.of(fit.model, nodes, by) for n, fit in named.items()}
    require_same(observed)
    if any(is_trick(family) for one in observed.values() for family in one.exact):
        _require_same_data(named)
    options = methods, nodes, refit, marginal, loss_weight, jobs, by
    found = {name: criteria_of(fit, *options) for name, fit in named.items()}
    for name, one in found.items():
        if "elpd_loo" in one.reasons:
            raise BugsError(f"{name} has no elpd_loo to be ranked by: {one.reasons['elpd_loo']}")
    found = dict(sorted(found.items(), key=lambda item: -item[1].best.elpd_loo.sum()))
    notes = [f"differences and factors are against {next(iter(found))}, the best by elpd_loo"]
    rows = {name: _row(one, next(iter(found.values()))) for name, one in found.items()}
    log_ml = np.array([one["log_ml"] for one in found.values()], float)
    if nodes is not None and not _same_evidence(named):
        notes.append("no Bayes factors: they need all observed nodes to be the same")
        for row in rows.values():
            row |= dict.fromkeys(("log_bayes_factor", "log_bayes_factor_se", "bayes_factor"))
    elif np.isfinite(log_ml).all():
        odds = np.exp(log_ml - log_ml.max()) * [weights[name] for name in found]
        for row, share in zip(rows.values(), odds / odds.sum()):
            row["probability"] = float(share)
    if len({_is_discrete(one) for one in observed.values()}) > 1:
        notes.append(
            "one model gives probabilities and another densities, which compare only roughly"
        )
    for name, one in found.items():
        if one.marginal and one.marginal is not one.conditional:
            notes.append(
                f"{name}: these are its marginal figures, with {one.latent} integrated out"
            )
        if "log_ml" in one.reasons:
            notes.append(f"{name}: no log_ml: {one.reasons['log_ml']}")
        skipped = ("plain figures", "elpd_loo,") if one.marginal else ()
        notes += [f"{name}: {note}" for note in one.notes if not note.startswith(skipped)]
    return Comparison(rows, found, notes)


def _same_evidence(fits: Mapping[str, Draws]) -> bool:
    try:
        require_same({name: Observations(fit.model.posterior) for name, fit in fits.items()})
    except BugsError:
        return False
    return True


def _is_discrete(observations: Observations) -> bool:
    return all(family.distribution.discrete for family in observations.exact)


def _row(one: Criteria, best: Criteria) -> dict[str, float | None]:
    def value(criteria: Criteria, name: str) -> float:
        marginal = criteria.marginal and name in ("elpd_loo", "lpml", "waic", "dic")
        found = criteria.get(f"{name}_marginal" if marginal else name)
        return math.nan if found is None else found

    def paired(name: str) -> float:
        ours, theirs = (getattr(c.best, name)[_units_by_name(c.observations)] for c in (one, best))
        return sum_error(ours - theirs)

    row = {
        name: value(one, name)
        for name in ("elpd_loo", "lpml", "waic", "dic", "aic", "bic", "log_ml")
    }
    gaps = {name: row[name] - value(best, name) for name in row}
    errors = [c.errors.get("log_ml", math.nan) for c in (one, best)]
    with np.errstate(over="ignore"):
        row |= {
            "elpd_loo_se": sum_error(one.best.elpd_loo),
            "elpd_diff": gaps["elpd_loo"],
            "elpd_diff_se": paired("elpd_loo"),
            "pseudo_bayes_factor": np.exp(gaps["lpml"]),
            "waic_se": 2 * sum_error(one.best.elpd_waic),
            "waic_diff": gaps["waic"],
            "waic_diff_se": 2 * paired("elpd_waic"),
            "dic_diff": gaps["dic"],
            "log_ml_se": errors[0],
            "log_bayes_factor": gaps["log_ml"],
            "log_bayes_factor_se": math.hypot(*errors) * (one is not best),
            "bayes_factor": np.exp(gaps["log_ml"]),
            "probability": math.nan,
        }
    return {name: None if math.isnan(x) else float(x) for name, x in row.items()}
