"""Statements and data to plates, and the directed graph over them. Most refusals arise here."""

from pybugs.graph.build import build_graph
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph
from pybugs.graph.readings import graph_of

__all__ = ["Family", "Graph", "build_graph", "graph_of"]
