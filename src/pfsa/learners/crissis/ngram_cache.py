"""Cache n-gram counts for CRISSiS. Longer n-grams are counted on first use."""

from collections import defaultdict
from math import log2

from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.ngrams import (
    NgramCounts,
    compute_max_key_length,
    count_ngrams,
    get_max_ngram_length,
)

Ngram = tuple[int, ...]

MIN_TESTABLE_COUNT = 10  # A word that occurs less often is too rare to test.
INITIAL_KEY_COUNT = 1 << 12  # Counting this many possible n-grams is as fast as counting fewer.


class NgramCache:
    def __init__(self, data: EncodedSequences) -> None:
        self.data = data
        self.max_length = get_max_ngram_length(data)
        initial_length = min(
            compute_max_key_length(data.symbol_table, INITIAL_KEY_COUNT), self.max_length
        )
        self._counts = count_ngrams(data, initial_length)
        self._futures: dict[tuple[Ngram, int], dict[int, int]] = {}
        self._extensions: dict[int, dict[Ngram, list[Ngram]]] = {}

    @property
    def event_count(self) -> int:
        """The number of symbols and trace ends."""
        return sum(self.count_futures((), 1).values())

    @property
    def memoryless_bits(self) -> float:
        """The unigram entropy, in bits per event."""
        total = self.event_count
        return (
            sum(count * log2(total / count) for count in self.count_futures((), 1).values()) / total
        )

    def count_futures(self, word: Ngram, horizon: int) -> dict[int, int]:
        """Count the futures of `horizon` symbols after `word`, or after its countable suffix."""
        if (word, horizon) not in self._futures:
            suffix = word[max(len(word) + horizon - self.max_length, 0) :]
            self._futures[word, horizon] = self._count_up_to(len(suffix) + horizon).count_futures(
                suffix, horizon
            )
        return self._futures[word, horizon]

    def list_left_extensions(self, word: Ngram) -> list[Ngram]:
        """List the testable words that consist of one symbol followed by `word`."""
        length = len(word) + 1
        if length not in self._extensions:
            self._extensions[length] = defaultdict(list)
            if length < self.max_length:
                counts = self._count_up_to(length)
                keys, occurrences = counts.get_counts(length)
                for key in keys[occurrences >= MIN_TESTABLE_COUNT].tolist():
                    extension = counts.decode_ngram(key, length)
                    self._extensions[length][extension[1:]].append(extension)
        return self._extensions[length][word]

    def _count_up_to(self, length: int) -> NgramCounts:
        if length > self._counts.length:
            self._counts = count_ngrams(self.data, min(length + length // 4, self.max_length))
        return self._counts
