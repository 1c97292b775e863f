"""Format an `HMM` as plain text."""

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.formatting import format_count, format_table
from pfsa.automata.hmm_tables import HMMTables, factorize_edges
from pfsa.models.automaton_model import AutomatonModel
from pfsa.models.text import (
    compute_state_occupancy,
    find_most_visited_states,
    format_model_heading,
    format_state_edges,
)
from pfsa.sequences.label_formatting import format_code

MAX_TABLE_SYMBOLS = 10
MAX_LISTED_EDGES = 4  # Per state.


def format_hmm_summary(model: AutomatonModel, max_states: int = 10) -> str:
    """Format the most visited states: as tables in an ordinary HMM, and otherwise as edges."""
    states = np.sort(find_most_visited_states(model, max_states))
    occupancy = compute_state_occupancy(model)
    if tables := factorize_edges(model.symbol_table, model.edges):
        lines = _format_tables(model, tables, states, occupancy)
    else:
        lines = [
            f"{state} ({occupancy[state]:.1%} of steps):"
            f" {format_state_edges(model, state, MAX_LISTED_EDGES)}"
            for state in states.tolist()
        ]
    if n_omitted := model.n_states - len(states):
        fraction = np.delete(occupancy, states).sum()
        lines.append(
            f"and {format_count(n_omitted, 'more state')}, with {fraction:.1%} of the steps"
        )
    return "\n  ".join([format_model_heading(model), *lines])


def _format_tables(
    model: AutomatonModel, tables: HMMTables, states: Ints, occupancy: Floats
) -> list[str]:
    event_order = np.argsort(-occupancy @ tables.emissions, kind="stable")
    codes = np.sort(event_order[:MAX_TABLE_SYMBOLS])
    transition_rows = [["transitions", *map(str, states)]]
    emission_rows = [["emissions", *(format_code(model.symbol_table, code) for code in codes)]]
    for state in states:
        transition_rows.append(_format_row(f"  {state}", tables.transitions[state, states]))
        emission_rows.append(_format_row(f"  {state}", tables.emissions[state, codes]))
    transition_rows.append(_format_row("occupancy", occupancy[states]))
    if model.start is not None:
        transition_rows.append(_format_row("start", model.start[states]))
    lines = [*format_table(transition_rows).split("\n"), *format_table(emission_rows).split("\n")]
    if n_omitted := len(event_order) - len(codes):
        lines.append(f"and {format_count(n_omitted, 'rarer symbol')}")
    return lines


def _format_row(name: str, probabilities: Floats) -> list[str]:
    """Format with four decimals, unless that would round a positive value to 0."""
    return [name, *(f"{p:.0e}" if 0 < p < 0.00005 else f"{p:.4f}" for p in probabilities)]
