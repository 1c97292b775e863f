"""The E-step, the M-step and the stepwise EM loop of an HMM, on arrays padded to SIMD lanes.

Arrays are indexed by [code, state, target]. The last code is a missing value, which resets the
state to the prior. Padding states have weight 0, so the forward pass prunes them.
"""

from typing import NamedTuple

import numpy as np
from numba import float32

from pfsa._utils.arrays import Array, Ints
from pfsa._utils.jit import inner_kernel, vector_kernel
from pfsa._utils.simd import N_LANES, allocate_aligned_zeros
from pfsa.automata.forward_backward import Lattice, run_backward_pass, run_forward_pass

MIN_PRODUCT = 1e-200  # A running product of probabilities is logged before it underflows.


class Estimator(NamedTuple):
    """The rule by which counts become probabilities."""

    n_states: int  # Without the padding.
    is_tied: bool  # Whether the target is independent of the symbol, as in an ordinary HMM.
    has_end: bool  # Whether the last event is the end of a trace, which leads to the start.
    discount: float  # Subtracted from large counts; smaller counts decay to 0.
    pseudocount: float  # Divided among the outcomes of each distribution. It must be positive.


def pad_states(array: Array) -> Array:
    """Copy array[event, state, target], with zeros for the missing code and the padding states."""
    n_events, n_states, _ = array.shape
    size = -(-n_states // N_LANES) * N_LANES
    padded = allocate_aligned_zeros((n_events + 1, size, size))
    padded[:n_events, :n_states, :n_states] = array
    return padded


def estimate_weights(counts: Array, estimator: Estimator) -> Array:
    """Compute padded weights from unpadded `counts`. Row [-1, 0] of the result is the prior."""
    padded_counts = pad_states(counts)
    weights = allocate_aligned_zeros(padded_counts.shape)
    run_m_step(padded_counts, estimator, weights, np.empty(len(weights), np.float32))
    return weights


@vector_kernel
def run_m_step(counts: Array, estimator: Estimator, weights: Array, emissions: Array) -> None:
    """Set `weights` to emission times transition probabilities. `emissions` is scratch space."""
    n_events = len(counts) - 1
    n_symbols = n_events - estimator.has_end
    size = counts.shape[1]
    n_states = estimator.n_states
    # These rows of the missing code are scratch space until it is filled, last.
    prior = weights[n_events, 0]
    start = weights[n_events, 1]
    shared_row = weights[n_events, 2]
    start[:] = 0
    if estimator.has_end:
        for state in range(n_states):
            for target in range(size):
                start[target] += counts[n_symbols, state, target]
        _normalize_counts(start, n_states, estimator, start)
    for state in range(n_states):
        shared_row[:] = 0
        visits = float32(0)
        for event in range(n_events):
            total = float32(0)
            for target in range(size):
                total += counts[event, state, target]
                shared_row[target] += counts[event, state, target] * float32(event < n_symbols)
            emissions[event] = total
            visits += total
        prior[state] = visits
        _normalize_counts(emissions, n_events, estimator, emissions)
        _normalize_counts(shared_row, n_states, estimator, shared_row)
        for event in range(n_events):
            row = weights[event, state]
            emission = emissions[event]
            if event < n_symbols and not estimator.is_tied:
                _normalize_counts(counts[event, state], n_states, estimator, row)
                for target in range(size):
                    row[target] *= emission
            else:
                transitions = shared_row if event < n_symbols else start
                for target in range(size):
                    row[target] = emission * transitions[target]
    _normalize_counts(prior, n_states, estimator, prior)
    for state in range(1, size):
        for target in range(size):
            weights[n_events, state, target] = prior[target] * float32(state < n_states)


@inner_kernel
def _discount_count(count: float, discount: float) -> float:
    """Approximate exp(digamma(count)), the variational Bayes update, for a discount of 0.5."""
    return count * count / (count + discount + float32(1e-30))  # type: ignore[no-any-return]


@vector_kernel
def _normalize_counts(counts: Array, n_outcomes: int, estimator: Estimator, out: Array) -> None:
    discount = float32(estimator.discount)
    pseudocount = float32(estimator.pseudocount / n_outcomes)
    total = float32(0)
    for i in range(n_outcomes):
        out[i] = _discount_count(counts[i], discount) + pseudocount
        total += out[i]
    scale = float32(1) / total
    for i in range(n_outcomes):
        out[i] *= scale


@vector_kernel
def run_e_step(
    weights: Array, belief: Array, codes: Array, lattice: Lattice, gradient: Array
) -> tuple[float, int]:
    """Advance `belief` past `codes`, and add the log-likelihood gradient to `gradient`.

    It returns the log-likelihood and the number of lattice entries. Codes that exceed the lattice
    are processed in windows, at whose ends only the backward pass is truncated.
    """
    log_likelihood = 0.0
    n_entries = 0
    window_length = len(lattice.probabilities)
    for start in range(0, len(codes), window_length):
        window = codes[start : start + window_length]
        run_forward_pass(weights, belief, window, lattice)
        run_backward_pass(weights, window, lattice, gradient)
        product = 1.0
        for t in range(len(window)):
            product *= lattice.probabilities[t]
            if product < MIN_PRODUCT:
                log_likelihood += np.log(product)
                product = 1.0
        log_likelihood += np.log(product)
        belief[:] = 0
        for i in range(lattice.row_splits[len(window)], lattice.row_splits[len(window) + 1]):
            belief[lattice.states[i]] = lattice.mass[i]
        n_entries += lattice.row_splits[len(window)]
    return log_likelihood, n_entries


class StepwiseBuffers(NamedTuple):
    """The scratch space of `run_stepwise_em`."""

    weights: Array
    gradient: Array  # All zero between steps.
    emissions: Array
    belief: Array
    lattice: Lattice


@vector_kernel
def run_stepwise_em(
    counts: Array,
    estimator: Estimator,
    codes: Array,
    window_starts: Ints,
    step_size: float,
    buffers: StepwiseBuffers,
) -> int:
    """Move `counts` toward those of each row of windows, and return the number of lattice entries.

    The counts keep the scale of all the `codes`, which end with a copy of their first window.
    """
    window_length = len(buffers.lattice.probabilities)
    retention = float32(1 - step_size)
    scale = float32(step_size * (len(codes) / window_length - 1) / window_starts.shape[1])
    flat_counts = counts.reshape(-1)
    flat_weights = buffers.weights.reshape(-1)
    flat_gradient = buffers.gradient.reshape(-1)
    n_entries = 0
    for step in range(len(window_starts)):
        run_m_step(counts, estimator, buffers.weights, buffers.emissions)
        for start in window_starts[step]:
            for state in range(len(buffers.belief)):
                buffers.belief[state] = buffers.weights[-1, 0, state]
            window = codes[start : start + window_length]
            n_entries += run_e_step(
                buffers.weights, buffers.belief, window, buffers.lattice, buffers.gradient
            )[1]
        for i in range(len(flat_counts)):
            flat_counts[i] = retention * flat_counts[i] + scale * flat_gradient[i] * flat_weights[i]
            flat_gradient[i] = 0
    return n_entries
