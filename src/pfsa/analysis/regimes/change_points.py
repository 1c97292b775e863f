"""Find the change points of encoded data: label blocks by regime, then refine each boundary."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import pairwise
from math import isqrt, log
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.hashing import SPLITMIX_INCREMENT, hash_integers
from pfsa._utils.jit import inner_kernel
from pfsa.analysis.regimes.bisection import MIN_GAIN_NATS, Bisector
from pfsa.analysis.regimes.count_tables import CountTable, EventHistory
from pfsa.sequences.encoded import EncodedSequences

MIN_BLOCK_LENGTH = 8
MAX_BLOCK_LENGTH = 1024
DISPERSION_SCALES = 1, 2, 4  # In blocks.
MIN_DISPERSION_SAMPLES = 4
MIN_PURE_FRACTION = 0.5  # Of the blocks, whose neighbours both have the same label.
REFINEMENT_RADIUS = 3  # In blocks.
REPEAT_LENGTH = 128  # A power of two.
REPEAT_SAMPLING_BITS = 3


class RegimeRuns(NamedTuple):
    """Run i has the codes from `row_splits[i]` to `row_splits[i + 1]`, across sequences."""

    row_splits: Ints
    regimes: Ints  # Numbered in order of first appearance.


def find_regime_runs(data: EncodedSequences, max_regimes: int, seed: int) -> RegimeRuns:
    """Segment the concatenation of the sequences of `data`, which must be in memory."""
    history = EventHistory(data)
    n_events = len(history.symbols)
    block_length = min(max(isqrt(n_events), MIN_BLOCK_LENGTH), MAX_BLOCK_LENGTH)
    if n_events < 2 * block_length:
        return RegimeRuns(np.array([0, len(data)]), np.zeros(1, np.int64))
    block_splits = np.linspace(0, n_events, n_events // block_length + 1).astype(np.int64)
    tables = [history.count_cells(x, block_splits) for x in history.iterate_contexts()]
    is_copy = _find_copied_blocks(history.symbols, tables[:2][-1], block_splits)
    bisector = Bisector(tables, partial(_SwitchingLabels, is_copy), np.random.default_rng(seed))
    block_regimes = bisector.find_groups(max_regimes)
    first_blocks = np.flatnonzero(np.diff(block_regimes, prepend=-1))
    regimes = block_regimes[first_blocks]
    event_offsets = np.flatnonzero(history.is_event)
    sequence_starts = event_offsets.searchsorted(data.starts)
    boundaries = _refine_boundaries(bisector, block_regimes, block_splits, sequence_starts)
    # A boundary at the first event of a sequence precedes its leading missing values.
    sequence_indices = sequence_starts.searchsorted(boundaries, "right") - 1
    is_at_start = sequence_starts[sequence_indices] == boundaries
    offsets = np.where(is_at_start, data.starts[sequence_indices], event_offsets[boundaries])
    _, first_runs = np.unique(regimes, return_index=True)
    return RegimeRuns(np.array([0, *offsets, len(data)]), first_runs.argsort().argsort()[regimes])


def _refine_boundaries(
    bisector: Bisector, block_regimes: Ints, block_splits: Ints, sequence_starts: Ints
) -> Ints:
    """Move each boundary between blocks to the posterior median of its event index."""
    compare_regimes = cache(partial(bisector.compare_groups, block_regimes))
    first_blocks = np.flatnonzero(np.diff(block_regimes, prepend=-1, append=-1))
    boundaries = [0]
    for block, next_block in pairwise(first_blocks[1:]):
        before, after = block_regimes[block - 1 : block + 1]
        split = compare_regimes(min(before, after), max(before, after))
        start = max(block_splits[max(block - REFINEMENT_RADIUS, 0)], boundaries[-1])
        stop = block_splits[min(block + REFINEMENT_RADIUS, next_block)]
        cells = bisector.tables[split.table_index].event_cells[start : stop - 1]
        log_ratios = np.sign(before - after) * split.cell_log_ratios[cells] / split.dispersion
        log_posteriors = log_ratios.cumsum()  # Of a boundary after each event.
        first, last = sequence_starts.searchsorted([start + 1, stop])
        # A change between two sequences is as probable as one anywhere within them.
        prior_bonus = log((stop - start) / max(last - first, 1))
        log_posteriors[sequence_starts[first:last] - start - 1] += prior_bonus
        cumulative = np.exp(log_posteriors - log_posteriors.max()).cumsum()
        boundaries.append(start + 1 + int(cumulative.searchsorted(cumulative[-1] / 2)))
    return np.array(boundaries[1:], np.int64)


def _find_copied_blocks(symbols: Ints, table: CountTable, block_splits: Ints) -> Array:
    """Find the blocks that mostly repeat earlier data, and so are no independent evidence.

    A window is a copy if it is too improbable under `table` to recur by coincidence, and does not
    overlap its previous occurrence, as it would in a periodic regime.
    """
    n_blocks = len(block_splits) - 1
    hashes = hash_integers(np.arange(symbols.max() + 1))[symbols]
    for exponent in range(REPEAT_LENGTH.bit_length() - 1):
        shift = 1 << exponent
        multiplier = np.uint64(pow(SPLITMIX_INCREMENT, shift, 1 << 64))
        hashes = hashes[:-shift] * multiplier + hashes[shift:]
    starts = np.flatnonzero(hashes >> np.uint64(64 - REPEAT_SAMPLING_BITS) == 0)
    starts = starts[hashes[starts].argsort(kind="stable")]
    is_repeat = (np.diff(hashes[starts]) == 0) & (np.diff(starts) >= REPEAT_LENGTH)
    repeats = starts[1:][is_repeat]
    surprisals = -np.log(table.normalize_counts(table.counts.sum(0)))
    cumulative = surprisals[table.event_cells].cumsum()
    information = cumulative[repeats + REPEAT_LENGTH - 1] - cumulative[repeats]
    copies = repeats[information > 2 * log(len(symbols)) + MIN_GAIN_NATS]
    blocks = block_splits.searchsorted(copies + REPEAT_LENGTH // 2, "right") - 1
    copied_lengths = np.bincount(blocks, minlength=n_blocks) << REPEAT_SAMPLING_BITS
    is_copy: Array = 4 * copied_lengths > np.diff(block_splits)
    return is_copy


@dataclass(frozen=True)
class _SwitchingLabels:
    """Labels of blocks, with a penalty for each change between adjacent blocks."""

    is_copy: Array  # For all blocks.
    rows: Ints

    @cached_property
    def switch_penalty(self) -> float:
        return log(len(self.is_copy))

    @cached_property
    def is_adjacent(self) -> Array:
        """Whether each row after the first directly follows its predecessor in the data."""
        return np.equal(np.diff(self.rows), 1)

    @cached_property
    def is_interior(self) -> Array:
        """Whether no neighbour of a block is in a third regime, of which it could hold a part."""
        is_adjacent: Array = np.diff(self.rows, prepend=-1, append=len(self.is_copy)) == 1
        return is_adjacent[:-1] & is_adjacent[1:]

    @cached_property
    def fit_weights(self) -> Floats:
        return 1.0 - self.is_copy[self.rows]

    @cached_property
    def split_weights(self) -> Floats:
        return self.fit_weights * self.is_interior

    @property
    def smoothing_widths(self) -> list[int]:
        return sorted({min(3, len(self.rows)), isqrt(len(self.rows)) * 3 // 2})

    def smooth_scores(self, scores: Floats, width: int) -> Floats:
        return np.convolve(scores, np.full(width, 1 / width), "same")

    def estimate_dispersion(self, scores: Floats, variances: Floats, labels: Array) -> float:
        """Take the largest normalised Allan variance within the runs of one label."""
        is_same = np.concatenate([[True], labels[1:] == labels[:-1], [True]])
        is_pure = is_same[:-1] & is_same[1:]
        if is_pure.mean() < MIN_PURE_FRACTION:  # Such fast switching is itself the dispersion.
            is_pure[:] = True
        is_pure &= self.split_weights > 0
        is_continued = self.is_adjacent & is_pure[:-1] & is_pure[1:]
        run_ids = np.append(0, np.cumsum(~is_continued))
        score_sums = np.append(0, scores.cumsum())
        variance_sums = np.append(0, variances.cumsum())
        dispersion = 1.0
        for scale in DISPERSION_SCALES:
            starts = np.arange(max(len(scores) - 2 * scale + 1, 0))
            starts = starts[run_ids[starts] == run_ids[starts + 2 * scale - 1]]
            stops = starts + 2 * scale
            differences = score_sums[stops] - 2 * score_sums[starts + scale] + score_sums[starts]
            variance = (variance_sums[stops] - variance_sums[starts]).sum()
            if len(starts) >= MIN_DISPERSION_SAMPLES * scale and variance > 0:
                dispersion = max(dispersion, differences @ differences / variance)
        return dispersion

    def assign_labels(self, log_ratios: Floats) -> Array:
        # A block that is not interior must not pay for a switch by itself.
        limits = np.where(self.is_interior, np.inf, self.switch_penalty / 2)
        labels = np.empty(len(log_ratios), np.bool_)
        penalties = self.switch_penalty * self.is_adjacent
        decode_two_states(log_ratios.clip(-limits, limits), penalties, labels)
        return labels

    def compute_label_cost(self, labels: Array) -> float:
        is_switch = (labels[1:] != labels[:-1]) & self.is_adjacent
        costs = np.where(self.is_adjacent, self.switch_penalty * is_switch, log(2))
        return float(costs @ self.fit_weights[1:])


@inner_kernel
def decode_two_states(log_ratios: Floats, penalties: Floats, labels: Array) -> None:
    """Fill `labels` to maximise the `log_ratios` of True rows less the `penalties` of switches.

    This is Viterbi's algorithm on the difference of two scores. It overwrites `log_ratios`.
    """
    for row in range(len(penalties)):
        log_ratios[row + 1] += min(max(log_ratios[row], -penalties[row]), penalties[row])
    labels[-1] = log_ratios[-1] > 0
    for row in range(len(penalties) - 1, -1, -1):
        is_decided = abs(log_ratios[row]) > penalties[row]
        labels[row] = log_ratios[row] > 0 if is_decided else labels[row + 1]
