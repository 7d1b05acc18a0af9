import numpy as np
import pytest

import pybugs

NA = np.nan


def start(code, data=None, inits=None, seed=1):
    model = pybugs.Model(code, data)
    given = {name: np.array(value, float) for name, value in (inits or {}).items()}
    values, warnings = model.posterior.memory.value.copy(), []
    values[model.starts.cells] = model.starts.find(
        given, np.random.default_rng(seed), warnings.append
    )
    found = {name: values[variable.cells] for name, variable in model.graph.variables.items()}
    return found | {"warnings": warnings}


@pytest.mark.parametrize(
    "prior",
    [
        """a[1] ~ dnorm(0, 0.01) I(, a[2]);  a[30] ~ dnorm(0, 0.01) I(a[29],)
           for (k in 2:29) { a[k] ~ dnorm(0, 0.01) I(a[k-1], a[k+1]) }""",
        "a[1] ~ dnorm(0, 0.01)  for (k in 2:30) { a[k] ~ dnorm(0, 0.01) T(a[k-1],) }",
        "for (k in 1:30) { a[k] ~ dnorm(0, 0.01) }",
    ],
)
def test_cut_points_start_in_order(prior):
    shares = """for (k in 1:29) { p[k] <- phi(a[k+1]) - phi(a[k]) }
                for (i in 1:29) { y[i] ~ dcat(p[]) }"""
    assert (np.diff(start(prior + shares, {"y": np.arange(1, 30)})["a"]) > 0).all()


def test_latent_values_start_on_the_side_that_was_observed():
    code = """m ~ dnorm(0, 1.0E-6)
              for (i in 1:3) { t[i] ~ dweib(2, exp(m));  side[i] ~ dinterval(t[i], c[i,]) }"""
    t = start(code, {"side": [0, 1, 2], "c": [[1e-3, 1], [500, 501], [1, 900]]})["t"]
    assert t[0] <= 1e-3 and 500 < t[1] <= 501 and t[2] > 900


def test_a_table_starts_with_both_margins():
    code = """for (i in 1:3) { for (j in 1:3) { x[i, j] ~ dpois(5) }
                               rows[i] ~ dsum(x[i, 1], x[i, 2], x[i, 3]) }
              for (j in 1:2) { columns[j] ~ dsum(x[1, j], x[2, j], x[3, j]) }"""
    x = start(code, {"rows": [3, 200, 40], "columns": [100, 1]})["x"].reshape(3, 3)
    assert (x[:, :2] >= 0).all()
    assert (x[:, :2].sum(axis=0) == [100, 1]).all()


def test_a_trick_whose_likelihood_underflows_at_first():
    code = """m ~ dnorm(0, 1.0E-6)
              for (i in 1:2) { one[i] <- 1;  one[i] ~ dbern(step(3 - abs(y[i] - m)) / 2) }"""
    assert 38 <= start(code, {"y": [40, 41]})["m"] <= 43


def test_a_steep_slope_leaves_the_other_nodes_spread():
    code = """b ~ dnorm(0, 1.0E-6);  tau ~ dgamma(0.001, 0.001);  z ~ dnorm(0, tau)
              for (i in 1:2) { y[i] ~ dpois(exp(b * x[i])) }"""
    starts = [start(code, {"y": [1, 2], "x": [-2000, 2000], "z": 1}, seed=s) for s in range(4)]
    assert max(abs(one["b"]) for one in starts) < 0.01
    assert np.ptp([one["tau"] for one in starts]) > 0.3


BINOMIAL = "N ~ dpois(m)  m ~ dexp(1)  for (i in 1:2) { k[i] ~ dbin(0.5, N)  y[i] ~ dpois(k[i]) }"


def test_given_values_are_kept_and_others_suit_them():
    found = start(BINOMIAL, {"y": [1, 2]}, {"k": [40, NA, NA], "m": 3, "y": [7, 7], "other": 1})
    assert found["k"][0] == 40 and found["m"] == 3 and found["N"] >= 40
    assert not found["warnings"]


def test_given_values_that_contradict_each_other_give_way_with_a_warning():
    found = start(BINOMIAL, {"y": [1, 2]}, {"k": [40, 1], "N": 5})
    assert found["k"].max() <= found["N"]
    assert "were not used" in found["warnings"][0]


def test_only_the_run_that_dropped_starting_values_warns_of_it(caplog):
    model = pybugs.Model(BINOMIAL, {"y": [1, 2]})
    assert "were not used" in model.sample(10, inits={"k": [40, 1], "N": 5}, seed=1).warnings[0]
    assert "were not used" in caplog.text
    assert "were not used" not in str(model.sample(10, seed=1).warnings)


def test_an_index_starts_inside_its_array():
    assert start("z ~ dpois(200)  y ~ dnorm(m[z + 1], 1)", {"y": 1, "m": [1, 2, 4]})["z"] <= 2


@pytest.mark.parametrize(
    ("inits", "words"),
    [({"m": -1}, "m starts at -1"), ({"N": 2.5}, "whole number"), ({"k": [1, 2, 3]}, "size 3")],
)
def test_given_values_that_cannot_be_meant_are_refused(inits, words):
    with pytest.raises(pybugs.BugsError, match=words):
        start(BINOMIAL, {"y": [1, 2]}, inits)


def test_the_node_that_cannot_be_satisfied_is_named():
    code = """z ~ dbern(0.5)  a ~ dnorm(0, 1)  fine ~ dnorm(a, 1)
              seen[1] ~ dbern(z * phi(a))  seen[2] ~ dbern((1 - z) * phi(a))"""
    with pytest.raises(pybugs.BugsError, match=r"make seen\[\d\] = 1 possible"):
        start(code, {"seen": [1, 1], "fine": 0})


def test_phases_whose_limits_interlock():
    code = """
        for (k in 1:12) {
            begin[k] ~ dunif(end[k], previous[k]);  end[k] ~ dunif(next[k], begin[k])
            previous[k + 1] <- min(end[k], 5000);  next[k] <- max(begin[k + 1], 0)
            date[k] ~ dunif(end[k], begin[k]);  y[k] ~ dnorm(date[k], 0.01)
        }
        previous[1] <- 5000;  begin[13] <- 0"""
    found = start(code, {"y": np.linspace(4000, 100, 12)})
    in_turn = np.stack([found["begin"][:12], found["date"], found["end"]], axis=1).ravel()
    assert (np.diff(in_turn) < 0).all()
    assert np.ptp(in_turn) > 2000


@pytest.mark.parametrize("seed", range(6))
def test_times_to_detection_move_where_absence_would_explain_most(seed):
    code = """z ~ dbern(0.5)  rate ~ dexp(1)
              for (j in 1:6) { t[j] ~ dexp(rate);  d[j] ~ dbern(z * step(t[j] - 20) + 1 - z) }"""
    found = start(code, {"t": [3, *[NA] * 5], "d": [0, *[1] * 5]}, seed=seed)
    assert found["z"] == 1 and (found["t"][1:] >= 20).all()


def test_an_impossible_model_with_nothing_to_move_is_refused():
    code = """for (i in 1:5) { k[i] ~ dinterval(-1, c(0, 1)) }
              y ~ dnorm(step(sum(k[])) * k[1 + step(k[2])], sum(k[]) - cut(k[1]))"""
    with pytest.raises(pybugs.BugsError):
        start(code, {"y": 1})


RANKINGS = """for (k in 1:K) { merit[k] ~ dnorm(0, 0.1) }; spread ~ dunif(0, 1.5)
for (j in 1:J) { noise[j] ~ dlnorm(0, pow(spread, -2)); for (k in 1:K) { %s }
  for (r in 2:K) { y[j, r] ~ %s } }"""
NORMAL_UTILITY = "u[j, k] ~ dnorm(merit[k], pow(noise[j], -2))"
ABOVE = "dinterval(u[j, at[j, r - 1]], u[j, at[j, r]])"


@pytest.mark.parametrize(("judges", "items", "seed"), [(30, 7, 1), (4, 40, 2)])
@pytest.mark.parametrize(
    ("utility", "rule"),
    [
        (NORMAL_UTILITY, ABOVE),
        (NORMAL_UTILITY, "dbern(step(u[j, at[j, r - 1]] - u[j, at[j, r]] - 0.5))"),
        ("u[j, k] ~ dbeta(2, exp(merit[k]))", ABOVE),
        ("u[j, k] ~ dpois(exp(merit[k]))", ABOVE),
        ("u[j, k] ~ dunif(merit[k] - noise[j], merit[k] + noise[j])", ABOVE),
        ("u[j, k] ~ dgamma(2, 1) T(0, exp(merit[k]))", ABOVE),
    ],
)
def test_utilities_start_in_the_order_of_their_ranks(utility, rule, judges, items, seed):
    at = np.argsort(np.random.default_rng(seed).random((judges, items)))
    data = {"J": judges, "K": items, "at": at + 1, "y": np.ones(at.shape)}
    found = start(RANKINGS % (utility, rule), data, seed=seed)["u"].reshape(at.shape)
    assert (np.diff(np.take_along_axis(found, at, 1)) < 0).all()


@pytest.mark.parametrize("prior", ["dpois(1)", "dbin(0.5, 400)", "dgamma(1, 1)"])
@pytest.mark.parametrize("seed", range(2))
def test_a_large_uneven_table_starts_with_both_margins(prior, seed):
    counts = np.random.default_rng(seed).integers(1, 20, (15, 15)) ** 2
    code = f"""for (i in 1:15) {{ for (j in 1:15) {{ n[i, j] ~ {prior} }}
      r[i] ~ sum(n[i, ]); c[i] ~ sum(n[, i]) }}"""
    n = start(code, {"r": counts.sum(1), "c": counts.sum(0)}, seed=seed)["n"].reshape(15, 15)
    assert n[:, :-1].sum(0) == pytest.approx(counts.sum(0)[:-1])  # the totals give the last column
    assert (n[:, :-1].sum(1) <= counts.sum(1)).all()


def test_counts_start_at_the_factors_of_an_observed_product():
    found = start("a ~ dpois(5) T(2,); b ~ dpois(5) T(2,); y ~ dbern(a * b == 97 * 89)", {"y": 1})
    assert found["a"] * found["b"] == 97 * 89


@pytest.mark.parametrize("tie", ["2 * a + 4 * b == 7", "a * a + b * b == 3", "a > b && b > a"])
def test_a_tie_without_a_solution_is_refused(tie):
    with pytest.raises(pybugs.BugsError, match="y = 1"):
        start(f"a ~ dpois(5); b ~ dpois(5); y ~ dbern({tie})", {"y": 1})
