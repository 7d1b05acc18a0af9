"""The reference page: `python -m pybugs.library.reference docs/reference.md` rebuilds it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pybugs.library import DISTRIBUTIONS, FUNCTIONS, Distribution
from pybugs.library.derived import PREFIXES
from pybugs.library.distribution import REAL, Domain
from pybugs.library.refused import REFUSED

_INTRODUCTION = """\
# Distributions and functions

Every name here works in any program, whichever dialect it comes from. `[]` marks a vector and
`[,]` a matrix. A parameter outside its limits makes the density zero. [Extending](extending.md)
shows how to add your own.

This page is made from the tables in `pybugs/library/`; rebuild it with
`python -m pybugs.library.reference docs/reference.md`.

## Distributions

A tick under *cdf* means that `T(,)` works with unknown parameters and bounds, and that the
distribution has the tail and quantile functions listed [below](#functions-of-distributions).
"""
_DERIVED = """\
X is a distribution's name or alias without its leading `d`. The value comes first and the
distribution's own parameters follow: `pnorm(x, mu, tau)`, `logdensity.mnorm(x[], mu[], P[,])`.
Those of scalar distributions apply element by element.
"""
_FUNCTIONS = """\
Functions of numbers apply to arrays element by element. Operators, and the functions that need
more than their arguments' values (`cut`, `ode`, `integral`, `replicate.post` and the like), are in
[the language](language.md).
"""


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in escaped)


def _code(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _kind(entry: Distribution) -> str:
    if entry.function or entry.name == "dloglik":
        return "Relations"
    if entry.name.startswith(("car.", "mv.car", "spatial.")):
        return "Spatial"
    if entry.rank:
        return "Vectors and matrices"
    return "Discrete" if entry.discrete else "Continuous"


def _row(entry: Distribution) -> list[str]:
    def written(name: str, domain: Domain) -> str:
        return name + ("", "[]", "[,]")[domain.rank]

    listed = ", ".join(written(*pair) for pair in entry.parameters.items()) + ", …" * entry.variadic
    limits: dict[str, list[str]] = {}
    for name, domain in entry.parameters.items():
        if domain.wording != REAL.wording:
            limits.setdefault(domain.wording, []).append(name)
    names = {name: name for name in entry.parameters}
    rules = [rule.wording.format(**names).removeprefix("needs ") for rule in entry.requirements]
    return [
        _code([f"{entry.name}({listed})", *entry.aliases]),
        entry.about,
        "; ".join([*(f"{', '.join(own)} {wording}" for wording, own in limits.items()), *rules]),
        "✓" * bool(entry.log_tails),
    ]


def _function_rows() -> Iterator[list[str]]:
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for name in sorted(filter(lambda name: name[0].isalpha(), FUNCTIONS)):
        for one in FUNCTIONS[name]:
            if one.about and not one.derived:
                alike.setdefault((one.about, one.names), []).append(one.signature)
    return ([_code(signatures), about] for (about, _), signatures in alike.items())


def page() -> str:
    entries = dict.fromkeys(entry for readings in DISTRIBUTIONS.values() for entry in readings)
    parts = [_INTRODUCTION]
    for kind in ("Continuous", "Discrete", "Vectors and matrices", "Spatial", "Relations"):
        own = sorted((e for e in entries if _kind(e) == kind), key=lambda entry: entry.name.lower())
        parts += [f"### {kind}\n", _table(["Name", "Meaning", "Limits", "cdf"], map(_row, own))]
    prefixes = ([_code(p + "X" for p in names.split()), about] for names, about, *_ in PREFIXES)
    refused = ([_code(names.split()), instead] for names, instead in REFUSED.items())
    parts += ["## Functions\n", _FUNCTIONS, _table(["Name", "Value"], _function_rows())]
    parts += ["## Functions of distributions\n", _DERIVED, _table(["Name", "Value"], prefixes)]
    parts += ["## Refused names\n", _table(["Name", "What to do instead"], refused)]
    return "\n".join(parts)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page(), encoding="utf-8")
