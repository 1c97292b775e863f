"""Draw the report's diagram at each level of detail, with the contents of its nodes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pfsa.measures.confidence import compute_proportion_intervals
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.delays import Delays
from pfsa.models.pfsa import PFSA
from pfsa.plotting.diagram import DETAILED_MIN_GAIN, Diagram, DiagramBuilder
from pfsa.plotting.graph import DiagramNode
from pfsa.plotting.render import CHAIN_SEPARATOR
from pfsa.report.context import (
    DiagramContext,
    DiagramImage,
    DiagramView,
    NodeContext,
    TransitionContext,
)

MAX_DETAILED_NODES = 40
MAX_UNMERGED_STATES = 60  # Half as many with delays, which double the time to render a level.
MAX_STATES_PER_NODE = 6
MIN_STATE_FRACTION = 0.01  # Of its node, for a state to be listed.
MAX_PHONE_WIDTH = 400  # In points.
STANDARD_LEVEL = "Standard"


def build_diagram_context(model: AutomatonModel, delays: Delays | None) -> DiagramContext:
    """Draw each level with probabilities, and again with `delays` if they are given."""
    diagrams = _draw_levels(DiagramBuilder(model), MAX_UNMERGED_STATES // (2 if delays else 1))
    views = [_build_view(model, level, "Probability", diagram) for level, diagram in diagrams]
    levels = [view.level for view in views]
    if delays is not None:
        delay_builder = DiagramBuilder(model, delays=delays)
        views += [
            _build_view(model, level, "Delay", _draw_level(delay_builder, level))
            for level in levels
        ]
    return DiagramContext(
        levels=levels,
        label_kinds=list(dict.fromkeys(view.label_kind for view in views)),
        views=views,
        has_merged_view=any(diagram.is_merged for _, diagram in diagrams),
    )


def _draw_levels(builder: DiagramBuilder, max_unmerged_states: int) -> list[tuple[str, Diagram]]:
    """Draw the standard diagram, and the levels that are coarser or finer than it."""
    standard = builder.draw_default()
    n_states = builder.model.n_states
    finer_levels = ["Detailed"] * (n_states > MAX_DETAILED_NODES // 2)
    finer_levels += ["All states"] * (n_states <= max_unmerged_states)
    diagrams = [(STANDARD_LEVEL, standard)]
    for level in finer_levels if standard.is_merged else []:
        diagram = _draw_level(builder, level)
        _, previous = diagrams[-1]
        if not diagram.is_merged or len(diagram.edges) > len(previous.edges):
            diagrams.append((level, diagram))
    overview = _draw_level(builder, "Last symbol")
    is_distinct = n_states > 1 and overview.nodes != standard.nodes
    return [("Last symbol", overview)] * is_distinct + diagrams


def _draw_level(builder: DiagramBuilder, level: str) -> Diagram:
    match level:
        case "Last symbol":
            return builder.draw_merged(builder.min_nodes, has_histories=False)
        case "Detailed":
            max_nodes = max(MAX_DETAILED_NODES, builder.min_nodes)
            return builder.draw_merged(max_nodes, DETAILED_MIN_GAIN)
        case "All states":
            return builder.draw_states()
    return builder.draw_default()


def _build_view(
    model: AutomatonModel, level: str, label_kind: str, diagram: Diagram
) -> DiagramView:
    is_default = (level, label_kind) == (STANDARD_LEVEL, "Probability")
    bare_diagram = replace(diagram, notes=[])
    image = _render_image(bare_diagram)
    narrow_image = None
    if is_default and image.width > MAX_PHONE_WIDTH:
        vertical_diagram = replace(bare_diagram, orientation="vertical")
        if vertical_diagram.size[0] < bare_diagram.size[0]:
            narrow_image = _render_image(vertical_diagram)
    return DiagramView(
        level=level,
        label_kind=label_kind,
        is_default=is_default,
        is_merged=diagram.is_merged,
        image=image,
        narrow_image=narrow_image,
        notes=diagram.notes,
        nodes=[_build_node(model, diagram, node) for node in diagram.nodes if not node.is_marker],
    )


def _render_image(diagram: Diagram) -> DiagramImage:
    # An id would repeat among the diagrams of a page. In SVG text, "<" is always escaped.
    svg = diagram.svg().replace('<g id="node-', '<g data-node="')
    width, height = diagram.size
    return DiagramImage(svg.replace('<g id="edge-', '<g data-edge="'), width, height)


def _build_node(model: AutomatonModel, diagram: Diagram, node: DiagramNode) -> NodeContext:
    states = sorted(node.state_occupancy, key=lambda state: -node.state_occupancy[state])
    fractions = {
        state: node.state_occupancy[state] / node.occupancy if diagram.is_merged else 1.0
        for state in states[:MAX_STATES_PER_NODE]
    }
    min_fraction = min(MIN_STATE_FRACTION, max(fractions.values(), default=math.inf))
    return NodeContext(
        name=node.name,
        text=CHAIN_SEPARATOR.join(node.items),
        caption=node.caption,
        occupancy=node.occupancy,
        transitions=list(_build_transitions(model, diagram, node)) if diagram.is_merged else [],
        state_fractions={state: x for state, x in fractions.items() if x >= min_fraction},
    )


def _build_transitions(
    model: AutomatonModel, diagram: Diagram, node: DiagramNode
) -> Iterator[TransitionContext]:
    symbols = {head.name: head.items[0] for head in diagram.nodes}
    edges = [edge for edge in diagram.edges if edge.tail == node.name]
    for edge in sorted(edges, key=lambda edge: -edge.probability):
        interval = None
        if isinstance(model, PFSA) and model.counts is not None:
            n_trials = model.counts.sum() * edge.frequency / edge.probability
            low, high = compute_proportion_intervals(edge.probability, np.array(n_trials))
            interval = float(low), float(high)
        yield TransitionContext(symbols[edge.head], None, edge.probability, interval)
