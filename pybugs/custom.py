"""Your own functions and distributions, for use in any model compiled afterwards.

A formula is a Python function of expressions. It is called when a model is compiled, and what it
builds becomes machine code with gradients, just as the built-in entries do.
"""

import inspect
import math
import re
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from pybugs.algebra.draws import exponential, gamma, normal, uniform
from pybugs.algebra.elementary import (
    atan,
    cos,
    exp,
    expm1,
    floor,
    ilogit,
    log,
    log1mexp,
    log1p,
    log_add_exp,
    logit,
    sin,
    softplus,
    sqrt,
    tan,
    tanh,
)
from pybugs.algebra.expr import Expr, wrap
from pybugs.algebra.logic import equal, maximum, minimum, times, where
from pybugs.algebra.special import lgamma, log_beta, log_phi, phi
from pybugs.algebra.tensor import Tensor
from pybugs.errors import BugsError
from pybugs.graph.fields import PREDICTIONS
from pybugs.graph.scope import FORMS
from pybugs.library import DISTRIBUTIONS, FUNCTIONS, Distribution, Function
from pybugs.library.derived import derived_functions
from pybugs.library.distribution import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
    tails_from_survival,
)

__all__ = [
    "NON_NEGATIVE", "POSITIVE", "PROBABILITY", "REAL", "Domain", "atan", "cos", "distribution",
    "equal", "exp", "expm1", "exponential", "floor", "function", "gamma", "ilogit", "lgamma",
    "log", "log1mexp", "log1p", "log_add_exp", "log_beta", "log_phi", "logit", "maximum",
    "minimum", "normal", "phi", "sin", "softplus", "sqrt", "tan", "tanh", "times", "uniform",
    "where",
]  # fmt: skip

_OWN: dict[str, list[Function]] = {}  # what each definition put in the table of functions


def function[Formula: Callable[..., Any]](
    name: str, *, arrays: bool = False
) -> Callable[[Formula], Formula]:
    """Define a function. It applies element by element, or with `arrays`, gets them whole."""

    _check_name(name)

    def define(formula: Formula) -> Formula:
        checked, names = _checked(name, formula), _argument_names(name, formula)
        about = inspect.getdoc(formula) or ""
        _replace(name, [Function(name, about, checked, not arrays, arguments=names)])
        return formula

    return define


def distribution[Formula: Callable[..., Any]](
    name: str,
    *,
    domains: Mapping[str, Domain] | None = None,
    support: tuple[float, float] | Callable[..., Any] = (-math.inf, math.inf),
    discrete: bool = False,
    log_cdf: Callable[..., Any] | None = None,
    log_survival: Callable[..., Any] | None = None,
    draw: Callable[..., Any] | None = None,
) -> Callable[[Formula], Formula]:
    """Define a distribution of one number by its log density `(x, *parameters)`.

    `support` is a pair of inclusive ends, or a function of the parameters that gives one. Either
    log tail, a function of `(x, *parameters)`, brings truncation, quantiles and draws with it.
    """

    _check_name(name)

    def define(log_density: Formula) -> Formula:
        _, *names = _argument_names(name, log_density) or (None,)
        if strangers := (domains or {}).keys() - set(names):
            raise BugsError(f"{name} has no parameter {min(strangers)}, only {', '.join(names)}")
        entry = Distribution(
            name,
            inspect.getdoc(log_density) or "",
            {own: (domains or {}).get(own, REAL) for own in names},
            _checked(name, log_density),
            discrete=discrete,
            support=support if callable(support) else lambda *_: support,
            log_tails=_tails(*(f and _checked(name, f) for f in (log_cdf, log_survival))),
            draw=draw and _checked(name, draw),
        )
        free = [one for one in derived_functions(name, [entry]) if _is_free(one.name, name)]
        _replace(name, free)
        DISTRIBUTIONS[name] = [entry]
        return log_density

    return define


def _tails(lower: Callable[..., Expr] | None, upper: Callable[..., Expr] | None) -> Any:
    if lower and upper:
        return lambda *args: (lower(*args), upper(*args))
    if lower:
        return lambda *args: tails_from_survival(lower(*args))[::-1]
    return upper and (lambda *args: tails_from_survival(upper(*args)))


def _argument_names(name: str, formula: Callable[..., Any]) -> tuple[str, ...]:
    # Left as text, since an annotation may name a type that is imported only for checking.
    parameters = inspect.signature(formula, annotation_format=Format.STRING).parameters.values()
    if any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters):
        raise BugsError(f"the formula for {name} must take a fixed list of plain arguments")
    return tuple(p.name for p in parameters)


def _checked(name: str, formula: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(formula)
    def call(*args: Any) -> Any:
        try:
            result = formula(*args)
            if result is None:
                raise TypeError("it returns nothing")
            return result if isinstance(result, Tensor) else wrap(result)
        except (TypeError, AttributeError) as error:
            raise BugsError(
                f"the formula for {name} failed ({error}); build it from arithmetic and the "
                "functions of pybugs.custom, not those of numpy or math, with where() for if"
            ) from error

    return call


def _is_free(name: str, definition: str) -> bool:
    return FUNCTIONS.get(name, []) == [one for one in _OWN.get(definition, ()) if one.name == name]


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9._]*", name):
        rule = "a letter, then letters, digits, . or _"
        raise BugsError(f'the decorator needs a BUGS name ({rule}), as in @function("my.name")')
    if name not in _OWN and any(name in t for t in (FUNCTIONS, DISTRIBUTIONS, FORMS, PREDICTIONS)):
        raise BugsError(f"{name} is already a function or distribution; choose another name")


def _replace(name: str, functions: list[Function]) -> None:
    """Defining a name again, as when a notebook cell is rerun, replaces all that it brought."""
    for old in _OWN.get(name, ()):
        del FUNCTIONS[old.name]
    DISTRIBUTIONS.pop(name, None)
    _OWN[name] = functions
    FUNCTIONS.update({new.name: [new] for new in functions})
