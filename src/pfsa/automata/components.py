"""The stationary distribution of an automaton with many small components, such as a mixture.

A component is a range of states that no edge enters or leaves: a diagonal block of the transition
matrix. Small ones are solved by a kernel, since a search solves millions of them; large ones by
`stats.stationary`.
"""

import numpy as np

from pfsa._utils.arrays import Floats, Ints
from pfsa._utils.jit import inner_kernel, kernel
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.stats.stationary import MAX_WEIGHT, compute_stationary_distribution

MAX_SMALL_COMPONENT_STATES = 512


def find_component_splits(automaton: WeightedAutomaton) -> Ints:
    """Find the first state of each component, followed by the number of states."""
    low, high = np.sort([automaton.state, automaton.target], axis=0)
    n_states = automaton.n_states
    n_crossing_edges = np.cumsum(
        np.bincount(low, minlength=n_states) - np.bincount(high, minlength=n_states)
    )
    return np.append(0, np.flatnonzero(n_crossing_edges == 0) + 1)


def compute_automaton_stationary_distribution(
    automaton: WeightedAutomaton, initial_estimate: Floats | None = None
) -> Floats:
    """Compute the stationary distribution. `initial_estimate` affects only the running time."""
    splits = find_component_splits(automaton)
    sizes = np.diff(splits)
    max_small_size = int(sizes[sizes <= MAX_SMALL_COMPONENT_STATES].max(initial=0))
    stationary = _solve_small_components(automaton, splits, max_small_size)
    unsolved = np.flatnonzero(np.repeat(sizes > MAX_SMALL_COMPONENT_STATES, sizes))
    if start_mass := automaton.start[unsolved].sum():
        stationary[unsolved] = start_mass * compute_stationary_distribution(
            automaton.build_matrix()[unsolved][:, unsolved],
            automaton.start[unsolved] / start_mass,
            None if initial_estimate is None else initial_estimate[unsolved],
        )
    return stationary


@kernel
def _solve_small_components(automaton: WeightedAutomaton, splits: Ints, max_size: int) -> Floats:
    """Solve the components of at most `max_size` states. The other states get 0."""
    stationary = np.zeros(len(automaton.start))
    matrix = np.empty((max_size + 3, max_size))
    for component in range(len(splits) - 1):
        offset = splits[component]
        size = splits[component + 1] - splits[component]
        if size <= max_size:
            for i in range(size):
                for j in range(size):
                    matrix[i, j] = 0.0
                state = offset + i
                matrix[size, i] = automaton.start[state]
                for edge in range(automaton.row_splits[state], automaton.row_splits[state + 1]):
                    matrix[i, automaton.target[edge] - offset] += automaton.probability[edge]
            gth_solve_in_place(matrix, size)
            for i in range(size):
                stationary[offset + i] = matrix[size, i]
    return stationary


# Kept beside `stationary.gth_solve`, which takes over 30 times the CPU time on small chains.
@inner_kernel
def gth_solve_in_place(matrix: Floats, n_states: int) -> None:
    """Replace the start distribution in row `n_states` by the stationary distribution.

    The chain is matrix[:n_states, :n_states], and the two rows after the start are scratch space.
    States are censored one by one, as in the elimination of Grassmann, Taksar and Heyman. A state
    that can reach no other is the last of its recurrent class, and is retained.
    """
    mask_row = n_states + 2  # 1 for a retained state, 0 for a censored one.
    for state in range(n_states):
        matrix[mask_row, state] = 1.0
    for state in range(n_states):
        matrix[mask_row, state] = 0.0
        outflow = 0.0
        for j in range(n_states):
            outflow += matrix[mask_row, j] * matrix[state, j]
        if outflow == 0:
            matrix[mask_row, state] = 1.0
            continue
        for i in range(state + 1, n_states + 1):
            if matrix[i, state] > 0:
                visits = matrix[i, state] / outflow  # To `state`, per visit to state i.
                matrix[i, state] = visits
                for j in range(n_states):
                    matrix[i, j] += visits * matrix[mask_row, j] * matrix[state, j]
    for state in range(n_states):
        if not matrix[mask_row, state]:
            matrix[n_states, state] = 0.0
        elif matrix[n_states, state] > 0:
            _distribute_class_mass(matrix, n_states, state)


@inner_kernel
def _distribute_class_mass(matrix: Floats, n_states: int, last_state: int) -> None:
    """Back-substitute: spread matrix[n_states, last_state] over the class of `last_state`."""
    weights = matrix[n_states + 1]
    for state in range(last_state):
        weights[state] = 0.0
    weights[last_state] = 1.0
    total = 0.0
    for state in range(last_state, -1, -1):
        weight = weights[state]
        if weight > MAX_WEIGHT:
            for other in range(last_state + 1):
                weights[other] /= weight
            total /= weight
            weight = 1.0
        if weight > 0:
            total += weight
            for other in range(state):
                weights[other] += weight * matrix[state, other]
    scale = matrix[n_states, last_state] / total
    matrix[n_states, last_state] = 0.0
    for state in range(last_state + 1):
        matrix[n_states, state] += scale * weights[state]
