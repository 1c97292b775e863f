"""The weighted automaton, the common form of all models: a start distribution and edges.

The edges of symbol a form a matrix M_a, so a word's probability is start · M_a1 ⋯ M_an · 1. A PFSA
has at most one edge for each state and symbol; a Mealy machine or a mixture may have several.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_row_splits,
    row_splits_to_row_ids,
    sum_by_group,
)
from pfsa._utils.jit import inner_kernel

# After the symbols come the codes for a missing symbol and for a label outside the alphabet.
N_SPECIAL_CODES = 2


class WeightedAutomaton(NamedTuple):
    """A probabilistic automaton in compressed sparse row form. `build_automaton` creates one.

    Attributes
    ----------
    start : ndarray of float, shape (n_states,)
        The start distribution.
    row_splits : ndarray of int, shape (n_states + 1,)
        State q has the edges row_splits[q] to row_splits[q + 1], sorted by symbol.
    symbol : ndarray of int, shape (n_edges,)
        The code of the symbol that each edge emits.
    target : ndarray of int, shape (n_edges,)
        The next state.
    probability : ndarray of float, shape (n_edges,)
        The probability of each edge, given its state.
    n_symbols : int
        The alphabet size, including the end symbol for traces.
    """

    start: Floats
    row_splits: Ints
    symbol: Ints
    target: Ints
    probability: Floats
    n_symbols: int

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.start)

    @property
    def state(self) -> Ints:
        """The state that each edge leaves."""
        return row_splits_to_row_ids(self.row_splits)

    def build_matrix(self, symbol: int | None = None) -> csr_array:
        """Build a sparse transition matrix.

        Parameters
        ----------
        symbol : int, optional
            The code whose edges are included. By default, the matrix is summed over all symbols.

        Returns
        -------
        scipy.sparse.csr_array, shape (n_states, n_states)
            The probabilities by [state, target].
        """
        selection = slice(None) if symbol is None else self.symbol == symbol
        entries = self.probability[selection], (self.state[selection], self.target[selection])
        return csr_array(entries, shape=(self.n_states, self.n_states))


def build_automaton(
    start: Array, state: Array, symbol: Array, target: Array, probability: Array, n_symbols: int
) -> WeightedAutomaton:
    """Build an automaton from unsorted edges, summing duplicates and dropping probability 0."""
    support = np.flatnonzero(probability > 0)
    order = support[np.lexsort((target[support], symbol[support], state[support]))]
    edges = np.array([state[order], symbol[order], target[order]], np.int64)
    is_distinct = np.ones(len(order), np.bool_)
    is_distinct[1:] = (edges[:, 1:] != edges[:, :-1]).any(0)
    state, symbol, target = np.ascontiguousarray(edges[:, is_distinct])
    return WeightedAutomaton(
        start=np.array(start, np.float64),
        row_splits=compute_row_splits(state, len(start)),
        symbol=symbol,
        target=target,
        probability=sum_by_group(is_distinct.cumsum() - 1, probability[order]),
        n_symbols=int(n_symbols),
    )


@inner_kernel
def find_entry(row_splits: Ints, symbols: Ints, row: int, symbol: int) -> int:
    """Find the first entry of `row` with `symbol`, or return -1. Rows are sorted by symbol."""
    stop = row_splits[row + 1]
    entry = find_lower_bound(symbols, row_splits[row], stop, symbol)
    return entry if entry < stop and symbols[entry] == symbol else -1


@inner_kernel
def find_lower_bound(symbols: Ints, low: int, high: int, symbol: int) -> int:
    """Find the first index in range(low, high) with at least `symbol`, or return `high`."""
    if symbol < high - low:  # Most rows hold each symbol once, and need no search.
        previous_symbol = symbols[np.uint64(low + max(symbol - 1, 0))]
        if previous_symbol < max(symbol, 1) and symbols[np.uint64(low + symbol)] == symbol:
            return low + symbol
    return bisect_left(symbols, low, high, symbol)


@inner_kernel
def bisect_left(values: Array, low: int, high: int, value: float) -> int:
    """Search like `np.searchsorted` in range(low, high), at a fraction of its compile time."""
    while low < high:
        middle = (low + high) >> 1
        if values[np.uint64(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low
