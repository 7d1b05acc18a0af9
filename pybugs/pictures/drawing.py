"""A model's graph with its plates, in the notation of the BUGS manuals."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.errors import BugsError
from pybugs.pictures.layout import HALF_WIDTH, Plates, Point, lay_out
from pybugs.pictures.picture import Picture
from pybugs.syntax import ForLoop, names_in

if TYPE_CHECKING:
    from pybugs.graph import Graph

MOST_VARIABLES = 150
INCHES_ACROSS, INCHES_DOWN = 1.15, 0.95
WIDTH, HEIGHT = 0.86, 0.42
BENDS = [0, *(side * size for size in (0.1, 0.2, 0.3, 0.4, 0.55) for side in (1, -1))]
INK = "#333333"
STYLES: dict[str, dict[str, Any]] = {
    "unknown": {"facecolor": "white"},
    "observed": {"facecolor": "#c9d7e8"},
    "computed": {"facecolor": "white", "linestyle": "--"},
    "constant": {"facecolor": "#f0f0f0"},
}


def kinds_and_plates(graph: Graph) -> tuple[dict[str, str], dict[str, Plates]]:
    """Each variable's role and plates. Data that no statement reads are left out."""
    kinds, plates = {}, {}
    defined = {n: found for n, found in graph.digraph.nodes(data="statements") if found}
    observed = {
        one.statement.target.name
        for one in graph.placed
        if one.statement.random and (graph.memory.kind[one.cells] == KNOWN).any()
    }
    for name, statements in defined.items():
        random = any(statement.random for statement in statements)
        kinds[name] = "observed" if name in observed else "unknown" if random else "computed"
        plates[name] = max((_plates(statement.loops) for statement in statements), key=len)
    for statement in (statement for found in defined.values() for statement in found):
        ends = [end for bound in statement.bounds for end in (bound.low, bound.high)]
        for use in names_in(statement.right, *ends):
            if use.name not in kinds and graph.digraph.has_edge(use.name, statement.target.name):
                counters = {name.name for name in names_in(*use.slots)}
                kinds[use.name] = "constant"
                plates[use.name] = _plates(x for x in statement.loops if x.counter in counters)
    return kinds, plates


def _plates(loops: Iterable[ForLoop]) -> Plates:
    counted = (loop for loop in loops if loop.counter)
    return frozenset(f"{x.counter} in {x.over.place.text.replace(' ', '')}" for x in counted)


def draw_graph(graph: Graph) -> Picture:
    from matplotlib.patches import Ellipse, FancyArrowPatch, Rectangle

    kinds, plates = kinds_and_plates(graph)
    if not 0 < len(kinds) <= MOST_VARIABLES:
        reason = f"a drawing holds 1 to {MOST_VARIABLES} variables; this model has {len(kinds):,}"
        raise BugsError(reason)
    arrows = nx.DiGraph()
    arrows.add_nodes_from(kinds)
    arrows.add_edges_from((a, b) for a, b in graph.digraph.edges if a in kinds and b in kinds)
    points, boxes = lay_out(arrows, plates)
    xs, ys = zip(*points.values())
    left = min([min(xs) - HALF_WIDTH, *(box.left for box in boxes)]) - 0.2
    right = max([max(xs) + HALF_WIDTH, *(box.right for box in boxes)]) + 0.2
    top, bottom = min(ys) - 0.6, max([max(ys) + 0.3, *(box.bottom for box in boxes)]) + 0.1
    picture = Picture((right - left) * INCHES_ACROSS, (bottom - top) * INCHES_DOWN)
    axes = picture.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    picture.set_layout_engine("none")
    axes.set_axis_off()
    for box in boxes:
        size = box.right - box.left, box.bottom - box.top
        axes.add_patch(Rectangle((box.left, box.top), *size, fill=False, edgecolor="#8a8a8a"))
        corner = box.right - 0.04, box.bottom - 0.03
        fitting = _font_size(box.label, size[0], 8)
        axes.text(*corner, box.label, ha="right", va="bottom", size=fitting, parse_math=False)
    shapes = {}
    for name, (x, y) in points.items():
        style = {"edgecolor": INK, "zorder": 3, **STYLES[kinds[name]]}
        shapes[name] = axes.add_patch(
            Rectangle((x - WIDTH / 2, y - HEIGHT / 2.6), WIDTH, HEIGHT / 1.3, **style)
            if kinds[name] == "constant"
            else Ellipse((x, y), WIDTH, HEIGHT, **style)
        )
        axes.text(x, y, name, ha="center", va="center", size=_font_size(name, WIDTH, 10), zorder=4)
    ends: dict[str, Any]
    for parent, child in arrows.edges:
        (x, y), end = points[parent], points[child]
        if parent == child:  # as x[t] from x[t-1]
            start, end, bend, ends = (x + 0.33, y + 0.14), (x + 0.33, y - 0.14), 1.5, {}
        else:
            start = (x, y)
            bend = _bend((x, y), end, points.values(), arrows.has_edge(child, parent))
            ends = {"patchA": shapes[parent], "patchB": shapes[child]}
        axes.add_patch(
            FancyArrowPatch(
                start, end, arrowstyle="-|>", mutation_scale=10, shrinkA=0, shrinkB=0, color=INK,
                linewidth=0.8, connectionstyle=f"arc3,rad={bend}", zorder=2, **ends,
            )
        )  # fmt: skip
    return picture


def _font_size(text: str, width: float, most: float) -> float:
    return min(most, width * INCHES_ACROSS * 72 / (0.66 * len(text)))


def _bend(start: Point, end: Point, points: Iterable[Point], two_way: bool) -> float:
    """The slightest curve on which an arrow is least hidden by other variables."""
    page = np.array([INCHES_ACROSS, -INCHES_DOWN])
    others = np.array([p for p in points if p not in (start, end)]).reshape(-1, 1, 2) * page
    a, b, t = page * start, page * end, np.linspace(0, 1, 40)[:, None]

    def hits(bend: float) -> int:
        control = (a + b) / 2 + bend * np.array([b[1] - a[1], a[0] - b[0]])
        curve = (1 - t) ** 2 * a + 2 * t * (1 - t) * control + t**2 * b
        near = (((curve - others) / (page * [WIDTH, HEIGHT] * 0.55)) ** 2).sum(axis=2) < 1
        return int(near.sum())

    return min([0.25, 0.4] if two_way else BENDS, key=hits)
