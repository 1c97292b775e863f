"""The forward-backward algorithm for an edge-emitting hidden Markov model (HMM).

weights[a, i, j] is the probability that state i emits a and transitions to j. The number of states
is a multiple of `N_LANES`. States with negligible belief are pruned, so a pass becomes cheaper as
the HMM approaches a deterministic machine.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from pfsa._utils.arrays import Array
from pfsa._utils.jit import inner_kernel
from pfsa._utils.simd import (
    N_LANES,
    broadcast_scalar,
    load_vector,
    multiply_add,
    store_vector,
    sum_lanes,
)

PRUNE_THRESHOLD = 0.02  # Relative to the uniform belief.


class Lattice(NamedTuple):
    """Sparse beliefs: before code t, mass[i] on states[i] for i in row t of `row_splits`."""

    row_splits: Array
    states: Array
    mass: Array
    probabilities: Array  # The conditional probability of each code.
    scratch: Array  # Two values per state.
    prune_threshold: float  # 0 keeps every possible state, and a negative value every state.


def allocate_lattice(
    length: int, n_states: int, prune_threshold: float = PRUNE_THRESHOLD
) -> Lattice:
    capacity = (length + 1) * n_states + 1
    return Lattice(
        row_splits=np.empty(length + 2, np.int64),
        states=np.empty(capacity, np.int32),
        mass=np.empty(capacity, np.float32),
        probabilities=np.empty(length, np.float32),
        scratch=np.empty(2 * n_states, np.float32),
        prune_threshold=float(prune_threshold),
    )


@inner_kernel
def run_forward_pass(weights: Array, prior: Array, codes: Array, lattice: Lattice) -> None:
    """Fill `lattice` with the pruned, normalised forward variables of `codes`."""
    row_splits = lattice.row_splits
    states = lattice.states
    mass = lattice.mass
    probabilities = lattice.probabilities
    alpha = lattice.scratch
    n_states = len(prior)
    for state in range(n_states):
        states[state] = state
        mass[state] = prior[state]
    row_splits[0] = 0
    row_splits[1] = n_states
    for t in range(len(codes)):
        start = row_splits[t]
        stop = row_splits[t + 1]
        matrix_offset = int64(codes[t]) * n_states * n_states
        total = broadcast_scalar(0)
        for block in range(0, n_states, N_LANES):
            # Two accumulators shorten the dependency chain of the additions.
            even = broadcast_scalar(0)
            odd = broadcast_scalar(0)
            for i in range(uint64(start), uint64(stop - 1), uint64(2)):
                j = i + uint64(1)
                even = multiply_add(
                    even,
                    broadcast_scalar(mass[i]),
                    load_vector(weights, matrix_offset + block + states[i] * n_states),
                )
                odd = multiply_add(
                    odd,
                    broadcast_scalar(mass[j]),
                    load_vector(weights, matrix_offset + block + states[j] * n_states),
                )
            if (stop - start) & 1:
                last_weights = load_vector(
                    weights, matrix_offset + block + states[stop - 1] * n_states
                )
                even = multiply_add(even, broadcast_scalar(mass[stop - 1]), last_weights)
            even = multiply_add(even, odd, broadcast_scalar(1))
            total = multiply_add(total, even, broadcast_scalar(1))
            store_vector(alpha, block, even)
        probabilities[t] = sum_lanes(total)
        scale = float32(1) / probabilities[t]
        min_mass = probabilities[t] * float32(lattice.prune_threshold / n_states)
        next_entry = uint64(stop)
        for state in range(n_states):
            states[next_entry] = state
            mass[next_entry] = alpha[state] * scale
            next_entry += uint64(alpha[state] > min_mass)
        row_splits[t + 2] = next_entry


@inner_kernel
def run_backward_pass(weights: Array, codes: Array, lattice: Lattice, gradient: Array) -> None:
    """Add the log-likelihood gradient to `gradient`. Times `weights`, it is the expected counts."""
    row_splits = lattice.row_splits
    states = lattice.states
    mass = lattice.mass
    probabilities = lattice.probabilities
    betas = lattice.scratch
    n_states = len(betas) // 2
    next_offset = 0
    current_offset = n_states
    for state in range(n_states):
        betas[state] = 1
    for t in range(len(codes) - 1, -1, -1):
        matrix_offset = int64(codes[t]) * n_states * n_states
        scale = float32(1) / probabilities[t]
        for block in range(0, n_states, N_LANES):
            store_vector(betas, current_offset + block, broadcast_scalar(0))
        for i in range(uint64(row_splits[t]), uint64(row_splits[t + 1])):
            row_offset = matrix_offset + states[i] * n_states
            scaled_alpha = broadcast_scalar(mass[i] * scale)
            beta_sum = broadcast_scalar(0)
            for block in range(0, n_states, N_LANES):
                next_beta = load_vector(betas, next_offset + block)
                beta_sum = multiply_add(
                    beta_sum, load_vector(weights, row_offset + block), next_beta
                )
                store_vector(
                    gradient,
                    row_offset + block,
                    multiply_add(
                        load_vector(gradient, row_offset + block), scaled_alpha, next_beta
                    ),
                )
            betas[uint64(current_offset + states[i])] = sum_lanes(beta_sum) * scale
        next_offset, current_offset = current_offset, next_offset
