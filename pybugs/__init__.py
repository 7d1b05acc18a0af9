"""The BUGS modelling language for Python."""

from pybugs.api import Model, run
from pybugs.errors import BugsError
from pybugs.results.fit import Fit

__all__ = ["BugsError", "Fit", "Model", "run"]
