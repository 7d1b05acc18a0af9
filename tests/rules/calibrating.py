"""Simulation-based calibration (Talts et al. 2018): given data simulated from the model, the true
value is as likely to take any rank among the posterior draws as any other.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations
from unittest import mock

import numpy as np
from scipy import stats

import pybugs
from pybugs.engine.chains import Chain
from pybugs.engine.runner import rebuilt
from pybugs.plan.registry import FALLBACKS, MODE_SEARCH, SAMPLERS
from pybugs.rules.smooth import independence
from pybugs.rules.smooth.tuner import BlockTuner

DRAWS = 99
LEVEL = 1e-4  # of each statistic; there are two for each ranked node
_MOST_TRIES = 3  # for each data set that counts


@dataclass(frozen=True)
class Case:
    shows: tuple[str, ...]  # a run counts only if `methods_kept` has all of these
    text: str  # y is observed
    ranked: str
    sampler: str = "auto"
    constants: dict = field(default_factory=dict)
    simulation: str = ""  # a program with the same joint distribution, if `text` cannot be drawn
    warmup: int = 150
    thin: int = 10
    # For a fallback that seldom wins on so small a model: it is forced, and warm-up must pick it
    # unaided on this other text and data.
    picked_on: tuple[str, dict] | None = None


def _by(words):
    return lambda update, state, model: update.method == words


def _because(words):
    return lambda update, state, model: words in update.why


def _turns_a_recursion(update, state, model):
    """Then the block holds the states, which the text computes."""
    return (
        update.method == "normal block" and not np.isin(update.cells, model.posterior.cells).all()
    )


def _proposes(update, state, model):
    tuner = update.tuner
    return isinstance(tuner, BlockTuner) and state[tuner.sampler.control[independence.PROPOSALS]]


def _selects(normal):
    def shown(update, state, model):
        lessons = update.tuner._lessons if update.method.startswith("selection") else []
        regressions = [one for own in lessons for one in own.sampler.structure.regressions]
        return any((one.quadratic is not None) == normal for one in regressions)

    return shown


# Methods within a rule, and how an update shows that it uses them.
VARIANTS = {
    **{
        f"conjugate {name}": _by(f"conjugate {name}")
        for name in ("normal", "gamma", "beta", "Dirichlet", "Wishart")
    },
    "single labels": _because("label with local effect"),
    "hidden chains": _because("hidden Markov chain"),
    "turned recursion": _turns_a_recursion,
    "NUTS alone": _by("NUTS"),
    "independence proposals": _proposes,
    "exact selection": _selects(normal=True),
    "non-normal selection": _selects(normal=False),
}


def fallback_name(fallback):
    return f"fallback: {fallback.name}"


def methods_kept(fit):
    """The rules, variants and fallbacks that made the draws of the first chain, and "cuts"."""
    plan, sweep = rebuilt(fit.model, fit.record.layout)
    state = Chain.at(fit.record.positions[0], plan.memory).state
    found = set().union(*sweep.fired, ["cuts"] if sweep.inner else [])
    for name, shown in VARIANTS.items():
        if any(shown(update, state, fit.model) for update in sweep.updates):
            found.add(name)
    first = SAMPLERS[fit.record.settings.sampler].strategy
    return found | set(map(fallback_name, _fallbacks_between(first, sweep.strategy)))


def _fallbacks_between(first, last):
    """The fewest that lead from one strategy to the other, but for its search for modes."""
    last = replace(last, passes=tuple(own for own in last.passes if MODE_SEARCH not in own))
    for count in range(len(FALLBACKS) + 1):
        for some in combinations(FALLBACKS, count):
            if reduce(lambda strategy, one: one.change(strategy), some, first) == last:
                return some
    raise AssertionError(f"no fallbacks lead to {last}")


def _policy(case):
    policy = SAMPLERS[case.sampler]
    for fallback in FALLBACKS:
        if case.picked_on and fallback_name(fallback) in case.shows:
            policy = replace(policy, strategy=fallback.change(policy.strategy), fallbacks=())
    return policy


def simulated_fits(case, sets):
    """The true values and the draws of the ranked nodes, as set × node and set × node × draw.

    Which methods are kept depends on the data and the seed alone, so leaving out the runs that
    lack one keeps the ranks uniform.
    """
    nodes, tries, missed = case.ranked.split(), _MOST_TRIES * sets, Counter()
    once = {"chains": 1, "quiet": True}
    prior = pybugs.run(case.simulation or case.text, case.constants, draws=tries, seed=1, **once)
    settings = {"sampler": case.sampler, "warmup": case.warmup, "thin": case.thin, **once}
    truths, draws = [], []
    for k in range(tries):
        data = case.constants | {"y": prior["y"][0, k]}
        with mock.patch.dict(SAMPLERS, {case.sampler: _policy(case)}):
            fit = pybugs.run(case.text, data, draws=DRAWS, seed=2 + k, monitor=nodes, **settings)
        missed.update(lacking := set(case.shows) - methods_kept(fit))
        if not lacking:
            truths.append([prior[node][0, k] for node in nodes])
            draws.append([fit[node][0] for node in nodes])
        if len(truths) == sets:
            return np.array(truths), np.array(draws)
    raise AssertionError(f"of {tries} runs, so many did not use these: {dict(missed)}")


def p_values(truths, draws):
    """For each node, of the mean and of the spread of its ranks' normal scores."""
    gaps, sets = draws - truths[..., None], len(truths)
    among_ties = np.random.default_rng(1).random(truths.shape) * (1 + (gaps == 0).sum(axis=-1))
    scores = stats.norm.ppf(((gaps < 0).sum(axis=-1) + among_ties) / (DRAWS + 1))
    spread = stats.chi2(sets).cdf(np.square(scores).sum(axis=0))
    shifted = stats.norm.sf(np.abs(scores.sum(axis=0)) / sets**0.5)
    return 2 * np.array([shifted, np.minimum(spread, 1 - spread)])


def power(shift, sets):
    """The chance of finding that a normal posterior is off by so many sds."""
    blur = (1 + np.pi / 2 / DRAWS) ** 0.5  # a rank among few draws is noisier than a quantile
    return stats.norm.sf(stats.norm.isf(LEVEL / 2) - shift / blur * sets**0.5)
