"""Separate the data rows of delimited text from its header, totals and empty rows."""

import re

import numpy as np

from pfsa._utils.progress import warn_user
from pfsa.io.source import NormalizedText
from pfsa.io.tabular.dialect import CsvDialect
from pfsa.io.tabular.literal_quotes import escape_literal_quotes

SCAN_BLOCK_SIZE = 1 << 18


def extract_body(
    text: NormalizedText, dialect: CsvDialect, keep_empty_rows: bool
) -> NormalizedText | memoryview:
    """Return the data rows, copying `text` only if a row among them changes.

    With `keep_empty_rows`, a row of delimiters between two data rows stays, as a gap.
    """
    delimiter = dialect.delimiter.encode()
    n_columns = len(dialect.names)
    text, n_rescued_rows = escape_literal_quotes(text, delimiter, n_columns)
    if n_rescued_rows:
        warn_user("Read quotation marks as text, because they enclose complete rows of the table.")
    if dialect.units:
        warn_user(f"Dropped the units below the header: {', '.join(map(repr, dialect.units[:5]))}.")
    start = _find_line_offset(text, dialect.n_skipped_lines)
    if start and n_columns > 1:  # In a single column, the name may also be a symbol.
        header = text[_find_line_offset(text, dialect.header_line) : start - 1]
        text = _drop_repeated_headers(text, header, start - 1)

    empty_row = rb"[ \t%b]*+" % re.escape(delimiter)
    if leading_rows := re.compile(rb"(?:%b\n)*+" % empty_row).match(text, start):
        start = leading_rows.end()
    stop = _find_last_row(text, start, len(text), delimiter).stop
    last_row = _find_last_row(text, start, stop, delimiter)
    total = re.compile(rb'(?i)\n"?(grand )?totals?"?' + re.escape(delimiter)).match(
        text, max(last_row.start - 1, start)
    )
    if total and text.count(total[0], start) == 1:
        warn_user("Dropped the last row, which is a total.")
        stop = _find_last_row(text, start, last_row.start, delimiter).stop

    body: NormalizedText | memoryview = memoryview(text)[start:stop]
    empty_row_pattern = re.compile(rb"\n%b(?=\n)" % empty_row)
    if _has_empty_first_cell(body, delimiter) and (empty_rows := empty_row_pattern.findall(body)):
        gap = b"\n" + delimiter * (n_columns - 1) if keep_empty_rows else b""
        has_cells = {row: delimiter != b" " and delimiter in row for row in set(empty_rows)}
        body = empty_row_pattern.sub(lambda row: gap if has_cells[row[0]] else b"", body)
        # A blank line may be an empty cell only in a single column.
        n_dropped = sum(n_columns == 1 or (has_cells[row] and not gap) for row in empty_rows)
        if n_dropped:
            warn_user(f"Dropped the empty rows within the table ({n_dropped:,} of them).")
    if delimiter == b" ":
        return b"\n".join(map(b" ".join, map(bytes.split, bytes(body).split(b"\n"))))
    return body


def _has_empty_first_cell(body: NormalizedText | memoryview, delimiter: bytes) -> bool:
    """Check whether a later line starts as an empty row does, in a fifth of a regex's time."""
    data = np.frombuffer(body, np.uint8)
    blocks = (data[i : i + SCAN_BLOCK_SIZE + 1] for i in range(0, len(data), SCAN_BLOCK_SIZE))
    first_bytes = (x[np.flatnonzero(x[:-1] == ord("\n")) + 1].tobytes() for x in blocks)
    return any(byte in x for x in first_bytes for byte in b" \t\n" + delimiter)


def _find_line_offset(text: NormalizedText, line_index: int) -> int:
    offset = 0
    for _ in range(line_index):
        offset = text.index(b"\n", offset) + 1
    return offset


def _find_last_row(text: NormalizedText, start: int, stop: int, delimiter: bytes) -> slice:
    """Return the last non-empty line of text[start:stop], or an empty slice at `start`."""
    while stop > start:
        line_start = max(text.rfind(b"\n", start, stop - 1) + 1, start)
        if text[line_start:stop].strip(b" \t\n" + delimiter):
            return slice(line_start, stop)
        stop = line_start
    return slice(start, start)


def _drop_repeated_headers(text: NormalizedText, header: bytes, offset: int) -> NormalizedText:
    """Drop the copies of `header` after `offset`, which concatenated files have."""
    if text.find(b"\n%b\n" % header, offset) < 0:
        return text
    rows, n_copies = re.subn(rb"\n%b(?=\n)" % re.escape(header), b"", text[offset:])
    warn_user(f"Dropped the rows that repeat the header ({n_copies:,} of them).")
    return text[:offset] + rows
