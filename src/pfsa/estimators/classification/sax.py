"""Trigram counts of a symbolic aggregate approximation (SAX), invariant to gain and offset.

Each spec smooths the signal, differences it up to twice, and discretises the result into four
bins. It counts the trigrams of bin indices at a spacing `lag`, within an interval of the example.

A local spec normalises the filtered signal by its local mean and mean absolute deviation, so its
trigrams describe shape alone. Any other spec standardises the signal before the filter, and has
bin edges from the training data, so its trigrams also describe the power at its time scale.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import (
    Array,
    Floats,
    Ints,
    as_readonly,
    compute_ragged_indices,
    compute_row_offsets,
)
from pfsa._utils.jit import inner_kernel, vector_kernel
from pfsa._utils.threads import map_in_threads
from pfsa.estimators.classification.feature_description import (
    FULL_INTERVAL,
    Interval,
    format_interval,
)
from pfsa.multichannel.examples import ChannelValues
from pfsa.multichannel.lagged_features import DIFFERENCE_NAMES
from pfsa.sequences.lagged_ngrams import append_digits, count_keys

BIN_NAMES = ("very low", "low", "high", "very high")
NGRAM_LENGTH = 3
N_NGRAMS = 64
BLOCK_SIZE = 256  # The minimum samples per local mean and deviation, so that bursts stay local.
NORMAL_QUARTILES = (-0.845, 0.0, 0.845)  # In mean absolute deviations.
RELATIVE_TOLERANCE = 1e-13  # Keeps rounding errors of a constant signal in one bin.
MAX_INTERPOLATED_SAMPLES = 8  # A longer run of missing values ends a segment.
MAX_SEGMENT_LENGTH = 1 << 16
SAMPLES_PER_TASK = 1 << 14

# The columns of an array of segments. The offset is that of the segment within its example.
START_COLUMN, STOP_COLUMN, EXAMPLE_COLUMN, OFFSET_COLUMN, EXAMPLE_LENGTH_COLUMN = range(5)


class SaxSpec(NamedTuple):
    """The preprocessing, the lag and the interval of one family of trigrams."""

    window_size: int  # Of the moving average.
    differences: int
    step: int  # Of each difference.
    lag: int
    is_local: bool = True
    interval: Interval = FULL_INTERVAL
    edges: tuple[float, ...] = NORMAL_QUARTILES

    @property
    def feature_name(self) -> str:
        """The name of the discretised quantity, for explanations."""
        name = DIFFERENCE_NAMES[self.differences]
        if not self.is_local:
            name = f"standardised {name}"
        if self.step > 1:
            name += f" over {self.step} samples"
        if self.window_size > 1:
            name += f", smoothed over {self.window_size}"
        return name + format_interval(self.interval)

    @property
    def span(self) -> int:
        """The distance between the first and the last sample that a trigram depends on."""
        return self.window_size - 1 + self.differences * self.step + 2 * self.lag


SPEC_DTYPE = np.dtype(
    [(name, np.int64) for name in ("window_size", "differences", "step", "lag", "is_local")]
    + [("interval", np.float64, 2), ("edges", np.float64, 3), ("span", np.int64)]
)


class _Workspace(NamedTuple):
    """Scratch arrays for one segment, since the kernels cannot allocate."""

    prefix_sums: Floats
    filtered: Floats
    bin_indices: Array
    keys: Array
    lengths: Ints  # One entry: the number of keys.


def count_sax_ngrams(channel: ChannelValues, specs: list[SaxSpec]) -> Array:
    """Count the trigrams; the result has shape (n_examples, n_specs, `N_NGRAMS`)."""
    values, segments = split_segments(channel)
    spec_table = as_readonly(np.array([(*spec, spec.span) for spec in specs], SPEC_DTYPE))
    max_padding = int(spec_table["span"].max()) // 2
    counts = np.zeros((len(channel.lengths), len(specs), N_NGRAMS), np.float32)

    def count_batch(batch: Ints) -> Array:
        first_example = batch[0, EXAMPLE_COLUMN]
        n_examples = batch[-1, EXAMPLE_COLUMN] - first_example + 1
        max_length = int((batch[:, STOP_COLUMN] - batch[:, START_COLUMN]).max())
        padding = min(max_padding, max_length)
        batch_counts = np.zeros((n_examples, len(specs), N_NGRAMS), np.int32)
        workspace = _Workspace(
            prefix_sums=np.empty(max_length + 2 * padding + 1),
            filtered=np.empty(max_length + 2 * padding),
            bin_indices=np.empty(max_length + 2 * padding, np.uint8),
            keys=np.empty(max_length, np.uint8),
            lengths=np.empty(1, np.int64),
        )
        _count_segment_ngrams(
            values, as_readonly(batch), spec_table, padding, workspace, batch_counts
        )
        return batch_counts

    lengths = segments[:, STOP_COLUMN] - segments[:, START_COLUMN]
    batch_ids = np.cumsum(lengths + N_NGRAMS) // SAMPLES_PER_TASK
    batches = np.split(segments, np.flatnonzero(np.diff(batch_ids)) + 1) if len(segments) else []
    for batch, batch_counts in zip(batches, map_in_threads(count_batch, batches), strict=True):
        rows = counts[batch[0, EXAMPLE_COLUMN] : batch[-1, EXAMPLE_COLUMN] + 1]
        np.add(rows, batch_counts, out=rows, dtype=np.float32)
    return counts


def apply_filter(signal: Floats, spec: SaxSpec) -> Floats:
    """Smooth and difference a `signal` that is longer than the span of `spec`."""
    filtered = np.empty(len(signal) - spec.span + 2 * spec.lag)
    prefix_sums = np.append(0.0, signal.cumsum())
    _filter_signal(prefix_sums, spec.window_size, spec.differences, spec.step, filtered)
    return filtered / spec.window_size


def split_segments(channel: ChannelValues) -> tuple[Floats, Ints]:
    """Interpolate missing values; return the values and the segments that n-grams may span."""
    values = channel.values
    stops = channel.lengths.cumsum()
    starts = stops - channel.lengths
    example_ids = np.arange(len(stops))
    is_finite = np.isfinite(values)
    if not is_finite.all():
        positions = np.flatnonzero(is_finite)
        if not len(positions):
            return values, np.empty((0, 5), np.int64)
        values = as_readonly(np.interp(np.arange(len(values)), positions, values[positions]))
        example_of_position = stops.searchsorted(positions, "right")
        last_indices = np.flatnonzero(
            (np.diff(positions) > MAX_INTERPOLATED_SAMPLES + 1) | (np.diff(example_of_position) > 0)
        )
        first_indices = np.append(0, last_indices + 1)
        starts = positions[first_indices]
        stops = positions[np.append(last_indices, -1)] + 1
        example_ids = example_of_position[first_indices]
    run_ids, ranks = compute_ragged_indices(-(-(stops - starts) // MAX_SEGMENT_LENGTH))
    segment_starts = starts[run_ids] + MAX_SEGMENT_LENGTH * ranks
    segment_stops = np.minimum(segment_starts + MAX_SEGMENT_LENGTH, stops[run_ids])
    example_ids = example_ids[run_ids]
    offsets = segment_starts - compute_row_offsets(channel.lengths)[example_ids]
    columns = [segment_starts, segment_stops, example_ids, offsets, channel.lengths[example_ids]]
    return values, np.column_stack(columns)


@inner_kernel
def _count_segment_ngrams(
    values: Floats,
    segments: Ints,
    spec_table: Array,
    max_padding: int,
    workspace: _Workspace,
    counts: Array,
) -> None:
    """Add each segment's trigrams to `counts`, whose first row is the first segment's example."""
    filtered = workspace.filtered
    bin_indices = workspace.bin_indices
    for segment in segments:
        signal = values[segment[START_COLUMN] : segment[STOP_COLUMN]]
        tolerance = _fill_prefix_sums(signal, max_padding, workspace.prefix_sums)
        mean, deviation = compute_moments(signal)
        example_counts = counts[segment[EXAMPLE_COLUMN] - segments[0, EXAMPLE_COLUMN]]
        for j in range(len(spec_table)):
            spec = spec_table[j]
            # Padding gives every sample a trigram, also near the ends of the signal.
            padding = 0 if spec.is_local else spec.span // 2
            first, stop = _find_trigram_range(segment, spec.interval, spec.span - 2 * padding)
            if len(signal) <= spec.span or stop <= first:
                continue
            n_samples = stop - first + 2 * spec.lag
            sums = workspace.prefix_sums[max_padding - padding + first :]
            _filter_signal(
                sums, spec.window_size, spec.differences, spec.step, filtered[:n_samples]
            )
            if spec.is_local:
                n_blocks = max(n_samples // max(BLOCK_SIZE, 4 * spec.lag), 1)
                for i in range(n_blocks):
                    block_start = i * n_samples // n_blocks
                    block = filtered[block_start : (i + 1) * n_samples // n_blocks]
                    center, scale = _compute_absolute_moments(block)
                    out = bin_indices[block_start:]
                    _discretize_values(block, center + tolerance, scale, spec.edges, out)
            else:
                center = tolerance + (0.0 if spec.differences else spec.window_size * mean)
                scale = spec.window_size * deviation
                _discretize_values(filtered[:n_samples], center, scale, spec.edges, bin_indices)
            _count_trigrams(workspace, n_samples, spec.lag, example_counts[j])


@inner_kernel
def _find_trigram_range(segment: Ints, interval: Floats, span: int) -> tuple[int, int]:
    """Find the range of the segment's trigrams that lie in `interval` of its example."""
    n_example_trigrams = segment[EXAMPLE_LENGTH_COLUMN] - span
    first = int(interval[0] * n_example_trigrams) - segment[OFFSET_COLUMN]
    stop = int(np.ceil(interval[1] * n_example_trigrams)) - segment[OFFSET_COLUMN]
    return max(first, 0), min(stop, segment[STOP_COLUMN] - segment[START_COLUMN] - span)


@inner_kernel
def _fill_prefix_sums(signal: Floats, padding: int, out: Floats) -> float:
    """Sum `signal - signal[0]`, padded with its end values; return the rounding tolerance."""
    out[0] = 0.0
    max_magnitude = 0.0
    for t in range(len(signal) + 2 * padding):
        value = signal[min(max(t - padding, 0), len(signal) - 1)]
        out[t + 1] = out[t] + (value - signal[0])
        if t < len(signal) + padding:
            max_magnitude = max(max_magnitude, abs(out[t + 1]), abs(value))
    return RELATIVE_TOLERANCE * max_magnitude


@inner_kernel
def _filter_signal(
    prefix_sums: Floats, window_size: int, differences: int, step: int, out: Floats
) -> None:
    """Write the differences of the moving sum to `out`."""
    for term in range(differences + 1):
        is_outer = term in (0, differences)
        weight = (1.0 if is_outer else 2.0) * (-1.0 if (differences - term) % 2 else 1.0)
        start_sums = prefix_sums[term * step :]
        stop_sums = prefix_sums[term * step + window_size :]
        for t in range(len(out)):
            out[t] = (out[t] if term else 0.0) + weight * (stop_sums[t] - start_sums[t])


@inner_kernel
def compute_moments(signal: Floats) -> tuple[float, float]:
    """Compute the mean and the standard deviation of `signal - signal[0]`."""
    mean = 0.0
    for value in signal:
        mean += value - signal[0]
    mean /= len(signal)
    # Dividing by the largest deviation keeps the squares from overflow and underflow.
    unit = 1e-300
    for value in signal:
        unit = max(unit, abs(value - signal[0]))
    sum_of_squares = 0.0
    for value in signal:
        sum_of_squares += ((value - signal[0] - mean) / unit) ** 2
    return mean, unit * np.sqrt(sum_of_squares / len(signal))


@vector_kernel
def _compute_absolute_moments(values: Floats) -> tuple[float, float]:
    """Compute the mean and the mean absolute deviation."""
    mean = 0.0
    for t in range(len(values)):
        mean += values[t]
    mean /= len(values)
    total_deviation = 0.0
    for t in range(len(values)):
        total_deviation += abs(values[t] - mean)
    return mean, total_deviation / len(values)


@inner_kernel
def _discretize_values(
    values: Floats, center: float, scale: float, edges: Floats, out: Array
) -> None:
    """Write the bin index of each `(value - center) / scale` to `out`."""
    low = scale * edges[0]
    middle = scale * edges[1]
    high = scale * edges[2]
    for t in range(len(values)):
        value = values[t] - center
        out[t] = np.uint8(value > low) + np.uint8(value > middle) + np.uint8(value > high)


@inner_kernel
def _count_trigrams(workspace: _Workspace, n_samples: int, lag: int, counts: Array) -> None:
    """Count the trigrams at spacing `lag` among the workspace's first `n_samples` bin indices."""
    keys = workspace.keys[: n_samples - 2 * lag]
    workspace.lengths[0] = len(keys)
    for t in range(len(keys)):
        keys[t] = workspace.bin_indices[t]
    # Offsets instead of delays skip the incomplete trigrams, so the keys can be unsigned.
    append_digits(keys, workspace.bin_indices[lag:], workspace.lengths, 0, len(BIN_NAMES), 0)
    append_digits(keys, workspace.bin_indices[2 * lag :], workspace.lengths, 0, len(BIN_NAMES), 0)
    count_keys(keys, counts)
