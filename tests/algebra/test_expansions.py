"""The analyser of linear forms: an expansion, multiplied out, is the expression again."""

import numpy as np
import pytest

from pybugs.algebra.elementary import exp, log
from pybugs.algebra.expr import Range, load
from pybugs.algebra.linear import LOG, LOG_REST, Expansions, expansion
from pybugs.algebra.logic import times, where
from pybugs.algebra.traverse import evaluate

STATE = np.array([0, 0, 0, 0, 0.3, 0.6, 1.7, 0.0])
x, y = (load(cell, Range(0.0, 1.0)) for cell in (4, 5))
c, zero = load(6, Range()), load(7, Range(0.0, 1.0, integer=True))


def multiplied_out(found, *leaves):
    values = [evaluate(leaf, STATE) for leaf in leaves]
    logs = {LOG: np.log(values[0]), LOG_REST: np.log(1 - values[0])}
    return sum(
        evaluate(coefficient, STATE) * (logs.get(basis) or np.prod([values[k] for k in basis]))
        for basis, coefficient in found.items()
    )


@pytest.mark.parametrize(
    ("expr", "leaves"),
    [
        (c * (x - 2 * y + c) ** 2, (x, y)),
        (where(zero, x * y, exp(c) * y) + 1, (x, y)),
        (c * log(x * y) + 2 * log(1 - x) - exp(y) * x, (x,)),
    ],
)
def test_an_expansion_has_the_value_of_its_expression(expr, leaves):
    assert multiplied_out(expansion(expr, *leaves), *leaves) == pytest.approx(evaluate(expr, STATE))


@pytest.mark.parametrize("expr", [x * x * y, log(x) + y, exp(x), where(x < c, y, 0), x / y])
def test_what_is_not_quadratic_has_no_expansion(expr):
    assert expansion(expr, x, y) is None


def test_an_affine_form_has_no_products_of_leaves():
    assert Expansions(x * y, [x, y], affine=True).of(x * y) is None


def test_a_zero_factor_still_wins_over_an_infinite_coefficient():
    expr = times(zero, x * log(zero)) + c * y
    found = Expansions(expr, [x, y], affine=True).of(expr)
    assert multiplied_out(found, x, y) == pytest.approx(1.7 * 0.6)
