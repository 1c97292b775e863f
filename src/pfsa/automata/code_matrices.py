"""One sparse matrix per code: the form in which an HMM is filtered and decoded.

Smoothing, missing values and unknown labels are entries of these matrices, so the kernels treat all
codes alike. A row holds the edges of one code, so `advance_belief` finds them without a search.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.automata.forward import Belief, advance_belief
from pfsa.automata.weighted import WeightedAutomaton, build_automaton

MAX_EDGES_PER_CALL = 1 << 24  # A kernel call cannot be interrupted by Ctrl-C.
MAX_NGRAM_CELLS = 1 << 16  # The matrices of all n-grams must fit in the L2 cache.
MIN_FACTOR = 1e-100  # A product of smaller entries could underflow.


class CodeMatrices(NamedTuple):
    """A square matrix for each n-gram of `ngram_length` codes, as a number in base `n_codes`."""

    # Its state `ngram * n_states + state` is that row of that matrix. Every edge has symbol 0.
    rows: WeightedAutomaton
    n_states: int
    n_codes: int
    fallback: Ints  # By n-gram: the matrix that is applied instead where it has probability 0.
    ngram_length: int = 1

    @property
    def block_size(self) -> int:
        """The number of codes for one kernel call."""
        max_edges = np.diff(self.rows.row_splits[:: self.n_states]).max()
        return self.ngram_length * (1 + MAX_EDGES_PER_CALL // int(max_edges + self.n_states))

    def transpose(self) -> CodeMatrices:
        """Transpose every matrix. Filtering reversed codes then gives the backward variables."""
        ngram, state = np.divmod(self.rows.state, self.n_states)
        rows = build_rows(
            ngram * self.n_states + self.rows.target,
            state,
            self.rows.probability,
            self.rows.n_states,
        )
        return self._replace(rows=rows)


def build_rows(row: Ints, target: Ints, weight: Floats, n_rows: int) -> WeightedAutomaton:
    """Build `CodeMatrices.rows` from unsorted entries, summing duplicates."""
    return build_automaton(np.zeros(n_rows), row, np.zeros_like(row), target, weight, 1)


def build_ngram_matrices(matrices: CodeMatrices) -> CodeMatrices:
    """Multiply the matrices in pairs while they stay small, so that a step consumes an n-gram.

    The fallback of an n-gram is arbitrary: the total surprisal is infinite once one is needed.
    """
    n_states = matrices.n_states
    rows = matrices.rows
    if (rows.n_states**2 > MAX_NGRAM_CELLS) or rows.probability.min() < MIN_FACTOR:
        return matrices
    factors = np.zeros((len(matrices.fallback), n_states, n_states))
    factors.reshape(-1, n_states)[rows.state, rows.target] = rows.probability
    products = (factors[:, None] @ factors).reshape(-1, n_states)
    row, target = products.nonzero()
    pairs = matrices._replace(
        rows=build_rows(row, target, products[row, target], len(products)),
        fallback=np.zeros(len(factors) ** 2, np.int64),
        ngram_length=2 * matrices.ngram_length,
    )
    return build_ngram_matrices(pairs)


@inner_kernel
def filter_ngrams(
    matrices: CodeMatrices, belief: Belief, codes: Array, probabilities: Floats, beliefs: Floats
) -> None:
    """Advance `belief` past one n-gram of `codes` for each entry of `probabilities`, and fill it.

    Unless `beliefs` is empty, its row i, all zeros on entry, receives the belief before n-gram i.
    """
    for step in range(len(probabilities)):
        if len(beliefs):
            for i in range(belief.size[0]):
                beliefs[step, belief.states[i]] = belief.mass[i]
        ngram = 0
        for i in range(matrices.ngram_length):
            ngram = ngram * matrices.n_codes + codes[uint64(step * matrices.ngram_length + i)]
        probabilities[step] = advance_ngram(matrices, belief, ngram)


@inner_kernel
def advance_ngram(matrices: CodeMatrices, belief: Belief, ngram: int) -> float:
    """Advance `belief` past `ngram`, or its fallback, and return the probability of `ngram`."""
    probability = _apply_matrix(matrices, belief, ngram)
    if probability == 0:
        _apply_matrix(matrices, belief, matrices.fallback[ngram])
    return probability


@inner_kernel
def _apply_matrix(matrices: CodeMatrices, belief: Belief, ngram: int) -> float:
    rows = matrices.rows
    row_splits = rows.row_splits[uint64(ngram * matrices.n_states) :]
    matrix = WeightedAutomaton(
        rows.start, row_splits, rows.symbol, rows.target, rows.probability, 1
    )
    return advance_belief(matrix, belief, int64(0), 0.0)
