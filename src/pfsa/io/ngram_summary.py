"""Define `Summary`: n-gram counts that sites can add together without sharing their data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pfsa._utils.arrays import Ints, as_readonly
from pfsa._utils.option_names import format_option
from pfsa._utils.serialization import Json, Serializable
from pfsa._utils.validation import InputError, check_integer
from pfsa.io.options import BinsLike
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.ngrams import (
    NgramCounts,
    SummarizedSequences,
    accumulate_ngram_counts,
    compute_max_key_length,
)
from pfsa.sequences.symbol_table import Label, SymbolTable, check_alphabet, sort_labels

MAX_NGRAMS = 1 << 20
MAX_WINDOWS = 1 << 14


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Serializable):
    """The n-gram counts that `summarise` returns.

    `learn`, `crissis`, `cssr` and `dmarkov` accept a summary as data. Summaries are added with `+`
    or `sum`, which gives the summary of all their sequences at the shortest of their lengths.

    Attributes
    ----------
    ngram_counts : NgramCounts
        The count of each n-gram.
    suppressed_count : int
        The number of events in the rare n-grams that `ngram_counts` omits.
    """

    ngram_counts: NgramCounts
    suppressed_count: int = 0

    def __post_init__(self) -> None:
        keys, _ = self.ngram_counts.longest_ngrams
        if len(keys) > MAX_NGRAMS:
            raise InputError(
                f"The summary would list {len(keys):,} n-grams and the limit is {MAX_NGRAMS:,}:"
                f" choose a smaller {format_option('length')}."
            )

    @property
    def symbol_table(self) -> SymbolTable:
        """The alphabet, the bins and the read options."""
        return self.ngram_counts.symbol_table

    @property
    def length(self) -> int:
        """The maximum n-gram length."""
        return self.ngram_counts.length

    @property
    def n_single(self) -> int:
        """The number of longest n-grams that occur once. Overlapping ones can disclose the data."""
        _, counts = self.ngram_counts.get_counts(self.length)
        return int(np.count_nonzero(counts == 1))

    def __add__(self, other: Summary) -> Summary:
        """Pool the counts of two summaries, at the shorter length."""
        if not isinstance(other, Summary):
            return NotImplemented
        if self.symbol_table.traces != other.symbol_table.traces:
            raise InputError("A summary of traces cannot be added to one of streams.")
        if self.symbol_table.bins != other.symbol_table.bins:
            raise InputError(
                f"The summaries have different bins: pass the first as {format_option('like')} when"
                " creating the others."
            )
        alphabet = sort_labels(self.symbol_table.alphabet + other.symbol_table.alphabet)
        if len(set(map(str, alphabet))) < len(alphabet):
            raise InputError(
                "The same symbols occur as numbers in one summary and text in another."
            )
        symbol_table = replace(self.symbol_table, alphabet=alphabet)
        length = min(self.length, other.length, compute_max_key_length(symbol_table))
        addends = [
            _recode_ngrams(ngrams.truncate_ngrams(length), symbol_table).longest_ngrams
            for ngrams in (self.ngram_counts, other.ngram_counts)
        ]
        pooled = NgramCounts(symbol_table, length, accumulate_ngram_counts(addends, length))
        return Summary(pooled, self.suppressed_count + other.suppressed_count)

    def __radd__(self, other: int) -> Summary:
        return self if other == 0 else NotImplemented  # `sum` starts from 0.

    def encode_for_learning(
        self, traces: bool, alphabet: Iterable[Any] | None, bins: BinsLike | None
    ) -> EncodedSequences:
        """Convert the summary to the input of a learner.

        Parameters
        ----------
        traces : bool
            The learner's option. True requires a summary of traces.
        alphabet : iterable of labels, or None
            A superset of the summary's alphabet.
        bins : int, list of float, Quantizer or None
            The learner's option. It must be None or the summary's bins.

        Returns
        -------
        EncodedSequences
            The counts, with a sample of short windows drawn from them.
        """
        if traces > self.symbol_table.traces or bins not in (None, self.symbol_table.bins):
            raise InputError(
                f"{format_option('traces')} and {format_option('bins')} are fixed when a summary is"
                " created, and cannot be changed."
            )
        ngrams = self.ngram_counts
        if alphabet is not None:
            labels = sort_labels(check_alphabet(alphabet))
            symbol_table = replace(self.symbol_table, alphabet=labels)
            for label in self.symbol_table.alphabet:
                if label not in symbol_table.label_to_code:
                    raise InputError(
                        f"The summary contains {label!r}, which is not in"
                        f" {format_option('alphabet')}."
                    )
            length = min(self.length, compute_max_key_length(symbol_table))
            ngrams = _recode_ngrams(ngrams.truncate_ngrams(length), symbol_table)
        return replace(_sample_windows(ngrams), suppressed_count=self.suppressed_count)

    def encode_for_scoring(self, symbol_table: SymbolTable) -> EncodedSequences:
        """Reject the summary as data to score.

        Parameters
        ----------
        symbol_table : SymbolTable
            The symbol table of the model.

        Raises
        ------
        InputError
            Always.
        """
        raise InputError("A summary contains no sequences to score.")

    def parse_labels(self, words: list[str]) -> list[Label]:
        """Convert tokens from the command line to labels.

        Parameters
        ----------
        words : list of str
            The tokens.

        Returns
        -------
        list of labels
            The label of the alphabet that has each token as its text, or else the token.
        """
        text_to_label = {str(label): label for label in self.symbol_table.alphabet}
        return [text_to_label.get(token, token) for token in words]

    def to_json(self) -> Json:
        keys, counts = self.ngram_counts.longest_ngrams
        return self.symbol_table.to_json() | {
            "length": self.length,
            "words": keys.tolist(),
            "counts": counts.tolist(),
            "suppressed_count": self.suppressed_count,
        }

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        symbol_table = SymbolTable.from_json(fields)
        length = check_integer("length", fields["length"], 1, compute_max_key_length(symbol_table))
        keys = np.array(fields["words"])
        counts = np.array(fields["counts"])
        ngrams = NgramCounts(symbol_table, length, (keys, counts))
        is_valid = (
            keys.dtype == counts.dtype == np.int64
            and keys.shape == counts.shape == (len(keys),)
            and counts.min() > 0
            and (np.diff(keys) > 0).all()
            and _has_valid_keys(ngrams)
        )
        if not is_valid:
            raise InputError(
                'The fields "words" and "counts" are inconsistent with the alphabet and the length.'
            )
        return cls(ngrams, check_integer("suppressed_count", fields.get("suppressed_count", 0)))

    def __repr__(self) -> str:
        keys, counts = self.ngram_counts.longest_ngrams
        kind = "traces" if self.symbol_table.traces else "streams"
        alphabet_size = len(self.symbol_table.alphabet)
        return (
            f"Summary of {kind}, with an alphabet of {alphabet_size:,}: {counts.sum():,} events as"
            f" {len(keys):,} words of up to {self.length} symbols"
        )


def _has_valid_keys(ngrams: NgramCounts) -> bool:
    """Test whether each key is a leading digit 1 followed by 1 to `ngrams.length` valid codes."""
    keys, _ = ngrams.longest_ngrams
    length_prefixes = ngrams.base ** np.arange(1, ngrams.length + 1)
    prefix = length_prefixes[(length_prefixes.searchsorted(keys, "right") - 1).clip(0)]
    # A single event is encoded in base 2, where the digit 1 is not a code.
    has_valid_digits = ngrams.symbol_table.n_events > 1 or (keys == prefix).all()
    return bool(has_valid_digits and ((prefix <= keys) & (keys < 2 * prefix)).all())


def drop_unused_symbols(ngrams: NgramCounts) -> NgramCounts:
    """Restrict the alphabet to the symbols that occur in the n-grams."""
    keys, _ = ngrams.longest_ngrams
    used_codes: set[int] = set()
    while len(keys := keys[keys > 1]):
        used_codes.update((keys % ngrams.base).tolist())
        keys = keys // ngrams.base
    labels = ngrams.symbol_table.alphabet
    alphabet = tuple(label for code, label in enumerate(labels) if code in used_codes)
    if not alphabet:
        raise InputError(
            f"Every symbol is rarer than {format_option('min_count')}, so the summary would be"
            " empty."
        )
    return _recode_ngrams(ngrams, replace(ngrams.symbol_table, alphabet=alphabet))


def _recode_ngrams(ngrams: NgramCounts, symbol_table: SymbolTable) -> NgramCounts:
    """Encode the keys in `symbol_table`, which has all their symbols. Their order is preserved."""
    label_to_code = symbol_table.label_to_code
    label_codes = [label_to_code.get(label, 0) for label in ngrams.symbol_table.alphabet]
    code_map = np.array([*label_codes, symbol_table.end_code])
    new_base = max(symbol_table.n_events, 2)
    quotient, counts = ngrams.longest_ngrams
    keys = np.zeros_like(quotient)
    digit_weight = np.ones_like(quotient)
    while (has_digit := quotient > 1).any():
        keys += has_digit * digit_weight * code_map[quotient % ngrams.base]
        quotient = np.where(has_digit, quotient // ngrams.base, 1)
        digit_weight = np.where(has_digit, digit_weight * new_base, digit_weight)
    return NgramCounts(symbol_table, ngrams.length, (keys + digit_weight, counts))


def _sample_windows(ngrams: NgramCounts) -> SummarizedSequences:
    """Draw short sequences from the n-grams by systematic sampling.

    Their expected total length is at most that of the data.
    """
    symbol_table = ngrams.symbol_table
    total_count = _sum_counts(ngrams, 1)
    max_length = max(
        length
        for length in range(1, ngrams.length + 1)
        if symbol_table.traces or 4 * _sum_counts(ngrams, length) > total_count
    )
    keys, counts, lengths = _list_complete_windows(ngrams, max_length)
    n_windows = int(np.clip(total_count / np.average(lengths, weights=counts), 1, MAX_WINDOWS))
    ranks = (np.arange(n_windows) + 0.5) * counts.sum() / n_windows
    sampled = np.random.default_rng(0).permutation(counts.cumsum().searchsorted(ranks))

    exponents = np.arange(max_length)[::-1]
    digits = keys[sampled, None] // ngrams.base**exponents % ngrams.base
    padded_codes = np.column_stack([digits, [symbol_table.missing_code] * n_windows])
    is_used = np.append(exponents, -1) < lengths[sampled, None]  # The separator is always used.
    codes = padded_codes[is_used].astype(symbol_table.dtype)
    return SummarizedSequences(as_readonly(codes[:-1]), lengths[sampled], symbol_table, ngrams)


def _sum_counts(ngrams: NgramCounts, length: int) -> int:
    _, counts = ngrams.get_counts(length)
    return int(counts.sum())


def _list_complete_windows(ngrams: NgramCounts, max_length: int) -> tuple[Ints, Ints, Ints]:
    """List the key, count and length of each n-gram that has `max_length` or ends a trace."""
    blocks = []
    for length in range(1, max_length + 1):
        keys, counts = ngrams.get_counts(length)
        ends_trace = (keys % ngrams.base == ngrams.symbol_table.end_code) & (length > 1)
        is_complete = (length == max_length) | ends_trace
        blocks.append((keys[is_complete], counts[is_complete], np.full(is_complete.sum(), length)))
    keys, counts, lengths = map(np.concatenate, zip(*blocks, strict=True))
    return keys, counts, lengths
