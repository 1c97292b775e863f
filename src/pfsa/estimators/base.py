"""The base class of the scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array
from pfsa._utils.serialization import Json, Serializable
from pfsa._utils.validation import InputError, check_integer
from pfsa.io.dataset import Dataset
from pfsa.multichannel.examples import Channel, read_if_path
from pfsa.sequences.binning import Bins
from pfsa.sequences.symbol_table import SymbolTable, sort_labels


class UnfittedError(InputError, NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`. Handlers of either base class catch it."""


class SequenceEstimator(BaseEstimator, Serializable):  # type: ignore[misc]
    """A scikit-learn estimator of sequences that can be saved as JSON."""

    channels_: list[Channel]
    reading_: Json  # The read options of the training file, if any. `fit` sets it last.
    # If the training data was an array or a data frame: its column names, or else their number.
    _columns: list[str] | int | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "reading_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the training data or, if it had none, of its channels.

        Returns
        -------
        int
            `X.shape[1]` for an array or a data frame. Other data may have another length.
        """
        self._check_fitted()
        columns = self._columns or self.channels_
        return columns if isinstance(columns, int) else len(columns)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns or channels of the training data, if all are strings.

        Returns
        -------
        ndarray of shape (n_features_in_,)
            Strings, in an array of objects. Without such names, the attribute is undefined.
        """
        self._check_fitted()
        channel_names = [channel.name for channel in self.channels_]
        names = self._columns or channel_names
        if isinstance(names, int) or not all(isinstance(name, str) for name in names):
            raise AttributeError("The training data had no feature names.")
        return np.array(names, object)

    @property
    def symbol_table(self) -> SymbolTable:
        """The labels and read options of the training data, which `pfsa.read(like=)` uses.

        Returns
        -------
        SymbolTable
            The union of the alphabets of the categorical channels.
        """
        self._check_fitted()
        tables = [channel.symbol_table for channel in self.channels_ if channel.symbol_table]
        labels = sort_labels(label for table in tables for label in table.alphabet)
        traces = any(table.traces for table in tables)
        return SymbolTable(labels, traces, None if tables else Bins(()), self.reading_)

    def to_json(self) -> Json:
        """Serialise the fitted estimator.

        Returns
        -------
        dict
            The constructor parameters, the read options and the fitted state.
        """
        self._check_fitted()
        options = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        fields = {"options": options, "reading": self.reading_} | self._serialize_fitted_state()
        return fields | {"columns": self._columns} if self._columns else fields

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        """Restore a fitted estimator.

        Parameters
        ----------
        fields : dict
            The result of `to_json`.

        Returns
        -------
        Self
            The fitted estimator.
        """
        estimator = cls(**fields["options"])
        estimator._restore_fitted_state(fields)
        estimator._columns = _parse_columns(fields.get("columns"))
        estimator.reading_ = dict(fields["reading"])
        return estimator

    def _serialize_fitted_state(self) -> Json:
        raise NotImplementedError

    def _restore_fitted_state(self, fields: Json) -> None:
        raise NotImplementedError

    def _read_scoring_data(self, data: SequenceData) -> SequenceData:
        """Read a path like the training file, and order a frame's columns as in training."""
        self._check_fitted()
        names = _describe_columns(data)
        if (
            isinstance(names, list)
            and isinstance(self._columns, list)
            and names != self._columns
            and sorted(names) == sorted(self._columns)
        ):
            return data[self._columns]  # type: ignore[index, no-any-return]
        return read_if_path(data, like=self)

    def _record_read_options(self, data: SequenceData) -> Self:
        self._columns = _describe_columns(data)
        self.reading_ = data.read_options.to_json() if isinstance(data, Dataset) else {}
        return self

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise UnfittedError(f"This {type(self).__name__} has not been fitted: call fit first.")


def _describe_columns(data: Any) -> list[str] | int | None:
    """Return the column names of `data` if all are strings, else their number, if it has any."""
    names = list(getattr(data, "columns", ()))
    if names and all(isinstance(name, str) for name in names):
        return names
    shape: tuple[int, ...] = getattr(data, "shape", ())
    return int(shape[1]) if len(shape) > 1 else None


def _parse_columns(columns: object) -> list[str] | int | None:
    if isinstance(columns, list):
        return list(map(str, columns))
    return None if columns is None else check_integer("columns", columns, 1)
