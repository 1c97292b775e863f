"""The public function that learns a hidden Markov model."""

from collections.abc import Iterable
from math import isqrt

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.deadline import Deadline
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import InputError, check_integer
from pfsa.learners.duplicates import remove_duplicates
from pfsa.learners.hmm.search import MAX_WORK, HMMSearch
from pfsa.learners.hmm.training_data import TrainingData
from pfsa.learners.mdl.budget import WorkBudget
from pfsa.models.hmm import HMM
from pfsa.models.provenance import Provenance
from pfsa.sequences.symbol_table import Label, SymbolTable

DEFAULT_MAX_STATES = 96
MAX_STATES = 256
DEFAULT_MAX_EDGES = 1 << 20  # Events times squared states.
MAX_EDGES = 1 << 24


def learn_hmm(
    data: SequenceData,
    n_states: int | None = None,
    *,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> HMM:
    """Learn a hidden Markov model, and choose its number of states from the data.

    The result is an ordinary HMM, with `transitions` and `emissions`, unless the data is better
    explained by transitions that depend on the symbol. Without `seconds`, it depends only on the
    data and the other arguments.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset or path
        One or more sequences of symbols, or the result of `read` or `scan`.
    n_states : int, optional
        The exact number of states, from 1 to 256. By default, it is chosen from the data.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start distribution and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.
    max_states : int, optional
        The maximum number of states, at least 1. The default is 96, or fewer for a large alphabet.
    seconds : float, optional
        The timeout in seconds, after which the best model so far is returned.
    seed : int, default 0
        The seed of the randomised search.

    Returns
    -------
    HMM
        The smoothed model, with its states in order of falling occupancy. ``origin["ended_by"]``
        is "seconds" after a timeout, and "max_states" if the number of states is the maximum.

    Raises
    ------
    InputError
        If the data or an option is invalid.
    """
    if max_states is not None:
        max_states = check_integer("max_states", max_states, 1)
    if n_states is not None:
        n_states = check_integer("n_states", n_states, 1, MAX_STATES)
        if max_states is not None and n_states > max_states:
            raise InputError(
                f"{format_option('n_states')} ({n_states}) must not exceed"
                f" {format_option('max_states')} ({max_states})."
            )
    rng = np.random.default_rng(check_integer("seed", seed))
    deadline = Deadline.from_timeout(seconds)
    sequences = remove_duplicates(encode_for_learning(data, traces, alphabet, bins))
    state_limit = compute_state_limit(sequences.symbol_table, n_states or max_states)
    if n_states is not None and n_states > state_limit:
        raise InputError(
            f"{format_option('n_states')} must be at most {state_limit} for an alphabet of"
            f" {len(sequences.symbol_table.alphabet):,} symbols, not {n_states}."
        )
    training_data = TrainingData(sequences)
    budget = WorkBudget(MAX_WORK, deadline.scale_timeout(0.85))
    search = HMMSearch(training_data, state_limit, rng, budget)
    while not search.is_finished:
        search.run_round()
    timed_out = budget.is_stopped()
    budget.deadline = deadline
    fit = search.finish(n_states or 1)
    if len(training_data.sample) < len(sequences) and not timed_out:
        weights = search.trainer.estimate_weights(fit.counts, fit.is_tied)
        fit = training_data.recount_all_chunks(fit, weights, deadline)
    origin: Provenance = {"method": "hmm"}
    if timed_out or deadline.is_expired():
        origin["ended_by"] = "seconds"
        log_info(
            f"The search reached the timeout ({format_option('seconds')})"
            " and returned the best model so far."
        )
    elif n_states is None and fit.n_states == state_limit:
        origin["ended_by"] = "max_states"
    return training_data.build_model([fit], origin)


def compute_state_limit(symbol_table: SymbolTable, requested: int | None) -> int:
    """Compute the largest number of states: `requested` or the default, if memory allows it."""
    if requested is None:
        requested = min(
            DEFAULT_MAX_STATES, max(isqrt(DEFAULT_MAX_EDGES // symbol_table.n_events), 16)
        )
    return max(min(requested, MAX_STATES, isqrt(MAX_EDGES // symbol_table.n_events)), 1)
