"""The Bayes error in rational arithmetic.

At a finite horizon, consistency vectors are propagated forwards, and those equal up to scale are
summed. In the long run, the tree of `backward_tree` is expanded in integers. If it has finitely
many distinct nodes, each node's loss is a constant plus multiples of its children's, and one
linear system gives them all.
"""

from collections import Counter
from fractions import Fraction
from functools import cache
from math import gcd
from typing import NamedTuple

import numpy as np

from pfsa._utils.arrays import Ints
from pfsa._utils.option_names import format_option
from pfsa._utils.validation import InputError
from pfsa.automata.components import compute_automaton_stationary_distribution
from pfsa.automata.weighted import WeightedAutomaton
from pfsa.prediction.rational import (
    ArithmeticBudget,
    ConsistencyVector,
    IntegerAutomaton,
    compute_exact_start,
    compute_exact_stationary_distribution,
)
from pfsa.prediction.recurrent_classes import find_reachable_classes
from pfsa.prediction.sources import flag_nonunifilar_states

MAX_EXACT_HORIZON = 10_000
FRACTION_COST = 10  # Of one operation, in operations on small integers.

type LossTable = tuple[tuple[int, ...], ...]  # By [prediction][state].


class LinearEquation(NamedTuple):
    """An unknown as `constant` plus the sum of `coefficients[j]` times unknown j."""

    constant: Fraction
    coefficients: dict[int, Fraction]


def compute_exact_horizon_error(automaton: WeightedAutomaton, horizon: int) -> Fraction:
    if horizon > MAX_EXACT_HORIZON:
        raise InputError(
            f"With {format_option('exact', True)}, {format_option('horizon')} must be at most"
            f" {MAX_EXACT_HORIZON:,}, not {horizon:,}."
        )
    budget = ArithmeticBudget(
        f"This source has too many consistency vectors for {format_option('horizon', horizon)}:"
        f" use a shorter one, or omit {format_option('exact', True)}."
    )
    exact = IntegerAutomaton(automaton, budget)
    list_successors = cache(lambda vector: list(exact.iter_successors(vector)))
    multiplicities = Counter({exact.start: 1})
    error_count = 0
    for _ in range(horizon):
        next_multiplicities: Counter[ConsistencyVector] = Counter()
        error_count *= exact.denominator
        for vector, multiplicity in multiplicities.items():
            successors = list_successors(vector)
            budget.consume(6 * len(successors) + len(vector), multiplicity.bit_length() // 8)
            totals = [successor.total for successor in successors]
            error_count += multiplicity * (sum(totals) - max(totals))
            for successor in successors:
                next_multiplicities[successor.vector] += multiplicity * successor.factor
        multiplicities = next_multiplicities
    n_paths = sum(count for _, count in exact.start) * exact.denominator**horizon
    return Fraction(error_count, n_paths * horizon)


def compute_exact_long_run_error(automaton: WeightedAutomaton) -> Fraction:
    budget = ArithmeticBudget(
        "The exact long-run error of this source needs too much computation: use error_bounds."
    )
    exact = IntegerAutomaton(automaton, budget)
    is_nonunifilar = flag_nonunifilar_states(automaton)
    members, phase = find_reachable_classes(
        automaton, compute_automaton_stationary_distribution(automaton)
    )
    recurrent_errors: dict[int, Fraction] = {}
    for states in members:
        budget.consume(FRACTION_COST * len(states) ** 3 // 3, exact.denominator.bit_length())
        occupancy = compute_exact_stationary_distribution(automaton, states).tolist()
        is_unifilar = not is_nonunifilar[states].any()
        error = _compute_class_error(exact, states, occupancy, phase[states], is_unifilar, budget)
        recurrent_errors |= dict.fromkeys(states.tolist(), error)
    # The error from any other state is the mean over its transitions.
    equations = []
    for state, edges in enumerate(exact.edges):
        coefficients: dict[int, Fraction] = {}
        if state not in recurrent_errors:
            for _, target, weight in edges:
                probability = Fraction(weight, exact.denominator)
                coefficients[target] = coefficients.get(target, 0) + probability
        equations.append(LinearEquation(recurrent_errors.get(state, Fraction(0)), coefficients))
    start = compute_exact_start(automaton)
    errors = _solve_linear_system(equations, budget)
    return sum((p * errors[state] for state, p in start.items()), Fraction(0)) / sum(start.values())


def _compute_class_error(
    exact: IntegerAutomaton,
    states: Ints,
    occupancy: list[Fraction],
    phase: Ints,
    is_unifilar: bool,
    budget: ArithmeticBudget,
) -> Fraction:
    """Compute the Bayes error of the recurrent class `states`."""
    local_index = {state: i for i, state in enumerate(states.tolist())}
    rows = [exact.edges[state] for state in local_index]
    symbols = sorted({symbol for row in rows for symbol, _, _ in row})
    matrices = [  # By [symbol][state], sparse rows of (target, weight).
        [
            [(local_index[target], weight) for emitted, target, weight in row if emitted == symbol]
            for row in rows
        ]
        for symbol in symbols
    ]
    nodes: list[LossTable] = []
    unknown_index: dict[LossTable, int] = {}  # Unknown 0 is the sum of the roots.

    def build_equation(tables: list[list[list[int]]]) -> LinearEquation:
        """Express the total loss of `tables` in terms of nodes, and append the new ones."""
        unavoidable_loss = np.zeros(len(states), object)
        factors = Counter[int]()
        for table in tables:
            min_loss = [min(row) for row in zip(*table, strict=True)]
            regrets = [
                [loss - minimum for loss, minimum in zip(column, min_loss, strict=True)]
                for column in table
            ]
            unavoidable_loss += np.array(min_loss, object)
            if not is_unifilar and all(map(any, regrets)):
                factor = gcd(*(regret for column in regrets for regret in column))
                node = tuple(
                    sorted(tuple(regret // factor for regret in column) for column in regrets)
                )
                if unknown_index.setdefault(node, len(nodes) + 1) > len(nodes):
                    nodes.append(node)
                factors[unknown_index[node]] += factor
                budget.consume(FRACTION_COST * len(states) * len(table), factor.bit_length())
        coefficients = {i: Fraction(factor, exact.denominator) for i, factor in factors.items()}
        return LinearEquation(unavoidable_loss @ occupancy / exact.denominator, coefficients)

    losses = [
        [exact.denominator - sum(weight for _, weight in row) for row in matrix]
        for matrix in matrices
    ]
    phase_masks = [(phase == i).tolist() for i in range(phase.max() + 1)]
    roots = [
        [[loss * flag for loss, flag in zip(column, mask, strict=True)] for column in losses]
        for mask in phase_masks
    ]
    equations = [build_equation(roots)]
    for node in nodes:  # The list grows until no new node appears.
        children = [
            [
                [sum(weight * column[target] for target, weight in row) for row in matrix]
                for column in node
            ]
            for matrix in matrices
        ]
        equations.append(build_equation(children))
    return _solve_linear_system(equations, budget)[0]


def _solve_linear_system(
    equations: list[LinearEquation], budget: ArithmeticBudget
) -> list[Fraction]:
    """Solve by sparse Gaussian elimination from the last unknown. One defined as itself is 0."""
    constants = [equation.constant for equation in equations]
    rows = [dict(equation.coefficients) for equation in equations]
    rows_by_column: list[set[int]] = [set() for _ in rows]
    for i, row in enumerate(rows):
        for j in row:
            rows_by_column[j].add(i)
    for j in reversed(range(len(rows))):
        pivot = 1 - rows[j].pop(j, Fraction(0)) or 1
        constants[j] /= pivot
        rows[j] = {k: coefficient / pivot for k, coefficient in rows[j].items()}
        for i in (index for index in rows_by_column[j] if index < j):
            weight = rows[i].pop(j)
            budget.consume(FRACTION_COST * (len(rows[j]) + 1), weight.denominator.bit_length())
            constants[i] += weight * constants[j]
            for k, coefficient in rows[j].items():
                rows[i][k] = rows[i].get(k, 0) + weight * coefficient
                rows_by_column[k].add(i)
    for j, row in enumerate(rows):
        constants[j] += sum(coefficient * constants[k] for k, coefficient in row.items())
    return constants
