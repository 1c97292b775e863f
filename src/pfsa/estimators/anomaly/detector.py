"""The anomaly detector: a scikit-learn estimator that is trained on normal data only."""

from typing import Self

import numpy as np
from sklearn.base import OutlierMixin

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.serialization import Json
from pfsa._utils.validation import (
    InputError,
    check_integer,
    check_open_probability,
    check_probability,
)
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.log_follower import compute_default_idle_timeout
from pfsa.estimators.anomaly.online import OnlineDetector
from pfsa.estimators.anomaly.protocol import Calibration, Detector
from pfsa.estimators.anomaly.series_detector import SeriesDetector
from pfsa.estimators.anomaly.series_model import migrate_series_fields
from pfsa.estimators.anomaly.series_online import OnlineSeriesDetector
from pfsa.estimators.anomaly.trace_detector import TraceDetector, migrate_trace_fields
from pfsa.estimators.base import SequenceEstimator
from pfsa.io.dataset import Dataset
from pfsa.io.options import LogTemplates
from pfsa.models.pfsa import PFSA
from pfsa.multichannel.examples import (
    Channel,
    NumberKinds,
    read_if_path,
)

MAX_TOP = 1000
MAX_CONTAMINATION = 0.5


class AnomalyDetector(OutlierMixin, SequenceEstimator):  # type: ignore[misc]
    """Detect anomalous traces of events, or anomalies in recordings of signals or symbols.

    Traces are scored by their surprisal under the machine that `learn` finds, and by their event
    counts. Recordings are scored in sliding windows, by their shape, roughness, range and n-gram
    frequencies. Scores are calibrated on held-out normal data.

    Parameters
    ----------
    traces : bool, default False
        Whether the items are traces, with a start and an end, instead of recordings.
    false_alarms : float, optional
        The target false positive rate per item, strictly between 0 and 1. The default is 0.001
        for traces and 0.002 for recordings, or up to 0.01 if there is too little training data to
        estimate that quantile.
    numbers : {"measurements", "labels"} or list of these, optional
        Whether numbers in recordings are numeric or categorical, for all channels or for each.
        By default floats are numeric, and integers with up to 32 distinct values are categorical.
    contamination : float, optional
        The fraction of the training traces, from 0 to 0.5, to exclude as anomalous. By default,
        the evident outliers are excluded.
    per : int or str, optional
        For recordings, the length that `false_alarms` applies to in place of a whole recording: a
        number of samples, or a duration such as "12h" or "30d" if the normal data has times.
        `false_alarms` is then the expected number of alarms, and may be 1.

    Attributes
    ----------
    threshold_ : float
        The anomaly score, in bits, above which an item is anomalous.
    idle_ : float or None
        The default idle timeout of a trace in a live log, in seconds; None unless the training
        traces had timestamps.
    """

    detector_: TraceDetector | SeriesDetector
    threshold_: float
    idle_: float | None

    def __init__(
        self,
        traces: bool = False,
        false_alarms: float | None = None,
        numbers: NumberKinds | None = None,
        contamination: float | None = None,
        per: int | str | None = None,
    ) -> None:
        self.traces = traces
        self.false_alarms = false_alarms
        self.numbers = numbers
        self.contamination = contamination
        self.per = per

    def fit(self, X: SequenceData, y: object = None) -> Self:
        """Fit the detector to normal data, and set the threshold.

        Parameters
        ----------
        X : array-like, Dataset or Path
            A list of at least 5 traces; or one recording or a list of recordings, with 64 to 20
            million samples in total. A recording is a sequence, or a dict or list of channels.
        y : None
            Ignored; present for compatibility with scikit-learn.

        Returns
        -------
        AnomalyDetector
            This estimator, fitted.
        """
        false_positive_rate = self._check_false_positive_rate()
        X = read_if_path(X, traces=self.traces or None)
        self.idle_ = None
        has_traces = self.traces or (isinstance(X, Dataset) and X.traces)
        contamination = self._check_contamination(has_traces)
        if has_traces and self.per is not None:
            raise InputError(f"{format_option('per')} applies only to recordings, not to traces.")
        if has_traces:
            self.detector_, calibration = TraceDetector.fit(X, false_positive_rate, contamination)
            if isinstance(X, Dataset):
                self.idle_ = compute_default_idle_timeout(X)
        else:
            self.detector_, calibration = SeriesDetector.fit(
                X, false_positive_rate, self.numbers, self.per
            )
        self._set_threshold(calibration)
        return self._record_read_options(X)

    def partial_fit(self, X: SequenceData, y: object = None) -> Self:
        """Add normal data to what the detector has learned, and set the threshold again.

        The data may contain new symbols. An unfitted detector is fitted to it.

        Parameters
        ----------
        X : array-like, Dataset or Path
            More items of the kind that `fit` received. A file is read like the first one.
        y : None
            Ignored; present for compatibility with scikit-learn.

        Returns
        -------
        AnomalyDetector
            This estimator, updated.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        X = self._read_scoring_data(X)
        false_positive_rate = self._check_false_positive_rate()
        contamination = self._check_contamination(self.symbol_table.traces)
        if isinstance(self.detector_, TraceDetector):
            update = self.detector_.partial_fit(
                X, self.threshold_, false_positive_rate, contamination
            )
            self.detector_, calibration = update
        else:
            self.detector_, calibration = self.detector_.partial_fit(
                X, false_positive_rate, self.per
            )
        self._set_threshold(calibration)
        if not isinstance(X, Dataset):
            return self
        if self.symbol_table.traces and (idle_timeout := compute_default_idle_timeout(X)):
            self.idle_ = max(self.idle_ or 0, idle_timeout)
        if not self.reading_:
            return self._record_read_options(X)
        # Later files are still read like the training file, whatever the format of this one.
        if "templates" in self.reading_ and (templates := X.read_options.templates):
            known = LogTemplates.from_json(self.reading_["templates"])
            messages = tuple(dict.fromkeys(known.messages + templates.messages))
            merged = known._replace(messages=messages)
            self.reading_ = self.reading_ | {"templates": merged._asdict()}
        return self

    def anomaly_score(self, data: SequenceData) -> Floats:
        """Compute the anomaly score of each item, from its -log2 tail probabilities.

        Parameters
        ----------
        data : array-like, Dataset or Path
            Traces or recordings, in a form that `fit` accepts.

        Returns
        -------
        ndarray of shape (n_items,)
            Scores in bits, comparable across lengths. Those above `threshold_` are anomalous.
        """
        return self._detector.compute_scores(self._read_scoring_data(data))

    def predict(self, X: SequenceData) -> Ints:
        """Predict whether each item is anomalous.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Traces or recordings, in a form that `fit` accepts.

        Returns
        -------
        ndarray of shape (n_items,)
            -1 for an anomalous item and 1 for a normal one.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def score_samples(self, X: SequenceData) -> Floats:
        """Compute the negated `anomaly_score`, following scikit-learn's sign convention.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Traces or recordings, in a form that `fit` accepts.

        Returns
        -------
        ndarray of shape (n_items,)
            Scores in bits; lower is more anomalous.
        """
        return -self.anomaly_score(X)

    def decision_function(self, X: SequenceData) -> Floats:
        """Compute `threshold_` minus the anomaly score of each item.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Traces or recordings, in a form that `fit` accepts.

        Returns
        -------
        ndarray of shape (n_items,)
            Margins in bits; negative for an anomalous item.
        """
        return self.score_samples(X) - self.offset_

    def profile(self, item: SequenceData) -> Floats:
        """Compute a score at each position of one item.

        Parameters
        ----------
        item : array-like, Dataset or Path
            One trace or recording.

        Returns
        -------
        ndarray of shape (length,) or (length + 1,)
            For a recording, the anomaly score of each sample. For a trace, the surprisal of each
            event and of the end. Both are in bits.
        """
        return self._detector.compute_profile(self._read_scoring_data(item))

    def profiles(self, data: SequenceData) -> list[Floats]:
        """Compute the `profile` of each item.

        Parameters
        ----------
        data : array-like, Dataset or Path
            Traces or recordings, in a form that `fit` accepts.

        Returns
        -------
        list of ndarray
            One profile per item.
        """
        return self._detector.compute_profiles(self._read_scoring_data(data))

    def alarms(self, data: SequenceData, top: int | None = None) -> list[Alarm]:
        """Locate and describe each anomalous trace or anomalous segment of a recording.

        Parameters
        ----------
        data : array-like, Dataset or Path
            Traces or recordings, in a form that `fit` accepts.
        top : int, optional
            Return this many of the highest scores, from 1 to 1,000, regardless of the threshold.

        Returns
        -------
        list of Alarm
            In the order of the data or, with `top`, by descending score.
        """
        data = self._read_scoring_data(data)
        top = None if top is None else check_integer("top", top, 1, MAX_TOP)
        return self._detector.find_alarms(data, self.threshold_, top)

    def watch(self) -> OnlineDetector | OnlineSeriesDetector:
        """Create an online detector for interleaved traces, or for one recording as it arrives.

        Returns
        -------
        OnlineDetector or OnlineSeriesDetector
            A detector with this model and threshold. Without `per`, the false positive rate of a
            recording applies to as many samples as the training data had.
        """
        return self._detector.create_online_detector(self.threshold_)

    @property
    def channels_(self) -> list[Channel]:  # type: ignore[override]
        """The channels of the training data.

        Returns
        -------
        list of Channel
            A single channel for traces.
        """
        return self._detector.channels

    @property
    def offset_(self) -> float:
        """The threshold on `score_samples`.

        Returns
        -------
        float
            The negated `threshold_`.
        """
        return -self.threshold_

    @property
    def machine_(self) -> PFSA | None:
        """The machine of the training traces.

        Returns
        -------
        PFSA or None
            The result of `learn`; None for recordings.
        """
        return self._detector.machine

    @property
    def periods_(self) -> list[int]:
        """The periods of the normal recordings, from their autocorrelation.

        Returns
        -------
        list of int
            Ascending periods in samples; empty for traces.
        """
        return self._detector.periods

    @property
    def _detector(self) -> Detector:
        self._check_fitted()
        return self.detector_

    def _check_false_positive_rate(self) -> float | None:
        if self.false_alarms is None:
            return None
        if self.per is not None and self.false_alarms == 1:
            return 1.0
        return check_open_probability("false_alarms", self.false_alarms)

    def _check_contamination(self, has_traces: bool) -> float | None:
        if self.contamination is None:
            return None
        if not has_traces:
            raise InputError(
                f"{format_option('contamination')} applies only to traces: omit it, or give"
                f" {format_option('traces')}."
            )
        contamination = check_probability("contamination", self.contamination)
        if contamination > MAX_CONTAMINATION:
            raise InputError(
                f"{format_option('contamination')} must be at most {MAX_CONTAMINATION};"
                f" got {contamination:g}."
            )
        return contamination

    def _set_threshold(self, calibration: Calibration) -> None:
        self.threshold_ = calibration.threshold
        log_info(
            f"The threshold is {self.threshold_:.1f} bits,"
            f" for {calibration.false_positive_rate:.2g} false alarms per {calibration.unit}."
        )

    def _serialize_fitted_state(self) -> Json:
        return {"threshold": self.threshold_, "idle": self.idle_} | self.detector_.to_json()

    @classmethod
    def _migrate_version_1(cls, fields: Json) -> Json:
        if "traces" in fields:
            return fields | {"traces": migrate_trace_fields(fields["traces"])}
        return fields | {"recordings": migrate_series_fields(fields["recordings"])}

    def _restore_fitted_state(self, fields: Json) -> None:
        self.threshold_ = float(fields["threshold"])
        self.idle_ = None if fields["idle"] is None else float(fields["idle"])
        if not (self.idle_ is None or self.idle_ > 0):
            raise InputError(f"`idle` must be positive; got {self.idle_:g}.")
        implementation = TraceDetector if "traces" in fields else SeriesDetector
        self.detector_ = implementation.from_json(fields)
