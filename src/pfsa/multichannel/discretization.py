"""Discretisation of aligned streams into integer symbols."""

from typing import NamedTuple, Self

import numpy as np

from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Ints, as_readonly
from pfsa._utils.validation import InputError
from pfsa.io.dataset import Dataset
from pfsa.multichannel.examples import (
    ChannelValues,
    NumberKinds,
    RawChannels,
    encode_channels,
    has_equal_lengths,
    infer_channels,
    read_if_path,
    split_channels,
)
from pfsa.multichannel.lagged_features import DiscretizedChannel
from pfsa.sequences.binning import Bins
from pfsa.sequences.lagged_ngrams import INVALID_KEY, append_digits

DEFAULT_N_BINS = 4
MAX_SYMBOLS = 1024

LaggedInput = tuple[int, int]  # A stream index and a delay in samples.


class DiscreteSeries(NamedTuple):
    """The symbols and the alphabet size of each of several aligned streams."""

    channel_values: list[ChannelValues]
    alphabet_sizes: list[int]

    def append_input(self, keys: Ints, lagged_input: LaggedInput) -> int:
        """Append the symbol at `lagged_input` to each key, in place; return the digit's base.

        Missing values, unseen labels and positions before the start share one extra symbol.
        """
        stream, delay = lagged_input
        values, lengths = self.channel_values[stream]
        unknown_symbol = self.alphabet_sizes[stream]
        base = unknown_symbol + 1
        append_digits(keys, as_readonly(values), as_readonly(lengths), delay, base, unknown_symbol)
        return base

    def append_target(self, keys: Ints, stream: int) -> None:
        """Append the current symbol of `stream` to each key; a missing one invalidates the key."""
        values, lengths = self.channel_values[stream]
        base = self.alphabet_sizes[stream]
        append_digits(keys, as_readonly(values), as_readonly(lengths), 0, base, INVALID_KEY)

    def get_lagged_symbols(self, lagged_input: LaggedInput) -> Ints:
        """Return the symbol at `lagged_input` for each position."""
        symbols = np.zeros(len(self.channel_values[0].values), np.int64)
        self.append_input(symbols, lagged_input)
        return symbols


class Discretizer(NamedTuple):
    """The mapping of each stream's values to symbols."""

    discretized_channels: list[DiscretizedChannel]

    @classmethod
    def fit(
        cls, raw_channels: RawChannels, bins: BinsLike | None, numbers: NumberKinds | None
    ) -> tuple[Self, DiscreteSeries]:
        """Fit bins to the numeric streams; return the discretizer and the training symbols."""
        if len(raw_channels) < 2:
            raise InputError(
                "`streams` must be a list, a dict or a table of at least two streams;"
                f" got {len(raw_channels)}."
            )
        channels = infer_channels(raw_channels, numbers)
        channel_values = encode_channels(channels, raw_channels)
        bins_option = DEFAULT_N_BINS if bins is None else bins
        discretized_channels = []
        for channel, (values, lengths) in zip(channels, channel_values, strict=True):
            channel_bins = None
            if not channel.symbol_table:
                channel_bins = Bins.from_option(values, lengths, bins_option)
            discretized_channels.append(DiscretizedChannel(channel, channel_bins))
        discretizer = cls(discretized_channels)
        n_symbols = max(discretizer.alphabet_sizes)
        if n_symbols > MAX_SYMBOLS:
            raise InputError(f"A stream has {n_symbols:,} symbols; the limit is {MAX_SYMBOLS:,}.")
        return discretizer, discretizer._discretize_channels(channel_values)

    @property
    def alphabet_sizes(self) -> list[int]:
        """The number of symbols of each stream, excluding the symbol for unseen labels."""
        return [x.n_symbols - (x.bins is None) for x in self.discretized_channels]

    def transform(self, streams: SequenceData) -> DiscreteSeries:
        """Convert `streams` to symbols."""
        channels = [discretized.channel for discretized in self.discretized_channels]
        return self._discretize_channels(encode_channels(channels, split_streams(streams)))

    def _discretize_channels(self, channel_values: list[ChannelValues]) -> DiscreteSeries:
        if not has_equal_lengths(channel_values):
            raise InputError("The streams must be equally long.")
        symbols = []
        for (_, bins), (values, lengths) in zip(
            self.discretized_channels, channel_values, strict=True
        ):
            codes = bins.discretize_values(values, lengths) if bins else values
            symbols.append(ChannelValues(codes, lengths))
        return DiscreteSeries(symbols, self.alphabet_sizes)


def split_streams(data: SequenceData) -> RawChannels:
    """Split a list, a dict, a table or a file's columns into streams."""
    data = read_if_path(data)
    if isinstance(data, Dataset) or getattr(data, "ndim", 0) == 3:
        return split_channels(data)
    if isinstance(data, list | tuple) and all(isinstance(x, str | bytes) for x in data):
        data = dict(enumerate(data))
    return split_channels([data])
