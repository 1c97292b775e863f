"""Anomaly scores of recordings: the maximum over several calibrated statistics.

The score of a statistic is the -log2 probability that its maximum over a normal segment of
`segment_length` samples is as large.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pfsa._utils.arrays import Floats, Ints, compute_row_offsets
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.serialization import Json
from pfsa._utils.threads import map_in_threads
from pfsa._utils.validation import InputError, check_integer
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.new_templates import NewTemplate
from pfsa.estimators.anomaly.series_components import (
    calibrate_ngrams,
    fit_channel_components,
    parse_window_statistic,
)
from pfsa.estimators.anomaly.series_ngrams import NgramDivergence
from pfsa.estimators.anomaly.series_sample import (
    TrainingSample,
    compute_segment_starts,
    drop_duplicates,
)
from pfsa.estimators.anomaly.series_sentinels import mask_sentinels
from pfsa.estimators.anomaly.series_statistic import Component, SeriesStatistic
from pfsa.multichannel.examples import Channel, ChannelValues, has_equal_lengths
from pfsa.stats.tail import TailDistribution

MIN_SAMPLES = 64
MAX_SAMPLES = 20_000_000
BLOCK_SIZE = 1 << 17
N_SEGMENTS = 32  # Of one long training recording.


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """The statistics of normal recordings, and their null distributions."""

    ngrams: NgramDivergence
    components: list[Component]  # The first is that of `ngrams`.
    segment_length: int
    n_samples: int  # Of the training data.
    sample: TrainingSample | None  # None in a file of format version 1.

    @classmethod
    def fit(
        cls, channels: list[Channel], channel_values: list[ChannelValues], has_templates: bool
    ) -> tuple[Self, int]:
        """Fit the model; return it with the number of held-out segments that calibrate it."""
        n_samples = int(get_common_lengths(channel_values).sum())
        if not MIN_SAMPLES <= n_samples <= MAX_SAMPLES:
            raise InputError(
                f"The normal data has {format_count(n_samples, 'sample')}, and must have"
                f" {MIN_SAMPLES} to {MAX_SAMPLES:,}; for short sequences of events, use"
                f" {format_option('traces', True)}."
            )
        distinct_values = drop_duplicates(channel_values)
        if len(distinct_values[0].values) >= MIN_SAMPLES:
            channel_values = distinct_values
        channel_values = list(map(mask_sentinels, channels, channel_values, strict=True))
        lengths = channel_values[0].lengths
        n_samples = int(lengths.sum())
        sorted_lengths = np.sort(lengths)
        typical_length = int(sorted_lengths[sorted_lengths.cumsum().searchsorted(n_samples / 2)])
        ngrams, ngram_values = NgramDivergence.fit(channels, channel_values, typical_length)
        segment_length = min(typical_length, max(ngrams.window_size, n_samples // N_SEGMENTS))
        starts = compute_segment_starts(lengths, segment_length)
        sample, sample_positions = TrainingSample.select(channel_values)
        numeric_indices = [i for i, channel in enumerate(channels) if not channel.symbol_table]
        components = [calibrate_ngrams(ngrams, ngram_values, starts)]
        if has_templates:
            components.append(NewTemplate.from_channels(channels).build_component())
        for index in numeric_indices:
            report_progress("Fitting the detector", index / len(channels))
            fitted = fit_channel_components(index, channel_values, starts, sample, sample_positions)
            components += [component.divide_rate(len(numeric_indices)) for component in fitted]
        return cls(ngrams, components, segment_length, n_samples, sample), len(starts)

    @property
    def channels(self) -> list[Channel]:
        return self.ngrams.channels

    @property
    def has_templates(self) -> bool:
        return any(isinstance(statistic, NewTemplate) for statistic, _ in self.components)

    @cached_property
    def stride(self) -> int:
        """A multiple of the stride of every statistic."""
        return max(component.statistic.stride for component in self.components)

    @cached_property
    def context_size(self) -> int:
        """The distance within which samples affect a position's score, if few are missing."""
        return max(statistic.context_size + statistic.stride for statistic, _ in self.components)

    def compute_profile(self, channel_values: list[ChannelValues]) -> Floats:
        """Compute the score at each position of the concatenated items."""
        lengths = get_common_lengths(channel_values)
        item_starts = compute_row_offsets(lengths)
        item_stops = lengths.cumsum()
        n_samples = int(lengths.sum())
        block_size = max(BLOCK_SIZE // len(channel_values), 4 * self.context_size)

        def score_block(start: int) -> Floats:
            padded_start = max(start - self.context_size, 0)
            first_item = item_stops.searchsorted(padded_start, "right")
            padded_start -= (padded_start - item_starts[first_item]) % self.stride
            padded_stop = min(start + block_size + self.context_size, n_samples)
            inner_stops = item_stops[first_item : item_stops.searchsorted(padded_stop)]
            block_lengths = np.diff(inner_stops, prepend=padded_start, append=padded_stop)
            block_values = [
                ChannelValues(channel.values[padded_start:padded_stop], block_lengths)
                for channel in channel_values
            ]
            scores = np.full(padded_stop - padded_start, -np.inf)
            for component in self.components:
                np.maximum(scores, component.compute_scores(block_values), out=scores)
            return scores[start - padded_start :][:block_size]

        profile = np.empty(n_samples)
        starts = range(0, n_samples, block_size)
        for start, scores in zip(starts, map_in_threads(score_block, starts), strict=True):
            profile[start : start + block_size] = scores
            report_progress("Scoring", start / n_samples)
        return profile

    def to_json(self) -> Json:
        ngram_component, *other_components = self.components
        return ngram_component.to_json() | {
            "channels": [channel.to_json() for channel in self.channels],
            "stretch": self.segment_length,
            "length": self.n_samples,
            "components": [component.to_json() for component in other_components],
            "sample": self.sample and self.sample.to_json(),
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        channels = [Channel.from_json(channel) for channel in fields["channels"]]
        sample = None
        if fields["sample"] is not None:
            sample = TrainingSample.from_json(fields["sample"], channels)
        ngrams = NgramDivergence.from_json(fields, channels)
        components = [Component(ngrams, TailDistribution.from_json(fields["tail"]))]
        value_ranges: dict[int, ValueRange] = {}
        for saved in fields["components"]:
            statistic: SeriesStatistic
            if saved["statistic"] == "range":
                statistic = value_ranges[saved["channel"]] = ValueRange.from_json(saved, channels)
            elif saved["statistic"] == "new_template":
                statistic = NewTemplate.from_channels(channels)
            else:
                statistic = parse_window_statistic(saved, value_ranges[saved["channel"]], sample)
            components.append(Component(statistic, TailDistribution.from_json(saved["tail"])))
        return cls(
            ngrams=ngrams,
            components=components,
            segment_length=check_integer("stretch", fields["stretch"], 1),
            n_samples=check_integer("length", fields["length"], 1),
            sample=sample,
        )


def migrate_series_fields(fields: Json) -> Json:
    """Add the range components that version 1 derived from the outermost edges of its bins."""
    names = [channel["name"] for channel in fields["channels"]]
    components: dict[int, Component] = {}
    for machine in fields["machines"]:
        target = machine["taps"][-1]
        bins = target["bins"]
        if bins and "differences" not in bins and len(bins["edges"]) > 1:
            index = names.index(target["channel"])
            value_range = ValueRange(index, bins["edges"][0], bins["edges"][-1], coverage=1.0)
            n_segments = max(sum(machine["counts"]) / max(fields["stretch"], 1), 1)
            tail = TailDistribution.from_power_law(np.ones(1), np.log2([n_segments]), exponent=2)
            components.setdefault(index, Component(value_range, tail))
    return fields | {
        "length": max(1, *(sum(machine["counts"]) for machine in fields["machines"])),
        "components": [component.to_json() for component in components.values()],
        "sample": None,
        "per": None,
    }


def get_common_lengths(channel_values: list[ChannelValues]) -> Ints:
    if not has_equal_lengths(channel_values):
        raise InputError("The channels of a recording must be equally long.")
    return channel_values[0].lengths


def has_character_alphabet(channels: list[Channel]) -> bool:
    """Return whether a string is a sequence of the first channel's symbols, and not one symbol."""
    symbol_table = channels[0].symbol_table
    return bool(symbol_table and symbol_table.is_character_alphabet)
