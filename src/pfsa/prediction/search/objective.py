"""The objective of the search: the error rate of a transition table under its best predictions.

Given the transitions, each state's best prediction is the symbol that most often follows it. So
only transitions are searched, in arrays by [table, state, symbol].
"""

from abc import ABC, abstractmethod

import numpy as np

from pfsa._utils.arrays import Array, Floats
from pfsa._utils.jit import inner_kernel

ERROR_TOLERANCE = 1e-12  # Errors that differ by less are equal.
TIME_SLICE = 4e6  # The work of one step of any solver, in estimated nanoseconds.


class ErrorObjective(ABC):
    batch_size = 1  # This many tables cost no more than one.

    @abstractmethod
    def estimate_cost(self, n_states: int) -> float:
        """Estimate the nanoseconds that one table takes, without reading the clock."""

    @abstractmethod
    def compute_frequencies(self, tables: Array, cutoffs: Floats) -> Floats:
        """Compute the fraction of the scored steps by [table, state, symbol].

        A table whose error is certain to reach its cutoff may be abandoned, and then has NaN.
        """

    def compute_errors(self, tables: Array, cutoffs: Floats | float = np.inf) -> Floats:
        """Compute the error rate of each table; infinity if it was abandoned."""
        frequencies = self.compute_frequencies(tables, np.full(len(tables), cutoffs, np.float64))
        return compute_error_rates(frequencies)


def compute_error_rates(frequencies: Floats) -> Floats:
    errors = np.empty(len(frequencies))
    _fill_error_rates(np.ascontiguousarray(frequencies), errors)
    return errors


@inner_kernel
def compute_error_rate(frequencies: Floats) -> float:
    """Sum `frequencies`, by [state, symbol], except for the largest of each state."""
    total = 0.0
    for state in range(frequencies.shape[0]):
        largest = 0.0
        for frequency in frequencies[state]:
            total += min(largest, frequency)
            largest = max(largest, frequency)
    return np.inf if np.isnan(frequencies[0, 0]) else total


@inner_kernel
def _fill_error_rates(frequencies: Floats, errors: Floats) -> None:
    for i in range(len(errors)):
        errors[i] = compute_error_rate(frequencies[i])


def swap_initial_states(tables: Array, initial_states: Array) -> Array:
    """Exchange the numbers of state 0 and state `initial_states[i]` in each table i."""
    rows = np.arange(len(tables))
    permutations = np.tile(np.arange(tables.shape[1], dtype=np.uint8), (len(tables), 1))
    permutations[rows, 0] = initial_states
    permutations[rows, initial_states] = 0
    permuted: Array = permutations[rows[:, None, None], tables[rows[:, None], permutations]]
    return permuted
