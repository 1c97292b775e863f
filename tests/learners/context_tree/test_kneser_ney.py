"""Kneser-Ney smoothing and its optimiser."""

import numpy as np
import pytest
from text_generators import encode_data, sample_unsegmented_text

from pfsa.automata.backoff import add_forecast, compute_symbol_probability
from pfsa.learners.context_tree.kneser_ney import (
    build_backoff_smoothing,
    compute_loss_and_gradient,
    constrain_parameters,
    evaluate_kneser_ney,
)
from pfsa.learners.context_tree.lbfgs import minimize_lbfgs
from pfsa.learners.context_tree.tree import grow_context_tree
from pfsa.learners.one_state import fit_one_state_model


@pytest.fixture(scope="module")
def rows():
    data = encode_data(sample_unsegmented_text(25))
    return grow_context_tree(data, fit_one_state_model(data), 2).rows


def sample_unconstrained_parameters(rows):
    return np.random.default_rng(0).normal(size=(3, len(rows.parent)))


def compute_naive_forecasts(rows, parameters):
    """Evaluate the smoothing formula on dense tables."""
    (discount, concentration, power) = parameters
    n_rows = len(rows.parent)
    count, contribution = np.zeros((2, n_rows, rows.n_events))
    count[rows.row, rows.symbol] = rows.direct_counts
    for row in reversed(range(n_rows)):
        contribution[row] = np.where(count[row] > 0, count[row] ** power[row], 0)
        count[rows.parent[row]] += contribution[row] * (row > 0)
    forecast = np.full((n_rows + 1, rows.n_events), 1 / rows.n_events)
    for row, (m, t, d) in enumerate(zip(count, contribution, discount, strict=True)):
        backoff = (concentration[row] + d * t.sum()) * forecast[rows.parent[row]]
        forecast[row] = (m - d * t + backoff) / (m.sum() + concentration[row])
    return forecast[:-1]


def test_forecasts_match_naive_formula(rows):
    parameters = constrain_parameters(sample_unconstrained_parameters(rows))
    expected = compute_naive_forecasts(rows, parameters)
    smoothing = build_backoff_smoothing(rows, parameters)
    actual = np.zeros_like(expected)
    for row, forecast in enumerate(actual):
        add_forecast(smoothing, row, 1.0, forecast)
    assert np.allclose(actual, expected)
    assert np.allclose(actual.sum(1), 1)
    assert compute_symbol_probability(smoothing, 5, 3) == pytest.approx(expected[5, 3])
    assert np.allclose(
        evaluate_kneser_ney(rows, parameters).probability, expected[rows.row, rows.symbol]
    )


@pytest.mark.parametrize("power", [0.0, 1.0])
def test_leave_one_out_is_exact_for_integer_exponents(rows, power):
    parameters = constrain_parameters(sample_unconstrained_parameters(rows))
    parameters[2] = power
    actual = evaluate_kneser_ney(rows, parameters).left_out_probability
    for entry in np.flatnonzero(rows.direct_counts)[::5]:
        reduced_rows = rows._replace(
            direct_counts=rows.direct_counts - (np.arange(len(rows.direct_counts)) == entry)
        )
        expected = compute_naive_forecasts(reduced_rows, parameters)[
            rows.row[entry], rows.symbol[entry]
        ]
        assert actual[entry] == pytest.approx(expected)


def test_gradient_matches_finite_differences(rows):
    unconstrained = sample_unconstrained_parameters(rows)
    _, gradient = compute_loss_and_gradient(rows, unconstrained)
    for step in 1e-6 * np.random.default_rng(1).normal(size=(5, *unconstrained.shape)):
        upper_loss, _ = compute_loss_and_gradient(rows, unconstrained + step)
        lower_loss, _ = compute_loss_and_gradient(rows, unconstrained - step)
        assert (upper_loss - lower_loss) / 2 == pytest.approx((gradient * step).sum(), rel=1e-4)


def test_lbfgs_minimizes_ill_conditioned_quadratic():
    curvature = np.array([1.0, 10, 100])
    minimum = np.array([3.0, -2, 1])

    def evaluate_quadratic(x):
        return curvature @ (x - minimum) ** 2 / 2, curvature * (x - minimum)

    assert np.allclose(
        minimize_lbfgs(evaluate_quadratic, np.zeros(3), 40, 1e-12), minimum, atol=1e-3
    )
