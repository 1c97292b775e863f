"""Test the prediction errors of dense hidden Markov sources."""

import numpy as np
import pytest

import pfsa
from pfsa.prediction.bayes_error import backward_tree


def create_dense_hmm(rng, n_states, n_symbols):
    transitions = 0.5 * np.eye(n_states) + 0.5 * rng.dirichlet(np.ones(n_states), n_states)
    return pfsa.HMM(transitions, rng.dirichlet(np.ones(n_symbols), n_states))


def test_dense_and_sparse_expansion_give_same_bayes_error(rng, monkeypatch):
    model = create_dense_hmm(rng, 4, 3)
    actual = pfsa.optimal_error(model)
    assert actual > pfsa.known_state_error(model) + 0.01
    monkeypatch.setattr(backward_tree, "MAX_DENSE_RATIO", 0)
    assert actual == pytest.approx(pfsa.optimal_error(model), abs=1e-6)


def test_optimal_predictor_follows_forecasts_and_attains_bounds(rng):
    model = create_dense_hmm(rng, 8, 5)
    seq = model.sample(50_000)
    predictions = pfsa.OptimalPredictor(model).predict(seq)
    np.testing.assert_array_equal(predictions, model.predict_proba(seq)[:-1].argmax(1))
    lower, upper = pfsa.error_bounds(model)
    assert lower - 0.01 < np.mean(predictions != seq) < upper + 0.01 < lower + 0.015
