"""The Bayes error: agreement of its solvers with each other and with enumeration."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mealy_oracles import (
    build_majority_predictor,
    compute_mean_error,
    count_outputs,
    fast_settings,
    machine_lists,
)

import pfsa
from pfsa.prediction.bayes_error.bounds import (
    _compute_error_by_enumeration,
    _compute_horizon_bounds,
)
from pfsa.prediction.bayes_error.unifilar import compute_unifilar_bayes_error


@fast_settings
@given(machine_lists, st.integers(0, 4))
def test_backward_tree_bounds_match_enumeration(members, warmup):
    outputs = count_outputs(members, 7)
    expected = float(compute_mean_error(build_majority_predictor(outputs), outputs, warmup))
    actual = _compute_horizon_bounds(pfsa.Mixture(members).automaton, 7, warmup, 1e7)
    assert list(actual) == pytest.approx([expected] * 2)


@pytest.mark.parametrize("warmup", [0, 1, 6])
@pytest.mark.parametrize(
    "model", [pfsa.random_machine(4, 3), pfsa.process("even"), pfsa.dmarkov("abcacbbac" * 9, 2)]
)
def test_unifilar_bayes_error_matches_enumeration(model, warmup):
    expected = _compute_error_by_enumeration(model.automaton, 9, warmup, 1e7)
    assert compute_unifilar_bayes_error(model.automaton, 9, warmup, 1e7) == pytest.approx(expected)


def test_optimal_error_handles_a_large_markov_chain_at_a_long_horizon():
    model = pfsa.dmarkov(pfsa.random_machine(40, 20).sample(50_000), 2)
    lower_bound = pfsa.known_state_error(model)
    assert lower_bound < pfsa.optimal_error(model, 1000) < lower_bound + 2 / 1000


@pytest.mark.parametrize("seed", range(8))
def test_exact_optimal_error_equals_both_bounds(seed):
    machine = pfsa.Mealy.random(4, seed)
    exact = pfsa.optimal_error(machine, exact=True)
    assert isinstance(exact, Fraction)
    assert pfsa.error_bounds(machine) == pytest.approx([exact] * 2, abs=1e-12)


@fast_settings
@given(machine_lists, st.integers(1, 40))
def test_excess_error_of_a_mixture_is_within_excess_bound(members, horizon):
    source = pfsa.Mixture(members)
    lower, upper = pfsa.error_bounds(source, horizon)
    member_bounds = [pfsa.error_bounds(member, horizon) for member in members]
    mean_lower, mean_upper = np.mean(member_bounds, 0)
    excess_bound = source.excess_bound(horizon)
    assert excess_bound == pytest.approx(np.sqrt(np.log(len(members)) / (2 * horizon)))
    assert upper - mean_lower >= -1e-12
    assert lower - mean_upper <= excess_bound + 1e-12
