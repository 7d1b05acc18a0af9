"""Simplified and compiled, an expression keeps the digits that its text keeps.

Random texts are compared with their plain evaluation at high precision. PYBUGS_FUZZ sets how many.
"""

import math
import os
import random

import mpmath
import numpy as np
import pytest

import pybugs
from pybugs.algebra.expr import BELOW_ONE, TINY, Range
from pybugs.algebra.steps import Plate
from pybugs.algebra.traverse import evaluate, reads, substitute, take
from pybugs.kernels.program import Linker
from pybugs.kernels.state import new_state
from pybugs.native import run

TRIES = int(os.environ.get("PYBUGS_FUZZ", 400))
BATCH, ROWS = 50, 8
mp = mpmath.MPContext()
mp.prec = 2400  # sums of any two doubles are exact

TABLE = [-1.5, 0.0, 0.3, 8.0]
UNKNOWNS = {
    "x": (Range(), lambda rng: rng.gauss(0, 3)),
    "s": (Range(TINY), lambda rng: 10 ** rng.uniform(-8, 8)),
    "p": (Range(TINY, BELOW_ONE), lambda rng: rng.random()),
    "k": (Range(0, integer=True), lambda rng: rng.choice([0, 1, 2, 3, 4, 7, 10, 49, 1000])),
    "g": (Range(0, 1, integer=True), lambda rng: rng.randrange(2)),
}
ORDINARY = [0, 0, 1, 1, 1, 2, 3, 10, 49, 0.5, 0.1, 0.3, 1e12, 1e-5, 1e20, 1e-20]
EXTREME = [1e300, 1e-300, 1e200, 1e-200, 1e100, 1e-100, math.inf]


def divide(a, b):
    return a / b if b else a * mp.inf


def power(a, b):
    if a == 0 or mp.isinf(a) or mp.isinf(b) or (a < 0 and b % 1):
        raise ArithmeticError if a and (mp.isinf(a) or mp.isinf(b)) else ValueError
    if abs(b * mp.log(abs(a))) > 700:
        raise ArithmeticError
    return a**b


def exp(a):
    if 700 < abs(a) < mp.inf:
        raise ArithmeticError
    return mp.exp(a)


def whole(rounding):
    return lambda a: a if mp.isinf(a) else rounding(a)


OPERATIONS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b if a and b else mp.zero,
    "({} / {})": divide,
    "pow({}, {})": lambda a, b: power(a, b) if a else mp.one if b == 0 else a if b > 0 else mp.inf,
    "(1 - {})": lambda a: 1 - a,
    "(-{})": lambda a: -a,
    "pow({}, 2)": lambda a: a * a,
    "sqrt({})": mp.sqrt,
    "exp({})": exp,
    "log({})": mp.log,
    "abs({})": abs,
    "ilogit({})": lambda a: 1 / (1 + exp(-a)),
    "logit({})": lambda a: mp.log(divide(a, 1 - a)),
    "trunc({})": whole(lambda a: mp.sign(a) * mp.floor(abs(a))),
    "step({})": lambda a: a >= 0,
    "max({}, {})": max,
    "min({}, {})": min,
    "({} < {})": lambda a, b: a < b,
    "({} == {})": lambda a, b: a == b,
    "({} && {})": lambda a, b: bool(a and b),
    "({} || {})": lambda a, b: bool(a or b),
    "ifelse({}, {}, {})": None,
}
FORMS = [*OPERATIONS, *list(OPERATIONS)[:4] * 4]


def random_tree(rng, depth, leaves, earlier):
    """A leaf, or a form and its arguments. Parts recur, so that they can cancel."""
    if earlier and rng.random() < 0.15:
        return rng.choice(earlier)
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(leaves)
    form = rng.choice(FORMS)
    args = (random_tree(rng, depth - 1, leaves, earlier) for _ in range(form.count("{}")))
    earlier.append((form, *args))
    return earlier[-1]


def random_expression(rng):
    names = rng.choice([["k", "g", "v"], [*UNKNOWNS, "v"], ["x", "s", "p", "g"]])
    numbers = rng.sample(rng.choice([ORDINARY, ORDINARY + 3 * EXTREME]), 4)
    return random_tree(rng, rng.randint(2, 4), [*names, *numbers], [])


def text_of(tree, name_part=lambda text: text):
    if isinstance(tree, tuple):
        return name_part(tree[0].format(*(text_of(arg, name_part) for arg in tree[1:])))
    if isinstance(tree, str):
        return "v[k[i]]" if tree == "v" else f"{tree}[i]"
    return "infinity" if tree == math.inf else repr(tree)


def plainly(tree, row, rounded):
    """The value, with `rounded` applied to each result. ArithmeticError where doubles give out."""
    if tree == "v":
        return mp.mpf(TABLE[row["k"] - 1]) if 1 <= row["k"] <= len(TABLE) else mp.nan
    if not isinstance(tree, tuple):
        return mp.mpf(row.get(tree, tree))
    form, *parts = tree
    if form.startswith("ifelse"):
        test = plainly(parts[0], row, rounded)
        return test if mp.isnan(test) else plainly(parts[1 if test else 2], row, rounded)
    args = [plainly(part, row, rounded) for part in parts]
    if any(map(mp.isnan, args)):
        return mp.nan
    if form == "({} / {})" and args[1] == 0 and args[0] and isinstance(parts[1], tuple):
        raise ArithmeticError  # the sign of a computed zero is not kept
    try:
        value = mp.convert(OPERATIONS[form](*args) * mp.one)
    except ValueError:
        return mp.nan
    if isinstance(value, mp.mpc):
        return mp.nan
    if mp.isnan(value) and form[4] in "+-":
        raise ArithmeticError  # infinity less infinity, which a factor of zero may excuse
    if value and mp.isfinite(value) and not 1e-305 < abs(value) < 1e305:
        raise ArithmeticError
    return rounded(value)


def is_acceptable(found, tree, row, rng):
    """Whether it is the text's value in doubles, or about as near to the exact one."""

    def shaken(value):
        error = rng.choice([-1, 1]) * rng.uniform(1, 2) * 2.0**-52
        return value if value == float(value) else value * (1 + mp.mpf(error))

    def same(value):
        return found == float(value) or (math.isnan(found) and mp.isnan(value))

    try:
        doubles = plainly(tree, row, lambda value: mp.mpf(float(value)))
        if same(doubles) or abs(found - doubles) < 1e-15 * abs(doubles) < 1e-3:
            return True
        exact = plainly(tree, row, lambda value: value)
        if same(exact):
            return True
        nearby = [doubles, *(plainly(tree, row, shaken) for _ in range(6))]
    except ArithmeticError:
        return True
    if not mp.isfinite(exact) or not all(map(mp.isfinite, nearby)):
        return any(map(same, nearby))
    spread = max(abs(value - exact) for value in nearby)
    if spread == 0 and mp.isint(exact) and abs(exact) < 2**53:
        return False  # whole numbers stay whole
    return abs(found - exact) <= 100 * spread + 1e-12 * abs(exact)


def model_of(trees, rng):
    """Some parts become nodes of their own, as they would be in a program."""
    lines = []

    def name_part(text):
        if rng.random() < 0.7:
            return text
        lines.append(f"part{len(lines)}[i] <- {text}")
        return f"part{len(lines) - 1}[i]"

    for at, tree in enumerate(trees):
        right = text_of(tree, name_part)
        lines.append(f"e{at}[i] <- {right}")
    lines += [f"{name}[i] ~ {'dpois(1)' if name in 'kg' else 'dexp(1)'}" for name in UNKNOWNS]
    code = f"model {{ for (i in 1:{ROWS}) {{ {'\n'.join(lines)} }} }}"
    return pybugs.Model(code, {"v": TABLE, "infinity": math.inf})


def results_of(trees, rows, rng):
    """Each way of computing the expressions, with a table of its results."""
    graph = model_of(trees, rng).graph
    memory = graph.memory
    for name, (known, _) in UNKNOWNS.items():
        memory.set_range(graph.variables[name].cells, known)
        memory.value[graph.variables[name].cells] = [row[name] for row in rows]
    plates, inlined = graph.space.schedule(graph.space.steps), {}
    for plate in plates:
        expr = memory.refresh(plate.expr, ROWS)
        parts = [leaf for leaf in reads(expr) if leaf.op == "load" and leaf.varies]
        written = {x: inlined[x.data[0]] for x in parts if x.data[0] in inlined}
        inlined[plate.target[0]] = substitute(expr, written)
    cells = np.array([graph.variables[f"e{at}"].cells for at in range(len(trees))])
    exprs = [inlined.get(own[0], memory.read(own)) for own in cells]
    yield "numpy", [np.broadcast_to(evaluate(expr, memory.value), ROWS) for expr in exprs]
    simplified = [Plate(own, expr) for own, expr in zip(cells, exprs)]
    one_row = [Plate(own[:1], take(expr, np.arange(1))) for own, expr in zip(cells, exprs)]
    for way, steps in {"stored": plates, "vectors": simplified, "one row": one_row}.items():
        linker = Linker()
        program = linker.program(steps)
        linker.link()
        state = new_state(memory, np.random.SFC64(1))
        run(state, program)
        yield way, state[cells[:, : steps[0].count]]


@pytest.mark.parametrize("seed", range(TRIES // BATCH))
def test_simplified_expressions_keep_the_value_of_their_text(seed):
    rng = random.Random(seed)
    trees = [random_expression(rng) for _ in range(BATCH)]
    rows = [{name: draw(rng) for name, (_, draw) in UNKNOWNS.items()} for _ in range(ROWS)]
    checked, wrong = set(), {}
    for way, table in results_of(trees, rows, rng):
        for tree, values in zip(trees, table):
            for at, found in enumerate(map(float, values)):
                if (tree, at, repr(found)) not in checked:
                    checked.add((tree, at, repr(found)))
                    if not is_acceptable(found, tree, rows[at], rng):
                        wrong[text_of(tree)] = f"is {found!r} by {way} at {rows[at]}"
    assert not wrong, "\n".join(f"{text} {fault}" for text, fault in wrong.items())
