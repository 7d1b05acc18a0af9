import re

import numpy as np
import pytest
from building import assert_mean, build, computed, refusal, sample
from numpy.testing import assert_allclose

import pybugs
from pybugs.syntax import split_list


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-2^2", -4), ("2^-1", 0.5), ("2**3**2", 512), ("8 / 2 / 2 * 3", 6), ("1 - 2 - 3", -4),
        ("2 * 3 / 4 * 2", 3), ("7 %% 4 + 7 %/% 4", 4), ("!0 && 1 < 2", 1), ("1.E2 + .5", 100.5),
        ("sum(1:3 + 1)", 9), ("+1 - -1", 2),
    ],
)  # fmt: skip
def test_operators(expression, value):
    assert computed(f"x <- {expression}")["x"] == value


@pytest.mark.parametrize(
    "code",
    [
        "model { x <- 2 }", "x = 2", "model;\n{ x <- 2; }", "MODEL line { x < - 2 };",
        "model line; const N = 2; var x; { x <- N }", "{ model <- 1 data <- 1 x <- model + data }",
        "var y; data { y <- 1 } model { /* } */ x <- y + 1 # }\n }", "if (1 > 0) { x <- 2 }",
        "model { # a comment that ends as on an old Mac\r x <- 2\r}",
        "model { y ~ dnorm(0, 1) %_% I(0,)  T <- 1  for (I in 1:T) x <- 2 }",
    ],
)  # fmt: skip
def test_ways_to_write_a_program(code):
    assert computed(code)["x"] == 2


def test_a_loose_range_is_read_as_in_bugs_with_a_warning():
    graph = build("for (i in 1:n+1) { x[i] <- i }", {"n": 2, "spare": 1})
    assert graph.variables["x"].shape == (3,)
    assert "read as 1:(n+1)" in graph.scope.warnings[0]
    assert graph.scope.warnings[1] == "the model does not use the data spare"


def test_data_under_a_name_that_nearly_fits():
    code = "count ~ dpois(m)  m ~ dexp(1)"
    assert build(code, {"counts": 1}).scope.warnings[0].endswith("did you mean count?")
    assert "the data have Count, not count" in refusal(code, {"Count": 1})


def test_a_blank_on_the_left_takes_its_extent_from_another_statement():
    code = "for (t in 2:3) { x[t, ] <- A %*% x[t-1, ] }  x[1, 1:2] <- c(1, 2)"
    assert computed(code, {"A": [[0, 2], [1, 0]]})["x"].tolist() == [[1, 2], [4, 1], [2, 4]]


def test_one_number_serves_as_a_vector_and_the_reverse():
    assert computed("x <- y[1] + sum(y[]) + n", {"y": 5, "n": [1]})["x"] == 11


def test_a_data_block_simulates_by_its_seed():
    code = """data { m ~ dnorm(5, 1)  for (i in 1:400) { y[i] ~ dnorm(m, 1) }  total <- sum(y) }
              model { centre <- total / 400 - m }"""
    first, same, other = (computed(code, seed=seed) for seed in (1, 1, 2))
    assert first["m"] == same["m"] != other["m"]
    assert abs(first["centre"]) < 4 / 20
    assert "cannot simulate" in refusal("data { y ~ dflat() } model { x <- y }")


def test_sums_of_arrays():
    nodes = "for (i in 1:2) { a[i] ~ dpois(1)  b[i] ~ dpois(3) }"
    fit = sample(nodes + "y[] ~ dsum(a[], b[])  free ~ dsum(a, a)", {"y": [4, 8]})
    assert (fit["a"] + fit["b"] == [4, 8]).all()
    assert (fit["free"] == 2 * fit["a"]).all()
    assert_mean(fit["a"][..., 1], 2, effective=500)
    fit = sample(nodes + "y ~ sum(a, b)", {"y": 16})
    assert (fit["a"].sum(axis=-1) + fit["b"].sum(axis=-1) == 16).all()


def test_an_unknown_lag_makes_no_cycle():
    code = """
        lag ~ dcat(c(1, 3));  x[1] <- 0;  x[2] <- 10
        for (t in 3:5) { x[t] ~ dnorm(x[t - lag], 1) }
        y ~ dnorm(x[3], 1)
        for (i in 2:4) { parent[i] ~ dcat(w[1:(i-1)]);  depth[i] <- depth[parent[i]] + 1 }
        depth[1] <- 0"""
    fit = sample(code, {"y": 5, "w": [1, 1, 1]}, monitor=["x", "lag", "depth"])
    start = np.where(fit["lag"] == 1, 10, 0)
    assert_mean(fit["x"][..., 2] - (start + 5) / 2, 0, effective=1000)
    assert_mean(fit["depth"][..., 3], 11 / 6)
    assert "depends on itself" in refusal(code.replace("t - lag", "t + 1 - lag"), {"w": [1, 1, 1]})


def test_an_index_that_can_leave_its_array():
    code = "for (i in 1:2) { z[i] ~ dbern(0.5)  y[i] ~ dnorm(m[z[i]], 1) }"
    assert "z[1] can be 0" in refusal(code, {"m": [1, 2]})
    assert "no m[0] (z[2] is 0)" in refusal(code, {"m": [1, 2], "z": [np.nan, 0]})
    guarded = code.replace("m[z[i]]", "ifelse(z[i], m[z[i]], 0)")
    assert not build(guarded, {"m": [1, 2]}).scope.warnings
    unbounded = code.replace("dbern(0.5)", "dpois(1)").replace("z[i]]", "z[i] + 1]")
    assert "z[1] can be 2" in build(unbounded, {"m": [1, 2]}).scope.warnings[0]


@pytest.mark.parametrize("m", [[1, 2], [1, 2, np.nan]])
def test_a_category_without_a_cell_is_refused_unless_it_has_no_weight(m):
    code = "z ~ dcat(p[])  y ~ dnorm(m[z], 1)"
    assert "z can be 3" in refusal(code, {"m": m, "p": [1, 1, 1]})
    assert "z can be 3" in refusal(code + " p[1:3] ~ ddirch(a[])", {"m": m, "a": [1, 1, 1]})
    assert not build(code, {"m": m, "p": [1, 1, 0]}).scope.warnings
    computed = code + " q ~ dbeta(1, 1)  p[1] <- q  p[2] <- 1 - q  p[3] <- step(q - 2)"
    assert "count as impossible" in build(computed, {"m": m}).scope.warnings[0]


def test_bounds_on_each_cell_of_a_vector():
    code = """
        for (i in 1:2) { x[i, 1:2] ~ dmnorm(c(0, 0), P) I(low[i, ], high[]) }
        y[1:2] ~ dmnorm(c(0, 0), P) T(0,)"""
    data = {"P": np.eye(2), "low": [[0, -50], [0, -50]], "high": [50, 0]}
    fit = sample(code, data | {"x": [[np.nan, np.nan], [-1, np.nan]]})
    half = np.sqrt(2 / np.pi)
    assert_mean(fit["x"][..., 0, 0], half, effective=500)
    assert_mean(fit["x"][..., 1], -half, effective=1000)
    assert_mean(fit["y"], half, effective=1000)


def test_a_long_recursion_of_constants():
    code = "x[1] <- 0  for (t in 2:100000) { x[t] <- x[t-1] + 2 }  for (i in 1:x[3]) { y[i] <- i }"
    found = computed(code)
    assert_allclose(found["x"], 2 * np.arange(100_000))
    assert len(found["y"]) == 4


def test_slices_by_name():
    graph = build("for (i in 1:2) { for (j in 1:3) { Y[i, j] <- 10 * i + j } }")
    names = split_list("Y[1,], Y[2,2:3],Y[1, 1] ,Y")
    values = [graph.memory.value[graph.select(name)[1]].tolist() for name in names]
    assert values == [[11, 12, 13], [22, 23], 11, [[11, 12, 13], [21, 22, 23]]]
    for text, words in [
        ("y", "did you mean Y"),
        ("Y[3,1]", "size 2 × 3"),
        ("log(Y)", "no variable"),
    ]:
        with pytest.raises(pybugs.BugsError, match=words):
            graph.select(text)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("model { y ~ dnorm(0 1) }", "a comma or an operator missing"),
        ("model { y ~ dnorm(0, 1 }", r"this \( is never closed"),
        ("model { for (i in 1:2) { y[i] ~ dexp(1) }", "this { is never closed"),
        ("model { y ~ dexp(1) } }", "no { is open"),
        ("model { y ~ dnorm(mean = 0, 1) }", "arguments go by position"),
        ("model { y ~ dexp(1) }\nlist(y = 1)", "files of their own"),
        ("model { if (1) { y <- 1 } else { y <- 2 } }", "use ifelse"),
        ("model { y <– 1 }", r"U\+2013"),
        ("model { log(y) ~ dexp(1) }", "left of ~ stands a variable"),
        ("model { sqrt(y) <- 1 }", "inside log, logit"),
        ("model { y <- dexp(1) }", "write ~"),
        ("model { y ~ exp(1) }", "write <-"),
        ("model { y ~ dnrom(0, 1) }", "did you mean dnorm"),
        ("model { y <- expit(1) }", "BUGS has ilogit"),
        ("model { y ~ dcat2(1) }", "not supported; use dcat"),
        ("model { y <- pkIVbol1(1, 2) }", "not supported; write the compartment model"),
        ("model { y[1:3] ~ dnorm(0, 1) }", "write a loop"),
        ("model { y ~ dhyper(5, 5, 8, 1) }", "two readings"),
        ("model { n ~ dpois(1)  y <- sum(x[1:n]) }", "n is unknown"),
        ("model { z <- log(x[2])  z ~ dnorm(0, 1) }", r"x\[2\] is missing"),
        ("model { for (i in 1:x[2]) { y[i] <- 1 } }", r"x\[2\] is missing"),
        ("model { y <- y + 1 }", "y depends on itself"),
        ("u ~ dunif(1, 2)  y <- x[u]", "u is continuous"),
        ("for (i in 1:2) { x[i] ~ dcat(c(1, 1))  y[i] <- b[x[i], 2] }  b[2, 1] <- 0", "no b"),
        ("z <- x[1] - 1  z ~ dcat(c(1, 1))", "dcat counts from 1"),
        ("y[1:2] ~ dmnorm(c(0, 0), P) I(c(0, 2), 1)", r"y\[2\] has no room"),
        ("model { }", "no statements"),
    ],
)
def test_messages_name_the_cause(code, words):
    assert re.search(words, refusal(code, {"x": [1, np.nan], "P": np.eye(2)}))
