"""Parse the event, key and time of one log line, as the batch readers do for a file."""

import csv
import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.compound_symbols import format_compound_symbol
from pfsa.io.dtypes import DEFAULT_MISSING_TOKENS
from pfsa.io.formats.log import LinePattern, LogEntry
from pfsa.io.options import ReadOptions, find_column, normalize_column_name
from pfsa.io.tabular.dialect import (
    CsvDialect,
    detect_headerless_dialect,
    detect_requested_dialect,
    list_requested_names,
    split_row,
)
from pfsa.io.templates.matcher import TemplateMatcher
from pfsa.io.timestamp_formats import MIDNIGHT_PATTERN, is_date_and_clock

LineParser = Callable[[str], LogEntry | None]  # None for a line that is to be skipped.


def create_line_parser(options: ReadOptions) -> LineParser:
    parse_line = _create_message_parser(options)
    if options.templates is None:
        return parse_line
    match_line = TemplateMatcher(*options.templates).match_line

    def parse_template(line: str) -> LogEntry | None:
        if (entry := parse_line(line)) is None or not entry.event:
            return entry
        return LogEntry(match_line(entry.event), entry.key, entry.time)

    return parse_template


def _create_message_parser(options: ReadOptions) -> LineParser:
    if options.pattern is not None:
        return LinePattern(options.pattern).parse_line
    if options.separator or options.symbols in ("chars", "words"):
        raise InputError("To follow a table, each row must be one event, not a sequence.")
    if not (options.column and options.group_by):
        raise InputError(
            f"To follow a log, give {format_option('pattern')} with the groups event and key;"
            f" or, for CSV or JSON Lines, {format_option('column')} and"
            f" {format_option('group_by')}."
        )
    return RowParser(options).parse_line


class RowParser:
    """Parser of JSON Lines, or of delimited rows in the dialect of the first matching line."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._accepted_values: dict[str, set[str]] = defaultdict(set)
        for name, value in options.conditions:
            self._accepted_values[normalize_column_name(name)].add(value)
        self._names = [
            *options.column,
            *options.group_by,
            *options.order_by,
            *self._accepted_values,
        ]
        self._missing_tokens = {"", *(options.missing or DEFAULT_MISSING_TOKENS)}
        self._dialect: CsvDialect | None = None
        self._column_indices: dict[str, int] = {}

    def parse_line(self, line: str) -> LogEntry | None:
        if (row := self.parse_columns(line)) is None:
            return None
        labels, key, time = row
        event = format_compound_symbol(labels) if self._missing_tokens.isdisjoint(labels) else ""
        return LogEntry(event or "", key, time)

    def parse_columns(self, line: str) -> tuple[tuple[str, ...], str, str | None] | None:
        """Return the cells of `column`, the key and the time; None if `line` is to be skipped."""
        try:
            is_json = line.lstrip().startswith("{")
            cells = self._parse_record(line) if is_json else self._parse_row(line.rstrip("\r\n"))
        except LookupError, json.JSONDecodeError, RecursionError, csv.Error:
            return None
        if not cells or any(cells[name] not in x for name, x in self._accepted_values.items()):
            return None
        keys = [cells[name] for name in self._options.group_by]
        if not all(keys):
            return None
        labels = tuple(cells[name] for name in self._options.column)
        times = [cells[name] for name in self._options.order_by[:2]]
        if len(times) == 2 and is_date_and_clock(*times):
            times = [f"{MIDNIGHT_PATTERN.sub('', times[0])} {times[1]}"]
        return labels, ", ".join(keys), times[0] if times else None

    def _parse_record(self, line: str) -> dict[str, str]:
        record = json.loads(line, parse_int=str, parse_float=str)
        folded_record = {normalize_column_name(name): value for name, value in record.items()}
        return {
            name: _format_cell(record.get(name, folded_record.get(normalize_column_name(name))))
            for name in self._names
        }

    def _parse_row(self, line: str) -> dict[str, str]:
        """Return the requested cells, or none if `line` is a title or a header."""
        dialect = self._dialect or self._detect_dialect(line)
        if dialect is None or (row := split_row(line, dialect)) == dialect.names:
            return {}
        return {name: row[index] for name, index in self._column_indices.items()}

    def _detect_dialect(self, line: str) -> CsvDialect | None:
        text = f"{line}\n".encode(errors="replace")
        if list_requested_names(self._options):
            dialect = detect_requested_dialect(text, self._options)
        else:
            dialect = detect_headerless_dialect(2 * text)
        indices = {
            name: find_column(dialect.names if dialect else [], name) for name in self._names
        }
        if None not in indices.values():
            self._column_indices = {name: i for name, i in indices.items() if i is not None}
            self._dialect = dialect
        return self._dialect


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value)
