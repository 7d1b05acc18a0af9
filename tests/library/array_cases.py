"""For each distribution without a cdf: a value, parameters, and an independent log density."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import integrate, special
from scipy import stats as st
from scipy.spatial.distance import cdist


@dataclass
class Case:
    x: Any
    parameters: tuple
    reference: Any  # (x, *parameters) -> the log density
    moving: str  # the parameters in which the density is smooth
    reading: int = 0


MU, POINT = np.array([1, -2, 0.5]), np.array([0.3, -1, 2])
MATRIX = np.array([[2, 0.6, -0.3], [0.6, 1, 0.2], [-0.3, 0.2, 3]])
OTHER = np.array([[1, -0.2, 0.4], [-0.2, 5, 1], [0.4, 1, 2]])
PAIR = MATRIX[:2, :2]

# A triangle with a tail, a separate pair, and a lone area.
PAIRS = {(0, 1): 1, (0, 2): 2, (1, 2): 0.5, (2, 3): 1, (4, 5): 3}
LINKS = np.zeros((7, 7))
LINKS[tuple(np.transpose(list(PAIRS)))] = list(PAIRS.values())
LINKS += LINKS.T
ADJ, WEIGHTS, NUM = np.nonzero(LINKS)[1] + 1, LINKS[LINKS > 0], (LINKS > 0).sum(1)
LAPLACIAN = np.diag(LINKS.sum(1)) - LINKS
AREAS = np.array([0.3, -1, 2, 0.5, -0.7, -1.1, 0])
OUTCOMES = np.array([AREAS, np.r_[AREAS[:6][::-1], 0]])
VARIANCES = np.array([1, 2, 0.5, 1.5, 0.8, 1, 3])
SPREAD = 0.2 * VARIANCES[:, None] * LINKS
PROPER = (AREAS / 2, SPREAD[LINKS > 0], ADJ, NUM, VARIANCES, 2, 0.7)

SITES = ([0, 1, 0.3], [0, 0.2, 1.4])
NEW = ([0.5, 2], [0.5, 1])
CORRELATIONS = {
    "exp": ({"phi": 0.8, "k": 1.3}, lambda d, phi, k: np.exp(-((phi * d) ** k))),
    "disc": (
        {"a": 1.9},
        lambda d, a: 2 / np.pi * (np.arccos(r := np.minimum(d / a, 1)) - r * np.sqrt(1 - r * r)),
    ),
    "matern": (
        {"phi": 1.2, "n": 1.5},
        lambda d, phi, n: 2 * (phi * d / 2) ** n * special.kv(n, phi * d) / special.gamma(n),
    ),
}


def normal(x, mu, covariance):
    return st.multivariate_normal(mu, covariance).logpdf(x)


def scaled_wishart(x, a, k):
    """The Wishart density, integrated over its two scales."""
    logs = np.linspace(-14, 4, 73)
    first, second = (st.gamma(0.5, scale=one**2).pdf(np.exp(logs)) * np.exp(logs) for one in a)
    scales = 2 * k * np.exp(logs)
    unit = st.wishart(k + 1, np.eye(2)).pdf(x)
    tilts = (scales ** ((k + 1) / 2) * np.exp(-(scales - 1) * x[i, i] / 2) for i in range(2))
    totals = [integrate.trapezoid(t * w, logs) for t, w in zip(tilts, (first, second))]
    return np.log(unit * np.prod(totals))


def subset(x, w, n):
    return np.log(np.prod(w**x) / sum(map(np.prod, combinations(w, int(n)))))


def mv_car(x, adj, w, num, precision):
    return 2 * np.log(np.linalg.det(precision)) - np.trace(precision @ x @ LAPLACIAN @ x.T) / 2


def car_proper(x, mu, c, adj, num, m, tau, g):
    return normal(x, mu, np.linalg.inv(tau * (np.eye(7) - g * SPREAD) / m[:, None]))


def field_cases(kind):
    decay, correlation = CORRELATIONS[kind]

    def covariance(x, y, tau, *own):
        points = np.transpose([x, y])
        return correlation(np.maximum(cdist(points, points), 1e-30), *own) / tau

    def predicted(new, mu, x, y, field, means, old_x, old_y, *own):
        both = covariance(np.r_[x, old_x], np.r_[y, old_y], *own)
        joint = normal(np.r_[new, field], np.r_[mu, means], both)
        return joint - normal(field, means, covariance(old_x, old_y, *own))

    own, names = (MU, *SITES, 0.6, *decay.values()), " ".join(["mu", "tau", *decay])
    return {
        f"spatial.{kind}": Case(
            POINT, own, lambda x, mu, *rest: normal(x, mu, covariance(*rest)), names
        ),
        f"spatial.pred.{kind}": Case(
            [1, 0.4], ([0.2, 1], *NEW, POINT, *own), predicted, names + " S"
        ),
        f"spatial.unipred.{kind}": Case(
            1, (0.2, 0.5, 0.6, POINT, *own), predicted, names + " S mu.S"
        ),
    }


ARRAYS = {
    "dmnorm": Case(POINT, (MU, MATRIX), lambda x, mu, p: normal(x, mu, np.linalg.inv(p)), "mu P"),
    "dmnorm.vcov": Case(POINT, (MU, MATRIX), normal, "mu S"),
    "dmt": Case(
        POINT,
        (MU, MATRIX, 4.5),
        lambda x, mu, p, k: st.multivariate_t(mu, np.linalg.inv(p), k).logpdf(x),
        "mu P k",
    ),
    "dwish": Case(
        OTHER, (MATRIX, 4.5), lambda x, r, k: st.wishart(k, np.linalg.inv(r)).logpdf(x), "R k"
    ),
    "dscaled.wishart": Case(PAIR, ([0.7, 2], 3), scaled_wishart, "a k"),
    "ddirch": Case([0.2, 0.7, 0.1], ([0.5, 3, 1],), lambda x, a: st.dirichlet(a).logpdf(x), "a"),
    "dmulti": Case(
        [2, 0, 38], ([1, 2, 5], 40), lambda x, p, n: st.multinomial(40, p / p.sum()).logpmf(x), "p"
    ),
    "dsample": Case([1, 0, 0, 1, 0], ([1, 2, 0.3, 4, 1], 2), subset, "w"),
    "drw1": Case(
        [1, -0.5, 0.2, -0.7],
        (2.5, [3, 4, 5, 6]),
        lambda y, tau, x: st.norm(0, tau**-0.5).logpdf(np.diff(y)).sum(),
        "tau",
    ),
    "dpick": Case(2, (0.3, 1.5, 2), lambda x, p, a, b: np.log(1 - p), "p"),
    "dflat": Case(3, (), lambda x: 0, ""),
    "dloglik": Case(0, (-2.5,), lambda x, value: value, "L"),
    "car.normal": Case(
        AREAS,
        (ADJ, WEIGHTS, NUM, 1.7),
        lambda x, adj, w, num, tau: 2 * np.log(tau) - tau / 2 * x @ LAPLACIAN @ x,
        "tau",
    ),
    "car.l1": Case(
        AREAS,
        (ADJ, WEIGHTS, NUM, 1.7),
        lambda x, adj, w, num, tau: (
            4 * np.log(tau) - tau * sum(w * abs(x[i] - x[j]) for (i, j), w in PAIRS.items())
        ),
        "tau",
    ),
    "mv.car": Case(OUTCOMES, (ADJ, WEIGHTS, NUM, PAIR), mv_car, "P"),
    "mv.car/areas first": Case(
        OUTCOMES.T, (ADJ, WEIGHTS, NUM, PAIR), lambda x, *own: mv_car(x.T, *own), "P", 1
    ),
    "car.proper": Case(AREAS, PROPER, car_proper, "mu tau g"),
    "car.proper/reordered": Case(
        AREAS,
        (ADJ, PROPER[1], NUM, PROPER[0], *PROPER[4:]),
        lambda x, adj, c, num, mu, *rest: car_proper(x, mu, c, adj, num, *rest),
        "mu tau g",
        1,
    ),
    **field_cases("exp"),
    **field_cases("disc"),
    **field_cases("matern"),
}
# Constraints: a value, parameters that give it, and parameters that do not.
RELATIONS = {
    "dinterval": (1, (2, [1, 2, 3]), (2.01, [1, 2, 3])),
    "dround": (1.2, (1.249, 1), (1.251, 1)),
    "dsum": (3.5, (1, 2, 0.5), (1, 2, 0.6)),
}
