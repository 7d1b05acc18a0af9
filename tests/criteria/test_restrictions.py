"""Observations that restrict an unknown, and units of several, against exact sums on a grid."""

import json
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from leave_one_out import differences
from programs import random_case
from scipy import optimize, special, stats

import pybugs
from pybugs.cli import main

RANDOM = np.random.default_rng(3)
SEEN = RANDOM.binomial(1, 0.4 * RANDOM.binomial(1, 0.6, (14, 1)), (14, 3))
COUNTS = RANDOM.binomial(RANDOM.poisson(3, (14, 1)), 0.6, (14, 3))
GRID = (np.arange(40) + 0.5) / 40  # of p, which is uniform
SIZES = np.arange(40)
PATHS = np.array(list(product((0, 1), repeat=3)))


def run(text, data, draws=1000):
    return pybugs.run(text, data, draws=draws, warmup=300, seed=1, quiet=True, criteria=True)


def sites(state, law):
    return f"""model {{ p ~ dunif(0, 1)
        for (i in 1:14) {{ {state}  for (j in 1:3) {{ y[i, j] ~ {law} }} }} }}"""


def bernoulli(y, z, p):
    return stats.bernoulli.pmf(y, z * p)


def survivals(paths):
    before = np.column_stack([np.ones(len(paths)), paths[:, :-1]])
    return stats.bernoulli.pmf(paths, 0.7 * before).prod(axis=1)


OCCUPANCY = sites("z[i] ~ dbern(0.6)", "dbern(z[i] * p)")
CHAIN = "z[i, 1] ~ dbern(0.7)  for (t in 2:3) { z[i, t] ~ dbern(0.7 * z[i, t - 1]) }"
# The text, the data, the values of a site's states with their chances, and the law given those.
KINDS = {
    "occupancy": (OCCUPANCY, SEEN, np.c_[[0, 1]], [0.4, 0.6], bernoulli),
    "occupancy by index": (
        sites("z[i] ~ dbern(0.6)  q[i, 1] <- 0  q[i, 2] <- p", "dbern(q[i, z[i] + 1])"),
        SEEN, np.c_[[0, 1]], [0.4, 0.6], bernoulli,
    ),
    "occupancy with a floor": (
        sites("z[i] ~ dbern(0.6)", "dbern(z[i] * p + 1.0E-6 * (1 - z[i]))"),
        SEEN, np.c_[[0, 1]], [0.4, 0.6], lambda y, z, p: bernoulli(y, 1, np.where(z, p, 1e-6)),
    ),
    "N-mixture": (
        sites("z[i] ~ dpois(3)", "dbin(p, z[i])"),
        COUNTS, np.c_[SIZES], stats.poisson.pmf(SIZES, 3),
        lambda y, z, p: stats.binom.pmf(y, z, p),
    ),
    "N-mixture with empty sites": (
        sites("w[i] ~ dbern(0.8)  z[i] ~ dpois(3 * w[i])", "dbin(p, z[i])"),
        COUNTS, np.c_[SIZES], 0.8 * stats.poisson.pmf(SIZES, 3) + 0.2 * (SIZES == 0),
        lambda y, z, p: stats.binom.pmf(y, z, p),
    ),
    "any of several animals": (
        sites("z[i] ~ dnegbin(0.5, 2)", "dbern(1 - pow(1 - p, z[i]))"),
        SEEN, np.c_[SIZES], stats.nbinom.pmf(SIZES, 2, 0.5),
        lambda y, z, p: stats.bernoulli.pmf(y, 1 - (1 - p) ** z),
    ),
    "capture histories": (
        sites(CHAIN, "dbern(z[i, j] * p)"), SEEN, PATHS, survivals(PATHS), bernoulli,
    ),
    "augmented histories": (
        sites(f"w[i] ~ dbern(0.8)  {CHAIN}", "dbern(w[i] * z[i, j] * p)"),
        SEEN, PATHS, 0.8 * survivals(PATHS) + 0.2 * (PATHS.sum(axis=1) == 0), bernoulli,
    ),
}  # fmt: skip


def by_site(kind, p, kept=True):
    """The log-likelihood of the kept observations: p × site."""
    _, y, values, chances, law = KINDS[kind]
    each = law(y[:, None], values, np.reshape(p, (-1, 1, 1, 1)))
    kept = np.broadcast_to(kept, y.shape)[:, None]
    with np.errstate(divide="ignore"):
        return np.log(np.where(kept, each, 1).prod(axis=3) @ chances)


def left_out(kind, labels):
    """For each label, the log-likelihood of its observations given the rest: label × p."""
    whole = by_site(kind, GRID).sum(axis=1)
    rest = [by_site(kind, GRID, labels != label).sum(axis=1) for label in np.unique(labels)]
    return whole, whole - np.array(rest)


def exact_loo(whole, ratios):
    return special.logsumexp(whole) - special.logsumexp(whole - ratios, axis=1)


@pytest.mark.parametrize("kind", KINDS)
def test_restricted_states_are_summed_out(kind):
    fit = run(KINDS[kind][0], {"y": KINDS[kind][1]})
    found, (whole, ratios) = fit.criteria(), left_out(kind, np.arange(42).reshape(14, 3))
    spread = np.cov([ratios.sum(axis=0), whole], aweights=special.softmax(whole)).diagonal()
    error, deviance_error = 4 * np.sqrt(spread / 1000)
    assert not found.best.refitted.any()
    assert found.best.elpd_loo == pytest.approx(
        exact_loo(whole, ratios), abs=4 * np.sqrt(found.p_loo / 1000)
    )
    for figure in (found.elpd_loo, found.lpml, -found.waic / 2):
        assert figure == pytest.approx(exact_loo(whole, ratios).sum(), abs=error)
    assert found.dbar == pytest.approx(-2 * special.softmax(whole) @ whole, abs=2 * deviance_error)
    assert found.dhat == pytest.approx(-2 * by_site(kind, fit["p"].mean()).sum(), abs=0.02)
    if kind in ("occupancy", "N-mixture", "capture histories"):
        best = optimize.minimize_scalar(lambda p: -by_site(kind, p).sum(), bounds=(0.1, 0.9))
        assert found.aic == pytest.approx(2 * best.fun + 2, abs=1e-3)
    p, others = fit["p"][0, :5], np.arange(3) > 0
    exact = by_site(kind, p) - by_site(kind, p, others)
    assert fit.log_likelihood()["y"][0, :5, :, 0] == pytest.approx(exact, abs=2e-3)


@pytest.mark.parametrize("kind", ["N-mixture with empty sites", "capture histories"])
def test_by_leaves_out_sites_or_visits(kind):
    site, visit = np.indices((14, 3))
    fit = run(KINDS[kind][0], {"y": KINDS[kind][1], "region": np.arange(14) // 2})
    choices = [("i", site), ("j", visit), ("region", site // 2), (list("abcdefghijklmn"), site)]
    for by, labels in choices:
        found = fit.criteria(by=by)
        exact = exact_loo(*left_out(kind, labels))
        assert found.best.elpd_loo == pytest.approx(exact, abs=4 * np.sqrt(found.p_loo / 1000))
    assert fit.criteria(by="region").labels[:2] == ["region = 0", "region = 1"]


def test_by_integrates_a_groups_own_effect():
    text = """model { for (k in 1:6) { u[k] ~ dnorm(m, 1) }  m ~ dnorm(0, 1)
                      for (i in 1:18) { y[i] ~ dnorm(u[g[i]], 4) } }"""
    g, y = np.arange(18) % 6 + 1, np.random.default_rng(1).normal(size=18)
    covariance = 1 + np.equal.outer(g, g) + np.eye(18) / 4

    def log_ml(kept):
        return stats.multivariate_normal(cov=covariance[kept][:, kept]).logpdf(y[kept])

    exact = [log_ml(g > 0) - log_ml(g != k) for k in range(1, 7)]
    fit = run(text, {"y": y, "g": g})
    assert fit.criteria(by="g").best.elpd_loo == pytest.approx(exact, abs=4 * np.sqrt(0.2 / 1000))
    refitted = fit.model.validate(by="g", seed=1)
    assert refitted.elpd == pytest.approx(sum(exact), abs=4 * refitted.figures["elpd_mcse"])


@pytest.mark.parametrize(("by", "message"), [("site", "neither a variable"), ([1, 2], "2 labels")])
def test_by_must_fit_the_observations(by, message):
    with pytest.raises(pybugs.BugsError, match=message):
        run(OCCUPANCY, {"y": SEEN}, 100).criteria(by=by)


def test_the_commands_take_by(tmp_path):
    files = {"a.bug": OCCUPANCY, "b.bug": KINDS["capture histories"][0]}
    for name, text in (files | {"d.json": json.dumps({"y": SEEN.tolist()})}).items():
        (tmp_path / name).write_text(text)

    def command(name, *files):
        paths = [str(tmp_path / file) for file in (*files, "d.json")]
        result = CliRunner().invoke(main, [name, *paths, "--by", "i", "--seed", "1", "--json"])
        return json.loads(result.stdout)

    a, b = (
        exact_loo(*left_out(kind, np.indices((14, 3))[0]))
        for kind in ("occupancy", "capture histories")
    )
    assert command("run", "a.bug")["criteria"]["elpd_loo"] == pytest.approx(a.sum(), abs=0.1)
    assert command("validate", "a.bug")["elpd"] == pytest.approx(a.sum(), abs=0.4)
    worse = command("compare", *files)["models"]["b" if a.sum() > b.sum() else "a"]
    assert worse["elpd_diff"] == pytest.approx(-abs((a - b).sum()), abs=0.15)
    assert worse["elpd_diff_se"] == pytest.approx(np.sqrt(14) * (a - b).std(ddof=1), abs=0.05)


def test_compare_prefers_the_model_with_empty_sites():
    y = np.repeat([[0, 0, 0], [1, 0, 0], [1, 1, 1], [0, 1, 1]], [7, 1, 4, 2], axis=0)
    texts = {"null": sites("", "dbern(p)"), "occupancy": OCCUPANCY}
    found = pybugs.compare({name: run(text, {"y": y}) for name, text in texts.items()})
    assert list(found) == ["occupancy", "null"]
    assert min(found["null"]["dic_diff"], found["null"]["waic_diff"]) > 5


def test_own_latents_and_shared_states_each_get_their_figures():
    lines = "m ~ dnorm(0, 1)  for (k in 1:42) { u[k] ~ dnorm(m, 1)  x[k] ~ dnorm(u[k], 4) }"
    x = np.linspace(-2, 2, 42)
    found = run(OCCUPANCY.replace("{", "{" + lines, 1), {"y": SEEN, "x": x}).criteria(refit=False)
    ours = dict(zip(found.labels, found.best.elpd_loo))
    normal = stats.norm((x.sum() - x) / 42.25, np.sqrt(1.25 + 1.25 / 42.25)).logpdf(x)
    exact = exact_loo(*left_out("occupancy", np.arange(42).reshape(14, 3)))
    for name, values in {"x": normal, "y": exact}.items():
        own = [value for label, value in ours.items() if label[0] == name]
        assert own == pytest.approx(values, abs=4 * np.sqrt(0.2 / 1000))


def pareto_loo(y):
    """For y ~ dunif(0, top) and top ~ dpar(2, 1)."""
    rest = np.array([max(1, np.delete(y, at).max()) for at in range(len(y))])
    shape = len(y) + 1
    return np.log(shape / (shape + 1) * rest**shape / np.maximum(rest, y) ** (shape + 1))


@pytest.mark.parametrize("law", ["dunif(0, top[k])", "dunif(0, exp(log(top[k])))"])
def test_each_value_that_bounds_an_unknown_is_refitted(law):
    y = np.array([[1.5, 3, 2], [2.5, 0.2, 1.9], [2, 2, 1]])  # a tie widens nothing
    text = (
        f"model {{ for (k in 1:3) {{ top[k] ~ dpar(2, 1) for (i in 1:3) {{ y[k,i] ~ {law} }} }} }}"
    )
    fit, exact = run(text, {"y": y}), np.concatenate([pareto_loo(row) for row in y])
    found, checked = fit.criteria(), fit.model.validate("psis", seed=1)
    assert np.flatnonzero(found.best.refitted).tolist() == [1, 3]
    for pointwise in (found.best.elpd_loo, found.best.log_cpo, found.best.elpd_waic):
        assert pointwise == pytest.approx(exact, abs=0.2)
    assert checked.pointwise == pytest.approx(exact, abs=0.2)
    assert "widens" in fit.criteria(refit=False).reasons["elpd_loo"]


def test_labels_that_no_observation_restricts_stay_conditioned_on():
    fit = run(sites("z[i] ~ dbern(0.6)", "dbern(0.1 + 0.8 * z[i] * p)"), {"y": SEEN}, 100)
    chance = 0.1 + 0.8 * fit["z"][..., None] * fit["p"][..., None, None]
    assert fit.log_likelihood()["y"] == pytest.approx(stats.bernoulli.logpmf(SEEN, chance))


def test_a_weight_of_zero_makes_no_observation():
    text = """model { p[1:3] ~ ddirch(a[])  y[1:3] ~ dmulti(p[], 9)
                      n[1:3] ~ dmulti(a[], 5)  x ~ dnorm(n[1], 1) }"""
    found = run(text, {"a": [2, 1, 0], "y": [5, 4, 0], "x": 3}, 200).criteria()
    assert sorted(found.labels) == ["x", "y[1]"]


@pytest.mark.parametrize("seed", [0, 1, 2, 63])
def test_random_programs_agree_with_refits(seed):
    case = random_case(seed)
    assert differences(pybugs.Model(case.text, case.data), most=4) == []
