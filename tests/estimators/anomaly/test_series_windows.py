import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pfsa.estimators.anomaly.extreme_values import ValueRange
from pfsa.estimators.anomaly.nearest_neighbors import (
    compute_nearest_distances,
    select_diverse_vectors,
)
from pfsa.estimators.anomaly.series_roughness import MIN_ROUGHNESS, Roughness
from pfsa.estimators.anomaly.series_sample import TrainingSample
from pfsa.estimators.anomaly.series_shapes import ShapeDistance
from pfsa.multichannel.examples import ChannelValues

UNIT_RANGE = ValueRange(0, low=-1, high=1, coverage=1)


@pytest.mark.parametrize(("query_count", "dimension_count"), [(0, 8), (1, 8), (70, 16)])
def test_compute_nearest_distances_matches_reference(rng, query_count, dimension_count):
    queries = rng.random((query_count, dimension_count), np.float32)
    references = rng.random((37, dimension_count), np.float32)
    expected = cdist(queries, references).min(1)
    np.testing.assert_allclose(compute_nearest_distances(queries, references), expected, rtol=1e-4)


def test_distance_is_undefined_for_missing_value_or_no_reference():
    queries = np.array([[np.nan] * 8, [0] * 8], np.float32)
    assert np.isnan(compute_nearest_distances(queries, queries[1:])).tolist() == [True, False]
    assert np.isnan(compute_nearest_distances(queries, queries[:0])).all()


def test_select_diverse_vectors_keeps_rare_shape(rng):
    vectors = np.tile(np.repeat([0.25, -0.25], 8), (5000, 1)) + 0.01 * rng.normal(size=(5000, 16))
    vectors[1234] *= -1
    selected = select_diverse_vectors(vectors, 20)
    assert len(set(selected)) == 20 and 1234 in selected


def average_windows_naively(recording, window_size, measure_window):
    """Average, at each sample, the measure of the four windows on the grid that contain it."""
    stride = window_size // 4
    averages = np.full(len(recording), np.nan)
    for position in range(len(recording)):
        starts = (position // stride - np.arange(4)) * stride
        if starts.min() >= 0 and starts.max() + window_size <= len(recording):
            averages[position] = np.mean([measure_window(recording, start) for start in starts])
    return averages


def assert_matches_naive_average(statistic, measure_window, rng):
    recordings = [rng.normal(size=length) for length in (203, 0, 20, 150)]
    recordings[0][100] = np.nan
    channel = ChannelValues(np.concatenate(recordings), np.array(list(map(len, recordings))))
    expected = [average_windows_naively(x, 32, measure_window) for x in recordings]
    np.testing.assert_allclose(statistic.compute_values([channel]), np.concatenate(expected), 1e-4)


def test_roughness_matches_reference(rng):
    def measure_window(recording, start):
        differences = np.r_[np.nan, np.nan, np.diff(recording, 2)][start : start + 32]
        return np.sqrt(np.mean(differences**2)) / 3 + MIN_ROUGHNESS

    roughness = Roughness(UNIT_RANGE, 32, scale=3, is_inverse=False)
    assert_matches_naive_average(roughness, measure_window, rng)


def test_shape_distance_matches_reference(rng):
    normal = rng.normal(size=100)
    sample = TrainingSample([ChannelValues(normal, np.array([100]))])
    shape = ShapeDistance.fit(UNIT_RANGE, 32, False, sample)

    def reduce_window(recording, start):
        means = recording[start : start + 32].reshape(16, 2).mean(1)
        return (means - means.mean()) / (4 * shape.scale)

    references = [reduce_window(normal, start) for start in range(100 - 31)]

    def measure_window(recording, start):
        return cdist([reduce_window(recording, start)], references).min()

    assert_matches_naive_average(shape, measure_window, rng)
