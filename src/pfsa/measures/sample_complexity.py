"""Estimate the sample size that `learn` needs to recover a model.

Each visit to a state is evidence that it differs from another state, in proportion to the squared
Hellinger distance d between their futures. Recovery requires three events:

- Every transition is observed.
- No transition fits a wrong target better. After v uses, that has probability at most exp(−v·d).
- No merge of two states shortens the description length. With v the product of their visit counts
  divided by the sum, the log likelihood ratio against merging is about (√(8·v·d) + Z)² / 2 nats,
  for a standard normal Z. It must exceed the penalty for one state.
"""

import math

import numpy as np
from scipy.special import ndtr

from pfsa._utils.arrays import Floats
from pfsa._utils.validation import InputError
from pfsa.automata.edges import Edges
from pfsa.automata.minimization import CausalStates, find_occupied_recurrent_classes
from pfsa.automata.weighted import build_automaton

MAX_STATES = 500
MAX_CELLS = 1 << 24  # Pairs of states, times symbols.
SAFETY_FACTOR = 2.0  # A heuristic search needs more data than the size at which the model is best.
MIN_SAMPLE_SIZE = 50
MAX_SAMPLE_SIZE = 1e18
RELATIVE_TOLERANCE = 0.02


def estimate_sample_size(causal: CausalStates, n_events: int, confidence: float) -> int:
    """Estimate the number of symbols from which `learn` recovers `causal` with `confidence`."""
    edges, stationary = causal
    n_states = len(stationary)
    if n_states > MAX_STATES or n_states * n_states * n_events > MAX_CELLS:
        raise InputError(
            f"A model of {n_states:,} states and {n_events:,} symbols is too large for an estimate"
            " of the sample size."
        )
    automaton = build_automaton(stationary, *edges, n_events)
    n_classes = len(find_occupied_recurrent_classes(automaton, stationary))
    if n_classes > 1:
        raise InputError(
            f"The model has {n_classes:,} recurrent classes, so no single sequence identifies it."
        )

    # The rates are per symbol of data.
    distances = _compute_hellinger_distances(edges)
    edge_rate = stationary[edges.state] * edges.probability
    is_wrong_target = np.arange(n_states) != edges.target[:, None]
    wrong_target_rate = (edge_rate[:, None] * distances[edges.target])[is_wrong_target]
    first, second = np.triu_indices(n_states, 1)
    merge_rate = 8 * distances[first, second] / (1 / stationary[first] + 1 / stationary[second])
    out_degree = np.bincount(edges.state)
    min_degree = np.minimum(out_degree[first], out_degree[second])
    min_occupancy = np.minimum(stationary[first], stationary[second])

    def estimate_failure_probability(size: float) -> float:
        """Sum the probabilities of the three kinds of failure (a union bound)."""
        parameter_penalty = (min_degree - 1) / 2 * np.log1p(size * min_occupancy)
        penalty_nats = parameter_penalty + (min_degree + 1) * math.log(n_states) + 2
        unobserved_edge = np.exp(-size * edge_rate).sum()
        wrong_target = np.exp(-size * wrong_target_rate).sum()
        wrong_merge = ndtr(np.sqrt(2 * penalty_nats) - np.sqrt(size * merge_rate)).sum()
        return float(unobserved_edge + wrong_target + wrong_merge)

    if estimate_failure_probability(MAX_SAMPLE_SIZE) > 1 - confidence:
        raise InputError(
            "The model has two states that are too similar or too rare for any feasible sample"
            " to distinguish them."
        )
    low = 1.0
    high = MAX_SAMPLE_SIZE
    while high > (1 + RELATIVE_TOLERANCE) * low:  # Bisection on a logarithmic scale.
        middle = math.sqrt(low * high)
        if estimate_failure_probability(middle) > 1 - confidence:
            low = middle
        else:
            high = middle
    return int(float(f"{max(SAFETY_FACTOR * high, MIN_SAMPLE_SIZE):.2g}"))


def _compute_hellinger_distances(edges: Edges) -> Floats:
    """Compute the squared Hellinger distance between the futures of each pair of states.

    Later symbols are discounted, because they are soon counted as part of the next visit.
    """
    n_states = edges.n_states
    symbols, column = np.unique(edges.symbol, return_inverse=True)
    edges = edges._replace(symbol=column)
    sqrt_probabilities = edges.to_table(np.sqrt(edges.probability), len(symbols)).T
    targets = edges.to_table(edges.target, len(symbols)).T
    one_step = sum(np.subtract.outer(row, row) ** 2 for row in sqrt_probabilities) / 2
    discount = 1 - 1 / n_states
    distances: Floats = np.zeros((n_states, n_states))
    for _ in range(n_states + 10):
        previous = distances
        later_steps = sum(
            np.outer(row, row) * previous[np.ix_(target, target)]
            for row, target in zip(sqrt_probabilities, targets, strict=True)
        )
        distances = np.add(one_step, discount * later_steps)
        if (distances - previous <= RELATIVE_TOLERANCE * distances).all():
            break
    return distances
