import numpy as np

from pfsa.stats.boosting import DEPTH, N_LEAVES, fit_boosted_trees

RNG = np.random.default_rng(0)
FEATURES = RNG.random((3000, 3))
MEDIANS = 10.0 * (FEATURES[:, 0] > 0.5) + 4 * FEATURES[:, 1]
TARGETS = MEDIANS + 100 * (RNG.random(3000) < 0.2)


def test_trees_fit_the_median_and_match_naive_traversal():
    trees = fit_boosted_trees(FEATURES, TARGETS, np.ones(3000), 2000)
    assert np.median(abs(trees.predict(FEATURES) - MEDIANS)) < 0.15
    for row in FEATURES[:10]:
        expected = trees.intercept
        for feature, split_bin, value in zip(
            trees.feature, trees.split_bin, trees.value, strict=True
        ):
            node = 0
            for _ in range(DEPTH):
                row_bin = (trees.bin_edges[feature[node]] < row[feature[node]]).sum()
                node = 2 * node + 1 + (row_bin > split_bin[node])
            expected += value[node - N_LEAVES + 1]
        assert trees.predict(row[None]) == expected


def test_weights_select_the_median():
    is_outlier = TARGETS > 50
    trees = fit_boosted_trees(FEATURES, TARGETS, 1 + 20.0 * is_outlier, 2000)
    assert np.median(trees.predict(FEATURES) - MEDIANS) > 99
