"""Read the lines of a file or pipe as they arrive."""

import codecs
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

from pfsa._utils.progress import warn_user
from pfsa._utils.validation import InputError
from pfsa.io.decoding import decode_bytes, detect_bom_encoding
from pfsa.io.decompression import open_decompressed
from pfsa.io.source import MAX_LINE_BYTES

BUFFER_SIZE = 1 << 16
POLL_INTERVAL_SECONDS = 1.0  # On Windows, Ctrl-C is noticed only between waits.


def tail_lines(
    path: Path, get_timeout: Callable[[], float], encoding: str | None = None
) -> Iterator[tuple[list[str], float]]:
    """Yield complete lines as they arrive, with the seconds spent waiting for them.

    After `get_timeout()` seconds without input, the list is empty. "-" is standard input.
    So that monitoring continues, invalid bytes and lines over `MAX_LINE_BYTES` give only a warning.
    """
    chunks = Queue[bytes | OSError | InputError](4)
    pending = bytearray()
    Thread(target=_enqueue_chunks, args=(path, encoding, chunks), daemon=True).start()
    while True:
        start = time.monotonic()
        has_backlog = not chunks.empty()
        try:
            chunk = chunks.get(timeout=min(get_timeout() + 0.01, POLL_INTERVAL_SECONDS))
        except Empty:
            yield [], time.monotonic() - start
            continue
        if not isinstance(chunk, bytes):
            raise chunk
        is_unterminated = not chunk and pending
        head, newline, tail = (b"\n" if is_unterminated else chunk).partition(b"\n")
        if len(pending) <= MAX_LINE_BYTES < len(pending) + len(head):
            warn_user(f"A line was truncated to the limit of {MAX_LINE_BYTES >> 20} MiB.")
        pending += head[: max(MAX_LINE_BYTES - len(pending), 0)]
        lines = []
        if newline:
            complete, _, incomplete = (bytes(pending) + newline + tail).rpartition(b"\n")
            lines = _decode_lines(complete + b"\n")
            pending = bytearray(incomplete)
        yield lines, 0 if has_backlog else time.monotonic() - start
        if not chunk:
            return


def _enqueue_chunks(
    path: Path, encoding: str | None, chunks: Queue[bytes | OSError | InputError]
) -> None:
    try:
        for chunk in filter(None, _transcode_chunks(_read_chunks(path), encoding)):
            chunks.put(chunk)
        chunks.put(b"")
    except (OSError, InputError) as error:
        chunks.put(error)


def _read_chunks(path: Path) -> Iterator[bytes]:
    is_stdin = str(path) == "-"
    with ExitStack() as stack:
        if not is_stdin and path.is_file():
            file = stack.enter_context(open_decompressed(path)).file
        else:  # Unbuffered, since Python cannot exit while a thread waits within a buffered read.
            file = stack.enter_context(
                open(0 if is_stdin else path, "rb", buffering=0, closefd=not is_stdin)
            )
        yield from iter(partial(file.read, BUFFER_SIZE), b"")


def _transcode_chunks(chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Convert a known encoding to UTF-8, since in UTF-16 a line feed is not a byte."""
    first_chunk = next(chunks, b"")
    chunks = chain([first_chunk], chunks)
    if encoding := detect_bom_encoding(first_chunk) or encoding:
        texts = codecs.iterdecode(chunks, encoding, "replace")
        return (text.encode(errors="replace") for text in texts)
    return chunks


def _decode_lines(data: bytes) -> list[str]:
    try:
        text = decode_bytes(data)
    except InputError:
        lines = data.splitlines(keepends=True)
        if len(lines) > 1:  # The other lines keep their encoding.
            return list(chain.from_iterable(map(_decode_lines, lines)))
        text = decode_bytes(data, "utf-8")
    return text.decode().split("\n")[:-1]
