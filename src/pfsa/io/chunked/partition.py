"""Represent, verify and encode one partition of the data."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Floats, Ints, compute_row_offsets
from pfsa._utils.executors import DelayedValue, compute_delayed
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import capture_messages, capture_warnings
from pfsa._utils.validation import InputError
from pfsa.io.dtypes import resolve_value_type
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import LineFormat, ParsedFile, RawValues
from pfsa.sequences.factorization import Factorized, factorize_values
from pfsa.sequences.partitioned import EncodedPartition
from pfsa.sequences.symbol_table import SymbolTable

PARTITION_SIZE = 1 << 20  # Bytes of text, or values of an array or a table.


class UnsplittableFileError(Exception):
    """A file might parse differently in partitions. The arguments are its name and the reason."""


class WholeDataRequiredError(InputError):
    """The data cannot be read in partitions. `scan` loads local files instead."""


@dataclass(frozen=True)
class Partition:
    """A block of values, with the options that the reader inferred for their file."""

    values: RawValues
    sequence_starts: Ints  # The indices of the values that start a sequence.
    read_options: ReadOptions
    description: str
    integers_are_labels: bool
    line_format: LineFormat | None = None  # Set if the file is split between lines.
    sequence_per_row: bool = False
    decimal: str | None = None  # The only decimal separator that the head of the file allows.
    fetch_case_ids: Callable[[], Array | None] | None = None  # Set if a case may span files.

    @property
    def is_text(self) -> bool:
        """Whether the meaning of lines and tokens depends on the whole file."""
        return self.line_format is LineFormat.TEXT

    @classmethod
    def create_template(cls, parsed_file: ParsedFile) -> Partition:
        """Create a partition without values that has the options of `parsed_file`."""
        return cls.from_parsed_file(parsed_file).with_values(np.empty(0), [])

    @classmethod
    def from_parsed_file(
        cls, parsed_file: ParsedFile, continues_sequence: bool = False
    ) -> Partition:
        """Convert a parsed file, whose first sequence may continue from an earlier partition."""
        if parsed_file.counts is not None:
            raise build_whole_data_error(format_option("count"))
        values, *other_channels = parsed_file.channels.values()
        if other_channels:
            raise build_whole_data_error(f"More than one {format_option('column')}")
        sequence_starts = compute_row_offsets(parsed_file.lengths)[int(continues_sequence) :]
        return cls(
            values=values,
            sequence_starts=sequence_starts,
            read_options=parsed_file.read_options,
            description=parsed_file.description,
            integers_are_labels=parsed_file.integers_are_labels,
            sequence_per_row=parsed_file.sequence_per_row,
            fetch_case_ids=parsed_file.metadata.ids if parsed_file.has_shared_id_space else None,
        )

    def with_values(self, values: RawValues, sequence_starts: Any) -> Partition:
        """Create another partition of the same file."""
        sequence_starts = np.asarray(sequence_starts, np.int64)
        return replace(self, values=values, sequence_starts=sequence_starts, fetch_case_ids=None)

    def compute_checksum(self) -> int:
        if not isinstance(self.values, Factorized) and self.values.dtype.kind in "biufSU":
            return _compute_crc32(self.values, self.sequence_starts)
        factorized = factorize_values(self.values)
        # Equal codes may denote different labels.
        labels = ascii(list(factorized.uniques.values())).encode()
        return zlib.crc32(labels, _compute_crc32(factorized.codes, self.sequence_starts))


class Splitter(NamedTuple):
    """Random access to the partitions of one file, which are ranges of bytes, values or rows."""

    size: int
    partition_size: int
    read_range: Callable[[int, int], Partition]

    def list_ranges(self) -> list[tuple[int, int]]:
        return list(pairwise([*range(0, self.size, self.partition_size), self.size]))


class PartitionContext(NamedTuple):
    """The checksum of a partition, and the facts that depend on its position in the data."""

    name: str
    checksum: int
    starts_sequence: bool  # Whether a sequence starts at index 0, beyond `sequence_starts`.
    keeps_sequence_starts: bool  # False if the lines of the file form a single sequence.
    is_last: bool


def build_whole_data_error(subject: str) -> WholeDataRequiredError:
    return WholeDataRequiredError(f"{subject} needs all the data in memory, so Dask cannot do it.")


def list_unique_values(factorized: Factorized) -> list[Any]:
    """List the unique values as dictionary keys: NaN equals nothing, so it becomes None."""
    return [
        None if isinstance(value, float) and value != value else value
        for value in factorized.uniques.values()
    ]


def load_numeric_values(delayed_partition: DelayedValue, context: PartitionContext) -> Floats:
    with capture_warnings():  # Indexing has issued them.
        return convert_partition_to_floats(_load_verified_partition(delayed_partition, context))


def count_missing_values(
    delayed_partition: DelayedValue, context: PartitionContext, missing_values: set[Any] | None
) -> int:
    """Count the missing values. If `missing_values` is None, the values are numeric."""
    if missing_values is None:
        return int(np.count_nonzero(np.isnan(load_numeric_values(delayed_partition, context))))
    factorized = factorize_values(_load_verified_partition(delayed_partition, context).values)
    flags = [value in missing_values for value in list_unique_values(factorized)]
    return int(np.count_nonzero(factorized.map_codes(flags, np.uint8)))


def encode_partition(
    delayed_partition: DelayedValue,
    context: PartitionContext,
    symbol_table: SymbolTable,
    value_to_code: dict[Any, int] | None,
) -> EncodedPartition:
    """Encode a partition with its separators. If `value_to_code` is None, discretise it."""
    partition = _load_verified_partition(delayed_partition, context)
    if value_to_code is None:
        assert symbol_table.bins
        with capture_warnings():
            numbers = convert_partition_to_floats(partition)
        bin_indices = symbol_table.bins.discretize_values(numbers, np.array([len(numbers)]))
        bin_indices = np.where(bin_indices < 0, symbol_table.missing_code, bin_indices)
        codes: Array = bin_indices.astype(symbol_table.dtype)
    else:
        factorized = factorize_values(partition.values)
        values = list_unique_values(factorized)
        if not value_to_code.keys() >= set(values):
            raise _build_file_changed_error(context)
        codes = factorized.map_codes([value_to_code[value] for value in values], symbol_table.dtype)
    boundaries = (
        partition.sequence_starts
        if context.keeps_sequence_starts
        else partition.sequence_starts[:0]
    )
    if context.starts_sequence:
        boundaries = np.append(0, boundaries)
    if context.is_last and symbol_table.traces:
        boundaries = np.append(boundaries, len(codes))
    if len(boundaries):
        separator = symbol_table.end_code if symbol_table.traces else symbol_table.missing_code
        codes = np.insert(codes, boundaries, separator)
    return EncodedPartition(codes, boundaries + np.arange(len(boundaries)))


def convert_partition_to_floats(partition: Partition) -> Floats:
    decimal = partition.read_options.decimal or partition.decimal
    options = replace(partition.read_options, numbers="measurements", decimal=decimal)
    numbers = resolve_value_type(partition.values, options, True)
    return np.asarray(numbers, np.float64)


def _load_verified_partition(
    delayed_partition: DelayedValue, context: PartitionContext
) -> Partition:
    """Load a partition, and raise if it has changed since it was indexed."""
    try:
        with capture_messages(), capture_warnings():
            partition: Partition = compute_delayed(delayed_partition)
    except UnsplittableFileError:
        raise _build_file_changed_error(context) from None
    if partition.compute_checksum() != context.checksum:
        raise _build_file_changed_error(context)
    return partition


def _build_file_changed_error(context: PartitionContext) -> InputError:
    return InputError(f"{context.name}: The file changed while it was being read.")


def _compute_crc32(values: Array, sequence_starts: Ints) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data, zlib.crc32(sequence_starts.tobytes()))
