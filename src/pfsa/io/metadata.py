"""Define `LazyMetadata`: the ids, times and labels of a dataset, fetched on demand."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.times import convert_to_seconds
from pfsa._utils.validation import InputError


def _return_none() -> None:
    return None


def _raise_no_column(name: str) -> Array:
    raise InputError(f"The data is not a table, so it has no column {name!r}.")


def _return_value[T](value: T) -> T:
    return value


def store_result[T](value: T) -> Callable[[], T]:
    """Wrap a computed value as a picklable fetcher for `LazyMetadata`."""
    return partial(_return_value, value)


def fetch_subset(indices: Ints, fetch: Callable[..., Array | None], *arguments: str) -> Any:
    """Fetch metadata, and select its entries at `indices`."""
    values = fetch(*arguments)
    return None if values is None else values[indices]


class LazyMetadata(NamedTuple):
    """Fetchers of the metadata that few callers need, so that it is computed on demand.

    Each must pickle: it is not a closure, and it owns its data, not an open file or connection.
    """

    ids: Callable[[], Array | None] = _return_none
    times: Callable[[], Array | None] = _return_none
    labels: Callable[[], Array | None] = _return_none
    column: Callable[[str], Array] = _raise_no_column
    lines: Callable[[], Array | None] = _return_none
    time_texts: Callable[[], Array | None] = _return_none

    def seconds(self) -> Floats | None:
        """Convert `times` to seconds, which are comparable within a sequence."""
        times = self.times()
        return None if times is None else convert_to_seconds(times)
