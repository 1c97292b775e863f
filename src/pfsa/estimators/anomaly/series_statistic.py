"""The interface of the statistics that form a recording's anomaly score."""

from typing import NamedTuple, Protocol

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.serialization import Json
from pfsa.multichannel.examples import ChannelValues
from pfsa.stats.tail import TailDistribution


class Cause(NamedTuple):
    """The observation that best explains a high statistic."""

    position: int
    channel_index: int
    expected: dict[str, float]
    observed: str
    heading: str  # Such as "out of range". Alarms of one kind have it in common.
    details: str


class SeriesStatistic(Protocol):
    """A positive function of the samples around each position, which anomalies make large.

    A recording is divided into cells of `stride` samples. The statistic in a cell depends only on
    the cell, the `context_size` samples before it and the `context_size` after it. So a recording
    can be scored in overlapping parts, if each starts at a multiple of `stride`.
    """

    @property
    def window_size(self) -> int:
        """The number of samples over which an anomaly raises the statistic."""

    @property
    def stride(self) -> int:
        """The size of a cell, a power of 2."""

    @property
    def context_size(self) -> int:
        """A multiple of `stride`."""

    def compute_values(self, channel_values: list[ChannelValues]) -> Floats:
        """Compute the statistic at each position of the concatenated items; NaN if undefined."""

    def explain_value(self, channel_values: list[ChannelValues], position: int) -> Cause:
        """Describe what raises the statistic at `position` of a single item."""

    def to_json(self) -> Json:
        """Serialise the fitted parameters."""


class Component(NamedTuple):
    """A statistic, with the distribution of its maximum over a segment of normal data."""

    statistic: SeriesStatistic
    tail: TailDistribution

    def compute_scores(self, channel_values: list[ChannelValues]) -> Floats:
        """Compute the -log2 tail probability at each position; -inf if it is undefined."""
        return np.fmax(self.tail(self.statistic.compute_values(channel_values)), -np.inf)

    def divide_rate(self, n_tests: int) -> Component:
        """Apply the Bonferroni correction for `n_tests` such components."""
        bits = self.tail.neg_log2_probabilities - np.log2(n_tests)
        return Component(self.statistic, self.tail._replace(neg_log2_probabilities=bits))

    def to_json(self) -> Json:
        return self.statistic.to_json() | {"tail": self.tail.to_json()}


def slice_recording(
    channel_values: list[ChannelValues], start: int, stop: int
) -> list[ChannelValues]:
    """Return the samples from `start` up to `stop` of the concatenated items, as one item."""
    slices = [channel.values[start:stop] for channel in channel_values]
    return [ChannelValues(values, np.array([len(values)])) for values in slices]
