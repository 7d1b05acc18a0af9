"""Model choice and model checking, for any fit and with no extra model code."""

from pybugs.criteria.comparison import Comparison, compare
from pybugs.criteria.figures import criteria_of
from pybugs.criteria.pointwise import log_likelihood
from pybugs.criteria.replicates import Predictive, predictive, prior_predictive
from pybugs.criteria.result import Criteria
from pybugs.criteria.validation import Validation, validate

__all__ = [
    "Comparison", "Criteria", "Predictive", "Validation", "compare", "criteria_of",
    "log_likelihood", "predictive", "prior_predictive", "validate",
]  # fmt: skip
