"""Solve the linear systems (I - Q) x = b of an absorbing Markov chain.

No one method suits every chain: factorisation fills in on a well-connected graph, and a Krylov
method stalls on a long path. So states of low degree are eliminated first, while the matrix
stays sparse, which removes the paths. The remaining core is small, or else usually mixes rapidly.

As in the elimination of Grassmann, Taksar and Heyman (1985), each pivot is the sum of a state's
outgoing probabilities. Nothing is subtracted, so very small probabilities keep their precision.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lu_solve
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
lazy from scipy.sparse.linalg import SuperLU, gcrotmk, splu

from pfsa._utils.arrays import Array, Floats, Ints

MIN_SPARSE_STATES = 64  # For fewer states, a round of sparse elimination costs more than it saves.
MAX_DENSE_STATES = 400
MAX_FILL_FACTOR = 3
MAX_MARKOWITZ_COST = 1024  # In-degree times out-degree, which bounds the fill of one state.
MIN_ELIMINATED_FRACTION = 0.02
CYCLES_PER_CALL = 4
OPERATIONS_PER_ENTRY = 400  # The time of a Krylov call, in operations of a factorisation.
BACKWARD_ERROR_TOLERANCE = 1e-15


class EliminationRound(NamedTuple):
    """The elimination of states that have no transitions between them."""

    eliminated: Ints
    kept: Ints
    pivots: Floats  # By eliminated state.
    incoming: csr_array  # By [kept, eliminated].
    outgoing: csr_array  # By [eliminated, kept].


class AbsorbingChain:
    """The transient states of a chain, factorised once for any number of right-hand sides.

    `matrix` is Q, and `absorption` is the probability that each row of Q lacks. Every state must
    have a path to absorption. A solution beyond the range of a float is infinite or NaN.
    """

    @np.errstate(all="ignore")
    def __init__(self, matrix: csr_array, absorption: Floats) -> None:
        self._rounds: list[EliminationRound] = []
        matrix = _remove_diagonal(matrix)
        max_entries = MAX_FILL_FACTOR * matrix.nnz
        while len(absorption) > MIN_SPARSE_STATES and matrix.nnz <= max_entries:
            is_selected = _select_independent_states(matrix)
            if is_selected.mean() < MIN_ELIMINATED_FRACTION:
                break
            eliminated = np.flatnonzero(is_selected)
            kept = np.flatnonzero(~is_selected)
            kept_rows = matrix[kept]
            incoming = kept_rows[:, eliminated]
            outgoing = matrix[eliminated][:, kept]
            pivots = absorption[eliminated] + outgoing.sum(1)
            self._rounds.append(EliminationRound(eliminated, kept, pivots, incoming, outgoing))
            bypasses = incoming @ (diags_array(1 / pivots) @ outgoing)
            matrix = _remove_diagonal(kept_rows[:, kept] + bypasses)
            absorption = absorption[kept] + incoming @ (absorption[eliminated] / pivots)
        self._core = matrix
        self._core_absorption = absorption
        self._max_krylov_calls = 0
        if len(absorption) > MAX_DENSE_STATES:  # Iterate for as long as factorising would take.
            call_cost = OPERATIONS_PER_ENTRY * (matrix.nnz + len(absorption))
            self._max_krylov_calls = int(_estimate_factorization_cost(matrix) / call_cost)

    @np.errstate(all="ignore")
    def solve(self, columns: Floats, transpose: bool = False) -> Floats:
        """Multiply each of `columns` by the inverse of I - Q, or by its transpose."""
        partial_solutions = []
        for step in self._rounds:
            partial_solutions.append(columns[step.eliminated] / step.pivots[:, None])
            inflow = step.outgoing.T if transpose else step.incoming
            columns = columns[step.kept] + inflow @ partial_solutions[-1]
        solution = self._solve_core(columns, transpose)
        for step in reversed(self._rounds):
            outflow = step.incoming.T if transpose else step.outgoing
            extended = np.empty((len(step.kept) + len(step.eliminated), columns.shape[1]))
            extended[step.kept] = solution
            extended[step.eliminated] = (
                partial_solutions.pop() + outflow @ solution / step.pivots[:, None]
            )
            solution = extended
        return solution

    def _solve_core(self, columns: Floats, transpose: bool) -> Floats:
        if len(columns) <= MAX_DENSE_STATES:
            factors = self._dense_factors, np.arange(len(columns))
            return np.asarray(lu_solve(factors, columns, int(transpose), check_finite=False))
        system = self._core_system.T.tocsr() if transpose else self._core_system
        solution = np.empty_like(columns)
        for index, column in enumerate(columns.T):
            estimate = _solve_by_krylov(system, column, self._max_krylov_calls)
            if estimate is None:
                self._max_krylov_calls = 0
                estimate = self._sparse_factors.solve(column, "T" if transpose else "N")
            solution[:, index] = estimate
        return solution.clip(0)

    @cached_property
    def _core_system(self) -> csr_array:
        return csr_array(diags_array(self._core_absorption + self._core.sum(1)) - self._core)

    @cached_property
    def _sparse_factors(self) -> SuperLU:
        return splu(self._core_system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)

    @cached_property
    def _dense_factors(self) -> Floats:
        """The LU factors of the core, in the packed form of LAPACK."""
        factors = -np.column_stack([self._core.toarray(), self._core_absorption])
        for state in range(len(factors)):
            later = slice(state + 1, None)
            factors[state, state] = abs(factors[state, later].sum())
            factors[later, state] /= factors[state, state]
            factors[later, later] -= np.outer(factors[later, state], factors[state, later])
        return np.asfortranarray(factors[:, :-1])


def _remove_diagonal(matrix: csr_array) -> csr_array:
    return csr_array(matrix - diags_array(matrix.diagonal()))


def _select_independent_states(matrix: csr_array) -> Array:
    """Select each state whose elimination is cheap, and cheaper than that of all its neighbours."""
    n_states = matrix.shape[0]
    origins, targets = matrix.tocoo().coords
    costs = np.bincount(origins, minlength=n_states) * np.bincount(targets, minlength=n_states)
    # Ties in the order of the states would select only one state of a path.
    priorities = costs * n_states + np.random.default_rng(0).permutation(n_states)
    is_selected: Array = costs <= MAX_MARKOWITZ_COST
    is_selected[np.where(priorities[origins] > priorities[targets], origins, targets)] = False
    return is_selected


def _estimate_factorization_cost(matrix: csr_array) -> float:
    """Estimate the operations of an LU factorisation from the envelope of a banded order."""
    position = reverse_cuthill_mckee(matrix).argsort()
    rows, columns = (position[states] for states in matrix.tocoo().coords)
    widths = np.zeros(len(position), np.int64)
    np.maximum.at(widths, np.maximum(rows, columns), abs(rows - columns))
    return float(widths @ widths)


def _solve_by_krylov(system: csr_array, column: Floats, max_calls: int) -> Floats | None:
    """Solve until the residual is as small as rounding error, or else return None."""
    preconditioner = diags_array(1 / system.diagonal())
    solution = np.zeros(len(column))
    recycled_subspace: list[tuple[Floats, Floats]] = []
    for _ in range(max_calls):
        tolerance = BACKWARD_ERROR_TOLERANCE * np.linalg.norm(abs(system) @ abs(solution) + column)
        residual = column - system @ solution
        if np.linalg.norm(residual) <= tolerance:
            return solution
        correction, _ = gcrotmk(
            system,
            residual,
            rtol=1e-10,
            maxiter=CYCLES_PER_CALL,
            M=preconditioner,
            CU=recycled_subspace,
        )
        solution += correction
    return None
