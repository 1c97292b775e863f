"""Compute surprisal and state occupancy by position, and find the highest surprisals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa.models.hmm import HMM
from pfsa.models.pfsa import PFSA
from pfsa.models.text import find_most_visited_states
from pfsa.sequences.encoded import CHUNK_SIZE, EncodedSequences

MAX_BINS = 300
MAX_STATE_ROWS = 12
MIN_ROW_FRACTION = 0.005  # Of all positions, for the rows "others" and "unknown" to be shown.
MIN_ALIGNED_SEQUENCES = 10  # For a second profile, by the position within a sequence.
MIN_PEAK_DISTANCE = 8  # Closer positions count as one peak.
MIN_PEAK_EXCESS_BITS = 1e-3  # Above the mean surprisal.
MAX_CANDIDATES_PER_CHUNK = 5000


class ScoredData(NamedTuple):
    model: PFSA | HMM
    data: EncodedSequences
    surprisals: Floats  # By code; NaN for a missing value.
    states: Ints  # Before each code; -1 if unknown.


class SurprisalProfile(NamedTuple):
    """Means over bins of `bin_width` positions."""

    bin_width: int
    mean_surprisal: Floats
    row_labels: list[str]
    occupancy: Floats  # The fraction of each bin's positions, by [row, bin].
    row_counts: Floats


class SurprisalPeak(NamedTuple):
    sequence_index: int
    position: int  # Within the sequence, from 0.
    offset: int  # The index in `EncodedSequences.codes`.
    surprisal: float
    state: int


class SurprisalAnalysis(NamedTuple):
    overall_profile: SurprisalProfile
    aligned_profile: SurprisalProfile | None  # By the position within a sequence.
    peaks: list[SurprisalPeak]
    mean_surprisal: float


def score_data(model: PFSA | HMM, data: EncodedSequences) -> ScoredData:
    surprisals = model.scorer.compute_surprisals(data)
    return ScoredData(model, data, surprisals, model.scorer.compute_states(data))


def find_aligned_length(data: EncodedSequences) -> int | None:
    """Find how many positions from the start of each sequence to plot, if there are enough."""
    length = int(np.quantile(data.lengths, 0.95)) + data.symbol_table.traces
    return length if len(data.lengths) >= MIN_ALIGNED_SEQUENCES and length > 1 else None


def analyze_surprisal(scored: ScoredData, max_peaks: int) -> SurprisalAnalysis:
    model, data, surprisals, states = scored
    listed_states = find_most_visited_states(model, MAX_STATE_ROWS)
    overall_profile = compute_profile(scored, listed_states, MAX_BINS)
    aligned_profile = None
    if aligned_length := find_aligned_length(data):
        aligned_profile = compute_profile(scored, listed_states, MAX_BINS, aligned_length)
    mean_surprisal = model.log_loss(data)
    peaks = [
        peak
        for peak in _find_peaks(data, surprisals, states, max_peaks)
        if peak.surprisal > mean_surprisal + MIN_PEAK_EXCESS_BITS or np.isinf(peak.surprisal)
    ]
    return SurprisalAnalysis(
        overall_profile=overall_profile,
        aligned_profile=aligned_profile,
        peaks=peaks,
        mean_surprisal=mean_surprisal,
    )


def compute_profile(
    scored: ScoredData, listed_states: Ints, max_bins: int, aligned_length: int | None = None
) -> SurprisalProfile:
    """Bin the positions of the data, or the first `aligned_length` of each sequence."""
    model, data, surprisals, states = scored
    length = aligned_length or len(data)
    n_listed = len(listed_states)
    row_labels = [*map(str, listed_states), "others", "unknown"]
    state_to_row = np.full(model.n_states + 1, n_listed)
    state_to_row[listed_states] = np.arange(n_listed)
    state_to_row[-1] = n_listed + 1  # An unknown state is -1.
    bin_width = -(-length // max_bins)
    n_bins = -(-length // bin_width)
    surprisal_sums = np.zeros(n_bins)
    flat_counts = np.zeros(len(row_labels) * n_bins)
    for offsets in _iterate_scored_offsets(surprisals):
        positions = offsets
        if aligned_length:
            positions = offsets - data.starts[data.starts.searchsorted(offsets, "right") - 1]
        is_in_range = positions < length
        offsets = offsets[is_in_range]
        bin_indices = positions[is_in_range] // bin_width
        surprisal_sums += sum_by_group(bin_indices, surprisals[offsets], n_bins)
        cells = state_to_row[states[offsets]] * n_bins + bin_indices
        flat_counts += np.bincount(cells, minlength=len(flat_counts))
    counts = flat_counts.reshape(len(row_labels), n_bins)
    is_shown = counts.sum(1) >= MIN_ROW_FRACTION * counts.sum()
    is_shown[:n_listed] = True
    bin_counts = np.where(counts.any(0), counts.sum(0), np.nan)
    return SurprisalProfile(
        bin_width=bin_width,
        mean_surprisal=surprisal_sums / bin_counts,
        row_labels=np.array(row_labels)[is_shown].tolist(),
        occupancy=counts[is_shown] / bin_counts,
        row_counts=counts[is_shown].sum(1),
    )


def _find_peaks(
    data: EncodedSequences, surprisals: Floats, states: Ints, max_peaks: int
) -> list[SurprisalPeak]:
    """Find the highest surprisals, with at most one for each (state, symbol) pair."""
    chunk_candidates = []
    for offsets in _iterate_scored_offsets(surprisals):
        pivot = min(MAX_CANDIDATES_PER_CHUNK, len(offsets) - 1)
        order = np.argpartition(-surprisals[offsets], pivot)
        chunk_candidates.append(offsets[order[:MAX_CANDIDATES_PER_CHUNK]])
    candidates = np.concatenate(chunk_candidates)
    peaks: dict[tuple[int, int], SurprisalPeak] = {}
    for offset in candidates[np.lexsort((candidates, -surprisals[candidates]))].tolist():
        if len(peaks) == max_peaks:
            break
        sequence_index = int(data.starts.searchsorted(offset, "right")) - 1
        if any(
            peak.sequence_index == sequence_index and abs(peak.offset - offset) < MIN_PEAK_DISTANCE
            for peak in peaks.values()
        ):
            continue
        peak = SurprisalPeak(
            sequence_index=sequence_index,
            position=offset - int(data.starts[sequence_index]),
            offset=offset,
            surprisal=float(surprisals[offset]),
            state=int(states[offset]),
        )
        peaks.setdefault((peak.state, int(data.codes[offset])), peak)
    return list(peaks.values())


def _iterate_scored_offsets(surprisals: Floats) -> Iterator[Ints]:
    """Yield the offsets of the values that are not missing, one chunk at a time."""
    for start in range(0, len(surprisals), CHUNK_SIZE):
        offsets = np.flatnonzero(~np.isnan(surprisals[start : start + CHUNK_SIZE]))
        if len(offsets):
            yield offsets + start
