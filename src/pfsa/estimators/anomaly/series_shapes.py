"""The distance of a waveform from its normal shapes: a matrix profile in linear time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.serialization import Json
from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.nearest_neighbors import (
    compute_nearest_distances,
    select_diverse_vectors,
)
from pfsa.estimators.anomaly.series_sample import TrainingSample
from pfsa.estimators.anomaly.series_statistic import Cause
from pfsa.estimators.anomaly.series_windows import (
    WindowGrid,
    WindowStatistic,
    compute_moving_means,
    estimate_scale,
)
from pfsa.multichannel.examples import ChannelValues

MIN_DISTANCE = 0.01  # Between unit vectors. The gaps between references cause smaller ones.
N_DIMENSIONS = 16  # A longer window is reduced to this many means.
MAX_REFERENCES = 2048
MAX_CANDIDATES = 16384
CHUNK_SIZE = 8192  # In windows.
N_FOLDS = 8
N_PHASE_PROBES = 64
PHASE_FRACTION = 0.6  # Of the distance at the worst phase; the threshold is over twice as high.


@dataclass(frozen=True, eq=False)
class ShapeDistance(WindowStatistic):
    """The Euclidean distance from a mean-centred window to the nearest normal one.

    With `is_standardized`, each window is divided by its standard deviation, as in a matrix
    profile. A nearly constant window is then mostly noise, so its distance gets less weight.
    """

    is_standardized: bool
    sample: TrainingSample
    reference_starts: Ints  # The normal windows, as positions in `sample`.

    @classmethod
    def fit(
        cls,
        value_range: ValueRange,
        window_size: int,
        is_standardized: bool,
        sample: TrainingSample,
    ) -> Self:
        """Choose up to `MAX_REFERENCES` windows of `sample`, which bounds the time per window."""
        lengths = sample.channel_values[0].lengths
        # An odd step visits every phase of an even period.
        step = max(window_size // 64, int(lengths.sum()) // MAX_CANDIDATES) | 1
        starts = WindowGrid.from_lengths(lengths, window_size, step).starts
        statistic = cls(value_range, window_size, 1.0, is_standardized, sample, starts)
        windows = statistic._extract_references()
        stds = _compute_stds(windows)
        statistic = replace(statistic, scale=estimate_scale(stds))
        indices = np.flatnonzero(~np.isnan(stds))
        vectors = statistic._scale_windows(windows[indices], stds[indices])
        # Short windows are the most numerous, and have the fewest distinct shapes.
        max_count = MAX_REFERENCES if window_size > N_DIMENSIONS else MAX_REFERENCES // 2
        indices = indices[select_diverse_vectors(vectors, max_count)]
        return replace(statistic, reference_starts=starts[indices])

    @cached_property
    def references(self) -> Array:
        windows = self._extract_references()
        return self._scale_windows(windows, _compute_stds(windows))

    def compute_values(self, channel_values: list[ChannelValues]) -> Floats:
        channel = self._normalize_channel(channel_values)
        grid = WindowGrid.from_lengths(channel.lengths, self.window_size)
        means = self._smooth_values(channel)
        return self._average_windows(self._match_windows(means, grid.starts, self.references), grid)

    def compute_held_out_values(
        self, channel_values: list[ChannelValues], sample_positions: Ints
    ) -> Floats:
        """Cross-validate on the training data, in which `sample` is at `sample_positions`."""
        channel = self._normalize_channel(channel_values)
        grid = WindowGrid.from_lengths(channel.lengths, self.window_size)
        means = self._smooth_values(channel)
        positions = sample_positions[self.reference_starts]
        distances = []
        for starts in np.array_split(grid.starts, min(N_FOLDS, len(grid.starts))):
            is_disjoint = (positions <= starts[0] - self.window_size) | (
                positions >= starts[-1] + self.window_size
            )
            distances.append(self._match_windows(means, starts, self.references[is_disjoint]))
        # If the period is a whole number of samples, held-out windows match at the same sampling
        # phase, and a new recording may be half a sample off.
        shifted_means = compute_moving_means(np.append(means, means[-1]), 2)
        probes = positions[:: len(positions) // N_PHASE_PROBES + 1]
        probe_distances = np.nan_to_num(self._match_windows(shifted_means, probes, self.references))
        min_distance = PHASE_FRACTION * np.sort(probe_distances)[len(probes) * 9 // 10]
        return self._average_windows(np.maximum(np.concatenate(distances), min_distance), grid)

    def explain_value(self, channel_values: list[ChannelValues], position: int) -> Cause:
        """Describe a large and central difference between the window and its nearest neighbour."""
        start = self._get_centered_start(position)
        means = self._smooth_values(self._normalize_channel(channel_values))
        window = self._extract_windows(means, np.array([start]))
        std = _compute_stds(window)
        residuals = self._scale_windows(window, std) - self.references
        residual = residuals[(residuals**2).sum(1).argmin()]
        dimension = int(abs(residual * np.hanning(len(residual) + 2)[1:-1]).argmax())
        position = start + dimension * self._mean_size + self._mean_size // 2
        values = channel_values[self.value_range.channel_index].values
        excess = float(residual[dimension] * self._compute_divisors(std)[0])
        observed = self.value_range.format_value(values[position])
        expected = self.value_range.format_value(
            float(values[position]) - excess * self.value_range.half_width
        )
        return Cause(
            position=position,
            channel_index=self.value_range.channel_index,
            expected={expected: 1.0},
            observed=observed,
            heading="unusual shape",
            details=f"value {observed}, expected about {expected} from the {self.window_size}"
            " samples around it",
        )

    def to_json(self) -> Json:
        return {
            "statistic": "shape",
            "standardized": self.is_standardized,
            "references": self.reference_starts.tolist(),
        } | self._serialize_window()

    @property
    def _mean_size(self) -> int:
        return max(self.window_size // N_DIMENSIONS, 1)

    def _smooth_values(self, channel: ChannelValues) -> Floats:
        return compute_moving_means(channel.values, self._mean_size)

    def _extract_references(self) -> Floats:
        means = self._smooth_values(self._normalize_channel(self.sample.channel_values))
        return self._extract_windows(means, self.reference_starts)

    def _extract_windows(self, means: Floats, starts: Ints) -> Floats:
        windows: Floats = means[starts[:, None] + np.arange(0, self.window_size, self._mean_size)]
        windows -= np.einsum("ij->i", windows)[:, None] / windows.shape[1]
        return windows

    def _compute_divisors(self, stds: Floats) -> Floats:
        """Compute the divisor of each window, which gives a typical one unit length."""
        spreads = (
            np.hypot(stds, self.scale / 100)
            if self.is_standardized
            else np.full(len(stds), self.scale)
        )
        divisors: Floats = spreads * np.sqrt(self.window_size / self._mean_size)
        return divisors

    def _scale_windows(self, windows: Floats, stds: Floats) -> Array:
        return (windows / self._compute_divisors(stds)[:, None]).astype(np.float32)

    def _match_windows(self, means: Floats, starts: Ints, references: Array) -> Floats:
        distances = np.empty(len(starts))
        for offset in range(0, len(starts), CHUNK_SIZE):
            chunk = slice(offset, offset + CHUNK_SIZE)
            windows = self._extract_windows(means, starts[chunk])
            stds = _compute_stds(windows)
            distances[chunk] = compute_nearest_distances(
                self._scale_windows(windows, stds), references
            )
            if self.is_standardized:
                distances[chunk] *= stds / np.hypot(stds, self.scale / 2)
        floored: Floats = np.hypot(distances, MIN_DISTANCE)
        return floored


def _compute_stds(windows: Floats) -> Floats:
    stds: Floats = np.sqrt(np.einsum("ij,ij->i", windows, windows) / windows.shape[1])
    return stds
