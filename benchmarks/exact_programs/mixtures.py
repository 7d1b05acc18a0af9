"""Mixture and spike priors, mixtures of data, and heavy tails."""

import numpy as np

from .grid import Draws, Evidence, regression, total
from .priors import bernoulli, beta, categorical, normal, rounded, student, uniform
from .writer import Writer


def mixture_prior(w: Writer) -> Draws:
    """A mean whose prior is a spike and a slab, or has humps far apart."""
    error, size = w.between(0.02, 50), w.one(1, 1, 5, 20)
    if w.chance(0.6):
        means, sds = np.zeros(2), np.array([w.between(1e-4, 0.1), w.between(2, 50)])
        truth = w.rng.uniform(0, 4)
    else:
        means = (np.arange(w.one(2, 3)) - w.one(0, 0.5)) * w.between(1, 5)
        sds = np.array([w.between(0.01, 0.7) for _ in means])
        truth = w.rng.uniform(means[0], means[-1])
    means = np.array([rounded(mean * error) for mean in means])
    precisions = np.array([rounded((sd * error) ** -2) for sd in sds])
    p = w.one(0.5, 0.5, 0.2, 0.9)
    weights = np.array([1 - p, p] if len(means) == 2 else [0.3, 0.5, 0.2])
    label = categorical("w", weights)
    w.say(m=means, prec=precisions)
    match w.one("dnormmix", "dcat", "dbern" if len(means) == 2 else "dcat"):
        case "dnormmix":
            w.axes["k"] = label
            w.say("theta ~ dnormmix(m[], prec[], w[])", w=weights)
            labelled = False
        case "dcat":
            w.unknown("k", label)
            w.say("theta ~ dnorm(m[k], prec[k])", w=weights)
            labelled = True
        case _:
            w.unknown("k", bernoulli(p))
            w.say(
                w.one(
                    "theta ~ dnorm(m[k + 1], prec[k + 1])",
                    "theta ~ dnorm(ifelse(k, m[2], m[1]), (1 - k) * prec[1] + k * prec[2])",
                )
            )
            labelled = True
    y = w.noisy(np.full(size, truth * error), error * size**0.5)
    tau = w.precision(error * size**0.5, known=size < 5 or w.chance(0.5))
    w.rows("y[i] ~ dnorm(theta, tau)", y=y)
    draws = w.solve(
        lambda k, *noise: regression(
            y, {"theta": 1}, means[k - k.min()], precisions[k - k.min()] ** -0.5, tau(*noise)
        )
    )
    return {name: values for name, values in draws.items() if labelled or name != "k"}


def indicators(w: Writer) -> Draws:
    """Indicators that multiply effects or choose their priors, with predictors that are alike."""
    count, size, sd = w.one(1, 2, 3, 4), int(w.between(12, 60)), w.between(0.1, 10)
    x = w.rng.normal(0, 1, (size, 1)) + w.between(0.05, 3) * w.rng.normal(0, 1, (size, count))
    x = (x / x.std(axis=0)).round(2)
    y = w.noisy(x[:, 0] * sd * w.between(1.5, 8) / size**0.5, sd)
    slab, spike = rounded((sd * w.one(1, 10, 100)) ** -2), rounded((sd * w.one(0.01, 0.001)) ** -2)
    prior, multiplied = bernoulli(w.one(0.5, 0.2)), w.chance(0.6)
    each = range(1, count + 1)
    w.axes |= {f"g[{j}]": prior for j in each}
    precision = f"{slab:G}" if multiplied else f"ifelse(g[j] == 1, {slab:G}, {spike:G})"
    w.say(f"for (j in 1:{count}) {{", f"  g[j] ~ {prior}", f"  b[j] ~ dnorm(0, {precision})")
    w.say(*["  effect[j] <- g[j] * b[j]"] if multiplied else [], "}")
    tau, effect = w.precision(sd, w.chance(0.4)), "effect" if multiplied else "b"
    mean = w.one(
        f"inprod({effect}[], x[i, ])", " + ".join(f"{effect}[{j}] * x[i, {j}]" for j in each)
    )
    w.rows(f"y[i] ~ dnorm({mean}, tau)", y=y, x=x)

    def likelihood(*axes: np.ndarray) -> Evidence:
        on = np.concatenate(np.broadcast_arrays(*axes[:count]), axis=-1)
        columns = {f"b[{j}]": x[:, j - 1] * (axes[j - 1] if multiplied else 1) for j in each}
        sds = np.where(on | multiplied, slab, spike) ** -0.5
        return regression(y, columns, 0, sds, tau(*axes[count:]))

    return w.solve(likelihood)


def mixture(w: Writer) -> Draws:
    """Two normal components. Both means are unknown, or one mean and the weight."""
    size, sd, gap = int(w.between(8, 30)), w.between(0.1, 20), w.between(1.5, 7)
    p = w.one(0.5, 0.45, 0.4, 0.3)
    groups = (w.rng.random(size) < p) - 1.0 * (w.rng.random(size) < w.one(0, 0, 0.3))
    y = w.noisy(groups * gap * sd, sd)
    taus = np.array([rounded(sd**-2), rounded((sd * w.one(1, 1, 1.2, 2)) ** -2)])
    form = w.one("array", "array", "scalars", "scalars", "shift", "weight")
    first, second = ("mu[1]", "mu[2]") if form in ("array", "shift") else ("mu1", "mu2")
    marks, spread = np.arange(y.min() - 5 * sd, y.max() + 5 * sd, sd), sd * gap * w.one(1, 3, 30)
    if form == "weight":
        w.unknown("p", w.one(beta(1, 1), beta(2, 2), uniform(0, 1)))
        w.say("mu1 <- 0")
    else:
        w.unknown(first, normal(0, spread).marked(marks))
        w.say(p=p)
    if form == "shift":
        w.unknown("shift", uniform(0, rounded(4 * gap * sd)))
        w.say("mu[2] <- mu[1] + shift")
    else:
        w.unknown(second, normal(w.one(0, 0, gap * sd), spread).marked(marks))
    if first == "mu1":
        mean = w.one("ifelse(z[i] == 1, mu2, mu1)", "(1 - z[i]) * mu1 + z[i] * mu2")
        rows = ["z[i] ~ dbern(p)", f"y[i] ~ dnorm({mean}, tau[z[i] + 1])"]
    else:
        w.say("w[1] <- 1 - p", "w[2] <- p")
        labels = ["z[i] ~ dcat(w[])", "y[i] ~ dnorm(mu[z[i]], tau[z[i]])"]
        rows = w.one(labels, labels, ["y[i] ~ dnormmix(mu[], tau[], w[])"])
    w.rows(*rows, y=y, tau=taus)

    def likelihood(u: np.ndarray, v: np.ndarray) -> Evidence:
        weight, *means = {"weight": (u, 0, v), "shift": (p, u, u + v)}.get(form, (p, u, v))
        one, other = (tau**0.5 * np.exp(-tau * (y - m) ** 2 / 2) for m, tau in zip(means, taus))
        return Evidence(total(np.log((1 - weight) * one + weight * other)))

    return w.solve(likelihood)


def heavy_tails(w: Writer) -> Draws:
    """A location between clusters of data, or between the data and its prior."""
    scale, df, gap = w.between(0.05, 30), w.one(1, 1, 2, 3, 4), w.between(3, 60)
    if w.chance(0.5):
        sizes = w.one(1, 2, 3, 6) + w.rng.integers(0, 2, w.one(1, 2, 2, 2, 3))
        centres = np.repeat(np.arange(len(sizes)) * gap * scale, sizes)
        width = gap * scale * w.one(3, 30)
        prior = w.one(normal(0, width), uniform(rounded(-width), rounded(width)))
    else:
        centres = np.full(w.one(1, 1, 2, 3), gap * scale)
        narrow = student(0, scale * w.between(0.05, 2), w.one(1, df, 2 * df))
        prior = w.one(narrow, narrow, normal(0, scale * gap / w.between(2, 5)))
    y = w.noisy(centres, scale)
    for centre in np.unique(centres):
        prior = prior.around(centre, scale)
    w.unknown("theta", prior)
    precision = w.precision(scale, known=len(y) < 5 or w.chance(0.6))
    if w.chance(0.25):
        weight = f"lambda[i] ~ dgamma({df / 2:G}, {df / 2:G})"
        w.rows(weight, "y[i] ~ dnorm(theta, tau * lambda[i])", y=y)
    else:
        w.rows(f"y[i] ~ dt(theta, tau, {df})", y=y)

    def likelihood(theta: np.ndarray, *noise: np.ndarray) -> Evidence:
        tau = precision(*noise)
        misfit = total(np.log1p(tau / df * (y - theta) ** 2))
        return Evidence((len(y) * np.log(tau) - (df + 1) * misfit) / 2)

    return w.solve(likelihood)
