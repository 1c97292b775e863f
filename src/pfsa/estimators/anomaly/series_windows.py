"""The sliding windows in which the roughness and the shape of a waveform are measured.

A window starts at every cell and is `CELLS_PER_WINDOW` cells long. The statistic of a cell is the
mean over the windows that contain it, so one badly matched window counts less than a run of them.
It is undefined if one of those windows has a missing value or crosses the end of its recording.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_ragged_indices, compute_row_offsets
from pfsa._utils.serialization import Json
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.multichannel.examples import ChannelValues

CELLS_PER_WINDOW = 4
MAX_VALUE = 1e6  # In half-widths of the normal range. Squared distances must fit in float32.
MIN_SCALE = 1e-6  # In the same unit. Smaller variation is taken for rounding error.


@dataclass(frozen=True, eq=False)
class WindowStatistic:
    """The windows of one size in one numeric channel."""

    value_range: ValueRange
    window_size: int
    scale: float  # The median, over the normal windows, of the subclass's measure of variation.

    @property
    def stride(self) -> int:
        return self.window_size // CELLS_PER_WINDOW

    @property
    def context_size(self) -> int:
        return self.window_size

    def _normalize_channel(self, channel_values: list[ChannelValues]) -> ChannelValues:
        values, lengths = channel_values[self.value_range.channel_index]
        return ChannelValues(self.value_range.normalize_values(values, MAX_VALUE), lengths)

    def _average_windows(self, window_values: Floats, grid: WindowGrid) -> Floats:
        """Convert a value for each complete window of `grid` to a value for each sample."""
        padded = np.full(len(grid.cell_sizes) + CELLS_PER_WINDOW - 1, np.nan)
        padded[CELLS_PER_WINDOW - 1 :][grid.has_window] = window_values
        values = compute_moving_means(padded, CELLS_PER_WINDOW).repeat(grid.cell_sizes)
        values[grid.starts + self.stride // 2] *= 1 + 1e-9  # A cell has its maximum at its centre.
        return values

    def _get_centered_start(self, position: int) -> int:
        return (position // self.stride - 1) * self.stride - self.stride // 2

    def _serialize_window(self) -> Json:
        channel_index = self.value_range.channel_index
        return {"channel": channel_index, "window": self.window_size, "scale": self.scale}


@dataclass(frozen=True)
class WindowGrid:
    """The cells of concatenated items, and the windows that start at them."""

    cell_sizes: Ints
    has_window: Array  # By cell: whether the window that starts there ends within its item.
    starts: Ints  # The positions of those windows.

    @classmethod
    def from_lengths(cls, lengths: Ints, window_size: int, stride: int | None = None) -> Self:
        stride = stride or window_size // CELLS_PER_WINDOW
        item_ids, ranks = compute_ragged_indices(-(-lengths // stride))
        remaining_lengths = lengths[item_ids] - ranks * stride
        has_window = remaining_lengths >= window_size
        starts = compute_row_offsets(lengths)[item_ids] + ranks * stride
        return cls(np.minimum(remaining_lengths, stride), has_window, starts[has_window])


def compute_moving_means(values: Floats, size: int) -> Floats:
    """Average each `size` consecutive values, for a power of 2.

    Unlike in a cumulative sum, a huge or missing value affects only the means that contain it.
    """
    for exponent in range(size.bit_length() - 1):
        values = values[: -(1 << exponent)] + values[1 << exponent :]
    return values / size


def estimate_scale(values: Floats) -> float:
    """Compute the median of the `values` that are not NaN, plus `MIN_SCALE`."""
    values = values[~np.isnan(values)]
    return (float(np.median(values)) if len(values) else 0.0) + MIN_SCALE
