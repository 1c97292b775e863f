"""Discretisation of numeric signals into bins, as a scikit-learn transformer."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, SupportsIndex

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.serialization import Json
from pfsa._utils.validation import InputError
from pfsa.estimators.base import SequenceEstimator
from pfsa.io.dataset import Dataset
from pfsa.multichannel.examples import (
    Channel,
    RawChannels,
    encode_channels,
    is_sequence,
    read_if_path,
    split_channels,
    split_table,
)
from pfsa.sequences.binning import Bins


class Quantizer(OneToOneFeatureMixin, TransformerMixin, SequenceEstimator):  # type: ignore[misc]
    """Discretise signals into bin indices 0, 1, ..., with separate edges for each channel.

    Parameters
    ----------
    bins : int or iterable of float, optional
        The number of bins, or the edges between them. By default 2 to 8 bins, depending on the
        number of samples. Tied values share a bin, so there may be fewer bins than requested.
    method : {"frequency", "width"}, default "frequency"
        Whether the bins have equal frequency or equal width.
    differences : int, default 0
        The order of differencing before discretisation, from 0 to 3.
    """

    def __init__(
        self,
        bins: SupportsIndex | Iterable[float] | None = None,
        method: Literal["frequency", "width"] = "frequency",
        differences: int = 0,
    ) -> None:
        self.bins = bins
        self.method = method
        self.differences = differences

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def fit(self, X: SequenceData, y: object = None) -> Self:
        """Compute the bin edges of each channel.

        Parameters
        ----------
        X : array-like, Dataset or Path
            One signal, a list of examples, or an array of shape (n_examples, n_samples) or
            (n_examples, n_channels, n_samples). A data frame or a dict is one recording, with a
            channel in each column. NaN and None are missing values.
        y : None
            Ignored; present for compatibility with scikit-learn.

        Returns
        -------
        Quantizer
            This estimator, fitted.
        """
        X = read_if_path(X, numbers="measurements")
        raw_channels = split_table(X) if hasattr(X, "columns") else _split_signals(X)
        channels = [Channel(name, None) for name in raw_channels]
        channel_values = encode_channels(channels, raw_channels)
        self.bins_ = [self._fit_bins(values, lengths) for values, lengths in channel_values]
        self.channels_ = channels
        return self._record_read_options(X)

    def transform(self, X: SequenceData) -> Any:
        """Replace each value with the index of its bin.

        Parameters
        ----------
        X : array-like, Dataset or Path
            Signals with the channels of the training data, in a form that `fit` accepts. With
            several channels, a 2-D array is read like a data frame.

        Returns
        -------
        ndarray or list
            An array in the shape of `X` for one signal, an array or a data frame, with channels in
            the order of the training data. Otherwise a list with an array for each example or, with
            several channels, a dict of arrays by channel name. Arrays are masked at missing values.
        """
        X = self._read_scoring_data(X)
        is_table = self._has_channels_as_columns(X)
        raw_channels = split_table(X) if is_table else _split_signals(X)
        channel_values = encode_channels(self.channels_, raw_channels)
        bin_indices = [
            bins.discretize_values(values, lengths)
            for bins, (values, lengths) in zip(self.bins_, channel_values, strict=True)
        ]
        if is_table:
            return _mask_missing(np.stack(bin_indices).T)
        if _is_single_signal(X):
            return _mask_missing(bin_indices[0])
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) > 1:
            matrices = [indices.reshape(shape[0], -1) for indices in bin_indices]
            return _mask_missing(np.stack(matrices, axis=1).reshape(shape))
        examples_by_channel = [
            map(_mask_missing, np.split(indices, channel.lengths.cumsum()[:-1]))
            for indices, channel in zip(bin_indices, channel_values, strict=True)
        ]
        names = [channel.name for channel in self.channels_]
        examples = [
            dict(zip(names, example, strict=True)) if len(names) > 1 else example[0]
            for example in zip(*examples_by_channel, strict=True)
        ]
        return examples[0] if isinstance(X, Mapping) else examples

    @property
    def edges_(self) -> Floats | list[Floats]:
        """The edges between the bins.

        Returns
        -------
        ndarray of shape (n_bins - 1,) or list of ndarray
            With several channels, a list with the edges of each.
        """
        self._check_fitted()
        edges = [np.array(bins.edges) for bins in self.bins_]
        return edges[0] if len(edges) == 1 else edges

    def resolve_bins(self, values: Floats, lengths: Ints) -> Bins:
        """Return the bins for a learner that received this estimator as `bins`.

        Parameters
        ----------
        values : ndarray of shape (n_samples,)
            The learner's concatenated training sequences.
        lengths : ndarray of shape (n_sequences,)
            The length of each sequence.

        Returns
        -------
        Bins
            The fitted bins or, if the estimator is not fitted, bins computed from `values`.
        """
        if not self.__sklearn_is_fitted__():
            return self._fit_bins(values, lengths)
        if len(self.bins_) > 1:
            raise InputError(
                f"A learner requires a Quantizer with one channel; got {len(self.bins_)} channels."
            )
        return self.bins_[0]

    def _has_channels_as_columns(self, signals: Any) -> bool:
        """Return whether `signals` is a table. With one unnamed channel, its rows are examples."""
        if hasattr(signals, "columns"):
            return [channel.name for channel in self.channels_] != [0]
        return len(self.channels_) > 1 and getattr(signals, "ndim", 0) == 2

    def _fit_bins(self, values: Floats, lengths: Ints) -> Bins:
        return Bins.from_values(values, lengths, self.bins, self.method, self.differences)

    def _serialize_fitted_state(self) -> Json:
        pairs = zip(self.channels_, self.bins_, strict=True)
        return {"channels": [{"name": channel.name} | bins.to_json() for channel, bins in pairs]}

    def _restore_fitted_state(self, fields: Json) -> None:
        self.bins_ = [Bins.from_json(channel) for channel in fields["channels"]]
        self.channels_ = [Channel.from_json(x | {"alphabet": None}) for x in fields["channels"]]


def _is_single_signal(signals: Any) -> bool:
    if isinstance(signals, Dataset | Mapping) or hasattr(signals, "columns"):
        return False
    return is_sequence(signals) and not is_sequence(next(iter(signals), None))


def _split_signals(signals: SequenceData) -> RawChannels:
    is_one_example = _is_single_signal(signals) or isinstance(signals, Mapping)
    return split_channels([signals] if is_one_example else signals)


def _mask_missing(bin_indices: Array) -> Array:
    return np.ma.masked_less(bin_indices, 0) if bin_indices.min(initial=0) < 0 else bin_indices
