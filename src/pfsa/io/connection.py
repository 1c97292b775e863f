"""Query a table in DuckDB. Columns are named by index, so no user text enters a query."""

import copy
import glob
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from pfsa._utils.arrays import Array
from pfsa._utils.validation import InputError
from pfsa.io.hash_index import find_hash_indices
from pfsa.io.options import find_column
from pfsa.io.ragged import RawValues
from pfsa.io.temporary_files import TemporaryCopy
from pfsa.sequences.factorization import Factorized, factorize_values

HEAD_ROW_COUNT = 500
MIN_SQL_FACTORIZATION_ROWS = 1 << 14  # Fewer rows take less time in Python than planning queries.
INTEGER_TYPE_PATTERN = re.compile(r"U?(TINY|SMALL|BIG)?INT(EGER)?")
FLOAT_TYPE_PATTERN = re.compile(r"FLOAT|DOUBLE|DECIMAL.*\)")
DUCKDB_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "pandas_analyze_sample": 1 << 62,  # Typed from a sample, a rare 0.4 among integers would be 0.
    "enable_external_file_cache": False,  # Temporary copies reuse their paths.
    # Queries run in the calling thread, which takes less CPU time and leaves no thread at a fork.
    "threads": 1,
    "async_threads": 0,
    "disabled_optimizers": "late_materialization",  # It takes 1 ms to plan each LIMIT.
    "temp_directory": "",  # Spill files have names, so a signal would leave them on disk.
}
FILE_PATH_SQL = "path_of('table')"  # Replaced in each query; no quoted string can contain it.
MAX_SNAPSHOT_BYTES = 1 << 30


@cache
def get_database() -> duckdb.DuckDBPyConnection:
    """Return this process's DuckDB instance, in which each table opens its own cursor."""
    return duckdb.connect(config=DUCKDB_SETTINGS).execute("SET GLOBAL TimeZone = 'UTC'")


if hasattr(os, "register_at_fork"):  # Another thread may hold the instance's locks at a fork.
    os.register_at_fork(after_in_child=get_database.cache_clear)


@dataclass(frozen=True)
class FileVersion:
    """A file that is too large to keep in memory, and its status when it was read."""

    path: Path
    size: int
    modified_ns: int

    @classmethod
    def from_path(cls, path: Path) -> FileVersion:
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class TableSnapshot:
    """The state needed to reopen a table. It has no connection, so it pickles and forks."""

    format_name: str
    is_typed: bool
    content: Any  # As for `SqlTable`, but with a `FileVersion` instead of a `Path`.
    scan: str
    names: list[str]
    types: list[str]

    def open_table(self) -> SqlTable:
        content = self.content
        if isinstance(content, FileVersion):
            if FileVersion.from_path(content.path) != content:
                raise InputError(f"{content.path} has changed since it was read: read it again.")
            content = content.path
        table = SqlTable(self.format_name, self.is_typed, content)
        table.create_view(self.scan, self.names, self.types)
        return table


class SqlTable:
    """A table whose column i is `c{i}`, both in `source_sql` and in the relation `cached`.

    `cached` has the columns that `cache_columns` selected. Other tables do not see it.
    """

    source_sql: str  # The table expression for all rows.
    names: list[str]
    types: list[str]
    n_cached_rows: int

    def __init__(self, kind: str, is_typed: bool, content: Any) -> None:
        """Connect to `content`: a path or buffer (`FILE_PATH_SQL`) or a data frame (`frame`)."""
        self.format_name = kind
        self.is_typed = is_typed  # If so, string cells are never parsed as numbers.
        self.decimal_separator: str | None = None
        self._content = content
        self._temporary_copy: TemporaryCopy | None = None
        self._cursor = get_database().cursor()
        self._path_sql = "NULL"
        self._cache_statement: str | None = None  # Set until `cached` is created.
        if hasattr(content, "columns"):
            self._call_duckdb(self._cursor.register, "frame", content)
            return
        if not isinstance(content, Path):
            self._temporary_copy = TemporaryCopy()
            self._temporary_copy.file.write(content)
            self._temporary_copy.file.flush()
            content = self._temporary_copy.path
        self._path_sql = quote_sql_string(glob.escape(str(content.absolute())))

    def take_snapshot(self) -> TableSnapshot:
        """Capture the table, so that later changes to its file or data frame do not affect it."""
        content = self._content
        if isinstance(content, Path):
            version = FileVersion.from_path(content)
            content = version if version.size > MAX_SNAPSHOT_BYTES else np.fromfile(content, "u1")
        elif isinstance(content, memoryview):
            content = np.frombuffer(content, np.uint8)  # Unlike the view, it pickles.
        elif hasattr(content, "columns"):
            content = copy.copy(content)  # Data frames copy their cells on write.
        return TableSnapshot(
            self.format_name, self.is_typed, content, self._scan, self.names, self.types
        )

    def create_view(
        self, scan: str, names: list[str] | None = None, types: list[str] | None = None
    ) -> None:
        """Define the rows and columns from the SQL table expression `scan`."""
        if names is None or types is None:
            columns = self._fetch_rows(f"DESCRIBE FROM {scan}")
            names = names or [name for name, *_ in columns]
            types = [sql_type for _, sql_type, *_ in columns]
        self.names = [name.strip() for name in names]
        self.types = types
        self._scan = scan
        self.source_sql = f"{scan} AS scanned({', '.join(f'c{i}' for i in range(len(types)))})"
        self._head_cells: dict[str, list[str]] = {}  # By SQL name, with "" for null.

    def filter_rows(self, predicate: str) -> None:
        """Restrict the table to the rows that satisfy the SQL `predicate`."""
        self.create_view(f"(FROM {self.source_sql} WHERE {predicate})", self.names, self.types)

    def run_query(self, query: str) -> Any:
        if self._cache_statement and "FROM cached" in query:
            self._create_cache()
        return self._call_duckdb(self._cursor.execute, query.replace(FILE_PATH_SQL, self._path_sql))

    def fetch_arrays(self, query: str) -> list[Array]:
        """Return the columns of a query whose cells are never null."""
        return list(map(np.asarray, self._call_duckdb(self.run_query(query).fetchnumpy).values()))

    def fetch_array(self, query: str) -> Array:
        return self.fetch_arrays(query)[0]

    def find_column(self, name: str) -> int | None:
        return find_column(self.names, name)

    def get_column_index(self, name: str) -> int:
        if (index := self.find_column(name)) is None:
            names = self.format_column_names(list(range(len(self.names))))
            raise InputError(f"No column is named {name!r}; the columns are {names}.")
        return index

    def get_column_name(self, column: int) -> str:
        """Return the name or number by which `find_column` identifies `column`."""
        name = self.names[column]
        return name if name and self.names.count(name) == 1 else str(column + 1)

    def format_column_names(self, columns: list[int]) -> str:
        is_truncated = len(columns) > 20
        listed_columns = [*columns[:17], columns[-1]] if is_truncated else columns
        names = [repr(self.get_column_name(column)[:40]) for column in listed_columns]
        return ", ".join([*names[:-1], "...", names[-1]] if is_truncated else names)

    def fetch_first_cells(self, column: int) -> list[str]:
        """Return the column's non-empty cells in the first `HEAD_ROW_COUNT` rows, as strings."""
        return list(filter(None, map(str.strip, self.fetch_head_cells(column))))

    def fetch_head_cells(self, column: int) -> list[str]:
        """Return the column's cell in each of the first rows, as an unstripped string."""
        if f"c{column}" not in self._head_cells:
            self._load_head_cells(range(len(self.names)))  # One scan serves all columns.
        return self._head_cells[f"c{column}"]

    def get_loaded_cells(self, expression: str) -> list[str] | None:
        """Return the cells of `expression` if it is a column whose first rows are all its rows."""
        cells = self._head_cells.get(expression, [])
        return cells if len(cells) == self.n_cached_rows else None

    def cache_columns(self, columns: list[int], *expressions: str) -> None:
        """Load `columns` and named SQL `expressions` into `cached`, in one pass over the file."""
        columns = sorted(set(columns))
        self._load_head_cells([i for i in columns if f"c{i}" not in self._head_cells])
        selection = ", ".join([*(f"c{column}" for column in columns), *expressions])
        self._cache_statement = (
            f"CREATE OR REPLACE TEMP TABLE cached AS SELECT {selection} FROM {self.source_sql}"
        )
        self.n_cached_rows = len(self.fetch_head_cells(columns[0]))
        # Statements dominate the time for a small table, which often needs only its first rows.
        if self.n_cached_rows == HEAD_ROW_COUNT:
            self._create_cache()

    def fetch_values(self, expression: str, sql_type: str) -> RawValues:
        """Fetch `expression` as an array if `sql_type` is a float type, or else factorized."""
        if FLOAT_TYPE_PATTERN.fullmatch(sql_type):
            return self.fetch_array(f"SELECT coalesce({expression}::DOUBLE, 'NaN') FROM cached")
        return restore_cell_type(self.fetch_strings(expression), sql_type)

    def fetch_strings(self, expression: str) -> Factorized:
        """Fetch `expression` as stripped strings, with None for empty cells."""
        cells = f"(SELECT coalesce({expression}::VARCHAR, '') AS x FROM cached)"
        is_large = self.n_cached_rows >= MIN_SQL_FACTORIZATION_ROWS or "unnest" in expression
        strings = self._factorize_by_hash(cells) if is_large else None
        if strings is None:
            texts = self.get_loaded_cells(expression) or self.fetch_array(f"FROM {cells}")
            strings = factorize_values(texts)
        return Factorized(
            strings.codes, {code: text.strip() or None for code, text in strings.uniques.items()}
        )

    def fetch_numbers(
        self, expression: str, decimal_separator: str, missing_tokens: set[str]
    ) -> Array | None:
        """Fetch floats, with NaN for `missing_tokens`; return None if a cell is neither."""
        normalized = "x" if decimal_separator == "." else "translate(x, ',.', '.!')"
        literals = ", ".join(map(quote_sql_string, sorted({"", *missing_tokens})))
        fallback = f"if(x IS NULL OR trim(x::VARCHAR) IN ({literals}), 'NaN', 'invalid')::DOUBLE"
        cells = f"(SELECT {expression} AS x FROM cached)"
        try:
            return self.fetch_array(
                f"SELECT coalesce(try_cast({normalized} AS DOUBLE), {fallback}) FROM {cells}"
            )
        except InputError:
            return None

    def _create_cache(self) -> None:
        statement = str(self._cache_statement)
        self._cache_statement = None
        (self.n_cached_rows,) = self.run_query(statement).fetchone()

    def _load_head_cells(self, columns: Sequence[int]) -> None:
        if not columns:
            return
        # With a function such as `trim` per column, planning takes quadratic time.
        selection = ", ".join(
            f"c{i}" if self.types[i] == "VARCHAR" else f"c{i}::VARCHAR" for i in columns
        )
        rows = self._fetch_rows(f"SELECT {selection} FROM {self.source_sql} LIMIT {HEAD_ROW_COUNT}")
        for offset, i in enumerate(columns):
            self._head_cells[f"c{i}"] = [row[offset] or "" for row in rows]

    def _factorize_by_hash(self, cells: str) -> Factorized | None:
        """Factorise the column `x` of `cells`; return None if two strings have the same hash."""
        uniques, hashes = self.fetch_arrays(
            f"SELECT x, hash(x) FROM (SELECT DISTINCT x FROM {cells})"
        )
        row_hashes = self.fetch_array(f"SELECT hash(x) FROM {cells}")
        codes = np.empty(len(row_hashes), np.uint32)
        if not find_hash_indices(hashes, row_hashes, codes):
            return None
        return Factorized(codes, dict(enumerate(uniques.tolist())))

    def _fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(self._call_duckdb(self.run_query(query).fetchall))

    def _call_duckdb(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function`, raising DuckDB's errors as `InputError` or `KeyboardInterrupt`."""
        try:
            return function(*arguments)
        except (duckdb.Error, RuntimeError, UnicodeDecodeError) as error:
            if isinstance(error, duckdb.InterruptException) or "Query interrupted" in str(error):
                raise KeyboardInterrupt from None
            if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                get_database.cache_clear()  # These errors invalidate the instance.
            raise InputError(self._format_error(str(error))) from error

    def _format_error(self, message: str) -> str:
        if line := re.search(r"CSV Error on Line: (\d+)", message):
            location = f"Row {int(line[1]):,} below the header"
            if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
                comparison = "more" if int(counts[2]) > int(counts[1]) else "fewer"
                return f"{location} has {comparison} than the table's {counts[1]} cells."
            if "quote" in message.partition("Possible")[0]:
                return f"{location} has a quotation mark that is not closed."
        cause = message.partition("\n")[0].partition("Error: ")[2] or message.partition("\n")[0]
        cause = re.sub(r' in file ".*?",', "", cause)
        if self._temporary_copy:
            cause = cause.replace(str(self._temporary_copy.path), "")
        cause = cause[:200].rstrip(". ")
        return f"The input cannot be read as {self.format_name} ({cause})."


def restore_cell_type(strings: Factorized, sql_type: str) -> Factorized:
    """Convert cells that were fetched as strings to booleans or numbers, if `sql_type` is such."""
    convert: Callable[[str], object]
    if sql_type == "BOOLEAN":
        convert = "true".__eq__
    elif INTEGER_TYPE_PATTERN.fullmatch(sql_type):
        convert = int
    elif FLOAT_TYPE_PATTERN.fullmatch(sql_type):
        convert = float
    else:
        return strings
    return Factorized(
        strings.codes, {code: x and convert(x) for code, x in strings.uniques.items()}
    )


def quote_sql_string(text: str) -> str:
    """Quote `text` as a SQL string literal."""
    if re.search(r"[\0\ud800-\udfff]", text):
        raise InputError(f"{text!r} contains a NUL or surrogate character.")
    return "'" + text.replace("'", "''") + "'"


def cast_to_text(expression: str) -> str:
    """Return SQL for `expression` as a trimmed string, or null if that is empty."""
    return f"nullif(trim({expression}::VARCHAR), '')"
