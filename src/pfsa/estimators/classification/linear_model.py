"""A linear model of class scores, and the calibration of its probabilities."""

from bisect import bisect_left
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.serialization import Json, parse_array


class LinearModel(NamedTuple):
    """A fitted ridge regression, with one output for each class."""

    feature_mean: Array
    weights: Array  # Shape (n_features, n_classes).
    intercept: Floats
    class_frequencies: Array  # The mean n-gram frequencies, with shape (n_classes, n_features).

    def compute_scores(self, matrices: list[Array]) -> Floats:
        """Score each example and class from the features of each group; NaN counts as the mean."""
        centered = np.hstack(matrices)
        centered -= self.feature_mean
        centered[np.isnan(centered)] = 0
        scores: Floats = centered @ self.weights + self.intercept
        return scores

    def to_json(self) -> Json:
        return {
            "centre": _serialize_floats(self.feature_mean),
            "weights": _serialize_floats(self.weights),
            "offsets": self.intercept.ravel().tolist(),
            "frequencies": _serialize_floats(self.class_frequencies),
        }

    @classmethod
    def from_json(cls, fields: Json, n_features: int, n_classes: int) -> Self:
        feature_mean = parse_array(fields["centre"], float).astype(np.float32)
        weights = parse_array(fields["weights"], float).astype(np.float32)
        frequencies = parse_array(fields["frequencies"], float).astype(np.float32)
        return cls(
            feature_mean=feature_mean.reshape(n_features),
            weights=weights.reshape(n_features, n_classes),
            intercept=parse_array(fields["offsets"], float).reshape(n_classes),
            class_frequencies=frequencies.reshape(n_classes, n_features),
        )


def fit_inverse_temperature(scores: Floats, class_indices: Ints) -> float:
    """Find the factor on held-out `scores` that maximises the likelihood of their softmax."""
    n_examples = len(scores)
    # Label smoothing by about one example keeps the factor finite if there is no error.
    smoothing = 1 / (n_examples + 2)
    true_class_scores = scores[np.arange(n_examples), class_indices]
    target_scores = (1 - smoothing) * true_class_scores + smoothing * scores.mean(1)

    def is_past_maximum(exponent: float) -> bool:
        return not target_scores.sum() > (softmax(2**exponent * scores, 1) * scores).sum()

    # The likelihood is concave, so bisect on its slope; `minimize_scalar` takes 3 times as long.
    exponents = np.linspace(-2, 10, 1 << 14, endpoint=False)
    index = bisect_left(exponents, True, lo=1, key=is_past_maximum)
    return float(2 ** exponents[index - 1])


def _serialize_floats(values: Array) -> list[float]:
    """Flatten float32 `values` to the shortest decimals that identify them."""
    return list(map(float, values.ravel().astype(str).tolist()))
