"""Open data of any size: load it if it is small, and otherwise index its partitions."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.serialization import deserialize_fields, read_saved_fields, read_saved_kind
from pfsa._utils.validation import InputError
from pfsa.io import reader
from pfsa.io.dataset import Dataset
from pfsa.io.decompression import open_decompressed
from pfsa.io.file_format import PARQUET_MAGIC
from pfsa.io.options import ReadKeywords, ReadOptions
from pfsa.io.schema import ReadReference, ReferenceSchema
from pfsa.io.source import prefix_errors
from pfsa.io.source_types import DaskCollection, ReadSource, Scheduler, is_dask_collection
lazy from pfsa.io.chunked.indexing import find_unsupported_option, index_collection, index_files
lazy from pfsa.io.chunked.lazy_dataset import LazyDataset
lazy from pfsa.io.chunked.partition import build_whole_data_error
lazy from pfsa.io.ngram_summary import Summary

MIN_CHUNKED_BYTES = 1 << 25  # Files of a smaller total size are loaded into memory.
COMPRESSION_RATIO = 32  # The assumed ratio for compressed and Parquet files.


def scan(
    source: ReadSource | DaskCollection,
    *,
    like: ReadReference | None = None,
    scheduler: Scheduler | None = None,
    **options: Unpack[ReadKeywords],
) -> Dataset | LazyDataset | Summary:
    """Open files of any size, or a Dask collection, for learning or scoring.

    Parameters
    ----------
    source : str, path, data frame, a list of them, or a Dask collection
        The data, or saved summaries.
    like : model or Dataset, optional
        Read `source` with the options that this model's data, or this dataset, was read with.
    scheduler : str or distributed.Client, optional
        The Dask scheduler whose workers read the data. By default, local threads read it.
    **options : keyword arguments
        The options of `pfsa.read`.

    Returns
    -------
    Dataset, LazyDataset or Summary
        Small data is loaded into a `Dataset`. Large data is indexed, and read again in each pass.
        Saved summaries are summed.
    """
    paths = find_file_paths(source)
    summary_paths = [path for path in paths if read_saved_kind(path) == "Summary"]
    if not summary_paths:
        return _scan_data(source, like, scheduler, options)
    if len(summary_paths) < len(paths):
        raise InputError(f"{summary_paths[0]} is a summary, so every file must be one.")
    if keywords := list(ReadOptions.from_keywords(options).specified_options):
        raise InputError(f"{format_option(keywords[0])} is for data, not for a summary.")
    return _sum_summaries(paths)


def _scan_data(
    source: ReadSource | DaskCollection,
    like: ReadReference | None,
    scheduler: Scheduler | None,
    options: ReadKeywords,
) -> Dataset | LazyDataset:
    """Index large files and Dask collections, and read any other source into memory."""
    user_options, schema = reader.validate_read_options(options, like)
    if is_dask_collection(source):
        _check_dask_support(user_options, schema)
        return index_collection(source, user_options, schema, scheduler)
    paths = find_file_paths(source)
    if scheduler is None:
        is_small = sum(map(_estimate_uncompressed_size, paths)) < MIN_CHUNKED_BYTES
        if is_small or find_unsupported_option(user_options, schema):
            return reader.read(source, like=like, **options)
    elif paths:
        _check_dask_support(user_options, schema)
    else:
        raise InputError("A scheduler's workers read only named files and Dask collections.")
    dataset = index_files(paths, user_options, schema, scheduler)
    return dataset or reader.read(source, like=like, **options)


def find_file_paths(source: object) -> list[Path]:
    """Return the paths in `source` if it names only regular files, or else an empty list."""
    sources: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    are_paths = all(isinstance(item, str | PathLike) and str(item) != "-" for item in sources)
    paths = list(map(Path, sources)) if are_paths else []
    return [] if any(path.exists() and not path.is_file() for path in paths) else paths


def _check_dask_support(user_options: ReadOptions, schema: ReferenceSchema) -> None:
    if option := find_unsupported_option(user_options, schema):
        raise build_whole_data_error(option)


def _estimate_uncompressed_size(path: Path) -> int:
    with prefix_errors(path), open_decompressed(path) as stream:
        is_compressed = (
            stream.is_compressed or stream.file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC
        )
    return path.stat().st_size * (COMPRESSION_RATIO if is_compressed else 1)


def _sum_summaries(paths: list[Path]) -> Summary:
    summaries = [deserialize_fields(Summary, read_saved_fields(path), path) for path in paths]
    total = sum(summaries[1:], summaries[0])
    log_info(f"Read {paths[0] if len(paths) == 1 else f'{len(paths):,} files'}. {total}.")
    return total
