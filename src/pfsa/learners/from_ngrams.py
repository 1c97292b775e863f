"""The default learner for a summary, where only n-gram counts are available.

The MDL search proposes small machines from windows sampled from the n-grams, at several state
limits. A short window rarely identifies its start state, so the search tends to overestimate the
size. Each machine is therefore refitted to all the counts by EM, and scored by description length:
the cost of each n-gram's last symbol given its prefix, plus the model cost. The Markov chains of
each order are scored in the same way.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import inf, log
from typing import NamedTuple, cast

import numpy as np

from pfsa._utils.arrays import Floats, Ints, find_sorted_indices, sum_by_group
from pfsa._utils.deadline import Deadline
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.automata.backoff import BackoffModel
from pfsa.learners.dmarkov import MAX_HISTORIES, build_history_chain
from pfsa.learners.mdl.search import MdlSearch
from pfsa.models.construction import (
    TransitionCounts,
    build_model_from_counts,
    extract_transition_counts,
)
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.ngrams import NgramCounts, SummarizedSequences
from pfsa.sequences.suppression import MAX_SUPPRESSED_FRACTION

MAX_CELLS = 1 << 23  # N-grams times states.
MAX_EM_ITERATIONS = 60
MIN_GAIN_NATS = 0.1  # EM has converged once an iteration gains less.
MAX_NON_IMPROVING_STEPS = 3  # Consecutive state limits without improvement.


class _TrieLevel(NamedTuple):
    """The n-gram prefixes of one length."""

    parent: Ints  # An index into the previous level.
    symbol: Ints
    counts: Floats  # Its occurrences as a complete n-gram.


class _ScoredMachine(NamedTuple):
    description_length: float
    edges: TransitionCounts


def learn_from_summary(
    data: SummarizedSequences, max_states: int | None, seed: int, deadline: Deadline
) -> PFSA:
    ngram_counts = data.ngram_counts
    candidates = [
        chain
        for chain in _iterate_markov_chains(ngram_counts)
        if chain.edges.state.max() < (max_states or inf)
    ]
    if data.symbol_table.dtype is np.uint8:
        candidates += _iterate_search_results(data, max_states or MAX_HISTORIES, seed, deadline)
    if not candidates:
        raise InputError(
            f"No model fits the summary with {format_option('max_states')} = {max_states}."
        )
    origin: Provenance = {"method": "auto", "summary_length": ngram_counts.length}
    model, _ = build_model_from_counts(data.symbol_table, _select_machine(candidates, data), origin)
    return _reserve_suppressed_mass(model, data)


def _reserve_suppressed_mass(model: PFSA, data: SummarizedSequences) -> PFSA:
    """Increase the back-off weights by the fraction of suppressed events, which will recur."""
    _, counts = data.ngram_counts.longest_ngrams
    event_count = int(counts.sum())
    suppressed_fraction = data.suppressed_count / (event_count + data.suppressed_count)
    smoothing = cast(BackoffModel, model.smoothing)
    smoothing = smoothing._replace(
        weight=smoothing.weight * (1 - suppressed_fraction),
        escape=smoothing.escape + (1 - smoothing.escape) * suppressed_fraction,
    )
    return PFSA.from_parts(
        model.symbol_table, model.edges, model.start, model.counts, smoothing, model.origin
    )


def _select_machine(
    candidates: list[_ScoredMachine], data: SummarizedSequences
) -> TransitionCounts:
    """Select the smallest machine whose cost is minimal to within the bias of suppression.

    A machine that forbids the suppressed n-grams gains up to one nat per suppressed event.
    """
    _, counts = data.ngram_counts.longest_ngrams
    event_count = int(counts.sum())
    tolerance = min(data.suppressed_count, MAX_SUPPRESSED_FRACTION * event_count)
    by_cost = sorted(candidates, key=lambda candidate: candidate.description_length)
    max_cost = by_cost[0].description_length + tolerance
    eligible = [
        candidate.edges for candidate in by_cost if candidate.description_length <= max_cost
    ]
    return min(eligible, key=lambda edges: len(np.unique(edges.state)))


def _iterate_markov_chains(ngram_counts: NgramCounts) -> Iterator[_ScoredMachine]:
    for length in range(1, ngram_counts.length + 1):
        truncated = ngram_counts.truncate_ngrams(length)
        keys, counts = truncated.longest_ngrams
        _, history = np.unique(keys // ngram_counts.base, return_inverse=True)
        try:
            _, edges = build_history_chain(truncated)
        except InputError:  # The sequences are too short, or hold too many histories.
            return
        data_cost = -float(counts @ np.log(counts / sum_by_group(history, counts)[history]))
        # The history determines an edge's target, so only its symbol is encoded.
        n_states = int(edges.state.max()) + 1
        yield _ScoredMachine(
            data_cost
            + _compute_model_cost(edges, n_states, log(ngram_counts.symbol_table.n_events)),
            edges,
        )


def _iterate_search_results(
    data: SummarizedSequences, max_states: int, seed: int, deadline: Deadline
) -> Iterator[_ScoredMachine]:
    levels = _build_prefix_trie(data.ngram_counts)
    max_states = min(max_states, max(MAX_CELLS // max(len(level.parent) for level in levels), 1))
    state_limit = 1
    min_cost = inf
    non_improving_steps = 0
    while (
        state_limit <= max_states
        and non_improving_steps < MAX_NON_IMPROVING_STEPS
        and not deadline.is_expired()
    ):
        report_progress(f"Fitting machines of {state_limit} states")
        # A different seed for each limit makes the search's failures independent.
        search = MdlSearch(data, state_limit, seed + state_limit, deadline)
        search.run()
        best = search.best.drop_unvisited_states()
        candidate = _fit_counts(levels, best.targets, best.counts)
        yield candidate
        non_improving_steps = (
            0 if candidate.description_length < min_cost - 1 else non_improving_steps + 1
        )
        min_cost = min(min_cost, candidate.description_length)
        state_limit += 1 + state_limit // 8


def _build_prefix_trie(ngram_counts: NgramCounts) -> list[_TrieLevel]:
    (keys, counts) = ngram_counts.longest_ngrams
    base = ngram_counts.base
    nodes = [np.empty(0, np.int64)]
    for length in range(ngram_counts.length, -1, -1):
        complete_keys = keys[(base**length <= keys) & (keys < 2 * base**length)]
        nodes.insert(0, np.union1d(complete_keys, nodes[0] // base))
    levels = []
    for previous_level, level in pairwise(nodes[:-1]):
        index = find_sorted_indices(keys, level)
        complete_counts = np.where(index >= 0, counts[index], 0.0)
        levels.append(
            _TrieLevel(previous_level.searchsorted(level // base), level % base, complete_counts)
        )
    return levels


def _fit_counts(
    levels: list[_TrieLevel], targets: Ints, approximate_counts: Ints
) -> _ScoredMachine:
    """Fit the counts of the table `targets` by EM, and score the result."""
    counts = approximate_counts.astype(np.float64) + 0.01
    data_cost = inf
    for _ in range(MAX_EM_ITERATIONS):
        previous_cost = data_cost
        (data_cost, counts) = _compute_expected_counts(levels, targets, counts)
        if previous_cost - data_cost < MIN_GAIN_NATS:
            break
    edges = extract_transition_counts(targets, counts.round().astype(np.int64))
    n_states = len(np.unique(edges.state))
    return _ScoredMachine(
        data_cost + _compute_model_cost(edges, n_states, log(n_states)) if n_states else inf, edges
    )


# Not built on `belief_expansion.advance_beliefs`, which takes 1.2 to 1.8 times the CPU time here.
def _compute_expected_counts(
    levels: list[_TrieLevel], targets: Ints, counts: Floats
) -> tuple[float, Floats]:
    """Return the nats of the n-grams' last symbols, and their expected counts by state."""
    n_states, n_events = targets.shape
    counts = counts + 1e-9
    probabilities = (counts / counts.sum(1, keepdims=True)).T
    belief = counts.sum(1)[None] / counts.sum()
    data_cost = 0.0
    expected_counts = np.zeros(targets.size)
    for level in levels:
        posterior = belief[level.parent] * probabilities[level.symbol]
        likelihood = posterior.sum(1)
        posterior /= likelihood[:, None]
        data_cost -= float(level.counts @ np.log(likelihood))
        cells = np.arange(n_states) * n_events + level.symbol[:, None]
        expected_counts += sum_by_group(
            cells.ravel(), (posterior * level.counts[:, None]).ravel(), targets.size
        )
        next_cells = np.arange(len(posterior))[:, None] * n_states + targets.T[level.symbol]
        belief = sum_by_group(next_cells.ravel(), posterior.ravel(), posterior.size).reshape(
            -1, n_states
        )
    return data_cost, expected_counts.reshape(n_states, n_events)


def _compute_model_cost(edges: TransitionCounts, n_states: int, nats_per_edge: float) -> float:
    """Return the nats that encode a machine's edges and free probabilities."""
    n_edges = len(edges.state)
    return n_edges * nats_per_edge + (n_edges - n_states) * log(edges.counts.sum()) / 2
