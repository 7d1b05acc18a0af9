"""A predictor that is infinite or not a number is blamed where that arises."""

import math

import pytest

import pybugs

DATA = {"x": [1, 0, -1], "dose": [2, 2, 2], "far": [1, math.inf, 2], "y": [1, 1, 1]}


def refusal(body):
    code = f"a ~ dnorm(0, 1)  for (i in 1:3) {{ {body} }}"
    with pytest.raises(pybugs.BugsError) as caught:
        pybugs.run(code, DATA, draws=1, warmup=0, chains=1, quiet=True)
    return caught.value


@pytest.mark.parametrize(
    ("body", "place", "words"),
    [
        ("y[i] ~ dnorm(a * log(x[i]), 1)", "log(x[i])", "minus infinity for x[2] = 0"),
        ("y[i] ~ dnorm(a * far[i], 1)", "far[i]", "far[2] is infinite"),
        ("y[i] ~ dnorm(a * dose[i] / sd(dose), 1)", "a * dose[i] / sd(dose)", "sd(dose) = 0"),
        ("z[i] <- sqrt(x[i])  y[i] ~ dnorm(z[i], exp(a))", "sqrt(x[i])", "spoils z[3]"),
        (
            "z[i] <- sqrt(x[i])  w[i] <- z[i] - mean(z)  m[i] <- a * w[i]  y[i] ~ dnorm(m[i], 1)",
            "sqrt(x[i])",
            "not a number for x[3] = -1",
        ),
        (
            "z[i] <- 0 / sd(dose)  u[i] ~ dnorm(a * z[i], 1)  y[i] ~ dpois(exp(u[i]))",
            "0 / sd(dose)",
            "spoils z[1]",
        ),
    ],
)
def test_the_first_cause_is_named(body, place, words):
    error = refusal(body)
    assert error.place.text == place
    assert words in error.reason


def test_a_branch_that_is_not_taken_is_no_cause():
    error = refusal("y[i] ~ dunif(0, ifelse(x[i] > 0, log(x[i]), 0) + ilogit(a) / 2)")
    assert error.place.text == "y[i]"
