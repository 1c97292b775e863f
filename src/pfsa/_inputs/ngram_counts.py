"""Count the n-grams of data in memory or in files."""

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa.sequences import ngrams


def count_words(
    data: SequenceData, length: int, *, traces: bool = False, bins: BinsLike | None = None
) -> ngrams.NgramCounts:
    """Count the words (n-grams) of up to `length` symbols in one pass, overlaps included.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset, path or Summary
        Any data that `pfsa.learn` accepts.
    length : int
        The maximum number of symbols in a word.
    traces : bool, default False
        Whether each item of `data` is a trace, whose end is counted as a symbol.
    bins : int, sequence of float or Quantizer, optional
        Discretise numeric data: a number of equal-frequency bins, the bin edges, or a quantizer.

    Returns
    -------
    NgramCounts
        The counts, with the methods `count` and `derived_frequencies`.
    """
    sequences = encode_for_learning(data, traces, bins=bins, allow_summary=True)
    return ngrams.count_ngrams(sequences, length)
