"""Learn machines of every size from one search, and measure each on held-out data."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pfsa._inputs.dispatch import encode_for_learning, scan_path_input
from pfsa._inputs.types import BinsLike, SequenceData
from pfsa._utils.deadline import Deadline
from pfsa._utils.progress import report_progress
from pfsa._utils.validation import check_integer
from pfsa.learners.context_tree.builder import build_backoff_model
from pfsa.learners.context_tree.candidates import PrunedMachine, build_pruning_paths
from pfsa.learners.context_tree.residual_test import estimate_generalization_loss
from pfsa.learners.context_tree.size_criterion import SizeCriterion
from pfsa.learners.duplicates import drop_one_duplicate, remove_duplicates
from pfsa.learners.initial_state import fit_start_state
from pfsa.learners.mdl.result import build_best_model, iterate_smaller_models
from pfsa.learners.mdl.search import MdlSearch
from pfsa.learners.model_selection import MIN_GAIN_BITS, refit_if_synchronized, split_held_out
from pfsa.learners.one_state import fit_one_state_model
from pfsa.models.construction import copy_with_provenance
from pfsa.models.data_statistics import record_data_statistics
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.sequences.subsampling import subsample_sequences
from pfsa.sequences.symbol_table import Label

TREE_SIZE_RATIO = 0.7  # At most, between consecutive machines of one context tree.


class SizePoint(NamedTuple):
    """One machine on a size curve.

    Attributes
    ----------
    n_states : int
        The number of states of `model`.
    log_loss : float
        The log loss on the held-out data, in bits per event, before `model` was refitted.
    model : PFSA
        The machine, with the counts of all the data.
    """

    n_states: int
    log_loss: float
    model: PFSA


class _Candidate(NamedTuple):
    model: PFSA  # With the counts of the training part.
    refit: Callable[[EncodedSequences], PFSA]


def learn_size_curve(
    data: SequenceData,
    *,
    traces: bool = False,
    alphabet: Iterable[Label] | None = None,
    bins: BinsLike | None = None,
    seed: int = 0,
) -> list[SizePoint]:
    """Learn machines of every useful size in one run, each with its held-out log loss.

    The states are learned without the last fifth of the data, on which the loss is measured.

    Parameters
    ----------
    data : sequence, list of sequences, Dataset or path
        One or more sequences of symbols, or the result of `read` or `scan`.
    traces : bool, default False
        Whether each sequence is a complete trace, with a start state and an end event.
    alphabet : iterable of labels, optional
        The symbols, in column order. The default is the symbols in the data.
    bins : int, sequence of float or Quantizer, optional
        How to discretise numeric data: a number of equal-frequency bins, bin edges or a quantizer.
    seed : int, default 0
        The seed of the randomised search.

    Returns
    -------
    list of SizePoint
        Named tuples of `n_states`, `log_loss` and `model`, from one state upwards. Each has more
        states and a lower loss than the one before.

    Raises
    ------
    InputError
        If the data or an option is invalid, or the data is too short to hold a part out.
    """
    seed = check_integer("seed", seed)
    data = scan_path_input(data, traces=traces or None, bins=bins)
    sequences = remove_duplicates(encode_for_learning(data, traces, alphabet, bins))
    training, held_out = split_held_out(subsample_sequences(sequences))
    candidates = sorted(_iterate_candidates(training, seed), key=lambda each: each.model.n_states)
    points: list[SizePoint] = []
    min_bits = math.inf
    for candidate in candidates:
        report_progress(f"Scoring the machine of {candidate.model.n_states} states")
        total_bits, event_count = candidate.model.scorer.compute_total_bits(held_out)
        if total_bits < min_bits - MIN_GAIN_BITS:
            min_bits = total_bits
            model = copy_with_provenance(candidate.refit(sequences), {"method": "auto"})
            model = record_data_statistics(model, data, sequences)
            points = [point for point in points if point.n_states < model.n_states]
            points.append(SizePoint(model.n_states, total_bits / max(event_count, 1), model))
    return points


def _iterate_candidates(training: EncodedSequences, seed: int) -> Iterator[_Candidate]:
    """Yield the small machine and its merges, then the pruned context trees."""
    base = fit_one_state_model(training)
    yield _Candidate(base, fit_one_state_model)
    if training.symbol_table.dtype is np.uint8:
        search = MdlSearch(training, None, seed, Deadline())
        search.run()
        base = fit_start_state(build_best_model(search), training)
        yield _Candidate(base, partial(refit_if_synchronized, base))
        for smaller in iterate_smaller_models(search):
            model = fit_start_state(smaller, training)
            yield _Candidate(model, partial(refit_if_synchronized, model))
    sample = drop_one_duplicate(training)
    criterion = SizeCriterion.from_loss(*estimate_generalization_loss(base, sample))
    for path in build_pruning_paths(sample, base, criterion, None, Deadline()):
        max_states = min(path, key=lambda machine: machine.loss).n_states
        for machine in path:
            if machine.n_states <= max_states:
                max_states = int(TREE_SIZE_RATIO * machine.n_states)
                model = build_backoff_model(machine.create_builder(), sample.symbol_table)
                yield _Candidate(model, partial(_refit_tree, machine))


def _refit_tree(machine: PrunedMachine, data: EncodedSequences) -> PFSA:
    return build_backoff_model(machine.create_builder(data), data.symbol_table)
