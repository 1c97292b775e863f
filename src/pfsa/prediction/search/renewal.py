"""Find a renewal state: one that the outputs of a source identify again and again.

The long run is then a sequence of cycles from that state, and a predictor's error is a mean over
the states in which it begins them. One of those does at least as well as the mean. With that one
as state 0, the regrets of one cycle bound the long-run error, as histories do at a finite horizon.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from pfsa._utils.arrays import Floats
from pfsa.automata.components import compute_automaton_stationary_distribution
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.product_chain import build_product_chain
from pfsa.prediction.sources import flag_nonunifilar_states

MAX_PRODUCT_EDGES = 1 << 15  # Transitions times subsets of states.


class Renewal(NamedTuple):
    automaton: WeightedAutomaton  # Starts in the renewal state.
    rate: float  # The long-run fraction of steps at which the outputs identify that state.


def find_renewal(automaton: WeightedAutomaton, occupancy: Floats) -> Renewal | None:
    """Find the most frequent renewal; None if there is none, or several recurrent classes."""
    state = int(occupancy.argmax())
    rates = occupancy
    recurrent_class = breadth_first_order(
        automaton.build_matrix(), state, return_predecessors=False
    )
    if np.delete(occupancy, recurrent_class).any():
        return None
    if flag_nonunifilar_states(automaton)[recurrent_class].any():
        state = int(_compute_synchronized_occupancy(_start_in_state(automaton, state)).argmax())
        rates = _compute_synchronized_occupancy(_start_in_state(automaton, state)) * (occupancy > 0)
    if not rates[state]:
        return None
    return Renewal(_start_in_state(automaton, state), float(rates[state]))


def _start_in_state(automaton: WeightedAutomaton, state: int) -> WeightedAutomaton:
    return automaton._replace(start=np.eye(1, automaton.n_states, state)[0])


def _compute_synchronized_occupancy(automaton: WeightedAutomaton) -> Floats:
    """Compute the long-run fraction of steps at which each state is the only possible one.

    The result is all zero if the subset construction exceeds `MAX_PRODUCT_EDGES`.
    """
    subsets = [(int(automaton.start.argmax()),)]
    subset_index = {subsets[0]: 0}
    edge_state = automaton.state
    rows = []
    for subset in subsets:  # Breadth-first search: the list grows.
        if len(subsets) * len(automaton.target) > MAX_PRODUCT_EDGES:
            return np.zeros(automaton.n_states)
        is_outgoing = np.isin(edge_state, subset)
        row = []
        for symbol in range(automaton.n_symbols):
            targets = automaton.target[is_outgoing & (automaton.symbol == symbol)]
            successor = tuple(np.unique(targets).tolist())
            if subset_index.setdefault(successor, len(subsets)) == len(subsets):
                subsets.append(successor)
            row.append(subset_index[successor])
        rows.append(row)
    chain = build_product_chain(automaton, np.array(rows))
    occupancy = compute_automaton_stationary_distribution(chain).reshape(automaton.n_states, -1)
    synchronized: Floats = occupancy[:, [len(subset) == 1 for subset in subsets]].sum(1)
    return synchronized
