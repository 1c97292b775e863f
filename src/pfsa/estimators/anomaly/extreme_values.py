"""The distance of a single value from the normal range of its channel."""

from dataclasses import dataclass
from math import log10
from typing import ClassVar, Self

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError, check_integer, check_probability
from pfsa.estimators.anomaly.alarm import format_alternatives
from pfsa.estimators.anomaly.series_statistic import Cause
from pfsa.multichannel.examples import Channel, ChannelValues

COVERAGE = 0.9  # A rare event in the training data must not widen the range.
MIN_RELATIVE_WIDTH = 1e-9  # Rounding errors in a constant signal are within its range.
BURST_RATIO = 16  # The median burst of a mostly constant signal, in half-widths of its range.
MIN_TRAINING_DISTANCE = 0.5
MAX_DISTANCE = 1e150  # In half-widths of the range. Its square is finite.


@dataclass(frozen=True)
class ValueRange:
    """An interval that contains the fraction `coverage` of a numeric channel's normal values."""

    window_size: ClassVar[int] = 1
    stride: ClassVar[int] = 1
    context_size: ClassVar[int] = 0

    channel_index: int
    low: float
    high: float
    coverage: float

    @classmethod
    def fit(cls, channel_index: int, values: Floats) -> Self:
        """Find the central range of the finite `values`."""
        values = values[np.isfinite(values)]
        quantiles = [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
        low, high = np.quantile(values, quantiles, method="nearest").tolist()
        margin = _compute_rounding_margin(low)
        if high - low > margin:
            return cls(channel_index, low, high, COVERAGE)
        # The signal is mostly constant. Its bursts must be outside the range, to calibrate it.
        deviations = abs(values / 2 - low / 2)
        if (deviations > margin).any():
            margin += float(np.median(deviations[deviations > margin])) / BURST_RATIO * 2
        return cls(
            channel_index, low - margin, low + margin, float(np.mean(deviations <= margin / 2))
        )

    @property
    def half_width(self) -> float:
        return self.high / 2 - self.low / 2

    def normalize_values(self, values: Floats, limit: float = MAX_DISTANCE) -> Floats:
        """Map the range to the interval from -1 to 1, and clip the result at ±`limit`."""
        with np.errstate(over="ignore"):
            return ((values - (self.low / 2 + self.high / 2)) / self.half_width).clip(-limit, limit)

    @property
    def is_constant(self) -> bool:
        return self.half_width <= 2 * _compute_rounding_margin(self.low)

    def format_value(self, value: float) -> str:
        """Format `value` with the digits that resolve the range, and all before the point."""
        n_offset_digits = 0 if self.is_constant else log10(max(abs(self.low) / self.half_width, 1))
        n_integer_digits = len(f"{abs(value):.0f}") if abs(value) < 1e7 else 0
        return f"{value:.{max(4 + int(n_offset_digits), n_integer_digits)}g}"

    def format_range(self) -> str:
        if self.is_constant:
            return self.format_value(self.low / 2 + self.high / 2)
        return f"{self.format_value(self.low)} to {self.format_value(self.high)}"

    def compute_values(self, channel_values: list[ChannelValues]) -> Floats:
        distances = abs(self.normalize_values(channel_values[self.channel_index].values))
        return np.where(distances > 1, distances, np.nan)

    def compute_training_values(self, channel_values: list[ChannelValues]) -> Floats:
        """Include distances within the range: their variation shows how much the level wanders."""
        distances = abs(self.normalize_values(channel_values[self.channel_index].values))
        return np.maximum(distances, MIN_TRAINING_DISTANCE)

    def explain_value(self, channel_values: list[ChannelValues], position: int) -> Cause:
        expected = {self.format_range(): self.coverage}
        observed = self.format_value(channel_values[self.channel_index].values[position])
        return Cause(
            position=position,
            channel_index=self.channel_index,
            expected=expected,
            observed=observed,
            heading="out of range",
            details=f"value {observed}, expected {format_alternatives(expected)}",
        )

    def to_json(self) -> Json:
        return {
            "statistic": "range",
            "channel": self.channel_index,
            "low": self.low,
            "high": self.high,
            "coverage": self.coverage,
        }

    @classmethod
    def from_json(cls, fields: Json, channels: list[Channel]) -> Self:
        value_range = cls(
            channel_index=check_integer("channel", fields["channel"], 0, len(channels) - 1),
            low=float(fields["low"]),
            high=float(fields["high"]),
            coverage=check_probability("coverage", fields["coverage"]),
        )
        if channels[value_range.channel_index].symbol_table or not value_range.half_width > 0:
            raise InputError("A range must have a numeric `channel`, and `low` below `high`.")
        return value_range


def _compute_rounding_margin(value: float) -> float:
    return MIN_RELATIVE_WIDTH * abs(value) + 1 / MAX_DISTANCE
