"""Find the Markov order and a synchronising word, by searching the power automaton.

A word maps the set of all states to the subset in which it can end. There can be exponentially many
subsets, so each search has a work budget and returns a bound when that is exhausted.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Floats, compute_row_splits
from pfsa.automata.edges import Edges
from pfsa.automata.minimization import find_causal_states, find_occupied_recurrent_classes
from pfsa.automata.weighted import WeightedAutomaton

MAX_EDGE_VISITS = 3_000_000  # The default work budget of one search.
SUBSET_OVERHEAD_EDGES = 5  # The fixed cost of building one subset.
BEAM_WIDTH = 16  # The subsets that are kept per word length once there are too many for the budget.

StateSet = frozenset[int]
Word = tuple[int, ...]


class MarkovOrderResult(NamedTuple):
    value: float
    is_exact: bool  # Otherwise `value` is a lower bound.


class SynchronizingWordResult(NamedTuple):
    word: Word | None
    is_exact: bool  # Whether `word` is a shortest, or it is proved that none exists.


def find_markov_order(
    edges: Edges, stationary: Floats, budget: int = MAX_EDGE_VISITS
) -> MarkovOrderResult:
    """Find the longest path through subsets of several causal states, by depth-first search.

    A cycle makes the order infinite.
    """
    edges = find_causal_states(edges, stationary).edges
    if edges.n_states == 1:
        return MarkovOrderResult(0, is_exact=True)
    power_automaton = _PowerAutomaton(edges)
    all_states = frozenset(range(edges.n_states))
    height: dict[StateSet, int] = {}
    successors = power_automaton.list_ambiguous_successors(all_states)
    stack = {all_states: (successors, iter(successors))}  # A dict, for fast cycle detection.
    max_depth = 1
    while stack and power_automaton.work < budget:
        states = next(reversed(stack))
        successors, pending = stack[states]
        successor = next((subset for subset in pending if subset not in height), None)
        if successor is None:
            height[states] = 1 + max(map(height.__getitem__, successors), default=0)
            del stack[states]
        elif successor in stack:
            return MarkovOrderResult(math.inf, is_exact=True)
        else:
            successors = power_automaton.list_ambiguous_successors(successor)
            stack[successor] = (successors, iter(successors))
            max_depth = max(max_depth, len(stack))
    if stack:
        return MarkovOrderResult(max_depth, is_exact=False)
    return MarkovOrderResult(height[all_states], is_exact=True)


def find_synchronizing_word(
    automaton: WeightedAutomaton, stationary: Floats, budget: int = MAX_EDGE_VISITS
) -> SynchronizingWordResult:
    """Search breadth first, from the states of positive stationary probability."""
    edges = Edges(
        state=automaton.state,
        symbol=automaton.symbol,
        target=automaton.target,
        probability=automaton.probability,
    )
    recurrent_states = frozenset(np.flatnonzero(stationary).tolist())
    result, smallest_subset = _PowerAutomaton(edges).find_singleton(recurrent_states, budget)
    is_undecided = result.word is None and not result.is_exact
    if is_undecided and len(find_occupied_recurrent_classes(automaton, stationary)) == 1:
        # With one recurrent class, no synchronising word exists if any reachable subset has none.
        subset_result, _ = _PowerAutomaton(edges).find_singleton(smallest_subset, budget)
        is_proved = subset_result.word is None and subset_result.is_exact
        return SynchronizingWordResult(None, is_exact=is_proved)
    return result


class _PowerAutomaton:
    """The subset construction, evaluated on demand. `work` counts the edges visited."""

    def __init__(self, edges: Edges) -> None:
        self.row_splits = compute_row_splits(edges.state, edges.n_states).tolist()
        self.transitions = list(zip(edges.symbol.tolist(), edges.target.tolist(), strict=True))
        self.work = 0

    def compute_successors(self, states: StateSet) -> dict[int, StateSet]:
        """Compute the image of `states` under each symbol."""
        splits = self.row_splits
        targets = defaultdict(list)
        for state in states:
            for symbol, target in self.transitions[splits[state] : splits[state + 1]]:
                targets[symbol].append(target)
        self.work += sum(len(image) + SUBSET_OVERHEAD_EDGES for image in targets.values())
        return {symbol: frozenset(targets[symbol]) for symbol in sorted(targets)}

    def list_ambiguous_successors(self, states: StateSet) -> list[StateSet]:
        """List the images of `states` that have several states."""
        return [subset for subset in self.compute_successors(states).values() if len(subset) > 1]

    def find_singleton(
        self, start: StateSet, budget: int
    ) -> tuple[SynchronizingWordResult, StateSet]:
        """Find a word that maps `start` to one state. Also return the smallest subset visited."""
        if len(start) == 1:
            return SynchronizingWordResult((), is_exact=True), start
        frontier: dict[StateSet, Word] = {start: ()}
        visited = {start}
        is_exact = True
        while frontier and self.work < budget:
            next_frontier = {}
            for states, word in frontier.items():
                for symbol, successor in self.compute_successors(states).items():
                    if len(successor) == 1:
                        return SynchronizingWordResult((*word, symbol), is_exact), successor
                    if successor not in visited:
                        visited.add(successor)
                        next_frontier[successor] = (*word, symbol)
                        self.work += len(word) // 8  # The cost of copying the word.
            next_work = sum(
                self.row_splits[state + 1] - self.row_splits[state] + 2
                for states in next_frontier
                for state in states
            )
            # The exhaustive search may use half of the budget. A beam search follows it.
            exceeds_budget = not is_exact or self.work + next_work > budget / 2
            if len(next_frontier) > BEAM_WIDTH and exceeds_budget:
                smallest_subsets = sorted(next_frontier, key=len)[:BEAM_WIDTH]
                next_frontier = {subset: next_frontier[subset] for subset in smallest_subsets}
                is_exact = False
            frontier = next_frontier
        return SynchronizingWordResult(None, is_exact and not frontier), min(visited, key=len)
