"""Reach probabilities, first passage times and expected counts of a weighted automaton.

Each query takes `beliefs`, a sparse matrix with one state distribution per row, and solves its
linear systems once for all rows. A path stops at `end_code`, which no edge of a stream has.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra

from pfsa._utils.arrays import Array, Floats, sum_by_group
from pfsa._utils.validation import InputError
from pfsa.automata.weighted import WeightedAutomaton, build_automaton
from pfsa.stats.absorbing_chain import AbsorbingChain
from pfsa.stats.finite_horizon import sum_matrix_powers
from pfsa.stats.stationary import find_recurrent_classes

# Multiplies columns by a matrix over the states or, if the flag is true, by its transpose.
type Operator = Callable[[Floats, bool], Floats]


class FirstPassage:
    """The first emission of the symbol `code`, which may be the end of a trace."""

    def __init__(self, automaton: WeightedAutomaton, end_code: int, code: int) -> None:
        is_hit = automaton.symbol == code
        is_end = automaton.symbol == end_code
        self._matrix = _build_stopped_matrix(automaton, is_hit | is_end)
        state = automaton.state
        size = automaton.n_states + 1
        self._hit_probability = sum_by_group(state[is_hit], automaton.probability[is_hit], size)
        self._can_hit = _find_ancestors(self._matrix, self._hit_probability > 0)
        is_failure = ~self._can_hit
        is_failure[-1] = False  # The sink also follows a hit.
        is_failure[state[is_end & ~is_hit]] = True
        self._can_miss = _find_ancestors(self._matrix, is_failure)

    def compute_probabilities(self, beliefs: csr_array, horizon: int | None = None) -> Floats:
        """Compute the probability that the symbol occurs within `horizon` steps, or ever."""
        if horizon is None:
            by_state = self._reach_probability
        else:
            by_state, _ = sum_matrix_powers(self._matrix, self._hit_probability, horizon)
        return np.asarray(beliefs @ by_state[:-1]).clip(0, 1)

    def compute_times(self, beliefs: csr_array) -> Floats:
        """Compute the expected number of steps, which is infinite if the symbol may never occur."""
        is_certain = beliefs @ self._can_miss[:-1].astype(np.float64) == 0
        if not is_certain.any():
            return np.full(len(is_certain), np.inf)
        return np.where(is_certain, beliefs @ self._partial_expectation[:-1], np.inf)

    @np.errstate(invalid="ignore")
    def compute_conditional_times(self, beliefs: csr_array) -> Floats:
        """Compute the expected number of steps given that the symbol occurs; NaN if it cannot."""
        partial_expectations: Floats = beliefs @ self._partial_expectation[:-1]
        return partial_expectations / self.compute_probabilities(beliefs)

    @cached_property
    def _operator(self) -> Operator:
        return _build_fundamental_operator(self._matrix, self._can_hit)

    @cached_property
    def _reach_probability(self) -> Floats:
        if not (self._can_hit & self._can_miss).any():
            return self._can_hit.astype(np.float64)
        solution = self._operator(self._hit_probability[:, None], False)[:, 0]
        probability = np.where(self._can_miss, solution, self._can_hit)
        if np.isinf(probability).any():
            raise InputError(
                "The reach probability depends on paths whose probability underflows a float."
            )
        return probability

    @cached_property
    def _partial_expectation(self) -> Floats:
        """The expectation of the passage time, with 0 for the paths without the symbol."""
        return self._operator(self._reach_probability[:, None], False)[:, 0]


def compute_expected_counts(
    automaton: WeightedAutomaton, end_code: int, beliefs: csr_array, horizon: int | None
) -> Floats:
    """Compute the expected count of each symbol within `horizon` steps, by [belief, symbol]."""
    matrix = _build_stopped_matrix(automaton, automaton.symbol == end_code)
    size = automaton.n_states + 1
    beliefs = csr_array(beliefs, copy=True)
    beliefs.resize(beliefs.shape[0], size)
    emissions = csr_array(
        (automaton.probability, (automaton.state, automaton.symbol)), (size, automaton.n_symbols)
    )
    if horizon is not None:
        return _multiply(beliefs, partial(_sum_over_horizon, matrix, horizon), emissions)
    is_transient = np.ones(size, np.bool_)
    is_transient[np.concatenate(find_recurrent_classes(matrix))] = False
    counts = _multiply(beliefs, _build_fundamental_operator(matrix, is_transient), emissions)
    recurrent_emissions = diags_array(1.0 - is_transient) @ emissions
    if recurrent_emissions.count_nonzero():
        counts[_multiply(beliefs, partial(_close_supports, matrix), recurrent_emissions) > 0] = (
            np.inf
        )
    return counts


def restart_from_belief(
    automaton: WeightedAutomaton, end_code: int, belief: Floats
) -> WeightedAutomaton:
    """Build the automaton in which every sequence starts from `belief`, as an extra last state."""
    state = automaton.state
    extra_state = automaton.n_states
    target = np.where(automaton.symbol == end_code, extra_state, automaton.target)
    return build_automaton(
        start=np.append(np.zeros_like(belief), 1),
        state=np.append(state, np.full(len(state), extra_state)),
        symbol=np.tile(automaton.symbol, 2),
        target=np.tile(target, 2),
        probability=np.append(automaton.probability, belief[state] * automaton.probability),
        n_symbols=automaton.n_symbols,
    )


def _build_stopped_matrix(automaton: WeightedAutomaton, is_stop: Array) -> csr_array:
    """Build the transition matrix in which the edges of `is_stop` lead to a last, sink state."""
    sink = automaton.n_states
    origins = np.append(automaton.state, sink)
    targets = np.append(np.where(is_stop, sink, automaton.target), sink)
    return csr_array((np.append(automaton.probability, 1), (origins, targets)), (sink + 1,) * 2)


def _build_fundamental_operator(matrix: csr_array, is_transient: Array) -> Operator:
    """Build the operator of the expected visits to the states of `is_transient`, until exit."""
    rows = matrix[is_transient]
    chain = AbsorbingChain(rows[:, is_transient], rows[:, ~is_transient].sum(1))

    def apply_operator(columns: Floats, transpose: bool) -> Floats:
        result = np.zeros(columns.shape)
        result[is_transient] = chain.solve(columns[is_transient], transpose)
        return np.where(np.isnan(result), np.inf, result)  # NaN results only from an overflow.

    return apply_operator


def _multiply(beliefs: csr_array, operator: Operator, emissions: csr_array) -> Floats:
    """Compute beliefs @ operator @ emissions, from the side that has fewer vectors."""
    if beliefs.shape[0] <= emissions.shape[1]:
        return np.asarray(emissions.T @ operator(beliefs.T.toarray(), True)).T
    return np.asarray(beliefs @ operator(emissions.toarray(), False))


def _sum_over_horizon(matrix: csr_array, horizon: int, columns: Floats, transpose: bool) -> Floats:
    total, _ = sum_matrix_powers(matrix, columns, horizon, transpose)
    return total


def _close_supports(matrix: csr_array, columns: Floats, transpose: bool) -> Floats:
    """Extend the support of each column to its ancestors or, if `transpose`, its descendants."""
    graph = matrix.T if transpose else matrix
    closures = [_find_ancestors(graph, column > 0) for column in columns.T]
    return np.array(closures, np.float64).T


def _find_ancestors(matrix: csr_array, is_target: Array) -> Array:
    """Find whether each state has a path, possibly empty, to a state of `is_target`."""
    targets = np.flatnonzero(is_target)
    return np.asarray(np.isfinite(dijkstra(matrix.T, indices=targets, min_only=True)))
