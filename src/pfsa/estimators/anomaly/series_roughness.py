"""The roughness of a waveform, which spikes and noise raise and a stuck sensor lowers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.serialization import Json
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.series_statistic import Cause
from pfsa.estimators.anomaly.series_windows import (
    MIN_SCALE,
    WindowGrid,
    WindowStatistic,
    compute_moving_means,
    estimate_scale,
)
from pfsa.multichannel.examples import ChannelValues
from pfsa.sequences.binning import Bins

MIN_ROUGHNESS = 0.02  # Relative to the median. It bounds the smoothness of a constant window.
N_LONGEST_RUNS = 10
FLAT_RUN_PROBABILITY = 0.005


@dataclass(frozen=True, eq=False)
class Roughness(WindowStatistic):
    """The root mean square of the second difference, relative to its median; or the inverse."""

    is_inverse: bool

    @classmethod
    def fit(
        cls, value_range: ValueRange, window_size: int, channel_values: list[ChannelValues]
    ) -> Self:
        unscaled = cls(value_range, window_size, scale=1.0, is_inverse=False)
        channel = unscaled._normalize_channel(channel_values)
        starts = WindowGrid.from_lengths(channel.lengths, window_size).starts
        return replace(unscaled, scale=estimate_scale(unscaled._measure_windows(channel, starts)))

    def compute_values(self, channel_values: list[ChannelValues]) -> Floats:
        channel = self._normalize_channel(channel_values)
        grid = WindowGrid.from_lengths(channel.lengths, self.window_size)
        ratios = self._measure_windows(channel, grid.starts) / self.scale + MIN_ROUGHNESS
        return self._average_windows(1 / ratios if self.is_inverse else ratios, grid)

    def explain_value(self, channel_values: list[ChannelValues], position: int) -> Cause:
        channel = self._normalize_channel(channel_values)
        start = self._get_centered_start(position)
        window = slice(start, start + self.window_size)
        values = channel_values[self.value_range.channel_index].values
        roughness = self._measure_windows(channel, np.array([start]))[0]
        unit = self.value_range.half_width
        observed = f"{roughness * unit:.3g}"
        expected = f"{self.scale * unit:.3g}"
        heading = "too smooth" if self.is_inverse else "too rough"
        details = (
            f"second differences of {observed} over {self.window_size} samples,"
            f" expected about {expected}"
        )
        if not self.is_inverse:
            position = start + 1 + int(abs(np.diff(channel.values[window], 2)).argmax())
        elif (values[window] == values[start]).all():
            observed = self.value_range.format_value(values[start])
            heading = "constant"
            details = f"value {observed} for at least {self.window_size} samples"
        return Cause(
            position=position,
            channel_index=self.value_range.channel_index,
            expected={expected: 1.0},
            observed=observed,
            heading=heading,
            details=details,
        )

    def to_json(self) -> Json:
        return {"statistic": "roughness", "inverse": self.is_inverse} | self._serialize_window()

    def _measure_windows(self, channel: ChannelValues, starts: Ints) -> Floats:
        squares = Bins((), differences=2).compute_differences(*channel) ** 2
        return np.sqrt(compute_moving_means(squares, self.window_size)[starts])


def estimate_max_flat_length(value_range: ValueRange, channel_values: list[ChannelValues]) -> int:
    """Bound the normal runs of zero second differences, by an exponential tail on their lengths."""
    values = value_range.normalize_values(channel_values[value_range.channel_index].values)
    is_flat = abs(np.diff(values, 2)) < MIN_SCALE
    boundaries = np.flatnonzero(np.diff(is_flat, prepend=False, append=False))
    run_lengths = np.append(np.zeros(N_LONGEST_RUNS), boundaries[1::2] - boundaries[::2])
    longest = np.sort(run_lengths)[-N_LONGEST_RUNS:-1]  # The longest of all may be a fault.
    mean_excess = longest[1:].mean() - longest[0]
    return int(longest[-1] - mean_excess * np.log(FLAT_RUN_PROBABILITY))
