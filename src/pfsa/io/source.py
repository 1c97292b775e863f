"""Load a file or standard input, decompressed, as bytes or as normalised text."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

from pfsa._utils.option_names import format_option
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import InputError
from pfsa.io.decoding import decode_bytes
from pfsa.io.decompression import open_decompressed

MAX_FILE_BYTES = 1 << 32
SINGLE_COLUMN_DELIMITER = "\x1f"  # A delimiter that does not occur in text.
MAX_LINE_BYTES = 1 << 24  # For a log or a table. A line of plain text may fill the file.
HEAD_SIZE = 1 << 18  # The number of leading bytes from which the format is inferred.
READ_BLOCK_SIZE = 1 << 22

NormalizedText = bytes  # The result of `InputSource.read_text`.


class InputSource:
    """One input. A regular file is loaded only when `raw_bytes` is accessed."""

    encoding: str | None = None

    def __init__(self, path: Path, name: str | None = None) -> None:
        """Open `path`. If it is a temporary copy, `name` is the name of the original file."""
        self._source = path if str(path) != "-" and path.is_file() else _buffer_pipe(path)
        with open_decompressed(self._source, name or path.name) as stream:
            self.suffix = Path(stream.name.lower()).suffix
            self.leading_bytes = stream.file.read(HEAD_SIZE)
        # Set if a library can open the file directly.
        self.path = path if self._source is path and not stream.is_compressed else None

    @contextmanager
    def open_stream(self) -> Iterator[IO[bytes]]:
        """Open the decompressed contents as a stream, from their start."""
        with open_decompressed(self._source) as stream:
            yield stream.file

    @cached_property
    def raw_bytes(self) -> bytes:
        if self.path:
            _check_size(self.path.stat().st_size)
            return self.path.read_bytes()
        with self.open_stream() as file:
            return _read_all_bytes(file)

    def read_text(self, is_log: bool = False) -> NormalizedText:
        """Return NFC-normalised UTF-8, with plain spaces and a line feed after every line."""
        data = decode_bytes(self.raw_bytes, self.encoding)
        del self.raw_bytes
        if b"\0" in data and not is_log:
            raise InputError(
                f"The input contains NUL bytes: give {format_option('encoding', 'utf-16-le')} if it"
                f" is UTF-16 text, or {format_option('symbols', 'bytes')} if it is binary and each"
                " byte is one symbol."
            )
        if is_log:
            _check_line_lengths(data)
        if data.startswith(b"sep=") and data[5:6] == b"\n":  # A hint for Excel.
            data = data[6:]
        return data if data.endswith(b"\n") else data + b"\n"


@contextmanager
def prefix_errors(name: object) -> Iterator[None]:
    """Start the message of an `InputError` with the `name` of its file."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__


def get_head_lines(text: NormalizedText, max_lines: int = 1000) -> list[str]:
    """Return the first non-blank lines. Only the first of them can be truncated."""
    text = text.lstrip() if text[:HEAD_SIZE].isspace() else text
    lines = text[:HEAD_SIZE].decode(errors="ignore").split("\n", 4 * max_lines)
    complete_lines = [line.strip() for line in lines[:-1] if line.strip()]
    return complete_lines[:max_lines] or [line.strip() for line in lines[-1:] if line.strip()]


def _buffer_pipe(path: Path) -> IO[bytes]:
    """Read standard input or a named pipe into a seekable stream."""
    if str(path) != "-":
        with path.open("rb") as file:
            return io.BytesIO(_read_all_bytes(file))
    if sys.stdin is None:
        raise InputError("The stream is closed.")
    return io.BytesIO(_read_all_bytes(sys.stdin.buffer))


def _read_all_bytes(file: IO[bytes]) -> bytes:
    buffer = io.BytesIO()
    while block := file.read(READ_BLOCK_SIZE):
        buffer.write(block)
        _check_size(buffer.tell())
        report_progress("Loading the file")
    return buffer.getvalue()


def _check_line_lengths(text: bytes) -> None:
    start = 0
    while len(text) - start > MAX_LINE_BYTES:
        end = text.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if end < 0:
            line_number = text.count(b"\n", 0, start) + 1
            raise InputError(
                f"Line {line_number:,} exceeds the limit of {MAX_LINE_BYTES >> 20} MiB per line."
            )
        start = end + 1


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"The input exceeds the limit of {MAX_FILE_BYTES >> 30} GiB per file.")
