"""Any text gives a result or a BugsError, and what is past a limit is refused unbuilt."""

import contextlib
import os
import random
import re
import tracemalloc

import numpy as np
import pytest
from building import build, computed, refusal

from pybugs import BugsError
from pybugs.engine.start import Starts
from pybugs.graph.scope import FORMS
from pybugs.library import DISTRIBUTIONS, FUNCTIONS
from pybugs.posterior.posterior import Posterior

PAST_A_LIMIT = {
    "loop": "for (i in 1:1e12) { x[i] <- 1 }",
    "nested loops": "for (i in 1:1e5) { for (j in 1:1e5) { x[i, j] <- 1 } }",
    "index": "x[1e10] <- 1",
    "indices": "x[1e6, 1e6, 1e6, 1e6] <- 1",
    "declaration": "var x[1e5, 1e5]; model { x[1, 1] <- 1 }",
    "range": "x <- sum(1:1e12)",
    "rep": "x <- rep(1, 9e8)",
    "outer product": "x <- (1:1e5) %*% t(1:1e5)",
    "brackets": "x <- " + "(" * 100_000,
    "signs": "x <- " + "-" * 500 + "1",
    "signs in indices": "x <- " + ("-" * 50 + "x[") * 50 + "1" + "]" * 50,
    "conditions": "if (1) " * 500 + "x <- 1",
    "text": "x <- 1 " * 1_000_000,
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(name):
    tracemalloc.start()
    try:
        message = refusal(PAST_A_LIMIT[name])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "limit" in message or "at most" in message
    assert peak < 100e6


def test_just_inside_the_limits():
    assert computed("x <- " + "abs(" * 99 + "1" + ")" * 99)["x"] == 1
    assert computed("x <- " + "y[" * 99 + "1" + "]" * 99, {"y": [1]})["x"] == 1
    assert computed("x <- " + " + ".join(["1"] * 3000))["x"] == 3000


DATA = {"n": 3, "v": [0.2, 0.3, 0.5], "k": [1, 2, np.nan], "M": [[2, 1], [1, 2]], "e": []}
ATOMS = (
    "0 1 2 -1 0.5 1e308 n v v[] v[2:1] v[a] k k[1] M M[1,] M[,a] e a b b[] b[1] c F(x) D(x,t) 1:2"
)
TARGETS = "a a b b[1] b[1:3] b[] c c[1:2,1:2] k[3] k[1] v M n F(x) D(x,t)"
OPERATORS = ["+", "-", "*", "/", "^", ":", "%*%", "%%", "<", "==", "&&"]


TRIES = int(os.environ.get("PYBUGS_FUZZ", 300))


def random_program(chance):
    def expression(depth):
        kind = chance.random()
        if not depth or kind < 0.5:
            return chance.choice(ATOMS.split())
        if kind < 0.65:
            return f"({expression(depth - 1)} {chance.choice(OPERATORS)} {expression(depth - 1)})"
        name = chance.choice([*FORMS, *(n for n, f in FUNCTIONS.items() if not f[0].derived)])
        count = len(FUNCTIONS[name][0].names) if name in FUNCTIONS else chance.choice([1, 2, 4, 5])
        return call(name, count, depth - 1)

    def call(name, count, depth):
        return f"{name}({', '.join(expression(depth) for _ in range(count))})"

    def statement():
        target = chance.choice(TARGETS.split())
        if chance.random() < 0.4:
            return f"{target} <- {expression(2)}"
        name = chance.choice(sorted(DISTRIBUTIONS))
        bound = f"{chance.choice('TIC')}({expression(0)},)" * (chance.random() < 0.2)
        return f"{target} ~ {call(name, len(DISTRIBUTIONS[name][0].parameters), 1)} {bound}"

    code = statement()
    if chance.random() < 0.2:
        code = f"for (i in {expression(1)}) {{ {code} }}"
    usual = {"a": "a ~ dcat(v)", "b": "for (j in 1:3) { b[j] ~ dnorm(0, 1) }", "c": "c ~ dexp(1)"}
    rest = [text for name, text in usual.items() if not re.search(rf"(^|{{ ){name}\b", code)]
    return "\n".join(
        [code, *rest, "F(x) <- x" * ("F(x)" in code[1:]), "n ~ dpois(abs(sum(a, b, c)))"]
    )


def outcome(code):
    with contextlib.suppress(BugsError):
        Starts(Posterior(build(code, DATA)))
        return "built"
    return "refused"


def test_random_programs_are_built_or_refused():
    chance = random.Random(1)
    assert {outcome(random_program(chance)) for _ in range(TRIES)} == {"built", "refused"}


def test_damaged_text_is_built_or_refused():
    chance, outcomes = random.Random(1), set()
    whole = """var z[3]; data { w <- 2 } model { for (i in 1:n-1) { v[i] ~ dnorm(z[k[i]], w) T(0,)
        logit(z[i]) <- a * i / 2 } a ~ dunif(-1, 1) # note
    }"""
    for _ in range(TRIES):
        letters = list(whole)
        for _ in range(chance.randint(1, 3)):
            letters[chance.randrange(len(letters))] = chance.choice(
                [*"()[]{},:;~<-= 09.aé\0\n#", ""]
            )
        outcomes.add(outcome("".join(letters)))
    assert outcomes == {"built", "refused"}
