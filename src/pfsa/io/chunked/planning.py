"""Select a splitter for each file from its first bytes. An unsplittable file is one partition."""

import codecs
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pfsa._utils.progress import capture_messages, capture_warnings, report_progress
from pfsa._utils.validation import InputError
from pfsa.io.chunked.block_splitters import split_bytes, split_npy, split_parquet
from pfsa.io.chunked.line_splitters import (
    BOUNDARY_SEARCH_BYTES,
    InMemorySource,
    LineRangeReader,
    truncate_at_boundary,
)
from pfsa.io.chunked.partition import (
    Partition,
    Splitter,
    UnsplittableFileError,
    build_whole_data_error,
)
from pfsa.io.decompression import open_decompressed
from pfsa.io.detection import read_source
from pfsa.io.file_format import FileFormat, detect_format
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import NoRowsError, ParsedFile
from pfsa.io.schema import ReferenceSchema
from pfsa.io.source import HEAD_SIZE, MAX_FILE_BYTES, READ_BLOCK_SIZE, InputSource, prefix_errors
from pfsa.io.temporary_files import TemporaryCopy

PARQUET_COMPRESSION_RATIO = 32  # Assumed, to decide whether a file exceeds one partition.
MAX_DECOMPRESSED_FILES = 128  # Each holds a file descriptor. The others are read whole.
MAX_FREE_SPACE_FRACTION = 0.5  # Of the temporary directory, for all decompressed copies.
PREVIEW_SIZE = HEAD_SIZE + 2 * BOUNDARY_SEARCH_BYTES
BLOCK_FORMATS = (FileFormat.BYTES, FileFormat.NPY, FileFormat.PARQUET)
LINE_FORMATS = (FileFormat.LINES, FileFormat.TEXT, FileFormat.CSV, FileFormat.FASTA)


class InputFile(NamedTuple):
    name: str
    path: Path
    content_name: str  # For its suffix, which the path of a decompressed copy does not have.
    user_options: ReadOptions
    schema: ReferenceSchema

    def open_source(self) -> InputSource:
        return self.schema.open_source(self.path, self.user_options, self.content_name)

    def detect_format(self, source: InputSource) -> FileFormat:
        return detect_format(source.leading_bytes, source.suffix, self.user_options, self.schema)

    def parse_source(self, source: InputSource) -> ParsedFile:
        return read_source(source, self.user_options, self.schema)


class DecompressedFile(NamedTuple):
    file: InputFile
    temporary_copy: TemporaryCopy  # `file.path` exists while this is referenced.


class _Preview(NamedTuple):
    """The first lines of a file, and the result of reading them as a whole file."""

    raw_bytes: bytes
    template: Partition


def read_whole_file(file: InputFile) -> Partition:
    try:
        with prefix_errors(file.name):
            return Partition.from_parsed_file(file.parse_source(file.open_source()))
    except NoRowsError:
        raise build_whole_data_error(f"{file.name}: Skipping a table without rows") from None


def read_file_range(file: InputFile, splitter: Splitter, start: int, stop: int) -> Partition:
    with prefix_errors(file.name):
        try:
            return splitter.read_range(start, stop)
        except InputError:
            if _is_too_large_to_load(file):
                raise
            raise UnsplittableFileError(file.name, "a partition is invalid by itself") from None


def create_splitters(partition_size: int, files: list[InputFile]) -> list[Splitter | None]:
    """Create each file's splitter, with about `partition_size` bytes or values per partition."""
    splitters = []
    for file in files:
        with prefix_errors(file.name), capture_messages(), capture_warnings():
            splitters.append(_select_splitter(file, partition_size))
    return splitters


def decompress_largest_files(files: list[InputFile], min_size: int) -> dict[Path, DecompressedFile]:
    """Decompress the largest files of at least `min_size` bytes that can then be split."""
    large_files = [file for file in files if file.path.stat().st_size >= min_size]
    large_files.sort(key=lambda file: file.path.stat().st_size, reverse=True)
    copies: dict[Path, DecompressedFile] = {}
    remaining_bytes = int(MAX_FREE_SPACE_FRACTION * shutil.disk_usage(tempfile.gettempdir()).free)
    for file in large_files:
        with prefix_errors(file.name):
            if (
                len(copies) < MAX_DECOMPRESSED_FILES
                and file.path not in copies
                and _is_compressed_and_splittable(file)
            ):
                copies[file.path] = _decompress_file(file, remaining_bytes)
                remaining_bytes -= copies[file.path].file.path.stat().st_size
    return copies


def _decompress_file(file: InputFile, max_bytes: int) -> DecompressedFile:
    try:
        temporary_copy = TemporaryCopy()
        with (
            file.path.open("rb") as raw_file,
            open_decompressed(raw_file, file.content_name) as stream,
        ):
            while block := stream.file.read(READ_BLOCK_SIZE):
                if temporary_copy.file.tell() + len(block) > max_bytes:
                    raise _build_decompression_error(
                        f"the limit is {MAX_FREE_SPACE_FRACTION:.0%} of its free space"
                    )
                temporary_copy.file.write(block)
                report_progress(
                    "Decompressing the file", raw_file.tell() / file.path.stat().st_size
                )
        temporary_copy.file.flush()
    except OSError as error:
        raise _build_decompression_error(str(error.strerror)) from None
    return DecompressedFile(
        file._replace(path=temporary_copy.path, content_name=stream.name), temporary_copy
    )


def _build_decompression_error(reason: str) -> InputError:
    return InputError(
        f"The file cannot be decompressed into {tempfile.gettempdir()} ({reason}); set TMPDIR to"
        " another directory."
    )


def _is_compressed_and_splittable(file: InputFile) -> bool:
    if (source := file.open_source()).path:
        return False
    file_format = file.detect_format(source)
    with capture_messages(), capture_warnings():
        return file_format in BLOCK_FORMATS or _read_preview(file, source, file_format) is not None


def _select_splitter(file: InputFile, partition_size: int) -> Splitter | None:
    """Select the splitter for the format of `file`, or None if it must be read whole."""
    source = file.open_source()
    if source.path is None:
        return None
    file_format = file.detect_format(source)
    size = file.path.stat().st_size
    if file_format is FileFormat.PARQUET:
        options = file.schema.merge_saved_options(file.user_options, is_table=True)
        needs_all_rows = (
            options.group_by or options.order_by or options.label or options.where or options.count
        )
        if needs_all_rows or size * PARQUET_COMPRESSION_RATIO <= partition_size:
            return None
        try:
            return split_parquet(file.path, partition_size, options)
        except InputError:  # The whole table may be valid, or give a more precise error.
            return None
    if size <= partition_size:
        return None
    if file_format is FileFormat.NPY:
        return split_npy(file.path, partition_size, file.user_options, file.schema)
    if file_format is FileFormat.BYTES:
        parsed_file = file.parse_source(InMemorySource(source.leading_bytes))
        return split_bytes(file.path, size, partition_size, Partition.create_template(parsed_file))
    if (preview := _read_preview(file, source, file_format)) is None:
        return None
    reader = LineRangeReader.from_preview(
        file.name, file.path, size, preview.template, preview.raw_bytes
    )
    return Splitter(size, partition_size, reader.read_range)


def _read_preview(file: InputFile, source: InputSource, file_format: FileFormat) -> _Preview | None:
    """Read the first lines; return None unless they are UTF-8 that can be split between lines."""
    is_utf8 = codecs.lookup(source.encoding or "utf-8").name.startswith("utf-8")
    if file_format not in LINE_FORMATS or not is_utf8:
        return None
    with source.open_stream() as stream:
        raw_bytes = stream.read(PREVIEW_SIZE)
    if len(raw_bytes) == PREVIEW_SIZE:
        raw_bytes = truncate_at_boundary(raw_bytes)
    try:
        parsed_file = file.parse_source(InMemorySource(raw_bytes, source.suffix, source.encoding))
    except InputError:
        # A smaller file is read whole, which may succeed or give a more precise error.
        if _is_too_large_to_load(file):
            raise
        return None
    if parsed_file.line_format is None:
        return None
    template = Partition.create_template(parsed_file)
    return _Preview(raw_bytes, replace(template, line_format=parsed_file.line_format))


def _is_too_large_to_load(file: InputFile) -> bool:
    return file.path.stat().st_size > MAX_FILE_BYTES
