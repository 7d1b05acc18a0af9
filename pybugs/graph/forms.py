"""Functions whose meaning is more than the values of their arguments."""

from collections.abc import Callable
from importlib import import_module

from pybugs.algebra.steps import Cut
from pybugs.algebra.tensor import Tensor
from pybugs.errors import BugsError
from pybugs.graph import nodes
from pybugs.graph.scope import FORMS, Scope
from pybugs.graph.variables import Frame, counted
from pybugs.library import FUNCTIONS
from pybugs.syntax import Apply

Form = Callable[[Scope, Apply, Frame], Tensor]


def _form(names: str, parameters: str, meaning: Form) -> None:
    def checked(scope: Scope, node: Apply, frame: Frame) -> Tensor:
        if len(node.args) != len(parameters.split("; ")):
            usage = f"{node.name}({parameters.replace(';', ',')})"
            given = counted(len(node.args), "argument")
            raise BugsError(f"{node.name} has {given}; write {usage}", node.place)
        with scope.blaming(node, frame):
            return meaning(scope, node, frame)

    FORMS.update(dict.fromkeys(names.split(), checked))


def _functional(name: str) -> Form:
    """Few models need the solvers, so they are imported on first use."""
    return lambda *args: getattr(import_module("pybugs.graph.functionals"), name)(*args)


def _cut(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    upstream = scope.tensor(node.args[0], frame)
    if upstream.expr.pure:
        return upstream
    cells = scope.space.memory.allocate(upstream.count)
    scope.space.steps.append(Cut(cells, upstream.expr))
    return upstream.like(scope.space.memory.read(cells))


def _of_shape(scope: Scope, node: Apply, frame: Frame) -> Tensor:
    array = scope.shape_of(node.args[0], frame)
    result = FUNCTIONS[node.name][0].formula(array)
    return result if isinstance(result, Tensor) else array.scalar(result)


_form("cut", "x", _cut)
_form("length dim", "x", _of_shape)
_form("replicate.post replicate.postM replicate.prior", "node", nodes.replicate)
_form("post.p.value p.valueM prior.p.value", "node", nodes.p_value)
_form("cumulative density deviance", "node; x", nodes.at_value)
_form("integral solution", "F(x); from; to; tol", _functional("of_one_variable"))
_form("iter.map", "F(x); start; steps", _functional("iterated"))
_form("ode ode.solution", "init[]; grid[]; D(C[], t); origin; tol", _functional("differential"))
_form("ode.block", "inits[,]; grid[]; D(C[], t); origins[]; tol", _functional("differential"))
_form("piecewise", "values[]", _functional("piecewise"))
