"""Classification of signals and symbol sequences by ridge regression on n-gram frequencies."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from numbers import Real
from operator import eq
from typing import Literal, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.estimators.base import SequenceEstimator
from pfsa.estimators.classification.augmentation import augment_examples, split_long_examples
from pfsa.estimators.classification.class_likelihood import ClassLikelihood
from pfsa.estimators.classification.explanation import Explanation, build_explanation
from pfsa.estimators.classification.features import (
    FeatureGroup,
    migrate_feature_group,
    parse_feature_group,
)
from pfsa.estimators.classification.labels import (
    check_class_labels,
    encode_class_labels,
    parse_classes,
    serialize_classes,
)
from pfsa.estimators.classification.linear_model import LinearModel, fit_inverse_temperature
from pfsa.estimators.classification.training import Trainer, compute_sqrt_frequencies
from pfsa.io.dataset import Dataset
from pfsa.models.pfsa import PFSA
from pfsa.multichannel.examples import (
    Channel,
    ChannelName,
    ChannelValues,
    NumberKinds,
    encode_channels,
    infer_channels,
    read_if_path,
    split_channels,
)

MAX_CLASSES = 1000
MAX_SPEED_CHANGE = 0.5
MAX_BATCH_ENTRIES = 1 << 22  # Of the feature matrix that is scored at once.
MAX_BATCH_SAMPLES = 1 << 22


class Classifier(ClassifierMixin, SequenceEstimator):  # type: ignore[misc]
    """Classify signals or symbol sequences, of any lengths and with any number of channels.

    The features of an example are the square roots of its n-gram frequencies, at several lags and
    in several intervals, and the model is a ridge regression. Signals are normalised before they
    are discretised, so those features are invariant to gain and offset. For symbol sequences, the
    likelihood under a learned machine of each class is added if it improves held-out scores.

    Parameters
    ----------
    amplitude : bool or "auto", default "auto"
        Whether to add features that depend on gain and offset. With "auto" they are added only
        if they halve the held-out errors.
    speed : float, default 0.05
        The relative change of speed in data augmentation, from 0 to 0.5. In classes of at least
        14 examples, every seventh example gets a time-stretched copy.
    numbers : {"measurements", "labels"} or list of these, optional
        Whether numbers are numeric or categorical, for all channels or for each. By default
        floats are numeric, and integers with up to 32 distinct values are categorical.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    amplitude_ : bool
        Whether the amplitude features are used.
    accuracy_ : float or None
        The accuracy on held-out training examples; None if there are too few to hold any out.
    """

    classes_: Array
    amplitude_: bool
    accuracy_: float | None
    _likelihood: ClassLikelihood
    _feature_groups: list[FeatureGroup]
    _linear_model: LinearModel
    _inverse_temperature: float

    def __init__(
        self,
        amplitude: bool | Literal["auto"] = "auto",
        speed: float = 0.05,
        numbers: NumberKinds | None = None,
    ) -> None:
        self.amplitude = amplitude
        self.speed = speed
        self.numbers = numbers

    @property
    def machines_(self) -> dict[ChannelName, list[PFSA]]:
        """The machines whose likelihoods add to the class scores.

        Returns
        -------
        dict
            For each such channel, a list of `PFSA` in the order of `classes_`. It may be empty.
        """
        self._check_fitted()
        return self._likelihood.machines

    def fit(self, X: SequenceData, y: Iterable[Hashable] | None = None) -> Self:
        """Fit the classifier to labelled examples.

        Parameters
        ----------
        X : array-like, Dataset or Path
            A list of examples, each a sequence or a table, dict or list of channels; or an array
            of shape (n_examples, n_samples) or (n_examples, n_channels, n_samples).
        y : iterable of hashable, optional
            The class label of each example. By default the labels of the `Dataset`.

        Returns
        -------
        Classifier
            This estimator, fitted.
        """
        self._check_parameters()
        X = read_if_path(X)
        raw_channels = split_channels(X)
        channels = infer_channels(raw_channels, self.numbers)
        channel_values = encode_channels(channels, raw_channels)
        y = X.labels if y is None and isinstance(X, Dataset) else y
        classes, class_indices = encode_class_labels(y, len(channel_values[0].lengths), MAX_CLASSES)
        if not any(channel.lengths.any() for channel in channel_values):
            raise InputError("The examples are all empty.")
        speed_change = 0 if all(channel.symbol_table for channel in channels) else self.speed
        channel_values, class_indices = split_long_examples(channel_values, class_indices)
        training_set = augment_examples(channel_values, class_indices, speed_change)
        result = Trainer(channels, training_set, self.amplitude).fit()
        self.classes_ = classes
        self.channels_ = channels
        self.amplitude_ = result.uses_amplitude
        self._likelihood = result.likelihood
        self._feature_groups = result.feature_groups
        self._linear_model = result.linear_model
        scores = result.held_out_scores
        true_classes = result.held_out_classes
        if len(true_classes):
            self.accuracy_ = float(np.mean(scores.argmax(1) == true_classes))
        else:  # With one example per class, calibrate on a perfect fit.
            self.accuracy_ = None
            scores = np.eye(len(classes))
            true_classes = np.arange(len(classes))
        self._inverse_temperature = fit_inverse_temperature(scores, true_classes)
        return self._record_read_options(X)

    def predict(self, X: SequenceData) -> Array:
        """Predict the class of each example.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Examples with the channels of the training data, in a form that `fit` accepts.

        Returns
        -------
        ndarray of shape (n_examples,)
            The class labels.
        """
        class_indices: Ints = self._compute_scores(X).argmax(1)
        return self.classes_[class_indices]

    def predict_proba(self, X: SequenceData) -> Floats:
        """Predict class probabilities, calibrated by temperature scaling on held-out examples.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Examples with the channels of the training data, in a form that `fit` accepts.

        Returns
        -------
        ndarray of shape (n_examples, n_classes)
            The probabilities, with columns in the order of `classes_`.
        """
        scores = self._compute_scores(X)
        probabilities: Floats = softmax(self._inverse_temperature * scores, 1)
        return probabilities

    def score(
        self,
        X: SequenceData,
        y: Iterable[Hashable] | None = None,
        sample_weight: Floats | Sequence[float] | None = None,
    ) -> float:
        """Compute the accuracy on labelled examples.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Examples with the channels of the training data, in a form that `fit` accepts.
        y : iterable of hashable, optional
            The class label of each example. By default the labels of the `Dataset`.
        sample_weight : array-like of shape (n_examples,), optional
            The weight of each example.

        Returns
        -------
        float
            The weighted fraction of the examples that are classified correctly.
        """
        X = self._read_scoring_data(X)
        predicted = self.predict(X).tolist()
        y = X.labels if y is None and isinstance(X, Dataset) else y
        expected = check_class_labels(y, len(predicted))
        is_correct = list(map(eq, predicted, expected, strict=True))
        return float(np.average(is_correct, weights=sample_weight))

    def explain(self) -> Explanation:
        """Find the channels, lags and n-grams that contribute most to the class margins.

        Returns
        -------
        Explanation
            The contributions, largest first.
        """
        self._check_fitted()
        return build_explanation(self._feature_groups, self.classes_, self._linear_model)

    def _check_parameters(self) -> None:
        if self.amplitude not in ("auto", True, False):
            raise InputError(
                f"{format_option('amplitude')} must be 'auto', True or False;"
                f" got {self.amplitude!r}."
            )
        if not (isinstance(self.speed, Real) and 0 <= float(self.speed) <= MAX_SPEED_CHANGE):
            raise InputError(
                f"{format_option('speed')} must be a fraction from 0 to {MAX_SPEED_CHANGE};"
                f" got {self.speed!r}."
            )

    def _compute_scores(self, series: SequenceData) -> Floats:
        raw_channels = split_channels(self._read_scoring_data(series))
        channel_values = encode_channels(self.channels_, raw_channels)
        max_examples = MAX_BATCH_ENTRIES // len(self._linear_model.feature_mean) + 1
        scores = []
        for batch in _iter_batches(channel_values, max_examples):
            matrices = compute_sqrt_frequencies(self._feature_groups, self.channels_, batch)
            ridge_scores = self._linear_model.compute_scores(matrices)
            scores.append(ridge_scores + self._likelihood.compute_scores(self.channels_, batch))
        return np.concatenate(scores)

    def _serialize_fitted_state(self) -> Json:
        return (
            {
                "classes": serialize_classes(self.classes_),
                "channels": [channel.to_json() for channel in self.channels_],
                "sections": [group.to_json() for group in self._feature_groups],
                "uses_amplitude": self.amplitude_,
                "accuracy": self.accuracy_,
                "sharpness": self._inverse_temperature,
            }
            | self._linear_model.to_json()
            | self._likelihood.to_json()
        )

    @classmethod
    def _migrate_version_1(cls, fields: Json) -> Json:
        sections = list(map(migrate_feature_group, fields["sections"]))
        return fields | {"sections": sections} | ClassLikelihood({}).to_json()

    def _restore_fitted_state(self, fields: Json) -> None:
        self.classes_ = parse_classes(fields["classes"])
        self.channels_ = [Channel.from_json(channel) for channel in fields["channels"]]
        self._feature_groups = [parse_feature_group(x, self.channels_) for x in fields["sections"]]
        self.amplitude_ = bool(fields["uses_amplitude"])
        self.accuracy_ = fields["accuracy"] and float(fields["accuracy"])
        self._inverse_temperature = float(fields["sharpness"])
        n_features = sum(sum(group.feature_counts) for group in self._feature_groups)
        self._linear_model = LinearModel.from_json(fields, n_features, len(self.classes_))
        self._likelihood = ClassLikelihood.from_json(fields, self.channels_, len(self.classes_))


def _iter_batches(
    channel_values: list[ChannelValues], max_examples: int
) -> Iterator[list[ChannelValues]]:
    """Yield batches of at most about `max_examples` examples and `MAX_BATCH_SAMPLES` samples."""
    lengths = sum(channel.lengths for channel in channel_values)
    n_examples = len(channel_values[0].lengths)
    batch_ids = np.cumsum(np.maximum(lengths / MAX_BATCH_SAMPLES, 1 / max_examples)) // 1
    boundaries = (np.flatnonzero(np.diff(batch_ids)) + 1).tolist()
    for start, stop in pairwise([0, *boundaries, n_examples]):
        report_progress("Classifying", start / n_examples)
        yield [channel.slice_examples(start, stop) for channel in channel_values]
