"""The kernels of the MDL search, compared with naive implementations."""

from itertools import combinations
from math import factorial, log, prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_machines import quickly

import pfsa
from pfsa._utils.arrays import as_readonly
from pfsa._utils.deadline import Deadline
from pfsa._utils.simd import allocate_aligned_zeros
from pfsa.automata import forward_backward
from pfsa.automata.cost_to_go import DISCOUNT
from pfsa.learners.mdl import kernels
from pfsa.learners.mdl.budget import WorkBudget
from pfsa.learners.mdl.description_length import compute_description_length
from pfsa.learners.mdl.objective import MdlObjective, build_segmented_sample
from pfsa.learners.mdl.residual_test import has_residual_dependence
from pfsa.sequences.encoding import encode_sequences

generators = st.integers(0, 10**6).map(np.random.default_rng)
H = pfsa.process("H")


def build_objective(data, **options):
    encoded = encode_sequences(data, **options)
    sample = build_segmented_sample(encoded.codes, encoded.symbol_table)
    return MdlObjective(sample, encoded.symbol_table.n_events, WorkBudget(np.inf, Deadline()))


def compute_uniform_evidence(counts):
    orders = factorial(sum(counts) + len(counts) - 1) // factorial(len(counts) - 1)
    return prod(map(factorial, counts)) / orders


def compute_naive_evidence(row):
    """Put half the prior on the full alphabet, and half on its subsets, uniformly by size."""
    support = [count for count in row if count]
    n_events = len(row)
    if len(support) == n_events:
        return compute_uniform_evidence(row) / 2
    n_subsets = len(list(combinations(row, len(support)))) * (n_events - 1)
    return (compute_uniform_evidence(row) + compute_uniform_evidence(support) / n_subsets) / 2


@quickly
@given(generators)
def test_description_length_is_data_cost_plus_table_cost(rng):
    counts = rng.integers(0, 4, (4, 3)) * rng.integers(0, 2, (4, 3))
    counts[0, 0] += 1
    rows = [row for row in counts.tolist() if any(row)]
    n_tables = len(rows) ** (np.count_nonzero(counts) + 1) / factorial(len(rows))
    expected = log(n_tables * 2 ** len(rows)) - sum(
        log(compute_naive_evidence(row)) for row in rows
    )
    assert compute_description_length(counts, 3) == pytest.approx(expected)


@quickly
@given(generators)
def test_path_counts_and_redirect_costs_match_naive_traversal(rng):
    traces = [rng.integers(2, size=n) for n in rng.integers(1, 30, 5)]
    objective = build_objective(traces, traces=True, alphabet=[0, 1])
    targets = np.c_[rng.integers(4, size=(4, 2)), [0] * 4]
    codes = objective.sample.codes.tolist()

    def traverse_codes(state, codes):
        for code in codes:
            yield state, code
            state = targets[state, code]

    candidate = objective.evaluate_candidate(targets, np.ones_like(targets))
    smoothed_counts = candidate.counts + kernels.PSEUDOCOUNT
    cost = np.log(smoothed_counts.sum(1, keepdims=True) / smoothed_counts)
    counts = np.zeros((4, 3))
    paths = np.zeros((4, 3, 3))
    cost_to_go = np.zeros((4, 3, 4))
    for i, edge in enumerate(traverse_codes(0, codes)):
        counts[edge] += 1
        paths[edge][codes[i + 1 : i + 2]] += 1
        for state in range(4):
            future_steps = enumerate(traverse_codes(state, codes[i + 1 :]))
            cost_to_go[edge][state] += sum(DISCOUNT**t * cost[step] for t, step in future_steps)
    assert candidate.counts.tolist() == counts.tolist()
    assert objective.count_edge_paths(candidate, 1).tolist() == paths.tolist()
    redirect_costs = cost_to_go - np.take_along_axis(cost_to_go, targets[:, :, None], 2)
    assert objective.estimate_redirect_costs(candidate) == pytest.approx(
        redirect_costs.reshape(12, 4)
    )


def test_unknown_starts_leave_the_counts_unbiased():
    source = pfsa.process("parity")
    objective = build_objective(source.sample(200_000).reshape(-1, 4))
    approximate_counts = 1e5 * source.stationary()[:, None] * source.probabilities
    candidate = objective.evaluate_candidate(
        source.transitions.copy(), approximate_counts.astype(np.int64)
    )
    frequencies = candidate.counts / candidate.counts.sum(1, keepdims=True)
    assert frequencies == pytest.approx(source.probabilities, abs=0.01)


def test_forward_backward_gradient_matches_dense_algebra():
    rng = np.random.default_rng(0)
    n = 16
    weights = allocate_aligned_zeros((3, n, n))
    gradient = allocate_aligned_zeros((3, n, n))
    weights[:] = rng.uniform(0.5, 1, weights.shape) / n  # Near-uniform, so no state is pruned.
    prior = np.full(n, 1 / n, np.float32)
    codes = as_readonly(rng.integers(3, size=20).astype(np.uint8))
    lattice = forward_backward.allocate_lattice(len(codes), n)
    forward_backward.run_forward_pass(weights, prior, codes, lattice)
    forward_backward.run_backward_pass(weights, codes, lattice, gradient)

    def multiply_matrices(segment):
        return np.linalg.multi_dot([np.eye(n), np.eye(n), *weights[segment]])

    likelihood = (prior @ multiply_matrices(codes)).sum()
    expected = np.zeros((3, n, n))
    for t, code in enumerate(codes):
        expected[code] += np.outer(
            prior @ multiply_matrices(codes[:t]), multiply_matrices(codes[t + 1 :]).sum(1)
        )
    assert lattice.probabilities.prod() == pytest.approx(likelihood, rel=1e-4)
    assert gradient == pytest.approx(expected / likelihood, rel=1e-3)


def test_only_wrong_table_has_residual_dependence():
    objective = build_objective(H.sample(50_000))

    def has_dependence(targets):
        candidate = objective.evaluate_candidate(targets, np.ones_like(targets))
        return has_residual_dependence(
            targets, objective.count_edge_paths(candidate, 6), objective.end_code
        )

    assert not has_dependence(H.transitions.copy())
    assert has_dependence(np.array([[0, 1], [2, 3], [0, 1], [2, 3]]))  # An order-2 Markov chain.
