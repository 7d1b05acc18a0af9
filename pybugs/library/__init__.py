"""Distributions and functions, by family. Importing a family enters it in the tables."""

from pybugs.library import continuous, discrete, multivariate, relations, spatial, standard
from pybugs.library.distribution import DISTRIBUTIONS, Distribution
from pybugs.library.function import FUNCTIONS, Function, ShapeError

__all__ = [
    "DISTRIBUTIONS", "FUNCTIONS", "Distribution", "Function", "ShapeError", "continuous",
    "discrete", "multivariate", "relations", "spatial", "standard",
]  # fmt: skip
