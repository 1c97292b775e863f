"""Write results to standard output as text, JSON or CSV."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import TextIO

from pfsa._utils.formatting import format_table
from pfsa.cli.console import escape_unprintable, progress_bar
lazy from pfsa._utils.arrays import Array
lazy from pfsa.sequences.factorization import factorize_values

FORMULA_PATTERN = re.compile(r"\s*(?![-+]?[\d.]+([eE][-+]?\d+)?\Z)[-+=@]")
# Spreadsheets may split at semicolons, which csv.writer does not quote.
NEEDS_QUOTES = re.compile(r'[",;\n]')


def print_text(text: str) -> None:
    """Print `text` with terminal control characters escaped."""
    progress_bar.clear()
    print(escape_unprintable(text))


def print_json(value: object) -> None:
    """Print one line of JSON. Arrays become lists; NaN and infinity, which JSON lacks, null."""
    print_text(json.dumps(_to_json_value(value)))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [[escape_unprintable(str(cell).replace("\n", r"\n")) for cell in row] for row in rows]
    print_text(format_table(cells))


def write_csv(rows: Iterable[Sequence[object]], file: TextIO | None = None) -> None:
    """Write `rows`, the header first, escaping formulas and control characters."""
    progress_bar.clear()
    (file or sys.stdout).writelines(",".join(map(_format_csv_cell, row)) + "\n" for row in rows)


def write_columns(batches: Iterable[Mapping[str, Array]], as_json: bool = False) -> None:
    """Write batches of rows, each a dict of arrays, as one CSV table or as JSON Lines."""
    # Row by row, csv.writer takes 1.6 times as long, and json.dumps 3 times.
    for batch_index, batch in enumerate(batches):
        if as_json:
            prefixes = [f"{json.dumps(name)}: " for name in batch]
            prefixes = ["{" + prefixes[0], *(", " + prefix for prefix in prefixes[1:])]
        else:
            prefixes = ["", *[","] * (len(batch) - 1)]
            if batch_index == 0:
                write_csv([list(batch)])
        format_cell = _format_json_cell if as_json else _format_csv_cell
        columns = map(_format_column, batch.values(), prefixes, repeat(format_cell))
        line_endings = repeat("}\n" if as_json else "\n")
        if sys.stdout.isatty():
            progress_bar.clear()
        sys.stdout.write("".join(chain.from_iterable(zip(*columns, line_endings, strict=False))))


def _format_column(
    column: Array, prefix: str, format_cell: Callable[[object], str]
) -> Iterable[str]:
    """Format each cell after `prefix`. Most values recur, so each is formatted once."""
    factorized = factorize_values(column)
    texts = {key: prefix + format_cell(value) for key, value in factorized.uniques.items()}
    return map(texts.__getitem__, factorized.codes.tolist())


def _format_json_cell(value: object) -> str:
    return str(value) if type(value) is int else json.dumps(_to_json_value(value))


def _format_csv_cell(value: object) -> str:
    cell = escape_csv_cell(value)
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    return '"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell


def escape_csv_cell(value: object) -> object:
    """Escape control characters, prefix a formula with an apostrophe, and map NaN to None."""
    if isinstance(value, str):
        return escape_unprintable(f"'{value}" if FORMULA_PATTERN.match(value) else value)
    return None if isinstance(value, float) and math.isnan(value) else value


def _to_json_value(value: object) -> object:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
