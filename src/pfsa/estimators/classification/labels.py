"""Encoding and serialisation of class labels, which may be any hashable values."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sized
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.formatting import format_count
from pfsa._utils.validation import InputError, check_list
from pfsa.sequences.symbol_table import is_missing


def check_class_labels(y: Iterable[Hashable] | None, n_examples: int) -> list[Any]:
    """Return `y` as a list with one built-in value per example."""
    if y is None:
        raise InputError(
            "The classifier requires y to be passed, but the target y is None: give a label for"
            " each example."
        )
    if hasattr(y, "__array__") and not isinstance(y, Sized):
        y = np.asarray(y)
    if getattr(y, "shape", None) == (n_examples, 1):
        y = column_or_1d(np.asarray(y), warn=True)
    labels = [x.item() if isinstance(x, np.generic) else x for x in check_list("The labels", y)]
    if len(labels) != n_examples:
        raise InputError(
            f"The data has {format_count(n_examples, 'example')}"
            f" and {format_count(len(labels), 'label')}."
        )
    return labels


def encode_class_labels(
    y: Iterable[Hashable] | None, n_examples: int, max_classes: int
) -> tuple[Array, Ints]:
    """Return the sorted distinct labels, and each example's index among them."""
    labels = check_class_labels(y, n_examples)
    try:
        counts = Counter(labels)
    except TypeError:
        raise InputError("A label must be hashable, such as a string or a number.") from None
    classes = _sort_classes(list(counts))
    if any(map(is_missing, classes)):
        raise InputError("A label is missing.")
    for label in classes:  # A fractional number that recurs can name a class, such as a size.
        if isinstance(label, float) and not label.is_integer() and counts[label] == 1:
            raise InputError(
                f"The target y is continuous: the label {label:g} is no integer and occurs once."
                " Discretise y, or convert the labels to strings."
            )
    if not 2 <= len(classes) <= max_classes:
        noun = "class" if len(classes) == 1 else "classes"
        raise InputError(
            f"A classifier needs 2 to {max_classes:,} classes; got {len(classes):,} {noun}."
        )
    label_to_index = {label: index for index, label in enumerate(classes)}
    return _build_label_array(classes), np.array([label_to_index[label] for label in labels])


def serialize_classes(classes: Array) -> list[Any]:
    """Convert `classes` to a list, or raise `InputError` if JSON cannot represent one."""
    labels: list[Any] = classes.tolist()
    for label in labels:
        if not _is_serializable(label):
            raise InputError(
                f"Only strings, numbers and tuples can be saved as labels; got {label!r}."
            )
    return labels


def parse_classes(labels: list[Any]) -> Array:
    """Invert `serialize_classes` after a JSON round trip, which turns tuples into lists."""
    return _build_label_array([_restore_tuples(label) for label in labels])


def _is_serializable(label: Any) -> bool:
    if isinstance(label, tuple):
        return all(map(_is_serializable, label))
    return type(label) in (str, int, float, bool)


def _restore_tuples(label: Any) -> Any:
    return tuple(map(_restore_tuples, label)) if isinstance(label, list) else label


def _sort_classes(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=lambda label: (type(label).__name__, repr(label)))


def _build_label_array(labels: list[Any]) -> Array:
    """Build an array with a native dtype if that preserves every label, else of objects."""
    if {*map(type, labels)} in ({str}, {int}, {float}, {bool}, {int, float}):
        array = np.array(labels)
        if array.tolist() == labels:
            return array
    return np.fromiter(labels, object, len(labels))
