import numpy as np
import pytest
from scipy.sparse import csr_array

from pfsa.stats import absorbing_chain
from pfsa.stats.absorbing_chain import AbsorbingChain
from pfsa.stats.finite_horizon import sum_matrix_powers


def build_chain(n_states, degree, is_banded):
    rng = np.random.default_rng(0)
    origins = np.arange(n_states).repeat(degree)
    steps = rng.integers(-3, 4, len(origins)) if is_banded else rng.permutation(len(origins))
    absorption = rng.random(n_states) * 1e-3
    weights = rng.dirichlet(np.ones(degree), n_states) * (1 - absorption[:, None])
    entries = weights.ravel(), (origins, (origins + steps) % n_states)
    return csr_array(entries, (n_states, n_states)), absorption


@pytest.mark.parametrize(
    ("n_states", "degree", "is_banded", "call_cost"),
    [(5, 2, False, 1), (700, 3, True, 1), (700, 8, False, 1), (700, 8, False, 10**9)],
    ids=["dense", "elimination", "Krylov", "sparse LU"],
)
@pytest.mark.parametrize("transpose", [False, True])
def test_solution_matches_dense_solver(
    n_states, degree, is_banded, call_cost, transpose, monkeypatch
):
    monkeypatch.setattr(absorbing_chain, "OPERATIONS_PER_ENTRY", call_cost)
    matrix, absorption = build_chain(n_states, degree, is_banded)
    columns = np.c_[np.ones(n_states), np.eye(n_states, 1), np.zeros(n_states)]
    system = np.eye(n_states) - matrix.toarray()
    expected = np.linalg.solve(system.T if transpose else system, columns)
    actual = AbsorbingChain(matrix, absorption).solve(columns, transpose)
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-9)


def test_decaying_term_is_not_extrapolated_over_a_long_horizon():
    size = 2001  # Too large for repeated squaring.
    states = np.arange(size)
    entries = (
        np.r_[[0.99] * size, [0.01] * size],
        (np.r_[states, states], np.r_[states, 0 * states]),
    )
    total, _ = sum_matrix_powers(csr_array(entries), 0.01 * (states > 0), 10**9)
    assert total[1] == pytest.approx(1, abs=1e-9)
