"""Each sampler and each rule against moments found by quadrature or enumeration."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special, stats

import pybugs

ERRORS = 4.5


@dataclass
class Exact:
    """`log_density` is that of the nodes in `grid`, with all others summed out by hand."""

    text: str
    data: dict
    grid: dict
    log_density: object
    method: str  # what the default plan must use
    implied: object = None  # further posterior means, given the nodes in the grid

    def moments(self):
        points = np.meshgrid(*self.grid.values(), indexing="ij")
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(self.log_density(*points), nan=-np.inf)
            weights = np.exp(logs - special.logsumexp(logs))
            implied = self.implied(*points) if self.implied else {}
        found = {(n, k): (weights * x**k).sum() for n, x in zip(self.grid, points) for k in (1, 2)}
        return found | {(n, 1): np.nansum(weights * x) for n, x in implied.items()}


def line(low, high, count=400):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def total(function, *columns):
    return sum(function(*row) for row in zip(*columns))


Y = np.array([1.9, -0.4, 0.3, 2.8, 1.1])
X = np.array([-1.0, 0.2, 0.5, 1.5, 2.0])
COUNTS = np.array([0, 3, 1, 9, 0, 2])
SEEN = np.array([[2, 1, 3], [0, 0, 1], [5, 4, 4]])
TWO_TO_SEVEN = np.isin(np.arange(60), range(2, 8))[:, None, None]
HISTORIES = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0], [0, 1, 0, 0]])
SCHOOLS, SCHOOL_SD = (
    np.array([2.8, 0.8, -0.3, 0.7, -0.1, 0.1]),
    np.array([1.5, 1, 1.6, 1.1, 0.9, 1.1]),
)


def sizes(rate, p, seen, weight=1):
    n = np.arange(60)[:, None, None]
    return (
        weight * stats.poisson.pmf(n, rate) * np.prod([stats.binom.pmf(y, n, p) for y in seen], 0)
    ).sum(0)


MANY = np.arange(2000, 32000)[:, None]


def many_trials(rate, weight=1):
    seen = stats.binom.pmf(52, MANY, 0.004) * stats.binom.pmf(61, MANY, 0.004)
    return (weight * seen * stats.poisson.pmf(MANY, rate)).sum(axis=0)


def histories(stay, p, seen, weight=lambda path: 1):
    def chance(path):
        moves = [np.where(b, stay * a, 1 - stay * a) for a, b in itertools.pairwise((1, *path))]
        return np.prod([*moves, *(np.where(y, p * z, 1 - p * z) for y, z in zip(seen, path))], 0)

    return sum(weight(path) * chance(path) for path in itertools.product((0, 1), repeat=4))


def random_walk(step, noise):
    covariance = 1 + step[..., None, None] ** 2 * np.minimum.outer(range(5), range(5))
    covariance = covariance + noise[..., None, None] ** 2 * np.eye(5)
    return -0.5 * (np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ Y @ Y)


def poisson_effect(mu, sd, y):
    z, weights = special.roots_hermitenorm(120)
    return np.log(stats.poisson.pmf(y, np.exp(mu[..., None] + sd[..., None] * z)) @ weights)


def mixed(w, m, y):
    return w * stats.norm.pdf(y, m), (1 - w) * stats.norm.pdf(y)


PROBLEMS = {
    "logistic": Exact(
        "for (i in 1:5) { y[i] ~ dbin(ilogit(a + b * x[i]), 4) }; a ~ dnorm(0, 1); b ~ dt(0, 1, 5)",
        {"y": [0, 1, 3, 4, 4], "x": X},
        {"a": line(-5, 5), "b": line(-3, 25)},
        lambda a, b: (
            stats.norm.logpdf(a)
            + stats.t.logpdf(b, 5)
            + total(
                lambda y, x: stats.binom.logpmf(y, 4, special.expit(a + b * x)), [0, 1, 3, 4, 4], X
            )
        ),
        "NUTS and independence proposals",
    ),
    "normal block in a funnel": Exact(
        """for (j in 1:6) { y[j] ~ dnorm(theta[j], pow(s[j], -2))
        theta[j] ~ dnorm(mu, pow(sd, -2)) }
        mu ~ dnorm(0, 0.1); sd ~ dunif(0, 4)""",
        {"y": SCHOOLS, "s": SCHOOL_SD},
        {"mu": line(-7, 8), "sd": line(0, 4)},
        lambda mu, sd: (
            -0.05 * mu**2
            + total(lambda y, s: stats.norm.logpdf(y, mu, np.hypot(s, sd)), SCHOOLS, SCHOOL_SD)
        ),
        "normal block",
        lambda mu, sd: {"theta[1]": mu + (2.8 - mu) * sd**2 / (sd**2 + 1.5**2)},
    ),
    "centring in a funnel": Exact(
        """for (j in 1:6) { y[j] ~ dpois(exp(u[j])); u[j] ~ dnorm(mu, pow(sd, -2)) }
        mu ~ dnorm(0, 1); sd ~ dunif(0, 1)""",
        {"y": [2, 3, 1, 4, 2, 2]},
        {"mu": line(-2, 3, 100), "sd": line(0, 1, 100)},
        lambda mu, sd: (
            -0.5 * mu**2 + total(lambda y: poisson_effect(mu, sd, y), [2, 3, 1, 4, 2, 2])
        ),
        "NUTS and independence proposals",
    ),
    "recursion": Exact(
        """x[1] ~ dnorm(0, 1); for (t in 1:4) { r[t] ~ dnorm(0, pow(step, -2))
        x[t + 1] <- x[t] + r[t] }
        for (t in 1:5) { y[t] ~ dnorm(x[t], pow(noise, -2)) }; step ~ dunif(0, 2)
        noise ~ dunif(0.5, 3)""",
        {"y": Y},
        {"step": line(0, 2, 100), "noise": line(0.5, 3, 100)},
        random_walk,
        "normal block",
    ),
    "censoring": Exact(
        """for (i in 1:4) { t[i] ~ dnorm(mu, tau); c[i] ~ dinterval(t[i], cuts[]) }
        mu ~ dnorm(0, 1); tau ~ dgamma(4, 3)""",
        {"t": [0.5, None, None, None], "c": [1, 0, 1, 2], "cuts": [0, 1]},
        {"mu": line(-4, 4), "tau": line(0, 10)},
        lambda mu, tau: (
            stats.norm.logpdf(mu)
            + stats.gamma.logpdf(tau, 4, scale=1 / 3)
            + (law := stats.norm(mu, tau**-0.5)).logpdf(0.5)
            + law.logcdf(0)
            + np.log(law.cdf(1) - law.cdf(0))
            + law.logsf(1)
        ),
        "integrated out",
        lambda mu, tau: {
            "t[4]": mu + stats.norm.pdf(z := (1 - mu) * tau**0.5) / stats.norm.sf(z) / tau**0.5
        },
    ),
    "gamma leaves": Exact(
        """for (i in 1:6) { y[i] ~ dpois(2 * r[i]); r[i] ~ dgamma(a, b) }; a ~ dexp(1)
        b ~ dgamma(2, 2)""",
        {"y": COUNTS},
        {"a": line(0, 10), "b": line(0, 8)},
        lambda a, b: (
            -a + np.log(b) - 2 * b + total(lambda y: stats.nbinom.logpmf(y, a, b / (b + 2)), COUNTS)
        ),
        "integrated out",
        lambda a, b: {"r[4]": (a + 9) / (b + 2)},
    ),
    "beta leaves that underflow": Exact(
        """for (i in 1:6) { y[i] ~ dbin(p[i], 9); p[i] ~ dbeta(a, b) }; a ~ dunif(0.002, 0.2)
        b ~ dunif(0.002, 0.2)""",
        {"y": [0, 9, 0, 0, 9, 0]},
        {"a": line(0.002, 0.2), "b": line(0.002, 0.2)},
        lambda a, b: total(lambda y: stats.betabinom.logpmf(y, 9, a, b), [0, 9, 0, 0, 9, 0]),
        "integrated out",
        lambda a, b: {"p[2]": (a + 9) / (a + b + 9)},
    ),
    "Dirichlet leaves": Exact(
        """for (i in 1:4) { y[i, 1:2] ~ dmulti(p[i, ], 9); p[i, 1:2] ~ ddirch(a[]) }
        for (k in 1:2) { a[k] ~ dunif(0.2, 3) }""",
        {"y": np.c_[COUNTS[:4], 9 - COUNTS[:4]]},
        {"a[1]": line(0.2, 3), "a[2]": line(0.2, 3)},
        lambda a, b: total(lambda y: stats.betabinom.logpmf(y, 9, a, b), COUNTS[:4]),
        "integrated out",
        lambda a, b: {"p[2,1]": (a + 3) / (a + b + 9)},
    ),
    "labels": Exact(
        """for (i in 1:5) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 1) }
        w[1:2] ~ ddirch(c(2, 3)); m[1] ~ dnorm(1, 1); m[2] <- 0""",
        {"y": Y},
        {"w[1]": line(0, 1), "m[1]": line(-5, 6)},
        lambda w, m: (
            stats.beta.logpdf(w, 2, 3)
            - 0.5 * (m - 1) ** 2
            + total(lambda y: np.log(sum(mixed(w, m, y))), Y)
        ),
        "summed out",
        lambda w, m: {"z[3]": 1 + mixed(w, m, 0.3)[1] / sum(mixed(w, m, 0.3))},
    ),
    "hidden chains": Exact(
        """for (i in 1:5) { z[i, 1] <- 1
          for (t in 1:4) { z[i, t + 1] ~ dbern(stay * z[i, t]); y[i, t] ~ dbern(p * z[i, t + 1]) } }
        stay ~ dunif(0, 1); p ~ dbeta(2, 2)""",
        {"y": HISTORIES},
        {"stay": line(0, 1, 200), "p": line(0, 1, 200)},
        lambda stay, p: (
            np.log(p * (1 - p)) + total(lambda seen: np.log(histories(stay, p, seen)), HISTORIES)
        ),
        "summed out",
        lambda stay, p: {
            "z[4,4]": histories(stay, p, HISTORIES[3], lambda path: path[2])
            / histories(stay, p, HISTORIES[3])
        },
    ),
    "binomial sizes": Exact(
        """for (i in 1:3) { n[i] ~ dpois(rate); for (j in 1:3) { y[i, j] ~ dbin(p, n[i]) } }
        rate ~ dunif(0, 12); p ~ dbeta(4, 3)""",
        {"y": SEEN},
        {"rate": line(0, 12, 120), "p": line(0, 1, 120)},
        lambda rate, p: (
            stats.beta.logpdf(p, 4, 3) + total(lambda seen: np.log(sizes(rate, p, seen)), SEEN)
        ),
        "summed out",
        lambda rate, p: {
            "n[1]": sizes(rate, p, SEEN[0], np.arange(60)[:, None, None]) / sizes(rate, p, SEEN[0])
        },
    ),
    "truncated binomial sizes": Exact(
        """for (i in 1:3) { n[i] ~ dpois(rate) T(2, 7); for (j in 1:3) { y[i, j] ~ dbin(p, n[i]) } }
        rate ~ dunif(0, 12); p ~ dbeta(4, 3)""",
        {"y": SEEN},
        {"rate": line(0, 12, 120), "p": line(0, 1, 120)},
        lambda rate, p: (
            stats.beta.logpdf(p, 4, 3)
            + total(lambda seen: np.log(sizes(rate, p, seen, TWO_TO_SEVEN)), SEEN)
            - 3 * np.log(sizes(rate, p, [], TWO_TO_SEVEN))
        ),
        "summed out",
    ),
    "latent responses between unknown cutpoints": Exact(
        """for (i in 1:5) { z[i] ~ dnorm(b * x[i], 1); y[i] ~ dinterval(z[i], cuts[]) }
        cuts[1] <- 0; cuts[2] ~ dexp(1); b ~ dnorm(0, 1)""",
        {"y": [0, 1, 0, 2, 1], "x": X},
        {"cuts[2]": line(0, 8), "b": line(-3, 4)},
        lambda c, b: (
            stats.norm.logpdf(b)
            - c
            + total(
                lambda low, high, x: np.log(special.ndtr(high - b * x) - special.ndtr(low - b * x)),
                [-np.inf, 0, -np.inf, c, 0],
                [0, c, 0, np.inf, c],
                X,
            )
        ),
        "integrated out",
        lambda c, b: {"z[4]": 1.5 * b + stats.norm.pdf(c - 1.5 * b) / stats.norm.sf(c - 1.5 * b)},
    ),
    "counts above an unknown limit": Exact(
        """for (i in 1:2) { n[i] ~ dpois(rate); y[i] ~ dinterval(n[i], k) }
        k ~ dbin(0.5, 4); rate ~ dexp(1)""",
        {"y": [0, 1]},
        {"k": np.arange(5), "rate": line(0, 16)},
        lambda k, rate: (
            stats.binom.logpmf(k, 4, 0.5)
            - rate
            + stats.poisson.logcdf(k, rate)
            + stats.poisson.logsf(k, rate)
        ),
        "integrated out",
    ),
    "latent responses behind a step": Exact(
        "for (i in 1:5) { z[i] ~ dnorm(b * x[i], 1); y[i] ~ dbern(step(z[i])) }; b ~ dnorm(0, 1)",
        {"y": [0, 1, 0, 1, 1], "x": X},
        {"b": line(-3, 6)},
        lambda b: (
            stats.norm.logpdf(b)
            + total(lambda sign, x: special.log_ndtr(sign * b * x), [-1, 1, -1, 1, 1], X)
        ),
        "integrated out",
    ),
    "large binomial size": Exact(
        "n ~ dpois(rate); y ~ dbin(p, n); rate ~ dunif(300, 900); p ~ dbeta(30, 30)",
        {"y": 280},
        {"rate": line(300, 900), "p": line(0, 1)},
        lambda rate, p: stats.beta.logpdf(p, 30, 30) + stats.poisson.logpmf(280, rate * p),
        "summed out",
        lambda rate, p: {"n": 280 + rate * (1 - p)},
    ),
    "binomial size that is summed in strides": Exact(
        "n ~ dpois(rate); for (j in 1:2) { y[j] ~ dbin(0.004, n) }; rate ~ dunif(3000, 30000)",
        {"y": [52, 61]},
        {"rate": line(3000, 30000, 200)},
        lambda rate: np.log(many_trials(rate)),
        "summed out",
        lambda rate: {"n": many_trials(rate, MANY) / many_trials(rate)},
    ),
    "sorting": Exact(
        """for (k in 1:2) { raw[k] ~ dnorm(0, 1); y[k] ~ dnorm(edge[k], 1) }
        edge[1:2] <- sort(raw[])""",
        {"y": [-1, 2]},
        {"raw[1]": line(-6, 6, 1200), "raw[2]": line(-6, 6, 1200)},
        lambda a, b: (
            -0.5 * (a**2 + b**2 + (np.minimum(a, b) + 1) ** 2 + (np.maximum(a, b) - 2) ** 2)
        ),
        "ordered",
    ),
    "unknown bound": Exact(
        "top ~ dunif(0, 4); x ~ dunif(0, top); y ~ dnorm(x, 1)",
        {"y": 1.5},
        {"top": line(0, 4, 2000), "x": line(0, 4, 1999)},
        lambda top, x: np.log((x < top) / top) - 0.5 * (x - 1.5) ** 2,
        "NUTS and independence proposals",
    ),
    "curved wall": Exact(
        "a ~ dnorm(0, 1); b ~ dnorm(0.5, 1); one <- 1; one ~ dbern(step(a * a + b * b - 1))",
        {},
        {"a": line(-6, 6, 1500), "b": line(-6, 7, 1500)},
        lambda a, b: np.log(a * a + b * b > 1) - 0.5 * (a**2 + (b - 0.5) ** 2),
        "NUTS and independence proposals",
    ),
    "step": Exact(
        """for (i in 1:5) { y[i] ~ dnorm(b * step(x[i] - at), 1) }; at ~ dunif(-2, 3)
        b ~ dnorm(0, 0.5)""",
        {"y": Y, "x": X},
        {"at": line(-2, 3, 500), "b": line(-7, 7)},
        lambda at, b: -0.25 * b**2 - 0.5 * total(lambda y, x: (y - b * (x >= at)) ** 2, Y, X),
        "slice",
    ),
    "near miss of conjugacy": Exact(
        "for (i in 1:5) { y[i] ~ dnorm(mu, tau + 0.5) }; mu ~ dnorm(tau, tau); tau ~ dgamma(3, 2)",
        {"y": Y},
        {"mu": line(-3, 5), "tau": line(0, 8)},
        lambda mu, tau: (
            stats.gamma.logpdf(tau, 3, scale=0.5)
            + stats.norm.logpdf(mu, tau, tau**-0.5)
            + total(lambda y: stats.norm.logpdf(y, mu, (tau + 0.5) ** -0.5), Y)
        ),
        "normal block",
    ),
}


def assert_mean(draws, expected, name):
    batches = draws.reshape(100, -1).mean(axis=1)
    assert abs(batches.mean() - expected) <= ERRORS * batches.std(ddof=1) / 10, name


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_moments_are_the_exact_ones(name, sampler):
    problem = PROBLEMS[name]
    model = pybugs.Model(problem.text, problem.data)
    assert problem.method in [update["sampler"] for update in model.check().updates]
    fit = model.sample(25_000, seed=1, sampler=sampler, quiet=True)
    for (node, order), expected in problem.moments().items():
        assert_mean(fit[node] ** order, expected, f"{node}^{order}")


@pytest.mark.parametrize("name", ["logistic", "centring in a funnel"])
def test_joint_centring_gives_the_exact_moments(name, jointly):
    problem = PROBLEMS[name]
    fit = pybugs.run(problem.text, problem.data, draws=25_000, seed=1, quiet=True)
    assert "joint centring" in str(fit.model.check())
    for (node, order), expected in problem.moments().items():
        assert_mean(fit[node] ** order, expected, f"{node}^{order}")


@pytest.mark.parametrize("sampler", ["auto", "gibbs"])
def test_a_wishart_precision_has_its_conjugate_posterior(sampler):
    y, scale = np.random.default_rng(1).normal(size=(6, 3)), np.eye(3) + 0.4
    text = "P[1:3, 1:3] ~ dwish(R[, ], 4); for (i in 1:6) { y[i, ] ~ dmnorm(rep(0, 3), P[, ]) }"
    fit = pybugs.run(text, {"y": y, "R": scale}, draws=10_000, seed=1, sampler=sampler, quiet=True)
    expected = 10 * np.linalg.inv(scale + y.T @ y)
    for i, j in zip(*np.tril_indices(3)):
        assert_mean(fit["P"][:, :, i, j], expected[i, j], f"P[{i + 1},{j + 1}]")


def test_a_spatial_field_agrees_with_plain_gibbs():
    text = """for (i in 1:5) { y[i] ~ dpois(exp(a + b[i])) }
    b[1:5] ~ car.normal(adj[], weights[], num[], tau); a ~ dflat(); tau ~ dgamma(2, 1)"""
    data = {
        "adj": [2, 1, 3, 2, 4, 3],
        "weights": [1] * 6,
        "num": [1, 2, 2, 1, 0],
        "y": [3, 5, 2, 8, 1],
    }
    model = pybugs.Model(text, data)
    ours, plain = (model.sample(20_000, seed=1, sampler=s, quiet=True) for s in ("auto", "gibbs"))
    for node in ("a", "tau", "b[1]", "b[4]"):
        assert_mean(ours[node] - plain[node], 0, node)


def test_labels_inside_a_summed_count_agree_with_plain_gibbs():
    text = """for (i in 1:3) { z[i] ~ dbern(0.5); n[i] ~ dpois(2 + 4 * z[i])
    for (j in 1:3) { y[i, j] ~ dbin(p, n[i]) } }; p ~ dbeta(4, 3)"""
    model = pybugs.Model(text, {"y": SEEN})
    ours, plain = (model.sample(20_000, seed=1, sampler=s, quiet=True) for s in ("auto", "gibbs"))
    for node in ("p", "z[1]", "n[2]"):
        assert_mean(ours[node] - plain[node], 0, node)


def test_a_latent_multinomial_moves_past_an_impossible_last_category():
    text = "z[1:3] ~ dmulti(c(1, 2, 1), 1); y ~ dnorm(inprod(z[], c(-1, 1, 100)), 1)"
    fit = pybugs.run(text, {"y": 0}, draws=5000, seed=1, quiet=True)
    assert_mean(fit["z[1]"], 1 / 3, "z[1]")


def test_an_unknown_that_feeds_most_but_not_all_array_functions():
    text = """for (k in 1:3) { a[k] ~ dnorm(0, 1) }
    for (i in 1:3) { for (j in 1:20) { v[i, j] <- a[first[i]] / 20 + 0 * j + 1.0E-9 * i }
      y[i] ~ dnorm(sum(v[i, ]), 1) }"""
    data = {"first": [2, 1, 1], "y": [0, 3, 3]}
    fit = pybugs.run(text, data, draws=5000, seed=1, sampler="gibbs", quiet=True)
    assert_mean(fit["a[1]"], 2, "a[1]")


def test_data_far_from_zero_lose_no_digits():
    y = 1e9 + np.random.default_rng(1).normal(size=200)
    text = "for (i in 1:200) { y[i] ~ dnorm(mu, tau) }; mu ~ dflat(); tau ~ dgamma(1, 1)"
    fit = pybugs.run(text, {"y": y}, draws=5000, seed=1, quiet=True)
    assert_mean(fit["mu"] - 1e9, (y - 1e9).mean(), "mu")
    assert_mean(fit["tau"], (1 + 199 / 2) / (1 + 100 * (y - 1e9).var()), "tau")


def test_a_tight_random_walk_far_from_zero_loses_no_digits():
    text = """x[1] ~ dflat(); s ~ dunif(0.0001, 0.0002)
    for (t in 2:20) { x[t] ~ dnorm(x[t - 1], pow(s, -2)); y[t] ~ dnorm(x[t], 1) }"""
    fit = pybugs.run(text, {"y": np.full(20, 3000.0)}, draws=5000, seed=1, quiet=True)
    assert_mean(fit["s"] * 1e4, 1.5, "s")
    assert_mean((fit["s"] * 1e4 - 1.5) ** 2, 1 / 12, "spread of s")


def test_a_censored_binomial_of_fractional_size_follows_its_density():
    text = "n ~ dunif(0.1, 1.9); y ~ dbin(0.5, n) C(, 2)"
    n = line(0.1, 1.9)
    weights = 0.5**n * (1 + n * (n >= 1))
    fit = pybugs.run(text, {}, draws=20000, seed=1, quiet=True)
    assert_mean(fit["n"], n @ weights / weights.sum(), "n")


def test_an_improper_normal_posterior_drifts_and_is_reported():
    text = "a ~ dflat(); b ~ dflat(); y ~ dnorm(a + b, 1)"
    fit = pybugs.run(text, {"y": 1}, draws=500, seed=1, quiet=True)
    assert np.isfinite(fit["a"]).all()
    assert not fit.converged


def test_nothing_flows_back_through_a_cut():
    text = """a ~ dnorm(0, 1); z ~ dnorm(a, 1); b ~ dt(0, 1, 1.0E6); y ~ dnorm(cut(a) + b, 100)
    m <- a + b"""
    fit = pybugs.run(text, {"z": 0, "y": 3}, draws=5000, seed=1, quiet=True)
    assert_mean(fit["a"] ** 2, 0.5, "a")
    assert_mean((fit["m"] - 300 / 101) ** 2, 1 / 101 + 0.5 / 101**2, "m")


@pytest.mark.parametrize(
    ("prior", "bounds"),
    [("dcat(c(1, 2))", "T(1, 2)"), ("dbin(0.5, 3)", "I(0, 3)"), ("dbeta(2, 1)", "T(0, 1)"),
     ("dgamma(2, 1)", "I(0,)"), ("dunif(0, 4)", "I(0, 4)"), ("dnorm(0, 1) T(1,)", "C(1,)")],
)  # fmt: skip
def test_bounds_that_repeat_the_support_change_nothing(prior, bounds):
    models = [pybugs.Model(f"x ~ {prior} {b}; y ~ dnorm(x, 1)", {"y": 1}) for b in (bounds, "")]
    ranges = [
        (m.posterior.memory.low[m.posterior.cells], m.posterior.memory.high[m.posterior.cells])
        for m in models
    ]
    assert ranges[0] == ranges[1]
    bounded, plain = (model.sample(5000, seed=1, quiet=True).summary()["x"] for model in models)
    assert abs(bounded["mean"] - plain["mean"]) < ERRORS * np.hypot(bounded["mcse"], plain["mcse"])
