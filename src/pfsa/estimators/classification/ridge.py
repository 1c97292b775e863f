"""Ridge regression of one-hot classes on the square roots of n-gram frequencies, in dual form.

Euclidean distances between these features are Hellinger distances between n-gram distributions.
The Gram matrix is a sum over feature groups, so trying one more group costs only its own term.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.sparse import csr_array

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.estimators.classification.linear_model import LinearModel

SCORE_DECIMALS = 9  # Rounding errors must not break a tie between classes.
PENALTIES = (0.01, 0.06, 0.3, 1.5, 8.0)  # In units of an example's mean squared norm.


class Validation(NamedTuple):
    """The best penalty, and each example's scores from a fit with it that excludes the example."""

    penalty: float
    scores: Floats
    squared_errors: Floats  # Of each example.


class CenteredFeatures:
    """The centred features of one group, and their sums of squares within and between classes.

    `features` is centred in place. `block_sizes` holds the number of features of each spec.
    """

    def __init__(
        self, features: Array, block_sizes: list[int], class_indices: Ints, n_classes: int
    ) -> None:
        n_examples = len(features)
        if np.isnan(features.sum()):
            is_missing = np.isnan(features)
            features[is_missing] = 0
            n_observed = n_examples - is_missing.sum(0, np.float32)
            np.copyto(features, features.sum(0) / n_observed.clip(1), where=is_missing)
        ones = np.ones(n_examples, np.float32)
        indicator = csr_array(
            (ones, (class_indices, np.arange(n_examples))), (n_classes, n_examples)
        )
        class_sizes = np.bincount(class_indices, minlength=n_classes).astype(np.float32)
        self.class_frequency_sums: Array = indicator @ np.square(features)
        # Subtracting only a rounded mean would leave a constant feature nonzero.
        origin = features[0].copy()
        features -= origin
        offset = features.mean(0)
        features -= offset
        self.mean: Array = origin + offset
        self.values = features
        self._block_sizes = block_sizes
        self._n_classes = int(np.count_nonzero(class_sizes))
        self._total_squares: Array = np.einsum("ij,ij->j", features, features)
        self._between_squares: Array = (1 / class_sizes.clip(1)) @ np.square(indicator @ features)

    def compute_scales(self, is_supervised: bool) -> Array:
        """Scale each feature by its inverse deviation, and the group by its adjusted R².

        If `is_supervised`, the deviation is that within classes, and each spec is also scaled by
        its adjusted R². That is more accurate, but it biases leave-one-out scores.
        """
        n_examples = len(self.values)
        degrees_of_freedom = n_examples - self._n_classes
        variances = self._total_squares / n_examples
        if is_supervised and degrees_of_freedom:
            within_squares = (self._total_squares - self._between_squares).clip(0)
            variances = within_squares / degrees_of_freedom + 0.01 * variances
        deviations = np.sqrt(variances)
        # Weighted, so that a multitude of rare n-grams does not pull the floor down to their level.
        floor = (deviations @ variances) / (2 * variances.sum() + 1e-30)
        scales = 1 / (deviations + floor + 1e-6)
        block_starts = np.cumsum(self._block_sizes) - self._block_sizes
        block_between = np.add.reduceat(self._between_squares * scales**2, block_starts)
        block_total = np.add.reduceat(self._total_squares * scales**2, block_starts)
        r_squared = block_between / block_total.clip(1e-9)
        null_r_squared = (self._n_classes - 1) / (n_examples - 1) if degrees_of_freedom else 0
        adjusted_r_squared = ((r_squared - null_r_squared) / (1 - null_r_squared)).clip(0)
        # A floor at the noise level of R² keeps lucky groups from biasing leave-one-out scores.
        block_weights = adjusted_r_squared + (0.1 if is_supervised else 1) / n_examples
        if is_supervised:
            scales *= np.repeat(np.sqrt(block_weights), self._block_sizes)
        norm = np.sqrt(self._total_squares @ scales**2)
        group_weight = np.average(block_weights, weights=block_total + 1e-9)
        normalized: Array = scales * np.float32(np.sqrt(group_weight) / max(norm, 1e-6))
        return normalized

    def compute_gram(self, scales: Array) -> Array:
        """Compute the inner products of the examples, with each feature multiplied by its scale."""
        scaled = self.values * scales
        gram: Array = scaled @ scaled.T
        return gram


def compute_validation_gram(groups: list[CenteredFeatures]) -> Array:
    """Compute a Gram matrix whose leave-one-out scores are almost unbiased."""
    grams = (group.compute_gram(group.compute_scales(is_supervised=False)) for group in groups)
    return reduce(np.add, grams)


def validate_ridge(gram: Array, class_indices: Ints, n_classes: int) -> Validation:
    """Raise the penalty for as long as the leave-one-out squared error falls."""
    targets = np.eye(n_classes)[class_indices]
    centered_targets = targets - targets.mean(0)
    right_sides = np.column_stack([centered_targets, np.ones(len(gram))])
    min_error = np.inf
    for penalty in PENALTIES:
        inverse_factor, _ = lapack.dtrtri(_factorize_gram(gram, penalty), lower=True)
        dual_weights = inverse_factor.T @ (inverse_factor @ right_sides)
        residuals = dual_weights / np.einsum("ij,ij->j", inverse_factor, inverse_factor)[:, None]
        squared_errors = np.square(residuals[:, :-1]).sum(1)
        if squared_errors.sum() >= min_error:
            break
        min_error = squared_errors.sum()
        # Omitting an example makes its class rarer, which alone would lose every close decision.
        prior_shifts = (1 - residuals[:, -1:]) * centered_targets / max(len(gram) - 1, 1)
        scores = (targets - residuals[:, :-1] + prior_shifts).round(SCORE_DECIMALS)
        best = Validation(penalty, scores, squared_errors)
    return best


def fit_ridge(
    groups: list[CenteredFeatures], class_indices: Ints, n_classes: int, penalty: float
) -> LinearModel:
    """Fit the model. Its `class_frequencies` are sums over the examples, not means."""
    targets = np.eye(n_classes)[class_indices]
    intercept = targets.mean(0)
    scaled_groups = [(group, group.compute_scales(is_supervised=True)) for group in groups]
    gram = reduce(np.add, (group.compute_gram(scales) for group, scales in scaled_groups))
    dual_weights = cho_solve((_factorize_gram(gram, penalty), True), targets - intercept)
    dual_weights = (dual_weights / _compute_mean_squared_norm(gram)).astype(np.float32)
    weights = [(dual_weights.T @ group.values) * scales**2 for group, scales in scaled_groups]
    return LinearModel(
        feature_mean=np.concatenate([group.mean for group in groups]),
        weights=np.hstack(weights).T,
        intercept=intercept,
        class_frequencies=np.hstack([group.class_frequency_sums for group in groups]),
    )


def _compute_mean_squared_norm(gram: Array) -> float:
    return max(float(gram.trace()) / len(gram), 1e-12)


def _factorize_gram(gram: Array, penalty: float) -> Floats:
    """Compute the lower Cholesky factor of the normalised and penalised `gram`."""
    # The added constant acts as an almost unpenalised intercept.
    matrix = gram / np.float64(_compute_mean_squared_norm(gram)) + 100 / len(gram)
    matrix[np.diag_indices(len(gram))] += penalty
    factor: Floats = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return factor
