"""Build a `LazyDataset` from files or a Dask collection."""

import weakref
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from pathlib import Path

from pfsa._utils.executors import ThreadExecutor
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.io import reader
from pfsa.io.chunked.dask_collections import partition_collection
from pfsa.io.chunked.lazy_dataset import LazyDataset, is_pointwise_binning
from pfsa.io.chunked.partition import (
    PARTITION_SIZE,
    Splitter,
    UnsplittableFileError,
    WholeDataRequiredError,
)
from pfsa.io.chunked.partition_index import PartitionedInput, index_partitions
from pfsa.io.chunked.planning import (
    InputFile,
    create_splitters,
    decompress_largest_files,
    read_file_range,
    read_whole_file,
)
from pfsa.io.options import ReadOptions
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source_types import DaskCollection, Scheduler
lazy from pfsa._utils.dask_executor import DaskExecutor

FILES_PER_JOB = 16


def find_unsupported_option(user_options: ReadOptions, schema: ReferenceSchema) -> str | None:
    """Name an option that cannot be applied to each partition separately."""
    read_options = user_options.with_defaults(schema.read_options)
    if read_options.long_wait or read_options.collapse_repeats:
        return format_option("long_wait" if read_options.long_wait else "collapse_repeats")
    if read_options.templates:
        return format_option("symbols", "templates")
    if user_options.count or user_options.label is not None:
        return format_option("count" if user_options.count else "label")
    if user_options.running or user_options.end_symbols:
        return format_option("running" if user_options.running else "end_symbols")
    if read_options.join_files:
        return format_option("join_files", True)
    if is_pointwise_binning(user_options.bins) and is_pointwise_binning(schema.bins):
        return None
    return "A Quantizer"


def index_collection(
    data: DaskCollection,
    user_options: ReadOptions,
    schema: ReferenceSchema,
    scheduler: Scheduler | None,
) -> LazyDataset:
    executor = DaskExecutor(scheduler)
    source = partition_collection(data, user_options, schema, executor)
    return _build_lazy_dataset([source], user_options, schema, executor, partitions_per_job=1)


def index_files(
    paths: list[Path],
    user_options: ReadOptions,
    schema: ReferenceSchema,
    scheduler: Scheduler | None,
) -> LazyDataset | None:
    """Index files. Return None if they are local and have to be loaded instead."""
    files = [InputFile(str(x), x.absolute(), x.name, user_options, schema) for x in paths]
    if scheduler is not None:
        return _index_input_files(files, DaskExecutor(scheduler))
    copies = decompress_largest_files(files, PARTITION_SIZE)
    files = [copies[file.path].file if file.path in copies else file for file in files]
    executor = ThreadExecutor()
    weakref.finalize(executor, copies.clear)  # The copies exist while a partition can be read.
    try:
        return _index_input_files(files, executor)
    except WholeDataRequiredError:
        copies.clear()
        return None


def _index_input_files(files: list[InputFile], executor: ThreadExecutor) -> LazyDataset | None:
    """Index the files, and retry without the splitter of each that proves unsplittable."""
    jobs = list(map(list, batched(files, FILES_PER_JOB, strict=False)))
    splitters = list(
        chain.from_iterable(executor.map(partial(create_splitters, PARTITION_SIZE), jobs))
    )
    while splitters != [None] or type(executor) is not ThreadExecutor:
        sources = list(map(_partition_file, files, splitters, strict=True))
        partitions_per_job = executor.get_partitions_per_job(
            sum(len(x.partitions) for x in sources)
        )
        try:
            return _build_lazy_dataset(
                sources, files[0].user_options, files[0].schema, executor, partitions_per_job
            )
        except UnsplittableFileError as error:
            name, reason = error.args
            log_info(f"{name} is read as a single partition, since {reason}.")
            splitters = [
                None if file.name == name else splitter
                for file, splitter in zip(files, splitters, strict=True)
            ]
    return None


def _partition_file(file: InputFile, splitter: Splitter | None) -> PartitionedInput:
    if splitter is None:
        return PartitionedInput(file.name, [partial(read_whole_file, file)])
    readers = [partial(read_file_range, file, splitter, *x) for x in splitter.list_ranges()]
    return PartitionedInput(file.name, readers)


def _build_lazy_dataset(
    sources: list[PartitionedInput],
    user_options: ReadOptions,
    schema: ReferenceSchema,
    executor: ThreadExecutor,
    partitions_per_job: int,
) -> LazyDataset:
    partitions = index_partitions(sources, executor, partitions_per_job, schema.is_numeric)
    if not any(info.n_codes for info in partitions):
        raise InputError("The data holds no symbols.")
    vocabularies = list(dict.fromkeys(info.vocabulary for info in partitions))
    parsed_files = [vocabulary.to_parsed_file() for vocabulary in vocabularies]
    names = [vocabulary.name for vocabulary in vocabularies]
    vocabulary_dataset = reader.build_dataset(parsed_files, names, user_options, schema)
    total_length = vocabulary_dataset.lengths.sum(keepdims=True)
    vocabulary_dataset = replace(vocabulary_dataset, lengths=total_length)
    dataset = LazyDataset(
        partitions, vocabulary_dataset, executor, partitions_per_job, PARTITION_SIZE
    )
    source_names = [source.name for source in sources]
    reader.log_read_summary(
        source_names, vocabulary_dataset, repr(dataset), schema == ReferenceSchema()
    )
    return dataset
