"""Encoded sequences with multiplicities, whose copies are generated in each pass.

Scorers get the copies of each row consecutively, as in the dataset. Learners subsample segments
and hold out the end of the data, so they get the copies shuffled: each partition has an equal
fraction of every row's copies, in a pseudorandom order with a fixed seed.
"""

from functools import partial
from itertools import batched

import numpy as np

from pfsa._utils.arrays import Array, Ints, as_readonly, compute_row_offsets
from pfsa._utils.executors import PARTITIONS_PER_JOB, ThreadExecutor
from pfsa._utils.jit import inner_kernel
from pfsa.sequences.encoded import CHUNK_SIZE, EncodedSequences
from pfsa.sequences.partitioned import EncodedPartition, PartitionedSequences, PartitionStore

MAX_CACHED_CODES = 1 << 22  # Smaller data is generated once, and kept in memory.


class RepeatedSequences(PartitionedSequences):
    """The sequences in which sequence i of `rows` occurs counts[i] times."""

    def __init__(self, rows: EncodedSequences, counts: Ints, shuffle: bool) -> None:
        self.rows = rows
        self.counts = counts
        super().__init__(_CopyGenerator(rows, counts, shuffle).build_store(), rows.symbol_table)


def repeat_sequences(
    rows: EncodedSequences, counts: Ints, shuffle: bool = False
) -> EncodedSequences:
    """Repeat sequence i of `rows` counts[i] times. Only a small result is held in memory."""
    data = RepeatedSequences(rows, counts, shuffle)
    return data.load_into_memory() if len(data) <= MAX_CACHED_CODES else data


def shuffle_copies(data: EncodedSequences) -> EncodedSequences:
    """Spread the copies evenly over `data`, if it has stated counts."""
    if isinstance(data, RepeatedSequences):
        return repeat_sequences(data.rows, data.counts, shuffle=True)
    # A partitioned slice results from a hold-out split, which follows the shuffle.
    if not data.has_stated_counts or isinstance(data, PartitionedSequences):
        return data
    counts = np.ones(data.n_sequences, np.int64)
    return RepeatedSequences(data, counts, shuffle=True).load_into_memory()


class _CopyGenerator:
    """Generates each partition independently. A separator precedes each copy."""

    def __init__(self, rows: EncodedSequences, counts: Ints, shuffle: bool) -> None:
        self.symbol_table = rows.symbol_table
        self.counts = counts
        self.shuffle = shuffle
        self.separator: Array = np.full(1, rows.symbol_table.end_code, rows.symbol_table.dtype)
        self.codes = np.concatenate([self.separator, rows.codes])
        self.starts = rows.starts
        self.sizes = rows.lengths.astype(np.int64) + 1
        self.run_starts = compute_row_offsets(counts * self.sizes)
        # Each partition scans all rows, so it must not be smaller than they are.
        self.partition_size = max(CHUNK_SIZE, len(self.codes))
        self.n_partitions = -(-int(counts @ self.sizes) // self.partition_size)
        # Without phases, every rare row would fall into the last partition.
        self.phases = np.random.default_rng(0).integers(self.n_partitions, size=len(counts))

    def build_store(self) -> PartitionStore:
        indices = range(self.n_partitions)
        partitions = [partial(self.generate_partition, index) for index in indices]
        sizes = [int(self.count_copies(index) @ self.sizes) for index in indices]
        if self.symbol_table.traces:  # The end code of the last trace.
            partitions.append(partial(EncodedPartition, self.separator, np.zeros(1, np.int64)))
            sizes.append(1)
        jobs = batched(range(len(partitions)), PARTITIONS_PER_JOB, strict=False)
        is_symbol = self.symbol_table.is_symbol(self.codes)
        return PartitionStore(
            partitions=partitions,
            row_splits=np.cumsum([-1, *sizes]),
            job_partitions=[range(job[0], job[-1] + 1) for job in jobs],
            executor=ThreadExecutor(),
            n_sequences=int(self.counts.sum()),
            n_symbols=int(self.counts @ np.add.reduceat(is_symbol, self.starts, dtype=np.int64)),
            has_stated_counts=True,
        )

    def generate_partition(self, index: int) -> EncodedPartition:
        row_ids = np.arange(len(self.counts)).repeat(self.count_copies(index))
        if self.shuffle:
            np.random.default_rng(index).shuffle(row_ids)
        sizes = self.sizes[row_ids]
        codes = np.empty(sizes.sum(), self.codes.dtype)
        _gather_spans(self.codes, self.starts[row_ids], sizes, codes)
        return EncodedPartition(as_readonly(codes), compute_row_offsets(sizes))

    def count_copies(self, index: int) -> Ints:
        """Count the copies of each row in partition `index`."""
        return self._count_preceding_copies(index + 1) - self._count_preceding_copies(index)

    def _count_preceding_copies(self, index: int) -> Ints:
        if self.shuffle:
            return (self.counts * index + self.phases) // self.n_partitions
        return ((index * self.partition_size - self.run_starts) // self.sizes).clip(0, self.counts)


@inner_kernel
def _gather_spans(codes: Array, starts: Ints, sizes: Ints, out: Array) -> None:
    offset = 0
    for span in range(len(starts)):
        for i in range(sizes[span]):
            out[np.uint64(offset + i)] = codes[np.uint64(starts[span] + i)]
        offset += sizes[span]
