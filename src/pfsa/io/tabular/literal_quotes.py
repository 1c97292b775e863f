"""Distinguish quoted cells from literal quotation marks, which TSV writers do not escape."""

import re
from statistics import fmean

QUOTED_CELL_PATTERN = re.compile(rb'"(?:[^"]++|"")*+" *(?=[\t\n])')
# A cell that starts with a quotation mark, and does not end with the one that closes it.
UNBALANCED_CELL_PATTERN = re.compile(rb'"(?<![^\t\n]")(?!(?:[^"\t\n]++|"")*+" *[\t\n])[^\t\n]*+')


def escape_literal_quotes(text: bytes, delimiter: bytes, n_columns: int) -> tuple[bytes, int]:
    """Quote the TSV cells whose leading quotation mark is text, as RFC 4180 requires.

    The mark is text if nothing closes it, or if most lines that it would enclose are complete
    rows; also return the number of cells of this second kind. Any other cell that encloses a tab
    or a line ending shows that the writer follows RFC 4180.
    """
    if delimiter != b"\t" or b'"' not in text:
        return text, 0
    parts: list[bytes] = []
    n_enclosing_cells = 0
    offset = 0
    while cell := UNBALANCED_CELL_PATTERN.search(text, offset):
        if quoted := QUOTED_CELL_PATTERN.match(text, cell.start()):
            first_line_start = text.rfind(b"\n", 0, quoted.start()) + 1
            lines = text[first_line_start : text.index(b"\n", quoted.end())].split(b"\n")
            if fmean(line.count(b"\t") == n_columns - 1 for line in lines if line) <= 0.5:
                return text, 0
            n_enclosing_cells += 1
        parts += text[offset : cell.start()], b'"%b"' % cell[0].replace(b'"', b'""')
        offset = cell.end()
    return b"".join([*parts, text[offset:]]), n_enclosing_cells
