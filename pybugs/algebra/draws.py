"""Random primitives. Each call is a new draw, in every row."""

from pybugs.algebra.expr import Primitive, Range, primitive
from pybugs.native import Routine, random


def _draw(source: Routine, known: Range) -> Primitive:
    name = f"draw_{source.function.__name__}"
    return primitive(name, native=source, range=lambda *_: known, random=True)


uniform = _draw(random.uniform, Range(0.0, 1.0))
normal = _draw(random.normal, Range())
exponential = _draw(random.exponential, Range(0.0))
gamma = _draw(random.gamma, Range(0.0))
log_gamma = _draw(random.log_gamma, Range())
poisson = _draw(random.poisson, Range(0.0, integer=True))
binomial = _draw(random.binomial, Range(0.0, integer=True))
