"""Programs in the styles of ecology, evidence synthesis, cognitive science and epidemiology.

They are written from memory of those styles. Their data are simulated from the programs themselves.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from building import computed
from scipy import stats

import pybugs
from pybugs.errors import Source
from pybugs.graph import graph_of
from pybugs.plan.registry import SAMPLERS
from pybugs.syntax import parse

RANDOM = np.random.default_rng(1)
STUDY = {"nind": 60, "n.occasions": 12, "f": np.arange(60) % 12 + 1}
NETWORK = {
    "ns": 4,
    "nt": 4,
    "na": [2, 3, 2, 4],
    "t": [[1, 2, np.nan, np.nan], [1, 2, 3, np.nan], [2, 4, np.nan, np.nan], [1, 2, 3, 4]],
}
EFFECTS = {"mu": [-1, -3.5, 0, -1], "d": [np.nan, 0.5, -0.5, 1]}
RING = {
    "n.occasions": 12,
    "num": [2] * 12,
    "adj": [(i + step) % 12 + 1 for i in range(12) for step in (-1, 1)],
}
TRAPS = [[1001 + 2 * (j // 4), 1 + 2 * (j % 4)] for j in range(16)]
CASES = np.random.default_rng(1).poisson(20, (12, 5))

# For each program: its constants, the values to simulate from, and what is observed.
PROGRAMS = {
    "cjs": (STUDY, {"mean.phi": 0.8, "sigma": 0.5, "mean.p": 0.3}, "y"),
    "dead-recovery": (STUDY | {"n.occasions": 30}, {"s": 0.8, "r": 0.5}, "y"),
    "multistate": (
        STUDY | {"n.occasions": 25, "released": np.arange(60) // 30 + 1},
        {"s": [0.9, 0.9], "psi": [0.3, 0.3], "p": [0.2, 0.2], "r": 0.5},
        "y",
    ),
    "jolly-seber": (STUDY, {"mean.phi": 0.9, "mean.p": 0.2, "gamma": [0.2] * 11}, "y"),
    "superpopulation": (STUDY, {"phi": 0.8, "p": 0.4, "psi": 0.7}, "y"),
    "dynamic-occupancy": (STUDY, {"p": 0.4}, "y"),
    "dail-madsen": (STUDY, {"lambda": 30, "omega": 0.6, "gamma": 0.5, "p": 0.7}, "y"),
    "integrated-population": (STUDY, {"sjuv": 0.3, "sad": 0.5, "p": 0.6, "fec": 4}, "y marr J"),
    "spatial-capture": (STUDY | {"X": TRAPS}, {"alpha0": 0, "alpha1": 0.5, "psi": 0.5}, "y"),
    "distance-sampling": (STUDY, {"alpha0": 1, "beta0": 3, "beta1": 0.2}, "y dclass"),
    "network-binomial": (NETWORK, EFFECTS | {"sd": 0.3}, "r"),
    "network-differences": (NETWORK, {"d": EFFECTS["d"]}, "y"),
    "network-ordered": (NETWORK, EFFECTS | {"z.aux": [np.nan, 1, 1]}, "r"),
    "latent-groups": (STUDY, {"mu": 0.8, "lambda": 50, "n": 300}, "k c returned"),
    "learning": ({"reward": RANDOM.integers(0, 2, (200, 2))}, {}, "choice"),
    "correlation": (STUDY, {"mu": [100, 1], "lambda": [0.01, 4]}, "x y h"),
    "disease-mapping": (RING | {"O": CASES}, {"alpha": 0}, ""),
    "epidemic": ({}, {"beta": 0.7, "gamma": 0.3, "rho": 0.8}, "y"),
}


# The rules that a program must get, since it would mix far more slowly without them.
RULES = {
    "labels": "cjs dead-recovery multistate jolly-seber dynamic-occupancy spatial-capture",
    "binomial sizes": "distance-sampling",
    "normal block": "network-differences correlation",
    "learnt centring": "cjs network-binomial disease-mapping",
    "spatial centring": "disease-mapping",
}
SUMMARIES = ("totresdev", "fit", "Nsuper", "resdev", "share", "N")


@cache
def simulated(name):
    """The model with its data, and the deviance of the values that made those."""
    constants, truth, observed = PROGRAMS[name]
    code = (Path(__file__).parent / "programs" / f"{name}.bug").read_text()
    if not observed:  # an improper prior cannot be drawn from
        return pybugs.Model(code, constants), -2 * stats.poisson.logpmf(CASES, 20).sum()
    text = parse(Source(name, code))
    block = replace(text, data=text.model, model=parse(Source("", "nothing <- 0")).model)
    given = {key: np.array(value, float) for key, value in (constants | truth).items()}
    values = graph_of(block, given, seed=1)[1]
    data = constants | {key: values[key] for key in observed.split()}
    at = {key: value for key, value in values.items() if key not in constants}
    return pybugs.Model(code, data), computed(code, data, at, deviance=True)["deviance"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_starting_values_are_moderate_and_apart(name):
    model = simulated(name)[0]
    starts = [model.starts.find({}, np.random.default_rng(seed)) for seed in range(3)]
    real = ~model.posterior.memory.integer[model.posterior.cells]
    assert np.abs(starts).max() < 1e4
    assert (np.ptp(starts, axis=0)[real] > 0).all()
    fit = model.sample(draws=5, warmup=5, chains=1, seed=1, sampler="gibbs")
    for node in model.graph.variables.keys() & SUMMARIES:
        assert np.isfinite(fit[node]).all()


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_default_plan_recovers_the_values_behind_the_data(name):
    model, deviance = simulated(name)
    fired = model.plan.sweep(SAMPLERS["auto"].strategy).fired[0]
    assert fired >= {rule for rule, programs in RULES.items() if name in programs.split()}
    truth, summaries = PROGRAMS[name][1], sorted(model.graph.variables.keys() & SUMMARIES)
    monitor = [*truth, *summaries, "deviance"]
    fit = model.sample(400, warmup=300, chains=2, seed=1, quiet=True, monitor=monitor)
    assert all(np.isfinite(fit[node]).all() for node in summaries)
    for node, true in truth.items():
        near = abs(fit[node].mean((0, 1)) - true) < 4 * fit[node].std((0, 1))
        assert (near | np.isnan(true)).all(), node
    # A wide prior would cover the truth too, but would not fit the data as the truth does.
    assert abs(fit["deviance"].mean() - deviance) < 4 * fit["deviance"].std()
