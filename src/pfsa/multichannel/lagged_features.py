"""Lagged n-grams: tuples of symbols at given delays in one or more channels.

With the delays 2d, d and 0 on one channel, these are the trigrams of every d-th symbol. An n-gram
is encoded as a mixed-radix integer with one digit per lag. The last digit is the target symbol.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from math import prod
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import Ints, as_readonly
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_integer
from pfsa.multichannel.examples import Channel, ChannelName, ChannelValues
from pfsa.sequences.binning import Bins
from pfsa.sequences.label_formatting import format_label
from pfsa.sequences.lagged_ngrams import INVALID_KEY, append_digits

MAX_CHANNEL_PAIRS = 28
MAX_DELAY = 1 << 31
NGRAM_KEY_LIMIT = 1 << 62
DIFFERENCE_NAMES = ("value", "change", "second difference", "third difference")


class DiscretizedChannel(NamedTuple):
    """A channel as symbols: its labels if it is categorical, else the indices of `bins`."""

    channel: Channel
    bins: Bins | None = None

    @property
    def n_symbols(self) -> int:
        """The number of bins, or the number of labels plus one for unseen labels."""
        if self.channel.symbol_table:
            return len(self.channel.symbol_table.alphabet) + 1
        assert self.bins
        return self.bins.n_bins

    @property
    def feature_name(self) -> str:
        """The name of the discretised quantity, for explanations."""
        if not self.bins:
            return "symbol"
        name = DIFFERENCE_NAMES[self.bins.differences]
        return f"{name} over {self.bins.lag:,} samples" if self.bins.lag > 1 else name

    def format_symbol(self, symbol: int) -> str:
        """Format `symbol` as its label or the interval of its bin."""
        if self.bins:
            return self.bins.format_bin(symbol)
        assert self.channel.symbol_table
        alphabet = self.channel.symbol_table.alphabet
        return format_label(alphabet[symbol]) if symbol < len(alphabet) else "a new symbol"


class Lag(NamedTuple):
    """One digit of an n-gram: the symbol of a channel, `delay` samples earlier."""

    discretized_channel: DiscretizedChannel
    delay: int


@dataclass(frozen=True)
class LaggedNgramSpec:
    """The lags that form an n-gram, most significant digit first."""

    lags: tuple[Lag, ...]

    @classmethod
    def from_delays(cls, discretized: DiscretizedChannel, *delays: int) -> Self:
        """Build the n-gram of one channel's symbols at `delays` and at delay 0."""
        return cls(tuple(Lag(discretized, delay) for delay in sorted({0, *delays}, reverse=True)))

    @property
    def target(self) -> DiscretizedChannel:
        """The channel of the last digit, for which the other digits are the context."""
        return self.lags[-1].discretized_channel

    @property
    def n_ngrams(self) -> int:
        """The number of possible n-grams."""
        return prod(lag.discretized_channel.n_symbols for lag in self.lags)

    @property
    def max_lookback(self) -> int:
        """The number of earlier samples that an n-gram depends on."""
        return max(
            delay + (discretized.bins.max_lookback if discretized.bins else 0)
            for discretized, delay in self.lags
        )

    def decode_ngram(self, ngram: int) -> tuple[str, ...]:
        """Format the symbol at each lag of `ngram`."""
        symbols = np.unravel_index(ngram, [lag.discretized_channel.n_symbols for lag in self.lags])
        return tuple(
            lag.discretized_channel.format_symbol(int(symbol))
            for lag, symbol in zip(self.lags, symbols, strict=True)
        )

    def to_json(self) -> list[Json]:
        return [
            {"channel": channel.name, "bins": bins and bins.to_json(), "delay": delay}
            for (channel, bins), delay in self.lags
        ]

    @classmethod
    def from_json(cls, saved_lags: list[Json], channels: list[Channel]) -> Self:
        channel_by_name = {channel.name: channel for channel in channels}
        lags = []
        for fields in saved_lags:
            channel = channel_by_name[fields["channel"]]
            bins = None if channel.symbol_table else Bins.from_json(fields["bins"])
            delay = check_integer("delay", fields["delay"], 0, MAX_DELAY)
            lags.append(Lag(DiscretizedChannel(channel, bins), delay))
        spec = cls(tuple(lags))
        if not lags or spec.n_ngrams >= NGRAM_KEY_LIMIT:
            raise InputError(f"An n-gram has an invalid number of lags: {len(lags):,}.")
        return spec


class NgramExtractor:
    """Extracts lagged n-grams from multichannel data, and caches the discretised channels."""

    def __init__(self, channels: list[Channel], channel_values: list[ChannelValues]) -> None:
        values_by_name = {
            channel.name: values for channel, values in zip(channels, channel_values, strict=True)
        }

        @lru_cache(maxsize=8)
        def discretize_channel(name: ChannelName, bins: Bins | None) -> Ints:
            values, lengths = values_by_name[name]
            return as_readonly(bins.discretize_values(values, lengths) if bins else values)

        self.channel_values = values_by_name
        self._discretize_channel = discretize_channel

    def get_symbols(self, discretized: DiscretizedChannel) -> Ints:
        """Return the symbol of a channel at each position."""
        return self._discretize_channel(discretized.channel.name, discretized.bins)

    def get_lengths(self, spec: LaggedNgramSpec) -> Ints:
        """Return the length of each example in the target channel of `spec`."""
        return self.channel_values[spec.target.channel.name].lengths

    def extract_ngrams(self, spec: LaggedNgramSpec) -> Ints:
        """Compute the n-gram that ends at each position; -1 if any of its symbols is missing."""
        lengths = self.get_lengths(spec)
        ngrams = np.zeros(lengths.sum(), np.int64)
        for discretized, delay in spec.lags:
            if not np.array_equal(self.channel_values[discretized.channel.name].lengths, lengths):
                raise InputError("The channels of an example must be equally long.")
            symbols = self.get_symbols(discretized)
            base = discretized.n_symbols
            append_digits(ngrams, symbols, as_readonly(lengths), delay, base, INVALID_KEY)
        return ngrams


def select_channel_pairs(
    channels: list[DiscretizedChannel],
) -> Iterator[tuple[DiscretizedChannel, DiscretizedChannel]]:
    """Select all pairs of channels or, if there are too many, those with the closest indices."""
    offsets = range(1, len(channels))
    pairs = (pair for offset in offsets for pair in zip(channels, channels[offset:], strict=False))
    return islice(pairs, max(MAX_CHANNEL_PAIRS, len(channels)))
