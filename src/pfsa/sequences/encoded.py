"""Store sequences as one flat array of codes, and map tasks over its chunks.

A trace is followed by the end code, which returns a machine to its start state. Streams are
separated by the missing code. So kernels need no boundaries, and a chunk may begin anywhere.

`PartitionedSequences`, which are not in memory, have the same chunks. Code that avoids `codes`,
`lengths` and `starts` reads them in bounded memory, with the same result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Ints, as_readonly, compute_row_offsets
from pfsa._utils.progress import report_progress
from pfsa._utils.threads import get_thread_count, map_in_threads
from pfsa.sequences.symbol_table import SymbolTable

CHUNK_SIZE = 1 << 20
OVERLAP_LENGTH = 1024

Span = tuple[int, int]  # The start and stop indices of a range of codes.


class Chunk(NamedTuple):
    """A segment of the data, preceded by `overlap` earlier codes as context."""

    codes: Array
    overlap: int
    offset: int  # The index of codes[overlap] in the whole data.


@dataclass(frozen=True, eq=False, repr=False)
class EncodedSequences:
    """Sequences as concatenated codes, with their lengths and their symbol table."""

    codes: Array  # Read-only, of the symbol table's dtype.
    lengths: Ints  # Of each sequence, without the separator after it.
    symbol_table: SymbolTable
    # Whether the multiplicities come from a `count` column, so that no sequence is a duplicate.
    has_stated_counts: bool = field(default=False, kw_only=True)

    def __len__(self) -> int:
        """Return the number of codes, including end codes and missing codes."""
        return len(self.codes)

    @cached_property
    def starts(self) -> Ints:
        """The index in `codes` at which each sequence starts."""
        return compute_row_offsets(self.lengths + 1)

    @property
    def n_sequences(self) -> int:
        return len(self.lengths)

    @cached_property
    def n_symbols(self) -> int:
        return sum(self.map_chunks(partial(_count_symbols, self.symbol_table)))

    @property
    def n_chunks(self) -> int:
        return -(-len(self) // CHUNK_SIZE)

    @property
    def chunk_offsets(self) -> range:
        """The index in `codes` at which each chunk starts."""
        return range(0, len(self), CHUNK_SIZE)

    @property
    def n_batches(self) -> int:
        """The number of batches: a worker's consecutive chunks, or in memory a single chunk."""
        return self.n_chunks

    @property
    def n_workers(self) -> int:
        return get_thread_count()

    def get_chunk(self, index: int) -> Chunk:
        offset = index * CHUNK_SIZE
        start = max(offset - OVERLAP_LENGTH, 0)
        stop = min(offset + CHUNK_SIZE, len(self))
        (codes,) = self.read_spans([(start, stop)])
        return build_chunk(offset, codes, self.symbol_table)

    def read_spans(self, spans: Sequence[Span]) -> list[Array]:
        """Read the codes of each span."""
        return [self.codes[start:stop] for start, stop in spans]

    def slice_codes(self, start: int, stop: int) -> EncodedSequences:
        """Slice the data between two indices, which for traces must each follow an end code."""
        separator_indices = (self.starts + self.lengths)[: None if self.symbol_table.traces else -1]
        lengths = compute_sequence_lengths(separator_indices, start, stop, self.symbol_table)
        return replace(self, codes=self.codes[start:stop], lengths=lengths)

    def select_sequences(self, is_kept: Array) -> EncodedSequences:
        """Select the sequences at which the boolean mask `is_kept` is true."""
        codes = self.codes[is_kept.repeat(self.lengths + 1)[: len(self)]]
        lengths = self.lengths[is_kept]
        # No gap follows the last stream.
        size = lengths.sum() + len(lengths) - (not self.symbol_table.traces)
        return replace(self, codes=as_readonly(codes[:size]), lengths=lengths)

    def load_into_memory(self) -> EncodedSequences:
        return self

    def map_batches[Result](
        self, task: Callable[[Iterable[Chunk]], Result], indices: Sequence[int] | None = None
    ) -> Iterator[Result]:
        """Yield the result of `task` for each batch, or for those at `indices`, in order.

        The task may run in another process, so it must be picklable and free of side effects.
        """
        batch_indices = range(self.n_batches) if indices is None else indices
        for n_completed, result in enumerate(self._execute_batches(task, batch_indices), 1):
            if len(batch_indices) > 1:
                report_progress("Reading the data", n_completed / len(batch_indices))
            yield result

    def map_chunks[Result](self, task: Callable[[Chunk], Result]) -> Iterator[Result]:
        """Yield the result of `task` for each chunk, in order."""
        return chain.from_iterable(self.map_batches(partial(_map_over_chunks, task)))

    def _execute_batches[Result](
        self, task: Callable[[Iterable[Chunk]], Result], indices: Sequence[int]
    ) -> Iterator[Result]:
        return map_in_threads(lambda index: task([self.get_chunk(index)]), indices)


def build_chunk(offset: int, codes: Array, symbol_table: SymbolTable) -> Chunk:
    """Build the chunk at `offset` from its codes and up to `OVERLAP_LENGTH` earlier ones."""
    if offset == 0 and symbol_table.traces:
        # The first trace starts after an end code, as all others do.
        end_code = np.array([symbol_table.end_code], symbol_table.dtype)
        return Chunk(as_readonly(np.concatenate([end_code, codes])), overlap=1, offset=0)
    return Chunk(codes, min(offset, OVERLAP_LENGTH), offset)


def compute_sequence_lengths(
    separator_indices: Ints, start: int, stop: int, symbol_table: SymbolTable
) -> Ints:
    """Compute the lengths of the sequences in a span from the indices of their separators."""
    first, last = separator_indices.searchsorted([start, stop])
    lengths: Ints = np.diff(separator_indices[first:last], prepend=start - 1, append=stop) - 1
    return lengths[:-1] if symbol_table.traces else lengths


def _map_over_chunks[Result](
    task: Callable[[Chunk], Result], chunks: Iterable[Chunk]
) -> list[Result]:
    return list(map(task, chunks))


def _count_symbols(symbol_table: SymbolTable, chunk: Chunk) -> int:
    return int(np.count_nonzero(symbol_table.is_symbol(chunk.codes[chunk.overlap :])))
