"""Enumerate the binary Mealy machines of a given size, up to probabilistic bisimulation.

Two states are bisimilar if, for each output, they have the same probability of a transition to each
class of bisimilar states. They generate the same outputs whether or not the state is observed, so
merging them changes no prediction error. The (2m)^2m tables of m states are reduced in three steps:
by the order of a state's two edges, by the numbering of the states, and by partition refinement.

An edge is encoded as 2 * target + output.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints


class MealyTables(NamedTuple):
    """Minimal machines, by decreasing count. Rows beyond the size of a machine are padding."""

    next_state: Ints  # By [machine, state, input].
    output: Ints
    sizes: Ints  # The number of states of each machine.
    counts: Ints  # The number of tables that are bisimilar to each machine.


def enumerate_mealy_machines(n_states: int) -> MealyTables:
    """List one minimal machine for each bisimulation class of the tables of `n_states` states."""
    edges, table_counts = _enumerate_nonisomorphic_tables(n_states)
    state_class, class_edges = _find_bisimulation_classes(edges)
    class_counts = np.bincount(state_class[:, 0], table_counts).astype(np.int64)
    roots = np.argsort(-class_counts, kind="stable")[: np.count_nonzero(class_counts)]
    next_state, output, sizes = _build_quotient_machines(roots, class_edges, n_states)
    return MealyTables(
        next_state=next_state, output=output, sizes=sizes, counts=class_counts[roots]
    )


def _enumerate_nonisomorphic_tables(n_states: int) -> tuple[Ints, Ints]:
    """List one table per orbit under edge order and state numbering, and each orbit's size."""
    edge_pairs = np.column_stack(np.triu_indices(2 * n_states))
    n_pairs = len(edge_pairs)
    first_edge, second_edge = edge_pairs.T
    pair_index = np.zeros((2 * n_states, 2 * n_states), np.int32)
    pair_index[first_edge, second_edge] = np.arange(n_pairs)
    pair_index[second_edge, first_edge] = np.arange(n_pairs)
    shape = (n_pairs,) * n_states
    rows = np.indices(shape, sparse=True)
    canonical_key = np.full(shape, n_pairs**n_states, np.int32)
    for permutation in permutations(range(1, n_states)):
        new_state = np.array([0, *permutation])
        new_pair = pair_index[*(2 * new_state[edge_pairs // 2] + edge_pairs % 2).T]
        key = sum(
            new_pair[row] * n_pairs ** int(n_states - 1 - new_state[state])
            for state, row in enumerate(rows)
        )
        canonical_key = np.minimum(canonical_key, key)
    n_edge_orders = 2 ** sum((first_edge != second_edge)[row] for row in rows)
    orbit_sizes = np.bincount(canonical_key.ravel(), np.ravel(n_edge_orders))
    keys = np.flatnonzero(orbit_sizes)
    tables = edge_pairs[np.column_stack(np.unravel_index(keys, shape))]
    return tables, orbit_sizes[keys].astype(np.int64)


def _find_bisimulation_classes(edges: Ints) -> tuple[Ints, Ints]:
    """Find the class of each [table, state], and each class's two edges as 2 * class + output."""
    n_tables, n_states, _ = edges.shape
    target = (edges // 2 + n_states * np.arange(n_tables)[:, None, None]).reshape(-1, 2).T
    output = (edges % 2).reshape(-1, 2).T
    state_class = np.zeros(n_tables * n_states, np.int64)
    n_classes = 1
    while True:
        quotient_edges = 2 * state_class[target] + output
        signatures = 2 * n_classes * quotient_edges.min(0) + quotient_edges.max(0)
        distinct_signatures, refined_class = np.unique(signatures, return_inverse=True)
        if len(distinct_signatures) == n_classes:
            class_edges = np.empty((n_classes, 2), np.int64)
            class_edges[state_class] = np.sort(quotient_edges.T)
            return state_class.reshape(n_tables, n_states), class_edges
        state_class = refined_class
        n_classes = len(distinct_signatures)


def _build_quotient_machines(
    roots: Ints, class_edges: Ints, max_states: int
) -> tuple[Ints, Ints, Ints]:
    """Build for each root the machine of the classes that it reaches, in breadth-first order."""
    machine = np.arange(len(roots))
    sizes = np.ones(len(roots), np.int64)
    classes = np.tile(roots[:, None], max_states)  # An unused entry repeats the root.
    next_state, output = np.zeros((2, len(roots), max_states, 2), np.int64)
    for state, bit in np.ndindex(max_states, 2):
        target, output[:, state, bit] = np.divmod(class_edges[classes[:, state], bit], 2)
        is_new = (classes != target[:, None]).all(1)
        classes[machine[is_new], sizes[is_new]] = target[is_new]
        sizes += is_new
        next_state[:, state, bit] = (classes == target[:, None]).argmax(1)
    return next_state, output, sizes
