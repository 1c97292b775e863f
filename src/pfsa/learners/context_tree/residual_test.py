"""Test whether longer contexts would capture dependence that a machine leaves in the data.

Each context's counts give a Bayes factor: a separate distribution, with a Dirichlet prior centred
on that of the machine's state, against the state's distribution. Contexts of one length share no
events, so their factors multiply, each mixed with the prior probability that it does not differ. A
small prior probability of differing detects one strong deviation, and a large one detects weak
deviations in all. If the machine is correct, the product reaches e^x with a probability of at most
about e^-x.
"""

import math

import numpy as np

from pfsa.automata.transition_counting import compute_smoothed_losses
from pfsa.learners.context_tree.builder import find_nearest_kept_ancestors
from pfsa.learners.context_tree.tree import grow_context_tree
from pfsa.learners.initial_state import CONCENTRATIONS, has_initial_symbol_mismatch
from pfsa.models.pfsa import PFSA
from pfsa.sequences.encoded import EncodedSequences
from pfsa.stats.dirichlet import compute_log_bayes_factors

DEVIATION_PRIORS = 0.5, 0.05, 0.002
MIN_LOG_BAYES_FACTOR = 11.0
MAX_CONTEXTS_PER_DEPTH = 2048  # Rarer contexts are skipped.


def has_informative_contexts(sample: EncodedSequences, model: PFSA) -> bool:
    return has_initial_symbol_mismatch(sample, model) or _has_deviating_depth(sample, model)


def estimate_generalization_loss(model: PFSA, sample: EncodedSequences) -> tuple[float, int]:
    """Return the estimated loss on new data in nats per event, and the number of events.

    The estimate is the loss on `sample` plus the leave-one-out correction.
    """
    total_bits, event_count = model.scorer.compute_total_bits(sample)
    counts = model.scorer.count_edges(sample)
    is_observed = counts > 0
    training_loss, left_out_loss = compute_smoothed_losses(
        model.edges.state[is_observed], model.edges.symbol[is_observed], counts[is_observed]
    )
    return (total_bits * math.log(2) + left_out_loss - training_loss) / event_count, event_count


def _has_deviating_depth(sample: EncodedSequences, model: PFSA) -> bool:
    contexts = grow_context_tree(sample, model, min_count=4 + len(sample) // MAX_CONTEXTS_PER_DEPTH)
    if not len(contexts.counts):
        return False
    rows = contexts.rows
    visits = contexts.count_visits()
    root_entry = find_nearest_kept_ancestors(rows.parent_entry, rows.row <= contexts.n_roots)
    expected = contexts.counts[root_entry] / visits[rows.row[root_entry]]
    for concentration in CONCENTRATIONS:
        concentrations = np.full(len(visits), concentration)
        log_factor = compute_log_bayes_factors(rows.row, contexts.counts, expected, concentrations)
        for prior in DEVIATION_PRIORS:
            mixed_log_factor = np.logaddexp(np.log1p(-prior), np.log(prior) + log_factor)
            if np.bincount(contexts.depth + 1, mixed_log_factor).max() > MIN_LOG_BAYES_FACTOR:
                return True
    return False
