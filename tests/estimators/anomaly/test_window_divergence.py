from collections import Counter

import numpy as np
import pytest

from pfsa.estimators.anomaly.window_divergence import _compute_divergences


@pytest.mark.parametrize("window_size", [4, 16])
def test_compute_divergences_matches_reference(window_size, rng):
    lengths = np.array([50, 3, 0, 16, 17])
    buckets = rng.integers(5, size=lengths.sum())
    surprisals = rng.random(lengths.sum())
    expected = []
    for item_start, length in zip(lengths.cumsum() - lengths, lengths, strict=True):
        for t in range(length):
            start = item_start + np.clip(t - window_size // 2, 0, length - window_size)
            counts = Counter(buckets[start:][:window_size]).values()
            empirical_bits = -sum(count * np.log2(count / window_size) for count in counts)
            divergence = surprisals[start:][:window_size].sum() - empirical_bits
            expected.append(divergence if length >= window_size else 0)
    (actual,) = _compute_divergences(buckets, surprisals, lengths, 5, np.array([window_size]))
    np.testing.assert_allclose(actual, expected)
