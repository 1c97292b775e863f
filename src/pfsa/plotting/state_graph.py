"""Build the graph that has a node for each state of a model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pfsa._utils.arrays import Array, Floats, argmax_by_group, sum_by_group
from pfsa.measures.state_labels import History, find_identifying_histories
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.delays import Delays
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.plotting.context_flows import find_repeating_symbols, has_visible_start, rank_symbols
from pfsa.plotting.graph import END, START, DiagramEdge, DiagramNode, Graph, build_graph
from pfsa.plotting.labels import (
    MAX_LINE_LENGTH,
    format_edge_probability,
    format_mean_delay,
    format_symbol,
    truncate_start,
    wrap_items,
)
from pfsa.sequences.label_formatting import format_history

MAX_LISTED_SYMBOLS = 4  # Of an edge or a state, unless more are needed to show each frequent one.
MAX_LISTED_LINES = 8
MIN_ENTRY_FRACTION = 0.2
MIN_EMISSION_RATIO = 0.01  # Of a listed symbol to the most probable one of its state.


def find_entry_symbols(model: AutomatonModel) -> dict[int, int]:
    """Map each state that only one event leads to, to the code of that event."""
    edges = model.edges.select(model.edges.probability > 0)
    target, symbol = np.unique([edges.target, edges.symbol], axis=1)
    is_unique = np.bincount(target)[target] == 1
    return dict(zip(target[is_unique].tolist(), symbol[is_unique].tolist(), strict=True))


def count_contractible_states(model: AutomatonModel, frequency: Floats) -> int:
    """Count the states that only continue a run, or a chain of certain transitions."""
    edges = model.edges
    edges = edges.select((edges.probability > 0) & (edges.state != edges.target))
    edges = edges.select(np.bincount(edges.target)[edges.target] == 1)
    is_repeating = find_repeating_symbols(model, frequency)
    entry_symbols = find_entry_symbols(model)
    return sum(
        probability == 1 or (is_repeating[symbol] and entry_symbols.get(state) == symbol)
        for state, symbol, _, probability in zip(*edges, strict=True)
    )


def format_state_history(model: AutomatonModel, state: int) -> str:
    """Format the shortest history that identifies a state; empty if it has none."""
    history = _find_history(model, state)
    if not history:
        return ""
    return truncate_start(format_history(history, model.symbol_table), 2 * MAX_LINE_LENGTH)


def _find_history(model: AutomatonModel, state: int) -> History:
    if not isinstance(model, PFSA):
        return ()
    end_code = model.symbol_table.end_code
    (histories,) = find_identifying_histories(model.edges, model.scorer, end_code, [state], 1)
    return histories[0] if histories else ()


@dataclass(frozen=True)
class StateGraphBuilder:
    model: AutomatonModel
    frequency: Floats  # By edge.
    delays: Delays | None
    texts: Mapping[int, str]  # By edge, in place of the probability.
    colors: Mapping[int, str]  # By edge.

    def build_graph(self) -> Graph:
        occupancy = sum_by_group(self.model.edges.state, self.frequency).tolist()
        nodes = [self._build_node(state, value) for state, value in enumerate(occupancy)]
        return build_graph(nodes, [*self._build_start_edges(), *self._build_edges()])

    def format_transition(self, edge: int, has_symbol: bool = True) -> str:
        value = format_edge_probability(self.model.edges.probability[edge])
        if self.delays is not None:
            value = format_mean_delay(self.delays, np.array([edge]), np.ones(1))
        value = self.texts.get(edge, value)
        code = self.model.edges.symbol[edge]
        if code == self.model.symbol_table.end_code or not has_symbol:
            return value
        name = format_symbol(self.model.symbol_table, code)
        return f"{name}: {value}" if value else name

    @cached_property
    def _emissions(self) -> Floats | None:
        """The table of an ordinary HMM, whose symbols are drawn inside its states."""
        is_annotated = self.texts or self.colors
        return self.model.emissions if isinstance(self.model, HMM) and not is_annotated else None

    @cached_property
    def _node_symbols(self) -> dict[int, int]:
        """The codes that label states and not edges, where each edge would repeat a long name."""
        table = self.model.symbol_table
        has_histories = isinstance(self.model, PFSA) and self.model.n_states > 1
        if table.has_single_character_labels or not has_histories:
            return {}
        entry_symbols = find_entry_symbols(self.model)
        return {state: code for state, code in entry_symbols.items() if code != table.end_code}

    @cached_property
    def _is_main_edge(self) -> Array:
        """Whether each edge is the most frequent one of a frequent symbol."""
        symbol = self.model.edges.symbol
        codes, n_frequent = rank_symbols(self.model, self.frequency)
        is_main = np.zeros(len(symbol), np.bool_)
        is_main[argmax_by_group(symbol, self.frequency)] = True
        return is_main & np.isin(symbol, codes[:n_frequent])

    def _build_node(self, state: int, occupancy: float) -> DiagramNode:
        caption = f"state {state}"
        if self._emissions is not None:
            text = "\n".join(self._format_emissions(state, self._emissions[state]))
        elif isinstance(self.model, HMM):
            text = self._format_entry_symbols(state)
        elif state in self._node_symbols:
            text = format_symbol(self.model.symbol_table, self._node_symbols[state])
        else:
            text = format_state_history(self.model, state)
        return DiagramNode(
            name=str(state),
            items=(text or caption,),
            caption=caption if text else "",
            occupancy=occupancy,
            state_occupancy={state: occupancy},
        )

    def _format_entry_symbols(self, state: int) -> str:
        """Format the symbols that usually lead to a hidden state, which no history identifies."""
        edges = self.model.edges
        inflow = sum_by_group(edges.symbol, self.frequency * (edges.target == state))
        inflow = inflow[: len(self.model.alphabet)]
        codes = np.argsort(-inflow, kind="stable")[:MAX_LISTED_SYMBOLS]
        codes = codes[inflow[codes] > MIN_ENTRY_FRACTION * inflow.sum()]
        return " | ".join(format_symbol(self.model.symbol_table, code) for code in codes)

    def _format_emissions(self, state: int, probabilities: Floats) -> list[str]:
        edges = self.model.edges
        main_codes = edges.symbol[self._is_main_edge & (edges.state == state)]
        codes = np.argsort(-probabilities[: len(self.model.alphabet)], kind="stable")
        is_listed = probabilities[codes] > MIN_EMISSION_RATIO * probabilities[codes[0]]
        is_listed[MAX_LISTED_SYMBOLS:] = False
        return _arrange_lines(
            [
                f"{format_symbol(self.model.symbol_table, code)}:"
                f" {format_edge_probability(probabilities[code])}"
                for code in codes[is_listed | np.isin(codes, main_codes)]
            ]
        )

    def _build_start_edges(self) -> Iterator[DiagramEdge]:
        if not has_visible_start(self.model):
            return
        start = self.model.automaton.start
        is_end = self.model.edges.symbol == self.model.symbol_table.end_code
        for state in np.flatnonzero(start).tolist():
            frequency = float(start[state] * self.frequency[is_end].sum())
            yield DiagramEdge(
                tail=START,
                head=str(state),
                label_lines=[format_edge_probability(start[state])] if start[state] < 1 else [],
                probability=float(start[state]),
                frequency=0.0,  # It emits no symbol, so it is not a step.
                weight=frequency if self.delays is None else 0.0,
            )

    def _build_edges(self) -> Iterator[DiagramEdge]:
        """Join the transitions with the same endpoints, except for the highlighted ones."""
        state, symbol, target, probability = self.model.edges
        groups = defaultdict(list)
        for edge in np.argsort(-probability, kind="stable").tolist():
            head = END if symbol[edge] == self.model.symbol_table.end_code else str(target[edge])
            if probability[edge] > 0 or edge in self.colors:
                groups[str(state[edge]), head, edge if edge in self.colors else None].append(edge)
        weights = self.frequency if self.delays is None else self.delays.total
        for (tail, head, _), edges in groups.items():
            has_symbols = self._emissions is None and target[edges[0]] not in self._node_symbols
            color = self.colors.get(edges[0])
            yield DiagramEdge(
                tail=tail,
                head=head,
                label_lines=self._format_edge_label(edges, has_symbols),
                probability=float(probability[edges].sum()),
                frequency=float(self.frequency[edges].sum()),
                weight=float(weights[edges].sum()),
                is_required=bool(color or (has_symbols and self._is_main_edge[edges].any())),
                color=color,
            )

    def _format_edge_label(self, edges: list[int], has_symbols: bool) -> list[str]:
        probability = self.model.edges.probability
        if self._emissions is not None:
            return [format_edge_probability(probability[edges].sum())]
        is_listed = self._is_main_edge[edges]
        is_listed[: MAX_LISTED_SYMBOLS - (len(edges) > MAX_LISTED_SYMBOLS)] = True
        items = [self.format_transition(edge, has_symbols) for edge in np.array(edges)[is_listed]]
        if n_omitted := np.count_nonzero(~is_listed):
            total = format_edge_probability(probability[edges][~is_listed].sum())
            items.append(f"{n_omitted:,} more" + (f": {total}" if self.delays is None else ""))
        return _arrange_lines(items)


def _arrange_lines(items: list[str]) -> list[str]:
    """Give each item its own lines or, if they are many, fill wider ones."""
    if len(items) > MAX_LISTED_LINES:
        return wrap_items(items, ",  ", 3 * MAX_LINE_LENGTH)
    return [line for item in items for line in wrap_items([item], "", MAX_LINE_LENGTH + 6)]
