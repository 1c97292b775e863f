"""Encoded sequences that stay in their partitions and are read again in each pass.

The partitions are divided into the same chunks as the data would have in memory. A batch of chunks
ends just after a partition boundary, so its worker reads little of the next batch's partitions.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Ints, as_readonly
from pfsa._utils.executors import (
    DelayedValue,
    ThreadExecutor,
    compute_delayed,
    compute_first_delayed,
)
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.sequences.encoded import (
    OVERLAP_LENGTH,
    Chunk,
    EncodedSequences,
    Span,
    build_chunk,
    compute_sequence_lengths,
)
from pfsa.sequences.symbol_table import SymbolTable

MAX_CACHED_SUBSAMPLES = 2
MAX_EXPANDED_SIZE = 50_000_000  # The entries of an array that repeats rows by their counts.


class EncodedPartition(NamedTuple):
    """The codes of a partition, and the indices of the separators among them."""

    codes: Array
    separator_indices: Ints


class PartitionStore(NamedTuple):
    """Delayed `EncodedPartition`s: number i has the codes from row_splits[i] to row_splits[i + 1].

    A separator is the missing code or end code between two sequences. The first sequence is also
    preceded by one, at index -1.
    """

    partitions: list[DelayedValue]
    row_splits: Ints
    job_partitions: list[range]  # The partition indices of each job.
    executor: ThreadExecutor
    n_sequences: int
    n_symbols: int
    has_stated_counts: bool = False


class PartitionedSequences(EncodedSequences):
    """The codes of a store from `start` to `stop`. `codes` and `lengths` load all of them."""

    def __init__(
        self,
        store: PartitionStore,
        symbol_table: SymbolTable,
        start: int = 0,
        stop: int | None = None,
    ):
        self._store = store
        self._start = start
        self._stop = int(store.row_splits[-1]) if stop is None else stop
        self._is_whole = (self._start, self._stop) == (0, store.row_splits[-1])
        self._span_cache: dict[tuple[Span, ...], list[Array]] = {}
        self._symbol_table = symbol_table

    def __len__(self) -> int:
        return self._stop - self._start

    @property
    def codes(self) -> Array:
        return self.load_into_memory().codes

    @property
    def lengths(self) -> Ints:
        return self.load_into_memory().lengths

    @property
    def symbol_table(self) -> SymbolTable:
        return self._symbol_table

    @property
    def has_stated_counts(self) -> bool:
        return self._store.has_stated_counts

    @cached_property
    def n_symbols(self) -> int:
        return self._store.n_symbols if self._is_whole else super().n_symbols

    @property
    def n_sequences(self) -> int:
        if self._is_whole:
            return self._store.n_sequences
        partitions = self._store.partitions
        row_splits = self._store.row_splits
        jobs = [
            [partitions[i], self._start - int(row_splits[i]), self._stop - int(row_splits[i])]
            for i in self._find_partitions(self._start, self._stop)
        ]
        n_separators = sum(self._store.executor.map(_count_separators, jobs))
        return n_separators if self.symbol_table.traces else n_separators + 1

    @property
    def n_batches(self) -> int:
        return len(self._batches)

    @property
    def n_workers(self) -> int:
        return self._store.executor.n_workers

    def read_spans(self, spans: Sequence[Span]) -> list[Array]:
        key = tuple(spans)
        if key not in self._span_cache:  # A model search requests its subsample repeatedly.
            self._span_cache = dict(list(self._span_cache.items())[1 - MAX_CACHED_SUBSAMPLES :])
            jobs = [self._delay_slices(start, stop) for start, stop in spans]
            arrays = self._store.executor.map(partial(_concatenate_slices, self.symbol_table), jobs)
            self._span_cache[key] = list(map(as_readonly, arrays))
        return self._span_cache[key]

    def slice_codes(self, start: int, stop: int) -> EncodedSequences:
        return PartitionedSequences(
            self._store, self.symbol_table, self._start + start, self._start + stop
        )

    def load_into_memory(self) -> EncodedSequences:
        return self._in_memory_copy

    @cached_property
    def _in_memory_copy(self) -> EncodedSequences:
        if self.has_stated_counts:
            check_expanded_size(len(self), "events and sequences")
        row_splits = self._store.row_splits
        indices = self._find_partitions(self._start, self._stop)
        offset = row_splits[indices.start]
        codes: Array = np.empty(row_splits[indices.stop] - offset, self.symbol_table.dtype)
        jobs = [[self._store.partitions[i]] for i in indices]
        partitions = self._store.executor.map(compute_first_delayed, jobs)
        separator_indices = []
        for index, partition in zip(indices, partitions, strict=True):
            codes[row_splits[index] - offset : row_splits[index + 1] - offset] = partition.codes
            separator_indices.append(partition.separator_indices + row_splits[index])
        lengths = compute_sequence_lengths(
            np.concatenate(separator_indices), self._start, self._stop, self.symbol_table
        )
        codes = as_readonly(codes[self._start - offset : self._stop - offset])
        return EncodedSequences(
            codes, lengths, self.symbol_table, has_stated_counts=self.has_stated_counts
        )

    @cached_property
    def _batches(self) -> list[range]:
        """The chunk offsets of each batch. Its first overlap lies within its own partitions."""
        offsets = self.chunk_offsets
        first_partitions = [job.start for job in self._store.job_partitions[1:]]
        job_starts = self._store.row_splits[first_partitions] - self._start
        first_chunks = (-(-(job_starts + OVERLAP_LENGTH) // offsets.step)).clip(0, len(offsets))
        boundaries = sorted({0, *first_chunks.tolist(), len(offsets)})
        return [offsets[start:stop] for start, stop in pairwise(boundaries)]

    def _execute_batches[Result](
        self, task: Callable[[Iterable[Chunk]], Result], indices: Sequence[int]
    ) -> Iterator[Result]:
        jobs = []
        for index in indices:
            offsets = self._batches[index]
            start = max(offsets.start - OVERLAP_LENGTH, 0)
            stop = min(offsets[-1] + offsets.step, len(self))
            jobs.append([offsets, *self._delay_slices(start, stop)])
        return self._store.executor.map(partial(_run_batch, task, self.symbol_table), jobs)

    def _delay_slices(self, start: int, stop: int) -> list[DelayedValue]:
        """Return the delayed slices of the partitions that make up a span."""
        row_splits = self._store.row_splits
        start += self._start
        stop += self._start
        return [
            self._store.executor.delay_call(
                _slice_partition,
                self._store.partitions[i],
                max(start - int(row_splits[i]), 0),
                stop - int(row_splits[i]),
            )
            for i in self._find_partitions(start, stop)
        ]

    def _find_partitions(self, start: int, stop: int) -> range:
        row_splits = self._store.row_splits
        return range(row_splits.searchsorted(start, "right") - 1, row_splits.searchsorted(stop))


def check_expanded_size(size: int, noun: str) -> None:
    """Refuse to hold more than `MAX_EXPANDED_SIZE` entries of repeated rows in memory."""
    if size > MAX_EXPANDED_SIZE:
        raise InputError(
            f"This operation holds every copy in memory, and {format_option('count')} gives"
            f" {size:,} {noun}; the limit is {MAX_EXPANDED_SIZE:,}."
        )


def _count_separators(job: list[Any]) -> int:
    partition, start, stop = job
    indices = compute_delayed(partition).separator_indices
    return int(np.count_nonzero((indices >= start) & (indices < stop)))


def _slice_partition(partition: DelayedValue, start: int, stop: int) -> Array:
    codes: Array = compute_delayed(partition).codes[start:stop]
    return codes


def _concatenate_slices(symbol_table: SymbolTable, slices: list[DelayedValue]) -> Array:
    return np.concatenate([np.empty(0, symbol_table.dtype), *map(compute_delayed, slices)])


def _run_batch[Result](
    task: Callable[[Iterable[Chunk]], Result], symbol_table: SymbolTable, job: list[Any]
) -> Result:
    offsets, *slices = job
    return task(_iter_chunks(offsets, map(compute_delayed, slices), symbol_table))


def _iter_chunks(
    offsets: range, slices: Iterator[Array], symbol_table: SymbolTable
) -> Iterator[Chunk]:
    """Yield the chunks of a batch, and read each partition only when a chunk needs it."""
    buffer: Array = np.empty(0, symbol_table.dtype)
    for offset in offsets:
        size = min(offset, OVERLAP_LENGTH) + offsets.step
        arrays = [buffer]
        n_buffered = len(buffer)
        while n_buffered < size and (codes := next(slices, None)) is not None:
            arrays.append(codes)
            n_buffered += len(codes)
        if len(arrays) > 1:
            buffer = np.concatenate(arrays)
        yield build_chunk(offset, as_readonly(buffer[:size]), symbol_table)
        buffer = buffer[size - min(offset + offsets.step, OVERLAP_LENGTH) :]
