"""Build the objectives, relaxations and bounds of the search from a source or a sequence."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, sum_by_group
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.bayes_error.bounds import (
    ErrorBounds,
    compute_bayes_error_bounds,
    compute_long_run_state_bounds,
)
from pfsa.prediction.search.analytic import AnalyticError
from pfsa.prediction.search.empirical import SEGMENT_LENGTH, EmpiricalError, build_sampled_objective
from pfsa.prediction.search.history_graph import (
    HistoryGraph,
    build_horizon_graph,
    build_renewal_graph,
    build_sequence_graph,
)
from pfsa.prediction.search.objective import ErrorObjective
from pfsa.prediction.search.renewal import find_renewal
from pfsa.prediction.sources import (
    ScoringWindow,
    compute_emission_matrix,
    compute_losses,
    compute_occupancy,
)
from pfsa.sequences.encoded import Chunk, EncodedSequences

MAX_GRAPH_DEPTH = 128
MIN_SAMPLE_SIZE = 1 << 15  # Symbols.
MAX_SAMPLE_SIZE = 1 << 17
COARSE_SAMPLE_SIZE = 1 << 16
SAMPLES_PER_EDGE = 64


class Relaxation(NamedTuple):
    """An objective whose minimum is at most the problem's, and the graph that bounds it."""

    objective: ErrorObjective
    graph: HistoryGraph


class SearchProblem(NamedTuple):
    n_symbols: int
    objective: ErrorObjective
    sample_objective: EmpiricalError  # Approximate, for policy iteration.
    coarse_objective: EmpiricalError  # A smaller sample, for annealing if `objective` is expensive.
    relaxations: list[Relaxation]  # The last has `objective` itself.
    bayes_error: ErrorBounds
    compute_lower_bound: Callable[[int], float]  # Of the error, from the number of states.
    build_initial_table: Callable[[int], Array]  # From the number of states.


def build_source_problem(
    automaton: WeightedAutomaton, window: ScoringWindow, max_work: float
) -> SearchProblem:
    """Build the problem for a source. `max_work` limits the Bayes error and each history graph."""
    horizon, warmup = window
    occupancy = compute_occupancy(automaton, window)
    if horizon is None:
        state_bounds = compute_long_run_state_bounds(automaton, occupancy, max_work)
        bayes_error = ErrorBounds(*state_bounds.sum(1).tolist())
        objective = AnalyticError(automaton, window, occupancy, state_bounds[0])
        graph = build_horizon_graph(
            automaton, np.zeros(1), bayes_error.lower, max_work, covers_window=False
        )
        relaxations = [Relaxation(objective, graph)]
        if renewal := find_renewal(automaton, occupancy):
            renewed = AnalyticError(renewal.automaton, window, occupancy, np.zeros_like(occupancy))
            graph = build_renewal_graph(
                renewal.automaton, renewal.rate, bayes_error.lower, max_work
            )
            relaxations.insert(0, Relaxation(renewed, graph))
    else:
        bayes_error = compute_bayes_error_bounds(automaton, window, max_work)
        state_errors = compute_losses(compute_emission_matrix(automaton)).min(1)
        objective = AnalyticError(automaton, window, occupancy, occupancy * state_errors)
        step_weights = (np.arange(min(horizon, MAX_GRAPH_DEPTH)) >= warmup) / (horizon - warmup)
        graph = build_horizon_graph(
            automaton, step_weights, bayes_error.lower, max_work, horizon <= MAX_GRAPH_DEPTH
        )
        relaxations = [Relaxation(objective, graph)]
    size = min(max(SAMPLES_PER_EDGE * len(automaton.target), MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE)
    if horizon is not None and horizon <= SEGMENT_LENGTH:
        sample = build_sampled_objective(automaton, size, horizon, warmup)
    else:
        stationary = automaton._replace(start=occupancy)
        sample = build_sampled_objective(stationary, size, SEGMENT_LENGTH, SEGMENT_LENGTH // 8)
    return SearchProblem(
        n_symbols=automaton.n_symbols,
        objective=objective,
        sample_objective=sample,
        coarse_objective=sample.subsample_segments(COARSE_SAMPLE_SIZE),
        relaxations=relaxations,
        bayes_error=bayes_error,
        compute_lower_bound=lambda n_states: bayes_error.lower,
        build_initial_table=partial(_truncate_source_table, automaton, occupancy),
    )


def build_data_problem(data: EncodedSequences, window: ScoringWindow) -> SearchProblem:
    if (window.horizon or 0) > len(data):
        raise InputError(
            f"{format_option('horizon', window.horizon)} is past the end of the data, which has"
            f" length {len(data):,}."
        )
    codes = data.codes[: window.horizon]
    n_symbols = data.symbol_table.n_events
    is_scored = np.ones(len(codes), np.bool_)
    is_scored[: window.warmup] = False
    objective = EmpiricalError(codes, is_scored, n_symbols)
    if not objective.n_scored:
        raise InputError("The data holds no symbols to score.")

    def count_symbols(chunk: Chunk) -> Array:
        return np.bincount(chunk.codes[chunk.overlap :], minlength=n_symbols + 2)

    counts = np.asarray(sum(data.map_chunks(count_symbols)))[:n_symbols]
    step_weights = objective.is_scored[:MAX_GRAPH_DEPTH] / objective.n_scored
    graph = build_sequence_graph(
        codes[:MAX_GRAPH_DEPTH], step_weights, counts > 0, len(codes) <= MAX_GRAPH_DEPTH
    )
    rank = np.argsort(np.argsort(-counts, kind="stable"))
    return SearchProblem(
        n_symbols=n_symbols,
        objective=objective,
        sample_objective=objective.subsample_segments(MAX_SAMPLE_SIZE),
        coarse_objective=objective.subsample_segments(COARSE_SAMPLE_SIZE),
        relaxations=[Relaxation(objective, graph)],
        bayes_error=ErrorBounds(0.0, 0.0),
        compute_lower_bound=objective.compute_lower_bound,
        # The state is the frequency rank of the last symbol.
        build_initial_table=lambda n_states: np.tile(rank.clip(max=n_states - 1), (n_states, 1)),
    )


def _truncate_source_table(automaton: WeightedAutomaton, occupancy: Floats, n_states: int) -> Array:
    """Restrict the source's transition table to its `n_states` most visited states.

    A transition to any other state is redirected to the most frequent target of its symbol.
    """
    retained = np.argsort(-occupancy, kind="stable")[:n_states]
    new_index = np.full(automaton.n_states, -1)
    new_index[retained] = np.arange(len(retained))
    edges = np.flatnonzero(new_index[automaton.target] >= 0)
    edges = edges[automaton.probability[edges].argsort(kind="stable")]
    state = automaton.state[edges]
    symbol = automaton.symbol[edges]
    target = new_index[automaton.target[edges]]
    edge_flow = occupancy[state] * automaton.probability[edges]
    flow = sum_by_group(symbol * n_states + target, edge_flow, automaton.n_symbols * n_states)
    # The extra row, index -1, absorbs the transitions from the states that are not retained.
    table = np.tile(flow.reshape(-1, n_states).argmax(1), (n_states + 1, 1))
    table[new_index[state], symbol] = target
    return table[:n_states]
