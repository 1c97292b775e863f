"""The expected state visits and rewards of a Markov chain over a finite horizon.

The distribution is iterated until it repeats, and that cycle is then extrapolated. A small chain
that mixes slowly is solved by repeated squaring, which takes log(n_steps) matrix products.
"""

import numpy as np
lazy from scipy.sparse import csr_array

from pfsa._utils.arrays import Floats
from pfsa._utils.validation import InputError

MAX_HORIZON = 10**9
MAX_SQUARING_STATES = 2000
MAX_EDGE_VISITS = 10**10
STEP_OVERHEAD = 10_000  # The fixed cost of an iteration, in edge visits.
DENSE_OPERATIONS_PER_EDGE_VISIT = 50
CYCLE_TOLERANCE = 1e-13  # Relative to each entry.
MIN_MATRIX_ENTRY = 1e-150  # Products of smaller entries are subnormal, and therefore slow.


def compute_expected_visits(
    matrix: csr_array, start: Floats, n_steps: int
) -> tuple[Floats, Floats]:
    """Compute the expected state visits at times 0 to n_steps - 1, and the final distribution."""
    return sum_matrix_powers(matrix, start, n_steps, transpose=True)


def sum_matrix_powers(
    matrix: csr_array, vectors: Floats, n_steps: int, transpose: bool = False
) -> tuple[Floats, Floats]:
    """Sum M^t @ vectors over t below `n_steps`. Also return M^n_steps @ vectors.

    M is the stochastic `matrix`, or its transpose. `vectors` is non-negative, with one or two axes.
    """
    n_states = len(vectors)
    operator = matrix.T.tocsr() if transpose else matrix
    if n_states <= MAX_SQUARING_STATES:  # Iterate for as long as squaring would take.
        max_edge_visits = n_states**3 * n_steps.bit_length() // DENSE_OPERATIONS_PER_EDGE_VISIT
    else:
        max_edge_visits = MAX_EDGE_VISITS
    max_iterations = max_edge_visits // (operator.nnz * (vectors.size // n_states) + STEP_OVERHEAD)
    # An entry that still decays is extrapolated as constant, so it must be negligible in the sum.
    negligible = CYCLE_TOLERANCE * vectors.max() / max(n_steps, 1)
    total = np.zeros(vectors.shape)
    time = 0
    checkpoint_vectors = vectors
    checkpoint_total = total
    checkpoint_time = 0
    tolerance = CYCLE_TOLERANCE * vectors + negligible
    for iteration in range(1, max_iterations + 1):
        if time == n_steps:
            break
        total = total + vectors
        vectors = operator @ vectors
        time += 1
        if (abs(vectors - checkpoint_vectors) <= tolerance).all():
            period = time - checkpoint_time
            n_cycles = (n_steps - time) // period
            total = total + n_cycles * (total - checkpoint_total)
            time += n_cycles * period
        if iteration.bit_count() == 1:  # Brent's cycle detection: a checkpoint at each power of 2.
            checkpoint_vectors = vectors
            checkpoint_total = total
            checkpoint_time = time
            tolerance = CYCLE_TOLERANCE * vectors + negligible
    if time == n_steps:
        return total, vectors
    if n_states > MAX_SQUARING_STATES:
        raise InputError(
            f"A chain of {n_states:,} states that mixes this slowly is limited to {time:,} steps,"
            f" not {n_steps:,}."
        )
    remainder, vectors = _sum_by_squaring(matrix.toarray(), vectors, n_steps - time, transpose)
    return total + remainder, vectors


def _sum_by_squaring(
    power: Floats, vectors: Floats, n_steps: int, transpose: bool
) -> tuple[Floats, Floats]:
    """Square `power`, which starts as the transition matrix, once for each bit of `n_steps`."""
    total = np.zeros(vectors.shape)
    block_total = vectors  # The sum of the next 2 ** bit terms.
    for bit in range(n_steps.bit_length()):
        operator = power.T if transpose else power
        if n_steps >> bit & 1:
            total = total + block_total
            vectors = operator @ vectors
            block_total = operator @ block_total
        block_total = block_total + operator @ block_total
        power = power @ power
        power[power < MIN_MATRIX_ENTRY] = 0
        power /= power.sum(1, keepdims=True)  # Otherwise each squaring doubles the rounding error.
    return total, vectors
