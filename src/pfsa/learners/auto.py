"""The default learner: an MDL search, then a context tree if the small machine underfits."""

import math
from collections.abc import Iterable

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning, scan_path_input
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.deadline import Deadline
from pfsa._utils.formatting import format_count
from pfsa._utils.option_names import format_option
from pfsa._utils.progress import log_info
from pfsa._utils.validation import check_integer
from pfsa.learners.duplicates import remove_duplicates
from pfsa.learners.initial_state import fit_start_state, has_initial_symbol_mismatch
from pfsa.learners.mdl.result import build_best_model, describe_runner_up_models
from pfsa.learners.mdl.search import AMBIGUITY_THRESHOLD_NATS, MdlSearch
from pfsa.learners.one_state import fit_one_state_model
from pfsa.learners.periodic import find_cycle
from pfsa.models.construction import copy_with_provenance
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.pfsa import PFSA
from pfsa.models.provenance import Provenance
from pfsa.sequences.ngrams import SummarizedSequences
from pfsa.sequences.symbol_table import Label
lazy from pfsa.learners.context_tree.learner import (
    refine_with_context_tree,  # Its kernels are loaded only if they are needed.
)
lazy from pfsa.learners.from_ngrams import learn_from_summary

# If every transition is this frequent, no rare event can hide long-range dependence.
MIN_TRANSITION_COUNT = 5000


def learn(
    data: SequenceData,
    *,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
    max_states: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
) -> PFSA:
    """Learn the smallest machine that the data support.

    A minimum-description-length search finds a small machine. If it leaves residual dependence, a
    larger one is built from a context tree. Without `seconds`, the result depends only on the data
    and the other arguments.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset, Summary or path
        One or more sequences of symbols, or the result of `read`, `scan` or `summarise`.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.
    max_states : int, optional
        The maximum number of states, at least 1.
    seconds : float, optional
        The timeout in seconds, after which the best model so far is returned.
    seed : int, default 0
        The seed of the randomised search.

    Returns
    -------
    PFSA
        The smoothed model. If a limit ended the search, ``origin["ended_by"]`` is "seconds" or
        "max_states". `rivals` holds the runner-up models.

    Raises
    ------
    InputError
        If the data or an option is invalid.
    """
    if max_states is not None:
        max_states = check_integer("max_states", max_states, 1)
    seed = check_integer("seed", seed)
    deadline = Deadline.from_timeout(seconds)
    data = scan_path_input(data, traces=traces or None, bins=bins)
    sequences = encode_for_learning(data, traces, alphabet, bins, allow_summary=True)
    if isinstance(sequences, SummarizedSequences):
        return learn_from_summary(sequences, max_states, seed, deadline.scale_timeout(0.9))
    if (cycle := find_cycle(sequences, max_states)) is not None:
        model = copy_with_provenance(cycle, {"method": "auto"})
        return record_data_statistics(model, data, sequences)
    sequences = remove_duplicates(sequences)
    if sequences.symbol_table.dtype is np.uint8:
        search_deadline = deadline.scale_timeout(0.7)  # The rest is left for the context tree.
        search = MdlSearch(sequences, max_states, seed, search_deadline)
        search.run()
        model = fit_start_state(build_best_model(search), sequences)
        is_underfitted = (
            search.evaluate_on_full_data().has_residual_dependence
            or has_initial_symbol_mismatch(sequences, model)
        )
        timed_out = search_deadline.is_expired() and not search.has_converged
    else:
        model = fit_one_state_model(sequences)
        is_underfitted = True
        timed_out = False
    if is_underfitted or (model.counts is not None and model.counts.min() < MIN_TRANSITION_COUNT):
        refined = refine_with_context_tree(sequences, model, max_states, deadline)
        if refined is not model and not is_underfitted:  # The methods disagree on weak evidence.
            refined = copy_with_provenance(refined, describe_runner_up_models(search, refined))
        model = refined
        timed_out = timed_out or deadline.is_expired()
    origin: Provenance = {**model.origin, "method": "auto"}
    if timed_out:
        origin["ended_by"] = "seconds"
        log_info(
            f"The search reached the timeout ({format_option('seconds')})"
            " and returned the best model so far."
        )
    elif is_underfitted and max_states is not None and model.n_states >= max_states:
        origin["ended_by"] = "max_states"
        log_info(
            f"The search reached the limit of {format_count(max_states, 'state')}"
            f" ({format_option('max_states')}); a larger model would fit better."
        )
    model = copy_with_provenance(model, origin)
    _log_if_ambiguous(model)
    return record_data_statistics(model, data, sequences)


def _log_if_ambiguous(model: PFSA) -> None:
    runners_up = model.origin.get("rivals")
    if not runners_up:
        return
    runner_up = runners_up[0]
    log_bayes_factor_bits = runner_up["gap"]
    if log_bayes_factor_bits * math.log(2) < AMBIGUITY_THRESHOLD_NATS:
        size = format_count(runner_up["edges"]["state"][-1] + 1, "state")
        log_info(
            "The model choice is ambiguous: the log Bayes factor over another model, of"
            f" {size}, is only {log_bayes_factor_bits:.1f} bits."
        )
