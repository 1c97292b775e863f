"""The Bayes error at a finite horizon of a unifilar source: state and symbol fix the next state.

Only the initial state is hidden. Beliefs are propagated until each synchronises to one state, and
from then on the known-state error applies. Most learned machines synchronise in a few symbols.
"""

import numpy as np
from scipy.sparse import csr_array

from pfsa.automata.belief_expansion import build_forward_operator, expand_beliefs
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.sources import (
    ScoringWindow,
    compute_emission_matrix,
    compute_losses,
    compute_occupancy,
)

MIN_UNSYNCHRONIZED_MASS = 1e-16
ENTRY_COST = 10  # In units of `max_work`.
STEP_COST = 100_000


def compute_unifilar_bayes_error(
    automaton: WeightedAutomaton, horizon: int, warmup: int, max_work: float
) -> float | None:
    """Compute the Bayes error, or None if the beliefs do not synchronise within `max_work`."""
    n_states = automaton.n_states
    n_symbols = automaton.n_symbols
    out_degree = np.diff(automaton.row_splits)
    matrix = automaton.build_matrix()
    state_errors = compute_losses(compute_emission_matrix(automaton)).min(1)
    operator = build_forward_operator(automaton)
    beliefs = csr_array(automaton.start[None])
    synchronized_mass = np.zeros(n_states)
    total_loss = 0.0
    remaining_work = max_work
    for step in range(horizon):
        support_sizes = np.diff(beliefs.indptr)
        synchronized_mass = synchronized_mass + beliefs[support_sizes == 1].sum(0)
        beliefs = beliefs[support_sizes > 1]
        if beliefs.sum() < MIN_UNSYNCHRONIZED_MASS:
            window = ScoringWindow(horizon - step, max(warmup - step, 0))
            occupancy = compute_occupancy(automaton._replace(start=synchronized_mass), window)
            total_loss += float(occupancy @ state_errors) * (horizon - max(warmup, step))
            break
        n_entries = out_degree[beliefs.indices].sum() + beliefs.shape[0] * n_symbols
        remaining_work = remaining_work - ENTRY_COST * n_entries - STEP_COST - n_states
        if remaining_work < 0:
            return None
        children = expand_beliefs(operator, beliefs)
        if step >= warmup:
            probabilities = np.zeros((beliefs.shape[0], n_symbols))
            probabilities[children.parent, children.symbol] = children.mass
            unsynchronized_loss = compute_losses(probabilities).min(1).sum()
            total_loss += unsynchronized_loss + synchronized_mass @ state_errors
        beliefs = children.beliefs
        synchronized_mass = synchronized_mass @ matrix
    return float(total_loss) / (horizon - warmup)
