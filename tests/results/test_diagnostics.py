import numpy as np
import pytest
from scipy.signal import lfilter

from pybugs.engine.stores import RunningSums, Trace
from pybugs.results.diagnostics import FIGURES, figures, running_figures


def autoregressive(shape, rho, seed=1):
    return lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=shape))


KINDS = {
    "independent": lambda shape: autoregressive(shape, 0),
    "sticky": lambda shape: autoregressive(shape, 0.9),
    "antithetic": lambda shape: autoregressive(shape, -0.7),
    "random walk": lambda shape: autoregressive(shape, 1),
    "apart": lambda shape: autoregressive(shape, 0.3) + np.arange(shape[0])[:, None],
    "unequal spread": lambda shape: autoregressive(shape, 0) * np.arange(1, shape[0] + 1)[:, None],
    "counts": lambda shape: np.round(autoregressive(shape, 0.6)),
    "binary": lambda shape: 1.0 * (autoregressive(shape, 0.5) > 0.8),
    "heavy": lambda shape: np.exp(5 * autoregressive(shape, 0.5)),
}


@pytest.mark.parametrize("shape", [(4, 1000), (3, 333), (2, 20)])
@pytest.mark.parametrize("kind", KINDS)
def test_figures_equal_those_of_arviz(kind, shape):
    arviz = pytest.importorskip("arviz")
    draws = KINDS[kind](shape)
    expected = [
        draws.mean(),
        draws.std(ddof=1),
        *np.quantile(draws, [0.025, 0.5, 0.975]),
        arviz.mcse(draws, method="mean"),
        arviz.ess(draws, method="bulk"),
        arviz.ess(draws, method="tail", prob=(0.05, 0.95)),
        arviz.rhat(draws),
    ]
    others = autoregressive(shape, 0.2, seed=2)
    found = figures(np.stack([others, draws, others]))[1]
    np.testing.assert_allclose(found, np.array([np.ravel(x)[0] for x in expected]), rtol=1e-6)


def test_a_distant_mean_costs_no_precision():
    draws = autoregressive((1, 4, 1000), 0.5)
    np.testing.assert_allclose(figures(draws + 1e7)[:, 5:], figures(draws)[:, 5:], rtol=1e-6)


def test_constant_missing_and_infinite_draws():
    draws = autoregressive((4, 4, 100), 0)
    draws[0], draws[1, 2, 7], draws[2, 0, :3] = 0.1, np.nan, np.inf
    draws[3] = np.arange(4)[:, None] / 10
    constant, missing, infinite, apart = (dict(zip(FIGURES, row)) for row in figures(draws))
    assert (constant["mean"], constant["sd"], constant["mcse"]) == (0.1, 0, 0)
    assert np.isnan([constant["rhat"], *missing.values()]).all()
    assert infinite["mean"] == np.inf and infinite["rhat"] < 1.05
    assert apart["rhat"] == np.inf


def sums_of(draws, pieces):
    sums = RunningSums.of(Trace.empty(len(draws), draws.shape[2]))
    for part in np.array_split(draws, pieces, axis=1):
        sums.add(list(part))
    return sums


@pytest.mark.parametrize("length", [1024, 1025, 3000])
def test_running_summaries_agree_with_those_of_the_draws(length):
    draws = 1e6 + autoregressive((200, 4, length), 0.5)
    draws[0, 0] += 1
    by_chain = np.moveaxis(draws, 0, 2)
    found, exact = running_figures(sums_of(by_chain, 7), slice(None)), figures(draws)
    np.testing.assert_allclose(found[:, :2], exact[:, :2], rtol=1e-9)
    # Batch means are biased by about 4% at this size, and their average errs by 1%.
    assert found[1:, FIGURES.index("ess_bulk")].mean() == pytest.approx(4 * length / 3, rel=0.1)
    np.testing.assert_allclose(found[:, -1], exact[:, -1], atol=0.01)
    assert found[0, -1] > 1.05
    np.testing.assert_array_equal(sums_of(by_chain, 7).values, sums_of(by_chain, 1).values)
