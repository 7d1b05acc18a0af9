"""Gradient programs against differences of the density, on the benchmarks' models."""

import numpy as np
import others
import pytest
import simulate

import pybugs
from pybugs.kernels.state import gradient_of, new_state
from pybugs.native import run
from pybugs.plan.registry import JOINT_CENTRING, SAMPLERS

AUTO = SAMPLERS["auto"].strategy
FIELD = """model {
  for (i in 1:5) { y[i] ~ dpois(exp(a + b[i])) }
  b[1:5] ~ car.normal(adj[], weights[], num[], tau)
  a ~ dflat(); tau ~ dgamma(2, 1)
}"""
AREAS = {
    "adj": [2, 1, 3, 2, 4, 3],
    "weights": [1] * 6,
    "num": [1, 2, 2, 1, 0],
    "y": [3, 5, 2, 8, 1],
}
CASES = [
    simulate.make_case(simulator, max(size // 4, 12), seed=2)
    for simulator, size in (simulate.USUAL_SIZE | others.USUAL_SIZE).items()
]


@pytest.mark.parametrize(
    ("text", "data"),
    [*((case.text, case.data) for case in CASES), (FIELD, AREAS)],
    ids=[*(case.name for case in CASES), "field"],
)
@pytest.mark.parametrize("strategy", [AUTO, AUTO.adding(JOINT_CENTRING)], ids=["auto", "joint"])
def test_the_gradient_is_that_of_the_density(text, data, strategy):
    model, rng = pybugs.Model(text, data), np.random.default_rng(1)
    sweep = model.plan.sweep(strategy)
    model.plan.linker.link()
    state = new_state(model.plan.memory, rng.bit_generator)
    state[model.starts.cells] = model.starts.find({}, rng)
    (tuner,) = sweep.tuners
    for learner in tuner.learners:
        first, second, third = rng.uniform(0.1, 0.5, (3, 10, len(learner.probed) // 3))
        learner.learn(state, first, second, -third if learner.joint else third)
    start = state[tuner.watched]
    run(state, sweep.enter)
    run(state, tuner.locate)
    run(state, tuner.publish)
    # There and back again; the rule for `sort` puts its cells in order on the way.
    np.testing.assert_allclose(np.sort(state[tuner.watched]), np.sort(start), 1e-6, 1e-9)
    block, position = tuner.sampler, state[tuner.sampler.q]
    assert run(state, block.value) == pytest.approx(run(state, block.gradient), rel=1e-12)
    gradient = gradient_of(state)[block.q]

    def density(step):
        state[block.q] = position + step
        return run(state, block.value)

    for direction in rng.normal(size=(4, len(position))):
        slope = (density(1e-6 * direction) - density(-1e-6 * direction)) / 2e-6
        assert gradient @ direction == pytest.approx(slope, rel=1e-5, abs=1e-5)
