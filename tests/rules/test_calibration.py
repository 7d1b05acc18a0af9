"""Every method is calibrated, in runs that really use it. `PYBUGS_SETS` lengthens the run."""

import os
from dataclasses import replace

import numpy as np
import pytest
from calibrating import (
    DRAWS,
    LEVEL,
    VARIANTS,
    Case,
    fallback_name,
    methods_kept,
    p_values,
    power,
    simulated_fits,
)
from calibration_cases import CASES

import pybugs
from pybugs.plan.registry import FALLBACKS, RULES
from pybugs.rules.centring.effects import Effects
from pybugs.rules.gibbs import conjugate

SETS = int(os.environ.get("PYBUGS_SETS", 25))
LONG_RUN, SMALL_SHIFT = 700, 0.2  # data sets and sds, as the manual gives them


@pytest.mark.parametrize("method", [*RULES, *VARIANTS, *map(fallback_name, FALLBACKS), "cuts"])
def test_every_method_has_a_case(method):
    assert any(method in case.shows for case in CASES.values())


@pytest.mark.parametrize("name", CASES)
def test_ranks_are_uniform(name):
    found = p_values(*simulated_fits(CASES[name], SETS))
    print(f"{name}: the smallest of {found.size} p-values is {found.min():.2g}")
    assert found.min() > LEVEL, dict(zip(CASES[name].ranked.split(), found.T))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.picked_on])
def test_warm_up_picks_a_fallback_that_its_case_forces(name):
    fit = pybugs.run(*CASES[name].picked_on, draws=10, seed=1, quiet=True)
    assert methods_kept(fit) >= set(CASES[name].shows)


@pytest.mark.parametrize("method", ["ordering", "turned recursion", "fallback: Gibbs instead"])
def test_a_case_fails_if_its_runs_do_not_use_what_it_names(method):
    with pytest.raises(AssertionError, match=method):
        simulated_fits(replace(CASES["normal hierarchy"], shows=(method,)), 1)


def test_the_long_run_has_the_stated_power():
    random, nodes = np.random.default_rng(1), 150  # each stands for a whole run
    truths = random.normal(size=(LONG_RUN, nodes))
    draws = random.standard_normal((LONG_RUN, nodes, DRAWS), np.float32)
    expected = power(SMALL_SHIFT, LONG_RUN)
    assert expected > 0.9
    found = (p_values(truths, draws + SMALL_SHIFT).min(axis=0) < LEVEL).mean()
    assert found == pytest.approx(expected, abs=3 * np.sqrt(expected * (1 - expected) / nodes))
    assert p_values(truths, draws).min() > LEVEL


def test_a_planted_shift_is_caught():
    """Of 0.2 sd in the long run, and in others of the size that they find as surely."""
    shift = SMALL_SHIFT * (LONG_RUN / SETS) ** 0.5
    text = "x ~ dnorm({}, 1); y ~ dnorm(x, 1)".format  # a mean of m moves x by m / √2 sds
    case = Case((), text(shift * 2**0.5), "x", simulation=text(0))
    assert p_values(*simulated_fits(case, SETS)).min() < LEVEL


def test_a_lost_jacobian_is_caught(monkeypatch):
    standardise = Effects.standardise

    def without_jacobian(effects, *rest):
        value = standardise(effects, *rest)
        effects.coordinates.jacobians.pop()
        return value

    monkeypatch.setattr(Effects, "standardise", without_jacobian)
    # Too short for a search, which would spend long on a density that is now improper.
    case = replace(CASES["many random effects"], warmup=99)
    assert p_values(*simulated_fits(case, 20)).min() < LEVEL


def test_false_conjugacy_is_caught(monkeypatch):
    monkeypatch.setitem(conjugate._DRAWS, "normal", conjugate.betas)
    assert p_values(*simulated_fits(CASES["normal hierarchy, by Gibbs"], 20)).min() < LEVEL
