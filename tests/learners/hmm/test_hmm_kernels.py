"""The kernels that fit an HMM, compared with dense algebra."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pfsa._utils.arrays import as_readonly
from pfsa._utils.deadline import Deadline
from pfsa.learners.hmm.em import EMTrainer, HMMFit, compute_expectation
from pfsa.learners.hmm.kernels import Estimator, estimate_weights
from pfsa.learners.hmm.split_merge import estimate_merge_losses
from pfsa.learners.mdl.budget import WorkBudget

N_STATES = 3
generators = st.integers(0, 10**6).map(np.random.default_rng)
few_examples = settings(max_examples=10, deadline=None, derandomize=True)


def create_problem(rng):
    """Return counts, a trainer whose code 2 is a missing value, and the padded weights."""
    counts = rng.uniform(5, 50, (2, N_STATES, N_STATES)).astype(np.float32)
    codes = as_readonly(rng.integers(3, size=200).astype(np.uint8))
    trainer = EMTrainer(codes, False, WorkBudget(np.inf, Deadline()))
    return counts, trainer, trainer.estimate_weights(counts, is_tied=False)


def compute_alphas_and_betas(weights, codes):
    matrices = weights[:, :N_STATES, :N_STATES].astype(float)
    alphas = [matrices[-1, 0]]
    betas = [np.ones(N_STATES)]
    for code, reversed_code in zip(codes, codes[::-1], strict=True):
        alphas.append(alphas[-1] @ matrices[code])
        betas.append(matrices[reversed_code] @ betas[-1])
    return np.array(alphas), np.array(betas[::-1])


@few_examples
@given(generators, st.booleans(), st.booleans())
def test_m_step_matches_normalized_counts(rng, is_tied, has_end):
    counts = rng.exponential(2, (4, N_STATES, N_STATES)).astype(np.float32)

    def normalize(values):
        discounted = values**2 / (values + 0.5) + 0.3 / values.shape[-1]
        return discounted / discounted.sum(-1, keepdims=True)

    transitions = counts.copy()
    if is_tied:
        transitions[:] = counts[: 4 - has_end].sum(0)
    if has_end:
        transitions[-1] = counts[-1].sum(0)
    expected = np.zeros((5, 16, 16))
    expected[:4, :3, :3] = normalize(counts.sum(2).T).T[:, :, None] * normalize(transitions)
    expected[4, :3, :3] = normalize(counts.sum((0, 2)))
    weights = estimate_weights(counts, Estimator(N_STATES, is_tied, has_end, 0.5, 0.3))
    assert weights == pytest.approx(expected, rel=1e-5)


@few_examples
@given(generators)
def test_e_step_matches_dense_algebra(rng):
    _, trainer, weights = create_problem(rng)
    overlap = 20
    alphas, betas = compute_alphas_and_betas(weights, trainer.codes)
    expected = np.zeros((3, N_STATES, N_STATES))
    for t, code in enumerate(trainer.codes[overlap:], overlap):
        expected[code] += np.outer(alphas[t], betas[t + 1]) * weights[code, :3, :3]
    expectation = compute_expectation(weights, trainer.codes, overlap)
    likelihood = alphas[-1].sum()
    assert expectation.counts[:, :3, :3] == pytest.approx(expected / likelihood, rel=1e-3)
    expected_log_likelihood = np.log(likelihood / alphas[overlap].sum())
    assert expectation.log_likelihood == pytest.approx(expected_log_likelihood, rel=1e-5)


@few_examples
@given(generators)
def test_merge_losses_match_merging_at_each_position(rng):
    counts, trainer, weights = create_problem(rng)
    alphas, betas = (array[:-1] for array in compute_alphas_and_betas(weights, trainer.codes))
    losses = estimate_merge_losses(trainer, HMMFit(counts, False, 0, 0))
    for pair, other in [([0, 1], 2), ([0, 2], 1), ([1, 2], 0)]:
        merged_betas = np.average(betas[:, pair], 1, weights[-1, 0, pair])
        merged = alphas[:, pair].sum(1) * merged_betas + alphas[:, other] * betas[:, other]
        expected = -np.log(merged / alphas[0].dot(betas[0])).sum()
        assert losses[*pair] == pytest.approx(expected, abs=1e-3)
