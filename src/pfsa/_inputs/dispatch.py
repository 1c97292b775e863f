"""Encode the input of learners and models, whether it is in memory, in files or in Dask."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import IOBase
from os import PathLike
from typing import Any, Unpack

from pfsa._inputs.types import BinsLike, SequenceData, SupportsEncoding
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.dataset import Dataset
from pfsa.io.dataset_encoding import censor_training_data, encode_dataset, encode_dataset_as
from pfsa.io.input_warnings import check_file_name_as_data, warn_of_misread_sequences
from pfsa.io.options import ReadKeywords
from pfsa.io.source_types import is_dask_collection, is_data_frame
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.encoding import (
    check_single_sequence,
    encode_sequences,
    encode_with_symbol_table,
)
from pfsa.sequences.ngrams import SummarizedSequences
from pfsa.sequences.repeated import shuffle_copies
from pfsa.sequences.symbol_table import Label, SymbolTable
lazy from pfsa.io.chunked.lazy_dataset import LazyDataset
lazy from pfsa.io.chunked.scanning import scan
lazy from pfsa.io.ngram_summary import Summary
lazy from pfsa.io.reader import read
lazy from pfsa.io.schema import ReadReference


def encode_for_learning(
    data: SequenceData,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
    *,
    allow_summary: bool = False,
    keep_order: bool = False,
) -> EncodedSequences:
    """Encode training data with a new symbol table. `allow_summary` accepts n-gram counts too.

    Sequences with stated counts are shuffled, unless `keep_order` is true.
    """
    if _is_external_input(data):
        is_array = hasattr(data, "dtype")
        data = _scan_input(data, traces=traces or None, bins=bins)
        # As in memory, an array is discretised only on request.
        if is_array and bins is None and not isinstance(data, Summary) and data.is_numeric:
            raise InputError(
                f"The data holds non-integer numbers: give {format_option('bins')} to discretise"
                " them."
            )
    if isinstance(data, SupportsEncoding):
        sequences = data.encode_for_learning(traces, alphabet, bins)
        if isinstance(sequences, SummarizedSequences) and not allow_summary:
            raise InputError("The method needs the data itself, not a summary of it.")
        return sequences
    if isinstance(data, Dataset):
        encoded = encode_dataset(data, traces, alphabet, bins)
    else:
        encoded = encode_sequences(_check_in_memory_data(data), traces, alphabet, bins)
        if alphabet is None and not isinstance(data, EncodedSequences):
            warn_of_misread_sequences(encoded, from_file=False)
    return encoded if keep_order else shuffle_copies(encoded)


def encode_for_scoring(
    symbol_table: SymbolTable, data: SequenceData, single: bool = False
) -> EncodedSequences:
    """Encode data with a model's symbol table. With `single`, it must be one sequence."""
    if _is_external_input(data):
        data = _scan_input(data, like=symbol_table)
    if isinstance(data, SupportsEncoding):
        sequences = data.encode_for_scoring(symbol_table)
        if single:
            check_single_sequence(sequences.n_sequences)
        return sequences.load_into_memory() if single else sequences
    if not isinstance(data, Dataset):
        return encode_with_symbol_table(symbol_table, _check_in_memory_data(data), single)
    return encode_dataset_as(symbol_table, data, single)


def scan_path_input(
    data: SequenceData, like: SymbolTable | None = None, **options: Unpack[ReadKeywords]
) -> SequenceData:
    """Open `data` if it is paths, so that the caller can use more of it than its symbols."""
    return _scan_input(data, like, **options) if is_path_input(data) else data


def censor_input(data: SequenceData) -> SequenceData:
    """Hide the end of each running trace from a model that is fitted or tested on `data`."""
    return censor_training_data(data) if isinstance(data, Dataset) else data


def iterate_sequences(data: EncodedSequences) -> Iterator[EncodedSequences]:
    """Yield each sequence separately, for the methods of a model that take one sequence."""
    stops = data.starts + data.lengths + data.symbol_table.traces
    for i, (start, stop) in enumerate(zip(data.starts.tolist(), stops.tolist(), strict=True)):
        yield EncodedSequences(data.codes[start:stop], data.lengths[i : i + 1], data.symbol_table)


def _check_in_memory_data(data: Any) -> Any:
    """Return `data`, unless it is an open file or evidently the name of a file."""
    if isinstance(data, IOBase):
        raise InputError("An open file is not a sequence of symbols: pass its path to pfsa.read.")
    check_file_name_as_data(data)
    return data


def is_path_input(data: object) -> bool:
    """Return whether `data` is a path or a list of paths. A `str` is a sequence of symbols."""
    return isinstance(_get_first_source(data), PathLike)


def is_frame_input(data: object) -> bool:
    """Return whether `data` is a data frame or a list of data frames."""
    return is_data_frame(_get_first_source(data))


def read_input(
    source: Any, like: ReadReference | None = None, **options: Unpack[ReadKeywords]
) -> Dataset:
    """Read the paths or data frames that a function received in place of sequences."""
    with _explain_read_options():
        return read(source, like=like, **options)


def _get_first_source(data: object) -> object:
    return data[0] if isinstance(data, list | tuple) and data else data


def _is_external_input(data: object) -> bool:
    return is_path_input(data) or is_dask_collection(data)


def _scan_input(
    source: Any, like: SymbolTable | None = None, **options: Unpack[ReadKeywords]
) -> Dataset | LazyDataset | Summary:
    with _explain_read_options():
        return scan(source, like=like, **options)


@contextmanager
def _explain_read_options() -> Iterator[None]:
    """Add a note to a reader's error, which may name an option that the caller does not accept."""
    try:
        yield
    except InputError as error:
        error.add_note("To give reading options, pass the result of pfsa.read or pfsa.scan.")
        raise
