"""Users' own entries, and the pages that describe the tables."""

import re
from pathlib import Path

import numpy as np
import pytest
from test_library_models import assert_means, sample

from pybugs import BugsError, Model
from pybugs.custom import POSITIVE, distribution, function, log
from pybugs.library import FUNCTIONS
from pybugs.library.reference import page

DOCS = Path(__file__).parents[2] / "docs"
pytestmark = pytest.mark.usefixtures("forget_definitions")


def define_lomax(**options):
    @distribution("dlomax", domains={"a": POSITIVE}, support=(0, np.inf), **options)
    def lomax(x, a):
        return log(a) - (a + 1) * log(1 + x)


def test_the_reference_page_is_current():
    assert (DOCS / "reference.md").read_text(encoding="utf-8") == page()


def test_the_manual_runs_and_its_distribution_has_the_known_posterior():
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (DOCS / "extending.md").read_text("utf-8"), re.S
    ):
        exec(block, names)
    y = np.array([0.2, 0.5, 0.4, 0.7])
    text = "for (i in 1:4) { y[i] ~ dkuma(2, b) }\nb ~ dgamma(1, 1)\np <- softmax(c(b, b, b))"
    fit = sample(text, {"y": y})
    assert_means(fit["b"], 5 / (1 - np.log1p(-(y**2)).sum()))
    assert np.allclose(fit["p"], 1 / 3)


def test_one_tail_brings_truncation_draws_and_functions():
    define_lomax(log_cdf=lambda x, a: log(1 - (1 + x) ** -a))
    fit = sample("x ~ dlomax(5) T(1,)\nu <- plomax(x, 5)")
    assert_means(fit["x"], 1.5)
    assert np.allclose(fit["u"], 1 - (1 + fit["x"]) ** -5)


def test_a_density_alone_is_sampled_and_checks_its_parameters():
    define_lomax(log_survival=lambda x, a: -a * log(1 + x))
    define_lomax()
    assert "plomax" not in FUNCTIONS
    assert_means(sample("x ~ dlomax(9)")["x"], 1 / 8)
    with pytest.raises(BugsError, match="needs a to be above 0"):
        Model("x ~ dlomax(-1)")


@pytest.mark.parametrize("name", ["exp", "dnorm", "cut", "two words", abs])
def test_taken_and_illegal_names_are_refused(name):
    with pytest.raises(BugsError, match=r"already|needs a BUGS name"):
        function(name)


def test_derived_names_never_replace_others():
    distribution("dhi", log_cdf=lambda x: x)(lambda x: x)
    distribution("dhi")(lambda x: x)
    assert not FUNCTIONS["phi"][0].derived


@pytest.mark.parametrize(
    "formula", [lambda x: np.log(x), lambda x: 1 if x > 0 else 0, lambda x: None]
)
def test_a_formula_that_is_not_an_expression_is_explained(formula):
    function("mine")(formula)
    with pytest.raises(BugsError, match="the formula for mine failed"):
        Model("x ~ dnorm(0, 1)\ny <- mine(x)")
