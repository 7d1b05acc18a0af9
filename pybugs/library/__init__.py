"""Distributions and functions, by family. Importing a family enters it in the tables."""

from pybugs.library import (  # noqa: F401
    continuous,
    counts,
    discrete,
    kriging,
    multivariate,
    numerical,
    relations,
    reliability,
    spatial,
    stable,
    standard,
    subsets,
    uncommon,
)
from pybugs.library.derived import derived_functions
from pybugs.library.distribution import DISTRIBUTIONS, Distribution
from pybugs.library.function import FUNCTIONS, Function, ShapeError

for _spelling, _entries in DISTRIBUTIONS.items():
    if DISTRIBUTIONS.get(f"d{_spelling}") != _entries:  # gen.gamma is dgen.gamma
        for _function in derived_functions(_spelling, _entries):
            FUNCTIONS.setdefault(_function.name, []).append(_function)

__all__ = ["DISTRIBUTIONS", "FUNCTIONS", "Distribution", "Function", "ShapeError"]
