"""Imports run one way, late ones and those for types included, and public calls show their use."""

import ast
import inspect
from pathlib import Path

import networkx as nx
import pytest

import pybugs
from pybugs import custom
from pybugs.pictures.plots import Plots
from pybugs.script import run_script

ROOT = Path(pybugs.__file__).parent
# Each may import only those before it. "" is the package's own __init__.py.
LAYERS = [
    "version", "errors", "extras", "thresholds", "native", "algebra", "kernels", "library",
    "solvers", "syntax", "data", "graph", "custom", "posterior", "rules", "plan", "engine",
    "results", "sampling", "draws", "criteria", "afterwards", "pictures", "fit", "api", "script",
    "cli", "notebook", "__main__", "",
]  # fmt: skip


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def layer(module):
    return module.partition(".")[2].partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    paths = {module_name(path): path for path in ROOT.rglob("*.py")}
    graph = nx.DiGraph()
    graph.add_nodes_from(paths)
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            targets = []
            if isinstance(node, ast.Import):
                targets = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                targets = [name if name in paths else node.module for name in members]
            graph.add_edges_from((module, target) for target in targets if target in paths)
    return graph


def test_no_modules_import_one_another(imports):
    assert [sorted(c) for c in nx.strongly_connected_components(imports) if len(c) > 1] == []


def test_imports_point_down_the_layers(imports):
    assert {layer(module) for module in imports} - set(LAYERS) == set()
    height = {module: LAYERS.index(layer(module)) for module in imports}
    assert [(module, used) for module, used in imports.edges if height[used] > height[module]] == []


def test_no_two_public_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py"))
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert {name for name in names if names.count(name) > 1 and name[0] != "_"} == set()


def public_calls():
    yield from (pybugs.run, pybugs.load, pybugs.resume, pybugs.compare, run_script)
    yield from (custom.function, custom.distribution, Plots.__call__)
    members = [*vars(pybugs.Model).items(), *inspect.getmembers(pybugs.Fit), *vars(Plots).items()]
    for name, member in members:
        call = member.fget if isinstance(member, property) else member
        if inspect.isfunction(call) and not name.startswith("_"):
            yield call


@pytest.mark.parametrize("call", list(public_calls()), ids=lambda call: call.__qualname__)
def test_a_public_call_has_a_signature_and_a_docstring(call):
    kinds = {parameter.kind for parameter in inspect.signature(call).parameters.values()}
    assert call.__doc__ and inspect.Parameter.VAR_KEYWORD not in kinds
    assert call is pybugs.compare or inspect.Parameter.VAR_POSITIONAL not in kinds


@pytest.mark.parametrize("call", [pybugs.run, pybugs.Model.sample_each])
def test_the_settings_of_sample_have_the_same_defaults_everywhere(call):
    ours, usual = (inspect.signature(one).parameters for one in (call, pybugs.Model.sample))
    assert usual.keys() - ours.keys() <= {"self", "out"}
    assert all(ours[name].default == usual[name].default for name in usual.keys() & ours.keys())
