"""The interface between `AnomalyDetector` and its trace and series implementations."""

from typing import NamedTuple, Protocol

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Floats
from pfsa._utils.serialization import Json
from pfsa.estimators.anomaly.alarm import Alarm
from pfsa.estimators.anomaly.online import OnlineDetector
from pfsa.estimators.anomaly.series_online import OnlineSeriesDetector
from pfsa.models.pfsa import PFSA
from pfsa.multichannel.examples import Channel


class Calibration(NamedTuple):
    """A threshold on the anomaly score, in bits, and the false positive rate that it is set for."""

    threshold: float
    false_positive_rate: float
    unit: str = "item"  # What the rate is per.


class Detector(Protocol):
    """A fitted model of normal items. The methods take data whose files have been read."""

    @property
    def channels(self) -> list[Channel]:
        """The channels of the training data."""

    @property
    def machine(self) -> PFSA | None:
        """The machine of the training traces; None for recordings."""

    @property
    def periods(self) -> list[int]:
        """The periods of the training data, in samples."""

    def compute_scores(self, data: SequenceData) -> Floats:
        """Compute the anomaly score of each item in `data`."""

    def compute_profile(self, item: SequenceData) -> Floats:
        """Compute the score at each position of the single `item`."""

    def compute_profiles(self, data: SequenceData) -> list[Floats]:
        """Compute the score at each position of each item in `data`."""

    def find_alarms(self, data: SequenceData, threshold: float, top: int | None) -> list[Alarm]:
        """Find the anomalies that score above `threshold`, or else the `top` highest."""

    def create_online_detector(self, threshold: float) -> OnlineDetector | OnlineSeriesDetector:
        """Create a detector of events or samples as they arrive."""

    def to_json(self) -> Json:
        """Serialise the model under the key of its implementation."""
