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
from pybugs.library.derived import derive_functions
from pybugs.library.distribution import DISTRIBUTIONS, Distribution
from pybugs.library.function import FUNCTIONS, Function, ShapeError

for _spelling in DISTRIBUTIONS:
    if f"d{_spelling}" not in DISTRIBUTIONS:  # gen.gamma is dgen.gamma
        derive_functions(_spelling)

__all__ = ["DISTRIBUTIONS", "FUNCTIONS", "Distribution", "Function", "ShapeError"]
