"""The divergence of a recording's n-gram frequencies from the normal ones, at several time scales.

The statistic at a position is the root mean square of the z-scores of the divergences of several
n-gram specs, with most weight on the window size where it is largest. It alone covers categorical
channels, the dependence between channels, and windows with missing values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.formatting import format_count
from pfsa._utils.progress import report_progress
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly.alarm import find_most_probable
from pfsa.estimators.anomaly.periodicity import find_time_scales
from pfsa.estimators.anomaly.series_statistic import Cause
from pfsa.estimators.anomaly.window_divergence import WindowDivergence
from pfsa.multichannel.examples import Channel, ChannelValues
from pfsa.multichannel.lagged_features import (
    DiscretizedChannel,
    Lag,
    LaggedNgramSpec,
    NgramExtractor,
    select_channel_pairs,
)
from pfsa.sequences.binning import Bins
from pfsa.sequences.label_formatting import format_label

N_BINS = 6
MAX_TRIGRAM_SYMBOLS = 16  # The largest alphabet for trigrams at every lag.
MAX_FIVE_GRAM_SYMBOLS = 5
WINDOW_SIZES = 4 ** np.arange(1, 7)
MIN_TRAINING_WINDOWS = 16


@dataclass(frozen=True, eq=False)
class NgramDivergence:
    """The n-gram frequencies of normal recordings."""

    channels: list[Channel]
    divergences: list[WindowDivergence]
    window_sizes: Ints
    periods: list[int]

    @classmethod
    def fit(
        cls, channels: list[Channel], channel_values: list[ChannelValues], typical_length: int
    ) -> tuple[Self, Floats]:
        """Count the n-grams; return the statistic with its held-out values."""
        n_samples = len(channel_values[0].values)
        max_window_size = min(n_samples // MIN_TRAINING_WINDOWS, typical_length)
        window_sizes = WINDOW_SIZES[: max(WINDOW_SIZES.searchsorted(max_window_size, "right"), 1)]
        specs, periods = _build_specs(channels, channel_values, typical_length)
        extractor = NgramExtractor(channels, channel_values)
        totals = np.zeros((len(window_sizes), n_samples))
        divergences = []
        for i, spec in enumerate(specs):
            report_progress("Counting n-grams", i / len(specs))
            is_periodic = spec.lags[0].delay in periods
            divergence = WindowDivergence.fit(spec, is_periodic, extractor, window_sizes, totals)
            divergences.append(divergence)
        statistic = cls(channels, divergences, window_sizes, periods)
        return statistic, _compute_rms_z_scores(totals, len(divergences))

    @property
    def window_size(self) -> int:
        return int(self.window_sizes.max())

    @property
    def stride(self) -> int:
        """The statistic varies within a cell; the stride only batches the work on a live stream."""
        return max(self.window_size // 16, 1)

    @cached_property
    def context_size(self) -> int:
        """Windows skip missing values, so they reach farther if over half are missing."""
        max_lookback = max(divergence.spec.max_lookback for divergence in self.divergences)
        return self.window_size - (-max_lookback // self.stride) * self.stride

    def compute_values(self, channel_values: list[ChannelValues]) -> Floats:
        extractor = NgramExtractor(self.channels, channel_values)
        totals = np.zeros((len(self.window_sizes), len(channel_values[0].values)))
        for divergence in self.divergences:
            divergence.add_squared_z_scores(extractor, self.window_sizes, totals)
        return _compute_rms_z_scores(totals, len(self.divergences))

    def explain_value(self, channel_values: list[ChannelValues], position: int) -> Cause:
        """Describe the divergence and the window size that contribute most."""
        extractor = NgramExtractor(self.channels, channel_values)
        squared_z_scores = np.empty((len(self.divergences), len(self.window_sizes)))
        for i, divergence in enumerate(self.divergences):
            totals = np.zeros((len(self.window_sizes), len(channel_values[0].values)))
            divergence.add_squared_z_scores(extractor, self.window_sizes, totals)
            squared_z_scores[i] = totals[:, position]
        window_index = squared_z_scores.sum(0).argmax()
        divergence = self.divergences[squared_z_scores[:, window_index].argmax()]
        return _explain_divergence(
            divergence,
            self.channels.index(divergence.spec.target.channel),
            extractor.extract_ngrams(divergence.spec),
            position,
            int(self.window_sizes[window_index]),
        )

    def to_json(self) -> Json:
        return {
            "machines": [divergence.to_json() for divergence in self.divergences],
            "windows": self.window_sizes.tolist(),
            "periods": self.periods,
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel]) -> Self:
        window_sizes = parse_array(fields["windows"], int)
        divergences = [
            WindowDivergence.from_json(x, channels, len(window_sizes)) for x in fields["machines"]
        ]
        if not (divergences and len(window_sizes) and np.isin(window_sizes, WINDOW_SIZES).all()):
            raise InputError("`machines` or `windows` is empty or invalid.")
        return cls(
            channels, divergences, window_sizes, parse_array(fields["periods"], int).tolist()
        )


def _compute_rms_z_scores(totals: Floats, n_divergences: int) -> Floats:
    """Reduce sums of squared z-scores, by window size and position, to one value per position."""
    # All long windows that contain a short anomaly score alike; the mean over sizes localises it.
    rms: Floats = np.sqrt((totals.max(0) + totals.mean(0)) / (2 * n_divergences))
    return rms


def _build_specs(
    channels: list[Channel], channel_values: list[ChannelValues], length: int
) -> tuple[list[LaggedNgramSpec], list[int]]:
    """Build the n-gram specs of the channels and of their pairs; return them with the periods."""
    specs: list[LaggedNgramSpec] = []
    discretized_channels = []
    all_periods = set()
    for channel, values in zip(channels, channel_values, strict=True):
        lags, periods = find_time_scales(values, length)
        if channel.symbol_table:
            discretized = DiscretizedChannel(channel)
        else:
            discretized = _fit_bins(channel, values)
        discretized_channels.append(discretized)
        for delays in _iter_delays(discretized, lags, periods):
            specs.append(LaggedNgramSpec.from_delays(discretized, *delays))
        if not channel.symbol_table:
            specs += _iter_difference_specs(channel, values, periods)
        all_periods |= set(periods)
    for first, second in select_channel_pairs(discretized_channels):
        specs.append(LaggedNgramSpec((Lag(first, 0), Lag(second, 0))))
    return list(dict.fromkeys(specs)), sorted(all_periods)


def _iter_delays(
    discretized: DiscretizedChannel, lags: list[int], periods: list[int]
) -> Iterator[tuple[int, ...]]:
    """Yield the context delays of each n-gram of a channel's undifferenced values."""
    for lag in lags:
        yield (lag, 2 * lag) if discretized.n_symbols <= MAX_TRIGRAM_SYMBOLS else (lag,)
    for period in periods:
        yield from [(period,), (1, period)]
    if discretized.channel.symbol_table:
        yield from [(), (1,), (1, 2)]
        if discretized.n_symbols <= MAX_FIVE_GRAM_SYMBOLS:
            yield (1, 2, 3, 4)


def _iter_difference_specs(
    channel: Channel, values: ChannelValues, periods: list[int]
) -> Iterator[LaggedNgramSpec]:
    """Yield the n-gram specs of a numeric channel's first and second differences."""
    first_difference = _fit_bins(channel, values, differences=1)
    for period in periods:
        yield LaggedNgramSpec.from_delays(first_difference, period)
    yield LaggedNgramSpec.from_delays(_fit_bins(channel, values, differences=2), 1, 2)
    yield LaggedNgramSpec.from_delays(first_difference, 1, 2)


def _fit_bins(channel: Channel, data: ChannelValues, differences: int = 0) -> DiscretizedChannel:
    """Fit equal-frequency bins, or a single bin if there are no values."""
    bins = Bins((), differences)
    values = bins.compute_differences(data.values, data.lengths)
    if np.isfinite(values).any():
        bins = replace(bins, edges=Bins.from_values(values, data.lengths, N_BINS).edges)
    elif not differences:
        raise InputError(f"Channel {channel.name!r} of the normal data contains no numbers.")
    return DiscretizedChannel(channel, bins)


def _explain_divergence(
    divergence: WindowDivergence, channel_index: int, ngrams: Ints, peak: int, window_size: int
) -> Cause:
    """Describe the n-gram that contributes most to the divergence of the window at `peak`."""
    spec = divergence.spec
    target = spec.target
    positions = np.flatnonzero(ngrams >= 0)
    if not len(positions):
        return Cause(
            position=peak,
            channel_index=channel_index,
            expected={},
            observed="a gap",
            heading="no data",
            details="the samples are missing",
        )
    centered_start = int(positions.searchsorted(peak)) - window_size // 2
    start = max(min(centered_start, len(positions) - window_size), 0)
    window = positions[start : start + window_size]
    uniques, first_indices, counts = np.unique(
        ngrams[window], return_index=True, return_counts=True
    )
    surprisals = divergence.surprisals[uniques % len(divergence.counts)]
    expected_counts = len(window) * np.exp2(-surprisals)
    index = int((counts * np.log2(counts / expected_counts)).argmax())
    ngram = int(uniques[index])
    alternatives = ngram - ngram % target.n_symbols + np.arange(target.n_symbols)
    probabilities = _compute_conditional_probabilities(divergence, alternatives)
    expected = {
        target.format_symbol(symbol): float(probabilities[symbol])
        for symbol in find_most_probable(probabilities)
    }
    *context, observed = spec.decode_ngram(ngram)
    pattern = f"{target.feature_name} {observed}"
    if context:
        descriptions = map(_format_context_symbol, context, spec.lags[:-1], strict=True)
        pattern += f" after {' and '.join(descriptions)}"
    count_format = ".2g" if expected_counts[index] < 10 else ".0f"
    return Cause(
        position=int(window[first_indices[index]]),
        channel_index=channel_index,
        expected=expected,
        observed=observed,
        heading="unusual pattern",
        details=f"{format_count(int(counts[index]), 'time')} in {len(window):,} samples, expected"
        f" {expected_counts[index]:{count_format}}: {pattern}",
    )


def _format_context_symbol(symbol: str, lag: Lag) -> str:
    if lag.delay:
        return f"{symbol} ({format_count(lag.delay, 'sample')} earlier)"
    return f"{symbol} in channel {format_label(lag.discretized_channel.channel.name)}"


def _compute_conditional_probabilities(divergence: WindowDivergence, ngrams: Ints) -> Floats:
    """Normalise the counts of one context's `ngrams`; back off to unigrams if it is unseen."""
    counts = divergence.counts[ngrams % len(divergence.counts)]
    if not counts.any() and len(divergence.counts) == divergence.spec.n_ngrams:
        counts = divergence.counts.reshape(-1, len(ngrams)).sum(0)
    probabilities: Floats = counts / max(float(counts.sum()), 1)
    return probabilities
