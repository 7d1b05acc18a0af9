"""Vague priors behind a link, where the likelihood may level off and leave the prior's mass."""

import numpy as np
from scipy import special, stats

from .grid import Draws, Evidence, total
from .priors import normal, rounded, uniform
from .writer import Writer

INVERSES = {
    "logit": ("ilogit", special.expit),
    "probit": ("phi", special.ndtr),
    "cloglog": ("icloglog", lambda x: -np.expm1(-np.exp(x))),
    "log": ("exp", lambda x: np.exp(x.clip(-200, 200))),
}
VAGUE = (1.5, 3, 10, 31.6, 100, 1000)


def _linked(w: Writer, name: str, link: str, sds: tuple[float, ...] = VAGUE) -> np.ufunc:
    """Defines `name` through a link from a new unknown, and returns the inverse link."""
    sd, node = w.one(*sds), f"{link}.{name}"
    prior = normal(0, sd) if w.chance(0.8) else uniform(-2 * sd, 2 * sd)
    w.unknown(node, prior.around(0, 1))
    spelling, inverse = INVERSES[link]
    w.say(w.one(f"{link}({name}) <- {node}", f"{name} <- {spelling}({node})"))
    return inverse


def _inflated(present: np.ndarray, chances: np.ndarray, y: np.ndarray) -> Evidence:
    """`chances` are those of the distinct values of `y`, at a site that is not empty."""
    values, counts = np.unique(y, return_counts=True)
    return Evidence(total(counts * np.log(present * chances + (1 - present) * (values == 0))))


def occupancy(w: Writer) -> Draws:
    sites, visits = int(w.between(15, 80)), w.one(2, 3, 3, 5)
    occupied = w.rng.random((sites, 1)) < w.rng.uniform(0.3, 0.9)
    seen = occupied * w.rng.binomial(1, w.rng.uniform(0.2, 0.6), (sites, visits))
    y, link = seen.sum(axis=1), w.one("logit", "logit", "logit", "probit", "cloglog")
    psi, p = _linked(w, "psi", link), _linked(w, "p", "logit")
    if w.chance(0.6):
        w.rows("z[i] ~ dbern(psi)", f"y[i] ~ dbin(p * z[i], {visits})", y=y)
    else:
        each = f"for (j in 1:{visits}) {{ y[i, j] ~ dbern(z[i] * p) }}"
        w.rows("z[i] ~ dbern(psi)", each, y=seen)
    k = np.unique(y)
    return w.solve(lambda a, b: _inflated(psi(a), p(b) ** k * (1 - p(b)) ** (visits - k), y))


def zero_inflation(w: Writer) -> Draws:
    size = int(w.between(15, 80))
    y = w.rng.poisson(w.between(0.7, 4) * (w.rng.random(size) < w.one(0.5, 0.7, 0.85, 1)))
    psi, rate = _linked(w, "psi", "logit"), _linked(w, "lambda", "log", VAGUE[:-1])
    present = w.one("z[i] * lambda", "ifelse(z[i] == 1, lambda, 0)")
    w.rows("z[i] ~ dbern(psi)", f"y[i] ~ dpois({present})", y=y)
    return w.solve(lambda a, b: _inflated(psi(a), stats.poisson.pmf(np.unique(y), rate(b)), y))


def saturation(w: Writer) -> Draws:
    """A curve that the data may have seen only at its top."""
    size, top = int(w.between(6, 30)), w.between(0.5, 200)
    x, sd = np.geomspace(1, w.one(10, 50), size).round(2), top * w.between(0.05, 0.4)
    k = _linked(w, "k", "log", VAGUE[1:-1])
    mean, curve = w.one(
        ("top * x[i] / (k + x[i])", lambda k: x / (k + x)),
        ("top * (1 - exp(-x[i] / k))", lambda k: -np.expm1(-x / k)),
        ("top * (1 - exp(-k * x[i]))", lambda k: -np.expm1(-k * x)),
    )
    w.say(x=x)
    y, priors = w.noisy(top * curve(w.between(0.3, 3)), sd), w.coefficients("top", top)
    return w.regress(mean, y, sd, priors, lambda a: [curve(k(a))], w.chance(0.5))


def n_mixture(w: Writer) -> Draws:
    """Two counts of each site's animals."""
    sites, abundance = int(w.between(10, 40)), w.between(1, 4)
    animals = w.rng.poisson(abundance, (sites, 1))
    y = w.rng.binomial(animals, rounded(w.rng.uniform(0.4, 0.97)), (sites, 2))
    rate, p = _linked(w, "lambda", "log", VAGUE[:3]), _linked(w, "p", "logit", VAGUE[:-1])
    w.rows("n[i] ~ dpois(lambda)", "for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) }", y=y)
    pairs, counts = np.unique(np.sort(y), axis=0, return_counts=True)

    def likelihood(a: np.ndarray, b: np.ndarray) -> Evidence:
        # The numbers seen twice, only at first and only later are independent Poisson counts.
        seen, missed = np.minimum(rate(a) * p(b), 1e3), p(-b)  # far beyond any data
        log = -sites * seen * (1 + missed)
        for (fewer, more), count in zip(pairs, counts):
            twice = np.arange(fewer + 1)
            ways = special.factorial([twice, fewer - twice, more - twice]).prod(axis=0)
            factors = p(b) ** twice * missed ** (fewer + more - 2 * twice) / ways
            chance = np.vecdot(factors, seen ** (fewer - twice))[..., None]
            log = log + count * (np.log(chance) + special.xlogy(more, seen))
        return Evidence(log)

    return w.solve(likelihood)
