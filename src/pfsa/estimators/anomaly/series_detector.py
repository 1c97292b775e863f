"""The `Detector` of time series of numbers or symbols, with one or more channels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats, Ints, compute_row_offsets
from pfsa._utils.formatting import format_count
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_integer
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.new_templates import name_new_template
from pfsa.estimators.anomaly.protocol import Calibration, Detector
from pfsa.estimators.anomaly.series_explanation import find_top_alarms
from pfsa.estimators.anomaly.series_model import (
    SeriesModel,
    get_common_lengths,
    has_character_alphabet,
)
from pfsa.estimators.anomaly.series_online import OnlineSeriesDetector, find_recording_alarms
from pfsa.estimators.anomaly.series_rate import MAX_RATE_LENGTH, resolve_rate_length
from pfsa.estimators.anomaly.series_statistic import slice_recording
from pfsa.io.dataset import Dataset
from pfsa.multichannel.examples import (
    Channel,
    ChannelValues,
    NumberKinds,
    RawChannels,
    encode_channels,
    infer_channels,
    is_sequence,
    split_channels,
)
from pfsa.sequences.shapes import is_single_trace
from pfsa.stats import tail


@dataclass(frozen=True, eq=False)
class SeriesDetector(Detector):
    """Splits recordings into channels and scores them with a `SeriesModel`.

    The model's scores are for one segment. They are lowered by log2 of the number of segments in
    `rate_length` samples or, if that is None, in the recording: a Bonferroni correction.
    """

    model: SeriesModel
    rate_length: int | None

    @classmethod
    def fit(
        cls,
        data: SequenceData,
        false_positive_rate: float | None,
        numbers: NumberKinds | None,
        per: int | str | None,
    ) -> tuple[Self, Calibration]:
        """Fit to normal recordings. The default `false_positive_rate` depends on their length."""
        rate_length = resolve_rate_length(per, data)
        raw_channels = _split_recordings(data)
        channels = infer_channels(raw_channels, numbers)
        channel_values = encode_channels(channels, raw_channels)
        has_templates = isinstance(data, Dataset) and data.read_options.templates is not None
        fitted = SeriesModel.fit(channels, channel_values, has_templates)
        return cls._calibrate_model(*fitted, false_positive_rate, rate_length)

    def partial_fit(
        self, data: SequenceData, false_positive_rate: float | None, per: int | str | None = None
    ) -> tuple[Self, Calibration]:
        """Fit to the model's sample of the earlier training data, and to `data`."""
        if self.model.sample is None:
            raise InputError(
                "A detector of format version 1 has no training samples to add to: fit a new one."
            )
        rate_length = resolve_rate_length(per, data, self.rate_length)
        channels, values = self.model.sample.extend(self.channels, self._split_channels(data))
        fitted = SeriesModel.fit(channels, values, self.model.has_templates)
        return self._calibrate_model(*fitted, false_positive_rate, rate_length)

    @classmethod
    def _calibrate_model(
        cls,
        model: SeriesModel,
        n_segments: int,
        false_positive_rate: float | None,
        rate_length: int | None,
    ) -> tuple[Self, Calibration]:
        rate = false_positive_rate or tail.compute_default_false_positive_rate(n_segments)
        unit = "recording" if rate_length is None else format_count(rate_length, "sample")
        return cls(model, rate_length), Calibration(float(np.log2(1 / rate)), rate, unit)

    @property
    def channels(self) -> list[Channel]:
        return self.model.channels

    @property
    def machine(self) -> None:
        return None

    @property
    def periods(self) -> list[int]:
        return self.model.ngrams.periods

    def compute_scores(self, data: SequenceData) -> Floats:
        return self._compute_item_scores(self._encode_channels(data))

    def compute_profile(self, item: SequenceData) -> Floats:
        profiles = self.compute_profiles(item if isinstance(item, Dataset) else [item])
        if len(profiles) != 1:
            raise InputError(f"`item` must be one recording; got {len(profiles):,}.")
        return profiles[0]

    def compute_profiles(self, data: SequenceData) -> list[Floats]:
        channel_values = self._encode_channels(data)
        profile = self._compute_corrected_profile(channel_values)
        return np.split(profile, channel_values[0].lengths.cumsum())[:-1]

    def find_alarms(self, data: SequenceData, threshold: float, top: int | None) -> list[Alarm]:
        channel_values = self._encode_channels(data)
        if top:
            profile = self._compute_corrected_profile(channel_values)
            alarms = find_top_alarms(self.model, channel_values, profile, top)
        else:
            alarms = self._iter_alarms(channel_values, threshold)
        if self.model.has_templates and isinstance(data, Dataset):
            templates = data.sequences()
            return [name_new_template(x, templates[x.item][x.position]) for x in alarms]
        return list(alarms)

    def create_online_detector(self, threshold: float) -> OnlineSeriesDetector:
        """A stream has no length, so the default rate is per length of the training data."""
        (correction,) = self._compute_length_corrections(np.array([self.model.n_samples])).tolist()
        return OnlineSeriesDetector(self.model, threshold, correction)

    def to_json(self) -> Json:
        return {"recordings": self.model.to_json() | {"per": self.rate_length}}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        rate_length = fields["recordings"]["per"]
        if rate_length is not None:
            check_integer("per", rate_length, 1, MAX_RATE_LENGTH)
        return cls(SeriesModel.from_json(fields["recordings"]), rate_length)

    def _compute_length_corrections(self, lengths: Ints) -> Floats:
        if self.rate_length is not None:
            lengths = np.full(len(lengths), self.rate_length)
        return np.log2(np.maximum(lengths / self.model.segment_length, 1))

    def _compute_corrected_profile(self, channel_values: list[ChannelValues]) -> Floats:
        lengths = channel_values[0].lengths
        profile = self.model.compute_profile(channel_values)
        profile -= self._compute_length_corrections(lengths).repeat(lengths)
        return profile

    def _compute_item_scores(self, channel_values: list[ChannelValues]) -> Floats:
        lengths = channel_values[0].lengths
        scores = np.zeros(len(lengths))
        starts = compute_row_offsets(lengths)[lengths > 0]
        profile = self._compute_corrected_profile(channel_values)
        scores[lengths > 0] = np.maximum.reduceat(profile, starts)
        return scores

    def _iter_alarms(
        self, channel_values: list[ChannelValues], threshold: float
    ) -> Iterator[Alarm]:
        lengths = get_common_lengths(channel_values)
        starts = compute_row_offsets(lengths)
        corrections = self._compute_length_corrections(lengths).tolist()
        items = [0]
        if len(lengths) != 1:  # Many items are scored much faster together than one by one.
            items = np.flatnonzero(self._compute_item_scores(channel_values) > threshold).tolist()
        for item in items:
            recording = slice_recording(channel_values, starts[item], starts[item] + lengths[item])
            for alarm in find_recording_alarms(self.model, recording, threshold, corrections[item]):
                yield replace(alarm, item=item)

    def _split_channels(self, data: SequenceData) -> RawChannels:
        return _split_recordings(data, len(self.channels), has_character_alphabet(self.channels))

    def _encode_channels(self, data: SequenceData) -> list[ChannelValues]:
        return encode_channels(self.channels, self._split_channels(data))


def _split_recordings(
    data: Any, n_channels: int = 1, is_character_alphabet: bool = False
) -> RawChannels:
    """Split into channels. A flat sequence or a dict is one recording; nested data lists them."""
    if isinstance(data, Dataset):
        return split_channels(data)
    if hasattr(data, "columns") and n_channels == 1:
        raise InputError(
            "A table is ambiguous: pass [table] if each column is a channel, or"
            " table.to_numpy() if each row is a recording."
        )
    if hasattr(data, "columns") or isinstance(data, Mapping) or not is_sequence(data):
        return split_channels([data])
    if getattr(data, "ndim", 0) == 2 and n_channels > 1 and len(data) == n_channels:
        return split_channels([data])
    is_nested = is_sequence(next(iter(data), None))
    if not is_nested and (not is_character_alphabet or is_single_trace(data, True)):
        return split_channels([data])
    return split_channels(data)
