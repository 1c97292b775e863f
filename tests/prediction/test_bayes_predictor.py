"""The Bayes predictor, against a majority vote over all inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mealy_oracles import (
    HIDDEN,
    build_majority_predictor,
    compute_mean_error,
    compute_sequence_error,
    count_outputs,
    fast_settings,
    machine_lists,
)

import pfsa


@fast_settings
@given(machine_lists, st.integers(1, 7))
def test_optimal_predictor_matches_the_majority_vote(members, horizon):
    outputs = count_outputs(members, horizon)
    source = pfsa.Mixture(members)
    oracle = build_majority_predictor(outputs)
    predictor = pfsa.OptimalPredictor(source)
    for output in outputs:
        assert predictor.predict(output).tolist() == [oracle(output[:i]) for i in range(horizon)]
    expected_mean = compute_mean_error(oracle, outputs)
    expected_max = max(compute_sequence_error(oracle, output) for output in outputs)
    assert pfsa.optimal_error(source, horizon, exact=True) == expected_mean
    assert pfsa.optimal_error(source, horizon) == pytest.approx(expected_mean)
    assert pfsa.average_error(predictor, source, horizon) == pytest.approx(expected_mean)
    assert pfsa.worst_case_error(predictor, source, horizon) == pytest.approx(expected_max)


def test_online_predictor_matches_batch_prediction_on_a_long_sequence():
    outputs = HIDDEN.sample(200_000)
    predictor = pfsa.OptimalPredictor(HIDDEN)
    expected = predictor.predict(outputs)
    stream = predictor.stream()
    actual = np.hstack([stream.update(chunk) for chunk in np.array_split(outputs, 7)])
    assert np.array_equal(actual, expected)
    assert np.mean(expected != outputs) == pytest.approx(pfsa.optimal_error(HIDDEN), abs=0.005)


def test_online_predictor_resolves_a_margin_below_float_precision():
    fair_coin = pfsa.Mealy([[0, 0]], [[0, 1]])
    all_ones = pfsa.Mealy.ring([1])
    stream = pfsa.OptimalPredictor(pfsa.Mixture([fair_coin, all_ones], [1, 1e-40])).stream()
    assert stream.guess == 1
    stream.update([0])
    assert stream.guess == 0
