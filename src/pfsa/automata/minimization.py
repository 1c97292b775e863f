"""State minimisation of a deterministic automaton, and its recurrent classes."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.csgraph import dijkstra

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    compute_dense_ranks,
    compute_row_splits,
    gather_row_entries,
    sum_by_group,
)
from pfsa._utils.hashing import hash_integers, hash_sets
from pfsa.automata.edges import Edges
from pfsa.automata.partition_refinement import refine_partition
from pfsa.automata.weighted import WeightedAutomaton
lazy from pfsa.stats.stationary import find_recurrent_classes

PROBABILITY_DECIMALS = 10  # Probabilities that agree to this many decimals are treated as equal.


class CausalStates(NamedTuple):
    """The minimal automaton of a stationary process."""

    edges: Edges
    stationary: Floats


def minimize_automaton(
    edges: Edges,
    start: Floats | None,
    counts: Ints | None,
    automaton: WeightedAutomaton,
    stationary: Floats,
) -> tuple[Edges, Floats | None, Ints | None]:
    """Compute the `edges`, `start` and `counts` of the minimal equivalent automaton.

    `automaton` and `stationary` describe the same model as `edges`. Unreachable states are removed,
    as are transient states if `start` is None.
    """
    if start is None:
        is_retained = stationary > 0
    else:
        distances = dijkstra(automaton.build_matrix(), indices=np.flatnonzero(start), min_only=True)
        is_retained = np.isfinite(distances)
    edges, state_map, edge_map = _merge_equivalent_states(edges, is_retained)
    if counts is not None:
        counts = sum_by_group(edge_map[edge_map >= 0], counts[edge_map >= 0]).astype(np.int64)
    # With several recurrent classes, a start distribution must preserve their weights.
    if start is None and len(find_occupied_recurrent_classes(automaton, stationary)) > 1:
        start = stationary
    if start is not None:
        start = sum_by_group(state_map[is_retained], start[is_retained])
    return edges, start, counts


def find_occupied_recurrent_classes(
    automaton: WeightedAutomaton, stationary: Floats
) -> list[Array]:
    """Find the states of each recurrent class that has positive `stationary` probability."""
    return [
        states
        for states in find_recurrent_classes(automaton.build_matrix())
        if stationary[states].any()
    ]


def find_causal_states(edges: Edges, stationary: Floats) -> CausalStates:
    """Merge the equivalent states among those of positive `stationary` probability."""
    is_recurrent = stationary > 0
    edges, state_map, _ = _merge_equivalent_states(edges, is_recurrent)
    return CausalStates(edges, sum_by_group(state_map[is_recurrent], stationary[is_recurrent]))


def find_outgoing_edges(edges: Edges, states: Ints) -> tuple[Ints, Ints]:
    """List the edges of `states`, as (the index of each one's state in `states`, its own index)."""
    return gather_row_entries(compute_row_splits(edges.state, edges.n_states), states)


def _merge_equivalent_states(edges: Edges, is_retained: Array) -> tuple[Edges, Ints, Ints]:
    """Return the quotient's edges, the class of each state, and each edge's new index or -1."""
    retained_edges = np.flatnonzero(is_retained[edges.state] & (edges.probability > 0))
    state = edges.state[retained_edges]
    symbol = edges.symbol[retained_edges]
    target = edges.target[retained_edges]
    probability = edges.probability[retained_edges]
    rounded = np.rint(probability * 10**PROBABILITY_DECIMALS).astype(np.uint64)
    emission_hashes = hash_sets(state, hash_integers(symbol) ^ rounded, len(is_retained))
    block = compute_dense_ranks(emission_hashes)
    block = refine_partition(block, state, symbol, target, probability)
    # Blocks are numbered in the order of their first states.
    _, first_state = np.unique(block, return_index=True)
    block[is_retained] = compute_dense_ranks(first_state[block[is_retained]])
    cells = block[state] * (symbol.max() + 1) + symbol
    _, first_edge, merged_edge = np.unique(cells, return_index=True, return_inverse=True)
    edge_map = np.full(len(edges.state), -1)
    edge_map[retained_edges] = merged_edge
    quotient = Edges(
        state=block[state[first_edge]],
        symbol=symbol[first_edge],
        target=block[target[first_edge]],
        probability=probability[first_edge],
    )
    return quotient, block, edge_map
