"""The rules that integrate nodes out go round until none can take more."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from test_exact import COUNTS, PROBLEMS, assert_mean, line

import pybugs
from pybugs.plan.registry import SAMPLERS
from pybugs.rules.censoring import CENSORING
from pybugs.rules.leaves import BETA_LEAVES, GAMMA_LEAVES
from pybugs.rules.reduction import reduce
from pybugs.rules.rule import Rewriting

REWRITINGS = [rule for rule in SAMPLERS["auto"].strategy.passes[0] if isinstance(rule, Rewriting)]
NESTED = """for (i in 1:6) { t[i] ~ dexp(r[i]) C(2,); y[i] ~ dpois(r[i]); r[i] ~ dgamma(a, 1) }
a ~ dunif(0.5, 6)"""


def density_of(text, data):
    return pybugs.Model(text, data).plan.stages[0].density


@pytest.mark.parametrize("name", PROBLEMS)
def test_nothing_is_left_to_take(name):
    reduction = reduce(density_of(PROBLEMS[name].text, PROBLEMS[name].data), REWRITINGS)
    assert not reduce(reduction.density, REWRITINGS).collapses


WAITING = Rewriting("waiting", lambda d: None if CENSORING.claim(d) else GAMMA_LEAVES.claim(d))


@pytest.mark.parametrize("rules", list(permutations([CENSORING, WAITING, BETA_LEAVES])))
def test_one_collapse_makes_way_for_another_in_any_order(rules):
    reduction = reduce(density_of(NESTED, {"y": COUNTS}), rules)
    assert reduction.fired == {"censoring", "waiting"}
    assert len(reduction.density.cells) == 1


def test_nested_collapses_are_drawn_again_from_the_top():
    fit, a = pybugs.run(NESTED, {"y": COUNTS}, draws=5000, seed=1, quiet=True), line(0.5, 6)
    weights = np.prod([stats.nbinom.pmf(y, a, 3 / 4) * 3**-a for y in COUNTS], axis=0)
    weights /= weights.sum()
    assert_mean(fit["a"], weights @ a, "a")
    assert_mean(fit["r[4]"], weights @ (a + 9) / 4, "r[4]")
    assert_mean((fit["t[4]"] - 2) * fit["r[4]"], 1, "t[4]")
