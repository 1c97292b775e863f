"""The forward (belief) update of many beliefs at once.

A belief is a row of a matrix with one column per state. It need not be normalised: after an update,
its sum has been multiplied by the probability of the symbol.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._utils.arrays import Floats, Ints
from pfsa.automata.weighted import WeightedAutomaton

# A NamedTuple evaluates its annotations, which would import SciPy; an alias is evaluated lazily.
type SparseMatrix = csr_array
WeightedEdges = Sequence[Sequence[tuple[int, int, int]]]  # By state: (symbol, target, weight).


class ForwardOperator(NamedTuple):
    """The transition matrices of all symbols side by side, without their empty columns."""

    matrix: SparseMatrix  # By [state, column]. Columns are sorted by symbol, then by target.
    symbol: Ints  # By column.
    target: Ints


class Expansion(NamedTuple):
    """Row i of `beliefs` is input row parent[i] after symbol[i]. Sorted by parent, then symbol."""

    parent: Ints
    symbol: Ints
    beliefs: SparseMatrix  # The states of each row are sorted.
    mass: Floats  # The sum of each row; always positive.


def build_forward_operator(automaton: WeightedAutomaton) -> ForwardOperator:
    """Build the operator that `expand_beliefs` applies."""
    n_states = automaton.n_states
    keys, column = np.unique(automaton.symbol * n_states + automaton.target, return_inverse=True)
    matrix = csr_array((automaton.probability, column, automaton.row_splits), (n_states, len(keys)))
    return ForwardOperator(matrix, symbol=keys // n_states, target=keys % n_states)


def expand_beliefs(operator: ForwardOperator, beliefs: csr_array) -> Expansion:
    """Update each row of `beliefs` by every symbol that has positive probability after it."""
    product = beliefs @ operator.matrix
    product.sort_indices()
    symbol = operator.symbol[product.indices]
    is_row_start = np.ones(product.nnz + 1, np.bool_)
    is_row_start[1:-1] = symbol[1:] != symbol[:-1]
    is_row_start[product.indptr] = True
    row_splits = np.flatnonzero(is_row_start)
    starts = row_splits[:-1]
    shape = len(starts), beliefs.shape[1]
    return Expansion(
        parent=product.indptr.searchsorted(starts, "right") - 1,
        symbol=symbol[starts],
        beliefs=csr_array((product.data, operator.target[product.indices], row_splits), shape),
        mass=np.add.reduceat(product.data, starts),
    )


def build_symbol_matrices(automaton: WeightedAutomaton) -> list[csr_array]:
    """Build the transition matrix of each symbol, by [target, state], for `advance_beliefs`."""
    return [automaton.build_matrix(symbol).T.tocsr() for symbol in range(automaton.n_symbols)]


# Kept beside `expand_beliefs`, which takes up to 3 times the CPU time on dense beliefs.
def advance_beliefs(
    matrices: list[csr_array], beliefs: Floats, parent: Ints, symbol: Ints
) -> Floats:
    """Update dense `beliefs`: row i of the result is row parent[i] after symbol[i]."""
    updated = np.empty((len(parent), beliefs.shape[1]))
    for code in np.unique(symbol):
        selected = symbol == code
        updated[selected] = (matrices[code] @ beliefs[parent[selected]].T).T
    return updated


def expand_counts(
    edges: WeightedEdges, counts: Iterable[tuple[int, int]]
) -> dict[int, dict[int, int]]:
    """Update one belief of (state, count) pairs in exact integers, giving [symbol][target]."""
    children: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for state, count in counts:
        for symbol, target, weight in edges[state]:
            children[symbol][target] += count * weight
    return children
