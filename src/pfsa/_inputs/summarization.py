"""Summarise any input as n-gram counts, with the rare n-grams suppressed."""

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer
from pfsa.io.ngram_summary import Summary, drop_unused_symbols
from pfsa.sequences.ngrams import (
    SummarizedSequences,
    compute_max_key_length,
    count_ngrams,
)
from pfsa.sequences.suppression import DEFAULT_MIN_COUNT, suppress_rare_ngrams

# These two bound the number of possible n-grams at the default length.
DEFAULT_MAX_NGRAMS = 1 << 16
MIN_SYMBOLS_PER_NGRAM = 16


def summarise(
    data: SequenceData,
    length: int | None = None,
    *,
    traces: bool = False,
    bins: BinsLike | None = None,
    like: Summary | None = None,
    min_count: int = DEFAULT_MIN_COUNT,
) -> Summary:
    """Count the n-grams of the data, to share or to learn from in place of the data.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset, path or Summary
        The data to summarise.
    length : int, optional
        The maximum n-gram length. By default, the largest from 2 at which the number of possible
        n-grams is at most 65,536 and a sixteenth of the number of symbols. It is reduced if too
        many n-grams would be suppressed.
    traces : bool, default False
        Whether each sequence has a start and an end.
    bins : int, list of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, or their edges.
    like : Summary, optional
        Another site's summary, to which the result can be added. It overrides `traces` and `bins`,
        and sets the default `length`.
    min_count : int, default 5
        N-grams with a smaller count are suppressed, and counts are rounded to multiples of it.
        1 gives the exact counts.

    Returns
    -------
    Summary
        The counts. They have no differential privacy guarantee.

    Raises
    ------
    InputError
        If every symbol is suppressed, or there are over 1,048,576 distinct n-grams.
    """
    min_count = check_integer("min_count", min_count, 1, 1 << 31)
    if not isinstance(like, Summary | None):
        raise InputError(f"{format_option('like')} must be a summary, not {type(like).__name__}.")
    if like is not None:
        traces = like.symbol_table.traces
        bins = like.symbol_table.bins
        length = like.length if length is None else length
    sequences = encode_for_learning(data, traces, None, bins, allow_summary=True)
    requested_length = length
    previously_suppressed = 0
    if isinstance(sequences, SummarizedSequences):
        length = sequences.ngram_counts.length if length is None else length
        previously_suppressed = sequences.suppressed_count
    elif length is None:
        max_ngrams = min(DEFAULT_MAX_NGRAMS, len(sequences) // MIN_SYMBOLS_PER_NGRAM)
        length = max(compute_max_key_length(sequences.symbol_table, max_ngrams + 1), 2)
    ngrams, suppressed_count = suppress_rare_ngrams(count_ngrams(sequences, length), min_count)
    if requested_length is not None and ngrams.length < requested_length:
        log_info(
            f"Reduced the length from {requested_length} to {ngrams.length}: too many longer"
            f" n-grams occur fewer than {min_count:,} times ({format_option('min_count')})."
        )
    if min_count > 1 and not ngrams.symbol_table.bins:  # A bin index discloses nothing.
        ngrams = drop_unused_symbols(ngrams)
    return Summary(ngrams, previously_suppressed + suppressed_count)
