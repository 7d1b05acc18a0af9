"""Where the variables and plates of a model's graph go on the page.

Rows follow the direction of the arrows. Each set of plates has a lane of its own, and a plate is
drawn around neighbouring lanes only, so no variable ever falls inside a plate that it is not in.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby, permutations

import networkx as nx

Plates = frozenset[str]
Point = tuple[float, float]
HALF_WIDTH, HALF_HEIGHT = 0.5, 0.3
# Each plate adds a margin, which is deeper below to hold its label.
MARGIN, LABEL_MARGIN = 0.07, 0.2
MOST_LANES_PERMUTED = 6


@dataclass(frozen=True)
class Box:
    label: str
    left: float
    right: float
    top: float
    bottom: float

    def touches(self, x: float, y: float) -> bool:
        across = self.left - HALF_WIDTH < x < self.right + HALF_WIDTH
        return across and self.top - HALF_HEIGHT < y < self.bottom + HALF_HEIGHT


def lay_out(graph: nx.DiGraph, plates: Mapping[str, Plates]) -> tuple[dict[str, Point], list[Box]]:
    """A point for each variable, with y growing downwards, and the boxes of the plates."""
    # A scalar that is only reported should not draw its parents away from the model.
    reported = {name for name in graph if not plates[name] and not graph.out_degree(name)}
    row = _rows(graph, reported)
    lanes = _lanes(graph, plates)
    points: dict[str, Point] = {}
    left = 0.0
    for lane in lanes:
        names = sorted((name for name in graph if plates[name] == lane), key=lambda n: -row[n])
        width = max(Counter(row[name] for name in names).values())
        left += 2 * MARGIN * len(lane)
        for y, level in groupby(names, row.__getitem__):
            middle = left + (width - 1) / 2
            ordered = sorted(level, key=lambda name: _pull(graph, points, name, middle))
            for at, name in enumerate(ordered):
                points[name] = (middle + at - (len(ordered) - 1) / 2, y)
        left += width + 2 * MARGIN * len(lane)
    boxes = _boxes(lanes, plates, points)
    free = (name for name in graph if not plates[name])
    for name in sorted(free, key=lambda name: (name in reported, -row[name])):
        y, wanted = row[name], _pull(graph, points, name, 0)
        taken = [x for x, other in points.values() if other == y]
        for step in count():
            x = wanted + (-1) ** step * ((step + 1) // 2) / 4
            if all(abs(x - t) >= 1 for t in taken) and not any(b.touches(x, y) for b in boxes):
                points[name] = (x, y)
                break
    return points, boxes


def _rows(graph: nx.DiGraph, reported: set[str]) -> dict[str, int]:
    """Put each variable just above its highest child. Variables may form cycles; cells do not."""
    acyclic = nx.DiGraph()
    acyclic.add_nodes_from(graph)
    for parent, child in graph.edges:
        if not nx.has_path(acyclic, child, parent):
            acyclic.add_edge(parent, child)
    row = {n: y for y, names in enumerate(nx.topological_generations(acyclic)) for n in names}
    for name in sorted(row, key=lambda name: -row[name]):
        children = [child for child in acyclic[name] if child not in reported] or acyclic[name]
        row[name] = min((row[child] - 1 for child in children), default=row[name])
    for name in reported:
        row[name] = max((row[parent] + 1 for parent in acyclic.pred[name]), default=0)
    return row


def _pull(graph: nx.DiGraph, points: Mapping[str, Point], name: str, default: float) -> float:
    placed = [points[other][0] for other in nx.all_neighbors(graph, name) if other in points]
    return sum(placed) / len(placed) if placed else default


def _runs(lanes: Sequence[Plates]) -> Iterator[tuple[str, list[Plates]]]:
    for plate in sorted(frozenset().union(*lanes)):
        for inside, run in groupby(lanes, lambda lane: plate in lane):  # noqa: B023
            if inside:
                yield plate, list(run)


def _lanes(graph: nx.DiGraph, plates: Mapping[str, Plates]) -> Sequence[Plates]:
    """The order that splits the fewest plates, and then has the shortest arrows."""
    lanes = sorted(set(plates.values()) - {frozenset()}, key=sorted)
    if len(lanes) > MOST_LANES_PERMUTED:
        return lanes
    links = Counter((plates[a], plates[b]) for a, b in graph.edges if plates[a] and plates[b])

    def cost(order: Sequence[Plates]) -> tuple[int, int]:
        length = sum(n * abs(order.index(a) - order.index(b)) for (a, b), n in links.items())
        return len(list(_runs(order))), length

    return min(permutations(lanes), key=cost)


def _boxes(
    lanes: Sequence[Plates], plates: Mapping[str, Plates], points: Mapping[str, Point]
) -> list[Box]:
    boxes: list[Box] = []
    depths: list[tuple[list[Plates], int]] = []
    for plate, run in sorted(_runs(lanes), key=lambda found: len(found[1])):
        depth = max((d + 1 for other, d in depths if set(other) & set(run)), default=0)
        depths.append((run, depth))
        xs, ys = zip(*(point for name, point in points.items() if plates[name] in run))
        across, down = HALF_WIDTH + MARGIN * depth, HALF_HEIGHT + MARGIN * depth
        bottom = max(ys) + HALF_HEIGHT + LABEL_MARGIN * (depth + 1)
        boxes.append(Box(plate, min(xs) - across, max(xs) + across, min(ys) - down, bottom))
    return boxes
