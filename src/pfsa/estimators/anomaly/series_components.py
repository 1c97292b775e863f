"""The statistics of a recording detector: which are fitted, and the prior on each one's tail."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError, check_boolean
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.series_calibration import (
    TailPrior,
    drop_rare_event,
    estimate_spread,
    fit_maximum_tail,
)
from pfsa.estimators.anomaly.series_ngrams import NgramDivergence
from pfsa.estimators.anomaly.series_roughness import Roughness, estimate_max_flat_length
from pfsa.estimators.anomaly.series_sample import TrainingSample
from pfsa.estimators.anomaly.series_shapes import ShapeDistance
from pfsa.estimators.anomaly.series_statistic import Component, SeriesStatistic
from pfsa.estimators.anomaly.series_windows import MIN_SCALE
from pfsa.multichannel.examples import ChannelValues

WINDOW_SIZES = [8, 16, 32, 64, 128, 256, 512]
# Amplitude varies slowly with the window size, so those statistics need fewer sizes.
ROUGHNESS_SIZES = [8, 32, 128, 512]
SMOOTHNESS_SIZES = WINDOW_SIZES[1:]
UNSTANDARDIZED_SIZES = [32, 128]
MIN_TRAINING_WINDOWS = 16  # The number of disjoint windows that the normal data must hold.

NGRAM_PRIOR = TailPrior(drift=0.2)  # Fixed bins make it sensitive to a drift of the level.
SYMBOL_PRIOR = TailPrior(drift=0.05, factor=0.8)
RANGE_PRIOR = TailPrior(drift=0.05, max_spread=1.0)  # At most Cauchy's, so far values always alarm.
ROUGHNESS_PRIOR = TailPrior(drift=0.05)
UNSTANDARDIZED_PRIOR = TailPrior(drift=0.1)
SHAPE_PRIOR = TailPrior(drift=0.1, factor=0.5)
SMOOTHNESS_PRIOR = TailPrior(drift=0.1, factor=0.65)
FLAT_RUN_PRIOR = TailPrior(drift=0.5)  # Counts and clipped signals have flat runs.


def calibrate_ngrams(
    ngrams: NgramDivergence, held_out_values: Floats, segment_starts: Ints
) -> Component:
    is_categorical = all(channel.symbol_table for channel in ngrams.channels)
    # A z-score of 1 is the level of noise; smaller ones have arbitrary ratios.
    maxima = _compute_segment_maxima(np.fmax(held_out_values, 1), segment_starts)
    return _calibrate_statistic(ngrams, maxima, SYMBOL_PRIOR if is_categorical else NGRAM_PRIOR)


def fit_channel_components(
    channel_index: int,
    channel_values: list[ChannelValues],
    segment_starts: Ints,
    sample: TrainingSample,
    sample_positions: Ints,
) -> Iterator[Component]:
    """Fit and calibrate the statistics of one numeric channel, its range first."""
    value_range = ValueRange.fit(channel_index, channel_values[channel_index].values)
    maxima = _compute_segment_maxima(
        value_range.compute_training_values(channel_values), segment_starts
    )
    yield _calibrate_statistic(value_range, maxima, RANGE_PRIOR)
    flat_length = estimate_max_flat_length(value_range, channel_values)
    noise_spread = 0.0
    for statistic, values in _fit_window_statistics(
        value_range, channel_values, sample, sample_positions
    ):
        maxima = _compute_segment_maxima(values, segment_starts)
        if not len(maxima):
            continue
        match statistic:
            case Roughness(is_inverse=True):
                fits_in_flat_run = statistic.window_size < flat_length
                prior = FLAT_RUN_PRIOR if fits_in_flat_run else SMOOTHNESS_PRIOR
            case ShapeDistance(is_standardized=True):
                prior = SHAPE_PRIOR
            case Roughness() if statistic.window_size == WINDOW_SIZES[0]:
                prior = ROUGHNESS_PRIOR
                noise_spread = estimate_spread(drop_rare_event(maxima, prior))
            case _:
                # A long window averages heavy-tailed noise, yet one large value still dominates
                # it. So its tail is at least as heavy as that of the shortest window.
                prior = (
                    ROUGHNESS_PRIOR if isinstance(statistic, Roughness) else UNSTANDARDIZED_PRIOR
                )
                prior = prior._replace(min_spread=noise_spread)
        yield _calibrate_statistic(statistic, maxima, prior)


def parse_window_statistic(
    fields: Json, value_range: ValueRange, sample: TrainingSample | None
) -> SeriesStatistic:
    """Build a `Roughness` or a `ShapeDistance` from the result of its `to_json`."""
    window_size = WINDOW_SIZES[WINDOW_SIZES.index(fields["window"])]
    scale = float(fields["scale"])
    if not scale >= MIN_SCALE:
        raise InputError(f"`scale` must be at least {MIN_SCALE:g}; got {scale:g}.")
    if fields["statistic"] == "roughness":
        return Roughness(
            value_range, window_size, scale, check_boolean("inverse", fields["inverse"])
        )
    starts = parse_array(fields["references"], int)
    n_samples = len(sample.channel_values[0].values) if sample else 0
    if not (sample and 0 <= starts.min() <= starts.max() <= n_samples - window_size):
        raise InputError(f"`references` must be windows within the {n_samples:,} saved samples.")
    is_standardized = check_boolean("standardized", fields["standardized"])
    return ShapeDistance(value_range, window_size, scale, is_standardized, sample, starts)


def _fit_window_statistics(
    value_range: ValueRange,
    channel_values: list[ChannelValues],
    sample: TrainingSample,
    sample_positions: Ints,
) -> Iterator[tuple[SeriesStatistic, Floats]]:
    """Yield the statistics of one channel, each with its held-out values on the training data."""
    n_samples = len(channel_values[0].values)
    for window_size in WINDOW_SIZES:
        if window_size * MIN_TRAINING_WINDOWS > n_samples:
            return
        roughness = Roughness.fit(value_range, window_size, channel_values)
        values = roughness.compute_values(channel_values)
        if np.isnan(values).mean() > 0.5:  # The items are too short, or have too many gaps.
            return
        if window_size in ROUGHNESS_SIZES:
            yield roughness, values
        if window_size in SMOOTHNESS_SIZES:
            smoothness = replace(roughness, is_inverse=True)
            yield smoothness, smoothness.compute_values(channel_values)
        for is_standardized in (True, False) if window_size in UNSTANDARDIZED_SIZES else (True,):
            shape = ShapeDistance.fit(value_range, window_size, is_standardized, sample)
            # If most windows are constant, the few others are too few to be the normal shapes.
            if shape.scale > 2 * MIN_SCALE:
                yield shape, shape.compute_held_out_values(channel_values, sample_positions)


def _compute_segment_maxima(values: Floats, starts: Ints) -> Floats:
    """Compute the maximum of each segment in which some of the `values` are defined."""
    maxima = np.fmax.reduceat(values, starts)
    return maxima[~np.isnan(maxima)]


def _calibrate_statistic(statistic: SeriesStatistic, maxima: Floats, prior: TailPrior) -> Component:
    return Component(statistic, fit_maximum_tail(drop_rare_event(maxima, prior), prior))
