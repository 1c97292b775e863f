"""Render a diagram's nodes and labelled edges with Matplotlib. All lengths are in points."""

from functools import lru_cache
from unicodedata import east_asian_width

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

from pfsa._utils.arrays import Floats
from pfsa.plotting.graph import DiagramEdge, DiagramNode
from pfsa.plotting.labels import wrap_items
from pfsa.plotting.layout import (
    POINTS_PER_INCH,
    EdgeRoute,
    GraphLayout,
    LayoutEdge,
    Size,
    compute_layout,
)
from pfsa.plotting.style import BLUE, SECONDARY_COLOR, TEXT_COLOR, use_plot_style

NODE_FONT_SIZE = 11
EDGE_FONT_SIZE = 9.5
CAPTION_FONT_SIZE = 8.5
LINE_SPACING = 1.25
MARGIN = 8
NODE_PADDING = 14, 9
EDGE_LABEL_PADDING = 6, 2
LABEL_CLEARANCE = 4
MIN_NODE_SIZE = 28, 24
CORNER_RADIUS = 6
MIN_FOOTER_CHARACTERS = 60
NODE_LINE_LENGTHS = {"horizontal": 16, "vertical": 28}  # Short along the direction of the layout.
MAX_INLINE_LABEL_LENGTH = 7
DARK_GREY = "#3d4956"
EDGE_COLORMAP = LinearSegmentedColormap.from_list("edges", ["#9aa6b3", SECONDARY_COLOR, DARK_GREY])
CHAIN_SEPARATOR = " → "


@use_plot_style()
def lay_out_diagram(
    nodes: list[DiagramNode], edges: list[DiagramEdge], orientation: str | None
) -> GraphLayout:
    """Without an `orientation`, use the vertical one only where it fits a screen better."""
    max_frequency = max((edge.frequency for edge in edges), default=0) or 1
    layout_edges = [
        LayoutEdge(
            tail=edge.tail,
            head=edge.head,
            # Even an empty label needs a box, or opposite edges would coincide.
            label_size=_measure_text(edge.label_lines or ["1"], EDGE_FONT_SIZE, EDGE_LABEL_PADDING),
            weight=edge.frequency / max_frequency,
        )
        for edge in edges
    ]
    layouts = []
    for candidate in [orientation] if orientation else NODE_LINE_LENGTHS:
        sizes = {node.name: _measure_node(node, candidate) for node in nodes}
        layouts.append(compute_layout(sizes, layout_edges, candidate))
        if layouts[0].screen_scale >= 1:
            break
    return max(layouts, key=lambda layout: layout.screen_scale)


def render_diagram(
    nodes: list[DiagramNode], edges: list[DiagramEdge], layout: GraphLayout, notes: list[str]
) -> Figure:
    """Draw the graph, with `notes` centred below it. In SVG, each shape has an id."""
    graph_width, graph_height = layout.size
    max_characters = max(int(1.7 * graph_width / CAPTION_FONT_SIZE), MIN_FOOTER_CHARACTERS)
    footer = wrap_items(notes, " ", max_characters)
    footer_width, footer_height = _measure_text(footer, CAPTION_FONT_SIZE)
    center_x = graph_width / 2
    footer_offset = footer_height + MARGIN if footer else 0
    half_width = max(center_x, footer_width / 2) + MARGIN
    height = graph_height + footer_offset + 2 * MARGIN
    figure = Figure((2 * half_width / POINTS_PER_INCH, height / POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_xlim(center_x - half_width, center_x + half_width)
    axes.set_ylim(-footer_offset - MARGIN, graph_height + MARGIN)
    axes.set_axis_off()
    max_weight = max((edge.weight for edge in edges), default=0) or 1
    for index, label_position in enumerate(_position_labels(edges, layout)):
        edge = edges[index]
        gid = f"edge-{edge.tail}-{edge.head}-{index}"
        _draw_edge(axes, edge, layout.routes[index], edge.weight / max_weight, gid)
        _draw_edge_label(axes, edge, label_position, gid)
    max_occupancy = max(node.occupancy for node in nodes) or 1
    for node in nodes:
        _draw_node(axes, node, layout, node.occupancy / max_occupancy)
    _draw_text(axes, center_x, -MARGIN, footer, CAPTION_FONT_SIZE, SECONDARY_COLOR)
    return figure


def _format_node_lines(node: DiagramNode, orientation: str) -> tuple[list[str], list[str]]:
    """Return the lines of the text and of the caption."""
    line_length = NODE_LINE_LENGTHS[orientation]
    lines = wrap_items(node.items, CHAIN_SEPARATOR, line_length)
    if "\n" in node.items[0]:  # A table of emissions.
        lines = node.items[0].split("\n")
    return lines, wrap_items([node.caption], "", line_length + 4)


def _measure_node(node: DiagramNode, orientation: str) -> Size:
    lines, caption_lines = _format_node_lines(node, orientation)
    text_width, text_height = _measure_text(lines, NODE_FONT_SIZE, NODE_PADDING)
    caption_width, caption_height = _measure_text(caption_lines, CAPTION_FONT_SIZE, (8, 0))
    min_width, min_height = MIN_NODE_SIZE
    return max(text_width, caption_width, min_width), max(text_height + caption_height, min_height)


def _draw_node(axes: Axes, node: DiagramNode, layout: GraphLayout, shade: float) -> None:
    x, y = layout.node_centers[node.name]
    width, height = layout.node_sizes[node.name]
    fill = 1 - (0.1 + 0.9 * shade) * np.array([0.36, 0.19, 0.02])  # White to blue.
    box = FancyBboxPatch(
        (x - width / 2, y - height / 2),
        width,
        height,
        f"round,pad=0,rounding_size={height / 2 if node.is_marker else CORNER_RADIUS}",
        fc=SECONDARY_COLOR if node.is_marker else fill,
        ec=SECONDARY_COLOR if node.is_marker else BLUE,
        zorder=2,
        clip_on=False,
        gid=f"node-{node.name}",
    )
    axes.add_artist(box)
    lines, caption_lines = _format_node_lines(node, layout.orientation)
    _, text_height = _measure_text(lines, NODE_FONT_SIZE)
    _, caption_height = _measure_text(caption_lines, CAPTION_FONT_SIZE)
    top = y + (text_height + caption_height) / 2
    color = "white" if node.is_marker else TEXT_COLOR
    _draw_text(axes, x, top, caption_lines, CAPTION_FONT_SIZE, DARK_GREY)
    _draw_text(axes, x, top - caption_height, lines, NODE_FONT_SIZE, color)


def _draw_edge(axes: Axes, edge: DiagramEdge, route: EdgeRoute, weight: float, gid: str) -> None:
    line_width = 1.5 if edge.color and not weight else 0.5 + 3 * weight**0.5
    color = edge.color or EDGE_COLORMAP(weight**0.5)
    path_codes = [Path.MOVETO] + [Path.CURVE4] * (len(route.control_points) - 1)
    curve = Path(route.control_points, path_codes)
    axes.add_artist(PathPatch(curve, fill=False, ec=color, lw=line_width, clip_on=False, gid=gid))
    direction = route.arrow_tip - route.control_points[-1]
    base = route.arrow_tip - 1.05 * direction
    normal = direction[::-1] * (1, -1) * (0.3 + 0.09 * line_width)
    corners = [route.arrow_tip, base + normal, base - normal]
    axes.add_artist(Polygon(corners, fc=color, zorder=4, clip_on=False, gid=f"{gid}-arrow"))


def _draw_edge_label(axes: Axes, edge: DiagramEdge, position: Floats, gid: str) -> None:
    x, y = position
    axes.text(
        x,
        y,
        "\n".join(edge.label_lines),
        ha="center",
        va="center",
        size=EDGE_FONT_SIZE,
        color=edge.color or TEXT_COLOR,
        bbox={"fc": "white", "ec": "none", "alpha": 0.9, "pad": 0.8},
        gid=f"{gid}-label",
    )


def _position_labels(edges: list[DiagramEdge], layout: GraphLayout) -> list[Floats]:
    """Move each number onto its edge, where it cannot be taken for the label of another."""
    positions = [route.label_position for route in layout.routes]
    sizes = [_measure_text(edge.label_lines, EDGE_FONT_SIZE) for edge in edges]
    for index, (edge, route) in enumerate(zip(edges, layout.routes, strict=True)):
        text = " ".join(edge.label_lines)
        if ":" in text or not 0 < len(text) <= MAX_INLINE_LABEL_LENGTH or edge.tail == edge.head:
            continue
        curve = route.control_points
        segments = (BezierSegment(curve[i : i + 4]) for i in range(0, len(curve) - 1, 3))
        points = np.vstack([segment(np.linspace(0, 1, 40)) for segment in segments])
        # The label should cover neither the arrowhead, a node nor an earlier label.
        centers = np.array([points[-1], *layout.node_centers.values(), *positions[:index]])
        extents = np.array([(0, 0), *layout.node_sizes.values(), *sizes[:index]]) + sizes[index]
        gaps = abs(points[:, None] - centers) - extents / 2
        clearance = gaps.max(2).min(1).clip(max=LABEL_CLEARANCE)
        distance = np.square(points - route.label_position).sum(1)
        inset = np.divide(sizes[index], 2) - MARGIN / 2  # It must stay within the figure.
        best_point = points[np.lexsort((distance, -clearance))[0]]
        positions[index] = best_point.clip(inset, layout.size - inset)
    return positions


def _draw_text(axes: Axes, x: float, top: float, lines: list[str], size: float, color: str) -> None:
    """Draw centred lines on evenly spaced baselines."""
    for index, line in enumerate(lines):
        baseline = top - size * (LINE_SPACING * index + 0.97)
        axes.text(x, baseline, line, ha="center", size=size, color=color)


def _measure_text(lines: list[str], font_size: float, padding: Size = (0, 0)) -> Size:
    padding_width, padding_height = padding
    width = font_size * max(map(_measure_line, lines), default=0)
    return width + padding_width, LINE_SPACING * font_size * len(lines) + padding_height


@lru_cache(4096)
def _measure_line(line: str) -> float:
    """Measure the width of `line` at a font size of 1."""
    width, _, _ = text_to_path.get_text_width_height_descent(line, FontProperties(size=1), False)
    # The bundled font lacks wide East Asian glyphs, so their width is estimated.
    return width + sum(east_asian_width(character) in "WF" for character in line) / 2
