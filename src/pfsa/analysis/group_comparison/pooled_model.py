"""Select the machine on which the groups are compared, without using their labels.

Pooled data can mislead `learn` in two ways. If subjects differ, it may add states that only
identify the subject, or give each type of subject a separate recurrent class. If they depend on the
last symbol in opposite directions, it may find no dependence. So its machine is compared with
smaller ones and with the Markov chain of order 1, with separate probabilities for each unit.
"""

import math
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.progress import capture_messages, report_progress
from pfsa._utils.validation import InputError
from pfsa.analysis.group_comparison.unit_probabilities import UnitProbabilities
from pfsa.automata.minimization import find_occupied_recurrent_classes
from pfsa.learners.auto import learn
from pfsa.learners.dmarkov import dmarkov
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences

MIN_GAIN_NATS = 4.0  # The gain that justifies an additional state.
MAX_EXHAUSTIVE_STATES = 8  # Up to this number of states, every size is tried.


class _PooledModelFit(NamedTuple):
    description_length: float  # In nats.
    estimate: UnitProbabilities


def learn_pooled_model(data: EncodedSequences, unit_index: Ints, seed: int) -> UnitProbabilities:
    """Learn the pooled machine, and estimate each unit's probabilities on it."""

    def evaluate_model(model: PFSA) -> _PooledModelFit:
        estimate = UnitProbabilities(model, data, unit_index)
        total_bits, _ = model.scorer.compute_total_bits(data)
        description_length = (
            total_bits * math.log(2)
            - estimate.compute_log_bayes_factor()
            + estimate.degrees_of_freedom.sum()
            + _compute_reducibility_penalty(estimate)
        )
        return _PooledModelFit(description_length, estimate)

    best = evaluate_model(_learn_silently(data, seed))
    while max_states := _propose_smaller_size(best.estimate):
        smaller = evaluate_model(_learn_silently(data, seed, max_states))
        if smaller.description_length >= best.description_length:
            break
        best = smaller
    if best.estimate.model.n_states < data.symbol_table.n_events:
        try:
            chain = evaluate_model(dmarkov(data, 1))
        except InputError:  # No sequence has two symbols.
            return best.estimate
        if chain.description_length + MIN_GAIN_NATS < best.description_length:
            return chain.estimate
    return best.estimate


def _propose_smaller_size(estimate: UnitProbabilities) -> int:
    """Propose the next number of states, or 0 if nothing suggests that states encode subjects."""
    model = estimate.model
    if _compute_reducibility_penalty(estimate):
        classes = find_occupied_recurrent_classes(model.automaton, model.stationary())
        class_sizes = sorted(map(len, classes))
        return model.n_states - sum(class_sizes[:-1])
    # The gain from remembering one visit, through its information about the subject.
    weights = estimate.subject_counts.state_counts * estimate.degrees_of_freedom
    if weights @ estimate.intraclass_correlation**2 / 2 < MIN_GAIN_NATS:
        return 0
    if model.n_states <= MAX_EXHAUSTIVE_STATES:
        return model.n_states - 1
    return max(2 * model.n_states // 3, MAX_EXHAUSTIVE_STATES)


def _compute_reducibility_penalty(estimate: UnitProbabilities) -> float:
    """Penalise each unit's parameters in separate recurrent classes, which share no data."""
    model = estimate.model
    counts = estimate.subject_counts
    classes = find_occupied_recurrent_classes(model.automaton, model.stationary())
    is_penalized = np.isin(counts.state_of_pair, np.concatenate(classes)) & (len(classes) > 1)
    n_parameters = estimate.degrees_of_freedom[counts.state_of_pair[is_penalized]]
    return float(n_parameters @ np.log1p(counts.pair_counts[is_penalized])) / 2


def _learn_silently(data: EncodedSequences, seed: int, max_states: int | None = None) -> PFSA:
    """Learn without log messages, which would describe machines that the user never sees."""
    report_progress("Learning the shared machine")
    with capture_messages():
        return learn(data, seed=seed, max_states=max_states)
