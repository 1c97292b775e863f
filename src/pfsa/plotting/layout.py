"""Lay out nodes, edges and label boxes with Graphviz. All lengths are in points.

Graphviz gets sizes and never text. It would measure text with the system's fonts, which a plain
server lacks, through a copy of Pango that can crash the process.
"""

from typing import NamedTuple

import numpy as np
from pygraphviz import AGraph

from pfsa._utils.arrays import Floats
from pfsa.models.dot_writer import RANK_DIRECTIONS
from pfsa.plotting.graph import END, START, Reachability

SCREEN_SIZE = 880, 500  # The part of a laptop's screen that a diagram may fill.
POINTS_PER_INCH = 72
EMPTY_LABEL_TEMPLATE = (
    '<<table border="0" cellspacing="0" cellpadding="0" fixedsize="true" width="{:.0f}"'
    ' height="{:.0f}"><tr><td></td></tr></table>>'
)

type Size = tuple[float, float]


class LayoutEdge(NamedTuple):
    tail: str
    head: str
    label_size: Size
    weight: float  # From 0 to 1. An edge of high weight is kept short and straight.


class EdgeRoute(NamedTuple):
    control_points: Floats  # Of cubic Bézier curves that end at the base of the arrowhead.
    arrow_tip: Floats
    label_position: Floats


class GraphLayout(NamedTuple):
    size: Floats
    node_centers: dict[str, Floats]
    node_sizes: dict[str, Size]
    orientation: str
    routes: list[EdgeRoute]

    @property
    def screen_scale(self) -> float:
        """The magnification at which the layout fills a screen."""
        return float((SCREEN_SIZE / self.size.clip(1)).min())


def _find_backward_edges(edges: list[LayoutEdge]) -> set[int]:
    """Break each cycle at a light edge, so that the frequent paths read in one direction."""
    forward = Reachability()
    backward_keys = set()
    for key, edge in sorted(enumerate(edges), key=lambda item: -item[1].weight):
        if edge.tail != edge.head and forward.has_path(edge.head, edge.tail):
            backward_keys.add(key)
        else:
            forward.successors[edge.tail].add(edge.head)
    return backward_keys


def compute_layout(
    node_sizes: dict[str, Size], edges: list[LayoutEdge], orientation: str
) -> GraphLayout:
    graph = AGraph(
        strict=False,
        directed=True,
        rankdir=RANK_DIRECTIONS[orientation],
        nodesep=0.22,
        ranksep=0.22,
    )
    for name, node_size in node_sizes.items():
        width, height = np.divide(node_size, POINTS_PER_INCH)
        graph.add_node(name, label="", shape="box", width=width, height=height, fixedsize=True)
    for name, rank in (START, "source"), (END, "sink"):
        if name in node_sizes:
            graph.add_subgraph([name], rank=rank)
    backward_keys = _find_backward_edges(edges)
    endpoints = [
        (edge.head, edge.tail) if key in backward_keys else (edge.tail, edge.head)
        for key, edge in enumerate(edges)
    ]
    for key, edge in enumerate(edges):
        graph.add_edge(
            *endpoints[key],
            str(key),
            label=EMPTY_LABEL_TEMPLATE.format(*edge.label_size),
            weight=1 + round(9 * edge.weight),
            arrowsize=0.7,
            dir="back" if key in backward_keys else "forward",
        )
    graph.layout("dot")
    routes = []
    for key, (tail, head) in enumerate(endpoints):
        attributes = graph.get_edge(tail, head, str(key)).attr
        # The position starts with "e," or "s,", and the tip at the end or the start of the curve.
        tip, *curve = map(_parse_numbers, attributes["pos"][2:].split())
        control_points = np.array(curve[::-1] if key in backward_keys else curve)
        routes.append(EdgeRoute(control_points, tip, _parse_numbers(attributes["lp"])))
    centers = {name: _parse_numbers(graph.get_node(name).attr["pos"]) for name in node_sizes}
    size = _parse_numbers(graph.graph_attr["bb"])[2:]
    return GraphLayout(size, centers, node_sizes, orientation, routes)


def _parse_numbers(text: str) -> Floats:
    return np.array(text.split(","), np.float64)
