"""Which reading a program with ranges like `t - 1:3` gets."""

import pytest

import pybugs

DATA = {"x": [1, 10, 100, 1000, 10000, 100000], "n": 3}


def read(code):
    """The variable s, and the warnings about ranges."""
    graph = pybugs.Model(f"model {{ {code} }}", DATA).graph
    warnings = [warning for warning in graph.scope.warnings if "JAGS" in warning]
    return graph.memory.value[graph.variables["s"].cells].tolist(), warnings


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("for (t in 4:6) { s[t - 3] <- sum(x[t - 1:3]) }", [111, 1110, 11100]),
        ("s <- sum(x[n + 1:n])", [111000]),
        ("s <- x[n + 1:n]", [1000, 10000, 100000]),
        ("for (k in 1:n) { s[k] <- inprod(x[n + 1:k], x[1:k] / x[1:k]) }", [1000, 11000, 111000]),
        ("s <- sum(x[1:n - 1])", [11]),
        ("for (j in 1:n) { s[j] <- sum(x[1:j - 1]) }", [0, 1, 11]),
        ("s <- sum(x[2:n + 1])  a <- n^2", [1100]),
        ("s <- sum(x[2:n + 1])  a ~ dnorm(0, 1) C(0, )", [1110]),
        ("for (i in 2:n + 1) { s[i - 2] = x[i] }", [100, 1000]),
        ("s <- sum(x[1:n * 1])", [111]),
    ],
)
def test_one_reading_fits_or_the_dialect_shows(code, expected):
    assert read(code) == (expected, [])


def test_loop_headers_alone_are_read_as_in_bugs():
    values, (warning,) = read("for (i in 1:n + 1) { s[i] <- x[i] }")
    assert values == [1, 10, 100, 1000]
    assert "read as 1:(n + 1)" in warning


def test_a_reading_against_the_dialect_gets_a_warning():
    values, (warning,) = read("s <- sum(x[n + 1:n])  a ~ dnorm(0, 1) C(0, )")
    assert values == [111000]
    assert "as in JAGS" in warning


def test_cells_left_undefined_count_against_jags():
    values, warnings = read("for (i in 1:n + 1) { z[i] <- x[i] }  s <- sum(z[1:n + 1])")
    assert values == [1111]
    assert len(warnings) == 2


def test_an_index_that_both_fit_is_refused():
    with pytest.raises(pybugs.BugsError, match=r"2:\(n \+ 1\) in BUGS and \(2:n\) \+ 1 in JAGS"):
        read("s <- sum(x[2:n + 1])")


def test_the_data_block_shares_the_reading():
    model = pybugs.Model("data { s <- sum(x[n + 1:n]) }  model { y ~ dnorm(s, 1) }", DATA)
    assert model.data["s"] == 111000


def test_a_slip_in_a_lag_does_not_empty_it():
    with pytest.raises(pybugs.BugsError, match=r"no x\[0\].*\(t - 1\):3 would be empty"):
        read("for (t in 3:7) { s[t - 2] <- sum(x[t - 1:3]) }")
