"""The Markov chain over pairs of a source state and a predictor state."""

import numpy as np

from pfsa._utils.arrays import Ints, gather_row_entries
from pfsa._utils.validation import InputError
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.sources import MAX_TABLE_ENTRIES


def build_product_chain(
    automaton: WeightedAutomaton, next_state: Ints, initial_state: int = 0
) -> WeightedAutomaton:
    """Pair `automaton` with a table of k states. State s * k + q is source state s, table row q."""
    n_rows = len(next_state)
    n_edges = len(automaton.target) * n_rows
    if n_edges > MAX_TABLE_ENTRIES:
        raise InputError(
            "The source's transitions times the predictor's states are limited to"
            f" {MAX_TABLE_ENTRIES:,}; got {n_edges:,}."
        )
    pair, edge = gather_row_entries(
        automaton.row_splits, np.arange(automaton.n_states).repeat(n_rows)
    )
    symbol = automaton.symbol[edge]
    return WeightedAutomaton(
        start=np.outer(automaton.start, np.arange(n_rows) == initial_state).ravel(),
        row_splits=np.append(0, np.diff(automaton.row_splits).repeat(n_rows).cumsum()),
        symbol=symbol,
        target=automaton.target[edge] * n_rows + next_state[pair % n_rows, symbol],
        probability=automaton.probability[edge],
        n_symbols=automaton.n_symbols,
    )
