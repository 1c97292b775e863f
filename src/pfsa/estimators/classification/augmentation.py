"""The training set: its folds, segments of long examples, and time-stretched copies."""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, as_readonly, compute_ragged_indices
from pfsa.multichannel.examples import ChannelValues

MAX_SEGMENTS = 8  # Per example.
MIN_SEGMENT_LENGTH = 256
COPY_INTERVAL = 7  # One example in this many gets a time-stretched copy.


class TrainingSet(NamedTuple):
    """The training examples, followed by their copies."""

    channel_values: list[ChannelValues]
    class_indices: Ints
    speeds: Floats  # The factor for `time_stretch`; 1 for an original example.
    is_unique: Array  # Whether an example is neither a copy nor has one.

    def select(self, mask: Array) -> TrainingSet:
        """Return the examples where `mask` is True."""
        if mask.all():
            return self
        return TrainingSet(
            channel_values=[channel.select(mask) for channel in self.channel_values],
            class_indices=self.class_indices[mask],
            speeds=self.speeds[mask],
            is_unique=self.is_unique[mask],
        )

    def find_validation_indices(self) -> Ints:
        """Find the examples that have no copy and are not alone in their class."""
        class_sizes = np.bincount(self.class_indices)
        return np.flatnonzero(self.is_unique & (class_sizes[self.class_indices] > 1))


def assign_stratified_folds(class_indices: Ints, n_folds: int) -> Ints:
    """Assign each example to a fold, so that each class is distributed evenly."""
    # `StratifiedKFold` raises an error if every class has fewer than `n_folds` examples.
    fold_ids = np.empty(len(class_indices), np.int64)
    fold_ids[class_indices.argsort(kind="stable")] = np.arange(len(class_indices)) % n_folds
    return fold_ids


def split_long_examples(
    channel_values: list[ChannelValues], class_indices: Ints
) -> tuple[list[ChannelValues], Ints]:
    """Split long examples into segments, if examples are few and some class has only one."""
    class_sizes = np.bincount(class_indices)
    if class_sizes.min() > 1 or len(class_indices) > MAX_SEGMENTS * len(class_sizes):
        return channel_values, class_indices
    min_lengths = np.min([channel.lengths for channel in channel_values], axis=0)
    n_segments = np.clip(min_lengths // MIN_SEGMENT_LENGTH, 1, MAX_SEGMENTS)
    example_ids, segment_ids = compute_ragged_indices(n_segments)
    segments = [
        ChannelValues(values, (lengths[example_ids] + segment_ids) // n_segments[example_ids])
        for values, lengths in channel_values
    ]
    return segments, class_indices[example_ids]


def augment_examples(
    channel_values: list[ChannelValues], class_indices: Ints, speed_change: float
) -> TrainingSet:
    """Append copies of some examples, with speeds alternating between 1 ∓ `speed_change`."""
    class_sizes = np.bincount(class_indices)
    _, sorted_ranks = compute_ragged_indices(class_sizes)
    rank_in_class = np.empty(len(class_indices), np.int64)
    rank_in_class[class_indices.argsort(kind="stable")] = sorted_ranks + 1
    is_copied = (
        (rank_in_class % COPY_INTERVAL == 0)
        & (class_sizes[class_indices] >= 2 * COPY_INTERVAL)
        & (speed_change > 0)
    )
    if is_copied.any():
        channel_values = [_append_copies(channel, is_copied) for channel in channel_values]
    copy_speeds = 1 + speed_change * (-1.0) ** (rank_in_class[is_copied] // COPY_INTERVAL)
    return TrainingSet(
        channel_values=channel_values,
        class_indices=np.append(class_indices, class_indices[is_copied]),
        speeds=np.append(np.ones(len(class_indices)), copy_speeds),
        is_unique=np.append(~is_copied, np.zeros(len(copy_speeds), bool)),
    )


def time_stretch(channel: ChannelValues, speeds: Floats) -> ChannelValues:
    """Resample each example of a numeric channel at its speed, by linear interpolation."""
    stops = channel.lengths.cumsum()
    lengths = channel.lengths.copy()
    chunks = []
    previous_stop = 0
    for i in np.flatnonzero((speeds != 1) & (lengths > 1)).tolist():
        start = stops[i] - lengths[i]
        times = np.arange(lengths[i])
        resampled_times = np.arange(0, times[-1], speeds[i])
        resampled = np.interp(resampled_times, times, channel.values[start : stops[i]])
        chunks += [channel.values[previous_stop:start], resampled]
        previous_stop = stops[i]
        lengths[i] = len(resampled)
    if not chunks:
        return channel
    values = np.concatenate([*chunks, channel.values[previous_stop:]])
    return ChannelValues(as_readonly(values), lengths)


def _append_copies(channel: ChannelValues, mask: Array) -> ChannelValues:
    copies = channel.select(mask)
    return ChannelValues(
        as_readonly(np.concatenate([channel.values, copies.values])),
        as_readonly(np.concatenate([channel.lengths, copies.lengths])),
    )
