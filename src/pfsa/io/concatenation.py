"""Concatenate the sequences and metadata of several parsed files."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.formats.biosequences import reject_mixed_alphabets
from pfsa.io.metadata import LazyMetadata
from pfsa.io.ragged import ParsedFile, RawValues
from pfsa.sequences.encoding import convert_to_floats
from pfsa.sequences.factorization import Factorized, factorize_values
lazy from pfsa.io.joining import join_sequences, reject_shared_ids


def concatenate_files(files: list[ParsedFile], names: list[str]) -> ParsedFile:
    """Concatenate `files`. A sequence spans two of them only with the `join_files` option."""
    first = files[0]
    if len(files) == 1:
        return first
    for name, file in zip(names, files, strict=True):
        units = {first.read_options.symbols, file.read_options.symbols} - {None}
        is_compatible = len(units) < 2 and len(file.channels) == len(first.channels)
        if not is_compatible or bool(file.read_options.traces) != bool(first.read_options.traces):
            raise InputError(
                f"{names[0]} reads as {first.description}, but {name} as {file.description}:"
                f" give {format_option('symbols')}, {format_option('column')} or"
                f" {format_option('traces', True)} so that they agree."
            )
    reject_mixed_alphabets(names, files)
    join_files = first.read_options.join_files
    if join_files is None:
        reject_shared_ids(names, files)
    by_channel = zip(*(file.channels.values() for file in files), strict=True)
    metadata = [file.metadata for file in files]
    combined = replace(
        first,
        channels=dict(zip(first.channels, map(_concatenate_values, by_channel), strict=True)),
        lengths=np.concatenate([file.lengths for file in files]),
        metadata=LazyMetadata(
            ids=partial(_concatenate_ids, names, metadata, [len(file.lengths) for file in files]),
            time_texts=partial(_concatenate_metadata, [x.time_texts for x in metadata]),
            labels=partial(_concatenate_metadata, [x.labels for x in metadata]),
            column=partial(_concatenate_metadata, [x.column for x in metadata]),
            lines=partial(_concatenate_metadata, [x.lines for x in metadata]),
            times=partial(_concatenate_times, [x.times for x in metadata]),
        ),
        integers_are_labels=any(file.integers_are_labels for file in files),
        counts=_concatenate_counts(files),
    )
    return join_sequences(combined, files) if join_files else combined


def _concatenate_counts(files: list[ParsedFile]) -> Ints | None:
    if all(file.counts is None for file in files):
        return None
    return np.concatenate(
        [np.ones_like(x.lengths) if x.counts is None else x.counts for x in files]
    )


def _concatenate_values(blocks: tuple[RawValues, ...]) -> RawValues:
    arrays = [block for block in blocks if not isinstance(block, Factorized)]
    kinds = {array.dtype.kind for array in arrays}
    if len(arrays) == len(blocks) and len(kinds) == 1:
        return np.concatenate(arrays)
    if "f" in kinds:
        return np.concatenate([convert_to_floats(block) for block in blocks])
    factorized = [factorize_values(block) for block in blocks]
    # The integer 1 of one file is the string "1" of a file that also has non-numeric tokens.
    strings = {x for block in factorized for x in block.uniques.values() if isinstance(x, str)}
    value_to_code: dict[Any, int] = {}
    mappings = [
        [
            value_to_code.setdefault(
                str(x) if x is not None and str(x) in strings else x, len(value_to_code)
            )
            for x in block.uniques.values()
        ]
        for block in factorized
    ]
    dtype = np.uint8 if len(value_to_code) <= 256 else np.uint32
    codes = [
        block.map_codes(mapping, dtype) for block, mapping in zip(factorized, mappings, strict=True)
    ]
    return Factorized(np.concatenate(codes), dict(enumerate(value_to_code)))


def _concatenate_ids(
    names: list[str], file_metadata: list[LazyMetadata], sequence_counts: list[int]
) -> Array:
    files = zip(names, file_metadata, sequence_counts, strict=True)
    return np.array(
        [x for name, metadata, count in files for x in _qualify_ids(name, metadata, count)], object
    )


def _qualify_ids(name: str, metadata: LazyMetadata, n_sequences: int) -> list[str]:
    """Return a file's sequence ids, prefixed with the file's `name`."""
    ids = metadata.ids()
    if ids is None and n_sequences == 1:
        return [name]
    return [f"{name}:{x}" for x in (range(1, n_sequences + 1) if ids is None else ids)]


def _concatenate_times(fetchers: list[Callable[[], Array | None]]) -> Array | None:
    """Concatenate the times of the files. Dates, durations and numbers are not comparable."""
    arrays = [array for fetch in fetchers if (array := fetch()) is not None]
    kinds = {array.dtype.kind if array.dtype.kind in "Mm" else "f" for array in arrays}
    return np.concatenate(arrays) if len(arrays) == len(fetchers) and len(kinds) == 1 else None


def _concatenate_metadata(fetchers: list[Callable[..., Array | None]], *arguments: str) -> Any:
    """Concatenate the results of `fetchers`; return None if any of them is None."""
    arrays = [array for fetch in fetchers if (array := fetch(*arguments)) is not None]
    if len(arrays) < len(fetchers):
        return None
    has_one_kind = len({array.dtype.kind for array in arrays}) == 1
    return np.concatenate(arrays, dtype=None if has_one_kind else object)
