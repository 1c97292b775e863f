"""The Viterbi algorithm: the most probable state path of an HMM, given its codes."""

import numpy as np
from numba import uint64

from pfsa._utils.arrays import Array, Floats, Ints
from pfsa._utils.jit import inner_kernel
from pfsa.automata.code_matrices import CodeMatrices


def find_viterbi_path(matrices: CodeMatrices, prior: Floats, start: Floats, codes: Array) -> Ints:
    """Find the state before each code. The last state of `matrices` represents `prior`."""
    with np.errstate(divide="ignore"):
        log_prior = np.log(prior)
        log_weights = np.log(matrices.rows.probability)
        scores = np.log(start)
    next_scores = np.empty(len(prior) + 1)
    # By [position, target]. An entry with a score of -inf is never read.
    predecessors = np.empty((len(codes), len(prior) + 1), np.int32)
    block_size = matrices.block_size
    for offset in range(0, len(codes), block_size):
        block = slice(offset, offset + block_size)
        _advance_scores(
            matrices, log_weights, log_prior, codes[block], scores, next_scores, predecessors[block]
        )
    path = np.empty(len(codes), np.int64)
    _trace_back(predecessors, int(scores.argmax()), path)
    return path


@inner_kernel
def _advance_scores(
    matrices: CodeMatrices,
    log_weights: Floats,
    log_prior: Floats,
    codes: Array,
    scores: Floats,
    next_scores: Floats,
    predecessors: Array,
) -> None:
    """Advance scores[state], the log probability of the best path to it, past `codes`."""
    rows = matrices.rows
    prior_state = len(scores)
    for position in range(len(codes)):
        code = np.int64(codes[position])
        predecessor = predecessors[position]
        is_possible = False
        while not is_possible:  # A fallback matrix is possible from every state.
            next_scores[:] = -np.inf
            for state in range(len(scores)):
                row = uint64(code * matrices.n_states + state)
                for edge in range(
                    uint64(rows.row_splits[row]), uint64(rows.row_splits[row + uint64(1)])
                ):
                    target = uint64(rows.target[edge])
                    score = scores[state] + log_weights[edge]
                    if score > next_scores[target]:
                        next_scores[target] = score
                        predecessor[target] = state
                        is_possible = True
            code = matrices.fallback[code]
        for state in range(len(scores)):
            scores[state] = next_scores[state]
            if next_scores[prior_state] + log_prior[state] > scores[state]:
                scores[state] = next_scores[prior_state] + log_prior[state]
                predecessor[state] = predecessor[prior_state]


@inner_kernel
def _trace_back(predecessors: Array, final_state: int, path: Ints) -> None:
    state = final_state
    for position in range(len(path) - 1, -1, -1):
        state = predecessors[position, state]
        path[position] = state
