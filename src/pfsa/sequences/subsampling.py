"""Draw a subsample of bounded size from data of any size."""

import numpy as np

from pfsa._utils.arrays import Array, as_readonly
from pfsa.sequences.encoded import EncodedSequences, compute_sequence_lengths

SEGMENT_COUNT = 8
MAX_SUBSAMPLE_SIZE = 1 << 21


def subsample_codes(data: EncodedSequences, max_size: int) -> Array:
    """Return all the codes or, if there are more than `max_size`, evenly spaced segments.

    The missing code separates the segments, and the first begins at the start of the data.
    """
    length = len(data) if len(data) <= max_size else max_size // SEGMENT_COUNT
    n_segments = 1 if length == len(data) else SEGMENT_COUNT
    starts = np.linspace(0, len(data) - length, n_segments).astype(int)
    separator = np.array([data.symbol_table.missing_code], data.symbol_table.dtype)
    segments = data.read_spans([(start, start + length) for start in starts.tolist()])
    arrays = [array for segment in segments for array in (separator, segment)]
    return as_readonly(np.concatenate(arrays[1:]))


def subsample_sequences(data: EncodedSequences, max_size: int | None = None) -> EncodedSequences:
    """Load a subsample of about `max_size` codes at most, by default `MAX_SUBSAMPLE_SIZE`.

    If the data has several streams, every missing code is treated as a separator of two streams.
    """
    codes = subsample_codes(data, max_size or MAX_SUBSAMPLE_SIZE)
    symbol_table = data.symbol_table
    has_separators = symbol_table.traces or data.n_sequences > 1
    # For streams, `end_code` equals `missing_code`.
    separator_indices = np.flatnonzero((codes == symbol_table.end_code) & has_separators)
    lengths = compute_sequence_lengths(separator_indices, 0, len(codes), symbol_table)
    return EncodedSequences(codes, lengths, symbol_table, has_stated_counts=data.has_stated_counts)
