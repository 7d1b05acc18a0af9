"""Chib's (1995) method: the posterior ordinate from normal, gamma and beta full conditionals.

A conditional of known form follows from the joint density at a few points, so no formula is
needed for the model at hand. The unknowns must fall into two blocks: jointly normal ones, and
either latent responses (censored, or implied by a probit link) or precisions and probabilities that
are independent given those.
"""

import math
from dataclasses import replace

import numpy as np

from pybugs.algebra.expr import load, wrap
from pybugs.algebra.memory import UNKNOWN
from pybugs.algebra.ragged import join
from pybugs.algebra.steps import Plate, Term, cells_written, rows_of
from pybugs.criteria.estimators import (
    LOG_TWO_PI,
    Estimate,
    LogDensity,
    Unavailable,
    quadratic,
    stencil,
)
from pybugs.criteria.evaluation import Evaluator
from pybugs.criteria.importance import log_mean_error, log_mean_exp
from pybugs.criteria.observations import Observations, owners_of
from pybugs.criteria.sample import Sample
from pybugs.library.continuous import NORMAL
from pybugs.posterior.conjugacy import conjugate_cells

_MOST_UNKNOWNS = 150
_EVALUATIONS = 400_000
_FEWEST_DRAWS = 200
_AT_ONCE = 2_000_000
_lgamma = np.vectorize(math.lgamma)


def _at(
    density: LogDensity, rows: np.ndarray, columns: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Row × point: the density with the columns set to each point in turn."""
    found = []
    for part in np.array_split(rows, min(len(rows), rows.size * len(points) // _AT_ONCE + 1)):
        changed = np.repeat(part[:, None], len(points), axis=1)
        changed[:, :, columns] = points
        found.append(density(changed.reshape(-1, rows.shape[1])).reshape(len(part), -1))
    return np.concatenate(found)


def _check(predicted: np.ndarray, found: np.ndarray, reason: str) -> None:
    if not np.allclose(predicted, found, rtol=1e-6, atol=1e-4):
        raise Unavailable(reason)


def _normal_ordinate(
    density: LogDensity, rows: np.ndarray, columns: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """The log conditional density of the columns at their mean, given each row."""
    size, own = len(columns), draws[:, columns]
    probe = np.linspace(0.3, 1.7, size)
    offsets = np.concatenate([stencil(size), probe[None]])
    values = _at(density, rows, columns, own.mean(axis=0) + offsets * own.std(axis=0))
    gradient, precision = quadratic(values[:, :-1], size)
    predicted = gradient @ probe - probe @ precision @ probe / 2
    _check(predicted, values[:, -1] - values[:, 0], "the normal unknowns are not jointly normal")
    distance = (gradient * np.linalg.solve(precision, gradient[..., None])[..., 0]).sum(axis=1)
    standard = (np.linalg.slogdet(precision)[1] - distance - size * LOG_TWO_PI) / 2
    return standard - np.log(own.std(axis=0)).sum()


def _scalar_ordinate(
    density: LogDensity, rows: np.ndarray, column: int, x: float, form: str
) -> np.ndarray:
    """The same for one gamma or beta unknown, whose log density is linear in two functions."""
    points = x * np.array([1, 0.5, 2]) if form == "gamma" else np.array([x, x / 2, (1 + x) / 2])
    second = -points if form == "gamma" else np.log1p(-points)
    basis = np.stack([np.log(points), second, np.ones(3)], axis=1)
    values = _at(density, rows, np.array([column]), points[:, None])
    a, b, constant = np.linalg.solve(basis, values.T)
    if form == "gamma":
        integral = _lgamma(a + 1) - (a + 1) * np.log(b)
    else:
        integral = _lgamma(a + 1) + _lgamma(b + 1) - _lgamma(a + b + 2)
    return values[:, 0] - constant - integral


def _with_probit_responses(
    observations: Observations, sample: Sample, priors: list[Term]
) -> tuple[LogDensity, Sample]:
    """Albert and Chib's (1993) latent normals: the joint density, and draws that include them."""
    space = observations.space.copy()
    draws, terms = space.fork(), list(priors)
    for term in observations.likelihood.terms:
        mean, cells = term.expr.args[0], space.memory.allocate(term.count, UNKNOWN)
        draws.steps.append(Plate(cells, NORMAL.sample([mean, wrap(1)], (wrap(0), wrap(math.inf)))))
        terms.append(Term(term.owner, -0.5 * (load(cells) - mean) ** 2))
    cells = join([sample.cells, cells_written(draws.steps[len(space.steps) :])])
    drawn = Evaluator(draws, sample.cells, cells=cells).values(
        cells, sample.draws, [sample.seed, 7]
    )
    return Evaluator(space, cells, terms).total, replace(sample, cells=cells, draws=drawn.T)


def _two_blocks(
    joint: LogDensity, sample: Sample, forms: dict[str, np.ndarray], centre: np.ndarray
) -> np.ndarray:
    """At each draw, the ordinate of the gammas and betas, times the normals' given theirs."""
    scalars = [(name, cell) for name in ("gamma", "beta") for cell in forms[name]]
    rows = sample.thinned(max(_FEWEST_DRAWS, _EVALUATIONS // (3 * len(scalars) + 1))).draws
    columns = np.searchsorted(sample.cells, [cell for _, cell in scalars])
    singly = np.where(np.eye(len(columns), dtype=bool), centre[:, columns], rows[0, columns])
    points = np.concatenate([rows[:1, columns], centre[:, columns], singly])
    values = _at(joint, rows[:1], columns, points)[0]
    reason = "the gamma and beta unknowns depend on one another"
    _check((values[2:] - values[0]).sum(), values[1] - values[0], reason)
    ordinates = np.zeros(len(rows))
    for (form, _), column in zip(scalars, columns):
        ordinates += _scalar_ordinate(joint, rows, column, centre[0, column], form)
    if len(normal := np.searchsorted(sample.cells, forms["normal"])):
        ordinates += _normal_ordinate(joint, centre, normal, sample.draws)
    return ordinates


def chib(observations: Observations, sample: Sample) -> Estimate:
    posterior, space = observations.posterior, observations.space
    unknown = np.setdiff1d(posterior.cells, owners_of(observations.censored))
    if len(unknown) > _MOST_UNKNOWNS:
        raise Unavailable(f"there are more than {_MOST_UNKNOWNS} unknowns")
    density, centre = posterior.density, sample.draws.mean(axis=0)[None]
    kinds = {term.expr.op for term in observations.likelihood.terms}
    if probit := kinds == {"log_phi"} and not observations.censored:
        unobserved = [~np.isin(term.owner, observations.owners) for term in density.terms]
        density = replace(density, terms=rows_of(density.terms, unobserved))
    forms = conjugate_cells(density, unknown)
    latent = probit or bool(observations.censored)
    if len(other := np.setdiff1d(unknown, forms["normal"] if latent else join([*forms.values()]))):
        known = "normal, as latent responses require" if latent else "normal, gamma or beta"
        names = observations.graph.describe(other)
        raise Unavailable(f"the full conditional of {names} is not {known}")
    priors = [term for family in observations.priors for term in family.terms()]
    marginal = Evaluator(space, sample.cells, [*priors, *observations.terms]).total
    if latent:
        some = sample.thinned(max(_FEWEST_DRAWS, _EVALUATIONS // (len(unknown) + 1) ** 2))
        if probit:
            joint, some = _with_probit_responses(observations, some, priors)
        else:
            terms = [t for f in [*observations.exact, *observations.censored] for t in f.terms()]
            joint = Evaluator(space, sample.cells, [*priors, *terms]).total
        columns = np.searchsorted(sample.cells, unknown)
        ordinates = _normal_ordinate(joint, some.draws, columns, sample.draws)
    else:
        ordinates = _two_blocks(marginal, sample, forms, centre)
    error = float(log_mean_error(ordinates[None], sample.chains)[0])
    return Estimate(float(marginal(centre)[0] - log_mean_exp(ordinates)), error)
