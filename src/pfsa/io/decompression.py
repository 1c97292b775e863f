"""Open a file as a binary stream, decompressing gzip, bz2, xz, zstd or a zip of one file."""

import io
import re
import zlib
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from pfsa._utils.validation import InputError

MAGIC_PATTERN = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<zip>PK\x03\x04)"
)
MAGIC_SIZE = 16
SUFFIX_PATTERN = re.compile(r"\.(gz|bgz|bz2|xz|zst|zstd|zip)$", re.IGNORECASE)
WORKBOOK_MEMBERS = frozenset({"[Content_Types].xml", "mimetype"})  # Office Open XML, OpenDocument.
MAX_COMPRESSION_RATIO = 200
RATIO_EXEMPT_BYTES = 1 << 28  # Output up to this size may have any compression ratio.


class DecompressedStream(NamedTuple):
    file: IO[bytes]
    name: str  # The name of the contents: "log.csv" for "log.csv.gz", or the zip member's name.
    is_compressed: bool


@contextmanager
def open_decompressed(
    source: Path | IO[bytes], name: str | None = None
) -> Iterator[DecompressedStream]:
    """Open a regular file or a seekable stream. Uncompressed data and workbooks pass through.

    Reading raises `InputError` if the data is corrupt or exceeds `MAX_COMPRESSION_RATIO`.
    """
    with ExitStack() as stack:
        if isinstance(source, Path):
            name = name or source.name
            source = stack.enter_context(source.open("rb"))
        name = SUFFIX_PATTERN.sub("", name or "")
        source.seek(0)
        match = MAGIC_PATTERN.match(source.read(MAGIC_SIZE))
        source.seek(0)
        compression = match and match.lastgroup
        file: Any = None
        if compression == "zip":
            with _translate_errors(compression):
                archive = stack.enter_context(zipfile.ZipFile(source))
                if member_name := _select_zip_member(archive.namelist()):
                    name = member_name
                    file = archive.open(member_name)
        elif compression:
            file = {"gzip": gzip, "bz2": bz2, "xz": lzma, "zstd": zstd}[compression].open(source)
        if file is None:
            source.seek(0)
            yield DecompressedStream(source, name, is_compressed=False)
        else:
            reader = _CheckedReader(stack.enter_context(file), source, str(compression))
            yield DecompressedStream(io.BufferedReader(reader), name, is_compressed=True)


class _CheckedReader(io.RawIOBase):
    """Read from a decompressor, translating its errors and limiting the compression ratio."""

    def __init__(self, file: io.BufferedIOBase, compressed_file: IO[bytes], name: str) -> None:
        self._file = file
        self._compressed_file = compressed_file
        self._compression = name
        self._output_size = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        with _translate_errors(self._compression):
            n_bytes = self._file.readinto(buffer)
        self._output_size += n_bytes
        limit = max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * self._compressed_file.tell())
        if self._output_size > limit:
            raise InputError(
                f"The {self._compression} data exceeds the limit of {MAX_COMPRESSION_RATIO} times"
                " its compressed size; decompress the file first."
            )
        return n_bytes


def _select_zip_member(names: list[str]) -> str | None:
    """Return the name of the only file in an archive, or None if the archive is a workbook."""
    if WORKBOOK_MEMBERS.intersection(names):
        return None
    # macOS adds hidden files of metadata.
    names = [x for x in names if not (x.endswith("/") or PurePath(x).name.startswith("."))]
    if len(names) != 1:
        raise InputError(f"The zip archive must contain 1 file, not {len(names):,}; extract it.")
    return names[0]


@contextmanager
def _translate_errors(compression: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RuntimeError:  # Includes the NotImplementedError of `zipfile`.
        raise InputError(
            f"The {compression} data is encrypted or uses an unsupported method; extract it."
        ) from None
    except (
        EOFError,
        OSError,
        ValueError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        zipfile.BadZipFile,
    ):
        raise InputError(f"The {compression} data is corrupt or truncated.") from None
