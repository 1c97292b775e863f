"""The discounted cost-to-go of a transition table along a sequence, in one backward pass."""

from numba import uint64

from pfsa._utils.arrays import Array, Floats
from pfsa._utils.jit import inner_kernel

DISCOUNT = 0.9  # Per symbol: paths that do not merge soon add only noise to the estimate.


@inner_kernel
def accumulate_cost_to_go(
    targets: Array, costs: Floats, codes: Array, cells: Array, scratch: Floats, out: Floats
) -> None:
    """Add to out[cells[i], state] the discounted cost of codes[i + 1 :], read from that state.

    `targets` is indexed by [state, code], and `costs` is a flattened table of the same shape. A
    code outside the table is a separator: no cost after it counts before it. `scratch` has two
    rows of at least one entry per state.
    """
    n_states, n_codes = targets.shape
    next_costs = scratch[0]
    current_costs = scratch[1]
    for state in range(n_states):
        next_costs[state] = 0
    for position in range(len(codes) - 1, -1, -1):
        cell = cells[position]
        code = codes[position]
        if code >= n_codes:
            for state in range(n_states):
                next_costs[state] = 0
            continue
        for state in range(n_states):
            out[cell, state] += next_costs[state]
        for state in range(n_states):
            future_cost = next_costs[uint64(targets[state, code])]
            current_costs[state] = costs[uint64(state * n_codes + code)] + DISCOUNT * future_cost
        next_costs, current_costs = current_costs, next_costs
