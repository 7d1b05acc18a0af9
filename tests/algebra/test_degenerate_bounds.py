"""A distribution with one possible value still has it under bounds."""

import numpy as np
import pytest

import pybugs

CERTAIN = [
    ("dpois({})", 0, 0),
    ("dbern({})", 0, 0),
    ("dbern({})", 1, 1),
    ("dbin({}, 3)", 0, 0),
    ("dbin({}, 3)", 1, 3),
    ("dbin(0.4, {})", 0, 0),
    ("dbin(1, {})", 0, 0),
    ("dnegbin({}, 2.5)", 1, 0),
    ("dnegbin(0.4, {})", 0, 0),
    ("dgeom0({})", 1, 0),
    ("dgeom1({})", 1, 1),
    ("dbetabin(2, 3, {})", 0, 0),
    ("dhyper.jags(3, 0, {}, 2)", 3, 3),
    ("dcat(c(0, {}, 0))", 1, 2),
]


@pytest.mark.parametrize(("form", "parameter", "value"), CERTAIN)
@pytest.mark.parametrize("fixed", [True, False])
def test_the_only_value_is_drawn_and_is_no_evidence(form, parameter, value, fixed):
    given = form.format(parameter if fixed else f"{parameter} + (k * k < k)")
    bounds = ["(, 4)", f"({value}, )", f"({value}, {value})", "(-1, 7)", f"(, {value})"]
    lines = [f"x[{at}] ~ {given} T{ends}" for at, ends in enumerate(bounds, 1)]
    lines += [f"y[{at}] ~ {given} T{ends}" for at, ends in enumerate(bounds, 1)]
    code = f"model {{ k ~ dpois(3)\n {'\n'.join(lines)} }}"
    fit = pybugs.run(code, {"y": [value] * len(bounds)}, draws=500, warmup=50, seed=1, quiet=True)
    assert (fit["x"] == value).all()
    assert np.mean(fit["k"]) == pytest.approx(3, abs=4 * (3 / 500) ** 0.5)
