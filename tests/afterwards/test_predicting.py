"""Predictions agree with the same rows fitted as missing data, and are never silently wrong."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import pybugs
from pybugs import BugsError
from pybugs.cli import main
from pybugs.results.diagnostics import MCSE, figures

RANDOM = np.random.default_rng(1)
N = 30
X, NEW_X = RANDOM.normal(3, 1, N), np.array([0.5, 4.0, 6.0])
SITE = np.arange(N) % 5 + 1
Y = 1 + 0.5 * X + np.array([-1, 0, 1, 2, -2])[SITE - 1] + RANDOM.normal(0, 0.5, N)
TIMES = RANDOM.exponential(np.exp(0.2 * X))
PRIORS = "a ~ dnorm(0, 0.1); b ~ dnorm(0, 1); tau ~ dgamma(3, 2)"
GROUPS = "for (j in 1:J) { u[j] ~ dnorm(0, t) }; t ~ dgamma(3, 3)"


def program(row, more=""):
    return f"model {{ for (i in 1:N) {{ {row} }}; {PRIORS}; {more} }}"


def fitted(text, data, draws=200, **options):
    return pybugs.run(
        text, {"N": N} | data, draws=draws, warmup=300, chains=2, seed=1, quiet=True, **options
    )


def assert_agree(ours, theirs):
    """In the mean, and in the share of draws below three quantiles."""
    ours, theirs = (draws.reshape(*draws.shape[:2], -1) for draws in (ours, theirs))
    cuts = np.quantile(theirs, [0.1, 0.5, 0.9], axis=(0, 1))
    for of in (lambda draws: draws, *(lambda draws, cut=cut: 1.0 * (draws <= cut) for cut in cuts)):
        first, second = (figures(np.moveaxis(of(draws), 2, 0)) for draws in (ours, theirs))
        errors = np.hypot(first[:, MCSE], second[:, MCSE])
        assert (abs(first[:, 0] - second[:, 0]) <= 4.5 * errors + 1e-3).all()


# The program, its data, the new rows, and what the refit needs beyond those.
CASES = {
    "regression": (program("y[i] ~ dnorm(a + b * x[i], tau)"), {"y": Y}, {}, {}),
    "known and new groups": (
        program("y[i] ~ dnorm(a + b * x[i] + u[site[i]], tau)", GROUPS),
        {"y": Y, "site": SITE, "J": 5}, {"site": [4, 6, 6]}, {"J": 6},
    ),
    "occupancy": (
        program("z[i] ~ dbern(ilogit(a + b * (x[i] - 3)));"
                "for (k in 1:3) { y[i, k] ~ dbern(z[i] * p[k]) }",
                "for (k in 1:3) { p[k] ~ dbeta(1, 1) }"),
        {"y": (X[:, None] > 2.7) * (RANDOM.random((N, 3)) < [0.9, 0.5, 0.2])}, {}, {},
    ),
    "mixture": (
        program("z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]] + b * x[i], tau)",
                "m[1] ~ dnorm(-4, 1); m[2] ~ dnorm(4, 1); w[1:2] ~ ddirch(c(1, 1))"),
        {"y": np.where(SITE > 1, 4, -4) + RANDOM.normal(0, 1, N)}, {}, {},
    ),
    "overdispersion": (
        program("e[i] ~ dnorm(0, tau); y[i] ~ dpois(exp(a + b * x[i] / 5 + e[i]))"),
        {"y": RANDOM.poisson(np.exp(Y / 2))}, {}, {},
    ),
    "censored by I": (
        program("y[i] ~ dexp(exp(a + b * x[i] / 5)) I(limit[i], )"),
        {"y": np.where(TIMES > 2, np.nan, TIMES), "limit": 2.0 * (TIMES > 2)}, {},
        {"limit": np.append(2.0 * (TIMES > 2), [0, 0, 0])},
    ),
    "censored by dinterval": (
        program("y[i] ~ dexp(exp(a + b * x[i] / 5)); over[i] ~ dinterval(y[i], limit[i])"),
        {"y": np.where(TIMES > 2, np.nan, TIMES), "over": TIMES > 2, "limit": np.full(N, 2)}, {},
        {"limit": np.full(N + 3, 2), "over": np.append(TIMES > 2, [np.nan] * 3)},
    ),
    "covariate with gaps": (
        program("x[i] ~ dnorm(m, 1); y[i] ~ dnorm(a + b * x[i], tau)", "m ~ dnorm(0, 0.1)"),
        {"y": Y, "x": np.where(SITE == 1, np.nan, X)}, {"x": [0.5, np.nan, 6]}, {},
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_predictions_agree_with_missing_data(case):
    text, data, new, more = CASES[case]
    data, new = {"x": X} | data, {"x": NEW_X} | new
    prediction = fitted(text, data, 3000).predict(new)
    longer = {name: np.append(data[name], new[name]) for name in new}
    longer["y"] = np.concatenate([data["y"], np.full((3, *data["y"].shape[1:]), np.nan)])
    refit = fitted(text, data | longer | more | {"N": N + 3}, 3000)
    assert prediction["y"].shape == refit["y"][:, :, N:].shape
    assert_agree(prediction["y"], refit["y"][:, :, N:])
    assert_agree(np.diff(prediction["y"], axis=2), np.diff(refit["y"][:, :, N:], axis=2))
    assert {"y", "z", "e"} & {*refit.names} <= prediction.drawn.keys() - prediction.kept.keys()


@pytest.mark.parametrize(
    ("centred", "more", "expected"),
    [
        ("x[i] - mean(x[])", "", NEW_X - X.mean()),
        ("(x[i] - m) / sd(x)", "m <- sum(x[1:N]) / N", (NEW_X - X.mean()) / X.std(ddof=1)),
        ("x[i] * N / sum(x[])", "", NEW_X / X.mean()),
        ("x[i] * length(x) / inprod(x, x)", "", NEW_X * N / (X @ X)),
        ("c[i]", "c <- x - min(x)", NEW_X - X.min()),
        (
            "c[i] - mean(c[])",
            "for (i in 1:N) { c[i] <- log(x[i]) }",
            np.log(NEW_X) - np.log(X).mean(),
        ),
        ("x[i] - x[1]", "", NEW_X - X[0]),
        ("x[i] - m", "data { m <- mean(x) }", NEW_X - X.mean()),
        ("x[i] - mean(y[])", "", NEW_X - Y.mean()),
    ],
)
def test_the_fitted_centring_is_kept(centred, more, expected):
    row = f"mu[i] <- a + b * ({centred}); y[i] ~ dnorm(mu[i], tau)"
    text = more + program(row) if more.startswith("data") else program(row, more)
    fit = fitted(text, {"x": X, "y": Y})
    found = fit.predict({"x": NEW_X})["mu"]
    np.testing.assert_allclose(
        found, fit["a"][..., None] + fit["b"][..., None] * expected, atol=1e-9
    )


@pytest.mark.parametrize("size", ["N", "30", "length(y)", "length(x)", "M"])
def test_columns_of_a_matrix_and_sizes_of_any_spelling(size):
    text = f"""M <- length(x); for (k in 1:2) {{ b[k] ~ dnorm(0, 1) }}
    for (i in 1:{size}) {{ for (k in 1:2) {{ C[i, k] <- X[i, k] - mean(X[, k]) }}
      mu[i] <- inprod(C[i, ], b[]); y[i] ~ dnorm(mu[i] + 0 * x[i], 1) }}"""
    old, new = pd.DataFrame({"p": X, "q": SITE}), pd.DataFrame({"q": [1, 2, 3], "p": NEW_X})
    fit = fitted(text, {"X": old, "y": Y, "x": X})
    found = fit.predict({"X": new, "x": NEW_X})["mu"]
    np.testing.assert_allclose(found, fit["b"] @ (new[["p", "q"]] - old.mean()).to_numpy().T)
    with pytest.raises(BugsError, match="where the fit had p, q"):
        fit.predict({"X": new.rename(columns={"q": "r"}), "x": NEW_X})


def test_what_sums_up_the_fitted_groups_stays_and_what_sums_up_new_rows_follows():
    more = GROUPS.replace("J", "max(site[])") + "; average <- inprod(x[], mu[]) / sum(x[])"
    row = "mu[i] <- a + u[site[i]] - mean(u[]); y[i] ~ dnorm(mu[i], tau)"
    fit = fitted(program(row, more), {"x": X, "y": Y, "site": SITE})
    for sites in ([1, 2, 1], [1, 2, 7]):
        found = fit.predict({"x": NEW_X, "site": sites})
        np.testing.assert_allclose(found["mu[2]"], fit["mu[2]"])
        np.testing.assert_allclose(found["average"], found["mu"] @ NEW_X / NEW_X.sum())


@pytest.mark.parametrize(("term", "more"), [("rank(x[], i)", ""), ("r[i]", "r <- rank(x[])")])
def test_ranks_among_the_fitted_rows_are_refused(term, more):
    fit = fitted(program(f"y[i] ~ dnorm(a + b * {term}, tau)", more), {"x": X, "y": Y})
    with pytest.raises(BugsError, match="all the fitted rows"):
        fit.predict({"x": -X})


@pytest.fixture(scope="module")
def sites():
    row = "e[i] ~ dnorm(0, 9); mu[i] <- a + b * x[i] + u[site[i]] + e[i]; y[i] ~ dnorm(mu[i], tau)"
    data = {"x": X, "y": Y, "J": 5, "site": np.array([*"abcde"])[SITE - 1]}
    return fitted(program(row, GROUPS), data, monitor=["a"])


def test_levels_are_matched_by_name_and_the_result_says_what_is_drawn(sites):
    found = sites.predict(pd.DataFrame({"site": ["new", "d"], "x": [1, 2], "y": [0, 0]}))
    assert np.array_equal(found["u[d]"], sites["u[4]"]) and found["y"].std(axis=(0, 1)).all()
    expected = sites["a"] + sites["b"] + found["u[new]"] + found["e[1]"]
    np.testing.assert_allclose(found["mu[1]"], expected)
    assert found.drawn["u"].tolist() == [False] * 5 + [True]
    assert {*found.kept} == {"a", "b", "tau", "t", "u"} and list(found) == ["y", "e", "mu", "u"]
    assert "u[new]" in found.account()[1] and found.account()[1] in repr(found)


def test_the_user_overrules(sites):
    new = {"site": ["a", "b"], "x": [1, 2]}
    found = sites.predict(new, keep="e", draw="u", draws=100)
    assert np.array_equal(found["e"], sites["e"][:, ::4, :2]) and found.drawn["u"].all()
    assert "u" in sites.predict(new, draw="t").drawn
    assert not np.array_equal(sites.predict(new, seed=5)["y"], sites.predict(new)["y"])


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        ({"x": [1, 2]}, {}, "need site"),
        ({"x": [1, 2], "site": ["a"]}, {}, "number of rows"),
        ({"X": [1, 2]}, {}, "uses none"),
        ({"x": [1, None], "site": ["a", "a"]}, {}, "missing"),
        ({"x": [1], "site": ["a"]}, {"keep": "mu"}, "that ~ defines"),
        ({"x": [1], "site": ["a"], "y": [1]}, {"keep": "y"}, "cannot learn"),
    ],
)
def test_refusals(sites, new, options, message):
    with pytest.raises(BugsError, match=message):
        sites.predict(new, **options)


def test_a_covariate_of_groups():
    groups = "for (j in 1:J) { u[j] ~ dnorm(b * w[j], 100) }"
    data = {"y": Y, "site": SITE, "J": 5, "w": [-1, 0, 1, 2, -2]}
    fit = fitted(program("y[i] ~ dnorm(a + u[site[i]], tau)", groups), data)
    found = fit.predict({"site": [6], "w": [*data["w"], 10]})
    assert (found["u[6]"] - 10 * fit["b"]).std() == pytest.approx(0.1, abs=4 * 0.1 / 800**0.5)
    for new, message in [({}, "need w"), ({"site": [1], "w": [5] * 5}, "other values of w")]:
        with pytest.raises(BugsError, match=message):
            fit.predict({"site": [6]} | new)


def test_a_new_level_of_a_fixed_effect_is_pointed_out():
    for prior, warned in [(0.0001, True), (1, False)]:
        text = program(
            "y[i] ~ dnorm(u[site[i]], tau)", f"for (j in 1:J) {{ u[j] ~ dnorm(0, {prior}) }}"
        )
        found = fitted(text, {"y": Y, "site": SITE, "J": 5}).predict({"site": [6]})
        assert found.warnings == ["there is only a vague prior to go by for u[6]"] * warned


def test_centring_by_a_mean_that_has_imputed_values():
    row = "x[i] ~ dnorm(3, 1); mu[i] <- a + b * (x[i] - mean(x[])); y[i] ~ dnorm(mu[i], tau)"
    data = {"x": np.where(SITE == 1, np.nan, X), "y": Y}
    fit = fitted(program(row, "a0 <- a - b * mean(x); scaled <- b / sd(y[])"), data)
    found = fit.predict({"x": NEW_X})
    np.testing.assert_allclose(found["mu"], fit["a0"][..., None] + fit["b"][..., None] * NEW_X)
    for name in ("a0", "scaled"):
        np.testing.assert_allclose(found[name], fit[name])


def test_a_factor_that_is_used_as_a_number():
    sex = pd.Categorical(np.where(SITE > 2, "f", "m"), ["m", "f"])
    fit = fitted(program("mu[i] <- a + b * sex[i]; y[i] ~ dnorm(mu[i], tau)"), {"sex": sex, "y": Y})
    np.testing.assert_allclose(fit.predict({"sex": ["f"]})["mu[1]"], fit["a"] + 2 * fit["b"])
    with pytest.raises(BugsError, match="new level 'F'"):
        fit.predict({"sex": ["F"]})


def test_other_values_for_known_groups_keep_the_fitted_centring():
    more = "for (j in 1:5) { m[j] <- b * (w[j] - mean(w[])) }"
    data = {"y": Y, "site": SITE, "w": np.arange(5)}
    fit = fitted(program("y[i] ~ dnorm(a + m[site[i]], tau)", more), data)
    found = fit.predict({"w": data["w"] + 1})
    np.testing.assert_allclose(found["m"], fit["m"] + fit["b"][..., None], atol=1e-12)


def test_responses_that_are_only_known_to_lie_in_intervals():
    row = "y[i] ~ dnorm(a + b * x[i], tau) I(low[i], low[i] + 1)"
    fit = fitted(program(row), {"x": X, "low": np.floor(Y)})
    errors = (fit.predict({"x": [9]})["y[1]"] - fit["a"] - 9 * fit["b"]) * np.sqrt(fit["tau"])
    assert abs(errors.mean()) < 4 / 400**0.5 and abs(errors.std() - 1) < 4 / 800**0.5


def test_nodes_above_a_trick_or_above_lacking_data():
    row = "mu[i] <- a + b * x[i]; zeros[i] <- 0; zeros[i] ~ dpois(9 + pow(y[i] - mu[i], 2));"
    fit = fitted(program(row + "r[i] ~ dnorm(mu[i], w[i])"), {"x": X, "y": Y, "r": Y, "w": SITE})
    found = fit.predict({"x": [2]}, "mu")
    np.testing.assert_allclose(found["mu[1]"], fit["a"] + 2 * fit["b"])
    assert found.notes == ["Not predicted: r, zeros."]
    with pytest.raises(KeyError, match="need w"):
        found["r"]


def test_measurements_of_a_latent_covariate_are_not_ignored():
    row = "t[i] ~ dnorm(3, 1); x[i] ~ dnorm(t[i], 9); y[i] ~ dnorm(a + b * t[i], tau)"
    with pytest.raises(BugsError, match="cannot learn t"):
        fitted(program(row), {"x": X, "y": Y}).predict({"x": NEW_X})


@pytest.mark.parametrize(
    "series",
    [
        "for (t in 2:N) { y[t] ~ dnorm(a + b * y[t - 1], tau) }",
        "s[1] ~ dnorm(0, 1); for (t in 2:N) { s[t] ~ dnorm(s[t - 1], tau); y[t] ~ dnorm(s[t], 4) }",
    ],
)
def test_a_longer_series_is_a_forecast(series):
    found = fitted(f"{series}; {PRIORS}", {"y": Y}, 3000).predict({"N": N + 2})
    refit = fitted(f"{series}; {PRIORS}", {"y": [*Y, None, None], "N": N + 2}, 3000)
    assert_agree(found["y"][:, :, N:], refit["y"][:, :, N:])


def test_the_command_line(sites, tmp_path):
    sites.save(tmp_path / "fit.nc")
    (tmp_path / "new.csv").write_text("site,x,remark\nd,1,hm\nfar,2,\n")
    command = ["predict", str(tmp_path / "fit.nc"), str(tmp_path / "new.csv")]
    assert "u[far]" in CliRunner().invoke(main, command).stdout
    out = tmp_path / "y.npz"
    found = json.loads(CliRunner().invoke(main, [*command, "--json", "--out", str(out)]).stdout)
    expected = sites.predict(tmp_path / "new.csv")["y"]
    assert np.array_equal(np.load(out)["y"], expected) and "u[far]" in found["drawn"]
    assert found["summary"]["y[2]"]["mean"] == pytest.approx(expected[..., 1].mean())
