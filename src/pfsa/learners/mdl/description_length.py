"""Compute the description length, in nats, of a structure and of the data given the structure.

The data term is the negative log marginal likelihood. Each state's probabilities are integrated out
under a uniform Dirichlet prior, on either the whole alphabet or only the emitted symbols, which
rewards exact zeros. The structure term encodes the target of each observed edge, less the log of
the number of state permutations.
"""

from math import exp, lgamma, log

from pfsa._utils.arrays import Ints
from pfsa._utils.jit import inner_kernel
from pfsa.stats.dirichlet import compute_log_rising_factorial

STATE_PENALTY_NATS = log(2)  # A geometric prior: each additional state halves the probability.


@inner_kernel
def compute_description_length(counts: Ints, n_symbols: int) -> float:
    """Score `counts[state, event]`. Event `n_symbols` ends a trace, so its target is free."""
    length_nats = 0.0
    n_states = 0
    n_edges = 0
    n_events = counts.shape[1]
    for state in range(len(counts)):
        visits = 0
        support_size = 0
        for event in range(n_events):
            count = counts[state, event]
            if count:
                length_nats -= lgamma(count + 1.0)
                visits += count
                support_size += 1
                n_edges += event < n_symbols
        if visits:
            n_states += 1
            full_cost = compute_log_rising_factorial(1.0 * n_events, 1.0 * visits)
            length_nats += STATE_PENALTY_NATS + full_cost + log(2)
            if support_size < n_events:
                log_n_subsets = (
                    lgamma(n_events + 1.0)
                    - lgamma(support_size + 1.0)
                    - lgamma(n_events - support_size + 1.0)
                )
                sparse_cost = compute_log_rising_factorial(1.0 * support_size, 1.0 * visits)
                sparse_cost = sparse_cost + log_n_subsets + log(n_events - 1)
                difference = sparse_cost - full_cost
                length_nats += min(difference, 0) - log(1 + exp(-abs(difference)))
    return length_nats + (n_edges + 1) * log(n_states) - lgamma(n_states + 1.0)
