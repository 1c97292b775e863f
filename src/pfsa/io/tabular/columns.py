"""Select a table's columns and extract the symbols from their cells."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.connection import FLOAT_TYPE_PATTERN, HEAD_ROW_COUNT, INTEGER_TYPE_PATTERN, SqlTable
from pfsa.io.dataset import decode_values
from pfsa.io.dtypes import (
    detect_decimal_separator,
    get_missing_tokens,
    mask_default_missing_tokens,
    parse_numeric_tokens,
)
from pfsa.io.formats.text import LONG_LINE_LENGTH, tokenize_text
from pfsa.io.number_syntax import are_grouped_decimals, is_number
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import RawValues, strip_row_padding
from pfsa.io.tabular.cells import (
    ARROW_SEPARATORS,
    are_list_cells,
    detect_cell_separator,
    split_at_separator,
    split_cells,
    split_list_cell,
)
from pfsa.io.tabular.dialect import list_range_candidates
from pfsa.io.tabular.timestamps import are_sorted_timestamps
from pfsa.sequences.factorization import Factorized

SAMPLE_COLUMN_COUNT = 20
LIST_TYPE_PATTERN = re.compile(r"(.*)\[\d*\]")
TIMESTAMP_PATTERN = re.compile(r"\d:\d\d|\d[-/. ]\w+[-/. ]\d|\d, \d{4}")


class ColumnCells(NamedTuple):
    values: RawValues
    counts: Ints | None  # The symbol count per row; None if it is always 1.
    unit: str | None = None  # The symbol unit, if each cell is a sequence as text.


def infer_symbol_column(table: SqlTable, options: ReadOptions) -> int:
    """Find the one column that is not empty, an index, a timestamp or named by another option."""
    reserved_names = [
        *options.group_by,
        *options.metadata_columns,
        *options.order_by,
        options.label,
    ]
    reserved = {table.get_column_index(name) for name in [*reserved_names, options.count] if name}
    head_cells = {
        i: table.fetch_first_cells(i) for i in range(len(table.names)) if i not in reserved
    }
    non_empty = [i for i, cells in head_cells.items() if cells]
    candidates = [
        i for i in non_empty if len(head_cells) == 1 or not _is_index_column(head_cells[i])
    ]
    filtered = {table.get_column_index(name) for name, _ in options.conditions}
    candidates = [i for i in candidates if i not in filtered] or candidates
    if not candidates and len(non_empty) > 1:
        candidates = non_empty
    if not candidates:
        raise InputError("The table has no column of symbols.")
    if len(candidates) > 1:
        raise InputError(
            f"Choose the symbols with {format_option('column')} (in an event log, add"
            f" {format_option('group_by')} and {format_option('order_by')})"
            f" or with {format_option('columns', 'FIRST:LAST')}; the columns are"
            f" {table.format_column_names(non_empty)}."
        )
    return candidates[0]


def parse_column_range(table: SqlTable, columns: str) -> list[int]:
    for first, last in list_range_candidates(columns):
        start = table.find_column(first)
        stop = table.find_column(last)
        if start is not None and stop is not None:
            step = 1 if start <= stop else -1
            return list(range(start, stop + step, step))
    names = table.format_column_names(list(range(len(table.names))))
    raise InputError(
        f"{format_option('columns')} {columns!r} is not FIRST:LAST among the columns {names}."
    )


def cache_column_range(table: SqlTable, columns: list[int], other_columns: list[int]) -> None:
    """Cache `columns` as one list per row: DuckDB takes superlinear time for a very wide table."""
    sql_type = _find_common_type(table, columns)
    cells = (f"c{i}" if table.types[i] == sql_type else f"c{i}::{sql_type}" for i in columns)
    table.cache_columns(
        columns[:SAMPLE_COLUMN_COUNT] + other_columns, f"[{', '.join(cells)}] AS row_cells"
    )


def _find_common_type(table: SqlTable, columns: list[int]) -> str:
    sql_types = {table.types[column] for column in columns}
    is_numeric = all(
        INTEGER_TYPE_PATTERN.fullmatch(sql_type) or FLOAT_TYPE_PATTERN.fullmatch(sql_type)
        for sql_type in sql_types
    )
    sql_type = sql_types.pop() if len(sql_types) == 1 else "DOUBLE" if is_numeric else "VARCHAR"
    return "VARCHAR" if sql_type.startswith("ENUM") else sql_type


def read_column_range(table: SqlTable, columns: list[int], options: ReadOptions) -> ColumnCells:
    """Read one sequence per row from `columns`, after `cache_column_range`."""
    head_cells = [x for i in columns[:SAMPLE_COLUMN_COUNT] for x in table.fetch_first_cells(i)]
    sql_type = _find_common_type(table, columns)
    values = _fetch_symbols(table, "unnest(row_cells)", sql_type, head_cells, options)
    row_lengths = np.full(len(values) // len(columns), len(columns))
    values, counts = strip_row_padding(values, row_lengths)
    return ColumnCells(values, counts)


def read_column(
    table: SqlTable, column: int, options: ReadOptions, label_strings: frozenset[str]
) -> ColumnCells:
    """Read one symbol per row, or one sequence per row if the cells are lists or sequences."""
    expression = f"c{column}"
    sql_type = table.types[column]
    if list_match := LIST_TYPE_PATTERN.fullmatch(sql_type):
        if list_match[1].endswith("]") or list_match[1].startswith(("STRUCT", "MAP")):
            raise InputError(
                f"The lists in column {table.get_column_name(column)!r} contain lists or records,"
                " not symbols."
            )
        counts = table.fetch_array(f"SELECT coalesce(len({expression}), 0) FROM cached")
        return ColumnCells(
            _fetch_symbols(table, f"unnest({expression})", list_match[1], [], options), counts
        )
    head_cells = table.fetch_first_cells(column)
    if options.separator:
        split_cell = partial(split_at_separator, separator=options.separator)
        return _read_split_cells(table, column, split_cell, options)
    are_labels = sum(cell in label_strings for cell in head_cells) > len(head_cells) / 2
    must_infer_unit = options.symbols is None and not are_labels
    is_words = options.symbols == "words"
    list_cells = [cell for cell in head_cells if cell not in get_missing_tokens(options)]
    if (must_infer_unit or is_words) and are_list_cells(list_cells, is_words):
        return _read_split_cells(table, column, split_list_cell, options)
    unit = options.symbols or _infer_unit_from_labels(head_cells, label_strings)
    unit = unit or (None if options.group_by else _detect_cell_unit(head_cells))
    if must_infer_unit:
        _reject_unsplit_cells(table, column, head_cells, unit, options)
    if unit in (None, "lines"):
        return ColumnCells(_fetch_symbols(table, expression, sql_type, head_cells, options), None)
    texts = decode_values(
        table.fetch_strings(f"replace({expression}::VARCHAR, chr(10), ' ')")
    ).tolist()
    text = "".join(f"{text or ''}\n" for text in texts).encode()
    values, counts = tokenize_text(text, head_cells, str(unit), options)
    if isinstance(values, Factorized) and unit == "words":
        values = parse_numeric_tokens(values, options)
    if (counts == 1).all() and not options.traces:
        return ColumnCells(values, None)
    return ColumnCells(values, counts, unit)


def _read_split_cells(
    table: SqlTable,
    column: int,
    split_cell: Callable[[str], list[str | None]],
    options: ReadOptions,
) -> ColumnCells:
    cells = table.fetch_strings(f"c{column}")
    symbols, counts = split_cells(
        cells if table.is_typed else mask_default_missing_tokens(cells, options), split_cell
    )
    return ColumnCells(parse_numeric_tokens(symbols, options), counts, "words")


def _reject_unsplit_cells(
    table: SqlTable, column: int, cells: list[str], unit: str | None, options: ReadOptions
) -> None:
    """Reject cells that may be sequences with a separator at which `unit` does not split."""
    separator = detect_cell_separator(cells, is_sequence_expected=True)
    if separator is None or (unit == "words" and separator in ",; "):
        return
    if options.group_by:
        keys = ", ".join(f"c{table.get_column_index(name)}" for name in options.group_by)
        query = f"SELECT count(DISTINCT ({keys})) = count(*) FROM"
        relations = f"(FROM cached LIMIT {HEAD_ROW_COUNT})", "cached"
        is_sequence_expected = all(table.fetch_array(f"{query} {x}")[0] for x in relations)
    else:
        is_sequence_expected = bool(
            options.traces or options.count or options.label or separator in ARROW_SEPARATORS
        )
    if is_sequence_expected or detect_cell_separator(cells, False) == separator:
        example = next(cell for cell in cells if separator in cell)
        raise InputError(
            f"A cell such as {example[:40]!r} in column {table.get_column_name(column)!r} may be a"
            f" sequence (give {format_option('separator', separator)}) or one symbol (give"
            f" {format_option('symbols', 'lines')})."
        )


def _fetch_symbols(
    table: SqlTable, expression: str, sql_type: str, head_cells: list[str], options: ReadOptions
) -> RawValues:
    may_be_numeric = INTEGER_TYPE_PATTERN.fullmatch(sql_type) or not table.is_typed
    decimal_separator = (
        detect_decimal_separator(head_cells, options, table.decimal_separator)
        if may_be_numeric
        else None
    )
    if decimal_separator:
        numbers = table.fetch_numbers(expression, decimal_separator, get_missing_tokens(options))
        if numbers is not None:
            return numbers
    values = table.fetch_values(expression, sql_type)
    if table.is_typed or not isinstance(values, Factorized):
        return values
    return parse_numeric_tokens(
        mask_default_missing_tokens(values, options), options, table.decimal_separator
    )


def _infer_unit_from_labels(cells: list[str], label_strings: frozenset[str]) -> str | None:
    """Return "words" if most cells are not labels of the model, but sequences of its labels."""
    unknown_cells = [cell for cell in cells if cell not in label_strings]
    words = {word for cell in unknown_cells for word in cell.split()}
    return "words" if len(unknown_cells) > len(cells) / 2 and words <= label_strings else None


def _detect_cell_unit(cells: list[str]) -> str | None:
    """Return the symbol unit if the cells are sequences: recurring words, or long strings."""
    if not cells or are_grouped_decimals(cells):
        return None
    rows = [re.split(r"[\s,;]+", cell) for cell in cells if not is_number(cell)]
    has_recurring_words = sum(len(set(row)) for row in rows) < 0.7 * sum(map(len, rows))
    has_number_lists = (
        sum(len(row) > 2 and all(map(is_number, row)) for row in rows) > len(cells) / 2
    )
    if has_recurring_words or has_number_lists:
        return "words"
    is_long = median(map(len, cells)) >= LONG_LINE_LENGTH and len(set(cells)) > len(cells) / 2
    return "chars" if is_long and sum(len(row) > 1 for row in rows) <= len(cells) / 4 else None


def _is_index_column(cells: list[str]) -> bool:
    """Check whether a column starts with sorted timestamps or evenly increasing numbers."""
    if TIMESTAMP_PATTERN.search(cells[0]):
        return are_sorted_timestamps(cells)
    try:
        steps = np.array(
            [float(current) - float(previous) for previous, current in pairwise(cells)]
        )
    except ValueError:
        return False
    return bool(len(steps) and (steps > 0).all() and np.allclose(steps, steps[0]))
