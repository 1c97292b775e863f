"""Count the n-grams (words) of the data in one pass.

The key of an n-gram has its codes as digits, after a leading 1: the length prefix. The pass counts
only the longest n-gram that ends at each position; every shorter one is a suffix of those. No
n-gram spans a missing value. The end code of a trace may be last in an n-gram, or first, where it
denotes the start.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import int64

from pfsa._utils.arrays import Array, Ints, merge_sparse_counts
from pfsa._utils.jit import inner_kernel
from pfsa._utils.validation import InputError, check_integer
from pfsa.sequences.encoded import Chunk, EncodedSequences
from pfsa.sequences.encoding import encode_sequences
from pfsa.sequences.symbol_table import Label, SymbolTable

MAX_DENSE_KEYS = 1 << 21  # Larger key spaces are counted by sorting, not in a dense array.
MAX_DENSE_KEYS_PER_CODE = 16
MAX_DISTINCT_NGRAMS = 20_000_000
MIN_MERGE_SIZE = 1 << 16  # In keys.

SparseCounts = tuple[Ints, Ints]  # Sorted keys, and the count of each.


@dataclass(frozen=True)
class NgramCounts:
    """The counts of all words (n-grams) of up to `length` symbols, overlaps included.

    Attributes
    ----------
    symbol_table : SymbolTable
        The alphabet of the data.
    length : int
        The length of the longest words that were counted.
    longest_ngrams : tuple of ndarray
        The sorted keys of the longest words that end at each position, and their counts.
    """

    symbol_table: SymbolTable
    length: int
    longest_ngrams: SparseCounts = field(repr=False)
    _counts_by_length: dict[int, SparseCounts] = field(default_factory=dict, repr=False)

    def count(self, word: Iterable[Any]) -> int:
        """Count the occurrences of a word.

        Parameters
        ----------
        word : str or iterable
            At most `length` symbols. A final None denotes the end of a trace.

        Returns
        -------
        int
            The number of occurrences, overlaps included.
        """
        return sum(self._count_word_futures(word, 0).values())

    def derived_frequencies(
        self, word: Iterable[Any], future: int = 1
    ) -> dict[tuple[Label | None, ...], float]:
        """Compute the relative frequencies of the continuations of a word.

        Parameters
        ----------
        word : str or iterable
            The history, of at most `length - future` symbols.
        future : int, default 1
            The number of symbols in a continuation.

        Returns
        -------
        dict of tuple to float
            The relative frequency of each observed continuation. None denotes the end of a trace.
        """
        future_counts = self._count_word_futures(word, check_integer("future", future, 1))
        labels = [*self.symbol_table.alphabet, None]
        total = sum(future_counts.values())
        return {
            tuple(labels[code] for code in self.decode_ngram(key, future)): count / total
            for key, count in future_counts.items()
        }

    @cached_property
    def base(self) -> int:
        """The radix of the keys: the number of symbols, the end of a trace included, or 2."""
        return _get_base(self.symbol_table)

    def get_counts(self, length: int) -> SparseCounts:
        """Return the counts of the observed words of one length.

        Parameters
        ----------
        length : int
            The number of symbols in a word.

        Returns
        -------
        keys : ndarray of int
            The words in ascending order, as numbers in `base` without a length prefix.
        counts : ndarray of int
            The count of each word.
        """
        if length not in self._counts_by_length:
            keys, counts = self.longest_ngrams
            length_prefix = self.base**length
            start, stop = keys.searchsorted([length_prefix, 2 * length_prefix])
            partial_counts = [(keys[start:stop] - length_prefix, counts[start:stop])]
            if length < self.length:
                longer_keys, longer_counts = self.get_counts(length + 1)
                partial_counts.append((longer_keys % length_prefix, longer_counts))
            self._counts_by_length[length] = merge_sparse_counts(*partial_counts)
        return self._counts_by_length[length]

    def count_futures(self, codes: Sequence[int], future: int) -> dict[int, int]:
        """Count the continuations of an encoded history.

        Parameters
        ----------
        codes : sequence of int
            The history, as indices into the alphabet.
        future : int
            The number of symbols in a continuation.

        Returns
        -------
        dict of int to int
            The count of each observed continuation, keyed by its number in `base`.
        """
        base = self.base
        history_key = 0
        for code in codes:
            history_key = history_key * base + code
        keys, counts = self.get_counts(len(codes) + future)
        first_key = history_key * base**future
        start, stop = keys.searchsorted([first_key, first_key + base**future])
        future_keys = keys[start:stop] - first_key
        return dict(zip(future_keys.tolist(), counts[start:stop].tolist(), strict=True))

    def decode_ngram(self, key: int, length: int) -> tuple[int, ...]:
        """Convert a key to the codes of its word.

        Parameters
        ----------
        key : int
            The word as a number in `base`.
        length : int
            The number of symbols in the word.

        Returns
        -------
        tuple of int
            The codes, as indices into the alphabet.
        """
        return tuple(key // self.base**power % self.base for power in reversed(range(length)))

    def truncate_ngrams(self, length: int) -> NgramCounts:
        """Reduce the counts to those of shorter words.

        Parameters
        ----------
        length : int
            The new maximum length, which must not exceed the present one.

        Returns
        -------
        NgramCounts
            The counts of the words of up to `length` symbols.
        """
        if length > self.length:
            raise InputError(
                f"The method needs words of {length} symbols, but only those of up to"
                f" {self.length} were counted."
            )
        keys, counts = self.longest_ngrams
        length_prefix = self.base**length
        suffixes = np.where(keys < length_prefix, keys, length_prefix + keys % length_prefix)
        return NgramCounts(self.symbol_table, length, merge_sparse_counts((suffixes, counts)))

    def _count_word_futures(self, word: Iterable[Any], future: int) -> dict[int, int]:
        codes = self.symbol_table.encode_word(word)
        if len(codes) + future > self.length:
            raise InputError(
                f"The query has {len(codes) + future} symbols, but only words of up to"
                f" {self.length} symbols were counted."
            )
        return {} if self.symbol_table.missing_code in codes else self.count_futures(codes, future)


@dataclass(frozen=True, eq=False, repr=False)
class SummarizedSequences(EncodedSequences):
    """Data known only by its n-gram counts. The codes are short windows sampled from them."""

    ngram_counts: NgramCounts
    suppressed_count: int = 0  # The events in rare n-grams that `ngram_counts` omits.


def count_ngrams(
    data: Iterable[Any] | EncodedSequences, length: int, *, traces: bool = False
) -> NgramCounts:
    """Count the n-grams of up to `length` symbols."""
    sequences = encode_sequences(data, traces)
    length = check_integer("length", length, 1, compute_max_key_length(sequences.symbol_table))
    if isinstance(sequences, SummarizedSequences):
        return sequences.ngram_counts.truncate_ngrams(length)
    partial_counts = sequences.map_batches(partial(_count_batch, sequences.symbol_table, length))
    return NgramCounts(
        sequences.symbol_table, length, accumulate_ngram_counts(partial_counts, length)
    )


def accumulate_ngram_counts(partial_counts: Iterable[SparseCounts], length: int) -> SparseCounts:
    """Sum sparse n-gram counts, whose keys need not be sorted."""
    pending: list[SparseCounts] = []  # The running total comes first.
    for counts in partial_counts:
        pending.append(counts)
        total_keys, _ = pending[0]
        # Merging only when the new counts outgrow the total keeps the amortised cost linear.
        if sum(len(keys) for keys, _ in pending) > 2 * len(total_keys) + MIN_MERGE_SIZE:
            total_keys, total_counts = merge_sparse_counts(*pending)
            pending = [(total_keys, total_counts)]
        if len(total_keys) > MAX_DISTINCT_NGRAMS:
            raise InputError(
                f"The data holds over {MAX_DISTINCT_NGRAMS:,} words of {length} symbols."
            )
    return merge_sparse_counts(*pending)


def get_max_ngram_length(data: EncodedSequences) -> int:
    """Return the maximum `length` that `count_ngrams` accepts for `data`."""
    return (
        data.ngram_counts.length
        if isinstance(data, SummarizedSequences)
        else compute_max_key_length(data.symbol_table)
    )


def compute_max_key_length(symbol_table: SymbolTable, n_keys: int = 1 << 62) -> int:
    """Compute the maximum length with fewer than `n_keys` possible n-grams, or else 1."""
    length = 1
    while _get_base(symbol_table) ** (length + 1) < n_keys:
        length += 1
    return length


def _get_base(symbol_table: SymbolTable) -> int:
    return max(symbol_table.n_events, 2)


def _count_batch(symbol_table: SymbolTable, length: int, chunks: Iterable[Chunk]) -> SparseCounts:
    return accumulate_ngram_counts(
        (_count_chunk(symbol_table, length, chunk) for chunk in chunks), length
    )


def _count_chunk(symbol_table: SymbolTable, length: int, chunk: Chunk) -> SparseCounts:
    base = _get_base(symbol_table)
    n_keys = 2 * base**length
    is_dense = n_keys <= min(MAX_DENSE_KEYS, MAX_DENSE_KEYS_PER_CODE * len(chunk.codes))
    out = np.zeros(n_keys if is_dense else len(chunk.codes), np.int64)
    _record_ngram_keys(
        chunk.codes,
        chunk.overlap,
        base,
        length,
        symbol_table.end_code,
        symbol_table.missing_code,
        is_dense,
        out,
    )
    if is_dense:
        keys = out.nonzero()[0]
        return keys, out[keys]
    return np.unique(out[out > 0], return_counts=True)


@inner_kernel
def _record_ngram_keys(
    codes: Array,
    overlap: int,
    base: int,
    length: int,
    end_code: int,
    missing_code: int,
    is_dense: bool,
    out: Ints,
) -> None:
    """Count in `out`, or list there, the key of the longest n-gram that ends at each position."""
    max_length_prefix = base**length
    digits = 0
    length_prefix = 1
    for i in range(len(codes)):
        code = int64(codes[i])
        if code >= missing_code:
            digits = 0
            length_prefix = 1
            continue
        if length_prefix == max_length_prefix:
            oldest_code = int64(codes[np.uint64(i - length)])
            digits = digits * base + (code - max_length_prefix * oldest_code)
        else:
            digits = digits * base + code
            length_prefix *= base
        if i >= overlap:
            if is_dense:
                out[np.uint64(length_prefix + digits)] += 1
            else:
                out[i] = length_prefix + digits
        if code == end_code:
            digits = end_code
            length_prefix = base
