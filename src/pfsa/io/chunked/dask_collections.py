"""Convert the blocks of a Dask array, series or data frame to partitions."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pfsa._utils.executors import DelayedValue, ThreadExecutor, compute_first_delayed
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import capture_messages, capture_warnings
from pfsa._utils.validation import InputError
from pfsa.io.chunked import dask_strings
from pfsa.io.chunked.block_splitters import read_rows_like
from pfsa.io.chunked.partition import Partition
from pfsa.io.chunked.partition_index import PartitionedInput
from pfsa.io.detection import read_frame
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import NoRowsError, ParsedFile
from pfsa.io.schema import ReferenceSchema
from pfsa.sequences.factorization import factorize_values
from pfsa.sequences.shapes import is_single_trace, parse_sequences

MAX_BLOCK_WIDTH = 1 << 24  # A longer row of an array is not gathered into one block.
ARRAY_OPTIONS = {"traces", "bins", "numbers", "decimal", "missing"}


def partition_collection(
    data: Any, user_options: ReadOptions, schema: ReferenceSchema, executor: ThreadExecutor
) -> PartitionedInput:
    if hasattr(data, "columns") and data.ndim == 2:
        return PartitionedInput("the table", _partition_frame(data, user_options, schema, executor))
    read_options = schema.merge_saved_options(user_options, False)
    if names := sorted(user_options.specified_options.keys() - ARRAY_OPTIONS):
        raise InputError(
            f"{format_option(names[0])} is for a file or a data frame, not a Dask array or series."
        )
    if getattr(data, "ndim", None) not in (1, 2):
        raise InputError(
            "A Dask collection must be a series, a data frame, or an array of up to two dimensions."
        )
    items_are_traces = bool(read_options.traces)
    if data.ndim == 2 and data.shape[1] == 1:  # A column vector is one sequence.
        data = data[:, 0]
        items_are_traces = False
    if data.ndim == 2 and data.numblocks[1] > 1:
        is_wide = not data.shape[1] <= MAX_BLOCK_WIDTH
        data = data.rechunk({0: 1} if is_wide else {0: "auto", 1: -1})
    blocks = data.to_delayed()
    blocks_per_row = 1
    if not isinstance(blocks, list):
        blocks_per_row = blocks.shape[-1]
        blocks = blocks.ravel()
    if dask_strings.is_converted(data) and _compute_first_result(
        executor, blocks, dask_strings.has_sequences
    ):
        blocks = [executor.delay_call(dask_strings.parse_series, block) for block in blocks]
    if items_are_traces and schema.label_strings:
        # For a model of traces, a flat sequence of symbols is one trace.
        is_character_alphabet = all(len(label) == 1 for label in schema.label_strings)
        items_are_traces = not _compute_on_worker(
            executor, is_single_trace, blocks[0], is_character_alphabet
        )
    partitions = [
        executor.delay_call(
            _read_block,
            block,
            read_options,
            items_are_traces,
            data.ndim == 2 and i % blocks_per_row > 0,
        )
        for i, block in enumerate(blocks)
    ]
    return PartitionedInput("the data", partitions)


def _partition_frame(
    frame: Any, user_options: ReadOptions, schema: ReferenceSchema, executor: ThreadExecutor
) -> list[DelayedValue]:
    read_options = schema.merge_saved_options(user_options, True)
    if user_options.pattern is not None:
        raise InputError(f"{format_option('pattern')} reads the lines of a file, not a data frame.")
    if read_options.group_by or read_options.order_by:
        raise InputError(
            "A Dask data frame is read in the order of its rows: sort and group it in Dask, into"
            " one list of symbols per row."
        )
    partitions = frame.to_delayed()
    if names := _compute_first_result(
        executor, partitions, dask_strings.find_sequence_columns, read_options
    ):
        partitions = [executor.delay_call(dask_strings.parse_columns, x, names) for x in partitions]
    template = _compute_first_result(executor, partitions, _infer_template, user_options, schema)
    if template is None:
        selection = f" that match {format_option('where')}" if read_options.conditions else ""
        raise InputError(f"The table has no rows{selection}.")
    return [
        executor.delay_call(_read_frame_partition, partition, template) for partition in partitions
    ]


def _compute_on_worker(
    executor: ThreadExecutor, function: Any, block: DelayedValue, *arguments: Any
) -> Any:
    job = [executor.delay_call(function, block, *arguments)]
    return next(executor.map(compute_first_delayed, [job]))


def _compute_first_result(
    executor: ThreadExecutor, blocks: Any, function: Any, *arguments: Any
) -> Any:
    """Return the first result of `function` on a block that is not None."""
    results = (_compute_on_worker(executor, function, block, *arguments) for block in blocks)
    return next((result for result in results if result is not None), None)


def _read_block(
    block: Any, read_options: ReadOptions, items_are_traces: bool, continues_sequence: bool
) -> Partition:
    """Read a block. A flat block starts no sequence: indexing adds the first start."""
    if isinstance(block, np.ma.MaskedArray):
        block = block.tolist()  # Masked values become None.
    values, lengths = parse_sequences(block, items_are_traces)
    is_flat = values is block
    dtype = getattr(values, "dtype", None)
    is_numeric = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
    values = np.asarray(values) if is_numeric else factorize_values(values)
    parsed_file = ParsedFile(
        channels={"": values},
        lengths=lengths,
        read_options=read_options,
        description="a Dask collection",
        integers_are_labels=True,
    )
    return Partition.from_parsed_file(parsed_file, is_flat or continues_sequence)


def _infer_template(
    frame: Any, user_options: ReadOptions, schema: ReferenceSchema
) -> Partition | None:
    with capture_messages(), capture_warnings(), suppress(NoRowsError):
        if frame.notna().any(axis=None):
            return Partition.create_template(read_frame(frame, user_options, schema))
    return None


def _read_frame_partition(frame: Any, template: Partition) -> Partition:
    with suppress(NoRowsError):
        if len(frame):
            return read_rows_like(template, partial(read_frame, frame, schema=ReferenceSchema()))
    return template.with_values(factorize_values([]), [])
