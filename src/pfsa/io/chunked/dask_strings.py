"""Restore the list cells that Dask converts to text, as it does all Python objects by default."""

import ast
import re
from contextlib import suppress
from typing import Any

from pfsa._utils.validation import InputError
from pfsa.io.chunked.block_splitters import INFERENCE_ROW_COUNT
from pfsa.io.options import ReadOptions, normalize_column_name

SYMBOL_REPR_START = r"""(['"\d-]|np\.|None|nan|True|False)"""
SEQUENCE_REPR_PATTERN = re.compile(  # Of a list, an array or a tuple.
    rf"\[(\s*{SYMBOL_REPR_START}.*)?\]|\(({SYMBOL_REPR_START}[^,]*,.*)?\)", re.DOTALL
)


def is_converted(series: Any) -> bool:
    """Check for the dtype to which Dask converts a column of Python objects."""
    return str(series.dtype) == "string"


def has_sequences(series: Any) -> bool | None:
    """Check whether the first cells are sequences as text; return None if there are no cells."""
    cells = series.dropna().iloc[:INFERENCE_ROW_COUNT].tolist()
    return all(map(SEQUENCE_REPR_PATTERN.fullmatch, cells)) if cells else None


def find_sequence_columns(frame: Any, options: ReadOptions) -> list[Any] | None:
    """List the selected columns that hold sequences as text; return None if there are no rows."""
    if not len(frame):
        return None
    keys = set(map(normalize_column_name, options.column))
    return [
        name
        for number, (name, series) in enumerate(frame.items(), 1)
        if not (keys or options.columns) or keys & {normalize_column_name(str(name)), str(number)}
        if is_converted(series) and has_sequences(series)
    ]


def parse_columns(frame: Any, names: list[Any]) -> Any:
    frame = frame.copy(deep=False)
    for name in names:
        frame[name] = parse_series(frame[name])
    return frame


def parse_series(series: Any) -> Any:
    return series.astype(object).map(_parse_cell, na_action="ignore")


def _parse_cell(cell: str) -> list[Any]:
    # The round trip rejects "['a' 'b']", the text of an array, which evaluates to ['ab'].
    with suppress(ValueError, SyntaxError, TypeError):
        if repr(sequence := ast.literal_eval(cell)) == cell:
            return list(sequence)
    raise InputError(
        f"Dask converted a sequence to the text {cell[:40]!r}: create the collection after"
        ' dask.config.set({"dataframe.convert-string": False}).'
    )
