"""Build the transitions of a Markov chain from n-gram counts."""

import numpy as np

from pfsa._utils.arrays import Ints, find_sorted_indices
from pfsa.models.construction import TransitionCounts


def build_markov_chain(
    keys: Ints, counts: Ints, base: int, order: int, end_code: int = -1
) -> tuple[Ints, TransitionCounts]:
    """Return the sorted keys of the contexts, which are the states, and their transitions.

    `keys` are sorted n-grams of 1 to `order + 1` symbols. Each is written in `base`, oldest symbol
    first, after a leading digit 1 that marks its length. A transition leads to the context of the
    last `order` symbols at most, or to -1 if that context does not occur. The symbol `end_code`
    ends a trace and leads to the context that holds it alone.
    """
    contexts, state = np.unique(keys // base, return_inverse=True)
    symbol = keys % base
    length_prefix = base**order
    extended = np.where(symbol == end_code, base + end_code, keys)
    truncated = length_prefix + extended % length_prefix
    next_context = np.where(extended < length_prefix * base, extended, truncated)
    target = find_sorted_indices(contexts, next_context)
    return contexts, TransitionCounts(state=state, symbol=symbol, target=target, counts=counts)
