"""Encode a `Dataset` as integer codes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError
from pfsa.io.counted_dataset import CountedDataset, get_rows, transform_rows
from pfsa.io.dataset import Dataset
from pfsa.io.dtypes import resolve_bins
from pfsa.io.input_warnings import warn_of_misread_sequences
from pfsa.io.options import BinsLike
from pfsa.io.transforms import censor_running_traces
from pfsa.sequences.binning import Bins
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.encoding import (
    check_single_sequence,
    convert_to_floats,
    encode_sequences,
    encode_with_symbol_table,
)
from pfsa.sequences.factorization import Factorized
from pfsa.sequences.repeated import repeat_sequences
from pfsa.sequences.shapes import RaggedArray
from pfsa.sequences.symbol_table import Label, SymbolTable

MAX_LISTED_EDGES = 15


def encode_dataset(
    data: Dataset, traces: bool, alphabet: Iterable[Label] | None, bins: BinsLike | None
) -> EncodedSequences:
    """Encode `data` with a new symbol table, which records the options that it was read with."""
    data = censor_training_data(data)
    if bins is None and data.is_numeric:
        bins = resolve_bins(data.read_options)
    if isinstance(data, CountedDataset) and bins is not None and alphabet is None:
        bins = fit_bins(data, bins)
    rows = get_rows(data)
    encoded = encode_sequences(
        RaggedArray(rows.values, rows.lengths), traces or data.traces, alphabet, bins
    )
    symbol_table = replace(encoded.symbol_table, read_options=data.read_options.to_json())
    encoded = replace(encoded, symbol_table=symbol_table)
    if isinstance(data, CountedDataset):
        encoded = repeat_sequences(encoded, data.counts)
    if alphabet is None:
        warn_of_misread_sequences(encoded, from_file=True)
    if fitted_bins := encoded.symbol_table.bins:
        edges = [f"{edge:.6g}" for edge in fitted_bins.edges[:MAX_LISTED_EDGES]]
        if len(fitted_bins.edges) > MAX_LISTED_EDGES:
            edges.append("...")
        suffix = f", at {', '.join(edges)}" if edges else ""
        log_info(
            f"Discretised the values into {fitted_bins.n_bins} bins"
            f" ({format_option('bins')}){suffix}."
        )
    return encoded


def censor_training_data(data: Dataset) -> Dataset:
    """Censor the running traces of `data`, of which at least one must be complete."""
    is_running = get_rows(data).running
    if is_running is None:
        return data
    if is_running.all():
        option = format_option("running" if data.read_options.running else "end_symbols")
        raise InputError(f"By {option}, every trace is still running, so no end can be learned.")
    return transform_rows(data, censor_running_traces)


def fit_bins(data: Dataset, bins: BinsLike) -> Bins:
    """Resolve the option `bins`. Unless it gives the edges, this needs every copy of each row."""
    source = get_rows(data) if isinstance(bins, Bins) or np.iterable(bins) else data
    return Bins.from_option(convert_to_floats(source.values), source.lengths, bins)


def encode_dataset_as(
    symbol_table: SymbolTable, data: Dataset, single: bool = False
) -> EncodedSequences:
    """Encode `data` with a model's symbol table. With `single`, it must be one sequence."""
    if isinstance(data, CountedDataset):
        if single:
            check_single_sequence(len(data))
        return repeat_sequences(encode_dataset_as(symbol_table, data.rows), data.counts)
    values = data.values
    if not isinstance(values, Factorized):
        if not symbol_table.bins:
            raise InputError("The data is numeric, but the model was learned on labels.")
        return encode_with_symbol_table(symbol_table, RaggedArray(values, data.lengths), single)
    sequences = RaggedArray(match_file_labels(symbol_table, values), data.lengths)
    if symbol_table.bins and data.read_options.numbers == "labels":  # The labels are bin indices.
        return replace(
            encode_with_symbol_table(replace(symbol_table, bins=None), sequences, single),
            symbol_table=symbol_table,
        )
    return encode_with_symbol_table(symbol_table, sequences, single)


def match_file_labels(symbol_table: SymbolTable, values: Factorized) -> Factorized:
    """Match `values` to the alphabet by their text, since a file cannot tell 1 from "1"."""
    booleans = [label for label in symbol_table.alphabet if isinstance(label, bool)]
    text_to_label: dict[str, Label] = {
        to_case(str(x)): x for x in booleans for to_case in (str.lower, str.upper)
    }
    text_to_label |= {str(label): label for label in symbol_table.alphabet}
    label_to_code = symbol_table.label_to_code
    labels = {
        code: x if x in label_to_code else text_to_label.get(str(x), x)
        for code, x in values.uniques.items()
    }
    return Factorized(values.codes, labels)
