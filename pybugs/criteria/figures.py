"""`criteria_of`: every model-choice figure of a fit."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Cut, cells_written
from pybugs.criteria.estimators import Unavailable
from pybugs.criteria.importance import largest_reliable_k, sum_error
from pybugs.criteria.latent import Integrated, own_latents
from pybugs.criteria.marginal import METHODS, MarginalLikelihood, maximum_likelihood
from pybugs.criteria.observations import Observations, among, is_trick, names_of
from pybugs.criteria.pointwise import Likelihood, Replication, gather_blocks
from pybugs.criteria.result import USUAL, Criteria, key_of
from pybugs.criteria.sample import Effort, Sample, sample_of
from pybugs.criteria.units import By
from pybugs.criteria.validation import REFIT, Fold, doubts, refits
from pybugs.draws import Draws
from pybugs.engine.record import WORK_DONE
from pybugs.errors import BugsError
from pybugs.graph import Family

# What is done unasked stays cheap beside the run itself.
_MOST_DRAWS = 40_000
_USUAL_REFITS = 8
_NEEDED_REFITS = 10, 40  # the fewest and the most, for units that have no other estimate
_SHARED_REFIT = Effort(draws=700, warmup=300, chains=2)  # many scores average their errors out
_REFIT_OVERHEAD = 1.5e8  # operations that take as long as setting a refit up
_USUAL_REFIT_SIZE = 2000  # observations and unknowns
_USUAL_MARGINAL_SIZE = 2000  # observations
_MARGINAL_VALUES = 100_000  # observations × draws
_FEWEST_MARGINAL_DRAWS = 400


@np.errstate(all="ignore")  # what overflows is found, and gets a reason
def criteria_of(
    fit: Draws, methods: str | Sequence[str] = (), nodes: str | Sequence[str] | None = None,
    refit: bool | None = None, marginal: bool | None = None, loss_weight: float = 1.0,
    jobs: int | None = None, by: By = None,
) -> Criteria:  # fmt: skip
    chosen = methods_named(methods)
    if not 0 < loss_weight < math.inf:
        raise BugsError(f"loss_weight must be above 0, not {loss_weight}")
    observations = Observations.of(fit.model, nodes, by)
    sample = sample_of(fit, most=_MOST_DRAWS)
    found = Criteria(observations, largest_reliable_k(len(sample)))
    with _attempt(found, *(name for name in USUAL if not name.startswith("log_ml"))):
        if not len(observations):
            raise Unavailable("the model has no observed node with a likelihood of its own")
        families, home = own_latents(observations)
        likelihood = Likelihood(observations, sample, thin=not marginal)
        _pointwise_figures(found, likelihood, loss_weight)
        with _attempt(found, "aic", "bic"):
            unknowns = likelihood.parents, likelihood.summed
            highest, size = maximum_likelihood(observations, sample, families, *unknowns)
            found.add("aic", 2 * size - 2 * highest)
            found.add("bic", size * math.log(len(observations)) - 2 * highest)
        own = np.sort(cells_written(families))
        if families and marginal is not False:
            # Given a state that units share, marginal figures would miss what they rule out.
            plain = join([]) if np.isin(likelihood.summed, own).all() else likelihood.summing
            if np.isin(own, likelihood.summed).all():
                _marginal_already(found)
            elif len(plain) < len(observations):
                _marginal_figures(found, sample, families, home, bool(marginal), plain)
        folds = _refits(found, fit, likelihood, own, refit, jobs)
        _leave_one_out(found, folds, likelihood.widened[0], _unseen(found, likelihood, own))
    everything = observations if nodes is None and by is None else Observations(fit.model.posterior)
    estimates = MarginalLikelihood(everything, sample, fit.record.findings)
    for method in chosen:
        with _attempt(found, key_of(method)):
            if not len(everything):
                raise Unavailable("the model has no observed node with a likelihood of its own")
            found.add(key_of(method), *estimates.estimate(method))
    if "harmonic" in chosen:
        found.notes.append(
            "the harmonic mean usually has infinite variance: it is often several units too high, "
            "whatever its error says"
        )
    _caveats(found, fit)
    return found


def methods_named(given: str | Sequence[str]) -> list[str]:
    names = [n.replace("-", "_") for n in (given.split(",") if isinstance(given, str) else given)]
    for name in names:
        if name not in (*METHODS, "all"):
            raise BugsError(f"there is no method {name}; choose from {', '.join(METHODS)} or all")
    return [m for m in METHODS if m in ("bridge", "laplace", *names) or "all" in names]


@contextmanager
def _attempt(found: Criteria, *names: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as reason:
        found.reasons |= dict.fromkeys(names, str(reason))


def _pointwise_figures(found: Criteria, likelihood: Likelihood, loss_weight: float) -> None:
    observations, sample = found.observations, likelihood.sample
    replication = Replication(observations, sample)
    found.conditional = likelihood.pointwise([replication])
    found.tail, found.largest_k = replication.tail, largest_reliable_k(len(sample))
    found.summed = names_of(among(observations.priors, likelihood.summed))
    deviance = -2 * likelihood.total
    if not np.isfinite(deviance).all():
        found.conditional = None
        raise Unavailable("the likelihood overflows at some draws")
    found.add("dbar", deviance.mean())
    found.add("pv", deviance.var() / 2)
    with _attempt(found, "dhat", "pd", "dic"):
        centre = _means(observations, sample, likelihood.parents)
        _dic(found, deviance.mean(), -2 * likelihood.at(centre)[0])
    with _attempt(found, "laud_ibrahim", "gelfand_ghosh"):
        if not replication.complete:
            raise Unavailable("some observations are censored or cannot be replicated")
        found.add("laud_ibrahim", math.sqrt(replication.squared_loss(1)))
        found.loss = "deviance" if replication.counts else "squared error"
        if replication.counts:
            found.add("gelfand_ghosh", replication.deviance_loss(loss_weight))
        else:
            found.add("gelfand_ghosh", replication.squared_loss(loss_weight / (1 + loss_weight)))


def _means(observations: Observations, sample: Sample, parents: np.ndarray) -> np.ndarray:
    discrete = parents[observations.space.memory.integer[parents]]
    if len(discrete):
        names = observations.graph.describe(discrete)
        raise Unavailable(f"{names} is discrete, so it has no value at its mean")
    return sample.draws.mean(axis=0, keepdims=True)


def _dic(found: Criteria, mean: float, at_means: float, suffix: str = "") -> None:
    if not math.isfinite(at_means):
        raise Unavailable("the data are impossible at the posterior means")
    found.add(f"dhat{suffix}", at_means)
    found.add(f"pd{suffix}", mean - at_means)
    found.add(f"dic{suffix}", 2 * mean - at_means)
    if mean < at_means - 0.01:
        found.notes.append(f"pd{suffix} is negative: the posterior means do not stand for the fit")


def _marginal_already(found: Criteria) -> None:
    found.marginal, found.latent = found.conditional, found.summed
    for name in found.figures.keys() & ("dbar", "dhat", "pd", "dic"):
        found.add(f"{name}_marginal", found.figures[name])


def _marginal_figures(
    found: Criteria, sample: Sample, families: list[Family], home: np.ndarray, asked: bool,
    plain: np.ndarray,
) -> None:  # fmt: skip
    """The units `plain` keep their plain figures."""
    observations, found.latent = found.observations, names_of(families)
    with _attempt(found, "dic_marginal", "waic_marginal", "elpd_loo_marginal"):
        if not asked:
            if len(observations.members) > _USUAL_MARGINAL_SIZE:
                raise Unavailable("for so many observations, ask with --thorough or marginal=True")
            sample = sample.thinned(
                max(_FEWEST_MARGINAL_DRAWS, _MARGINAL_VALUES // len(observations.members))
            )
        integrated = Integrated(observations, families, home)
        pointwise = gather_blocks(integrated.blocks(sample.draws), len(observations), sample)
        if not np.isfinite(pointwise.mean).all():
            raise Unavailable("the integrals overflow at some draws")
        for name, values in vars(pointwise).items():
            values[plain] = getattr(found.conditional, name)[plain]
        found.marginal = pointwise
        if len(plain):  # their likelihoods add up to no deviance
            return
        found.add("dbar_marginal", -2 * pointwise.mean.sum())
        with _attempt(found, "dic_marginal"):
            centre = _means(observations, sample, integrated.parents)
            at_means = sum(values.sum() for _, values in integrated.blocks(centre))
            _dic(found, -2 * pointwise.mean.sum(), -2 * at_means, "_marginal")


def _affordable_refits(fit: Draws, observations: Observations) -> int:
    """By counted work, since a clock would make the figures differ between runs of one seed."""
    if (
        not fit.converged
        or len(observations.members) + len(observations.posterior.cells) > _USUAL_REFIT_SIZE
    ):
        return 0
    sweeps = REFIT.chains * (REFIT.warmup + REFIT.draws)
    work = sweeps * fit.record.per_draw(WORK_DONE).mean() / fit.settings.thin
    return int(_USUAL_REFITS / (1 + work / _REFIT_OVERHEAD))


def _unseen(found: Criteria, likelihood: Likelihood, own: np.ndarray) -> np.ndarray:
    """The units that restrict an unknown which even the best figures condition on."""
    units, cells = likelihood.widened
    return np.unique(units[~np.isin(cells, own)] if found.marginal else units)


def _refits(
    found: Criteria, fit: Draws, likelihood: Likelihood, own: np.ndarray, refit: bool | None,
    jobs: int | None,
) -> list[Fold]:  # fmt: skip
    """Units that widen a support need a refit, as do groups with a high k. They may share one."""
    observations, k = found.observations, found.best.pareto_k
    unseen, heavy = _unseen(found, likelihood, own), np.argsort(-k)[: (k > found.largest_k).sum()]
    most = _affordable_refits(fit, observations) if refit is None else refit * len(observations)
    grouped = len(observations) < len(observations.members)
    needed = np.union1d(unseen, heavy) if grouped else unseen
    doubtful = np.sort(heavy[~np.isin(heavy, needed)][:most])
    shared = int(np.interp(most, (0, _USUAL_REFITS), _NEEDED_REFITS)) if refit is None else most
    groups = [*doubtful[:, None], *(needed[at::shared] for at in range(min(shared, len(needed))))]
    try:
        effort = _SHARED_REFIT if len(needed) > shared else REFIT
        folds = list(refits(observations, likelihood.sample, groups, effort, jobs))
    except BugsError as error:
        found.notes.append(f"no observation was refitted: {error.reason}")
        return []
    done = join(groups)
    causes = {
        f"Pareto k was above {found.largest_k:.2g}": np.setdiff1d(done, unseen),
        "leaving out widens the range of an unknown": np.intersect1d(done, unseen),
    }
    for cause, units in causes.items():
        if 0 < len(units) <= _USUAL_REFITS:
            names = ", ".join(map(observations.label, units))
            found.notes.append(f"{cause}, so {names} had a real refit")
        elif len(units):
            found.notes.append(f"{cause}, so {len(units):,} of {len(k):,} had a real refit")
    if len(done) > len(groups):
        found.notes.append(
            f"{len(needed):,} shared {shared} refits, which is slightly pessimistic; "
            "--thorough or refit=True gives each its own"
        )
    found.notes += doubts(folds)
    return folds


def _leave_one_out(
    found: Criteria, folds: list[Fold], widened: np.ndarray, unseen: np.ndarray
) -> None:
    """Both kinds of likelihood estimate the same predictive density, so one refit mends both."""
    observations, best = found.observations, found.best
    advice = "ask for refits with --thorough or refit=True"
    for suffix, pointwise in {"_marginal": found.marginal, "": found.conditional}.items():
        if pointwise is None:
            continue
        for fold in folds:
            pointwise.elpd_loo[fold.held_out] = fold.pointwise
            pointwise.refitted[fold.held_out] = True
        found.add(f"pareto_k_max{suffix}", pointwise.pareto_k.max())
        if count := int((~pointwise.refitted[unseen]).sum()):
            names = (f"{name}{suffix}" for name in ("waic", "p_waic", "elpd_loo", "p_loo", "lpml"))
            reason = f"leaving out widens the range of an unknown for {count:,}; {advice}"
            found.reasons |= dict.fromkeys(names, reason)
            continue
        # No function of the draws sees a wider support, so WAIC and CPO take the better value too.
        blind = unseen if pointwise is best else widened
        pointwise.log_cpo[blind] = pointwise.elpd_loo[blind] = best.elpd_loo[blind]
        pointwise.variance[blind] = (pointwise.log_mean - pointwise.elpd_loo)[blind]
        heavy = (pointwise.pareto_k > found.largest_k) | pointwise.refitted
        pointwise.log_cpo[heavy] = pointwise.elpd_loo[heavy]
        waic = -2 * pointwise.elpd_waic
        found.add(f"waic{suffix}", waic.sum(), sum_error(waic))
        found.add(f"p_waic{suffix}", pointwise.variance.sum())
        found.add(f"elpd_loo{suffix}", pointwise.elpd_loo.sum(), sum_error(pointwise.elpd_loo))
        found.add(f"p_loo{suffix}", (pointwise.log_mean - pointwise.elpd_loo).sum())
        found.add(f"lpml{suffix}", pointwise.log_cpo.sum())
        if count := int((heavy & ~pointwise.refitted).sum()):
            found.notes.append(
                f"elpd_loo{suffix}, lpml{suffix} and waic{suffix} are too optimistic: Pareto k is "
                f"above {found.largest_k:.2g} for {count:,} of {len(observations):,} observations; "
                f"{advice if pointwise is best else 'prefer the marginal figures'}"
            )


def _caveats(found: Criteria, fit: Draws) -> None:
    observations = found.observations
    if found.summed:
        found.notes.append(
            f"{found.summed} is summed out of the likelihood, since observations restrict it"
        )
    if found.latent not in ("", found.summed):
        found.notes.append(
            f"plain figures are conditional on {found.latent}, as the text is written; "
            "marginal ones have that integrated out, and judge the prediction of new cases"
        )
    if any(map(is_trick, observations.exact)):
        found.notes.append(
            "the likelihood comes from a ones or zeros trick: any constant in it shifts the figures"
        )
    if partial := [family for family in observations.exact if len(family.writes()[1])]:
        found.notes.append(f"the likelihood of {names_of(partial)} includes its imputed cells")
    if observations.constraints:
        names = names_of(observations.constraints)
        found.notes.append(f"{names} only constrains the unknowns, and counts as no observation")
    if any(isinstance(step, Cut) for step in observations.space.steps):
        found.notes.append("with cut, importance sampling only approximates leaving a case out")
    if not fit.converged:
        found.notes.append("the chains have not converged, so no figure here can be relied on")
