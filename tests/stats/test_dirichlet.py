import numpy as np
import pytest
from scipy import special, stats

from pfsa.stats.dirichlet import (
    compute_log_bayes_factors,
    compute_log_marginal_likelihoods,
    compute_log_rising_factorial,
)

COUNTS = np.array([[3, 0, 1, 7], [0, 0, 0, 0], [0, 5000, 0, 2], [1, 1, 1, 1], [0, 0, 0, 0]])
MEANS = np.random.default_rng(0).dirichlet(np.ones(4), len(COUNTS))
CONCENTRATIONS = np.array([1.0, 2.0, 0.1, 150.0, 4.0])
LOG_PMFS = stats.dirichlet_multinomial.logpmf(
    COUNTS, MEANS * CONCENTRATIONS[:, None], COUNTS.sum(1)
)


@pytest.mark.parametrize("min_count", [0, 1])
def test_marginal_likelihood_matches_scipy_with_or_without_zero_counts(min_count):
    is_stored = min_count <= COUNTS
    row_ids, _ = is_stored.nonzero()
    log_coefficients = special.gammaln(COUNTS.sum(1) + 1) - special.gammaln(COUNTS + 1).sum(1)
    actual = compute_log_marginal_likelihoods(
        row_ids, COUNTS[is_stored], MEANS[is_stored], CONCENTRATIONS
    )
    np.testing.assert_allclose(actual, LOG_PMFS - log_coefficients, atol=1e-9)


def test_bayes_factor_matches_scipy():
    is_stored = COUNTS > 0
    row_ids, _ = is_stored.nonzero()
    expected = LOG_PMFS - stats.multinomial.logpmf(COUNTS, COUNTS.sum(1), MEANS)
    actual = compute_log_bayes_factors(row_ids, COUNTS[is_stored], MEANS[is_stored], CONCENTRATIONS)
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_rising_factorial_is_the_product_of_consecutive_terms():
    assert compute_log_rising_factorial(0.5, 3.0) == pytest.approx(np.log(0.5 * 1.5 * 2.5))
