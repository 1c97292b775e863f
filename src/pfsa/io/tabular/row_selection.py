"""Select a table's rows by the `where` option, and read their multiplicities from `count`."""

from collections import defaultdict

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.connection import FLOAT_TYPE_PATTERN, SqlTable, cast_to_text, quote_sql_string
from pfsa.io.dtypes import parse_numeric_tokens
from pfsa.io.number_syntax import is_number
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import NoRowsError

MAX_COUNT = 1 << 40  # Keeps sums of symbol counts exact in 64 bits.
MAX_LISTED_VALUES = 8


def select_rows(table: SqlTable, options: ReadOptions) -> None:
    """Restrict `table` to the rows that match `where` and whose `count` is not 0."""
    predicates = defaultdict(list)
    for name, value in options.conditions:
        column = table.get_column_index(name)
        predicates[column].append(_build_equality(f"c{column}", table.types[column], value))
    clauses = [f"({' OR '.join(alternatives)})" for alternatives in predicates.values()]
    if options.count:
        column = table.get_column_index(options.count)
        clauses.append(f"try_cast(c{column} AS DOUBLE) IS DISTINCT FROM 0")
    if not clauses:
        return
    examples = [_describe_first_values(table, column) for column in predicates]
    table.filter_rows(" AND ".join(clauses))
    if predicates and not table.fetch_head_cells(0):
        conditions = " and ".join(format_option("where", x) for x in options.where)
        raise NoRowsError(f"No row matches {conditions}; {'; '.join(examples)}.")


def read_row_counts(table: SqlTable, name: str, decimal: str | None) -> Ints:
    """Return the multiplicity of each cached row, from the column `name`."""
    cells = table.fetch_strings(f"c{table.get_column_index(name)}")
    options = ReadOptions(numbers="measurements", decimal="." if table.is_typed else decimal)
    invalid_cells = [x for x in cells.uniques.values() if x is None or not is_number(x)]
    counts = (
        []
        if invalid_cells
        else list(parse_numeric_tokens(cells, options, table.decimal_separator).uniques.values())
    )
    invalid_cells += [x for x in counts if not (0 < x <= MAX_COUNT and x % 1 == 0)]
    if invalid_cells:
        cell = "an empty cell" if invalid_cells[0] is None else repr(invalid_cells[0])
        raise InputError(
            f"{format_option('count')} needs integers from 0 to {MAX_COUNT:,}, but column"
            f" {name!r} has {cell}."
        )
    return cells.map_codes(counts, np.int64)


def _build_equality(expression: str, sql_type: str, value: str) -> str:
    literal = quote_sql_string(value)
    if value and (FLOAT_TYPE_PATTERN.fullmatch(sql_type) or sql_type.startswith(("BOOL", "TIME"))):
        return f"{expression} = try_cast({literal} AS {sql_type})"  # These have several spellings.
    return f"coalesce({cast_to_text(expression)}, '') = {literal}"


def _describe_first_values(table: SqlTable, column: int) -> str:
    values = list(dict.fromkeys(table.fetch_first_cells(column)))[:MAX_LISTED_VALUES]
    listed_values = ", ".join(repr(value[:40]) for value in values) or "no value"
    return f"column {table.get_column_name(column)!r} starts with {listed_values}"
