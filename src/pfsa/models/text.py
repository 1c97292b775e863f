"""Format a `PFSA` or an `HMM` as a few lines of plain text."""

from collections.abc import Iterable

import numpy as np

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa._utils.formatting import format_count
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.pfsa_base import PFSABase
from pfsa.sequences.label_formatting import format_code, format_history
lazy from pfsa.measures.state_labels import find_identifying_histories


def format_model_summary(model: AutomatonModel, max_states: int = 12, max_edges: int = 6) -> str:
    """Format the heading, then the most probable transitions of the first states."""
    lines = [format_model_heading(model)]
    n_shown = min(model.n_states, max_states)
    for state in range(n_shown):
        lines.append(f"  {state}: {format_state_edges(model, state, max_edges)}")
    if n_shown < model.n_states:
        lines.append(f"  and {format_count(model.n_states - n_shown, 'more state')}")
    return "\n".join(lines)


def format_model_heading(model: AutomatonModel) -> str:
    kind = "traces" if model.traces else "a stream"
    states = format_count(model.n_states, "state")
    symbols = format_count(len(model.alphabet), "symbol")
    return f"{type(model).__name__} of {kind}, with {states} and {symbols}"


def compute_state_occupancy(model: AutomatonModel) -> Floats:
    """Compute each state's fraction of the counts or, without counts, its stationary mass."""
    if model.counts is None:
        return model.stationary()
    return sum_by_group(model.edges.state, model.counts / model.counts.sum())


def find_most_visited_states(model: AutomatonModel, max_states: int) -> Ints:
    """List up to `max_states` states by decreasing occupancy, or by index if all of them fit."""
    if model.n_states <= max_states:
        return np.arange(model.n_states)
    return np.argsort(-compute_state_occupancy(model), kind="stable")[:max_states]


def find_most_probable_edges(model: AutomatonModel, state: int, max_edges: int) -> tuple[Ints, int]:
    """Find up to `max_edges` edge indices of `state`, sorted by symbol, and the number omitted."""
    probability = model.edges.probability
    outgoing = np.arange(*model.edges.state.searchsorted([state, state + 1]))
    outgoing = outgoing[probability[outgoing] > 0]
    most_probable = outgoing[np.argsort(-probability[outgoing], kind="stable")[:max_edges]]
    return np.sort(most_probable), len(outgoing) - len(most_probable)


def format_state_edges(model: AutomatonModel, state: int, max_edges: int) -> str:
    """Format the most probable transitions of `state`, sorted by symbol."""
    edges = model.edges
    indices, n_omitted = find_most_probable_edges(model, state, max_edges)
    items = []
    for index in indices:
        code = edges.symbol[index]
        symbol_text = format_code(model.symbol_table, code)
        target_text = "" if code == model.symbol_table.end_code else f" -> {edges.target[index]}"
        items.append(f"{symbol_text}{target_text} ({edges.probability[index]:.3g})")
    return ", ".join(items) + (f", and {n_omitted:,} more" if n_omitted else "")


def format_state_labels(
    model: PFSABase, states: Iterable[int], max_histories: int = 2
) -> list[str]:
    """Format each state's identifying histories, separated by " | "; empty if it has none."""
    return [
        " | ".join(format_history(history, model.symbol_table) for history in histories)
        for histories in find_identifying_histories(
            model.edges, model.scorer, model.symbol_table.end_code, states, max_histories
        )
    ]
