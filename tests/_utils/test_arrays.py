from collections import Counter

import numpy as np
import pytest

from pfsa._utils.arrays import merge_sparse_counts


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
@pytest.mark.parametrize("sizes", [[0], [0, 0], [30], [30, 0, 7]])
def test_merge_sparse_counts_sums_by_key(sizes, dtype):
    rng = np.random.default_rng(0)
    parts = [
        (rng.integers(12, size=size), rng.integers(1, 9, size).astype(dtype)) for size in sizes
    ]
    expected = Counter()
    for part in parts:
        for key, count in zip(*part, strict=True):
            expected[key] += count
    keys, counts = merge_sparse_counts(*parts)
    assert list(zip(keys, counts, strict=True)) == sorted(expected.items())
    assert counts.dtype == dtype
