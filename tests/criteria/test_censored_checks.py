"""Predictive checks of censored data compare like with like, however the censoring is spelt."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pybugs
from pybugs.criteria.follow_up import FollowUp, kaplan_meier

RANDOM = np.random.default_rng(2)
TIMES, LIMITS = RANDOM.exponential(2, 200), RANDOM.uniform(0.2, 3, 200)


def loop(line):
    return f"for (i in 1:length(t)) {{ {line} }}"


def spellings(times):
    late = times > LIMITS
    t, c = np.where(late, np.nan, times), np.where(late, LIMITS, 0)
    interval = loop("t[i] ~ dexp(r)  late[i] ~ dinterval(t[i], c[i])")
    return {
        "I": (loop("t[i] ~ dexp(r) I(c[i], )"), {"t": t, "c": c}),
        "C": (loop("t[i] ~ dexp(r) C(c[i], )"), {"t": t, "c": c}),
        "a huge end": (loop("t[i] ~ dexp(r) I(c[i], 1000)"), {"t": t, "c": c}),
        "dinterval": (interval, {"t": t, "c": LIMITS, "late": late}),
        "made-up limits": (interval, {"t": t, "c": np.where(late, c, t + 1), "late": late}),
        "two variables": (
            loop("t[i] ~ dexp(r)") + "for (j in 1:length(c)) { u[j] ~ dexp(r) I(c[j], ) }",
            {"t": times[~late], "c": LIMITS[late]},
        ),
    }


def run(lines, data):
    return pybugs.run(f"model {{ {lines}  r ~ dgamma(1, 1) }}", data, draws=500, seed=1, quiet=True)


def p_value_of_the_mean(times, limits, draws):
    """From the conjugate posterior."""
    random, seen, ends = np.random.default_rng(1), times < limits, np.minimum(times, limits)
    rates = random.gamma(1 + seen.sum(), 1 / (1 + ends.sum()), (draws, 1))
    again = random.exponential(1 / rates, (draws, len(times)))
    cohort = FollowUp(["t"], ends, np.where(seen, ends, np.inf), again, 1)
    return (np.mean(again, axis=1, where=cohort.seen()) > times[seen].mean()).mean()


@pytest.mark.parametrize("ends", [(0.2, 3), (1.5, 1.5)])
def test_p_values_of_right_models_are_centred_and_seldom_extreme(ends):
    random = np.random.default_rng(4)
    cases = ((random.exponential(2, 100), random.uniform(*ends, 100)) for _ in range(200))
    found = np.array([p_value_of_the_mean(*case, 200) for case in cases])
    assert found.mean() == pytest.approx(0.5, abs=3 * np.sqrt(1 / 12 / 200))
    assert (abs(found - 0.5) > 0.45).mean() < 0.1 + 3 * np.sqrt(0.09 / 200)


@pytest.mark.parametrize("spelling", spellings(TIMES))
def test_a_right_model_passes_in_every_spelling(spelling):
    fit = run(*spellings(TIMES)[spelling])
    found, plain = fit.predictive("t"), p_value_of_the_mean(TIMES, LIMITS, 4000)
    assert found.p_value("t", np.mean) == pytest.approx(plain, abs=4 * 0.5 / np.sqrt(1000))
    cells = found.p_values("t")
    assert stats.kstest(cells[~np.isnan(cells)], "uniform").pvalue > 0.01
    assert found["t"].mean() == pytest.approx((1 / fit["r"]).mean(), rel=0.02)


def test_a_wrong_model_fails():
    fit = run(*spellings(np.random.default_rng(1).weibull(4, 200))["I"])
    assert fit.predictive().p_value("t", np.std) > 0.99


def test_values_below_a_limit_of_detection_are_censored_too():
    low = TIMES < 1
    data = {"t": np.where(low, np.nan, TIMES), "c": np.where(low, 1, 1000)}
    found = run(loop("t[i] ~ dexp(r) I(0, c[i])"), data).predictive()
    assert found.comparable("t")[:, ~low].min() > 1
    assert 0.05 < found.p_value("t", np.mean) < 0.95


def test_the_curve_is_that_of_kaplan_and_meier():
    times, ended = np.minimum(TIMES, LIMITS).round(1), TIMES < LIMITS
    at, left = kaplan_meier(times, ended)
    theirs = stats.ecdf(stats.CensoredData.right_censored(times, ~ended)).sf
    assert left == pytest.approx(theirs.evaluate(at))


def test_the_survival_curve_of_a_right_model_lies_among_its_replicates():
    plot = replace(run(*spellings(TIMES)["two variables"]).plot, in_pyplot=False)
    for figure in (plot.survival(), plot.predictive()):
        *replicates, observed, _ = figure.axes[0].lines
        for time in (0.5, 1, 2):
            ours, *theirs = (
                line.get_ydata()[np.searchsorted(line.get_xdata(), time) - 1]
                for line in (observed, *replicates)
            )
            assert min(theirs) < ours < max(theirs)
            assert ours == pytest.approx(np.exp(-time / 2), abs=0.1)
    with pytest.raises(pybugs.BugsError, match="censored on the right"):
        run(loop("t[i] ~ dexp(r)"), {"t": TIMES}).plot.survival()
