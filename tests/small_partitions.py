"""Split small data into many partitions and chunks, to exercise the code for large data."""

import numpy as np
import pytest

import pfsa
from pfsa.io.chunked import indexing, lazy_dataset, line_splitters, scanning
from pfsa.sequences import encoded
from pfsa.sequences.partitioned import PartitionedSequences

# Each symbol permutes the states, so a run from a wrong state never recovers.
NON_SYNCHRONIZING_MACHINE = pfsa.PFSA([[0, 1], [1, 0]], [[0.45, 0.55], [0.55, 0.45]], start=0)


def use_small_partitions(
    patch: pytest.MonkeyPatch, partition_size=1500, chunk_size=2048, boundary_search_bytes=None
):
    patch.setattr(scanning, "MIN_CHUNKED_BYTES", 0)
    patch.setattr(lazy_dataset, "MAX_IN_MEMORY_BYTES", 0)
    patch.setattr(indexing, "PARTITION_SIZE", partition_size)
    patch.setattr(encoded, "CHUNK_SIZE", chunk_size)
    if boundary_search_bytes:
        patch.setattr(line_splitters, "BOUNDARY_SEARCH_BYTES", boundary_search_bytes)


def assert_same_data(actual, expected):
    """Assert that every accessor of the partitioned data matches the in-memory data."""
    assert isinstance(actual, PartitionedSequences)
    assert actual.symbol_table.to_json() == expected.symbol_table.to_json()
    for name in ("n_sequences", "n_symbols", "n_chunks"):
        assert getattr(actual, name) == getattr(expected, name)
    assert list(actual.map_chunks(serialize_chunk)) == list(expected.map_chunks(serialize_chunk))
    assert np.array_equal(actual.codes, expected.codes)
    assert actual.lengths.tolist() == expected.lengths.tolist()


def serialize_chunk(chunk):
    return chunk.codes.tobytes(), chunk.overlap, chunk.offset
