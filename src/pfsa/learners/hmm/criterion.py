"""The penalty by which HMMs of different sizes are compared, in nats.

A parameter has a fixed cost, as in Akaike's criterion, and the set of non-zero outcomes of each
distribution costs its code length. A state costs the log of the data length, so that chance does
not add one. A Dirichlet marginal likelihood of the expected counts would charge as if the states
were observed, and selects too few where they overlap.
"""

import numpy as np
lazy from scipy.special import gammaln

from pfsa._utils.arrays import Array, Floats

PARAMETER_COST = 0.7  # Below Akaike's 1, since EM leaves weakly determined directions unfitted.
HALF_PRESENCE_COUNT = 0.5  # An outcome with this expected count is half a parameter.


def compute_state_penalties(counts: Array, is_tied: bool, has_end: bool) -> Floats:
    """Compute the penalty of each state from the expected `counts` by [event, state, target]."""
    symbol_counts = counts[: len(counts) - has_end]
    transition_counts = symbol_counts.sum(0, keepdims=True) if is_tied else symbol_counts
    emission_counts = counts.sum(2).T
    state_cost = np.log1p(emission_counts.sum())
    penalties: Floats = (
        _compute_row_penalties(emission_counts)
        + _compute_row_penalties(transition_counts).sum(0)
        + state_cost
    )
    if not is_tied:  # Users can read an ordinary HMM, so it must not lose by chance.
        penalties += state_cost / 2 / len(penalties)
    if has_end:
        penalties += _compute_row_penalties(counts[-1].sum(0)) / len(penalties)
    return penalties


def _compute_row_penalties(counts: Array) -> Floats:
    """Compute the penalty of each distribution along the last axis of `counts`."""
    squares = counts * counts
    support = (squares / (squares + HALF_PRESENCE_COUNT**2)).sum(-1, np.float64)
    n_outcomes = counts.shape[-1]
    log_binomial = (
        gammaln(n_outcomes + 1) - gammaln(support + 1) - gammaln(n_outcomes - support + 1)
    )
    penalties: Floats = PARAMETER_COST * np.maximum(support - 1, 0) + log_binomial
    return penalties
