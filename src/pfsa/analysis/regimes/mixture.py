"""Fit a mixture over encoded sequences. A row of a count table is one half of a sequence."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain
from math import lgamma
from typing import NamedTuple

import numpy as np

from pfsa._inputs.dispatch import iterate_sequences
from pfsa._utils.arrays import Array, Floats, Ints, compute_ragged_indices, sum_by_group
from pfsa.analysis.regimes.bisection import MIN_GAIN_NATS, Bisector, Split
from pfsa.analysis.regimes.count_tables import CountTable, EventHistory
from pfsa.analysis.regimes.soft_em import ComponentTable, compute_posteriors, run_em
from pfsa.learners.duplicates import remove_duplicates
from pfsa.sequences.encoded import EncodedSequences

MAX_FITTED_EVENTS = 1 << 19
MIN_SAMPLE_SIZE = 2000  # Sequences, however long they are.
N_PHASES = 8  # Ranges of positions, with equally many events.
N_RESTARTS = 4


class MixtureFit(NamedTuple):
    probabilities: Floats  # By [sequence, cluster], with the largest cluster first.
    divergences: Floats  # Of each sequence's frequencies from its cluster's, per event.


def fit_mixture(
    data: EncodedSequences, n_clusters: int | None, max_clusters: int, seed: int
) -> MixtureFit:
    """Cluster the sequences of `data`, which must be in memory."""
    rng = np.random.default_rng(seed)
    half_tables = _build_tables(data)
    fitted = _select_fitted_sequences(data, n_clusters or 1, rng)
    fitted_halves = np.column_stack([2 * fitted, 2 * fitted + 1]).ravel()
    bisector = Bisector(
        [x.select_rows(fitted_halves) for x in half_tables], _IndependentLabels, rng
    )
    groups = bisector.force_groups(n_clusters) if n_clusters else bisector.find_groups(max_clusters)
    memberships = (np.arange(groups.max() + 1)[:, None] == groups[::2]).astype(np.float64)
    # A given number of clusters may exceed the evidence, so short contexts always take part.
    default_tables = half_tables[: 2 if n_clusters else 0 if groups.any() else 1]
    dispersions = {index: table.min_dispersion for index, table in enumerate(default_tables)}
    dispersions |= _pool_dispersions(bisector.accepted_splits)
    tables = {index: _join_halves(half_tables[index]) for index in dispersions}
    components = {
        index: ComponentTable(tables[index].select_rows(fitted), dispersion, memberships)
        for index, dispersion in dispersions.items()
    }
    n_restarts = N_RESTARTS if n_clusters and groups.any() else 0
    memberships = _refine_memberships(list(components.values()), memberships, n_restarts, rng)
    scores = sum(
        component.estimate_cell_scores(memberships) @ tables[index].counts.T
        for index, component in components.items()
    )
    max_scores = sum(tables[i].max_log_likelihoods / x for i, x in dispersions.items())
    log_ratios = np.asarray(scores - max_scores)
    return _rank_clusters(log_ratios, memberships.sum(1), tables[min(tables)].counts.sum(1))


def _join_halves(table: CountTable) -> CountTable:
    return replace(table, counts=table.counts[::2] + table.counts[1::2])


def _refine_memberships(
    components: list[ComponentTable], memberships: Floats, n_restarts: int, rng: np.random.Generator
) -> Floats:
    """Return the best EM result that leaves no cluster empty, or else `memberships`."""
    n_clusters, n_sequences = memberships.shape
    restarts = (rng.dirichlet(np.ones(n_clusters), n_sequences).T for _ in range(n_restarts))
    results = (run_em(components, start) for start in chain([memberships], restarts))
    complete = (x for x in results if len(np.unique(x.probabilities.argmax(0))) == n_clusters)
    best = max(complete, key=lambda result: result.log_likelihood, default=None)
    return memberships if best is None else best.probabilities


def _rank_clusters(scores: Floats, cluster_sizes: Floats, event_counts: Floats) -> MixtureFit:
    """Order the clusters by the number of their members, and drop those without any.

    The `scores` are log likelihoods, less that of each sequence under its own frequencies.
    """
    labels = compute_posteriors(scores, cluster_sizes).probabilities.argmax(0)
    member_counts = np.bincount(labels)
    order = np.argsort(-member_counts, kind="stable")[: np.count_nonzero(member_counts)]
    mean_scores = scores[labels, np.arange(len(labels))] / event_counts.clip(1)
    return MixtureFit(
        probabilities=compute_posteriors(scores[order], cluster_sizes[order]).probabilities.T,
        divergences=np.where(event_counts > 0, -mean_scores, np.inf),
    )


def _build_tables(data: EncodedSequences) -> list[CountTable]:
    """Build a table for each context length and, if the position matters, one for its phases."""
    history = EventHistory(data)
    sequence_ids, positions = compute_ragged_indices(data.lengths + 1)
    sequence_ids = sequence_ids[: len(data)][history.is_event]
    positions = positions[: len(data)][history.is_event]
    event_counts = np.bincount(sequence_ids, minlength=data.n_sequences)
    halves = np.column_stack([event_counts // 2, event_counts - event_counts // 2])
    row_splits = np.append(0, halves.cumsum())
    unigrams, *dynamics = (history.count_cells(x, row_splits) for x in history.iterate_contexts())
    position_counts = np.bincount(positions)
    position_phases = (position_counts.cumsum() - position_counts) * N_PHASES // len(positions)
    phases = position_phases[positions]
    length = float(event_counts @ event_counts / event_counts.sum())
    correlation = _estimate_repeat_correlation(history.symbols, positions > 0)
    # The two halves of a sequence understate the dispersion if one run can span both.
    lags = np.arange(1, length)
    dispersion = 1 + 2 * float((1 - lags / length) @ correlation**lags)
    # Where the position matters or no run ends, each phase counts as at least one observation.
    phase_dispersion = max(min(dispersion, length / N_PHASES), 1)
    if length * (1 - correlation) < 1:
        dispersion = phase_dispersion
    tables = [replace(unigrams, min_dispersion=dispersion), *dynamics]
    if _depends_on_phase(tables[:2][-1], phases, positions > 0):
        table = history.count_cells(phases, row_splits)
        tables.append(replace(table, min_dispersion=phase_dispersion))
    return tables


def _depends_on_phase(table: CountTable, phases: Ints, is_counted: Array) -> bool:
    n_cells = len(table.cell_contexts)
    counts = sum_by_group(phases * n_cells + table.event_cells, is_counted, N_PHASES * n_cells)
    evidence, _ = table.compute_evidence(counts.reshape(N_PHASES, n_cells))
    return evidence > MIN_GAIN_NATS


def _estimate_repeat_correlation(symbols: Ints, has_predecessor: Array) -> float:
    """Estimate the lag-1 autocorrelation of the symbols, as Cohen's kappa of their repeats."""
    is_repeat = (symbols[1:] == symbols[:-1])[has_predecessor[1:]]
    frequencies = np.bincount(symbols) / len(symbols)
    coincidence = frequencies @ frequencies
    if not len(is_repeat) or coincidence == 1:
        return 0.0
    return max(float((is_repeat.mean() - coincidence) / (1 - coincidence)), 0)


def _select_fitted_sequences(
    data: EncodedSequences, min_count: int, rng: np.random.Generator
) -> Ints:
    """Select a bounded sample of the sequences, without those that were copied."""
    indices = np.arange(data.n_sequences)
    originals = remove_duplicates(data)
    if min_count <= originals.n_sequences < data.n_sequences:
        quotas = Counter(sequence.codes.tobytes() for sequence in iterate_sequences(originals))
        is_original = np.zeros(data.n_sequences, np.bool_)
        for index, sequence in enumerate(iterate_sequences(data)):
            key = sequence.codes.tobytes()
            is_original[index] = quotas[key] > 0
            quotas[key] -= 1
        indices = indices[is_original]
    sample_size = MAX_FITTED_EVENTS * data.n_sequences // len(data)
    return np.sort(rng.permutation(indices)[: max(sample_size, MIN_SAMPLE_SIZE, min_count)])


def _pool_dispersions(splits: list[Split]) -> dict[int, float]:
    """Map the index of each table that decided a split to its median dispersion."""
    return {
        index: float(np.median([x.dispersion for x in splits if x.table_index == index]))
        for index in sorted({split.table_index for split in splits})
    }


@dataclass(frozen=True)
class _IndependentLabels:
    """Labels that are equal in the two halves of a sequence, and independent between sequences."""

    rows: Ints

    @property
    def fit_weights(self) -> Floats:
        return np.ones(len(self.rows))

    @property
    def split_weights(self) -> Floats:
        return self.fit_weights

    @property
    def smoothing_widths(self) -> list[int]:
        return [2]

    def smooth_scores(self, scores: Floats, width: int) -> Floats:
        return scores.reshape(-1, width).mean(1).repeat(width)

    def estimate_dispersion(self, scores: Floats, variances: Floats, labels: Array) -> float:
        """Compare the two halves of each sequence, less the mean trend of its group."""
        differences = scores[::2] - scores[1::2]
        groups = labels[::2].astype(np.int64)
        trends = sum_by_group(groups, differences) / np.bincount(groups).clip(1)
        residuals = differences - trends[groups]
        return float(residuals @ residuals / (variances.sum() or 1))

    def assign_labels(self, log_ratios: Floats) -> Array:
        return (log_ratios[::2] + log_ratios[1::2] > 0).repeat(2)

    def compute_label_cost(self, labels: Array) -> float:
        n_sequences = len(labels) // 2
        n_true = int(labels.sum()) // 2
        return lgamma(n_sequences + 2) - lgamma(n_true + 1) - lgamma(n_sequences - n_true + 1)
