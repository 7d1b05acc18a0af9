"""Shorthand for tests that build small programs."""

import numpy as np
import pytest

import pybugs
from pybugs.errors import Source
from pybugs.graph import graph_of
from pybugs.graph.evaluation import run_on
from pybugs.syntax import parse


def build(code, data=None, **options):
    arrays = {name: np.array(value, float) for name, value in (data or {}).items()}
    return graph_of(parse(Source("model", code)), arrays, **options)[0]


def computed(code, data=None, at=None, **options):
    """Every variable, with the unknowns set to the values in `at`."""
    graph = build(code, data, **options)
    for name, value in (at or {}).items():
        graph.memory.value[graph.variables[name].cells] = np.ravel(value)
    run_on(graph.memory, graph.space.schedule(graph.space.steps))
    return {v.name: graph.memory.value[v.cells].reshape(v.shape) for v in graph.variables.values()}


def refusal(code, data=None):
    with pytest.raises(pybugs.BugsError) as caught:
        build(code, data)
    return str(caught.value)


def sample(code, data=None, draws=2000, **options):
    return pybugs.run(code, data, draws=draws, warmup=200, chains=2, seed=1, quiet=True, **options)


def assert_mean(draws, expected, effective=None):
    """Within four Monte Carlo errors; the draws count as independent unless told otherwise."""
    error = np.std(draws) / np.sqrt(effective or np.size(draws))
    assert abs(np.mean(draws) - expected) < 4 * error
