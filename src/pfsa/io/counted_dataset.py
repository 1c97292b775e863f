"""Define the `Dataset` of a table with a `count` column, which stores each row once."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from pfsa._utils.arrays import Array, Ints, compute_row_offsets, concatenate_ranges
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.dataset import ChannelValues, Dataset, describe_contents
from pfsa.io.metadata import LazyMetadata
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import find_missing_values
from pfsa.sequences.factorization import take_values
lazy from pfsa.sequences.partitioned import check_expanded_size

MAX_TOTAL_SIZE = 10**10  # Events plus sequences. Each pass over the data generates all of them.


class CountedDataset(Dataset):
    """The dataset in which sequence i of `rows` occurs counts[i] times in succession.

    The fields of `Dataset` are expanded on first use, so no consumer can overlook the counts.
    """

    def __init__(self, rows: Dataset, counts: Ints) -> None:
        self.rows = rows
        self.counts = counts

    @cached_property
    def channels(self) -> dict[str, ChannelValues]:
        indices = self._compute_event_indices()
        return {name: take_values(x, indices) for name, x in self.rows.channels.items()}

    @cached_property
    def lengths(self) -> Ints:
        return self.rows.lengths[self._compute_row_indices()]

    @cached_property
    def repeats(self) -> Ints | None:
        repeats = self.rows.repeats
        return None if repeats is None else repeats[self._compute_event_indices()]

    @property
    def metadata(self) -> LazyMetadata:
        metadata = self.rows.metadata
        return LazyMetadata(
            ids=partial(_fetch_repeated, self._compute_row_indices, metadata.ids),
            time_texts=partial(_fetch_repeated, self._compute_event_indices, metadata.time_texts),
            labels=partial(_fetch_repeated, self._compute_row_indices, metadata.labels),
            column=partial(_fetch_repeated, self._compute_row_indices, metadata.column),
            lines=partial(_fetch_repeated, self._compute_event_indices, metadata.lines),
            times=partial(_fetch_repeated, self._compute_event_indices, metadata.times),
        )

    @property
    def read_options(self) -> ReadOptions:
        return self.rows.read_options

    @property
    def description(self) -> str:
        return self.rows.description

    def __len__(self) -> int:
        return int(self.counts.sum())

    def __iter__(self) -> Iterator[Array]:
        for sequence, count in zip(self.rows, self.counts.tolist(), strict=True):
            for _ in range(count):
                yield sequence.copy()

    def _get_stored_channels(self) -> dict[str, ChannelValues]:
        return self.rows.channels

    def _describe_channel(self, values: ChannelValues) -> str:
        weights = self.counts.repeat(self.rows.lengths)
        n_missing = int(weights[find_missing_values(values)].sum())
        return describe_contents(values, int(weights.sum()), n_missing)

    def _compute_row_indices(self) -> Ints:
        """Compute the index in `rows` of each sequence."""
        check_expanded_size(len(self), "sequences")
        return np.arange(len(self.counts)).repeat(self.counts)

    def _compute_event_indices(self) -> Ints:
        """Compute the index in `rows` of each event."""
        lengths = self.rows.lengths
        check_expanded_size(int(self.counts @ lengths), "events")
        row_indices = self._compute_row_indices()
        return concatenate_ranges(compute_row_offsets(lengths)[row_indices], lengths[row_indices])


def repeat_rows(rows: Dataset, counts: Ints | None) -> Dataset:
    """Repeat sequence i of `rows` counts[i] times, without storing the copies."""
    if counts is None:
        return rows
    total_size = counts.astype(np.float64) @ (rows.lengths + 1)  # Integers could overflow.
    if total_size > MAX_TOTAL_SIZE:
        raise InputError(
            f"With {format_option('count')}, the events and sequences total {total_size:,.0f};"
            f" the limit is {MAX_TOTAL_SIZE:,}."
        )
    return CountedDataset(rows, counts)


def check_copies_fit_in_memory(data: Dataset) -> None:
    """Refuse data whose copies exceed the in-memory limit, before any costly work on it."""
    if isinstance(data, CountedDataset):
        check_expanded_size(int(data.counts @ (data.rows.lengths + 1)), "events and sequences")


def expand_rows(data: Dataset) -> Dataset:
    """Return a plain `Dataset`, which stores every copy and supports `dataclasses.replace`."""
    return Dataset(
        data.channels,
        data.lengths,
        data.read_options,
        data.description,
        data.metadata,
        data.repeats,
    )


def get_rows(data: Dataset) -> Dataset:
    """Return the sequences of `data` without their counts."""
    return data.rows if isinstance(data, CountedDataset) else data


def transform_rows(data: Dataset, transform: Callable[[Dataset], Dataset]) -> Dataset:
    """Apply `transform`, which maps each sequence independently, once per row."""
    if isinstance(data, CountedDataset):
        return CountedDataset(transform(data.rows), data.counts)
    return transform(data)


def _fetch_repeated(
    compute_indices: Callable[[], Ints], fetch: Callable[..., Array | None], *arguments: str
) -> Any:
    values = fetch(*arguments)
    return None if values is None else values[compute_indices()]
