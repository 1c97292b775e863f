"""Kernels that evaluate a complete transition table on a sample.

The sample consists of segments whose start states are unknown. Each segment is traversed from a
state sampled from the posterior given its first symbols, and the likelihood is then corrected for
the other start states. Always using the most probable one would bias the counts towards determinism
and reward redundant states.
"""

from math import exp, log
from typing import NamedTuple

import numpy as np
from numba import uint64

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.automata.cost_to_go import accumulate_cost_to_go
from pfsa.automata.traversal import accumulate_path_counts, traverse_table

BLOCK_SIZE = 8192
PRUNE_INTERVAL = 4  # Symbols between comparisons of the start states.
MAX_PREFIX_LENGTH = 256
BEAM_THRESHOLD_NATS = 12.0  # A start state whose cost exceeds the minimum by this is pruned.
SAMPLING_THRESHOLD_NATS = 4.0  # Above this a start state is never sampled, so zeros stay exact.
INVERSE_GOLDEN_RATIO = 0.6180339887498949  # Its multiples are a low-discrepancy sequence.
PSEUDOCOUNT = 0.1


class SegmentedSample(NamedTuple):
    codes: Array
    bounds: Ints  # By segment: its start and stop.
    n_symbols: int  # With traces, n_events - 1; the first segment then starts a trace.


class TableWorkspace(NamedTuple):
    """Preallocated buffers for `evaluate_table`. A cell is a flattened [state, event] index."""

    table: Array  # By cell, for `traverse_table`.
    cost: Floats  # By cell: the surprisal in nats.
    occupancy: Floats  # By state: its fraction of the visits.
    scratch: Floats  # Two values per state.
    row_offsets: Ints  # By start state: the table offset of its current state.
    cells: Array


def allocate_table_workspace(n_states: int, n_events: int) -> TableWorkspace:
    return TableWorkspace(
        table=np.empty(n_states * n_events, np.uint32),
        cost=np.empty(n_states * n_events),
        occupancy=np.empty(n_states),
        scratch=np.empty((2, n_states)),
        row_offsets=np.empty(n_states, np.int64),
        cells=np.empty(BLOCK_SIZE, np.uint32),
    )


@inner_kernel
def evaluate_table(
    sample: SegmentedSample,
    targets: Ints,
    approximate_counts: Ints,
    workspace: TableWorkspace,
    depth: int,
    path_counts: Ints,
    cost_to_go: Floats,
) -> float:
    """Count each edge with the next `depth` codes, and return the start states' cost in nats.

    If `cost_to_go` has rows, add to cost_to_go[edge, state] instead the discounted cost of the
    codes after the edge, had it led to that state. `approximate_counts` is by [state, event].
    """
    n_events = targets.shape[1]
    total_start_cost = 0.0
    _fill_workspace(targets, approximate_counts, workspace)
    for segment in range(len(sample.bounds)):
        codes = sample.codes[sample.bounds[segment, 0] : sample.bounds[segment, 1]]
        if segment == 0 and sample.n_symbols < n_events:
            start_state = targets[0, sample.n_symbols]
            start_cost = 0.0
        else:
            best_state = _score_start_states(
                codes[:MAX_PREFIX_LENGTH], len(targets), n_events, workspace
            )
            quantile = (0.5 + segment * INVERSE_GOLDEN_RATIO) % 1
            start_state, start_cost = _sample_start_state(
                workspace.scratch[0, : len(targets)], best_state, quantile
            )
            start_cost -= log(workspace.occupancy[start_state])
        row_offset = start_state * n_events
        total_start_cost += start_cost
        for position in range(0, len(codes), BLOCK_SIZE):
            block = codes[position : position + BLOCK_SIZE]
            row_offset = traverse_table(workspace.table, block, row_offset, workspace.cells)
            if len(cost_to_go):
                accumulate_cost_to_go(
                    targets, workspace.cost, block, workspace.cells, workspace.scratch, cost_to_go
                )
            else:
                accumulate_path_counts(workspace.cells, block, n_events, depth, path_counts)
    return total_start_cost


@inner_kernel
def _fill_workspace(targets: Ints, approximate_counts: Ints, workspace: TableWorkspace) -> None:
    (n_states, n_events) = targets.shape
    total = 0.0
    for state in range(n_states):
        visits = PSEUDOCOUNT * n_events
        for event in range(n_events):
            visits += approximate_counts[state, event]
        workspace.occupancy[state] = visits
        total += visits
        for event in range(n_events):
            workspace.table[state * n_events + event] = targets[state, event] * n_events
            workspace.cost[state * n_events + event] = log(
                visits / (approximate_counts[state, event] + PSEUDOCOUNT)
            )
    for state in range(n_states):
        workspace.occupancy[state] /= total


# Not built on `traverse_table`, which takes 1.4 to 1.9 times the CPU time on such short blocks.
@inner_kernel
def _score_start_states(
    codes: Array, n_states: int, n_events: int, workspace: TableWorkspace
) -> int:
    """Write each start state's relative cost to `workspace.scratch[0]`, and return the argmin."""
    costs = workspace.scratch[0]
    row_offsets = workspace.row_offsets
    for state in range(n_states):
        costs[state] = -log(workspace.occupancy[state])
        row_offsets[state] = state * n_events
    position = 0
    best_state = 0
    is_ambiguous = True
    while is_ambiguous and position < len(codes):
        for state in range(n_states):
            for i in range(position, min(position + PRUNE_INTERVAL, len(codes))):
                cell = uint64(row_offsets[state] + codes[i])
                costs[state] += workspace.cost[cell]
                row_offsets[state] = workspace.table[cell]
        for state in range(n_states):
            best_state = state if costs[state] < costs[best_state] else best_state
        position += PRUNE_INTERVAL
        is_ambiguous = False
        for state in range(n_states):
            is_ambiguous |= (
                row_offsets[state] != row_offsets[best_state]
                and costs[state] < costs[best_state] + BEAM_THRESHOLD_NATS
            )
    return best_state


@inner_kernel
def _sample_start_state(weights: Floats, best_state: int, quantile: float) -> tuple[int, float]:
    """Return the start state at `quantile` of the posterior, and its log posterior probability.

    `weights` holds the costs in nats on entry, and is converted in place.
    """
    min_cost = weights[best_state]
    total_weight = 0.0
    eligible_weight = 0.0
    for state in range(len(weights)):
        weights[state] = exp(min_cost - weights[state])
        total_weight += weights[state]
        eligible_weight += weights[state] * (weights[state] > exp(-SAMPLING_THRESHOLD_NATS))
    remaining_weight = quantile * eligible_weight
    for state in range(len(weights)):
        remaining_weight -= weights[state] * (weights[state] > exp(-SAMPLING_THRESHOLD_NATS))
        if remaining_weight < 0:
            return state, log(weights[state] / total_weight)
    return best_state, -log(total_weight)
