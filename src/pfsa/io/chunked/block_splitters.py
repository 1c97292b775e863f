"""Split raw bytes, .npy arrays and Parquet tables into partitions."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.chunked.line_splitters import InMemorySource, read_byte_range
from pfsa.io.chunked.partition import Partition, Splitter
from pfsa.io.detection import read_source
from pfsa.io.formats import binary
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import ParsedFile
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import InputSource
lazy from pfsa.io.connection import FILE_PATH_SQL, SqlTable
lazy from pfsa.io.tabular.loaders import open_parquet
lazy from pfsa.io.tabular.sequences import read_table

INFERENCE_ROW_COUNT = 1 << 10  # The first rows, from which the options of a table are inferred.


def split_bytes(path: Path, size: int, partition_size: int, template: Partition) -> Splitter:
    return Splitter(size, partition_size, partial(_read_bytes, path, template))


def split_npy(
    path: Path, partition_size: int, user_options: ReadOptions, schema: ReferenceSchema
) -> Splitter:
    array = binary.load_npy_array(InputSource(path))
    preview = io.BytesIO()
    np.save(preview, array[:2, :partition_size])
    parsed_file = read_source(InMemorySource(preview.getvalue()), user_options, schema)
    template = Partition.create_template(parsed_file)
    size = _as_sequence_rows(array, template.read_options).size
    return Splitter(size, partition_size, partial(_read_npy_values, path, template))


def split_parquet(path: Path, partition_size: int, read_options: ReadOptions) -> Splitter:
    table = open_parquet(InputSource(path))
    (size,) = table.run_query(f"SELECT count(*) FROM {table.source_sql}").fetchone()
    parsed_file = _parse_parquet_rows(path, 0, INFERENCE_ROW_COUNT, read_options)
    values_per_row = max(int(parsed_file.lengths.sum()) // min(size, INFERENCE_ROW_COUNT), 1)
    read_range = partial(_read_parquet_rows, path, Partition.create_template(parsed_file))
    return Splitter(size, max(partition_size // values_per_row, 1), read_range)


def _read_bytes(path: Path, template: Partition, start: int, stop: int) -> Partition:
    return template.with_values(np.frombuffer(read_byte_range(path, start, stop), np.uint8), [])


def _read_npy_values(path: Path, template: Partition, start: int, stop: int) -> Partition:
    rows = _as_sequence_rows(binary.load_npy_array(InputSource(path)), template.read_options)
    n_columns = rows.shape[1]
    flat = rows.reshape(-1) if rows.flags.c_contiguous or len(rows) == 1 else rows.flat
    values = np.array(flat[start:stop])
    return template.with_values(values, np.arange(-start % n_columns, len(values), n_columns))


def _read_parquet_rows(path: Path, template: Partition, start: int, stop: int) -> Partition:
    return read_rows_like(template, partial(_parse_parquet_rows, path, start, stop))


def read_rows_like(template: Partition, read: Callable[[ReadOptions], ParsedFile]) -> Partition:
    """Read rows of a table with the options that were inferred from its first rows."""
    read_options = template.read_options
    parsed_file = read(
        read_options
        if read_options.symbols or read_options.columns
        else replace(read_options, symbols="lines")
    )
    partition = Partition.from_parsed_file(parsed_file)
    if parsed_file.sequence_per_row and not template.sequence_per_row:
        raise InputError(
            "The first rows hold one symbol each, but a later row holds several: give"
            f" {format_option('separator')}, or {format_option('traces', True)} if each row is a"
            " trace."
        )
    if not template.sequence_per_row:
        return template.with_values(partition.values, [])
    sequence_starts = (
        partition.sequence_starts if parsed_file.sequence_per_row else range(len(partition.values))
    )
    return template.with_values(partition.values, sequence_starts)


def _parse_parquet_rows(path: Path, start: int, stop: int, read_options: ReadOptions) -> ParsedFile:
    table = SqlTable("Parquet", True, path)
    scan = f"read_parquet({FILE_PATH_SQL}, hive_partitioning = false)"
    table.create_view(
        f"(FROM {scan} WHERE file_row_number >= {start} AND file_row_number < {stop})"
    )
    return read_table(table, read_options, with_metadata=False)


def _as_sequence_rows(array: Array, read_options: ReadOptions) -> Array:
    """Return a view of the array with one sequence per row."""
    if read_options.column:
        return array[:, int(read_options.column[0]) - 1][None]
    return array.T if array.shape[1] == 1 else array
