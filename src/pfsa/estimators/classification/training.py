"""Training: forward selection of feature groups on one shard of the examples, then the fit.

A large training set is fitted in stratified shards whose weights are averaged, so that time is
linear in the number of examples and the size of a feature matrix is bounded.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.progress import report_progress
from pfsa._utils.threads import map_in_threads
from pfsa._utils.validation import InputError
from pfsa.estimators.classification.augmentation import (
    TrainingSet,
    assign_stratified_folds,
    time_stretch,
)
from pfsa.estimators.classification.class_likelihood import ClassLikelihood, fit_class_likelihood
from pfsa.estimators.classification.features import (
    FeatureGroup,
    SaxFeatures,
    build_amplitude_groups,
    build_channel_groups,
    build_channel_pair_groups,
)
from pfsa.estimators.classification.linear_model import LinearModel
from pfsa.estimators.classification.ridge import (
    CenteredFeatures,
    Validation,
    compute_validation_gram,
    fit_ridge,
    validate_ridge,
)
from pfsa.multichannel.examples import Channel, ChannelValues
from pfsa.multichannel.lagged_features import NgramExtractor

TARGET_ERROR_RATE = 0.05  # At or below this held-out error rate, no further features are tried.
SHARD_SIZE = 1024
MIN_SHARD_SIZE = 400
MIN_SHARD_EXAMPLES_PER_CLASS = 4
MAX_MATRIX_ENTRIES = 1 << 26


class TrainingResult(NamedTuple):
    """The parts of a fitted classifier, and its scores on examples that they exclude."""

    feature_groups: list[FeatureGroup]
    linear_model: LinearModel
    uses_amplitude: bool
    likelihood: ClassLikelihood
    held_out_scores: Floats
    held_out_classes: Ints


class _Selection(NamedTuple):
    """Feature groups with their features, Gram matrix and validation on the first shard."""

    groups: list[FeatureGroup]
    features: list[CenteredFeatures]
    gram: Array
    validation: Validation
    is_error: Array  # Of each validation example.

    @property
    def is_sufficient(self) -> bool:
        """Whether the features vary and reach `TARGET_ERROR_RATE`."""
        return bool(
            self.gram.any() and self.is_error.sum() <= TARGET_ERROR_RATE * self.is_error.size
        )


class Trainer:
    """Fits a classifier's parts to a training set."""

    def __init__(
        self, channels: list[Channel], training_set: TrainingSet, amplitude: bool | str
    ) -> None:
        self._channels = channels
        self._training_set = training_set
        self._class_sizes = np.bincount(training_set.class_indices)
        self._n_classes = len(self._class_sizes)
        self._amplitude = amplitude

    def fit(self) -> TrainingResult:
        """Select the feature groups, fit the linear model, and add likelihoods if they help."""
        channel_values = self._training_set.channel_values
        groups = build_channel_groups(self._channels, channel_values, is_positional=False)
        positional_groups = build_channel_groups(self._channels, channel_values, is_positional=True)
        amplitude_groups = []
        if self._amplitude and self._amplitude != "auto":
            amplitude_groups = build_amplitude_groups(self._channels, channel_values)
        groups += amplitude_groups
        if not groups:
            raise InputError("The examples contain only missing values.")
        shard_ids = self._assign_shards(groups + positional_groups)
        shard = self._training_set.select(shard_ids == 0)
        # LAPACK threads would make the result depend on their number, and stall on busy cores.
        with _get_blas_controller().limit(limits=1):
            selection = self._validate_groups(groups, shard)
            selection = self._add_unless_harmful(selection, positional_groups, shard)
            if self._amplitude == "auto" and not selection.is_sufficient:
                candidates = build_amplitude_groups(self._channels, channel_values)
                selection = self._add_if_decisive(selection, candidates, shard)
                amplitude_groups = [group for group in candidates if group in selection.groups]
            if not selection.is_sufficient:
                candidates = build_channel_pair_groups(self._channels, channel_values)
                selection = self._add_if_decisive(selection, candidates, shard)
            linear_model, scores = self._fit_shards(selection, shard_ids)
        likelihood = ClassLikelihood({})
        if not selection.is_sufficient:
            likelihood, scores = fit_class_likelihood(
                self._channels, self._training_set, shard, scores
            )
        validation_indices = shard.find_validation_indices()
        return TrainingResult(
            feature_groups=selection.groups,
            linear_model=linear_model,
            uses_amplitude=bool(amplitude_groups),
            likelihood=likelihood,
            held_out_scores=scores[validation_indices],
            held_out_classes=shard.class_indices[validation_indices],
        )

    def _assign_shards(self, groups: list[FeatureGroup]) -> Ints:
        n_features = sum(sum(group.feature_counts) for group in groups)
        class_indices = self._training_set.class_indices
        shard_size = min(
            max(SHARD_SIZE, MIN_SHARD_EXAMPLES_PER_CLASS * self._n_classes),
            max(MAX_MATRIX_ENTRIES // n_features, MIN_SHARD_SIZE),
        )
        return assign_stratified_folds(class_indices, -(-len(class_indices) // shard_size))

    def _compute_features(
        self, groups: list[FeatureGroup], shard: TrainingSet
    ) -> list[CenteredFeatures]:
        matrices = compute_sqrt_frequencies(
            groups, self._channels, shard.channel_values, shard.speeds
        )
        return [
            CenteredFeatures(matrix, group.feature_counts, shard.class_indices, self._n_classes)
            for group, matrix in zip(groups, matrices, strict=True)
        ]

    def _validate_groups(
        self, groups: list[FeatureGroup], shard: TrainingSet, base: _Selection | None = None
    ) -> _Selection:
        """Validate `groups` together with those of `base`."""
        features = self._compute_features(groups, shard)
        gram = compute_validation_gram(features)
        if base:
            groups = base.groups + groups
            features = base.features + features
            gram += base.gram
        validation = validate_ridge(gram, shard.class_indices, self._n_classes)
        is_error = validation.scores.argmax(1) != shard.class_indices
        return _Selection(
            groups, features, gram, validation, is_error[shard.find_validation_indices()]
        )

    def _add_unless_harmful(
        self, selection: _Selection, candidates: list[FeatureGroup], shard: TrainingSet
    ) -> _Selection:
        """Add `candidates` unless they raise the squared error by its standard error or more."""
        indices = shard.find_validation_indices()
        if not candidates or not len(indices):
            return selection
        extended = self._validate_groups(candidates, shard, selection)
        changes = (extended.validation.squared_errors - selection.validation.squared_errors)[
            indices
        ]
        return extended if changes.mean() < changes.std() / np.sqrt(len(indices)) else selection

    def _add_if_decisive(
        self, selection: _Selection, candidates: list[FeatureGroup], shard: TrainingSet
    ) -> _Selection:
        """Add `candidates` if they clearly reduce the errors, or are the first that vary."""
        if not candidates:
            return selection
        extended = self._validate_groups(candidates, shard, selection)
        if not selection.gram.any():
            return extended if extended.gram.any() else selection
        return extended if _has_fewer_errors(extended.is_error, selection.is_error) else selection

    def _fit_shards(self, selection: _Selection, shard_ids: Ints) -> tuple[LinearModel, Floats]:
        """Return the average of the shards' models, and its held-out scores of the first shard."""
        n_shards = int(shard_ids.max()) + 1
        penalty = selection.validation.penalty

        def fit_shard(shard_id: int) -> tuple[LinearModel, Floats]:
            shard = self._training_set.select(shard_ids == shard_id)
            if shard_id == 0:
                model = fit_ridge(selection.features, shard.class_indices, self._n_classes, penalty)
                return model, selection.validation.scores
            features = self._compute_features(selection.groups, shard)
            model = fit_ridge(features, shard.class_indices, self._n_classes, penalty)
            return model, model.compute_scores([x.values + x.mean for x in selection.features])

        held_out_scores = np.zeros_like(selection.validation.scores)
        n_features = sum(len(group.mean) for group in selection.features)
        feature_mean = np.zeros(n_features, np.float32)
        weights = np.zeros((self._n_classes, n_features), np.float32).T
        uncentered_intercept = np.zeros(self._n_classes)
        frequency_sums = np.zeros((self._n_classes, n_features), np.float32)
        for n_fitted, (model, scores) in enumerate(map_in_threads(fit_shard, range(n_shards)), 1):
            held_out_scores += scores / n_shards
            feature_mean += model.feature_mean / n_shards
            weights += model.weights / n_shards
            uncentered_intercept += model.intercept - model.feature_mean @ model.weights
            frequency_sums += model.class_frequencies
            report_progress("Fitting the classifier", n_fitted / n_shards)
        average = LinearModel(
            feature_mean=feature_mean,
            weights=np.ascontiguousarray(weights),
            intercept=uncentered_intercept / n_shards + feature_mean @ weights,
            class_frequencies=frequency_sums / self._class_sizes[:, None].astype(np.float32),
        )
        return average, held_out_scores


def compute_sqrt_frequencies(
    groups: list[FeatureGroup],
    channels: list[Channel],
    channel_values: list[ChannelValues],
    speeds: Floats | None = None,
) -> list[Array]:
    """Compute each group's feature matrix. Only the SAX features are time-stretched by `speeds`."""
    extractor = NgramExtractor(channels, channel_values)
    sax_extractor = extractor
    if speeds is not None and any(isinstance(group, SaxFeatures) for group in groups):
        stretched = [
            values if channel.symbol_table else time_stretch(values, speeds)
            for channel, values in zip(channels, channel_values, strict=True)
        ]
        sax_extractor = NgramExtractor(channels, stretched)
    matrices = [
        group.compute_frequencies(sax_extractor if isinstance(group, SaxFeatures) else extractor)
        for group in groups
    ]
    return [np.sqrt(matrix, out=matrix) for matrix in matrices]


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _has_fewer_errors(is_new_error: Array, is_old_error: Array) -> bool:
    """Return whether the errors at least halve, with z >= 2 in McNemar's test."""
    reduction = is_old_error.sum() - is_new_error.sum()
    n_discordant = (is_new_error != is_old_error).sum()
    is_halved = 2 * is_new_error.sum() <= is_old_error.sum()
    return bool(is_halved and reduction >= 2 * np.sqrt(n_discordant))
