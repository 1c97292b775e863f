"""Detect the delimiter and the header row of a delimited table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from statistics import mode
from typing import NamedTuple

from pfsa.io.dtypes import DEFAULT_MISSING_TOKENS, get_missing_tokens
from pfsa.io.number_syntax import is_number
from pfsa.io.options import ReadOptions, normalize_column_name
from pfsa.io.source import HEAD_SIZE, SINGLE_COLUMN_DELIMITER, NormalizedText
from pfsa.io.tabular.header import count_unit_rows, is_numeric_header, is_word_header
from pfsa.io.tabular.literal_quotes import escape_literal_quotes

DELIMITERS = ["\t", ";", ",", "|", " ", SINGLE_COLUMN_DELIMITER]
COMMENT_PATTERN = re.compile(r"^#|: ")
COLUMN_NAME_PATTERN = re.compile(r"[^,;\t]{1,39}")
MAX_SAMPLE_ROWS = 300
MAX_TITLE_ROWS = 50


class Row(NamedTuple):
    """A parsed row, which spans the lines from `first_line` up to `next_line`."""

    cells: list[str]  # Without trailing empty cells.
    n_columns: int  # The cell count, including trailing empty cells.
    first_line: int
    next_line: int


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    names: list[str]  # Empty strings where there is no header.
    n_skipped_lines: int  # The lines of titles, header and units.
    header_line: int = 0
    units: list[str] = field(default_factory=list)
    has_numeric_names: bool = False  # If so, the header was inferred from the order of numbers.


def detect_dialect(
    text: NormalizedText, options: ReadOptions, is_known_table: bool
) -> CsvDialect | None:
    """Detect a table with a header, preferring a dialect that has the requested columns."""
    if options.header is False:
        return None
    candidates = _list_dialect_candidates(text)
    if dialect := _find_requested_dialect(candidates, options):
        return dialect
    for candidate in candidates:
        if candidate.delimiter == SINGLE_COLUMN_DELIMITER:
            return candidate.detect_single_column_dialect(options, is_known_table)
        if candidate.delimiter == " ":  # A single column may well hold spaces.
            is_regular = (
                candidate.regularity == 1 and len(candidate.rows) > 4 and not is_known_table
            )
        else:
            is_regular = candidate.regularity >= (0.5 if is_known_table else 0.9)
        first_row = next(candidate.iterate_header_candidates(), None)
        if not (is_regular and first_row):
            continue
        if options.header or candidate.is_header(first_row):
            return candidate.create_dialect(first_row, options)
        if (
            is_known_table
            and not options.symbols
            and is_numeric_header(first_row.cells, candidate.list_cells_below(first_row))
        ):
            return replace(candidate.create_dialect(first_row, options), has_numeric_names=True)
    return None


def detect_requested_dialect(text: NormalizedText, options: ReadOptions) -> CsvDialect | None:
    """Detect a header that has all the columns that `options` names, if it names any."""
    return _find_requested_dialect(_list_dialect_candidates(text), options)


def detect_headerless_dialect(text: NormalizedText) -> CsvDialect | None:
    """Detect a table without a header, whose rows all have the same number of cells."""
    candidates = [
        candidate
        for candidate in _list_dialect_candidates(text)
        if candidate.regularity == 1 and len(candidate.rows) > 1
    ]
    if not candidates:
        return None
    best = candidates[0]
    return CsvDialect(best.delimiter, [""] * best.n_columns, best.rows[0].first_line)


def split_row(line: str, dialect: CsvDialect) -> list[str]:
    """Return the stripped cells of one line, which has no line ending."""
    if '"' not in line and dialect.delimiter != " ":
        return list(map(str.strip, line.split(dialect.delimiter)))
    rows = _parse_rows(f"{line}\n", dialect.delimiter, len(dialect.names))
    return next((row.cells + [""] * (row.n_columns - len(row.cells)) for row in rows), [])


def list_range_candidates(columns: str) -> list[tuple[str, str]]:
    """List every split of FIRST:LAST, since column names may contain colons."""
    return [
        (columns[:i], columns[i + 1 :]) for i, character in enumerate(columns) if character == ":"
    ]


class DialectCandidate:
    """The first rows of a text, split by one delimiter."""

    def __init__(self, head: str, delimiter: str) -> None:
        self.delimiter = delimiter
        n_line_cells = mode(line.count(delimiter) + 1 for line in head.split("\n", MAX_SAMPLE_ROWS))
        self.rows = list(_parse_rows(head, delimiter, n_line_cells))
        column_counts = Counter(row.n_columns for row in self.rows)
        self.n_columns = max(
            column_counts, key=lambda n_columns: (column_counts[n_columns], n_columns), default=0
        )
        self.regularity = column_counts[self.n_columns] / max(len(self.rows), 1)
        unpadded_counts = Counter(len(row.cells) for row in self.rows)
        self._n_unpadded_columns = max(
            unpadded_counts,
            key=lambda n_columns: (unpadded_counts[n_columns], n_columns),
            default=0,
        )

    def has_multiple_columns(self) -> bool:
        """Check whether the delimiter separates cells, rather than trailing a single cell."""
        return self.n_columns > 1 and (
            self.delimiter != "\t" or any(row.cells[1:] for row in self.rows)
        )

    def iterate_header_candidates(self) -> Iterator[Row]:
        """Yield the leading rows that have enough cells to be the header."""
        return (
            row for row in self.rows[:MAX_TITLE_ROWS] if len(row.cells) >= self._n_unpadded_columns
        )

    def list_cells_below(self, row: Row) -> list[list[str]]:
        return [other.cells for other in self.rows if other.first_line > row.first_line]

    def is_header(self, row: Row) -> bool:
        return len(self.rows) > 1 and is_word_header(row.cells, self.list_cells_below(row))

    def create_dialect(self, header: Row, options: ReadOptions) -> CsvDialect:
        n_columns = max(header.n_columns, self._n_padded_columns)
        later_rows = [x for x in self.rows[self.rows.index(header) :] if x.cells != header.cells]
        n_unit_rows = count_unit_rows([x.cells for x in later_rows], get_missing_tokens(options))
        unit_rows = later_rows[:n_unit_rows]
        return CsvDialect(
            delimiter=self.delimiter,
            names=header.cells + [""] * (n_columns - len(header.cells)),
            n_skipped_lines=[header, *unit_rows][-1].next_line,
            header_line=header.first_line,
            units=[cell for row in unit_rows for cell in row.cells if cell],
        )

    def detect_single_column_dialect(
        self, options: ReadOptions, is_known_table: bool
    ) -> CsvDialect | None:
        """Detect the header of a single column: words above numbers or single characters.

        With `is_known_table`, any leading cell that does not recur can be the header.
        """
        if options.header:
            return self.create_dialect(self.rows[0], options)
        title_rows = []
        for row in self.rows[:10]:
            if not self.is_header(row):
                break
            title_rows.append(row)
        body = [row.cells[0] for row in self.rows[len(title_rows) :]]
        has_simple_body = all(
            len(x) == 1 or is_number(x) or x in DEFAULT_MISSING_TOKENS for x in body
        )
        title_rows = [
            row for row in title_rows if len(row.cells[0]) > 1 or all(map(is_number, body))
        ]
        if title_rows and has_simple_body and len(body) > 2 * len(title_rows):
            return self.create_dialect(title_rows[-1], options)
        if not (title_rows and is_known_table):
            return None
        title_rows = [
            row for row in title_rows if not COMMENT_PATTERN.search(row.cells[0])
        ] or title_rows[-1:]
        rows_after_blank = [
            row for previous, row in pairwise(title_rows) if row.first_line > previous.next_line
        ]
        header = rows_after_blank[-1] if rows_after_blank else title_rows[0]
        return (
            self.create_dialect(header, options)
            if COLUMN_NAME_PATTERN.fullmatch(header.cells[0])
            else None
        )

    @property
    def _n_padded_columns(self) -> int:
        """The modal column count if it includes trailing empty cells, or else 0."""
        return self.n_columns if self.n_columns > self._n_unpadded_columns else 0


def _list_dialect_candidates(text: NormalizedText) -> list[DialectCandidate]:
    """List a candidate for each plausible delimiter, the most probable first."""
    head_size = 8 * HEAD_SIZE if text.count(b"\n", 0, HEAD_SIZE) < 10 else HEAD_SIZE
    head = text[:head_size].decode(errors="ignore")
    head = head[: head.rfind("\n") + 1]
    csv.field_size_limit(max(csv.field_size_limit(), len(head)))
    candidates = [
        DialectCandidate(head, delimiter)
        for delimiter in DELIMITERS
        if delimiter in head or delimiter == SINGLE_COLUMN_DELIMITER
    ]
    candidates = [
        x
        for x in candidates
        if x.rows and (x.has_multiple_columns() or x.delimiter == SINGLE_COLUMN_DELIMITER)
    ]
    return sorted(
        candidates,
        key=lambda x: (x.delimiter == SINGLE_COLUMN_DELIMITER, x.delimiter == " ", -x.regularity),
    )


def _parse_rows(head: str, delimiter: str, n_columns: int) -> Iterator[Row]:
    escaped_head, _ = escape_literal_quotes(head.encode(), delimiter.encode(), n_columns)
    lines = io.StringIO(escaped_head.decode())
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
    )
    first_line = 0
    for raw_cells in islice(reader, MAX_SAMPLE_ROWS):
        cells = list(map(str.strip, raw_cells))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(cells, len(raw_cells), first_line, reader.line_num)
        first_line = reader.line_num


def _find_requested_dialect(
    candidates: list[DialectCandidate], options: ReadOptions
) -> CsvDialect | None:
    if not list_requested_names(options):
        return None
    max_rows = 1 if re.fullmatch(r"\d+:\d+", options.columns or "") else None
    for candidate in candidates:
        for row in islice(candidate.iterate_header_candidates(), max_rows):
            if _has_requested_names(row.cells, options):
                return candidate.create_dialect(row, options)
    return None


def list_requested_names(options: ReadOptions) -> list[str]:
    """List the columns that `options` gives by name rather than by number."""
    names = [*options.column, *options.group_by, *options.order_by, options.columns]
    return [name for name in names if name and not name.lstrip("-").isdecimal()]


def _has_requested_names(cells: list[str], options: ReadOptions) -> bool:
    names = list(map(normalize_column_name, cells))
    return all(
        _has_range(names, name) if name == options.columns else normalize_column_name(name) in names
        for name in list_requested_names(options)
    )


def _has_range(names: list[str], columns: str) -> bool:
    """Check whether `names` has both ends of the range. Numeric names must increase, like years."""
    if match := re.fullmatch(r"(\d{1,6}):(\d{1,6})", columns):
        numbers = [int(name) for name in names if re.fullmatch(r"\d{1,6}", name)]
        is_increasing = all(previous < current for previous, current in pairwise(numbers))
        return is_increasing and set(numbers).issuperset(map(int, match.groups()))
    return any(
        normalize_column_name(first) in names and normalize_column_name(last) in names
        for first, last in list_range_candidates(columns)
    )
