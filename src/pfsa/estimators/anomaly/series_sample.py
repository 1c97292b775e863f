"""The training recordings that a detector keeps, as its normal shapes and for `partial_fit`."""

from collections import Counter
from dataclasses import dataclass
from math import ceil
from statistics import median
from typing import Self

import numpy as np

from pfsa._utils.arrays import (
    Array,
    Ints,
    compute_ragged_indices,
    compute_row_offsets,
    concatenate_ranges,
)
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.multichannel.examples import Channel, ChannelValues, RawChannels, match_channels

MAX_VALUES = 1 << 18  # Over all channels.
MIN_CAPACITY = 1 << 13  # In samples, however many channels there are.
N_SEGMENTS = 16  # That fill the capacity, if the data exceeds it.
# A recording with more exact repetitions, of a shorter part, is periodic and not duplicated.
MAX_COPIES = 8
MIN_COPY_LENGTH = 1024


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """All the training recordings if they are few, or else evenly spaced segments of them."""

    channel_values: list[ChannelValues]

    @classmethod
    def select(cls, channel_values: list[ChannelValues]) -> tuple[Self, Ints]:
        """Select the sample; return it with its positions in the concatenated recordings."""
        lengths = channel_values[0].lengths
        starts = compute_row_offsets(lengths)
        n_samples = int(lengths.sum())
        capacity = max(MAX_VALUES // len(channel_values), MIN_CAPACITY)
        if n_samples > capacity:
            starts = compute_segment_starts(lengths, capacity // N_SEGMENTS)
            lengths = np.diff(starts, append=n_samples)
            n_selected = len(starts) * capacity // n_samples
            indices = np.linspace(0, len(starts) - 1, n_selected).round().astype(int)
            starts = starts[indices]
            lengths = lengths[indices]
        positions = concatenate_ranges(starts, lengths)
        selected = [ChannelValues(x.values[positions], lengths) for x in channel_values]
        return cls(selected), positions

    def extend(
        self, channels: list[Channel], raw_channels: RawChannels
    ) -> tuple[list[Channel], list[ChannelValues]]:
        """Return the channels with any new labels, and the sample followed by `raw_channels`."""
        new_channels = []
        channel_values = []
        for channel, (values, lengths), examples in zip(
            channels, self.channel_values, match_channels(channels, raw_channels), strict=True
        ):
            new_channel = channel.add_labels(examples)
            if channel.symbol_table and new_channel.symbol_table:
                label_to_code = new_channel.symbol_table.label_to_code
                codes = [label_to_code[label] for label in channel.symbol_table.alphabet]
                values = np.array([*codes, -1])[values]
            added = new_channel.encode(examples)
            new_channels.append(new_channel)
            channel_values.append(
                ChannelValues(np.append(values, added.values), np.append(lengths, added.lengths))
            )
        return new_channels, channel_values

    def to_json(self) -> Json:
        return {
            "lengths": self.channel_values[0].lengths.tolist(),
            "values": [
                np.where(np.isnan(values), np.array(None), values).tolist()
                for values, _ in self.channel_values
            ],
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel]) -> Self:
        lengths = parse_array(fields["lengths"], int)
        channel_values = []
        for channel, saved_values in zip(channels, fields["values"], strict=True):
            if channel.symbol_table:
                values = parse_array(saved_values, int)
                if not -1 <= values.min() <= values.max() < len(channel.symbol_table.alphabet):
                    raise InputError("The `values` of a categorical channel must be its codes.")
            else:
                values = np.array(saved_values, np.float64)
            if lengths.min() < 0 or values.shape != (lengths.sum(),):
                raise InputError("`lengths` must sum to the number of `values` of each channel.")
            channel_values.append(ChannelValues(values, lengths))
        return cls(channel_values)


def compute_segment_starts(lengths: Ints, segment_length: int) -> Ints:
    """Divide each non-empty item evenly into segments of about `segment_length` samples."""
    n_segments = np.where(lengths > 0, np.maximum(lengths // segment_length, 1), 0)
    item_ids, ranks = compute_ragged_indices(n_segments)
    offsets = ranks * lengths[item_ids] // n_segments[item_ids]
    starts: Ints = compute_row_offsets(lengths)[item_ids] + offsets
    return starts


def drop_duplicates(channel_values: list[ChannelValues]) -> list[ChannelValues]:
    """Remove the copies of duplicated recordings, which would match their held-out originals.

    Short or constant recordings also repeat by chance, so the number of copies of each recording
    is divided by the median number, and not reduced to 1.
    """
    rows = np.stack([channel.values for channel in channel_values], 1, dtype=np.float64)
    starts = compute_row_offsets(channel_values[0].lengths)
    recordings = np.split(rows, starts[1:])
    lengths = np.array([_find_unrepeated_length(recording) for recording in recordings])
    keys = [hash(x[:length].tobytes()) for x, length in zip(recordings, lengths, strict=True)]
    n_copies = ceil(median(Counter(keys).values()))
    occurrence_counts = Counter[int]()
    is_kept = np.empty(len(keys), np.bool_)
    for i, key in enumerate(keys):
        is_kept[i] = occurrence_counts[key] % n_copies == 0
        occurrence_counts[key] += 1
    positions = concatenate_ranges(starts[is_kept], lengths[is_kept])
    return [ChannelValues(x.values[positions], lengths[is_kept]) for x in channel_values]


def _find_unrepeated_length(rows: Array) -> int:
    """Find the length of the prefix of which `rows` is several copies, or else that of `rows`."""
    content = rows.tobytes()
    period = content.find(content[: len(content) // 2], 1)
    if period < 0 or content[period:] != content[:-period]:
        return len(rows)
    length = ceil(period * len(rows) / len(content))
    return length if length >= min(len(rows) / MAX_COPIES, MIN_COPY_LENGTH) else len(rows)
