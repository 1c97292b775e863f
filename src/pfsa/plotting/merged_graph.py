"""Build the graph whose nodes merge a model's states by the latest symbols."""

import math
from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa._utils.formatting import format_count
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.delays import Delays
from pfsa.plotting.context_flows import Context, ContextFlows, rank_symbols
from pfsa.plotting.context_selection import find_longest_suffix, select_contexts
from pfsa.plotting.graph import END, START, DiagramEdge, DiagramNode, Graph, build_graph
from pfsa.plotting.labels import (
    MAX_LINE_LENGTH,
    format_edge_probability,
    format_mean_delay,
    format_symbol,
)

MAX_SYMBOL_FRACTION = 0.7  # Of the nodes, up to which rare symbols get their own.
MIN_FREQUENCY_PER_GAIN = 0.25
MAX_STATES_PER_NODE = 8
ROUNDING_TOLERANCE = 1e-8


class MergedGraphBuilder:
    """Divides the steps of a model among at most `max_nodes` contexts."""

    def __init__(
        self,
        model: AutomatonModel,
        frequency: Floats,
        max_nodes: int,
        min_gain: float,
        delays: Delays | None = None,
        has_histories: bool = True,
    ) -> None:
        self.model = model
        self.delays = delays
        ranked_codes, n_frequent = rank_symbols(model, frequency)
        totals = sum_by_group(model.edges.symbol, frequency)
        # A symbol adds information in proportion to its frequency, as a longer context does.
        n_notable = int(np.count_nonzero(totals[ranked_codes] >= MIN_FREQUENCY_PER_GAIN * min_gain))
        n_classes = 1 + max(n_frequent, min(n_notable, int(MAX_SYMBOL_FRACTION * max_nodes)))
        n_classes = min(n_classes, max_nodes, len(ranked_codes))
        codes = ranked_codes[: n_classes - (n_classes < len(ranked_codes))]
        self.flows = ContextFlows(model, frequency, codes)
        self.class_names = [
            *(format_symbol(model.symbol_table, code) for code in codes),
            format_count(len(ranked_codes) - len(codes), "other symbol"),
            START,
        ]
        max_added = max_nodes - n_classes if has_histories else 0
        contexts = select_contexts(self.flows, max_added, min_gain)
        self.masses = _compute_exclusive_masses(self.flows, contexts)
        self.names = {context: f"n{index}" for index, context in enumerate(contexts)}
        self.names[self.flows.boundary_class,] = START

    def build_graph(self, annotations: Mapping[int, tuple[list[str], str]]) -> Graph:
        """Build the graph, with an extra edge for each annotation: label lines and a colour."""
        contexts = [context for context, mass in self.masses.items() if mass.any()]
        edges = [edge for context in contexts for edge in self._build_edges(context)]
        edges += [self._build_annotation(edge, *style) for edge, style in annotations.items()]
        names = {self.names[context] for context in contexts} | {edge.head for edge in edges}
        nodes = [self._build_node(c) for c, name in self.names.items() if name in names - {START}]
        return build_graph(nodes, edges)

    @property
    def has_runs(self) -> bool:
        return any(self._is_run(context) and mass.any() for context, mass in self.masses.items())

    def _find_next_context(self, context: Context, symbol_class: int) -> Context:
        if self.flows.is_in_run(context, symbol_class):
            return context
        return find_longest_suffix((*context, symbol_class), self.masses)

    def _find_head(self, context: Context, symbol_class: int) -> str:
        if symbol_class == self.flows.boundary_class:
            return END
        return self.names[self._find_next_context(context, symbol_class)]

    def _is_run(self, context: Context) -> bool:
        """Test whether the node's label replaces its loop. With delays, the loop shows its own."""
        last = context[-1]
        is_repeating = self.delays is None and last in self.flows.run_contexts
        return is_repeating and self._find_next_context(context, last) == context

    def _build_node(self, context: Context) -> DiagramNode:
        mass = self.masses[context]
        text = self.class_names[context[-1]]
        if self._is_run(context):
            low, high = self.flows.compute_run_range(context[-1], mass)
            text += _format_run_range(low, high, self.model.origin.get("sequence_length"))
        states = np.argsort(-mass[: self.model.n_states], kind="stable")[:MAX_STATES_PER_NODE]
        return DiagramNode(
            name=self.names[context],
            items=(text,),
            caption=self._format_caption(context),
            occupancy=float(mass.sum()),
            state_occupancy={int(state): float(mass[state]) for state in states if mass[state]},
        )

    def _format_caption(self, context: Context) -> str:
        """Format the symbols before the last, as far as they fit in a line or two."""
        items = []
        for symbol_class, run in groupby(context[:-1]):
            name = self.class_names[symbol_class]
            name = name if len(name) <= MAX_LINE_LENGTH else f"{name[: MAX_LINE_LENGTH - 1]}…"
            length = len(list(run))
            is_open_run = length > 1 and symbol_class in self.flows.run_contexts
            items += [f"{name}×2+"] if is_open_run else [name] * length
        n_items = len(items)
        while len(items) > 1 and len(" ".join(items)) > MAX_LINE_LENGTH:
            del items[0]
        return " ".join(["after", *["…"] * (len(items) < n_items), *items]) if items else ""

    def _build_edges(self, context: Context) -> Iterator[DiagramEdge]:
        flows = self.flows
        frequency = self.masses[context][self.model.edges.state] * flows.edge_probability
        totals = flows.emissions @ self.masses[context]
        if self._is_run(context):
            totals[context[-1]] = 0
        for symbol_class in np.flatnonzero(totals).tolist():
            probability = float(totals[symbol_class] / totals.sum())
            weight = float(totals[symbol_class])
            label = format_edge_probability(probability) if probability < 1 else ""
            if self.delays is not None:
                indices: Ints = np.flatnonzero(flows.edge_class == symbol_class)
                label = format_mean_delay(self.delays, indices, frequency[indices])
                weight = float(np.nan_to_num(self.delays.mean[indices]) @ frequency[indices])
            yield DiagramEdge(
                tail=self.names[context],
                head=self._find_head(context, symbol_class),
                label_lines=[label] if label else [],
                probability=probability,
                frequency=float(totals[symbol_class]),
                weight=weight,
            )

    def _build_annotation(self, edge: int, label_lines: list[str], color: str) -> DiagramEdge:
        """Draw one transition of the model, from the node that holds most of its state."""
        state = self.model.edges.state[edge]
        context = max(self.masses, key=lambda c: (self.masses[c][state], self.masses[c].sum()))
        return DiagramEdge(
            tail=self.names[context],
            head=self._find_head(context, int(self.flows.edge_class[edge])),
            label_lines=label_lines,
            probability=float(self.model.edges.probability[edge]),
            frequency=0.0,  # The merged edge beside it includes its steps.
            weight=0.0,
            is_required=True,
            color=color,
        )


def _compute_exclusive_masses(
    flows: ContextFlows, contexts: list[Context]
) -> dict[Context, Floats]:
    """Subtract from each context's mass that of the longer contexts that end with it."""
    masses = {context: flows.compute_mass(context).copy() for context in contexts}
    for context in contexts:
        if len(context) > 1:
            masses[find_longest_suffix(context[1:], masses)] -= flows.compute_mass(context)
    for context, mass in masses.items():
        mass[mass < ROUNDING_TOLERANCE * flows.compute_mass(context)] = 0
    return masses


def _format_run_range(low: float, high: float, sequence_length: int | None) -> str:
    """Format the suffix of a run's label. No run outlasts a sequence."""
    low, high = (min(length, sequence_length or math.inf) for length in (low, high))
    if math.isinf(low):
        return " repeated"
    if math.isinf(high):
        return f" ×{low:,}+"
    if low == high:
        return f" ×{low:,}" if low > 1 else ""
    return f" ×{low:,}–{high:,}"
