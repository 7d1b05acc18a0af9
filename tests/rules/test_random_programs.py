"""A few of the random programs that `benchmarks/agreement.py` runs by the thousand."""

import shutil

import pytest
from agreement import differences
from programs import random_case


@pytest.mark.parametrize("seed", range(8))
def test_the_default_sampler_agrees_with_gibbs_and_jags(seed):
    assert differences(random_case(seed), 6000, with_jags=bool(shutil.which("jags"))) == []
