"""Change points, hinges, squares, products and periodic terms."""

from itertools import pairwise

import numpy as np
from scipy import special

from .grid import Draws, Evidence, total
from .priors import beta, categorical, gamma, normal, rounded, uniform
from .writer import Writer


def _stretches(w: Writer, size: int) -> np.ndarray:
    """Levels in sds. There may be no change, or more than the model has, which makes rivals."""
    changes = np.sort(w.rng.integers(2, size - 2, w.one(0, 1, 1, 2, 2, 2, 3)))
    levels = (np.arange(4) % 2 + w.rng.normal(0, 0.15, 4)) * w.between(0.7, 4)
    return levels[np.searchsorted(changes, np.arange(size))]


def _segments(w: Writer, levels: np.ndarray) -> tuple:
    """Data, their law about a level, its prior, and its evidence from a count and a sum."""
    match w.one("poisson", "normal", "binomial"):
        case "poisson":
            y = w.rng.poisson((w.between(1, 6) + levels / 2) ** 2)
            shape, rate = w.one((1, 0.1), (0.5, 0.01), (0.1, 0.1), (2, 0.2), (0.01, 0.01))

            def counts(n: np.ndarray, s: np.ndarray) -> tuple:
                log = special.gammaln(shape + s) - (shape + s) * np.log(rate + n)
                return log, ("gamma", shape + s, 1 / (rate + n))

            return y, "dpois({})", gamma(shape, rate), counts
        case "binomial":
            trials, a = w.one(1, 5, 20, 100), w.one(1, 1, 0.5, 2)
            y = w.rng.binomial(trials, special.expit((2 * levels - 2) / trials**0.5))

            def shares(n: np.ndarray, s: np.ndarray) -> tuple:
                shapes = a + s, a + n * trials - s
                return special.betaln(*shapes), ("beta", *shapes)

            law = f"dbin({{}}, {trials})" if trials > 1 else "dbern({})"
            return y, law, w.one(beta(a, a), uniform(0, 1)) if a == 1 else beta(a, a), shares
    sd = w.between(0.05, 100)
    y, tau = w.noisy((levels + w.one(0, 8)) * sd, sd), rounded(sd**-2)
    prior = normal(0, sd * w.one(10, 100, 1000))

    def means(n: np.ndarray, s: np.ndarray) -> tuple:
        variance = 1 / (1 / prior.law.var() + n * tau)
        log = ((tau * s) ** 2 * variance + np.log(variance)) / 2
        return log, ("normal", tau * s * variance, variance**0.5)

    return y, f"dnorm({{}}, {tau:G})", prior, means


def change_point(w: Writer) -> Draws:
    two, discrete = w.chance(0.3), w.chance(0.4)
    size = int(w.between(20, 60 if two else 150))
    y, law, prior, segment = _segments(w, _stretches(w, size))
    first = 1 if discrete else w.one(1, 1, 1851)
    times, last = first + np.arange(size), first + size - 1
    time = "i" if first == 1 else "year[i]"
    w.say(**{"year": times} if first > 1 else {})
    points, ordered = ["k1", "k2"] if two else ["k"], two and not discrete and w.chance(0.7)
    for name in points:
        if discrete:
            w.say(even=np.full(size, 1 / size))
        w.unknown(
            name,
            categorical("even", w.data["even"]) if discrete else uniform(first, last).marked(times),
        )
    if ordered:
        w.lines[-1] = f"k2 ~ dunif(k1, {last})"
    if two or w.chance(0.4):
        names = [f"level[{j + 1}]" for j in range(len(points) + 1)]
        w.say(f"for (j in 1:{len(names)}) {{ level[j] ~ {prior} }}")
        index = " + ".join(["1", *(f"step({time} - {name})" for name in points)])
        w.rows(f"period[i] <- {index}", f"y[i] ~ {law.format('level[period[i]]')}", y=y)
    else:
        names = ["before", "after"]
        w.say(*(f"{name} ~ {prior}" for name in names))
        level = w.one(
            f"ifelse({time} < k, before, after)",
            f"before * (1 - step({time} - k)) + after * step({time} - k)",
            f"({time} < k) * before + ({time} >= k) * after",
        )
        w.rows(f"y[i] ~ {law.format(level)}", y=y)
    sums = np.hstack([0, np.cumsum(y)])

    def likelihood(*at: np.ndarray) -> Evidence:
        ends = np.sort(np.broadcast_arrays(*(np.searchsorted(times, k) for k in at)), axis=0)
        parts = [segment(b - a, sums[b] - sums[a]) for a, b in pairwise([0, *ends, size])]
        log = sum(part[0] for part in parts)
        if ordered:
            log = log + np.log(np.heaviside(at[1] - at[0], 0.5) / (last - at[0]))
        return Evidence(log, {name: part[1] for name, part in zip(names, parts)})

    return w.solve(likelihood)


def hinge(w: Writer) -> Draws:
    size, span, sd = int(w.between(15, 70)), w.one(1, 10, 100), w.between(0.1, 20)
    x = np.sort(w.rng.uniform(0, span, size)).round(3)
    slopes = _stretches(w, size)
    y = w.noisy(sd * np.cumsum(slopes - slopes.mean()) * w.between(2, 15) / size, sd)
    w.say(x=x)
    w.unknown("knot", uniform(0, span).marked(x))
    mean, columns = w.one(
        ("a + b * x[i] + c * max(x[i] - knot, 0)", lambda k: [1, x, np.maximum(x - k, 0)]),
        (
            "a + b * x[i] + c * (x[i] - knot) * step(x[i] - knot)",
            lambda k: [1, x, np.maximum(x - k, 0)],
        ),
        (
            "a + ifelse(x[i] < knot, b, c) * (x[i] - knot)",
            lambda k: [1, np.minimum(x - k, 0), np.maximum(x - k, 0)],
        ),
        ("a + b * x[i] + c * step(x[i] - knot)", lambda k: [1, x, x >= k]),
        ("a + b * x[i] + c * abs(x[i] - knot)", lambda k: [1, x, abs(x - k)]),
    )
    return w.regress(mean, y, sd, w.coefficients("a b c", 3 * sd), columns, w.chance(0.5))


def square(w: Writer) -> Draws:
    scale = w.one(1, 1, 1, 0.1, 20)
    root, c = scale * w.between(0.7, 5), rounded(scale * w.between(0.5, 4))
    text, curve = w.one(
        (w.one("x * x", "pow(x, 2)", "x^2"), np.square),
        (w.one("x * x", "pow(x, 2)", "x^2"), np.square),
        (f"abs(x - {c})", lambda x: abs(x - c)),
        (f"x * ({c} - x)", lambda x: x * (c - x)),
        (f"sqrt(pow(x - {c}, 2) + {c})", lambda x: ((x - c) ** 2 + c) ** 0.5),
        (f"x * (x - {c}) * (x + {c})", lambda x: x * (x - c) * (x + c)),
        (f"{c} * x + pow(x, 3)", lambda x: c * x + x**3),  # it has one root
    )
    prior = w.one(
        normal(root * w.rng.uniform(-1, 1), root * w.between(0.4, 2)),
        normal(root * w.rng.uniform(-1, 1), root * w.between(0.4, 2)),
        normal(0, scale * w.one(10, 100, 1000)),
        uniform(rounded(-root * w.between(0.5, 4)), rounded(root * w.between(1.5, 4))),
        gamma(2, 1 / root),
    )
    w.unknown("x", prior.around(0, scale).marked(np.linspace(-15, 15, 301) * scale))
    sd = abs(curve(1.1 * root) - curve(root)) * w.between(0.2, 4) + 0.01 * abs(curve(root))
    y = w.noisy(np.full(w.one(1, 1, 3, 10, 25), curve(root)), sd)
    precision = w.precision(sd, known=len(y) < 10 or w.chance(0.4))
    w.rows(f"y[i] ~ dnorm({text}, tau)", y=y)

    def likelihood(x: np.ndarray, *noise: np.ndarray) -> Evidence:
        tau = precision(*noise)
        return Evidence((len(y) * np.log(tau) - tau * total((y - curve(x)) ** 2)) / 2)

    return w.solve(likelihood)


def product(w: Writer) -> Draws:
    size, scale = int(w.between(5, 40)), w.one(1, 1, 0.2, 10)
    a, b = scale * w.between(0.7, 3), w.one(-1, 1) * w.between(0.7, 3)
    x, sd = w.rng.normal(0, 1, size).round(2), scale * w.between(0.5, 4)
    prior = w.one(
        normal(scale * w.rng.uniform(-1, 1), scale * w.between(1, 3)),
        normal(0, scale * w.one(2, 10)),
        uniform(rounded(-scale * w.between(1, 5)), rounded(scale * w.between(3, 6))),
        gamma(2, 1 / scale),
    )
    w.unknown("a", prior.around(0, 0.1 * scale))
    z = (w.rng.normal(0, 1, size) * w.between(0.05, 1)).round(2)
    mean, column = w.one(
        ("a * b * x[i]", lambda a: a * x),
        (f"b * (a * x[i] + {scale} * z[i])", lambda a: a * x + scale * z),
        (f"b * a * (x[i] + a * z[i] / {scale})", lambda a: a * (x + a * z / scale)),
    )
    w.say(x=x, **{"z": z} if "z[" in mean else {})
    priors = {"b": normal(w.one(0, 0.5, 1), w.one(1, 2, 5))}
    y = w.noisy(b * column(a), sd)
    return w.regress(mean, y, sd, priors, lambda a: [column(a)], w.chance(0.6))


def periodic(w: Writer) -> Draws:
    size, span, sd = int(w.between(12, 60)), w.one(1, 10, 30, 365), w.between(0.1, 10)
    regular = w.chance(0.35)  # which gives a frequency its aliases
    t = np.linspace(0, span, size) if regular else np.sort(w.rng.uniform(0, span, size))
    t, highest = t.round(3), rounded(w.between(15, 150) / span)
    lowest, omega = rounded(highest / w.one(5, 20)), rounded(highest * w.rng.uniform(0.25, 0.95))
    amplitude = sd * w.between(3, 12) / size**0.5
    y = w.noisy(amplitude * np.sin(omega * t + w.rng.uniform(0, 6.28)), sd)
    w.say(t=t)
    if w.chance(0.25):
        w.unknown("phase", w.one(uniform(0, 6.2832), uniform(-3.1416, 3.1416), normal(0, 3)))
        w.axes["phase"] = w.axes["phase"].marked(np.linspace(-15, 15, 101))
        priors = {"a": normal(amplitude * w.one(0, 0.5, 1), amplitude * w.one(0.5, 1, 5))}
        mean = f"a * sin({omega} * t[i] + phase)"
        return w.regress(mean, y, sd, priors, lambda p: [np.sin(omega * t + p)], w.chance(0.6))
    marks = np.arange(lowest, highest, 0.5 / span)  # about one a peak's width
    if w.chance(0.5):
        w.unknown("omega", uniform(lowest, highest).marked(marks))
        angle, angles = "omega * t[i]", lambda omega: omega * t
    else:
        prior = uniform(rounded(6.2832 / highest), rounded(6.2832 / lowest))
        w.unknown("period", prior.marked(6.2832 / marks))
        angle, angles = "6.2832 * t[i] / period", lambda period: 6.2832 * t / period
    mean, names, waves = w.one(
        (f"a * sin({angle}) + b * cos({angle})", "a b", (np.sin, np.cos)),
        (f"m + a * sin({angle}) + b * cos({angle})", "m a b", (np.ones_like, np.sin, np.cos)),
        (f"a * cos({angle})", "a", (np.cos,)),
    )
    priors = w.coefficients(names, sd)
    return w.regress(
        mean, y, sd, priors, lambda v: [wave(angles(v)) for wave in waves], w.chance(0.6)
    )
