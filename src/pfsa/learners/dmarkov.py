"""Learn the D-Markov machine (Ray 2004), which has one state per history of a fixed length."""

from collections.abc import Iterable

from pfsa._inputs.dispatch import encode_for_learning, scan_path_input
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError, check_integer
from pfsa.learners.initial_state import has_many_streams, is_distribution_mismatch
from pfsa.learners.model_selection import select_history_length
from pfsa.models.construction import TransitionCounts, build_model_from_counts
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.markov_chain import build_markov_chain
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.ngrams import NgramCounts, compute_max_key_length, count_ngrams
from pfsa.sequences.symbol_table import Label

MAX_HISTORIES = 300_000


def dmarkov(
    data: SequenceData,
    history: int | None = None,
    *,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
) -> PFSA:
    """Learn a Markov chain of order `history`, with one state per observed history.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset, Summary or path
        One or more sequences of symbols, or the result of `read`, `scan` or `summarise`.
    history : int, optional
        The order of the chain, at least 0. By default it is selected by held-out log loss.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.

    Returns
    -------
    PFSA
        The smoothed model. ``origin["history"]`` is its order.

    Raises
    ------
    InputError
        If the data or an option is invalid.

    References
    ----------
    A. Ray, "Symbolic dynamic analysis of complex systems for anomaly detection", 2004.
    """
    data = scan_path_input(data, traces=traces or None, bins=bins)
    sequences = encode_for_learning(data, traces, alphabet, bins, allow_summary=True)
    history = select_history_length(dmarkov, sequences) if history is None else history
    ngram_counts = count_histories(sequences, history)
    origin: Provenance = {"method": "dmarkov", "history": ngram_counts.length - 1}
    has_start_state = has_many_streams(sequences) and _has_initial_history_mismatch(ngram_counts)
    _, edges = build_history_chain(ngram_counts, has_start_state)
    model, _ = build_model_from_counts(
        sequences.symbol_table, edges, origin, start=0 if has_start_state else -1
    )
    return record_data_statistics(model, data, sequences)


def count_histories(data: EncodedSequences, history: int) -> NgramCounts:
    """Count each history of up to `history` symbols, followed by each symbol."""
    max_history = compute_max_key_length(data.symbol_table) - 1
    return count_ngrams(data, check_integer("history", history, 0, max_history) + 1)


def build_history_chain(
    ngram_counts: NgramCounts, has_start_state: bool = False
) -> tuple[Ints, TransitionCounts]:
    """Return the sorted keys of the longest histories, and the transitions between them.

    Shorter histories occur only at the start of a trace, or of a stream if `has_start_state`; the
    empty history is then the first. A transition's target is -1 if no symbol ever followed it.
    """
    keys, counts = ngram_counts.longest_ngrams
    base = ngram_counts.base
    symbol_table = ngram_counts.symbol_table
    length_prefix = ngram_counts.base ** (ngram_counts.length - 1)
    if not (symbol_table.traces or has_start_state):
        is_full_length = keys >= length_prefix * base
        keys = keys[is_full_length]
        counts = counts[is_full_length]
    if not len(keys):
        raise InputError(
            f"The data is too short for a {format_option('history')} of {ngram_counts.length - 1}."
        )
    histories, edges = build_markov_chain(
        keys, counts, base, ngram_counts.length - 1, symbol_table.end_code
    )
    if len(histories) > MAX_HISTORIES:
        raise InputError(
            f"The data contains {len(histories):,} histories of {ngram_counts.length - 1} symbols"
            f" and the limit is {MAX_HISTORIES:,}; reduce {format_option('history')}."
        )
    return histories, edges


def _has_initial_history_mismatch(ngram_counts: NgramCounts) -> bool:
    """Test whether the streams' initial histories differ from the overall distribution."""
    if ngram_counts.length == 1:
        return False
    (keys, counts) = ngram_counts.longest_ngrams
    length_prefix = ngram_counts.base ** (ngram_counts.length - 1)
    histories, visits = ngram_counts.get_counts(ngram_counts.length - 1)
    start, stop = keys.searchsorted([length_prefix, 2 * length_prefix])
    expected = visits[histories.searchsorted(keys[start:stop] - length_prefix)] / visits.sum()
    return is_distribution_mismatch(counts[start:stop], expected)
