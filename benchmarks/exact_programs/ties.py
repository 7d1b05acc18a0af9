"""Unknowns that a constraint ties together, and unknowns below a cut."""

from collections.abc import Iterable

import numpy as np
from scipy import special, stats

from .grid import DRAWS, Draws, Evidence
from .priors import bernoulli, binomial, categorical, gamma, normal, poisson, rounded, uniform
from .writer import Writer


def margins(w: Writer) -> Draws:
    """A table of which only the totals of rows and columns were seen."""
    rows, columns = w.one((2, 2), (2, 2), (2, 3), (3, 2), (3, 3), (2, 4))
    level = w.between(1, {4: 60, 6: 10}.get(rows * columns, 3))
    rates = (level * w.rng.lognormal(0, w.one(0, 0.5), (rows, columns))).round(2)
    table = w.rng.poisson(rates)
    r, c = table.sum(axis=1), table.sum(axis=0)
    row = ", ".join(f"n[i, {j + 1}]" for j in range(columns))
    column = ", ".join(f"n[{i + 1}, j]" for i in range(rows))
    w.say(f"for (i in 1:{rows}) {{", f"  for (j in 1:{columns}) {{ n[i, j] ~ dpois(rate[i, j]) }}")
    w.say(f"  r[i] ~ {w.one(f'dsum({row})', f'dsum({row})', 'sum(n[i, ])')}", "}", rate=rates, r=r)
    w.say(f"for (j in 1:{columns}) {{ c[j] ~ dsum({column}) }}", c=c)
    ranges = np.minimum.outer(r[:-1], c[:-1]) + 1
    tables = np.indices(ranges.ravel()).reshape(rows - 1, columns - 1, -1)
    tables = np.concatenate([tables, r[:-1, None, None] - tables.sum(1, keepdims=True)], axis=1)
    tables = np.concatenate([tables, c[None, :, None] - tables.sum(0, keepdims=True)], axis=0)
    chances = special.softmax(stats.poisson.logpmf(tables, rates[..., None]).sum(axis=(0, 1)))
    chosen = tables[..., w.rng.choice(len(chances), DRAWS, p=chances)]
    return {f"n[{i + 1}, {j + 1}]": chosen[i, j] for i, j in np.ndindex(rows, columns)}


def _inprod(factors: Iterable[float], nodes: Iterable[np.ndarray]) -> np.ndarray:
    return sum(factor * node for factor, node in zip(factors, nodes))


def _only(allowed: np.ndarray, log: np.ndarray | float = 0.0) -> Evidence:
    return Evidence(np.where(allowed, log, -np.inf))


def _insist(w: Writer, left: str, right: str) -> None:
    equal = w.one(f"equals({left}, {right})", f"{left} == {right}")
    w.say(w.one(f"one ~ dbern({equal})", f"one ~ dbin({equal}, 1)"), one=1)


def tie(w: Writer) -> Draws:
    """Discrete unknowns, of which none can move alone unless the tie is loose."""
    match w.one("binomial", "sum", "equal", "one of", "product"):
        case "binomial":
            most = w.one(1, 3, 10, 30)
            for name in "ab":
                w.unknown(name, binomial(w.one(0.2, 0.5, 0.7), most))
            seen, p = w.one(1, most), w.one(1, 1, 1, 0.98, 0.6)
            w.say(f"y ~ dbin({p}, a + b)", y=seen)
            return w.solve(lambda a, b: Evidence(stats.binom.logpmf(seen, a + b, p)))
        case "sum":
            rates = [w.between(1, 15) for _ in range(w.one(2, 3))]
            factors = [1, w.one(1, 1, 2, 3), w.one(1, 5)][: len(rates)]
            seen = int(np.dot(factors, w.rng.poisson(rates)))
            for name, rate, factor in zip("abc", rates, factors):
                w.unknown(name, poisson(rate, seen // factor))
            terms = [name if k == 1 else f"{k} * {name}" for name, k in zip("abc", factors)]
            if max(factors) == 1 and w.chance(0.6):
                w.say(f"y ~ dsum({', '.join(terms)})", y=seen)
            else:
                _insist(w, " + ".join(terms), str(seen))
            return w.solve(lambda *n: _only(_inprod(factors, n) == seen))
        case "equal":
            size, shift = w.one(3, 5, 12), w.one(0, 0, 1)
            for name in "ab":
                w.say(**{f"p{name}": w.rng.integers(1, 10, size)})
                w.unknown(name, categorical(f"p{name}", w.data[f"p{name}"]))
            _insist(w, "a", "b + 1" if shift else "b")
            return w.solve(lambda a, b: _only(a == b + shift))
        case "one of":
            count = w.one(2, 3, 5, 8)
            wanted, effects = w.one(1, count // 2), w.rng.normal(0, 1, count).round(2)
            w.axes |= {f"z[{j + 1}]": bernoulli(0.3) for j in range(count)}
            w.say(f"for (j in 1:{count}) {{ z[j] ~ dbern(0.3) }}")
            w.say("y ~ dnorm(inprod(z[], effect[]), 1)", y=0.5, effect=effects)
            _insist(w, "sum(z[])", str(wanted))
            return w.solve(
                lambda *z: _only(sum(z) == wanted, -((0.5 - _inprod(effects, z)) ** 2) / 2)
            )
    seen = w.one(6, 12, 24, 36)
    for name in "ab":
        w.unknown(name, poisson(w.between(2, 8), seen))
    _insist(w, "a * b", str(seen))
    return w.solve(lambda a, b: _only(a * b == seen))


def rounding(w: Writer) -> Draws:
    """A rounded reading of a sum of counts, or of a function of a real number."""
    if w.chance(0.4):
        rates, unit = [w.between(2, 30), w.between(2, 30)], w.one(1, 3, 5)
        seen = round(w.rng.poisson(sum(rates)) / unit)
        for name, rate in zip("ab", rates):
            w.unknown(name, poisson(rate, (seen + 1) * unit))
        w.say(f"y ~ dround((a + b) / {unit}, 0)", y=seen)
        return w.solve(lambda a, b: _only(np.round((a + b) / unit) == seen))
    digits = w.one(0, 1, 2)
    seen = round(w.between(1, 9), digits)
    ends = seen + np.array([-0.5, 0.5]) / 10**digits
    text, curve, roots = w.one(
        ("x * x", np.square, ends**0.5), ("abs(x)", abs, ends), ("exp(x)", np.exp, np.log(ends))
    )
    w.unknown("x", normal(w.rng.uniform(-1, 1), w.between(1, 5)).marked(roots, -roots))
    w.say(f"y ~ dround({text}, {digits})", y=seen)
    return w.solve(lambda x: _only(abs(curve(x) - seen) < 0.5 / 10**digits))


def _invert(w: Writer, chances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of `rows`, a column drawn in proportion to that row of `chances`."""
    cumulative = np.cumsum(chances / chances.sum(axis=1, keepdims=True))
    return np.searchsorted(cumulative, rows + w.rng.random(len(rows))) - rows * chances.shape[1]


def cut(w: Writer) -> Draws:
    """Upstream draws, and an exact draw given each. `gap` shows whether they belong together."""
    match w.one("far", "size", "window", "regression", "roots"):
        case "far":
            high, p = w.one(50, 1000, 10000), w.one(0.001, 0.02, 0.3)
            seen = w.rng.poisson(p * high / 3)
            w.say(f"rate ~ {uniform(high / 50, high)}", "n ~ dpois(cut(rate))")
            w.say(f"y ~ dbin({p}, n)", f"gap <- (n - y - {1 - p:G} * rate) / sqrt(rate)", y=seen)
            rate = w.rng.uniform(high / 50, high, DRAWS)
            unseen = w.rng.poisson((1 - p) * rate)
            return dict(rate=rate, n=seen + unseen, gap=(unseen - (1 - p) * rate) / rate**0.5)
        case "size":
            shape, p, offset = w.one(3, 10, 40), w.one(0.2, 0.5, 0.9), w.one(1, 5, 20)
            seen = w.rng.poisson(shape * p + offset)
            w.say(f"rate ~ {gamma(shape, 1)}", "m ~ dpois(rate)", f"n ~ dbin({p}, cut(m))")
            w.say(f"y ~ dpois(n + {offset})", "gap <- m - n", y=seen)
            m = w.rng.poisson(w.rng.gamma(shape, 1, DRAWS))
            values = np.arange(m.max() + 1)
            chances = stats.binom.pmf(values, values[:, None], p)
            n = _invert(w, chances * stats.poisson.pmf(seen, values + offset), m)
            return dict(m=m, n=n, gap=m - n)
        case "window":
            prior = normal(0, scale := w.between(0.1, 100))
            half, tau = rounded(scale * w.between(0.01, 1)), rounded((scale * w.one(1, 30)) ** -2)
            w.say(f"a ~ {prior}", "a.cut <- cut(a)", f"b ~ dunif(a.cut - {half}, a.cut + {half})")
            w.say(f"y ~ dnorm(b, {tau:G})", "gap <- b - a", y=0)
            a = prior.law.rvs(DRAWS, w.rng)
            ends = (special.ndtr((a + side * half) * tau**0.5) for side in (-1, 1))
            b = special.ndtri(w.rng.uniform(*ends)) / tau**0.5
            return dict(a=a, b=b, gap=b - a)
        case "regression":
            size, slope = w.one(1, 10, 50), w.one(1, 4, 10)
            y, tau = w.noisy(np.full(size, 2.0), 1), w.between(0.3, 100)
            w.say("a ~ dnorm(0, 0.01)", "x ~ dnorm(a, 1)", "b ~ dnorm(0, 0.1)", x=1.5)
            a = w.rng.normal(1.5 / 1.01, 1.01**-0.5, DRAWS)
            w.rows(f"y[i] ~ dnorm(b + {slope} * cut(a), {tau})", y=y)
            w.say(f"gap <- b + {slope} * a")
            precision = 0.1 + size * tau
            b = w.rng.normal(tau * size * (y.mean() - slope * a) / precision, precision**-0.5)
            return dict(a=a, b=b, gap=b + slope * a)
    # Given the upstream label there are two roots, and the label says which of them is likelier.
    centres, sd = np.array([-1, 1]) * w.between(0.2, 3), w.between(0.05, 1)
    seen, tau = w.between(2, 5), rounded(sd**-2)
    w.say("k ~ dbern(0.4)", "centre <- centres[k + 1]", "b ~ dnorm(cut(centre), 0.25)")
    w.say(f"y ~ dnorm(abs(b), {tau:G})", "gap <- b * centre", centres=centres, y=seen)
    k, values = w.rng.binomial(1, 0.4, DRAWS), np.linspace(-12, 12, 100_000)
    misfit = 0.25 * (values - centres[:, None]) ** 2 + tau * (abs(values) - seen) ** 2
    b = values[_invert(w, np.exp(-misfit / 2), k)]
    return dict(k=k, b=b, gap=b * centres[k])
