"""Cycles: those that are only apparent, those that order parameters, and the rest."""

from dataclasses import replace

import networkx as nx
import numpy as np

from pybugs.algebra.links import Links
from pybugs.errors import BugsError
from pybugs.graph.family import Family
from pybugs.graph.graph import Graph
from pybugs.graph.narrowing import narrow_picks
from pybugs.library.distribution import UNBOUNDED


def resolve_cycles(graph: Graph) -> None:
    """Read bounds that form a cycle as indicators, and refuse any other cycle."""
    if (graph.links().levels >= 0).all():
        return
    narrow_picks(graph)
    links = graph.links()
    cycles = links.cycles()
    # An edge is part of a cycle if both of its ends are on the same one.
    closing = (cycles[links.read_rows] >= 0) & (cycles[links.read_rows] == cycles[links.read_cells])
    on_cycle = links.by_step(np.bincount(links.read_rows[closing], minlength=links.rows) > 0)
    families = []
    for family, rows in zip(graph.families, on_cycle[len(graph.space.steps) :]):
        if family.distribution.bounds_only or family.bounds != UNBOUNDED:
            mutual = replace(family, mutual=True, limits=family.bounds, truncation=UNBOUNDED)
            families += [*mutual.where(rows), *family.where(~rows)]
        else:
            families.append(family)
    graph.families = families
    links = graph.links()
    if (links.levels < 0).any():
        raise _cycle_error(graph, links)


def _cycle_error(graph: Graph, links: Links) -> BugsError:
    cycles, (sources, targets) = links.cycles(), links.edges()
    label = cycles[np.argmax(cycles >= 0)]
    inside = (cycles[sources] == label) & (cycles[targets] == label)
    loop = nx.find_cycle(nx.DiGraph(list(zip(sources[inside].tolist(), targets[inside].tolist()))))
    cells = [links.cells[vertex - links.rows] for vertex, _ in loop if vertex >= links.rows]
    named = [cell for cell in cells if graph.variable_at(cell)] or cells
    path = [graph.label(cell) for cell in [*named, named[0]]]
    shown = " → ".join(path if len(path) <= 8 else [*path[:6], "…", path[-1]])
    advice = "BUGS statements are definitions, not assignments, so each needs a new name"
    if any(isinstance(links.steps[links.step_of(v)], Family) for v, _ in loop if v < links.rows):
        advice = (
            "such conditionals need have no joint distribution; write the dependence one way "
            "(each node given earlier ones), or use car.normal for neighbours"
        )
    return graph.refuse(f"{path[0]} depends on itself ({shown}): {advice}", named[0])
