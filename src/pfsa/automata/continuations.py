"""Find the most probable continuations of a belief by A* search over words.

A word's probability sums over its paths, so the search is over beliefs and not over states. Its
heuristic is the best probability for a search that also observes the states. That is exact for a
deterministic automaton in a known state. In general the problem is NP-hard, so work is limited.
"""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from pfsa._utils.arrays import Floats, Ints, argmax_by_group
from pfsa._utils.jit import kernel
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.forward import Belief, advance_belief, build_belief
from pfsa.automata.weighted import WeightedAutomaton

MAX_CONTINUATION_LENGTH = 1000  # The limit of `horizon`: each step has a bound for each state.
MAX_SEARCH_NODES = 1_000_000
MAX_CACHED_EXPANSIONS = 1 << 14
N_TIGHTENING_STEPS = 32
TIE_TOLERANCE = 1e-9  # In nats.


class Successor(NamedTuple):
    """A symbol that can follow a belief."""

    code: int
    log_probability: float
    log_bound: float  # On the probability of the symbol and of the best word after it.
    belief_key: tuple[bytes, bytes]  # The states and the masses after the symbol.


class SearchNode(NamedTuple):
    """A word. Of equal bounds the longest is expanded first, so ties cost no breadth."""

    negative_log_bound: float
    negative_length: int
    serial_number: int
    log_probability: float
    successor: Successor
    parent: SearchNode | None

    def list_codes(self) -> list[int]:
        codes = []
        node = self
        while node.parent is not None:
            codes.append(node.successor.code)
            node = node.parent
        return codes[::-1]


class ContinuationSearch:
    """The search for words that stop at `end_code` or at `horizon` codes, whichever is first."""

    def __init__(self, automaton: WeightedAutomaton, end_code: int, horizon: int | None) -> None:
        self._automaton = automaton
        self._end_code = end_code
        self._horizon = horizon
        self._log_bounds = _compute_log_bounds(automaton, end_code, horizon)
        self._scratch = build_belief(automaton.start)
        self._expand = lru_cache(MAX_CACHED_EXPANSIONS)(self._list_successors)

    def iter_words(self, states: Ints, mass: Floats) -> Iterator[tuple[list[int], float]]:
        """Yield the codes and the probability of each continuation, the most probable first."""
        root = Successor(-1, 0.0, 0.0, (states.astype(np.int64).tobytes(), mass.tobytes()))
        heap = [SearchNode(0.0, 0, 0, 0.0, root, None)]
        serial_numbers = count(1)
        while heap:
            node = heapq.heappop(heap)
            length = -node.negative_length
            if node.successor.code == self._end_code or length == self._horizon:
                yield node.list_codes(), float(np.exp(node.log_probability))
                continue
            remaining_steps = 0 if self._horizon is None else self._horizon - length - 1
            for successor in self._expand(node.successor.belief_key, remaining_steps):
                cost = -node.log_probability - successor.log_bound
                is_tie = cost < node.negative_log_bound + TIE_TOLERANCE
                child = SearchNode(
                    node.negative_log_bound if is_tie else cost,
                    -length - 1,
                    next(serial_numbers),
                    node.log_probability + successor.log_probability,
                    successor,
                    node,
                )
                heapq.heappush(heap, child)
                if child.serial_number > MAX_SEARCH_NODES:
                    raise InputError(
                        f"The search for continuations exceeded {MAX_SEARCH_NODES:,} words: give a"
                        f" smaller {format_option('horizon')}, or ask for fewer."
                    )

    def _list_successors(
        self, belief_key: tuple[bytes, bytes], remaining_steps: int
    ) -> list[Successor]:
        states, mass = belief_key
        rows = _expand_belief(
            self._automaton,
            self._scratch,
            np.frombuffer(states, np.int64),
            np.frombuffer(mass),
            self._end_code,
            self._log_bounds[remaining_steps],
        )
        return [
            Successor(
                code, log_probability, log_bound, (next_states.tobytes(), next_mass.tobytes())
            )
            for code, log_probability, log_bound, next_states, next_mass in rows
        ]


def _compute_log_bounds(automaton: WeightedAutomaton, end_code: int, horizon: int | None) -> Floats:
    """Bound the log probability of the best word, by [number of steps, state].

    Without a `horizon` there is one row, for words of any length.
    """
    state = automaton.state
    sink = automaton.n_states
    target = np.where(automaton.symbol == end_code, sink, automaton.target)
    is_group_start = np.diff(state * automaton.n_symbols + automaton.symbol, prepend=-1) != 0
    group_starts = np.flatnonzero(is_group_start)  # A group has one state and one symbol.
    first_groups = group_starts.searchsorted(automaton.row_splits[:-1])
    log_probability = np.log(automaton.probability)

    def back_up_bounds(bounds: Floats) -> Floats:
        by_group = np.logaddexp.reduceat(log_probability + bounds[target], group_starts)
        return np.append(np.maximum.reduceat(by_group, first_groups), 0)

    if horizon is not None:
        table = np.zeros((horizon, sink + 1))
        for n_steps in range(1, horizon):
            table[n_steps] = back_up_bounds(table[n_steps - 1])
        return table
    # Shortest paths give a first bound, in which the target of each symbol is chosen too.
    group_probability = np.add.reduceat(automaton.probability, group_starts)
    costs = -np.log(group_probability.clip(max=1))[is_group_start.cumsum() - 1]
    edges = argmax_by_group(state * (sink + 1) + target, -costs)
    graph = csr_array((costs[edges], (target[edges], state[edges])), (sink + 1, sink + 1))
    bounds: Floats = -dijkstra(graph, indices=sink)
    for _ in range(N_TIGHTENING_STEPS):
        bounds = back_up_bounds(bounds)
    return bounds[None]


@kernel
def _expand_belief(
    automaton: WeightedAutomaton,
    scratch: Belief,
    states: Ints,
    mass: Floats,
    end_code: int,
    log_bounds: Floats,
) -> list[tuple[int, float, float, Ints, Floats]]:
    """List the fields of each `Successor` that can be completed."""
    rows = []
    for code in range(automaton.n_symbols):
        scratch.size[0] = len(states)
        for i in range(len(states)):
            scratch.states[i] = states[i]
            scratch.mass[i] = mass[i]
        log_probability = np.log(advance_belief(automaton, scratch, code, 0.0))
        size = scratch.size[0]
        log_bound = 0.0 if code == end_code else -np.inf
        if code != end_code and log_probability > -np.inf:
            for i in range(size):
                log_term = np.log(scratch.mass[i]) + log_bounds[scratch.states[i]]
                log_bound = np.logaddexp(log_bound, log_term)
        log_bound += log_probability
        if log_bound > -np.inf:
            next_states = scratch.states[:size].copy()
            rows.append((code, log_probability, log_bound, next_states, scratch.mass[:size].copy()))
    return rows
