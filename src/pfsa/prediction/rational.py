"""Exact arithmetic on a source: integer weights, and the consistency vectors of its outputs.

A float stands for the simple fraction that rounds to it, if there is one: 0.3 is 3/10, and a
relative frequency is its ratio of counts.
"""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from math import gcd, lcm
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.validation import InputError
from pfsa.automata.belief_expansion import expand_counts
from pfsa.automata.components import find_component_splits
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.stats.stationary import find_recurrent_classes, gth_solve

MAX_DENOMINATOR = 1 << 24
ROUNDING_TOLERANCE = 5e-16  # Relative.
STATIONARITY_TOLERANCE = 1e-14  # Relative.
MAX_EXACT_CLASS_SIZE = 48  # States of a recurrent class whose start distribution is solved exactly.
MAX_OPERATIONS = 6_000_000  # On small integers: a second or two.

# Each possible state with its count, in lowest terms.
type ConsistencyVector = tuple[tuple[int, int], ...]


class Successor(NamedTuple):
    """The consistency vector after one more symbol."""

    symbol: int
    vector: ConsistencyVector
    factor: int  # The common factor that was divided out of `vector`.
    total: int  # The sum of the counts before that division.


class ArithmeticBudget:
    """Counts integer operations, and raises `InputError(error_message)` past the limit."""

    def __init__(self, error_message: str) -> None:
        self._error_message = error_message
        self._remaining = MAX_OPERATIONS

    def consume(self, n_operations: int, bit_length: int = 0) -> None:
        self._remaining -= n_operations * (1 + bit_length // 256)
        if self._remaining < 0:
            raise InputError(self._error_message)


class IntegerAutomaton:
    """A source whose transitions are (symbol, target, integer weight) over one `denominator`."""

    def __init__(self, automaton: WeightedAutomaton, budget: ArithmeticBudget) -> None:
        budget.consume(20 * len(automaton.target))
        rows = [list_exact_edges(automaton, state) for state in range(automaton.n_states)]
        self.denominator = lcm(*{p.denominator for row in rows for _, _, p in row})
        budget.consume(len(automaton.target), self.denominator.bit_length())
        self.edges = [
            [(symbol, target, int(p * self.denominator)) for symbol, target, p in row]
            for row in rows
        ]
        start = compute_exact_start(automaton)
        start_denominator = lcm(*{p.denominator for p in start.values()})
        start_counts = {state: int(p * start_denominator) for state, p in start.items()}
        self.start, _ = reduce_counts(start_counts)
        self._budget = budget

    def iter_successors(self, vector: ConsistencyVector) -> Iterator[Successor]:
        """Yield the successor for each possible symbol, in the order of the symbols."""
        n_operations = 20
        count_bits = 0
        for state, count in vector:
            n_operations += 2 * len(self.edges[state])
            count_bits |= count
        self._budget.consume(n_operations, count_bits.bit_length())
        for symbol, counts in sorted(expand_counts(self.edges, vector).items()):
            reduced, factor = reduce_counts(counts)
            yield Successor(symbol, reduced, factor, sum(counts.values()))

    def marginalize_symbol(self, vector: ConsistencyVector) -> ConsistencyVector:
        """Compute the vector after an unobserved symbol."""
        counts: dict[int, int] = defaultdict(int)
        for successor in self.iter_successors(vector):
            for state, count in successor.vector:
                counts[state] += successor.factor * count
        reduced, _ = reduce_counts(counts)
        return reduced


@lru_cache(maxsize=1 << 16)
def to_fraction(number: float) -> Fraction:
    simple = Fraction(number).limit_denominator(MAX_DENOMINATOR)
    return simple if abs(simple - number) <= ROUNDING_TOLERANCE * number else Fraction(number)


def list_exact_edges(automaton: WeightedAutomaton, state: int) -> list[tuple[int, int, Fraction]]:
    """List the symbol, target and probability of each transition from `state`."""
    edges = slice(automaton.row_splits[state], automaton.row_splits[state + 1])
    symbols = automaton.symbol[edges].tolist()
    targets = automaton.target[edges].tolist()
    weights = [to_fraction(p) for p in automaton.probability[edges].tolist()]
    total = sum(weights)
    return list(zip(symbols, targets, (weight / total for weight in weights), strict=True))


def compute_exact_stationary_distribution(automaton: WeightedAutomaton, states: Ints) -> Array:
    """Compute the stationary distribution of the recurrent class `states`, in Fractions."""
    local_index = {state: i for i, state in enumerate(states.tolist())}
    matrix = np.full((len(states), len(states)), Fraction(0))
    for state, i in local_index.items():
        for _, target, probability in list_exact_edges(automaton, state):
            matrix[i, local_index[target]] += probability
    return gth_solve(matrix) if len(states) > 1 else matrix[0]


def compute_exact_start(automaton: WeightedAutomaton) -> dict[int, Fraction]:
    """Convert the start distribution to Fractions, solving it exactly where it is stationary."""
    support = np.flatnonzero(automaton.start).tolist()
    start = {state: to_fraction(float(automaton.start[state])) for state in support}
    if len(start) >= len(find_component_splits(automaton)):
        matrix = automaton.build_matrix()
        residual = abs(automaton.start @ matrix - automaton.start)
        for states in find_recurrent_classes(matrix):
            mass = float(automaton.start[states].sum())
            is_solvable = mass and len(states) <= MAX_EXACT_CLASS_SIZE
            if is_solvable and residual[states].sum() < STATIONARITY_TOLERANCE * mass:
                probabilities = to_fraction(mass) * compute_exact_stationary_distribution(
                    automaton, states
                )
                start.update(zip(states.tolist(), probabilities, strict=True))
    return start


def reduce_counts(counts: dict[int, int]) -> tuple[ConsistencyVector, int]:
    """Return `counts` in lowest terms, and their greatest common divisor."""
    factor = gcd(*counts.values())
    return tuple(sorted((state, count // factor) for state, count in counts.items())), factor
