"""The forward algorithm on a sparse belief: the distribution of the state, given the symbols."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from pfsa._utils.arrays import Floats, Ints, sum_by_group
from pfsa._utils.jit import inner_kernel
from pfsa.automata.weighted import WeightedAutomaton, find_lower_bound

PRUNE_THRESHOLD = 1e-12  # A state is known once the total probability of the others is below this.


class Belief(NamedTuple):
    """A sparse distribution: states[i] has probability mass[i], for i below size[0]."""

    size: Ints
    states: Ints
    mass: Floats
    next_states: Ints  # Scratch space.
    next_mass: Floats  # Scratch space, by state; all zero between steps.
    cusum: Ints  # The statistics of `resynchronization`.

    def to_dense(self) -> Floats:
        size = self.size[0]
        return sum_by_group(self.states[:size], self.mass[:size], len(self.mass))


def build_belief(distribution: Floats) -> Belief:
    """Build a belief from a dense `distribution` over states."""
    n_states = len(distribution)
    (support,) = distribution.nonzero()
    states = np.zeros(n_states, np.int64)
    states[: len(support)] = support
    mass = np.zeros(n_states)
    mass[: len(support)] = distribution[support]
    return Belief(
        size=np.array([len(support)]),
        states=states,
        mass=mass,
        next_states=np.zeros(n_states, np.int64),
        next_mass=np.zeros(n_states),
        cusum=np.zeros(2, np.int64),
    )


@inner_kernel
def set_known_state(belief: Belief, state: int) -> None:
    belief.size[0] = 1
    belief.states[0] = state
    belief.mass[0] = 1.0


@inner_kernel
def advance_belief(
    automaton: WeightedAutomaton, belief: Belief, symbol: int, prune_threshold: float
) -> float:
    """Update `belief` by `symbol` and return its probability. If that is 0, nothing changes.

    All states but the most probable are dropped if their total is below `prune_threshold`.
    """
    # Unsigned indices skip Numba's handling of negative ones, which doubles the cost of an edge.
    size = uint64(0)
    total = 0.0
    for i in range(belief.size[0]):
        state = uint64(belief.states[i])
        mass = belief.mass[i]
        stop = automaton.row_splits[state + uint64(1)]
        edge = uint64(find_lower_bound(automaton.symbol, automaton.row_splits[state], stop, symbol))
        while edge < uint64(stop) and automaton.symbol[edge] == symbol:
            target = uint64(automaton.target[edge])
            flow = mass * automaton.probability[edge]
            previous_mass = belief.next_mass[target]
            if previous_mass == 0 and flow > 0:
                belief.next_states[size] = target
                size += uint64(1)
            belief.next_mass[target] = previous_mass + flow
            total += flow
            edge += uint64(1)
    if size == 0:
        return 0.0
    for i in range(size):
        state = uint64(belief.next_states[i])
        belief.states[i] = state
        belief.mass[i] = belief.next_mass[state] / total
        belief.next_mass[state] = 0.0
    belief.size[0] = size
    if prune_threshold > 0:
        _prune_belief(belief, prune_threshold)
    return total


@inner_kernel
def _prune_belief(belief: Belief, prune_threshold: float) -> None:
    mode_index = 0
    residual_mass = 0.0
    for i in range(1, belief.size[0]):
        residual_mass += min(belief.mass[i], belief.mass[mode_index])
        mode_index = i if belief.mass[i] > belief.mass[mode_index] else mode_index
    if residual_mass < prune_threshold:
        set_known_state(belief, belief.states[mode_index])
