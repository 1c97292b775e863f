"""Convert between the edges of an HMM and its dense tables."""

from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, as_readonly, sum_by_group
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.edges import ROW_TOLERANCE, Edges, parse_start_distribution, parse_table
from pfsa.sequences.symbol_table import SymbolTable, build_column_symbol_table

MAX_WEIGHT_CELLS = 1 << 25
FACTORIZATION_TOLERANCE = 1e-5  # Of a state's total error; it allows for single precision.


class HMMTables(NamedTuple):
    """An ordinary HMM: a state emits a symbol and, independently, draws the next state."""

    transitions: Floats  # By [state, target], given that a trace continues.
    emissions: Floats  # By [state, event].


def parse_hmm_tables(
    transitions: Any, emissions: Any, alphabet: Any, start: Any, traces: bool
) -> tuple[SymbolTable, Edges, Floats | None]:
    """Convert the arguments of `HMM` to a symbol table, edges and a start distribution."""
    transitions = _parse_stochastic_table("transitions", transitions)
    emissions = _parse_stochastic_table("emissions", emissions)
    n_states, n_events = emissions.shape
    if transitions.shape != (n_states, n_states):
        raise InputError(
            f"{format_option('transitions')} must have one row and one column for each row of"
            f" {format_option('emissions')}: shape {(n_states, n_states)}, not {transitions.shape}."
        )
    if traces and n_events == 1:
        raise InputError(
            f"{format_option('emissions')} must have a column for each symbol, then one for the"
            " end of a trace."
        )
    if n_events * n_states**2 > MAX_WEIGHT_CELLS:
        raise InputError(
            f"The sizes of {format_option('transitions')} and {format_option('emissions')},"
            f" {n_states:,} states and {n_events:,} symbols, allow over {MAX_WEIGHT_CELLS:,} edges."
        )
    symbol_table, columns = build_column_symbol_table(alphabet, n_events - traces, traces)
    start = parse_start_distribution(0 if traces and start is None else start, n_states, False)
    weights = emissions.T[columns, :, None] * transitions
    return symbol_table, extract_edges(symbol_table, weights, start, 0), start


def extract_edges(
    symbol_table: SymbolTable, weights: Array, start: Floats | None, min_probability: float
) -> Edges:
    """Normalise weights[event, state, target], and list those above `min_probability`."""
    weights = weights.transpose(1, 0, 2).astype(np.float64)
    if symbol_table.traces and start is not None:
        end_weights = weights[:, -1].sum(1)
        weights[:, -1] = 0
        weights[:, -1, start.argmax()] = end_weights
    is_kept = weights > min_probability * weights.sum((1, 2), keepdims=True)
    state, symbol, target = map(np.ascontiguousarray, is_kept.nonzero())
    kept_weights = weights[state, symbol, target]
    probability = kept_weights / sum_by_group(state, kept_weights)[state]
    return Edges(state=state, symbol=symbol, target=target, probability=probability)


def factorize_edges(symbol_table: SymbolTable, edges: Edges) -> HMMTables | None:
    """Compute the tables of an ordinary HMM, or return None if their product is not `edges`."""
    n_states = edges.n_states
    emissions = np.zeros((n_states, symbol_table.n_events))
    np.add.at(emissions, (edges.state, edges.symbol), edges.probability)
    state, symbol, target, probability = edges.select(edges.symbol != symbol_table.end_code)
    transitions = np.zeros((n_states, n_states))
    np.add.at(transitions, (state, target), probability)
    final_states = np.flatnonzero(~transitions.any(1))  # They always end, so any row would do.
    transitions[final_states, final_states] = 1
    transitions /= transitions.sum(1, keepdims=True)
    # Both have the same total, so the excess on the edges is half of the whole difference.
    excess = (probability - emissions[state, symbol] * transitions[state, target]).clip(0)
    if sum_by_group(state, excess, n_states).max() > FACTORIZATION_TOLERANCE:
        return None
    return HMMTables(transitions=as_readonly(transitions), emissions=as_readonly(emissions))


def _parse_stochastic_table(name: str, rows: Any) -> Floats:
    table = parse_table(name, rows)
    for index, row in enumerate(table):
        if not (row >= 0).all():
            raise InputError(
                f"Row {index} of {format_option(name)} has a probability that is negative or not a"
                " number."
            )
        if abs(row.sum() - 1) > ROW_TOLERANCE:
            raise InputError(f"Row {index} of {format_option(name)} sums to {row.sum():g}, not 1.")
    return table
