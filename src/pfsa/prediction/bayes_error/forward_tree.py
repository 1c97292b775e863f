"""Enumerate the histories that a source can emit before a horizon, with their probabilities."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa.automata.belief_expansion import advance_beliefs, build_symbol_matrices
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.sources import MAX_TABLE_ENTRIES, compute_emission_matrix

BATCH_ENTRIES = 1 << 22  # Of the beliefs that are expanded at once.
MAX_TOTAL_ENTRIES = 1 << 29


class HistoryTree(NamedTuple):
    """Node 0 is the empty history. Node i is the earlier node `parent[i]`, then `symbol[i]`."""

    parent: Ints
    symbol: Ints
    depth: Ints
    probability: Floats  # By [node, symbol]: of the history followed by the symbol.

    def build_child_table(self) -> Ints:
        """Build the child by [node, symbol]; -1 where there is none."""
        child = np.full(self.probability.shape, -1, np.int32)
        child[self.parent[1:], self.symbol[1:]] = np.arange(1, len(child))
        return child


def build_history_tree(
    automaton: WeightedAutomaton, n_steps: int, max_nodes: int, max_work: float = MAX_TOTAL_ENTRIES
) -> HistoryTree | None:
    """Enumerate the histories shorter than `n_steps`; None if they exceed either limit."""
    emission_matrix = compute_emission_matrix(automaton)
    n_states, n_symbols = emission_matrix.shape
    matrices = build_symbol_matrices(automaton)
    max_nodes = int(
        min(max_nodes, MAX_TABLE_ENTRIES // n_symbols, max_work // (n_states * n_symbols))
    )
    batch_size = max(BATCH_ENTRIES // n_states, 1)
    batches = []
    n_visited = 0
    n_discovered = 1
    stack = [(automaton.start[None], np.zeros(1, np.int64), 0, np.zeros(1, np.int64))]
    while stack:
        beliefs, parents, depth, symbols = stack.pop()
        probability = beliefs @ emission_matrix
        depths = np.full(len(parents), depth)
        batches.append(
            HistoryTree(parent=parents, symbol=symbols, depth=depths, probability=probability)
        )
        first_node = n_visited
        n_visited += len(parents)
        symbols, rows = np.nonzero(probability.T)
        if depth + 1 == n_steps or not len(rows):
            continue
        n_discovered += len(rows)
        if n_discovered > max_nodes:
            return None
        children = advance_beliefs(matrices, beliefs, rows, symbols)
        for offset in range(0, len(rows), batch_size):
            batch = slice(offset, offset + batch_size)
            stack.append((children[batch], first_node + rows[batch], depth + 1, symbols[batch]))
    return HistoryTree(*map(np.concatenate, zip(*batches, strict=True)))
