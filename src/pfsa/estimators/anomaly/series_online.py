"""Detection of anomalies in a recording as its samples arrive. Batch alarms come from here too.

A score above the threshold is an exceedance. Exceedances are processed in the order in which their
samples become available, so the alarms do not depend on how the recording is split into calls, and
a short window raises its alarm without waiting for the long ones. Nearby exceedances form one
episode, which gets one alarm.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat, starmap
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError, check_list
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.new_templates import NewTemplate
from pfsa.estimators.anomaly.series_explanation import build_series_alarm
from pfsa.estimators.anomaly.series_model import (
    SeriesModel,
    get_common_lengths,
    has_character_alphabet,
)
from pfsa.estimators.anomaly.series_statistic import SeriesStatistic, slice_recording
from pfsa.multichannel.examples import ChannelValues, encode_channels, is_sequence, split_channels

BLOCK_SIZE = 1 << 16
MERGE_DISTANCE = 128  # In samples. The two edges of a short fault are one episode.


class _Exceedance(NamedTuple):
    """The highest score of one component in one cell. The tuples sort by time."""

    time: int  # The number of samples that the score needs.
    component_index: int
    position: int
    score: float
    statistic: SeriesStatistic

    @property
    def is_far_value(self) -> bool:
        return isinstance(self.statistic, ValueRange | NewTemplate)

    def is_better_cause(self, other: _Exceedance) -> bool:
        """Prefer a far value, then a higher score; but a longer window is a less exact location."""
        if self.is_far_value or other.is_far_value:
            return not other.is_far_value
        is_longer = self.statistic.window_size > other.statistic.window_size
        return self.score > other.score * (2 if is_longer else 1)


@dataclass(eq=False)
class _Episode:
    """Nearby exceedances. The alarm is built at `deadline`, which each new `peak` postpones."""

    peak: _Exceedance
    deadline: int
    start: int
    stop: int
    score: float
    last_far_position: int
    alarm: Alarm | None = None

    def extend_alarm(self) -> Alarm:
        """Return the alarm with the extent and the score that the episode has reached."""
        assert self.alarm
        start = min(self.start, self.alarm.start)
        return replace(
            self.alarm, start=start, stop=max(self.stop, self.alarm.stop), score=self.score
        )


class OnlineSeriesDetector:
    """Scores one recording as its samples arrive, in constant memory.

    Create one with `AnomalyDetector.watch`. It returns the alarms of `AnomalyDetector.alarms`,
    however the samples are split into calls. An alarm is returned while its anomaly may still be in
    progress, so its `start`, `stop` and `score` are those reached by then.

    Parameters
    ----------
    model : SeriesModel
        The fitted model of normal recordings.
    threshold : float
        The anomaly score, in bits, above which a position is anomalous.
    length_correction : float
        The bits that are subtracted from each score, for the length that the rate applies to.
    """

    def __init__(self, model: SeriesModel, threshold: float, length_correction: float) -> None:
        self._model = model
        self._threshold = threshold
        self._length_correction = length_correction
        self._max_window_size = max(statistic.window_size for statistic, _ in model.components)
        self._start_recording()

    @property
    def max_delay(self) -> int:
        """The most samples that follow an alarm's `position` before it is returned.

        Returns
        -------
        int
            The bound for the longest window. A value far out of range alarms with no delay.
        """
        return 2 * self._model.context_size + self._max_window_size

    def update(self, samples: Any, tags: Sequence[Any] | None = None) -> list[Alarm]:
        """Append samples to the recording.

        The overhead of a call equals that of hundreds of samples, so pass all that have arrived.

        Parameters
        ----------
        samples : scalar, sequence, dict or table
            One value or a sequence of them. For several channels, a dict, table or list with one
            of those for each channel. NaN and None are missing values.
        tags : sequence, optional
            Any object for each sample, such as its time. An alarm carries that of its `position`.

        Returns
        -------
        list of Alarm
            The new alarms. Their positions count from the first sample of the recording.
        """
        channel_values = self._encode_samples(samples)
        (n_samples,) = get_common_lengths(channel_values).tolist()
        tags = [None] * n_samples if tags is None else check_list("tags", tags)
        if len(tags) != n_samples:
            raise InputError(
                f"`tags` must have the length of `samples`, {n_samples:,}; got {len(tags):,}."
            )
        self._tags += tags
        alarms = [alarm for alarm, _ in self._append_samples(channel_values)]
        del self._tags[: -self.max_delay]
        return alarms

    def end(self) -> list[Alarm]:
        """End the recording; the next sample starts a new one.

        Returns
        -------
        list of Alarm
            The alarms that were waiting for more samples.
        """
        alarms = [alarm for alarm, _ in self._process_samples(is_final=True)]
        self._start_recording()
        return alarms

    def _find_batch_alarms(self, recording: list[ChannelValues]) -> list[Alarm]:
        """Find the alarms of a whole recording, each with the final extent of its episode."""
        results = self._append_samples(recording) + self._process_samples(is_final=True)
        return sorted((episode.extend_alarm() for _, episode in results), key=lambda x: x.position)

    def _start_recording(self) -> None:
        self._buffers: list[Array] = [np.empty(0, np.int64) for _ in self._model.channels]
        self._buffer_start = 0  # A multiple of the model's stride.
        self._tags: list[Any] = []  # Of the samples up to the last that `update` received.
        self._tag_stop = 0
        self._n_samples = 0
        self._scored_counts = [0] * len(self._model.components)
        self._episodes: list[_Episode] = []

    def _encode_samples(self, samples: Any) -> list[ChannelValues]:
        channels = self._model.channels
        if hasattr(samples, "columns") or isinstance(samples, Mapping):
            samples = {name: _wrap_scalar(values) for name, values in samples.items()}
        elif len(channels) > 1:
            samples = [_wrap_scalar(values) for values in check_list("samples", samples)]
        elif not (isinstance(samples, str) and has_character_alphabet(channels)):
            samples = _wrap_scalar(samples)
        return encode_channels(channels, split_channels([samples]))

    def _append_samples(self, channel_values: list[ChannelValues]) -> list[tuple[Alarm, _Episode]]:
        results = []
        n_samples = len(channel_values[0].values)
        self._tag_stop += n_samples
        for start in range(0, n_samples, BLOCK_SIZE):
            if start:
                report_progress("Scoring", start / n_samples)
            block = slice_recording(channel_values, start, start + BLOCK_SIZE)
            n_expired = max(self._n_samples - self._buffer_start - self.max_delay, 0)
            n_expired -= n_expired % self._model.stride
            self._buffers = [
                np.concatenate([buffer[n_expired:], values])
                for buffer, (values, _) in zip(self._buffers, block, strict=True)
            ]
            self._buffer_start += n_expired
            self._n_samples += len(block[0].values)
            results += self._process_samples(is_final=False)
        return results

    def _process_samples(self, is_final: bool) -> list[tuple[Alarm, _Episode]]:
        """Score what the buffered samples allow; return the new alarms with their episodes."""
        recording = [ChannelValues(buffer, np.array([len(buffer)])) for buffer in self._buffers]
        exceedances = []
        for index in range(len(self._model.components)):
            exceedances += self._find_exceedances(index, recording, is_final)
        results = []
        for exceedance in sorted(exceedances):
            results += self._raise_alarms(recording, exceedance.time - 1)
            self._add_exceedance(exceedance)
        return results + self._raise_alarms(recording, np.inf if is_final else self._n_samples)

    def _find_exceedances(
        self, index: int, recording: list[ChannelValues], is_final: bool
    ) -> list[_Exceedance]:
        """Score the cells of component `index` whose context has arrived since the last call."""
        component = self._model.components[index]
        stride = component.statistic.stride
        context_size = component.statistic.context_size
        start = self._scored_counts[index]
        stop = self._n_samples if is_final else (self._n_samples - context_size) // stride * stride
        if stop <= start:
            return []
        self._scored_counts[index] = stop
        context_start = max(start - context_size, 0)
        context = slice_recording(
            recording, context_start - self._buffer_start, len(recording[0].values)
        )
        scores = component.compute_scores(context)[start - context_start : stop - context_start]
        scores -= self._length_correction
        if not scores.max() > self._threshold:
            return []
        cells = np.pad(scores, (0, -len(scores) % stride), constant_values=-np.inf).reshape(
            -1, stride
        )
        rows = np.flatnonzero(cells.max(1) > self._threshold)
        cell_starts = start + rows * stride
        columns = zip(
            (cell_starts + stride + context_size).tolist(),
            repeat(index),
            (cell_starts + cells[rows].argmax(1)).tolist(),
            cells[rows].max(1).tolist(),
            repeat(component.statistic),
        )
        return list(starmap(_Exceedance, columns))

    def _add_exceedance(self, exceedance: _Exceedance) -> None:
        window_size = exceedance.statistic.window_size
        start = exceedance.position - exceedance.position % exceedance.statistic.stride
        stop = min(start + exceedance.statistic.stride, self._n_samples)
        deadline = exceedance.time + (0 if exceedance.is_far_value else window_size)
        episode = self._find_episode(exceedance)
        if episode is None:
            horizon = exceedance.time - self.max_delay
            self._episodes = [x for x in self._episodes if x.stop > horizon or not x.alarm]
            self._episodes.append(
                _Episode(exceedance, deadline, start, stop, exceedance.score, exceedance.position)
            )
            return
        if exceedance.is_far_value:
            episode.last_far_position = exceedance.position
        episode.start = min(episode.start, start)
        episode.stop = max(episode.stop, stop)
        episode.score = max(episode.score, exceedance.score)
        if episode.alarm is None and exceedance.is_better_cause(episode.peak):
            episode.peak = exceedance
            # A score that keeps rising must not postpone the alarm for ever.
            episode.deadline = min(deadline, max(episode.start + self.max_delay, exceedance.time))

    def _find_episode(self, exceedance: _Exceedance) -> _Episode | None:
        """Find the nearest episode that `exceedance` may belong to."""
        window_size = exceedance.statistic.window_size
        position = exceedance.position
        if isinstance(exceedance.statistic, NewTemplate):  # One that recurs must not hide others.
            runs = (x for x in self._episodes if x.peak.statistic is exceedance.statistic)
            return next((x for x in runs if x.last_far_position == position - 1), None)
        # A long window reaches an anomaly after a short one has reported it, at earlier positions.
        min_distance = min(MERGE_DISTANCE, self._max_window_size)
        min_stop = position - max(window_size // 2, min_distance)
        max_start = position + max(window_size, min_distance)
        episodes = [
            x
            for x in self._episodes
            if (x.stop > min_stop and x.start <= max_start)
            or abs(position - x.peak.position) < x.peak.statistic.window_size
        ]
        if exceedance.is_far_value:  # It is reported even during a milder anomaly.
            episodes = [x for x in episodes if x.peak.is_far_value or not x.alarm]
        return min(episodes, key=lambda x: max(x.start - position, position - x.stop), default=None)

    def _raise_alarms(
        self, recording: list[ChannelValues], time: float
    ) -> list[tuple[Alarm, _Episode]]:
        """Build the alarm of each episode whose deadline is at most `time`."""
        due_episodes = [x for x in self._episodes if x.alarm is None and x.deadline <= time]
        due_episodes.sort(key=lambda episode: episode.deadline)
        for episode in due_episodes:
            statistic = episode.peak.statistic
            peak = episode.peak.position - self._buffer_start
            alarm = build_series_alarm(self._model, statistic, recording, peak, episode.score)
            position = alarm.position + self._buffer_start
            tag = self._tags[position - self._tag_stop] if self._tags else None
            episode.alarm = replace(
                alarm, start=position, stop=position + 1, position=position, tag=tag
            )
        return [(episode.extend_alarm(), episode) for episode in due_episodes]


def find_recording_alarms(
    model: SeriesModel, recording: list[ChannelValues], threshold: float, length_correction: float
) -> list[Alarm]:
    """Find the alarms of one whole recording, in order of position."""
    return OnlineSeriesDetector(model, threshold, length_correction)._find_batch_alarms(recording)


def _wrap_scalar(values: Any) -> Any:
    return values if is_sequence(values) else [values]
