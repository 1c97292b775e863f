"""The recurrent classes that a source reaches, and the phases of the periodic ones."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.stats.stationary import find_recurrent_classes


class ReachableClasses(NamedTuple):
    members: list[Ints]  # The states of each class.
    phase: Ints  # By state. Each transition leads from one phase of its class to the next.


def has_flagged_state(flags: Array, state_sets: list[Ints]) -> Array:
    """Test whether each of `state_sets` contains a state for which `flags` is true."""
    offsets = np.cumsum([0, *map(len, state_sets[:-1])])
    return np.logical_or.reduceat(flags[np.concatenate(state_sets)], offsets)


def find_reachable_classes(automaton: WeightedAutomaton, occupancy: Floats) -> ReachableClasses:
    """Find the recurrent classes with positive long-run `occupancy`."""
    matrix = automaton.build_matrix()
    all_classes = find_recurrent_classes(matrix)
    members = list(compress(all_classes, has_flagged_state(occupancy > 0, all_classes)))
    class_index = np.full(automaton.n_states, len(members))
    class_sizes = [len(states) for states in members]
    class_index[np.hstack(members)] = np.arange(len(members)).repeat(class_sizes)
    roots = [states[0] for states in members]
    distances = dijkstra(matrix, indices=roots, unweighted=True, min_only=True)
    depth = np.where(np.isfinite(distances), distances, 0).astype(np.int64)
    edge_state = automaton.state
    period = np.zeros(len(members) + 1, np.int64)
    np.gcd.at(period, class_index[edge_state], depth[edge_state] + 1 - depth[automaton.target])
    return ReachableClasses(members, depth % period[class_index].clip(1))
