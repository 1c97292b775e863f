"""Distinguish one sequence from several, and concatenate them into a ragged array."""

from collections.abc import Iterable, Mapping, Set, Sized
from itertools import chain
from operator import attrgetter
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError


class RaggedArray(NamedTuple):
    """Concatenated sequences and their lengths."""

    values: Any  # A str, bytes, list, 1-D array, Series or `Factorized`.
    lengths: Ints


def parse_single_sequence(data: Any) -> RaggedArray:
    values = _flatten_column(_as_container(data))
    if _is_nested(values):
        raise InputError("The method takes one sequence, and the data holds several.")
    return RaggedArray(values, np.array([len(values)]))


def parse_sequences(data: Any, traces: bool) -> RaggedArray:
    """Parse nested data as several sequences and flat data as one; a trace is always an item."""
    items = _as_container(data)
    if _is_column(items) or not (traces or _is_nested(items)):
        return parse_single_sequence(items)
    if isinstance(items, np.ndarray) and items.ndim == 2:
        return RaggedArray(items.ravel(), np.full(len(items), items.shape[1]))
    if isinstance(items, str | bytes):
        raise InputError(
            f"With {format_option('traces', True)} each item is a trace, so pass a list of strings."
        )
    items = items.tolist() if hasattr(items, "tolist") else items
    try:
        lengths = np.fromiter(map(len, items), np.int64, len(items))
    except TypeError:
        kind = "trace" if traces else "sequence, since the first is"
        raise InputError(f"Each item of the data must be a {kind}.") from None
    return RaggedArray(_concatenate_sequences(items), lengths)


def is_single_trace(data: Any, is_character_alphabet: bool) -> bool:
    """Return whether the input to a model of traces is one flat sequence of symbols."""
    items = _as_container(data)
    if isinstance(items, str | bytes) or _is_column(items):
        return True
    if not len(items) or _is_nested(items) or isinstance(next(iter(items)), bytes):
        return False
    return not is_character_alphabet or all(
        len(item) == 1 for item in items if isinstance(item, str)
    )


def _as_container(data: Any) -> Any:
    """Convert `data` to a str, bytes, list, tuple, Series, or 1-D or 2-D array."""
    if isinstance(data, str | bytes | list | tuple):
        return data
    if hasattr(data, "columns"):
        if len(data.columns) != 1:
            raise InputError(
                "A table with several columns is ambiguous: pass one column, or use pfsa.read."
            )
        return _as_container(data[data.columns[0]])
    if hasattr(data, "factorize"):
        return data
    if isinstance(data, np.ma.MaskedArray):
        return _flatten_column(data).tolist()
    if hasattr(data, "__array__") or isinstance(data, bytearray | memoryview):
        array = np.asarray(data)
        if array.ndim not in (1, 2):
            raise InputError(f"An array of data must have one or two dimensions, not {array.ndim}.")
        if array.dtype.names:
            raise InputError("A structured array is ambiguous: pass one field.")
        return array
    if isinstance(data, Mapping | Set | PathLike) or not isinstance(data, Iterable):
        raise InputError(f"The data must be a sequence of symbols, not {type(data).__name__}.")
    return list(data)


def _is_column(items: Any) -> bool:
    """Return whether `items` has shape (n, 1), scikit-learn's layout for one sequence."""
    return isinstance(items, np.ndarray) and items.shape[1:] == (1,)


def _flatten_column(items: Any) -> Any:
    return items[:, 0] if _is_column(items) else items


def _is_nested(items: Any) -> bool:
    first_item = next(iter(items), None)
    is_sequence = isinstance(first_item, Sized) and not isinstance(first_item, str | bytes)
    return is_sequence or getattr(items, "ndim", 1) == 2


def _unwrap_series(values: Any) -> Any:
    """Convert a Series to an array or, where NumPy would round its integers, to a list."""
    if not hasattr(values, "factorize"):
        return values
    return np.asarray(values) if isinstance(values.dtype, np.dtype) else values.tolist()


def _concatenate_sequences(items: Any) -> Any:
    types = set(map(type, items))
    if types == {str}:
        return "".join(items)
    if types == {bytes}:
        return b"".join(items)
    if not types <= {list, tuple, np.ndarray}:
        items = [_unwrap_series(_as_container(item)) for item in items]
        types = set(map(type, items))
    if types == {np.ndarray}:
        if set(map(attrgetter("ndim"), items)) != {1}:
            items = list(map(_flatten_column, items))
        if set(map(attrgetter("ndim"), items)) != {1}:
            raise InputError("Each sequence must be an array of one dimension.")
        # NumPy would turn a mixture of numbers and strings into strings.
        if len({dtype.kind for dtype in set(map(attrgetter("dtype"), items))}) == 1:
            return np.concatenate(items)
    return list(chain.from_iterable(items))
