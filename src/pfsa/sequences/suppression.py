"""Disclosure control for n-gram counts: suppress rare n-grams, and round the other counts."""

from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.sequences.ngrams import NgramCounts

DEFAULT_MIN_COUNT = 5
# Suppression biases the counts by about the fraction of events that it removes.
MAX_SUPPRESSED_FRACTION = 0.005


def suppress_rare_ngrams(ngrams: NgramCounts, min_count: int) -> tuple[NgramCounts, int]:
    """Keep the n-grams that occur at least `min_count` times, and count the events in the rest.

    Every count is rounded to a multiple of `min_count`. With exact counts, a suppressed count would
    be the difference between the counts that enter and leave its prefix and its suffix.
    """
    ngrams = ngrams.truncate_ngrams(_select_length(ngrams, min_count))
    keys, counts = ngrams.longest_ngrams
    is_frequent = counts >= min_count
    if not is_frequent.any():
        raise InputError(
            f"With {format_option('min_count', min_count)} the summary would be empty: no symbol"
            " occurs that often."
        )
    rounded_counts = (counts[is_frequent] / min_count).round().astype(counts.dtype) * min_count
    suppressed_count = round(_count_rare_events(ngrams, min_count) / min_count) * min_count
    frequent = NgramCounts(ngrams.symbol_table, ngrams.length, (keys[is_frequent], rounded_counts))
    return frequent, suppressed_count


def _select_length(ngrams: NgramCounts, min_count: int) -> int:
    """Select the maximum length at which suppression removes few more events than at length 2."""
    _, counts = ngrams.longest_ngrams
    event_count = int(counts.sum())
    if ngrams.length == 1:
        return 1
    baseline = _count_rare_events(ngrams.truncate_ngrams(2), min_count)
    if 2 * baseline > event_count:  # The frequent bigrams would not represent the data.
        return 1
    limit = baseline + MAX_SUPPRESSED_FRACTION * event_count
    while _count_rare_events(ngrams, min_count) > limit:
        ngrams = ngrams.truncate_ngrams(ngrams.length - 1)
    return ngrams.length


def _count_rare_events(ngrams: NgramCounts, min_count: int) -> int:
    _, counts = ngrams.longest_ngrams
    return int(counts[counts < min_count].sum())
