"""Alarms for the anomalous positions of recordings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.series_calibration import OUTLIER_BITS
from pfsa.estimators.anomaly.series_model import SeriesModel
from pfsa.estimators.anomaly.series_statistic import SeriesStatistic, slice_recording
from pfsa.multichannel.examples import ChannelValues
from pfsa.sequences.label_formatting import format_label


def build_series_alarm(
    model: SeriesModel,
    statistic: SeriesStatistic,
    recording: list[ChannelValues],
    peak: int,
    score: float,
) -> Alarm:
    """Describe the value of `statistic` at `peak`, in an alarm of one sample in item 0."""
    cell_start = peak - peak % statistic.stride
    start = max(cell_start - statistic.context_size, 0)
    context = slice_recording(
        recording, start, cell_start + statistic.stride + statistic.context_size
    )
    cause = statistic.explain_value(context, peak - start)
    channel_name = None
    heading = cause.heading
    if len(model.channels) > 1:
        channel_name = model.channels[cause.channel_index].name
        heading += f" in channel {format_label(channel_name)}"
    position = start + cause.position
    return Alarm(
        item=0,
        start=position,
        stop=position + 1,
        position=position,
        score=score,
        expected=cause.expected,
        came=cause.observed,
        reason=f"{heading}: {cause.details}",
        cause=heading,
        channel=channel_name,
    )


def find_top_alarms(
    model: SeriesModel, channel_values: list[ChannelValues], profile: Floats, top: int
) -> Iterator[Alarm]:
    """Yield an alarm for each of the `top` highest peaks of `profile`."""
    lengths = channel_values[0].lengths
    item_splits = np.append(0, lengths.cumsum())
    radius = max(statistic.window_size for statistic, _ in model.components)
    for item, indices in _iter_peak_segments(profile, item_splits, radius, top):
        recording = slice_recording(channel_values, item_splits[item], item_splits[item + 1])
        scores = profile[indices]
        indices = indices - item_splits[item]
        statistic, peak = _find_peak_statistic(model, recording, int(indices[scores.argmax()]))
        alarm = build_series_alarm(model, statistic, recording, peak, float(scores.max()))
        start = min(int(indices[0]), alarm.position)
        yield replace(alarm, item=item, start=start, stop=max(int(indices[-1]), alarm.position) + 1)


def _iter_peak_segments(
    profile: Floats, item_splits: Ints, radius: int, top: int
) -> Iterator[tuple[int, Ints]]:
    """Yield each peak's item and the indices within 1 bit of it, by non-maximum suppression."""
    remaining = profile.copy()
    for _ in range(min(top, len(profile))):
        peak = int(remaining.argmax())
        if not remaining[peak] > -np.inf:
            return
        item = int(item_splits.searchsorted(peak, "right")) - 1
        start = max(peak - radius, item_splits[item])
        stop = min(peak + radius + 1, item_splits[item + 1])
        yield item, start + np.flatnonzero(remaining[start:stop] >= remaining[peak] - 1)
        remaining[start:stop] = -np.inf


def _find_peak_statistic(
    model: SeriesModel, recording: list[ChannelValues], peak: int
) -> tuple[SeriesStatistic, int]:
    """Find the statistic with the highest score at the peak; a far value takes precedence."""
    start = max(peak - model.context_size, 0) // model.stride * model.stride
    context = slice_recording(recording, start, peak + model.context_size)
    scores = [component.compute_scores(context)[peak - start] for component in model.components]
    statistic = model.components[int(np.argmax(scores))].statistic
    # Every statistic whose window holds such a value is high, and explains it less well.
    window_start = max(peak - statistic.window_size, 0)
    window = slice_recording(recording, window_start, peak + statistic.window_size)
    for component in model.components:
        if isinstance(component.statistic, ValueRange):
            range_scores = component.compute_scores(window)
            if range_scores.max() > np.log2(model.n_samples / model.segment_length) + OUTLIER_BITS:
                return component.statistic, window_start + int(range_scores.argmax())
    return statistic, peak
