"""Posteriors with several modes, spikes and plateaus, run as a newcomer would run them."""

import pickle

import numpy as np
import pytest
from exact_programs import exact_program
from exact_programs.judge import faults
from scipy import special, stats

import pybugs
from pybugs.results.diagnostics import FIGURES, figures

ERRORS = 4.5
ROOTS = "x ~ dnorm(0.5, 0.25); y ~ dnorm(x * x, 4)"


def run(text, data, seed=1, **settings):
    return pybugs.run(text, data, seed=seed, quiet=True, **settings)


def assert_chance(happened, expected):
    error = figures(happened[None] * 1.0)[0, FIGURES.index("mcse")]
    least = (expected * (1 - expected) / happened.size) ** 0.5
    assert abs(happened.mean() - expected) < ERRORS * np.fmax(error, least)


def chance_of_positive_root(y):
    x = np.linspace(-8, 8, 16001)
    density = stats.norm.pdf(x, 0.5, 2) * stats.norm.pdf(y, x * x, 0.5)
    return density[x > 0].sum() / density.sum()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("inits", [None, {"x": -4}])
def test_both_roots_get_their_weights_wherever_the_chains_start(seed, inits):
    fit = run(ROOTS, {"y": 16}, seed, inits=inits)
    assert fit.converged and "2 separate modes" in fit.warnings[0]
    assert_chance(fit["x"] > 0, chance_of_positive_root(16))


def test_a_run_with_jumps_goes_on_as_if_unbroken():
    fit, unbroken = (run(ROOTS, {"y": 16}, draws=draws) for draws in (100, 150))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).extend(50)["x"], unbroken["x"])


def test_chains_leave_a_mode_of_no_mass_and_then_need_no_jumps():
    text = "x ~ dnorm(0, 0.01); y ~ dnorm(x * x, 25); z ~ dnorm(x, 1)"
    fit = run(text, {"y": 16, "z": 5}, inits=[{"x": -4}, {"x": 4}])
    assert fit.converged and not fit.warnings and (fit["x"] > 0).all()
    assert "search" not in fit.record.layout.strategy


def test_modes_that_combine_freely_are_weighed_one_coordinate_at_a_time():
    text = "for (i in 1:10) { x[i] ~ dnorm(0.5, 0.25); y[i] ~ dnorm(x[i] * x[i], 4) }"
    y = np.linspace(6, 16, 10)
    fit = run(text, {"y": y})
    assert fit.converged
    for own, draws in zip(y, np.moveaxis(fit["x"], 2, 0)):
        assert_chance(draws > 0, chance_of_positive_root(own))


@pytest.mark.parametrize("y", [0, 2])
def test_a_narrow_spike_is_found_beside_a_slab_or_on_top_of_it(y):
    text = "k ~ dcat(c(1, 1)); th ~ dnorm(0, t[k]); y ~ dnorm(th, 1)"
    fit = run(text, {"y": y, "t": [1e8, 1 / 9]})
    spike, slab = stats.norm.pdf(y, 0, [1, 10**0.5])
    assert fit.converged
    assert_chance(fit["k"] == 1, spike / (spike + slab))


def test_jumps_help_chains_that_cross_a_long_plateau_slowly():
    program = exact_program(529)
    fit = run(program.text, program.data, 529)
    assert fit.converged and fit.length <= 2000
    assert not faults({name: fit[name] for name in program.exact}, program.exact)


def test_a_marker_item_settles_the_sign_of_many_latent_traits():
    """Chains start where the loadings are positive, and that mirror image has no mass."""
    text = """for (i in 1:120) { trait[i] ~ dnorm(0, pow(s, -2))
      for (j in 1:8) { y[i, j] ~ dbern(ilogit(a[j] * trait[i] - b[j])) } }
    a[1] <- 1; for (j in 2:8) { a[j] ~ dnorm(1, 0.3) }
    for (j in 1:8) { b[j] ~ dnorm(0, 0.1) }; s ~ dunif(1, 3)"""
    random = np.random.default_rng(1)
    logits = 2 * random.normal(size=(120, 1)) * [1, *[-1] * 7]
    fit = run(text, {"y": random.random(logits.shape) < special.expit(logits)}, draws=200)
    assert (fit["a[2]"].mean(axis=1) < 0).all()


@pytest.mark.parametrize("inits", [None, [{"x": [-5] * 150}, {"x": [5] * 150}]])
def test_modes_that_cannot_be_weighed_are_named_and_no_chain_is_moved(inits):
    text = """k ~ dcat(c(1, 1))
    for (i in 1:150) { x[i] ~ dt(m[k], 1, df[k]); y[i] ~ dt(x[i], 1.0E-12, 3) }"""
    data = {"m": [-5, 5], "df": [100, 1.5], "y": np.zeros(150)}
    fit = run(text, data, inits=inits, draws=200, warmup=400)
    assert not fit.converged and any("could not be weighed" in one for one in fit.warnings)
    assert set(fit["k"].mean(axis=1)) == {1, 2}


@pytest.mark.parametrize("number", [*range(40), 41, 371, 452])
def test_programs_with_exact_answers_converge_to_them(number):
    program = exact_program(number)
    fit = run(program.text, program.data, number)
    assert fit.converged
    assert not faults({name: fit[name] for name in program.exact}, program.exact)


def test_a_peak_that_only_rounding_raises_is_ignored():
    """The bracket is 0, but for errors of any size once exp(x) is huge."""
    text = "x ~ dnorm(0, 1); L ~ dloglik(pow(exp(x) + 0.3, 2) - exp(2 * x) - 0.6 * exp(x) - 0.09)"
    record = run(text, {}, draws=10).record
    assert record.findings.count == 1 and "search" not in record.layout.strategy
    assert np.median(record.monitors[0].store.draws) < 5
