"""Propose a transition table by stepwise expectation-maximisation (EM) of an HMM.

One wrong edge desynchronises a deterministic machine for many symbols, so a nearly correct table
scores little better than a poor one. An HMM with redundant states resynchronises, and can be
improved gradually. It is fitted on mini-batches, whose noise escapes poor local optima and
decreases as the batches grow. Each edge then keeps its most probable target.
"""

import numpy as np
from numba import float32

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import vector_kernel
from pfsa._utils.simd import allocate_aligned_zeros
from pfsa.automata.forward_backward import (
    Lattice,
    allocate_lattice,
    run_backward_pass,
    run_forward_pass,
)
from pfsa.learners.mdl.budget import WorkBudget
from pfsa.learners.mdl.neighborhood import TableProposal
from pfsa.learners.mdl.objective import MdlCandidate

STEPS_PER_STATE = 12  # Larger machines take longer to leave their first plateau.
INITIAL_BATCH_CODES_PER_EDGE = 2
FINAL_BATCH_CODES_PER_EDGE = 3
MAX_WINDOW_LENGTH = 1024
MIN_RELATIVE_COUNT = 1e-3  # Relative to uniform counts; it keeps every transition possible.
MAX_WORK_PER_CALL = 1e8  # Ctrl-C is handled between kernel calls.


def initialize_hmm(
    candidate: MdlCandidate, n_states: int, noise_fraction: float, rng: np.random.Generator
) -> Floats:
    """Build weights by [event, state, target] from the most visited states and copies of them.

    The fraction `noise_fraction` of each edge's mass goes to random targets.
    """
    visits = candidate.counts.sum(1)
    source_states = np.argsort(-visits, kind="stable")[:n_states]
    duplicated_states = rng.choice(
        len(visits), n_states - len(source_states), p=visits / visits.sum()
    )
    source_states = np.append(source_states, duplicated_states)
    shape = candidate.targets.shape[1], n_states, n_states
    transitions = (
        candidate.targets[source_states].T[:, :, None] == source_states
    ) * rng.exponential(size=shape)
    noise = rng.lognormal(0, 2, shape)
    transitions /= transitions.sum(2, keepdims=True) + 1e-30
    noise /= noise.sum(2, keepdims=True)
    emissions = (candidate.counts[source_states].T + 0.5) * rng.lognormal(
        0, noise_fraction / 2, shape[:2]
    )
    weights: Floats = emissions[:, :, None] * (
        (1 - noise_fraction) * transitions + noise_fraction * noise
    )
    return weights


def estimate_em_work(n_states: int, n_events: int, batch_scale: int) -> float:
    """Return the work of `fit_stepwise_em` if half of the states stay in the lattice."""
    n_codes = STEPS_PER_STATE * FINAL_BATCH_CODES_PER_EDGE * batch_scale * n_events * n_states**2
    return n_codes * (25 + n_states * (1 + _estimate_work_per_state(n_states) / 2))


def _estimate_work_per_state(n_states: int) -> float:
    """Return the work for each code at which one state is in the lattice."""
    return 1.5 + n_states / 8


def fit_stepwise_em(
    initial_weights: Floats,
    codes: Array,
    end_code: int,
    batch_scale: int,
    rng: np.random.Generator,
    budget: WorkBudget,
) -> TableProposal:
    """Fit the HMM on batches scaled by `batch_scale`, and determinise it by argmax."""
    n_events, n_states, _ = initial_weights.shape
    weights, counts, gradient = (
        allocate_aligned_zeros((n_events + 1, n_states, n_states)) for _ in range(3)
    )
    weights[:n_events] = initial_weights
    if end_code < n_events:  # All end edges lead to one state, and EM preserves zeros.
        end_mass = weights[end_code].sum(0)
        weights[end_code] = weights[end_code].sum(1, keepdims=True) * (
            np.arange(n_states) == end_mass.argmax()
        )
    counts[:] = weights / weights.sum((0, 2), keepdims=True) / n_states
    prior = np.empty(n_states, np.float32)
    lattice = allocate_lattice(MAX_WINDOW_LENGTH, n_states)
    batch_sizes = np.geomspace(
        INITIAL_BATCH_CODES_PER_EDGE, FINAL_BATCH_CODES_PER_EDGE, STEPS_PER_STATE * n_states
    )
    batch_sizes *= batch_scale * n_states * n_events
    work_per_state = _estimate_work_per_state(n_states)
    call_splits = (
        np.flatnonzero(
            np.diff(batch_sizes.cumsum() * n_states * work_per_state // MAX_WORK_PER_CALL)
        )
        + 1
    )
    for sizes in np.split(batch_sizes, call_splits):
        if budget.is_exhausted:
            break
        n_windows = int(sizes[-1]) // MAX_WINDOW_LENGTH + 1
        lengths = np.minimum(sizes // n_windows, len(codes)).astype(np.int64)
        window_starts = rng.integers(
            len(codes) - lengths[:, None] + 1, size=(len(sizes), n_windows)
        )
        lattice_size = _run_em_steps(
            codes, window_starts, lengths, weights, counts, gradient, prior, lattice
        )
        budget.consume_work(lattice_size * work_per_state + sizes.sum() * (25 + n_states))
    targets = counts[:n_events].argmax(2).T
    approximate_counts = counts[:n_events].sum(2).T * len(codes)
    return targets.copy(), approximate_counts.astype(np.int64, order="C")


@vector_kernel
def _run_em_steps(
    codes: Array,
    window_starts: Ints,
    lengths: Ints,
    weights: Array,
    counts: Array,
    gradient: Array,
    prior: Array,
    lattice: Lattice,
) -> int:
    """Average `counts` with each batch's expected counts, and return the total lattice size."""
    min_count = float32(MIN_RELATIVE_COUNT / counts.size)
    lattice_size = 0
    for step in range(len(lengths)):
        _run_m_step(counts, weights, prior)
        for window_start in window_starts[step]:
            window = codes[window_start : window_start + lengths[step]]
            run_forward_pass(weights, prior, window, lattice)
            run_backward_pass(weights, window, lattice, gradient)
            lattice_size += lattice.row_splits[len(window)]
        inverse_batch_size = float32(1 / (lengths[step] * window_starts.shape[1]))
        flat_counts = counts.reshape(-1)
        flat_gradient = gradient.reshape(-1)
        flat_weights = weights.reshape(-1)
        for i in range(len(flat_counts)):
            batch_count = inverse_batch_size * flat_gradient[i] * flat_weights[i] + min_count * (
                flat_weights[i] > 0
            )
            flat_counts[i] = float32(0.5) * (flat_counts[i] + batch_count)
            flat_gradient[i] = 0
    return lattice_size


@vector_kernel
def _run_m_step(counts: Array, weights: Array, prior: Array) -> None:
    """Normalise `counts` into `weights`. The last event is a gap, which resets to `prior`."""
    missing_code = len(counts) - 1
    n_states = len(prior)
    total = float32(0)
    for state in range(n_states):
        visits = float32(0)
        for event in range(missing_code):
            for target in range(n_states):
                visits += counts[event, state, target]
        for event in range(missing_code):
            for target in range(n_states):
                weights[event, state, target] = counts[event, state, target] / visits
        prior[state] = visits
        total += visits
    for target in range(n_states):
        prior[target] /= total
        for state in range(n_states):
            weights[missing_code, state, target] = prior[target]
