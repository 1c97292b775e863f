"""After a missing edge, rebuild the belief from the longest suffix that the automaton accepts.

A suffix is replayed from the prior, whose first steps visit nearly every state. So a large
automaton caches the belief after each short n-gram, and a replay starts from that cache.
"""

from typing import NamedTuple

import numpy as np
from numba import int64
lazy from scipy.sparse import csr_array

from pfsa._utils.arrays import Array, Floats, Ints, compute_row_splits
from pfsa._utils.jit import inner_kernel
from pfsa.automata.forward import PRUNE_THRESHOLD, Belief, advance_belief, set_known_state
from pfsa.automata.weighted import WeightedAutomaton
lazy from pfsa.automata.belief_expansion import build_forward_operator, expand_beliefs

MAX_SUFFIX_LENGTH = 16
MIN_STATES_PER_NGRAM = 16  # Smaller beliefs are fast enough to update without a cache.
MAX_CACHE_ENTRIES = 1 << 22
MAX_CACHE_ENTRIES_PER_EDGE = 4


class PrefixBeliefCache(NamedTuple):
    """The belief after each n-gram of `length` codes, as a ragged array with a row per n-gram."""

    length: int
    row_splits: Ints
    state: Ints
    mass: Floats


def build_prefix_cache(automaton: WeightedAutomaton) -> PrefixBeliefCache:
    """Build the cache of an `automaton` whose last state represents the prior."""
    n_states = automaton.n_states
    n_symbols = automaton.n_symbols
    prior_state = n_states - 1
    is_complete = automaton.row_splits[prior_state] == prior_state * n_symbols
    if (
        is_complete
        or MIN_STATES_PER_NGRAM * n_symbols**2 > n_states
        or n_states * n_symbols > MAX_CACHE_ENTRIES
    ):
        return PrefixBeliefCache(
            length=0, row_splits=np.arange(2), state=np.array([prior_state]), mass=np.ones(1)
        )
    operator = build_forward_operator(_drop_missing_code_edges(automaton))
    beliefs = csr_array(([1.0], [prior_state], [0, 1]), (1, n_states))
    mass = np.ones(1)
    ngrams = np.zeros(1, np.int64)  # By row of `beliefs`, ascending. Impossible ones have no row.
    length = 0
    max_entries = min(MAX_CACHE_ENTRIES_PER_EDGE * operator.matrix.nnz, MAX_CACHE_ENTRIES)
    while (
        length < MAX_SUFFIX_LENGTH
        and MIN_STATES_PER_NGRAM * n_symbols ** (length + 1) <= n_states
        and beliefs.nnz <= max_entries
    ):
        children = expand_beliefs(operator, beliefs)
        beliefs = children.beliefs
        mass = children.mass
        ngrams = ngrams[children.parent] * n_symbols + children.symbol
        length += 1
    return PrefixBeliefCache(
        length=length,
        row_splits=beliefs.indptr[compute_row_splits(ngrams, n_symbols**length)].astype(np.int64),
        state=beliefs.indices.astype(np.int64),
        mass=beliefs.data / mass.repeat(np.diff(beliefs.indptr)),
    )


def _drop_missing_code_edges(automaton: WeightedAutomaton) -> WeightedAutomaton:
    """Remove the edges on the missing code. They leave the last state, so they are sorted last."""
    n_edges = int(np.count_nonzero(automaton.symbol < automaton.n_symbols))
    return automaton._replace(
        row_splits=automaton.row_splits.clip(max=n_edges),
        symbol=automaton.symbol[:n_edges],
        target=automaton.target[:n_edges],
        probability=automaton.probability[:n_edges],
    )


@inner_kernel
def resynchronize_belief(
    automaton: WeightedAutomaton, cache: PrefixBeliefCache, belief: Belief, codes: Array
) -> None:
    """Set `belief` to the belief after the longest accepted suffix of `codes`."""
    accepted_length = 0
    rejected_length = min(MAX_SUFFIX_LENGTH, len(codes)) + 1
    while True:  # A binary search whose last replay is that of the longest accepted suffix.
        length = (accepted_length + rejected_length) // 2
        if not _replay_suffix(automaton, cache, belief, codes[len(codes) - length :]):
            rejected_length = length
        elif rejected_length > length + 1:
            accepted_length = length
        else:
            return


@inner_kernel
def _replay_suffix(
    automaton: WeightedAutomaton, cache: PrefixBeliefCache, belief: Belief, suffix: Array
) -> bool:
    """Filter `suffix` from the prior into `belief`, and return whether it is accepted."""
    ngram = 0
    n_consumed = 0
    set_known_state(belief, len(belief.mass) - 1)
    if len(suffix) > cache.length:
        for n_consumed in range(1, cache.length + 1):
            if suffix[n_consumed - 1] >= automaton.n_symbols:
                return False
            ngram = ngram * automaton.n_symbols + int64(suffix[n_consumed - 1])
        offset = cache.row_splits[ngram]
        belief.size[0] = cache.row_splits[ngram + 1] - offset
        for i in range(belief.size[0]):
            belief.states[i] = cache.state[offset + i]
            belief.mass[i] = cache.mass[offset + i]
    while (
        n_consumed < len(suffix)
        and advance_belief(automaton, belief, int64(suffix[n_consumed]), PRUNE_THRESHOLD) > 0
    ):
        n_consumed += 1
    return n_consumed == len(suffix)
