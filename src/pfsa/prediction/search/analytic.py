"""The error rate of transition tables on a source, from the product chain.

The components of a mixture are solved one by one. A table is abandoned once its partial error,
plus a lower bound for the remaining components, reaches the cutoff.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, sum_by_group
from pfsa._utils.jit import inner_kernel
from pfsa.automata.components import (
    MAX_SMALL_COMPONENT_STATES,
    find_component_splits,
    gth_solve_in_place,
)
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.product_chain import build_product_chain
from pfsa.prediction.search.objective import ErrorObjective, compute_error_rate
from pfsa.prediction.sources import ScoringWindow, compute_occupancy

MAX_ITERATED_EDGES = 1 << 21  # Of one component, over the horizon, for step-by-step iteration.
MAX_WORK_PER_CALL = 2e8  # A kernel call cannot be interrupted by Ctrl-C.
MIN_PROBABILITY = 1e-200  # Smaller values are flushed to 0, because subnormal numbers are slow.


class ProductWorkspace(NamedTuple):
    """Buffers for the reachable part of the product chain of one component and one table."""

    source_state: Array  # By pair. This and the next four are uint32.
    predictor_state: Array  # By pair.
    edge_origin: Array
    edge_target: Array
    edge_symbol: Array
    edge_probability: Floats
    start: Floats  # By pair.
    pair_index: Ints  # By [state within the component, predictor state]; -1 between components.
    scratch: Floats


class AnalyticError(ErrorObjective):
    """The sum of `state_bounds` over a component is a lower bound on its part of any error."""

    def __init__(
        self,
        automaton: WeightedAutomaton,
        window: ScoringWindow,
        occupancy: Floats,
        state_bounds: Floats,
    ) -> None:
        self._automaton = automaton
        self._window = window
        self._occupancy = occupancy
        self._component_splits = find_component_splits(automaton)
        self._state_counts = np.diff(self._component_splits)
        self._edge_counts = np.diff(automaton.row_splits[self._component_splits])
        suffix_sums = np.append(state_bounds[::-1].cumsum()[::-1], 0.0)
        self._remaining_bounds = suffix_sums[self._component_splits[1:]]

    def estimate_cost(self, n_states: int) -> float:
        if not self._has_small_components(n_states):
            return 3e6 + 1e3 * n_states * len(self._automaton.target)
        return float(self._estimate_component_costs(n_states).sum())

    def compute_frequencies(self, tables: Array, cutoffs: Floats) -> Floats:
        n_states = tables.shape[1]
        if not self._has_small_components(n_states):
            return np.array([self._solve_sparse_product(table) for table in tables])
        workspace = self._allocate_workspace(n_states)
        frequencies = np.zeros(tables.shape)
        cumulative_cost = self._estimate_component_costs(n_states).cumsum() * len(tables)
        call_index = cumulative_cost // MAX_WORK_PER_CALL
        call_splits = [0, *np.flatnonzero(np.diff(call_index)) + 1, len(call_index)]
        for start, stop in pairwise(call_splits):
            _accumulate_frequencies(
                self._automaton,
                self._component_splits[start : stop + 1],
                self._remaining_bounds[start:stop],
                self._window.horizon or 0,
                self._window.warmup,
                tables,
                cutoffs,
                workspace,
                frequencies,
            )
        return frequencies

    def _allocate_workspace(self, n_states: int) -> ProductWorkspace:
        max_size = int(self._state_counts.max())
        max_pairs = max_size * n_states
        max_edges = int(self._edge_counts.max()) * n_states
        return ProductWorkspace(
            source_state=np.empty(max_edges, np.uint32),
            predictor_state=np.empty(max_edges, np.uint32),
            edge_origin=np.empty(max_edges, np.uint32),
            edge_target=np.empty(max_edges, np.uint32),
            edge_symbol=np.empty(max_edges, np.uint32),
            edge_probability=np.empty(max_edges),
            start=np.empty(max_edges),
            pair_index=np.full((max_size, n_states), -1),
            scratch=np.empty((3 if self._window.horizon else max_pairs + 3, max_pairs)),
        )

    def _has_small_components(self, n_states: int) -> bool:
        if self._window.horizon is None:
            return bool(self._state_counts.max() * n_states <= MAX_SMALL_COMPONENT_STATES)
        return bool(self._edge_counts.max() * n_states * self._window.horizon <= MAX_ITERATED_EDGES)

    def _estimate_component_costs(self, n_states: int) -> Floats:
        if self._window.horizon is None:
            solver_costs = (n_states * self._state_counts) ** 2.5 / 2
            return np.asarray(10.0 * n_states * self._edge_counts + solver_costs)
        return self._edge_counts.astype(np.float64) * (n_states * (self._window.horizon + 5))

    def _solve_sparse_product(self, table: Array) -> Floats:
        chain = build_product_chain(self._automaton, table.astype(np.int64))
        initial_estimate = np.outer(self._occupancy, np.eye(1, len(table))).ravel()
        occupancy = compute_occupancy(chain, self._window, initial_estimate)
        flow = occupancy[chain.state] * chain.probability
        cells = chain.state % len(table) * chain.n_symbols + chain.symbol
        return sum_by_group(cells, flow, table.size).reshape(table.shape)


@inner_kernel
def _accumulate_frequencies(
    automaton: WeightedAutomaton,
    component_splits: Ints,
    remaining_bounds: Floats,
    horizon: int,
    warmup: int,
    tables: Array,
    cutoffs: Floats,
    workspace: ProductWorkspace,
    frequencies: Floats,
) -> None:
    """Add each component's part to `frequencies`. A `horizon` of 0 is the long run."""
    for i in range(len(tables)):
        table = tables[i]
        totals = frequencies[i]
        for component in range(len(remaining_bounds)):
            if np.isnan(totals[0, 0]):
                break
            start = component_splits[component]
            stop = component_splits[component + 1]
            n_pairs, n_edges = _find_reachable_pairs(automaton, start, stop, table, workspace)
            if horizon:
                _iterate_occupancy(workspace, n_pairs, n_edges, horizon, warmup)
            else:
                _solve_long_run_occupancy(workspace, n_pairs, n_edges)
            occupancy_row = 2 if horizon else n_pairs
            for edge in range(n_edges):
                pair = workspace.edge_origin[edge]
                flow = workspace.scratch[occupancy_row, pair] * workspace.edge_probability[edge]
                totals[workspace.predictor_state[pair], workspace.edge_symbol[edge]] += flow
            if compute_error_rate(totals) + remaining_bounds[component] >= cutoffs[i]:
                totals[0, 0] = np.nan


@inner_kernel
def _find_reachable_pairs(
    automaton: WeightedAutomaton, start: int, stop: int, table: Array, workspace: ProductWorkspace
) -> tuple[int, int]:
    """List the pairs of source states `start` to `stop` and their edges, and count both."""
    n_pairs = 0
    n_edges = 0
    for state in range(start, stop):
        if automaton.start[state] > 0:
            workspace.source_state[n_pairs] = state
            workspace.predictor_state[n_pairs] = 0
            workspace.start[n_pairs] = automaton.start[state]
            workspace.pair_index[state - start, 0] = n_pairs
            n_pairs += 1
    head = 0
    while head < n_pairs:
        state = workspace.source_state[head]
        for edge in range(automaton.row_splits[state], automaton.row_splits[state + 1]):
            target = automaton.target[edge]
            next_state = table[workspace.predictor_state[head], automaton.symbol[edge]]
            if workspace.pair_index[target - start, next_state] < 0:
                workspace.source_state[n_pairs] = target
                workspace.predictor_state[n_pairs] = next_state
                workspace.start[n_pairs] = 0.0
                workspace.pair_index[target - start, next_state] = n_pairs
                n_pairs += 1
            workspace.edge_target[n_edges] = workspace.pair_index[target - start, next_state]
            workspace.edge_origin[n_edges] = head
            workspace.edge_symbol[n_edges] = automaton.symbol[edge]
            workspace.edge_probability[n_edges] = automaton.probability[edge]
            n_edges += 1
        head += 1
    for pair in range(n_pairs):
        local_state = workspace.source_state[pair] - start
        workspace.pair_index[local_state, workspace.predictor_state[pair]] = -1
    return n_pairs, n_edges


@inner_kernel
def _solve_long_run_occupancy(workspace: ProductWorkspace, n_pairs: int, n_edges: int) -> None:
    """Write the long-run occupancy to row `n_pairs` of `workspace.scratch`."""
    for i in range(n_pairs):
        for j in range(n_pairs):
            workspace.scratch[i, j] = 0.0
        workspace.scratch[n_pairs, i] = workspace.start[i]
    for edge in range(n_edges):
        probability = workspace.edge_probability[edge]
        workspace.scratch[workspace.edge_origin[edge], workspace.edge_target[edge]] += probability
    gth_solve_in_place(workspace.scratch, n_pairs)


@inner_kernel
def _iterate_occupancy(
    workspace: ProductWorkspace, n_pairs: int, n_edges: int, horizon: int, warmup: int
) -> None:
    """Write the mean distribution over the scored steps to row 2 of `workspace.scratch`."""
    current = workspace.scratch[0]
    updated = workspace.scratch[1]
    occupancy = workspace.scratch[2]
    for i in range(n_pairs):
        updated[i] = workspace.start[i]
        occupancy[i] = 0.0
    for step in range(horizon):
        weight = (step >= warmup) / (horizon - warmup)
        for i in range(n_pairs):
            current[i] = updated[i] * (updated[i] > MIN_PROBABILITY)
            updated[i] = 0.0
            occupancy[i] += weight * current[i]
        for edge in range(n_edges):
            flow = current[workspace.edge_origin[edge]] * workspace.edge_probability[edge]
            updated[workspace.edge_target[edge]] += flow
