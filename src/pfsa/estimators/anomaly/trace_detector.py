"""The `Detector` of traces of events."""

from dataclasses import dataclass, replace
from math import log2
from typing import Self

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning, encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import capture_warnings, log_info
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.estimators.anomaly import trace_explanation, trace_sample
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.online import OnlineDetector
from pfsa.estimators.anomaly.protocol import Calibration, Detector
from pfsa.estimators.anomaly.trace_model import STATISTIC_NAMES, TraceModel
from pfsa.estimators.anomaly.trace_rates import RateLimits, get_timestamps
from pfsa.estimators.anomaly.trace_training import (
    TrainingResult,
    retrain_trace_model,
    train_trace_model,
)
from pfsa.io.dataset import Dataset
from pfsa.models.pfsa import PFSA
from pfsa.multichannel.examples import Channel
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.symbol_table import sort_labels
lazy from pfsa.learners.duplicates import remove_duplicates

MIN_SCREENED_TRACES = 100  # A smaller update has no bulk that outliers could be told from.


@dataclass(frozen=True, eq=False)
class TraceDetector(Detector):
    """Encodes traces and scores them with a `TraceModel`."""

    model: TraceModel
    sample: EncodedSequences | None  # Of the training traces; a file of version 1 has none.
    allowlist: EncodedSequences  # The traces of small updates that were anomalous before.

    @classmethod
    def fit(
        cls, data: SequenceData, false_positive_rate: float | None, contamination: float | None
    ) -> tuple[Self, Calibration]:
        """Fit to traces. The default `false_positive_rate` depends on their number."""
        traces = _encode_training_traces(data)
        model, calibration, inliers = _train_on_inliers(traces, false_positive_rate, contamination)
        allowlist = traces.select_sequences(np.zeros(traces.n_sequences, bool))
        detector = cls(model, trace_sample.sample_traces(inliers), allowlist)
        return detector._fit_rates(data, calibration), calibration

    def partial_fit(
        self,
        data: SequenceData,
        threshold: float,
        false_positive_rate: float | None,
        contamination: float | None,
    ) -> tuple[Self, Calibration]:
        """Train on the sample and on `data`, which is screened for outliers only against itself."""
        if self.sample is None:
            raise InputError(
                "A detector of format version 1 has no sample of its training traces, so it cannot"
                " be updated: fit a new one to all the data."
            )
        symbol_table = self.sample.symbol_table
        new_traces = _encode_training_traces(data)
        labels = list(new_traces.symbol_table.alphabet)
        if isinstance(data, Dataset):  # A file cannot tell 1 from "1".
            text_to_label = {str(label): label for label in symbol_table.alphabet}
            labels = [text_to_label.get(str(label), label) for label in labels]
        merged_table = replace(
            symbol_table,
            alphabet=sort_labels([*symbol_table.alphabet, *labels]),
            read_options=new_traces.symbol_table.read_options or symbol_table.read_options,
        )
        sample, allowlist = (
            trace_sample.recode_traces(traces, symbol_table.alphabet, merged_table)
            for traces in (self.sample, self.allowlist)
        )
        new_traces = trace_sample.recode_traces(new_traces, labels, merged_table)
        if new_traces.n_sequences >= MIN_SCREENED_TRACES:
            new_traces = _train_on_inliers(new_traces, false_positive_rate, contamination).inliers
        else:
            with capture_warnings():  # New events are expected.
                flagged = new_traces.select_sequences(self.compute_scores(data) > threshold)
            allowlist = trace_sample.concatenate_traces(allowlist, flagged)
        traces = remove_duplicates(trace_sample.concatenate_traces(sample, new_traces))
        model, calibration, _ = retrain_trace_model(traces, false_positive_rate, allowlist)
        detector = type(self)(model, *map(trace_sample.sample_traces, (traces, allowlist)))
        return detector._fit_rates(data, calibration, self.model.scorer.rates), calibration

    def _fit_rates(
        self, data: SequenceData, calibration: Calibration, rates: RateLimits | None = None
    ) -> Self:
        """Add the rate limits of `data`, if it has timestamps, merged with any earlier `rates`."""
        if isinstance(data, Dataset) and (seconds := get_timestamps(data)) is not None:
            new_rates = RateLimits.fit(seconds, data.lengths, calibration.false_positive_rate / 2)
            rates = new_rates.merge(rates or new_rates)
        if rates is None:
            return self
        scorer = replace(self.model.scorer, rates=rates)
        weight = calibration.threshold / log2(rates.limit)
        return replace(self, model=replace(self.model, scorer=scorer, rate_weight=weight))

    @property
    def channels(self) -> list[Channel]:
        return [Channel(0, self.machine.symbol_table)]

    @property
    def machine(self) -> PFSA:
        return self.model.scorer.transitions.machine

    @property
    def periods(self) -> list[int]:
        return []

    def compute_scores(self, data: SequenceData) -> Floats:
        traces = encode_for_scoring(self.machine.symbol_table, data)
        return self.model.score_traces(traces, self.model.scorer.get_event_seconds(data))

    def compute_profile(self, item: SequenceData) -> Floats:
        trace = encode_for_scoring(self.machine.symbol_table, item, single=True)
        return self.compute_profiles(trace)[0]

    def compute_profiles(self, data: SequenceData) -> list[Floats]:
        traces = encode_for_scoring(self.machine.symbol_table, data)
        batches = [scores.surprisals for _, scores in self.model.scorer.iter_batches(traces)]
        stops = (traces.lengths + 1).cumsum()
        return np.split(np.concatenate([np.empty(0), *batches]), stops)[:-1]

    def find_alarms(self, data: SequenceData, threshold: float, top: int | None) -> list[Alarm]:
        return trace_explanation.find_trace_alarms(self.model, data, threshold, top)

    def create_online_detector(self, threshold: float) -> OnlineDetector:
        return OnlineDetector(self.model, threshold)

    def to_json(self) -> Json:
        sample = None if self.sample is None else trace_sample.serialize_traces(self.sample)
        fields = self.model.to_json() | {"sample": sample}
        if self.allowlist.n_sequences:
            fields["allowlist"] = trace_sample.serialize_traces(self.allowlist)
        return {"traces": fields}

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        model = TraceModel.from_json(fields["traces"])
        symbol_table = model.scorer.symbol_table
        sample = fields["traces"]["sample"]
        if sample is not None:
            sample = trace_sample.deserialize_traces(sample, symbol_table)
        allowlist = fields["traces"].get("allowlist", {"codes": [], "order": []})
        return cls(model, sample, trace_sample.deserialize_traces(allowlist, symbol_table))


def migrate_trace_fields(fields: Json) -> Json:
    """Convert the field `traces` of format version 1, which has the first three components.

    Its machine is an n-gram model in which each state has the counts of the longer contexts too,
    so the edges are the entries.
    """
    tails = zip(STATISTIC_NAMES[:3], fields["tails"], strict=True)
    return fields | {
        "counts": fields["machine"]["counts"],
        "max_counts": None,
        "surprisal": [0.0, 1.0],
        "components": {name: tail | {"weight": 1.0} for name, tail in tails},
        "burst_weight": 0.0,
        "sample": None,
    }


def _train_on_inliers(
    traces: EncodedSequences, false_positive_rate: float | None, contamination: float | None
) -> TrainingResult:
    # A copy in another fold would make a held-out trace look familiar.
    traces = remove_duplicates(traces)
    result = train_trace_model(traces, false_positive_rate, contamination)
    if n_outliers := traces.n_sequences - result.inliers.n_sequences:
        log_info(
            f"Excluded {format_count(n_outliers, 'outlier')} among {traces.n_sequences:,}"
            f" training traces ({format_option('contamination')})."
        )
    return result


def _encode_training_traces(data: SequenceData) -> EncodedSequences:
    if isinstance(data, Dataset) and data.is_numeric:
        raise InputError("Traces must consist of categorical events; the data is numeric.")
    return encode_for_learning(data, traces=True).load_into_memory()
