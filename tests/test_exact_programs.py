"""The references and the judge of `benchmarks/exactness.py`."""

import shutil

import numpy as np
import pytest
from exact_programs import KINDS, TURNS, exact_program, kind_of
from exact_programs.grid import DRAWS, Evidence, Unsettled, integrate, regression
from exact_programs.judge import faults
from exact_programs.priors import normal, uniform
from measure import Case
from peer import run_jags
from scipy import special, stats

import pybugs


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def assert_share(events, chance):
    assert abs(events.mean() - chance) < 4 * (chance * (1 - chance) / DRAWS) ** 0.5


def sticky_chains(draws, rng, moves=0.2):
    """Four chains that take a new one of `draws` with the chance `moves`, and otherwise stay."""
    return rng.choice(draws, 4001)[np.cumsum(rng.random(4000) < moves)].reshape(4, -1)


def test_grid_weighs_two_narrow_roots(rng):
    priors = {"x": normal(0.5, 2)}
    x = integrate(priors, lambda x: Evidence(-50 * (16 - x * x) ** 2), rng)["x"]
    assert_share(x > 0, special.expit(1))  # the prior's odds of 4 against -4


def test_grid_weighs_a_plateau_beside_a_step(rng):
    priors = {"a": normal(0, 1000).around(0, 1), "b": uniform(0, 1)}
    draws = integrate(priors, lambda a, b: Evidence(special.log_expit(a) + np.log(b)), rng)
    assert_share(draws["a"] > 1000, 2 * stats.norm.sf(1))
    assert_share(draws["b"] < 0.5, 0.25)


@pytest.mark.parametrize("log", [lambda x: 9 * np.sin(1e5 * x), lambda x: -1e3 * (x - 50) ** 2])
def test_grid_refuses_what_it_cannot_resolve_or_reach(log, rng):
    with pytest.raises(Unsettled):
        integrate({"x": normal(0, 1)}, lambda x: Evidence(log(x)), rng)


def test_regression_agrees_with_the_joint_normal(rng):
    x, y = rng.normal(size=(7, 2)), rng.normal(size=7)
    means, sds, tau = np.array([1, -2]), np.array([0.5, 3]), 2.5
    found = regression(y, {"a": x[:, 0], "b": x[:, 1]}, means, sds, tau)
    joint = stats.multivariate_normal(x @ means, x * sds**2 @ x.T + np.eye(7) / tau)
    assert found.log.item() - 3.5 * np.log(2 * np.pi) == pytest.approx(joint.logpdf(y))
    covariance = np.linalg.inv(tau * x.T @ x + np.diag(sds**-2))
    centres = covariance @ (tau * x.T @ y + means / sds**2)
    for k, name in enumerate("ab"):
        assert np.hstack(found.laws[name][1:]) == pytest.approx(
            [centres[k], covariance[k, k] ** 0.5]
        )


@pytest.mark.parametrize("number", range(len(TURNS)), ids=kind_of)
def test_programs_are_valid_and_their_exact_draws_pass(number, rng):
    program = exact_program(number)
    variables = pybugs.Model(program.text, program.data).graph.variables
    assert all(name.partition("[")[0] in variables for name in program.exact)
    chains = {name: sticky_chains(draws, rng) for name, draws in program.exact.items()}
    assert faults(chains, program.exact) == []


def test_a_number_fixes_its_program():
    first, second = exact_program(2), exact_program(2)
    assert first.text == second.text and np.array_equal(first.exact["x"], second.exact["x"])
    assert set(TURNS) == set(KINDS)


@pytest.mark.parametrize("lowest", [0, 0.333, 0.95])
def test_judge_sees_a_twentieth_of_the_mass_missing(lowest, rng):
    levels = rng.random(DRAWS)
    exact = stats.cauchy.ppf(levels)
    chains = sticky_chains(exact[(levels < lowest) | (levels > lowest + 0.05)], rng, moves=0.4)
    assert faults({"x": chains}, {"x": exact})


def test_judge_sees_impossible_values_and_a_node_that_never_moves(rng):
    exact = rng.binomial(3, 0.5, DRAWS)
    strays = np.where(rng.random((4, 1000)) < 0.03, -1, rng.choice(exact, (4, 1000)))
    assert faults({"n": strays}, {"n": exact})
    assert faults({"n": np.ones((4, 1000))}, {"n": exact})
    assert faults({"n": np.ones((4, 1000))}, {"n": np.ones(DRAWS, int)}) == []


def test_table_agrees_with_rejection_sampling(rng):
    program = exact_program(13)
    rates, rows, columns = (program.data[name] for name in ("rate", "r", "c"))
    tables = rng.multinomial(columns, (rates / rates.sum(axis=0)).T, (100_000, len(columns))).mT
    kept = tables[(tables.sum(axis=2) == rows).all(axis=1)]
    chains = {f"n[{i + 1}, {j + 1}]": kept[:, i, j] for i, j in np.ndindex(rates.shape)}
    assert len(kept) > 1000 and faults(chains, program.exact) == []


@pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")
@pytest.mark.parametrize("number", [17, 20, 81, 22, 23, 44, 5, 26, 27, 28, 29, 30, 31, 32])
def test_jags_agrees_where_it_mixes(number):
    program = exact_program(number)
    y, inits = program.data["y"], {}
    if kind_of(number) in ("occupancy", "zero-inflation"):
        inits = {"z": np.ones(len(y))}
    elif kind_of(number) == "n-mixture":
        inits = {"n": y.max(axis=1)}
    monitor = sorted({name.partition("[")[0] for name in program.exact})
    nodes = run_jags(Case("", program.text, program.data, monitor, inits), 0, draws=5000).nodes
    # JAGS leaves the index off an array of one cell.
    chains = {name: nodes.get(name, nodes.get(name.partition("[")[0])) for name in program.exact}
    assert faults(chains, program.exact) == []
