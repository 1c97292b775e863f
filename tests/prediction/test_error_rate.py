"""Mean and worst-case error rates, against brute-force enumeration."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mealy_oracles import (
    EVEN,
    GOLDEN_MEAN,
    TWO_BIT_COUNTER,
    build_majority_predictor,
    compute_mean_error,
    compute_sequence_error,
    count_outputs,
    fast_settings,
    machine_lists,
    machines,
    predictors,
    to_function,
)

import pfsa


@fast_settings
@given(machine_lists, predictors, st.integers(1, 7))
def test_average_and_worst_case_errors_match_enumeration(members, predictor, horizon):
    outputs = count_outputs(members, horizon)
    source = pfsa.Mixture(members)
    function = to_function(predictor)
    expected_mean = compute_mean_error(function, outputs)
    expected_max = max(compute_sequence_error(function, output) for output in outputs)
    for candidate in predictor, function:
        assert pfsa.average_error(candidate, source, horizon) == pytest.approx(expected_mean)
        assert pfsa.worst_case_error(candidate, source, horizon) == pytest.approx(expected_max)


@fast_settings
@given(machine_lists, predictors, st.integers(1, 4))
def test_average_error_conditions_on_the_prefix(members, predictor, prefix_length):
    outputs = count_outputs(members, 7)
    source = pfsa.Mixture(members)
    function = to_function(predictor)
    prefix = max(outputs)[:prefix_length]
    consistent = Counter(
        {output: count for output, count in outputs.items() if output[:prefix_length] == prefix}
    )
    for candidate, oracle in [
        (predictor, function),
        (function, function),
        (pfsa.OptimalPredictor(source), build_majority_predictor(outputs)),
    ]:
        actual = pfsa.average_error(candidate, source, horizon=7, given=prefix)
        assert actual == pytest.approx(compute_mean_error(oracle, consistent, prefix_length))


def test_select_predictor_ignores_the_training_error():
    constant = {bit: pfsa.Predictor([[0, 0]], [bit]) for bit in (0, 1)}
    assert constant[1].error("10101") < constant[0].error("10101")
    assert pfsa.select_predictor(constant, pfsa.Mixture([GOLDEN_MEAN, EVEN]), "10101", 30) == 0


@fast_settings
@given(machines, predictors)
def test_finite_horizon_errors_converge_to_the_long_run(machine, predictor):
    lower, upper = pfsa.error_bounds(machine)
    error = pfsa.average_error(predictor, machine)
    assert pfsa.known_state_error(machine) - 1e-12 <= lower <= upper <= lower + 1e-4
    assert lower <= error + 1e-12
    assert pfsa.average_error(predictor, machine, 10**6) == pytest.approx(error, abs=1e-3)
    assert pfsa.error_bounds(machine, 10**6) == pytest.approx((lower, upper), abs=1e-3)


@fast_settings
@given(machine_lists, predictors)
def test_worst_case_error_is_exact_when_periods_are_skipped(members, predictor):
    max_errors = {(member, 0, 0): 0 for member in members}
    for _ in range(150):
        previous = max_errors
        max_errors = {}
        for (member, source_state, state), error_count in previous.items():
            for target, bit in zip(
                member.next[source_state], member.out[source_state], strict=True
            ):
                key = member, target, predictor.next[state][bit]
                new_count = error_count + int(predictor.guess[state] != bit)
                max_errors[key] = max(max_errors.get(key, 0), new_count)
    expected = max(max_errors.values()) / 150
    assert pfsa.worst_case_error(predictor, pfsa.Mixture(members), 150) == expected


def test_error_functions_accept_a_pfsa_with_string_labels():
    source = pfsa.PFSA(
        [[0, 1, -1], [0, -1, 1]], [[0.3, 0.7, 0], [0.4, 0, 0.6]], ["idle", "load", "work"]
    )
    data = source.sample(20_000)
    model = pfsa.learn(data)
    empirical_error = np.mean(pfsa.OptimalPredictor(model).predict(data) != data)
    assert pfsa.optimal_error(model) == pytest.approx(empirical_error, abs=1e-3)
    assert pfsa.optimal_error(source, exact=True) == Fraction(4, 11)
    assert pfsa.average_error(lambda history: "work", source, 5) == pytest.approx(1 - 0.6 * 7 / 11)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pfsa.average_error(TWO_BIT_COUNTER, EVEN, 9, "010"), "could have produced"),
        (lambda: pfsa.average_error(TWO_BIT_COUNTER, EVEN, 3, "011"), "must be larger"),
        (lambda: pfsa.average_error(TWO_BIT_COUNTER, EVEN, 9, [0, 2]), "position 1"),
        (lambda: pfsa.average_error(TWO_BIT_COUNTER, EVEN, 10**9 + 1), "horizon"),
        (lambda: pfsa.average_error(TWO_BIT_COUNTER, [0, 1]), "`source` must be"),
        (lambda: pfsa.average_error("counter", EVEN), "`predictor` must be a Predictor"),
        (lambda: pfsa.average_error(len, EVEN), "at most"),
        (lambda: pfsa.average_error(len, EVEN, 60), "every possible history"),
        (lambda: pfsa.average_error(len, EVEN, 5), "prediction 2"),
        (lambda: pfsa.worst_case_error(TWO_BIT_COUNTER, EVEN, None), "needs an integer `horizon`"),
        (lambda: pfsa.optimal_error(EVEN, 10**5, exact=True), "horizon"),
        (lambda: pfsa.select_predictor({}, EVEN), "non-empty"),
        (lambda: pfsa.all_mechanisms(5), "from 1 to 4"),
    ],
)
def test_error_functions_reject_invalid_arguments(call, message):
    with pytest.raises(pfsa.InputError, match=message):
        call()
