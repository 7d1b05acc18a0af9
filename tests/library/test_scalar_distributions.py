"""The battery that every scalar distribution gets by being in the table."""

from functools import cached_property

import numpy as np
import pytest
from library_bench import Bench, arguments
from numpy.testing import assert_allclose
from scalar_cases import SCALARS, Stable
from scipy import stats

from pybugs.algebra.traverse import evaluate
from pybugs.library import DISTRIBUTIONS
from pybugs.library.counts import COUNT
from pybugs.library.derived import log_density_at, log_tails_at

SHARES = np.array([0.002, 0.03, 0.21, 0.47, 0.74, 0.96, 0.998])
FAR = np.array([-20.0, -60, -200])  # log probabilities
DRAWS = 250  # for each set of parameters
WIDTH = 13
RARE = 1e-5  # the p-value below which draws are refused


class Law:
    """An entry with one kernel for its density and tails, and one for its quantiles."""

    def __init__(self, key):
        name, _, arity = key.partition("/")
        (self.entry,) = (e for e in DISTRIBUTIONS[name] if arity in ("", str(len(e.parameters))))
        reference, self.sets = SCALARS[key]
        self.laws = [reference(*own) for own in self.sets]

    def parameters(self, each, make):
        return [make(np.repeat(column, each, axis=0)) for column in zip(*self.sets)]

    def values(self, x, bench, modes=("unknown", "unknown")):
        """The cells of the log density and both log tails at x, which has a line for each set."""
        make_x, make_parameter = (getattr(bench, mode) for mode in modes)
        given = self.entry, make_x(x.ravel()), self.parameters(x.shape[1], make_parameter)
        results = log_density_at(*given), *log_tails_at(*given)
        return np.array([bench.keep(one, x.size) for one in results]).reshape(3, *x.shape)

    @cached_property
    def kernel(self):
        bench = Bench()
        self.x_cells = bench.space.memory.size + np.arange(len(self.sets) * WIDTH)
        cells = self.values(np.zeros((len(self.sets), WIDTH)), bench)
        return bench, cells, bench.compiled()

    def at(self, x):
        """The same values, from one kernel that is run on a few columns at a time."""
        (bench, cells, compute), found = self.kernel, []
        for first in range(0, x.shape[1], WIDTH):
            state = bench.state()
            columns = np.minimum(first + np.arange(WIDTH), x.shape[1] - 1)
            state[self.x_cells] = x[:, columns].ravel()
            found.append(compute(state)[cells])
        return np.concatenate(found, axis=2)[:, :, : x.shape[1]]

    @cached_property
    def quantiles(self):
        """At the usual shares, then far into the lower tail, then far into the upper."""
        rest = np.log1p(-np.exp(FAR))
        logs = np.r_[np.log(SHARES), FAR, rest], np.r_[np.log1p(-SHARES), rest, FAR]
        bench, count = Bench(), len(logs[0])
        log_p, log_q = (bench.unknown(np.tile(one, len(self.sets))).expr for one in logs)
        found = self.entry.inverse(log_p, log_q, arguments(self.parameters(count, bench.unknown)))
        cells = bench.keep(found, count * len(self.sets))
        return bench.compiled()()[cells].reshape(-1, count)

    @property
    def points(self):
        return self.quantiles[:, : len(SHARES)]

    @cached_property
    def at_points(self):
        return self.at(self.points)

    def expected(self, method, x):
        return np.array(
            [[getattr(law, method)(v) for v in line] for law, line in zip(self.laws, x)]
        )

    def ends(self):
        ends = self.entry.ends(arguments(self.parameters(1, Bench().fixed)))
        return (np.broadcast_to(end.data, len(self.sets))[:, None] for end in ends)

    def shares_of(self, x):
        """P(X ≤ x), spread evenly over each jump."""
        density, lower, _ = np.exp(self.at(x))
        return lower - self.entry.discrete * density * np.random.default_rng(3).random(x.shape)


@pytest.fixture(scope="module", params=SCALARS)
def law(request):
    return Law(request.param)


def test_density_and_cdf_match_the_reference(law):
    density, lower, upper = law.at_points
    wanted = law.expected("logpmf" if law.entry.discrete else "logpdf", law.points)
    assert_allclose(density, wanted, rtol=1e-8, atol=1e-8)
    assert_allclose(np.exp(lower), law.expected("cdf", law.points), rtol=1e-7)
    assert_allclose(np.exp(lower) + np.exp(upper), 1, rtol=1e-10)


def test_quantiles_invert_the_cdf(law):
    density, lower, _ = np.exp(law.at_points)
    if law.entry.discrete:
        assert (lower - density < SHARES).all() and (lower >= SHARES).all()
    else:
        assert_allclose(lower, np.broadcast_to(SHARES, lower.shape), rtol=1e-7)


@pytest.mark.parametrize("modes", [("fixed", "fixed"), ("fixed", "unknown"), ("unknown", "fixed")])
def test_numpy_agrees_with_the_kernel_whatever_is_fixed(law, modes):
    bench = Bench()
    cells = law.values(law.points, bench, modes)
    assert_allclose(bench.by_numpy()[cells], law.at_points, rtol=1e-9, atol=1e-10)


def test_tails_are_the_integral_of_the_density_even_far_out(law):
    x, (low, high) = law.quantiles, law.ends()
    if law.entry.discrete:
        step, usable = np.ones_like(x), x < 1e6
    else:  # leave out points that a double cannot tell from an end
        room = np.minimum(x - low, high - x)
        usable = (room > 1e-5 * abs(x)) & (room > 1e-100) & (abs(x) < 1e100)
        spread = np.ptp(law.points[:, 2:5], axis=1, keepdims=True)
        step = 1e-5 * np.minimum(room, np.maximum(spread, abs(x - law.points[:, [3]])))
    x = np.where(usable, x, law.points[:, [3]])
    step = np.where(usable, step, 0)
    beside = x - step, x + step * (not law.entry.discrete)
    here, before, after = np.split(law.at(np.hstack([x, *beside])), 3, axis=2)
    with np.errstate(invalid="ignore", divide="ignore"):
        is_lower = after[1] < before[2]
        outer = np.where(is_lower, after[1], before[2])
        between = outer + np.log(-np.expm1(np.where(is_lower, before[1], after[2]) - outer))
        wanted = here[0] + (0 if law.entry.discrete else np.log(2 * step))
    assert_allclose(between[usable], wanted[usable], atol=1e-4)
    if not law.entry.discrete:
        reached = np.minimum(here[1], here[2])[:, len(SHARES) :]
        far = usable[:, len(SHARES) :]
        assert_allclose(reached[far], np.broadcast_to(np.tile(FAR, 2), far.shape)[far], rtol=1e-6)


def test_nothing_lies_outside_the_support(law):
    low, high = law.ends()
    density, lower, upper = law.at(np.hstack([low - 1, high + 1]))
    assert (lower == [-np.inf, 0]).all() and (upper == [0, -np.inf]).all()
    assert (density[np.isfinite(np.hstack([low, high]))] == -np.inf).all()


def test_the_ends_of_the_support_give_numbers(law):
    ends = np.hstack(list(law.ends()))
    assert not np.isnan(law.at(np.where(np.isfinite(ends), ends, law.points[:, [3]]))).any()


def test_draws_follow_the_cdf_with_and_without_truncation(law):
    bench, rows = Bench(), DRAWS * len(law.sets)
    own = arguments(law.parameters(DRAWS, bench.unknown))
    low, high = law.points[:, [2]], law.points[:, [5]]
    bounds = tuple(bench.unknown(np.repeat(end, DRAWS)).expr for end in (low, high))
    results = (
        law.entry.sample(own),
        law.entry.sample(own, bounds),
        law.entry.log_probability(bounds, own),
    )
    cells = np.array([bench.keep(one, rows) for one in results]).reshape(3, -1, DRAWS)
    free, truncated, log_probability = bench.compiled()()[cells]
    below = law.expected("cdf", low - law.entry.discrete)
    between = law.expected("cdf", high) - below
    assert_allclose(np.exp(log_probability[:, [0]]), between, rtol=1e-7)
    assert ((truncated >= low) & (truncated <= high)).all()
    plain, cut = np.split(law.shares_of(np.hstack([free, truncated])), 2, axis=1)
    for shares in (plain, (cut - below) / between):
        for line in (*shares, shares.ravel()):
            assert stats.kstest(line, lambda u: u, method="asymp").pvalue > RARE


def test_gradients_match_finite_differences(law):
    bench, points = Bench(), law.points[:, 1:-1]
    x = (bench.fixed if law.entry.discrete else bench.unknown)(points.ravel())
    tensors = law.parameters(points.shape[1], bench.unknown)
    own, entry = arguments(tensors), law.entry
    density = entry.log_density(x.expr, *own)
    tail = entry.tails(x.expr - entry.discrete, own)[1]  # as in censoring
    cells = bench.keep((sum(density) if isinstance(density, list) else density) + tail, x.rows)
    moving = [
        tensor
        for tensor, (name, domain) in zip(tensors, entry.parameters.items())
        if domain is not COUNT and (entry.name, name) != ("dbin", "n")
    ]
    values, random = bench.space.memory.value, np.random.default_rng(2)
    for tensor in moving:  # a factor of exactly 0, as in (shape - 1) * log(x), passes no slope
        values[tensor.cells()] *= 1.0001
    directions = [
        (one, values[one.cells()] * random.uniform(0.5, 1, one.count))
        for one in moving + [x] * (not entry.discrete)
    ]
    bench.check_gradient(cells, directions)


def test_invalid_parameters_give_no_number(law):
    bench = Bench()
    x, valid = bench.fixed(law.points[:, 3]), law.parameters(1, bench.fixed)
    for at, domain in enumerate(law.entry.parameters.values()):
        negative = valid[at].like(-7.0)
        if not negative.like(domain.holds(negative.expr)).expr.equals(1):
            given = [*valid[:at], negative, *valid[at + 1 :]]
            assert np.isnan(evaluate(log_density_at(law.entry, x, given), bench.state())).all()


@pytest.mark.parametrize(
    ("alpha", "beta"), [(2, 0), (1.9999, 0.3), (1.5, 1), (1, 0.5), (1.0001, 0.5), (0.9, 1)]
)
def test_the_stable_law_at_the_edges_of_its_parameters(alpha, beta):
    bench, x = Bench(), np.array([-6, -1.1, -1e-3, 0.9, 3, 6])
    own = [bench.fixed([value] * len(x)) for value in (alpha, beta, 0, 1)]
    given, reference = (*DISTRIBUTIONS["dstable"], bench.fixed(x), own), Stable(alpha, beta, 0, 1)
    density, lower = (np.exp(one.data) for one in (log_density_at(*given), log_tails_at(*given)[0]))
    assert_allclose(density, list(map(reference.pdf, x)), atol=1e-9)
    assert_allclose(lower, list(map(reference.cdf, x)), atol=1e-9)
