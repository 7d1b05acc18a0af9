"""Variable selection: effective draws of the worst indicator per CPU second, beside JAGS with glm.

    python benchmarks/selection.py [--seconds S] [NAME ...]

The designs in designs/ are those that the sampler was developed on; the others are simulated here.
The name `large` stands for whole commands with 1,000 rows and 100 correlated predictors.
"""

import argparse
import json
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import Case, Run, run_command, run_pybugs, write_case
from peer import run_jags

from pybugs.results.table import Table, figure

SAMPLERS = ("auto", "selection-paper", "selection-flips")
NORMAL = "y[i] ~ dnorm(eta[i], tau)"
LOGISTIC = "logit(q[i]) <- eta[i]; y[i] ~ dbern(q[i])"
POISSON = "log(mu[i]) <- eta[i]; y[i] ~ dpois(mu[i])"
INPROD = "alpha + inprod(x[i,], theta[])"
KUO_MALLICK = "theta[j] <- gamma[j] * beta[j]; gamma[j] ~ dbern(0.5); beta[j] ~ dnorm(0, 0.5)"


def stored_cases() -> Iterator[Case]:
    for folder in sorted(Path(__file__).with_name("designs").glob("*/")):
        data = json.loads((folder / "data.json").read_text())
        yield Case(folder.name, (folder / "model.bug").read_text(), data, ["gamma"])


def regression(
    name: str, x: np.ndarray, y: np.ndarray, likelihood: str, predictor: str = INPROD,
    each: str = KUO_MALLICK, rest: str = "", **more: np.ndarray,
) -> Case:  # fmt: skip
    rest += "\n tau ~ dgamma(0.01, 0.01)" * ("tau" in likelihood)
    text = f"""model {{
        for (i in 1:n) {{ eta[i] <- {predictor}; {likelihood} }}
        for (j in 1:p) {{ {each} }}
        alpha ~ dnorm(0, 0.01)
        {rest}
    }}"""
    return Case(name, text, {"n": len(x), "p": x.shape[1], "x": x, "y": y, **more}, ["gamma"])


def autoregressive(random: np.random.Generator, n: int, p: int, rho: float) -> np.ndarray:
    lags = np.abs(np.arange(p) - np.arange(p)[:, None])
    return random.multivariate_normal(np.zeros(p), rho**lags, n, method="cholesky")


def signal(random: np.random.Generator, x: np.ndarray, count: int, size: float) -> np.ndarray:
    chosen = random.choice(x.shape[1], count, replace=False)
    return x[:, chosen] @ (size * random.choice([-1, 1], count))


def chance(predictor: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-predictor))


def fresh_cases() -> Iterator[Case]:
    random = np.random.default_rng(1997)

    x = autoregressive(random, 150, 25, 0.97)
    y = signal(random, x, 4, 0.8) + random.normal(size=150)
    each, rest = KUO_MALLICK.replace("dbern(0.5)", "dbern(w)"), "w ~ dbeta(1, 1); e <- x %*% theta"
    yield regression("matrix-product-beta-share", x, y, NORMAL, "alpha + e[i]", each, rest)

    x = random.normal(size=(120, 3)) @ random.normal(size=(3, 12)) / 2
    x += 0.1 * random.normal(size=x.shape)
    y, text = random.binomial(8, chance(signal(random, x, 3, 0.5))), "y[i] ~ dbin(q[i], 8)"
    yield regression("binomial-three-factors", x, y, "logit(q[i]) <- eta[i]; " + text)

    x, group = autoregressive(random, 200, 10, 0.95), np.arange(200) % 10
    y = random.poisson(np.exp(1 + signal(random, x, 3, 0.3) + random.normal(0, 0.4, 10)[group]))
    rest = "for (k in 1:10) { u[k] ~ dnorm(0, t) }\n t ~ dgamma(1, 0.1)"
    predictor = INPROD + " + u[group[i]]"
    yield regression("poisson-random-effects", x, y, POISSON, predictor, rest=rest, group=group + 1)

    x = random.uniform(1, 3, (80, 1)) ** np.arange(1, 7) / 2.0 ** np.arange(1, 7)
    y = 2 * x[:, 1] - x[:, 3] + random.normal(0, 0.2, 80)
    terms = "alpha" + "".join(f" + gamma[{j}] * beta[{j}] * x[i,{j}]" for j in range(1, 7))
    yield regression("polynomial-written-out", x, y, NORMAL, terms)

    x = autoregressive(random, 250, 12, 0.95)
    y = random.binomial(1, chance(signal(random, x, 3, 1.0)))
    each = "gamma[j] ~ dbern(0.5); theta[j] ~ dnorm(0, ifelse(gamma[j] == 1, 0.5, 2500))"
    yield regression("logistic-ssvs", x, y, LOGISTIC, each=each)

    x = np.tile(random.normal(size=(100, 8)), 2) + 0.2 * random.normal(size=(100, 16))
    y = x[:, :4] @ np.full(4, 0.5) + random.normal(size=100)
    each = "theta[j] <- gamma[set[j]] * beta[j]; zero[j] <- 0"
    rest = "for (k in 1:8) { gamma[k] ~ dbern(0.5) }\n beta[1:p] ~ dmnorm(zero[], prior[,])"
    more = {"set": np.arange(16) // 2 + 1, "prior": np.eye(16) + 0.2}
    yield regression("shared-indicators-dmnorm", x, y, NORMAL, each=each, rest=rest, **more)


def large_cases() -> Iterator[Case]:
    random = np.random.default_rng(2004)
    x = autoregressive(random, 1000, 100, 0.9)
    eta = signal(random, x, 10, 0.5)
    yield regression("normal", x, eta + random.normal(size=1000), NORMAL)
    yield regression("logistic", x, random.binomial(1, chance(eta)), LOGISTIC)
    yield regression("poisson", x, random.poisson(np.exp(eta / 2)), POISSON)


def with_inner_product(case: Case) -> list[Case]:
    """JAGS is often faster with `inprod` than with a sum of products."""
    text = re.sub(r"term\[i,j\] <- .*(\w)\[i,j\]", r"column[i,j] <- \1[i,j]", case.text)
    text = text.replace("sum(term[i,])", "inprod(column[i,], theta[])")
    text = text.replace("gamma[j] ~", "theta[j] <- gamma[j] * beta[j]\n gamma[j] ~")
    return [replace(case, text=text)] if "term[i,j]" in case.text else []


def rate(run: Run, judged: list[str]) -> float:
    """A run in which an undecided indicator never moved counts as one effective draw."""
    own = Run({name: run.nodes[name] for name in judged}, run.sampling)
    return own.rate() if len(own.moving()) == len(judged) else 1 / run.sampling


def compare(case: Case, seconds: float) -> list[str]:
    runs = [run_pybugs(case, seconds, sampler=sampler) for sampler in SAMPLERS]
    judged = [name for name, draws in runs[0].nodes.items() if 0.01 < draws.mean() < 0.99]
    ours, paper, flips = (rate(run, judged) for run in runs)
    texts = [case, *with_inner_product(case)]
    jags = max(rate(run_jags(one, 2 * seconds, glm=True), judged) for one in texts)
    figures = (jags, flips, paper, ours, ours / jags, paper / flips, ours / flips)
    return [case.name, *(figure(x, 2) for x in figures)]


def whole_command(case: Case) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        result, cpu, _ = run_command(*write_case(case, Path(folder)), "--seed", "1")
    figures = (time.perf_counter() - began, cpu)
    return [case.name, str(result["converged"]), *(figure(x, 2) for x in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="designs to run; all by default")
    parser.add_argument("--seconds", type=float, default=2, help="of sampling, for each sampler")
    options = parser.parse_args()
    cases = [*stored_cases(), *fresh_cases()]
    known = [*(case.name for case in cases), "large"]
    names = options.names or known
    if not set(names) <= set(known):
        parser.error(f"the designs are {', '.join(known)}")
    header = ["design", "JAGS", "flips", "paper", "auto", "auto/JAGS", "paper/flips", "auto/flips"]
    if rows := [compare(case, options.seconds) for case in cases if case.name in names]:
        print(Table(header, rows), flush=True)
    if "large" in names:
        rows = [whole_command(case) for case in large_cases()]
        print(Table(["n = 1,000, p = 100", "converged", "wall s", "CPU s"], rows))


if __name__ == "__main__":
    main()
