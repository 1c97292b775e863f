"""Validate and run the integer tables of Mealy machines and predictors, and encode their input."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from pfsa._inputs.dispatch import encode_for_scoring
from pfsa._inputs.types import SequenceData
from pfsa._utils.arrays import Array, Ints, as_readonly
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.traversal import traverse_table
from pfsa.sequences.encoded import CHUNK_SIZE
from pfsa.sequences.symbol_table import SymbolTable

BINARY_SYMBOL_TABLE = SymbolTable((0, 1))
MAX_LISTED_LABELS = 8


def check_integer_table(name: str, rows: ArrayLike, stop: int | None = None) -> Ints:
    """Convert `rows` to a table of integers below `stop`, by default the number of rows."""
    try:
        table = np.array(rows)
    except ValueError:
        table = np.empty(0)
    if table.ndim != 2 or not table.size or table.dtype.kind not in "biuf":
        raise InputError(
            f"{format_option(name)} must be a table of integers, with rows of equal length."
        )
    stop = len(table) if stop is None else stop
    invalid_cells = np.argwhere(~np.isin(table, np.arange(stop)))
    if len(invalid_cells):
        row, column = invalid_cells[0]
        raise InputError(
            f"Row {row} of {format_option(name)} contains {table[row, column]}, which is not an"
            f" integer from 0 to {stop - 1}."
        )
    return as_readonly(table.astype(np.int64))


def encode_prefix(symbol_table: SymbolTable, seq: SequenceData) -> Array:
    """Encode one sequence that may continue, so without the end code of a trace."""
    data = encode_for_scoring(symbol_table, seq, single=True)
    return data.codes[: data.lengths[0]]


def encode_known_symbols(
    symbol_table: SymbolTable, seq: SequenceData, allow_missing: bool = True
) -> Array:
    """Encode as `encode_prefix` does, but reject a symbol outside the alphabet."""
    with warnings.catch_warnings(action="ignore"):
        codes = encode_prefix(symbol_table, seq)
    min_invalid_code = symbol_table.unknown_code if allow_missing else symbol_table.missing_code
    invalid_indices = np.flatnonzero(codes >= min_invalid_code)
    if len(invalid_indices):
        labels = ", ".join(map(repr, symbol_table.alphabet[:MAX_LISTED_LABELS]))
        if symbol_table.n_events > MAX_LISTED_LABELS:
            labels += " and so on"
        raise InputError(f"The symbol at position {invalid_indices[0]:,} is not one of {labels}.")
    return codes


def transduce_codes(next_state: Ints, values: Array, codes: Array) -> tuple[Array, int]:
    """Run a transducer from state 0. Return values[state, code] per step, and the final state."""
    stride = next_state.shape[1]
    table = (next_state * stride).astype(np.uint32).ravel()
    outputs = np.empty(len(codes), values.dtype)
    cells = np.empty(CHUNK_SIZE, np.uint32)
    row_offset = 0
    for start in range(0, len(codes), CHUNK_SIZE):
        chunk = as_readonly(codes[start : start + CHUNK_SIZE])
        row_offset = traverse_table(table, chunk, row_offset, cells[: len(chunk)])
        outputs[start : start + CHUNK_SIZE] = values.take(cells[: len(chunk)])
    return outputs, row_offset // stride
