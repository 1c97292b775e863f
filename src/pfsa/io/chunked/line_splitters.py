"""Split plain text and FASTA files into partitions.

A partition starts at the first safe boundary after the start of its range, so each worker finds its
boundaries independently. A boundary follows a line ending if one is near, and otherwise falls
between two symbols.
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pfsa._utils.arrays import compute_row_offsets
from pfsa._utils.validation import InputError
from pfsa.io.chunked.partition import Partition, UnsplittableFileError
from pfsa.io.dtypes import get_missing_tokens
from pfsa.io.formats.biosequences import read_fasta
from pfsa.io.formats.text import detect_separator, tokenize_text
from pfsa.io.formats.text_structure import HASH_LINE_PATTERN, strip_comments
from pfsa.io.number_syntax import list_decimal_separators
from pfsa.io.options import ReadOptions
from pfsa.io.source import HEAD_SIZE, InputSource, NormalizedText, get_head_lines
from pfsa.sequences.factorization import factorize_values

BOUNDARY_SEARCH_BYTES = 1 << 16  # The window in which a boundary is searched.
SHORT_HEAD_BYTES = 1 << 13
# The lookahead bytes start characters that are neither whitespace nor combining marks.
CHARACTER_BOUNDARY = rb"[^\s\xa0](?=[!-~\xc3-\xcb\xce-\xd1\xe4-\xe9])"
TOKEN_BOUNDARY = rb"[^\s,;\xa0] *%b *(?=[^\s,;\xc2])"
FASTA_BOUNDARY = rb"[A-Za-z](?=[A-Za-z])"


class InMemorySource(InputSource):
    """Bytes that are read as if they were a whole file."""

    def __init__(self, raw_bytes: bytes, suffix: str = "", encoding: str | None = None) -> None:
        self.raw_bytes = raw_bytes
        self.leading_bytes = raw_bytes[:HEAD_SIZE]
        self.path = None
        self.suffix = suffix
        self.encoding = encoding


class _Boundary(NamedTuple):
    offset: int
    is_within_line: bool


@dataclass(frozen=True)
class LineRangeReader:
    name: str
    path: Path
    size: int
    template: Partition  # Without its values.
    head: list[str]
    symbol_boundary_pattern: re.Pattern[bytes] | None

    @classmethod
    def from_preview(
        cls, name: str, path: Path, size: int, template: Partition, preview: bytes
    ) -> Self:
        head = get_head_lines(strip_comments(InMemorySource(preview).read_text()))
        separator = detect_separator(head)
        # Each partition inspects the head again, so shorten it if the separator stays the same.
        short_head = get_head_lines("\n".join(head).encode()[:SHORT_HEAD_BYTES])
        token_boundary = TOKEN_BOUNDARY % separator.replace(" ", r"[ \t]").encode()
        patterns = {"chars": CHARACTER_BOUNDARY, "words": token_boundary}
        pattern = (
            patterns.get(str(template.read_options.symbols)) if template.is_text else FASTA_BOUNDARY
        )
        if template.read_options.separator:  # Only a line ending is safe with every separator.
            pattern = None
        head = short_head if detect_separator(short_head) == separator else head
        if template.is_text:
            template = replace(template, decimal=_find_decimal(head, template.read_options))
        return cls(name, path, size, template, head, re.compile(pattern) if pattern else None)

    def read_range(self, start: int, stop: int) -> Partition:
        raw_bytes = read_byte_range(self.path, start, min(stop + BOUNDARY_SEARCH_BYTES, self.size))
        first = self._find_boundary(raw_bytes, 0, start) if start else _Boundary(0, False)
        last = self._find_boundary(raw_bytes, stop - start, start)
        raw_bytes = raw_bytes[first.offset : last.offset]
        try:
            if not raw_bytes.isascii():
                raw_bytes.decode()
        except UnicodeDecodeError:
            raise UnsplittableFileError(self.name, "it is not UTF-8") from None
        # A leading newline keeps the bytes from being parsed as the start of a file.
        text = InMemorySource(b"\n" + raw_bytes if start else raw_bytes).read_text()
        if not self.template.is_text:
            return self._parse_fasta(text, start, last.is_within_line)
        if b"#" in text and HASH_LINE_PATTERN.search(b"\n" + text):
            text = self._strip_leading_comments(text, start)
        read_options = self.template.read_options
        values, lengths = tokenize_text(text, self.head, str(read_options.symbols), read_options)
        if read_options.join_lines or read_options.symbols == "lines":
            return self.template.with_values(values, [])
        return self.template.with_values(
            values, compute_row_offsets(lengths[lengths > 0])[int(first.is_within_line) :]
        )

    def _strip_leading_comments(self, text: NormalizedText, start: int) -> NormalizedText:
        """Strip comments near the start. Later ones can be recognised only in the whole file."""
        if start == 0 and not HASH_LINE_PATTERN.search(text, BOUNDARY_SEARCH_BYTES):
            body = strip_comments(text)
            if len(body) > HEAD_SIZE:  # So the decision is the same as for the whole file.
                return body
        raise UnsplittableFileError(self.name, "its lines that start with # may be comments")

    def _parse_fasta(self, text: NormalizedText, start: int, ends_within_line: bool) -> Partition:
        if ends_within_line and text[text.rfind(b"\n", 0, -1) + 1] in b">;":
            raise UnsplittableFileError(self.name, "a FASTA header is too long")
        parsed_file = read_fasta(b">" + text if start else text, self.template.read_options)
        partition = Partition.from_parsed_file(parsed_file, start > 0)
        return self.template.with_values(partition.values, partition.sequence_starts)

    def _find_boundary(self, raw_bytes: bytes, search_start: int, file_offset: int) -> _Boundary:
        search_stop = search_start + BOUNDARY_SEARCH_BYTES
        for line_ending in b"\n\r":  # If \r\n is split, the remainder is a blank line.
            offset = raw_bytes.find(line_ending, search_start, search_stop)
            if offset >= 0:
                return _Boundary(offset + 1, is_within_line=False)
        if file_offset + search_stop >= self.size:
            return _Boundary(len(raw_bytes), is_within_line=False)
        pattern = self.symbol_boundary_pattern
        if pattern and (match := pattern.search(raw_bytes, search_start, search_stop)):
            return _Boundary(match.end(), is_within_line=True)
        raise UnsplittableFileError(self.name, "a long line has no safe boundary")


def _find_decimal(head: list[str], options: ReadOptions) -> str | None:
    """Return the decimal separator if the tokens of `head` are numbers with only that one."""
    text = "".join(f"{line}\n" for line in head).encode()
    values, _ = tokenize_text(text, head, str(options.symbols), replace(options, numbers="labels"))
    tokens = set(factorize_values(values).uniques.values()) - {None, *get_missing_tokens(options)}
    separators = list_decimal_separators(tokens)
    return separators[0] if len(separators) == 1 else None


def read_byte_range(path: Path, start: int, stop: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        raw_bytes = file.read(stop - start)
    if len(raw_bytes) < stop - start:
        raise InputError("The file was truncated while it was being read.")
    return raw_bytes


def truncate_at_boundary(raw_bytes: bytes) -> bytes:
    """Truncate a prefix of a text at the end of a line or token, or else of a UTF-8 character."""
    for delimiter in (b"\n", b"\r", b" ", b",", b";", b"\t"):
        offset = raw_bytes.rfind(delimiter, -BOUNDARY_SEARCH_BYTES)
        if offset > 0:
            return raw_bytes[:offset]
    is_continuation_byte = np.frombuffer(raw_bytes, np.uint8) & 0xC0 == 0x80
    return raw_bytes[: np.flatnonzero(~is_continuation_byte).max(initial=0)]
