"""Fit the memoryless model: one state, with the unigram frequencies."""

import numpy as np

from pfsa.automata.transition_counting import count_table_transitions
from pfsa.models.construction import build_model_from_counts, extract_transition_counts
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences


def fit_one_state_model(data: EncodedSequences) -> PFSA:
    """Fit a one-state machine to all of `data`."""
    targets = np.zeros((1, data.symbol_table.n_events), np.int64)
    uniform = np.full(targets.shape, 1 / data.symbol_table.n_events)
    counts, _ = count_table_transitions(data, targets, uniform, np.ones(1))
    edges = extract_transition_counts(targets, counts)
    model, _ = build_model_from_counts(data.symbol_table, edges, {})
    return model
