"""Strategies are values that can be saved as text."""

from functools import reduce
from itertools import product

import pytest

from pybugs.plan.registry import SAMPLERS, strategy_from


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_strategy_is_read_back_from_its_text(sampler):
    policy = SAMPLERS[sampler]
    for count in range(4):
        for fallbacks in product(policy.fallbacks, repeat=count):
            strategy = reduce(lambda own, one: one.change(own), fallbacks, policy.strategy)
            assert strategy_from(str(strategy)) == strategy


def test_a_rule_of_another_release_is_not_found():
    with pytest.raises(LookupError):
        strategy_from("censoring, a later invention")
