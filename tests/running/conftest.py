import json

import pytest

import pybugs

LINE = """model {
  for (i in 1:N) {
    y[i] ~ dnorm(mu[i], tau)
    mu[i] <- a + b * centred[i]
    centred[i] <- x[i] - mean(x[])
  }
  a ~ dnorm(0, 1.0E-4)
  b ~ dnorm(0, 1.0E-4)
  tau ~ dgamma(2, 1)
  sigma <- 1 / sqrt(tau)
}"""
POINTS = {"N": 6, "x": [1, 2, 3, 4, 5, 6], "y": [1, 3, None, 3, 5, 7]}


@pytest.fixture(scope="session")
def line():
    """A regression with a missing response, computed nodes and constants."""
    return pybugs.Model(LINE, POINTS)


@pytest.fixture
def files(tmp_path):
    """The same as files, named as the command line takes them."""
    (tmp_path / "line.bug").write_text(LINE)
    (tmp_path / "line.json").write_text(json.dumps(POINTS))
    return "line.bug", "line.json"
