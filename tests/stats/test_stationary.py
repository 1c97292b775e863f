"""The stationary solvers agree with matrix powers and with closed forms."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from small_machines import TRACE_MACHINE, draw_machine, quickly

import pfsa
from pfsa.automata.components import compute_automaton_stationary_distribution
from pfsa.automata.weighted import build_automaton
from pfsa.stats import stationary


def compute_stationary_by_squaring(matrix, start):
    """Square the lazy chain, which is aperiodic and has the same stationary distribution."""
    power = (matrix + np.eye(len(matrix))) / 2
    for _ in range(50):
        power = power @ power
        power /= power.sum(1, keepdims=True)
    return start @ power


@pytest.mark.parametrize(
    "max_dense_states", [stationary.MAX_DENSE_STATES, 1], ids=["dense", "sparse"]
)
@quickly
@given(seed=st.integers(0, 10**6), n_states=st.integers(1, 25))
def test_stationary_distribution_matches_matrix_power(max_dense_states, seed, n_states):
    rng = np.random.default_rng(seed)
    matrix = np.eye(n_states)[rng.permutation(n_states)]  # Cycles, which a few more edges connect.
    n_extra_edges = n_states // 3
    extra_edges = tuple(rng.integers(0, n_states, (2, n_extra_edges)))
    np.add.at(matrix, extra_edges, rng.exponential(size=n_extra_edges))
    matrix /= matrix.sum(1, keepdims=True)
    start = rng.dirichlet(np.ones(n_states)) if seed % 2 else np.eye(n_states)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stationary, "MAX_DENSE_STATES", max_dense_states)
        actual = stationary.compute_stationary_distribution(matrix, start)
    assert_allclose(actual, compute_stationary_by_squaring(matrix, start), atol=1e-9)


@quickly
@given(draw_machine(7))
def test_model_without_start_uses_uniform_start_distribution(model):
    uniform = np.full(model.n_states, 1 / model.n_states)
    expected = compute_stationary_by_squaring(model.automaton.build_matrix().toarray(), uniform)
    assert_allclose(model.stationary(), expected, atol=1e-12)
    assert_allclose(
        compute_automaton_stationary_distribution(model.automaton._replace(start=uniform)),
        expected,
        atol=1e-12,
    )


def test_recurrent_classes_are_weighted_by_absorption_probability():
    transitions = [[1, 2], [1, 1], [3, -1], [-1, 2]]
    probabilities = [[0.2, 0.8], [0.5, 0.5], [1, 0], [0, 1]]
    model = pfsa.PFSA(transitions, probabilities, start=0)
    assert_allclose(model.stationary(), [0, 0.2, 0.4, 0.4])
    assert model.entropy_rate() == pytest.approx(0.2)
    assert_allclose(pfsa.PFSA(transitions, probabilities, start=3).stationary(), [0, 0, 0.5, 0.5])


def test_stationary_distribution_of_concatenated_traces():
    assert_allclose(TRACE_MACHINE.stationary(), [6 / 11, 5 / 11])


@pytest.mark.parametrize(("name", "expected"), [("coin", 1), ("even", 2 / 3), ("period 3", 0)])
def test_entropy_rate_matches_known_values(name, expected):
    assert pfsa.process(name).entropy_rate() == pytest.approx(expected)


def test_stationary_distribution_is_accurate_for_rare_transitions():
    matrix = np.array([[1, 1e-20], [3e-20, 1]])
    assert_allclose(
        stationary.compute_stationary_distribution(matrix, np.array([0.0, 1])), [0.75, 0.25], 1e-14
    )


def test_gth_solve_is_exact_for_fractions():
    matrix = np.array([[2, 1], [3, 0]], object) * Fraction(1, 3)
    assert stationary.gth_solve(matrix).tolist() == [Fraction(3, 4), Fraction(1, 4)]


def test_stationary_distribution_of_slowly_mixing_cycle():
    n_states = 3000
    exit_probabilities = np.linspace(0.1, 1, n_states)
    diagonals = [1 - exit_probabilities, exit_probabilities[:-1], exit_probabilities[-1:]]
    matrix = sparse.diags_array(diagonals, offsets=[0, 1, 1 - n_states])
    actual = stationary.compute_stationary_distribution(matrix, np.eye(1, n_states)[0])
    assert_allclose(actual, (1 / exit_probabilities) / (1 / exit_probabilities).sum(), 1e-8)


def test_stationary_distribution_of_large_automaton_is_invariant():
    model = pfsa.random_machine(5000, 3)
    distribution = model.stationary()
    assert distribution.sum() == pytest.approx(1)
    assert_allclose(distribution @ model.automaton.build_matrix(), distribution, atol=1e-13)


@pytest.mark.parametrize("order", [1, -1])
def test_gth_solvers_do_not_overflow_on_a_long_birth_death_chain(order):
    states = np.arange(400)
    matrix = np.zeros((400, 400))
    matrix[states, (states - 1).clip(0)] = 0.95
    matrix[states, (states + 1).clip(max=399)] = 0.05
    matrix = matrix[::order, ::order]
    expected = (18 / 19 * (1 / 19) ** states)[::order]
    state, target = matrix.nonzero()
    automaton = build_automaton(
        np.eye(1, 400)[0], state, 0 * state, target, matrix[state, target], 1
    )
    assert stationary.gth_solve(matrix) == pytest.approx(expected)
    assert compute_automaton_stationary_distribution(automaton) == pytest.approx(expected)
