"""Test for residual dependence: histories that change a state's next-symbol distribution.

A history is a state and the word that followed it. It ends in a state of the machine, and under the
null hypothesis the next symbol has that state's distribution regardless of the history.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.stats.chi_squared import compute_pearson_term

MAX_PATHS = 1 << 15
MIN_EXPECTED_COUNT = 3  # For a cell to enter Pearson's statistic.
MIN_EVIDENCE_NATS = 9.0  # The evidence that rejects the machine.


class HistoryStatistics(NamedTuple):
    """The statistics of the histories of one length, by flattened [state, word]."""

    depth: int
    counts: Ints  # Of the next symbol.
    gains: Floats  # The nats that a dedicated state would save, less its parameter cost.
    chi_squared_log_bound: float  # The evidence, in nats, of small deviations in many histories.


def choose_path_depth(targets: Ints, n_codes: int) -> int:
    """Return the maximum word length at which paths are few enough and well sampled."""
    max_words = min(MAX_PATHS, n_codes / 2) / targets.size
    return max(int(log(max_words) / log(max(targets.shape[1], 2))), 1)


def has_residual_dependence(targets: Ints, path_counts: Ints, end_code: int) -> bool:
    return compute_residual_evidence(targets, path_counts, end_code) > MIN_EVIDENCE_NATS


def compute_residual_evidence(targets: Ints, path_counts: Ints, end_code: int) -> float:
    """Return the nats of one significant history (Bonferroni-corrected) or of many deviations."""
    return max(
        (
            max(
                float(statistics.gains.max()) - log(len(statistics.gains)),
                statistics.chi_squared_log_bound,
            )
            for statistics in iterate_history_statistics(targets, path_counts, end_code)
        ),
        default=0.0,
    )


def iterate_history_statistics(
    targets: Ints, path_counts: Ints, end_code: int
) -> Iterator[HistoryStatistics]:
    """Yield the statistics of each history length, from `path_counts[state, symbol, word]`."""
    n_states, n_events = targets.shape
    counts_by_depth = [path_counts]
    while (n_words := counts_by_depth[-1].shape[2]) > 1:
        shorter_counts = np.zeros(n_states * n_words, np.int64)
        next_indices = targets.reshape(-1, 1) * n_words + np.arange(n_words)
        np.add.at(shorter_counts, next_indices.ravel(), counts_by_depth[-1].ravel())
        counts_by_depth.append(shorter_counts.reshape(n_states, n_events, -1))
    state_counts = counts_by_depth.pop().reshape(n_states, n_events)
    states: Ints = np.arange(n_states)
    spans_trace_end = np.zeros(n_states, np.bool_)
    for depth, depth_counts in enumerate(reversed(counts_by_depth), 1):
        states = targets[states].ravel()
        counts = depth_counts.reshape(-1, n_events).copy()
        if end_code < n_events:  # Traces are independent, so an end can only begin a history.
            is_end = (np.arange(n_events) == end_code) & (depth > 1)
            spans_trace_end = (spans_trace_end[:, None] | is_end).ravel()
            counts[spans_trace_end] = 0
            after_end = counts.reshape(n_states, n_events, -1)[:, end_code]
            after_end[0] = after_end.sum(0)
            after_end[1:] = 0
        gains = np.empty(len(counts))
        log_bound = _score_histories(counts, state_counts, states, gains)
        yield HistoryStatistics(
            depth=depth, counts=counts, gains=gains, chi_squared_log_bound=log_bound
        )


@inner_kernel
def _score_histories(counts: Ints, state_counts: Ints, states: Ints, gains: Floats) -> float:
    """Fill `gains`, and return -log of the Chernoff bound on the total chi-squared's p-value."""
    chi_squared = 0.0
    degrees_of_freedom = 0.0
    for history in range(len(counts)):
        observed = counts[history]
        pooled = state_counts[states[history]]
        support_size = 0
        n_observed = 0
        n_pooled = 0
        for event in range(len(observed)):
            n_observed += observed[event]
            n_pooled += pooled[event]
        gains[history] = -np.inf
        if not 0 < n_observed < n_pooled:
            continue
        gain = 0.0
        complement_fraction = 1 - n_observed / n_pooled
        for event in range(len(observed)):
            probability = pooled[event] / n_pooled
            complement_count = pooled[event] - observed[event]
            expected = n_observed * probability
            support_size += observed[event] > 0
            if observed[event]:
                gain += observed[event] * log(observed[event] / expected)
            if complement_count:
                gain += complement_count * log(complement_count / (pooled[event] - expected))
            if min(expected, n_observed - expected, pooled[event] - expected) >= MIN_EXPECTED_COUNT:
                chi_squared += compute_pearson_term(
                    observed[event], pooled[event], n_observed / n_pooled
                )
                degrees_of_freedom += 1 - probability
        gains[history] = gain - (support_size - 1) * log(n_observed * complement_fraction + 2) / 2
    if chi_squared <= degrees_of_freedom:
        return 0.0
    return (
        chi_squared
        - degrees_of_freedom
        - degrees_of_freedom * log(chi_squared / degrees_of_freedom)
    ) / 2
