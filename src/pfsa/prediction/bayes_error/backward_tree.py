"""Bounds on the Bayes error, from a tree of histories that are extended backwards in time.

A node is a history suffix w with a table R[s, y]: the loss of prediction y over the paths that
start in state s and emit w. Its children are M_x·R, for each preceding symbol x. The minimum of
each row is lost under any prediction, so it moves to the lower bound. If a column is then all
zero, that prediction is optimal whatever came earlier, and the node is a leaf. A pruned node adds
the loss of one fixed prediction to the upper bound. Nodes that are equal up to scale and column
order have equivalent subtrees, and are summed.

A tree is defined on a closed set of states. Sets of the same size are processed as one batch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.hashing import hash_integers
from pfsa.automata.weighted import WeightedAutomaton

MIN_NODE_LOSS = 1e-17
LEVEL_OVERHEAD = 5000  # The fixed cost of a level, in table entries.
TYPICAL_DEPTH = 20  # The work budget is divided as if over this many levels.
MAX_LEVEL_ENTRIES = 1 << 23
DENSE_COST = 2  # A matrix product costs about as much as this many edges per state and symbol,
MAX_DENSE_RATIO = 32  # if there are at most this many states per such edge.
HASH_RESOLUTION = 2.0**44  # Normalised tables are rounded to multiples of its inverse.


class TreeLevel(NamedTuple):
    """The losses that one more symbol of history resolves."""

    unavoidable_loss: Floats  # By [set, state].
    pruned_loss: Floats  # By [set, state].
    open_nodes: Floats  # By [node, prediction, state].

    @property
    def loss_bounds(self) -> list[Floats]:
        """The contributions to the lower and the upper bound."""
        return [self.unavoidable_loss, self.unavoidable_loss + self.pruned_loss]


def iter_tree_levels(
    automaton: WeightedAutomaton,
    state_sets: Ints,
    set_index: Ints,
    nodes: Floats,
    state_weights: Floats,
    max_work: float,
) -> Iterator[TreeLevel]:
    """Expand the roots `nodes`, where node i is defined on `state_sets[set_index[i]]`.

    `state_weights`, by [set, state], ranks the nodes. About `max_work` entries are computed.
    """
    n_sets = len(state_sets)
    target, probability = _build_edge_tables(automaton, state_sets)
    degree = target.shape[-1]
    is_dense = n_sets == 1 and degree > DENSE_COST and target.shape[2] <= MAX_DENSE_RATIO * degree
    matrices = _build_dense_matrices(target[0], probability[0]) if is_dense else None
    node_cost = nodes[0].size * automaton.n_symbols * (DENSE_COST if is_dense else degree)
    beam_width = max(int(min(max_work / TYPICAL_DEPTH, MAX_LEVEL_ENTRIES) / node_cost), len(nodes))
    remaining_work = max_work
    bound_gap = 0.0
    while len(nodes):
        min_loss = nodes.min(1)
        unavoidable_loss = _sum_arrays_by_group(set_index, min_loss, n_sets)
        set_index, nodes = _merge_equivalent_nodes(set_index, nodes - min_loss[:, None])
        loss = np.einsum("nys,ns->ny", nodes, state_weights[set_index])
        priority = loss.min(1)
        remaining_work -= len(nodes) * node_cost // 2 + LEVEL_OVERHEAD
        threshold = 0.0
        if len(priority) > beam_width:
            threshold = np.partition(priority, -beam_width - 1)[-beam_width - 1]
        can_improve = (remaining_work > 0) & (priority.sum() > bound_gap / 100)
        is_open = (priority > max(threshold, MIN_NODE_LOSS)) & can_improve
        pruned = np.flatnonzero(~is_open)
        fixed_loss = nodes[pruned, loss[pruned].argmin(1)]
        pruned_loss = _sum_arrays_by_group(set_index[pruned], fixed_loss, n_sets)
        bound_gap += priority[pruned].sum()
        set_index = set_index[is_open]
        nodes = nodes[is_open]
        yield TreeLevel(unavoidable_loss, pruned_loss, nodes)
        if matrices is None:
            nodes = _expand_nodes(nodes, set_index, target, probability)
        else:
            nodes = (nodes[:, None] @ matrices.mT).reshape(-1, *nodes.shape[1:])
        set_index = set_index.repeat(automaton.n_symbols)


def _build_edge_tables(automaton: WeightedAutomaton, state_sets: Ints) -> tuple[Ints, Floats]:
    """Build targets (as indices in their set) and probabilities, by [set, symbol, state, edge]."""
    n_sets, set_size = state_sets.shape
    flat_index = np.full(automaton.n_states, -1)
    flat_index[state_sets.ravel()] = np.arange(state_sets.size)
    edges = np.flatnonzero(flat_index[automaton.state] >= 0)
    state = automaton.state[edges]
    symbol = automaton.symbol[edges]
    cell = state * automaton.n_symbols + symbol
    rank = np.arange(len(edges)) - np.searchsorted(cell, cell)
    set_index, local_state = np.divmod(flat_index[state], set_size)
    shape = n_sets, automaton.n_symbols, set_size, rank.max() + 1
    target = np.zeros(shape, np.int64)
    target[set_index, symbol, local_state, rank] = flat_index[automaton.target[edges]] % set_size
    probability = np.zeros(shape)
    probability[set_index, symbol, local_state, rank] = automaton.probability[edges]
    return target, probability


def _build_dense_matrices(target: Ints, probability: Floats) -> Floats:
    """Convert the edge tables of one set to probabilities by [symbol, state, target]."""
    symbol, state, edge = probability.nonzero()
    matrices = np.zeros((*target.shape[:2], target.shape[1]))
    matrices[symbol, state, target[symbol, state, edge]] = probability[symbol, state, edge]
    return matrices


def _expand_nodes(nodes: Floats, set_index: Ints, target: Ints, probability: Floats) -> Floats:
    n_nodes, n_symbols, set_size = nodes.shape
    offsets = set_size * np.arange(n_nodes * n_symbols).reshape(n_nodes, 1, n_symbols, 1)
    children = np.zeros((n_nodes, n_symbols, n_symbols, set_size))
    for edge in range(target.shape[-1]):
        target_loss = nodes.take(offsets + target[set_index, :, None, :, edge])
        children += probability[set_index, :, None, :, edge] * target_loss
    return children.reshape(-1, n_symbols, set_size)


def _merge_equivalent_nodes(set_index: Ints, nodes: Floats) -> tuple[Ints, Floats]:
    """Drop the leaves, and sum the nodes that are equal up to scale and column order."""
    totals = np.einsum("nys->ny", nodes)
    internal = np.flatnonzero(totals.min(1) > 0)
    set_index = set_index[internal]
    nodes = nodes[internal]
    scale = HASH_RESOLUTION / totals[internal].sum(1)
    quantized = np.rint(nodes * scale[:, None, None]).astype(np.uint64)
    column_hashes = hash_integers(quantized @ hash_integers(np.arange(nodes.shape[2])))
    node_hashes = column_hashes.sum(1) + set_index.astype(np.uint64)
    unique_hashes, group = np.unique(node_hashes, return_inverse=True)
    merged_set_index = np.empty(len(unique_hashes), np.int64)
    merged_set_index[group] = set_index
    canonical = nodes[np.arange(len(nodes))[:, None], column_hashes.argsort(1)]
    return merged_set_index, _sum_arrays_by_group(group, canonical, len(unique_hashes))


def _sum_arrays_by_group(group: Ints, values: Floats, n_groups: int) -> Floats:
    size = int(np.prod(values.shape[1:]))
    cells = (size * group[:, None] + np.arange(size)).ravel()
    totals = np.bincount(cells, values.ravel(), n_groups * size)
    return totals.astype(np.float64, copy=False).reshape(n_groups, *values.shape[1:])
