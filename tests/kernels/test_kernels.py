"""Machine code against numpy and scipy."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special as reference

from pybugs.algebra import elementary, special
from pybugs.algebra.compound import pick, smallest_where
from pybugs.algebra.expr import const, load
from pybugs.algebra.memory import UNKNOWN, Memory
from pybugs.algebra.steps import Plate, Term
from pybugs.algebra.traverse import evaluate
from pybugs.kernels.emit import Output
from pybugs.kernels.program import Linker, Loop
from pybugs.kernels.repetition import repeat
from pybugs.kernels.state import new_state
from pybugs.native import Routine, run

BITS = np.random.SFC64(1)
ODD = np.array([np.nan, np.inf, -np.inf, 0.0, -1.0])
POSITIVE = np.concatenate([np.logspace(-307, 308, 4001), np.linspace(0.5, 2, 1001)])


def execute(memory, steps):
    linker = Linker()
    program = linker.program(steps)
    linker.link()
    state = new_state(memory, BITS)
    return run(state, program), state


def compiled(function, x):
    memory = Memory()
    given, found = memory.allocate(len(x), UNKNOWN, x), memory.allocate(len(x))
    return execute(memory, [Plate(found, function(load(given)))])[1][found]


@pytest.mark.parametrize(
    ("function", "expected", "x", "tolerance"),
    [
        (elementary.exp, np.exp, np.r_[np.linspace(-708, 709.78, 9001), ODD, 710, -800], 1e-15),
        (elementary.log, np.log, np.r_[POSITIVE, ODD], 1e-15),
        (elementary.log1p, np.log1p, np.r_[POSITIVE, -np.logspace(-300, 0, 999), ODD], 1e-15),
        (elementary.expm1, np.expm1, np.r_[np.linspace(-50, 50, 5001), 1e-200, ODD], 5e-15),
        (elementary.ilogit, reference.expit, np.r_[np.linspace(-700, 700, 5001), ODD], 2e-15),
        (elementary.softplus, lambda x: np.logaddexp(0, x), np.linspace(-700, 700, 5001), 2e-15),
        (special.phi, reference.ndtr, np.linspace(-37, 37, 5001), 1e-12),
        (special.log_phi, reference.log_ndtr, np.r_[np.linspace(-60, 37, 5001), -1e100], 1e-12),
    ],
)
def test_vectorised_functions_are_accurate_over_their_range(function, expected, x, tolerance):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(function, x), expected(x), rtol=tolerance)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (special.lgamma, reference.gammaln),
        (special.digamma, reference.digamma),
        (lambda a: special.log_rising(a, 3), lambda a: np.log(a) + np.log1p(a) + np.log(a + 2)),
    ],
)
def test_gamma_functions_are_accurate_for_tiny_and_huge_arguments(function, expected):
    x = np.r_[np.logspace(-200, 100, 3001), np.linspace(0.01, 20, 2000)]
    np.testing.assert_allclose(compiled(function, x), expected(x), rtol=1e-13, atol=1e-13)


def test_bisection_inverts_a_function():
    p = np.linspace(0.001, 0.45, 50)
    found = compiled(lambda p: smallest_where(lambda x: special.phi(x) >= p), p)
    np.testing.assert_allclose(found, reference.ndtri(p), rtol=1e-10)


@pytest.mark.parametrize(("people", "items"), [(1, 1), (1, 3), (5, 2), (37, 11), (9, 64), (64, 8)])
@pytest.mark.parametrize("shuffled", [False, True])
def test_sums_and_scattered_additions_hold_for_any_order_of_rows(people, items, shuffled):
    rng, memory, count = np.random.default_rng(1), Memory(), people * items
    a, b = (memory.allocate(n, UNKNOWN, rng.normal(size=n)) for n in (people, items))
    totals, after = memory.allocate(people + items, value=0.0), memory.allocate(8, value=7.0)
    i, j = np.divmod(rng.permutation(count) if shuffled else np.arange(count), items)
    weight = rng.normal(size=count)
    term = const(weight) * elementary.exp(load(a[i]) * load(b[j]))
    outputs = [Output(term), *(Output(term, load(totals[k]), adds=True) for k in (i, people + j))]
    total, state = execute(memory, [Loop(outputs, count)])
    rows = weight * np.exp(memory.value[a[i]] * memory.value[b[j]])
    assert total == pytest.approx(rows.sum())
    np.testing.assert_allclose(state[totals], np.r_[np.bincount(i, rows), np.bincount(j, rows)])
    assert (state[after] == 7).all()


@pytest.mark.parametrize("count", [1, 64])
@pytest.mark.parametrize("index", [0, 4, -1e9, 1e18, 1.5, np.nan, np.inf, -np.inf])
def test_an_unknown_index_cannot_read_outside_its_array(index, count):
    memory = Memory()
    table, indices = memory.allocate(3, UNKNOWN, 1.0), memory.allocate(count, UNKNOWN, index)
    picked = pick(table[0], (1,), (load(indices), const(3)))
    assert np.isnan(execute(memory, [Term(indices, picked)])[0])
    assert np.isnan(evaluate(picked, memory.value)).all()


def test_threads_that_first_call_a_routine_together_share_its_code():
    fresh, ready = Routine(repeat.function), threading.Barrier(8)

    def address(_):
        ready.wait()
        return fresh.address

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(address, range(8))) == {fresh.address}
