"""Read .npy, WAV and raw bytes. The data is copied, since a memory-mapped file can change."""

import io
import struct
import warnings
from dataclasses import replace
from tokenize import TokenError

import numpy as np
lazy from scipy.io import wavfile

from pfsa._utils.arrays import Array
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import ParsedFile, RawValues
from pfsa.io.source import InputSource


def read_bytes(source: InputSource, options: ReadOptions) -> ParsedFile:
    if source.path:
        values = np.fromfile(source.path, np.uint8)
    else:
        values = np.frombuffer(source.raw_bytes, np.uint8)
    options = replace(options, symbols="bytes")
    return ParsedFile(
        channels={"": values},
        lengths=np.array([len(values)]),
        read_options=options,
        description="bytes",
        integers_are_labels=True,
    )


def load_npy_array(source: InputSource) -> Array:
    """Load the array with two dimensions, memory-mapped if it is on disk."""
    try:
        if source.path:
            array = np.asarray(np.load(source.path, mmap_mode="r"))
        else:
            array = np.load(io.BytesIO(source.raw_bytes))
    except ValueError, EOFError, SyntaxError, TypeError, TokenError, OverflowError:
        raise InputError("The array is corrupt, truncated, or contains Python objects.") from None
    if array.ndim not in (1, 2):
        raise InputError(f"The array must have one or two dimensions; got {array.ndim}.")
    return array[:, None] if array.ndim == 1 else array


def read_npy(source: InputSource, options: ReadOptions) -> ParsedFile:
    array = load_npy_array(source)
    n_rows, n_columns = array.shape
    lengths = np.array([n_rows])
    channels: dict[str, RawValues]
    if options.column:
        indices = {name: _parse_column_index(name, n_columns) for name in options.column}
        channels = {name: array[:, i].copy() for name, i in indices.items()}
        description = "an array, one symbol per row"
    else:
        channels = {"": array.flatten()}
        description = "an array"
        if n_columns != 1:
            lengths = np.full(n_rows, n_columns)
            description += f", one sequence per row ({format_option('column')} reads one column)"
    return ParsedFile(
        channels=channels, lengths=lengths, read_options=options, description=description
    )


def read_wav(source: InputSource, options: ReadOptions) -> ParsedFile:
    """Read the samples as they are stored, with one channel per audio channel."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Chunk .non-data. not understood")
            sample_rate, samples = wavfile.read(io.BytesIO(source.raw_bytes))
        frame_size = _parse_frame_size(source.raw_bytes)
    except ValueError, EOFError, struct.error, UnboundLocalError, ZeroDivisionError, TypeError:
        raise InputError("The WAV data is corrupt, or is neither PCM nor floating point.") from None
    if not len(samples):
        raise InputError("The WAV file has no samples.")
    samples = samples.reshape(len(samples), -1)
    n_frames, n_channels = samples.shape
    if samples.dtype.kind == "i":  # SciPy left-justifies 24-bit samples in 32 bits.
        samples = samples >> 8 * (samples.itemsize - frame_size // n_channels)
    return ParsedFile(
        channels=select_channels([x.astype(np.float64) for x in samples.T], options),
        lengths=np.array([n_frames]),
        read_options=options.with_defaults(ReadOptions(numbers="measurements")),
        description=f"WAV at {sample_rate:,} Hz",
    )


def _parse_frame_size(data: bytes) -> int:
    """Return the bytes per frame of a WAV file: the `nBlockAlign` field of its fmt chunk."""
    byte_order = ">" if data.startswith(b"RIFX") else "<"
    offset = 12
    while data[offset : offset + 4] != b"fmt ":
        (chunk_size,) = struct.unpack_from(f"{byte_order}I", data, offset + 4)
        offset += 8 + chunk_size + chunk_size % 2
    return int(struct.unpack_from(f"{byte_order}H", data, offset + 20)[0])


def select_channels(channels: list[Array], options: ReadOptions) -> dict[str, RawValues]:
    """Name the channels by their numbers from 1, and keep those of the `column` option, or all."""
    if len(channels) == 1 and not options.column:
        return {"": channels[0]}
    names = options.column or [str(i + 1) for i in range(len(channels))]
    return {name: channels[_parse_column_index(name, len(channels))] for name in names}


def _parse_column_index(name: str, n_columns: int) -> int:
    if not (name.isdecimal() and 1 <= int(name) <= n_columns):
        raise InputError(f"The array's columns are numbered from 1 to {n_columns:,}, not {name!r}.")
    return int(name) - 1
