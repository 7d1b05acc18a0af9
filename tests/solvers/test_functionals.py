import re

import numpy as np
import pytest
from building import assert_mean, computed, refusal, sample
from numpy.testing import assert_allclose
from scipy import integrate, special

GRID = [0, 0.5, 1, 4, 10]


def test_predator_and_prey_agree_with_scipy():
    code = """
        out[1:5, 1:2] <- ode(init[], grid[], D(C[1:2], t), 0, 1.0E-8)
        D(C[1], t) <- C[1] * (a - C[2])
        D(C[2], t) <- -C[2] * (b - C[1]) + force
        force <- 0.1 * cos(t)^2 / (1 + sum(C[]))
        a ~ dnorm(1, 1)
        b <- 2 * a"""
    found = computed(code, {"init": [1, 3], "grid": GRID}, at={"a": 0.7})

    def slopes(t, c):
        return c[0] * (0.7 - c[1]), -c[1] * (1.4 - c[0]) + 0.1 * np.cos(t) ** 2 / (1 + c.sum())

    wanted = integrate.solve_ivp(slopes, (0, 10), [1, 3], t_eval=GRID, rtol=1e-11, atol=1e-12)
    assert_allclose(found["out"], wanted.y.T, rtol=1e-6)
    assert not {"C", "t", "force"} & found.keys()


def test_a_map_is_iterated_as_often_as_the_left_side_is_long():
    code = "v[1:3] <- iter.map(F(x), 0.25); F(x) <- r * x * (1 - x); r ~ dunif(0, 4)"
    assert_allclose(computed(code, {}, at={"r": 2})["v"], [0.375, 0.46875, 0.498046875])


def test_stiff_equations_are_solved():
    code = """
        out <- ode.solution(c(1, 0, 0), grid[], D(y[], t), 0, 1.0E-8)
        D(y[1], t) <- -0.04 * y[1] + 1.0E4 * y[2] * y[3]
        D(y[2], t) <- 0.04 * y[1] - 1.0E4 * y[2] * y[3] - 3.0E7 * y[2]^2
        D(y[3], t) <- 3.0E7 * y[2]^2
        forced <- ode(0, grid[], D(u, s), 0, 1.0E-6)
        D(u, s) <- -1.0E6 * (u - sqrt(1 + s))"""

    def slopes(t, y):
        first, last = -0.04 * y[0] + 1e4 * y[1] * y[2], 3e7 * y[1] ** 2
        return first, -first - last, last

    grid = np.array([0.4, 40, 4e4])
    found = computed(code, {"grid": grid})
    wanted = integrate.solve_ivp(slopes, (0, 4e4), [1, 0, 0], "Radau", grid, rtol=1e-9, atol=1e-14)
    assert_allclose(found["out"], wanted.y.T, rtol=1e-5)
    assert_allclose(found["forced"][:, 0], np.sqrt(1 + grid), rtol=1e-5)


def test_blocks_add_doses_and_switch_rates_for_each_subject():
    code = """
        for (i in 1:2) {
            out[i, 1:4, 1:1] <- ode.block(dose[i, 1:2, 1:1], grid[], D(A[i, ], t[i]), at[], 1E-8)
            D(A[i, 1], t[i]) <- piecewise(rate[]) - k[i] * A[i, 1]
            dose[i, 1, 1] <- 10 * i
            dose[i, 2, 1] <- A[i, 1]
            k[i] ~ dexp(1)
        }"""
    data = {"grid": [1, 2, 3, 5], "at": [0, 2, 3], "rate": [0, 0, 4]}
    found = computed(code, data, at={"k": [0.5, 1]})["out"][:, :, 0]
    for row, (dose, k) in zip(found, [(10, 0.5), (20, 1)]):
        decayed = dose * np.exp(-k * np.array(data["grid"])) * [1, 2, 2, 2]
        assert_allclose(row, decayed + np.array([0, 0, 0, 4 / k * (1 - np.exp(-2 * k))]), rtol=1e-6)


@pytest.mark.parametrize("slope", ["x * x", "log(-x)", "1.0E9 * sin(1.0E9 * t)", "1 / (t - 1.5)^2"])
def test_a_solution_that_fails_is_nan(slope):
    out = computed(f"out <- ode(1, c(0, 2), D(x, t), 0, 1.0E-6)  D(x, t) <- {slope}")["out"]
    assert out[0, 0] == 1
    assert np.isnan(out[1, 0])


def test_a_rate_is_learnt_through_an_equation():
    common = "k ~ dunif(0, 3)  for (j in 1:3) { y[j] ~ dnorm(out[j, 1], 25) }"
    code = common + "out <- ode(1, grid[], D(x, t), 0, 1.0E-6)  D(x, t) <- -k * x"
    grid, y, k = np.array([0.5, 1, 2]), np.array([0.7, 0.3, 0.2]), np.linspace(0, 3, 3001)
    weights = np.exp(-12.5 * ((y - np.exp(-np.outer(k, grid))) ** 2).sum(axis=1))
    fit = sample(code, {"grid": grid, "y": y})
    assert_mean(fit["k"], np.average(k, weights=weights), effective=1000)


def test_integrals_and_roots():
    code = """
        for (i in 1:3) { area[i] <- integral(F(x), 0, i, 1.0E-8) }
        F(x) <- exp(-a * x) / sqrt(x)
        root <- solution(F(u), 0, 5, 1.0E-9)
        F(u) <- integral(F(v), 0, u, 1.0E-9) - a
        F(v) <- u * v
        none <- solution(F(x), 1, 2, 1.0E-6)
        a ~ dexp(1)"""
    found = computed(code, at={"a": 2})
    assert_allclose(found["area"], np.sqrt(np.pi / 2) * special.erf(np.sqrt([2, 4, 6])), rtol=1e-7)
    assert_allclose(found["root"], 4 ** (1 / 3), rtol=1e-8)
    assert np.isnan(found["none"])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("a <- integral(F(x), 0, 1, 0.1)", "no statement defines F"),
        ("a <- integral(2, 0, 1, 0.1)", "needs a relation such as F"),
        ("F(x) <- x  y ~ dnorm(x, 1)", "depends on a bound variable"),
        ("F(x) <- x  x <- 1", "needs a name of its own"),
        ("F(x) <- x  y <- F(x)", "only be an argument of integral"),
        ("D(x, t) <- x  y <- ode(1, c(2, 1), D(x, t), 0, 0.1)", "must not decrease"),
        ("D(x, t) <- x  y <- ode(c(1, 2), 1, D(x, t), 0, 0.1)", "one cell for each equation"),
        ("D(x[1], t) <- x[2]  y <- ode(1, 1, D(x[], t), 0, 0.1)", r"no x\[2\]"),
    ],
)
def test_refusals(code, words):
    assert re.search(words, refusal(code))
