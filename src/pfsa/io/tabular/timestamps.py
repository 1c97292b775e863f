"""Fetch the times of a table's `order_by` columns, whether they are typed or text."""

import base64
import re

lazy import nanoarrow

from pfsa._utils.validation import InputError
from pfsa.io.connection import (
    FILE_PATH_SQL,
    FLOAT_TYPE_PATTERN,
    INTEGER_TYPE_PATTERN,
    SqlTable,
)
from pfsa.io.options import ReadOptions
from pfsa.io.timestamp_formats import MIDNIGHT_PATTERN, SECONDS_PER_DAY, is_date_and_clock
from pfsa.io.timestamps import (
    TextColumn,
    TimestampError,
    TimestampParser,
    Timestamps,
    create_text_column,
    infer_ticks_per_second,
)

TICKS_PER_SECOND = {"SECOND": 1, "MILLI": 10**3, "MICRO": 10**6, "NANO": 10**9}


def list_sort_keys(table: SqlTable, names: tuple[str, ...]) -> list[list[int]]:
    """List the columns of each sort key: one, or a date and then a time of day."""
    columns = list(map(table.get_column_index, names))
    cells = [next(iter(table.fetch_first_cells(x)), "") for x in columns[:2] if len(columns) > 1]
    n_joined = 2 if cells and is_date_and_clock(*cells) else 1
    return [columns[:n_joined], *([column] for column in columns[n_joined:])]


def build_text_sql(columns: list[int]) -> str:
    """Return SQL for the text of a sort key."""
    if len(columns) == 1:
        return f"c{columns[0]}::VARCHAR"
    date, clock = columns
    date_sql = f"regexp_replace(trim(c{date}::VARCHAR), '{MIDNIGHT_PATTERN.pattern}', '')"
    return f"{date_sql} || ' ' || nullif(trim(c{clock}::VARCHAR), '')"


def build_display_sql(table: SqlTable, columns: list[int]) -> str:
    """Return SQL for the text of a sort key, with a Parquet duration converted to seconds."""
    if ticks_per_second := _read_duration_unit(table, columns[0]):
        return f"(c{columns[0]} / {ticks_per_second})::VARCHAR"
    return build_text_sql(columns)


def parse_sort_key(
    table: SqlTable, columns: list[int], options: ReadOptions
) -> dict[str, Timestamps]:
    """Return the times in `columns`, for each format that matches every row."""
    text_sql = build_text_sql(columns)

    def get_text(row: int) -> str:
        query = f"SELECT coalesce({text_sql}, '') FROM cached LIMIT 1 OFFSET {row}"
        return str(table.run_query(query).fetchone()[0])

    texts = TextColumn(
        lambda sql: table.fetch_array(f"SELECT {sql} FROM (SELECT {text_sql} AS x FROM cached)"),
        get_text,
    )
    if len(columns) == 1 and (cells := table.get_loaded_cells(f"c{columns[0]}")):
        texts = create_text_column(cells)
    try:
        if len(columns) == 1 and (typed := _fetch_typed_times(table, columns[0])):
            return {"": typed}
        return TimestampParser(options).parse_column(texts)
    except TimestampError as error:
        names = " and ".join(repr(table.get_column_name(column)) for column in columns)
        raise InputError(f"In row {error.row + 1:,} of column {names}, {error}.") from None


def are_sorted_timestamps(cells: list[str]) -> bool:
    """Check whether `cells` are timestamps in non-decreasing order."""
    parser = TimestampParser(ReadOptions())
    try:
        candidates = parser.parse_column(create_text_column(cells))
    except TimestampError:
        return False
    return any((x.ticks[1:] >= x.ticks[:-1]).all() for x in candidates.values())


def _fetch_typed_times(table: SqlTable, column: int) -> Timestamps | None:
    """Fetch a column of numbers, dates, times or durations; return None for any other type."""
    cell = f"c{column}"
    sql_type = table.types[column]
    ticks_per_second = 0
    if re.match("DATE|TIME|INTERVAL", sql_type):
        ticks_per_second = 10**9 if sql_type.endswith("_NS") else 10**6
        cell = f"epoch_{'ns' if sql_type.endswith('_NS') else 'us'}({cell})"
    elif FLOAT_TYPE_PATTERN.fullmatch(sql_type):
        cell = f"nullif({cell}::DOUBLE, 'NaN')"
    elif not INTEGER_TYPE_PATTERN.fullmatch(sql_type):
        return None
    elif sql_type != "UBIGINT":
        cell = f"{cell}::BIGINT"
    query = f"SELECT min(rowid) FROM cached WHERE {cell} IS NULL"
    if (row := table.run_query(query).fetchone()[0]) is not None:
        raise TimestampError("the cell is empty", row)
    ticks = table.fetch_array(f"SELECT {cell} FROM cached")
    if not ticks_per_second:
        ticks_per_second = _read_duration_unit(table, column)
    is_time_of_day = re.match("TIME(?!STAMP)", sql_type)
    is_date = re.match("DATE|TIMESTAMP", sql_type)
    return Timestamps(
        ticks,
        ticks_per_second or infer_ticks_per_second(ticks[0]),
        SECONDS_PER_DAY if is_time_of_day else 0,
        kind="date" if is_date else "duration" if ticks_per_second else "number",
    )


def _read_duration_unit(table: SqlTable, column: int) -> int:
    """Return the ticks per second of a Parquet column of durations, or else 0.

    Parquet stores a duration as an integer. Its unit is only in the Arrow schema, which DuckDB
    does not decode.
    """
    if table.format_name != "Parquet" or table.types[column] != "BIGINT":
        return 0
    query = f"SELECT value FROM parquet_kv_metadata({FILE_PATH_SQL}) WHERE key = 'ARROW:schema'"
    if not (row := table.run_query(query).fetchone()):
        return 0
    try:
        schema = nanoarrow.ArrayStream.from_readable(base64.b64decode(row[0])).schema
    except RuntimeError, ValueError:
        raise InputError("The Arrow schema of the Parquet file is corrupt.") from None
    units = {x.name.strip(): x.unit.name for x in schema.fields if x.type.name == "DURATION"}
    name = table.names[column]
    return TICKS_PER_SECOND[units[name]] if name in units else 0
