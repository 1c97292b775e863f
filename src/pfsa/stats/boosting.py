"""Median regression by stochastic gradient boosting (Friedman, 2001 and 2002).

Importing scikit-learn's takes longer than this fit, and its trees have no portable saved form.
"""

from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, round_significant, sample_systematically
from pfsa._utils.jit import inner_kernel
from pfsa._utils.serialization import Json, parse_array
from pfsa._utils.validation import InputError

DEPTH = 5
N_LEAVES = 2**DEPTH
N_BINS = 48
LEARNING_RATE = 0.2
N_TREES = 48
MIN_LEAF_SIZE = 20
MAX_ROWS_PER_CALL = 1 << 18  # A kernel call cannot be interrupted by Ctrl-C.


class BoostedTrees(NamedTuple):
    """A sum of complete binary trees. Node i has the children 2 i + 1 and 2 i + 2."""

    intercept: float
    bin_edges: Floats  # By [feature, edge]. A value's bin is the number of edges below it.
    feature: Ints  # By [tree, inner node].
    split_bin: Ints  # By [tree, inner node]. A greater bin goes to the second child.
    value: Floats  # By [tree, leaf].

    def predict(self, features: Floats) -> Floats:
        """Predict the target of each row of `features`."""
        bins = _discretize_features(features, self.bin_edges)
        predictions = np.full(len(features), self.intercept)
        for start in range(0, len(features), MAX_ROWS_PER_CALL):
            rows = slice(start, start + MAX_ROWS_PER_CALL)
            _add_trees(self.feature, self.split_bin, self.value, bins[rows], predictions[rows])
        return predictions

    def to_json(self) -> Json:
        arrays = self._asdict()
        intercept = arrays.pop("intercept")
        return {"intercept": intercept} | {name: x.ravel().tolist() for name, x in arrays.items()}

    @classmethod
    def from_json(cls, fields: Json, n_features: int) -> BoostedTrees:
        value = parse_array(fields["value"], float).reshape(-1, N_LEAVES)
        feature = parse_array(fields["feature"], int).reshape(len(value), N_LEAVES - 1)
        if ((feature < 0) | (feature >= n_features)).any():
            raise InputError(f"A tree has a feature outside the range 0 to {n_features - 1}.")
        return cls(
            intercept=float(fields["intercept"]),
            bin_edges=parse_array(fields["bin_edges"], float).reshape(n_features, N_BINS - 1),
            feature=feature,
            split_bin=parse_array(fields["split_bin"], int).reshape(feature.shape),
            value=value,
        )


def fit_boosted_trees(
    features: Floats, targets: Floats, weights: Floats, max_batch_size: int
) -> BoostedTrees:
    """Fit trees that minimise the weighted absolute error, each on a sample of the rows."""
    rng = np.random.default_rng(0)
    batch_size = min(len(targets), max_batch_size)
    cumulative_weights = weights.cumsum()
    batch = sample_systematically(cumulative_weights, batch_size, rng)
    edge_ranks = np.arange(1, N_BINS) * batch_size // N_BINS
    trees = BoostedTrees(
        intercept=float(np.median(targets[batch])),
        bin_edges=np.sort(features[batch], axis=0)[edge_ranks].T,
        feature=np.zeros((N_TREES, N_LEAVES - 1), np.int64),
        split_bin=np.zeros((N_TREES, N_LEAVES - 1), np.int64),
        value=np.zeros((N_TREES, N_LEAVES)),
    )
    bins = _discretize_features(features, trees.bin_edges)
    predictions = np.full(len(targets), trees.intercept)
    histogram = np.empty((N_LEAVES, features.shape[1], N_BINS, 2), np.int32)
    for index in range(N_TREES):
        batch = sample_systematically(cumulative_weights, batch_size, rng)
        residuals = targets[batch] - predictions[batch]
        signs = np.sign(residuals).astype(np.int32)
        nodes = np.zeros(batch_size, np.uint8)
        tree = slice(index, index + 1)
        batch_bins = bins.take(batch, axis=0)
        _grow_tree(
            batch_bins, signs, histogram, nodes, trees.feature[index], trees.split_bin[index]
        )
        medians = _compute_leaf_medians(nodes - (N_LEAVES - 1), residuals)
        trees.value[index] = round_significant(LEARNING_RATE * medians)
        _add_trees(trees.feature[tree], trees.split_bin[tree], trees.value[tree], bins, predictions)
    return trees


def _discretize_features(features: Floats, bin_edges: Floats) -> Array:
    bins = np.empty(features.shape, np.uint8)
    for column, edges in enumerate(bin_edges):
        bins[:, column] = edges.searchsorted(features[:, column])
    return bins


def _compute_leaf_medians(leaves: Array, residuals: Floats) -> Floats:
    """Compute the lower median of the residuals in each leaf, or 0 for an empty leaf."""
    sizes = np.bincount(leaves, minlength=N_LEAVES)
    grouped = residuals[leaves.argsort(kind="stable")]
    stops = sizes.cumsum()
    medians = np.zeros(N_LEAVES)
    for leaf in np.flatnonzero(sizes):
        middle = (sizes[leaf] - 1) // 2
        medians[leaf] = np.partition(grouped[stops[leaf] - sizes[leaf] : stops[leaf]], middle)[
            middle
        ]
    return medians


@inner_kernel
def _grow_tree(
    bins: Array, signs: Array, histogram: Array, nodes: Array, feature: Ints, split_bin: Ints
) -> None:
    """Choose the splits that best separate `signs`, and set `nodes` to the leaf of each row."""
    n_rows, n_features = bins.shape
    for level in range(DEPTH):
        first_node = 2**level - 1
        for node in range(first_node, 2 * first_node + 1):
            for column in range(n_features):
                for index in range(N_BINS):
                    histogram[node, column, index, 0] = 0
                    histogram[node, column, index, 1] = 0
        for row in range(n_rows):
            for column in range(n_features):
                histogram[nodes[row], column, bins[row, column], 0] += 1
                histogram[nodes[row], column, bins[row, column], 1] += signs[row]
        for node in range(first_node, 2 * first_node + 1):
            feature[node], split_bin[node] = _find_best_split(histogram[node])
        for row in range(n_rows):
            node = nodes[row]
            nodes[row] = 2 * node + 1 + (bins[row, feature[node]] > split_bin[node])


@inner_kernel
def _find_best_split(histogram: Array) -> tuple[int, int]:
    """Find the feature and the last left bin that most reduce the variance of the signs.

    Without a useful split, that is the last bin, which sends every row to the first child.
    """
    size = 0
    total = 0
    for index in range(N_BINS):
        size += histogram[0, index, 0]
        total += histogram[0, index, 1]
    best_score = total**2 / max(size, 1) + 1e-6
    best_split = 0, N_BINS - 1
    for column in range(len(histogram)):
        left_size = 0
        left_total = 0
        for index in range(N_BINS - 1):
            left_size += histogram[column, index, 0]
            left_total += histogram[column, index, 1]
            if MIN_LEAF_SIZE <= left_size <= size - MIN_LEAF_SIZE:
                score = left_total**2 / left_size + (total - left_total) ** 2 / (size - left_size)
                if score > best_score:
                    best_score = score
                    best_split = column, index
    return best_split


@inner_kernel
def _add_trees(feature: Ints, split_bin: Ints, value: Floats, bins: Array, out: Floats) -> None:
    for tree in range(len(value)):
        for row in range(len(out)):
            node = np.uint64(0)
            for _ in range(DEPTH):
                is_greater = bins[row, np.uint64(feature[tree, node])] > split_bin[tree, node]
                node = np.uint64(2) * node + np.uint64(1 + is_greater)
            out[row] += value[tree, node - np.uint64(N_LEAVES - 1)]
