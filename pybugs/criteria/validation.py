"""Cross-validation by real refits."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pybugs.algebra.ragged import groups_of, join
from pybugs.criteria.importance import (
    largest_reliable_k,
    log_mean_error,
    log_mean_exp,
    sum_error,
)
from pybugs.criteria.observations import Observations
from pybugs.criteria.pointwise import Likelihood
from pybugs.criteria.refitting import PortableRefitter, Refitter
from pybugs.criteria.sample import MIXED, Effort, Sample, largest_rhat, sample_of
from pybugs.criteria.units import By
from pybugs.draws import Draws
from pybugs.engine.built import BuiltModel
from pybugs.engine.chains import cores
from pybugs.engine.progress import Bar
from pybugs.engine.settings import whole
from pybugs.errors import BugsError
from pybugs.results.table import Table, Tabular

METHODS = ("loo", "psis", "kfold", "half", "repeated")
MOST_REFITS = 2000
_TASKS_AT_ONCE = 64  # on an executor, whose size is not known
REFIT = Effort(draws=2000, warmup=500, chains=2)


@dataclass(frozen=True)
class Fold:
    """How a fit to the other observations predicts some that were held out."""

    held_out: np.ndarray  # positions among the observations
    pointwise: np.ndarray  # the log predictive density of each
    errors: np.ndarray  # their Monte Carlo errors
    joint: float  # the log predictive density of all together
    mean_log_likelihood: float
    rhat: float


def _score(observations: Observations, held_out: np.ndarray, sample: Sample) -> Fold:
    pointwise, errors, total = [], [], np.zeros(len(sample))
    for block in observations.blocks(len(sample), held_out):
        values = observations.log_likelihood(block, sample.draws)
        values[np.isnan(values)] = -np.inf
        pointwise.append(log_mean_exp(values))
        errors.append(log_mean_error(values, sample.chains))
        total += values.sum(axis=0)
    with np.errstate(all="ignore"):
        rhat = largest_rhat(total[None], sample.chains)
    figures = float(log_mean_exp(total)), float(total.mean()), rhat
    return Fold(held_out, np.concatenate(pointwise), np.concatenate(errors), *figures)


def refits(
    observations: Observations, full: Sample, groups: Sequence[np.ndarray], effort: Effort = REFIT,
    jobs: int | None = None, elsewhere: tuple[Executor, PortableRefitter] | None = None,
) -> Iterator[Fold]:  # fmt: skip
    """Leave out each group in turn. Only as many samples exist at once as there are jobs."""
    if len(groups) > MOST_REFITS:
        raise BugsError(
            f"that would take {len(groups):,} refits, above the limit of {MOST_REFITS:,}; "
            "use k-fold validation"
        )
    if not groups:
        return
    jobs = min(jobs or (_TASKS_AT_ONCE if elsewhere else cores()), len(groups))
    running: deque[tuple[np.ndarray, Future[Sample]]] = deque()
    with ThreadPoolExecutor(jobs) as threads:
        pool, refitter = elsewhere or (threads, Refitter(observations, full, effort))
        for number, group in enumerate(groups):
            running.append((group, pool.submit(refitter.without, group, number)))
            while len(running) > (jobs if number + 1 < len(groups) else 0):
                held_out, future = running.popleft()
                yield _score(observations, held_out, future.result())


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Tabular):
    """Sums are over the held-out observations; for repeated splits, averaged over the splits."""

    method: str
    labels: list[str]
    pointwise: np.ndarray  # log predictive densities; NaN where never held out
    folds: list[Fold]
    figures: dict[str, float]
    seed: int
    warnings: list[str] = field(default_factory=list)

    @property
    def elpd(self) -> float:
        """The sum of the log predictive densities."""
        return self.figures["elpd"]

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "method": self.method,
            **self.figures,
            "refits": len(self.folds),
            "pointwise": dict(zip(self.labels, self.pointwise.tolist())),
            "seed": self.seed,
            "warnings": self.warnings,
        }

    def table(self) -> Table:
        rows = [[name, _MEANINGS[name], f"{value:.2f}"] for name, value in self.figures.items()]
        done = f"{self.method}: {len(self.folds):,} refits, seed {self.seed}"
        return Table(["figure", "meaning", "value"], rows, [done, *self.warnings], 2)


_MEANINGS = {
    "elpd": "sum of log predictive densities; larger is better",
    "elpd_se": "its standard error over observations",
    "elpd_mcse": "its Monte Carlo error from the refits",
    "elpd_joint": "the same, predicting each held-out group as a whole",
    "mean_log_likelihood": "posterior mean of the held-out log-likelihood",
}


def _splits(
    method: str, count: int, folds: int, repeats: int | None, groups: Any, seed: int
) -> list[np.ndarray]:
    """They depend on the seed and the count alone, so rival models meet the same splits."""
    random = np.random.default_rng([seed, 3])
    if groups is not None:
        labels = np.ravel(groups)
        if len(labels) != count:
            raise BugsError(f"groups has {len(labels):,} values for {count:,} observations")
        return groups_of(np.unique(labels, return_inverse=True)[1])
    if method == "kfold":
        folds = whole("folds", folds, 2)
        if folds > count:
            raise BugsError(f"{count:,} observations cannot make {folds:,} folds")
        return [np.sort(part) for part in np.array_split(random.permutation(count), folds)]
    if method in ("half", "repeated"):
        times = (
            whole("repeats", 20 if repeats is None else repeats, 1, MOST_REFITS)
            if method == "repeated"
            else 1
        )
        return [np.sort(random.permutation(count)[count // 2 :]) for _ in range(times)]
    return list(np.arange(count)[:, None])


def validate(
    model: BuiltModel, sample: Callable[[], Draws], effort: Effort, *, method: str | None,
    folds: int | None, repeats: int | None, groups: Any, nodes: str | Sequence[str] | None,
    by: By, seed: int, jobs: int | None, executor: Executor | None, progress: bool,
) -> Validation:  # fmt: skip
    """`sample` fits all observations. It is called once the other arguments are found sound."""
    split = folds is not None or groups is not None
    method = method or ("kfold" if split else "loo" if repeats is None else "repeated")
    if method not in METHODS:
        raise BugsError(f"there is no method {method}; choose from {', '.join(METHODS)}")
    if (split and method != "kfold") or (repeats is not None and method != "repeated"):
        raise BugsError("folds and groups go with the method kfold, and repeats with repeated")
    if isinstance(groups, str):
        if groups not in model.data:
            raise BugsError(f"the data have no variable {groups}")
        groups = model.data[groups]
    observations = Observations.of(model, nodes, by)
    observations.require_some()
    count = len(observations)
    splits = _splits(
        method, count, min(10, count) if folds is None else folds, repeats, groups, seed
    )
    if len(splits) > MOST_REFITS and method != "psis":
        raise BugsError(f"the limit is {MOST_REFITS:,} refits; use kfold or psis")
    if (fit := sample()).interrupted:
        raise KeyboardInterrupt
    full, estimates = sample_of(fit), np.full(count, np.nan)
    if method == "psis":
        likelihood = Likelihood(observations, full)
        first = likelihood.pointwise()
        heavy = np.flatnonzero(first.pareto_k > largest_reliable_k(len(likelihood.sample)))
        estimates = first.elpd_loo
        splits = [splits[i] for i in np.union1d(heavy, likelihood.widened[0])]
    done = []
    with closing(Bar(progress)) as bar:
        portable = PortableRefitter(model.recipe, nodes, by, full, effort)
        elsewhere = (executor, portable) if executor else None
        for fold in refits(observations, full, splits, effort, jobs, elsewhere):
            done.append(fold)
            bar.show("refits", len(done), len(splits))
    labels = [observations.label(at) for at in range(count)]
    pointwise, figures = _figures(done, estimates, method)
    return Validation(method, labels, pointwise, done, figures, seed, doubts(done))


def _figures(
    folds: list[Fold], estimates: np.ndarray, method: str
) -> tuple[np.ndarray, dict[str, float]]:
    held = join([fold.held_out for fold in folds])
    scores = np.concatenate([[], *(fold.pointwise for fold in folds)])
    times = np.bincount(held, minlength=len(estimates))
    with np.errstate(all="ignore"):
        pointwise = np.where(times, np.bincount(held, scores, len(estimates)) / times, estimates)
    scored, rounds = pointwise[~np.isnan(pointwise)], len(folds) if method == "repeated" else 1
    share = len(held) / rounds / len(scored) if method == "repeated" else 1
    figures = {
        "elpd": float(scores.sum() / rounds if method == "repeated" else scored.sum()),
        "elpd_se": share * sum_error(scored),
        # Errors within a fold come from the same draws, so at worst they add up.
        "elpd_mcse": float(np.sqrt(sum(np.nansum(f.errors) ** 2 for f in folds))) / rounds,
    }
    if method not in ("loo", "psis"):
        figures["elpd_joint"] = sum(fold.joint for fold in folds) / rounds
    if method != "psis":
        figures["mean_log_likelihood"] = sum(fold.mean_log_likelihood for fold in folds) / rounds
    return pointwise, figures


def doubts(folds: Sequence[Fold]) -> list[str]:
    unmixed = sum(fold.rhat > MIXED for fold in folds)
    noisy = sum(int((fold.errors > 0.3).sum()) for fold in folds)
    impossible = sum(int(np.isneginf(fold.pointwise).sum()) for fold in folds)
    wordings = {
        "refits did not converge; validate with more draws": unmixed,
        "predictive densities rest on a handful of draws; validate with more": noisy,
        "observations were impossible in every draw of their refit": impossible,
    }
    return [f"{count:,} of the {wording}" for wording, count in wordings.items() if count]
