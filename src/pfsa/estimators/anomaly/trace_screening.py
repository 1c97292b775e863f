"""Tests for anomalies among the training traces.

Anomalies that recur predict each other, so their held-out scores are those of rare normal variants.
`find_recurring_outliers` finds them without a model, from the frequencies of events and bigrams. No
test applies to a long tail of variants: each requires a gap between the outliers and the bulk.
"""

from math import log
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.sequences.encoded import EncodedSequences

BULK_FRACTION = 0.9  # At least this fraction of the training traces is taken to be normal.
FALSE_OUTLIER_COUNT = 0.05  # The expected number of normal traces beyond the fence of a statistic.
MIN_FENCE_SCALE = 0.25  # In bits; applies if the bulk never varies.
MAX_GAP_FRACTION = 0.5  # The number of values in a gap, relative to those beyond it.
MIN_NORMAL_FREQUENCY = 0.005  # A more frequent behaviour, on its own, is never an outlier.
MAX_FAULT_FREQUENCY = 0.03  # Of one kind of fault.
MIN_GAP_RATIO = 5  # Of the lowest frequency above a gap to the highest below it.
MIN_MISORDERED_BIGRAMS = 4  # One early exit or one swap makes up to three bigrams rare.
MIN_FAULT_KINDS = 3
MAX_KIND_FRACTION = 2 / 3  # A kind that has more of the traces below a gap is a variant.
MIN_TYPICAL_FRACTION = 0.8  # The fraction of outliers among the traces that have a bigram.


class TraceFeatures(NamedTuple):
    """Binary matrices with one row per trace. The end is an event, and precedes the first one."""

    events: csr_array
    absent_events: csr_array  # Only of the events that most traces have.
    bigrams: csr_array
    bigram_codes: Ints  # In two rows: the first and the second event of each bigram.

    @classmethod
    def from_traces(cls, traces: EncodedSequences) -> Self:
        n_events = traces.symbol_table.n_events
        trace_ids = np.arange(traces.n_sequences).repeat(traces.lengths + 1)
        codes = traces.codes.astype(np.int64)
        previous_codes = np.roll(codes, 1)

        def build_matrix(mask: Array, columns: Ints, n_columns: int) -> csr_array:
            entries = np.ones(len(columns), bool), (trace_ids[mask], columns)
            return csr_array(entries, shape=(traces.n_sequences, n_columns))

        is_event = codes < n_events
        events = build_matrix(is_event, codes[is_event], n_events)
        is_absent = ~events[:, 2 * events.sum(0) > traces.n_sequences].toarray()
        is_absent[trace_ids[~is_event]] = False  # A missing value may be any event.
        is_bigram = is_event & (previous_codes < n_events)
        keys = (previous_codes * n_events + codes)[is_bigram]
        unique_keys = np.sort(np.unique_values(keys))
        return cls(
            events=events,
            absent_events=csr_array(is_absent),
            bigrams=build_matrix(is_bigram, unique_keys.searchsorted(keys), len(unique_keys)),
            bigram_codes=np.array(np.divmod(unique_keys, n_events)),
        )


def find_separated_values(values: Floats) -> Array:
    """Find the values that are beyond the fence of the bulk, and separated from it by a gap.

    In a merely heavy tail, more values lie between half of an excess and that excess than above it.
    """
    median, upper_quantile = np.quantile(values, [0.5, BULK_FRACTION])
    scale = max((upper_quantile - median) / log(0.5 / (1 - BULK_FRACTION)), MIN_FENCE_SCALE)
    fence = scale * log((1 - BULK_FRACTION) * len(values) / FALSE_OUTLIER_COUNT)
    excesses = np.sort(values - upper_quantile)
    ranks = excesses.searchsorted(excesses)
    gap_counts = ranks - excesses.searchsorted(excesses / 2)
    is_boundary = (excesses > fence) & (gap_counts < MAX_GAP_FRACTION * (len(values) - ranks))
    mask: Array = values - upper_quantile >= excesses[is_boundary].min(initial=np.inf)
    return mask


def find_recurring_outliers(traces: EncodedSequences) -> Array:
    """Return the mask of the traces that are misordered, or have one of several rare faults."""
    features = TraceFeatures.from_traces(traces)
    event_features = [features.events, features.absent_events]
    is_outlier = np.zeros(traces.n_sequences, bool)
    for mask in (
        _find_misordered_traces(features),
        _find_faulty_traces(hstack(event_features), features.events),
        # Concurrency fills any gap among the bigrams, so the events were also tested alone.
        _find_faulty_traces(hstack([*event_features, features.bigrams]), features.events),
    ):
        if (is_outlier | mask).mean() <= 1 - BULK_FRACTION:
            is_outlier |= mask
    # A trace that remained with a bigram typical of the outliers would make it look normal.
    outlier_counts = features.bigrams[is_outlier].sum(0)
    is_typical = outlier_counts > MIN_TYPICAL_FRACTION * features.bigrams.sum(0)
    is_outlier |= features.bigrams[:, is_typical].sum(1) > 0
    return is_outlier


def _find_misordered_traces(features: TraceFeatures) -> Array:
    """Find the traces in which most bigrams are rare, although both their events are common.

    A variant shares most of its bigrams with other traces, or else has events of its own.
    """
    event_counts = features.events.sum(0)[features.bigram_codes].min(0)
    is_rare = features.bigrams.sum(0) < (1 - BULK_FRACTION) * event_counts
    n_rare = features.bigrams[:, is_rare].sum(1)
    fractions = (n_rare >= MIN_MISORDERED_BIGRAMS) * n_rare / features.bigrams.sum(1).clip(1)
    n_candidates = np.count_nonzero(fractions > 0.5)
    # They must form a second mode near 1, and not the tail of a process with many orders.
    is_mode = 2 * np.count_nonzero(fractions > 0.75) > n_candidates
    is_misordered: Array = (fractions > 0.5) & is_mode
    return is_misordered


def _find_faulty_traces(features: csr_array, events: csr_array) -> Array:
    """Find the traces with features below a gap in the frequencies, if they look like faults.

    A rare branch of a process is below a gap too. Faults differ in that there are several kinds,
    and some only omit or reorder the common events.
    """
    n_traces = features.shape[0]
    counts = features.sum(0)
    ranks = counts.argsort(kind="stable").argsort() + 1
    levels = np.unique(counts[counts > 0])
    gap_starts = levels[:-1][levels[1:] >= MIN_GAP_RATIO * levels[:-1]]
    for max_count in gap_starts[gap_starts <= MAX_FAULT_FREQUENCY * n_traces][::-1]:
        # The kind of a trace is the most frequent of its rare features.
        kinds = features.multiply(ranks * (counts <= max_count)).max(1).toarray()
        kind_counts = np.bincount(kinds[kinds > 0], minlength=len(ranks) + 1)
        is_fault = (kind_counts > 0) & (kind_counts <= MAX_KIND_FRACTION * kind_counts.sum())
        is_faulty: Array = is_fault[kinds]
        has_rare_event = events[:, events.sum(0) <= max_count].sum(1) > 0
        if is_fault.sum() >= MIN_FAULT_KINDS and (is_faulty & ~has_rare_event).any():
            return is_faulty
    return np.zeros(n_traces, bool)
