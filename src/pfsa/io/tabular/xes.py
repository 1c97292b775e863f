"""Stream an XES event log into a table with one row per event."""

import csv
import io
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import IO
from xml.parsers import expat

from pfsa._utils.formatting import format_count
from pfsa._utils.progress import report_progress, warn_user
from pfsa._utils.validation import InputError
from pfsa.io.connection import SqlTable
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import ParsedFile
from pfsa.io.schema import ReferenceSchema
from pfsa.io.tabular.loaders import open_csv_rows
from pfsa.io.tabular.sequences import read_table

ACTIVITY_KEY = "concept:name"
TIMESTAMP_KEY = "time:timestamp"
TRACE_PREFIX = "case:"  # Distinguishes the attributes of a trace, as in PM4Py.
CASE_KEY = TRACE_PREFIX + ACTIVITY_KEY
PARSE_BLOCK_SIZE = 1 << 20


def read_xes(file: IO[bytes], user_options: ReadOptions, schema: ReferenceSchema) -> ParsedFile:
    """Read the activities of each case as a trace, unless options select other attributes."""
    converter = XesConverter()
    converter.parse_stream(file)
    table = converter.open_table()
    options = schema.merge_table_options(user_options, table.find_column)
    defaults = ReadOptions(
        traces=True,
        join_files=False,  # A trace element is complete.
        column=() if options.columns else (ACTIVITY_KEY,),
        group_by=(CASE_KEY,),
        order_by=(TIMESTAMP_KEY,) if converter.has_timestamps else (),
    )
    options = options.with_defaults(defaults)
    if converter.n_empty_traces:
        warn_user(f"Skipped {format_count(converter.n_empty_traces, 'empty trace')}.")
    if converter.n_unsorted_traces and options.order_by == (TIMESTAMP_KEY,):
        warn_user(
            f"Sorted the events of {format_count(converter.n_unsorted_traces, 'trace')} by time."
        )
    parsed_file = read_table(table, options, schema.label_strings)
    if options.column == (ACTIVITY_KEY,):
        return replace(parsed_file, integers_are_labels=True)
    return parsed_file


class XesConverter:
    """Converts XES to CSV rows, holding the elements of one trace at a time."""

    def __init__(self) -> None:
        self.has_timestamps = True  # Whether every event has one.
        self.n_empty_traces = 0
        self.n_unsorted_traces = 0
        self._buffer = io.BytesIO()
        self._rows = io.TextIOWrapper(self._buffer, "utf-8", newline="")
        self._writer = csv.writer(self._rows, lineterminator="\n", quoting=csv.QUOTE_NOTNULL)
        self._column_names = {CASE_KEY: ""}  # An ordered set.
        self._case_counts: Counter[str] = Counter()
        self._open_elements: list[dict[str, str] | None] = []  # None unless a trace or an event.
        self._events: list[dict[str, str]] = []

    def parse_stream(self, file: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.EndElementHandler = self._end_element
        parser.StartDoctypeDeclHandler = _reject_doctype
        try:
            while block := file.read(PARSE_BLOCK_SIZE):
                parser.Parse(block)
                report_progress("Parsing the event log")
            parser.Parse(b"", True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise InputError(f"The XES file is not well-formed XML ({error}).") from None
        if not self._case_counts:
            raise InputError("The input is XML without XES events: convert it to CSV.")

    def open_table(self) -> SqlTable:
        """Open the rows. Each lacks the columns that first occur after its trace."""
        self._rows.flush()
        names = list(self._column_names)
        return open_csv_rows(self._buffer.getvalue(), "XES", ",", names, is_ragged=True)

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        depth = len(self._open_elements)
        parent = self._open_elements[-1] if depth else None
        element: dict[str, str] | None = None
        if "key" in attributes:
            if parent is not None and "value" in attributes:
                parent[attributes["key"]] = attributes["value"]
        elif (name := tag.rpartition(":")[2]) == "trace" and depth == 1:
            element = {}
        elif name == "event":
            if depth != 2 or parent is None:
                raise InputError("The XES file has an event outside a trace.")
            element = {}
            self._events.append(element)
        self._open_elements.append(element)

    def _end_element(self, tag: str) -> None:
        element = self._open_elements.pop()
        if element is not None and len(self._open_elements) == 1:
            self._write_trace(element)

    def _write_trace(self, attributes: dict[str, str]) -> None:
        events = self._events
        self._events = []
        if not events:
            self.n_empty_traces += 1
            return
        self._check_timestamps(events)
        trace_cells = {TRACE_PREFIX + key: value for key, value in attributes.items()}
        trace_cells[CASE_KEY] = self._assign_case_id(attributes.get(ACTIVITY_KEY, "").strip())
        for event in events:
            cells = event | trace_cells
            self._column_names |= cells  # Only the keys are used.
            self._writer.writerow(map(cells.get, self._column_names))

    def _check_timestamps(self, events: list[dict[str, str]]) -> None:
        self.has_timestamps &= all(event.get(TIMESTAMP_KEY) for event in events)
        with suppress(KeyError, ValueError, TypeError):  # The table's parser reports such times.
            times = [datetime.fromisoformat(event[TIMESTAMP_KEY]) for event in events]
            self.n_unsorted_traces += times != sorted(times)

    def _assign_case_id(self, name: str) -> str:
        """Return a unique id, so that traces with the same name or none stay separate."""
        name = name or str(len(self._case_counts) + 1)
        self._case_counts[name] += 1
        count = self._case_counts[name]
        return name if count == 1 else self._assign_case_id(f"{name} ({count})")


def _reject_doctype(*_: object) -> None:
    raise InputError("The XES file has a DOCTYPE declaration; its entities are not expanded.")
