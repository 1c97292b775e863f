"""Encode in-memory data as `EncodedSequences`."""

import warnings
from collections.abc import Iterable, Iterator
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from pfsa._utils.arrays import Floats, Ints, as_readonly
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.sequences.binning import Bins
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.factorization import Factorized, factorize_values
from pfsa.sequences.shapes import (
    RaggedArray,
    is_single_trace,
    parse_sequences,
    parse_single_sequence,
)
from pfsa.sequences.symbol_table import Label, SymbolTable, as_label, check_alphabet, sort_labels

MAX_ALPHABET_SIZE = 1 << 20
PREVIEW_SIZE = 1 << 14
MAX_LISTED_LABELS = 5  # In a message.
DIGIT_TO_INTEGER: dict[Label | None, Label | None] = {str(digit): digit for digit in range(10)}


def encode_sequences(
    data: Any, traces: bool = False, alphabet: Iterable[Any] | None = None, bins: object = None
) -> EncodedSequences:
    """Encode training data with a new symbol table."""
    if isinstance(data, EncodedSequences):
        return data
    values, lengths = data if isinstance(data, RaggedArray) else parse_sequences(data, traces)
    fitted_bins = None
    if bins is not None:
        if alphabet is not None:
            raise InputError(
                f"{format_option('alphabet')} cannot be combined with {format_option('bins')},"
                " whose indices are the alphabet."
            )
        numbers = convert_to_floats(values)
        fitted_bins = Bins.from_option(numbers, lengths, bins)
        values = _discretize_numbers(fitted_bins, numbers, lengths)
        alphabet = range(fitted_bins.n_bins)
    factorized = _factorize_labels(values)
    labels = [as_label(value) for value in factorized.uniques.values()]
    observed_labels = sort_labels(labels)
    if not observed_labels:
        raise InputError("The data holds no symbols.")
    known_labels = observed_labels if alphabet is None else sort_labels(check_alphabet(alphabet))
    if len(known_labels) > MAX_ALPHABET_SIZE:
        raise InputError(
            f"The alphabet has {len(known_labels):,} symbols; the limit is {MAX_ALPHABET_SIZE:,}."
        )
    symbol_table = SymbolTable(known_labels, bool(traces), fitted_bins)
    if unknown_labels := _format_unknown_labels(observed_labels, symbol_table):
        raise InputError(f"The data holds {unknown_labels}, which the given alphabet lacks.")
    return _build_sequences(factorized, labels, lengths, symbol_table)


def encode_with_symbol_table(
    symbol_table: SymbolTable, data: Any, single: bool = False
) -> EncodedSequences:
    """Encode data with a model's symbol table. With `single`, it must be one sequence."""
    if isinstance(data, EncodedSequences):
        if data.symbol_table != symbol_table:
            raise InputError("The data was encoded for another model.")
        return data
    values, lengths = (
        data if isinstance(data, RaggedArray) else _parse_scoring_data(symbol_table, data, single)
    )
    if single:
        check_single_sequence(len(lengths))
    if symbol_table.bins:
        values = _discretize_numbers(symbol_table.bins, convert_to_floats(values), lengths)
    factorized = _factorize_labels(values)
    labels = [as_label(value) for value in factorized.uniques.values()]
    if isinstance(data, str) and symbol_table.is_digit_alphabet:
        labels = [DIGIT_TO_INTEGER.get(label, label) for label in labels]
    if unknown_labels := _format_unknown_labels(labels, symbol_table):
        warnings.warn(f"The model has never seen {unknown_labels}.", UserWarning, stacklevel=2)
    return _build_sequences(factorized, labels, lengths, symbol_table)


def check_single_sequence(n_sequences: int) -> None:
    if n_sequences != 1:
        raise InputError(f"The method takes one sequence, and the data holds {n_sequences:,}.")


def convert_to_floats(values: Any) -> Floats:
    """Convert values to floats, with NaN for missing values."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    factorized = factorize_values(values)
    numbers = [
        value if isinstance(value, Real | Decimal) else as_label(value)
        for value in factorized.uniques.values()
    ]
    if strings := [value for value in numbers if isinstance(value, str)]:
        raise InputError(
            f"Only numbers can be discretised into bins, but the data holds {strings[0]!r}."
        )
    try:
        return factorized.map_codes(
            [np.nan if value is None else value for value in numbers], np.float64
        )
    except OverflowError:
        raise InputError("The data holds a number that is too large for a 64-bit float.") from None


def _factorize_labels(values: Any) -> Factorized:
    """Factorise labels. A preview rejects most non-integer floats before all are sorted."""
    if getattr(getattr(values, "dtype", None), "kind", None) == "f":
        for value in np.unique(np.asarray(values)[:PREVIEW_SIZE]):
            as_label(value)
    return factorize_values(values)


def _parse_scoring_data(symbol_table: SymbolTable, data: Any, single: bool) -> RaggedArray:
    data = list(data) if isinstance(data, Iterator) else data
    if single or (
        symbol_table.traces and is_single_trace(data, symbol_table.is_character_alphabet)
    ):
        return parse_single_sequence(data)
    return parse_sequences(data, symbol_table.traces)


def _discretize_numbers(bins: Bins, numbers: Floats, lengths: Ints) -> Factorized:
    factorized = factorize_values(bins.discretize_values(numbers, lengths))
    return Factorized(
        factorized.codes, {code: None if code < 0 else code for code in factorized.uniques}
    )


def _format_unknown_labels(labels: Iterable[Label | None], symbol_table: SymbolTable) -> str:
    """List the labels that are not in the alphabet; the text is empty if there are none."""
    unknown_labels = [label for label in labels if label not in symbol_table.label_to_code]
    text = ", ".join(map(repr, unknown_labels[:MAX_LISTED_LABELS]))
    n_omitted = len(unknown_labels) - MAX_LISTED_LABELS
    return f"{text} and {n_omitted:,} more" if n_omitted > 0 else text


def _build_sequences(
    factorized: Factorized, labels: list[Label | None], lengths: Ints, symbol_table: SymbolTable
) -> EncodedSequences:
    codes = factorized.map_codes(
        [symbol_table.label_to_code.get(label, symbol_table.unknown_code) for label in labels],
        symbol_table.dtype,
    )
    if symbol_table.traces:
        codes = np.insert(codes, np.cumsum(lengths), symbol_table.end_code)
    elif len(lengths) > 1:
        codes = np.insert(codes, np.cumsum(lengths[:-1]), symbol_table.missing_code)
    return EncodedSequences(as_readonly(codes), lengths, symbol_table)
