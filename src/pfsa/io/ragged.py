"""Define `ParsedFile`, and select and reorder the values of ragged arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial

import numpy as np

from pfsa._utils.arrays import Array, Ints, compute_row_offsets, concatenate_ranges
from pfsa._utils.validation import InputError
from pfsa.io.metadata import LazyMetadata, fetch_subset
from pfsa.io.options import ReadOptions
from pfsa.sequences.factorization import Factorized, take_values

RawValues = Factorized | Array  # Not yet resolved as categorical or numeric.


class NoRowsError(InputError):
    """A table has no rows to read, which is no error if another file has some."""


class LineFormat(Enum):
    """The formats that can be split between lines and read in partitions."""

    TEXT = auto()
    FASTA = auto()


@dataclass(frozen=True)
class ParsedFile:
    """The contents of one file, before its value types are resolved."""

    channels: dict[str, RawValues]
    lengths: Ints
    read_options: ReadOptions
    description: str  # For messages only.
    metadata: LazyMetadata = field(default_factory=LazyMetadata)
    integers_are_labels: bool = False  # However many distinct integers there are.
    line_format: LineFormat | None = None
    sequence_per_row: bool = False  # Whether each row of a table is a sequence.
    counts: Ints | None = None  # The multiplicity of each sequence; None if it is always 1.
    order_keys: Callable[[], list[Array]] = list  # The texts of a table's sort keys, by event.

    @property
    def has_shared_id_space(self) -> bool:
        """Whether an id in another file may denote the same sequence."""
        options = self.read_options
        has_ids = bool(options.group_by or options.pattern)
        return has_ids and options.join_files is not False and self.counts is None


def select_event_metadata(metadata: LazyMetadata, indices: Ints) -> LazyMetadata:
    """Give event i the metadata of event `indices[i]`."""
    return metadata._replace(
        times=partial(fetch_subset, indices, metadata.times),
        lines=partial(fetch_subset, indices, metadata.lines),
        time_texts=partial(fetch_subset, indices, metadata.time_texts),
    )


def find_missing_values(values: RawValues) -> Array:
    if isinstance(values, Factorized):
        return np.isin(values.codes, [code for code, x in values.uniques.items() if x is None])
    is_missing: Array = values != values
    return is_missing


def strip_row_padding(values: RawValues, lengths: Ints) -> tuple[RawValues, Ints]:
    """Drop the trailing missing values of each row, with which a table pads its short rows."""
    is_missing = find_missing_values(values)
    if not is_missing.any():
        return values, lengths
    starts = compute_row_offsets(lengths)
    non_missing = np.append(-1, np.flatnonzero(~is_missing))
    new_lengths = (non_missing[non_missing.searchsorted(starts + lengths) - 1] + 1 - starts).clip(0)
    return take_values(values, concatenate_ranges(starts, new_lengths)), new_lengths
