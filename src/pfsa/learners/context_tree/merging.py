"""Merge states with similar futures, by merge-and-fold as in ALERGIA.

Merging two states forces a merge of their successors on each symbol, recursively. Such a fold is
accepted if the loss in log-likelihood is less than the penalty of the removed states. The counts of
a folded machine are exactly the sums of the previous counts, so no data is read. States are sorted
by their most probable next symbols, and each is compared with its neighbours in that order.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints, compute_row_splits
from pfsa._utils.deadline import Deadline
from pfsa._utils.jit import inner_kernel
from pfsa.learners.context_tree.builder import BackoffAutomatonBuilder

N_NEIGHBORS = 32  # On each side.
MAX_PAIRS_PER_FOLD = 1024  # Pairs of states in one fold.
MAX_EDGES_PER_FOLD = 1 << 15  # Excluding the edges of the fold's last pair.
NULL_DIVERGENCE_NATS = 0.25  # The expected sampling divergence of two states per shared symbol.
BACKOFF_MISMATCH_NATS = 0.5  # The cost of a new symbol that backs off to another state's parent.
MAX_ROUNDS = 8
STATES_PER_CALL = 64  # Ctrl-C is handled between kernel calls.
CONVERGED_SIZE_RATIO = 0.98  # Stop once a round keeps more than this fraction of the states.
PENALTY_GROWTH_FACTOR = 1.5
N_EDGES, N_EXCESS_STATES = range(2)  # Indices into `_Partition.counters`.
KEPT_ROW, MERGED_ROW, OLD_BEGIN, OLD_STOP = range(4)  # Columns of `_Partition.undo_log`.


class _Partition(NamedTuple):
    """A union-find of states. A block's representative is its first row; merges append edges."""

    representative: Ints
    begin: Ints  # By row: the range of its edges.
    stop: Ints
    symbol: Ints
    target: Ints
    counts: Ints
    counters: Ints  # The edges written so far, and the states whose removal is still rewarded.
    pending: Ints  # A stack of the pairs that the fold has yet to merge.
    undo_log: Ints


def merge_similar_states(
    builder: BackoffAutomatonBuilder, penalty: float, deadline: Deadline, min_states: int = 1
) -> BackoffAutomatonBuilder:
    """Apply the folds that cost less than `penalty` nats per removed state.

    Removing states below `min_states` is not rewarded.
    """
    penalty -= BACKOFF_MISMATCH_NATS * builder.compute_singletons_per_state()
    for _ in range(MAX_ROUNDS if penalty > 0 else 0):
        previous_size = builder.n_states
        builder = builder.merge_rows(
            _run_merge_round(builder, penalty, previous_size - min_states, deadline)
        )
        if builder.n_states > CONVERGED_SIZE_RATIO * previous_size:
            break
    return builder


def iterate_merge_path(
    builder: BackoffAutomatonBuilder, min_states: int, deadline: Deadline
) -> Iterator[BackoffAutomatonBuilder]:
    """Yield `builder` and its merges under a rising penalty, down to `min_states` if possible."""
    penalty = 1.0
    max_data_cost = builder.counts.sum() * np.log(builder.n_events + 1)
    yield builder
    # Once the excess states' penalty exceeds the data's cost, any remaining fold is too large.
    while (
        0 < penalty * (builder.n_states - min_states) < 2 * max_data_cost
        and not deadline.is_expired()
    ):
        builder = merge_similar_states(builder, penalty, deadline, min_states)
        penalty *= PENALTY_GROWTH_FACTOR
        yield builder


def merge_to_size(builder: BackoffAutomatonBuilder, max_states: int) -> BackoffAutomatonBuilder:
    """Return the last result of `iterate_merge_path`."""
    return deque(iterate_merge_path(builder, max_states, Deadline()), maxlen=1)[0]


def _run_merge_round(
    builder: BackoffAutomatonBuilder, penalty: float, n_excess_states: int, deadline: Deadline
) -> Ints:
    """Try one merge for each state, and return the representative of each row."""
    visits = builder.count_visits()
    n_edges = len(builder.state)
    states = visits.nonzero()[0]
    most_probable = builder.find_most_probable_edges()
    first_edge = most_probable[states]
    second_edge = most_probable[builder.target[first_edge]]
    future_symbols = builder.symbol[
        [most_probable[builder.target[second_edge]], second_edge, first_edge]
    ]
    top_probability = builder.counts[first_edge] / visits[states]
    order = states[np.lexsort((top_probability, builder.target[first_edge], *future_symbols))]
    row_splits = compute_row_splits(builder.state, len(visits))
    padding = (0, 8 * n_edges)  # Capacity for the edges that merges write.
    partition = _Partition(
        representative=np.arange(len(visits)),
        begin=row_splits[:-1].copy(),
        stop=row_splits[1:].copy(),
        symbol=np.pad(builder.symbol, padding),
        target=np.pad(builder.target, padding),
        counts=np.pad(builder.counts, padding),
        counters=np.array([n_edges, n_excess_states]),
        pending=np.empty((n_edges + 1, 2), np.int64),
        undo_log=np.empty((MAX_PAIRS_PER_FOLD, 4), np.int64),
    )
    for begin in range(0, len(order), STATES_PER_CALL):
        if deadline.is_expired():
            break
        _merge_neighbors(partition, order, begin, min(begin + STATES_PER_CALL, len(order)), penalty)
    representative = partition.representative
    while (representative[representative] != representative).any():
        representative = representative[representative]
    return representative


@inner_kernel
def _merge_neighbors(
    partition: _Partition, order: Ints, begin: int, stop: int, penalty: float
) -> None:
    for i in range(begin, stop):
        state = order[i]
        best_gain = 0.0
        best_match = -1
        if partition.counters[N_EXCESS_STATES] <= 0:
            return
        for other in order[max(i - N_NEIGHBORS, 0) : i + N_NEIGHBORS + 1]:
            if (
                partition.representative[state] == state
                and partition.representative[other] == other
            ):
                gain = _fold_states(partition, state, other, penalty, np.inf)
                if gain > best_gain:
                    best_gain = gain
                    best_match = other
        if best_match >= 0:
            _fold_states(partition, state, best_match, penalty, 0.0)


@inner_kernel
def _fold_states(
    partition: _Partition, state: int, other: int, penalty: float, min_gain: float
) -> float:
    """Merge two states and their successors, and return the gain; undo unless above `min_gain`."""
    representative = partition.representative
    begin = partition.begin
    stop = partition.stop
    symbol = partition.symbol
    target = partition.target
    counts = partition.counts
    counters = partition.counters
    pending = partition.pending
    undo_log = partition.undo_log
    pending[0, 0] = state
    pending[0, 1] = other
    n_pending = 1
    n_merged = 0
    gain = 0.0
    n_edges = counters[N_EDGES]
    while n_pending:
        n_pending -= 1
        row_a = pending[n_pending, 0]
        row_b = pending[n_pending, 1]
        while representative[row_a] != row_a or representative[row_b] != row_b:
            row_a = representative[row_a]
            row_b = representative[row_b]
        if row_a == row_b:
            continue
        if row_a > row_b:
            row_a, row_b = row_b, row_a
        i = begin[row_a]
        j = begin[row_b]
        required_size = n_edges + stop[row_a] - i + stop[row_b] - j
        is_full = n_merged == len(undo_log) or required_size > len(symbol)
        if is_full or n_edges - counters[N_EDGES] > MAX_EDGES_PER_FOLD or gain < -3 * penalty:
            gain = -np.inf
            break
        undo_log[n_merged, KEPT_ROW] = row_a
        undo_log[n_merged, MERGED_ROW] = row_b
        undo_log[n_merged, OLD_BEGIN] = i
        undo_log[n_merged, OLD_STOP] = stop[row_a]
        n_merged += 1
        representative[row_b] = row_a
        begin[row_a] = n_edges
        total_a = 0
        total_b = 0
        n_shared = 0
        while i < stop[row_a] or j < stop[row_b]:
            in_a = j == stop[row_b] or (i < stop[row_a] and symbol[i] <= symbol[j])
            in_b = i == stop[row_a] or (j < stop[row_b] and symbol[j] <= symbol[i])
            count_a = counts[i] if in_a else 0
            count_b = counts[j] if in_b else 0
            edge = i if in_a else j
            symbol[n_edges] = symbol[edge]
            target[n_edges] = target[edge]
            counts[n_edges] = count_a + count_b
            if in_a and in_b:
                gain += _compute_split_cost(count_a, count_b)
                n_shared += 1
                pending[n_pending, 0] = target[i]
                pending[n_pending, 1] = target[j]
                n_pending += 1
            i += in_a
            j += in_b
            n_edges += 1
            total_a += count_a
            total_b += count_b
        stop[row_a] = n_edges
        null_divergence = NULL_DIVERGENCE_NATS * max(n_shared - 1, 0)
        gain += penalty * (n_merged <= counters[N_EXCESS_STATES]) + null_divergence
        gain -= _compute_split_cost(total_a, total_b)
    if gain > min_gain:
        counters[N_EDGES] = n_edges
        counters[N_EXCESS_STATES] -= n_merged
    else:
        for step in range(n_merged - 1, -1, -1):
            row_a = undo_log[step, KEPT_ROW]
            row_b = undo_log[step, MERGED_ROW]
            representative[row_b] = row_b
            begin[row_a] = undo_log[step, OLD_BEGIN]
            stop[row_a] = undo_log[step, OLD_STOP]
    return gain


@inner_kernel
def _compute_split_cost(count_a: int, count_b: int) -> float:
    """Return the nats needed to encode which of two groups each event belongs to."""
    return float(
        count_a * np.log((count_a + count_b) / count_a)
        + count_b * np.log((count_a + count_b) / count_b)
    )
