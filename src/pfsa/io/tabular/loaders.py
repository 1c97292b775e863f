"""Open delimited text, Parquet, JSON Lines and data frames as a `SqlTable`."""

from collections import defaultdict
from itertools import zip_longest
from typing import Any

import numpy as np

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError
from pfsa.io.connection import FILE_PATH_SQL, SqlTable, quote_sql_string
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import NoRowsError
from pfsa.io.source import MAX_LINE_BYTES, SINGLE_COLUMN_DELIMITER, InputSource, NormalizedText
from pfsa.io.tabular.dialect import CsvDialect
from pfsa.io.tabular.row_cleaning import extract_body

FORMAT_NAMES = {
    ",": "CSV",
    "\t": "TSV",
    ";": "CSV with semicolons",
    SINGLE_COLUMN_DELIMITER: "a table of one column",
}


def open_delimited(
    text: NormalizedText,
    dialect: CsvDialect,
    is_ragged: bool,
    kind: str | None = None,
    keep_empty_rows: bool = False,
) -> SqlTable:
    """Open delimited text. With `is_ragged`, a row may have fewer cells than the header."""
    delimiter = dialect.delimiter
    if dialect.has_numeric_names:
        warn_user(
            "Read the first row as the header, because only its numbers increase;"
            f" {format_option('header', False)} reads it as data."
        )
    body = extract_body(text, dialect, keep_empty_rows)
    if not body:
        raise NoRowsError("The table has no rows below its header.")
    kind = kind or FORMAT_NAMES.get(delimiter, "a table")
    table = open_csv_rows(body, kind, delimiter, dialect.names, is_ragged)
    table.decimal_separator = {";": ",", ",": "."}.get(delimiter)
    return table


def open_csv_rows(
    rows: bytes | memoryview, kind: str, delimiter: str, names: list[str], is_ragged: bool
) -> SqlTable:
    """Open rows of data that are quoted as in RFC 4180, with every cell as a string."""
    table = SqlTable(kind, False, rows)
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(names)))
    table.create_view(
        f"""read_csv({FILE_PATH_SQL}, auto_detect = false, header = false,
        delim = {quote_sql_string(delimiter)}, quote = '"', escape = '"', new_line = '\\n',
        columns = {{{columns}}}, max_line_size = {MAX_LINE_BYTES}, buffer_size = {MAX_LINE_BYTES},
        null_padding = {is_ragged}, parallel = {not is_ragged}, hive_partitioning = false)""",
        names,
        ["VARCHAR"] * len(names),
    )
    return table


def is_empty_row_a_gap(options: ReadOptions) -> bool:
    """Check whether an empty row is a missing symbol; it cannot be if rows need a key or label."""
    has_keys = options.group_by or options.order_by or options.label or options.count
    has_sequence_cells = options.columns or options.separator or options.traces
    return not (has_keys or has_sequence_cells or options.symbols in ("chars", "words"))


def open_parquet(source: InputSource) -> SqlTable:
    table = SqlTable("Parquet", True, source.path or source.raw_bytes)
    table.create_view(f"read_parquet({FILE_PATH_SQL}, hive_partitioning = false)")
    return table


def open_json(text: NormalizedText, decimal: str | None) -> SqlTable:
    """Open JSON objects as strings; their numbers get the `decimal` separator."""
    table = SqlTable("JSON Lines", False, text)
    table.decimal_separator = "."
    objects = f"read_json_objects({FILE_PATH_SQL}, hive_partitioning = false)"
    keys = table.run_query(
        f"SELECT key, type, value::VARCHAR FROM"
        f" json_each((SELECT json_group_structure(json) FROM {objects}))"
        " WHERE key != '' AND fullkey LIKE '$.%' ORDER BY id"
    ).fetchall()
    if not keys:
        raise InputError("The input cannot be read as JSON Lines: every record must be an object.")
    # As strings, cells are parsed as in CSV; DuckDB would guess the format of dates.
    sql_types = {key: "VARCHAR[]" if kind == "ARRAY" else "VARCHAR" for key, kind, _ in keys}
    aliases = {key: f"c{i}" for i, key in enumerate(sql_types)}
    spellings = defaultdict(list)
    for key in sql_types:
        spellings[key.lower()].append(key)
    scans: list[str] = []
    for layer in zip_longest(*spellings.values()):  # One scan takes one spelling of each key.
        layer_keys = list(filter(None, layer))
        columns = ", ".join(f"{quote_sql_string(key)}: '{sql_types[key]}'" for key in layer_keys)
        scans.append(
            f"read_json({FILE_PATH_SQL}, hive_partitioning = false, columns = {{{columns}}})"
            f" AS t{len(scans)}({', '.join(aliases[key] for key in layer_keys)})"
        )
    joined_scans = " POSITIONAL JOIN ".join(scans)
    expressions = {}
    for group in spellings.values():  # Spellings that share no record are one column.
        cells = [aliases[key] for key in group]
        n_values = " + ".join(f"({cell} NOT NULL)::INT" for cell in cells)
        overlap_query = f"SELECT 1 FROM {joined_scans} WHERE {n_values} > 1 LIMIT 1"
        if len(group) > 1 and not table.run_query(overlap_query).fetchone():
            expressions[group[0]] = f"coalesce({', '.join(cells)})"
        else:
            expressions |= dict(zip(group, cells, strict=True))
    for key, _, structure in keys:
        if decimal == "," and structure == '"DOUBLE"' and key in expressions:
            expressions[key] = f"replace({expressions[key]}, '.', ',')"
    table.create_view(
        f"(SELECT {', '.join(expressions.values())} FROM {joined_scans})", list(expressions)
    )
    return table


def _convert_pandas_objects(column: Any) -> Any:
    """Convert the cells that DuckDB cannot read: categories such as intervals, and NumPy arrays."""
    if hasattr(column, "cat"):
        categories = column.cat.categories
        return column.cat.rename_categories(str) if hasattr(categories, "left") else column
    if np.ndarray in set(map(type, column)):
        return column.map(lambda x: x.tolist() if isinstance(x, np.ndarray) else x)
    return column


def open_frame(frame: Any) -> SqlTable:
    names = None
    if hasattr(frame, "set_axis"):  # In pandas, names may be anything, and an index may have one.
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        names = list(map(str, frame.columns))
        frame = frame.set_axis([f"c{i}" for i in range(len(names))], axis=1)
        for name, dtype in frame.dtypes.items():
            if dtype.name in ("category", "object"):
                frame[name] = _convert_pandas_objects(frame[name])
    table = SqlTable("a data frame", True, frame)
    table.create_view("frame", names)
    return table
