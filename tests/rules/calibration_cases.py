"""A calibration case for each rule, variant and fallback. A new one needs one entry here.

Draws from the prior would calibrate too, so each case also ranks `e`, which involves the data.
"""

import numpy as np
from calibrating import Case

_RANDOM = np.random.default_rng(1)
_CORRELATED = {"X": _RANDOM.normal(size=(12, 1)) + 0.6 * _RANDOM.normal(size=(12, 3))}
_SELECTION = """for (j in 1:3) { g[j] ~ dbern(share); b[j] ~ dnorm(0, 1); c[j] <- g[j] * b[j] }
    for (i in 1:12) { m[i] <- a + inprod(X[i, ], c[]) }
    a ~ dnorm(0, 1); share ~ dbeta(2, 2); size <- sum(g[]); e <- inprod(y[], m[])"""
_NORMAL_SELECTION = (
    f"{_SELECTION}; for (i in 1:12) {{ y[i] ~ dnorm(m[i], tau) }}; tau ~ dgamma(3, 3)"
)
_LOGISTIC_SELECTION = f"{_SELECTION}; for (i in 1:12) {{ y[i] ~ dbin(ilogit(m[i]), 2) }}"
_HIERARCHY = """for (i in 1:6) { u[i] ~ dnorm(mu, tau); y[i] ~ dnorm(u[i], 2) }
    mu ~ dnorm(0, 1); tau ~ dgamma(3, 3); e <- abs(y[1] - u[1])"""
_HIDDEN_CHAIN = """z[1] ~ dcat(c(1, 1)); for (t in 2:12) { z[t] ~ dcat(P[z[t - 1], ]) }
    for (t in 1:12) { y[t] ~ dnorm(gap * z[t], 1) }; gap ~ dnorm(2, 9)
    for (k in 1:2) { P[k, 1:2] ~ ddirch(c(2, 2)) }; n <- sum(z[]); e <- abs(y[5] - gap * z[5])"""
_SIZES = """for (i in 1:5) { n[i] ~ dpois(rate); for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }
    rate ~ dgamma(8, 2); p ~ dbeta(4, 3); e <- abs(y[1, 1] - p * n[1])"""
_MAP = """for (i in 1:6) { y[i] ~ dpois(exp(a + b[i])) }
    a ~ dnorm(1, 4); tau ~ dgamma(4, 2); e <- abs(y[1] - exp(a + b[1]))"""
_TABLE = """for (i in 1:3) { for (j in 1:3) { n[i, j] ~ %s }
      y[i] ~ sum(n[i, ]); y[i + 3] ~ sum(n[, i]) }; e <- abs(y[1] - 3 * n[1, 2])"""
_SPLINE = """for (i in 1:100) { y[i] ~ dpois(exp(a + b * x[i] + inprod(u[], Z[i, ]))) }
    for (k in 1:15) { u[k] ~ dnorm(0, pow(sd, -2)) }
    a ~ dnorm(0, 0.01); b ~ dnorm(0, 0.01); sd ~ dunif(0, 20)"""
_X = np.linspace(0, 1, 100)
_SPLINE_DATA = {
    "x": _X,
    "y": np.random.default_rng(1).poisson(np.exp(3 + 0.3 * np.sin(4 * _X))),
    "Z": np.maximum(_X[:, None] - np.arange(1, 16) / 16, 0),
}

CASES = {
    "normal hierarchy": Case(
        ("normal block", "smooth block", "independence proposals"), _HIERARCHY, "mu tau u[1] e"
    ),
    "normal hierarchy, by Gibbs": Case(
        ("conjugate scalars", "conjugate normal", "conjugate gamma"),
        _HIERARCHY,
        "mu tau u[1] e",
        "gibbs",
    ),
    "two roots": Case(
        ("search for modes",),
        """x ~ dnorm(1, 0.1); s ~ dunif(0.1, 0.4); e <- abs(y[1] - x * x) / s
        for (i in 1:3) { y[i] ~ dnorm(x * x, pow(s, -2)) }""",
        "x s e",
    ),
    "many random effects": Case(
        ("learnt centring", "NUTS alone"),
        """for (i in 1:40) { u[i] ~ dnorm(mu, pow(sd, -2)); y[i] ~ dbin(ilogit(u[i]), 3) }
        mu ~ dnorm(0, 1); sd ~ dunif(0, 2); e <- abs(y[1] - 3 * ilogit(u[1]))""",
        "mu sd u[1] e",
        thin=5,
    ),
    "areas in a row": Case(
        ("spatial centring",),
        f"""{_MAP}; b[1:6] ~ car.normal(c(2, 1, 3, 2, 4, 3, 5, 4, 6, 5), rep(1, 10),
          c(1, 2, 2, 2, 2, 1), tau)""",
        "a tau b[1] e",
        simulation=f"""{_MAP}; x[1] <- 0; for (i in 2:6) {{ x[i] ~ dnorm(x[i - 1], tau) }}
        b[1:6] <- x[] - mean(x[])""",
    ),
    "rates and censored times": Case(
        ("gamma leaves", "censoring"),
        """for (i in 1:8) { r[i] ~ dgamma(a, 2); t[i] ~ dexp(a); y[i, 1] ~ dpois(3 * r[i])
          y[i, 2] ~ dinterval(t[i], c(0.3, 1)) }; a ~ dunif(1, 4); e <- abs(y[1, 1] - 3 * r[1])""",
        "a r[1] t[1] e",
    ),
    "probabilities": Case(
        ("beta leaves", "Dirichlet leaves"),
        """for (i in 1:5) { p[i] ~ dbeta(a, 2); y[i, 4] ~ dbin(p[i], 6)
          q[i, 1:3] ~ ddirch(c(a, 1, 2)); y[i, 1:3] ~ dmulti(q[i, ], 6) }
        a ~ dunif(0.3, 4); e <- abs(y[1, 4] - 6 * p[1]) + abs(y[1, 1] - 6 * q[1, 1])""",
        "a p[1] q[1,1] e",
    ),
    "mixture with sorted means": Case(
        ("labels", "single labels", "ordering"),
        """for (i in 1:8) { z[i] ~ dcat(c(1, 2)); y[i] ~ dnorm(m[z[i]], 2) }
        for (k in 1:2) { raw[k] ~ dnorm(0, 1) }; m[1:2] <- sort(raw[]); e <- abs(y[1] - m[z[1]])""",
        "raw[1] m[1] z[1] e",
    ),
    "hidden chain": Case(("labels", "hidden chains"), _HIDDEN_CHAIN, "P[1,1] gap n e"),
    "hidden chain, by Gibbs": Case(
        ("enumeration", "conjugate arrays", "conjugate Dirichlet"),
        _HIDDEN_CHAIN,
        "P[1,1] gap n e",
        "gibbs",
        thin=40,
    ),
    "binomial sizes": Case(("binomial sizes",), _SIZES, "rate p n[1] e"),
    "binomial sizes, by Gibbs": Case(
        ("slices", "conjugate beta"), _SIZES, "rate p n[1] e", "gibbs", thin=40
    ),
    "random walk seen twice": Case(
        ("normal block", "turned recursion"),
        """x[1] ~ dnorm(0, 4); for (t in 1:7) { r[t] ~ dnorm(0, tau); x[t + 1] <- x[t] + r[t] }
        for (t in 1:8) { y[t, 1:2] ~ dmnorm(x[t] * c(1, 2), P[, ]) }
        P[1:2, 1:2] ~ dwish(R[, ], 5); tau ~ dgamma(4, 1); e <- abs(y[8, 1] - x[8])""",
        "P[1,2] tau r[3] e",
        constants={"R": 2 * np.eye(2)},
    ),
    "arrays, by Gibbs": Case(
        ("conjugate Wishart", "array slices", "tied counts"),
        """P[1:2, 1:2] ~ dwish(R[, ], 4); q[1:3] ~ ddirch(c(2, 1, 2)); n[1:3] ~ dmulti(q[], 5)
        for (k in 1:3) { y[k, 1:2] ~ dmnorm(c(n[k], 3 * q[k]), P[, ]) }
        e <- abs(y[1, 1] - n[1])""",
        "P[1,2] q[1] n[3] e",
        "gibbs",
        {"R": 2 * np.eye(2)},
        thin=20,
    ),
    "table with margins": Case(
        ("tied counts",),
        f"""{_TABLE % "dpois(rate * (1 + (i == j)))"}; rate ~ dgamma(6, 3)""",
        "rate n[1,1] n[2,3] e",
    ),
    "real table with margins": Case(
        ("tied reals",),
        f"""{_TABLE % "dnorm(rate * i * j, 1)"}; rate ~ dnorm(0, 1)""",
        "rate n[1,1] n[2,3] e",
    ),
    "observed product": Case(
        ("tied counts",),
        """a ~ dpois(rate); b ~ dpois(3); t <- (a + 1) * (b + 2); y ~ dsum(t, 0)
        rate ~ dgamma(6, 2); e <- abs(y / 5 - a) + 0.01 * rate""",
        "rate a b e",
        warmup=50,
        thin=3,
    ),
    "normal selection": Case(
        ("selection (cluster moves)", "exact selection"),
        _NORMAL_SELECTION,
        "size b[1] tau share e",
        constants=_CORRELATED,
    ),
    "logistic selection": Case(
        ("selection (cluster moves)", "non-normal selection"),
        _LOGISTIC_SELECTION,
        "size b[1] a e",
        constants=_CORRELATED,
    ),
    "logistic selection, as in the paper": Case(
        ("selection (Nott and Leonte)",),
        _LOGISTIC_SELECTION,
        "size b[1] a e",
        "selection-paper",
        _CORRELATED,
    ),
    "logistic selection, by flips": Case(
        ("selection (single flips)",),
        _LOGISTIC_SELECTION,
        "size b[1] a e",
        "selection-flips",
        _CORRELATED,
    ),
    # y[2] says nothing of a, so cutting loses nothing. But w, which is false, must not reach a.
    "cut": Case(
        ("cuts",),
        """a ~ dnorm(0, 1); y[1] ~ dnorm(a, 1); b ~ dt(cut(a), 16, 4); y[2] ~ dt(b - cut(a), 16, 4)
        w <- 3; w ~ dnorm(cut(a) + v, 4); v ~ dnorm(0, 4); gap <- b - a; e <- abs(y[2] - gap)""",
        "a b gap e",
        simulation="""a ~ dnorm(0, 1); y[1] ~ dnorm(a, 1); gap ~ dt(0, 16, 4); y[2] ~ dt(gap, 16, 4)
        b <- a + gap; e <- abs(y[2] - gap)""",
        thin=1,
    ),
    "tight random walk far from zero": Case(
        ("fallback: no normal block",),
        """x[1] ~ dnorm(3000, 1); for (t in 2:6) { x[t] ~ dnorm(x[t - 1], pow(sd, -2)) }
        for (t in 1:6) { y[t] ~ dnorm(x[t], 1) }; sd ~ dunif(1.0E-4, 2.0E-4)
        step <- x[2] - x[1]; e <- abs(y[1] - x[1])""",
        "sd x[1] step e",
    ),
    "smooth trend in counts": Case(
        ("fallback: joint centring", "joint centring"),
        """x[1] ~ dnorm(0, 1); x[2] ~ dnorm(x[1], 25); b ~ dnorm(0, 4); sd ~ dunif(0, 0.3)
        for (t in 3:8) { x[t] ~ dnorm(2 * x[t - 1] - x[t - 2], pow(sd, -2)) }
        for (t in 1:8) { y[t] ~ dbin(ilogit(x[t] + b * cos(t)), 20) }
        e <- abs(y[8] - 20 * ilogit(x[8] + b * cos(8)))""",
        "sd b x[1] e",
        picked_on=(_SPLINE, _SPLINE_DATA),
    ),
    "many walls": Case(
        ("fallback: Gibbs instead",),
        """for (i in 1:6) { x[i] ~ dnorm(0, 1); y[i] ~ dbern(step(x[i] + pow(x[i], 3) - 0.5)) }
        e <- (2 * y[2] - 1) * x[2]""",
        "x[1] e",
        warmup=300,
    ),
    "wall across a ridge": Case(
        ("fallback: Gibbs as well",),
        """a ~ dnorm(0, 1); b ~ dnorm(0, 1); y[1] ~ dt(b - a, 400, 4)
        y[2] ~ dbern(step(a + b + 0.1 * a * b)); gap <- b - a; e <- abs(y[1] - gap)""",
        "a gap e",
        warmup=300,
    ),
}
