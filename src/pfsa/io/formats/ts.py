"""Read the .ts format of the UCR and UEA time series archives."""

import re
from functools import partial

import numpy as np

from pfsa._utils.arrays import Floats
from pfsa._utils.validation import InputError
from pfsa.io.dtypes import parse_class_labels
from pfsa.io.formats.binary import select_channels
from pfsa.io.metadata import LazyMetadata
from pfsa.io.options import ReadOptions
from pfsa.io.ragged import ParsedFile
from pfsa.io.source import NormalizedText

DATA_TAG_PATTERN = re.compile(rb"^[ \t]*@data[ \t]*$", re.IGNORECASE | re.MULTILINE)
TRUE_TAG_PATTERN = re.compile(rb"^[ \t]*@(\w+)[ \t]+true\b", re.MULTILINE)


def read_ts(text: NormalizedText, options: ReadOptions) -> ParsedFile:
    """Read one series per line: its channels and then its label, separated by colons."""
    header, *body = DATA_TAG_PATTERN.split(text, maxsplit=1)
    true_tags = set(TRUE_TAG_PATTERN.findall(header.lower()))
    if b"timestamps" in true_tags:
        raise InputError("A .ts file with @timeStamps true is not supported: convert it to CSV.")
    lines = map(bytes.strip, b"".join(body).split(b"\n"))
    rows = [line.split(b":") for line in lines if line and not line.startswith((b"#", b"%"))]
    if not rows:
        raise InputError("The .ts file has no series after an @data line.")
    metadata = LazyMetadata()
    if true_tags & {b"classlabel", b"targetlabel"}:
        labels = np.array([row.pop().strip().decode() for row in rows], object)
        metadata = LazyMetadata(labels=partial(parse_class_labels, labels))
    series = [_parse_series(row, number, len(rows[0])) for number, row in enumerate(rows, 1)]
    return ParsedFile(
        channels=select_channels(list(np.concatenate(series, axis=1)), options),
        lengths=np.array([values.shape[1] for values in series]),
        read_options=options.with_defaults(ReadOptions(numbers="measurements")),
        description="UCR time series, one sequence per line",
        metadata=metadata,
    )


def _parse_series(fields: list[bytes], number: int, n_channels: int) -> Floats:
    """Return an array of shape (n_channels, length)."""
    if not fields or len(fields) != n_channels:
        raise InputError(f"Series {number:,} has {len(fields)} channels, not {n_channels or 1}.")
    try:
        return np.array([list(map(float, x.replace(b"?", b"nan").split(b","))) for x in fields])
    except ValueError:
        raise InputError(
            f"Series {number:,} has a non-numeric value, or channels of different lengths."
        ) from None
