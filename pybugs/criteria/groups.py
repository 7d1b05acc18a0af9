"""The groups of ArviZ that take more than a fit's record: replicates, and the prior."""

import logging
from typing import Any

import numpy as np

from pybugs.criteria.observations import Observations
from pybugs.criteria.priors import log_prior, top_level, without_proper_prior
from pybugs.criteria.replicates import can_replicate, predictive, prior_predictive
from pybugs.criteria.sample import sample_of
from pybugs.draws import Draws
from pybugs.errors import BugsError
from pybugs.extras import need

PRIOR_DRAWS = 1000

log = logging.getLogger("pybugs")


def further_groups(
    fit: Draws, replicated: bool, prior: bool, prior_replicated: bool, prior_density: bool
) -> dict[str, dict[str, np.ndarray]]:
    """The arrays by variable of each group that is wanted."""
    groups, names = {}, {}
    if replicated:
        drawn = predictive(fit, None, None, None)
        groups["posterior_predictive"] = {
            name: drawn.comparable(name).reshape(own.shape) if name in drawn.observed else own
            for name, own in drawn.items()
        }
    if prior_density:
        observations = Observations(fit.model.posterior)
        if not (priors := top_level(observations, None)):
            raise BugsError("there is no log_prior: the data bear on no top-level prior")
        groups["log_prior"] = log_prior(observations, priors, sample_of(fit))
    if prior:
        unobserved = fit.model.graph.variables.keys() - fit.record.observed.keys()
        names["prior"] = [name for name in fit.names if name in unobserved]
    if prior_replicated:
        observed = filter(can_replicate, Observations(fit.model.posterior).exact)
        names["prior_predictive"] = sorted({f.statement.target.name for f in observed})
        if not names["prior_predictive"]:
            raise BugsError("there is no prior_predictive: no observed node can be replicated")
    return groups | _from_prior(fit, names) if names else groups


def _from_prior(fit: Draws, names: dict[str, list[str]]) -> dict[str, dict[str, np.ndarray]]:
    """All are drawn at once, so that a draw of the data belongs to that draw of the parameters."""
    asked = [name for own in names.values() for name in own]
    improper = without_proper_prior(fit.model.graph)
    if left := [name for name in asked if name in improper]:
        log.warning("warning: an improper prior leaves no prior draws of %s", ", ".join(left))
    if not (proper := [name for name in asked if name not in improper]):
        return {}
    drawn = prior_predictive(fit.model, proper, PRIOR_DRAWS, fit.seed)
    return {group: {n: drawn[n] for n in own if n in drawn} for group, own in names.items()}


def make_comparable(tree: Any) -> None:
    """ArviZ compares replicates with data cell by cell, and knows counts by their type.

    So missing cells are dropped, as they are from the log likelihood, and counts become integers.
    """
    groups = [group for group in ("posterior_predictive", "prior_predictive") if group in tree]
    if not groups or "observed_data" not in tree:
        return
    sets = {group: dict(tree[group].data_vars) for group in ["observed_data", *groups]}
    for name, observed in list(sets["observed_data"].items()):
        arrays = {g: _where_observed(own[name], observed) for g, own in sets.items() if name in own}
        whole = all(((a == a.round()) & (abs(a) < 2**53)).all() for a in arrays.values())
        if len(arrays) > 1:
            for group, array in arrays.items():
                sets[group][name] = array.astype(int) if whole else array
    if "log_likelihood" in tree:
        sets["log_likelihood"] = pointwise = dict(tree["log_likelihood"].data_vars)
        for name, observed in sets["observed_data"].items():
            if name in pointwise and pointwise[name].shape[2:] == observed.shape:
                pointwise[name] = pointwise[name].assign_coords(observed.coords)
    for group, own in sets.items():
        tree[group] = need("xarray", "arviz").Dataset(own, attrs=tree[group].attrs)


def _where_observed(array: Any, observed: Any) -> Any:
    seen, dimensions = observed.notnull().values.ravel(), observed.dims
    if seen.all():
        return array
    if len(dimensions) == 1:
        return array.isel({dimensions[0]: seen})
    listed = array.stack(cell=dimensions).isel(cell=seen)
    labels = [",".join(map(str, indices)) for indices in listed["cell"].values]
    listed = listed.drop_vars(["cell", *dimensions]).rename(cell=dimensions[0])
    return listed.assign_coords({dimensions[0]: labels})
