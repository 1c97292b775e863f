"""Build the diagram of a model: each of its states, or a merged graph that fits a screen."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_integer, check_mapping, check_probability
from pfsa.models.automaton_model import AutomatonModel, check_automaton_model
from pfsa.models.delays import Delays
from pfsa.models.dot_writer import check_delays, check_orientation
from pfsa.plotting.context_flows import compute_edge_frequencies, rank_symbols
from pfsa.plotting.graph import DiagramEdge, DiagramNode, Graph, contract_chains, prune_edges
from pfsa.plotting.labels import wrap_items
from pfsa.plotting.layout import GraphLayout
from pfsa.plotting.merged_graph import MergedGraphBuilder
from pfsa.plotting.picture import Picture
from pfsa.plotting.render import MARGIN, lay_out_diagram, render_diagram
from pfsa.plotting.state_graph import (
    StateGraphBuilder,
    count_contractible_states,
    format_state_history,
)
from pfsa.sequences.symbol_table import Label

MAX_DRAWN_STATES = 100
MAX_DRAWN_EDGES = 400  # Graphviz takes minutes for a dense graph with many more.
MAX_DEFAULT_STATES = 20  # A larger model is merged.
MAX_UNCONTRACTED_STATES = 6  # A model this small is not merged for its chains and runs.
DEFAULT_NODE_LIMITS = 20, 17, 14, 12, 10, 8  # The first whose diagram fits a screen applies.
MIN_SCREEN_SCALE = 0.85
DEFAULT_MIN_GAIN = 0.015
DETAILED_MIN_GAIN = 0.002
EDGE_FRACTION_PER_GAIN = 0.5  # Relates the lightest edge of a merged diagram to its detail.
EDGES_PER_NODE = 2
EXTRA_EDGES = 10

Edge = tuple[int, Label | None]  # A state and a symbol; None is the end of a trace.


@dataclass(frozen=True)
class Diagram(Picture):
    """A diagram of a model, which a notebook displays as SVG.

    Attributes
    ----------
    nodes : list of DiagramNode
        The states or groups of states, and the markers for the start and the end.
    edges : list of DiagramEdge
        The drawn transitions. Those with the same source and target are merged.
    notes : list of str
        Sentences drawn below the diagram, which say what it merges and omits.
    is_merged : bool
        Whether the nodes stand for the latest symbols, and not for single states.
    orientation : str or None
        "horizontal", "vertical", or None for the one that fits a screen better.
    """

    nodes: list[DiagramNode] = field(repr=False)
    edges: list[DiagramEdge] = field(repr=False)
    notes: list[str]
    is_merged: bool
    orientation: str | None = field(repr=False)

    @property
    def size(self) -> tuple[float, float]:
        """The width and the height without the notes, in points."""
        width, height = self._layout.size + 2 * MARGIN
        return float(width), float(height)

    @cached_property
    def _layout(self) -> GraphLayout:
        return lay_out_diagram(self.nodes, self.edges, self.orientation)

    def _render_figure(self) -> Figure:
        return render_diagram(self.nodes, self.edges, self._layout, self.notes)


def draw(
    model: AutomatonModel,
    max_states: int | None = None,
    *,
    orientation: str | None = None,
    min_probability: float | None = None,
    delays: bool = False,
    labels: Mapping[Edge, str] | None = None,
    highlight: Mapping[Edge, str] | None = None,
) -> Diagram:
    """Draw the whole behaviour of a model.

    A small model has a node for each state. In a larger one, a node merges the states that follow
    the same latest symbols, and a run or a chain of symbols is one node. Line widths show
    transition frequencies, and shades show occupancy. `labels` and `highlight` identify a
    transition as `(state, symbol)`, with the symbol None for the end of a trace.

    Parameters
    ----------
    model : PFSA or HMM
        The model to draw.
    max_states : int, optional
        The maximum number of nodes, from 1 to 100. A model with more states is merged. By default
        the diagram fits a screen, and shows every symbol that makes up 1% of the data.
    orientation : {"horizontal", "vertical"}, optional
        The direction of the diagram. By default, the one that fits a screen better.
    min_probability : float, optional
        Omit the less probable transitions, except those that keep the diagram connected or show a
        frequent symbol. By default, the rarest are omitted from a crowded diagram.
    delays : bool, default False
        Label each transition with its mean delay, and let its width show its total waiting time.
        The model must have been learned from data with times.
    labels : mapping of (int, label) to str, optional
        Text to show in place of a transition's probability. A merged diagram shows it only for
        highlighted transitions.
    highlight : mapping of (int, label) to str, optional
        Matplotlib colours for up to 100 transitions. These are always drawn, separately.

    Returns
    -------
    Diagram
        The diagram, with the methods `save` and `svg`.
    """
    model = check_automaton_model(model)
    if max_states is not None:
        max_states = check_integer("max_states", max_states, 1, MAX_DRAWN_STATES)
    if min_probability is not None:
        min_probability = check_probability("min_probability", min_probability)
    texts = _resolve_edge_keys(model, "labels", labels)
    colors = _resolve_edge_keys(model, "highlight", highlight)
    if len(colors) > MAX_DRAWN_STATES:
        raise InputError(
            f"{format_option('highlight')} must have at most {MAX_DRAWN_STATES} transitions,"
            f" not {len(colors):,}."
        )
    for color in colors.values():
        if not is_color_like(color):
            raise InputError(
                f"{color!r} in {format_option('highlight')} is not a colour: give a name or"
                " #rrggbb."
            )
    builder = DiagramBuilder(
        model=model,
        orientation=None if orientation is None else check_orientation(orientation),
        min_probability=min_probability,
        delays=check_delays(model, delays),
        texts=texts,
        colors=colors,
    )
    if max_states is None:
        return builder.draw_default()
    if model.n_states <= max_states:
        return builder.draw_states()
    return builder.draw_merged(max_states, DETAILED_MIN_GAIN)


@dataclass(frozen=True)
class DiagramBuilder:
    """Draws one model at any level of detail, with validated options."""

    model: AutomatonModel
    orientation: str | None = None
    min_probability: float | None = None
    delays: Delays | None = None
    texts: Mapping[int, str] = field(default_factory=dict)  # By edge index.
    colors: Mapping[int, str] = field(default_factory=dict)  # By edge index.

    def draw_default(self) -> Diagram:
        """Draw the most detailed diagram that is legible on one screen."""
        if self.model.n_states <= MAX_DEFAULT_STATES:
            diagram = self.draw_states()
            if self._is_annotated or (self._fits_screen(diagram) and not self._is_contractible):
                return diagram
        for max_nodes in DEFAULT_NODE_LIMITS:
            diagram = self.draw_merged(max(max_nodes, self.min_nodes))
            if max_nodes <= self.min_nodes or self._fits_screen(diagram):
                break
        return diagram

    def draw_states(self) -> Diagram:
        graph = self._prune_edges(self._state_builder.build_graph(), 0)
        return self._create_diagram(graph, [], is_merged=False)

    def draw_merged(
        self, max_nodes: int, min_gain: float = DEFAULT_MIN_GAIN, has_histories: bool = True
    ) -> Diagram:
        state_builder = self._state_builder
        builder = MergedGraphBuilder(
            self.model, state_builder.frequency, max_nodes, min_gain, self.delays, has_histories
        )
        annotations = {
            edge: (self._format_annotation(edge), color) for edge, color in self.colors.items()
        }
        graph = self._prune_edges(
            builder.build_graph(annotations), EDGE_FRACTION_PER_GAIN * min_gain
        )
        if self.delays is None:  # A chain would hide the delays within it.
            graph = contract_chains(graph)
        n_nodes = sum(not node.is_marker for node in graph.nodes)
        notes = [
            f"{format_count(self.model.n_states, 'state')}, drawn as"
            f" {format_count(n_nodes, 'node')} by the latest symbols."
        ]
        if builder.has_runs:
            notes.append("× gives the length of 90% of the runs.")
        return self._create_diagram(graph, notes, is_merged=True)

    @cached_property
    def min_nodes(self) -> int:
        """A node for each frequent symbol, and one for the others."""
        _, n_frequent = rank_symbols(self.model, self._state_builder.frequency)
        return n_frequent + 1

    @cached_property
    def _state_builder(self) -> StateGraphBuilder:
        frequency = compute_edge_frequencies(self.model)
        return StateGraphBuilder(self.model, frequency, self.delays, self.texts, self.colors)

    @property
    def _is_annotated(self) -> bool:
        return bool(self.texts or self.colors)

    @property
    def _is_contractible(self) -> bool:
        n_contractible = count_contractible_states(self.model, self._state_builder.frequency)
        return MAX_UNCONTRACTED_STATES < self.model.n_states <= 2 * n_contractible

    def _fits_screen(self, diagram: Diagram) -> bool:
        """Test the better orientation, so that the option does not change the level of detail."""
        if self.orientation is not None:
            diagram = replace(diagram, orientation=None)
        return diagram._layout.screen_scale >= MIN_SCREEN_SCALE

    def _format_annotation(self, edge: int) -> list[str]:
        state = int(self.model.edges.state[edge])
        history = format_state_history(self.model, state)
        source = f"after {history}" if history else f"in state {state}"
        return wrap_items([source], "") + wrap_items(
            [self._state_builder.format_transition(edge)], "", 40
        )

    def _prune_edges(self, graph: Graph, min_fraction: float) -> Graph:
        if self.min_probability is not None:
            return prune_edges(graph, self.min_probability, 0, MAX_DRAWN_EDGES)
        max_edges = EDGES_PER_NODE * len(graph.nodes) + EXTRA_EDGES
        return prune_edges(graph, 0, min_fraction, max_edges)

    def _create_diagram(self, graph: Graph, notes: list[str], is_merged: bool) -> Diagram:
        return Diagram(
            nodes=graph.nodes,
            edges=graph.edges,
            notes=[*notes, *self._generate_edge_notes(graph)],
            is_merged=is_merged,
            orientation=self.orientation,
        )

    def _generate_edge_notes(self, graph: Graph) -> Iterator[str]:
        if self.delays is not None:
            yield "Labels are mean delays, and widths show the total waiting time."
        if graph.omitted_edges:
            fraction = sum(edge.frequency for edge in graph.omitted_edges)
            percentage = "under 0.1%" if fraction < 0.001 else f"{fraction:.1%}"
            count_text = format_count(len(graph.omitted_edges), "less frequent transition")
            yield f"Not drawn: {count_text}, with {percentage} of the steps."


def _resolve_edge_keys(
    model: AutomatonModel, name: str, values: Mapping[Edge, str] | None
) -> dict[int, str]:
    """Validate the option `name`, and replace its (state, symbol) keys with edge indices."""
    symbol_table = model.symbol_table
    option = format_option(name)
    text_by_index: dict[int, str] = {}
    for key, value in check_mapping(name, values).items():
        if not isinstance(key, tuple) or len(key) != 2:
            raise InputError(f"A key of {option} must be a (state, symbol) pair, not {key!r}.")
        state, label = key
        state = check_integer(f"A state in {option}", state)
        if value is None:
            raise InputError(f"The value for {key!r} in {option} must be a string, not None.")
        code = symbol_table.end_code if label is None else symbol_table.label_to_code.get(label)
        indices = np.flatnonzero((model.edges.state == state) & (model.edges.symbol == code))
        if not len(indices):
            raise InputError(f"State {state} in {option} has no transition for {label!r}.")
        text = "".join(character if character.isprintable() else " " for character in str(value))
        text_by_index |= dict.fromkeys(indices.tolist(), text)
    return text_by_index
