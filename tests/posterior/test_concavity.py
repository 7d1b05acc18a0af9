"""A proof of one mode skips the search, so it must fail wherever there may be two."""

import pytest

import pybugs
from pybugs.posterior.concavity import is_log_concave

DATA = {"x": [-1.0, 0.5, 2.0], "y": [0, 1, 1]}


def is_proved(likelihood, prior="dnorm(0, 1)"):
    text = f"for (i in 1:3) {{ y[i] ~ {likelihood} }}; a ~ {prior}; b ~ dnorm(0, 1)"
    return is_log_concave(pybugs.Model(text, DATA).posterior.density)


@pytest.mark.parametrize(
    ("likelihood", "prior"),
    [
        ("dnorm(a + b * x[i], 4)", "dnorm(0, 1)"),
        ("dbern(ilogit(a + b * x[i]))", "dunif(-5, 5)"),
        ("dbern(phi(a + b * x[i]))", "ddexp(0, 1)"),
        ("dpois(exp(a + b * x[i]))", "dlogis(b, 1)"),
        ("dnorm(a + b * x[i], 4)", "dnorm(b, 1) I(0, )"),
    ],
)
def test_generalised_linear_models_have_one_mode(likelihood, prior):
    assert is_proved(likelihood, prior)


@pytest.mark.parametrize(
    ("likelihood", "prior"),
    [
        ("dnorm(a * a + b * x[i], 4)", "dnorm(0, 1)"),
        ("dnorm(a * b * x[i], 4)", "dnorm(0, 1)"),
        ("dnorm(abs(a) + b * x[i], 4)", "dnorm(0, 1)"),
        ("dnorm(exp(a) + b * x[i], 4)", "dnorm(0, 1)"),
        ("dnorm(max(a, b * x[i]), 4)", "dnorm(0, 1)"),
        ("dnorm(a + step(x[i] - b), 4)", "dnorm(0, 1)"),
        ("dnorm(ifelse(x[i] < b, a, 0), 4)", "dnorm(0, 1)"),
        ("dnorm(a + b * x[i], exp(a))", "dnorm(0, 1)"),
        ("dnorm(a + b * x[i], 4)", "dt(0, 1, 1)"),
        ("dnorm(a + b * x[i], 4)", "dbeta(0.5, 0.5)"),
        ("dnorm(a + b * x[i], 4)", "dpois(3)"),
        ("dt(a + b * x[i], 4, 1)", "dnorm(0, 1)"),
        ("dbern(0.5 * ilogit(a + b * x[i]))", "dnorm(0, 1)"),
        ("dbern(step(a * a - 1 + 9 * x[i] + b))", "dnorm(0, 1)"),
        ("dloglik(x[i] * exp(a) + b)", "dnorm(0, 1)"),
    ],
)
def test_near_misses_are_searched(likelihood, prior):
    assert not is_proved(likelihood, prior)


def test_a_long_sum_is_affine():
    text = "for (j in 1:40) { b[j] ~ dnorm(0, 1) }; y ~ dpois(exp(sum(b[])))"
    assert is_log_concave(pybugs.Model(text, {"y": 3}).posterior.density)


def test_the_check_says_what_will_be_searched():
    def methods(mean):
        model = pybugs.Model(f"a ~ dnorm(0, 1); y ~ dnorm({mean}, 1)", {"y": 1})
        return [update["sampler"] for update in model.check().updates]

    assert "no search" in methods("a") and "search for modes" in methods("a * a")
