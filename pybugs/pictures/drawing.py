"""A model's graph with its plates, in the notation of the BUGS manuals."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pybugs.algebra.memory import KNOWN
from pybugs.errors import BugsError
from pybugs.extras import need
from pybugs.pictures.layout import HALF_WIDTH, Plates, Point, lay_out
from pybugs.pictures.sheet import Sheet
from pybugs.syntax import ForLoop, names_in

if TYPE_CHECKING:
    from pybugs.graph import Graph

MOST_VARIABLES = 150
INCHES_ACROSS, INCHES_DOWN = 1.15, 0.95
WIDTH, HEIGHT, BORDER = 0.86, 0.42, 0.15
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


def draw_graph(graph: Graph, ax: Any = None, in_pyplot: bool = True) -> Any:
    need("matplotlib", "plots")
    from matplotlib.patches import Ellipse, FancyArrowPatch, Rectangle

    kinds, plates = kinds_and_plates(graph)
    if not 0 < len(kinds) <= MOST_VARIABLES:
        reason = f"a drawing holds 1 to {MOST_VARIABLES} variables; this model has {len(kinds):,}"
        raise BugsError(reason)
    arrows = nx.DiGraph()
    arrows.add_nodes_from(kinds)
    arrows.add_edges_from((a, b) for a, b in graph.digraph.edges if a in kinds and b in kinds)
    points, boxes = lay_out(arrows, plates)
    routes = {(a, b): _route(a, b, points, arrows) for a, b in arrows.edges}
    reach = np.array([HALF_WIDTH, HEIGHT / 2])
    # Arrows that bend around variables, and deep plates, reach beyond the variables themselves.
    outline = np.concatenate([
        *(np.add(point, [-reach, reach]) for point in points.values()),
        *([[box.left, box.top], [box.right, box.bottom]] for box in boxes),
        *(_curve(*route) for route in routes.values()),
    ])  # fmt: skip
    (left, top), (right, bottom) = outline.min(axis=0) - BORDER, outline.max(axis=0) + BORDER
    inches = (right - left) * INCHES_ACROSS, (bottom - top) * INCHES_DOWN
    sheet = Sheet(ax, 1, inches, [1], in_pyplot)
    (axes,) = sheet.axes
    if ax is None:
        sheet.finished().set_layout_engine("none")
        axes.set_position((0, 0, 1, 1))
    axes.set(xlim=(left, right), ylim=(bottom, top), aspect=INCHES_DOWN / INCHES_ACROSS)
    scale = axes.get_window_extent().width / axes.figure.dpi / inches[0]  # 1 on a new figure
    axes.set_axis_off()
    for box in boxes:
        size = box.right - box.left, box.bottom - box.top
        axes.add_patch(Rectangle((box.left, box.top), *size, fill=False, edgecolor="#8a8a8a"))
        corner = box.right - 0.04, box.bottom - 0.03
        fitting = scale * _font_size(box.label, size[0], 8)
        axes.text(*corner, box.label, ha="right", va="bottom", size=fitting, parse_math=False)
    shapes = {}
    for name, (x, y) in points.items():
        style = {"edgecolor": INK, "zorder": 3, **STYLES[kinds[name]]}
        shapes[name] = axes.add_patch(
            Rectangle((x - WIDTH / 2, y - HEIGHT / 2.6), WIDTH, HEIGHT / 1.3, **style)
            if kinds[name] == "constant"
            else Ellipse((x, y), WIDTH, HEIGHT, **style)
        )
        fitting = scale * _font_size(name, WIDTH, 10)
        axes.text(x, y, name, ha="center", va="center", size=fitting, zorder=4)
    for (parent, child), (start, end, bend) in routes.items():
        ends: dict[str, Any] = {"patchA": shapes[parent], "patchB": shapes[child]}
        ends = {} if parent == child else ends
        axes.add_patch(
            FancyArrowPatch(
                start, end, arrowstyle="-|>", mutation_scale=10, shrinkA=0, shrinkB=0, color=INK,
                linewidth=0.8, connectionstyle=f"arc3,rad={bend}", zorder=2, **ends,
            )
        )  # fmt: skip
    return sheet.finished()


def _font_size(text: str, width: float, most: float) -> float:
    return min(most, width * INCHES_ACROSS * 72 / (0.66 * len(text)))


def _curve(start: Point, end: Point, bend: float) -> np.ndarray:
    """Points along an arrow, which matplotlib bends on the page and not in our units."""
    page = np.array([INCHES_ACROSS, -INCHES_DOWN])
    a, b, t = page * start, page * end, np.linspace(0, 1, 40)[:, None]
    control = (a + b) / 2 + bend * np.array([b[1] - a[1], a[0] - b[0]])
    return ((1 - t) ** 2 * a + 2 * t * (1 - t) * control + t**2 * b) / page


def _route(
    parent: str, child: str, points: dict[str, Point], arrows: nx.DiGraph
) -> tuple[Point, Point, float]:
    """An arrow's ends, and the slightest bend at which it is least hidden by other variables."""
    start, end = points[parent], points[child]
    if parent == child:  # as x[t] from x[t-1]
        x, y = start
        return (x + 0.33, y + 0.14), (x + 0.33, y - 0.14), 1.5
    others = np.array([p for p in points.values() if p not in (start, end)]).reshape(-1, 1, 2)

    def hits(bend: float) -> int:
        apart = (_curve(start, end, bend) - others) / (0.55 * WIDTH, 0.55 * HEIGHT)
        return int(((apart**2).sum(axis=2) < 1).sum())

    return start, end, min([0.25, 0.4] if arrows.has_edge(child, parent) else BENDS, key=hits)
