"""The stationary distribution and the recurrent classes of a Markov chain.

The distribution is the Cesàro limit, so periodic chains need no special case. In a reducible chain,
each recurrent class is weighted by its absorption probability from the start distribution.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from pfsa._utils.arrays import Array, Floats
lazy from pfsa.stats.absorbing_chain import AbsorbingChain

MAX_DENSE_STATES = 400  # Elimination is cubic, so larger classes are solved as sparse systems.
MAX_WEIGHT = 1e100  # Unnormalised stationary weights are rescaled above this, to prevent overflow.
MIN_INITIAL_WEIGHT = 1e-100  # Makes an all-zero initial estimate normalisable.
RESIDUAL_TOLERANCE = 1e-14
ITERATIONS_PER_ROUND = 50
MAX_RESIDUAL_RATIO = 0.9  # Power iteration stops after a round that reduces the residual less.


def compute_stationary_distribution(
    matrix: sparse.csr_array | Floats, start: Floats, initial_estimate: Floats | None = None
) -> Floats:
    """Compute the stationary distribution that a stochastic `matrix` reaches from `start`.

    `initial_estimate` affects only the running time.
    """
    matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    matrix.eliminate_zeros()
    classes = find_recurrent_classes(matrix)
    stationary = np.zeros(len(start))
    estimate = start if initial_estimate is None else initial_estimate
    if max(map(len, classes)) > MAX_DENSE_STATES:
        estimate = _run_power_iteration(matrix, estimate)
    absorption_probabilities = compute_absorption_probabilities(matrix, start, classes)
    for states, probability in zip(classes, absorption_probabilities, strict=True):
        if probability > 0:
            stationary[states] = probability
            if len(states) > 1:
                class_matrix = matrix[states][:, states]
                stationary[states] *= _solve_irreducible_chain(class_matrix, estimate[states])
    return stationary


def find_recurrent_classes(matrix: sparse.csr_array) -> list[Array]:
    """Find the states of each strongly connected component that no transition leaves."""
    n_components, component_ids = connected_components(matrix, connection="strong")
    origins, targets = (component_ids[states] for states in matrix.nonzero())
    recurrent_components = np.setdiff1d(np.arange(n_components), origins[origins != targets])
    order = component_ids.argsort(kind="stable")
    row_splits = np.append(0, np.bincount(component_ids).cumsum())
    return [order[row_splits[index] : row_splits[index + 1]] for index in recurrent_components]


def compute_absorption_probabilities(
    matrix: sparse.csr_array, start: Floats, classes: list[Array]
) -> Floats:
    """Compute the probability of absorption in each of the recurrent `classes`.

    Each class is contracted to a node that leads back to the start. That chain is irreducible, and
    visits the class nodes in proportion to their absorption probabilities.
    """
    if len(classes) == 1:
        return np.ones(1)
    n_states = len(start)
    n_classes = len(classes)
    node = np.arange(n_states) + n_classes + 1  # Node 0 is the start, and the class nodes follow.
    for class_node, states in enumerate(classes, 1):
        node[states] = class_node
    edges = matrix.tocoo()
    is_transient = node[edges.row] > n_classes
    start_states = np.flatnonzero(start)
    class_nodes = np.arange(1, n_classes + 1)
    origins = np.hstack([np.zeros_like(start_states), class_nodes, node[edges.row[is_transient]]])
    targets = np.hstack(
        [node[start_states], np.zeros(n_classes, int), node[edges.col[is_transient]]]
    )
    weights = np.concatenate([start[start_states], np.ones(n_classes), edges.data[is_transient]])
    n_nodes = n_states + n_classes + 1
    contracted = sparse.csr_array((weights, (origins, targets)), (n_nodes, n_nodes))
    reachable = breadth_first_order(contracted, 0, return_predecessors=False)
    visits = np.zeros(n_nodes)
    visits[reachable] = _solve_irreducible_chain(
        contracted[reachable][:, reachable], np.ones(len(reachable))
    )
    class_visits = visits[1 : n_classes + 1]
    probabilities: Floats = class_visits / class_visits.sum()
    return probabilities


# Unlike the kernel `components.gth_solve_in_place`, it accepts Fractions and adds no start-up time.
def gth_solve(matrix: Array) -> Array:
    """Compute the stationary distribution of a dense irreducible chain, of floats or Fractions.

    This is the elimination of Grassmann, Taksar and Heyman (1985). It never subtracts, so it stays
    accurate where some transition probabilities are very small.
    """
    reduced = matrix.copy()
    for last in range(len(reduced) - 1, 0, -1):
        reduced[:last, last] /= reduced[last, :last].sum()
        reduced[:last, :last] += np.outer(reduced[:last, last], reduced[last, :last])
    weights = np.ones(len(reduced), reduced.dtype)
    for state in range(1, len(reduced)):
        weights[state] = (weights[:state] * reduced[:state, state]).sum()
        if weights[state] > MAX_WEIGHT:
            weights[: state + 1] /= weights[state]
    stationary: Array = weights / weights.sum()
    return stationary


def _run_power_iteration(matrix: sparse.csr_array, distribution: Floats) -> Floats:
    """Iterate the lazy chain, which is aperiodic, until the residual converges or stalls."""
    transposed = matrix.T.tocsr()
    residual = np.inf
    while True:
        previous_residual = residual
        residual = abs(transposed @ distribution - distribution).sum()
        if not RESIDUAL_TOLERANCE < residual < MAX_RESIDUAL_RATIO * previous_residual:
            return distribution
        for _ in range(ITERATIONS_PER_ROUND):
            distribution = 0.2 * distribution + 0.8 * (transposed @ distribution)


def _solve_irreducible_chain(matrix: sparse.csr_array, initial_estimate: Floats) -> Floats:
    """Compute the stationary distribution by GTH elimination, power iteration or a sparse solve."""
    n_states = matrix.shape[0]
    if n_states <= MAX_DENSE_STATES:
        return gth_solve(matrix.toarray())
    estimate = initial_estimate + MIN_INITIAL_WEIGHT
    estimate = _run_power_iteration(matrix, estimate / estimate.sum())
    if abs(estimate @ matrix - estimate).sum() <= RESIDUAL_TOLERANCE:
        return estimate / estimate.sum()
    # A state's weight is its expected number of visits between two visits to a frequent state.
    reference_state = int(estimate.argmax())
    is_free = np.arange(n_states) != reference_state
    free_rows = matrix[is_free]
    chain = AbsorbingChain(free_rows[:, is_free], free_rows[:, [reference_state]].sum(1))
    inflow = matrix[[reference_state]].toarray()[:, is_free].T
    weights = np.insert(chain.solve(inflow, transpose=True)[:, 0], reference_state, 1.0)
    stationary: Floats = weights / weights.sum()
    return stationary
