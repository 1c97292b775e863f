"""Learn a machine with CRISSiS, and select its history and future lengths."""

import warnings
from collections.abc import Iterable
from math import log2
from typing import cast

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning, scan_path_input
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.arrays import Ints
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer, check_open_probability
from pfsa.automata.transition_counting import count_table_transitions
from pfsa.learners.crissis.identification import StateIdentifier, TransitionMap
from pfsa.learners.crissis.ngram_cache import Ngram, NgramCache
from pfsa.models.construction import (
    build_model_from_counts,
    copy_with_provenance,
    extract_transition_counts,
    remove_transient_states,
)
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import Label

MAX_LENGTH = 12  # For `history` and for `future`.
MAX_NON_IMPROVING_STEPS = 2  # Consecutive increments of the lengths without improvement.
MIN_COVERAGE = 0.75  # The fraction of events counted, below which a message is logged.
LOSS_TOLERANCE_BITS = 0.05  # Per symbol: the allowed cost of smoothing and synchronisation.


def crissis(
    data: SequenceData,
    history: int | None = None,
    future: int | None = None,
    alpha: float = 0.05,
    *,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
    explain: bool = False,
) -> PFSA:
    """Learn a machine that has a synchronising word, with the CRISSiS algorithm.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset, Summary or path
        One or more sequences of symbols, or the result of `read`, `scan` or `summarise`.
    history : int, optional
        The number of preceding symbols against which a synchronising word is tested (the paper's
        L1), from 1 to 12. By default it is increased until the model stops improving.
    future : int, optional
        The number of following symbols whose distributions are compared (the paper's L2), from 1
        to 12. By default it is increased until the model stops improving.
    alpha : float, default 0.05
        The significance level of the chi-squared tests. It is Bonferroni-corrected unless both
        `history` and `future` are specified.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.
    explain : bool, default False
        Whether to record every test and merge in ``origin["steps"]``.

    Returns
    -------
    PFSA
        The smoothed model. Its `origin` holds "synchronising_word", "state_words", "history" and
        "future".

    Raises
    ------
    InputError
        If the data or an option is invalid, or no synchronising word is found.

    References
    ----------
    I. Chattopadhyay, Y. Wen, A. Ray and S. Phoha, "Unsupervised inductive learning in symbolic
    sequences via recursive identification of self-similar semantics", 2011.
    """
    alpha = check_open_probability("alpha", alpha)
    data = scan_path_input(data, traces=traces or None, bins=bins)
    sequences = encode_for_learning(data, traces, alphabet, bins, allow_summary=True)
    ngram_cache = NgramCache(sequences)
    max_length = min(MAX_LENGTH, ngram_cache.max_length // 2)
    if max_length < 1:
        raise InputError("CRISSiS needs a summary of length 2 or more, not 1.")
    history = None if history is None else check_integer("history", history, 1, max_length)
    future = None if future is None else check_integer("future", future, 1, max_length)
    if history and future:
        model = _build_model(
            StateIdentifier(
                ngram_cache=ngram_cache,
                history=history,
                future=future,
                alpha=alpha,
                is_corrected=False,
                explain=explain,
            )
        )
    else:
        identifiers = (
            StateIdentifier(
                ngram_cache=ngram_cache,
                history=history or length,
                future=future or length,
                alpha=alpha,
                is_corrected=True,
                explain=explain,
            )
            for length in range(1, max_length + 1)
        )
        model = _select_stable_model(identifiers, ngram_cache)
    coverage = cast(Ints, model.counts).sum() / ngram_cache.event_count
    if coverage < MIN_COVERAGE:
        log_info(
            f"The machine was counted from only {coverage:.0%} of the data: the rest lacks its"
            " synchronising word or its transitions. The default learner may fit better."
        )
    return record_data_statistics(model, data, sequences)


def _select_stable_model(identifiers: Iterable[StateIdentifier], ngram_cache: NgramCache) -> PFSA:
    """Run `identifiers` in order until the description length stops decreasing.

    A model whose log loss exceeds that of the memoryless model is never accepted as stable.
    """
    data = ngram_cache.data
    max_log_loss = ngram_cache.memoryless_bits + LOSS_TOLERANCE_BITS
    best = None
    min_description_bits = np.inf
    non_improving_steps = 0
    is_worse_than_memoryless = False
    for identifier in identifiers:
        try:
            model = _build_model(identifier)
        except InputError:
            if best is None:
                raise
            break
        n_edges = len(model.edges.state)
        data_bits, event_count = model.scorer.compute_total_bits(data)
        description_bits = data_bits + n_edges * log2(model.n_states)
        description_bits += (n_edges - model.n_states) * log2(len(data)) / 2
        if best is None or (
            description_bits < min_description_bits
            and model.edges.structure_key != best.edges.structure_key
        ):
            best = model
            min_description_bits = description_bits
            non_improving_steps = 0
            is_worse_than_memoryless = data_bits / event_count > max_log_loss
        else:
            non_improving_steps += 1
            if non_improving_steps >= MAX_NON_IMPROVING_STEPS and not is_worse_than_memoryless:
                break
    if is_worse_than_memoryless:
        warnings.warn(
            "CRISSiS found no machine that forecasts this data as well as one state would: use the"
            " default learner.",
            stacklevel=3,
        )
    assert best is not None
    return best


def _build_model(identifier: StateIdentifier) -> PFSA:
    data = identifier.ngram_cache.data
    symbol_table = identifier.ngram_cache.data.symbol_table
    sync_word = identifier.find_synchronizing_word()
    words, transitions = identifier.identify_states(sync_word)
    targets = _build_synchronizing_table(sync_word, len(words), transitions, symbol_table.n_events)
    if symbol_table.traces:
        targets[:, symbol_table.end_code] = len(sync_word)
    probabilities = (targets >= 0) / symbol_table.n_events
    prior = np.eye(1, len(targets))[0]
    counts, _ = count_table_transitions(data, targets, probabilities, prior)
    edges = extract_transition_counts(
        targets[len(sync_word) :] - len(sync_word), counts[len(sync_word) :]
    )
    if not len(edges.state):
        raise InputError("No symbol follows the synchronising word: use the default learner.")
    model, original_states = build_model_from_counts(
        symbol_table, edges if symbol_table.traces else remove_transient_states(edges), {}
    )

    def decode_word(word: Ngram) -> list[Label]:
        return [symbol_table.alphabet[code] for code in word if code != symbol_table.end_code]

    origin: Provenance = {
        "method": "crissis",
        "history": identifier.history,
        "future": identifier.future,
        "alpha": identifier.alpha,
        "synchronising_word": decode_word(sync_word),
        "state_words": [decode_word(words[state]) for state in original_states],
    }
    if identifier.explain:
        n_transient = len(words) - model.n_states
        transient_text = f", and drop the transient states ({n_transient})" if n_transient else ""
        origin["steps"] = [
            *identifier.steps,
            f"Step 3: count the data along the edges{transient_text}.",
        ]
    return copy_with_provenance(model, origin)


def _build_synchronizing_table(
    sync_word: Ngram, n_states: int, transitions: TransitionMap, n_events: int
) -> Ints:
    """Build a table whose first states match `sync_word`; the machine's states follow them."""
    targets = np.full((len(sync_word) + n_states, n_events), -1)
    targets[: len(sync_word)] = 0
    fallback = 0  # Knuth-Morris-Pratt: the state of the longest proper suffix that matches.
    for match_length, symbol in enumerate(sync_word):
        targets[match_length] = targets[fallback]
        fallback = targets[fallback, symbol]
        targets[match_length, symbol] = match_length + 1
    for (state, symbol), target in transitions.items():
        targets[len(sync_word) + state, symbol] = len(sync_word) + target
    return targets
